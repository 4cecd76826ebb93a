//! A run as history keeps it: who ran, and only the failures in detail.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Code, Failure, Fingerprint, Location, Outcome, Rename, Signature, TestId, Verdict, text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    /// We ran the tests and could retry: `run`, and `gate --rerun`.
    Run,
    /// We only read result files.
    Gate,
    /// Back-to-back runs of `repeat`, which weigh as one.
    Repeat,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunInfo {
    /// Two runs with one id are one run, wherever they were recorded.
    pub id: Fingerprint,
    /// Kept to the microsecond. Runs are ordered by time, then id.
    pub time: Timestamp,
    pub kind: RunKind,
    pub branch: Option<String>,
    /// The page of the CI job.
    pub url: Option<String>,
    pub code: Code,
    /// The identities of the result files that `gate` read.
    pub sources: Vec<Fingerprint>,
    /// The tests that first ran under a new id in this run.
    pub renames: Vec<Rename>,
    pub incomplete: bool,
    /// The run was green.
    pub ok: bool,
}

/// A run on its way into history.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub info: RunInfo,
    /// Every test that had an outcome, in any order. Those without a failure passed.
    pub tests: Vec<TestId>,
    pub past_failures: Vec<PastFailure>,
}

/// A test that did anything but pass at once.
#[derive(Clone, Debug, PartialEq)]
pub struct PastFailure {
    pub test: TestId,
    /// `Flaky`, `Failed` or `Excused`.
    pub verdict: Verdict,
    pub blocking: bool,
    /// It failed together with many others, so this failure teaches nothing.
    pub outage: bool,
    /// The run was red already, so it got too few retries to teach anything.
    pub cut_short: bool,
    /// Vetting showed that a change made it fail, or fail more often.
    pub blamed: bool,
    /// For `repeat`: the first failure and the first pass.
    pub attempts: Vec<PastAttempt>,
    /// All its runs, where `repeat` or vetting made more than `attempts` has.
    pub tally: Option<Tally>,
    pub signature: Signature,
    /// Short, and free of secrets.
    pub message: String,
    pub location: Option<Location>,
    /// Of the test's [`Body`](super::Body), by which it is known again after a rename.
    pub body: Option<Fingerprint>,
}

impl PastFailure {
    /// History keeps this much of a message.
    pub const MESSAGE_BYTES: usize = 400;

    /// One that blocks, as yet without attempts.
    pub fn new(test: TestId, verdict: Verdict, failure: &Failure, signature: Signature) -> Self {
        Self {
            test,
            verdict,
            blocking: true,
            outage: false,
            cut_short: false,
            blamed: false,
            attempts: Vec::new(),
            tally: None,
            signature,
            message: text::clip(&failure.message, Self::MESSAGE_BYTES).into(),
            location: failure.location.clone(),
            body: None,
        }
    }

    /// Whether the test both failed and passed within this run, and the pass counted.
    pub fn is_proof(&self) -> bool {
        self.verdict == Verdict::Flaky && self.attempts.iter().any(|a| a.outcome == Outcome::Pass)
    }

    /// The time spent on attempts after the first.
    pub fn retry_time(&self) -> Duration {
        self.attempts.iter().skip(1).filter_map(|attempt| attempt.duration).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PastAttempt {
    pub outcome: Outcome,
    /// Kept to the millisecond.
    pub duration: Option<Duration>,
}

/// How often a test passed and failed in back-to-back runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub passes: u64,
    pub failures: u64,
}

impl Tally {
    pub fn runs(self) -> u64 {
        self.passes + self.failures
    }
}
