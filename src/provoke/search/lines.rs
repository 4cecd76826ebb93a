//! Getting the instrumented build beside the search.

use std::time::Duration;

use anyhow::Result;

use super::{Search, Turns};
use crate::model::finding::Lever;
use crate::provoke::levers;
use crate::provoke::log::log;

/// Most faults are found sooner than this, and a build would only take their cores.
const HEAD_START: Duration = Duration::from_millis(500);
/// A search of at least so many runs waits for the build once half of them are made.
const WAITING_RUNS: u64 = 100;

pub enum Lines {
    Unwanted,
    Wanted,
    InUse,
    Unavailable(String),
}

impl Search<'_> {
    pub(super) fn wants_lines(&self) -> bool {
        let subject = &self.subject;
        let has_siblings =
            || subject.executor.siblings(&subject.test).is_ok_and(|it| !it.is_empty());
        self.options.allows(Lever::Stall)
            && (subject.may_race() || (self.options.allows(Lever::Company) && has_siblings()))
    }

    /// Starts the build when it is due, and puts it to use when it is done.
    pub(super) fn tend_lines(&mut self) -> Result<()> {
        let (executor, test) = (self.subject.executor, &self.subject.test.clone());
        if !matches!(self.lines, Lines::Wanted) {
            return Ok(());
        }
        if self.spent >= HEAD_START || self.subject.trace.is_none() {
            executor.start_lines(test);
        }
        let half_done = |runs| runs >= WAITING_RUNS && 2 * self.evidence.runs() as u64 >= runs;
        let waits = self.budget.runs.is_some_and(half_done);
        let built = if waits { Some(executor.await_lines(test)) } else { executor.has_lines(test) };
        self.budget = self.budget.after_builds(executor.building_time());
        self.lines = match built {
            None => return Ok(()),
            Some(Err(why)) => Lines::Unavailable(why.into()),
            Some(Ok(())) => {
                let passed = self.subject.study_lines(self.budget)?;
                // One that often fails anyway may just have been unlucky.
                if passed || self.evidence.plain().failures > 0 {
                    self.strategies.push(Turns::new(levers::at_lines(&self.subject)));
                    Lines::InUse
                } else {
                    self.subject.reached.clear();
                    Lines::Unavailable("it did not pass in the instrumented build".into())
                }
            }
        };
        let (places, time) = (self.subject.reached.len(), executor.building_time());
        log(
            executor.elapsed(),
            format_args!("{}: {places} places after {time:.0?} of building", test.name),
        );
        Ok(())
    }
}
