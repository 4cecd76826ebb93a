//! The same tests in another folder: at the base, or in a stand-in for the user's own.

use anyhow::{Context as _, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::{BUILD_TIME, Checking};
use crate::commands::Context;
use crate::commands::checkout::{folder_in, manifest_in, selection_at, within};
use crate::model::{TestId, text};
use crate::process::Limits;
use crate::runner::doctest::{Doctests, WithDoctests};
use crate::runner::{Built, Extra, Rerun, Selection, Setup};
use crate::workspace::{dependencies, files};

/// What the user's tests were built from.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub selection: &'a Selection,
    pub extra: &'a Extra,
    pub doc: bool,
    /// One of the binaries, which leads to the built dependencies.
    pub binary: &'a Utf8Path,
}

/// Tests that were built in another folder. The build is removed with this value.
pub struct Elsewhere {
    built: Built,
    doctests: Option<Doctests>,
    /// What stands for the user's current folder there.
    folder: Utf8PathBuf,
    pub build_dir: Utf8PathBuf,
    _cleanup: TempDir,
}

impl Elsewhere {
    /// Builds in `top`, a copy of the repository, with the user's dependencies.
    pub fn build(checking: &Checking, recipe: Recipe, top: &Utf8Path) -> Result<Self> {
        let limit = checking.time().saturating_mul(BUILD_TIME);
        let limits = Limits { timeout: Some(limit), ends_daemons: false };
        let (built, timed_out) =
            limits.apply(|| Self::build_unbounded(checking.context, recipe, top));
        ensure!(!timed_out, "the build took over {}", text::duration(limit));
        built
    }

    fn build_unbounded(context: &Context, recipe: Recipe, top: &Utf8Path) -> Result<Self> {
        let workspace = &context.workspace;
        let manifest = manifest_in(context, top)?.context("it does not have this workspace")?;
        // Beside the user's build, hard links can stand for copies.
        let ours = workspace.target_dir().join("cargo-flaky");
        let cleanup = std::fs::create_dir_all(&ours)
            .and_then(|()| TempDir::with_prefix_in("build-", ours))
            .or_else(|_| TempDir::with_prefix("cargo-flaky-"))?;
        let build_dir = files::canonical(cleanup.path().try_into()?)?;
        dependencies::lend(&workspace.root, recipe.binary, &build_dir)?;
        // Tests expect this folder, and some write into it.
        fs_err::create_dir_all(
            top.join(workspace.root.strip_prefix(workspace.top())?).join("target"),
        )?;

        let folder = folder_in(context, top)?;
        let (built, doctests) = within(&folder, || {
            let mut selection = selection_at(recipe.selection, &manifest)?;
            selection.target_dir = Some(build_dir.to_string());
            selection.coverage_dir = Some(build_dir.clone());
            if workspace.build_dir() != workspace.target_dir() {
                selection
                    .config
                    .push(format!("build.build-dir={}", toml::Value::from(build_dir.as_str())));
            }
            selection.cargo_quiet = !selection.cargo_verbose;
            let (workspace, setup) = Setup::new(&selection, recipe.extra.clone(), Some(&manifest))?;
            let doctests = recipe.doc.then(|| Doctests::new(&setup, workspace.cargo.as_ref()));
            Ok((setup.build(&workspace)?, doctests.transpose()?))
        })?;
        Ok(Self { built, doctests, folder, build_dir, _cleanup: cleanup })
    }

    /// Every test that was built, sorted.
    pub fn tests(&self) -> Result<Vec<TestId>> {
        let listed = within(&self.folder, || self.built.tests())?;
        Ok(listed.into_iter().map(|test| test.id).collect())
    }

    pub fn binary(&self) -> Option<&Utf8Path> {
        self.built.binaries().first().map(|binary| &*binary.path)
    }

    pub fn has_suite(&self, suite: &str) -> bool {
        self.built.binaries().iter().any(|binary| *binary.suite == *suite)
    }

    pub fn run<T>(&mut self, work: impl FnOnce(&dyn Rerun) -> Result<T>) -> Result<T> {
        let runner = WithDoctests { runner: self.built.runner(), doctests: self.doctests.as_ref() };
        within(&self.folder, || work(&runner))
    }
}
