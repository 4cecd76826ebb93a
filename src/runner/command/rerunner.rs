//! Running some of a command's tests again.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashMap;

use super::answers::{Answers, fail_passes_of_broken_run};
use super::known::{Kind, Part};
use super::{Known, Scratch, Sharing, Template, check_exit, command_of};
use crate::formats::{self, ReadError};
use crate::model::{Outcome, Results, Secrets, TestId, TestResult, text};
use crate::process::{self, Finished, Job, console, interrupt};
use crate::runner::Rerun;
use crate::workspace::Identifier;

/// The names of one rerun, with their escapes, must fit in a single argument.
const NAME_BYTES: usize = process::ARGUMENT_BYTES / 8;

/// How tests are run again.
#[derive(Clone)]
pub(super) enum Way {
    Template(Template),
    Known(Known),
}

pub struct Rerunner<'a> {
    way: Way,
    identifier: &'a Identifier<'a>,
    /// The names of failed tests that no other test of the run has.
    unique_names: BTreeSet<Arc<str>>,
    sharing: Option<Sharing>,
    /// The tests that ran beside each other in the first run, in their order.
    companies: HashMap<Arc<str>, Vec<TestId>>,
    /// The user's reports of the first run, which are put back if a rerun changes them.
    reports: Vec<(Utf8PathBuf, Vec<u8>)>,
}

impl Sharing {
    fn company(self, test: &TestId, identifier: &Identifier) -> Arc<str> {
        match self {
            Self::Suite => Arc::clone(&test.suite),
            Self::Package => identifier.package_of(test).as_str().into(),
            Self::Run | Self::Sequence => Arc::default(),
        }
    }
}

impl<'a> Rerunner<'a> {
    /// `identifier` is the one that gave the tests of `first` their ids.
    pub fn new(template: Template, first: &Results, identifier: &'a Identifier<'a>) -> Self {
        let sharing = template.sharing();
        Self::of(Way::Template(template), sharing, first.tests.iter(), identifier)
    }

