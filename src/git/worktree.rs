//! Walking history in a work tree of our own.
//!
//! `git worktree` would register it in the user's repository, where a kill would leave it. This is
//! a repository by itself that borrows their objects, so nothing of theirs is ever written.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::Repo;
use crate::model::bisection::Commit;
use crate::model::{Problem, text};
use crate::process::interrupt;

const UNSHALLOW: &str = "this clone is shallow; get the rest with `git fetch --unshallow`";

impl Repo {
    pub fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// Like [`Repo::commit`], for a revision that the user needs to be there.
    pub fn require(&self, revision: &str) -> Result<String, Problem> {
        self.commit(revision).ok_or_else(|| {
            let help = if self.is_shallow() { UNSHALLOW } else { "check its name, or fetch it" };
            Problem::usage(format!(
                "`{}` is not a commit of this repository",
                text::inert(revision)
            ))
            .help(help)
        })
    }

    /// The commits from `good` to `bad`, each after its parents. If `good` is on another branch,
    /// they start where the branches parted.
    pub fn range(&self, good: &str, bad: &str) -> Result<Vec<Commit>> {
        let [from, to] = [good, bad].map(text::short_commit);
        let cut = || Problem::usage(format!("no whole history leads from {from} to {to}"));
        let base = match self.line(["merge-base", good, bad]) {
            Ok(base) if base != bad => base,
            Ok(_) => {
                return Err(Problem::usage(format!(
                    "the good commit {from} is not before the bad commit {to}"
                ))
                .help("give an older commit as --good")
                .into());
            }
            Err(error) if error.is::<Problem>() => return Err(error),
            Err(_) if self.is_shallow() => return Err(cut().help(UNSHALLOW).into()),
            Err(_) => {
                return Err(cut().help("give an ancestor of the bad commit as --good").into());
            }
        };
        let later = self.commits(&["--topo-order", "--reverse", &format!("{base}..{bad}")])?;
        if self.is_shallow() && later.iter().any(|commit| commit.parents.is_empty()) {
            return Err(cut().help(UNSHALLOW).into());
        }
        Ok([self.commits(&["--max-count=1", &base])?, later].concat())
    }

    fn commits(&self, choice: &[&str]) -> Result<Vec<Commit>> {
        let start = ["rev-list", "--encoding=UTF-8", "--format=%H%x00%P%x00%s"];
        let listed = self.output(start.iter().chain(choice).chain(&["--"]).copied())?;
        let commit = |line: &str| {
            let [id, parents, subject] =
                line.splitn(3, '\0').collect::<Vec<_>>().try_into().ok()?;
            let parents = parents.split_whitespace().map(str::to_owned).collect();
            Some(Commit { id: id.into(), parents, subject: subject.into() })
        };
        Ok(listed.lines().filter_map(commit).collect())
    }
}

pub struct Worktree {
    pub root: Utf8PathBuf,
    source: Repo,
}

impl Worktree {
    /// An empty work tree in `root`, which the caller removes. `commit` is any id from `source`.
    pub fn new(source: &Repo, root: &Utf8Path, commit: &str) -> Result<Self> {
        fs_err::create_dir_all(root)?;
        let tree = Self { root: root.to_owned(), source: source.clone() };
        let format = if commit.len() == 64 { "sha256" } else { "sha1" };
        tree.git(&["init", "--quiet", "--template=", &format!("--object-format={format}")])?;
        let objects = format!("{}\n", source.common_dir.join("objects"));
        fs_err::write(root.join(".git/objects/info/alternates"), objects)?;
        if source.is_shallow() {
            fs_err::copy(source.common_dir.join("shallow"), root.join(".git/shallow"))?;
        }
        Ok(tree)
    }

    /// It has the user's commits, and any that were fetched into it.
    pub fn repo(&self) -> Repo {
        Repo { root: self.root.clone(), common_dir: self.root.join(".git") }
    }

    /// Makes the files exactly those of `commit`, with the submodules that the user has.
    pub fn check_out(&self, commit: &str) -> Result<()> {
        self.await_later_file_time()?;
        self.git(&[
            "checkout",
            "--quiet",
            "--force",
            "--detach",
            "--no-recurse-submodules",
            commit,
        ])
        .with_context(|| {
            let commit = text::short_commit(commit);
            format!("cannot check out {commit}; in a partial clone, fetch its files first")
        })?;
        self.git(&["clean", "--quiet", "-ffdx"])?;
        if !self.root.join(".gitmodules").exists() {
            return Ok(());
        }
        for entry in self.git(&["ls-files", "--stage", "-z"])?.split('\0') {
            let link = entry.strip_prefix("160000 ").and_then(|link| link.split_once(" 0\t"));
            let Some((commit, path)) = link else { continue };
            let theirs = self.source.root.join(path);
            let source = Repo::holding(&theirs).filter(|repo| repo.root == theirs);
            if let Some(source) = source.filter(|source| source.commit(commit).is_some()) {
                Self::new(&source, &self.root.join(path), commit)?.check_out(commit)?;
            }
        }
        Ok(())
    }

    /// Cargo rebuilds only for files that are newer than its last build, and a file system's clock
    /// may tick as seldom as every two seconds.
    fn await_later_file_time(&self) -> Result<()> {
        let stamp = self.root.join(".git/stamp");
        let now = || fs_err::write(&stamp, ".").and_then(|()| stamp.metadata()?.modified());
        let before = now()?;
        while now()? == before {
            interrupt::check()?;
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new("git");
        let no_hooks = format!("core.hooksPath={}", self.root.join(".git/no-hooks"));
        command.current_dir(&self.root).args(["-c", &no_hooks, "-c", "core.fsmonitor="]).args(args);
        super::apart(command)
    }
}
