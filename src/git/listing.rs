//! The files of a work tree or a commit, with the ids of their contents.

use anyhow::Result;
use camino::Utf8Path;
use foldhash::HashSet;
use git2::{
    IndexEntryExtendedFlag, IndexEntryFlag, ObjectType, Status, StatusOptions, TreeWalkMode,
    TreeWalkResult,
};

use super::Repo;

/// Paths are relative to the top of the work tree.
#[derive(Debug, Default)]
pub struct Listing {
    /// Each file in the index or commit, with its object id.
    pub tracked: Vec<(String, String)>,
    /// Tracked files that differ from the head: edited, staged, deleted, or changed submodules.
    pub changed: Vec<String>,
    /// Files and whole folders that are neither tracked nor ignored.
    pub untracked: Vec<String>,
}

/// The id that git would give the file's contents.
pub fn blob_id(file: &Utf8Path) -> Result<String> {
    Ok(git2::Oid::hash_file(ObjectType::Blob, file)?.to_string())
}

impl Repo {
    pub fn work_tree(&self) -> Result<Listing> {
        self.work_tree_by_library().or_else(|_| self.work_tree_by_program())
    }

    pub fn tree_of(&self, commit: &str) -> Result<Listing> {
        let tracked = self.tree_by_library(commit).or_else(|_| {
            let listed = self.output(["ls-tree", "-r", "-z", "--end-of-options", commit]);
            listed.map(|listed| entries(&listed, 2))
        })?;
        Ok(Listing { tracked, ..Listing::default() })
    }

    fn work_tree_by_library(&self) -> Result<Listing> {
        let git = self.open()?;
        let mut listing = Listing::default();
        let index = git.index()?;
        let skipped = IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
        let is_outside_cone = |path: &str| {
            index.get_path(path.as_ref(), 0).is_some_and(|it| it.flags_extended & skipped != 0)
        };
        let mut options = StatusOptions::new();
        options.include_untracked(true).update_index(false);
        for entry in git.statuses(Some(&mut options))?.iter() {
            let path = String::from_utf8_lossy(entry.path_bytes()).into_owned();
            // libgit2 takes what a sparse checkout leaves out for deleted.
            if entry.status() != Status::WT_DELETED || !is_outside_cone(&path) {
                listing.note(path, entry.status() == Status::WT_NEW);
            }
        }
        let tracked =
            index.iter().map(|e| (String::from_utf8_lossy(&e.path).into(), e.id.to_string()));
        listing.tracked = tracked.collect();
        let overlooked = index.iter().filter(|entry| {
            entry.flags & IndexEntryFlag::VALID.bits() != 0 || entry.flags_extended & skipped != 0
        });
        let overlooked = overlooked.map(|entry| String::from_utf8_lossy(&entry.path).into());
        listing.look_at(&self.root, &overlooked.collect());
        Ok(listing)
    }

    fn work_tree_by_program(&self) -> Result<Listing> {
        let tracked = entries(&self.output(["ls-files", "--stage", "-z"])?, 1);
        let mut listing = Listing { tracked, ..Listing::default() };
        let status = self.output(["status", "--porcelain", "-z", "--no-renames", "-unormal"])?;
        for (state, path) in status.split('\0').filter_map(|entry| entry.split_at_checked(3)) {
            listing.note(path.to_owned(), state == "?? ");
        }
        let tagged = self.output(["ls-files", "-v", "-z"])?;
        let overlooked = tagged.split('\0').filter(|entry| entry.starts_with(['h', 's', 'S']));
        listing.look_at(&self.root, &overlooked.map(|entry| entry[2..].to_owned()).collect());
        Ok(listing)
    }

    fn tree_by_library(&self, commit: &str) -> Result<Vec<(String, String)>> {
        let git = self.open()?;
        let mut files = Vec::new();
        git.revparse_single(commit)?.peel_to_tree()?.walk(
            TreeWalkMode::PreOrder,
            |dir, entry| {
                if entry.kind() != Some(ObjectType::Tree) {
                    let name = String::from_utf8_lossy(entry.name_bytes());
                    files.push((format!("{dir}{name}"), entry.id().to_string()));
                }
                TreeWalkResult::Ok
            },
        )?;
        Ok(files)
    }
}

impl Listing {
    /// For files that git was told not to look at. Outside a sparse checkout's cone there is none.
    fn look_at(&mut self, root: &Utf8Path, overlooked: &HashSet<String>) {
        let known = self.tracked.iter().filter(|(path, _)| overlooked.contains(path));
        let edited =
            known.filter(|(path, id)| blob_id(&root.join(path)).is_ok_and(|now| now != *id));
        self.changed.extend(edited.map(|(path, _)| path.clone()));
    }

    fn note(&mut self, path: String, untracked: bool) {
        if untracked { &mut self.untracked } else { &mut self.changed }.push(path);
    }
}

/// Reads `FIELD FIELD FIELD<tab>PATH` records, of which field number `id_field` is the object id.
fn entries(listed: &str, id_field: usize) -> Vec<(String, String)> {
    let entry = |record: &str| {
        let (fields, path) = record.split_once('\t')?;
        Some((path.to_owned(), fields.split(' ').nth(id_field)?.to_owned()))
    };
    listed.split('\0').filter_map(entry).collect()
}
