//! A test that failed in a run, and the ruling on it.

use super::doubt::{self, Doubt, Streak};
use super::facts::Facts;
use crate::model::{Outcome, RunInfo, Sighting, Signature, Standing, TestResult, Verdict};

/// One test that failed at least once, with all that bears on its verdict.
pub(super) struct Case<'a> {
    pub result: TestResult,
    pub run: &'a RunInfo,
    pub standing: Standing,
    pub sightings: Vec<Sighting<'a>>,
    pub signature: Signature,
    pub outage: bool,
}

impl Case<'_> {
    /// Why a pass of this test in this run would prove nothing.
    pub fn doubt(&self, facts: &Facts) -> Option<Doubt> {
        let Self { result, sightings, .. } = self;
        let failed_first = result.attempts.first().is_some_and(|it| it.outcome == Outcome::Fail);
        (facts.changed_files.get(&result.id).cloned().map(Doubt::FileChanged))
            .or_else(|| result.failures().find_map(doubt::of_failure))
            .or_else(|| facts.checked.get(&result.id)?.doubt.clone())
            .or_else(|| failed_first.then(|| Streak::ending_in(result, sightings).doubt())?)
    }
}

pub(super) struct Ruling {
    pub verdict: Verdict,
    pub blocking: bool,
    pub why: String,
}

impl Ruling {
    pub fn new(verdict: Verdict, why: impl Into<String>) -> Self {
        Self { verdict, blocking: verdict == Verdict::Failed, why: why.into() }
    }

    pub fn but(self, blocking: bool, reason: &str) -> Self {
        Self { blocking, why: format!("{}, but {reason}", self.why), ..self }
    }

    pub fn and(self, more: &str) -> Self {
        Self { why: format!("{}; {more}", self.why), ..self }
    }
}
