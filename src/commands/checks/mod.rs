//! Making the runs that the judge asks for after the retries. Nothing is provoked: each is one that
//! the user's own runner could have made.

mod base;
mod elsewhere;
mod fresh;

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashMap;

pub use self::base::BaseFinder;
pub use self::elsewhere::Recipe;

use self::base::Bases;
use self::fresh::FreshStart;
use super::Context;
use crate::judge::checks::{Answer, CheckInputs, Checked, Scope, Step};
use crate::judge::{Facts, Judge};
use crate::model::{
    Attempt, Failure, FailureKind, Problem, Results, RunInfo, TestId, TestResult, text,
};
use crate::process::{Limits, ProgressLine, console, interrupt};
use crate::provoke::parse_time;
use crate::report::style;
use crate::runner::Rerun;
use crate::workspace::Snapshot;

const VET_TIME: Duration = Duration::from_secs(30);
/// A run has hung when it has taken the time for repeats, and this many times that of the main pass.
const HUNG: u32 = 3;
/// A build elsewhere may take this many times the time for repeats.
const BUILD_TIME: u32 = 10;

#[derive(Debug, Default, clap::Args)]
#[group(id = "vetting")]
pub struct Options {
    /// Also repeat new tests and edited flaky ones, as in a pull request
    #[arg(long, overrides_with = "no_vet")]
    vet: bool,
    /// Do not ask whether this change made a flaky test worse
    #[arg(long, overrides_with = "vet")]
    no_vet: bool,
    /// The most time for repeats; comparing with the base may take four times as long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    vet_time: Option<Duration>,
    /// The commit to compare the change with [default: where it parts from the default branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
}

impl Options {
    pub fn scope(&self, context: &Context) -> Scope {
        let pull_request = context.ci.as_ref().is_some_and(|ci| ci.pull_request);
        match (self.no_vet, self.vet || pull_request) {
            (true, _) => Scope::None,
            (_, true) => Scope::PullRequest,
            _ => Scope::Flaked,
        }
    }

    /// A mistyped base must show before the one run that needs it. A shallow clone may fetch it.
    pub fn check_base(&self, context: &Context) -> Result<(), Problem> {
        match (&self.base, &context.workspace.repo) {
            (Some(_), None) => Err(Problem::usage("--base needs a git repository")),
            (Some(base), Some(repo)) if !repo.is_shallow() => repo.require(base).map(drop),
            _ => Ok(()),
        }
    }
}

/// Where the tests come from, and so how they can be run in another folder.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// We built them, and can do so again.
    Built(Recipe<'a>),
    /// A command that finds them from the folder in which it is started.
    Command,
    /// Binaries that were built elsewhere, which stay tied to one folder.
    Fixed,
}

/// What the checks of one run need.
pub struct Checking<'a> {
    pub context: &'a Context,
    pub options: &'a Options,
    pub scope: Scope,
    pub runner: &'a dyn Rerun,
    pub origin: Origin<'a>,
    /// The files as they were before the main pass, and when that began.
    pub before: Option<&'a Snapshot>,
    pub started: SystemTime,
    /// How long the main pass and its retries took.
    pub took: Duration,
    /// The result files of this run.
    pub outputs: &'a [Utf8PathBuf],
}

impl Checking<'_> {
    pub fn check(
        &self,
        judge: Judge,
        results: &Results,
        info: &RunInfo,
        facts: &Facts,
    ) -> Result<HashMap<TestId, Checked>> {
        let bases = Bases::new(self);
        let company_of = |test: &TestId, reach| {
            let company = self.runner.company_of(test, reach);
            if company.len() > 1 || self.runner.changes_options_alone() {
                company
            } else {
                Vec::new()
            }
        };
        let inputs = CheckInputs {
            scope: self.scope,
            time: self.time(),
            change: &bases,
            company_of: &company_of,
        };
        let mut checks = judge.checks(results, info, facts, &inputs);
        let Some(mut step) = checks.next_step() else { return Ok(checks.conclude()) };
        let mut fresh = FreshStart::new(self);
        match &checks.vetting()[..] {
            [] => {
                console::progress("Checking", "that no retry had it easier than the first attempt")
            }
            tests => console::progress(
                "Repeating",
                format_args!("{}, to see whether this change is to blame", style::tests(tests)),
            ),
        }
        let _progress = ProgressLine::new("Checking", None);
        let (begun, mut runs) = (Instant::now(), 0);
        loop {
            let started = Instant::now();
            let building = bases.building() + fresh.building();
            let answer =
                match &step {
                    Step::Alone(tests) => {
                        Answer::Ran(self.bounded(tests, || self.runner.alone(tests))?)
                    }
                    Step::Together(company) => {
                        Answer::Ran(self.bounded(company, || self.runner.together(company))?)
                    }
                    Step::Fresh { test, company, may_move } => {
                        Answer::Fresh(fresh.run(test, company, *may_move)?)
                    }
                    Step::Turn { test, company, base_first, sound_at } => Answer::Turn(
                        bases.turn(test, company, *base_first, sound_at.as_deref(), results)?,
                    ),
                };
            interrupt::check()?;
            let built = bases.building() + fresh.building() - building;
            runs += answer.runs();
            checks.learn(&step, answer, started.elapsed().saturating_sub(built));
            let Some(next) = checks.next_step() else { break };
            step = next;
        }
        let (runs, took) = (text::count(runs, "more run"), text::duration(begun.elapsed()));
        console::progress("Checked", format_args!("with {runs} in {took}"));
        Ok(checks.conclude())
    }

    fn time(&self) -> Duration {
        self.options.vet_time.unwrap_or(VET_TIME)
    }

    /// One run of `company`, which may be a single test.
    fn run_once(&self, runner: &dyn Rerun, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.bounded(company, || match company.len() {
            1 => runner.alone(company),
            _ => runner.together(company),
        })
    }

    /// Stops a run of `tests` that hangs. The first of them without a result has then failed.
    fn bounded(
        &self,
        tests: &[TestId],
        run: impl FnOnce() -> Result<Vec<TestResult>>,
    ) -> Result<Vec<TestResult>> {
        let limit = self.time().max(VET_TIME).saturating_add(self.took.saturating_mul(HUNG));
        let (results, timed_out) = Limits { timeout: Some(limit), ends_daemons: true }.apply(run);
        let mut results = if timed_out { results.unwrap_or_default() } else { results? };
        let is_missing = |test: &&TestId| !results.iter().any(|it| it.id == **test && it.ran());
        if let Some(hung) = tests.iter().filter(|_| timed_out).find(is_missing) {
            let message = format!("it hung, and was stopped after {}", text::duration(limit));
            let failure = Failure::new(FailureKind::Timeout, &message, None, "");
            results.push(TestResult::new(hung.clone(), Attempt::fail(failure, Some(limit))));
        }
        Ok(results)
    }
}
