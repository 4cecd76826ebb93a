//! How to tell whether one commit has the flake.
//!
//! Plain runs come first, since they show the very failure that people see. A provocation may also
//! break commits that never failed by themselves, or miss at one where the calls have moved.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::judge::stats::{self, runs_to_show};
use crate::judge::stress::{REPLAY_RUNS, has_risen};
use crate::model::bisection::Seen;
use crate::model::finding::{Lever, Reproduction};
use crate::model::trial::Trial;
use crate::model::{Outcome, Tally, TestId};
use crate::provoke::budget::Budget;
use crate::provoke::case::Case;
use crate::provoke::executor::Executor;
use crate::provoke::executor::saved::{self, Fit};
use crate::provoke::repeat::{Until, repeat};
use crate::provoke::search::Options;
use crate::provoke::stress::stress;

/// The separate failures that give a good rate, a usable one, and a check on one.
const AMPLE_BURSTS: u64 = 12;
const USABLE_BURSTS: u64 = 5;
const CHECK_BURSTS: u64 = 3;
/// Plain runs get both of these to show a usable rate, but no more than the longest time.
const FIRST_RUNS: u64 = 200;
const FIRST_TIME: Duration = Duration::from_secs(3);
const LONGEST_TIME: Duration = Duration::from_secs(20);
/// Runs that take less than this in all cost little beside a build.
const CHEAP: Duration = Duration::from_millis(250);
/// A rate in between would never be told from the two ends.
const MOST_RUNS: u64 = 3_000;
/// A search at a commit where the known seeds pass.
const SEARCH_RUNS: u64 = 150;
const SEARCH_TIME: Duration = Duration::from_secs(10);

pub enum Method {
    /// `rate` is one that the flake is unlikely to fall below.
    Plain { rate: f64 },
    /// The good commit fails too, but less often. These are the plain runs at the two ends.
    Rise { good: Tally, bad: Tally },
    Provoked {
        lever: Lever,
        /// Those that have failed, the latest first.
        seeds: Vec<String>,
        runs: u64,
        how: String,
    },
}

/// Failures in a row count as one: a flake that follows the clock gives a burst and then nothing.
fn bursts(trial: &Trial) -> u64 {
    let stretches = trial.outcomes.chunk_by(|a, b| a == b);
    stretches.filter(|stretch| stretch[0] == Outcome::Fail).count() as u64
}

fn burst_rate(trial: &Trial) -> f64 {
    match trial.tally() {
        Tally { passes: 0, .. } => 0.5,
        tally => bursts(trial) as f64 / tally.runs() as f64,
    }
}

fn append(trial: &mut Trial, more: Trial) {
    trial.outcomes.extend(more.outcomes);
    trial.failure = trial.failure.take().or(more.failure);
}

/// Adds plain runs to `trial`, in growing batches, until there are `enough`.
fn sample(
    executor: &dyn Executor,
    trial: &mut Trial,
    budget: Budget,
    enough: impl Fn(&Trial) -> bool,
) -> Result<()> {
    while !enough(trial) && !budget.is_over() {
        let runs = Some((trial.outcomes.len() as u64 / 2).clamp(32, 512));
        let batch = Budget { runs, ..budget };
        append(trial, repeat(executor, &trial.test, &Case::default(), batch, Until::Spent)?);
    }
    Ok(())
}

/// A part of the time that is left, for one step of the preparation.
fn share(budget: Budget) -> Budget {
    budget.share(4).within(LONGEST_TIME)
}

impl Method {
    /// Finds a way to see the flake at the bad commit, whose runs go into `trial`.
    pub fn choose(
        executor: &dyn Executor,
        trial: &mut Trial,
        saved: &[Reproduction],
        budget: Budget,
    ) -> Result<Option<Self>> {
        let started = Instant::now();
        sample(executor, trial, share(budget), |trial| {
            bursts(trial) >= AMPLE_BURSTS
                || (trial.tally().runs() >= FIRST_RUNS && started.elapsed() >= FIRST_TIME)
        })?;
        if bursts(trial) >= USABLE_BURSTS || trial.tally().passes == 0 {
            return Ok(Self::by_rate(trial));
        }
        let test = &trial.test.clone();
        for Reproduction { lever, seed, .. } in saved {
            let (Some(lever), Fit::Runs(case)) = (*lever, saved::fit(executor, test, seed)) else {
                continue;
            };
            let runs = replay(executor, test, &case, REPLAY_RUNS, share(budget), Until::Spent)?;
            if runs.tally().rate() > 0.5 {
                let method = Self::provoked(lever, &case, runs.tally());
                append(trial, runs);
                return Ok(Some(method));
            }
        }
        let tests = std::slice::from_ref(test);
        for runs in stress(executor, tests, &Options::default(), share(budget))? {
            if let Some(found) = runs.reproduction()
                && let Some(lever) =
                    found.lever.filter(|_| found.seed != Case::default().to_string())
            {
                let method =
                    Self::provoked(lever, &executor.case(test, &found.seed)?, found.replayed);
                append(trial, runs);
                return Ok(Some(method));
            }
        }
        Self::plain(executor, trial, budget)
    }

    /// Plain runs, however rare their failures are.
    pub fn plain(
        executor: &dyn Executor,
        trial: &mut Trial,
        budget: Budget,
    ) -> Result<Option<Self>> {
        sample(executor, trial, share(budget), |trial| bursts(trial) >= USABLE_BURSTS)?;
        Ok(Self::by_rate(trial))
    }

