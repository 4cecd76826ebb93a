//! The search for a case that makes a test fail on demand.
//!
//! The levers take turns by their shares of the time. A run that differs from the plain ones opens
//! a lead, which is shrunk and then run again, shuffled among controls, until it is proven or cold.

use std::iter::repeat_n;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use super::case::{Boundary, Case, Company, Crossing};
use super::execute::{ALLOWANCE, Run};
use super::leads::{Evidence, Lead};
use super::levers::stall::Stalls;
use super::levers::{self, Arm, PRELOADED};
use super::meter::Meter;
use super::subject::{Purpose, Subject};
use super::{Budget, Lab, REPLAY_RUNS, sheet, shrink};
use crate::model::finding::{Lever, Reproduction};
use crate::model::trial::Trial;
use crate::model::{Outcome, Tally, TestId};

/// What a turn is taken to cost before any was made; it orders the first turns by share.
const FIRST_TURN: Duration = Duration::from_millis(30);
/// The shares of coming back to leads, and of plain runs beyond the controls.
const LEADS_WEIGHT: f64 = 4.0;
const PLAIN_WEIGHT: f64 = 0.2;
const MOST_VISITS: u32 = 40;
/// A test that has never passed is given up on after this many runs.
const BROKEN_RUNS: usize = 600;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Empty for all.
    pub levers: Vec<Lever>,
    /// Fixes the search's own choices.
    pub seed: Option<u64>,
    /// Outlast the test's sleeps however long they are. A correct test need not survive that.
    pub patient: bool,
    /// Take longer over a failure that does not replay well.
    pub thorough: bool,
}

impl Options {
    fn allows(&self, lever: Lever) -> bool {
        self.levers.is_empty() || self.levers.contains(&lever)
    }
}

/// Searches for each test until it has a replayable failure or the budget is over. The tests take
/// turns, so that no two of them ever run at once.
pub fn stress(
    lab: &Lab,
    tests: &[TestId],
    options: &Options,
    budget: Budget,
) -> Result<Vec<Trial>> {
    let meter = Meter::new("Provoking", None);
    let mut searches = Vec::new();
    for test in tests.iter().take_while(|_| !crate::process::interrupt::requested()) {
        meter.show(test, Tally::default());
        searches.push(Search::new(lab, test, options, budget)?);
    }
    while let Some(search) =
        searches.iter_mut().filter(|search| !search.is_done()).min_by_key(|search| search.spent)
    {
        search.take_turn()?;
        search.show(&meter);
    }
    let unrun = tests[searches.len()..].iter().cloned().map(Trial::new);
    Ok(searches.iter().map(Search::trial).chain(unrun).collect())
}

struct Turns {
    arm: Arm,
    spent: Duration,
    /// Cases whose turn was cut short by another's failure.
    backlog: Vec<Case>,
}

pub struct Search<'a> {
    pub(super) subject: Subject<'a>,
    pub(super) evidence: Evidence,
    pub(super) budget: Budget,
    options: Options,
    rng: Rng,
    arms: Vec<Turns>,
    spent: Duration,
    spent_on_leads: Duration,
    spent_plainly: Duration,
    /// When to stop looking for something better than what there is.
    settle_at: Option<Duration>,
    /// A random seed that failed and one that passed.
    seeds: [Option<Run>; 2],
}

impl<'a> Search<'a> {
    pub fn new(lab: &'a Lab, test: &TestId, options: &Options, budget: Budget) -> Result<Self> {
        let (subject, first) = Subject::study(lab, test, Purpose::Provoking, budget)?;
        let mut evidence = Evidence::default();
        for run in &first {
            evidence.record(run, false, &subject);
        }
        let arms = levers::all(&subject, options.patient)
            .into_iter()
            .filter(|arm| options.allows(arm.lever));
        Ok(Self {
            arms: arms.map(|arm| Turns { arm, spent: FIRST_TURN, backlog: Vec::new() }).collect(),
            subject,
            evidence,
            budget,
            options: options.clone(),
            rng: options.seed.map_or_else(Rng::new, Rng::with_seed),
            spent: Duration::ZERO,
            spent_on_leads: FIRST_TURN,
            spent_plainly: FIRST_TURN,
            settle_at: None,
            seeds: [None, None],
        })
    }

    /// Takes turns until it is done.
    pub fn finish(&mut self) -> Result<()> {
        let meter = Meter::new("Provoking", None);
        while !self.is_done() {
            self.take_turn()?;
            self.show(&meter);
        }
        Ok(())
    }

    fn show(&self, meter: &Meter) {
        meter.show(&self.subject.test, self.evidence.total());
    }

