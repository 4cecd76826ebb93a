//! The recent runs of one environment, in memory.

use std::sync::Arc;

use super::finding::{Finding, Note};
use super::{PastFailure, Rename, Run, RunInfo, Secrets, TestId, TestSet};

/// Every test that a history knows. A test's place here is its number in each [`TestSet`].
pub type Names = indexmap::IndexSet<TestId, foldhash::fast::RandomState>;

#[derive(Clone, Debug, PartialEq)]
pub struct PastRun {
    pub info: RunInfo,
    /// Shared between runs of the same tests.
    pub test_set: Arc<TestSet>,
    /// At most one for each test, with the test's number, and sorted by it.
    pub past_failures: Vec<(usize, PastFailure)>,
}

impl PastRun {
    /// What the test with this number did, if it ran.
    pub fn past_result(&self, number: usize) -> Option<PastResult<'_>> {
        let past_result =
            || PastResult { run: &self.info, past_failure: self.past_failure(number) };
        self.test_set.contains(number).then(past_result)
    }

    pub fn past_failure(&self, number: usize) -> Option<&PastFailure> {
        let found = self.past_failures.binary_search_by_key(&number, |(test, _)| *test);
        found.ok().map(|at| &self.past_failures[at].1)
    }
}

/// One test in one run.
#[derive(Clone, Copy, Debug)]
pub struct PastResult<'a> {
    pub run: &'a RunInfo,
    /// `None` for a plain pass.
    pub past_failure: Option<&'a PastFailure>,
}

impl PastResult<'_> {
    /// Whether the test had a pass that counted.
    pub fn passed(&self) -> bool {
        self.past_failure.is_none_or(PastFailure::is_proof)
    }

    pub fn in_outage(&self) -> bool {
        self.past_failure.is_some_and(|past_failure| past_failure.outage)
    }

    /// It failed in an outage, or got too few retries to tell what the failure was.
    pub fn teaches_nothing(&self) -> bool {
        self.past_failure.is_some_and(|past_failure| past_failure.outage || past_failure.cut_short)
    }

    pub fn blamed(&self) -> bool {
        self.past_failure.is_some_and(|past_failure| past_failure.blamed)
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub names: Names,
    /// Oldest first.
    pub runs: Vec<PastRun>,
    /// What `stress`, `diagnose` and `verify` found, oldest first.
    pub notes: Vec<Note>,
    /// Runs that are stored but older than those loaded.
    pub older_runs: u64,
    /// Part of the stored history could not be read, so the rest may mislead and excuses nothing.
    pub damaged: bool,
}

impl History {
    /// Adds `run` as the newest.
    pub fn push(&mut self, run: Run) {
        let mut number = |test: TestId| self.names.insert_full(test).0;
        let mut past_failures: Vec<_> =
            run.past_failures.into_iter().map(|e| (number(e.test.clone()), e)).collect();
        past_failures.sort_by_key(|(test, _)| *test);
        let tests = run.tests.into_iter().map(number);
        let test_set: TestSet = tests.chain(past_failures.iter().map(|(test, _)| *test)).collect();
        let test_set = match self.runs.last() {
            Some(last) if *last.test_set == test_set => Arc::clone(&last.test_set),
            _ => Arc::new(test_set),
        };
        self.runs.push(PastRun { info: run.info, test_set, past_failures });
    }

