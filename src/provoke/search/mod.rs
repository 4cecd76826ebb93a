//! The search for a case that makes a test fail on demand.
//!
//! The levers take turns by their shares of the time. A run that differs from the plain ones opens
//! a hypothesis, which `shrink` simplifies and `confirm` follows.

mod confirm;
mod evidence;
mod interference;
mod lines;
mod result;
mod share;
mod shrink;

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::judge::stress::{Interference, REPLAY_RUNS};
use crate::model::finding::Lever;
use crate::model::{Outcome, PastFailure, Tally, TestId};
use crate::process::ProgressLine;
use crate::provoke::budget::Budget;
use crate::provoke::case::Case;
use crate::provoke::executor::saved::{self, Fit};
use crate::provoke::executor::{Execution, Executor};
use crate::provoke::levers::{self, Strategy};
use crate::provoke::log::log;
use crate::provoke::subject::{Purpose, Subject};
use evidence::Evidence;
pub use evidence::Hypothesis;
use lines::Lines;
use share::share;

/// What a turn is taken to cost before any was made; it orders the first turns by share.
const FIRST_TURN: Duration = Duration::from_millis(30);
const SHORTEST_TURN: Duration = Duration::from_millis(1);
/// The shares of coming back to a hypothesis that always fails, and of plain runs beyond the controls.
const HYPOTHESES_WEIGHT: f64 = 8.0;
const PLAIN_WEIGHT: f64 = 0.2;
/// A test that fails by itself most often draws its fate from a random number, until one seed has both
/// failed and passed. And it needs no other test to fail.
const SEEDS_FACTOR: f64 = 8.0;
const NEEDLESS_FACTOR: f64 = 0.1;
/// A turn has no more runs than fit in about this time, so that slow tests get to every lever.
const TURN: Duration = Duration::from_millis(400);
/// After this many runs every lever has had its turns.
pub const PLENTY_OF_RUNS: u64 = 600;
const SECOND_OPINION_RUNS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Empty for all.
    pub levers: Vec<Lever>,
    /// Fixes the search's own choices.
    pub seed: Option<u64>,
    /// Take longer over a failure that does not replay well.
    pub thorough: bool,
    /// How the tests have flaked in ordinary runs. Those are the failures to reproduce.
    pub natural: Vec<PastFailure>,
}

impl Options {
    pub fn allows(&self, lever: Lever) -> bool {
        self.levers.is_empty() || self.levers.contains(&lever)
    }
}

pub fn take_turns(
    searches: &mut [Search],
    mut budget: Budget,
    progress: &ProgressLine,
) -> Result<()> {
    loop {
        for search in &mut *searches {
            let building = search.subject.executor.building_time();
            (budget, search.budget) =
                (budget.after_builds(building), search.budget.after_builds(building));
        }
        let open = searches.iter_mut().filter(|search| !search.is_done() && !budget.is_over());
        let Some(search) = open.min_by_key(|search| search.spent) else { return Ok(()) };
        search.tend_lines()?;
        search.take_turn()?;
        progress.show(&search.subject.test, search.evidence.total());
    }
}

/// What to do next. A strategy or a hypothesis is given by its place.
#[derive(Clone, Copy)]
enum Turn {
    Strategy(usize),
    Hypothesis(usize),
    Plain,
}

struct Turns {
    strategy: Strategy,
    spent: Duration,
    /// Of its own cases, less the runs that follow a hypothesis.
    tally: Tally,
    /// Cases that its last turn did not get to.
    backlog: Vec<Case>,
    /// It has nothing more to try.
    is_dry: bool,
}

impl Turns {
    fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            spent: FIRST_TURN,
            tally: Tally::default(),
            backlog: Vec::new(),
            is_dry: false,
        }
    }
}

pub struct Search<'a> {
    pub subject: Subject<'a>,
    pub evidence: Evidence,
    pub budget: Budget,
    pub options: Options,
    pub rng: Rng,
    strategies: Vec<Turns>,
    lines: Lines,
    spent: Duration,
    spent_on_hypotheses: Duration,
    spent_plainly: Duration,
    /// When to stop looking for something better than what there is.
    settle_at: Option<Duration>,
    /// A random seed that failed and one that passed.
    pub seeds: [Option<Execution>; 2],
}

