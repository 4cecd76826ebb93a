//! Whether a change made a test fail more often. The test is repeated until its rate can be told
//! from its record. If it seems worse, it is run at the base, in turns with the change.

use std::time::Duration;

use super::past::Past;
use super::turns::{Turns, WORSE_ODDS, Winner};
use super::{Lateness, Vetted};
use crate::judge::stats;
use crate::model::{Outcome, Tally, text};

/// These catch 19 of 20 new tests that fail 1.5% of the time alone, or 15% of the time in company.
const NEW_RUNS_ALONE: u64 = 200;
const NEW_RUNS_TOGETHER: u64 = 20;
/// A test that has failed this many repeats, and passed none after them, cannot run twice.
const SPENT_RUNS: u64 = 20;

/// After this many, it is tried on a fresh start.
const STUCK_RUNS: u64 = 2;

/// A sound test is taken to fail this often at most, and "worse" starts at this rate, or at
/// [`WORSE_ODDS`] times the odds of its record.
const SOUND_RATE: f64 = 0.02;
const WORSE_RATE: f64 = 0.2;
/// The likelihood ratios at which repeats show a test to be no worse, or to seem worse.
const NO_WORSE: f64 = 0.02;
const SEEMS_WORSE: f64 = 100.0;
/// The same for clearing one that has seemed worse.
const NO_WORSE_AFTER_ALL: f64 = 0.005;
const MOST_RUNS: u64 = 200;

/// A known flake is repeated for this long, or this often if that is more, as long as it fails no
/// more often than its record makes this likely. The fewer the runs, the less of a surprise they may hold.
const USUAL_TIME: Duration = Duration::from_millis(1_600);
const USUAL_RUNS: u64 = 5;
const USUAL_CHANCE: f64 = 0.3;
const USUAL_CHANCE_OF_MANY: f64 = 0.15;
const MANY_RUNS: u64 = 12;
/// Company that takes no longer than this, or half as long again as the test, is in every repeat.
const CHEAP_COMPANY: Duration = Duration::from_millis(150);

/// Without a base, a test that seems worse is repeated this often at most.
const RUNS_WITHOUT_BASE: u64 = 100;

/// Where a test is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Alone,
    Together,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Repeat(Setting),
    /// One run of the change, and one at the base.
    Turn(Setting),
    Done(Vetted),
}

#[derive(Clone, Debug, Default)]
pub enum Base {
    #[default]
    Untried,
    Tried(Turns),
    /// It does not have the test.
    Lacks,
    /// Why there is none to compare with.
    Missing(String),
}

/// What the repeats of a test start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// What earlier attempts left, until that seems to matter.
    Undecided,
    /// The same, since a fresh start cannot be had or does not help.
    Used,
    Fresh,
}

/// The runs of one test since its first attempt, and what they cost.
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    pub alone: Tally,
    pub together: Tally,
    /// It has failed, and passed after that.
    pub intermittent: bool,
    /// The latest repeats in a row that failed, and not as its first attempt did.
    pub unlike_streak: u64,
    /// A repeat has passed. Retries are none.
    pub repeatable: bool,
    pub spent: Duration,
    pub spent_together: Duration,
    pub cost_alone: Duration,
    /// `None` if it has no company.
    pub cost_together: Option<Duration>,
}

impl Repeats {
    pub fn add(&mut self, setting: Setting, outcome: Outcome, like_first: bool) {
        let failed = outcome == Outcome::Fail;
        self.intermittent |= !failed && self.all().failures > 0;
        self.repeatable |= !failed;
        self.unlike_streak = if failed && !like_first { self.unlike_streak + 1 } else { 0 };
        match setting {
            Setting::Alone => self.alone.add(outcome),
            Setting::Together => self.together.add(outcome),
        }
    }

    pub fn all(&self) -> Tally {
        self.alone + self.together
    }

    fn usual_setting(&self) -> Setting {
        let cheap = CHEAP_COMPANY.max(self.cost_alone.mul_f64(1.5));
        match self.cost_together {
            Some(cost) if cost <= cheap => Setting::Together,
            _ => Setting::Alone,
        }
    }

