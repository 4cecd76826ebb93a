//! Whether a flaky test has become worse.

use crate::judge::stats;
use crate::model::overview::Rise;
use crate::model::{Mark, Record, Tally};

/// The latest runs are compared with all before them, for each of these numbers of runs.
const LATELY: [usize; 5] = [10, 20, 40, 70, 100];
const FEWEST_BEFORE: u64 = 10;
/// One or two flaky runs after a long clean record are a new flake, and say little of its rate.
const FEWEST_FLAKY: u64 = 3;
/// The accepted chance of a false alarm in each comparison.
const LEVEL: f64 = 0.005;

/// The clearest rise to at least twice the earlier rate, if there is one.
pub fn of(record: &Record) -> Option<Rise> {
    let all = record.flakiness();
    let compare = |runs: usize| {
        let recent = record.recent(runs);
        let failures = recent.iter().filter(|square| square.mark == Mark::Flaky).count() as u64;
        let lately = Tally { failures, passes: recent.len() as u64 - failures };
        let before =
            Tally { failures: all.failures - failures, passes: all.passes - lately.passes };
        let may_be = before.runs() >= FEWEST_BEFORE
            && failures >= FEWEST_FLAKY
            && lately.rate() >= 2.0 * before.rate();
        may_be.then(|| (stats::by_chance(lately, before), Rise { before, lately }))
    };
    let clear = LATELY.into_iter().filter_map(compare).filter(|(chance, _)| *chance < LEVEL);
    clear.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rise)| rise)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Square;

    fn is_worse(flaky: impl IntoIterator<Item = bool>) -> bool {
        let square = |flaky| Square {
            time: Default::default(),
            mark: if flaky { Mark::Flaky } else { Mark::Passed },
        };
        let squares: Vec<_> = flaky.into_iter().map(square).collect();
        let flaky_runs = squares.iter().filter(|it| it.mark == Mark::Flaky).count() as u64;
        of(&Record { squares, flaky_runs, ..Record::default() }).is_some()
    }

    #[test]
    fn a_rise_is_worse_and_a_fall_or_a_first_flake_is_not() {
        let rising = || (0..160).map(|run| run == 30 || (run >= 96 && run % 5 < 2));
        assert!(is_worse(rising()));
        assert!(!is_worse(rising().rev()));
        assert!(!is_worse((0..900).map(|run| run >= 898)));
    }

    #[test]
    fn a_steady_rate_is_seldom_called_worse() {
        let mut random = fastrand::Rng::with_seed(1);
        for rate in [0.01, 0.05, 0.3] {
            let alarms = (0..500).filter(|_| is_worse((0..300).map(|_| random.f64() < rate)));
            assert!(alarms.count() <= 10, "at a rate of {rate}");
        }
    }
}
