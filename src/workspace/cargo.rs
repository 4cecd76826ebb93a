//! What cargo says of the workspace: packages, their dependencies, and the names of test binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{Metadata, Package, Target, TargetKind};
use nextest_metadata::{RustBinaryId, RustTestBinaryKind};
use serde_json::value::{RawValue, to_raw_value};

use super::{current_dir, files};
use crate::model::{BinaryHint, Fingerprint, Problem, Results, TestId};
use crate::process::{Job, interrupt};

/// The cargo that started us, so that the toolchain is the user's.
pub fn cargo_command() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

#[derive(Clone, Debug)]
pub struct Cargo {
    pub metadata: Metadata,
    /// The same as cargo wrote it, for nextest.
    pub json: Vec<u8>,
}

impl Cargo {
    /// The members alone, which needs neither a lock file nor the network.
    pub fn members(manifest_path: Option<&Utf8Path>) -> Result<Self> {
        Self::members_with(manifest_path, &[])
    }

    /// `flags`, here and below, are cargo's own.
    pub fn members_with(manifest_path: Option<&Utf8Path>, flags: &[String]) -> Result<Self> {
        let mut command = cargo_command();
        command.args(["metadata", "--format-version=1", "--no-deps"]).args(flags);
        command.arg("--manifest-path").arg(find_manifest(manifest_path)?);
        Self::ask(Job::new(command))
    }

    /// The whole dependency graph of these members, as nextest asks for it.
    ///
    /// Resolving it takes longer than all else that we add to a run, so it is kept in the target
    /// folder for as long as nothing that it follows from changes.
    pub fn graph(self, platform: &str, flags: &[String]) -> Result<Self> {
        let Metadata { workspace_root: root, target_directory: target, .. } = &self.metadata;
        // The graph is the same from every member's folder.
        let members = self.json_for(None, None)?;
        let key = || {
            let read = |name| std::fs::read(root.join(name)).unwrap_or_default();
            let files = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"].map(read);
            let words = flags.iter().map(String::as_bytes).chain([platform.as_bytes()]);
            Fingerprint::of(words.chain(files.iter().chain([&members]).map(Vec::as_slice))).bytes()
        };
        let file = (!self.has_outside_path()).then(|| target.join("cargo-flaky/graph"));
        let kept = file.as_ref().and_then(|file| std::fs::read(file).ok());
        if let Some(json) = kept.as_ref().and_then(|kept| kept.strip_prefix(&key()))
            && let Ok(graph) = Self::from_json(json.to_vec())
        {
            return Ok(graph);
        }
        let mut command = cargo_command();
        command.args(["metadata", "--format-version=1", "--all-features"]);
        command.args(["--filter-platform", platform]).args(flags);
        command.arg("--manifest-path").arg(root.join("Cargo.toml"));
        // Downloads can take a while, so the user sees them.
        let graph = Self::ask(Job::new(command).foreground())?;
        // Only cargo may make the target folder, or backup tools would not know to skip it.
        if let Some(file) = file.filter(|_| target.is_dir()) {
            let _ = files::replace(&file, &[&key()[..], &graph.json].concat());
        }
        Ok(graph)
    }