    fn is_done(&self) -> bool {
        let evidence = &self.evidence;
        self.budget.is_over()
            || self.budget.runs_left(evidence.runs()) == 0
            || evidence.leads.iter().any(|lead| evidence.is_replayable(lead))
            || self.settle_at.is_some_and(|time| self.spent >= time)
            || (evidence.runs() >= BROKEN_RUNS && evidence.total().passes == 0)
    }

    /// Gives the first turn to running after the other tests of the binary. One such run can clear
    /// or convict them all.
    pub(super) fn try_order_first(&mut self) -> Result<()> {
        let first = self.arms.iter().position(|turns| turns.arm.lever == Lever::Company);
        first.map_or(Ok(()), |arm| self.pull(arm))
    }

    fn take_turn(&mut self) -> Result<()> {
        let plain = self.evidence.plain();
        // A test that fails by itself most often draws its fate from a random number.
        let weight = |arm: &Arm| {
            arm.weight * if arm.lever == Lever::Random && plain.failures > 0 { 8.0 } else { 1.0 }
        };
        let due =
            self.arms.iter().map(|turns| turns.spent.div_f64(weight(&turns.arm))).zip(0..).min();
        let lead = self.warmest_lead();
        let leads_due = lead.map_or(Duration::MAX, |_| self.spent_on_leads.div_f64(LEADS_WEIGHT));
        let plain_due = self.spent_plainly.div_f64(if plain.passes == 0 && plain.runs() < 4 {
            100.0
        } else {
            PLAIN_WEIGHT
        });

        let (started, runs) = (Instant::now(), self.evidence.runs());
        let arm = due.filter(|(due, _)| *due <= leads_due.min(plain_due)).map(|(_, arm)| arm);
        let lead = lead.filter(|_| leads_due <= plain_due);
        let arms = self.arms.len();
        match (arm, lead) {
            (Some(arm), _) => self.pull(arm)?,
            (None, Some(lead)) => self.revisit(lead)?,
            (None, None) => drop(self.run_all(
                vec![Case::default(); self.runs_left().min(4)],
                self.budget,
                |_| false,
            )?),
        }
        // Where runs are what is scarce, quick ones are not cheap.
        let charge = self.budget.runs.map_or(Duration::ZERO, |_| Duration::from_millis(5));
        let cost = started.elapsed() + charge * (self.evidence.runs() - runs) as u32;
        match (arm, lead) {
            (Some(arm), _) if self.arms.len() == arms => self.arms[arm].spent += cost,
            (Some(_), _) => {}
            (None, Some(_)) => self.spent_on_leads += cost,
            (None, None) => self.spent_plainly += cost,
        }
        self.spent += started.elapsed();
        self.take_stock();
        Ok(())
    }

    fn take_stock(&mut self) {
        let (evidence, plain) = (&self.evidence, self.evidence.plain());
        if evidence.doubts >= 3 && !evidence.has_firm_failure() && self.subject.could_clash() {
            self.subject
                .serial
                .get_or_insert("it failed only while copies of it overlapped".into());
        }
        // A failure that comes this often replays by repetition.
        let frequent = evidence.has_firm_failure() && plain.failures >= 3 && plain.rate() > 0.02;
        if frequent || evidence.best().is_some() {
            let patience = Duration::from_secs(2).max(self.subject.duration.saturating_mul(30));
            self.settle_at
                .get_or_insert(self.spent + patience * if self.options.thorough { 4 } else { 1 });
        }
    }

    fn runs_left(&self) -> usize {
        self.budget.runs_left(self.evidence.runs())
    }

    /// Runs and records `cases` until one is `enough`, and returns the runs.
    pub(super) fn run_all(
        &mut self,
        cases: Vec<Case>,
        budget: Budget,
        mut enough: impl FnMut(&Run) -> bool + Send,
    ) -> Result<Vec<Run>> {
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
        Ok(runs)
    }

    /// One run with nothing beside it.
    pub(super) fn run_once(&mut self, case: &Case) -> Result<Option<Run>> {
        let run = self.run_all(vec![case.clone()], self.budget, |_| false)?.pop();
        Ok(run.filter(|run| run.outcome != Outcome::Skip))
    }

    /// What a lever has to bring about to be of interest.
    fn surprise(&self) -> Outcome {
        if self.evidence.plain().passes == 0 { Outcome::Pass } else { Outcome::Fail }
    }

