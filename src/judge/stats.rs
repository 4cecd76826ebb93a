//! The statistics behind every rule, and each level of confidence by name.

use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::stats_tests::{Alternative, fishers_exact};

use crate::model::Tally;

/// The accepted chance that something real goes unseen, or that chance is taken for a cause.
pub const LIKELY: f64 = 0.05;
/// The same where a mistake would block a change that is not to blame.
pub const SURE: f64 = 0.001;
/// The same where one of many guesses is put to the test: a lever, or a commit.
pub const PROVEN: f64 = 0.005;
/// The same where a cause is stated plainly, though the test also fails without it.
pub const BEYOND_DOUBT: f64 = 0.0001;
/// The same where the time has run out, and a guess that says so is better than none.
pub const PLAUSIBLE: f64 = 0.1;

/// A test that would pass less often than this is broken, for all that we can tell.
const RAREST_PASS: f64 = 0.03;

/// The failure rate to expect after `tally`, by Laplace's rule: never 0, and never 1.
pub fn expected_rate(tally: Tally) -> f64 {
    (tally.failures + 1) as f64 / (tally.runs() + 2) as f64
}

/// The fewest events in a row, each with the chance `each`, that are less likely than `level`.
pub fn streak_below(each: f64, level: f64) -> u64 {
    (level.ln() / each.ln()).abs().ceil() as u64
}

/// How many runs in a row must pass before a failure at `rate` would likely have shown.
pub fn runs_to_show(rate: f64) -> u64 {
    streak_below(1.0 - rate, LIKELY)
}

/// How many failures in a row, with no pass, show that a test is broken.
pub fn runs_to_show_broken() -> u64 {
    runs_to_show(RAREST_PASS)
}

/// The chance that all these runs pass at `rate`.
pub fn chance_of_none(passes: u64, rate: f64) -> f64 {
    (1.0 - rate).powf(passes as f64)
}

/// The lowest failure rate that would likely have shown in this many runs, all of which passed.
pub fn rate_ruled_out(passes: u64) -> f64 {
    1.0 - LIKELY.powf(1.0 / passes as f64)
}

/// The chance of so many failures in `tally` and so few in `control`, if both had one rate:
/// Fisher's exact test, one-sided.
pub fn by_chance(tally: Tally, control: Tally) -> f64 {
    let table = [tally.failures, tally.passes, control.failures, control.passes];
    fishers_exact(&table, Alternative::Greater).unwrap_or(1.0)
}

/// The chance of at least as many failures as `tally` has, at `rate`.
pub fn chance_of_as_many(tally: Tally, rate: f64) -> f64 {
    match (Binomial::new(rate, tally.runs()), tally.failures.checked_sub(1)) {
        (Ok(failures), Some(fewer)) => failures.sf(fewer),
        _ => 1.0,
    }
}

/// How many times likelier `tally` is at the rate `high` than at `low`.
///
/// One may look at this after every run (Wald's sequential test). At the rate `low` it ever reaches
/// N with a chance under 1/N, and at `high` it ever falls to 1/N with a chance under 1/N.
pub fn likelihood_ratio(tally: Tally, low: f64, high: f64) -> f64 {
    let per_failure = (high / low).ln();
    let per_pass = ((1.0 - high) / (1.0 - low)).ln();
    (tally.failures as f64 * per_failure + tally.passes as f64 * per_pass).exp()
}

/// The rate whose odds are `factor` times those of `rate`.
pub fn times_the_odds(rate: f64, factor: f64) -> f64 {
    rate * factor / (1.0 - rate + rate * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_the_textbook_ones() {
        let tally = |failures, passes| Tally { failures, passes };
        let near =
            |found: f64, wanted: f64| assert!((found / wanted - 1.0).abs() < 0.001, "{found}");
        near(expected_rate(tally(0, 8)), 0.1);
        near(by_chance(tally(6, 0), tally(0, 6)), 1.0 / 924.0);
        near(chance_of_as_many(tally(2, 1), 0.5), 0.5);
        near(chance_of_as_many(tally(0, 9), 0.5), 1.0);
        near(likelihood_ratio(tally(2, 1), 0.5, 0.8), 1.024);
        near(times_the_odds(0.2, 4.0), 0.5);
        near(rate_ruled_out(299), 0.009_969);
        assert_eq!([runs_to_show(0.01), runs_to_show(0.5)], [299, 5]);
        near(chance_of_none(3, 0.5), 0.125);
        assert_eq!([streak_below(0.2, SURE), runs_to_show_broken()], [5, 99]);
    }
}
