//! What is known of a run beyond its results.

use foldhash::{HashMap, HashSet};

use super::invalid_pass::InvalidPass;
use super::retry::Retried;
use crate::model::{Comparison, Deny, Failure, Tally, TestId};

/// Each field has one source, and none depends on another.
#[derive(Debug, Default)]
pub struct Facts {
    pub deny: Option<Deny>,
    /// A run without tests is green.
    pub allows_no_tests: bool,
    /// Tests for which the runner's own settings say that a flaky result fails.
    pub denied: HashSet<TestId>,
    /// Tests that a failure seems to have cancelled.
    pub cancelled: Vec<TestId>,
    /// Says how a failure stopped the runner, where the tests that it cancelled have no names.
    pub stopped: Option<String>,
    /// Set if history may excuse a failure that nothing retried.
    pub trust: Option<Trust>,
    /// Failures whose test passed in another result file, which is no retry of them.
    pub passed_elsewhere: HashSet<TestId>,
    /// Failures that someone else's retry, or an earlier rerun of the same results, could not pass.
    pub confirmed: HashSet<TestId>,
    /// For a test that failed and passed: a file that it may read, and that changed in between.
    pub changed_files: HashMap<TestId, String>,
    /// From [`Retries`](super::retry::Retries).
    pub retried: HashMap<TestId, Retried>,
    /// From [`Checks`](super::checks::Checks).
    pub checked: HashMap<TestId, Checked>,
}

/// What limits `--trust-history`, beyond history itself.
#[derive(Debug, Default)]
pub struct Trust {
    /// For a test in a file that the change edits, or may edit: a clause that says so.
    pub edited: HashMap<TestId, String>,
    /// How many runs in a row a test has failed on this branch, which writes no history.
    pub unrecorded: HashMap<TestId, u64>,
}

/// What the checks found of one test.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    pub invalid_pass: Option<InvalidPass>,
    pub vetted: Option<Vetted>,
    /// How it fared after its first attempt, if it was vetted.
    pub repeats: Option<Tally>,
    /// One of its failures in these runs.
    pub failure: Option<Failure>,
}

impl Checked {
    pub fn blocks(&self) -> bool {
        self.invalid_pass.is_some() || self.vetted.as_ref().is_some_and(|vetted| vetted.blamed)
    }
}

/// What vetting found.
#[derive(Clone, Debug, PartialEq)]
pub struct Vetted {
    pub blamed: bool,
    /// A clause about the test.
    pub why: String,
    pub comparison: Option<Comparison>,
}
