//! What the commands that experiment on tests share: options, the build, and finding a test in it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use camino::Utf8Path;

use super::checkout::counterpart;
use super::{Common, Context, select};
use crate::judge;
use crate::model::trial::Trial;
use crate::model::{Code, Fingerprint, History, PastFailure, Problem, Secrets, TestId, text};
use crate::provoke::{ByCommand, Executor, TestBinaries, parse_time};
use crate::runner::Selection;
use crate::runner::command::SingleKnown;
use crate::runner::single::{Single, SingleDoctests};
use crate::workspace::Workspace;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TestOptions {
    /// A run that takes longer has hung [default: nextest's setting, or by the test's usual time]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
    /// The only other tests that may run, as a nextest filterset
    #[arg(long, value_name = "FILTERSET")]
    pub with: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

/// The tests to experiment on, if not those of the workspace's test binaries.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Others {
    /// The doctests
    #[arg(long, conflicts_with_all = ["filterset", "with"])]
    pub doc: bool,
    /// The tests of this command of go, pytest, Jest or Vitest. There is no shell
    #[arg(long, value_name = "CMD", conflicts_with_all = ["doc", "filterset", "with", "package"])]
    pub command: Option<String>,
}

impl Others {
    /// What another command of ours needs to get the same tests.
    pub fn flags(&self) -> Vec<String> {
        // This is shown and stored.
        let line = self.command.iter().map(|line| Secrets::of_process().mask(line).into_owned());
        let command = line.flat_map(|line| ["--command".to_owned(), line]);
        command.chain(self.doc.then(|| "--doc".to_owned())).collect()
    }

    /// Builds or lists the tests. One that is pinned to be skipped is nobody's company.
    pub fn open(
        &self,
        test_options: &TestOptions,
        common: &Common,
        shows_output: bool,
    ) -> Result<(Context, Box<dyn Executor>)> {
        if !self.doc && self.command.is_none() {
            let (context, mut binaries) = test_options.open(common)?;
            binaries.shows_output = shows_output;
            return Ok((context, Box::new(binaries)));
        }
        let (context, manifest) = (Context::open(common)?, common.manifest_path.clone());
        let words = self.command.as_deref().map(crate::process::split).transpose()?;
        let fingerprint = words.as_ref().map(Fingerprint::of);
        let selection = Selection { manifest, ..test_options.selection.clone() };
        let runner: Box<dyn Single> = match words {
            Some(words) => {
                Box::new(SingleKnown::list(words, Workspace::find(selection.manifest.as_deref())?)?)
            }
            None => Box::new(SingleDoctests::list(context.workspace.require_cargo()?, &selection)?),
        };
        let flags = [self.flags(), selection.for_replay()].concat();
        let mut executor = ByCommand::new(runner, &context.workspace, flags, fingerprint);
        (executor.timeout, executor.shows_output) = (test_options.timeout, shows_output);
        executor.company.retain(|test| !context.pins.skips(test));
        Ok((context, Box::new(executor)))
    }
}

impl TestOptions {
    pub fn build(&self, manifest: Option<&Utf8Path>) -> Result<(Workspace, TestBinaries)> {
        let (workspace, mut binaries) =
            TestBinaries::open(&self.selection, manifest, self.with.as_deref())?;
        binaries.timeout = self.timeout;
        Ok((workspace, binaries))
    }

    /// Builds the user's own tests. One that is pinned to be skipped is nobody's company.
    pub fn open(&self, common: &Common) -> Result<(Context, TestBinaries)> {
        let (workspace, mut binaries) = self.build(common.manifest_path.as_deref())?;
        let context = Context::of(workspace, common)?;
        binaries.exclude(|test| context.pins.skips(test));
        Ok((context, binaries))
    }
}

/// Tells in a trial's reproduction whether ordinary runs have failed in the same way, and on which code
/// it was found. Clips its message for storage.
pub fn compare(trial: &mut Trial, context: &Context, executor: &dyn Executor, history: &History) {
    let found = trial.provoked.as_mut().and_then(|provoked| provoked.reproduction.as_mut());
    let Some((found, failure)) = found.zip(trial.failure.as_ref()) else { return };
    let past_results = history.past_results(&trial.test);
    let natural: Vec<_> =
        past_results.iter().filter_map(|past_result| past_result.past_failure.cloned()).collect();
    found.matches_history = judge::stress::is_among(failure, &natural);
    found.code = code(context, executor).and_then(|code| code.fingerprint_for(&trial.test));
    found.message = text::clip(&found.message, PastFailure::MESSAGE_BYTES).into_owned();
}

/// The code that was built.
pub fn code(context: &Context, executor: &dyn Executor) -> Option<Code> {
    context.snapshot(&[]).map(|files| files.code(&context.workspace, executor.fingerprint()))
}

/// The built test that `name` means. Where it fits several, the filters or history may settle it.
pub fn resolve(
    name: &str,
    context: &Context,
    executor: &dyn Executor,
    history: &History,
) -> Result<TestId, Problem> {
    let all = executor.all_tests();
    select::one_of(name, all.iter()).or_else(|problem| {
        let only = |found: Result<Option<TestId>, Problem>| found.ok().flatten();
        let known = all.iter().filter(|test| history.names.contains(*test));
        only(select::among(name, &executor.selected_tests()))
            .or_else(|| only(select::among(name, known)))
            .ok_or_else(|| match only(select::among(name, &history.names)) {
                Some(test) if test.is_doctest() => problem.help(format!("history has `{test}`; pass --doc")),
                Some(test) if !context.workspace.is_binary_test(&test) => problem.help(format!(
                    "history has `{test}`, which is in no Rust test binary; name its test command with --command"
                )),
                Some(test) if !all.iter().any(|built| built.package() == test.package()) => {
                    problem.help(format!(
                        "history has `{test}`; build it with `-p {}`",
                        test.package()
                    ))
                }
                _ => problem,
            })
    })
}

pub fn named(
    names: &[String],
    context: &Context,
    executor: &dyn Executor,
    history: &History,
) -> Result<Vec<TestId>, Problem> {
    let tests = names.iter().map(|name| resolve(name, context, executor, history));
    Ok(Vec::from_iter(tests.collect::<Result<BTreeSet<_>, _>>()?))
}

pub fn unskipped<'a>(context: &Context, tests: impl Iterator<Item = &'a TestId>) -> Vec<TestId> {
    tests.filter(|test| !context.pins.skips(test)).cloned().collect()
}

/// The id that `test` has in `executor`, which is of an older commit. `today` is sorted.
pub fn older(test: &TestId, executor: &dyn Executor, today: &[TestId]) -> Option<TestId> {
    let tests = executor.all_tests();
    let moved = || counterpart(test.function(), &tests, |it| today.binary_search(it).is_ok());
    tests.contains(test).then(|| test.clone()).or_else(moved)
}

pub fn none_selected() -> Problem {
    Problem::usage("no test is selected")
        .help("check the filters, and add --workspace if the tests are in other packages")
}
