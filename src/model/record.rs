//! What history says about one test.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Location, PastFailure, Pin, PinMode, Signature, Tally, TestId, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The latest run of the default branch failed it, and nothing else is known against it.
    Failing,
    /// It failed and passed on the same code, and has not yet earned its release.
    Flaky,
    /// It flips or keeps breaking, without proof.
    Suspected,
    /// Only a pin speaks of it.
    Pinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Mid,
    High,
    Urgent,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What one run turned out to mean for a test, with hindsight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Passed,
    Flaky,
    Failed,
    Outage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Square {
    /// The time of the run.
    pub time: Timestamp,
    pub mark: Mark,
}

/// An outcome that changed while nothing that the test depends on did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Flip {
    pub from: Option<String>,
    pub to: Option<String>,
    /// It went from passing to failing.
    #[serde(skip)]
    pub broke: bool,
}

/// One way in which a test has failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KnownFailure {
    pub signature: Signature,
    /// The latest message and place.
    pub message: String,
    pub location: Option<Location>,
    pub runs: u64,
    /// How many of those runs were flaky.
    pub flaky_runs: u64,
    /// It was proven flaky since the test last left quarantine.
    pub excusable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// One for each run of the test, oldest first.
    pub squares: Vec<Square>,
    /// The runs before those, whose squares were dropped to save memory.
    pub older_runs: u64,
    pub flaky_runs: u64,
    pub failed_runs: u64,
    /// History alone, whatever the pins and settings say, holds the test to be flaky.
    pub flaky: bool,
    /// It left quarantine, by clean runs or by `verify`, and has not been flaky since.
    pub released: bool,
    pub suspected: bool,
    /// The clean runs since it last failed, and how many release it.
    pub clean_streak: u64,
    pub clean_needed: u64,
    /// The latest runs in a row in which it never passed.
    pub failed_streak: u64,
    /// The most frequent first.
    pub failures: Vec<KnownFailure>,
    pub flips: Vec<Flip>,
    /// How its retries alone fared in flaky runs. Failures come in bursts, so this is often worse
    /// than its rate.
    pub retries: Tally,
}

impl Record {
    /// The runs that severity looks at.
    const RECENT: usize = 100;
    /// Fewer runs than this say too little for a severity.
    const FEWEST: usize = 10;

    pub fn runs(&self) -> u64 {
        self.older_runs + self.squares.len() as u64
    }

    /// Keeps only the squares that severity looks at.
    pub fn forget_older_squares(&mut self) {
        let recent = self.recent(Self::RECENT).to_vec();
        self.older_runs = self.runs() - recent.len() as u64;
        self.squares = recent;
    }

    /// How many more clean runs release it.
    pub fn clean_runs_owed(&self) -> u64 {
        self.clean_needed.saturating_sub(self.clean_streak)
    }

    pub fn recent(&self, most: usize) -> &[Square] {
        &self.squares[self.squares.len().saturating_sub(most)..]
    }

    pub fn severity(&self) -> Option<Severity> {
        let recent = self.recent(Self::RECENT);
        let flaky = recent.iter().filter(|square| square.mark == Mark::Flaky).count();
        (recent.len() >= Self::FEWEST).then_some(match flaky * 4 {
            share if share > recent.len() * 3 => Severity::Urgent,
            share if share > recent.len() * 2 => Severity::High,
            share if share > recent.len() => Severity::Mid,
            _ => Severity::Low,
        })
    }

    /// Its flaky runs as failures, and all others as passes.
    pub fn flakiness(&self) -> Tally {
        Tally { failures: self.flaky_runs, passes: self.runs() - self.flaky_runs }
    }

    /// The share of its runs that were flaky.
    pub fn rate(&self) -> f64 {
        self.flakiness().rate()
    }
}

/// "flaky in 9 of 200 runs", "first failure in 312 runs".
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = text::count(self.runs(), "run");
        match (self.flaky_runs, self.failed_runs) {
            _ if self.squares.is_empty() => f.write_str("never seen before"),
            (0, 0) => write!(f, "passed all of {runs}"),
            (0, 1) if self.runs() == 1 => f.write_str("failed in its first run"),
            (0, 1) if self.clean_streak == 0 => write!(f, "first failure in {runs}"),
            (0, failed) => write!(f, "failed in {failed} of {runs}"),
            (flaky, 0) => write!(f, "flaky in {flaky} of {runs}"),
            (flaky, failed) => write!(f, "flaky in {flaky} of {runs}, failed in {failed}"),
        }
    }
}

/// Tests that fail together again and again, on code that also passes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// Sorted.
    pub tests: Vec<TestId>,
    pub signature: Signature,
    pub message: String,
}

impl Group {
    /// Whether a member's `failure` is that of the whole group.
    pub fn has(&self, failure: &PastFailure) -> bool {
        failure.outage && failure.signature == self.signature
    }
}

/// The latest runs of the default branch have all failed a test in one way.
#[derive(Clone, Debug, PartialEq)]
pub struct Failing {
    /// The commit of the first of them.
    pub since: Option<String>,
    pub runs: u64,
}

/// Where a test stands today, by its record, its pin and the settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestStatus {
    pub test: TestId,
    /// `None` for a test of which nothing is wrong.
    pub state: Option<State>,
    pub quarantine: Option<PinMode>,
    pub pin: Option<Pin>,
    pub record: Record,
    pub failing: Option<Failing>,
}
