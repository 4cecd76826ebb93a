//! A test, its attempts and their outcomes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Failure, Location};

/// A suite (nextest binary id, Go package, file or class) and a name. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestId {
    /// Empty where the format names no suite.
    pub suite: Arc<str>,
    pub name: Arc<str>,
}

impl TestId {
    /// What follows a package's name in the suite of its doctests. No target can have this id.
    pub const DOCTESTS: &str = "::doc/tests";

    pub fn new(suite: impl Into<Arc<str>>, name: impl Into<Arc<str>>) -> Self {
        Self { suite: suite.into(), name: name.into() }
    }

    pub fn is_doctest(&self) -> bool {
        self.suite.ends_with(Self::DOCTESTS)
    }

    /// The Cargo package, if the suite is a nextest binary id.
    pub fn package(&self) -> &str {
        self.suite.split("::").next().unwrap_or_default()
    }

    /// Its name without the modules around it.
    pub fn function(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or_default()
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.suite.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{} {}", self.suite, self.name)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Skip,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skip => "skip",
        })
    }
}

/// One execution of one test.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub outcome: Outcome,
    pub duration: Option<Duration>,
    /// Present exactly when the outcome is [`Outcome::Fail`].
    pub failure: Option<Box<Failure>>,
}

impl Attempt {
    pub fn pass(duration: Option<Duration>) -> Self {
        Self { outcome: Outcome::Pass, duration, failure: None }
    }

    pub fn fail(failure: Failure, duration: Option<Duration>) -> Self {
        Self { outcome: Outcome::Fail, duration, failure: Some(Box::new(failure)) }
    }

    pub fn skip() -> Self {
        Self { outcome: Outcome::Skip, duration: None, failure: None }
    }
}

/// What one test did in one run.
#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub id: TestId,
    /// In the order in which they ran; never empty.
    pub attempts: SmallVec<[Attempt; 1]>,
    /// Where the test is defined, if the format says.
    pub location: Option<Box<Location>>,
    /// Another test has this id too, so history cannot tell them apart and never excuses either.
    pub ambiguous: bool,
}

impl TestResult {
    pub fn new(id: TestId, attempt: Attempt) -> Self {
        Self { id, attempts: SmallVec::from_buf([attempt]), location: None, ambiguous: false }
    }

    /// Its name as the result file has it. A doctest's line is no part of its id, but outside a
    /// Cargo workspace, where we cannot run it by that id, the line is what leads to it.
    pub fn reported_name(&self) -> String {
        let name = &*self.id.name;
        let place = self.location.as_deref().filter(|_| !self.id.is_doctest());
        let within = |place: &&Location| {
            let rest = name
                .strip_prefix(&place.file)
                .filter(|_| place.file.ends_with(".rs") || place.file.ends_with(".md"));
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.starts_with(" - ") || rest.starts_with(" #")
            })
        };
        match place.filter(within).and_then(|place| place.line) {
            Some(line) => format!("{name} (line {line})"),
            None => name.to_owned(),
        }
    }

    pub fn has(&self, outcome: Outcome) -> bool {
        self.attempts.iter().any(|attempt| attempt.outcome == outcome)
    }

    /// Whether it failed, and no attempt passed.
    pub fn only_failed(&self) -> bool {
        self.has(Outcome::Fail) && !self.has(Outcome::Pass)
    }

    /// Whether any attempt was more than a skip.
    pub fn ran(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.outcome != Outcome::Skip)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.attempts.iter().filter_map(|attempt| attempt.failure.as_deref())
    }

    /// The failure that stands for this result: the first that says anything.
    pub fn failure(&self) -> Option<&Failure> {
        self.failures().find(|f| !f.message.is_empty()).or_else(|| self.failures().next())
    }
}
