//! A person's decision about a test, which outranks history.

use std::fmt;

use foldhash::HashMap;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::TestId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PinMode {
    /// In quarantine: it gets retries.
    #[default]
    Retry,
    /// It does not run.
    Skip,
    /// It runs and never blocks.
    Mute,
    /// Out of quarantine: any failure blocks.
    Never,
}

impl fmt::Display for PinMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Retry => "retry",
            Self::Skip => "skip",
            Self::Mute => "mute",
            Self::Never => "never",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub test: TestId,
    pub mode: PinMode,
    pub reason: Option<String>,
    pub since: Option<Date>,
    /// The last day on which the pin applies.
    pub until: Option<Date>,
}

/// The pins of a workspace on one day.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    active: HashMap<TestId, Pin>,
    expired: Vec<Pin>,
    /// For a pin that was written for an older id of its test: that id.
    former_ids: HashMap<TestId, TestId>,
}

impl Pins {
    pub fn on(today: Date, pins: impl IntoIterator<Item = Pin>) -> Self {
        let (expired, active): (Vec<_>, Vec<_>) =
            pins.into_iter().partition(|pin| pin.until.is_some_and(|last| last < today));
        let active = active.into_iter().map(|pin| (pin.test.clone(), pin)).collect();
        Self { active, expired, former_ids: HashMap::default() }
    }

    pub fn get(&self, test: &TestId) -> Option<&Pin> {
        self.active.get(test)
    }

    pub fn remove(&mut self, test: &TestId) {
        self.active.remove(test);
    }

    /// Applies `pin` to `test`, which is today's id of its own, unless that has a pin already.
    pub fn carry_over(&mut self, pin: &Pin, test: TestId) {
        if !self.active.contains_key(&test) {
            self.former_ids.insert(test.clone(), pin.test.clone());
            self.active.insert(test.clone(), Pin { test, ..pin.clone() });
        }
    }

    /// The id under which the settings file has the pin of `test`.
    pub fn as_written<'a>(&'a self, test: &'a TestId) -> &'a TestId {
        self.former_ids.get(test).unwrap_or(test)
    }

    pub fn mode(&self, test: &TestId) -> Option<PinMode> {
        self.get(test).map(|pin| pin.mode)
    }

    /// Whether a pin keeps `test` from running.
    pub fn skips(&self, test: &TestId) -> bool {
        self.mode(test) == Some(PinMode::Skip)
    }

    /// The pins that apply, sorted by test.
    pub fn active(&self) -> Vec<&Pin> {
        let mut pins: Vec<_> = self.active.values().collect();
        pins.sort_by_key(|pin| &pin.test);
        pins
    }

    pub fn expired(&self) -> &[Pin] {
        &self.expired
    }
}
