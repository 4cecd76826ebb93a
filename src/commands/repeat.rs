//! `repeat`: runs tests many times, plainly, and counts how often each fails.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::experiment::{self, TestOptions};
use super::{Common, Context, gate, judging};
use crate::judge;
use crate::model::trial::Trial;
use crate::model::{Problem, RunInfo, RunKind, Verdict};
use crate::process::{console, interrupt};
use crate::provoke::{self, Budget, Case, Executor, TestBinaries, Until, parse_time};
use crate::report::style;
use crate::report::trial::Trials;
use crate::runner::Selection;
use crate::workspace::Snapshot;

const RUNS: u64 = 100;
const COMMAND_RUNS: u64 = 10;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky repeat adds_item --runs 500\n  \
    cargo flaky repeat --command \"pytest -v tests/\" --runs 20")]
pub struct Args {
    /// Each by its id, its name or a part of it [default: all that are selected]
    #[arg(value_name = "TEST")]
    pub names: Vec<String>,
    /// How many runs of each [default: 100, or 10 of a command; with --time, as many as fit]
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// Stop after this long in all, such as 30s
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    /// A run that takes longer has hung [default: nextest's setting, or 2m; 10m for a command]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
    /// Repeat this test command instead. There is no shell; quotes keep words whole
    #[arg(long, value_name = "CMD", conflicts_with_all = ["names", "filterset", "package"])]
    pub command: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

pub fn execute(args: &Args, common: &Common) -> Result<Trials> {
    match &args.command {
        Some(line) => repeat_command(line, args, common),
        None => repeat_tests(args, common),
    }
}

impl Args {
    fn runs(&self, usual: u64) -> Option<u64> {
        self.runs.or(self.time.is_none().then_some(usual))
    }
}

fn repeat_tests(args: &Args, common: &Common) -> Result<Trials> {
    let test_options =
        TestOptions { timeout: args.timeout, with: None, selection: args.selection.clone() };
    let (context, binaries) = test_options.open(common)?;
    let tests = match &args.names[..] {
        [] => experiment::unskipped(&context, binaries.selected_tests().iter()),
        names => experiment::named(names, &context, &binaries, &context.history())?,
    };
    if tests.is_empty() {
        return Err(experiment::none_selected().into());
    }
    let before = context.snapshot(&[]);
    let (started, all) = (Instant::now(), Budget::new(args.time, args.runs(RUNS)));
    let mut trials = Vec::new();
    for (test, done) in tests.iter().zip(0..) {
        let budget = all.share(tests.len() - done);
        trials.push(match interrupt::requested() {
            true => Trial::new(test.clone()),
            false => provoke::repeat(&binaries, test, &Case::default(), budget, Until::Spent)?,
        });
    }
    let elapsed = started.elapsed();
    record(&context, &trials, before.as_ref(), Some((&binaries, &args.selection)), false);
    Ok(Trials::new(trials, elapsed, interrupt::requested()))
}

fn repeat_command(line: &str, args: &Args, common: &Common) -> Result<Trials> {
    let words = crate::process::split(line)?;
    if let Some(word) =
        words.iter().find(|word| ["|", "||", "&&", ";", ">", ">>", "2>&1"].contains(&word.as_str()))
    {
        console::warn(format_args!("there is no shell, so `{word}` is passed on as an argument"));
    }
    let context = Context::open(common)?;
    let before = context.snapshot(&[]);
    let (started, budget) = (Instant::now(), Budget::new(args.time, args.runs(COMMAND_RUNS)));
    let limit = args.timeout.unwrap_or(COMMAND_TIMEOUT);
    let repeated = provoke::repeat_command(&words, budget, limit, |results| {
        gate::identify(results, &context.workspace)
    })?;
    if repeated.trials.is_empty() && repeated.broken_runs == 0 {
        return Err(Problem::interrupted().into());
    }
    let elapsed = started.elapsed();
    if !repeated.nameless {
        record(&context, &repeated.trials, before.as_ref(), None, repeated.broken_runs > 0);
    }
    let mut trials = Trials::new(repeated.trials, elapsed, interrupt::requested());
    trials.broken = repeated.first_break.map(|first| (repeated.broken_runs, first));
    Ok(trials)
}

fn record(
    context: &Context,
    trials: &[Trial],
    before: Option<&Snapshot>,
    built: Option<(&TestBinaries, &Selection)>,
    incomplete: bool,
) {
    if !context.records() {
        return;
    }
    let flaky = trials.iter().filter(|trial| judge::repeat::verdict(trial) == Verdict::Flaky);
    let changed = judging::changed_files(context, before, &[], flaky.map(|trial| &trial.test));
    for (test, file) in BTreeMap::from_iter(&changed) {
        let (test, file) = (style::test(test), style::inert(file));
        console::warn(format_args!(
            "{file} changed between the runs, so they do not put {test} in quarantine"
        ));
    }
    let build = built.and_then(|(binaries, _)| binaries.direct.fingerprint);
    let mut code = before.map(|files| files.code(&context.workspace, build)).unwrap_or_default();
    code.flags.extend(built.into_iter().flat_map(|(_, selection)| selection.code_flags()));
    let info = RunInfo { incomplete, ..context.run_info(RunKind::Repeat, code) };
    // Only telling an outage from known flakes needs history.
    let has_failure = trials.iter().any(|trial| trial.failure.is_some());
    let history = if has_failure { context.history() } else { Default::default() };
    let run = context.judge(&history).repeated(trials, info, &changed);
    if !run.tests.is_empty() {
        context.record(run);
    }
}
