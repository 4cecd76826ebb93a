//! Finding the wanted tests in what a rerun gave.

use foldhash::{HashMap, HashSet};

use super::template::{argument, is_go};
use crate::model::{Attempt, Failure, Outcome, Results, TestId, TestResult};
use crate::workspace::Identifier;

pub struct Answers<'a> {
    again: &'a Results,
    identifier: &'a Identifier<'a>,
    /// The tests that ran. `None` for an id that several have.
    by_id: HashMap<&'a TestId, Option<&'a TestResult>>,
    suites: HashSet<&'a str>,
    failed: Vec<&'a TestResult>,
}

impl<'a> Answers<'a> {
    pub fn new(again: &'a Results, identifier: &'a Identifier<'a>) -> Self {
        let mut by_id = HashMap::default();
        for result in again.tests.iter().filter(|result| result.ran()) {
            by_id.entry(&result.id).and_modify(|it| *it = None).or_insert(Some(result));
        }
        let suites = again.tests.iter().map(|result| &*result.id.suite).collect();
        let failed = again.tests.iter().filter(|result| result.only_failed()).collect();
        Self { again, identifier, by_id, suites, failed }
    }

    /// `is_unique` says that no other test of the first run has its name.
    pub fn find(&self, test: &TestId, is_unique: bool) -> Option<TestResult> {
        let found = (self.failed_parent(test))
            .or_else(|| *self.by_id.get(test)?)
            .or_else(|| self.respelled(test, is_unique))
            .or_else(|| self.subtest(test));
        found.map(|result| TestResult { id: test.clone(), ..result.clone() })
    }

    /// A parent counts only when it fails by itself, which its failed subtest had hidden.
    fn failed_parent(&self, test: &TestId) -> Option<&TestResult> {
        self.failed.iter().copied().find(|result| {
            let rest = test.name.strip_prefix(&*result.id.name).unwrap_or_default();
            (rest.starts_with(" > ") || (rest.starts_with('/') && is_go(&test.name)))
                && result.id.suite == test.suite
        })
    }

    /// The rerun may write another format than the run did, which spells suites differently, or
    /// leaves out the ` > ` after a group's title.
    fn respelled(&self, test: &TestId, is_unique: bool) -> Option<&TestResult> {
        let only = |fits: &dyn Fn(&TestId) -> bool| {
            let mut found = self.again.tests.iter().filter(|it| it.ran() && fits(&it.id));
            found.next().filter(|_| found.next().is_none())
        };
        if self.suites.contains(&*test.suite) {
            let plain = test.name.replace(" > ", " ");
            let is_plain = |id: &TestId| id.suite == test.suite && *id.name == plain;
            return (plain != *test.name).then(|| only(&is_plain))?;
        }
        let wanted = argument(test);
        // Two of the repository's files are two suites, however either is spelled.
        let is_placed = |id: &TestId| self.identifier.is_in_repository(id);
        let fits = |id: &TestId| argument(id) == wanted && !(is_placed(test) && is_placed(id));
        (wanted != *test.name || is_unique).then(|| only(&fits))?
    }

    /// A Go test that failed by itself has no result of its own once it passes: its subtests have.
    fn subtest(&self, test: &TestId) -> Option<&TestResult> {
        if self.again.incomplete.is_some() || !is_go(&test.name) {
            return None;
        }
        let mut parts = self.again.tests.iter().filter(|result| {
            let rest = result.id.name.strip_prefix(&*test.name);
            result.id.suite == test.suite && rest.is_some_and(|rest| rest.starts_with('/'))
        });
        parts.clone().find(|part| part.has(Outcome::Fail)).or_else(|| parts.find(|it| it.ran()))
    }
}

/// A run that fails outside its tests once they pass, as a leak check in `TestMain` does, is red as
/// a plain run too. So its passes excuse nothing; if it names the suites at fault, only theirs.
pub fn fail_passes_of_broken_run(again: &mut Results) {
    let Some(why) = &again.incomplete else { return };
    let broken = &again.broken_suites;
    let tests = again.tests.iter_mut();
    for test in tests.filter(|it| broken.is_empty() || broken.contains(&it.id.suite)) {
        for attempt in test.attempts.iter_mut().filter(|attempt| attempt.outcome == Outcome::Pass) {
            let message = format!("it passed, but {why}");
            let failure = Failure::new(Default::default(), &message, None, "");
            *attempt = Attempt::fail(failure, attempt.duration);
        }
    }
}
