//! What `verify` tried on a test, and what that comes to.

use std::time::Duration;

use serde::Serialize;

use super::Tally;
use super::trial::Trial;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conclusion {
    Fixed,
    Failing,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// A reproduction that `stress` or `diagnose` saved.
    Saved,
    /// Pauses that outlast the test's own sleeps.
    Margin,
    Search,
    /// Runs with the tests that it used to fail with, and no other lever.
    Company,
    Plain,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    pub stage: Stage,
    /// A phrase that follows "runs".
    pub how: String,
    #[serde(flatten)]
    pub tally: Tally,
    /// With fewer runs than this, passing proves too little.
    pub needed: u64,
    /// What else keeps its passes from counting.
    pub doubt: Option<String>,
}

impl Check {
    pub fn is_short(&self) -> bool {
        self.tally.runs() < self.needed
    }
}

/// The test passes only as long as a thread is not held up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margin {
    /// A pause that breaks it now, and one that used to and no longer does.
    pub pause: Duration,
    pub survived: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verification {
    pub checks: Vec<Check>,
    /// The runs of the last check, if the test failed in it.
    pub failing: Option<Trial>,
    pub margin: Option<Margin>,
    /// The levers that could not work, and why.
    pub lacking: Option<String>,
}

impl Verification {
    pub fn conclusion(&self) -> Conclusion {
        let holds = |check: &Check| !check.is_short() && check.doubt.is_none();
        match self.failing {
            Some(_) => Conclusion::Failing,
            None if self.ruled_out().is_some() && self.checks.iter().all(holds) => {
                Conclusion::Fixed
            }
            None => Conclusion::Inconclusive,
        }
    }

    /// The lowest failure rate that would have shown in the plain runs, with 95% confidence.
    pub fn ruled_out(&self) -> Option<f64> {
        let plain = self.checks.iter().find(|check| check.stage == Stage::Plain)?.tally;
        (plain.passes > 0 && self.failing.is_none())
            .then(|| 1.0 - 0.05_f64.powf(1.0 / plain.passes as f64))
    }
}
