//! What provoked runs prove.

use super::stats;
use crate::model::trial::Trial;
use crate::model::{Failure, Outcome, PastFailure, Tally};

/// How often a replay runs its case before it takes the test to pass, unless it says otherwise.
pub const REPLAY_RUNS: u64 = 10;
/// A case replays if it ends as it should in this share of its runs.
const STEADY: f64 = 0.9;

/// So many passes of its case, with no other run beside it, show that our interference caused a failure.
pub const PASSES_TO_CLEAR: u64 = 3;

/// How we may have caused a failure in a way that no real run would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interference {
    /// Its copies may have met at a file or port.
    Clash,
    /// It may have waited too long for a core.
    Starved,
    /// It fails under any shifted clock, so it may read a time that we cannot shift.
    ShiftedClock,
}

/// How a run that failed was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    /// Copies of the test ran beside it.
    pub overlapped: bool,
    /// They may share a file or port.
    pub may_clash: bool,
    /// Its lever took cores from it.
    pub crowded: bool,
    pub overdue: bool,
    pub hung: bool,
    /// Its case has failed before.
    pub again: bool,
}

impl Circumstances {
    pub fn interference(self) -> Option<Interference> {
        let Self { overlapped, may_clash, crowded, overdue, hung, again } = self;
        // A run is only taken to hang long after its copies have ended.
        let was_slowed = crowded || (overlapped && !hung);
        if overlapped && may_clash {
            Some(Interference::Clash)
        } else {
            (overdue && was_slowed && (overlapped || !again)).then_some(Interference::Starved)
        }
    }
}

/// The runs of a case that is thought to make a test fail, and those of its control.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    pub case: Tally,
    pub control: Tally,
}

impl Comparison {
    /// How often chance alone would give the case so many more failures.
    pub fn chance(self) -> f64 {
        stats::by_chance(self.case, self.control)
    }

    pub fn is_credited(self) -> bool {
        self.chance() < stats::PROVEN
    }

    /// Where the time ran out before a slow test could prove much, less will do if the control
    /// never failed.
    pub fn is_likely(self) -> bool {
        let level = if self.case.passes == 0 { stats::PLAUSIBLE } else { stats::LIKELY };
        self.control.failures == 0 && self.chance() <= level
    }

    /// A test that fails by itself as well gives chance more room to play along with a lever.
    pub fn is_certain(self, fails_by_itself: bool) -> bool {
        self.chance() < if fails_by_itself { stats::BEYOND_DOUBT } else { stats::PROVEN }
    }

    pub fn fails_steadily(self) -> bool {
        self.case.rate() >= STEADY
    }

    pub fn control_passes_steadily(self) -> bool {
        self.control.passes as f64 >= STEADY * self.control.runs() as f64
    }

    /// How much more than its control the case fails, with the benefit of the doubt.
    pub fn promise(self) -> f64 {
        stats::expected_rate(self.case) - self.control.rate()
    }
}

/// For a case that fails too seldom for a replay's usual runs: enough to be sure of a failure.
pub fn runs_to_replay(replayed: Tally) -> Option<u64> {
    // The case was picked for having failed, so its tally flatters it.
    let luck = replayed.failures.min(2);
    let cautious = Tally { failures: replayed.failures - luck, passes: replayed.passes + luck };
    let runs = stats::streak_below(1.0 - stats::expected_rate(cautious), stats::SURE);
    (runs > REPLAY_RUNS).then(|| runs.next_multiple_of(REPLAY_RUNS))
}

/// Whether copies of a test failed only because they overlapped. `hinted` says that a message
/// speaks of something in use.
pub fn is_clash(overlapped: Tally, alone: Tally, hinted: bool) -> bool {
    alone.failures == 0 && (hinted || stats::by_chance(overlapped, alone) < stats::PROVEN)
}

/// Whether a test fails so much more often `now` that commits can be told apart by it.
pub fn has_risen(before: Tally, now: Tally) -> bool {
    stats::by_chance(now, before) < stats::PROVEN
        && stats::expected_rate(now) > 2.0 * stats::expected_rate(before)
}

/// Whether `failure` is one of those that ordinary runs have shown; `None` if they showed none.
pub fn is_among(failure: &Failure, natural: &[PastFailure]) -> Option<bool> {
    let signature = failure.signature();
    // One assertion fails with different values from run to run.
    let is_alike = |seen: &PastFailure| {
        seen.signature == signature
            || (seen.location.is_some() && seen.location == failure.location)
    };
    (!natural.is_empty()).then(|| natural.iter().any(is_alike))
}

