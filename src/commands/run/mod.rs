//! `run`: runs the tests, retries, judges and records.
//!
//! `cargo` makes the main pass of Rust tests and `command` that of any other. Both end here.

mod cargo;
mod causes;
mod command;
mod result_files;

use std::time::Duration;

use anyhow::Result;
use camino::Utf8PathBuf;

use super::checks::{self, Checking};
use super::judging::{self, Options};
use super::{Common, Context};
use crate::judge::{Facts, Judge};
use crate::model::{Judgement, PinMode, Results, RunInfo, TestId};
use crate::process::{Stream, console, interrupt};
use crate::provoke::parse_time;
use crate::report::summary::Summary;
use crate::runner::{Plan, Selection};

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "cargo flaky run [OPTIONS] [RUNNER ARGS]... [-- TEST ARGS...]\n       \
        cargo flaky run [OPTIONS] --command <CMD>",
    after_help = "Without --command, any other argument goes to the runner.\n\n\
        Examples:\n  cargo flaky run\n  cargo flaky run --workspace -P ci --doc\n  \
        cargo flaky run --runner libtest -- --test-threads 4\n  \
        cargo flaky run --command 'go test -race ./...'\n  \
        cargo flaky run --command 'mvn test' --results target/surefire-reports"
)]
pub struct Args {
    /// Run this command in place of the Rust tests, with no shell. go test, pytest, Jest and Vitest
    /// need nothing else
    #[arg(long, value_name = "CMD", conflicts_with = "Selection")]
    command: Option<String>,
    /// The result files, folders or globs that any other command writes; `-` is what it prints
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "command")]
    results: Vec<Utf8PathBuf>,
    /// The command that retries its failed tests, with the placeholders of `gate --rerun`
    #[arg(long, value_name = "CMD", requires = "command")]
    rerun: Option<String>,
    /// Run the doctests too, as `cargo test` does
    #[arg(long, conflicts_with = "command")]
    doc: bool,
    /// Build the tests, and run none
    #[arg(long, conflicts_with = "command")]
    no_run: bool,
    /// After the verdict, find the cause of each new flake among the Rust tests
    #[arg(long, conflicts_with = "command", overrides_with = "diagnose")]
    diagnose: bool,
    /// At most this long for all of those diagnoses [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    diagnose_time: Option<Duration>,
    /// What it means if no test runs [default: fail]
    #[arg(long, value_name = "ACTION", env = "NEXTEST_NO_TESTS", hide_env = true)]
    no_tests: Option<NoTests>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    vetting: checks::Options,
    #[command(flatten)]
    selection: Selection,
    #[arg(last = true, hide = true)]
    runner_args: Vec<String>,
}

/// As nextest spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum NoTests {
    Pass,
    Warn,
    #[value(alias = "auto")]
    Fail,
}

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    match &args.command {
        Some(line) => command::execute(line, args, common),
        None => cargo::execute(args, common),
    }
}

/// Where the runner's standard output is shown.
fn stdout(common: &Common) -> Stream {
    if common.json { Stream::Err } else { Stream::Out }
}

fn plan(context: &Context, quarantined: Vec<TestId>) -> Plan {
    let skipped = context.pins.active().into_iter().filter(|pin| pin.mode == PinMode::Skip);
    let skipped = skipped.map(|pin| pin.test.clone()).collect();
    Plan { quarantined, skipped, stdout: stdout(&context.common) }
}

impl Args {
    fn allows_no_tests(&self) -> bool {
        matches!(self.no_tests, Some(NoTests::Pass | NoTests::Warn))
    }

    /// Holds a run in which no test ran to `--no-tests`.
    fn require_tests(&self, results: &mut Results, advice: &str) {
        if results.count_ran() == 0 && !self.allows_no_tests() {
            results.incomplete.get_or_insert(format!("no test ran; {advice}"));
        } else if results.count_ran() == 0 && self.no_tests == Some(NoTests::Warn) {
            console::warn("no test ran");
        }
    }

    /// Vets, judges and records. `facts` are those that depend on the runner.
    fn conclude(
        &self,
        checking: &Checking,
        judge: Judge,
        results: Results,
        info: RunInfo,
        facts: Facts,
    ) -> Result<Judgement> {
        let Checking { context, before, outputs, .. } = *checking;
        judging::warn_of_idle_pins(context, &results);
        let flaky = judging::failed_and_passed(&results);
        let facts = Facts {
            deny: self.options.deny,
            allows_no_tests: self.allows_no_tests(),
            changed_files: judging::changed_files(context, before, outputs, flaky),
            ..facts
        };
        let facts = Facts { checked: checking.check(judge, &results, &info, &facts)?, ..facts };
        interrupt::check()?;

        let (judgement, run) = judge.judge(results, info, &facts);
        if !run.tests.is_empty() {
            context.record(run);
        }
        Ok(judgement)
    }
}
