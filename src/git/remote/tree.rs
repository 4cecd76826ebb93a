//! A commit's files as a temporary folder, and back, with no index and no filters.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use crate::git::Repo;
use crate::process::Job;

/// The most bytes that a commit's files may hold.
const LARGEST: usize = 1 << 30;

/// A tree's entries by name, each as git lists it: `MODE TYPE ID`.
type Tree = BTreeMap<String, String>;

/// The files that lie one folder down in a commit. They can be added to and removed, not edited.
/// Whatever else the commit holds is not copied, and stays in the next commit as it is.
pub struct Checkout {
    _scratch: tempfile::TempDir,
    dir: Utf8PathBuf,
    base: Option<String>,
    /// By folder; the top is "".
    trees: BTreeMap<String, Tree>,
    copied: BTreeSet<(String, String)>,
}

impl Checkout {
    pub(super) fn of(repo: &Repo, commit: Option<&str>) -> Result<Self> {
        let (scratch, dir) = super::scratch()?;
        let listing =
            commit.map(|commit| local(repo, &["ls-tree", "-r", "-t", "-z", commit]).output());
        let listing = listing.transpose()?.unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let mut trees = BTreeMap::<_, Tree>::new();
        let (mut files, mut ids) = (Vec::new(), String::new());
        for (entry, path) in listing.split('\0').filter_map(|line| line.split_once('\t')) {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            trees.entry(folder.to_owned()).or_default().insert(name.to_owned(), entry.to_owned());
            if let Some(id) = entry.strip_prefix("100644 blob ")
                && is_plain(folder)
                && is_plain(name)
            {
                files.push((folder.to_owned(), name.to_owned()));
                ids.extend([id, "\n"]);
            }
        }

        if !files.is_empty() {
            let read = local(repo, &["cat-file", "--batch=%(objectsize)"]);
            let output = read.input(ids).output_limit(LARGEST).output()?;
            let mut rest = &output[..];
            for (folder, name) in &files {
                let contents = next_blob(&mut rest).with_context(|| format!("git lacks {name}"))?;
                fs_err::create_dir_all(dir.join(folder))?;
                fs_err::write(dir.join(folder).join(name), contents)?;
            }
        }
        let (base, copied) = (commit.map(str::to_owned), files.into_iter().collect());
        Ok(Self { _scratch: scratch, dir, base, trees, copied })
    }

    pub fn dir(&self) -> &Utf8Path {
        &self.dir
    }

    /// The commit that this is a copy of.
    pub(super) fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    /// A commit without parents that holds the folder as it is now; `None` if it has not changed.
    pub(super) fn commit(&self, repo: &Repo) -> Result<Option<String>> {
        let mut present = BTreeSet::new();
        for folder in self.dir.read_dir_utf8()? {
            let folder = folder?;
            for file in folder.path().read_dir_utf8()? {
                present.insert((folder.file_name().to_owned(), file?.file_name().to_owned()));
            }
        }
        if present == self.copied {
            return Ok(None);
        }
        let lines = |args: &[&str], input: String| -> Result<Vec<String>> {
            Ok(local(repo, args).input(input).text()?.lines().map(str::to_owned).collect())
        };

        let mut changed = BTreeMap::new();
        for (folder, _) in present.symmetric_difference(&self.copied) {
            changed.entry(folder).or_insert_with(|| self.tree(folder));
        }
        for (folder, name) in self.copied.difference(&present) {
            changed.entry(folder).or_default().remove(name);
        }
        let added = || present.difference(&self.copied);
        let paths = added().map(|(folder, name)| format!("{}/{folder}/{name}\n", self.dir));
        let blobs =
            lines(&["hash-object", "-w", "--no-filters", "--stdin-paths"], paths.collect())?;
        for ((folder, name), id) in added().zip(blobs) {
            changed.entry(folder).or_default().insert(name.clone(), format!("100644 blob {id}"));
        }

        let write = |tree: &Tree| -> Result<String> {
            let entries = tree.iter().map(|(name, entry)| format!("{entry}\t{name}\0"));
            Ok(lines(&["mktree", "-z"], entries.collect())?.concat())
        };
        let mut top = self.tree("");
        for (folder, tree) in changed {
            top.insert(folder.clone(), format!("040000 tree {}", write(&tree)?));
        }
        let mut commit =
            repo.command(["commit-tree", "--no-gpg-sign", "-m", "Test history", &write(&top)?]);
        // A CI job often has no identity, and the commit is not the user's work anyway.
        for role in ["AUTHOR", "COMMITTER"] {
            commit.env(format!("GIT_{role}_NAME"), "cargo flaky");
            commit.env(format!("GIT_{role}_EMAIL"), "cargo-flaky@invalid");
        }
        Ok(Some(Job::new(commit).text()?.trim_end().to_owned()))
    }

    fn tree(&self, folder: &str) -> Tree {
        self.trees.get(folder).cloned().unwrap_or_default()
    }
}

/// A command that does not turn to the remote for what is missing, as a partial clone would.
fn local(repo: &Repo, args: &[&str]) -> Job<'static> {
    let mut command = repo.command(args.iter().copied());
    command.env("GIT_NO_LAZY_FETCH", "1");
    Job::new(command)
}

/// A name from a remote becomes a path only if it cannot lead out of the copy.
fn is_plain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && name.chars().all(allowed)
}

/// Takes a size, a newline, that many bytes and a newline.
fn next_blob<'a>(output: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (size, rest) = output.split_at(memchr::memchr(b'\n', output)?);
    let (contents, rest) = rest[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
    *output = rest.get(1..)?;
    Some(contents)
}
