//! The compiler and the cargo configuration that apply in the current folder.

use std::process::Command;

use anyhow::Result;
use camino::Utf8Path;

use super::current_dir;
use crate::model::Problem;
use crate::process::Job;

pub struct Toolchain {
    pub config: cargo_config2::Config,
    /// The output of `rustc -vV`.
    pub version: String,
}

impl Toolchain {
    pub fn current() -> Result<Self> {
        let unusable = |error: anyhow::Error| Problem::cannot_start(format!("{error:#}"));
        let config = cargo_config2::Config::load().map_err(|error| unusable(error.into()))?;
        let mut toolchain = Self { config, version: String::new() };
        let mut rustc = toolchain.rustc();
        rustc.arg("-vV");
        toolchain.version = Job::new(rustc).text()?;
        Ok(toolchain)
    }

    /// Whether the first call of cargo or rustc may have rustup install the toolchain that a file
    /// names. When cargo has started us, that has happened.
    pub fn may_need_installing() -> bool {
        let names_one = |dir: &Utf8Path| {
            ["rust-toolchain.toml", "rust-toolchain"].iter().any(|file| dir.join(file).is_file())
        };
        std::env::var_os("CARGO").is_none()
            && current_dir().is_ok_and(|here| here.ancestors().any(names_one))
    }

    /// The compiler itself, without wrappers.
    pub fn rustc(&self) -> Command {
        // The one beside cargo spares rustup's proxy, which takes longer than rustc does.
        let beside_cargo = || {
            let name = format!("rustc{}", std::env::consts::EXE_SUFFIX);
            let path = std::path::Path::new(&std::env::var_os("CARGO")?).with_file_name(name);
            path.is_file().then_some(path)
        };
        let chosen = self.config.build.rustc.clone().or_else(beside_cargo);
        Command::new(chosen.unwrap_or_else(|| "rustc".into()))
    }

    pub fn host(&self) -> &str {
        self.version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default()
    }

    /// The platform that tests are built for, given the value of `--target`.
    pub fn target<'a>(&'a self, flag: Option<&'a str>) -> &'a str {
        let configured = self.config.build.target.iter().flatten().next();
        let named = flag.or(configured.map(|target| target.triple()));
        named.filter(|name| *name != "host-tuple").unwrap_or(self.host())
    }
}
