//! A command with placeholders, which runs chosen tests of any runner.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::{Sharing, split};
use crate::model::{Problem, TestId};

const READY: [(&str, &str); 4] = [
    ("go", "go test -json -count=1 -run {regex} {suites}"),
    ("pytest", "pytest --junitxml={out} {names}"),
    ("jest", "npx --no -- jest --json --outputFile={out} --testNamePattern={regex}"),
    (
        "vitest",
        "npx --no -- vitest run --reporter=json --outputFile={out} --testNamePattern={regex} {suites}",
    ),
];

/// Other words in braces may be the command's own.
const SLIPS: [&str; 5] = ["{name}", "{suite}", "{test}", "{tests}", "{output}"];

const SHARING: [(&str, Sharing); 7] = [
    ("cargo test", Sharing::Suite),
    ("go test", Sharing::Suite),
    ("gotestsum", Sharing::Suite),
    ("jest", Sharing::Suite),
    ("vitest", Sharing::Suite),
    ("mocha", Sharing::Package),
    ("pytest", Sharing::Package),
];

#[derive(Clone, Debug)]
pub struct Template(Vec<String>);

impl Template {
    pub fn parse(given: &str) -> Result<Self, Problem> {
        let ready = READY.iter().find(|(name, _)| *name == given);
        let words = split(ready.map_or(given, |(_, line)| line))?;
        let mut values = words.iter().filter_map(|word| word.rsplit('=').next());
        if let Some(slip) = values.find(|value| SLIPS.contains(value)) {
            let help = "they are {names}, {suites}, {regex} and {out}";
            return Err(Problem::usage(format!("{slip} is no placeholder")).help(help));
        }
        Ok(Self(words))
    }

    /// Which tests run in one process, if the command names a runner that we know.
    pub(super) fn sharing(&self) -> Option<Sharing> {
        let programs: Vec<_> = self.0.iter().filter_map(|w| Utf8Path::new(w).file_stem()).collect();
        let named = |runner: &str| {
            let (program, subcommand) = runner.split_once(' ').unzip();
            let from = programs.iter().position(|word| *word == program.unwrap_or(runner));
            from.is_some_and(|at| subcommand.is_none_or(|word| programs[at..].contains(&word)))
        };
        SHARING.into_iter().find_map(|(runner, sharing)| named(runner).then_some(sharing))
    }

    /// Whether the command is told the tests' files, and so runs no other package's.
    pub(super) fn names_files(&self) -> bool {
        self.0.iter().any(|word| word.contains("{names}") || word.contains("{suites}"))
    }

    pub(super) fn writes_file(&self) -> bool {
        self.0.iter().any(|word| word.contains("{out}"))
    }

    pub(super) fn command(&self, tests: &[TestId], out: &Utf8Path) -> Vec<String> {
        // A test's name must not turn into an option.
        let harmless =
            |word: &str, value: &String| !(word.starts_with('{') && value.starts_with('-'));
        let names: Vec<_> = tests.iter().map(argument).collect();
        let suites: BTreeSet<_> = tests.iter().map(|test| test.suite.to_string()).collect();
        let values = [
            ("{names}", names),
            ("{suites}", suites.into_iter().filter(|suite| !suite.is_empty()).collect()),
            ("{regex}", vec![any_of(tests, pattern)]),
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
pub(super) fn argument(test: &TestId) -> String {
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

pub(super) fn is_go(name: &str) -> bool {
    ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && !name.contains(' ')
}

/// A regular expression for all of `tests`, from one for each name.
pub(super) fn any_of(tests: &[TestId], pattern: fn(&str) -> String) -> String {
    tests.iter().map(|test| pattern(&test.name)).collect::<Vec<_>>().join("|")
}

fn pattern(name: &str) -> String {
    if is_go(name) { go_pattern(name) } else { title_pattern(name) }
}

/// Go matches each level of a subtest's name on its own.
pub(super) fn go_pattern(name: &str) -> String {
    name.split('/').map(|part| format!("^{}$", regex::escape(part))).collect::<Vec<_>>().join("/")
}

/// Vitest's reports put ` > ` after the title of a group, and its filter only a space.
pub(super) fn title_pattern(name: &str) -> String {
    format!("^{}$", regex::escape(name).replace(" > ", " (> )?"))
}
