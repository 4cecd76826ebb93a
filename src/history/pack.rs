//! Packs runs from any number of segments into new files, each of which stands alone.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::codec;
use super::file::{self, Plain, Section};
use super::index::{self, Entry, Index, Key};
use super::masking;
use super::numbering::{self, Renumbering};
use super::segment::{Name, Segment, Spans, StoredRun};

// A file is full at any of these. Recording rewrites the last file, so they bound its cost.
const FULL_RUNS: usize = 512;
const FULL_BYTES: usize = 32 << 20;
const FULL_NOTE_BYTES: usize = 1 << 20;

/// About the memory that a name takes once loaded.
const NAME_BYTES: usize = 160;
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
    mut segments: Vec<Segment>,
    keep: impl Fn(Key) -> bool,
    sources: &[Plain],
) -> Result<Vec<Packed>> {
    segments.iter_mut().for_each(masking::mask_runs);
    let entries = |segment: &Segment| segment.runs.iter().map(StoredRun::entry).collect();
    let entries: Vec<Vec<_>> = segments.iter().map(entries).collect();
    let (tables, mut runs): (Vec<_>, Vec<Vec<_>>) = segments
        .into_iter()
        .map(|it| ((it.names, it.test_sets), it.runs.into_iter().map(Some).collect()))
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
        let (names, test_sets) = &tables[place.file];
        let run = runs[place.file][place.position].take().expect("a union names a place once");
        draft.push(place.file, names, test_sets, run, place.entry);
    }
    files.push(draft.finish(&template, sources)?);
    Ok(files)
}

/// Most runs have the tests of the run before, in the same order, and then nothing is hashed. A
/// name that one source lists twice may be here twice; loading makes one test of the two.
#[derive(Default)]
struct NameList<'a> {
    list: Vec<Name<'a>>,
    /// The numbers of the first `indexed` names.
    numbers: HashMap<Name<'a>, usize>,
    indexed: usize,
}

impl<'a> NameList<'a> {
    fn push(&mut self, name: Name<'a>) -> usize {
        self.list.push(name);
        self.list.len() - 1
    }

    fn number(&mut self, name: Name<'a>, guess: usize) -> usize {
        if self.list.get(guess) == Some(&name) {
            return guess;
        }
        self.numbers.extend((self.indexed..self.list.len()).map(|at| (self.list[at], at)));
        self.indexed = self.list.len();
        self.numbers.get(&name).copied().unwrap_or_else(|| self.push(name))
    }
}

#[derive(Default)]
struct Draft<'a> {
    names: NameList<'a>,
    test_sets: IndexSet<Spans, RandomState>,
    runs: Vec<StoredRun<'a>>,
    entries: Vec<Entry>,
    notes: Vec<String>,
    /// For each source, the numbers that its tests and its sets of tests have here.
    sources: HashMap<usize, (Renumbering, HashMap<usize, usize>)>,
    bytes: usize,
    note_bytes: usize,
}

impl<'a> Draft<'a> {
    fn is_full(&self) -> bool {
        self.runs.len() >= FULL_RUNS
            || self.bytes >= FULL_BYTES
            || self.note_bytes >= FULL_NOTE_BYTES
    }

    fn push(
        &mut self,
        source: usize,
        names: &[Name<'a>],
        test_sets: &[Spans],
        mut run: StoredRun<'a>,
        mut entry: Entry,
    ) {
        if self.sources.is_empty() {
            self.names.list.reserve(names.len());
        }
        let known_names = self.names.list.len();
        let only_source = self.sources.keys().all(|&known| known == source);
        let fresh = || (Renumbering::new(names.len()), HashMap::default());
        let (tests, known_test_sets) = self.sources.entry(source).or_insert_with(fresh);
        let number = &mut |test: usize, guess| {
            if only_source {
                self.names.push(names[test])
            } else {
                self.names.number(names[test], guess)
            }
        };
        run.test_set = *known_test_sets.entry(run.test_set).or_insert_with(|| {
            let test_set = numbering::in_order(tests.test_set(&test_sets[run.test_set], number));
            let bytes = size_of_val(&test_set[..]);
            let (at, new) = self.test_sets.insert_full(test_set);
            self.bytes += if new { bytes } else { 0 };
            at
        });
        for past_failure in &mut run.past_failures {
            past_failure.test = tests.test(past_failure.test, number);
        }
        // A run answers for the names that it adds, or tests with random names would grow a file,
        // and the window that is loaded, without bound.
        if !self.runs.is_empty() {
            entry.kibibytes += ((self.names.list.len() - known_names) * NAME_BYTES / 1024) as u32;
        }
        self.bytes += entry.kibibytes as usize * 1024;
        self.entries.push(entry);
        self.runs.push(run);
    }

    fn finish(self, template: &Index, sources: &[Plain]) -> Result<Packed> {
        ensure!(codec::can_hold(&self.names.list), "it has too many tests to keep");
        let names = codec::encode_names(self.names.list.iter().copied());
        let names = match sources.iter().find(|source| source.names == names) {
            Some(source) => source.stored.names.clone(),
            None => Section::compress(&names)?,
        };
        let runs = Section::compress(&codec::encode_runs(self.test_sets.iter(), &self.runs))?;
        let full = self.is_full();
        let index = Index { full, runs: self.entries, notes: self.notes, ..template.clone() };
        Ok(Packed { index, names, runs })
    }
}

#[cfg(test)]
#[test]
fn fields_that_a_later_release_added_are_kept() {
    use super::fields::{Fields, Tag};
    use super::wire::Reader;
    use crate::model::{Environment, Fingerprint, RunInfo, RunKind};

    // One field, numbered 99, of two bytes.
    let unknown = [1, 99, 2, b'h', b'i'];
    let mut fields = Reader::whole(&unknown, Fields::read).unwrap();
    fields.add(Tag::URL, &b"page"[..]);
    let info = RunInfo {
        id: Fingerprint(1),
        time: jiff::Timestamp::UNIX_EPOCH,
        kind: RunKind::Run,
        branch: None,
        url: None,
        code: Default::default(),
        sources: Vec::new(),
        renames: Vec::new(),
        incomplete: false,
        ok: true,
    };
    let info = std::borrow::Cow::Owned(info);
    let runs = vec![StoredRun { info, test_set: 0, past_failures: Vec::new(), fields }];
    let template = Index {
        environment: Environment::here(None),
        generation: 0,
        full: false,
        pruned: None,
        runs: Vec::new(),
        notes: Vec::new(),
    };
    let segment = Segment { names: Vec::new(), test_sets: vec![Vec::new()], runs };
    let packed = pack(template, vec![segment], |_| true, &[]).unwrap().remove(0);
    let [_, names, runs] = file::sections_unchecked(&packed.bytes().unwrap()).unwrap();
    assert!(memchr::memmem::find(&runs, &unknown[1..]).is_some());
    let mut read = codec::decode(&packed.index.runs, &names, &runs, codec::read_run).unwrap();
    assert_eq!(read.runs.remove(0).into_info().url.as_deref(), Some("page"));
}
