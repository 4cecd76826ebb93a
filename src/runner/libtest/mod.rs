//! Plain libtest as the runner: cargo builds, and we start each binary and read what it prints.

mod arguments;
mod build;
mod crash;
mod target_runner;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use camino::Utf8Path;
use foldhash::HashSet;

pub(super) use arguments::{Arguments, colours};

pub use super::Launch;
use super::extra::{NO_CAPTURE, RUN_IGNORED, TEST_THREADS};
use super::{Binary, Extra, Listed, Plan, Rerun, Runner, Selection, output};
use crate::model::{Attempt, Failure, FailureKind, Outcome, Problem, Results, TestId, TestResult};
use crate::process::{self, Finished, Job, Stream, console};
use crate::workspace::{Toolchain, Workspace};

/// The name under which a binary without libtest's harness counts as one test.
const WHOLE_BINARY: &str = "main";
/// The exit code of libtest, and of cargo, when a test has failed.
const TESTS_FAILED: i32 = 101;

pub struct Libtest {
    /// In the order in which they run.
    pub binaries: Vec<Binary>,
    /// By suite.
    pub launches: BTreeMap<String, Launch>,
    sources: BTreeMap<Arc<str>, String>,
    arguments: Arguments,
    skipped: Vec<TestId>,
    /// For each binary of the main pass in turn, the tests that it ran and how long that took.
    ran: Vec<(Vec<TestId>, Duration)>,
}

