//! Running one case of a test many times.

mod command;

use std::iter::repeat_n;
use std::ops::ControlFlow;

use anyhow::Result;

use crate::judge::stats;
use crate::judge::stress::{REPLAY_RUNS, is_clash};
use crate::model::finding::Reproduction;
use crate::model::trial::{Provoked, Trial};
use crate::model::{Outcome, Problem, Tally, TestId};
use crate::process::ProgressLine;
use crate::provoke::budget::Budget;
use crate::provoke::case::Case;
use crate::provoke::executor::{Execution, Executor};
use crate::provoke::subject::{Purpose, Subject, hints_at_clash};
pub use command::repeat_command;

/// Enough lone runs to tell a clash from a test that fails as often by itself, at the least.
const LONE_RUNS: usize = 30;

/// When to stop before the budget is spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// Never.
    Spent,
    /// The test has failed.
    Failure,
    /// It has both failed and passed.
    Flaky,
}

impl Until {
    fn is_met(self, tally: Tally) -> bool {
        match self {
            Self::Spent => false,
            Self::Failure => tally.failures > 0,
            Self::Flaky => tally.failures > 0 && tally.passes > 0,
        }
    }
}

/// Runs `case` as often as the budget allows: plain runs for the default case. A failure that only
/// comes while copies of the test overlap is ours, and does not count.
pub fn repeat(
    executor: &dyn Executor,
    test: &TestId,
    case: &Case,
    budget: Budget,
    until: Until,
) -> Result<Trial> {
    let purpose = if case.lever().is_some() { Purpose::Provoking } else { Purpose::Counting };
    let (subject, first) = Subject::study(executor, test, purpose, budget)?;
    let mut series = Series {
        subject: &subject,
        case,
        budget,
        until,
        progress: ProgressLine::new("Repeating", budget.runs),
        trial: Trial {
            serial: subject.why_serial().filter(|_| budget.runs != Some(1)),
            ..Trial::new(test.clone())
        },
        tally: Tally::default(),
    };
    match (case.lever(), subject.cannot_run(case)) {
        (None, _) if case.lines.is_none() => first.iter().for_each(|run| series.count(run)),
        (Some(_), Some(why)) => {
            return Err(Problem::cannot_start(format!(
                "this case needs the preloaded library: {why}"
            ))
            .into());
        }
        _ => series.add(1, 1)?,
    }
    series.fill()?;
    if let Some(lever) = case.lever() {
        series.trial.provoked = Some(Provoked {
            levers: [(lever, series.tally)].into(),
            control: first.iter().map(|run| run.outcome).collect(),
            longest_pause: case.pause(),
            ..Provoked::default()
        });
    }
    Ok(series.trial)
}

/// Like [`repeat`], for the case that a seed stands for. A failure comes with its reproduction.
pub fn replay(
    executor: &dyn Executor,
    test: &TestId,
    seed: &str,
    budget: Budget,
    until: Until,
) -> Result<Trial> {
    let started = executor.elapsed();
    let case = executor.case(test, seed)?;
    let budget = budget.later(executor.elapsed() - started);
    let mut trial = repeat(executor, test, &case, budget, until)?;
    let replayed = trial.tally();
    let provoked =
        trial.provoked.get_or_insert_with(|| Provoked { control: replayed, ..Provoked::default() });
    provoked.how = case.describe();
    provoked.reproduction = trial.failure.as_ref().map(|failure| Reproduction {
        lever: case.lever(),
        seed: case.to_string(),
        replay: executor.replay_command(
            test,
            &case,
            budget.runs.filter(|runs| *runs != REPLAY_RUNS),
        ),
        replayed,
        control: provoked.control,
        message: failure.message.clone(),
        matches_history: None,
        code: None,
    });
    Ok(trial)
}

struct Series<'a> {
    subject: &'a Subject<'a>,
    case: &'a Case,
    budget: Budget,
    until: Until,
    progress: ProgressLine,
    trial: Trial,
    tally: Tally,
}

impl Series<'_> {
    fn count(&mut self, run: &Execution) {
        if run.outcome != Outcome::Skip {
            self.trial.add(run.failure.as_ref());
            self.tally.add(run.outcome);
            self.progress.show(&self.trial.test, self.tally);
        }
    }

    /// Makes up to `most` more runs.
    fn add(&mut self, most: usize, lanes: usize) -> Result<()> {
        let (subject, until) = (self.subject, self.until);
        let runs = if until.is_met(self.tally) {
            0
        } else {
            self.budget.runs_left(self.trial.outcomes.len())
        };
        subject.run_all(repeat_n(self.case.clone(), runs.min(most)), lanes, self.budget, |run| {
            self.count(&run);
            if until.is_met(self.tally) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    fn fill(&mut self) -> Result<()> {
        let lanes = self.subject.lanes(self.case);
        let (alone, lone_tally) = (self.trial.clone(), self.tally);
        self.add(usize::MAX, lanes)?;
        let overlapped = Tally {
            passes: self.tally.passes - lone_tally.passes,
            failures: self.tally.failures - lone_tally.failures,
        };
        let hinted = self.trial.failure.as_ref().is_some_and(hints_at_clash);
        // What fails now and then and touches nothing is flaky. But there are ways to clash that
        // leave no trace, and those fail often.
        let suspect = hinted || self.subject.could_clash() || overlapped.rate() > 0.25;
        if lanes == 1 || overlapped.failures == 0 || lone_tally.failures > 0 || !suspect {
            return Ok(());
        }
        let telling = stats::streak_below(1.0 - overlapped.rate(), stats::BEYOND_DOUBT);
        let most = self.trial.outcomes.len().min(telling as usize).max(LONE_RUNS);
        let mut lone = Vec::new();
        // After Ctrl-C there are none, and only the hint is left to go by.
        self.subject.run_all(repeat_n(self.case.clone(), most), 1, self.budget, |run| {
            let failed = run.failed();
            lone.push(run);
            if failed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let check: Tally =
            alone.outcomes.iter().copied().chain(lone.iter().map(|run| run.outcome)).collect();
        if !is_clash(overlapped, check, hinted) {
            return Ok(());
        }
        let serial = Some("it failed only while copies of it overlapped".into());
        (self.trial, self.tally) =
            (Trial { serial, set_aside: overlapped.failures, ..alone }, lone_tally);
        let wanted = self.budget.runs_left(self.trial.outcomes.len());
        lone.iter().take(wanted).for_each(|run| self.count(run));
        self.add(usize::MAX, 1)
    }
}
