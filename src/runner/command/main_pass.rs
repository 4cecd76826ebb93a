//! The first run of the user's command, with its live output.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use camino::Utf8PathBuf;

use super::known::{Kind, Notes, Part};
use super::rerunner::Way;
use super::{Known, Rerunner, Scratch, Sharing, Template, check_exit, command_of, exit_code};
use crate::model::{Results, TestId, TestResult};
use crate::process::{self, Finished, Job, Stream, interrupt};
use crate::runner::output::show;
use crate::runner::{Plan, Rerun, Runner};
use crate::workspace::Identifier;

/// A run this short is repeated whole to see a test in its company, and of a longer one its suite.
const SHORT_RUN: Duration = Duration::from_secs(60);
/// pytest's exit code when it has found no test.
const NO_TESTS: i32 = 5;

/// A finished run of a command that we left as it is.
pub struct PlainRun {
    pub exit_code: i32,
    /// The file that holds its standard output, if that was asked for.
    pub printed: Option<Utf8PathBuf>,
    _scratch: Scratch,
}

impl PlainRun {
    pub fn of(words: &[String], stdout: Stream, keeps_stdout: bool) -> Result<Self> {
        let (job, scratch) = (Job::new(command_of(words)?).foreground(), Scratch::new()?);
        let finished = match keeps_stdout {
            true => keep_stdout(job, &scratch, |bytes| show(bytes, Some(stdout)))?,
            false => job.show_stdout(stdout).run()?,
        };
        interrupt::check()?;
        let printed = keeps_stdout.then(|| scratch.results());
        Ok(Self { exit_code: exit_code(finished.status), printed, _scratch: scratch })
    }
}

/// go, pytest, Jest or Vitest.
pub struct KnownRunner<'a> {
    known: Known,
    /// What makes the retries, if the command itself does not.
    rerun: Option<Template>,
    identifier: &'a Identifier<'a>,
    /// Made by the main pass.
    rerunner: Option<Rerunner<'a>>,
}

impl<'a> KnownRunner<'a> {
    pub fn new(known: Known, rerun: Option<Template>, identifier: &'a Identifier<'a>) -> Self {
        Self { known, rerun, identifier, rerunner: None }
    }

    fn main_pass(&self, plan: &Plan) -> Result<(Results, Notes)> {
        let (known, stdout, scratch) = (&self.known, plan.stdout, Scratch::new()?);
        let job = Job::new(known.command(Part::All, &scratch)?).foreground();
        let (mut go_output, mut said) = (known.go_output(), Vec::new());
        let finished = match &mut go_output {
            Some(output) => {
                keep_stdout(job, &scratch, |bytes| show(&output.feed(bytes), Some(stdout)))?
            }
            None if known.kind == Kind::Jest => {
                job.show_stdout(stdout).tee_stderr(&mut said).run()?
            }
            None => job.show_stdout(stdout).run()?,
        };
        interrupt::check()?;
        known.hand_over(&scratch)?.inspect(|report| show(report, Some(stdout)));

        let (mut results, mut notes) = known.read(&scratch).unwrap_or_else(|_| {
            let status = process::describe(finished.status);
            let why =
                format!("the runner ended with {status} and gave no results; see its own output");
            (Results { incomplete: Some(why), ..Results::default() }, Notes::default())
        });
        known.check_messages(&said, &mut results);
        self.identifier.identify(&mut results, None);
        if (known.kind, exit_code(finished.status), results.tests.len())
            != (Kind::Pytest, NO_TESTS, 0)
        {
            check_exit(&mut results, finished.status);
        }
        notes.cached = go_output.map(|output| output.cached).unwrap_or_default();
        Ok((results, notes))
    }
}

impl Runner for KnownRunner<'_> {
    fn run(&mut self, plan: &Plan) -> Result<Results> {
        let started = Instant::now();
        self.known.skipped = plan.skipped.iter().map(|it| self.identifier.for_runner(it)).collect();
        let way = self.rerun.clone().map_or_else(|| Way::Known(self.known.clone()), Way::Template);
        let (results, notes) = self.main_pass(plan)?;
        let is_whole = started.elapsed() < SHORT_RUN && results.incomplete.is_none();
        let sharing = match &way {
            Way::Template(template) => template.sharing(),
            Way::Known(_) if is_whole => notes.sharing.or(Some(Sharing::Run)),
            Way::Known(_) => notes.sharing.or(Some(Sharing::Suite)),
        };
        let ran = results.tests.iter().filter(|test| !notes.cached.contains(&*test.id.suite));
        let rerunner = Rerunner::of(way, sharing, ran, self.identifier);
        self.rerunner = Some(rerunner.keeping(notes.reports));
        Ok(results)
    }
}

impl Rerun for KnownRunner<'_> {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        self.rerunner.as_ref().map_or(Ok(Vec::new()), |it| it.alone(tests))
    }

    fn company_of(&self, test: &TestId, reach: Duration) -> Vec<TestId> {
        self.rerunner.as_ref().map_or(Vec::new(), |it| it.company_of(test, reach))
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.rerunner.as_ref().map_or(Ok(Vec::new()), |it| it.together(company))
    }

    fn changes_options_alone(&self) -> bool {
        self.rerun.is_none()
    }
}

/// Runs `job` with its standard output going to `watch`, and to the results in `scratch`.
fn keep_stdout(job: Job, scratch: &Scratch, mut watch: impl FnMut(&[u8])) -> Result<Finished> {
    let (mut file, mut written) = (fs_err::File::create(scratch.results())?, Ok(()));
    let keep = |_, bytes: &[u8]| {
        if written.is_ok() {
            written = file.write_all(bytes);
        }
        watch(bytes);
    };
    let finished = job.watch(keep).run()?;
    Ok(written.map(|()| finished)?)
}
