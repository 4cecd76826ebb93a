//! What the judge says of a run and of each test in it.

use serde::Serialize;

use super::finding::Diagnosis;
use super::{Flip, Record, Tally, TestId, TestResult};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Failed,
    Unrun,
    Flaky,
    Excused,
    Passed,
    Skipped,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Which flaky tests block all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Deny {
    /// Any flaky test that is not pinned
    Flaky,
    /// A flaky test that was not known to be flaky before this run
    NewFlaky,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub flaky: u64,
    pub excused: u64,
    pub skipped: u64,
    pub unrun: u64,
}

impl Counts {
    pub fn add(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Passed => &mut self.passed,
            Verdict::Failed => &mut self.failed,
            Verdict::Flaky => &mut self.flaky,
            Verdict::Excused => &mut self.excused,
            Verdict::Skipped => &mut self.skipped,
            Verdict::Unrun => &mut self.unrun,
        } += 1;
    }
}

/// "41 passed, 1 flaky".
impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.passed, Verdict::Passed)?;
        let others = [
            (self.failed, Verdict::Failed),
            (self.flaky, Verdict::Flaky),
            (self.excused, Verdict::Excused),
            (self.skipped, Verdict::Skipped),
            (self.unrun, Verdict::Unrun),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, verdict)| write!(f, ", {count} {verdict}"))
    }
}

/// How a test fared when it was run in turns with the change and at the base.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The base.
    pub commit: String,
    pub change: Tally,
    pub base: Tally,
}

/// A test that needs a word: anything but a plain pass or skip.
#[derive(Clone, Debug, PartialEq)]
pub struct Judged {
    /// An unrun test has no attempts.
    pub result: TestResult,
    pub verdict: Verdict,
    pub blocking: bool,
    pub outage: bool,
    /// Why it does or does not block.
    pub why: String,
    pub flip: Option<Flip>,
    /// It flaked, and history had not seen it do so.
    pub new: bool,
    /// It blocks although it looks like a flake, and a retry could have cleared it.
    pub wants_retry: bool,
    /// The default branch has failed this way since that commit.
    pub failing_since: Option<String>,
    pub comparison: Option<Comparison>,
    /// Its record, this run included.
    pub record: Record,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    /// Blocking tests first, then by verdict and id.
    pub tests: Vec<Judged>,
    /// The plain passes and skips.
    pub plain: Vec<TestResult>,
    pub counts: Counts,
    /// Why not every selected test ran.
    pub incomplete: Option<String>,
    /// Every test was skipped, and that is not allowed.
    pub only_skips: bool,
    pub retry: Option<RetryAdvice>,
    /// Of new flakes. They are made after the verdict, and have no part in it.
    pub diagnoses: Vec<(TestId, Diagnosis)>,
}

/// How to have the tests retried that [want it](Judged::wants_retry).
#[derive(Clone, Debug, PartialEq)]
pub struct RetryAdvice {
    pub command: String,
    /// We do not know the runner, so the user must fill in its command.
    pub is_template: bool,
}

impl RetryAdvice {
    /// The sentence that leads to the command.
    pub fn introduction(&self) -> &'static str {
        match self.is_template {
            false => "A retry may show that this is only a flake. This command retries:",
            true => {
                "A retry may show that this is only a flake. To retry, replace TEST_COMMAND by one that runs the named tests and prints their results:"
            }
        }
    }
}

impl Judgement {
    pub fn diagnosis_of(&self, test: &Judged) -> Option<&Diagnosis> {
        self.diagnoses.iter().find(|(id, _)| *id == test.result.id).map(|(_, found)| found)
    }

    /// Why the run as a whole cannot be green, whatever its tests did.
    pub fn shortfall(&self) -> Option<&str> {
        self.incomplete.as_deref().or(self.only_skips.then_some("every test was skipped"))
    }

    pub fn ok(&self) -> bool {
        self.shortfall().is_none() && !self.tests.iter().any(|test| test.blocking)
    }
}
