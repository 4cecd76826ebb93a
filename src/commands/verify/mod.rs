//! `verify`: checks that a flaky test is fixed, and if so releases it from quarantine.

mod base;

use std::time::{Duration, Instant};

use anyhow::Result;

use super::experiment::{self, Others, TestOptions};
use super::{Common, Context, select};
use crate::judge::verify as rules;
use crate::model::finding::Finding;
use crate::model::verification::{Conclusion, Verification};
use crate::model::{History, Problem, TestId, text};
use crate::process::{ProgressLine, console, interrupt};
use crate::provoke::{self, Budget, Executor, Past, parse_time};
use crate::report::style;
use crate::report::verify::Verified;
use crate::runner::{Selection, code_flags};
use base::Base;

const TIME: Duration = Duration::from_secs(120);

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
    /// A commit from before the fix, if no replay is saved [default: HEAD if there are edits, else
    /// where it last failed]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    #[command(flatten)]
    pub others: Others,
    #[command(flatten)]
    pub test_options: TestOptions,
}

pub fn execute(args: &Args, common: &Common) -> Result<Verified> {
    let (context, executor) = args.others.open(&args.test_options, common, false)?;
    let executor = &*executor;
    let history = super::view::history(&context);
    let test = resolve(&args.name, &context, executor, &history)?;
    let (judge, selection) = (context.judge(&history), &args.test_options.selection);
    let (test_status, natural) = (judge.test_status(&test), judge.natural_tally(&test));
    let obstacle = rules::obstacle(
        lacking_flags(&context, &history, &test, selection),
        executor.all_tests().contains(&test),
        executor.is_ordinary(&test),
    );

    let code = experiment::code(&context, executor);
    let failed = judge.natural_failures(&test);
    let last_failure = failed.last().and_then(|past_result| past_result.run.code.commit.as_deref());
    let base = Base::new(&context, &args.test_options, executor, &test);

    let (started, time) = (Instant::now(), args.time.unwrap_or(TIME));
    let told = format_args!("{}, for at most {}", style::test(&test), text::duration(time));
    console::progress("Verifying", told);
    let _progress = ProgressLine::new("Verifying", None);
    let past = Past {
        saved: judge.reproductions(&test),
        natural,
        failures: judge.flakes(&test),
        unchanged: code.as_ref().is_some_and(|code| judge.has_failed_on(&test, code)),
        bases: base.commits(args.base.as_deref(), code.is_some_and(|it| it.dirty), last_failure)?,
        open: &|commit| base.open(commit),
        flags: selection.for_replay(),
    };
    let mut found = match obstacle {
        Some(_) => Verification { obstacle, ..Verification::default() },
        None => {
            provoke::verify(executor, &test, &past, Budget::new(Some(time), None).besides_builds())?
        }
    };
    interrupt::check()?;
    let elapsed = started.elapsed();

    let fixed = rules::conclusion(&found) == Conclusion::Fixed;
    if fixed {
        context.note(&test, Finding::Verified);
    }
    let is_new = rules::is_worth_saving(&found);
    if let Some(trial) = &mut found.failing {
        experiment::compare(trial, &context, executor, &history);
        if let Some(case) = trial.reproduction().filter(|_| is_new) {
            context.note(&test, Finding::Provoked(case.clone()));
        }
    }
    Ok(Verified {
        // Read back, since this invocation may only read history, or fail to write it.
        released: fixed
            && test_status.record.flaky
            && !context.judge(&super::view::history(&context)).record(&test).flaky,
        test_status,
        found,
        natural,
        time,
        elapsed,
    })
}

/// A name that history knows must not come to mean another test once its own is deleted.
fn resolve(
    name: &str,
    context: &Context,
    executor: &dyn Executor,
    history: &History,
) -> Result<TestId, Problem> {
    let known = history.names.iter().chain(history.notes.iter().map(|note| &note.test));
    let all = executor.all_tests();
    let kind = |test: &TestId| (context.workspace.is_binary_test(test), test.is_doctest());
    let ours = known.filter(|test| all.first().map_or((true, false), kind) == kind(test));
    if let Ok(Some(test)) = select::among(name, all.iter().chain(ours)) {
        return Ok(test);
    }
    experiment::resolve(name, context, executor, history)
}

/// The fewest flags that `selection` lacks to build `test` in a way in which it has failed.
pub(super) fn lacking_flags(
    context: &Context,
    history: &History,
    test: &TestId,
    selection: &Selection,
) -> Vec<String> {
    let judge = context.judge(history);
    let failed = judge.natural_failures(test).into_iter().map(|past_result| &past_result.run.code);
    let failed = failed.filter(|code| code.build.is_some()).map(|code| code.flags.clone());
    let builds = failed.chain(judge.replays(test).map(code_flags));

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
