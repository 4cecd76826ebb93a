//! Packs runs from any number of segments into new files, each of which stands alone.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::codec;
use super::file::{self, Plain, Section};
use super::index::{self, Entry, Index, Key};
use super::numbering::Renumbering;
use super::segment::{Name, Segment, Spans, StoredRun};

// A file is full at any of these. Recording rewrites the last file, so they bound its cost.
const FULL_RUNS: usize = 512;
const FULL_BYTES: usize = 32 << 20;
const FULL_NOTE_BYTES: usize = 1 << 20;
/// Names beyond those of the file's largest run, as from tests with random names.
const FULL_SPARE_NAMES: usize = 200_000;

/// The most memory that one run may take.
const LARGEST_RUN_KIBIBYTES: u32 = 256 << 10;

/// The sections of a new file. Its index is still open to change.
pub struct Packed {
    pub index: Index,
    names: Section,
    runs: Section,
}

impl Packed {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        Ok(file::assemble([&Section::compress(&self.index.encode())?, &self.names, &self.runs]))
    }
}

/// Packs the notes of `template`, and each run that `keep` accepts once, oldest first. There is
/// always at least one file. Names that are just as in one of `sources` are not compressed again.
pub fn pack(
    mut template: Index,
    segments: Vec<Segment>,
    keep: impl Fn(Key) -> bool,
    sources: &[Plain],
) -> Result<Vec<Packed>> {
    let entries = |segment: &Segment| segment.runs.iter().map(StoredRun::entry).collect();
    let entries: Vec<Vec<_>> = segments.iter().map(entries).collect();
    let (tables, mut runs): (Vec<_>, Vec<Vec<_>>) = segments
        .into_iter()
        .map(|it| ((it.names, it.rosters), it.runs.into_iter().map(Some).collect()))
        .unzip();

    let notes = std::mem::take(&mut template.notes);
    let mut files = Vec::new();
    let mut draft = Draft::default();
    let mut make_room = |draft: &mut Draft| -> Result<()> {
        if draft.is_full() {
            files.push(std::mem::take(draft).finish(&template, sources)?);
        }
        Ok(())
    };
    for note in notes {
        make_room(&mut draft)?;
        draft.note_bytes += note.len();
        draft.notes.push(note);
    }
    let places = index::union(entries.iter().map(Vec::as_slice));
    for place in places.into_iter().filter(|place| keep(place.entry.key)) {
        ensure!(place.entry.kibibytes <= LARGEST_RUN_KIBIBYTES, "it has too many failures to keep");
        make_room(&mut draft)?;
        let (names, rosters) = &tables[place.file];
        let run = runs[place.file][place.position].take().expect("a union names a place once");
        draft.push(place.file, names, rosters, run, place.entry);
    }
    files.push(draft.finish(&template, sources)?);
    Ok(files)
}

#[derive(Default)]
struct Draft<'a> {
    names: IndexSet<Name<'a>, RandomState>,
    rosters: IndexSet<Spans, RandomState>,
    runs: Vec<StoredRun<'a>>,
    entries: Vec<Entry>,
    notes: Vec<String>,
    /// For each source, the numbers that its tests and its rosters have here.
    sources: HashMap<usize, (Renumbering, HashMap<usize, usize>)>,
    bytes: usize,
    note_bytes: usize,
    largest_roster: usize,
}

impl<'a> Draft<'a> {
    fn is_full(&self) -> bool {
        self.runs.len() >= FULL_RUNS
            || self.bytes >= FULL_BYTES
            || self.note_bytes >= FULL_NOTE_BYTES
            || self.names.len() >= self.largest_roster + FULL_SPARE_NAMES
    }

    fn push(
        &mut self,
        source: usize,
        names: &[Name<'a>],
        rosters: &[Spans],
        mut run: StoredRun<'a>,
        entry: Entry,
    ) {
        if self.names.is_empty() {
            self.names.reserve(names.len());
        }
        let fresh = || (Renumbering::new(names.len()), HashMap::default());
        let (tests, known_rosters) = self.sources.entry(source).or_insert_with(fresh);
        let number = &mut |test: usize| self.names.insert_full(names[test]).0;
        run.roster = *known_rosters.entry(run.roster).or_insert_with(|| {
            let roster = tests.roster(&rosters[run.roster], number);
            let size = roster.iter().map(ExactSizeIterator::len).sum();
            self.largest_roster = self.largest_roster.max(size);
            let bytes = size_of_val(&roster[..]);
            let (at, new) = self.rosters.insert_full(roster);
            self.bytes += if new { bytes } else { 0 };
            at
        });
        for exception in &mut run.exceptions {
            exception.test = tests.test(exception.test, number);
        }
        self.bytes += entry.kibibytes as usize * 1024;
        self.entries.push(entry);
        self.runs.push(run);
    }

    fn finish(self, template: &Index, sources: &[Plain]) -> Result<Packed> {
        ensure!(self.names.len() <= codec::MOST_NAMES, "it has too many tests to keep");
        let names = codec::encode_names(self.names.iter().copied());
        let names = match sources.iter().find(|source| source.names == names) {
            Some(source) => source.stored.names.clone(),
            None => Section::compress(&names)?,
        };
        let runs = Section::compress(&codec::encode_runs(self.rosters.iter(), &self.runs))?;
        let full = self.is_full();
        let index = Index { full, runs: self.entries, notes: self.notes, ..template.clone() };
        Ok(Packed { index, names, runs })
    }
}
