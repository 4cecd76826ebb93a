//! Which failure to retry next. Retries go only where they can change the answer.

use std::sync::Arc;
use std::time::Duration;

use super::verdict::{Doubt, Facts, doubt};
use super::{Judge, known_flaky, pinned_in};
use crate::model::{
    Attempt, Outcome, PinMode, Record, Results, RunInfo, RunKind, Standing, TestId, TestResult,
};

const FEWEST: u32 = 2;
const FULL: u32 = 5;
const MOST: u32 = 10;
/// Retries are cheap within this time, or a fifth of the main pass.
const CHEAP: Duration = Duration::from_secs(10);
/// The accepted chance that a quarantined test blocks for no reason.
const FALSE_BLOCK: f64 = 0.001;
/// How many more failures get one retry once the run is red.
const REFINED: usize = 10;
const SHARED_RUNS: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Run each of these once, with nothing beside it.
    Alone(Vec<TestId>),
    /// Run the whole process of these tests again.
    Shared(Vec<TestId>),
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
    /// Runs of its shared process that it still has to fail before its pass alone is doubted.
    shared_left: u32,
    process: Option<Arc<str>>,
    /// What those runs gave; `None` before the first, and once one has passed.
    shared_failures: Option<Vec<Attempt>>,
}

/// The retries of one run. Ask for the [`next`](Self::next) step, do it, and tell what came of it.
#[derive(Debug)]
pub struct Retries {
    /// The likeliest real break first.
    suspects: Vec<Suspect>,
    red_already: bool,
    budget: Duration,
}

impl Judge<'_> {
    /// `took` is the time of the main pass. `process_of` names the process that a test shared
    /// with others.
    pub fn retries(
        &self,
        results: &Results,
        run: &RunInfo,
        took: Duration,
        process_of: impl Fn(&TestId) -> Option<Arc<str>>,
    ) -> Retries {
        let mut red_already = results.incomplete.is_some();
        let mut suspects = Vec::new();
        for (at, result) in results.tests.iter().enumerate().filter(|(_, test)| test.only_failed())
        {
            let standing = self.standing(&result.id);
            let hopeless = doubt(result, &standing, RunKind::Run) == Some(Doubt::Counterexample);
            if result.ambiguous || (hopeless && !pinned_in(&standing)) {
                red_already = true;
                continue;
            }
            let flips = self.history.last_sighting(&result.id).is_some_and(|last| {
                last.passed() && last.run.code.is_same_for(&result.id, &run.code)
            });
            let usual = if flips || standing.record.suspected { FULL } else { FEWEST };
            let (owed, allowed) = match standing.quarantine {
                // It cannot block, so one retry, in place or alone, is enough to label it.
                Some(PinMode::Mute | PinMode::Skip) => {
                    [u32::from(result.attempts.len() == 1); 2].into()
                }
                _ if self.is_confirmed(result, &standing, run) => (FEWEST, FEWEST),
                Some(PinMode::Retry) => {
                    let owed = against_false_block(&standing.record).max(usual);
                    (owed, owed.max(FULL))
                }
                Some(PinMode::Never) | None => (usual, FULL),
            };
            let process = process_of(&result.id).filter(|_| standing.quarantine.is_none());
            let suspect = Suspect {
                at,
                id: result.id.clone(),
                owed,
                allowed,
                made: 0,
                answered: 0,
                passed: false,
                cost: result.attempts.last().and_then(|last| last.duration).unwrap_or_default(),
                can_block: !matches!(standing.quarantine, Some(PinMode::Mute | PinMode::Skip)),
                shared_left: if process.is_some() { SHARED_RUNS } else { 0 },
                process,
                shared_failures: None,
            };
            suspects.push(((known_flaky(&standing), flips), suspect));
        }
        suspects.sort_by(|(a, one), (b, other)| (a, &one.id).cmp(&(b, &other.id)));
        let suspects = suspects.into_iter().map(|(_, suspect)| suspect).collect();
        Retries { suspects, red_already, budget: CHEAP.max(took / 5) }
    }

    /// Whether this is the break that the test's last run confirmed. No retry has ever passed it, so
    /// many more would not. A pin, or running the same code again, is a person's word against that.
    fn is_confirmed(&self, result: &TestResult, standing: &Standing, run: &RunInfo) -> bool {
        let last = self.history.last_sighting(&result.id);
        let last = last.filter(|last| !pinned_in(standing) && !last.run.code.is_same(&run.code));
        last.and_then(|last| last.exception).is_some_and(|last| {
            let mut known = standing.record.failures.iter();
            last.attempts.len() > FEWEST as usize
                && last.attempts.iter().all(|attempt| attempt.outcome == Outcome::Fail)
                && result.failures().all(|failure| failure.signature() == last.signature)
                && !known.any(|known| known.signature == last.signature && known.flaky_runs > 0)
        })
    }
}

