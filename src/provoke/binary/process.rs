//! Making one run of a case.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::lines::Program;
use super::{TestBinaries, order};
use crate::formats::{self, Format};
use crate::model::{Failure, FailureKind, Outcome, Problem, TestId, text};
use crate::process::{self, Ending, Finished, Job, console, joined};
use crate::provoke::case::{Case, Company, Stall, lineage};
use crate::provoke::executor::{Conditions, Execution, Executor, lacks_lines};
use crate::provoke::outside::{Probe, apply, instructions, under_load};
use crate::provoke::shared_file::Call;

const KEPT_OUTPUT_BYTES: usize = 4 << 20;

pub fn execute(
    binaries: &TestBinaries,
    test: &TestId,
    case: &Case,
    conditions: Conditions,
) -> Result<Execution> {
    let ours = Process::new(binaries, test, case, conditions)?;
    under_load(case, || match &case.company {
        // A seed may be older than the settings that keep its tests apart.
        Some(Company::Beside { other, stall }) if binaries.direct.may_overlap(test, other) => {
            beside(ours, other, *stall)
        }
        Some(Company::Among { others }) if binaries.may_all_overlap(test, others) => {
            among(ours, others)
        }
        _ => ours.run(),
    })
}

fn among(ours: Process, others: &[TestId]) -> Result<Execution> {
    let (over, plain) = (AtomicBool::new(false), Case::default());
    let called_off = || over.load(Relaxed) || (ours.conditions.called_off)();
    let theirs = others.iter().zip(ours.conditions.slot + 1..).map(|(other, slot)| {
        let conditions = Conditions { slot, called_off: &called_off, ..ours.conditions };
        Process::new(ours.binaries, other, &plain, conditions)
    });
    let theirs = theirs.collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let running: Vec<_> = theirs.iter().map(|other| scope.spawn(|| other.run())).collect();
        let run = ours.run();
        over.store(true, Relaxed);
        running.into_iter().map(|other| joined(other.join())).fold(run, |run, other| other.and(run))
    })
}

fn beside(ours: Process, other: &TestId, stall: Option<Stall>) -> Result<Execution> {
    let over = AtomicBool::new(false);
    let case = Case { stalls: Vec::from_iter(stall), ..Case::default() };
    let called_off = || over.load(Relaxed) || (ours.conditions.called_off)();
    let conditions =
        Conditions { slot: ours.conditions.slot + 1, called_off: &called_off, ..ours.conditions };
    let theirs = Process::new(ours.binaries, other, &case, conditions)?;
    let run_ours = || {
        let run = ours.run();
        over.store(true, Relaxed);
        run
    };
    thread::scope(|scope| {
        if ours.case.stalls.is_empty() {
            let first = scope.spawn(|| theirs.run());
            theirs.await_pause(|| first.is_finished());
            let run = run_ours();
            joined(first.join()).and(run)
        } else {
            let first = scope.spawn(run_ours);
            ours.await_pause(|| first.is_finished());
            let second = theirs.run();
            ours.probe.as_ref().map(Probe::release);
            second.and(joined(first.join()))
        }
    })
}

/// One start of a test binary.
struct Process<'a> {
    binaries: &'a TestBinaries,
    test: &'a TestId,
    case: &'a Case,
    conditions: Conditions<'a>,
    command: Mutex<Option<Command>>,
    probe: Option<Probe>,
    /// The instrumented binary that it starts, and the file that they share.
    lines: Option<(&'a Program, NamedTempFile)>,
    /// The other tests of the process, in the order of their start.
    others: Vec<TestId>,
}