    /// Gives other ids to the tests with these numbers, and leaves out those that get none. Two
    /// that then share an id are one test.
    pub fn rename(&mut self, renamed: impl IntoIterator<Item = (usize, Option<TestId>)>) {
        let mut renamed: foldhash::HashMap<_, _> = renamed.into_iter().collect();
        if renamed.is_empty() {
            return;
        }
        let old = std::mem::take(&mut self.names);
        let ids =
            old.iter().zip(0..).map(|(id, at)| renamed.remove(&at).unwrap_or(Some(id.clone())));
        let numbers: Vec<_> = ids.map(|id| Some(self.names.insert_full(id?).0)).collect();
        let mut test_sets = foldhash::HashMap::<Arc<TestSet>, Arc<TestSet>>::default();
        for run in &mut self.runs {
            let test_set =
                test_sets.entry(Arc::clone(&run.test_set)).or_insert_with_key(|test_set| {
                    Arc::new(test_set.iter().filter_map(|test| numbers[test]).collect())
                });
            run.test_set = Arc::clone(test_set);
            run.past_failures.retain_mut(|(test, past_failure)| {
                let Some(number) = numbers[*test] else { return false };
                (*test, past_failure.test) = (number, self.names[number].clone());
                true
            });
            // Of two in one run, the one that proves nothing is kept.
            run.past_failures.sort_by_key(|(test, past_failure)| (*test, past_failure.is_proof()));
            run.past_failures.dedup_by_key(|(test, _)| *test);
        }
        for note in &mut self.notes {
            if let Some(number) = old.get_index_of(&note.test).and_then(|at| numbers[at]) {
                note.test = self.names[number].clone();
            }
        }
    }

    /// The renames that its runs have seen, oldest first.
    pub fn renames(&self) -> impl Iterator<Item = &Rename> {
        self.runs.iter().flat_map(|run| &run.info.renames)
    }

    /// Hands what a test did before `rename`, and its notes, to its new id. The old id stays among
    /// the names.
    pub fn follow(&mut self, rename: &Rename) {
        self.notes.iter_mut().for_each(|note| note.follow(std::slice::from_ref(rename)));
        let Some(from) = self.number_of(&rename.from) else { return };
        let to = self.names.insert_full(rename.to.clone()).0;
        let [old, new] = [from, to].map(|test| TestSet::from_iter([test]));
        let mut test_sets = foldhash::HashMap::<Arc<TestSet>, Arc<TestSet>>::default();
        let earlier = self.runs.iter_mut().take_while(|run| run.info.time < rename.time);
        for run in earlier.filter(|run| run.test_set.contains(from) && !run.test_set.contains(to)) {
            let test_set =
                test_sets.entry(Arc::clone(&run.test_set)).or_insert_with_key(|test_set| {
                    let mut test_set = test_set.without(&old);
                    test_set.add(&new);
                    Arc::new(test_set)
                });
            run.test_set = Arc::clone(test_set);
            if let Some((test, past_failure)) = run.past_failures.iter_mut().find(|it| it.0 == from)
            {
                (*test, past_failure.test) = (to, rename.to.clone());
                run.past_failures.sort_by_key(|(test, _)| *test);
            }
        }
    }

    /// The tests that are in any run.
    pub fn recorded(&self) -> TestSet {
        let mut all = TestSet::default();
        self.runs.iter().for_each(|run| all.add(&run.test_set));
        all
    }

    /// Adds what `other` has of the `wanted` tests that this history lacks.
    pub fn absorb(&mut self, mut other: Self, wanted: impl Fn(&TestId) -> bool) {
        let recorded = other.recorded();
        let unwanted = other.names.iter().enumerate().filter(|(number, test)| {
            !recorded.contains(*number) || self.names.contains(*test) || !wanted(test)
        });
        other.rename(Vec::from_iter(unwanted.map(|(number, _)| (number, None))));
        let offset = self.names.len();
        let mut test_sets = foldhash::HashMap::<Arc<TestSet>, Arc<TestSet>>::default();
        for run in other.runs.iter_mut().filter(|_| offset > 0) {
            let test_set =
                test_sets.entry(Arc::clone(&run.test_set)).or_insert_with_key(|test_set| {
                    Arc::new(test_set.iter().map(|test| test + offset).collect())
                });
            run.test_set = Arc::clone(test_set);
            run.past_failures.iter_mut().for_each(|(test, _)| *test += offset);
        }
        self.names.extend(other.names);
        self.runs.extend(other.runs);
        self.runs.sort_by_key(|run| (run.info.time, run.info.id));
        self.older_runs += other.older_runs;
        self.damaged |= other.damaged;
    }

