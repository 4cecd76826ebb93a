//! Passes that prove nothing.

use std::fmt;

use super::stats;
use crate::model::{
    Failure, Outcome, PastFailure, PastResult, RunKind, Tally, TestId, TestResult, text,
};

/// The fewest and the most runs in a row whose first attempts may fail before that is no chance.
const SHORTEST_STREAK: u64 = 3;
const LONGEST_STREAK: u64 = 10;
/// A streak this unlikely is not credible. Three failures reach it after 16 clean runs.
const INCREDIBLE: f64 = stats::SURE / 5.0;

/// Why a pass after a failure proves nothing. Only a pin overrules that.
#[derive(Clone, Debug, PartialEq)]
pub enum InvalidPass {
    FileChanged(String),
    Counterexample,
    MemoryFault,
    /// It passes alone, but fails in company. The tallies are of the runs with and without that.
    Company {
        together: Tally,
        alone: Tally,
    },
    /// It passes only on what its first attempt left behind, such as this file.
    LeftBehind(String),
    /// Its failure kept this test from running, which is broken.
    HidFailure(TestId),
    FirstAttempts {
        runs: u64,
        since: Option<String>,
    },
}

impl fmt::Display for InvalidPass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FileChanged(file) => write!(
                f,
                "{file} changed between the attempts, so the pass proves nothing \
                 (if it is only output, have git ignore it)"
            ),
            Self::Counterexample => f.write_str("a property test found an input that breaks it"),
            Self::MemoryFault => f.write_str(
                "a memory fault, or a report of a sanitizer or race detector, is real even if a retry passes",
            ),
            Self::Company { together, alone } => write!(
                f,
                "it passes alone, but not beside the tests that it ran with: {} runs together failed that way, and {} alone",
                together.failed(),
                alone.failed()
            ),
            Self::LeftBehind(file) => write!(
                f,
                "it fails on every fresh start, and passes only on what the failed run left behind, such as {file}"
            ),
            Self::HidFailure(test) => {
                write!(f, "its failure kept `{test}` from running, and that test fails every time")
            }
            Self::FirstAttempts { runs, since } => {
                let since = since.as_deref().map(text::short_commit);
                let since = since.map(|commit| format!(", since {commit}")).unwrap_or_default();
                write!(
                    f,
                    "its first attempt has failed in {runs} runs in a row{since}, which is too many for chance"
                )
            }
        }
    }
}

/// Why no pass counts after this failure, if that is so.
pub fn of_failure(failure: &Failure) -> Option<InvalidPass> {
    let doubts = [
        (failure.counterexample, InvalidPass::Counterexample),
        (failure.memory_fault, InvalidPass::MemoryFault),
    ];
    doubts.into_iter().find_map(|(holds, invalid_pass)| holds.then_some(invalid_pass))
}

/// The latest runs in a row whose first attempt failed.
pub struct Streak {
    /// This run included.
    pub runs: u64,
    /// The commit of the first of them, if that is an earlier run.
    since: Option<String>,
    /// How first attempts fared before it.
    before: Tally,
}

impl Streak {
    /// For a test whose first attempt has just failed as in `result`, after `past_results`.
    pub fn ending_in(result: &TestResult, past_results: &[PastResult]) -> Self {
        let signature = result.failure().map(Failure::signature).unwrap_or_default();
        let has_passed = |it: &PastFailure| it.attempts.iter().any(|a| a.outcome == Outcome::Pass);
        let failed_first = |past_result: &PastResult| {
            let first = past_result.past_failure.and_then(|it| it.attempts.first());
            first.is_some_and(|attempt| attempt.outcome == Outcome::Fail)
        };
        // A break of another kind says nothing about this failure.
        let telling = past_results.iter().filter(|past_result| {
            past_result.run.kind != RunKind::Repeat
                && past_result.past_failure.is_none_or(|it| {
                    has_passed(it) || (it.signature == signature && !it.cut_short && !it.outage)
                })
        });
        let telling: Vec<_> = telling.collect();
        let start = telling.iter().rposition(|it| !failed_first(it)).map_or(0, |at| at + 1);
        let (before, streak) = telling.split_at(start);
        let failures = before.iter().filter(|it| failed_first(it) && !it.in_outage()).count();
        Self {
            runs: streak.len() as u64 + 1,
            since: streak.first().and_then(|first| first.run.code.commit.clone()),
            before: Tally { failures: failures as u64, passes: (before.len() - failures) as u64 },
        }
    }

    /// How likely it is, given the runs before it.
    pub fn chance(&self) -> f64 {
        stats::expected_rate(self.before).powf(self.runs as f64)
    }

    pub fn invalid_pass(self) -> Option<InvalidPass> {
        let most = stats::streak_below(stats::expected_rate(self.before), INCREDIBLE);
        (self.runs >= most.clamp(SHORTEST_STREAK, LONGEST_STREAK))
            .then_some(InvalidPass::FirstAttempts { runs: self.runs, since: self.since })
    }
}

#[cfg(test)]
#[test]
fn a_streak_of_first_attempts_is_doubted_by_the_third_run_at_the_soonest_and_always_by_the_tenth() {
    // The failures and passes before the streak, and the shortest streak after which no pass counts.
    for (failures, passes, shortest) in
        [(0, 5_000, 3), (0, 16, 3), (0, 15, 4), (10, 90, 4), (30, 70, 8), (0, 0, 10), (90, 10, 10)]
    {
        let before = Tally { failures, passes };
        let is_doubted =
            |runs: &u64| Streak { runs: *runs, since: None, before }.invalid_pass().is_some();
        assert_eq!((1..20).find(is_doubted), Some(shortest), "{before:?}");
    }
}
