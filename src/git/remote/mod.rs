//! A folder kept under a ref of its own in a remote repository.
//!
//! The `git` program runs in the user's repository, so that their remotes and credentials apply. It
//! gains objects that nothing refers to, and no ref, index or file of it changes. The ref holds a
//! single commit without parents, so what has been replaced is left to git's garbage collection.

mod tree;

use std::fmt;
use std::io::IsTerminal;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};

pub use self::tree::Checkout;
use super::Repo;
use crate::model::{Secrets, text};
use crate::process::{Ending, Job, interrupt};

/// Neither a branch nor a tag, so no clone fetches it and no push of it starts a workflow.
pub const REF: &str = "refs/flaky/history";

const ANSWER_TIME: Duration = Duration::from_secs(30);
const TRANSFER_TIME: Duration = Duration::from_secs(300);
/// How often to start again because another writer came first. Each time, one of them succeeded.
const RACES: u32 = 200;
/// How often to try a push that fails though the ref stays put: a rival may still hold its lock.
const REFUSALS: u32 = 4;

pub struct Remote {
    /// A remote's name, a URL or a path.
    address: String,
    repo: Repo,
    /// Someone is there to answer a prompt.
    attended: bool,
    /// Holds `repo`, when the user has none.
    scratch: Option<tempfile::TempDir>,
}

impl Remote {
    pub fn new(address: &str, repo: Option<&Repo>) -> Result<Self> {
        let (repo, scratch) = match repo {
            Some(repo) => (repo.clone(), None),
            None => {
                let (scratch, root) = scratch()?;
                let repo = Repo { common_dir: root.join(".git"), root };
                super::apart(repo.command(["init", "--quiet", "--template="]))?;
                (repo, Some(scratch))
            }
        };
        // git would look for a relative path from the top of the work tree.
        let is_path = Utf8Path::new(address).exists() && !repo.has_remote(address);
        let address = if is_path { camino::absolute_utf8(address)?.into() } else { address.into() };
        let attended = std::io::stdin().is_terminal() && std::env::var_os("CI").is_none();
        let remote = Self { address, repo, attended, scratch };
        if remote.scratch.is_some() {
            remote.adopt_hash_function()?;
        }
        Ok(remote)
    }

    /// Makes our scratch repository again, with the hash function of the remote: git exchanges objects
    /// with no other.
    fn adopt_hash_function(&self) -> Result<()> {
        let refs = ["ls-remote", "--", &self.address, "HEAD", REF, "refs/heads/*"];
        let id_length = self.contact(&refs, ANSWER_TIME)?.find('\t');
        fs_err::remove_dir_all(&self.repo.common_dir)?;
        let made = match id_length {
            Some(64) => vec!["init", "--quiet", "--template=", "--object-format=sha256"],
            Some(_) => vec!["init", "--quiet", "--template=", "--object-format=sha1"],
            // Only a clone learns it from an empty repository.
            None => vec!["clone", "--quiet", "--template=", "--", &self.address, "."],
        };
        self.contact(&made, ANSWER_TIME).map(drop)
    }

    /// A copy of the folder, which is empty if nobody has pushed yet.
    pub fn fetch(&self) -> Result<Checkout> {
        for _ in 0..RACES {
            let Some(commit) = self.tip()? else { return Checkout::of(&self.repo, None) };
            let fetch = [
                // The commit has no parents, so there is no common history to look for.
                "-c",
                "fetch.negotiationAlgorithm=noop",
                "fetch",
                "--quiet",
                "--refmap=",
                "--no-write-fetch-head",
                "--no-tags",
                "--no-prune",
                "--no-filter",
                "--no-recurse-submodules",
                "--no-auto-gc",
                "--no-write-commit-graph",
                "--",
                &self.address,
                REF,
            ];
            let copy = self.contact(&fetch, TRANSFER_TIME);
            match copy.and_then(|_| Checkout::of(&self.repo, Some(&commit))) {
                // The ref moved between the two calls, and another commit came.
                Err(_) if self.tip()?.as_ref() != Some(&commit) => {}
                copy => return copy,
            }
        }
        bail!("{REF} keeps changing")
    }

    /// Lets `edit` change a copy of the folder, and pushes that unless the ref has moved meanwhile.
    /// If it has, `edit` gets a new copy.
    pub fn update<T>(&self, mut edit: impl FnMut(&Utf8Path) -> Result<T>) -> Result<T> {
        let mut copy = self.fetch()?;
        let mut refusals = 0;
        for race in 1..=RACES {
            let value = edit(copy.dir())?;
            let Some(commit) = copy.commit(&self.repo)? else { return Ok(value) };
            let push = [
                "push",
                "--quiet",
                "--no-verify",
                "--no-signed",
                "--no-follow-tags",
                "--recurse-submodules=no",
                &format!("--force-with-lease={REF}:{}", copy.base().unwrap_or_default()),
                "--",
                &self.address,
                &format!("{commit}:{REF}"),
            ];
            let Err(error) = self.contact(&push, TRANSFER_TIME) else { return Ok(value) };
            if error.is::<NoAnswer>() {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(
                ..100 * u64::from(race.min(20)),
            )));
            let newer = self.fetch()?;
            refusals = if newer.base() == copy.base() { refusals + 1 } else { 0 };
            if refusals == REFUSALS {
                return Err(error);
            }
            copy = newer;
        }
        bail!("other writers kept coming first")
    }

    fn tip(&self) -> Result<Option<String>> {
        let refs = self.contact(&["ls-remote", "--", &self.address, REF], ANSWER_TIME)?;
        let mut refs = refs.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, name)| *name == REF).map(|(commit, _)| commit.to_owned()))
    }

    /// Runs a git command that talks to the remote.
    fn contact(&self, args: &[&str], limit: Duration) -> Result<String> {
        let mut command = self.repo.command(args.iter().copied());
        if self.scratch.is_some() {
            super::forget_place(&mut command);
        }
        let job = if self.attended {
            Job::new(command).foreground()
        } else {
            Job::new(without_prompts(command)).timeout(Some(limit))
        };
        let finished = job.run()?;
        interrupt::check()?;
        if finished.ending == Ending::TimedOut {
            bail!(NoAnswer(limit));
        }
        if !finished.success() {
            let said = text::one_line(&hide_credentials(&finished.stderr_text()));
            bail!("git failed{}{said}", if said.is_empty() { "" } else { ": " });
        }
        Ok(finished.stdout_text().into_owned())
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hide_credentials(&self.address))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("git had no answer within {}", text::duration(*.0))]
struct NoAnswer(Duration);

pub(super) fn without_prompts(mut command: Command) -> Command {
    command.env("GIT_TERMINAL_PROMPT", "0").env("GCM_INTERACTIVE", "never");
    // ssh opens the terminal by itself, unless it is made to ask a program instead.
    command.env("SSH_ASKPASS_REQUIRE", "force");
    if std::env::var_os("SSH_ASKPASS").is_none() {
        command.env("SSH_ASKPASS", "false");
    }
    command
}

/// A URL may carry a token in place of a user's name.
pub fn hide_credentials(text: &str) -> String {
    let user = regex::Regex::new(r"://[^/\s]*@").expect("the pattern is valid");
    Secrets::of_process().mask(&user.replace_all(text, "://")).into_owned()
}

fn scratch() -> Result<(tempfile::TempDir, Utf8PathBuf)> {
    let dir = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = dir.path().to_owned().try_into()?;
    Ok((dir, path))
}
