//! `run --command`: the tests of any runner.

use std::time::Duration;
use std::time::SystemTime;

use anyhow::Result;
use camino::Utf8Path;

use super::result_files::ResultFiles;
use super::{Args, plan, stdout};
use crate::commands::checks::{Checking, Origin};
use crate::commands::gate::facts::Gathering;
use crate::commands::{Common, Context, judging};
use crate::judge::Facts;
use crate::judge::checks::Scope;
use crate::model::{Fingerprint, Problem, Results, RunKind, TestId, TestResult, text};
use crate::process::alongside;
use crate::process::split;
use crate::report::summary::Summary;
use crate::runner::command::{Known, KnownRunner, PlainRun, Rerunner, Template};
use crate::runner::{Rerun, Runner};
use crate::workspace::Identifier;

const FAIL_FAST: &str = "--bail --exitfirst --fail-fast --failfast -failfast --gtest_fail_fast \
    --max-fail --max-failures --maxfail --stop-on-failure";
const OPERATORS: [&str; 10] = ["&&", "||", "|", ";", "&", ">", ">>", "<", "2>", "2>&1"];

pub fn execute(line: &str, args: &Args, common: &Common) -> Result<Summary> {
    let words = split(line)?;
    check_usage(&words, args)?;
    let known = args.results.is_empty().then(|| Known::find(&words)).transpose()?;
    let rerun = args.rerun.as_deref().map(Template::parse).transpose()?;
    let context = Context::open(common)?;
    args.vetting.check_base(&context)?;

    let ours: Vec<_> = args.options.junit.iter().chain(&common.markdown).cloned().collect();
    let files = ResultFiles::before_run(&args.results, &ours)?;
    let before = context.snapshot(&files.and_ours());
    let build = Some(Fingerprint::of(&words));
    let code = before.as_ref().map(|files| files.code(&context.workspace, build));
    let kind = if known.is_some() || rerun.is_some() { RunKind::Run } else { RunKind::Gate };
    let mut info = context.run_info(kind, code.unwrap_or_default());

    let identifier = Identifier::new(&context.workspace);
    let started = SystemTime::now();
    // Reading history costs nothing while the tests run.
    let mut history;
    let (mut results, mut facts, runner): (_, _, Option<Box<dyn Rerun>>) = match known {
        Some(known) => {
            let mut runner = KnownRunner::new(known, rerun, &identifier);
            let plan = plan(&context, Vec::new());
            let ran;
            (ran, history) = alongside(|| runner.run(&plan), || context.history());
            let mut results = ran?;
            // pytest names its unrun tests itself.
            if results.incomplete.is_some() && results.unrun.is_empty() {
                results.unrun = context.judge(&history).lost_to_crash(&results);
            }
            (results, Facts::default(), Some(Box::new(runner)))
        }
        None => {
            let run = || PlainRun::of(&words, stdout(common), files.are_printed());
            let ran;
            (ran, history) = alongside(run, || context.history());
            let ran = ran?;
            let gathering = Gathering {
                context: &context,
                judge: context.judge(&history),
                info: &info,
                tested: before.as_ref(),
                knows_change: true,
                exit_code: Some(ran.exit_code),
                trusts_history: rerun.is_none() && context.workspace.settings.trust_history,
            };
            let (results, mut facts) = files.read(ran.printed.as_deref(), &identifier, &gathering);
            facts.stopped = facts.stopped.or_else(|| stop_by_option(&words, &results));
            let rerunner = |it| Rerunner::new(it, &results, &identifier).keeping(files.found());
            let runner = rerun.map(|template| Box::new(rerunner(template)) as _);
            (results, facts, runner)
        }
    };
    args.require_tests(&mut results, "check the command's filters, and the folder that it runs in");

    context.follow_renames(&mut history, &results.tests, &mut info);
    let judge = context.judge(&history);
    if let Some(runner) = &runner {
        let mut retries = judge.retries(&results, &info, started.elapsed().unwrap_or_default());
        judging::retry(&mut retries, &**runner, &mut results)?;
        facts.retried = retries.conclude();
    }
    let checking = Checking {
        context: &context,
        options: &args.vetting,
        scope: if runner.is_some() { args.vetting.scope(&context) } else { Scope::None },
        runner: runner.as_deref().unwrap_or(&NoRerun),
        origin: if runner.is_some() { Origin::Command } else { Origin::Fixed },
        before: before.as_ref(),
        started,
        took: started.elapsed().unwrap_or_default(),
        outputs: &files.and_ours(),
    };
    let judgement = args.conclude(&checking, judge, results, info, facts)?;
    judging::hand_over(&context, &args.options, &judgement)?;
    Ok(Summary {
        judgement,
        follows_runner: true,
        flags: None,
        reading_flags: common.reading_flags(),
    })
}

/// For `--results` without `--rerun`.
struct NoRerun;

impl Rerun for NoRerun {
    fn alone(&self, _: &[TestId]) -> Result<Vec<TestResult>> {
        Ok(Vec::new())
    }

    fn company_of(&self, _: &TestId, _reach: Duration) -> Vec<TestId> {
        Vec::new()
    }

    fn together(&self, _: &[TestId]) -> Result<Vec<TestResult>> {
        Ok(Vec::new())
    }
}

/// Most runners leave no trace in their results of having stopped at a failure.
fn stop_by_option(words: &[String], results: &Results) -> Option<String> {
    let parts = || words.iter().flat_map(|word| word.split_whitespace());
    let is_pytest = parts().any(|part| part.ends_with("pytest"));
    let stops = |part: &&str| {
        let (name, value) = part.split_once('=').unwrap_or((part, ""));
        (FAIL_FAST.split(' ').any(|option| option == name) || is_pytest && name == "-x")
            && !matches!(value, "0" | "false")
    };
    let option = parts().find(stops).filter(|_| results.tests.iter().any(|it| it.only_failed()))?;
    Some(format!("with {option}, a failure may have kept other tests from running; leave it out"))
}

/// Refuses what would otherwise be lost, or be taken for something else.
fn check_usage(words: &[String], args: &Args) -> Result<(), Problem> {
    let stray = &args.runner_args;
    if !stray.is_empty() {
        let stray = format!("`{}` cannot go with --command", text::shell_line(stray));
        return Err(
            Problem::usage(stray).help("put the runner's arguments within the command's quotes")
        );
    }
    let no_shell = |word, help: &str| {
        Err(Problem::usage(format!("`{word}` needs a shell, and --command has none")).help(help))
    };
    match words.iter().find(|word| OPERATORS.contains(&word.as_str())) {
        Some(word) => no_shell(word, "do the other steps before or after `cargo flaky run`"),
        None if words[0].contains('=') && !Utf8Path::new(&words[0]).exists() => {
            no_shell(&words[0], "begin the command with `env`")
        }
        None => Ok(()),
    }
}
