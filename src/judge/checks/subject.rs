//! One test under the checks: what it needs next, and what it makes of each run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::contrast::{self, Contrast};
use super::turns::Turns;
use super::vetting::{self, Base, Setting, Start, Vetting};
use super::{Checked, Fresh, Lateness, Turn};
use crate::judge::invalid_pass::{self, InvalidPass};
use crate::model::{Failure, Outcome, TestId, TestResult};

/// A test that the main pass did not get to is broken once it has failed this often in a row.
const REVEALED_RUNS: u64 = 3;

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
    /// The part of it that ran at the same time, if that is not all. It is the company from the first
    /// run on, if that passes.
    pub closest: Option<Vec<TestId>>,
    /// Those of the company that history has seen fail.
    pub troubled: BTreeSet<TestId>,
    /// Does it fail in company every time? `None` where that is not asked.
    pub collision: Option<Contrast>,
    /// Those of the company whose failures in it have counted.
    pub colliding: BTreeSet<TestId>,
    /// The tests that run only once it passes, as later steps do, and how often each has failed in a row.
    pub revealed: BTreeMap<TestId, u64>,
    /// Does it fail on every fresh start?
    pub fresh: Option<Contrast>,
    /// How many fresh starts it gets as long as they pass.
    pub fresh_passes: u64,
    /// Whether finding that out is worth a copy of the project.
    pub may_move: bool,
    pub left_behind: String,
    pub vetting: Option<Vetting>,
    pub sound_at: Option<String>,
    /// A failure in one of these runs. One that proves a fault by itself replaces any other.
    pub failure: Option<Failure>,
}

impl Subject {
    pub fn need(&self, late: Lateness) -> Need {
        if self.invalid_pass(late).is_some() {
            return Need::Nothing;
        }
        match self.collision.map(|it| it.next(late.for_repeating)) {
            _ if !self.revealed.is_empty() => return Need::Together,
            Some(contrast::Next::Harder) => return Need::Together,
            Some(contrast::Next::Easier) => {
                return Need::Alone(self.colliding.iter().cloned().collect());
            }
            _ => {}
        }
        let (is_open, is_failing) = self.fresh.map_or((false, false), |it| {
            let is_open = it.next(late.for_repeating) == contrast::Next::Harder;
            let is_owed = it.harder.runs() < self.fresh_passes && !late.for_repeating;
            (is_open || is_owed, is_open && it.harder.failures > 0)
        });
        if is_failing || self.vetting.as_ref().is_some_and(Vetting::wants_a_fresh_start) {
            return Need::Fresh;
        }
        match self.vetting.as_ref().map(|vetting| vetting.next(late)) {
            Some(vetting::Next::Repeat(_)) if self.starts_fresh() => Need::Fresh,
            Some(vetting::Next::Repeat(Setting::Alone)) => Need::Alone(vec![self.test.clone()]),
            Some(vetting::Next::Repeat(Setting::Together)) => Need::Together,
            Some(vetting::Next::Turn(setting)) => Need::Turn(setting),
            Some(vetting::Next::Done(vetted)) if vetted.blamed => Need::Nothing,
            _ if is_open => Need::Fresh,
            _ => Need::Nothing,
        }
    }

    fn starts_fresh(&self) -> bool {
        self.vetting.as_ref().is_some_and(|vetting| vetting.start == Start::Fresh)
    }

