//! The executor for tests that only their runner's own command can start: doctests, and those of other
//! languages. It makes one run at a time, and lets each go on to its end.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use crate::model::finding::Lever;
use crate::model::{Failure, FailureKind, Fingerprint, Location, Outcome, Problem, TestId, text};
use crate::process::{Ending, Job, console};
use crate::provoke::case::{Case, Company, Place, TEST_THREAD};
use crate::provoke::executor::{Conditions, Execution, Executor, Footprints};
use crate::provoke::outside::{Library, apply, instructions, under_load};
use crate::provoke::shared_file::Instructions;
use crate::runner::single::{Language, Single};
use crate::workspace::Workspace;

/// What rustdoc calls the program of a doctest.
const DOCTEST: &str = "rust_out";
const NO_LINES: &str = "only a Rust test binary can be instrumented";
const OUTPUT_BYTES: usize = 64 << 20;

pub struct ByCommand {
    runner: Box<dyn Single>,
    /// After how long a run counts as hung, if the user says.
    pub timeout: Option<Duration>,
    pub shows_output: bool,
    /// The tests that may run besides a chosen one.
    pub company: Vec<TestId>,
    /// What a replay command needs to get the same tests.
    flags: Vec<String>,
    fingerprint: Option<Fingerprint>,
    root: Utf8PathBuf,
    library: Option<Library>,
    footprints: Footprints,
    started: Instant,
}

impl ByCommand {
    pub fn new(
        runner: Box<dyn Single>,
        workspace: &Workspace,
        flags: Vec<String>,
        fingerprint: Option<Fingerprint>,
    ) -> Self {
        // Go makes its system calls itself.
        let library =
            (runner.language() != Language::Go).then(|| Library::start(workspace.target_dir()));
        Self {
            company: runner.tests().to_vec(),
            runner,
            timeout: None,
            shows_output: false,
            flags,
            fingerprint,
            root: workspace.root.clone(),
            library,
            footprints: Footprints::default(),
            started: Instant::now(),
        }
    }

    fn library(&self) -> Option<&Utf8Path> {
        self.library.as_ref()?.path().ok()
    }

    /// A doctest is watched like any Rust test. In an interpreter we cannot tell the test from its
    /// runner, so the library only sets the time and the random numbers of the whole command.
    fn instructions(&self, case: &Case, conditions: Conditions) -> Option<Instructions> {
        let instructions = instructions(case, DOCTEST, 0, conditions);
        match self.runner.language() {
            Language::Rust => {
                conditions.traced.then_some(Instructions { main: TEST_THREAD, ..instructions })
            }
            _ => case.needs_library().then_some(Instructions { program: 0, ..instructions }),
        }
    }
}