impl<'a> Process<'a> {
    fn new(
        binaries: &'a TestBinaries,
        test: &'a TestId,
        case: &'a Case,
        conditions: Conditions<'a>,
    ) -> Result<Self> {
        let instrumented = case.lines.as_ref().map(|_| binaries.lines.wait(&binaries.direct, test));
        let instrumented = instrumented.transpose().map_err(lacks_lines)?;
        let binary = instrumented.map_or(&binaries.direct.launch(test)?.binary, |it| &it.binary);
        let (mut command, others) = match &case.company {
            Some(Company::Shared { others, variant, at_once }) => {
                let names: Vec<_> = others.iter().map(|other| &*other.name).collect();
                let order = order::subject_last(&test.name, &names, *variant);
                let mut command = binaries.direct.command(binary, test, others, conditions.slot)?;
                let threads = if *at_once { binaries.most_at_once(test, others) } else { 1 };
                command.arg(format!("--test-threads={}", threads.min(others.len() + 1)));
                if let Some(seed) = order.shuffle {
                    command
                        .env("RUSTC_BOOTSTRAP", "1")
                        .args(["-Zunstable-options", &format!("--shuffle-seed={seed}")]);
                }
                (command, order.others.into_iter().map(|at| others[at].clone()).collect())
            }
            _ => (binaries.direct.command(binary, test, &[], conditions.slot)?, Vec::new()),
        };
        let shared =
            instrumented.map(|it| it.attach(&mut command, case.line_pauses())).transpose()?;
        let (lines, program) = (instrumented.zip(shared), binary.file_name().unwrap_or_default());
        let library = conditions.traced.then(|| binaries.library.path().ok()).flatten();
        let instructions = instructions(case, program, others.len(), conditions);
        let probe = apply(&mut command, case, library, &instructions)?;
        Ok(Self {
            binaries,
            test,
            case,
            conditions,
            command: Mutex::new(Some(command)),
            probe,
            lines,
            others,
        })
    }