    /// The place of `test` among the names. One whose name holds a secret is stored with that masked.
    pub fn number_of(&self, test: &TestId) -> Option<usize> {
        self.names.get_index_of(test).or_else(|| {
            let masked = Secrets::of_process().mask_name(&test.name);
            self.names.get_index_of(&TestId::new(test.suite.clone(), masked))
        })
    }

    pub fn total_runs(&self) -> u64 {
        self.older_runs + self.runs.len() as u64
    }

    /// Every run in which `test` had an outcome, oldest first.
    pub fn past_results(&self, test: &TestId) -> Vec<PastResult<'_>> {
        let Some(number) = self.number_of(test) else { return Vec::new() };
        self.runs.iter().filter_map(|run| run.past_result(number)).collect()
    }

    /// The past results of every test that has failed outside an outage, in no order. One pass over
    /// the failures spares a search in each run for each test.
    pub fn stories<'a>(&'a self) -> impl Iterator<Item = (&'a TestId, Vec<PastResult<'a>>)> {
        let mut by_test: foldhash::HashMap<usize, Vec<(usize, &PastFailure)>> = Default::default();
        for (at, run) in self.runs.iter().enumerate() {
            run.past_failures
                .iter()
                .for_each(|(test, it)| by_test.entry(*test).or_default().push((at, it)));
        }
        by_test.retain(|_, past_failures| {
            past_failures.iter().any(|(_, past_failure)| !past_failure.outage)
        });
        by_test.into_iter().map(|(test, past_failures)| {
            let mut past_failures = past_failures.into_iter().peekable();
            let runs = self.runs.iter().enumerate().filter(|(_, run)| run.test_set.contains(test));
            let past_result = |(at, run): (usize, &'a PastRun)| PastResult {
                run: &run.info,
                past_failure: past_failures
                    .next_if(|(run, _)| *run == at)
                    .map(|(_, past_failure)| past_failure),
            };
            let mut past_results = Vec::with_capacity(self.runs.len());
            past_results.extend(runs.map(past_result));
            (&self.names[test], past_results)
        })
    }

    pub fn last_past_result(&self, test: &TestId) -> Option<PastResult<'_>> {
        self.last_past_result_where(test, |_| true)
    }

    fn last_past_result_where(
        &self,
        test: &TestId,
        wanted: impl Fn(&RunInfo) -> bool,
    ) -> Option<PastResult<'_>> {
        let number = self.number_of(test)?;
        self.runs
            .iter()
            .rev()
            .filter(|run| wanted(&run.info))
            .find_map(|run| run.past_result(number))
    }

    /// The tests that failed in any loaded run, sorted.
    pub fn troubled(&self) -> Vec<&TestId> {
        let numbers = self.runs.iter().flat_map(|run| &run.past_failures).map(|(test, _)| *test);
        let mut tests: Vec<_> =
            numbers.collect::<TestSet>().iter().map(|n| &self.names[n]).collect();
        tests.sort();
        tests
    }

    /// What has been found of `test` since it was last verified as fixed, the newest first.
    pub fn findings_on<'a>(&'a self, test: &'a TestId) -> impl Iterator<Item = &'a Finding> {
        let findings = self.notes_on(test).rev().map(|note| &note.finding);
        findings.take_while(|finding| **finding != Finding::Verified)
    }

    /// The notes on `test`, oldest first.
    pub fn notes_on<'a>(&'a self, test: &'a TestId) -> impl DoubleEndedIterator<Item = &'a Note> {
        let masked = (!self.notes.is_empty()).then(|| Secrets::of_process().mask_name(&test.name));
        self.notes.iter().filter(move |Note { test: noted, .. }| {
            noted.suite == test.suite
                && (noted.name == test.name || Some(&*noted.name) == masked.as_deref())
        })
    }
}
