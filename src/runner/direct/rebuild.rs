//! Having cargo build one test binary again, in another folder.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{Message, PackageId, Target};

use crate::runner::Selection;
use crate::workspace::{Cargo, Workspace, cargo_command};

pub struct Rebuild {
    pub cargo: Command,
    /// The binary of the user's own build.
    pub original: Utf8PathBuf,
    pub target: TestTarget,
}

#[derive(Clone)]
pub struct TestTarget(PackageId, Target);

impl TestTarget {
    /// Its test binary, by the messages that cargo printed.
    pub fn binary_in(&self, messages: &[u8]) -> Option<Utf8PathBuf> {
        Message::parse_stream(messages).flatten().find_map(|message| match message {
            Message::CompilerArtifact(built)
                if built.profile.test && built.package_id == self.0 =>
            {
                let Target { name, kind, .. } = &self.1;
                built
                    .executable
                    .filter(|_| built.target.name == *name && built.target.kind == *kind)
            }
            _ => None,
        })
    }

    fn flag(&self) -> String {
        let target = &self.1;
        let kinds = [
            ("test", target.is_test()),
            ("bin", target.is_bin()),
            ("bench", target.is_bench()),
            ("example", target.is_example()),
        ];
        let kind = kinds.into_iter().find_map(|(kind, is)| is.then_some(kind));
        kind.map_or("--lib".into(), |kind| format!("--{kind}={}", target.name))
    }
}

/// What the user's tests were built from.
pub struct Recipe {
    selection: Selection,
    has_build_dir: bool,
    /// By suite.
    targets: BTreeMap<String, TestTarget>,
}

impl Recipe {
    pub fn new(workspace: &Workspace, selection: &Selection) -> Self {
        let targets = workspace.cargo.iter().flat_map(Cargo::targets).map(|(package, target)| {
            (Cargo::binary_id(package, target), TestTarget(package.id.clone(), target.clone()))
        });
        Self {
            selection: selection.without_jobs(),
            has_build_dir: workspace.build_dir() != workspace.target_dir(),
            targets: targets.collect(),
        }
    }

    /// The packages stay as the user chose them, since they decide the features.
    pub fn rebuild(&self, suite: &str, original: &Utf8Path, folder: &Utf8Path) -> Result<Rebuild> {
        let target =
            self.targets.get(suite).context("the binary is no target of this workspace")?;
        let mut selection = Selection {
            target_dir: Some(folder.to_string()),
            timings: false,
            ..self.selection.clone()
        };
        let build_dir = format!("build.build-dir={}", toml::Value::from(folder.as_str()));
        selection.config.extend(self.has_build_dir.then_some(build_dir));
        let mut cargo = cargo_command();
        cargo.args([
            "test",
            "--no-run",
            "--color=never",
            "--message-format=json-render-diagnostics",
        ]);
        cargo.args(selection.cargo_flags(selection.runner_kind())).arg(target.flag());
        Ok(Rebuild { cargo, original: original.to_owned(), target: target.clone() })
    }
}
