//! One doctest at a time. rustdoc compiles it anew for each run.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;

use super::{Language, Single};
use crate::formats::{self, Format};
use crate::model::{Attempt, Location, TestId, TestResult};
use crate::process::{Finished, Job};
use crate::runner::{Selection, built};
use crate::workspace::{Cargo, cargo_command};

pub struct SingleDoctests {
    flags: Vec<String>,
    tests: Vec<TestId>,
    /// What rustdoc calls each today, and where it is.
    listed: BTreeMap<TestId, (String, Location)>,
}

impl SingleDoctests {
    pub fn list(cargo: &Cargo, selection: &Selection) -> Result<Self> {
        // Quiet cargo would not say whose doctests follow.
        let selection = Selection { cargo_quiet: 0, ..selection.without_jobs() };
        let flags = selection.cargo_flags(selection.runner_kind());
        let mut this = Self { flags, tests: Vec::new(), listed: BTreeMap::new() };
        let mut list = this.command();
        list.arg("--list");
        let finished = Job::new(list).merged().graceful().run()?;
        if !finished.success() {
            crate::process::console::print(finished.stdout_text());
        }
        let printed = built(finished, |code| code == 1)?;

        let (mut suite, mut names, mut tests) = (String::new(), Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&printed).lines() {
            if let Some(name) = line.trim().strip_prefix("Doc-tests ") {
                let owner =
                    cargo.targets().find(|(_, it)| it.doctest && it.name.replace('-', "_") == name);
                let package = owner.map_or(name, |(package, _)| &package.name);
                suite = format!("{package}{}", TestId::DOCTESTS);
            } else if let Some(name) = line.strip_suffix(": test")
                && let Some(location) = place(name)
            {
                let result = TestResult::new(TestId::new(&*suite, name), Attempt::pass(None));
                names.push((name.to_owned(), location.clone()));
                tests.push(TestResult { location: Some(Box::new(location)), ..result });
            }
        }
        formats::name_doctests(&mut tests);
        this.listed = tests.into_iter().map(|test| test.id).zip(names).collect();
        this.tests = this.listed.keys().cloned().collect();
        Ok(this)
    }

    fn command(&self) -> Command {
        let mut command = cargo_command();
        command.args(["test", "--doc", "--no-fail-fast", "--color=never"]).args(&self.flags);
        command.args(["--config", "term.quiet=false", "--"]);
        command
    }
}

/// Reads `src/lib.rs - add (line 7)`.
fn place(name: &str) -> Option<Location> {
    let line = name.strip_suffix(')')?.rsplit_once("(line ")?.1.parse().ok()?;
    Some(Location { file: name.split_once(" -")?.0.replace('\\', "/"), line: Some(line) })
}

/// rustdoc splits its filters at spaces, so the test is chosen by its line, and others with that line
/// are left out by a word of their own.
fn filters<'a>(name: &'a str, all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let line = name.rsplit(' ').next().unwrap_or(name);
    let others = all.filter(|other| other.contains(line));
    let own_words = others.filter_map(|other| other.split(' ').find(|word| !name.contains(word)));
    own_words.flat_map(|word| ["--skip", word]).chain([line]).collect()
}

impl Single for SingleDoctests {
    fn language(&self) -> Language {
        Language::Rust
    }

    fn tests(&self) -> &[TestId] {
        &self.tests
    }

    /// Each has a process of its own.
    fn earlier(&self, _: &TestId) -> Vec<TestId> {
        Vec::new()
    }

    fn run(
        &self,
        test: &TestId,
        _: &[TestId],
        _: u64,
        start: &mut dyn FnMut(Command) -> Result<Finished>,
    ) -> Result<(Finished, Option<TestResult>)> {
        let (name, location) = &self.listed[test];
        let mut command = self.command();
        command.args(filters(name, self.listed.values().map(|(name, _)| &**name)));
        let finished = start(command)?;
        let results =
            formats::read(&finished.stdout[..], Some(Format::CargoTest)).unwrap_or_default();
        let is_it = |result: &TestResult| result.location.as_deref() == Some(location);
        Ok((finished, results.tests.into_iter().find(is_it)))
    }
}

#[cfg(test)]
#[test]
fn the_filters_leave_one_doctest() {
    let all =
        ["a.rs - add (line 7)", "a.rs - add (line 17)", "b.rs - add (line 7)", "a.rs - (line 9)"];
    assert_eq!(filters(all[0], all.into_iter()), ["--skip", "17)", "--skip", "b.rs", "7)"]);
}
