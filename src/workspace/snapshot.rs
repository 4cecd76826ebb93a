//! The contents of the source files at one moment, and the fingerprints made from them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::outputs::{
    Outputs, holds_results, is_expected, is_output, is_program, is_recorded, is_scratch,
    is_tracked_log,
};
use super::{Cargo, NEXTEST_FILE, QUARANTINE_PROFILE, SETTINGS_FILE, Workspace, files};
use crate::git::{self, Listing, Repo};
use crate::model::{Code, Fingerprint, TestId};

/// Past this many files that git does not track, the folder is no project and the code is unknown.
const MOST_LOOSE_FILES: usize = 50_000;
/// A larger file is data, and its size and time stand for its contents.
const LARGEST_HASHED: u64 = 4 << 20;
/// The same goes for all further files once this much has been read.
const MOST_HASHED: u64 = 128 << 20;

/// Files at the workspace's root that bear on every package.
const SHARED_FILES: [&str; 7] = [
    "Cargo.toml",
    "Cargo.lock",
    "rust-toolchain",
    "rust-toolchain.toml",
    ".cargo/config",
    ".cargo/config.toml",
    NEXTEST_FILE,
];

#[derive(Debug, Default)]
pub struct Snapshot {
    pub commit: Option<String>,
    dirty: bool,
    /// The folder that the paths start from: the git root, or else the workspace's.
    base: Utf8PathBuf,
    /// The id of each file's contents, by path. Empty when they could not be read.
    files: BTreeMap<String, String>,
    /// Those of them that are scratch files, if they change during a run.
    scratch: BTreeSet<String>,
    /// Those that git tracks and that differ from the commit, and those that it does not track.
    edited: Vec<String>,
    loose: BTreeSet<String>,
    hashed_bytes: u64,
}

impl Snapshot {
    /// The files as they are now, uncommitted and untracked ones included.
    pub fn take(workspace: &Workspace, outputs: &Outputs) -> Result<Self> {
        let mut snapshot = Self::empty(workspace, workspace.repo.as_ref().and_then(Repo::head));
        let listing = match &workspace.repo {
            Some(repo) => repo.work_tree()?,
            None => Listing { untracked: vec![String::new()], ..Listing::default() },
        };
        snapshot.files.extend(listing.tracked);
        let target_dir = workspace.target_dir();
        for path in listing.changed {
            let full = snapshot.base.join(&path);
            if !outputs.named.contains(&full) {
                snapshot.dirty = true;
                snapshot.files.remove(&path);
                if full.is_dir() {
                    snapshot.add_loose(&full, outputs, &target_dir)?;
                } else {
                    snapshot.add(&full);
                    snapshot.edited.push(path);
                }
            }
        }
        let tracked = snapshot.files.len();
        for path in listing.untracked {
            snapshot.add_loose(&snapshot.base.join(path), outputs, &target_dir)?;
        }
        snapshot.dirty |= snapshot.files.len() > tracked;
        snapshot.leave_out_our_settings(workspace);
        Ok(snapshot)
    }

    /// A clean checkout of `revision`. One that the repository lacks is known by its name alone.
    pub fn of_commit(workspace: &Workspace, revision: &str) -> Self {
        let known = workspace.repo.as_ref().and_then(|repo| Some((repo, repo.commit(revision)?)));
        let listing = known.as_ref().and_then(|(repo, commit)| Repo::tree_of(repo, commit).ok());
        let commit = known.map_or_else(|| revision.to_owned(), |(_, commit)| commit);
        let mut snapshot = Self::empty(workspace, Some(commit.clone()));
        snapshot.files.extend(listing.map_or_else(|| vec![(String::new(), commit)], |l| l.tracked));
        snapshot.leave_out_our_settings(workspace);
        snapshot
    }

    pub fn is_only_a_name(&self) -> bool {
        self.files.contains_key("")
    }

    /// Whether someone is at work on the files. An untracked file that is no program shows nothing.
    pub fn has_edits(&self) -> bool {
        let counts =
            |path: &&String| self.files.contains_key(*path) && !path.ends_with("Cargo.lock");
        self.edited.iter().any(|path| counts(&path) || !self.base.join(path).exists())
            || self.loose.iter().any(|path| is_program(path))
    }

    pub fn tracks(&self, file: &Utf8Path) -> bool {
        let Some(key) = self.key(file) else { return false };
        let at_or_under = self.files.range(key.clone()..).map(|(path, _)| path);
        let mut under = at_or_under.take_while(|path| path.starts_with(&key));
        under.any(|path| Utf8Path::new(path).starts_with(&key) && !self.loose.contains(path))
    }

