//! The one interface that runs a test under a case. Nothing above it knows how a test is started.

#[cfg(test)]
pub mod fake;
pub mod saved;
mod trace;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use camino::Utf8Path;
use foldhash::HashMap;

use crate::model::finding::Lever;
use crate::model::{Failure, Fingerprint, Location, Outcome, Problem, TestId};
use crate::provoke::case::{Case, Place};
pub use trace::{Reach, Resource, Thread, Touch, Trace};

pub trait Executor: Sync {
    fn run(&self, test: &TestId, case: &Case, conditions: Conditions) -> Result<Execution>;

    /// The time since the command began. A search shares out its time by this clock.
    fn elapsed(&self) -> Duration;

    /// The command that runs `case` again, up to `runs` times.
    fn replay_command(&self, test: &TestId, case: &Case, runs: Option<u64>) -> Vec<String>;

    /// The case that a seed stands for, if it runs no other tests than `allowed`. A seed that names
    /// a line waits for the instrumented build.
    fn parse(&self, test: &TestId, seed: &str, allowed: &[TestId]) -> Result<Case, Problem> {
        if Case::names_line(seed) {
            self.await_lines(test).map_err(lacks_lines)?;
        }
        Case::parse(seed, allowed, &|tag| self.place(test, tag))
    }

    /// The same for the tests that may run besides `test`.
    fn case(&self, test: &TestId, seed: &str) -> Result<Case, Problem> {
        self.parse(test, seed, &self.company(test))
    }

    /// Every test, whether or not it may run, sorted.
    fn all_tests(&self) -> Vec<TestId>;

    /// Those of them that the user's filters choose.
    fn selected_tests(&self) -> Vec<TestId> {
        self.all_tests()
    }

    /// Whether an ordinary run would have `test`.
    fn is_ordinary(&self, _test: &TestId) -> bool {
        true
    }

    /// Of the toolchain and flags, or of the command.
    fn fingerprint(&self) -> Option<Fingerprint> {
        None
    }

    /// The Rust test binary that has `test`.
    fn binary(&self, _test: &TestId) -> Option<&Utf8Path> {
        None
    }

    /// The tests that may run besides `test`, sorted.
    fn company(&self, test: &TestId) -> Vec<TestId>;

    /// Those of them that may run in its process, or why the project never has them do so.
    fn siblings(&self, test: &TestId) -> Result<Vec<TestId>, &str>;

    /// How many of these tests the user's settings would run at one time in one process.
    fn most_at_once(&self, test: &TestId, others: &[TestId]) -> usize;

    /// Whether those settings would run the two at one time, each in a process of its own.
    fn may_overlap(&self, a: &TestId, b: &TestId) -> bool;

    /// The same for `test` and all of `others`.
    fn may_all_overlap(&self, test: &TestId, others: &[TestId]) -> bool {
        let mut pairs = others
            .iter()
            .zip(0..)
            .flat_map(|(a, at)| others[..at].iter().chain([test]).map(move |b| (a, b)));
        self.most_at_once(test, others) > others.len() && pairs.all(|(a, b)| self.may_overlap(a, b))
    }

    /// How many copies of `test` may run at one time.
    fn most_copies(&self, test: &TestId) -> usize;

    /// After how long a run of `test` has hung, if the user says.
    fn timeout(&self, test: &TestId) -> Option<Duration>;

    /// Why no run can be traced, paused at a call, seeded or given another time, if so.
    fn lacks_library(&self) -> Option<&str>;

    /// Those of the library's levers that work all the same.
    fn untraced_levers(&self) -> &[Lever] {
        &[]
    }

    /// Begins the instrumented build, in which `test` can pause at any line.
    fn start_lines(&self, test: &TestId);

    /// `None` until that build has ended, and then why it failed, if it did.
    fn has_lines(&self, test: &TestId) -> Option<Result<(), &str>>;

    fn await_lines(&self, test: &TestId) -> Result<(), &str>;

    /// For how long such builds have been going on.
    fn building_time(&self) -> Duration;

    /// The place in the source of `test` that has this tag today.
    fn place(&self, test: &TestId, tag: &str) -> Option<Place>;

    /// The workspace's folder.
    fn root(&self) -> &Utf8Path;

    /// The lines of the workspace that a stack of `test` passes through, innermost first.
    fn own_lines(&self, test: &TestId, stack: &[u64]) -> Vec<Location>;

    fn footprints(&self) -> &Footprints;
}

#[derive(Clone, Debug)]
pub struct Execution {
    pub case: Case,
    /// `Skip` if the run was called off, or ended before the test had its turn.
    pub outcome: Outcome,
    pub failure: Option<Failure>,
    pub duration: Duration,
    pub trace: Option<Trace>,
    /// In a shared process, the other tests that never ended, in the order of their start.
    pub unfinished: Vec<TestId>,
    /// In a shared process, the other tests that changed its environment or working folder.
    pub changers: Vec<TestId>,
    /// In an instrumented build, if [`Conditions::locate`] asks for it.
    pub reached: Vec<Reach>,
}

impl Execution {
    pub fn failed(&self) -> bool {
        self.outcome == Outcome::Fail
    }
}

/// How to make a run, apart from its case.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub slot: usize,
    /// Whether to preload the library.
    pub traced: bool,
    /// Whether to keep the stacks of the first pause, and the lines that were reached.
    pub locate: bool,
    /// After how long it has hung, and after how long if all its threads stand still.
    pub limit: Duration,
    pub patience: Duration,
    /// Whether its result is no longer wanted.
    pub called_off: &'a (dyn Fn() -> bool + Sync),
    /// How long a run that was called off may take to finish with its temporary files. It is zero for
    /// a test that is known to change no file.
    pub grace: Duration,
}

/// What a plain run of each test touched and how long it took, as far as that was seen.
#[derive(Default)]
pub struct Footprints(Mutex<HashMap<TestId, (Trace, Duration)>>);

impl Footprints {
    pub fn of(&self, test: &TestId) -> Option<(Trace, Duration)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(test).cloned()
    }

    pub fn keep(&self, test: &TestId, trace: Trace, duration: Duration) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.insert(test.clone(), (trace, duration));
    }
}

pub fn lacks_lines(why: &str) -> Problem {
    Problem::cannot_start(format!("this case pauses at a line, but {why}"))
}

/// The tests of another commit.
pub enum Checkout {
    /// With the id that the test has there.
    Built(Box<dyn Executor>, TestId),
    Absent,
    Unbuildable,
}