    pub(super) fn of<'t>(
        way: Way,
        sharing: Option<Sharing>,
        first: impl Iterator<Item = &'t TestResult> + Clone,
        identifier: &'a Identifier<'a>,
    ) -> Self {
        let failed = first.clone().filter(|test| test.has(Outcome::Fail));
        let mut bearers: HashMap<_, u32> = failed.map(|test| (test.id.name.clone(), 0)).collect();
        let sharing = sharing.filter(|_| !bearers.is_empty());
        let mut companies: HashMap<_, Vec<_>> = HashMap::default();
        for test in first {
            bearers.entry(test.id.name.clone()).and_modify(|count| *count += 1);
            if let Some(sharing) = sharing.filter(|_| test.ran()) {
                let company = companies.entry(sharing.company(&test.id, identifier));
                company.or_default().push(test.id.clone());
            }
        }
        bearers.retain(|_, count| *count == 1);
        let unique_names = bearers.into_keys().collect();
        Self { way, identifier, unique_names, sharing, companies, reports: Vec::new() }
    }

    /// Keeps these files as they are now.
    pub fn keeping(self, reports: Vec<Utf8PathBuf>) -> Self {
        let read = |path| Some((camino::absolute_utf8(&path).ok()?, std::fs::read(path).ok()?));
        Self { reports: reports.into_iter().filter_map(read).collect(), ..self }
    }

    /// A template that is told the tests' files is run once for each package, and its paths are
    /// taken to start there. A runner that would overlap suites is given one at a time.
    fn run(&self, tests: &[TestId], is_alone: bool) -> Result<Vec<TestResult>> {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            let (package, suite) = match &self.way {
                Way::Template(it) if it.names_files() => {
                    (Some(self.identifier.package_of(test)), None)
                }
                Way::Known(it) if is_alone && it.kind != Kind::Pytest => (None, Some(&test.suite)),
                _ => (None, None),
            };
            batches.entry((package, suite)).or_default().push(test.clone());
        }
        let mut found = Vec::new();
        for ((package, _), tests) in batches {
            found.extend(self.run_once(&tests, is_alone, package.as_deref())?);
        }
        Ok(found)
    }

    fn run_once(
        &self,
        tests: &[TestId],
        is_alone: bool,
        package: Option<&Utf8Path>,
    ) -> Result<Vec<TestResult>> {
        let scratch = Scratch::new()?;
        let as_given: Vec<_> = tests.iter().map(|test| self.identifier.for_runner(test)).collect();
        let command = match &self.way {
            Way::Template(it) => command_of(&it.command(&as_given, &scratch.results()))?,
            Way::Known(it) if is_alone => it.command(Part::Alone(&as_given), &scratch)?,
            Way::Known(it) => it.command(Part::Together(&as_given), &scratch)?,
        };
        let line = line_of(&command);
        // Some runners print their results on standard error.
        let finished = Job::new(command).merged().graceful().run()?;
        let mut again = self.read(&finished, &scratch).unwrap_or_default();
        self.restore_reports()?;
        interrupt::check()?;

        self.identifier.identify(&mut again, package);
        check_exit(&mut again, finished.status);
        fail_passes_of_broken_run(&mut again);
        let answers = Answers::new(&again, self.identifier);
        let find = |test: &TestId| answers.find(test, self.unique_names.contains(&test.name));
        let mut found: Vec<_> = tests.iter().filter_map(find).collect();
        // Some of a large company may well have names that differ from run to run.
        if found.len() < tests.len() && (is_alone || found.is_empty()) {
            warn_of_missing(tests.len() - found.len(), &line, &finished);
        }
        if !is_alone && matches!(self.way, Way::Known(_)) {
            let asked: BTreeSet<_> = tests.iter().collect();
            found.extend(
                again
                    .tests
                    .iter()
                    .filter(|it| !asked.contains(&it.id) && it.only_failed())
                    .cloned(),
            );
        }
        Ok(found)
    }

    fn read(&self, finished: &Finished, scratch: &Scratch) -> Result<Results, ReadError> {
        match &self.way {
            Way::Template(it) if it.writes_file() => {
                formats::read(std::fs::File::open(scratch.results())?, None)
            }
            Way::Known(it) if it.kind != Kind::Go => Ok(it.read(scratch)?.0),
            _ => formats::read(&finished.stdout[..], None),
        }
    }

    fn restore_reports(&self) -> Result<()> {
        for (path, first) in &self.reports {
            if std::fs::read(path).ok().as_ref() != Some(first) {
                path.parent().map(fs_err::create_dir_all).transpose()?;
                fs_err::write(path, first)?;
            }
        }
        Ok(())
    }
}

impl Rerun for Rerunner<'_> {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        self.run(tests, true)
    }

    fn company_of(&self, test: &TestId, _reach: Duration) -> Vec<TestId> {
        let key = self.sharing.map(|sharing| sharing.company(test, self.identifier));
        let Some(all) = key.and_then(|key| self.companies.get(&key)) else { return Vec::new() };
        match (&self.way, self.sharing) {
            (Way::Template(_), _) => nearest(all, std::slice::from_ref(test), NAME_BYTES),
            // Later tests cannot have broken it, unless by being loaded. Our plugin adds the rest of its file.
            (_, Some(Sharing::Sequence)) => {
                let has_failed = |id: &TestId| id == test || self.unique_names.contains(&id.name);
                let last = all.iter().rposition(has_failed).unwrap_or(all.len());
                all.iter().take(last + 1).cloned().collect()
            }
            _ => all.clone(),
        }
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.run(company, false)
    }
}

fn line_of(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    text::shell_line(words.map(|word| word.to_string_lossy()))
}

fn warn_of_missing(tests: usize, line: &str, finished: &Finished) {
    let output = text::strip_colour(&finished.stdout_text()).into_owned();
    let shown = |text| text::inert(&text::clip(&Secrets::of_process().mask(text), 600));
    console::warn(format_args!(
        "the rerun ended with {} and gave no result for {}\n  command: {}\n  output: {}",
        process::describe(finished.status),
        text::count(tests, "test"),
        shown(line),
        shown(&output),
    ));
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