/// The runs of a replay as they count. A test that passed plainly just before its case failed is
/// flaky, not broken.
pub fn replayed(mut trial: Trial) -> Trial {
    let provoked =
        trial.provoked.as_ref().filter(|provoked| provoked.runs() > 0 && trial.failure.is_some());
    let passes = provoked.map_or(0, |provoked| provoked.control.passes);
    trial.outcomes.splice(..0, (0..passes).map(|_| Outcome::Pass));
    trial
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::repeat::verdict;
    use crate::model::finding::Lever;
    use crate::model::trial::Provoked;
    use crate::model::{FailureKind, Location, TestId, Verdict};

    fn tally(failures: u64, passes: u64) -> Tally {
        Tally { failures, passes }
    }

    #[test]
    fn a_lever_is_credited_only_against_its_control() {
        for (case, control, credited, likely, certain) in [
            (tally(10, 0), tally(0, 4), true, true, false),
            (tally(10, 0), tally(0, 8), true, true, true),
            (tally(10, 0), tally(0, 0), false, false, false),
            (tally(10, 0), tally(3, 2), false, false, false),
            (tally(3, 0), tally(0, 3), false, true, false),
            (tally(3, 1), tally(0, 3), false, false, false),
            (tally(0, 10), tally(0, 10), false, false, false),
        ] {
            let it = Comparison { case, control };
            let found = (it.is_credited(), it.is_likely(), it.is_certain(true));
            assert_eq!(found, (credited, likely, certain), "{it:?}");
        }
    }

    #[test]
    fn a_failure_is_in_doubt_only_where_we_may_have_caused_it() {
        let alone = Circumstances::default();
        let copies = Circumstances { overlapped: true, ..alone };
        let hang = Circumstances { hung: true, overdue: true, ..alone };
        for (run, wanted) in [
            (alone, None),
            (copies, None),
            (Circumstances { may_clash: true, overdue: true, ..alone }, None),
            (Circumstances { may_clash: true, ..copies }, Some(Interference::Clash)),
            (Circumstances { overdue: true, ..copies }, Some(Interference::Starved)),
            (hang, None),
            (Circumstances { overlapped: true, ..hang }, None),
            (Circumstances { crowded: true, ..hang }, Some(Interference::Starved)),
            (Circumstances { crowded: true, again: true, ..hang }, None),
        ] {
            assert_eq!(run.interference(), wanted, "{run:?}");
        }
    }

    #[test]
    fn a_rare_failure_gets_more_runs_to_replay() {
        let runs = [tally(10, 0), tally(5, 5), tally(1, 98), tally(0, 0)].map(runs_to_replay);
        assert_eq!(runs, [None, Some(20), Some(700), None]);
    }

    #[test]
    fn a_clash_is_a_failure_that_never_comes_alone() {
        for (overlapped, alone, hinted, wanted) in [
            (tally(20, 20), tally(0, 30), false, true),
            (tally(1, 99), tally(0, 100), false, false),
            (tally(1, 99), tally(0, 100), true, true),
            (tally(20, 20), tally(1, 29), true, false),
        ] {
            assert_eq!(is_clash(overlapped, alone, hinted), wanted, "{overlapped:?} {alone:?}");
        }
    }

    #[test]
    fn a_rate_has_risen_if_it_has_clearly_doubled() {
        for (before, now, wanted) in [
            (tally(1, 95), tally(25, 39), true),
            (tally(1, 9), tally(4, 6), false),
            (tally(300, 700), tally(400, 600), false),
        ] {
            assert_eq!(has_risen(before, now), wanted, "{before:?} {now:?}");
        }
    }

    #[test]
    fn a_failure_is_known_by_its_place_or_its_signature() {
        let failure = |message, line: Option<u32>| {
            let place = line.map(|_| Location { file: "a.rs".into(), line });
            Failure::new(FailureKind::Assertion, message, place, "")
        };
        let seen = failure("late", Some(7));
        let seen = PastFailure::new(TestId::new("a", "b"), Verdict::Flaky, &seen, seen.signature());
        for (message, line, wanted) in
            [("early", Some(7), true), ("late", Some(9), true), ("early", None, false)]
        {
            assert_eq!(
                is_among(&failure(message, line), std::slice::from_ref(&seen)),
                Some(wanted),
                "{message}"
            );
        }
        assert_eq!(is_among(&failure("late", None), &[]), None);
    }

    #[test]
    fn a_replay_whose_control_passed_is_flaky() {
        for (control, wanted) in [(tally(0, 1), Verdict::Flaky), (tally(1, 0), Verdict::Failed)] {
            let mut trial = Trial::new(TestId::new("a", "b"));
            trial.add(Some(&Failure::default()));
            let levers = [(Lever::Stall, trial.tally())].into();
            trial.provoked = Some(Provoked { levers, control, ..Provoked::default() });
            assert_eq!(verdict(&replayed(trial)), wanted);
        }
    }
}
