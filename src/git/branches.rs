//! The default branch, and the commits that a change may be compared with.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::Repo;
use super::remote::without_prompts;
use super::worktree::Worktree;
use crate::process::Job;

const REMOTE: &str = "origin";
/// Where nothing names the default branch, it is the first of these that the repository has.
const USUAL_NAMES: [&str; 3] = ["main", "master", "trunk"];
/// The settings that say where the remote is and how to reach it.
const ACCESS_KEYS: &str =
    r"^(remote\.origin\.(url|proxy)$|http\.|url\.|credential\.|core\.sshcommand$)";
const FETCH_TIME: Duration = Duration::from_secs(60);

impl Repo {
    pub fn default_branch(&self) -> Option<String> {
        let (head, prefix) =
            (format!("refs/remotes/{REMOTE}/HEAD"), format!("refs/remotes/{REMOTE}/"));
        let target = match self.open() {
            Ok(git) => git.find_reference(&head).ok().and_then(|head| {
                Some(String::from_utf8_lossy(head.symbolic_target_bytes()?).into_owned())
            }),
            Err(_) => self.line(["symbolic-ref", "--quiet", &head]).ok(),
        };
        let named = target.and_then(|target| Some(target.strip_prefix(&prefix)?.to_owned()));
        named.or_else(|| {
            USUAL_NAMES.into_iter().find(|name| !self.tips(name).is_empty()).map(str::to_owned)
        })
    }

    /// When this work tree got its first commit, and its latest. git makes the folder of its logs
    /// for the first, and adds to the head's log for each.
    pub fn checkout_times(&self) -> Option<(SystemTime, SystemTime)> {
        let logs = self.open().ok()?.path().join("logs");
        let [first, last] = [logs.clone(), logs.join("HEAD")].map(|it| it.metadata()?.modified());
        first.ok().zip(last.ok())
    }

    /// The commits of `branch` here, and as last fetched.
    fn tips(&self, branch: &str) -> Vec<String> {
        let names = [format!("refs/heads/{branch}"), format!("refs/remotes/{REMOTE}/{branch}")];
        names.iter().filter_map(|name| self.commit(name)).collect()
    }

    /// The latest commit that `commit` shares with `branch`.
    pub fn fork_point(&self, commit: &str, branch: &str) -> Option<String> {
        let tips = self.tips(branch);
        let tips = tips.iter().map(String::as_str);
        self.line(["merge-base", commit].into_iter().chain(tips)).ok()
    }

    /// Also at the edge of a shallow clone, where git shows none.
    pub fn parents(&self, commit: &str) -> Vec<String> {
        let object = self.output(["cat-file", "commit", commit]).unwrap_or_default();
        let header = object.lines().take_while(|line| !line.is_empty());
        header.filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect()
    }

    /// A shallow clone cannot tell, and takes it to be so.
    pub fn may_be_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.is_shallow() || self.line(["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    /// The commit that the remote has for `branch`, or else for its default one.
    pub fn remote_tip(&self, branch: Option<&str>) -> Option<String> {
        let branch = branch.map(|name| name.strip_prefix(&format!("{REMOTE}/")).unwrap_or(name));
        let name = branch.map_or("HEAD".into(), |name| format!("refs/heads/{name}"));
        let command = without_prompts(self.command(["ls-remote", "--", REMOTE, &name]));
        let listed = Job::new(command).timeout(Some(FETCH_TIME)).text().ok()?;
        listed.split_whitespace().next().map(str::to_owned)
    }

    /// Fetches one commit into `into`, with the user's remote and credentials.
    pub fn fetch_commit(&self, commit: &str, into: &Worktree) -> Result<()> {
        let ours = into.repo().common_dir;
        // From the user's folder, since the remote may be a path.
        let mut command = without_prompts(self.command([
            "--git-dir",
            ours.as_str(),
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-auto-gc",
            "--",
            REMOTE,
            commit,
        ]));
        super::forget_place(&mut command);
        // Variables keep the credentials off the command line and the disk.
        let listed =
            self.output(["config", "--local", "--includes", "-z", "--get-regexp", ACCESS_KEYS]);
        let given = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
        let settings = listed.context("it has no remote to fetch from")?;
        let settings = settings.split('\0').filter_map(|entry| entry.split_once('\n'));
        for ((key, value), number) in settings.zip(given.unwrap_or(0_usize)..) {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
            command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
        // git's own message may hold the remote's credentials.
        Job::new(command)
            .timeout(Some(FETCH_TIME))
            .output()
            .ok()
            .context("it cannot be fetched")?;
        Ok(())
    }
}
