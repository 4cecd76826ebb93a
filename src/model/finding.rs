//! What `stress`, `diagnose` and `verify` find. These are stored, so fields are only ever added.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, Location, Tally, TestId};

/// A finding about one test. It changes no rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub test: TestId,
    pub time: Timestamp,
    pub commit: Option<String>,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Provoked(Reproduction),
    Diagnosed(Box<Diagnosis>),
    /// `verify` accepted a fix: earlier failures no longer keep the test in quarantine.
    Verified,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Lever {
    Load,
    Threads,
    Company,
    Stall,
    Clock,
    Random,
    Files,
}

/// A way to make a test fail on demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduction {
    /// `None` when the test fails without any lever.
    pub lever: Option<Lever>,
    /// The value of `--seed` that runs this case again.
    pub seed: String,
    /// The whole command, from `cargo` on, to be run from the workspace root.
    pub replay: Vec<String>,
    /// How the test fared when the case was run again.
    pub replayed: Tally,
    /// How it fared in the interleaved runs without the lever.
    pub control: Tally,
    pub message: String,
    /// Whether the failure looks like one seen in ordinary runs; `None` if none was seen.
    pub matches_history: Option<bool>,
    /// All that the test depended on when it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Timing,
    Order,
    Neighbour,
    Randomness,
    Clock,
    Filesystem,
    Broken,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: Cause,
    /// The experiments leave no other reading.
    pub certain: bool,
    /// One sentence that a person can act on.
    pub summary: String,
    pub location: Option<Location>,
    pub culprits: Vec<TestId>,
    /// What each experiment showed, a sentence each.
    pub evidence: Vec<String>,
    pub cure: Option<String>,
    pub reproduction: Option<Reproduction>,
}

impl std::fmt::Display for Lever {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Finding {
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        if let Self::Diagnosed(diagnosis) = self { Some(diagnosis) } else { None }
    }

    pub fn reproduction(&self) -> Option<&Reproduction> {
        match self {
            Self::Provoked(found) => Some(found),
            Self::Diagnosed(diagnosis) => diagnosis.reproduction.as_ref(),
            Self::Verified => None,
        }
    }
}
