//! Whether a retry had it easier: the test fails every time as its first attempt ran, and beyond
//! what as many runs on the retry's terms explain.

use crate::judge::stats;
use crate::model::Tally;

/// Six failures against six passes are needed, or three against three once the time is up.
const RUNS: u64 = 6;
const LEVEL: f64 = 2.0 * stats::SURE;
const RUNS_WHEN_LATE: u64 = 3;
const LEVEL_WHEN_LATE: f64 = stats::LIKELY + stats::SURE;
const MOST_RUNS: u64 = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Contrast {
    /// The runs on the terms of the first attempt, and on those of the retry.
    pub harder: Tally,
    pub easier: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Harder,
    Easier,
    Proven,
    Cleared,
}

impl Contrast {
    pub fn next(self, late: bool) -> Next {
        let (runs, level) = if late { (RUNS_WHEN_LATE, LEVEL_WHEN_LATE) } else { (RUNS, LEVEL) };
        if self.harder.passes > 0 {
            Next::Cleared
        } else if self.harder.failures < runs {
            Next::Harder
        } else if self.easier.runs() < self.harder.runs() {
            Next::Easier
        } else if stats::by_chance(self.harder, self.easier) <= level {
            Next::Proven
        } else if late || self.easier.passes == 0 || self.harder.runs() >= MOST_RUNS {
            Next::Cleared
        } else {
            Next::Harder
        }
    }
}

#[cfg(test)]
#[test]
fn only_failing_every_time_and_beyond_chance_is_proof() {
    // Failures and passes on the harder terms, the same on the easier ones, and whether it is late.
    for (counts, late, next) in [
        ([0, 0, 0, 0], false, Next::Harder),
        ([5, 1, 0, 0], false, Next::Cleared),
        ([3, 0, 0, 3], false, Next::Harder),
        ([3, 0, 0, 3], true, Next::Proven),
        ([3, 0, 1, 2], true, Next::Cleared),
        ([6, 0, 0, 5], false, Next::Easier),
        ([6, 0, 0, 6], false, Next::Proven),
        ([6, 0, 3, 3], false, Next::Harder),
        ([6, 0, 6, 0], false, Next::Cleared),
        ([20, 0, 10, 10], false, Next::Proven),
        ([20, 0, 17, 3], false, Next::Cleared),
    ] {
        let [harder, easier] =
            [0, 2].map(|at| Tally { failures: counts[at], passes: counts[at + 1] });
        assert_eq!(Contrast { harder, easier }.next(late), next, "{counts:?}");
    }
}
