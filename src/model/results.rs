//! What a runner or a result file says about one run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use camino::Utf8PathBuf;

use super::{Failure, FailureKind, Fingerprint, Outcome, TestId, TestResult};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    /// One entry for each test, with all its attempts. Two entries share an id only when they are
    /// different tests, and then both are `ambiguous`.
    pub tests: Vec<TestResult>,
    /// Why not every selected test ran: a build failure, a crash, a file that is cut off.
    pub incomplete: Option<String>,
    /// Tests known to be selected that never finished.
    pub unrun: Vec<TestId>,
    /// Skipped tests that the format counts but does not name.
    pub unnamed_skips: u64,
    /// Passed tests that the format counts but does not name.
    pub unnamed_passes: u64,
    /// These are Rust tests, and the format does not say which binary each is in.
    pub unnamed_binaries: bool,
    /// The runner stops at the first failure unless told otherwise, and this may not show it.
    pub may_fail_fast: bool,
    /// `cargo test` started no more binaries once one had failed.
    pub stopped_at_binary: bool,
    /// The suites that failed outside their tests, as in a Go package's `TestMain`. A pass in one
    /// of them does not show that a plain run would be green.
    pub broken_suites: Vec<Arc<str>>,
    /// The folder that the runner says it worked in, for the tests from each place in `tests` on.
    pub folders: Vec<(usize, String)>,
    /// By suite: what `cargo test` said of a binary whose package it does not print.
    pub binaries: BTreeMap<Arc<str>, BinaryHint>,
}

impl Results {
    pub fn count_ran(&self) -> usize {
        self.tests.iter().filter(|test| test.ran()).count() + self.unnamed_passes as usize
    }

    /// A test that was killed from outside, by one of these signals, did not fail: it never
    /// finished.
    pub fn set_aside_killed(&mut self, signals: &[&str]) {
        let killed = |failure: &Failure| {
            failure.kind == FailureKind::Crash
                && signals.iter().any(|signal| failure.message.contains(signal))
        };
        for test in self
            .tests
            .extract_if(.., |test| test.failures().any(killed) && !test.has(Outcome::Pass))
        {
            self.incomplete.get_or_insert_with(|| "the run was interrupted".into());
            self.unrun.push(test.id);
        }
    }

    /// Adds the results of other tests.
    pub fn append(&mut self, other: Self) {
        if self.tests.is_empty() {
            self.tests = other.tests;
        } else {
            self.tests.extend(other.tests);
        }
        self.incomplete = self.incomplete.take().or(other.incomplete);
        self.unrun.extend(other.unrun);
        self.broken_suites.extend(other.broken_suites);
        self.unnamed_binaries |= other.unnamed_binaries;
        self.may_fail_fast |= other.may_fail_fast;
        self.unnamed_skips += other.unnamed_skips;
        self.unnamed_passes += other.unnamed_passes;
    }
}

/// One of the files that `gate` judges.
#[derive(Debug, Default)]
pub struct ResultFile {
    pub path: Utf8PathBuf,
    pub results: Results,
    /// The user gave it as the retry of the others.
    pub is_retry: bool,
    pub contents: Fingerprint,
    /// The same for the very same file, and different once a run has written it again. A stream is
    /// new each time, and has neither this nor the times.
    pub identity: Option<Fingerprint>,
    pub written: Option<SystemTime>,
    /// When it came to where it is: for a download, later than it was written.
    pub arrived: Option<SystemTime>,
}

/// Enough to find a test binary's nextest id in the workspace's metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinaryHint {
    /// The crate name: the binary's file name without its hash, or the name after `Doc-tests`.
    pub crate_name: String,
    /// The target's root file within its package, such as `tests/api.rs`; `None` for doctests.
    pub source: Option<String>,
}