    /// The source files of programs that are not as in `commit`, added and deleted ones too.
    pub fn programs_differing_from(&self, commit: Listing) -> BTreeSet<String> {
        self.differing_from(commit).into_iter().filter(|path| is_program(path)).collect()
    }

    /// The same for files of any kind.
    pub fn differing_from(&self, commit: Listing) -> BTreeSet<String> {
        let then: BTreeMap<_, _> = commit.tracked.into_iter().collect();
        let paths = self.files.keys().chain(then.keys());
        paths.filter(|path| self.files.get(*path) != then.get(*path)).cloned().collect()
    }

    /// Sorted.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// When each tracked program that differs from the commit was last written.
    pub fn edit_times(&self) -> Vec<(&str, SystemTime)> {
        let programs = self.edited.iter().filter(|path| is_program(path));
        programs.filter_map(|path| Some((path.as_str(), self.written(path)?))).collect()
    }

    /// When each file was last written.
    pub fn write_times(&self) -> Vec<(&str, SystemTime)> {
        self.files.keys().filter_map(|path| Some((path.as_str(), self.written(path)?))).collect()
    }

    fn written(&self, path: &str) -> Option<SystemTime> {
        self.base.join(path).symlink_metadata().ok()?.modified().ok()
    }

    /// An uncommitted file that a run between these times cannot have seen as it is now: one edited
    /// after the run, or an expected file written during it. Only git can tell.
    pub fn change_since(&self, start: SystemTime, end: SystemTime) -> Option<&String> {
        self.commit.as_ref()?;
        let is_data = |path: &str| is_expected(path) && !is_program(path);
        let edited = self.edited.iter().map(|path| (path, if is_data(path) { start } else { end }));
        let recorded = self.loose.iter().filter(|path| is_recorded(path) && is_data(path));
        let recorded = recorded.map(|path| (path, start));
        let mut all = edited.chain(recorded).filter(|(path, _)| self.files.contains_key(*path));
        all.find(|(path, since)| self.written(path) > Some(*since)).map(|(path, _)| path)
    }

    fn empty(workspace: &Workspace, commit: Option<String>) -> Self {
        Self { commit, base: workspace.top().to_owned(), ..Self::default() }
    }

    fn key(&self, path: &Utf8Path) -> Option<String> {
        Some(path.strip_prefix(&self.base).ok()?.as_str().replace('\\', "/"))
    }

    fn add(&mut self, file: &Utf8Path) {
        let Some((key, found)) = self.key(file).zip(file.symlink_metadata().ok()) else { return };
        let small = found.len() <= LARGEST_HASHED && self.hashed_bytes < MOST_HASHED;
        self.hashed_bytes += if small { found.len() } else { 0 };
        let hashed = (found.is_file() && small).then(|| git::blob_id(file));
        let stamp = || format!("{} {:?}", found.len(), found.modified().ok());
        self.files.insert(key, hashed.and_then(Result::ok).unwrap_or_else(stamp));
    }

