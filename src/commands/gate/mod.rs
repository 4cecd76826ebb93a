//! `gate`: judges and records the result files of any test runner.

pub(super) mod inputs;
mod repeats;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashMap;

use self::inputs::Source;
use self::repeats::Repeats;
use super::checks::{Checking, Origin};
use super::judging::{self, Options};
use super::{Common, Context};
use crate::formats::{self, Format};
use crate::judge::checks::Scope;
use crate::judge::{self, Facts, Judge};
use crate::model::{Outcome, Results, RunKind, TestId, TestResult};
use crate::process::{alongside, console, interrupt};
use crate::report::summary::Summary;
use crate::runner::command::{Rerunner, Template};
use crate::workspace::{Identifier, Snapshot, Workspace, holds_results};

/// A run may have begun this much earlier than the durations of its tests show.
const STARTUP: Duration = Duration::from_secs(60);
/// It is likely to have begun no more than this much earlier.
const QUICK_STARTUP: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "In --rerun, {names} becomes an argument for each failed test, {suites} one for each of \
    their packages or files, {regex} a pattern that matches them, and {out} the file to write results to; \
    without {out}, the command's output is read. No shell is involved. `go`, `pytest` and `jest` stand for \
    ready templates.\n\n\
    Examples:\n  go test -json ./... | cargo flaky gate - --rerun go\n  \
    cargo flaky gate 'build/test-results/**/*.xml'\n  \
    cargo flaky gate junit.xml --rerun 'pytest --junitxml={out} {names}'"
)]
pub struct Args {
    /// Result files, folders or globs of one run; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<Utf8PathBuf>,
    /// The files' format [default: detected]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// The results are those of a clean checkout of this commit
    #[arg(long, value_name = "SHA", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    commit: Option<String>,
    /// Prove each failure flaky or real by running this command on the failed tests
    #[arg(long, value_name = "CMD")]
    rerun: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    let template = args.rerun.as_deref().map(Template::parse).transpose()?;
    let ours: Vec<_> = args.options.junit.iter().chain(&common.markdown).cloned().collect();
    let inputs = inputs::expand(&args.files, &ours)?;
    let named = inputs
        .iter()
        .filter(|input| {
            !input.in_folder || holds_results(&input.path, |head| formats::detect(head).is_some())
        })
        .map(|input| input.path.clone());
    let outputs: Vec<_> = named.chain(ours).collect();

    let look_around = || -> Result<_> {
        let context = Context::open(common)?;
        let here =
            (args.commit.is_none() || template.is_some()).then(|| context.snapshot(&outputs));
        let history = context.history();
        Ok((context, here.flatten(), history))
    };
    let read = || interrupt::abruptly(|| inputs::read(&inputs, args.format));
    let (sources, around) = alongside(read, look_around);
    let (mut sources, (context, here, mut history)) = (sources?, around?);
    let identifier = Identifier::new(&context.workspace);
    sources.iter_mut().for_each(|source| source.identify(&identifier));

    let committed =
        args.commit.as_ref().map(|commit| Snapshot::of_commit(&context.workspace, commit));
    let code =
        committed.as_ref().or(here.as_ref()).map(|files| files.code(&context.workspace, None));
    let kind = if template.is_some() { RunKind::Run } else { RunKind::Gate };
    let mut info = context.run_info(kind, code.unwrap_or_default());
    let by_name = committed.as_ref().is_some_and(Snapshot::is_only_a_name);
    let mut repeats = Repeats::find(&sources, by_name, &mut info, &mut history);

