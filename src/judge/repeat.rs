//! What many runs of a test, made on purpose, come to.

use foldhash::HashMap;

use super::{Judge, known_flaky, outage};
use crate::model::trial::Trial;
use crate::model::{Outcome, PastAttempt, PastFailure, Run, RunInfo, Tally, TestId, Verdict};

pub fn verdict(trial: &Trial) -> Verdict {
    match trial.tally() {
        Tally { passes: 0, failures: 0 } => Verdict::Unrun,
        Tally { failures: 0, .. } => Verdict::Passed,
        Tally { passes: 1.., .. } if !trial.counterexample => Verdict::Flaky,
        Tally { .. } => Verdict::Failed,
    }
}

impl Judge<'_> {
    /// What history keeps of `trials`: one run, so that they do not swamp the rate of ordinary runs.
    /// `changed_files` has, for a test, a file that changed between its runs.
    pub fn repeated(
        &self,
        trials: &[Trial],
        mut info: RunInfo,
        changed_files: &HashMap<TestId, String>,
    ) -> Run {
        let ran: Vec<_> = trials.iter().filter(|trial| verdict(trial) != Verdict::Unrun).collect();
        let mut past_failures: Vec<_> =
            ran.iter().filter_map(|trial| past_failure(trial, changed_files)).collect();
        let failures: Vec<_> = past_failures
            .iter()
            .map(|it| (&it.signature, known_flaky(&self.test_status(&it.test))))
            .collect();
        let members = outage::members(&failures, ran.len());
        past_failures.iter_mut().zip(members).for_each(|(it, outage)| it.outage = outage);
        info.ok = past_failures.is_empty() && !info.incomplete;
        Run { info, tests: ran.iter().map(|trial| trial.test.clone()).collect(), past_failures }
    }
}

fn past_failure(trial: &Trial, changed_files: &HashMap<TestId, String>) -> Option<PastFailure> {
    let failure = trial.failure.as_ref()?;
    let is_doubted = failure.memory_fault || changed_files.contains_key(&trial.test);
    let verdict = if is_doubted { Verdict::Failed } else { verdict(trial) };
    let outcomes = [Outcome::Fail, Outcome::Pass]
        .into_iter()
        .filter(|outcome| trial.outcomes.contains(outcome));
    Some(PastFailure {
        attempts: outcomes.map(|outcome| PastAttempt { outcome, duration: None }).collect(),
        tally: Some(trial.tally()),
        ..PastFailure::new(trial.test.clone(), verdict, failure, failure.signature())
    })
}