/// The retries that a test with this record all fails less than once in a thousand times.
fn against_false_block(record: &Record) -> u32 {
    let smoothed = |failures: u64, runs: u64| (failures + 1) as f64 / (runs + 2) as f64;
    let chance = smoothed(record.flaky_runs, record.runs())
        .max(smoothed(record.retries.failures, record.retries.runs()));
    (FEWEST..MOST).find(|retries| chance.powi(*retries as i32) < FALSE_BLOCK).unwrap_or(MOST)
}

impl Retries {
    pub fn next(&self) -> Option<Step> {
        let alone = self.next_alone();
        if !alone.is_empty() {
            return Some(Step::Alone(
                alone.into_iter().map(|suspect| suspect.id.clone()).collect(),
            ));
        }
        let mut unsure = self.suspects.iter().filter(|s| s.passed && s.shared_left > 0).peekable();
        let process = &unsure.peek().copied()?.process;
        Some(Step::Shared(unsure.filter(|s| s.process == *process).map(|s| s.id.clone()).collect()))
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

    /// Takes what `step` gave. A test of the step that `again` lacks gets no more retries.
    pub fn learn(
        &mut self,
        step: &Step,
        again: Vec<TestResult>,
        took: Duration,
        results: &mut Results,
    ) {
        self.budget = self.budget.saturating_sub(took);
        let (Step::Alone(tests) | Step::Shared(tests)) = step;
        for suspect in self.suspects.iter_mut().filter(|suspect| tests.contains(&suspect.id)) {
            let found =
                again.iter().find(|test| test.id == suspect.id && test.ran() && !test.ambiguous);
            let passed = found.is_some_and(|test| test.has(Outcome::Pass));
            let attempts = found.into_iter().flat_map(|test| test.attempts.iter().cloned());
            match step {
                Step::Alone(_) => {
                    (suspect.made, suspect.passed) = (suspect.made + 1, passed);
                    suspect.cost = took / tests.len() as u32;
                    suspect.answered += u32::from(found.is_some());
                    if found.is_none() {
                        (suspect.owed, suspect.allowed) = (0, 0);
                    }
                    results.tests[suspect.at].attempts.extend(attempts);
                }
                Step::Shared(_) if passed => {
                    (suspect.shared_left, suspect.shared_failures) = (0, None)
                }
                Step::Shared(_) => {
                    suspect.shared_left -= 1;
                    suspect.shared_failures.get_or_insert_default().extend(attempts);
                }
            }
        }
    }

    pub fn conclude(self, results: &mut Results, facts: &mut Facts) {
        for suspect in self.suspects {
            if let Some(failures) = suspect.shared_failures {
                facts.doubts.insert(suspect.id.clone(), Doubt::SharedProcess);
                results.tests[suspect.at].attempts.extend(failures);
            }
            if suspect.made > 0 {
                facts.retries.insert(suspect.id, suspect.answered);
            }
        }
    }
}
