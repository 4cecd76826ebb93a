//! Which tests never ran, when only history can say.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Judge;
use crate::model::{PastRun, Results, RunInfo, RunKind, TestId, TestSet};

/// How many of the latest whole runs are candidates for "the same selection".
const CANDIDATES: usize = 64;

/// The suites of an earlier run of which a run has no test.
pub struct MissingSuites<'a> {
    pub earlier: &'a RunInfo,
    /// The tests of each.
    pub suites: Vec<Vec<&'a TestId>>,
}

/// A run beside the earlier one that is most like it.
struct Likeness<'a> {
    earlier: &'a PastRun,
    missing: Vec<&'a TestId>,
}

/// What stands for the file of `test`. jest-junit gives every test outside a `describe` the suite
/// `undefined`, whichever file it is in.
pub(super) fn suite_or_title(test: &TestId) -> &str {
    if &*test.suite == "undefined" { test.name.trim() } else { &test.suite }
}

impl<'a> Judge<'a> {
    /// The tests that a crash kept from running.
    pub fn lost_to_crash(&self, results: &Results) -> Vec<TestId> {
        self.missing(results, |_| true)
    }

    /// The tests that a failure may have cancelled, under a runner that does not say so. A filter
    /// looks the same, so they count only if the run would otherwise be green.
    pub fn lost_to_fail_fast(&self, results: &Results) -> Vec<TestId> {
        self.missing(results, |run| run.past_failures.iter().all(|(_, it)| it.is_proof()))
    }

    /// A suite whose tests have all turned up in new suites was renamed, and is not missing.
    pub fn missing_suites(&self, results: &Results) -> Option<MissingSuites<'a>> {
        let Likeness { earlier, missing } = self.compare(results, |_| true)?;
        let present = results.tests.iter().map(|test| &test.id);
        let suites: HashSet<_> = present.clone().map(suite_or_title).collect();
        let is_old =
            |test| self.history.number_of(test).is_some_and(|n| earlier.test_set.contains(n));
        let old_suites: HashSet<_> =
            present.clone().filter(|test| is_old(test)).map(|test| &test.suite).collect();
        let moved: HashSet<_> =
            present.filter(|test| !old_suites.contains(&test.suite)).map(|it| &it.name).collect();
        let mut by_suite = BTreeMap::<_, Vec<_>>::new();
        for test in missing.into_iter().filter(|test| !suites.contains(suite_or_title(test))) {
            by_suite.entry(suite_or_title(test)).or_default().push(test);
        }
        by_suite.retain(|_, tests| !tests.iter().all(|test| moved.contains(&test.name)));
        let suites = Vec::from_iter(by_suite.into_values());
        (!suites.is_empty()).then_some(MissingSuites { earlier: &earlier.info, suites })
    }

    fn missing(&self, results: &Results, is_whole: impl Fn(&PastRun) -> bool) -> Vec<TestId> {
        let missing = self.compare(results, is_whole).map(|likeness| likeness.missing);
        missing.into_iter().flatten().cloned().collect()
    }

    /// Runs may be filtered or sharded, so `results` is compared with the latest whole run that
    /// holds the most of its tests. `None` if no test of such a run is missing.
    fn compare(
        &self,
        results: &Results,
        is_whole: impl Fn(&PastRun) -> bool,
    ) -> Option<Likeness<'a>> {
        let history = self.history;
        // Where passes go unnamed, a missing name means nothing.
        if results.unnamed_passes > 0 || history.runs.is_empty() {
            return None;
        }
        let tests = results.tests.iter().map(|test| &test.id).chain(&results.unrun);
        // Tests mostly come in the order of earlier runs, which spares a look-up for each.
        let mut next = 0;
        let number = |test: &TestId| {
            let is_next = history.names.get_index(next) == Some(test);
            next = if is_next { next } else { history.number_of(test)? } + 1;
            Some(next - 1)
        };
        let present: TestSet = tests.filter_map(number).collect();
        let whole = |run: &&PastRun| {
            !run.info.incomplete && run.info.kind != RunKind::Repeat && is_whole(run)
        };
        let candidates = history.runs.iter().rev().filter(whole).take(CANDIDATES);
        let lacks = |run: &&PastRun| present.without(&run.test_set).count();
        let is_related = |run: &&PastRun| results.tests.is_empty() || lacks(run) < present.count();
        let earlier = candidates.min_by_key(lacks).filter(is_related)?;
        let missing = earlier.test_set.without(&present);
        let missing = Vec::from_iter(missing.iter().map(|test| &history.names[test]));
        (!missing.is_empty()).then_some(Likeness { earlier, missing })
    }
}

#[cfg(test)]
#[test]
fn a_suite_is_missing_if_the_likest_earlier_run_had_it_and_it_was_not_renamed() {
    use super::examples::{history, judge, results};

    for (runs, now, wanted) in [
        ("", "a/1:P", ""),
        ("a/1:P b/2:P b/3:P", "a/1:P", "2 3"),
        ("a/1:P b/2:P b/3:P", "a/1:P b/2:S", ""),
        ("a/1:P b/2:P", "c/3:P", ""),
        ("a/1:P b/2:P", "a/1:P c/2:P", ""),
        ("a/1:P b/2:P", "a/1:P a/2:P", "2"),
        ("a/1:P b/2:P | c/3:P d/4:P", "a/1:P b/2:P", ""),
        ("a/1:P b/2:P | c/3:P d/4:P", "a/1:P", "2"),
        ("a/1:P b/2:P | a/1:P", "a/1:P", ""),
        ("undefined/1:P undefined/2:P", "undefined/1:P", "2"),
    ] {
        let (history, pins) = (history(runs, &Default::default()), Default::default());
        let missing = judge(&history, &pins).missing_suites(&results(now));
        let tests = missing.into_iter().flat_map(|missing| missing.suites.concat());
        assert_eq!(
            Vec::from_iter(tests.map(|test| &*test.name)).join(" "),
            wanted,
            "{runs}, {now}"
        );
    }
}
