//! What is failing on the default branch, and since when.

use super::Judge;
use crate::model::{Failing, PastResult, RunInfo, RunKind, Signature, TestId};

impl Judge<'_> {
    /// Whether `run` tested the default branch as it was committed. In CI, what differs from the
    /// commit is what the job has made.
    pub(super) fn is_on_default_branch(&self, run: &RunInfo) -> bool {
        let branch = run.branch.as_deref().zip(self.default_branch);
        (!run.code.dirty || run.url.is_some()) && branch.is_none_or(|(it, default)| it == default)
    }

    /// The ordinary runs of the default branch among `past_results`, the newest first.
    fn latest_on_default_branch<'a>(
        &self,
        past_results: &'a [PastResult<'a>],
    ) -> impl Iterator<Item = &'a PastResult<'a>> {
        let counts = |run| self.is_on_default_branch(run) && run.kind != RunKind::Repeat;
        past_results.iter().rev().filter(move |past_result| counts(past_result.run))
    }

    /// `None` unless the latest run of the default branch failed the test, and with `signature` if
    /// that is given.
    pub(super) fn failing(
        &self,
        past_results: &[PastResult],
        signature: Option<&Signature>,
    ) -> Option<Failing> {
        let mut runs = self.latest_on_default_branch(past_results).peekable();
        let signature = signature.unwrap_or(&runs.peek()?.past_failure?.signature);
        let streak = runs.take_while(|past_result| {
            (!past_result.passed() || past_result.blamed())
                && past_result.past_failure.is_some_and(|it| it.signature == *signature)
        });
        let (count, first) = streak.enumerate().last()?;
        Some(Failing { since: first.run.code.commit.clone(), runs: count as u64 + 1 })
    }

    /// The commit of the latest run of the default branch, if that passed the test.
    pub(super) fn passing_at(&self, past_results: &[PastResult]) -> Option<String> {
        let latest = self.latest_on_default_branch(past_results).next()?;
        latest.run.code.commit.clone().filter(|_| latest.passed() && !latest.blamed())
    }

    /// The tests that failed together in the latest two runs of the default branch. What outlasts a
    /// run may be a break in code that they share.
    pub(super) fn in_lasting_outage(&self) -> Vec<&TestId> {
        let mut runs =
            self.history.runs.iter().rev().filter(|run| self.is_on_default_branch(&run.info));
        let Some((latest, before)) = runs.next().zip(runs.next()) else { return Vec::new() };
        let lasting = latest.past_failures.iter().filter(|(test, it)| {
            it.outage
                && [latest, before]
                    .iter()
                    .all(|run| run.past_result(*test).is_some_and(|it| !it.passed()))
        });
        lasting.map(|(test, _)| &self.history.names[*test]).collect()
    }
}
