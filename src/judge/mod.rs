//! The rules, as pure functions: no clock, file or process.

pub mod checks;
mod combine;
mod deleted;
mod evidence;
#[cfg(test)]
mod examples;
mod exit;
mod facts;
mod failed_test;
mod failing;
mod flip;
mod invalid_pass;
pub mod issues;
mod outage;
pub mod overview;
mod record;
pub mod renames;
pub mod repeat;
pub mod retry;
mod seen;
mod stale;
pub mod stats;
pub mod stress;
mod unrun;
mod verdict;
pub mod verify;

pub use combine::combine;
pub use deleted::Sources;
pub use exit::unexplained_exit;
pub use facts::{Facts, Trust};
pub use seen::Seen;
pub use stale::Times;
pub use unrun::MissingSuites;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::finding::Finding;
use crate::model::{
    Failing, History, PastResult, PinMode, Pins, Record, State, TestId, TestStatus,
};

/// What is known before a run is judged.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub history: &'a History,
    pub pins: &'a Pins,
    pub auto_quarantine: bool,
    pub default_branch: Option<&'a str>,
}

impl Judge<'_> {
    pub fn record(&self, test: &TestId) -> Record {
        self.record_of(test, &self.history.past_results(test))
    }

    fn record_of(&self, test: &TestId, past_results: &[PastResult]) -> Record {
        record::of(test, past_results, self.verified_at(test))
    }

    /// When `verify` last accepted a fix of `test`.
    fn verified_at(&self, test: &TestId) -> Option<jiff::Timestamp> {
        let verified = self.history.notes_on(test).rfind(|note| note.finding == Finding::Verified);
        verified.map(|note| note.time)
    }

    pub fn test_status(&self, test: &TestId) -> TestStatus {
        self.test_status_by(test, &self.history.past_results(test))
    }

    fn test_status_by(&self, test: &TestId, past_results: &[PastResult]) -> TestStatus {
        let record = self.record_of(test, past_results);
        let pin = self.pins.get(test).cloned();
        let failing = self.failing(past_results, None);
        let is_lasting =
            |it: &Failing| it.runs > 1 || !past_results.last().is_some_and(PastResult::in_outage);
        let failing = failing.filter(is_lasting);
        let state = [
            (record.flaky, State::Flaky),
            (pin.is_some(), State::Pinned),
            (record.suspected, State::Suspected),
            (failing.is_some(), State::Failing),
        ];
        let learned = (record.flaky && self.auto_quarantine).then_some(PinMode::Retry);
        TestStatus {
            test: test.clone(),
            state: state.into_iter().find_map(|(holds, state)| holds.then_some(state)),
            quarantine: pin.as_ref().map(|pin| pin.mode).or(learned),
            pin,
            record,
            failing,
        }
    }

    /// Every test that is pinned, or has failed outside an outage.
    fn known(&self) -> BTreeMap<&TestId, TestStatus> {
        let stories = self.history.stories();
        let mut all: BTreeMap<_, _> =
            stories.map(|(test, story)| (test, self.test_status_by(test, &story))).collect();
        for pin in self.pins.active() {
            all.entry(&pin.test).or_insert_with(|| self.test_status(&pin.test));
        }
        all
    }

    /// The tests that get retries, or that a pin mutes or skips.
    pub fn in_quarantine(&self) -> BTreeSet<TestId> {
        let is_in = |it: &TestStatus| it.quarantine.is_some_and(|mode| mode != PinMode::Never);
        self.known().into_values().filter(is_in).map(|test_status| test_status.test).collect()
    }

    /// The tests that get a retry in place: pinned in, or proven flaky. Sorted.
    pub fn quarantined(&self) -> Vec<TestId> {
        let retried = |test_status: &TestStatus| {
            matches!(test_status.quarantine, Some(PinMode::Retry | PinMode::Mute))
        };
        self.known().into_values().filter(retried).map(|test_status| test_status.test).collect()
    }
}

/// A person has said that this test is flaky.
fn pinned_in(test_status: &TestStatus) -> bool {
    test_status.pin.as_ref().is_some_and(|pin| pin.mode != PinMode::Never)
}

fn known_flaky(test_status: &TestStatus) -> bool {
    test_status.record.flaky || pinned_in(test_status)
}
