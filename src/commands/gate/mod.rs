//! `gate`: judges and records the result files of any test runner.

mod advice;
pub(super) mod facts;
pub(super) mod inputs;
mod streaks;

use std::cell::LazyCell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashMap;

use self::facts::Gathering;
use super::checks::{Checking, Origin};
use super::judging::{self, Options};
use super::{Common, Context};
use crate::formats::{self, Format};
use crate::judge::checks::Scope;
use crate::judge::{Facts, Seen, Times};
use crate::model::{Code, Fingerprint, ResultFile, Results, RunKind, TestId};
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
    without {out}, the command's output is read. No shell is involved. `go`, `pytest`, `jest` and `vitest` stand for \
    ready templates.\n\n\
    Examples:\n  pytest --junitxml=junit.xml; cargo flaky gate junit.xml --exit-code $? --rerun pytest\n  \
    ./gradlew test --continue; cargo flaky gate '**/test-results/**/*.xml' --exit-code $?\n  \
    cargo flaky gate first.xml --retried second.xml --exit-code 1"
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
    /// The exit code of the test runner; one that no failed test explains is red
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// Results of running the failed tests again, on the same code; may be given several times
    #[arg(long, value_name = "FILE")]
    retried: Vec<Utf8PathBuf>,
    /// Where nothing can retry, let history and pins excuse a failure, within limits
    #[arg(long)]
    trust_history: bool,
    #[command(flatten)]
    options: Options,
}

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    let template = args.rerun.as_deref().map(Template::parse).transpose()?;
    let ours: Vec<_> = args.options.junit.iter().chain(&common.markdown).cloned().collect();
    let inputs = inputs::expand(&args.files, &args.retried, &ours)?;
    let named = inputs
        .iter()
        .filter(|input| {
            !input.in_folder || holds_results(&input.path, |head| formats::detect(head).is_some())
        })
        .map(|input| input.path.clone());
    let outputs: Vec<_> = named.chain(ours).collect();

    let look_around = || -> Result<_> {
        let context = Context::open(common)?;
        let committed =
            args.commit.as_ref().map(|commit| Snapshot::of_commit(&context.workspace, commit));
        let needs_files = committed.as_ref().is_none_or(Snapshot::is_only_a_name);
        let here = (needs_files || template.is_some()).then(|| context.snapshot(&outputs));
        let history = context.history();
        Ok((context, committed, here.flatten(), history))
    };
    let read = || interrupt::abruptly(|| inputs::read(&inputs, args.format));
    let (files, around) = alongside(read, look_around);
    let (mut files, (context, committed, here, mut history)) = (files?, around?);
    let identifier = Identifier::new(&context.workspace);
    inputs::identify(&mut files, &identifier);

    let kind = if template.is_some() { RunKind::Run } else { RunKind::Gate };
    let mut info = context.run_info(kind, code(&context, committed.as_ref(), here.as_ref()));
    context.follow_renames(&mut history, files.iter().flat_map(|it| &it.results.tests), &mut info);
    let by_name = committed.as_ref().is_some_and(Snapshot::is_only_a_name);
    let mut seen = Seen::find(&files, by_name, &mut info, &mut history);
    let mut changed_files = HashMap::default();
    if let Some(here) = here.as_ref().filter(|_| committed.is_none()) {
        changed_files = look_at_times(&files, here, &context.workspace, &mut seen);
    }
    let ended = files.iter().filter_map(|file| file.written).min();

    let judge = context.judge(&history);
    let no_files = Snapshot::default();
    let gathering = Gathering {
        context: &context,
        judge,
        info: &info,
        tested: committed.as_ref().filter(|_| !by_name).or(here.as_ref()).or(Some(&no_files)),
        // A CI job's checkout is of the change, also where it lacks the commit that names it.
        knows_change: !by_name || context.ci.is_some(),
        exit_code: args.exit_code,
        trusts_history: template.is_none()
            && (args.trust_history || context.workspace.settings.trust_history),
    };
    let (mut results, mut known) = gathering.add_up(files);
    results.incomplete = seen.stale.clone().or(results.incomplete);
    known.confirmed.extend(std::mem::take(&mut seen.confirmed));
    known.deny = args.options.deny;
    if let Some(trust) = known.trust.as_mut().filter(|_| !context.records()) {
        match streaks::count(&context, &info, &results) {
            Ok(unrecorded) => trust.unrecorded = unrecorded,
            Err(error) => console::warn(format_args!(
                "this branch's failed runs in a row are not counted: {error:#}"
            )),
        }
    }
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
    let (mut judgement, mut run) = judge.judge(results, info, &facts);
    judgement.retry = advice::retry(args, &context, &judgement);
    let was_judged = !run.tests.is_empty() && seen.stale.is_none();
    seen.trim(&mut run, |test| facts.retried.get(test).is_some_and(|it| it.made > 0));
    if !run.tests.is_empty() {
        context.record(run);
    } else if was_judged {
        console::progress(
            "Seen",
            "these files before; they are judged again, and not recorded twice",
        );
    }
    judging::hand_over(&context, &args.options, &judgement)?;
    // Freeing a large history takes a tenth of the whole command, and the process ends next.
    std::mem::forget(history);
    Ok(Summary { judgement, reading_flags: common.reading_flags(), ..Summary::default() })
}

/// The code that the results are of.
fn code(context: &Context, committed: Option<&Snapshot>, here: Option<&Snapshot>) -> Code {
    let code = committed.or(here).map(|files| files.code(&context.workspace, None));
    let mut code = code.unwrap_or_default();
    // A job that only downloads reports has the same files for every commit.
    let built = context.ci.as_ref().and_then(|ci| ci.commit.as_ref());
    if let Some(commit) = built.filter(|_| code.commit.is_none()) {
        let files = code.files.unwrap_or_default().to_string();
        code.files = Some(Fingerprint::of([&files, commit]));
    }
    code
}

/// Tells `seen` of a file that is older than the code. Returns, for a test that failed in one file
/// and passed in another, a source that changed in between.
fn look_at_times(
    files: &[ResultFile],
    here: &Snapshot,
    workspace: &Workspace,
    seen: &mut Seen,
) -> HashMap<TestId, String> {
    let all = LazyCell::new(|| here.write_times());
    let times = Times {
        checkouts: workspace.repo.as_ref().and_then(|repo| repo.checkout_times()),
        edited: &here.edit_times(),
        all: &|| &all,
    };
    if let Some((file, source)) = files.iter().find_map(|it| Some((it, times.change_after(it)?))) {
        seen.mark_stale(file, &format!("{source} has changed since it was written"));
    }
    times.changes_between(files)
}

/// Gives tests the ids that they have in every checkout, and under every runner.
pub(super) fn identify(results: &mut Results, workspace: &Workspace) {
    Identifier::new(workspace).identify(results, None);
}
