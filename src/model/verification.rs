//! What `verify` tried on a test.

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
    /// A search for the failure in the code from before the fix.
    Base,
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

/// Why passing would prove nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The test has only failed in builds with these flags as well.
    OtherFlags(Vec<String>),
    NotBuilt,
    /// An ordinary run leaves it out.
    NotRun,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verification {
    pub obstacle: Option<Obstacle>,
    pub checks: Vec<Check>,
    /// The runs of the last check, if the test failed in it.
    pub failing: Option<Trial>,
    pub margin: Option<Margin>,
    /// The failure was shown on other code than this.
    pub shown: bool,
    /// The test has failed on this very code, and with these settings.
    pub unchanged: bool,
    /// The levers that could not work, and why.
    pub lacking: Option<String>,
}