    /// Adds the files at or under `path`, which git does not track.
    fn add_loose(
        &mut self,
        path: &Utf8Path,
        outputs: &Outputs,
        target_dir: &Utf8Path,
    ) -> Result<()> {
        let skipped = [outputs.named.as_slice(), &[target_dir.to_owned()]].concat();
        let base = self.base.clone();
        let is_source = move |path: &std::path::Path| {
            !(skipped.iter().any(|skip| path.starts_with(skip)) || is_output(path, &base))
        };
        if path != self.base && !is_source(path.as_std_path()) {
            return Ok(());
        }
        let mut walk = ignore::WalkBuilder::new(path);
        walk.hidden(false).ignore(false).require_git(false).parents(path != self.base);
        walk.filter_entry(move |entry| is_source(entry.path()));
        let is_code = |file: &Utf8Path, key: Option<String>| {
            key.is_some_and(|key| is_recorded(&key)) || !holds_results(file, outputs.is_result)
        };
        for (seen, entry) in walk.build().flatten().enumerate() {
            ensure!(
                seen < MOST_LOOSE_FILES,
                "{path} holds over {MOST_LOOSE_FILES} untracked files"
            );
            let is_file = entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink());
            match Utf8Path::from_path(entry.path()) {
                Some(file) if is_file && is_code(file, self.key(file)) => {
                    self.scratch.extend(self.key(file).filter(|key| is_scratch(key)));
                    self.loose.extend(self.key(file));
                    self.add(file);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Pinning a test, or refreshing the generated profile, does not change the code.
    fn leave_out_our_settings(&mut self, workspace: &Workspace) {
        if let Some(key) = self.key(&workspace.root.join(SETTINGS_FILE)) {
            self.files.remove(&key);
        }
        let path = workspace.root.join(NEXTEST_FILE);
        let Some(key) = self.key(&path) else { return };
        // Only the version in the work tree can be parsed here; another commit's keeps its id.
        if self.files.get(&key).is_none_or(|id| git::blob_id(&path).ok().as_ref() != Some(id)) {
            return;
        }
        let text = files::read_text(&path).ok().flatten().unwrap_or_default();
        let Ok(mut config) = text.parse::<toml::Table>() else { return };
        if let Some(toml::Value::Table(profiles)) = config.get_mut("profile") {
            profiles.remove(QUARANTINE_PROFILE);
            if profiles.is_empty() {
                config.remove("profile");
            }
        }
        if config.is_empty() {
            self.files.remove(&key);
        } else {
            self.files.insert(key, config.to_string());
        }
    }

    /// `build` is the fingerprint of how the tests were built, where that is known.
    pub fn code(&self, workspace: &Workspace, build: Option<Fingerprint>) -> Code {
        let all = Fingerprint::of(self.files.iter().flat_map(|(path, id)| [path, id]));
        // An empty folder says nothing about the code that some result file came from.
        let known = !self.files.is_empty() || self.commit.is_some();
        let cargo = workspace.cargo.as_ref().filter(|_| !self.is_only_a_name());
        Code {
            commit: self.commit.clone(),
            dirty: self.dirty,
            files: known.then_some(all),
            build,
            flags: Vec::new(),
            packages: cargo.map(|cargo| self.packages(cargo, &workspace.root)).unwrap_or_default(),
        }
    }

    fn packages(&self, cargo: &Cargo, root: &Utf8Path) -> BTreeMap<String, Fingerprint> {
        let members = cargo.metadata.workspace_packages();
        let reach: Vec<_> = members.iter().map(|member| cargo.folders_of(member)).collect();
        let folders = reach.iter().flatten().filter_map(|folder| self.key(folder));
        let mut hashers: BTreeMap<_, _> = folders.map(|key| (key, blake3::Hasher::new())).collect();
        for (path, id) in &self.files {
            let owner =
                Utf8Path::new(path).ancestors().find(|dir| hashers.contains_key(dir.as_str()));
            if let Some(hasher) = owner.and_then(|dir| hashers.get_mut(dir.as_str())) {
                hasher.update(path.as_bytes()).update(b"\0").update(id.as_bytes());
            }
        }
        let own: BTreeMap<_, _> = hashers.iter().map(|(key, h)| (key, h.finalize())).collect();
        let shared =
            SHARED_FILES.iter().filter_map(|file| self.files.get(&self.key(&root.join(file))?));
        let shared = Fingerprint::of(shared).bytes();
        let fingerprint = |folders: &BTreeSet<&Utf8Path>| {
            let parts =
                folders.iter().map(|folder| Some(&own.get(&self.key(folder)?)?.as_bytes()[..]));
            // A dependency outside the snapshot leaves the package's state unknown.
            Some(Fingerprint::of(parts.chain([Some(&shared[..])]).collect::<Option<Vec<_>>>()?))
        };
        let named = members.iter().zip(&reach);
        named
            .filter_map(|(member, reach)| Some((member.name.to_string(), fingerprint(reach)?)))
            .collect()
    }

    /// A file that differs in `later` and that `test` may read: any but the untracked ones of
    /// unrelated packages.
    pub fn change_for(&self, later: &Self, workspace: &Workspace, test: &TestId) -> Option<String> {
        let is_scratch = |path: &String| {
            self.scratch.contains(path) || later.scratch.contains(path) || is_tracked_log(path)
        };
        let differs =
            |path: &&String| self.files.get(*path) != later.files.get(*path) && !is_scratch(path);
        let unrelated = |path: &str| -> Option<bool> {
            let cargo = workspace.cargo.as_ref()?;
            let reach = cargo.folders_of(cargo.member(test.package())?);
            let members = cargo.metadata.workspace_packages();
            let full = self.base.join(path);
            let owners = members.into_iter().map(Cargo::folder).filter(|dir| full.starts_with(dir));
            // The root package's folder also holds whatever the whole workspace shares.
            let owner = owners.max().filter(|dir| *dir != workspace.root)?;
            Some(!reach.contains(owner))
        };
        let paths = self.files.keys().chain(later.files.keys());
        let is_tracked = |path: &str| self.files.contains_key(path) && !self.loose.contains(path);
        paths
            .filter(differs)
            .find(|path| is_tracked(path) || unrelated(path) != Some(true))
            .cloned()
    }
}
