//! An executor that starts nothing, and whose clock only its runs move.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use camino::Utf8Path;

use super::{Conditions, Execution, Executor, Footprints, Reach, Thread, Trace};
use crate::model::{Failure, FailureKind, Location, Outcome, TestId};
use crate::provoke::case::{Case, Place, TEST_THREAD};
use crate::provoke::shared_file::{self, Call};

pub const WORKER: u64 = shared_file::child_id(TEST_THREAD, 1);

#[derive(Clone, Copy)]
pub enum End {
    Pass,
    /// With this message.
    Fail(&'static str),
    Hang,
}

impl End {
    pub fn fail_if(fails: bool) -> Self {
        if fails { Self::Fail("wrong") } else { Self::Pass }
    }
}

/// How a run ends, by its case and the number of runs before it.
type Behaviour = Box<dyn Fn(&Case, usize) -> End + Sync>;

pub struct Fake {
    pub test: TestId,
    pub others: Vec<TestId>,
    pub trace: Trace,
    pub duration: Duration,
    /// The lines from which its worker makes a call, counted from 1.
    pub lines: u32,
    behaviour: Behaviour,
    made: Mutex<Vec<(Case, Duration)>>,
    footprints: Footprints,
}

impl Fake {
    /// A quick test with one worker, and so many other tests in its binary.
    pub fn new(others: usize, behaviour: impl Fn(&Case, usize) -> End + Sync + 'static) -> Self {
        let thread = |id, calls: &[Call]| {
            let mut thread = Thread { id, ..Thread::default() };
            calls.iter().for_each(|call| thread.calls[*call as usize] += 1);
            thread
        };
        let threads = vec![
            thread(TEST_THREAD, &[Call::Start, Call::Spawn, Call::Sleep]),
            thread(WORKER, &[Call::Start, Call::Wake, Call::Wake]),
        ];
        Self {
            test: TestId::new("shop", "subject"),
            others: (0..others).map(|n| TestId::new("shop", format!("other_{n:03}"))).collect(),
            trace: Trace { threads, draws_random: true, ..Trace::default() },
            duration: Duration::from_millis(5),
            lines: 0,
            behaviour: Box::new(behaviour),
            made: Mutex::default(),
            footprints: Footprints::default(),
        }
    }

    /// The time that has gone to such cases.
    pub fn time_on(&self, wanted: impl Fn(&Case) -> bool) -> Duration {
        let made = self.made.lock().unwrap();
        made.iter().filter(|(case, _)| wanted(case)).map(|(_, time)| *time).sum()
    }
}

impl Executor for Fake {
    fn run(&self, test: &TestId, case: &Case, conditions: Conditions) -> Result<Execution> {
        let mut made = self.made.lock().unwrap();
        let end = if *test == self.test { (self.behaviour)(case, made.len()) } else { End::Pass };
        let failure = |kind, message| Some(Failure::new(kind, message, None, ""));
        let usual = self.duration + case.pause();
        let (failure, duration) = match end {
            End::Pass => (None, usual),
            End::Fail(message) => (failure(FailureKind::Assertion, message), usual),
            End::Hang => (failure(FailureKind::Timeout, "it hung"), conditions.limit),
        };
        made.push((case.clone(), duration));
        Ok(Execution {
            case: case.clone(),
            outcome: if failure.is_some() { Outcome::Fail } else { Outcome::Pass },
            failure,
            duration,
            trace: conditions.traced.then(|| self.trace.clone()),
            unfinished: Vec::new(),
            changers: Vec::new(),
            reached: (1..=self.lines)
                .filter(|_| conditions.locate)
                .filter_map(|line| self.place(test, &line.to_string()))
                .map(|place| Reach {
                    place,
                    calls: 1,
                    by_test: false,
                    workers: 2,
                    remoteness: 3,
                    varies: false,
                })
                .collect(),
        })
    }

    fn elapsed(&self) -> Duration {
        self.time_on(|_| true)
    }

    fn replay_command(&self, _: &TestId, case: &Case, _: Option<u64>) -> Vec<String> {
        vec![case.to_string()]
    }

    fn all_tests(&self) -> Vec<TestId> {
        self.others.iter().chain([&self.test]).cloned().collect()
    }

    fn company(&self, _: &TestId) -> Vec<TestId> {
        self.others.clone()
    }

    fn siblings(&self, test: &TestId) -> Result<Vec<TestId>, &str> {
        Ok(self.company(test))
    }

    fn most_at_once(&self, _: &TestId, _: &[TestId]) -> usize {
        usize::MAX
    }

    fn may_overlap(&self, _: &TestId, _: &TestId) -> bool {
        true
    }

    fn most_copies(&self, _: &TestId) -> usize {
        1
    }

    fn timeout(&self, _: &TestId) -> Option<Duration> {
        None
    }

    fn lacks_library(&self) -> Option<&str> {
        None
    }

    fn start_lines(&self, _: &TestId) {}

    fn has_lines(&self, test: &TestId) -> Option<Result<(), &str>> {
        Some(self.await_lines(test))
    }

    fn await_lines(&self, _: &TestId) -> Result<(), &str> {
        if self.lines > 0 { Ok(()) } else { Err("it has no source") }
    }

    fn building_time(&self) -> Duration {
        Duration::ZERO
    }

    fn place(&self, _: &TestId, tag: &str) -> Option<Place> {
        let location = Location { file: "lib.rs".into(), line: Some(tag.parse().ok()?) };
        Some(Place { location, column: 1, tag: tag.into() })
    }

    fn root(&self) -> &Utf8Path {
        "/shop".into()
    }

    fn own_lines(&self, _: &TestId, _: &[u64]) -> Vec<Location> {
        Vec::new()
    }

    fn footprints(&self) -> &Footprints {
        &self.footprints
    }
}
