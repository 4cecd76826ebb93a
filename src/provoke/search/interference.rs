//! Failures that we may have caused ourselves.

use anyhow::Result;

use super::Search;
use crate::model::Outcome;
use crate::provoke::case::Case;
use crate::provoke::executor::Execution;

impl Search<'_> {
    /// Runs alone each case whose failure we may have caused, even if the time is up.
    pub(super) fn rule_out_interference(&mut self) -> Result<()> {
        while let Some(case) = self.evidence.open_interference() {
            let runs = self.run_all(vec![case], self.budget.overtime(), |_| false)?;
            if runs.iter().all(|run| run.outcome == Outcome::Skip) {
                break;
            }
        }
        Ok(())
    }

    /// Whether `hit` failed by the shift of its clock alone. A test that uses files or other
    /// programs can learn the true time in ways that we do not see, and then the two disagree.
    pub(super) fn fails_by_shift(&mut self, hit: &Execution) -> Result<bool> {
        let reaches_out = hit.trace.as_ref().is_none_or(|trace| {
            trace.starts_processes || trace.incomplete || !trace.touches.is_empty()
        });
        let Some(crossing) = hit.case.clock.filter(|_| hit.failed() && reaches_out) else {
            return Ok(false);
        };
        let shifted = Case { clock: Some(crossing.shift_alone()), ..Case::default() };
        let budget = self.budget.overtime();
        for _ in 0..2 {
            if !self
                .run_all(vec![shifted.clone()], budget, |_| false)?
                .iter()
                .any(Execution::failed)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
