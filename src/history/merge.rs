//! Set union of two history folders, for every environment in them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use camino::Utf8Path;
use foldhash::HashMap;

use super::change::Change;
use super::file::{self, File, Unusable};
use super::folder::Folder;
use super::index::Key;
use super::masking::masked_note;
use super::{Store, check, environments, sentences};
use crate::model::Fingerprint;

/// How deep to look for history: CI unpacks each job's artifact into a folder of its own.
const DEPTH: usize = 4;

/// What to do with runs that the receiving history has pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrunedRuns {
    Restore,
    LeaveOut,
}

/// What a merge brought.
#[derive(Clone, Debug, Default)]
pub struct Added {
    pub runs: usize,
    pub notes: usize,
    /// The source holds at least one history file.
    pub found: bool,
    /// A sentence on each file of the source that could not be read.
    pub unusable: Vec<String>,
}

/// Adds to the history in `into` what it lacks of that in `from`, which is only read.
pub fn merge(into: &Utf8Path, from: &Utf8Path, pruned: PrunedRuns) -> Result<Added> {
    let mut added = Added::default();
    let (merged, unusable) = Folder { dir: from, depth: DEPTH }.survey(|files| {
        added.found |= !files.is_empty();
        check(files)?;
        for environment in environments(files) {
            let store = Store::new(into.to_owned(), environment);
            if let Err(error) = store.take(&store.own(files), pruned, &mut added)? {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    });
    merged?;
    Ok(Added {
        found: added.found || !unusable.is_empty(),
        unusable: sentences(&unusable),
        ..added
    })
}

/// What a history holds in its sound files.
struct Held {
    runs: HashMap<Fingerprint, Key>,
    notes: BTreeSet<String>,
    pruned: Option<Key>,
}

impl Held {
    fn of(files: &[&File]) -> Result<Self, Unusable> {
        check(files.iter().copied())?;
        let keys = file::places(files).into_iter().map(|place| place.entry.key);
        Ok(Self {
            runs: keys.map(|key| (key.id, key)).collect(),
            notes: masked_notes(files),
            pruned: files.iter().filter_map(|file| file.index.pruned).max(),
        })
    }
}

/// A note is the same note whether or not its secrets have been masked yet.
fn masked_notes(files: &[&File]) -> BTreeSet<String> {
    files.iter().flat_map(|file| &file.index.notes).map(|note| masked_note(note)).collect()
}

impl Store {
    /// Takes one file at a time, which bounds the memory. The outer error is the source's.
    fn take(
        &self,
        source: &[&File],
        pruned: PrunedRuns,
        added: &mut Added,
    ) -> Result<Result<()>, Unusable> {
        let (held, _) = self.survey(Held::of);
        let floor = held.pruned.filter(|_| pruned == PrunedRuns::LeaveOut);
        let lacks =
            |key: Key| Some(key) > floor && held.runs.get(&key.id).is_none_or(|it| key < *it);
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for place in file::places(source).iter().filter(|place| lacks(place.entry.key)) {
            wanted.entry(place.file).or_default().insert(place.entry.key);
        }
        // Oldest first, so that each new file holds runs that are close in time.
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_by_key(|(_, keys)| keys.first().copied());

        for (file, keys) in wanted {
            let plain = source[file].read()?.decompress()?;
            let mut segment = plain.segment()?;
            segment.runs.retain(|run| keys.contains(&Key::of(&run.info)));
            let change = || Change { segments: vec![segment.clone()], ..Change::default() };
            if let Err(error) = self.apply(change) {
                return Ok(Err(error));
            }
            added.runs += keys.iter().filter(|key| !held.runs.contains_key(&key.id)).count();
        }

        let theirs = masked_notes(source);
        let notes: Vec<_> = theirs.difference(&held.notes).cloned().collect();
        // With no new notes this still compacts, which a folder that was filled by copying needs.
        let written = self.apply(|| Change { notes: notes.clone(), ..Change::default() });
        Ok(written.map(|()| added.notes += notes.len()))
    }
}