    /// Tries an arm's next cases.
    fn pull(&mut self, arm: usize) -> Result<()> {
        let most = self.runs_left();
        let turns = &mut self.arms[arm];
        let mut cases = std::mem::take(&mut turns.backlog);
        if cases.is_empty() {
            let Some(fresh) = turns.arm.source.cases(&self.subject, &mut self.rng, self.budget)?
            else {
                self.arms.remove(arm);
                return Ok(());
            };
            cases = fresh;
        }
        // The longer the search has gone on, the slower the tests that it can afford to wait for.
        let limit = turns
            .arm
            .source
            .time_limit()
            .map(|limit| turns.spent.max(limit * if self.options.thorough { 3 } else { 1 }));
        let budget = limit.map_or(self.budget, |limit| self.budget.within(limit));
        let by_seeds = turns.arm.lever == Lever::Random && self.evidence.plain().failures > 0;
        let mut batch = cases.clone();
        if self.evidence.plain().runs() * 10 <= self.evidence.runs() as u64 && !batch.is_empty() {
            batch.insert(self.rng.usize(..=batch.len()), Case::default());
        }
        batch.truncate(most);

        let surprise = self.surprise();
        let is_hit = |run: &Run| !by_seeds && run.outcome == surprise && run.case.lever().is_some();
        let runs = self.run_all(batch, budget, is_hit)?;
        let provoked = runs.iter().filter(|run| run.case.lever().is_some());
        provoked.clone().for_each(|run| self.arms[arm].arm.source.learn(run));
        if by_seeds {
            return self.contrast_seeds(provoked);
        }
        let Some(hit) = runs.iter().find(|run| is_hit(run)) else { return Ok(()) };
        cases.retain(|case| {
            !runs.iter().any(|run| run.case == *case && run.outcome != Outcome::Skip)
        });
        self.arms[arm].backlog = cases;
        self.open(hit)
    }

