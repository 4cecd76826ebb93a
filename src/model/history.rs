//! The recent runs of one environment, in memory.

use std::sync::Arc;

use super::finding::{Finding, Note};
use super::{Exception, Rename, Roster, Run, RunInfo, Secrets, TestId};

/// Every test that a history knows. A test's place here is its number in each [`Roster`].
pub type Names = indexmap::IndexSet<TestId, foldhash::fast::RandomState>;

#[derive(Clone, Debug, PartialEq)]
pub struct PastRun {
    pub info: RunInfo,
    /// Shared between runs of the same tests.
    pub roster: Arc<Roster>,
    /// At most one for each test, with the test's number, and sorted by it.
    pub exceptions: Vec<(usize, Exception)>,
}

impl PastRun {
    /// What the test with this number did, if it ran.
    pub fn sighting(&self, number: usize) -> Option<Sighting<'_>> {
        let sighting = || Sighting { run: &self.info, exception: self.exception(number) };
        self.roster.contains(number).then(sighting)
    }

    pub fn exception(&self, number: usize) -> Option<&Exception> {
        let found = self.exceptions.binary_search_by_key(&number, |(test, _)| *test);
        found.ok().map(|at| &self.exceptions[at].1)
    }
}

/// One test in one run.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    pub run: &'a RunInfo,
    /// `None` for a plain pass.
    pub exception: Option<&'a Exception>,
}

impl Sighting<'_> {
    /// Whether the test had a pass that counted.
    pub fn passed(&self) -> bool {
        self.exception.is_none_or(Exception::is_proof)
    }

    pub fn in_outage(&self) -> bool {
        self.exception.is_some_and(|exception| exception.outage)
    }

    /// It failed in an outage, or got too few retries to tell what the failure was.
    pub fn teaches_nothing(&self) -> bool {
        self.exception.is_some_and(|exception| exception.outage || exception.cut_short)
    }

    pub fn blamed(&self) -> bool {
        self.exception.is_some_and(|exception| exception.blamed)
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
        let mut exceptions: Vec<_> =
            run.exceptions.into_iter().map(|e| (number(e.test.clone()), e)).collect();
        exceptions.sort_by_key(|(test, _)| *test);
        let tests = run.tests.into_iter().map(number);
        let roster: Roster = tests.chain(exceptions.iter().map(|(test, _)| *test)).collect();
        let roster = match self.runs.last() {
            Some(last) if *last.roster == roster => Arc::clone(&last.roster),
            _ => Arc::new(roster),
        };
        self.runs.push(PastRun { info: run.info, roster, exceptions });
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
        let mut rosters = foldhash::HashMap::<Arc<Roster>, Arc<Roster>>::default();
        for run in &mut self.runs {
            let roster = rosters.entry(Arc::clone(&run.roster)).or_insert_with_key(|roster| {
                Arc::new(roster.iter().filter_map(|test| numbers[test]).collect())
            });
            run.roster = Arc::clone(roster);
            run.exceptions.retain_mut(|(test, exception)| {
                let Some(number) = numbers[*test] else { return false };
                (*test, exception.test) = (number, self.names[number].clone());
                true
            });
            // Of two in one run, the one that proves nothing is kept.
            run.exceptions.sort_by_key(|(test, exception)| (*test, exception.is_proof()));
            run.exceptions.dedup_by_key(|(test, _)| *test);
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
        let [old, new] = [from, to].map(|test| Roster::from_iter([test]));
        let mut rosters = foldhash::HashMap::<Arc<Roster>, Arc<Roster>>::default();
        let earlier = self.runs.iter_mut().take_while(|run| run.info.time < rename.time);
        for run in earlier.filter(|run| run.roster.contains(from) && !run.roster.contains(to)) {
            let roster = rosters.entry(Arc::clone(&run.roster)).or_insert_with_key(|roster| {
                let mut roster = roster.without(&old);
                roster.add(&new);
                Arc::new(roster)
            });
            run.roster = Arc::clone(roster);
            if let Some((test, exception)) = run.exceptions.iter_mut().find(|it| it.0 == from) {
                (*test, exception.test) = (to, rename.to.clone());
                run.exceptions.sort_by_key(|(test, _)| *test);
            }
        }
    }

    /// The tests that are in any run.
    pub fn recorded(&self) -> Roster {
        let mut all = Roster::default();
        self.runs.iter().for_each(|run| all.add(&run.roster));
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
        let mut rosters = foldhash::HashMap::<Arc<Roster>, Arc<Roster>>::default();
        for run in other.runs.iter_mut().filter(|_| offset > 0) {
            let roster = rosters.entry(Arc::clone(&run.roster)).or_insert_with_key(|roster| {
                Arc::new(roster.iter().map(|test| test + offset).collect())
            });
            run.roster = Arc::clone(roster);
            run.exceptions.iter_mut().for_each(|(test, _)| *test += offset);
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
    pub fn sightings(&self, test: &TestId) -> Vec<Sighting<'_>> {
        let Some(number) = self.number_of(test) else { return Vec::new() };
        self.runs.iter().filter_map(|run| run.sighting(number)).collect()
    }

    /// The sightings of every test that has failed outside an outage, in no order. One pass over
    /// the exceptions spares a search in each run for each test.
    pub fn stories<'a>(&'a self) -> impl Iterator<Item = (&'a TestId, Vec<Sighting<'a>>)> {
        let mut by_test: foldhash::HashMap<usize, Vec<(usize, &Exception)>> = Default::default();
        for (at, run) in self.runs.iter().enumerate() {
            run.exceptions
                .iter()
                .for_each(|(test, it)| by_test.entry(*test).or_default().push((at, it)));
        }
        by_test.retain(|_, exceptions| exceptions.iter().any(|(_, exception)| !exception.outage));
        by_test.into_iter().map(|(test, exceptions)| {
            let mut exceptions = exceptions.into_iter().peekable();
            let runs = self.runs.iter().enumerate().filter(|(_, run)| run.roster.contains(test));
            let sighting = |(at, run): (usize, &'a PastRun)| Sighting {
                run: &run.info,
                exception: exceptions
                    .next_if(|(run, _)| *run == at)
                    .map(|(_, exception)| exception),
            };
            let mut sightings = Vec::with_capacity(self.runs.len());
            sightings.extend(runs.map(sighting));
            (&self.names[test], sightings)
        })
    }

    pub fn last_sighting(&self, test: &TestId) -> Option<Sighting<'_>> {
        self.last_sighting_where(test, |_| true)
    }

    pub fn last_sighting_where(
        &self,
        test: &TestId,
        wanted: impl Fn(&RunInfo) -> bool,
    ) -> Option<Sighting<'_>> {
        let number = self.number_of(test)?;
        self.runs.iter().rev().filter(|run| wanted(&run.info)).find_map(|run| run.sighting(number))
    }

    /// The tests that failed in any loaded run, sorted.
    pub fn troubled(&self) -> Vec<&TestId> {
        let numbers = self.runs.iter().flat_map(|run| &run.exceptions).map(|(test, _)| *test);
        let mut tests: Vec<_> =
            numbers.collect::<Roster>().iter().map(|n| &self.names[n]).collect();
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
