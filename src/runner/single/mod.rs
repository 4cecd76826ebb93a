//! Running one test at a time through a runner's own command, for experiments on it.

mod doctests;

use std::process::Command;

use anyhow::Result;

use crate::model::{TestId, TestResult};
use crate::process::Finished;
pub use doctests::SingleDoctests;

pub trait Single: Sync {
    fn language(&self) -> Language;

    /// Every test that it can run.
    fn tests(&self) -> &[TestId];

    /// Those that can run before `test` in its process.
    fn earlier(&self, test: &TestId) -> Vec<TestId>;

    /// Has `start` run the command for `test` and `others`, and gives the result of `test` if there is
    /// one. `order` chooses among the orders that the runner can take; 0 is its usual one.
    fn run(
        &self,
        test: &TestId,
        others: &[TestId],
        order: u64,
        start: &mut dyn FnMut(Command) -> Result<Finished>,
    ) -> Result<(Finished, Option<TestResult>)>;
}

/// It decides what can be changed about a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Go,
    Python,
    JavaScript,
}
