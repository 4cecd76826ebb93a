//! `verify`: checks that a flaky test is fixed, and if so releases it from quarantine.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::experiment::{self, Terms};
use super::{Common, Context, select};
use crate::model::finding::{Finding, Reproduction};
use crate::model::verification::{Conclusion, Stage, Verification};
use crate::model::{History, Mark, Problem, Record, Tally, TestId};
use crate::process::interrupt;
use crate::provoke::{self, Budget, Lab, Past, parse_time};
use crate::report::verify::Verified;
use crate::runner::{Selection, code_flags};

const NOT_FIXED: &str = "a test that does not run is not fixed, and it";
const TIME: Duration = Duration::from_secs(120);
/// A test may have several faults, each with its own reproduction.
const SAVED_CASES: usize = 3;
/// A longer pause could outlast the deadline of the real fix too, when it is replayed on that.
const LONGEST_SAVED_PAUSE: Duration = Duration::from_millis(700);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky verify adds_item\n  \
    cargo flaky verify adds_item --time 10m --with 'test(/^cart::/)'")]
pub struct Args {
    /// Its id, its name or a part of it
    #[arg(value_name = "TEST")]
    pub name: String,
    /// At most this long, after the build [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    #[command(flatten)]
    pub terms: Terms,
}

pub fn execute(args: &Args, common: &Common) -> Result<Verified> {
    let (context, lab) = args.terms.open(common)?;
    let history = context.history();
    let test = resolve(&args.name, &context, &lab, &history)?;
    let standing = context.judge(&history).standing(&test);
    let saved = reproductions(&history, &test);
    let natural = natural(&history, &test, &standing.record)
        .or_else(|| saved.iter().map(|saved| saved.control).find(|plain| plain.failures > 0));
    let lacking = lacking_flags(&context, &history, &test, &args.terms.selection).join(" ");
    let unrun = if !lacking.is_empty() {
        Some(format!("it has only failed in builds with `{lacking}`, so add that"))
    } else if lab.direct.listed(&test).is_none() {
        Some(format!(
            "{NOT_FIXED} is not among the tests that were built: it was deleted or renamed, or needs other flags"
        ))
    } else if !lab.direct.ordinary_tests(&args.terms.selection)?.contains(&test) {
        Some(format!(
            "{NOT_FIXED} is ignored, or the profile's filter leaves it out; to verify it all the same, \
            pass `--run-ignored all` or `--ignore-default-filter`",
        ))
    } else {
        None
    };

    let (started, time) = (Instant::now(), args.time.unwrap_or(TIME));
    let past = Past { saved, natural, flags: args.terms.selection.for_replay() };
    let mut found = match unrun {
        Some(_) => Verification::default(),
        None => provoke::verify(&lab, &test, &past, Budget::new(Some(time), None))?,
    };
    interrupt::check()?;
    let elapsed = started.elapsed();

    let fixed = found.conclusion() == Conclusion::Fixed;
    if fixed {
        context.note(&test, Finding::Verified);
    }
    let is_new = found.margin.is_none_or(|margin| margin.pause <= LONGEST_SAVED_PAUSE)
        && found
            .checks
            .last()
            .is_some_and(|check| matches!(check.stage, Stage::Margin | Stage::Search));
    if let Some(trial) = &mut found.failing {
        experiment::compare(trial, &history);
        if let Some(case) = trial.reproduction().filter(|_| is_new) {
            context.note(&test, Finding::Provoked(case.clone()));
        }
    }
    Ok(Verified {
        // Read back, since this invocation may only read history, or fail to write it.
        released: fixed
            && standing.record.flaky
            && !context.judge(&context.load(&context.store).0).record(&test).flaky,
        unchanged: fixed && is_unchanged(&context, &lab, &history, &test),
        standing,
        found,
        natural,
        unrun,
        time,
        elapsed,
    })
}

/// A name that history knows must not come to mean another test once its own is deleted.
fn resolve(name: &str, context: &Context, lab: &Lab, history: &History) -> Result<TestId, Problem> {
    let known = history.names.iter().chain(history.notes.iter().map(|note| &note.test));
    let cargo = context.workspace.require_cargo()?;
    let ours = known.filter(|test| cargo.is_binary_test(test));
    if let Ok(Some(test)) = select::among(name, lab.tests().chain(ours)) {
        return Ok(test);
    }
    experiment::resolve(name, context, lab, history)
}

/// The latest saved ways to make `test` fail, the newest first.
pub(super) fn reproductions(history: &History, test: &TestId) -> Vec<Reproduction> {
    let all = history.notes_on(test).rev().filter_map(|note| note.finding.reproduction());
    let mut seeds = foldhash::HashSet::default();
    all.filter(|found| seeds.insert(&found.seed)).take(SAVED_CASES).cloned().collect()
}

/// Real breaks would make the flake look more frequent, and so easier to rule out.
fn failing_mark(record: &Record) -> Mark {
    if record.flaky_runs > 0 { Mark::Flaky } else { Mark::Failed }
}

/// How often the test failed by itself, if it ever did. Each run of a `repeat` counts here.
fn natural(history: &History, test: &TestId, record: &Record) -> Option<Tally> {
    let mut all = Tally::default();
    for (sighting, square) in history.sightings(test).iter().zip(&record.squares) {
        if square.mark == failing_mark(record) {
            let tally = sighting.exception.and_then(|exception| exception.tally);
            all.failures += tally.map_or(1, |tally| tally.failures);
            all.passes += tally.map_or(0, |tally| tally.passes);
        }
        all.passes += u64::from(square.mark == Mark::Passed);
    }
    (all.failures > 0).then_some(all)
}

/// The fewest flags that `selection` lacks to build `test` in a way in which it has failed.
pub(super) fn lacking_flags(
    context: &Context,
    history: &History,
    test: &TestId,
    selection: &Selection,
) -> Vec<String> {
    let record = context.judge(history).record(test);
    let sightings = history.sightings(test).into_iter().zip(&record.squares);
    let failed = sightings
        .filter(|(it, square)| square.mark == failing_mark(&record) && it.run.code.build.is_some());
    let saved = history.findings_on(test).filter_map(Finding::reproduction);
    let builds = (failed.map(|(sighting, _)| sighting.run.code.flags.clone()))
        .chain(saved.map(|found| code_flags(&found.replay)));

    let given = selection.code_flags();
    // The fix may have removed a feature.
    let needs = |feature: &str| {
        let mut packages = context.workspace.cargo.iter().flat_map(|it| &it.metadata.packages);
        !selection.all_features
            && (feature.contains('/') || packages.any(|it| it.features.contains_key(feature)))
    };
    let lacking = builds.map(|mut flags| {
        flags.retain(|flag| {
            !given.contains(flag) && flag.strip_prefix("--features=").is_none_or(needs)
        });
        flags
    });
    lacking.min_by_key(Vec::len).unwrap_or_default()
}

/// Whether the test has failed on the very code that was verified.
fn is_unchanged(context: &Context, lab: &Lab, history: &History, test: &TestId) -> bool {
    let sightings = history.sightings(test);
    sightings.iter().rfind(|sighting| sighting.exception.is_some()).is_some_and(|failed| {
        context.snapshot(&[]).is_some_and(|files| {
            failed
                .run
                .code
                .is_same_for(test, &files.code(&context.workspace, lab.direct.fingerprint))
        })
    })
}
