//! The user's project: where it is, its settings, and the state of its code.

pub mod bodies;
mod cargo;
pub mod ci;
pub mod dependencies;
pub mod edits;
pub mod files;
mod identity;
pub mod leftovers;
mod locator;
pub mod markers;
mod outputs;
pub mod owners;
mod settings;
mod snapshot;
mod toolchain;
pub mod tracker;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use etcetera::BaseStrategy;

pub use cargo::{Cargo, cargo_command};
pub use identity::Identifier;
pub use locator::Locator;
pub use outputs::{Outputs, holds_results};
pub use settings::{HistoryPlace, SETTINGS_FILE, Settings};
pub use snapshot::Snapshot;
pub use toolchain::Toolchain;

use crate::git::Repo;
use crate::model::{Fingerprint, Problem, TestId};

pub const NEXTEST_FILE: &str = ".config/nextest.toml";
/// The nextest profile that we generate.
pub const QUARANTINE_PROFILE: &str = "quarantine";

#[derive(Debug)]
pub struct Workspace {
    /// The Cargo workspace's root; without Cargo, the git root or the current folder.
    pub root: Utf8PathBuf,
    pub cargo: Option<Cargo>,
    pub repo: Option<Repo>,
    pub settings: Settings,
}

impl Workspace {
    /// Finds the workspace around the current folder, with or without Cargo.
    pub fn find(manifest_path: Option<&Utf8Path>) -> Result<Self> {
        let here = current_dir()?;
        let manifest = here.ancestors().find(|dir| dir.join("Cargo.toml").is_file());
        if manifest_path.is_none() && manifest.is_none() {
            let root = Repo::holding(&here).map_or(here, |repo| repo.root);
            return Self::at(root, None);
        }
        match (Cargo::members(manifest_path), manifest) {
            (Ok(cargo), _) => Self::of(cargo),
            // Reading results and history needs no cargo, and a CI job may have none.
            (Err(_), Some(nearest)) if manifest_path.is_none() => {
                Self::at(cargo::root_above(nearest).to_owned(), None)
            }
            (Err(error), _) => Err(error),
        }
    }

    /// The workspace whose root is known, as in a CI job that has an archive and may have no cargo.
    pub fn rooted(root: &Utf8Path) -> Result<Self> {
        Self::at(root.to_owned(), Cargo::members(Some(&root.join("Cargo.toml"))).ok())
    }

    pub fn of(cargo: Cargo) -> Result<Self> {
        Self::at(cargo.metadata.workspace_root.clone(), Some(cargo))
    }

    fn at(root: Utf8PathBuf, cargo: Option<Cargo>) -> Result<Self> {
        let root = files::canonical(&root)?;
        Ok(Self { repo: Repo::holding(&root), settings: Settings::load(&root)?, root, cargo })
    }

    /// For commands that cannot work without Cargo.
    pub fn require_cargo(&self) -> Result<&Cargo, Problem> {
        self.cargo.as_ref().ok_or_else(cargo::no_workspace)
    }

    /// See [`Cargo::is_binary_test`]. Without Cargo, none is.
    pub fn is_binary_test(&self, test: &TestId) -> bool {
        self.cargo.as_ref().is_some_and(|cargo| cargo.is_binary_test(test))
    }

    /// The same for every work tree of one repository.
    pub fn fingerprint(&self) -> Fingerprint {
        match &self.repo {
            Some(repo) => {
                let inside = self.root.strip_prefix(&repo.root).unwrap_or(&self.root);
                Fingerprint::of([repo.common_dir.as_str(), inside.as_str()])
            }
            None => Fingerprint::of([self.root.as_str()]),
        }
    }

    /// The top of the repository, or else the root.
    pub fn top(&self) -> &Utf8Path {
        self.repo.as_ref().map_or(&self.root, |repo| &repo.root)
    }

    /// Where cargo keeps what is not a final product, such as test binaries.
    pub fn build_dir(&self) -> Utf8PathBuf {
        let own = self.cargo.as_ref().and_then(|cargo| cargo.metadata.build_directory.clone());
        own.unwrap_or_else(|| self.target_dir())
    }

    pub fn target_dir(&self) -> Utf8PathBuf {
        let built = self.cargo.as_ref().map(|cargo| cargo.metadata.target_directory.clone());
        built.unwrap_or_else(|| self.root.join("target"))
    }

    /// Where the settings say that history lives.
    pub fn history_dir(&self) -> Result<Utf8PathBuf> {
        Ok(match self.settings.history {
            HistoryPlace::Target => self.target_dir().join("flaky"),
            HistoryPlace::Cache => cache_dir()?.join(self.fingerprint().to_string()),
        })
    }
}

/// Our folder in the user's cache folder.
pub fn cache_dir() -> Result<Utf8PathBuf> {
    let base = etcetera::choose_base_strategy().map_err(|_| {
        Problem::usage("cannot find your cache folder").help("set HOME, or pass --history DIR")
    })?;
    Ok(Utf8PathBuf::try_from(base.cache_dir())?.join("cargo-flaky"))
}

pub fn current_dir() -> Result<Utf8PathBuf> {
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    Ok(here.try_into()?)
}