    fn invalid_pass(&self, late: Lateness) -> Option<InvalidPass> {
        let proven = |it: &Contrast| it.next(late.for_repeating) == contrast::Next::Proven;
        let company = self.collision.filter(proven);
        let hidden = self.revealed.iter().find(|(_, failures)| **failures >= REVEALED_RUNS);
        (self.failure.as_ref().and_then(invalid_pass::of_failure))
            .or(hidden.map(|(test, _)| InvalidPass::HidFailure(test.clone())))
            .or(company.map(|it| InvalidPass::Company { together: it.harder, alone: it.easier }))
            .or_else(|| {
                self.fresh.filter(proven).map(|_| InvalidPass::LeftBehind(self.left_behind.clone()))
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

    /// Takes the failures, in a run of its company, of tests that the main pass did not run.
    pub fn learn_revealed<'a>(&mut self, failed: impl Iterator<Item = &'a TestResult>) {
        // A name that differs from run to run never fails twice, and must not keep us going.
        let is_first = self.revealed.is_empty() && self.first.is_some();
        let count = |it: &TestResult| {
            let before = self.revealed.get(&it.id).copied().or(is_first.then_some(0))?;
            Some((it.id.clone(), before + 1))
        };
        self.revealed = failed.filter_map(count).collect();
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
            let failed = self.colliding_in(setting, results, sound);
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
            if let Some(closest) = self.closest.take().filter(|_| outcome == Outcome::Pass) {
                self.narrow_to(closest);
            }
        } else if let Some(own) = own {
            self.count(setting, own, took);
        } else {
            self.give_up_on(setting);
        }
    }

    /// The failures that count as a collision: its own, and those like it. Failing that, the loser may
    /// be another test with a message of its own, if history has never seen that one fail.
    fn colliding_in(
        &self,
        setting: Setting,
        results: &[TestResult],
        sound: impl Fn(&TestId) -> bool,
    ) -> Vec<TestId> {
        let failed = results.iter().filter(|it| it.has(Outcome::Fail));
        let counted: Vec<_> = match setting {
            Setting::Alone => failed.filter(|it| self.colliding.contains(&it.id)).collect(),
            Setting::Together => {
                let (alike, mut others): (Vec<_>, Vec<_>) = (failed.filter(|it| sound(&it.id)))
                    .partition(|it| it.id == self.test || self.fails_as_at_first(it));
                others.retain(|it| !self.troubled.contains(&it.id));
                if alike.is_empty() { others } else { alike }
            }
        };
        counted.into_iter().map(|it| it.id.clone()).collect()
    }

    fn narrow_to(&mut self, closest: Vec<TestId>) {
        if let Some(Vetting { repeats, .. }) = &mut self.vetting {
            // Its next run tells what it really costs.
            repeats.cost_together = (!closest.is_empty()).then_some(repeats.cost_alone);
        }
        self.company = closest;
    }

    fn count(&mut self, setting: Setting, result: &TestResult, took: Duration) {
        let like_first = self.fails_as_at_first(result);
        if like_first && !self.starts_fresh() {
            // It fails with what the first attempt left, too.
            self.fresh = None;
        }
        if let Some(failure) = result.failure()
            && (self.failure.is_none() || invalid_pass::of_failure(failure).is_some())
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

    /// A test that fails on a fresh start as it did at first, or that can run again only after one, is
    /// vetted with fresh starts from then on.
    pub fn learn_fresh(&mut self, fresh: Option<Fresh>, took: Duration) {
        let starts_fresh = self.starts_fresh();
        // One that fails in another way there may only dislike the stand-in.
        let is_telling = |own: &&TestResult| {
            starts_fresh || !own.has(Outcome::Fail) || self.fails_as_at_first(own)
        };
        let own = fresh.as_ref().and_then(|it| result_of(&self.test, &it.first)).filter(is_telling);
        let Some((fresh, own)) = fresh.as_ref().zip(own) else {
            self.fresh = None;
            self.vetting.iter_mut().for_each(|vetting| vetting.start = Start::Used);
            return;
        };
        let like_first = self.fails_as_at_first(own);
        if let Some(contrast) = &mut self.fresh {
            contrast.harder.add(if like_first { Outcome::Fail } else { Outcome::Pass });
            if like_first {
                let second = result_of(&self.test, &fresh.second);
                contrast.easier.add(second.map_or(Outcome::Fail, outcome));
            }
        }
        self.left_behind.clone_from(&fresh.left_behind);
        if let Some(vetting) = self.vetting.as_mut().filter(|_| !starts_fresh)
            && (like_first || vetting.wants_a_fresh_start())
        {
            vetting.restart_fresh();
        }
        if self.starts_fresh() {
            self.count(Setting::Alone, own, took);
        }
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
            invalid_pass: self.invalid_pass(late),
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
