//! Adds up what each environment's history says. Each is judged on its own: failing on Windows and
//! passing on Linux is not flakiness.

mod absence;
mod rise;
mod survey;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::absence::{InSource, MISSING, deleted};
pub use self::survey::{ROW_RUNS, Survey};
use crate::model::finding::Note;
use crate::model::overview::{Overview, Place, TestView};
use crate::model::{Group, KnownFailure, Names, Pins, Record, Rename, State, TestId, TestStatus};

/// What the overview is made of.
pub struct Sources<'a> {
    /// Of each environment: its survey, and all tests that it has run.
    pub surveys: Vec<(Survey, &'a Names)>,
    /// Of all environments, oldest first.
    pub renames: &'a [Rename],
    pub notes: Vec<Note>,
    pub pins: &'a Pins,
}

/// `in_source` is asked only about tests that have stopped running. It is told whether the test was
/// ever found in the source.
pub fn overview(sources: Sources, in_source: impl Fn(&TestId, bool) -> InSource) -> Overview {
    let Sources { surveys, renames, notes, pins } = sources;
    let mut overview = Overview::default();
    let mut by_test = BTreeMap::<TestId, (Vec<Place>, Vec<Note>)>::new();
    let mut names = Vec::new();
    for (timeline, (survey, known)) in surveys.into_iter().enumerate() {
        for place in survey.places {
            // An environment that has not run since a rename still has the old id.
            let TestStatus { test, record, .. } = &place.test_status;
            let Some(last) = record.squares.last() else { continue };
            let test = Rename::today(renames, test, last.time).clone();
            by_test.entry(test).or_default().0.push(Place { timeline, ..place });
        }
        survey.groups.into_iter().for_each(|group| add_group(&mut overview.groups, group));
        overview.timelines.push(survey.timeline);
        names.push(known);
    }
    for mut note in notes {
        note.follow(renames);
        let test = note.test.clone();
        // A finding is shared by all environments, and concerns those that have its test.
        if let Some((_, notes)) = by_test.get_mut(&test) {
            notes.push(note);
        } else if names.iter().all(|known| !known.contains(&test)) {
            by_test.entry(test).or_default().1.push(note);
        }
    }
    for pin in pins.active().into_iter().chain(pins.expired()) {
        by_test.entry(pin.test.clone()).or_default();
    }

    for (test, (mut places, notes)) in by_test {
        let deleted = mark_deleted(&test, &mut places, &in_source);
        let places = those_that_count(places);
        let elsewhere = |at: &usize| places.iter().all(|place| place.timeline != *at);
        let former = renames.iter().filter(|it| *Rename::today(renames, &it.to, it.time) == test);
        let test_status = add_up(test.clone(), &places, pins);
        overview.tests.push(TestView {
            sound_in: (0..names.len())
                .filter(|at| names[*at].contains(&test))
                .filter(elsewhere)
                .collect(),
            severity: severity(&test_status, &places),
            former_ids: Vec::from_iter(indexmap::IndexSet::<_>::from_iter(
                former.map(|it| it.from.clone()).filter(|from| *from != test),
            )),
            test_status,
            places,
            deleted,
            notes,
            owners: Vec::new(),
        });
    }
    drop_deleted_members(&mut overview);
    // The sort is stable, so equals stay in the order of their ids.
    overview.tests.sort_by_cached_key(|test| {
        let TestStatus { state, record, .. } = &test.test_status;
        (state.is_none(), *state, Reverse((test.severity, record.rate().to_bits())))
    });
    overview
}

/// Clears the state of the test wherever it was deleted, and returns whether that is everywhere.
fn mark_deleted(
    test: &TestId,
    places: &mut [Place],
    in_source: impl Fn(&TestId, bool) -> InSource,
) -> bool {
    if places.iter().all(|place| place.missed == 0) {
        return false;
    }
    let source = in_source(test, places.iter().any(|place| place.body.is_some()));
    let is_deleted = |place: &Place| absence::is_deleted(place.missed, source);
    // A job that has been retired never misses the test, so the one that saw it last decides.
    let latest =
        places.iter().max_by_key(|it| it.test_status.record.squares.last().map(|it| it.time));
    let everywhere = places.iter().all(is_deleted)
        || (source == InSource::Absent && latest.is_some_and(is_deleted));
    for place in places.iter_mut().filter(|place| everywhere || is_deleted(place)) {
        let TestStatus { state, quarantine, failing, record, .. } = &mut place.test_status;
        (*state, *quarantine, *failing) = (None, None, None);
        (record.flaky, record.suspected) = (false, false);
    }
    everywhere
}

