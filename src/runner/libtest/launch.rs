//! Starting a test binary as `cargo test` would, without going through cargo again: a second
//! call with a narrower selection can change the features, and rebuild.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{Artifact, BuildScript, Message, Package, Target};

use crate::model::Problem;
use crate::process::LIBRARY_PATH_VARIABLE;
use crate::workspace::{Cargo, Toolchain, cargo_command, files};

#[derive(Clone, Debug)]
pub struct Launch {
    pub binary: Utf8PathBuf,
    /// The target's runner and its arguments, if cargo's settings name one.
    pub runner: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub dir: Utf8PathBuf,
    /// False for `harness = false`: the binary may not understand libtest's arguments.
    pub harness: bool,
    /// As cargo announces it: `tests/api.rs`.
    pub source: String,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut words = self.runner.iter().cloned().chain([self.binary.clone().into()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(&self.env).current_dir(&self.dir);
        command
    }
}

/// How to start each test binary in cargo's `messages`, by suite.
pub fn all(
    messages: &[u8],
    cargo: &Cargo,
    toolchain: &Toolchain,
    target: &str,
    std_dir: &str,
) -> Result<BTreeMap<String, Launch>> {
    let (mut artifacts, mut scripts) = (Vec::new(), Vec::new());
    for message in Message::parse_stream(messages) {
        match message? {
            Message::CompilerArtifact(artifact) if artifact.executable.is_some() => {
                artifacts.push(artifact)
            }
            Message::BuildScriptExecuted(script) => scripts.push(script),
            _ => {}
        }
    }
    let runner = target_runner(&toolchain.config, target)?;

    let mut launches = BTreeMap::new();
    for artifact in artifacts.iter().filter(|artifact| artifact.profile.test) {
        let package =
            cargo.metadata.packages.iter().find(|package| package.id == artifact.package_id);
        let Some(binary) = &artifact.executable else { continue };
        let package = package.ok_or_else(|| {
            Problem::usage(format!("`{}` is no member of this workspace", artifact.target.name))
                .help("run its tests from its own folder")
        })?;
        let dir = Cargo::folder(package);
        let mut env = package_variables(package, &scripts, &artifacts);
        env.insert(LIBRARY_PATH_VARIABLE.into(), library_path(binary, &scripts, std_dir)?);
        configured_env(&toolchain.config, &mut env);
        let source = &artifact.target.src_path;
        let launch = Launch {
            binary: binary.clone(),
            runner: if artifact.target.is_proc_macro() { Vec::new() } else { runner.clone() },
            env,
            dir: dir.to_owned(),
            harness: has_harness(package, &artifact.target)?,
            source: source.strip_prefix(dir).unwrap_or(source).to_string(),
        };
        launches.insert(Cargo::binary_id(package, &artifact.target), launch);
    }
    Ok(launches)
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The target's runner and its arguments; empty if cargo's settings name none.
pub fn target_runner(config: &cargo_config2::Config, target: &str) -> Result<Vec<OsString>> {
    let runner = config.runner(target)?.into_iter();
    Ok(runner
        .flat_map(|runner| [runner.path.into_os_string()].into_iter().chain(runner.args))
        .collect())
}

/// Adds the `[env]` table of cargo's settings.
pub fn configured_env(config: &cargo_config2::Config, env: &mut BTreeMap<OsString, OsString>) {
    for (name, setting) in &config.env {
        if setting.force || std::env::var_os(name).is_none() {
            env.entry(name.into()).or_insert_with(|| setting.value.clone());
        }
    }
}

/// The variables that cargo sets from the manifest, and `CARGO`.
pub fn manifest_variables(package: &Package) -> Vec<(String, String)> {
    let version = &package.version;
    let fixed = [
        ("MANIFEST_DIR", Cargo::folder(package).to_string()),
        ("MANIFEST_PATH", package.manifest_path.to_string()),
        ("PKG_NAME", package.name.to_string()),
        ("PKG_VERSION", version.to_string()),
        ("PKG_VERSION_MAJOR", version.major.to_string()),
        ("PKG_VERSION_MINOR", version.minor.to_string()),
        ("PKG_VERSION_PATCH", version.patch.to_string()),
        ("PKG_VERSION_PRE", version.pre.to_string()),
        ("PKG_AUTHORS", package.authors.join(":")),
        ("PKG_DESCRIPTION", text(package.description.as_ref())),
        ("PKG_HOMEPAGE", text(package.homepage.as_ref())),
        ("PKG_REPOSITORY", text(package.repository.as_ref())),
        ("PKG_LICENSE", text(package.license.as_ref())),
        ("PKG_LICENSE_FILE", text(package.license_file.as_ref())),
        ("PKG_README", text(package.readme.as_ref())),
        ("PKG_RUST_VERSION", text(package.rust_version.as_ref())),
    ];
    let cargo = ("CARGO".into(), cargo_command().get_program().display().to_string());
    fixed.into_iter().map(|(name, value)| (format!("CARGO_{name}"), value)).chain([cargo]).collect()
}

fn package_variables(
    package: &Package,
    scripts: &[BuildScript],
    artifacts: &[Artifact],
) -> BTreeMap<OsString, OsString> {
    let mut env = manifest_variables(package);
    for script in scripts.iter().filter(|script| script.package_id == package.id) {
        env.push(("OUT_DIR".into(), script.out_dir.to_string()));
        env.extend(script.env.iter().cloned());
    }
    let programs = artifacts
        .iter()
        .filter(|a| a.package_id == package.id && a.target.is_bin() && !a.profile.test);
    env.extend(
        programs.map(|a| (format!("CARGO_BIN_EXE_{}", a.target.name), text(a.executable.as_ref()))),
    );
    env.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn library_path(binary: &Utf8Path, scripts: &[BuildScript], std_dir: &str) -> Result<OsString> {
    let build_dirs: Vec<_> = binary.ancestors().skip(1).take(2).collect();
    // Cargo passes on only the search paths that lie in its own folder.
    let linked = scripts.iter().flat_map(|script| &script.linked_paths);
    let linked = linked.filter_map(|path| path.as_str().rsplit('=').next()).map(Utf8Path::new);
    let linked = linked.filter(|path| build_dirs.iter().any(|dir| path.starts_with(dir)));
    let ours = linked.chain(build_dirs.iter().copied()).chain([std_dir.into()]);
    let inherited = std::env::var_os(LIBRARY_PATH_VARIABLE);
    let inherited = inherited.iter().flat_map(std::env::split_paths);
    Ok(std::env::join_paths(ours.map(|dir| dir.as_std_path().to_owned()).chain(inherited))?)
}

/// Cargo's metadata does not tell.
pub fn has_harness(package: &Package, target: &Target) -> Result<bool> {
    let manifest: toml::Table =
        files::read_text(&package.manifest_path)?.unwrap_or_default().parse()?;
    let section = match target
        .kind
        .first()
        .map(ToString::to_string)
        .and_then(|kind| manifest.get(&kind)?.as_array())
    {
        Some(all) => all
            .iter()
            .find(|one| one.get("name").and_then(toml::Value::as_str) == Some(&target.name)),
        None if target.is_test() || target.is_bin() || target.is_bench() || target.is_example() => {
            None
        }
        None => manifest.get("lib"),
    };
    Ok(section.and_then(|section| section.get("harness")?.as_bool()).unwrap_or(true))
}
