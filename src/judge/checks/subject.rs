//! One test under the checks: what it needs next, and what it makes of each run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::contrast::{self, Contrast};
use super::turns::Turns;
use super::vetting::{self, Base, Setting, Vetting};
use super::{Checked, Fresh, Lateness, Turn};
use crate::judge::doubt::{self, Doubt};
use crate::model::{Failure, Outcome, TestId, TestResult};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Alone(Vec<TestId>),
    Together,
    Fresh,
    Turn(Setting),
    Nothing,
}

#[derive(Default)]
pub struct Subject {
    pub test: TestId,
    /// How its first attempt failed, if it did.
    pub first: Option<Failure>,
    /// The tests that it ran with, itself included. Empty if it ran alone.
    pub company: Vec<TestId>,
    /// Does it fail in company every time? `None` where that is not asked.
    pub collision: Option<Contrast>,
    /// Those of the company that have failed in it as the first attempt did.
    pub colliding: BTreeSet<TestId>,
    /// Does it fail on every fresh start?
    pub fresh: Option<Contrast>,
    /// Whether finding that out is worth a build.
    pub may_build: bool,
    pub left_behind: String,
    pub vetting: Option<Vetting>,
    pub sound_at: Option<String>,
    /// A failure in one of these runs. One that proves a fault by itself replaces any other.
    pub failure: Option<Failure>,
}

impl Subject {
    pub fn need(&self, late: Lateness) -> Need {
        if self.doubt(late).is_some() {
            return Need::Nothing;
        }
        match self.collision.map(|it| it.next(late.for_repeating)) {
            Some(contrast::Next::Harder) => return Need::Together,
            Some(contrast::Next::Easier) => {
                return Need::Alone(self.colliding.iter().cloned().collect());
            }
            _ => {}
        }
        match self.vetting.as_ref().map(|vetting| vetting.next(late)) {
            Some(vetting::Next::Repeat(Setting::Alone)) => Need::Alone(vec![self.test.clone()]),
            Some(vetting::Next::Repeat(Setting::Together)) => Need::Together,
            Some(vetting::Next::Turn(setting)) => Need::Turn(setting),
            Some(vetting::Next::Done(vetted)) if vetted.blamed => Need::Nothing,
            _ if self
                .fresh
                .is_some_and(|it| it.next(late.for_repeating) == contrast::Next::Harder) =>
            {
                Need::Fresh
            }
            _ => Need::Nothing,
        }
    }

    fn doubt(&self, late: Lateness) -> Option<Doubt> {
        let proven = |it: &Contrast| it.next(late.for_repeating) == contrast::Next::Proven;
        let company = self.collision.filter(proven);
        (self.failure.as_ref().and_then(doubt::of_failure))
            .or(company.map(|it| Doubt::Company { together: it.harder, alone: it.easier }))
            .or_else(|| {
                self.fresh.filter(proven).map(|_| Doubt::LeftBehind(self.left_behind.clone()))
            })
    }

    pub fn runs(&self) -> u64 {
        self.vetting.as_ref().map_or(0, |vetting| vetting.repeats.all().runs())
    }

    pub fn cost_alone(&self) -> Duration {
        self.vetting.as_ref().map(|vetting| vetting.repeats.cost_alone).unwrap_or_default()
    }

    fn fails_as_at_first(&self, result: &TestResult) -> bool {
        self.first.as_ref().zip(result.failure()).is_some_and(|(first, again)| first.is_like(again))
    }

    /// Takes a run that it asked for. `sound` tells which tests have passed in this run.
    pub fn learn(
        &mut self,
        setting: Setting,
        results: &[TestResult],
        took: Duration,
        sound: impl Fn(&TestId) -> bool,
        late: Lateness,
    ) {
        let own = result_of(&self.test, results);
        let turn = self.collision.map(|it| it.next(late.for_repeating));
        if let Some(turn @ (contrast::Next::Harder | contrast::Next::Easier)) = turn {
            let others = if setting == Setting::Together { self.company.len() } else { 0 };
            let failed: Vec<_> = (results.iter())
                .filter(|it| (others > 0 && sound(&it.id)) || self.colliding.contains(&it.id))
                .filter(|it| self.fails_as_at_first(it) || (it.id == self.test && it.only_failed()))
                .map(|it| it.id.clone())
                .collect();
            // A company that ends before the test has a result has not passed it.
            let is_lost = setting == Setting::Together && own.is_none();
            let outcome = if is_lost || !failed.is_empty() { Outcome::Fail } else { Outcome::Pass };
            self.colliding.extend(failed.into_iter().chain(is_lost.then(|| self.test.clone())));
            if let Some(collision) = &mut self.collision {
                let is_harder = turn == contrast::Next::Harder;
                if is_harder { &mut collision.harder } else { &mut collision.easier }.add(outcome);
            }
            if let Some(own) = own {
                self.count(setting, own, took);
            }
        } else if let Some(own) = own {
            self.count(setting, own, took);
        } else {
            self.give_up_on(setting);
        }
    }

