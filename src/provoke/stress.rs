//! Sharing a budget between the searches of several tests.

use std::time::Duration;

use anyhow::Result;

use crate::model::trial::Trial;
use crate::model::{Tally, TestId};
use crate::process::ProgressLine;
use crate::process::interrupt;
use crate::provoke::budget::Budget;
use crate::provoke::executor::Executor;
use crate::provoke::search::{Options, Search, take_turns};
use crate::provoke::subject::{Purpose, Subject};

/// A first run may always take this long before other tests go ahead of it.
const QUICK: Duration = Duration::from_secs(3);

/// Searches for each test until it has a replayable failure or the budget is over. The tests take
/// turns, so that no two of them ever run at once.
pub fn stress(
    executor: &dyn Executor,
    tests: &[TestId],
    options: &Options,
    budget: Budget,
) -> Result<Vec<Trial>> {
    let progress = ProgressLine::new("Provoking", None);
    // One slow test must not use up the time of all: it waits until the others have had half.
    let time = budget.time_left().filter(|_| tests.len() > 1).unwrap_or(Duration::MAX);
    let first_half = budget.within(time / 2);
    let (mut searches, mut slow) = (Vec::new(), Vec::new());
    for test in tests {
        progress.show(test, Tally::default());
        let quick = budget.overtime().within(QUICK.max(time / 8));
        let studied = (!interrupt::requested())
            .then(|| Subject::study_within(executor, test, Purpose::Provoking, budget, quick));
        match studied.transpose()?.filter(|(_, runs)| !runs.is_empty()) {
            Some(studied) => searches.push(Search::after(studied, options, budget)),
            None => slow.push(test),
        }
    }
    let mut unrun = Vec::new();
    if !slow.is_empty() {
        take_turns(&mut searches, first_half, &progress)?;
    }
    let budget = budget.after_builds(executor.building_time());
    for test in slow {
        progress.show(test, Tally::default());
        match interrupt::requested() {
            true => unrun.push(Trial::new(test.clone())),
            false => searches.push(Search::new(executor, test, options, budget)?),
        }
    }
    take_turns(&mut searches, budget, &progress)?;
    Ok(searches.iter().map(Search::trial).chain(unrun).collect())
}
