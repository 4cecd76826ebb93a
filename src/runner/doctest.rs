//! Doctests, which only `cargo test --doc` can run.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::extra::TEST_THREADS;
use super::libtest::{Arguments, colours, is_explained};
use super::{BinaryOrigin, Rerun, Selection, Setup, colour_flag, output};
use crate::model::{Problem, Results, TestId, TestResult};
use crate::process::{self, Stream};
use crate::workspace::{Cargo, cargo_command};

pub struct Doctests {
    cargo: Cargo,
    flags: Vec<String>,
    arguments: Arguments,
    /// Those of the main pass.
    ran: OnceCell<Vec<TestId>>,
}

impl Doctests {
    pub fn new(setup: &Setup, cargo: Option<&Cargo>) -> Result<Self, Problem> {
        let (BinaryOrigin::Cargo(kind, _), Some(cargo)) = (&setup.source, cargo) else {
            let help = "run the doctests in the job that builds the archive";
            return Err(Problem::usage("--doc cannot use prebuilt binaries").help(help));
        };
        let selection = Selection {
            // Quiet cargo would not say whose doctests follow.
            cargo_quiet: 0,
            // nextest also takes words and negative numbers.
            test_threads: setup
                .selection
                .test_threads
                .clone()
                .filter(|n| n.parse::<usize>().is_ok()),
            ..setup.selection.clone()
        };
        let arguments = Arguments::new(&selection, &setup.extra);
        let flags = selection.cargo_flags(*kind);
        Ok(Self { cargo: cargo.clone(), flags, arguments, ran: OnceCell::new() })
    }

    pub fn run(&self, shown: Stream) -> Result<Results> {
        let results = self.start(&self.arguments.all(), Some(shown))?;
        let ran = results.tests.iter().filter(|test| test.ran());
        self.ran.get_or_init(|| ran.map(|test| test.id.clone()).collect());
        Ok(results)
    }

    fn start(&self, args: &[String], shown: Option<Stream>) -> Result<Results> {
        if !self.cargo.targets().any(|(_, target)| target.doctest) {
            return Ok(Results::default());
        }
        let mut command = cargo_command();
        command.args(["test", "--doc", "--no-fail-fast", colour_flag()]).args(&self.flags);
        command.args(["--config", "term.quiet=false", "--"]).args(colours()).args(args);
        let (finished, mut results) = output::run_libtest(command, shown)?;
        // The selected packages may be those without a library.
        if results == Results::default()
            && finished.stdout_text().contains("no library targets found")
        {
            return Ok(results);
        }
        self.cargo.identify(&mut results);
        if !is_explained(&finished, &results) {
            results.incomplete =
                Some(format!("the doctests ended with {}", process::describe(finished.status)));
        }
        Ok(results)
    }
}

/// rustdoc splits filters at spaces, so `src/lib.rs - Cart::add #2` can only be reached by its item,
/// along with that item's other doctests.
fn filters(tests: &[TestId]) -> BTreeSet<String> {
    let item = |test: &TestId| {
        let name = test.name.split(" #").next().unwrap_or_default();
        let item = name.split(' ').filter(|word| *word != "-").nth(1);
        item.or(name.split(' ').next()).map(str::to_owned)
    };
    tests.iter().filter_map(item).collect()
}

impl Rerun for Doctests {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        let mut args = self.arguments.options(&[TEST_THREADS]);
        args.extend(["--test-threads=1".to_owned()].into_iter().chain(filters(tests)));
        Ok(self.start(&args, None)?.tests)
    }

    /// rustdoc does not say when a doctest ran, so any of its crate may have met it.
    fn company_of(&self, test: &TestId, _reach: Duration) -> Vec<TestId> {
        self.ran.get().into_iter().flatten().filter(|it| it.suite == test.suite).cloned().collect()
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        let mut args = self.arguments.options(&[]);
        args.extend(filters(company));
        Ok(self.start(&args, None)?.tests)
    }
}

/// Sends each test to the runner that can run it.
pub struct WithDoctests<'a> {
    pub runner: &'a dyn Rerun,
    pub doctests: Option<&'a Doctests>,
}

impl WithDoctests<'_> {
    fn runner_of(&self, test: &TestId) -> &dyn Rerun {
        self.doctests.filter(|_| test.is_doctest()).map_or(self.runner, |doctests| doctests)
    }
}

impl Rerun for WithDoctests<'_> {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        let (docs, others): (Vec<_>, Vec<_>) = tests.iter().cloned().partition(TestId::is_doctest);
        let mut results = Vec::new();
        for tests in [others, docs].iter().filter(|tests| !tests.is_empty()) {
            results.extend(self.runner_of(&tests[0]).alone(tests)?);
        }
        Ok(results)
    }

    fn company_of(&self, test: &TestId, reach: Duration) -> Vec<TestId> {
        self.runner_of(test).company_of(test, reach)
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        company.first().map_or(Ok(Vec::new()), |test| self.runner_of(test).together(company))
    }
}
