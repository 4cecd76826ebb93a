//! Which failure to retry next. Retries go only where they can change the answer.

use std::time::Duration;

use foldhash::HashMap;

use super::{Judge, invalid_pass, known_flaky, pinned_in, stats};
use crate::model::{Outcome, PinMode, Record, Results, RunInfo, TestId, TestResult};

const FEWEST: u32 = 2;
const FULL: u32 = 5;
const MOST: u32 = 10;
/// Retries are cheap within this time, or a fifth of the main pass.
const CHEAP: Duration = Duration::from_secs(10);
/// How many more failures get one retry once the run is red.
const REFINED: usize = 10;

/// What became of the retries of one test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retried {
    pub made: u32,
    /// Those of them that gave a result.
    pub answered: u32,
    /// It never passed, and got fewer than it was owed, since the run was red already.
    pub cut_short: bool,
}

#[derive(Debug)]
struct Suspect {
    /// Its place in the results.
    at: usize,
    id: TestId,
    /// The retries that it gets whatever they cost, and while they are cheap.
    owed: u32,
    allowed: u32,
    made: u32,
    /// Those of them that gave a result.
    answered: u32,
    passed: bool,
    /// Its last attempt's duration.
    cost: Duration,
    /// It blocks if it never passes.
    can_block: bool,
}

/// The retries of one run. Ask for the [`next`](Self::next) tests, run each alone, and tell what
/// came of it.
#[derive(Debug)]
pub struct Retries {
    /// The likeliest real break first.
    suspects: Vec<Suspect>,
    red_already: bool,
    budget: Duration,
}

impl Judge<'_> {
    /// `took` is the time of the main pass.
    pub fn retries(&self, results: &Results, run: &RunInfo, took: Duration) -> Retries {
        let mut red_already = results.incomplete.is_some();
        let mut suspects = Vec::new();
        for (at, result) in results.tests.iter().enumerate().filter(|(_, test)| test.only_failed())
        {
            let test_status = self.test_status(&result.id);
            let hopeless =
                result.failures().any(|failure| invalid_pass::of_failure(failure).is_some());
            if result.ambiguous || (hopeless && !pinned_in(&test_status)) {
                red_already = true;
                continue;
            }
            let flips = self.history.last_past_result(&result.id).is_some_and(|last| {
                last.passed() && last.run.code.is_same_for(&result.id, &run.code)
            });
            let usual = if flips || test_status.record.suspected { FULL } else { FEWEST };
            let (owed, allowed) = match test_status.quarantine {
                // It cannot block, so one retry, in place or alone, is enough to label it.
                Some(PinMode::Mute | PinMode::Skip) => {
                    [u32::from(result.attempts.len() == 1); 2].into()
                }
                _ if self.is_confirmed(result) => (FEWEST, FEWEST),
                Some(PinMode::Retry) => {
                    let owed = against_false_block(&test_status.record).max(usual);
                    (owed, owed.max(FULL))
                }
                Some(PinMode::Never) | None => (usual, FULL),
            };
            let suspect = Suspect {
                at,
                id: result.id.clone(),
                owed,
                allowed,
                made: 0,
                answered: 0,
                passed: false,
                cost: result.attempts.last().and_then(|last| last.duration).unwrap_or_default(),
                can_block: !matches!(test_status.quarantine, Some(PinMode::Mute | PinMode::Skip)),
            };
            suspects.push(((known_flaky(&test_status), flips), suspect));
        }
        suspects.sort_by(|(a, one), (b, other)| (a, &one.id).cmp(&(b, &other.id)));
        let suspects = suspects.into_iter().map(|(_, suspect)| suspect).collect();
        Retries { suspects, red_already, budget: CHEAP.max(took / 5) }
    }

    /// Whether this is the break that the test's last run confirmed.
    fn is_confirmed(&self, result: &TestResult) -> bool {
        self.history.last_past_result(&result.id).and_then(|last| last.past_failure).is_some_and(
            |last| {
                !last.cut_short
                    && last.attempts.len() > FEWEST as usize
                    && last.attempts.iter().all(|attempt| attempt.outcome == Outcome::Fail)
                    && result.failures().all(|failure| failure.signature() == last.signature)
            },
        )
    }
}

/// The retries that a test with this record all fails less than once in a thousand times.
fn against_false_block(record: &Record) -> u32 {
    let chance = stats::expected_rate(record.flakiness()).max(stats::expected_rate(record.retries));
    stats::streak_below(chance, stats::SURE).clamp(FEWEST.into(), MOST.into()) as u32
}

impl Retries {
    pub fn next(&self) -> Option<Vec<TestId>> {
        let tests = Vec::from_iter(self.next_alone().into_iter().map(|suspect| suspect.id.clone()));
        (!tests.is_empty()).then_some(tests)
    }

    /// Failures are tried in batches: the likeliest break, and the ten likeliest flakes. Those that
    /// fail again are then pursued one by one, until one is confirmed as a break.
    fn next_alone(&self) -> Vec<&Suspect> {
        let mut untried = self.suspects.iter().filter(|s| s.made == 0 && s.allowed > 0);
        if self.is_red() {
            let tried = self.suspects.iter().filter(|s| s.made > 0).count();
            let room = (REFINED + usize::from(!self.red_already)).saturating_sub(tried);
            return untried.rev().take(room).collect();
        }
        match self.suspects.iter().find(|s| s.made > 0 && self.may_retry(s)) {
            Some(pursued) => vec![pursued],
            None => untried.next().into_iter().chain(untried.rev().take(REFINED)).collect(),
        }
    }

    fn may_retry(&self, suspect: &Suspect) -> bool {
        let cheap = suspect.made < suspect.allowed && suspect.cost < self.budget;
        !suspect.passed && (suspect.made < suspect.owed || cheap)
    }

    /// Whether the run is red whatever further retries show.
    pub fn is_red(&self) -> bool {
        self.red_already
            || self.suspects.iter().any(|s| s.can_block && !s.passed && !self.may_retry(s))
    }

    /// Takes what a run of `tests` gave. One that `again` lacks gets no more retries.
    pub fn learn(
        &mut self,
        tests: &[TestId],
        again: &[TestResult],
        took: Duration,
        results: &mut Results,
    ) {
        self.budget = self.budget.saturating_sub(took);
        for suspect in self.suspects.iter_mut().filter(|suspect| tests.contains(&suspect.id)) {
            let found =
                again.iter().find(|test| test.id == suspect.id && test.ran() && !test.ambiguous);
            suspect.made += 1;
            suspect.cost = took / tests.len() as u32;
            match found {
                Some(found) => {
                    suspect.answered += 1;
                    suspect.passed = found.has(Outcome::Pass);
                    results.tests[suspect.at].attempts.extend(found.attempts.iter().cloned());
                }
                None => (suspect.owed, suspect.allowed) = (0, 0),
            }
        }
    }

    pub fn conclude(self) -> HashMap<TestId, Retried> {
        let retried = |Suspect { id, made, answered, passed, owed, .. }| {
            (id, Retried { made, answered, cut_short: !passed && made < owed })
        };
        self.suspects.into_iter().map(retried).collect()
    }
}
