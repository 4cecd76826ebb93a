//! Runs of the change and of the base, made in turns so that both meet the same machine.

use crate::judge::stats;
use crate::model::{Comparison, Outcome, Tally};

/// A test that got worse has at least this many times the odds of failing.
pub const WORSE_ODDS: f64 = 4.0;

/// The likelihood ratios at which the change is blamed, and cleared.
const BLAMED: f64 = 0.5 / stats::SURE;
const CLEARED: f64 = 0.01;
/// Where the base hardly ever fails, the change has this share of the turns that differ.
const ONE_SIDED: f64 = 0.97;
const MOST_TURNS: u64 = 400;
/// A base that has not passed by now is broken in our copy of it, as when it lacks a file that git
/// ignores. It gets longer if it fails as the change does.
const BROKEN_TURNS: u64 = 3;
const BROKEN_TURNS_IF_ALIKE: u64 = 30;

#[derive(Clone, Debug, Default)]
pub struct Turns {
    pub commit: String,
    change: Tally,
    base: Tally,
    /// The turns in which only one of the two failed. A failure here is the change's.
    differing: Tally,
    base_fails_alike: bool,
}

/// Which of the two fails less.
#[derive(Debug, PartialEq, Eq)]
pub enum Winner {
    Base,
    Neither,
}

impl Turns {
    pub fn at(commit: String) -> Self {
        Self { commit, ..Self::default() }
    }

    /// `alike`: the base has failed as the change did at first.
    pub fn add(&mut self, change: Outcome, base: Outcome, alike: bool) {
        self.change.add(change);
        self.base.add(base);
        self.base_fails_alike |= alike;
        if change != base {
            self.differing.add(change);
        }
    }

    pub fn is_base_broken(&self) -> bool {
        let most = if self.base_fails_alike { BROKEN_TURNS_IF_ALIKE } else { BROKEN_TURNS };
        self.base.passes == 0 && self.base.failures >= most
    }

    /// If the change is innocent, either is as likely as the other to be the one that fails a turn,
    /// however the machine drifts. `None` while the turns cannot tell.
    pub fn winner(&self, late: bool) -> Option<Winner> {
        let ratio = |share| stats::likelihood_ratio(self.differing, 0.5, share);
        let worse = ratio(stats::times_the_odds(0.5, WORSE_ODDS));
        let is_last = late || self.change.runs() >= MOST_TURNS;
        if self.base.passes == 0 {
            None
        } else if (worse + ratio(ONE_SIDED)) / 2.0 >= BLAMED
            || (is_last && stats::by_chance(self.change, self.base) < stats::LIKELY)
        {
            Some(Winner::Base)
        } else if worse <= CLEARED
            || (is_last && (!late || 2 * self.base.failures > self.change.failures))
        {
            Some(Winner::Neither)
        } else {
            None
        }
    }

    pub fn comparison(&self) -> Comparison {
        Comparison { commit: self.commit.clone(), change: self.change, base: self.base }
    }
}

#[cfg(test)]
#[test]
fn the_change_is_blamed_only_for_failing_where_the_base_does_not() {
    // The turns in which only the change failed, only the base, both, and neither.
    for (counts, late, winner) in [
        ([10, 0, 0, 40], false, None),
        ([11, 0, 0, 0], false, Some(Winner::Base)),
        ([40, 10, 10, 40], false, Some(Winner::Base)),
        ([11, 11, 30, 5], false, Some(Winner::Neither)),
        ([0, 6, 0, 9], false, Some(Winner::Neither)),
        ([0, 9, 9, 0], true, None),
        ([5, 0, 0, 1], true, Some(Winner::Base)),
        ([2, 0, 0, 4], true, None),
        ([2, 1, 1, 2], true, Some(Winner::Neither)),
    ] {
        use Outcome::{Fail, Pass};
        let mut turns = Turns::default();
        for (count, (change, base)) in
            counts.into_iter().zip([(Fail, Pass), (Pass, Fail), (Fail, Fail), (Pass, Pass)])
        {
            (0..count).for_each(|_| turns.add(change, base, true));
        }
        assert_eq!(turns.winner(late), winner, "{counts:?}");
    }
}