    /// Where plain runs fail too, a seed that fails proves little until another one passes.
    fn contrast_seeds<'r>(&mut self, runs: impl Iterator<Item = &'r Run>) -> Result<()> {
        for run in runs.filter(|run| run.outcome != Outcome::Skip) {
            self.seeds[usize::from(!run.failed())] = Some(run.clone());
        }
        match std::mem::take(&mut self.seeds) {
            [Some(failing), Some(passing)] => self.confirm(
                Lead { case: failing.case.clone(), contrast: passing.case, visits: 0 },
                &failing,
            ),
            unpaired => {
                self.seeds = unpaired;
                Ok(())
            }
        }
    }

    fn open(&mut self, hit: &Run) -> Result<()> {
        let hit = &shrink::simplest(self, hit)?;
        let lead = match (hit.outcome, hit.case.clock) {
            (Outcome::Pass, _) => {
                Lead { case: Case::default(), contrast: hit.case.clone(), visits: 0 }
            }
            // Waiting for the boundary is a pause too, and that may be all that broke the test.
            (_, Some(crossing)) if !crossing.lead.is_zero() => {
                let sham = Some(Crossing { boundary: Boundary::Sham, ..crossing });
                Lead {
                    case: hit.case.clone(),
                    contrast: Case { clock: sham, ..hit.case.clone() },
                    visits: 0,
                }
            }
            _ => Lead { case: hit.case.clone(), contrast: Case::default(), visits: 0 },
        };
        self.confirm(lead, hit)
    }

    /// Runs a new lead enough to prove it, unless it soon disappoints. A limit on runs does not
    /// hold here: a failure that was found is worth its proof.
    fn confirm(&mut self, lead: Lead, hit: &Run) -> Result<()> {
        if self
            .evidence
            .leads
            .iter()
            .any(|known| known.case == lead.case && known.contrast == lead.contrast)
        {
            return Ok(());
        }
        self.evidence.follow(&lead.case, hit.failure.as_ref());
        self.evidence.follow(&lead.contrast, None);
        self.evidence.leads.push(lead.clone());
        let side_by_side = self.subject.lanes(lead.provocation()) > 1;
        if side_by_side
            && self.subject.could_clash()
            && !self.run_once(&lead.case)?.is_some_and(|run| run.failed())
        {
            return Ok(());
        }
        // An order of tests has the same effect every time, and its runs can be long.
        let ordered =
            matches!(lead.provocation().company, Some(Company::Shared { at_once: false, .. }));
        let wanted: usize = if ordered { 5 } else { 10 };
        let controls =
            5_usize.saturating_sub(self.evidence.tally(&lead.contrast).runs() as usize).max(3);
        let replays = if lead.case.lever().is_some() { wanted } else { 3 };
        let controls = if lead.contrast.lever().is_some() { wanted } else { controls };
        let (mut misses, plain_fails) = (0, self.evidence.plain().failures > 0);
        let batch = self.interleaved(&lead, replays, controls);
        self.run_all(batch, self.budget, |run| {
            let expected = if run.case == lead.case { Outcome::Fail } else { Outcome::Pass };
            misses +=
                u32::from(run.outcome != expected && !(plain_fails && run.case.lever().is_none()));
            misses >= 2
        })?;
        Ok(())
    }

    /// In random order, or a test that fails every other time would keep step with the turns.
    fn interleaved(&mut self, lead: &Lead, replays: usize, controls: usize) -> Vec<Case> {
        let mut cases: Vec<_> = repeat_n(lead.case.clone(), replays)
            .chain(repeat_n(lead.contrast.clone(), controls))
            .collect();
        self.rng.shuffle(&mut cases);
        cases
    }

    fn warmest_lead(&self) -> Option<usize> {
        let open =
            self.evidence.leads.iter().zip(0..).filter(|(lead, _)| lead.visits < MOST_VISITS);
        let promises = open.map(|(lead, at)| (self.evidence.promise(lead), at));
        promises
            .filter(|(promise, _)| *promise > 0.02)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, at)| at)
    }

    /// Gathers more evidence on a lead, or tries to make a proven one fail more surely.
    fn revisit(&mut self, at: usize) -> Result<()> {
        self.evidence.leads[at].visits += 1;
        let lead = self.evidence.leads[at].clone();
        let sharpen = self.evidence.is_credited(&lead) && lead.contrast.lever().is_none();
        let mut cases = if sharpen { self.variants(&lead.case) } else { Vec::new() };
        let varied = !cases.is_empty();
        if !varied {
            cases = self.interleaved(&lead, 8, 8);
        }
        cases.truncate(self.runs_left());
        let runs = self.run_all(cases, self.budget, |run| varied && run.failed())?;
        match runs.iter().find(|run| varied && run.failed()) {
            Some(hit) => self.confirm(Lead { case: hit.case.clone(), visits: 0, ..lead }, hit),
            None => Ok(()),
        }
    }

    /// The case with longer pauses, and with one more.
    fn variants(&mut self, case: &Case) -> Vec<Case> {
        let room = case.stalls.len() < sheet::RULES / 2
            && case.pause() <= ALLOWANCE
            && case.company.is_none();
        if !room || self.subject.trace.is_none() || !self.options.allows(Lever::Stall) {
            return Vec::new();
        }
        let stalls = Stalls::new(&self.subject, self.options.patient);
        let longer = case.with_pause((case.pause() * 3).min(ALLOWANCE));
        let untried = !self.evidence.leads.iter().any(|lead| lead.case == longer);
        let added = (0..8)
            .filter_map(|_| stalls.draw(&mut self.rng, 1))
            .filter(|stall| stall.pause <= ALLOWANCE);
        let added = added
            .map(|stall| Case { stalls: [&case.stalls[..], &[stall]].concat(), ..case.clone() });
        if untried { vec![longer] } else { added.collect() }
    }

    /// What has been found so far.
    pub fn trial(&self) -> Trial {
        let mut trial = self.evidence.trial(&self.subject);
        let lead = self.evidence.best();
        let case = lead.map(|lead| lead.case.clone()).or_else(|| self.evidence.fallback());
        trial.failure =
            case.as_ref().and_then(|case| self.evidence.failure(case)).cloned().or(trial.failure);
        let provoked = trial.provoked.get_or_insert_default();
        let missing: Vec<_> =
            PRELOADED.into_iter().filter(|lever| self.options.allows(*lever)).collect();
        provoked.unavailable = self
            .subject
            .lacks_library()
            .filter(|_| !missing.is_empty())
            .map(|why| (missing, why.to_owned()));
        if let Some((case, failure)) = case.zip(trial.failure.as_ref()) {
            provoked.how = match lead.filter(|lead| lead.case.lever().is_none()) {
                Some(lead) => format!("alone, and passes {}", lead.contrast.describe()),
                None => case.describe(),
            };
            let replayed = self.evidence.tally(&case);
            provoked.reproduction = Some(Reproduction {
                lever: lead.and_then(|lead| lead.provocation().lever()),
                seed: case.to_string(),
                replay: self.subject.lab.replay_command(
                    &trial.test,
                    &case,
                    runs_to_replay(replayed),
                ),
                replayed,
                control: provoked.control,
                message: failure.message.clone(),
                matches_history: None,
            });
        }
        trial
    }
}

/// For a case that fails too seldom for a replay's usual runs: enough to miss once in a thousand.
fn runs_to_replay(replayed: Tally) -> Option<u64> {
    let cautious = replayed.failures.saturating_sub(1).max(1) as f64 / (replayed.runs() + 2) as f64;
    let runs = (0.001_f64.ln() / (-cautious).ln_1p()) as u64;
    (runs > REPLAY_RUNS).then(|| runs.next_multiple_of(REPLAY_RUNS))
}
