//! Running a template, and finding the wanted tests in what it gives.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashMap;

use super::{Sharing, Template, argument, is_go};
use crate::formats::{self, ReadError};
use crate::model::{
    Attempt, Failure, Outcome, Problem, Results, Secrets, TestId, TestResult, text,
};
use crate::process::{self, Job, console, interrupt};
use crate::runner::{Rerun, set_temp};
use crate::workspace::Identifier;

/// The names of one rerun, with their escapes, must fit in a single argument.
const NAME_BYTES: usize = process::ARGUMENT_BYTES / 8;

pub struct Rerunner<'a> {
    template: Template,
    identifier: &'a Identifier<'a>,
    /// The names of failed tests that no other test of the run has.
    unique_names: BTreeSet<Arc<str>>,
    sharing: Option<Sharing>,
    /// The tests of each process of the first run, in their order.
    processes: HashMap<Arc<str>, Vec<TestId>>,
}

impl Sharing {
    fn process(self, test: &TestId, identifier: &Identifier) -> Arc<str> {
        match self {
            Self::Suite => Arc::clone(&test.suite),
            Self::All => identifier.package_of(test).as_str().into(),
        }
    }
}

impl<'a> Rerunner<'a> {
    /// `identifier` is the one that gave the tests of `first` their ids.
    pub fn new(template: Template, first: &Results, identifier: &'a Identifier<'a>) -> Self {
        let failed = first.tests.iter().filter(|test| test.has(Outcome::Fail));
        let mut bearers: HashMap<_, u32> = failed.map(|test| (test.id.name.clone(), 0)).collect();
        let sharing = template.sharing().filter(|_| !bearers.is_empty());
        let mut processes: HashMap<_, Vec<_>> = HashMap::default();
        for test in &first.tests {
            bearers.entry(test.id.name.clone()).and_modify(|count| *count += 1);
            if let Some(sharing) = sharing.filter(|_| test.ran()) {
                processes
                    .entry(sharing.process(&test.id, identifier))
                    .or_default()
                    .push(test.id.clone());
            }
        }
        bearers.retain(|_, count| *count == 1);
        Self {
            template,
            identifier,
            unique_names: bearers.into_keys().collect(),
            sharing,
            processes,
        }
    }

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
        // A parent counts only when it fails by itself, which its failed subtest had hidden.
        let failed_parent = again.iter().find(|result| {
            let rest = test.name.strip_prefix(&*result.id.name).unwrap_or_default();
            (rest.starts_with(" > ") || (rest.starts_with('/') && is_go(&test.name)))
                && result.id.suite == test.suite
                && result.only_failed()
        });
        // Two of the repository's files are two suites, however either is spelled.
        let is_placed = |id: &TestId| self.identifier.is_in_repository(id);
        let respelled = |id: &TestId| argument(id) == wanted && !(is_placed(test) && is_placed(id));
        let found = failed_parent
            .or_else(|| only(&|id| id == test))
            .or_else(|| only(&|id| comparable && !same_suite && respelled(id)));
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

