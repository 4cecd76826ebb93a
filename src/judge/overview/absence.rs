//! Whether a test that no longer runs was deleted. Shards and filters leave tests out too.

use crate::model::{History, PastRun, RunKind, TestId, TestSet};

/// A test that has missed this many turns is not running any more.
pub const MISSING: u64 = 5;
/// If it ran alone, or its company has gone too, this many runs count as one turn.
const RUNS_FOR_A_TURN: u64 = 33;
/// Its company is that of the largest of this many of its last runs, since some may be filtered.
const LAST_RUNS: usize = 10;

/// What the checkout says of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InSource {
    Present,
    /// It was found there once, and is not now.
    Absent,
    Unknown,
}

/// How many turns `test` has missed, up to [`MISSING`]. A turn has passed whenever half of the tests
/// that it last ran with have run again without it, on other code.
pub fn missed(history: &History, test: &TestId) -> u64 {
    let Some(number) = history.number_of(test) else { return 0 };
    let Some(last) = history.runs.iter().rposition(|run| run.test_set.contains(number)) else {
        return 0;
    };
    let (earlier, later) = history.runs.split_at(last + 1);
    if later.is_empty() {
        return 0;
    }
    let is_ordinary = |run: &&PastRun| run.info.kind != RunKind::Repeat && !run.info.incomplete;
    let code = &earlier[last].info.code;
    let later = later.iter().filter(is_ordinary).filter(|run| !run.info.code.is_same(code));
    let own = earlier.iter().rev().filter(|run| run.test_set.contains(number)).take(LAST_RUNS);
    let usual = own.min_by_key(|run| std::cmp::Reverse(run.test_set.count()));
    let company = usual.unwrap_or(&earlier[last]).test_set.without(&TestSet::from_iter([number]));

    let size = company.count();
    let (mut turns, mut runs, mut waiting) = (0, 0, company.clone());
    for run in later {
        runs += 1;
        waiting = waiting.without(&run.test_set);
        if size > 0 && waiting.count() * 2 <= size {
            (turns, waiting) = (turns + 1, company.clone());
        }
        if turns.max(runs / RUNS_FOR_A_TURN) >= MISSING {
            return MISSING;
        }
    }
    turns.max(runs / RUNS_FOR_A_TURN)
}

/// History alone may be misled by a filter, and the checkout alone may be older than the test.
pub fn is_deleted(missed: u64, source: InSource) -> bool {
    match source {
        InSource::Present => false,
        InSource::Absent => missed > 0,
        InSource::Unknown => missed >= MISSING,
    }
}

/// The tests that have failed in one environment and were then deleted. `in_source` is as for
/// [`overview`](super::overview).
pub fn deleted(history: &History, in_source: impl Fn(&TestId, bool) -> InSource) -> Vec<TestId> {
    let is_gone = |test: &&TestId| {
        let missed = missed(history, test);
        let was_found = || {
            history
                .past_results(test)
                .iter()
                .any(|it| it.past_failure.is_some_and(|it| it.body.is_some()))
        };
        missed > 0 && is_deleted(missed, in_source(test, was_found()))
    };
    history.troubled().into_iter().filter(is_gone).cloned().collect()
}