    /// The runs that tell how it fares in `setting`. Cheap company stands for both.
    fn tally(&self, setting: Setting) -> Tally {
        match (self.usual_setting(), setting) {
            (Setting::Together, _) => self.all(),
            (Setting::Alone, Setting::Alone) => self.alone,
            (Setting::Alone, Setting::Together) => self.together,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Vetting {
    pub past: Past,
    /// See [`Candidate`](super::past::Candidate).
    pub has_passed: bool,
    pub repeats: Repeats,
    pub base: Base,
    /// The setting in which it has seemed worse, once it has.
    pub worse_in: Option<Setting>,
    pub start: Start,
}

impl Vetting {
    pub fn next(&self, late: Lateness) -> Next {
        let is_new = match (self.past, &self.base) {
            (_, Base::Lacks) => return blamed(self.new_and_flaky()),
            (Past::New, _) | (Past::Unlisted, Base::Untried | Base::Missing(_)) => true,
            _ => false,
        };
        match (&self.base, self.worse_in) {
            _ if is_new => self.next_for_new(late),
            (Base::Tried(turns), Some(setting)) => self.next_turn(turns, setting, late),
            (Base::Missing(why), Some(setting)) => self.next_without_base(why, setting, late),
            _ => self.next_repeat(late),
        }
    }

    /// Whether what an attempt leaves behind seems to keep it from running again.
    pub fn wants_a_fresh_start(&self) -> bool {
        let Repeats { repeatable, unlike_streak, .. } = self.repeats;
        self.start == Start::Undecided && !repeatable && unlike_streak >= STUCK_RUNS
    }

    /// Begins again, with a fresh start for each repeat.
    pub fn restart_fresh(&mut self) {
        let Repeats { intermittent, cost_alone, spent, .. } = self.repeats;
        self.repeats = Repeats { intermittent, cost_alone, spent, ..Repeats::default() };
        (self.base, self.worse_in, self.start) = (Base::Untried, None, Start::Fresh);
    }

    fn new_and_flaky(&self) -> String {
        match self.repeats.all() {
            Tally { failures: 0, .. } => "it is new in this change".into(),
            all => format!("it is new in this change, and failed {} repeats", all.failed()),
        }
    }

    fn next_for_new(&self, late: Lateness) -> Next {
        let Repeats { alone, together, cost_together, .. } = self.repeats;
        let has_failed = self.repeats.all().failures > 0;
        if self.repeats.intermittent {
            match (self.past, &self.base) {
                (Past::Unlisted, Base::Untried) => Next::Turn(self.worst_setting()),
                _ => blamed(self.new_and_flaky()),
            }
        } else if has_failed && self.repeats.unlike_streak < SPENT_RUNS && !late.for_comparing {
            Next::Repeat(Setting::Alone)
        } else if has_failed {
            cleared("it cannot run twice".into())
        } else if late.for_repeating || alone.runs() >= NEW_RUNS_ALONE {
            cleared(self.no_worse())
        } else if cost_together.is_some()
            && together.runs() < NEW_RUNS_TOGETHER.min(1 + alone.runs())
        {
            Next::Repeat(Setting::Together)
        } else {
            Next::Repeat(Setting::Alone)
        }
    }

    fn record(&self) -> Option<Tally> {
        if let Past::Recorded { record, .. } = self.past { Some(record) } else { None }
    }

    /// A short record is read low, since it may begin with the flake that got the test noticed.
    fn recorded_rate(&self) -> f64 {
        let record = self.record().unwrap_or_default();
        (record.failures as f64 / (record.runs() + 2) as f64).max(SOUND_RATE)
    }

    /// How much likelier `tally` is for a test that got worse than for one that did not.
    fn evidence(&self, tally: Tally) -> f64 {
        let rate = self.recorded_rate();
        stats::likelihood_ratio(
            tally,
            rate,
            stats::times_the_odds(rate, WORSE_ODDS).max(WORSE_RATE),
        )
    }

    fn worst_setting(&self) -> Setting {
        let Repeats { alone, together, .. } = self.repeats;
        let apart = self.repeats.usual_setting() == Setting::Alone;
        if apart && (together.failures == 0 || self.evidence(alone) >= self.evidence(together)) {
            Setting::Alone
        } else {
            Setting::Together
        }
    }

    fn next_repeat(&self, late: Lateness) -> Next {
        let repeats = &self.repeats;
        let (usual, worst) = (repeats.usual_setting(), self.worst_setting());
        let evidence = |setting| self.evidence(repeats.tally(setting));
        let is_last = late.for_repeating || repeats.all().runs() >= MOST_RUNS;
        if !repeats.repeatable && repeats.unlike_streak > 0 {
            return match repeats.unlike_streak < SPENT_RUNS && !is_last {
                true => Next::Repeat(Setting::Alone),
                false => cleared("it cannot run twice, so repeats tell nothing of it".into()),
            };
        }
        if evidence(worst) >= if is_last { 1.0 } else { SEEMS_WORSE } && repeats.all().failures > 0
        {
            match self.start {
                Start::Fresh => {
                    self.next_without_base("each repeat needs a fresh start", worst, late)
                }
                _ => Next::Turn(worst),
            }
        } else if is_last || self.has_had_its_usual_share() {
            cleared(self.no_worse())
        } else if evidence(usual) > NO_WORSE {
            Next::Repeat(usual)
        } else if evidence(Setting::Together) > NO_WORSE && self.is_company_worth_a_run() {
            Next::Repeat(Setting::Together)
        } else {
            cleared(self.no_worse())
        }
    }

    fn has_had_its_usual_share(&self) -> bool {
        let Repeats { spent, cost_alone, .. } = self.repeats;
        let is_unsurprising = |tally: Tally| {
            let least = if tally.runs() < MANY_RUNS { USUAL_CHANCE } else { USUAL_CHANCE_OF_MANY };
            stats::chance_of_as_many(tally, self.recorded_rate()) >= least
        };
        matches!(self.past, Past::Recorded { usual: true, .. })
            && self.repeats.all().runs() >= USUAL_RUNS
            && spent + cost_alone > USUAL_TIME
            && is_unsurprising(self.repeats.tally(self.worst_setting()))
    }

    /// Costly company gets a short time, unless the test has failed in it.
    fn is_company_worth_a_run(&self) -> bool {
        let Repeats { together, spent_together, cost_together, .. } = self.repeats;
        cost_together
            .is_some_and(|cost| together.failures > 0 || spent_together + cost <= USUAL_TIME)
    }

    fn no_worse(&self) -> String {
        let repeats = self.repeats.all().failed();
        match self.record() {
            Some(_) => format!("it failed {repeats} repeats, which is no worse than its record"),
            None => format!("it failed {repeats} repeats"),
        }
    }

    fn next_turn(&self, turns: &Turns, setting: Setting, late: Lateness) -> Next {
        let comparison = turns.comparison();
        let (change, base) = (comparison.change.failed(), comparison.base.failed());
        let commit = text::short_commit(&comparison.commit);
        let (blamed, why) = match turns.winner(late.for_comparing) {
            Some(Winner::Base) => (
                true,
                format!("this change made it fail {change} times, against {base} at {commit}"),
            ),
            Some(Winner::Neither) => (
                false,
                format!(
                    "it fails as often at the base: {base} times at {commit}, and {change} here"
                ),
            ),
            None if self.evidence(comparison.change) <= NO_WORSE_AFTER_ALL => (
                false,
                format!(
                    "it is no worse than at the base: it failed {change} times here, and {base} at {commit}"
                ),
            ),
            None if late.for_comparing => {
                return self.next_without_base("the time for comparing ran out", setting, late);
            }
            None => return Next::Turn(setting),
        };
        Next::Done(Vetted { blamed, why, comparison: Some(comparison) })
    }

    /// The record decides. With none to speak of, only failing more often than passing blocks.
    fn next_without_base(&self, missing: &str, setting: Setting, late: Lateness) -> Next {
        let now = self.repeats.tally(setting);
        let is_last = late.for_comparing || now.runs() >= RUNS_WITHOUT_BASE;
        let record = self.record().unwrap_or_default();
        // That a test which never flaked does so now points at the change by itself.
        let level = if record.failures == 0 { stats::LIKELY } else { stats::SURE };
        let is_worse = stats::by_chance(now, record) < level;
        let may_show =
            stats::by_chance(Tally { failures: now.failures * 9, passes: now.passes * 9 }, record)
                < level;
        let mostly_fails =
            stats::likelihood_ratio(now, 0.5, stats::times_the_odds(0.5, WORSE_ODDS));
        let clearly_fails = record.failures == 0
            && (mostly_fails * NO_WORSE_AFTER_ALL >= 1.0
                || (is_last && stats::chance_of_as_many(now, 0.5) < stats::SURE));

        let without = format!("it was not compared with the base ({missing})");
        let (now_failed, before) = (now.failed(), record.failed());
        if self.has_passed {
            cleared(format!(
                "it failed {now_failed} repeats, and has passed on this code before; {without}"
            ))
        } else if is_worse {
            blamed(format!(
                "it failed {now_failed} repeats after this change, and {before} runs before it; {without}"
            ))
        } else if clearly_fails {
            blamed(format!(
                "it fails more often than it passes: in {now_failed} repeats; {without}"
            ))
        } else if is_last
            || self.evidence(now) <= NO_WORSE_AFTER_ALL
            || (!may_show && (record.failures > 0 || mostly_fails <= NO_WORSE))
        {
            cleared(format!("it failed {now_failed} repeats; {without}"))
        } else {
            Next::Repeat(setting)
        }
    }
}

fn blamed(why: String) -> Next {
    Next::Done(Vetted { blamed: true, why, comparison: None })
}

fn cleared(why: String) -> Next {
    Next::Done(Vetted { blamed: false, why, comparison: None })
}

#[cfg(test)]
mod tests;
