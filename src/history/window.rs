//! Turns stored runs into a [`History`], as many at a time as fit in a bounded amount of memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::file::{File, Unusable};
use super::index::{Key, Place};
use super::masking::masked_note;
use super::numbering::Renumbering;
use super::segment::{Memo, Name, Segment};
use crate::model::finding::Note;
use crate::model::{History, Names, PastRun, TestId, TestSet};

const WINDOW_RUNS: usize = 1_000;
const WINDOW_KIBIBYTES: u64 = 128 << 10;

/// How many of `places` make one window: at least one, if there is one.
pub fn length<'a>(places: impl Iterator<Item = &'a Place>) -> usize {
    let mut weight = 0;
    let fits = |place: &&Place| {
        let room = weight < WINDOW_KIBIBYTES;
        weight += u64::from(place.entry.kibibytes);
        room
    };
    places.take(WINDOW_RUNS).take_while(fits).count()
}

/// The runs at `places`.
pub fn load(files: &[&File], places: &[Place]) -> Result<History, Unusable> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for place in places {
        wanted.entry(place.file).or_default().insert(place.position);
    }
    // All are read before any is decoded, which leaves a compaction little time to come between.
    let stored = wanted.keys().map(|&file| files[file].read()).collect::<Result<Vec<_>, _>>()?;
    let mut history = History::default();
    let mut memo = Memo::default();
    for (stored, positions) in stored.into_iter().zip(wanted.values()) {
        add(&mut history, stored.decompress()?.segment()?, &mut memo, |at| positions.contains(&at));
    }
    history.runs.sort_by_cached_key(|run| Key::of(&run.info));
    Ok(history)
}

/// Appends the runs of `segment` whose positions are `wanted`.
pub fn add(
    history: &mut History,
    segment: Segment,
    memo: &mut Memo,
    wanted: impl Fn(usize) -> bool,
) {
    let Segment { names, test_sets, runs } = segment;
    history.names.reserve(names.len().saturating_sub(history.names.len()));
    let mut tests = Renumbering::new(names.len());
    let mut shared = HashMap::default();
    for (mut run, _) in runs.into_iter().zip(0..).filter(|(_, at)| wanted(*at)) {
        let test_set = shared.entry(run.test_set).or_insert_with(|| {
            let number = &mut |test, guess| number(&mut history.names, names[test], guess);
            let spans = tests.test_set(&test_sets[run.test_set], number);
            Arc::new(TestSet::from_ranges(
                spans.iter().map(|it| it.start as usize..it.end as usize),
            ))
        });
        let mut past_failures = Vec::with_capacity(run.past_failures.len());
        for past_failure in run.past_failures.drain(..) {
            let number = &mut |test, guess| number(&mut history.names, names[test], guess);
            let test = tests.test(past_failure.test, number) as usize;
            past_failures.push((test, past_failure.into_model(history.names[test].clone(), memo)));
        }
        past_failures.sort_by_key(|(test, _)| *test);
        past_failures.dedup_by_key(|(test, _)| *test);
        let (info, test_set) = (run.into_info(), Arc::clone(test_set));
        history.runs.push(PastRun { info, test_set, past_failures });
    }
}

fn number(names: &mut Names, name: Name, guess: usize) -> usize {
    if names.get_index(guess).is_some_and(|test| name == test.into()) {
        return guess;
    }
    names.get_index_of(&name).unwrap_or_else(|| {
        let same_suite = names.last().map(|last| &last.suite).filter(|it| ***it == *name.suite);
        let suite = same_suite.map_or_else(|| name.suite.into(), Arc::clone);
        names.insert_full(TestId::new(suite, name.name)).0
    })
}

/// Each note once, oldest first. One of a kind that only a later version knows is passed over: no
/// note counts towards a rate.
pub fn notes(files: &[&File]) -> Vec<Note> {
    let mut texts = BTreeSet::new();
    for file in files {
        let clean = if file.is_of_older_format() { masked_note } else { str::to_owned };
        texts.extend(file.index.notes.iter().map(|note| clean(note)));
    }
    let mut notes: Vec<Note> =
        texts.iter().filter_map(|text| serde_json::from_str(text).ok()).collect();
    notes.sort_by_key(|note| note.time);
    notes
}
