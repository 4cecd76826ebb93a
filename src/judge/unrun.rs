//! Which tests a crash kept from running, when only history can say.

use super::Judge;
use crate::model::{PastRun, Results, Roster, RunKind, TestId};

/// How many of the latest complete runs are candidates for "the same selection".
const CANDIDATES: usize = 64;

impl Judge<'_> {
    /// The tests missing from an incomplete run. Runs may be filtered or sharded, so it is compared
    /// with the latest complete run that holds the most of its tests.
    pub fn missing_from(&self, results: &Results) -> Vec<TestId> {
        // Where passes go unnamed, a missing name means nothing.
        if results.incomplete.is_none() || results.unnamed_passes > 0 {
            return Vec::new();
        }
        let names = &self.history.names;
        let present = results.tests.iter().map(|test| &test.id).chain(&results.unrun);
        let numbers: Vec<_> = present.filter_map(|test| names.get_index_of(test)).collect();
        let complete = |run: &&PastRun| !run.info.incomplete && run.info.kind != RunKind::Repeat;
        let candidates = self.history.runs.iter().rev().filter(complete).take(CANDIDATES);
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
