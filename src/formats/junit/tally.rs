//! Holding what a `<testsuite>` counts against the entries in it.

use super::TestCase;
use crate::formats::input::xml::Tag;
use crate::formats::scan;

#[derive(Default)]
pub struct Tally {
    /// What the suite's attributes say, and what its entries add up to.
    claimed: Counts,
    found: Counts,
    /// The writer counts assertions, subtests or tests that it leaves out, so its totals tell
    /// only whether anything failed.
    pub loose: bool,
    /// The suite says how many failures it has.
    pub counts_failures: bool,
}

#[derive(Default)]
struct Counts {
    tests: u64,
    skipped: u64,
    faults: u64,
}

impl Tally {
    pub fn of(tag: &Tag, loose: bool) -> Self {
        let sum = |keys: &[&str]| keys.iter().filter_map(|key| scan::number(&tag.get(key))).sum();
        let claimed = Counts {
            // Tools that merge or filter reports often leave the total of the root as it was.
            tests: if tag.name() == b"testsuite" { sum(&["tests"]) } else { 0 },
            skipped: sum(&["skipped", "skips", "skip", "disabled", "ignored"]),
            faults: sum(&["failures", "errors"]),
        };
        Self { claimed, loose, counts_failures: tag.raw("failures").is_some(), ..Self::default() }
    }

    #[inline]
    pub(super) fn count(&mut self, case: &TestCase) {
        let retried = case.faults.iter().filter(|fault| fault.retried.is_some()).count();
        // Some versions of Surefire count each attempt as a test.
        self.found.tests += 1 + retried as u64;
        self.found.skipped += u64::from(case.skipped);
        // The mark is believed only if the totals leave those failures out.
        self.found.faults += if case.marked_flaky { 0 } else { case.faults.len() as u64 };
    }

    /// Takes in the entries of a suite within this one.
    pub fn include(&mut self, inner: &Self) {
        self.found.tests += inner.found.tests;
        self.found.skipped += inner.found.skipped;
        self.found.faults += inner.found.faults;
        self.loose |= inner.loose;
    }

    /// How the entries fall short of the totals, if they do.
    pub fn shortfall(&self) -> Option<String> {
        let (claimed, found) = (&self.claimed, &self.found);
        let unlisted_skips = claimed.skipped.saturating_sub(found.skipped);
        if claimed.faults > found.faults && (found.faults == 0 || !self.loose) {
            Some("the JUnit report counts failures or errors that none of its tests had".into())
        } else if claimed.tests > found.tests + unlisted_skips && !self.loose {
            let (claimed, found) = (claimed.tests, found.tests);
            Some(format!("a suite in the JUnit report counts {claimed} tests, but lists {found}"))
        } else {
            None
        }
    }
}