    fn await_pause(&self, ended: impl Fn() -> bool) {
        let Some(probe) = self.probe.as_ref().filter(|_| !self.case.stalls.is_empty()) else {
            return;
        };
        while !probe.has_paused() && !ended() {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn run(&self) -> Result<Execution> {
        let command = self.command.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (called_off, still) = (OnceLock::new(), Mutex::new(None));
        let stop = || {
            let unwanted = (self.conditions.called_off)();
            (unwanted && self.may_be_killed(called_off.get_or_init(Instant::now).elapsed()))
                || self.is_deadlocked(&mut still.lock().unwrap_or_else(PoisonError::into_inner))
        };
        let mut output = Vec::new();
        let job =
            Job::new(command.expect("a process runs once")).merged().outlasts_first_interrupt();
        let job = job.ends_daemons(self.binaries.has_run_before(self.test));
        let job = job.timeout(Some(self.conditions.limit)).cancel(&stop).watch(|_, bytes| {
            if self.binaries.shows_output {
                console::print(String::from_utf8_lossy(bytes));
            }
            output.extend_from_slice(bytes);
            if output.len() > KEPT_OUTPUT_BYTES {
                output.drain(KEPT_OUTPUT_BYTES / 4..KEPT_OUTPUT_BYTES / 2);
            }
        });
        let finished = job.run()?;
        let finished = Finished { stdout: output, ..finished };

        let dir = &self.binaries.direct.launch(self.test)?.dir;
        let mut run = Execution {
            case: self.case.clone(),
            outcome: Outcome::Skip,
            failure: None,
            duration: finished.duration,
            trace: self.probe.as_ref().and_then(|probe| probe.trace(dir)),
            unfinished: Vec::new(),
            changers: Vec::new(),
            reached: match &self.lines {
                Some((program, shared)) if self.conditions.locate => program.reached(shared)?,
                _ => Vec::new(),
            },
        };
        // Calling a run off ends its pauses and may end the process, so its result means nothing.
        // Without the library we could only wait, and what was waited for is worth keeping.
        let untouched =
            run.trace.is_none() && !self.others.is_empty() && finished.ending == Ending::Exited;
        let spoilt =
            (called_off.get().is_some() && !untouched) || finished.ending == Ending::Interrupted;
        if !self.others.is_empty() {
            self.read_shared(&finished, spoilt, &mut run);
        } else if !spoilt {
            run.failure = self.failure(&finished)?;
            run.outcome = if run.failure.is_some() { Outcome::Fail } else { Outcome::Pass };
        }
        run.failure.as_mut().map(add_last_words);
        Ok(run)
    }

    /// Whether a run that was called off `waited` ago can be ended now. One that may be in the middle
    /// of changing a user's file goes on until it ends or hangs.
    fn may_be_killed(&self, waited: Duration) -> bool {
        let Some(probe) = &self.probe else { return self.conditions.grace.is_zero() };
        let root = &self.binaries.direct.root;
        probe.wind_down()
            || (waited >= self.conditions.grace
                && probe.trace(root).is_some_and(|trace| trace.changes_only_temporary_files(root)))
    }

    fn is_deadlocked(&self, still: &mut Option<(u64, Instant)>) -> bool {
        let now = self.probe.as_ref().and_then(Probe::standstill);
        *still = now
            .map(|now| still.filter(|(before, _)| *before == now).unwrap_or((now, Instant::now())));
        still.is_some_and(|(_, since)| since.elapsed() > self.conditions.patience)
    }

    /// For a process that holds the test alone.
    fn failure(&self, finished: &Finished) -> Result<Option<Failure>, Problem> {
        if finished.success() {
            // A binary that was rebuilt under us may have lost the test.
            if memchr::memmem::find(&finished.stdout, b"\nrunning 0 tests\n") == Some(0) {
                return Err(Problem::cannot_start(format!(
                    "the binary of `{}` no longer runs it",
                    self.test
                )));
            }
            return Ok(None);
        }
        let by_settings = self.binaries.direct.timeout(self.test) == Some(self.conditions.limit);
        if finished.ending == Ending::TimedOut
            && by_settings
            && self.binaries.direct.timeout_passes(self.test)
        {
            return Ok(None);
        }
        Ok(Some(self.abrupt_failure(finished)))
    }

    fn abrupt_failure(&self, finished: &Finished) -> Failure {
        let ended = format!("the process ended with {}", process::describe(finished.status));
        let (kind, fallback) = match finished.ending {
            Ending::TimedOut => (
                FailureKind::Timeout,
                format!("it hung, and was ended after {}", text::duration(self.conditions.limit)),
            ),
            Ending::Cancelled => {
                (FailureKind::Timeout, "it hung, with every thread waiting for another".into())
            }
            _ if process::signal_of(finished.status).is_some() => (FailureKind::Crash, ended),
            _ => (FailureKind::Assertion, ended),
        };
        let output = finished.stdout_text();
        // A test often hangs because it has panicked, and waits for threads that nobody stops.
        match Failure::from_rust_output(FailureKind::Assertion, &output, "") {
            panic if kind == FailureKind::Timeout && panic.location.is_some() => {
                Failure { kind, message: format!("{}\nthen {fallback}", panic.message), ..panic }
            }
            _ => Failure::from_rust_output(kind, &output, &fallback),
        }
    }

    fn read_shared(&self, finished: &Finished, spoilt: bool, run: &mut Execution) {
        let results =
            formats::read(&finished.stdout[..], Some(Format::CargoTest)).unwrap_or_default();
        // The reader blames a crash on whichever tests were running; we only go by their verdicts.
        let cut_short = |failure: &Failure| failure.kind != FailureKind::Assertion;
        let ended =
            results.tests.iter().filter(|result| result.ran() && !result.failures().any(cut_short));
        let ended: foldhash::HashMap<_, _> =
            ended.map(|result| (&result.id.name, result)).collect();
        run.unfinished =
            self.others.iter().filter(|other| !ended.contains_key(&other.name)).cloned().collect();
        let threads = run.trace.iter().flat_map(|trace| &trace.threads);
        let changing = threads.filter(|thread| thread.calls[Call::Change as usize] > 0);
        // The harness starts a thread for each test, in turn.
        let test_of = |id| self.others.get(usize::from(*lineage(id).first()?).checked_sub(1)?);
        run.changers = changing.filter_map(|thread| test_of(thread.id)).cloned().collect();
        run.failure = match ended.get(&self.test.name) {
            _ if spoilt => return,
            Some(result) => result.failure().cloned(),
            None if run.unfinished.is_empty() && !finished.success() => {
                Some(self.abrupt_failure(finished))
            }
            None => return,
        };
        run.outcome = if run.failure.is_some() { Outcome::Fail } else { Outcome::Pass };
    }
}

/// A panic with no message of its own mostly follows a line that says what went wrong.
fn add_last_words(failure: &mut Failure) {
    let lines: Vec<_> = failure.output.lines().filter(|line| !line.trim().is_empty()).collect();
    let said = lines.windows(3).rfind(|three| three[2] == failure.message).map(|three| three[0]);
    let is_own = |line: &&str| !line.starts_with("running ") && !line.starts_with("---- ");
    if let Some(line) = said.filter(is_own).filter(|_| failure.message == "explicit panic") {
        failure.message = format!("{}, after: {}", failure.message, text::clip(line, 200));
    }
}
