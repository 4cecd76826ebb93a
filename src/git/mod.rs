//! The one place that knows git.
//!
//! libgit2 is asked first because it needs no process. It cannot read a sparse or split index, or a
//! repository of another user, so each operation falls back to the `git` program.

mod branches;
mod listing;
pub mod remote;
pub mod worktree;

use std::process::Command;
use std::sync::Once;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

pub use listing::{Listing, blob_id};

use crate::model::text;
use crate::process::{Job, console};

/// Set in hooks and by `git rebase --exec`, these would turn our commands on the user's files.
const PLACE_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// Runs a `git` command that is meant for a repository of our own.
fn apart(mut command: Command) -> Result<String> {
    forget_place(&mut command);
    Job::new(command).text()
}

fn forget_place(command: &mut Command) {
    for name in PLACE_VARIABLES {
        command.env_remove(name);
    }
}

pub fn is_bare_repository(dir: &Utf8Path) -> bool {
    git2::Repository::open_bare(dir).is_ok()
}

#[derive(Clone, Debug)]
pub struct Repo {
    /// The top of the work tree.
    pub root: Utf8PathBuf,
    /// The git folder that all work trees share.
    pub common_dir: Utf8PathBuf,
}

impl Repo {
    /// The repository whose work tree holds `dir`. One that ignores `dir` knows nothing of its
    /// files, and does not count.
    pub fn holding(dir: &Utf8Path) -> Option<Self> {
        let root = dir.ancestors().find(|above| above.join(".git").exists())?;
        let inside = dir.strip_prefix(root).ok()?;
        let mut repo = Self { root: root.to_owned(), common_dir: Utf8PathBuf::new() };
        let (common_dir, ignored) = match repo.open() {
            Ok(git) => (
                Utf8Path::from_path(git.commondir())?.to_owned(),
                dir != root && git.is_path_ignored(format!("{inside}/")).unwrap_or(false),
            ),
            Err(refused) => (
                root.join(repo.common_dir_by_program(&refused)?),
                dir != root && repo.line(["check-ignore", "--", inside.as_str()]).is_ok(),
            ),
        };
        // git cannot read the `\\?\` paths that the standard library gives on Windows.
        repo.common_dir = dunce::canonicalize(common_dir).ok()?.try_into().ok()?;
        (!ignored).then_some(repo)
    }

    fn common_dir_by_program(&self, refused: &git2::Error) -> Option<String> {
        static WARNED: Once = Once::new();
        let found = self.line(["rev-parse", "--git-common-dir"]).ok();
        if found.is_none() && refused.code() == git2::ErrorCode::Owner {
            let cure = ["git", "config", "--global", "--add", "safe.directory", self.root.as_str()];
            WARNED.call_once(|| {
                console::warn(format_args!(
                    "this repository belongs to another user, so its commits are unknown; \
                     if you trust it, run `{}`",
                    text::shell_line(cure)
                ));
            });
        }
        found
    }

    /// The full id of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        match self.open() {
            Ok(git) => {
                Some(git.revparse_single(revision).ok()?.peel_to_commit().ok()?.id().to_string())
            }
            Err(_) => {
                let revision = format!("{revision}^{{commit}}");
                self.line(["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]).ok()
            }
        }
    }

    /// The text that `file`, in the work tree, had at `commit`.
    pub fn file_at(&self, commit: &str, file: &Utf8Path) -> Option<String> {
        let object =
            format!("{commit}:{}", file.strip_prefix(&self.root).ok()?.as_str().replace('\\', "/"));
        let by_library = || {
            Some(
                String::from_utf8_lossy(
                    self.open().ok()?.revparse_single(&object).ok()?.as_blob()?.content(),
                )
                .into_owned(),
            )
        };
        by_library().or_else(|| self.output(["cat-file", "blob", "--end-of-options", &object]).ok())
    }

    pub fn head(&self) -> Option<String> {
        self.commit("HEAD")
    }

    pub fn has_remote(&self, name: &str) -> bool {
        self.line(["remote", "get-url", "--", name]).is_ok()
    }

    /// `None` when the head is detached.
    pub fn branch(&self) -> Option<String> {
        match self.open() {
            Ok(git) => {
                let head = git.head().ok().filter(git2::Reference::is_branch)?;
                Some(String::from_utf8_lossy(head.shorthand_bytes()).into_owned())
            }
            Err(_) => self.line(["symbolic-ref", "--short", "--quiet", "HEAD"]).ok(),
        }
    }

    fn open(&self) -> Result<git2::Repository, git2::Error> {
        git2::Repository::open(&self.root)
    }

    /// The `git` program, at the top of the work tree.
    fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new("git");
        // In a container job the checkout belongs to the user outside the container. The job runs
        // the checkout's code anyway, so git's distrust would protect nobody.
        if std::env::var_os("CI").is_some() {
            command.args(["-c", &format!("safe.directory={}", self.root)]);
        }
        command.current_dir(&self.root).arg("--no-optional-locks").args(args);
        command
    }

    fn output<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<String> {
        Job::new(self.command(args)).text()
    }

    fn line<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<String> {
        Ok(self.output(args)?.trim_end().to_owned())
    }
}
