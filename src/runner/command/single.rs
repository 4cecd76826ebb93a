//! One test of go, pytest, Jest or Vitest at a time.

use std::process::Command;

use anyhow::Result;
use foldhash::HashMap;

use super::answers::Answers;
use super::known::{Kind, Part};
use super::{Known, Scratch, exit_code};
use crate::formats;
use crate::model::{Failure, Problem, Results, TestId, TestResult};
use crate::process::{Finished, Job, console, interrupt};
use crate::runner::single::{Language, Single};
use crate::workspace::{Identifier, Workspace};

pub struct SingleKnown {
    words: Vec<String>,
    known: Known,
    workspace: Workspace,
    /// In the order in which they ran.
    tests: Vec<TestId>,
    /// As the runner names each.
    given: HashMap<TestId, TestId>,
    /// Every file loaded, and the run went on to its end.
    pub is_whole: bool,
}

impl SingleKnown {
    /// Runs the whole command once, since not every runner can list its tests.
    pub fn list(words: Vec<String>, workspace: Workspace) -> Result<Self> {
        let (known, scratch) = (Known::find(&words)?, Scratch::new()?);
        console::progress("Listing", "the tests, by running them once");
        let command = known.command(Part::All, &scratch)?;
        let finished = Job::new(command).merged().graceful().run()?;
        interrupt::check()?;
        let identifier = Identifier::new(&workspace);
        let results = read(&known, &finished, &scratch, &identifier);
        let is_whole = results.incomplete.is_none();
        let ran = results.tests.into_iter().filter(|test| test.ran() && !test.ambiguous);
        let tests: Vec<_> = ran.map(|test| test.id).collect();
        if tests.is_empty() {
            let said = Failure::new(Default::default(), &finished.stdout_text(), None, "").message;
            let code = exit_code(finished.status);
            return Err(Problem::cannot_start(format!(
                "the command ended with {code} and ran no test\n{said}"
            ))
            .into());
        }
        let given = tests.iter().map(|test| (test.clone(), identifier.for_runner(test))).collect();
        drop(identifier);
        Ok(Self { words, known, workspace, tests, given, is_whole })
    }

    /// go shuffles all tests before it filters them, so leaving some out keeps the order of the rest.
    fn shuffled(&self, order: u64) -> Result<Known, Problem> {
        let mut words = self.words.clone();
        while let Some(at) = words.iter().position(|word| word.starts_with("-shuffle")) {
            words.drain(at..words.len().min(at + if words[at].contains('=') { 1 } else { 2 }));
        }
        let at = words.iter().position(|word| word == "test").map_or(words.len(), |at| at + 1);
        words.splice(at..at, (order > 0).then(|| format!("-shuffle={order}")));
        Known::find(&words)
    }
}

fn read(known: &Known, finished: &Finished, scratch: &Scratch, identifier: &Identifier) -> Results {
    let mut results = match known.kind {
        Kind::Go => formats::read(&finished.stdout[..], None).unwrap_or_default(),
        _ => known.read(scratch).unwrap_or_default().0,
    };
    identifier.identify(&mut results, None);
    results
}

impl Single for SingleKnown {
    fn language(&self) -> Language {
        match self.known.kind {
            Kind::Go => Language::Go,
            Kind::Pytest => Language::Python,
            Kind::Jest | Kind::Vitest => Language::JavaScript,
        }
    }

    fn tests(&self) -> &[TestId] {
        &self.tests
    }

    fn earlier(&self, test: &TestId) -> Vec<TestId> {
        let kind = self.known.kind;
        let tests = self.tests.iter().take_while(|other| *other != test || kind == Kind::Go);
        let shares = |other: &&TestId| kind == Kind::Pytest || other.suite == test.suite;
        tests.filter(|other| *other != test).filter(shares).cloned().collect()
    }

    fn run(
        &self,
        test: &TestId,
        others: &[TestId],
        order: u64,
        start: &mut dyn FnMut(Command) -> Result<Finished>,
    ) -> Result<(Finished, Option<TestResult>)> {
        let is_go = self.known.kind == Kind::Go;
        let known = if is_go { self.shuffled(order)? } else { self.known.clone() };
        let tests: Vec<_> = others.iter().chain([test]).map(|it| self.given[it].clone()).collect();
        let (scratch, identifier) = (Scratch::new()?, Identifier::new(&self.workspace));
        let finished = start(known.command(Part::Alone(&tests), &scratch)?)?;
        let results = read(&known, &finished, &scratch, &identifier);
        Ok((finished, Answers::new(&results, &identifier).find(test, false)))
    }
}