    /// Whether a member depends on a local package that is none, whose manifest we do not watch.
    fn has_outside_path(&self) -> bool {
        let members = &self.metadata.packages;
        let folders: BTreeSet<_> = members.iter().map(Self::folder).collect();
        let mut dependencies = members.iter().flat_map(|member| &member.dependencies);
        dependencies.any(|it| it.path.as_deref().is_some_and(|path| !folders.contains(path)))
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

    /// The member whose manifest cargo starts from: the one named, or the nearest to the current
    /// folder. `None` if that is the workspace's own manifest.
    pub fn current_member(&self, manifest_path: Option<&Utf8Path>) -> Result<Option<&Package>> {
        let here = files::canonical(&find_manifest(manifest_path)?)?;
        let is_here = |path: &Utf8Path| files::canonical(path).is_ok_and(|path| path == here);
        if is_here(&self.metadata.workspace_root.join("Cargo.toml")) {
            return Ok(None);
        }
        let mut members = self.metadata.workspace_packages().into_iter();
        Ok(members.find(|member| is_here(&member.manifest_path)))
    }

    /// [`Self::json`] as for one call of cargo: with `member` or else nothing as the default members,
    /// and with the value of `--target-dir`.
    pub fn json_for(&self, member: Option<&Package>, target_dir: Option<&str>) -> Result<Vec<u8>> {
        let ids = to_raw_value(&Vec::from_iter(member.map(|member| &member.id)))?;
        let moved = target_dir.map(|dir| anyhow::Ok(to_raw_value(&current_dir()?.join(dir))?));
        let moved = moved.transpose()?;
        let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(&self.json)?;
        fields.insert("workspace_default_members", &ids);
        if let Some(dir) = &moved {
            fields.insert("target_directory", dir);
            // Unless the settings name another, the build folder is the target folder.
            if self.metadata.build_directory.as_ref() == Some(&self.metadata.target_directory) {
                fields.insert("build_directory", dir);
            }
        }
        Ok(serde_json::to_vec(&fields)?)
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

    /// False for `harness = false`, which cargo's metadata does not tell.
    pub fn has_harness(package: &Package, target: &Target) -> Result<bool> {
        let manifest: toml::Table =
            files::read_text(&package.manifest_path)?.unwrap_or_default().parse()?;
        let kinds = [TargetKind::Test, TargetKind::Bin, TargetKind::Bench, TargetKind::Example];
        let is_named = |section: &&toml::Value| {
            section.get("name").and_then(toml::Value::as_str) == Some(&target.name)
        };
        let section = match kinds.iter().find(|kind| target.kind.contains(kind)) {
            Some(kind) => manifest
                .get(&kind.to_string())
                .and_then(|all| all.as_array()?.iter().find(is_named)),
            None => manifest.get("lib"),
        };
        Ok(section.and_then(|section| section.get("harness")?.as_bool()).unwrap_or(true))
    }

    /// Whether the current folder is a workspace's root, without asking cargo.
    pub fn is_at_root() -> bool {
        current_dir()
            .is_ok_and(|here| here.join("Cargo.toml").is_file() && root_above(&here) == here)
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

    /// The suite of a binary that plain `cargo test` would have run, and that `results` lack.
    pub fn unreached(&self, results: &Results) -> Option<String> {
        let named = results.binaries.values().filter_map(|hint| self.suite_of(hint));
        let reached: BTreeSet<_> = named.collect();
        let usual = &self.metadata.workspace_default_members;
        let is_selected = |package: &Package| {
            !usual.is_available()
                || usual.contains(&package.id)
                || reached.iter().any(|suite| suite.split("::").next() == Some(&package.name))
        };
        let targets = || self.targets().filter(|(package, _)| is_selected(package));
        let binaries = targets().filter(|(_, it)| it.test && it.required_features.is_empty());
        let binaries = binaries.map(|(package, target)| Self::binary_id(package, target));
        let documented = targets().filter(|(_, target)| target.doctest && has_examples(target));
        let doctests =
            documented.map(|(package, _)| format!("{}{}", package.name, TestId::DOCTESTS));
        binaries.chain(doctests).find(|suite| !reached.contains(suite))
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

/// Whether the documentation of a library seems to have code in it.
fn has_examples(library: &Target) -> bool {
    let sources = library.src_path.parent().into_iter().flat_map(ignore::Walk::new).flatten();
    let marks = ["/// ```", "//! ```", "doc = include_str!"];
    let mut texts = sources.filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
    texts.any(|text| marks.iter().any(|mark| text.contains(mark)))
}

/// The manifest that cargo starts from.
fn find_manifest(named: Option<&Utf8Path>) -> Result<Utf8PathBuf> {
    Ok(match named {
        Some(path) if path.is_file() => path.to_owned(),
        Some(path) => return Err(Problem::usage(format!("there is no manifest at {path}")).into()),
        None => {
            let here = current_dir()?;
            let mut manifests = here.ancestors().map(|dir| dir.join("Cargo.toml"));
            manifests.find(|path| path.is_file()).ok_or_else(no_workspace)?
        }
    })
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
