//! `run`: runs the tests, retries, judges and records.

use std::time::{Instant, SystemTime};

use anyhow::Result;
use foldhash::HashSet;

use super::judging::{self, Options};
use super::vet::{self, Vetting};
use super::{Common, Context};
use crate::judge::{Facts, Judge};
use crate::model::{Code, PinMode, Results, RunInfo, RunKind, TestId, TestResult};
use crate::process::{Stream, alongside, console, interrupt};
use crate::report::style;
use crate::report::summary::Summary;
use crate::runner::doctest::Doctests;
use crate::runner::{Built, Extra, Plan, Rerun, Runner, Selection, Setup};

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "cargo flaky run [OPTIONS] [RUNNER ARGS]... [-- TEST ARGS...]",
    after_help = "Any other argument goes to the runner.\n\n\
        Examples:\n  cargo flaky run\n  cargo flaky run --workspace -P ci --doc\n  \
        cargo flaky run --runner libtest -- --test-threads 4"
)]
pub struct Args {
    /// Run the doctests too, as `cargo test` does
    #[arg(long)]
    doc: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    vetting: vet::Options,
    #[command(flatten)]
    selection: Selection,
    #[arg(last = true, hide = true)]
    runner_args: Vec<String>,
}

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    let extra = Extra::parse(&args.runner_args);
    let mut flags = common.hint_flags(&args.selection);
    if extra.runs_ignored() || args.selection.run_ignored.is_some() {
        flags.extend(["--run-ignored", "all"].map(String::from));
    }
    let (workspace, setup) = Setup::new(&args.selection, extra, common.manifest_path.as_deref())?;
    let context = Context::of(workspace, common)?;
    let doctests =
        args.doc.then(|| Doctests::new(&setup, context.workspace.cargo.as_ref())).transpose()?;
    let outputs = args.options.junit.as_slice();

    let started = SystemTime::now();
    // Looking at the files and at history costs nothing while cargo builds.
    let (built, (before, history)) = alongside(
        || setup.build(&context.workspace),
        || (context.snapshot(outputs), context.history()),
    );
    let mut built = built?;
    let code = before.as_ref().map(|files| files.code(&context.workspace, built.fingerprint));
    let code = Code { flags: args.selection.code_flags(), ..code.unwrap_or_default() };
    let info = context.run_info(RunKind::Run, code);
    // A build may write a lock file or generated sources, which is no change between attempts.
    let before = if built.wrote_since(started, &context.workspace) {
        context.snapshot(outputs)
    } else {
        before
    };
    let judge = context.judge(&history);

    let skipped = context.pins.active().into_iter().filter(|pin| pin.mode == PinMode::Skip);
    let plan = Plan {
        quarantined: judge.quarantined(),
        skipped: skipped.map(|pin| pin.test.clone()).collect(),
        stdout: if common.json { Stream::Err } else { Stream::Out },
    };
    let mut facts = Facts { deny: args.options.deny, ..Facts::default() };
    let (mut results, red) =
        test(built.runner(), doctests.as_ref(), &plan, judge, &info, &mut facts)?;

    if results.unnamed_passes == 0 && !results.tests.iter().any(TestResult::ran) {
        let advice = match args.selection.partition {
            Some(_) => "a `hash:` shard of few tests can be empty, so use fewer shards",
            None => "check the filters, and add --workspace or --doc if the tests are there",
        };
        results.incomplete.get_or_insert(format!("no test ran; {advice}"));
    }
    if !args.doc && args.selection.replaces_cargo_test() {
        console::progress("Skipping", "any doctests; `--doc` runs them, as `cargo test` does");
    }

    judging::doubt_changes(&context, before.as_ref(), outputs, &results, &mut facts);
    let flaky: Vec<_> = judging::failed_and_passed(&results).map(|test| test.id.clone()).collect();
    facts.denied.extend(built.runner().denies(&flaky)?);
    judging::warn_of_idle_pins(&context, &results);
    warn_of_gone_pins(&context, &built, &results);
    let vetting = Vetting { options: &args.vetting, context: &context, selection: &args.selection };
    if vetting.is_on() && !red {
        vetting.vet(vetting.candidates(judge, &results, &info), built, &mut results, &mut facts)?;
    }
    interrupt::check()?;

    let (judgement, run) = judge.judge(results, info, &facts);
    if !run.tests.is_empty() {
        context.record(run);
    }
    judging::hand_over(&context, &args.options, &judgement)?;
    Ok(Summary { judgement, flags: Some(flags) })
}

/// The main pass and its retries, and whether they leave the run red for certain.
fn test(
    runner: &mut dyn Runner,
    doctests: Option<&Doctests>,
    plan: &Plan,
    judge: Judge,
    info: &RunInfo,
    facts: &mut Facts,
) -> Result<(Results, bool)> {
    let started = Instant::now();
    let mut results = runner.run(plan)?;
    if let Some(doctests) = doctests {
        results.append(doctests.run(plan.stdout)?);
    }
    let mut confirm = |runner: &dyn Runner, results: &mut Results| {
        let both = WithDoctests { runner, doctests };
        let retries = judge
            .retries(results, info, started.elapsed(), |test| judging::company_name(runner, test));
        judging::confirm(retries, &both, results, facts)
    };
    let mut red = confirm(runner, &mut results)?;
    if !red && !results.unrun.is_empty() {
        console::progress("Resuming", "the tests that a flaky failure cancelled");
        let mut rest = runner.resume(plan, std::mem::take(&mut results.unrun))?;
        red = confirm(runner, &mut rest)?;
        results.append(rest);
    }
    Ok((results, red))
}

/// Sends each retry to the runner that can make it.
struct WithDoctests<'a> {
    runner: &'a dyn Runner,
    doctests: Option<&'a Doctests<'a>>,
}

impl Rerun for WithDoctests<'_> {
    fn alone(&self, tests: &[TestId], temp: Option<&camino::Utf8Path>) -> Result<Vec<TestResult>> {
        let (docs, others): (Vec<_>, Vec<_>) = tests.iter().cloned().partition(TestId::is_doctest);
        let mut results =
            if others.is_empty() { Vec::new() } else { self.runner.alone(&others, temp)? };
        if let Some(doctests) = self.doctests.filter(|_| !docs.is_empty()) {
            results.extend(doctests.alone(&docs, temp)?);
        }
        Ok(results)
    }

    fn company_of(&self, test: &TestId) -> Vec<TestId> {
        self.runner.company_of(test)
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.runner.together(company)
    }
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