    /// A command that is told the tests' files is run once for each package, and its paths are
    /// taken to start there.
    fn run(&self, tests: &[TestId], temp: Option<&Utf8Path>) -> Result<Vec<TestResult>> {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            let package = self.template.names_files().then(|| self.identifier.package_of(test));
            batches.entry(package).or_default().push(test.clone());
        }
        let mut found = Vec::new();
        for (package, tests) in batches {
            found.extend(self.run_once(&tests, package.as_deref(), temp)?);
        }
        Ok(found)
    }

    fn run_once(
        &self,
        tests: &[TestId],
        package: Option<&Utf8Path>,
        temp: Option<&Utf8Path>,
    ) -> Result<Vec<TestResult>> {
        let scratch = tempfile::tempdir()?;
        let out = Utf8PathBuf::try_from(scratch.path().join("results"))?;
        let as_given: Vec<_> = tests.iter().map(|test| self.identifier.for_runner(test)).collect();
        let words = self.template.command(&as_given, &out);
        let (program, args) =
            words.split_first().ok_or_else(|| Problem::usage("--rerun names no program"))?;
        let mut command = Command::new(program);
        command.args(args);
        set_temp(&mut command, temp);
        // Some runners print their results on standard error.
        let finished = Job::new(command).merged().graceful().run()?;
        interrupt::check()?;

        let read = match self.template.writes_file() {
            true => std::fs::File::open(&out)
                .map_err(ReadError::from)
                .and_then(|file| formats::read(file, None)),
            false => formats::read(&finished.stdout[..], None),
        };
        let mut again = read.unwrap_or_default();
        self.identifier.identify(&mut again, package);
        fail_passes_in_broken_suites(&mut again);
        let found: Vec<_> = tests.iter().filter_map(|test| self.find(test, &again)).collect();
        if found.len() < tests.len() {
            let output = text::strip_colour(&finished.stdout_text()).into_owned();
            let shown = |text| text::inert(&text::clip(&Secrets::of_process().mask(text), 600));
            let line = text::shell_line(&words);
            console::warn(format_args!(
                "the rerun ended with {} and gave no result for {}\n  command: {}\n  output: {}",
                process::describe(finished.status),
                text::count(tests.len() - found.len(), "test"),
                shown(&line),
                shown(&output),
            ));
        }
        Ok(found)
    }
}

impl Rerun for Rerunner<'_> {
    fn alone(&self, tests: &[TestId], temp: Option<&Utf8Path>) -> Result<Vec<TestResult>> {
        self.run(tests, temp)
    }

    fn company_of(&self, test: &TestId) -> Vec<TestId> {
        let all = self
            .sharing
            .and_then(|sharing| self.processes.get(&sharing.process(test, self.identifier)));
        all.map_or(Vec::new(), |all| nearest(all, std::slice::from_ref(test), NAME_BYTES))
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.run(company, None)
    }
}

/// A suite that fails outside its tests once they pass, as a leak check in `TestMain` does, is red
/// in every plain run. Its passes excuse nothing.
fn fail_passes_in_broken_suites(again: &mut Results) {
    let tests = again.tests.iter_mut().filter(|it| again.broken_suites.contains(&it.id.suite));
    for TestResult { id, attempts, .. } in tests {
        for attempt in attempts.iter_mut().filter(|attempt| attempt.outcome == Outcome::Pass) {
            let message = format!("it passed, but {} then failed outside its tests", id.suite);
            let failure = Failure::new(Default::default(), &message, None, "");
            *attempt = Attempt::fail(failure, attempt.duration);
        }
    }
}

/// `tests` and as many others of `all` as fit in `bytes`, in their order. What spoils a test has
/// mostly run before it, so those just before one are kept first.
fn nearest(all: &[TestId], tests: &[TestId], mut bytes: usize) -> Vec<TestId> {
    let wanted: BTreeSet<_> = tests.iter().collect();
    let mut distance = all.len();
    let mut ranked = Vec::from_iter(all.iter().enumerate().rev().map(|(at, test)| {
        distance = if wanted.contains(test) { 0 } else { distance + 1 };
        (distance, at)
    }));
    ranked.sort_unstable();
    ranked.retain(|&(distance, at)| {
        bytes = bytes.saturating_sub(all[at].suite.len() + all[at].name.len() + 2);
        distance == 0 || bytes > 0
    });
    ranked.sort_unstable_by_key(|&(_, at)| at);
    ranked.into_iter().map(|(_, at)| all[at].clone()).collect()
}

#[cfg(test)]
#[test]
fn a_process_too_large_to_name_keeps_the_tests_just_before_the_failed_ones() {
    let tests = |names: &str| Vec::from_iter(names.split(' ').map(|name| TestId::new("s", name)));
    let (all, failed) = (tests("a b c d e f g"), tests("c f"));
    assert_eq!(nearest(&all, &failed, 1000), all);
    assert_eq!(nearest(&all, &failed, 17), tests("b c e f"));
    assert_eq!(nearest(&all, &failed, 0), failed);
}