/// Which tests one start of a binary runs.
#[derive(Clone, Copy)]
enum Which<'a> {
    Filtered,
    Exactly(&'a [TestId]),
    OneByOne(&'a [TestId]),
}

impl Libtest {
    pub(super) fn build(
        workspace: &Workspace,
        selection: &Selection,
        extra: &Extra,
        toolchain: &Toolchain,
    ) -> Result<Self> {
        let (mut binaries, mut launches, mut sources) =
            (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for suite in build::suites(workspace.require_cargo()?, selection, extra, toolchain)? {
            binaries
                .push(Binary { suite: Arc::clone(&suite.name), path: suite.launch.binary.clone() });
            launches.insert(suite.name.to_string(), suite.launch);
            sources.insert(suite.name, suite.source);
        }
        let arguments = Arguments::new(selection, extra);
        Ok(Self { binaries, launches, sources, arguments, skipped: Vec::new(), ran: Vec::new() })
    }

    pub fn tests(&self) -> Result<Vec<Listed>> {
        let mut tests = Vec::new();
        for Binary { suite, .. } in
            self.binaries.iter().filter(|b| self.launches[&*b.suite].harness)
        {
            let filtered: HashSet<_> = self.filtered(suite)?.into_iter().collect();
            let ignored: HashSet<_> =
                self.list(suite, &["--ignored".into()])?.into_iter().collect();
            for id in self.list(suite, &[])? {
                let ignored = ignored.contains(&id);
                let selected =
                    filtered.contains(&id) && (!ignored || self.arguments.runs_ignored());
                tests.push(Listed { id, selected, ignored });
            }
        }
        Ok(tests)
    }

    /// The most tests that the user lets `suite` run at one time, if they say.
    pub(super) fn test_threads(&self, suite: &str) -> Option<usize> {
        self.arguments.test_threads().or_else(|| self.launches.get(suite)?.test_threads())
    }

    /// The user's options for the binaries, less those that a direct start chooses for itself.
    pub(super) fn direct_options(&self) -> Vec<String> {
        self.arguments.options(&[&NO_CAPTURE[..], &RUN_IGNORED, &[TEST_THREADS]].concat())
    }

    /// The tests that the user's arguments would report on, ignored ones too.
    fn filtered(&self, suite: &Arc<str>) -> Result<Vec<TestId>> {
        self.list(suite, &self.arguments.all())
    }

    fn list(&self, suite: &Arc<str>, args: &[String]) -> Result<Vec<TestId>> {
        let mut command = self.launches[&**suite].command();
        command.args(["--list", "--format=terse"]).args(args);
        let cannot =
            |error| Problem::cannot_start(format!("cannot list the tests of {suite}: {error:#}"));
        let listed = Job::new(command).text().map_err(cannot)?;
        let names = listed
            .lines()
            .filter_map(|l| l.strip_suffix(": test").or(l.strip_suffix(": benchmark")));
        Ok(names.map(|name| TestId::new(Arc::clone(suite), name)).collect())
    }

    /// Runs what the user selected of one binary, less the tests pinned to be skipped.
    fn run_binary(&self, suite: &Arc<str>, shown: Option<Stream>) -> Result<Results> {
        let (skipped, wanted) = self.split_by_skips(suite)?;
        if skipped.is_empty() {
            let first = self.start(suite, Which::Filtered, shown)?;
            return self.finish_after_crash(suite, first, None, shown);
        }
        let mut results = Results::default();
        results.tests.extend(skipped.into_iter().map(|id| TestResult::new(id, Attempt::skip())));
        // `--skip` matches parts of names, so the tests that remain are named instead.
        // libtest-mimic takes only one name.
        let batches: Vec<_> = match self.launches[&**suite].harness {
            true => batches(&wanted).collect(),
            false => wanted.chunks(1).collect(),
        };
        for batch in batches {
            let first = self.start(suite, Which::Exactly(batch), shown)?;
            results.append(self.finish_after_crash(suite, first, Some(batch), shown)?);
        }
        Ok(results)
    }

    /// The selected tests of a binary that are pinned to be skipped and, if there are any, the rest.
    fn split_by_skips(&self, suite: &Arc<str>) -> Result<(Vec<TestId>, Vec<TestId>)> {
        let pinned = Vec::from_iter(self.skipped.iter().filter(|it| it.suite == *suite).cloned());
        let launch = &self.launches[&**suite];
        let selected = if pinned.is_empty() {
            Vec::new()
        } else if launch.harness {
            self.filtered(suite)?
        } else if is_whole(&pinned) && !may_print_results(&launch.binary)? {
            pinned.clone()
        } else {
            // A harness that cannot list its tests runs them all.
            self.filtered(suite).unwrap_or_default()
        };
        Ok(selected.into_iter().partition(|test| pinned.contains(test)))
    }

    /// One start of a binary.
    fn start(
        &self,
        suite: &Arc<str>,
        which: Which,
        shown: Option<Stream>,
    ) -> Result<(Finished, Results)> {
        let launch = &self.launches[&**suite];
        let mut command = launch.command();
        command.args(colours().filter(|_| launch.harness && shown.is_some()));
        match which {
            Which::Exactly(tests) => {
                command.args(self.arguments.options(&[])).arg("--exact").args(names(tests))
            }
            Which::OneByOne(tests) if launch.harness || !is_whole(tests) => {
                command.args(self.arguments.options(&[TEST_THREADS]));
                command.args(["--test-threads=1", "--exact"]).args(names(tests))
            }
            _ => command.args(self.arguments.all()),
        };
        let (finished, mut results) = output::run_libtest(command, shown)?;
        results.tests.iter_mut().for_each(|test| test.id.suite = Arc::clone(suite));
        let status = process::describe(finished.status);
        if !launch.harness && results.tests.is_empty() {
            let attempt = match finished.success() {
                true => Attempt::pass(Some(finished.duration)),
                false => Attempt::fail(
                    failure(FailureKind::Assertion, &finished),
                    Some(finished.duration),
                ),
            };
            let whole = TestResult::new(TestId::new(Arc::clone(suite), WHOLE_BINARY), attempt);
            results = Results { tests: vec![whole], ..Results::default() };
        } else if !is_explained(&finished, &results) {
            results.incomplete = Some(format!("{suite} ended with {status}"));
        }
        Ok((finished, results))
    }
}

/// Whether the results account for how the process ended. One can still crash after its summary.
pub(super) fn is_explained(finished: &Finished, results: &Results) -> bool {
    let failed = results.tests.iter().any(|test| test.has(Outcome::Fail));
    finished.success() || (failed && finished.status.code() == Some(TESTS_FAILED))
}

fn names(tests: &[TestId]) -> impl Iterator<Item = &str> {
    tests.iter().map(|test| &*test.name)
}

fn is_whole(tests: &[TestId]) -> bool {
    matches!(tests, [only] if &*only.name == WHOLE_BINARY)
}

/// Whether `binary` holds the words of libtest's summary. One of its tests may then be called like
/// [`WHOLE_BINARY`].
fn may_print_results(binary: &Utf8Path) -> Result<bool> {
    Ok(memchr::memmem::find(&fs_err::read(binary)?, b"test result: ").is_some())
}

fn failure(kind: FailureKind, finished: &Finished) -> Failure {
    let fallback = format!("the process ended with {}", process::describe(finished.status));
    Failure::from_rust_output(kind, &finished.stdout_text(), &fallback)
}

/// Splits `tests` so that the names of each part fit on a command line.
fn batches(tests: &[TestId]) -> impl Iterator<Item = &[TestId]> {
    let longest = tests.iter().map(|test| test.name.len() + 16).max().unwrap_or(1);
    tests.chunks((process::ARGUMENT_BYTES / longest).max(1))
}

impl Runner for Libtest {
    fn run(&mut self, plan: &Plan) -> Result<Results> {
        self.skipped.clone_from(&plan.skipped);
        let mut all = Results::default();
        for Binary { suite, .. } in &self.binaries {
            console::progress("Running", format_args!("{} ({suite})", self.sources[suite]));
            let started = std::time::Instant::now();
            let results = self.run_binary(suite, Some(plan.stdout))?;
            let ran = results.tests.iter().filter(|test| test.ran());
            self.ran.push((ran.map(|test| test.id.clone()).collect(), started.elapsed()));
            all.append(results);
        }
        Ok(all)
    }
}

impl Rerun for Libtest {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        let mut results = Vec::new();
        for test in tests.iter().filter(|test| self.sources.contains_key(&test.suite)) {
            let (finished, again) =
                self.start(&test.suite, Which::OneByOne(std::slice::from_ref(test)), None)?;
            // The process holds this test alone, so its end is the test's, whatever was printed.
            let mut attempt = match again.tests.into_iter().find(|result| result.id == *test) {
                Some(mut result) if finished.success() || result.has(Outcome::Fail) => {
                    result.attempts.remove(0)
                }
                _ => Attempt::fail(failure(FailureKind::Crash, &finished), None),
            };
            attempt.duration = Some(finished.duration);
            results.push(TestResult::new(test.clone(), attempt));
        }
        Ok(results)
    }

    fn company_of(&self, test: &TestId, mut reach: Duration) -> Vec<TestId> {
        let mut from_own = self.ran.iter().rev().skip_while(|(tests, _)| !tests.contains(test));
        let own = from_own.next();
        let fits = |(_, took): &&(_, Duration)| {
            reach.checked_sub(*took).map(|left| reach = left).is_some()
        };
        own.into_iter().chain(from_own.filter(fits)).flat_map(|(tests, _)| tests.clone()).collect()
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        let suites: BTreeSet<_> = company.iter().map(|test| &test.suite).collect();
        let mut results = Vec::new();
        for Binary { suite, .. } in self.binaries.iter().filter(|it| suites.contains(&it.suite)) {
            results.extend(self.run_binary(suite, None)?.tests);
        }
        Ok(results)
    }
}
