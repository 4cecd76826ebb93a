//! What each runner's output in a log added, so that it can be taken back.

use std::ops::Range;

use super::{Collector, Totals};
use crate::formats::Format;
use crate::model::Results;

/// What one reader added, from the line that opened its format to the end of the runner's output.
pub struct Reading {
    pub format: Format,
    /// Its places in the results.
    pub tests: Range<usize>,
    /// What was squared with the runner's totals, named or not.
    pub counted: Totals,
    unnamed_passes: u64,
    unnamed_skips: u64,
}

impl Collector<'_> {
    /// Has `read` add the next runner's output.
    pub fn reading(&mut self, format: Format, read: impl FnOnce(&mut Self)) -> Reading {
        self.next_run();
        self.setting(());
        let Results { unnamed_passes, unnamed_skips, .. } = self.results;
        let first = self.results.tests.len();
        read(self);
        Reading {
            format,
            tests: first..self.results.tests.len(),
            counted: std::mem::take(&mut self.counted),
            unnamed_passes: self.results.unnamed_passes - unnamed_passes,
            unnamed_skips: self.results.unnamed_skips - unnamed_skips,
        }
    }

    /// Takes back the tests of one of the last two readings. What it found incomplete stays so.
    pub fn discard(&mut self, reading: &Reading) {
        let (results, gone) = (&mut self.results, reading.tests.clone());
        self.seen.retain(|_, seen| !gone.contains(&(seen.index as usize)));
        for seen in self.seen.values_mut().filter(|seen| seen.index as usize >= gone.end) {
            seen.index -= gone.len() as u32;
        }
        results.unnamed_passes -= reading.unnamed_passes;
        results.unnamed_skips -= reading.unnamed_skips;
        results.folders.retain(|(first, _)| *first < gone.start);
        results.tests.drain(gone);
    }
}
