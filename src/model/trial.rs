//! How one test fared when it was run many times on purpose.

use std::collections::BTreeMap;
use std::time::Duration;

use super::finding::{Lever, Reproduction};
use super::{Failure, Outcome, Tally, TestId};

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub test: TestId,
    /// Each run that counts, in the order in which they ended.
    pub outcomes: Vec<Outcome>,
    /// The first failure, or the one that the reproduction gives.
    pub failure: Option<Failure>,
    /// A property test found an input that breaks it, so its passes prove nothing.
    pub counterexample: bool,
    /// Why its runs were made one at a time.
    pub serial: Option<String>,
    /// Failures that do not count, since our own copies of the test, a starved machine or a shifted
    /// clock may have caused them, and they never came back without those.
    pub set_aside: u64,
    /// One of those has no proven explanation.
    pub may_be_real: bool,
    /// What the levers did; `None` for plain repetition.
    pub provoked: Option<Provoked>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provoked {
    pub levers: BTreeMap<Lever, Tally>,
    /// The runs without any lever, made in between.
    pub control: Tally,
    pub unavailable: Vec<Unavailable>,
    /// The longest pause that a thread was made to take.
    pub longest_pause: Duration,
    /// The longest that the test itself sleeps at a stretch.
    pub longest_sleep: Duration,
    /// From the start of the command.
    pub first_failure: Option<Duration>,
    pub reproduction: Option<Reproduction>,
    /// A case that makes the test fail in another way than it does by itself.
    pub second_fault: Option<Reproduction>,
    /// What the reproduction does, as a phrase: "when the test's thread pauses…".
    pub how: String,
}

/// Levers that were asked for and cannot work here.
#[derive(Clone, Debug, PartialEq)]
pub struct Unavailable {
    pub levers: Vec<Lever>,
    /// What they cannot do, unless that is everything: "in one process".
    pub part: Option<&'static str>,
    pub why: String,
}

impl Trial {
    pub fn new(test: TestId) -> Self {
        Self {
            test,
            outcomes: Vec::new(),
            failure: None,
            counterexample: false,
            serial: None,
            set_aside: 0,
            may_be_real: false,
            provoked: None,
        }
    }

    /// Counts a run, which passed unless it has a failure.
    pub fn add(&mut self, failure: Option<&Failure>) {
        self.outcomes.push(if failure.is_some() { Outcome::Fail } else { Outcome::Pass });
        self.counterexample |= failure.is_some_and(|failure| failure.counterexample);
        if self.failure.is_none() {
            self.failure = failure.cloned();
        }
    }

    pub fn tally(&self) -> Tally {
        self.outcomes.iter().copied().collect()
    }

    pub fn reproduction(&self) -> Option<&Reproduction> {
        self.provoked.as_ref()?.reproduction.as_ref()
    }
}

impl Provoked {
    /// The runs that had a lever applied.
    pub fn runs(&self) -> u64 {
        self.levers.values().map(|tally| tally.runs()).sum()
    }

    /// The failures by lever: "11 of 23 with pauses, 0 of 5 with nothing changed".
    pub fn counts(&self) -> String {
        let levers = self.levers.iter();
        let levers =
            levers.map(|(lever, tally)| format!("{} with {}, ", tally.failed(), lever.effect()));
        format!("{}{} with nothing changed", levers.collect::<String>(), self.control.failed())
    }

    /// The levers that could not work, and why.
    pub fn lacking(&self) -> Option<String> {
        let each = self.unavailable.iter().map(|Unavailable { levers, part, why }| {
            let names: Vec<_> = levers.iter().map(|lever| lever.effect()).collect();
            let part = part.map(|part| format!(" {part}")).unwrap_or_default();
            format!("{}{part} ({why})", names.join(", "))
        });
        each.reduce(|all, next| format!("{all}; {next}"))
    }
}

impl Tally {
    pub fn add(&mut self, outcome: Outcome) {
        self.passes += u64::from(outcome == Outcome::Pass);
        self.failures += u64::from(outcome == Outcome::Fail);
    }

    /// The share of the runs that failed.
    pub fn rate(self) -> f64 {
        self.failures as f64 / self.runs().max(1) as f64
    }

    /// "3 of 10".
    pub fn failed(self) -> String {
        let [failures, runs] = [self.failures, self.runs()].map(indicatif::HumanCount);
        format!("{failures} of {runs}")
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { passes: self.passes + other.passes, failures: self.failures + other.failures }
    }
}

impl FromIterator<Outcome> for Tally {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let mut tally = Self::default();
        outcomes.into_iter().for_each(|outcome| tally.add(outcome));
        tally
    }
}
