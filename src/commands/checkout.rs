//! Another commit of the user's project, in a temporary folder.

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::Context;
use crate::git::Repo;
use crate::git::worktree::Worktree;
use crate::model::TestId;
use crate::process::interrupt;
use crate::runner::Selection;
use crate::workspace::{Cargo, current_dir, files};

const LOCK: &str = "Cargo.lock";

/// It is removed with this value.
pub struct Checkout {
    pub tree: Worktree,
    /// The folder around the tree.
    pub folder: Utf8PathBuf,
    _cleanup: TempDir,
}

impl Checkout {
    /// As yet without files. `commit` is any id from `repo`.
    pub fn new(repo: &Repo, commit: &str) -> Result<Self> {
        interrupt::watch();
        let cleanup =
            TempDir::with_prefix("cargo-flaky-").context("cannot make a temporary folder")?;
        let folder = files::canonical(cleanup.path().try_into()?)?;
        Ok(Self {
            tree: Worktree::new(repo, &folder.join("tree"), commit)?,
            folder,
            _cleanup: cleanup,
        })
    }

    pub fn switch_to(&self, context: &Context, commit: &str) -> Result<()> {
        self.tree.check_out(commit)?;
        // Where git ignores the lock file, the user's gives the same versions with no network.
        let workspace = &context.workspace;
        let theirs = workspace.root.join(LOCK);
        let root = self.tree.root.join(workspace.root.strip_prefix(workspace.top())?);
        if theirs.is_file() && root.is_dir() && root.join(LOCK).symlink_metadata().is_err() {
            fs_err::write(root.join(LOCK), fs_err::read(theirs)?)?;
        }
        Ok(())
    }
}

/// What stands for the current folder in `top`, a copy of the repository or workspace.
pub fn folder_in(context: &Context, top: &Utf8Path) -> Result<Utf8PathBuf> {
    let here = files::canonical(&current_dir()?)?;
    let inside = here.strip_prefix(context.workspace.top()).map(|inside| top.join(inside));
    // From outside the project, the user's relative paths hold only in their own folder.
    Ok(inside
        .ok()
        .and_then(|dir| Some(dir.ancestors().find(|it| it.is_dir())?.to_owned()))
        .unwrap_or(here))
}

/// Does `work` in `folder`. Cargo finds its settings from the current folder, and the change may
/// be to those.
pub fn within<T>(folder: &Utf8Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let back = current_dir()?;
    std::env::set_current_dir(folder).with_context(|| format!("cannot enter {folder}"))?;
    let done = work();
    std::env::set_current_dir(&back).with_context(|| format!("cannot return to {back}"))?;
    done
}

/// The manifest that cargo would find in `top`, a copy of the repository, from where the user is.
pub fn manifest_in(context: &Context, top: &Utf8Path) -> Result<Option<Utf8PathBuf>> {
    let workspace = &context.workspace;
    let given = context.common.manifest_path.as_deref().and_then(Utf8Path::parent);
    let start = files::canonical(&current_dir()?.join(given.unwrap_or(".".into())))?;
    let inside =
        start.strip_prefix(workspace.top()).or(workspace.root.strip_prefix(workspace.top()))?;
    let mut manifests = inside.ancestors().map(|dir| top.join(dir).join("Cargo.toml"));
    Ok(manifests.find(|manifest| manifest.is_file()))
}

/// The user's selection, less the packages and targets that another commit does not have.
pub fn selection_at(selection: &Selection, manifest: &Utf8Path) -> Result<Selection> {
    let mut selection = selection.clone();
    let Selection { package, test, bin, example, bench, lib, .. } = &mut selection;
    if *lib || [&package, &test, &bin, &example, &bench].iter().any(|names| !names.is_empty()) {
        let cargo = Cargo::members(Some(manifest))?;
        package.retain(|name| name.contains(['*', '@']) || cargo.member(name).is_some());
        for names in [test, bin, example, bench] {
            names.retain(|name| {
                name.contains('*') || cargo.targets().any(|(_, target)| target.name == *name)
            });
        }
        *lib &= cargo.targets().any(|(_, target)| target.doctest || target.is_lib());
    }
    Ok(selection)
}

/// Among the tests of another commit, where it may be in another module, file or package: the only
/// one with this function name that is no test of today's.
pub fn counterpart<'a>(
    function: &str,
    tests: impl IntoIterator<Item = &'a TestId>,
    exists_today: impl Fn(&TestId) -> bool,
) -> Option<TestId> {
    let mut moved = tests.into_iter().filter(|it| it.function() == function && !exists_today(it));
    moved.next().filter(|_| moved.next().is_none()).cloned()
}