impl<'a> Search<'a> {
    pub fn new(
        executor: &'a dyn Executor,
        test: &TestId,
        options: &Options,
        budget: Budget,
    ) -> Result<Self> {
        Ok(Self::after(
            Subject::study(executor, test, Purpose::Provoking, budget)?,
            options,
            budget,
        ))
    }

    pub fn after(
        (subject, first): (Subject<'a>, Vec<Execution>),
        options: &Options,
        budget: Budget,
    ) -> Self {
        let natural = options.natural.iter().filter(|seen| seen.test == subject.test);
        let mut evidence = Evidence::seeking(natural.cloned().collect());
        for run in &first {
            evidence.record(run, false, &subject);
        }
        let strategies =
            levers::all(&subject).into_iter().filter(|strategy| options.allows(strategy.lever));
        let mut search = Self {
            strategies: strategies.map(Turns::new).collect(),
            lines: Lines::Unwanted,
            subject,
            evidence,
            budget,
            options: Options { levers: options.levers.clone(), natural: Vec::new(), ..*options },
            rng: options.seed.map_or_else(Rng::new, Rng::with_seed),
            spent: Duration::ZERO,
            spent_on_hypotheses: FIRST_TURN,
            spent_plainly: FIRST_TURN,
            settle_at: None,
            seeds: [None, None],
        };
        if search.wants_lines() {
            search.lines = Lines::Wanted;
        }
        search
    }

    /// Takes turns until it is done.
    pub fn finish(&mut self) -> Result<()> {
        let budget = self.budget;
        take_turns(std::slice::from_mut(self), budget, &ProgressLine::new("Provoking", None))
    }

    fn is_done(&self) -> bool {
        let awaits_lines = self.options.thorough && matches!(self.lines, Lines::Wanted);
        let evidence = &self.evidence;
        self.budget.is_over()
            || self.budget.runs_left(evidence.runs()) == 0
            || evidence.hypotheses.iter().any(|hypothesis| {
                evidence.is_replayable(hypothesis) && evidence.is_sought(hypothesis)
            })
            || (self.settle_at.is_some_and(|time| self.spent >= time) && !awaits_lines)
            || (evidence.total().runs() >= PLENTY_OF_RUNS && evidence.total().passes == 0)
    }

    /// Begins with a case that has broken the test before.
    pub fn try_saved(&mut self, seed: &str) -> Result<()> {
        let Subject { executor, test, .. } = &self.subject;
        let fit = saved::fit(*executor, test, seed);
        self.budget = self.budget.after_builds(executor.building_time());
        let lacks = |case: &Case| self.subject.cannot_run(case).is_some();
        let case = match fit {
            Fit::Runs(case) if case.lever().is_some() && !lacks(&case) && !self.is_done() => case,
            _ => return Ok(()),
        };
        let runs = self.run_all(
            vec![case; REPLAY_RUNS as usize],
            self.budget.share(4),
            Execution::failed,
        )?;
        match runs.iter().find(|run| run.failed()) {
            Some(hit) if !self.fails_by_shift(hit)? => self.open(hit),
            Some(_) => {
                self.evidence.distrust_clock();
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Gives the first turn to running after the other tests of the binary. One such run can clear
    /// or convict them all.
    pub fn try_order_first(&mut self) -> Result<()> {
        let first = self.strategies.iter().position(|turns| turns.strategy.lever == Lever::Company);
        first.filter(|_| !self.is_done()).map_or(Ok(()), |strategy| self.try_strategy(strategy))
    }

    /// Gives one lever some turns more, though the search is done.
    pub fn try_also(&mut self, lever: Lever, time: Duration) -> Result<()> {
        let (budget, enough) =
            (self.budget.within(time), self.evidence.runs() + SECOND_OPINION_RUNS);
        let found = |search: &Self| {
            search.evidence.best().is_some_and(|hypothesis| hypothesis.case.lever() == Some(lever))
        };
        let own: Vec<_> = (0..self.strategies.len())
            .filter(|at| self.strategies[*at].strategy.lever == lever)
            .collect();
        let mut turns = own.iter().copied().cycle();
        while let Some(strategy) = turns.next().filter(|at| !self.strategies[*at].is_dry)
            && !(budget.is_over() || found(self) || self.evidence.runs() >= enough)
        {
            self.try_strategy(strategy)?;
        }
        Ok(())
    }

    /// The turn that has had the least time for its share.
    fn next_turn(&self) -> Turn {
        let plain = self.evidence.plain();
        let weight = |Turns { strategy, tally, .. }: &Turns| {
            let factor = match strategy.lever {
                Lever::Random if self.evidence.has_unsteady_seed() => NEEDLESS_FACTOR,
                Lever::Random if plain.failures > 0 => SEEDS_FACTOR,
                Lever::Company if self.evidence.flakes_alone() => NEEDLESS_FACTOR,
                _ => 1.0,
            };
            factor * share(strategy.weight, strategy.patience(), *tally, plain)
        };
        let strategies = (self.strategies.iter().zip(0..))
            .map(|(turns, at)| (Turn::Strategy(at), turns.spent, weight(turns)));
        let hypothesis = self.likeliest_hypothesis().map(|at| {
            let promise = self.evidence.promise(&self.evidence.hypotheses[at]);
            (Turn::Hypothesis(at), self.spent_on_hypotheses, 1.0 + HYPOTHESES_WEIGHT * promise)
        });
        let may_be_broken = plain.passes == 0 && plain.runs() < 4;
        let plainly =
            (Turn::Plain, self.spent_plainly, if may_be_broken { 100.0 } else { PLAIN_WEIGHT });
        let all = strategies.chain(hypothesis).chain([plainly]);
        // A turn takes at least one run, which a slow test cannot spare for every long shot.
        let due = |spent: Duration, weight| (spent + self.subject.duration).div_f64(weight);
        all.min_by_key(|(_, spent, weight)| due(*spent, *weight)).unwrap_or(plainly).0
    }

    fn take_turn(&mut self) -> Result<()> {
        let (turn, executor) = (self.next_turn(), self.subject.executor);
        let (started, before) = (executor.elapsed(), self.evidence.total());
        let name = match turn {
            Turn::Strategy(at) => {
                self.try_strategy(at).map(|()| self.strategies[at].strategy.name)?
            }
            Turn::Hypothesis(at) => self.revisit(at).map(|()| "a hypothesis")?,
            Turn::Plain => {
                let runs = self.runs_left().min(self.turn_size(&Case::default())).min(4);
                self.run_all(vec![Case::default(); runs], self.budget, |_| false)
                    .map(|_| "plain")?
            }
        };
        let (time, after) = (executor.elapsed() - started, self.evidence.total());
        let (runs, failures) = (after.runs() - before.runs(), after.failures - before.failures);
        // Where runs are what is scarce, quick ones are not cheap.
        let charge = self.budget.runs.map_or(Duration::ZERO, |_| Duration::from_millis(5));
        let spent = match turn {
            Turn::Strategy(at) => &mut self.strategies[at].spent,
            Turn::Hypothesis(_) => &mut self.spent_on_hypotheses,
            Turn::Plain => &mut self.spent_plainly,
        };
        *spent += time.max(SHORTEST_TURN) + charge * runs as u32;
        let (test, so_far) = (&self.subject.test.name, *spent - FIRST_TURN);
        log(
            executor.elapsed(),
            format_args!(
                "{test}: {name}: {failures} of {runs} failed in {time:.0?}, {so_far:.0?} so far"
            ),
        );
        self.spent += time;
        self.strategies.retain(|turns| !turns.is_dry);
        self.take_stock();
        self.rule_out_interference()
    }

    fn take_stock(&mut self) {
        let (evidence, plain) = (&self.evidence, self.evidence.plain());
        if evidence.interferences(Interference::Clash) >= 3 && !evidence.has_firm_failure() {
            self.subject
                .serial
                .get_or_insert("it failed only while copies of it overlapped".into());
        }
        // A failure that comes this often replays by repetition.
        let frequent = evidence.has_firm_failure() && plain.failures >= 3 && plain.rate() > 0.02;
        if frequent || evidence.hypotheses.iter().any(|hypothesis| evidence.is_credited(hypothesis))
        {
            let patience = Duration::from_secs(2).max(self.subject.duration.saturating_mul(30));
            self.settle_at
                .get_or_insert(self.spent + patience * if self.options.thorough { 4 } else { 1 });
        }
    }

    /// How many runs like this one make a turn.
    pub fn turn_size(&self, case: &Case) -> usize {
        let waves = TURN.div_duration_f64(self.subject.usual(case).max(Duration::from_millis(1)));
        self.subject.lanes(case) * (waves as usize).max(1)
    }

    pub fn runs_left(&self) -> usize {
        self.budget.runs_left(self.evidence.runs())
    }

    /// Runs and records `cases` until one is `enough`, and returns the runs.
    pub fn run_all(
        &mut self,
        cases: Vec<Case>,
        budget: Budget,
        mut enough: impl FnMut(&Execution) -> bool + Send,
    ) -> Result<Vec<Execution>> {
        let (subject, evidence) = (&self.subject, &mut self.evidence);
        let provoked = cases
            .iter()
            .filter(|case| case.lever().is_some())
            .map(|case| subject.lanes(case))
            .min();
        let lanes = provoked.unwrap_or_else(|| subject.lanes(&Case::default())).min(cases.len());
        let mut runs = Vec::new();
        subject.run_all(cases.into_iter(), lanes, budget, |mut run| {
            run.outcome = evidence.record(&run, lanes > 1, subject);
            let stop = enough(&run);
            runs.push(run);
            if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        self.subject.changers.extend(runs.iter().flat_map(|run| &run.changers).cloned());
        Ok(runs)
    }

    /// One run with nothing beside it.
    pub fn run_once(&mut self, case: &Case) -> Result<Option<Execution>> {
        let run = self.run_all(vec![case.clone()], self.budget, |_| false)?.pop();
        Ok(run.filter(|run| run.outcome != Outcome::Skip))
    }

    /// What a lever has to bring about to be of interest. Where most plain runs fail, one more failure
    /// tells nothing.
    fn surprise(&self) -> Outcome {
        let plain = self.evidence.plain();
        let mostly_fails = plain.passes == 0 || (plain.runs() >= 4 && plain.rate() > 0.6);
        if mostly_fails { Outcome::Pass } else { Outcome::Fail }
    }

    /// Tries a strategy's next cases.
    fn try_strategy(&mut self, strategy: usize) -> Result<()> {
        let most = self.runs_left();
        let turns = &mut self.strategies[strategy];
        let mut cases = std::mem::take(&mut turns.backlog);
        if cases.is_empty() {
            let Some(fresh) =
                turns.strategy.generator.cases(&self.subject, &mut self.rng, self.budget)?
            else {
                self.strategies[strategy].is_dry = true;
                return Ok(());
            };
            cases = fresh;
        }
        // The longer the search has gone on, the slower the tests that it can afford to wait for.
        let limit = turns
            .strategy
            .generator
            .time_limit()
            .map(|limit| turns.spent.max(limit * if self.options.thorough { 3 } else { 1 }));
        let budget = limit.map_or(self.budget, |limit| self.budget.within(limit));
        let by_seeds = turns.strategy.lever == Lever::Random && self.evidence.plain().failures > 0;
        let fit = cases.first().map_or(0, |case| self.turn_size(case));
        self.strategies[strategy].backlog = cases.split_off(fit.min(cases.len()));
        let mut batch = cases.clone();
        // It takes more controls to tell a lever from what the test does by itself.
        let plain = self.evidence.plain();
        let every = if plain.failures > 0 { 4 } else { 10 };
        if plain.runs() * every <= self.evidence.runs() as u64 && !batch.is_empty() {
            batch.insert(self.rng.usize(..=batch.len()), Case::default());
        }
        batch.truncate(most);

        let surprise = self.surprise();
        let is_hit =
            |run: &Execution| !by_seeds && run.outcome == surprise && run.case.lever().is_some();
        let runs = self.run_all(batch, budget, is_hit)?;
        let provoked = runs.iter().filter(|run| run.case.lever().is_some());
        for run in provoked.clone() {
            self.strategies[strategy].strategy.generator.learn(run);
            self.strategies[strategy].tally.add(run.outcome);
        }
        if by_seeds {
            return self.contrast_seeds(provoked);
        }
        let Some(hit) = runs.iter().find(|run| is_hit(run)) else { return Ok(()) };
        if self.fails_by_shift(hit)? {
            self.evidence.distrust_clock();
            self.strategies[strategy].is_dry = true;
            return Ok(());
        }
        cases.retain(|case| {
            !runs.iter().any(|run| run.case == *case && run.outcome != Outcome::Skip)
        });
        self.strategies[strategy].backlog.splice(..0, cases);
        self.open(hit)
    }
}

#[cfg(test)]
mod tests;
