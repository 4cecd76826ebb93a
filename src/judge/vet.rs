//! Which tests a change may have made flaky, and whether it did.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Judge;
use crate::model::{Outcome, Results, RunInfo, RunKind, Tally, TestId, TestResult};

/// These catch 19 of 20 tests that fail 1.5% of the time alone, or 15% of the time in company.
const RUNS_ALONE: u64 = 200;
pub const RUNS_IN_COMPANY: u32 = 20;
/// How unlikely the old record must be, at the new rate, to blame the change.
const CHANCE: f64 = 0.05;
/// Less will do for a test that had never flaked: that it does so now points at the change.
const CHANCE_IF_SOUND: f64 = 0.2;
const FAR_ABOVE: f64 = 2.0;
/// A test with a record is repeated until that would have given this many failures.
const EXPECTED_FAILURES: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Candidate {
    pub test: TestId,
    /// Its clean and its flaky runs; `None` for a new test.
    pub record: Option<Tally>,
    /// It failed and then passed in this run.
    pub flaked: bool,
}

impl Judge<'_> {
    /// Those that have flaked already come first. A pinned test is a person's business. `exists` tells
    /// whether the workspace still has a suite.
    pub fn to_vet(
        &self,
        results: &Results,
        run: &RunInfo,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<Candidate> {
        // Running again must not get a change past the vetting that has just blocked it.
        let counts = |earlier: &RunInfo| earlier.ok || !earlier.code.is_same(&run.code);
        let all_count = self.history.runs.iter().all(|earlier| counts(&earlier.info));
        let past = || {
            self.history
                .runs
                .iter()
                .map(|run| &run.info)
                .filter(|run| run.kind != RunKind::Repeat && counts(run))
        };
        if past().all(|run| run.incomplete) || self.history.damaged {
            return Vec::new();
        }
        // Code that history has seen brought nothing, even if only some of its tests ran then.
        let mut changed = BTreeMap::new();
        let moved = self.flaky_and_gone(results, exists);
        let mut candidate = |result: &TestResult| {
            let (test, flaked) = (&result.id, result.has(Outcome::Fail));
            let is_new = !self.history.names.contains(test)
                || (!all_count && self.history.last_sighting_where(test, counts).is_none());
            let worth_it = (is_new || flaked)
                && self.pins.get(test).is_none()
                && !(is_new && moved.contains(test.function()));
            let unseen = || !past().any(|earlier| earlier.code.is_same_for(test, &run.code));
            (worth_it && *changed.entry(test.suite.clone()).or_insert_with(unseen)).then(|| {
                let record = self.record(test);
                let failures = record.flaky_runs;
                let record = (!is_new).then_some(Tally {
                    failures,
                    passes: record.runs() - record.failed_runs - failures,
                });
                Candidate { test: test.clone(), record, flaked }
            })
        };
        let passed = results.tests.iter().filter(|test| test.has(Outcome::Pass));
        let mut candidates: Vec<_> = passed.filter_map(&mut candidate).collect();
        candidates.retain(Candidate::can_be_blamed);
        candidates.sort_by(|a, b| (!a.flaked, &a.test).cmp(&(!b.flaked, &b.test)));
        candidates
    }

    /// A flaky test that moved to another module or binary is no new one.
    fn flaky_and_gone(&self, results: &Results, exists: impl Fn(&str) -> bool) -> HashSet<&str> {
        let present: HashSet<_> = results.tests.iter().map(|test| &test.id).collect();
        let suites: HashSet<_> = present.iter().map(|test| &test.suite).collect();
        let is_gone = |test: &&TestId| {
            !present.contains(test) && (suites.contains(&test.suite) || !exists(&test.suite))
        };
        let gone = self.history.troubled().into_iter().filter(is_gone);
        gone.filter(|test| self.record(test).flaky).map(TestId::function).collect()
    }
}

impl Candidate {
    /// How often to repeat it alone.
    pub fn runs(&self) -> u64 {
        let rate = self.record.map_or(0.0, Tally::rate);
        RUNS_ALONE.min((EXPECTED_FAILURES / rate) as u64)
    }

    /// A record can be so bad, or so short, that no repeats would stand out from it.
    fn can_be_blamed(&self) -> bool {
        self.blame([Tally { failures: self.runs(), passes: 0 }, Tally::default()]).is_some()
    }

    /// Why the change is to blame, given how the test fared in unprovoked repeats, alone and in
    /// company.
    pub fn blame(&self, repeats: [Tally; 2]) -> Option<String> {
        let worst = repeats.into_iter().max_by(|a, b| a.rate().total_cmp(&b.rate()))?;
        let worse = |record: Tally| {
            repeats.into_iter().find(|now| {
                now.rate() >= FAR_ABOVE * record.rate()
                    && now.by_chance(record)
                        < if record.failures == 0 { CHANCE_IF_SOUND } else { CHANCE }
            })
        };
        match self.record {
            None if worst.failures > 0 => {
                Some(format!("it is new in this change, and failed {} repeats", worst.failed()))
            }
            None => self.flaked.then(|| "it is new in this change".into()),
            Some(record) => worse(record).map(|now| {
                format!(
                    "it failed {} repeats after this change, and {} runs before it",
                    now.failed(),
                    record.failed()
                )
            }),
        }
    }
}
