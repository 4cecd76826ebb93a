//! The one way in which history changes: new files take the place of some old ones.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashMap;

use super::file::{self, File, Plain, Stored, Unusable};
use super::index::{Index, Key};
use super::pack::{self, Packed};
use super::segment::Segment;
use super::{Store, folder, masking};

/// Each file repeats the names of its tests. Files that are not full are folded into one once
/// they take this much room beside the largest of them.
const SPARE_BYTES: u64 = 16 << 10;
/// The least room that a file takes on a disk.
const BLOCK_BYTES: u64 = 4 << 10;
/// About what a name takes, compressed.
const NAME_BYTES: u64 = 10;

/// What to add to, or take from, one environment's history. The default only compacts.
#[derive(Default)]
pub struct Change<'a> {
    pub segments: Vec<Segment<'a>>,
    pub notes: Vec<String>,
    /// Drop this run and all that are older.
    pub prune: Option<Key>,
    /// Write this file anew in any case.
    pub rewrite: Option<Utf8PathBuf>,
}

struct Compaction {
    new: Vec<Packed>,
    old: Vec<Utf8PathBuf>,
    /// The files that stay.
    kept: Vec<Utf8PathBuf>,
}

impl Store {
    /// `change` is called again whenever a file turns out to be gone or damaged.
    pub(super) fn apply<'a>(&self, change: impl Fn() -> Change<'a>) -> Result<()> {
        if self.apply_once(change)? {
            // Writers who compact at the same moment each leave a copy of the same runs. The change
            // itself is safe by now, so a failure to clear up after them is not reported.
            let _ = self.apply_once(Change::default);
        }
        Ok(())
    }

    /// Rewrites the files of older formats, which masks their secrets. One at a time bounds the memory.
    pub(super) fn upgrade(&self) -> Result<()> {
        let (older, _) = self.survey(|files| {
            let older = files.iter().filter(|file| file.is_of_older_format());
            Ok(Vec::from_iter(older.map(|file| file.path.clone())))
        });
        let rewrite =
            |path: &Utf8PathBuf| Change { rewrite: Some(path.clone()), ..Change::default() };
        older.iter().try_for_each(|path| self.apply(|| rewrite(path)))
    }

    /// Returns whether someone else wrote meanwhile.
    fn apply_once<'a>(&self, change: impl Fn() -> Change<'a>) -> Result<bool> {
        let (plan, unusable) = self.survey(|files| self.plan(files, change()));
        let Some(Compaction { new, old, kept }) = plan? else { return Ok(false) };
        let dir = self.dir();
        let written = folder::replace(&dir, new, &old)?;
        let left = unusable.into_iter().map(|unusable| unusable.path);
        let known: BTreeSet<_> = written.into_iter().chain(old).chain(kept).chain(left).collect();
        Ok(!folder::Folder { dir: &dir, depth: 0 }.listing().0.is_subset(&known))
    }

    fn plan(
        &self,
        files: &[&File],
        change: Change,
    ) -> Result<Result<Option<Compaction>>, Unusable> {
        let folds = choose(files, &change);
        let (folded, kept): (Vec<_>, Vec<_>) = files.iter().zip(folds).partition(|(_, it)| *it);
        let folded: Vec<&File> = folded.into_iter().map(|(file, _)| *file).collect();
        if folded.is_empty() && change.segments.is_empty() && change.notes.is_empty() {
            return Ok(Ok(None));
        }

        // Even a file that adds nothing is checked: a damaged one must not be removed.
        let stored = folded.iter().map(|file| file.read()).collect::<Result<Vec<_>, _>>()?;
        let places = file::places(&folded);
        let keep = |key| Some(key) > change.prune;
        let staying = places.iter().filter(|place| keep(place.entry.key));
        let needed: BTreeSet<_> = staying.map(|place| place.file).collect();
        let stored = stored.into_iter().zip(0..).filter(|(_, at)| needed.contains(at));
        let plain = stored.map(|(it, _)| Stored::decompress(it)).collect::<Result<Vec<_>, _>>()?;
        let mut segments = plain.iter().map(Plain::segment).collect::<Result<Vec<_>, _>>()?;
        segments.extend(change.segments);

        let indexes = || folded.iter().map(|file| &file.index);
        let notes = indexes().flat_map(|index| index.notes.clone()).chain(change.notes);
        let template = Index {
            environment: self.environment.clone(),
            generation: indexes().map(|index| index.generation + 1).max().unwrap_or(0),
            full: false,
            pruned: indexes().map(|index| index.pruned).fold(change.prune, Option::max),
            runs: Vec::new(),
            notes: Vec::from_iter(BTreeSet::from_iter(notes.map(|it| masking::masked_note(&it)))),
        };
        let new = pack::pack(template, segments, keep, &plain);
        let old = folded.iter().map(|file| file.path.clone()).collect();
        let kept = kept.into_iter().map(|(file, _)| file.path.clone()).collect();
        Ok(new.map(|new| Some(Compaction { new, old, kept })))
    }
}

/// Which files to rewrite: those that share a run or lose one, and small ones that have piled up.
fn choose(files: &[&File], change: &Change) -> Vec<bool> {
    let added = change.segments.iter().flat_map(|segment| &segment.runs).map(|run| run.info.id);
    let held = files.iter().flat_map(|file| &file.index.runs).map(|run| run.key.id);
    let mut copies = HashMap::<_, usize>::default();
    added.chain(held).for_each(|id| *copies.entry(id).or_default() += 1);
    let must_change = |file: &&File| {
        change.rewrite.as_ref() == Some(&file.path)
            || file
                .index
                .runs
                .iter()
                .any(|run| copies[&run.key.id] > 1 || Some(run.key) <= change.prune)
    };
    let changing: Vec<_> = files.iter().map(must_change).collect();

    let names = change.segments.iter().map(|segment| segment.names.len() as u64).max();
    let names = names.or((!change.notes.is_empty()).then_some(0));
    let open = files.iter().filter(|file| !file.index.full).map(|file| file.length);
    let sizes = open.chain(names.map(|names| names * NAME_BYTES)).map(|it| it.max(BLOCK_BYTES));
    let spare = sizes.clone().sum::<u64>() - sizes.max().unwrap_or(0);
    let fold_open = spare > SPARE_BYTES || changing.contains(&true);
    files.iter().zip(changing).map(|(file, must)| must || (fold_open && !file.index.full)).collect()
}
