//! How much of the search's time a source of cases deserves, by what it has shown.

use crate::judge::stats;
use crate::model::Tally;

/// The least and the most for a source whose cases fail more often than plain runs do.
const SUSPECT: [f64; 2] = [4.0, 12.0];

/// `weight` is what the first run of the test gave reason for. It is halved once `patience` runs have
/// shown nothing, and goes on falling.
pub fn share(weight: f64, patience: u64, own: Tally, plain: Tally) -> f64 {
    let stands_out = plain.failures == 0 || stats::by_chance(own, plain) < stats::LIKELY;
    if own.failures > 0 && stands_out {
        (weight * (1 + own.failures) as f64).clamp(SUSPECT[0], SUSPECT[1])
    } else {
        weight / (1.0 + own.runs() as f64 / patience as f64)
    }
}

#[cfg(test)]
#[test]
fn a_share_follows_the_evidence() {
    let tally = |failures, passes| Tally { failures, passes };
    for (own, plain, wanted) in [
        (tally(0, 0), tally(0, 5), 2.0),
        (tally(0, 300), tally(0, 50), 0.5),
        (tally(1, 299), tally(0, 50), 4.0),
        (tally(30, 70), tally(15, 35), 1.0),
        (tally(30, 70), tally(1, 49), 12.0),
    ] {
        assert_eq!(share(2.0, 100, own, plain), wanted, "{own:?} {plain:?}");
    }
}
