//! `run` for Rust tests, under nextest or libtest.

use std::time::{Instant, SystemTime};

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::{Args, causes, plan};
use crate::commands::checks::{Checking, Origin, Recipe};
use crate::commands::{Common, Context, judging};
use crate::judge::Facts;
use crate::judge::retry::Retried;
use crate::model::{Code, History, Results, RunInfo, RunKind, TestId};
use crate::process::{alongside, console};
use crate::report::style;
use crate::report::summary::Summary;
use crate::runner::doctest::{Doctests, WithDoctests};
use crate::runner::{Built, Extra, Plan, Runner, Setup};

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    let extra = Extra::parse(&args.runner_args);
    let mut flags = common.hint_flags(&args.selection);
    if extra.runs_ignored() || args.selection.run_ignored.is_some() {
        flags.extend(["--run-ignored", "all"].map(String::from));
    }
    let (workspace, setup) =
        Setup::new(&args.selection, extra.clone(), common.manifest_path.as_deref())?;
    let context = Context::of(workspace, common)?;
    if args.no_run {
        setup.build(&context.workspace)?;
        return Ok(Summary::default());
    }
    args.vetting.check_base(&context)?;
    let doctests =
        args.doc.then(|| Doctests::new(&setup, context.workspace.cargo.as_ref())).transpose()?;
    let outputs = args.options.junit.as_slice();

    let started = SystemTime::now();
    // Looking at the files and at history costs nothing while cargo builds.
    let (built, (before, mut history)) = alongside(
        || setup.build(&context.workspace),
        || (context.snapshot(outputs), context.history()),
    );
    let mut built = built?;
    let code = before.as_ref().map(|files| files.code(&context.workspace, built.fingerprint));
    let code = Code { flags: args.selection.code_flags(), ..code.unwrap_or_default() };
    let mut info = context.run_info(RunKind::Run, code);
    // A build may write a lock file or generated sources, which is no change between attempts.
    let before = if built.wrote_since(started, &context.workspace) {
        context.snapshot(outputs)
    } else {
        before
    };

    let plan = plan(&context, context.judge(&history).quarantined());
    let started = SystemTime::now();
    let (mut results, retried) =
        test(built.runner(), doctests.as_ref(), &plan, &context, &mut history, &mut info)?;

    let advice = match args.selection.partition {
        Some(_) => "a `hash:` shard of few tests can be empty, which `--no-tests pass` allows",
        None => "check the filters, and add --workspace or --doc if the tests are there",
    };
    args.require_tests(&mut results, advice);
    if !args.doc && args.selection.replaces_cargo_test() {
        console::progress("Skipping", "any doctests; `--doc` runs them, as `cargo test` does");
    }

    warn_of_gone_pins(&context, &built, &results);

    let flaky: Vec<_> = judging::failed_and_passed(&results).cloned().collect();
    let denied = built.runner().denies(&flaky)?.into_iter().collect();
    let facts = Facts { denied, retried, ..Facts::default() };
    let binary = built.binaries().first().map(|binary| binary.path.clone());
    let recipe = binary.as_deref().filter(|_| built.fingerprint.is_some());
    let checking = Checking {
        context: &context,
        options: &args.vetting,
        scope: args.vetting.scope(&context),
        runner: &WithDoctests { runner: built.runner(), doctests: doctests.as_ref() },
        origin: recipe.map_or(Origin::Fixed, |binary| {
            Origin::Built(Recipe {
                selection: &args.selection,
                extra: &extra,
                doc: args.doc,
                binary,
            })
        }),
        before: before.as_ref(),
        started,
        took: started.elapsed().unwrap_or_default(),
        outputs,
    };
    let mut judgement = args.conclude(&checking, context.judge(&history), results, info, facts)?;
    if args.diagnose {
        let time = args.diagnose_time.unwrap_or(causes::TIME);
        causes::add(&mut judgement, &context, &args.selection, built, time);
    }
    judging::hand_over(&context, &args.options, &judgement)?;
    Ok(Summary {
        judgement,
        follows_runner: true,
        flags: Some(flags),
        reading_flags: common.reading_flags(),
    })
}

/// The main pass and its retries.
fn test(
    runner: &mut dyn Runner,
    doctests: Option<&Doctests>,
    plan: &Plan,
    context: &Context,
    history: &mut History,
    info: &mut RunInfo,
) -> Result<(Results, HashMap<TestId, Retried>)> {
    let started = Instant::now();
    let mut results = runner.run(plan)?;
    if let Some(doctests) = doctests {
        results.append(doctests.run(plan.stdout)?);
    }
    // Returns whether the run is red too.
    let mut retry = |runner: &dyn Runner, results: &mut Results| -> Result<_> {
        context.follow_renames(history, &results.tests, info);
        let mut retries = context.judge(history).retries(results, info, started.elapsed());
        judging::retry(&mut retries, &WithDoctests { runner, doctests }, results)?;
        Ok((retries.is_red(), retries.conclude()))
    };
    let (is_red, mut retried) = retry(runner, &mut results)?;
    if !is_red && !results.unrun.is_empty() {
        console::progress("Resuming", "the tests that a flaky failure cancelled");
        let mut rest = runner.resume(plan, std::mem::take(&mut results.unrun))?;
        retried.extend(retry(runner, &mut rest)?.1);
        results.append(rest);
    }
    Ok((results, retried))
}

/// A test that was only filtered out, or whose binary was not built, is not gone.
fn warn_of_gone_pins(context: &Context, built: &Built, results: &Results) {
    let Some(cargo) =
        context.workspace.cargo.as_ref().filter(|_| !context.pins.active().is_empty())
    else {
        return;
    };
    let seen: HashSet<_> =
        results.tests.iter().map(|test| &test.id).chain(&results.unrun).collect();
    let listed = std::cell::LazyCell::new(|| built.tests().unwrap_or_default());
    let gone = |test: &&TestId| {
        if built.binaries().iter().any(|binary| binary.suite == test.suite) {
            let mut suite = listed.iter().filter(|listed| listed.id.suite == test.suite).peekable();
            suite.peek().is_some() && suite.all(|listed| listed.id != **test)
        } else {
            cargo.is_binary_test(test) && cargo.target_of(&test.suite).is_none()
        }
    };
    let pinned = context.pins.active().into_iter().map(|pin| &pin.test);
    for test in pinned.filter(|test| !seen.contains(test)).filter(gone) {
        console::warn(format_args!(
            "the pinned test {} no longer exists; remove its pin with `{}`",
            style::test(test),
            style::command_for("unpin", test),
        ));
    }
}
