//! Which tests never ran, when only history can say.

use super::Judge;
use crate::model::{PastRun, Results, Roster, RunKind, TestId, TestResult};

/// How many of the latest whole runs are candidates for "the same selection".
const CANDIDATES: usize = 64;

impl Judge<'_> {
    /// The tests that a crash kept from running.
    pub fn lost_to_crash(&self, results: &Results) -> Vec<TestId> {
        if results.incomplete.is_some() { self.missing(results, |_| true) } else { Vec::new() }
    }

    /// The tests that a failure may have cancelled, under a runner that does not say so. A filter
    /// looks the same, so they count only if the run would otherwise be green.
    pub fn lost_to_fail_fast(&self, results: &Results) -> Vec<TestId> {
        let went_on =
            |run: &PastRun| run.exceptions.iter().all(|(_, exception)| exception.is_proof());
        if results.may_fail_fast
            && results.incomplete.is_none()
            && results.tests.iter().any(TestResult::only_failed)
        {
            self.missing(results, went_on)
        } else {
            Vec::new()
        }
    }

    /// Runs may be filtered or sharded, so `results` is compared with the latest whole run that
    /// holds the most of its tests.
    fn missing(&self, results: &Results, is_whole: impl Fn(&PastRun) -> bool) -> Vec<TestId> {
        // Where passes go unnamed, a missing name means nothing.
        if results.unnamed_passes > 0 {
            return Vec::new();
        }
        let names = &self.history.names;
        let present = results.tests.iter().map(|test| &test.id).chain(&results.unrun);
        let numbers: Vec<_> = present.filter_map(|test| self.history.number_of(test)).collect();
        let whole = |run: &&PastRun| {
            !run.info.incomplete && run.info.kind != RunKind::Repeat && is_whole(run)
        };
        let candidates = self.history.runs.iter().rev().filter(whole).take(CANDIDATES);
        let lacks =
            |run: &&PastRun| numbers.iter().filter(|test| !run.roster.contains(**test)).count();
        let unrelated = |run: &&PastRun| !results.tests.is_empty() && lacks(run) == numbers.len();
        let Some(like) = candidates.min_by_key(lacks).filter(|run| !unrelated(run)) else {
            return Vec::new();
        };
        let present: Roster = numbers.iter().copied().collect();
        like.roster
            .iter()
            .filter(|test| !present.contains(*test))
            .map(|test| names[test].clone())
            .collect()
    }
}