/// The worst first. Environments in which the test is sound would only water its rate down.
fn those_that_count(mut places: Vec<Place>) -> Vec<Place> {
    let counts = |place: &Place| place.is_troubled() || place.test_status.record.flaky_runs > 0;
    if places.iter().any(counts) {
        places.retain(counts);
    }
    places.sort_by_cached_key(|place| {
        let TestStatus { state, record, .. } = &place.test_status;
        let flaky = *state == Some(State::Flaky);
        Reverse((flaky, place.is_troubled(), record.severity(), record.rate().to_bits()))
    });
    places
}

fn add_up(test: TestId, places: &[Place], pins: &Pins) -> TestStatus {
    let test_statuses = || places.iter().map(|place| &place.test_status);
    let pin = pins.get(&test).cloned();
    let holds = |state: &State| match state {
        State::Pinned => pin.is_some(),
        state => test_statuses().any(|it| it.state == Some(*state)),
    };
    let learned = test_statuses().filter(|it| it.pin.is_none()).find_map(|it| it.quarantine);
    TestStatus {
        test,
        state: [State::Flaky, State::Pinned, State::Suspected, State::Failing]
            .into_iter()
            .find(holds),
        quarantine: pin.as_ref().map(|pin| pin.mode).or(learned),
        record: sum(test_statuses().map(|it| &it.record)),
        failing: test_statuses().filter_map(|it| it.failing.clone()).max_by_key(|it| it.runs),
        pin,
    }
}

/// The streaks are those of the environment that is furthest from releasing the test.
fn sum<'a>(records: impl Iterator<Item = &'a Record> + Clone) -> Record {
    let furthest = records.clone().max_by_key(|it| (it.flaky, it.clean_runs_owed()));
    let mut all = furthest.map_or_else(Record::default, |it| Record {
        flaky: it.flaky,
        clean_streak: it.clean_streak,
        clean_needed: it.clean_needed,
        ..Record::default()
    });
    for record in records {
        all.squares.extend(&record.squares);
        all.older_runs += record.older_runs;
        all.flaky_runs += record.flaky_runs;
        all.failed_runs += record.failed_runs;
        all.suspected |= record.suspected;
        all.released |= record.released && !all.flaky;
        all.flips.extend(record.flips.iter().cloned());
        record.failures.iter().for_each(|failure| add_failure(&mut all.failures, failure));
    }
    all.squares.sort_by_key(|square| square.time);
    all.forget_older_squares();
    all
}

/// Keeps the most frequent first.
fn add_failure(failures: &mut Vec<KnownFailure>, more: &KnownFailure) {
    let at = failures.iter().position(|known| known.signature == more.signature);
    let at = at.unwrap_or_else(|| {
        failures.push(KnownFailure { runs: 0, flaky_runs: 0, ..more.clone() });
        failures.len() - 1
    });
    failures[at].runs += more.runs;
    failures[at].flaky_runs += more.flaky_runs;
    let rank = failures[..at].partition_point(|known| known.runs >= failures[at].runs);
    failures[rank..=at].rotate_right(1);
}

/// That of its worst environment. Until one has enough runs, all of them count together.
fn severity(test_status: &TestStatus, places: &[Place]) -> Option<crate::model::Severity> {
    let mut severities = places.iter().map(|place| place.test_status.record.severity());
    severities.next().flatten().or(test_status.record.severity())
}

/// One cause makes one group, in however many environments.
fn add_group(groups: &mut Vec<Group>, more: Group) {
    let Some(group) = groups.iter_mut().find(|group| group.signature == more.signature) else {
        return groups.push(more);
    };
    group.tests.extend(more.tests);
    group.tests.sort();
    group.tests.dedup();
}

fn drop_deleted_members(overview: &mut Overview) {
    let flaky = overview.tests.iter().filter(|test| test.test_status.state == Some(State::Flaky));
    let flaky: foldhash::HashSet<_> = flaky.map(TestView::id).collect();
    for group in &mut overview.groups {
        group.tests.retain(|test| flaky.contains(test));
    }
    overview.groups.retain(|group| group.tests.len() > 1);
}
