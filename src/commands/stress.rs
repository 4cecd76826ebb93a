//! `stress`: provokes tests until each has a failure that can be replayed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::experiment::{Others, TestOptions, compare, named, none_selected, unskipped};
use super::{Common, Context};
use crate::judge::stress::{REPLAY_RUNS, replayed};
use crate::model::finding::{Finding, Lever};
use crate::model::{History, Problem, TestId};
use crate::process::{console, interrupt};
use crate::provoke::{self, Budget, Executor, Options, Until, parse_time};
use crate::report::style;
use crate::report::trial::Trials;
use crate::workspace::markers::Functions;

const TIME_PER_TEST: Duration = Duration::from_secs(10);
const LONGEST_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(
    // cargo's `--all` means `--workspace`; here it means every test.
    mut_arg("workspace", |arg| arg.alias(None)),
    after_help = "Examples:\n  cargo flaky stress\n  cargo flaky stress adds_item --time 30s\n  \
        cargo flaky stress --all --lever stall,clock"
)]
pub struct Args {
    /// Each by its id, its name or a part of it [default: those marked `// TIMING:`]
    #[arg(value_name = "TEST")]
    pub names: Vec<String>,
    /// The tests that are in quarantine
    #[arg(long, conflicts_with_all = ["names", "all"])]
    pub quarantined: bool,
    /// Every test
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
    /// At most this many runs of each, besides those that confirm a failure
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// At most this long in all, after the build [default: 10s for each test, up to 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    /// Run the case of a replay command again; a number seeds the search instead
    #[arg(long, value_name = "S")]
    pub seed: Option<String>,
    /// Only these kinds of change
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub lever: Vec<Lever>,
    /// Show the tests' output as it comes, and make one run at a time
    #[arg(long, alias = "nocapture")]
    no_capture: bool,
    #[command(flatten)]
    pub others: Others,
    #[command(flatten)]
    pub test_options: TestOptions,
}

pub fn execute(args: &Args, common: &Common) -> Result<Trials> {
    let (context, executor) = args.others.open(&args.test_options, common, args.no_capture)?;
    let executor = &*executor;
    let history = super::view::history(&context);
    let tests = if !args.names.is_empty() {
        named(&args.names, &context, executor, &history)?
    } else if args.quarantined {
        quarantined(&context, &history, executor)
    } else if args.all
        || !args.others.flags().is_empty()
        || !args.test_options.selection.filterset.is_empty()
    {
        unskipped(&context, executor.selected_tests().iter())
    } else {
        marked(&context, executor)?
    };
    // An empty quarantine is good news, but a filter that matches nothing is a mistake.
    if tests.is_empty() && !args.quarantined {
        return Err(none_selected().into());
    }

    let started = Instant::now();
    let number = args.seed.as_ref().and_then(|seed| seed.parse().ok());
    let case = args.seed.as_ref().filter(|_| number.is_none());
    let mut trials = match case {
        Some(seed) => {
            let budget =
                Budget::new(args.time, args.runs.or(args.time.is_none().then_some(REPLAY_RUNS)));
            let replay =
                |test| provoke::replay(executor, test, seed, budget, Until::Failure).map(replayed);
            tests.iter().map(replay).collect::<Result<_>>()?
        }
        None => {
            let usual = TIME_PER_TEST.saturating_mul(tests.len() as u32).min(LONGEST_TIME);
            let budget = Budget::new(args.time.or(args.runs.is_none().then_some(usual)), args.runs);
            let judge = context.judge(&history);
            let natural = tests.iter().flat_map(|test| judge.flakes(test)).collect();
            let options =
                Options { levers: args.lever.clone(), seed: number, natural, ..Options::default() };
            provoke::stress(executor, &tests, &options, budget.besides_builds())?
        }
    };
    let elapsed = started.elapsed();
    for trial in trials.iter_mut().filter(|trial| trial.failure.is_some()) {
        compare(trial, &context, executor, &history);
        // A replay finds nothing new, and would replace the measured rate with one of a single run.
        if let Some(found) = trial.reproduction().filter(|_| case.is_none()) {
            context.note(&trial.test, Finding::Provoked(found.clone()));
        }
    }
    let mut trials = Trials::new(trials, elapsed, interrupt::requested());
    trials.is_replay = case.is_some();
    trials.flags = [args.others.flags(), common.hint_flags(&args.test_options.selection)].concat();
    trials.total = Some(executor.elapsed());
    Ok(trials)
}

fn quarantined(context: &Context, history: &History, executor: &dyn Executor) -> Vec<TestId> {
    let kept = context.judge(history).in_quarantine();
    if kept.is_empty() {
        console::progress("Idle", "no test is in quarantine");
    }
    let all = executor.all_tests();
    for test in kept.iter().filter(|test| all.binary_search(test).is_err()) {
        console::warn(format_args!(
            "{} is in quarantine, but not among the tests that were built",
            style::test(test)
        ));
    }
    executor.selected_tests().into_iter().filter(|test| kept.contains(test)).collect()
}

fn marked(context: &Context, executor: &dyn Executor) -> Result<Vec<TestId>, Problem> {
    let mut suites = BTreeMap::new();
    let selected = executor.selected_tests();
    let marked = selected.iter().filter(|test| {
        let read = || Functions::of_suite(&context.workspace, &test.suite);
        suites.entry(&test.suite).or_insert_with(read).is_marked(&test.name)
    });
    Some(unskipped(context, marked)).filter(|tests| !tests.is_empty()).ok_or_else(|| {
        Problem::usage("no test is marked `// TIMING:`")
            .help("put that comment on the tests that depend on timing, name a test, or pass --workspace, --quarantined or --all")
    })
}