    let judge = context.judge(&history);
    let edited = here.as_ref().filter(|_| committed.is_none());
    let mut changed_files = edited.map(|here| edits_between(&sources, here)).unwrap_or_default();
    let ended = sources.iter().filter_map(|source| source.written).min();
    let (mut results, cancelled) = add_up(sources, judge);
    if let Some(path) = &repeats.stale {
        results.incomplete = Some(format!(
            "{path} is stale: it was judged before, and the code has changed since. Run the tests again, or delete it"
        ));
    }
    let confirmed = std::mem::take(&mut repeats.confirmed);
    let known = Facts { deny: args.options.deny, confirmed, cancelled, ..Facts::default() };
    let facts = if let Some(template) = template {
        let took: Duration =
            results.tests.iter().flat_map(|t| &t.attempts).filter_map(|a| a.duration).sum();
        let ended = ended.unwrap_or_else(SystemTime::now);
        let before = |margin| ended.checked_sub(took.saturating_add(margin)).unwrap_or(UNIX_EPOCH);
        let changed = here.as_ref().and_then(|here| here.change_since(before(STARTUP), ended));
        let rerun = Rerunner::new(template, &results, &identifier);
        let mut retries = judge.retries(&results, &info, took);
        judging::retry(&mut retries, &rerun, &mut results)?;
        let retried = retries.conclude();
        if let Some(file) = changed {
            changed_files.extend(retried.keys().map(|test| (test.clone(), file.clone())));
        }
        // The rerun tests the work tree, which may not be the commit that the results are of.
        let elsewhere = committed.as_ref().filter(|given| {
            !by_name && here.as_ref().is_some_and(|here| here.commit != given.commit)
        });
        let flaky = judging::failed_and_passed(&results);
        changed_files.extend(judging::changed_files(
            &context,
            elsewhere.or(here.as_ref()),
            &outputs,
            flaky,
        ));
        let facts = Facts { changed_files, retried, ..known };
        let checking = Checking {
            context: &context,
            options: &Default::default(),
            scope: Scope::Suspicious,
            runner: &rerun,
            origin: Origin::Command,
            before: here.as_ref(),
            started: before(QUICK_STARTUP),
            took,
            outputs: &outputs,
        };
        Facts { checked: checking.check(judge, &results, &info, &facts)?, ..facts }
    } else {
        Facts { changed_files, ..known }
    };

    interrupt::check()?;
    judging::warn_of_idle_pins(&context, &results);
    let (judgement, mut run) = judge.judge(results, info, &facts);
    let any_ran = !run.tests.is_empty();
    repeats.trim(&mut run, |test| facts.retried.get(test).is_some_and(|it| it.made > 0));
    if !run.tests.is_empty() {
        context.record(run);
    } else if any_ran {
        console::progress(
            "Seen",
            "these files before; they are judged again, and not recorded twice",
        );
    }
    judging::hand_over(&context, &args.options, &judgement)?;
    // Freeing a large history takes a tenth of the whole command, and the process ends next.
    std::mem::forget(history);
    Ok(Summary { judgement, flags: None })
}

/// A failure in one file and a pass in another prove nothing if the code was edited in between.
fn edits_between(sources: &[Source], here: &Snapshot) -> HashMap<TestId, String> {
    let mut failures: HashMap<&TestId, SystemTime> = HashMap::default();
    let written =
        || sources.iter().filter_map(|source| Some((source.written?, &source.results.tests)));
    for (time, tests) in written().filter(|_| sources.len() > 1) {
        let failed = tests.iter().filter(|test| test.only_failed());
        failures.extend(failed.map(|test| (&test.id, time)));
    }
    let edits = std::cell::LazyCell::new(|| here.write_times());
    let passes = written().flat_map(|(time, tests)| tests.iter().map(move |test| (test, time)));
    let doubt = |(test, passed): (&TestResult, SystemTime)| {
        let failed = *failures.get(&test.id).filter(|_| test.has(Outcome::Pass))?;
        let between = |(_, edited): &&(&str, SystemTime)| {
            failed.min(passed) < *edited && *edited < failed.max(passed)
        };
        Some((test.id.clone(), edits.iter().find(between)?.0.to_owned()))
    };
    passes.filter_map(doubt).collect()
}

/// Gives tests the ids that they have in every checkout, and under every runner.
pub(super) fn identify(results: &mut Results, workspace: &Workspace) {
    Identifier::new(workspace).identify(results, None);
}

/// The one run that `sources` make up, with the tests that history shows it to lack, and
/// those that a failure may have cancelled.
pub(super) fn add_up(sources: Vec<Source>, judge: Judge) -> (Results, Vec<TestId>) {
    let several = sources.len() > 1;
    let mut all =
        judge::combine(sources.into_iter().map(|Source { path, mut results, .. }| {
            results.set_aside_killed(&["SIGINT"]);
            results.incomplete =
                results.incomplete.map(|why| if several { format!("{path}: {why}") } else { why });
            results
        }));
    all.unrun.extend(judge.lost_to_crash(&all));
    let cancelled = judge.lost_to_fail_fast(&all);
    (all, cancelled)
}