impl Executor for ByCommand {
    fn run(&self, test: &TestId, case: &Case, conditions: Conditions) -> Result<Execution> {
        let (instructions, mut probe) = (self.instructions(case, conditions), None);
        let mut start = |mut command: Command| {
            probe = apply(
                &mut command,
                case,
                instructions.and(self.library()),
                &instructions.unwrap_or_default(),
            )?;
            if self.runner.language() == Language::Python {
                // A project that sets the seed has made its tests independent of it.
                let seed = case.random.filter(|_| std::env::var_os("PYTHONHASHSEED").is_none());
                command.envs(seed.map(|seed| ("PYTHONHASHSEED", (seed as u32).to_string())));
                // Python would store the shifted times of its sources.
                command.envs(case.clock.map(|_| ("PYTHONDONTWRITEBYTECODE", "1")));
            }
            let job =
                Job::new(command).merged().outlasts_first_interrupt().output_limit(OUTPUT_BYTES);
            under_load(case, || job.timeout(Some(conditions.limit)).run())
        };
        let order = match &case.company {
            Some(Company::Shared { variant, .. }) => *variant,
            _ => 0,
        };
        let (finished, result) = self.runner.run(test, case.others(), order, &mut start)?;
        let output = finished.stdout_text();
        if self.shows_output {
            console::print(&output);
        }
        let (outcome, failure) = match (result.filter(|result| result.ran()), finished.ending) {
            (_, Ending::Interrupted) => (Outcome::Skip, None),
            (_, Ending::TimedOut) if case.company.is_none() => {
                let message =
                    format!("it hung, and was ended after {}", text::duration(conditions.limit));
                (Outcome::Fail, Some(Failure::new(FailureKind::Timeout, &message, None, &output)))
            }
            (Some(result), _) => match result.failure() {
                Some(failure) => (Outcome::Fail, Some(failure.clone())),
                None => (Outcome::Pass, None),
            },
            // The runner itself may not bear a lever, and another test may have ended the process.
            (None, _) if case.lever().is_some() => (Outcome::Skip, None),
            (None, _) => {
                let said = Failure::new(FailureKind::Crash, &output, None, "").message;
                return Err(Problem::cannot_start(format!(
                    "the runner gave no result for `{test}`\n{said}"
                ))
                .into());
            }
        };
        let watched = probe.filter(|_| self.runner.language() == Language::Rust);
        let mut trace = watched.and_then(|probe| probe.trace(&self.root));
        // Those of other processes are mostly cargo's own.
        trace.iter_mut().for_each(|trace| trace.touches.retain(|touch| touch.point.is_some()));
        Ok(Execution {
            case: case.clone(),
            outcome,
            failure,
            duration: finished.duration,
            trace,
            unfinished: Vec::new(),
            changers: Vec::new(),
            reached: Vec::new(),
        })
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn replay_command(&self, test: &TestId, case: &Case, runs: Option<u64>) -> Vec<String> {
        let start = ["cargo", "flaky", "stress", &test.to_string()].map(str::to_owned);
        start
            .into_iter()
            .chain(self.flags.clone())
            .chain(case.replay_flags(self.timeout, runs))
            .collect()
    }

    fn all_tests(&self) -> Vec<TestId> {
        let mut all = self.runner.tests().to_vec();
        all.sort();
        all
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        self.fingerprint
    }

    fn company(&self, test: &TestId) -> Vec<TestId> {
        let mut company: Vec<_> =
            self.company.iter().filter(|other| *other != test).cloned().collect();
        company.sort();
        company
    }

    fn siblings(&self, test: &TestId) -> Result<Vec<TestId>, &str> {
        let (mut earlier, allowed) = (self.runner.earlier(test), self.company(test));
        earlier.retain(|other| allowed.binary_search(other).is_ok());
        Ok(earlier)
    }

    fn most_at_once(&self, _: &TestId, _: &[TestId]) -> usize {
        1
    }

    fn may_overlap(&self, _: &TestId, _: &TestId) -> bool {
        false
    }

    fn most_copies(&self, _: &TestId) -> usize {
        1
    }

    fn timeout(&self, _: &TestId) -> Option<Duration> {
        self.timeout
    }

    fn lacks_library(&self) -> Option<&str> {
        match (&self.library, self.runner.language()) {
            (None, _) => Some("Go does not use the C library, through which we reach into a test"),
            (Some(library), Language::Rust) => library.path().err(),
            (Some(_), _) => {
                Some("we cannot tell the test's own calls from those of its interpreter")
            }
        }
    }

    fn untraced_levers(&self) -> &[Lever] {
        match (self.runner.language(), self.library()) {
            (Language::Python, Some(_)) => &[Lever::Random, Lever::Clock],
            (Language::Python, None) => &[Lever::Random],
            (Language::JavaScript, Some(_)) => &[Lever::Clock],
            _ => &[],
        }
    }

    fn start_lines(&self, _: &TestId) {}

    fn has_lines(&self, _: &TestId) -> Option<Result<(), &str>> {
        Some(Err(NO_LINES))
    }

    fn await_lines(&self, _: &TestId) -> Result<(), &str> {
        Err(NO_LINES)
    }

    fn building_time(&self) -> Duration {
        Duration::ZERO
    }

    fn place(&self, _: &TestId, _: &str) -> Option<Place> {
        None
    }

    fn root(&self) -> &Utf8Path {
        &self.root
    }

    fn own_lines(&self, _: &TestId, _: &[u64]) -> Vec<Location> {
        Vec::new()
    }

    fn footprints(&self) -> &Footprints {
        &self.footprints
    }
}