    fn count(&mut self, setting: Setting, result: &TestResult, took: Duration) {
        let like_first = self.fails_as_at_first(result);
        if like_first {
            // It fails with what the first attempt left, too.
            self.fresh = None;
        }
        if let Some(failure) = result.failure()
            && (self.failure.is_none() || doubt::of_failure(failure).is_some())
        {
            self.failure = Some(failure.clone());
        }
        let Some(Vetting { repeats, .. }) = &mut self.vetting else { return };
        repeats.add(setting, outcome(result), like_first);
        repeats.spent += took;
        match setting {
            Setting::Alone => repeats.cost_alone = took,
            Setting::Together => {
                repeats.spent_together += took;
                repeats.cost_together = Some(took);
            }
        }
    }

    /// The runner gave no result for the test, and would not if asked again.
    fn give_up_on(&mut self, setting: Setting) {
        match (&mut self.vetting, setting) {
            (Some(vetting), Setting::Together) if vetting.worse_in != Some(setting) => {
                vetting.repeats.cost_together = None;
            }
            _ => self.vetting = None,
        }
    }

    pub fn learn_fresh(&mut self, fresh: Option<Fresh>) {
        let results = fresh.as_ref().and_then(|fresh| {
            Some((result_of(&self.test, &fresh.first)?, result_of(&self.test, &fresh.second)))
        });
        let Some((first, second)) = results.filter(|(first, _)| self.fails_as_at_first(first))
        else {
            self.fresh = None;
            return;
        };
        if let Some(contrast) = &mut self.fresh {
            contrast.harder.add(outcome(first));
            contrast.easier.add(second.map_or(Outcome::Fail, outcome));
        }
        self.left_behind = fresh.map(|fresh| fresh.left_behind).unwrap_or_default();
    }

    pub fn learn_turn(&mut self, setting: Setting, turn: Turn, took: Duration) {
        let base = match turn {
            Turn::NoBase(why) => Base::Missing(why),
            Turn::NotAtBase => Base::Lacks,
            Turn::Ran { commit, change, base } => {
                self.count(setting, &change, took / 2);
                let alike = self.fails_as_at_first(&base);
                let mut turns = match self.vetting.as_ref().map(|vetting| &vetting.base) {
                    Some(Base::Tried(turns)) => turns.clone(),
                    _ => Turns::at(commit),
                };
                turns.add(outcome(&change), outcome(&base), alike);
                match turns.is_base_broken() {
                    true => Base::Missing("the test never passes in a clean copy of it".into()),
                    false => Base::Tried(turns),
                }
            }
        };
        if let Some(vetting) = &mut self.vetting {
            (vetting.base, vetting.worse_in) = (base, Some(setting));
        }
    }

    /// What has been found so far.
    pub fn checked(&self, late: Lateness) -> Checked {
        let vetted = match self.vetting.as_ref().map(|vetting| vetting.next(late)) {
            Some(vetting::Next::Done(vetted)) => Some(vetted),
            _ => None,
        };
        Checked {
            doubt: self.doubt(late),
            vetted,
            repeats: self.vetting.as_ref().map(|vetting| vetting.repeats.all()),
            failure: self.failure.clone(),
        }
    }
}

fn result_of<'a>(test: &TestId, results: &'a [TestResult]) -> Option<&'a TestResult> {
    results.iter().find(|result| result.id == *test && result.ran() && !result.ambiguous)
}

fn outcome(result: &TestResult) -> Outcome {
    if result.has(Outcome::Fail) { Outcome::Fail } else { Outcome::Pass }
}
