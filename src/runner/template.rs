//! Rerunning failed tests of any runner, by a command with placeholders and no shell.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashMap;

use super::Rerun;
use crate::formats::{self, ReadError};
use crate::model::{Outcome, Problem, Results, TestId, TestResult, text};
use crate::process::{self, Job, console, interrupt};

const READY: [(&str, &str); 3] = [
    ("go", "go test -json -count=1 -run {regex} {suites}"),
    ("pytest", "pytest --junitxml={out} {names}"),
    ("jest", "npx --no -- jest --json --outputFile={out} --testNamePattern={regex}"),
];

/// Splits a command line as a POSIX shell would, and expands nothing.
pub fn split(line: &str) -> Result<Vec<String>, Problem> {
    let words = shlex::split(line).filter(|words| !words.is_empty());
    words.ok_or_else(|| {
        Problem::usage(format!("`{line}` is not a command")).help("check its quotes")
    })
}

#[derive(Debug)]
pub struct Template(Vec<String>);

impl Template {
    pub fn parse(given: &str) -> Result<Self, Problem> {
        split(READY.iter().find(|(name, _)| *name == given).map_or(given, |(_, ready)| ready))
            .map(Self)
    }

    /// `identify` is applied to each rerun's results, as it was to `first`.
    pub fn for_tests<F: Fn(&mut Results)>(self, first: &Results, identify: F) -> Rerunner<F> {
        let failed = first.tests.iter().filter(|test| test.has(Outcome::Fail));
        let mut bearers: HashMap<_, u32> = failed.map(|test| (test.id.name.clone(), 0)).collect();
        for test in &first.tests {
            bearers.entry(test.id.name.clone()).and_modify(|count| *count += 1);
        }
        bearers.retain(|_, count| *count == 1);
        Rerunner { template: self, identify, unique_names: bearers.into_keys().collect() }
    }

    fn command(&self, tests: &[TestId], out: &Utf8Path) -> Vec<String> {
        // A test's name must not turn into an option.
        let harmless =
            |word: &str, value: &String| !(word.starts_with('{') && value.starts_with('-'));
        let names: Vec<_> = tests.iter().map(argument).collect();
        let suites: BTreeSet<_> = tests.iter().map(|test| test.suite.to_string()).collect();
        let pattern = tests.iter().map(|test| pattern(&test.name)).collect::<Vec<_>>().join("|");
        let values = [
            ("{names}", names),
            ("{suites}", suites.into_iter().filter(|suite| !suite.is_empty()).collect()),
            ("{regex}", vec![pattern]),
            ("{out}", vec![out.to_string()]),
        ];
        let expand = |word: &String| -> Vec<String> {
            match values.iter().find(|(placeholder, _)| word.contains(placeholder)) {
                Some((placeholder, values)) => {
                    // {out} goes in first, so that nothing in a test's name is expanded.
                    let word = word.replace("{out}", out.as_str());
                    let values = values.iter().filter(|value| harmless(&word, value));
                    values.map(|value| word.replace(placeholder, value)).collect()
                }
                None => vec![word.clone()],
            }
        };
        self.0.iter().flat_map(expand).collect()
    }
}

/// pytest's node id for a Python test, and the plain name for any other.
fn argument(test: &TestId) -> String {
    if test.suite.ends_with(".py") {
        return format!("{}::{}", test.suite, test.name);
    }
    // pytest's JUnit report has `tests.test_cart.TestAdd` for `tests/test_cart.py::TestAdd`.
    let parts: Vec<_> = test.suite.split('.').collect();
    let node = (1..=parts.len()).rev().find_map(|end| {
        let file = format!("{}.py", parts[..end].join("/"));
        Utf8Path::new(&file)
            .is_file()
            .then(|| [&[&*file], &parts[end..], &[&*test.name]].concat().join("::"))
    });
    node.unwrap_or_else(|| test.name.to_string())
}

fn is_go(name: &str) -> bool {
    ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && !name.contains(' ')
}

fn pattern(name: &str) -> String {
    let whole = |part| format!("^{}$", regex::escape(part));
    // Go matches each level of a subtest's name on its own.
    if is_go(name) { name.split('/').map(whole).collect::<Vec<_>>().join("/") } else { whole(name) }
}

pub struct Rerunner<F> {
    template: Template,
    identify: F,
    /// The names of failed tests that no other test of the run has.
    unique_names: BTreeSet<std::sync::Arc<str>>,
}

impl<F: Fn(&mut Results)> Rerunner<F> {
    /// The rerun may write another format than the run did, which spells suites differently.
    fn find(&self, test: &TestId, again: &Results) -> Option<TestResult> {
        let (complete, again) = (again.incomplete.is_none(), &again.tests);
        let only = |fits: &dyn Fn(&TestId) -> bool| {
            let mut found = again.iter().filter(|result| result.ran() && fits(&result.id));
            found.next().filter(|_| found.next().is_none())
        };
        let wanted = argument(test);
        let comparable = wanted != *test.name || self.unique_names.contains(&test.name);
        let same_suite = again.iter().any(|result| result.id.suite == test.suite);
        let found = only(&|id| id == test)
            .or_else(|| only(&|id| comparable && !same_suite && argument(id) == wanted));
        // A Go test that failed by itself has no result of its own once it passes: its subtests have.
        let is_part = |result: &&TestResult| {
            result.id.suite == test.suite
                && result
                    .id
                    .name
                    .strip_prefix(&*test.name)
                    .is_some_and(|rest| rest.starts_with('/'))
        };
        let parts = || again.iter().filter(is_part);
        let whole =
            || parts().find(|part| part.has(Outcome::Fail)).or(parts().find(|part| part.ran()));
        let found = found.or_else(|| whole().filter(|_| complete && is_go(&test.name)));
        found.map(|result| TestResult { id: test.clone(), ..result.clone() })
    }
}

impl<F: Fn(&mut Results)> Rerun for Rerunner<F> {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        let scratch = tempfile::tempdir()?;
        let out = Utf8PathBuf::try_from(scratch.path().join("results"))?;
        let words = self.template.command(tests, &out);
        let (program, args) =
            words.split_first().ok_or_else(|| Problem::usage("--rerun names no program"))?;
        let mut command = Command::new(program);
        command.args(args);
        // Some runners print their results on standard error.
        let finished = Job::new(command).merged().graceful().run()?;
        interrupt::check()?;

        let read = match self.template.0.iter().any(|word| word.contains("{out}")) {
            true => std::fs::File::open(&out)
                .map_err(ReadError::from)
                .and_then(|file| formats::read(file, None)),
            false => formats::read(&finished.stdout[..], None),
        };
        let mut again = read.unwrap_or_default();
        (self.identify)(&mut again);
        let found: Vec<_> = tests.iter().filter_map(|test| self.find(test, &again)).collect();
        if found.len() < tests.len() {
            let output = text::strip_colour(&finished.stdout_text()).into_owned();
            console::warn(format_args!(
                "the rerun ended with {} and gave no result for {}\n  command: {}\n  output: {}",
                process::describe(finished.status),
                text::count(tests.len() - found.len(), "test"),
                text::inert(&text::shell_line(&words)),
                text::inert(&text::clip(&crate::model::Secrets::of_process().mask(&output), 600)),
            ));
        }
        Ok(found)
    }
}
