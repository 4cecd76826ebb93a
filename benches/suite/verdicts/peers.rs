//! The usual alternatives, worked out on the same draws.

use std::collections::HashSet;

use super::world::{Day, Trouble};
use super::{Contender, Said};

/// `nextest --retries N`, with or without muting every test that has ever flaked.
#[derive(Default)]
pub struct Peer {
    retries: u32,
    mutes: bool,
    muted: HashSet<String>,
    /// Each test's failures, by code. Whatever ran on some code without failing has passed it.
    failed: HashSet<(u64, String)>,
    passed: HashSet<(u64, String)>,
}

impl Peer {
    pub fn new(retries: u32, mutes: bool) -> Self {
        Self { retries, mutes, ..Self::default() }
    }
}

impl Contender for Peer {
    fn judge(&mut self, day: &Day) -> Said {
        let mut said = Said { green: day.trouble != Some(Trouble::Crash), ..Said::default() };
        if !said.green {
            return said;
        }
        for (number, test) in day.tests.iter().enumerate() {
            let draw = day.failing.iter().find(|draw| draw.test == number);
            let passes = draw.is_none_or(|draw| draw.in_place.trailing_ones() < self.retries);
            said.extra += draw
                .map_or(0, |draw| u64::from(self.retries.min(draw.in_place.trailing_ones() + 1)));
            said.green &= passes || self.muted.contains(&test.name);
            if !self.mutes {
                continue;
            }
            let key = (day.code, test.name.clone());
            self.failed.extend(draw.map(|_| key.clone()));
            self.passed.extend(passes.then(|| key.clone()));
            if self.failed.contains(&key) && self.passed.contains(&key) {
                self.muted.insert(key.1);
            }
        }
        said
    }

    fn quarantined(&self) -> Vec<String> {
        self.muted.iter().cloned().collect()
    }
}
