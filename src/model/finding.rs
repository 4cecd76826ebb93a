//! What `stress`, `diagnose` and `verify` find. These are stored, so fields are only ever added.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, Location, Rename, Tally, TestId};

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
    /// Keep the cores busy
    Load,
    /// Change the number of cores
    Threads,
    /// Run other tests before it or beside it
    Company,
    /// Pause one of its threads
    Stall,
    /// Change the time or the time zone
    Clock,
    /// Choose the random seed
    Random,
    /// Change file times, the order of folders, and how data arrives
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

impl Lever {
    /// What it brings about, in words that need no manual.
    pub fn effect(self) -> &'static str {
        match self {
            Self::Load => "busy cores",
            Self::Threads => "other core counts",
            Self::Company => "other tests",
            Self::Stall => "pauses",
            Self::Clock => "clock changes",
            Self::Random => "random seeds",
            Self::Files => "file system changes",
        }
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Note {
    /// Gives it, and its replay command, the id that its test has after `renames`.
    pub fn follow(&mut self, renames: &[Rename]) {
        let today = Rename::today(renames, &self.test, self.time).clone();
        let found = match &mut self.finding {
            _ if today == self.test => return,
            Finding::Provoked(found) => Some(found),
            Finding::Diagnosed(diagnosis) => diagnosis.reproduction.as_mut(),
            Finding::Verified => None,
        };
        found.into_iter().for_each(|found| found.follow(&self.test, &today));
        self.test = today;
    }
}

impl Reproduction {
    /// A replay names its test after `cargo flaky stress`, by its name or its id.
    fn follow(&mut self, from: &TestId, to: &TestId) {
        let is_it = |word: &&mut String| **word == *from.name || **word == from.to_string();
        let Some(word) = self.replay.get_mut(3).filter(is_it) else { return };
        *word = to.to_string();
        if from.suite != to.suite {
            // These would build only the binary that it has left.
            let mut is_value = false;
            self.replay.retain(|word| {
                let takes_value = ["--package", "--test", "--bin"].contains(&word.as_str());
                !std::mem::replace(&mut is_value, takes_value) && !takes_value && word != "--lib"
            });
            self.replay.extend(["--package".to_owned(), to.package().to_owned()]);
        }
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

#[cfg(test)]
#[test]
fn a_replay_follows_its_test_into_another_binary() {
    let json = r#"{"lever": null, "seed": "7", "message": "", "matches_history": null,
        "replay": ["cargo", "flaky", "stress", "pays", "--test", "till", "--release", "--seed", "7"],
        "replayed": {"passes": 0, "failures": 1}, "control": {"passes": 1, "failures": 0}}"#;
    let mut found: Reproduction = serde_json::from_str(json).unwrap();
    found.follow(&TestId::new("shop::till", "pays"), &TestId::new("bank", "settles"));
    assert_eq!(
        found.replay[3..],
        ["bank settles", "--release", "--seed", "7", "--package", "bank"]
    );
}
