//! Doctests, which only `cargo test --doc` can run.

use anyhow::Result;
use camino::Utf8Path;

use super::extra::TEST_THREADS;
use super::libtest::{Arguments, colours, is_explained};
use super::{Rerun, Selection, Setup, Source, colour_flag, output, set_temp};
use crate::model::{Problem, Results, TestId, TestResult};
use crate::process::{self, Stream};
use crate::workspace::{Cargo, cargo_command};

pub struct Doctests<'a> {
    cargo: &'a Cargo,
    flags: Vec<String>,
    arguments: Arguments,
}

impl<'a> Doctests<'a> {
    pub fn new(setup: &Setup, cargo: Option<&'a Cargo>) -> Result<Self, Problem> {
        let (Source::Cargo(kind, _), Some(cargo)) = (&setup.source, cargo) else {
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
        Ok(Self { cargo, flags: selection.cargo_flags(*kind), arguments })
    }

    pub fn run(&self, shown: Stream) -> Result<Results> {
        self.start(&self.arguments.all(), Some(shown), None)
    }

    fn start(
        &self,
        args: &[String],
        shown: Option<Stream>,
        temp: Option<&Utf8Path>,
    ) -> Result<Results> {
        if !self.cargo.targets().any(|(_, target)| target.doctest) {
            return Ok(Results::default());
        }
        let mut command = cargo_command();
        command.args(["test", "--doc", "--no-fail-fast", colour_flag()]).args(&self.flags);
        command.args(["--config", "term.quiet=false", "--"]).args(colours()).args(args);
        set_temp(&mut command, temp);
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

impl Rerun for Doctests<'_> {
    /// rustdoc splits filters at spaces, so `src/lib.rs - Cart::add #2` can only be reached by its
    /// item, along with that item's other doctests.
    fn alone(&self, tests: &[TestId], temp: Option<&Utf8Path>) -> Result<Vec<TestResult>> {
        let item = |test: &TestId| {
            let name = test.name.split(" #").next().unwrap_or_default();
            name.split(' ')
                .filter(|word| word.len() > 1)
                .nth(1)
                .or(name.split(' ').next())
                .map(str::to_owned)
        };
        let mut args = self.arguments.options(&[TEST_THREADS]);
        args.extend(
            ["--test-threads=1".to_owned()].into_iter().chain(tests.iter().filter_map(item)),
        );
        Ok(self.start(&args, None, temp)?.tests)
    }

    /// rustdoc gives each doctest a process of its own, and does not say when it ran.
    fn company_of(&self, _test: &TestId) -> Vec<TestId> {
        Vec::new()
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.alone(company, None)
    }
}
