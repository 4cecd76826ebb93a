//! Plain libtest as the runner: cargo builds, and we start each binary and read what it prints.

mod crash;
pub mod launch;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use camino::Utf8Path;

pub use launch::Launch;

use super::extra::words;
use super::{
    Binary, Extra, Listed, Plan, Rerun, Runner, RunnerKind, Selection, built, colour_flag, set_temp,
};
use crate::formats::{self, Format};
use crate::model::{Attempt, Failure, FailureKind, Outcome, Problem, Results, TestId, TestResult};
use crate::process::{self, Finished, Job, Stream, alongside, console, interrupt};
use crate::workspace::{Toolchain, Workspace, cargo_command};

/// The name under which a binary without libtest's harness counts as one test.
const WHOLE_BINARY: &str = "main";
/// The exit code of libtest, and of cargo, when a test has failed.
const TESTS_FAILED: i32 = 101;
/// Options before `--` that nextest users type, and that mean the same to libtest.
const HARNESS_OPTIONS: [&str; 3] = ["--test-threads", "--no-capture", "--nocapture"];
/// We read the default format, and choose the colours.
const OUTPUT_OPTIONS: [&str; 4] = ["--format", "--color", "-q", "--quiet"];
const FILTER_OPTIONS: [&str; 2] = ["--skip", "--exact"];

pub struct Libtest {
    pub binaries: Vec<Binary>,
    /// By suite.
    pub launches: BTreeMap<String, Launch>,
    /// The user's arguments for the binaries: those that filter by name, and the rest.
    filters: Vec<String>,
    options: Vec<(String, Option<String>)>,
    skipped: Vec<TestId>,
    /// The tests that the main pass ran, by suite.
    ran: BTreeMap<Arc<str>, Vec<TestId>>,
}

/// Which tests one start of a binary runs.
#[derive(Clone, Copy)]
enum Which<'a> {
    Filtered,
    Exactly(&'a [TestId]),
    /// With the folder for temporary files, if it is not the usual one.
    OneByOne(&'a [TestId], Option<&'a Utf8Path>),
}

/// The arguments that go to test binaries: the name filters, and the other options.
pub(super) fn harness_args(
    selection: &Selection,
    extra: &Extra,
) -> (Vec<String>, Vec<(String, Option<String>)>) {
    let moved = extra.options.iter().filter(|(flag, _)| HARNESS_OPTIONS.contains(&flag.as_str()));
    let ignored = match selection.run_ignored.as_deref() {
        Some("all") => Some("--include-ignored"),
        Some("only" | "ignored-only") => Some("--ignored"),
        _ => None,
    };
    let (filters, options): (Vec<_>, _) = (extra.harness.iter().chain(moved).cloned())
        .chain(ignored.map(|flag| (flag.to_owned(), None)))
        .filter(|(flag, _)| !OUTPUT_OPTIONS.contains(&flag.as_str()))
        .partition(|(flag, _)| FILTER_OPTIONS.contains(&flag.as_str()));
    ([words(&filters), extra.names.clone()].concat(), options)
}

/// Runs `command`, keeps all that it prints, and shows that as it comes if `shown` says where.
pub(super) fn tee(command: Command, shown: Option<Stream>) -> Result<Finished> {
    let mut output = Vec::new();
    let job = Job::new(command).merged().watch(|_, bytes| {
        output.extend_from_slice(bytes);
        // Nobody watching is no reason to stop the tests.
        let _ = match shown {
            Some(Stream::Out) => {
                std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush())
            }
            Some(Stream::Err) => std::io::stderr().write_all(bytes),
            None => Ok(()),
        };
    });
    let finished = job.run()?;
    interrupt::check()?;
    Ok(Finished { stdout: output, ..finished })
}

impl Libtest {
    pub(super) fn build(
        workspace: &Workspace,
        selection: &Selection,
        extra: Extra,
        toolchain: &Toolchain,
    ) -> Result<Self> {
        let mut command = cargo_command();
        command.args([
            "test",
            "--no-run",
            "--message-format=json-render-diagnostics",
            colour_flag(),
        ]);
        command.args(selection.cargo_flags(RunnerKind::Libtest)).args(selection.target_flags());
        command.args(words(
            extra.options.iter().filter(|(flag, _)| !HARNESS_OPTIONS.contains(&flag.as_str())),
        ));
        let target = toolchain.target(selection.target.as_deref());
        let (std_dir, finished) =
            alongside(|| toolchain.std_dir(target), || Job::new(command).foreground().run());
        // Cargo's own code for a failed build is 101.
        let messages = built(finished?, |code| code == 1)?;
        let cargo = workspace.require_cargo()?;
        let launches = launch::all(&messages, cargo, toolchain, target, &std_dir?)?;
        let binary = |(suite, launch): (&String, &Launch)| Binary {
            suite: suite.as_str().into(),
            path: launch.binary.clone(),
        };
        let (filters, options) = harness_args(selection, &extra);
        let binaries = launches.iter().map(binary).collect();
        Ok(Self { binaries, launches, filters, options, skipped: Vec::new(), ran: BTreeMap::new() })
    }

