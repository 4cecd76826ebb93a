//! A test that failed in a run, and the ruling on it.

use super::facts::Facts;
use super::invalid_pass::{self, InvalidPass, Streak};
use crate::model::{Outcome, PastResult, RunInfo, Signature, TestResult, TestStatus, Verdict};

/// One test that failed at least once, with all that bears on its verdict.
pub(super) struct FailedTest<'a> {
    pub result: TestResult,
    pub run: &'a RunInfo,
    pub test_status: TestStatus,
    pub past_results: Vec<PastResult<'a>>,
    pub signature: Signature,
    pub outage: bool,
}

impl FailedTest<'_> {
    /// Why a pass of this test in this run would prove nothing.
    pub fn invalid_pass(&self, facts: &Facts) -> Option<InvalidPass> {
        let Self { result, past_results, .. } = self;
        let failed_first = result.attempts.first().is_some_and(|it| it.outcome == Outcome::Fail);
        (facts.changed_files.get(&result.id).cloned().map(InvalidPass::FileChanged))
            .or_else(|| result.failures().find_map(invalid_pass::of_failure))
            .or_else(|| facts.checked.get(&result.id)?.invalid_pass.clone())
            .or_else(|| {
                failed_first.then(|| Streak::ending_in(result, past_results).invalid_pass())?
            })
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
