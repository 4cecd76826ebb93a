//! What cargo says of the workspace: packages, their dependencies, and the names of test binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use camino::Utf8Path;
use cargo_metadata::{Metadata, Package, Target, TargetKind};
use nextest_metadata::{RustBinaryId, RustTestBinaryKind};

use super::{current_dir, files};
use crate::model::{BinaryHint, Problem, Results, TestId};
use crate::process::{Job, interrupt};

/// The cargo that started us, so that the toolchain is the user's.
pub fn cargo_command() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

#[derive(Debug)]
pub struct Cargo {
    pub metadata: Metadata,
    /// The same as cargo wrote it, for nextest.
    pub json: Vec<u8>,
}

impl Cargo {
    /// The members alone, which needs neither a lock file nor the network.
    pub fn members(manifest_path: Option<&Utf8Path>) -> Result<Self> {
        let mut command = cargo_command();
        command.args(["metadata", "--format-version=1", "--no-deps"]);
        Self::ask(Job::new(with_manifest(command, manifest_path)?))
    }

    /// The whole dependency graph, as nextest asks for it. `flags` are cargo's own.
    pub fn graph(
        manifest_path: Option<&Utf8Path>,
        platform: &str,
        flags: &[String],
    ) -> Result<Self> {
        let mut command = cargo_command();
        command.args(["metadata", "--format-version=1", "--all-features"]);
        command.args(["--filter-platform", platform]).args(flags);
        // Downloads can take a while, so the user sees them.
        Self::ask(Job::new(with_manifest(command, manifest_path)?).foreground())
    }

    fn ask(job: Job) -> Result<Self> {
        let finished = job.run()?;
        interrupt::check()?;
        if !finished.success() {
            let said = finished.stderr_text();
            let message = format!("cargo cannot read the workspace\n{said}");
            return Err(Problem::cannot_start(message.trim_end())
                .help("fix cargo's error first")
                .into());
        }
        Self::from_json(finished.stdout)
    }

    pub fn from_json(json: Vec<u8>) -> Result<Self> {
        let metadata = serde_json::from_slice(&json).context("cannot read cargo's metadata")?;
        Ok(Self { metadata, json })
    }

    pub fn member(&self, name: &str) -> Option<&Package> {
        let is_member = |package: &&Package| self.metadata.workspace_members.contains(&package.id);
        self.metadata.packages.iter().filter(|package| *package.name == name).find(is_member)
    }

    /// Whether `test` is, or was, in a test binary of a member.
    pub fn is_binary_test(&self, test: &TestId) -> bool {
        !test.is_doctest() && self.member(test.package()).is_some()
    }

    pub fn folder(package: &Package) -> &Utf8Path {
        package.manifest_path.parent().expect("a manifest is in a folder")
    }

    /// The folders of `package` and of the local packages that it depends on, at any depth.
    pub fn folders_of<'a>(&'a self, package: &'a Package) -> BTreeSet<&'a Utf8Path> {
        let mut folders = BTreeSet::from([Self::folder(package)]);
        let mut pending = vec![package];
        while let Some(next) = pending.pop() {
            for path in next.dependencies.iter().filter_map(|dependency| dependency.path.as_deref())
            {
                if folders.insert(path) {
                    pending.extend(self.metadata.packages.iter().find(|p| Self::folder(p) == path));
                }
            }
        }
        folders
    }

    /// nextest's id for the test binary of `target`.
    pub fn binary_id(package: &Package, target: &Target) -> String {
        let kind = match target.kind.first() {
            Some(TargetKind::Bin) => RustTestBinaryKind::BIN,
            Some(TargetKind::Test) => RustTestBinaryKind::TEST,
            Some(TargetKind::Bench) => RustTestBinaryKind::BENCH,
            Some(TargetKind::Example) => RustTestBinaryKind::EXAMPLE,
            _ => RustTestBinaryKind::LIB,
        };
        RustBinaryId::from_parts(&package.name, &kind, &target.name).to_string()
    }

    /// Every target of every member.
    pub fn targets(&self) -> impl Iterator<Item = (&Package, &Target)> {
        let members = self.metadata.workspace_packages().into_iter();
        members.flat_map(|package| package.targets.iter().map(move |target| (package, target)))
    }

    /// The package and target whose test binary is `suite`.
    pub fn target_of(&self, suite: &str) -> Option<(&Package, &Target)> {
        self.targets().find(|(package, target)| Self::binary_id(package, target) == suite)
    }

    /// Gives the tests in `cargo test`'s output the ids that they have under nextest.
    pub fn identify(&self, results: &mut Results) {
        let suites = results
            .binaries
            .iter()
            .filter_map(|(printed, hint)| Some((printed, Arc::<str>::from(self.suite_of(hint)?))));
        let suites: BTreeMap<_, _> = suites.collect();
        for id in results.tests.iter_mut().map(|test| &mut test.id).chain(&mut results.unrun) {
            if let Some(suite) = suites.get(&id.suite) {
                id.suite = Arc::clone(suite);
            }
        }
    }

    /// The suite of the binary that `cargo test` described, if only one fits.
    fn suite_of(&self, hint: &BinaryHint) -> Option<String> {
        let mut fits = self.targets().filter(|(_, target)| {
            target.name.replace('-', "_") == hint.crate_name.replace('-', "_")
                && hint.source.as_ref().map_or(target.doctest, |source| {
                    target.src_path.ends_with(source.replace('\\', "/"))
                })
        });
        let (package, target) = fits.next().filter(|_| fits.next().is_none())?;
        Some(match hint.source {
            Some(_) => Self::binary_id(package, target),
            None => format!("{}{}", package.name, TestId::DOCTESTS),
        })
    }
}

fn with_manifest(mut command: Command, manifest_path: Option<&Utf8Path>) -> Result<Command> {
    match manifest_path {
        Some(path) if !path.is_file() => {
            return Err(Problem::usage(format!("there is no manifest at {path}")).into());
        }
        Some(path) => drop(command.arg("--manifest-path").arg(path)),
        None if current_dir()?.ancestors().any(|dir| dir.join("Cargo.toml").is_file()) => {}
        None => return Err(no_workspace().into()),
    }
    Ok(command)
}

pub(super) fn no_workspace() -> Problem {
    Problem::usage("this is not a Cargo workspace").help(
        "go to one or pass --manifest-path; other languages have `cargo flaky gate` and `repeat --command`",
    )
}

/// The workspace root for the package in `nearest`, without asking cargo.
pub(super) fn root_above(nearest: &Utf8Path) -> &Utf8Path {
    let declares_workspace = |dir: &&Utf8Path| {
        let text = files::read_text(&dir.join("Cargo.toml")).ok().flatten().unwrap_or_default();
        text.parse::<toml::Table>().is_ok_and(|manifest| manifest.contains_key("workspace"))
    };
    nearest.ancestors().find(declares_workspace).unwrap_or(nearest)
}

/// The compiler and the cargo configuration that apply in the current folder.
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
        flag.or(configured.map(|target| target.triple())).unwrap_or(self.host())
    }
}