    pub fn tests(&self) -> Result<Vec<Listed>> {
        let mut tests = Vec::new();
        for Binary { suite, .. } in
            self.binaries.iter().filter(|b| self.launches[&*b.suite].harness)
        {
            let selected: foldhash::HashSet<_> = self.selected(suite)?.into_iter().collect();
            let all = self.list(suite, &[])?.into_iter();
            tests.extend(all.map(|id| Listed { selected: selected.contains(&id), id }));
        }
        Ok(tests)
    }

    /// The tests that the user's arguments would execute.
    fn selected(&self, suite: &Arc<str>) -> Result<Vec<TestId>> {
        let mut tests = self.filtered(suite)?;
        if !self.options.iter().any(|(flag, _)| flag.ends_with("ignored")) {
            let ignored: foldhash::HashSet<_> =
                self.list(suite, &["--ignored".into()])?.into_iter().collect();
            tests.retain(|test| !ignored.contains(test));
        }
        Ok(tests)
    }

    /// The tests that the user's arguments would report on, ignored ones too.
    fn filtered(&self, suite: &Arc<str>) -> Result<Vec<TestId>> {
        self.list(suite, &[words(&self.options), self.filters.clone()].concat())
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
        let skips = self.skipped.iter().any(|test| test.suite == *suite);
        if !(skips && self.launches[&**suite].harness) {
            let first = self.start(suite, Which::Filtered, shown)?;
            return self.finish_after_crash(suite, first, None, shown);
        }
        // `--skip` matches parts of names, so the tests that remain are named instead.
        let (skipped, wanted): (Vec<_>, Vec<_>) =
            self.filtered(suite)?.into_iter().partition(|t| self.skipped.contains(t));
        let mut results = Results::default();
        results.tests.extend(skipped.into_iter().map(|id| TestResult::new(id, Attempt::skip())));
        for batch in batches(&wanted) {
            let first = self.start(suite, Which::Exactly(batch), shown)?;
            results.append(self.finish_after_crash(suite, first, Some(batch), shown)?);
        }
        Ok(results)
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
        let serial = matches!(which, Which::OneByOne(..));
        if let Which::OneByOne(_, temp) = which {
            set_temp(&mut command, temp);
        }
        command.args(words(
            self.options.iter().filter(|(flag, _)| !(serial && flag == "--test-threads")),
        ));
        match which {
            Which::Exactly(tests) | Which::OneByOne(tests, _)
                if launch.harness || !is_whole(tests) =>
            {
                command.args(serial.then_some("--test-threads=1")).arg("--exact");
                command.args(tests.iter().map(|test| &*test.name))
            }
            _ => command.args(&self.filters),
        };
        command.args((launch.harness && shown.is_some()).then(colour_flag));
        let finished = tee(command, shown)?;

        let mut results =
            formats::read(&finished.stdout[..], Some(Format::CargoTest)).unwrap_or_default();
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

fn is_whole(tests: &[TestId]) -> bool {
    matches!(tests, [only] if &*only.name == WHOLE_BINARY)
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
            console::progress(
                "Running",
                format_args!("{} ({suite})", self.launches[&**suite].source),
            );
            let results = self.run_binary(suite, Some(plan.stdout))?;
            let ran = results.tests.iter().filter(|test| test.ran());
            self.ran.insert(Arc::clone(suite), ran.map(|test| test.id.clone()).collect());
            all.append(results);
        }
        Ok(all)
    }
}

impl Rerun for Libtest {
    fn alone(&self, tests: &[TestId], temp: Option<&Utf8Path>) -> Result<Vec<TestResult>> {
        let mut results = Vec::new();
        for test in tests {
            let (finished, again) =
                self.start(&test.suite, Which::OneByOne(std::slice::from_ref(test), temp), None)?;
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

    fn company_of(&self, test: &TestId) -> Vec<TestId> {
        self.ran.get(&test.suite).cloned().unwrap_or_default()
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        company.first().map_or(Ok(Vec::new()), |test| Ok(self.run_binary(&test.suite, None)?.tests))
    }
}
