//! `stress`: provokes tests until each has a failure that can be replayed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Common, Context, select};
use crate::judge::STORED_MESSAGE_BYTES;
use crate::model::finding::{Finding, Lever};
use crate::model::trial::Trial;
use crate::model::{History, Outcome, PinMode, Problem, TestId, text};
use crate::process::interrupt;
use crate::provoke::{self, Budget, Lab, Options, REPLAY_RUNS, Until, parse_time};
use crate::report::trial::Trials;
use crate::runner::Selection;
use crate::workspace::markers::Functions;

const TIME_PER_TEST: Duration = Duration::from_secs(10);
const LONGEST_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Default, clap::Args)]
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
    /// A run that takes longer has hung [default: nextest's setting, or by the test's usual time]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
    /// Run the case of a replay command again; a number seeds the search instead
    #[arg(long, value_name = "S")]
    pub seed: Option<String>,
    /// Only these levers
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub lever: Vec<Lever>,
    /// The only other tests that may run, as a nextest filterset
    #[arg(long, value_name = "FILTERSET")]
    pub with: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

pub fn execute(args: &Args, common: &Common) -> Result<Trials> {
    let (context, mut lab) = open(&args.selection, args.with.as_deref(), common)?;
    lab.timeout = args.timeout;
    let history = context.history();
    let tests = if !args.names.is_empty() {
        named(&args.names, &lab, &history)?
    } else if args.quarantined {
        let standings = context.judge(&history).standings().into_iter();
        let kept = standings
            .filter(|standing| standing.quarantine.is_some_and(|mode| mode != PinMode::Never));
        let kept: Vec<_> = kept.map(|standing| standing.test).collect();
        lab.selected().filter(|test| kept.contains(test)).cloned().collect()
    } else if args.all || !args.selection.filterset.is_empty() {
        unskipped(&context, lab.selected())
    } else {
        marked(&context, &lab)?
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
                |test| provoke::replay(&lab, test, seed, budget, Until::Failure).map(with_control);
            tests.iter().map(replay).collect::<Result<_>>()?
        }
        None => {
            let usual = TIME_PER_TEST.saturating_mul(tests.len() as u32).min(LONGEST_TIME);
            let budget = Budget::new(args.time.or(args.runs.is_none().then_some(usual)), args.runs);
            let options =
                Options { levers: args.lever.clone(), seed: number, ..Options::default() };
            provoke::stress(&lab, &tests, &options, budget)?
        }
    };
    let elapsed = started.elapsed();
    for trial in trials.iter_mut().filter(|trial| trial.failure.is_some()) {
        compare(trial, &history);
        // A replay finds nothing new, and would replace the measured rate with one of a single run.
        if let Some(found) = trial.reproduction().filter(|_| case.is_none()) {
            context.note(&trial.test, Finding::Provoked(found.clone()));
        }
    }
    let mut trials = Trials::new(trials, elapsed, interrupt::requested());
    trials.total = Some(lab.started.elapsed());
    Ok(trials)
}

/// A test that passed plainly just before its case failed is flaky, not broken.
fn with_control(mut trial: Trial) -> Trial {
    let provoked =
        trial.provoked.as_ref().filter(|provoked| provoked.runs() > 0 && trial.failure.is_some());
    let passes = provoked.map_or(0, |provoked| provoked.control.passes);
    trial.outcomes.splice(..0, (0..passes).map(|_| Outcome::Pass));
    trial
}

/// Builds the tests for experiments. A test that is pinned to be skipped is nobody's company.
pub(super) fn open(
    selection: &Selection,
    with: Option<&str>,
    common: &Common,
) -> Result<(Context, Lab)> {
    let (workspace, mut lab) = Lab::open(selection, common.manifest_path.as_deref(), with)?;
    let context = Context::of(workspace, common)?;
    lab.exclude(|test| context.pins.mode(test) == Some(PinMode::Skip));
    Ok((context, lab))
}

/// Tells in a trial's reproduction whether ordinary runs have failed in the same way, and clips its
/// message for storage.
pub(super) fn compare(trial: &mut Trial, history: &History) {
    let found = trial.provoked.as_mut().and_then(|provoked| provoked.reproduction.as_mut());
    let Some((found, failure)) = found.zip(trial.failure.as_ref()) else { return };
    let (sightings, signature) = (history.sightings(&trial.test), failure.signature());
    let natural: Vec<_> = sightings.iter().filter_map(|sighting| sighting.exception).collect();
    // One assertion fails with different values from run to run.
    let same_place = |seen: &Option<_>| seen.is_some() && *seen == failure.location;
    let alike =
        natural.iter().any(|seen| seen.signature == signature || same_place(&seen.location));
    found.matches_history = (!natural.is_empty()).then_some(alike);
    found.message = text::clip(&found.message, STORED_MESSAGE_BYTES).into_owned();
}

/// The built test that `name` means. Where it fits several, the filters or history may settle it.
pub(super) fn resolve(name: &str, lab: &Lab, history: &History) -> Result<TestId, Problem> {
    select::one_of(name, lab.tests()).or_else(|problem| {
        let only = |found: Result<Option<TestId>, Problem>| found.ok().flatten();
        let known = lab.tests().filter(|test| history.names.contains(*test));
        only(select::among(name, lab.selected()))
            .or_else(|| only(select::among(name, known)))
            .ok_or(problem)
    })
}

pub(super) fn named(
    names: &[String],
    lab: &Lab,
    history: &History,
) -> Result<Vec<TestId>, Problem> {
    let tests = names.iter().map(|name| resolve(name, lab, history));
    Ok(Vec::from_iter(tests.collect::<Result<BTreeSet<_>, _>>()?))
}

pub(super) fn unskipped<'a>(
    context: &Context,
    tests: impl Iterator<Item = &'a TestId>,
) -> Vec<TestId> {
    tests.filter(|test| context.pins.mode(test) != Some(PinMode::Skip)).cloned().collect()
}

pub(super) fn none_selected() -> Problem {
    Problem::usage("no test is selected")
        .help("check the filters, and add --workspace if the tests are in other packages")
}

fn marked(context: &Context, lab: &Lab) -> Result<Vec<TestId>, Problem> {
    let mut suites = BTreeMap::new();
    let marked = lab.selected().filter(|test| {
        let read = || Functions::of_suite(&context.workspace, &test.suite);
        suites.entry(&test.suite).or_insert_with(read).is_marked(&test.name)
    });
    Some(unskipped(context, marked)).filter(|tests| !tests.is_empty()).ok_or_else(|| {
        Problem::usage("no test is marked `// TIMING:`")
            .help("put that comment on the tests that depend on timing, name a test, or pass --quarantined or --all")
    })
}