    /// Enough plain runs at one end to know its rate.
    pub fn measure(executor: &dyn Executor, test: &TestId, budget: Budget) -> Result<Tally> {
        let mut trial = Trial::new(test.clone());
        sample(executor, &mut trial, budget.share(4), |trial| {
            let runs = trial.tally().runs();
            runs >= MOST_RUNS
                || (runs >= FIRST_RUNS && bursts(trial) >= 2 * AMPLE_BURSTS)
                || (runs >= FIRST_RUNS && trial.tally().passes == 0)
        })?;
        Ok(trial.tally())
    }

    pub fn by_rise(good: Tally, bad: Tally) -> Option<Self> {
        has_risen(good, bad).then_some(Self::Rise { good, bad })
    }

    /// How many times likelier these runs are at a commit that has the flake. `None` where one failure
    /// is proof.
    fn odds(&self, tally: Tally) -> Option<f64> {
        let Self::Rise { good, bad } = self else { return None };
        let [low, high] = [good, bad].map(|end| stats::expected_rate(*end));
        Some(stats::likelihood_ratio(tally, low, high))
    }

    pub fn seen(&self, tally: Tally) -> Seen {
        let is_seldom = tally.failures > 0 && self.odds(tally).is_some_and(|odds| odds < 1.0);
        if is_seldom { Seen::Seldom(tally) } else { Seen::Ran(tally) }
    }

    fn by_rate(trial: &Trial) -> Option<Self> {
        trial.failure.as_ref().map(|_| Self::Plain { rate: burst_rate(trial) / 2.0 })
    }

    fn provoked(lever: Lever, case: &Case, replayed: Tally) -> Self {
        let runs = runs_to_show(replayed.rate().max(0.02) / 2.0).max(REPLAY_RUNS);
        Self::Provoked { lever, seeds: vec![case.to_string()], runs, how: case.describe() }
    }

    /// A phrase that follows "it fails".
    pub fn describe(&self) -> String {
        match self {
            Self::Plain { .. } | Self::Rise { .. } => Case::default().describe(),
            Self::Provoked { how, .. } => how.clone(),
        }
    }

    /// Runs the test at another commit.
    pub fn apply(&self, executor: &dyn Executor, test: &TestId, budget: Budget) -> Result<Trial> {
        let mut trial = Trial::new(test.clone());
        match self {
            Self::Plain { rate } => {
                let (runs, started) = (2 * runs_to_show(*rate), Instant::now());
                sample(executor, &mut trial, budget, |trial| {
                    bursts(trial) >= CHECK_BURSTS
                        || trial.tally().failures >= 10 * CHECK_BURSTS
                        || (trial.tally().runs() >= runs && started.elapsed() >= CHEAP)
                })?;
            }
            Self::Rise { .. } => sample(executor, &mut trial, budget, |trial| {
                let odds = self.odds(trial.tally()).unwrap_or(1.0);
                odds.min(odds.recip()) < stats::BEYOND_DOUBT || trial.tally().runs() >= MOST_RUNS
            })?,
            Self::Provoked { lever, seeds, runs, .. } => {
                for seed in seeds {
                    let Fit::Runs(case) = saved::fit(executor, test, seed) else { continue };
                    append(
                        &mut trial,
                        replay(executor, test, &case, *runs, budget, Until::Failure)?,
                    );
                    if trial.failure.is_some() {
                        return Ok(trial);
                    }
                }
                // The seeds count calls, which any commit may move. The search has plain runs too.
                let options = Options { levers: vec![*lever], ..Options::default() };
                let budget =
                    Budget { runs: Some(SEARCH_RUNS.max(*runs)), ..budget.within(SEARCH_TIME) };
                for runs in stress(executor, std::slice::from_ref(test), &options, budget)? {
                    trial.provoked.clone_from(&runs.provoked);
                    append(&mut trial, runs);
                }
            }
        }
        Ok(trial)
    }

    /// Sees a commit fail. It is nearer to the culprit, where the flake may be rarer or take
    /// another seed.
    pub fn learn(&mut self, failing: &Trial) {
        match self {
            Self::Plain { rate } => *rate = rate.min(burst_rate(failing)),
            Self::Rise { .. } => {}
            Self::Provoked { seeds, .. } => {
                seeds.splice(..0, failing.reproduction().map(|found| found.seed.clone()));
            }
        }
    }

    /// The chance that a commit with the flake does as well as this, in so many visits.
    pub fn miss(&self, tally: Tally, visits: i32) -> f64 {
        match self {
            Self::Plain { rate } => stats::chance_of_none(tally.passes, *rate),
            Self::Rise { .. } => self.odds(tally).unwrap_or(1.0),
            // In each, the seeds and the search may all have missed it.
            Self::Provoked { .. } => stats::LIKELY.powi(visits),
        }
    }
}

/// No runs where the case needs the preloaded library and this machine has none.
fn replay(
    executor: &dyn Executor,
    test: &TestId,
    case: &Case,
    runs: u64,
    budget: Budget,
    until: Until,
) -> Result<Trial> {
    if case.needs_library() && executor.lacks_library().is_some() {
        return Ok(Trial::new(test.clone()));
    }
    repeat(executor, test, case, Budget { runs: Some(runs), ..budget }, until)
}
