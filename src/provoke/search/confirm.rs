//! Following a hypothesis: running it again, shuffled among controls, until it is proven or ruled out.

use std::iter::repeat_n;
use std::time::Duration;

use anyhow::Result;

use super::{Hypothesis, Search, shrink};
use crate::model::Outcome;
use crate::model::finding::Lever;
use crate::provoke::case::{ALLOWANCE, Calls, Case, Company, Crossing, LinePause, Point, Stall};
use crate::provoke::executor::Execution;
use crate::provoke::levers::lines::repeatedly;
use crate::provoke::levers::points::spread;
use crate::provoke::levers::stall::Stalls;
use crate::provoke::log::log;

const MOST_VISITS: u32 = 40;
const SINGLE_PAUSE: Duration = Duration::from_millis(125);

impl Search<'_> {
    /// Where plain runs fail too, a seed that fails proves little until another one passes.
    pub fn contrast_seeds<'r>(&mut self, runs: impl Iterator<Item = &'r Execution>) -> Result<()> {
        for run in runs.filter(|run| run.outcome != Outcome::Skip) {
            self.seeds[usize::from(!run.failed())] = Some(run.clone());
        }
        match std::mem::take(&mut self.seeds) {
            [Some(failing), Some(passing)] => self.confirm(
                Hypothesis { case: failing.case.clone(), contrast: passing.case, visits: 0 },
                &failing,
            ),
            unpaired => {
                self.seeds = unpaired;
                Ok(())
            }
        }
    }

    pub fn open(&mut self, hit: &Execution) -> Result<()> {
        let hit = &shrink::simplest(self, hit)?;
        let hypothesis = match (hit.outcome, hit.case.clock) {
            (Outcome::Pass, _) => {
                Hypothesis { case: Case::default(), contrast: hit.case.clone(), visits: 0 }
            }
            // Waiting for the boundary is a pause too, and that may be all that broke the test.
            (_, Some(crossing)) if !crossing.lead.is_zero() => {
                let clear = Some(Crossing { clear: true, ..crossing });
                Hypothesis {
                    case: hit.case.clone(),
                    contrast: Case { clock: clear, ..hit.case.clone() },
                    visits: 0,
                }
            }
            _ => Hypothesis {
                case: hit.case.clone(),
                contrast: hit.case.without_company().unwrap_or_else(|| hit.case.control()),
                visits: 0,
            },
        };
        self.confirm(hypothesis, hit)
    }

    /// Runs a new hypothesis enough to prove it, unless it soon disappoints. A limit on runs does not
    /// hold here: a failure that was found is worth its proof.
    fn confirm(&mut self, hypothesis: Hypothesis, hit: &Execution) -> Result<()> {
        if self
            .evidence
            .hypotheses
            .iter()
            .any(|known| known.case == hypothesis.case && known.contrast == hypothesis.contrast)
        {
            return Ok(());
        }
        let (test, Hypothesis { case, contrast, .. }) = (&self.subject.test.name, &hypothesis);
        log(
            self.subject.executor.elapsed(),
            format_args!("{test}: new hypothesis {case} against {contrast}"),
        );
        self.evidence.follow(&hypothesis.case, hit.failure.as_ref());
        self.evidence.follow(&hypothesis.contrast, None);
        self.evidence.hypotheses.push(hypothesis.clone());
        let side_by_side = self.subject.lanes(hypothesis.provocation()) > 1;
        if side_by_side
            && self.subject.could_clash()
            && !self.run_once(&hypothesis.case)?.is_some_and(|run| run.failed())
        {
            return Ok(());
        }
        // An order of tests has the same effect every time, and its runs can be long.
        let ordered = matches!(
            hypothesis.provocation().company,
            Some(Company::Shared { at_once: false, .. })
        );
        let wanted: usize = if ordered { 5 } else { 10 };
        let controls = 5_usize
            .saturating_sub(self.evidence.tally(&hypothesis.contrast).runs() as usize)
            .clamp(3, 4);
        let replays = if hypothesis.case.lever().is_some() { wanted } else { 3 };
        // Where the contrast is what makes the test pass, it has as much to prove as the case.
        let passes_by_lever =
            hypothesis.case.lever().is_none() || hypothesis.contrast.random.is_some();
        let controls = if passes_by_lever { wanted } else { controls };
        let (mut misses, plain_fails) = (0, self.evidence.plain().failures > 0);
        let batch = self.interleaved(&hypothesis, replays, controls);
        self.run_all(batch, self.budget, |run| {
            let expected = if run.case == hypothesis.case { Outcome::Fail } else { Outcome::Pass };
            misses +=
                u32::from(run.outcome != expected && !(plain_fails && run.case.lever().is_none()));
            misses >= 2
        })?;
        Ok(())
    }

    /// In random order, or a test that fails every other time would keep step with the turns.
    fn interleaved(
        &mut self,
        hypothesis: &Hypothesis,
        replays: usize,
        controls: usize,
    ) -> Vec<Case> {
        let mut cases: Vec<_> = repeat_n(hypothesis.case.clone(), replays)
            .chain(repeat_n(hypothesis.contrast.clone(), controls))
            .collect();
        self.rng.shuffle(&mut cases);
        cases
    }

    pub fn likeliest_hypothesis(&self) -> Option<usize> {
        let open = self
            .evidence
            .hypotheses
            .iter()
            .zip(0..)
            .filter(|(hypothesis, _)| hypothesis.visits < MOST_VISITS);
        // More runs would not make a cause of these.
        let open = open.filter(|(hypothesis, _)| {
            let is_seeded =
                hypothesis.provocation().random.is_some() && self.evidence.has_unsteady_seed();
            !is_seeded && !self.evidence.is_innocent(hypothesis)
        });
        let promises = open.map(|(hypothesis, at)| (self.evidence.promise(hypothesis), at));
        promises
            .filter(|(promise, _)| *promise > 0.02)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, at)| at)
    }

    /// Gathers more evidence on a hypothesis, or tries to make a proven one fail more surely.
    pub fn revisit(&mut self, at: usize) -> Result<()> {
        self.evidence.hypotheses[at].visits += 1;
        let hypothesis = self.evidence.hypotheses[at].clone();
        let measured = self.evidence.tally(&hypothesis.case).passes >= 2;
        let real = self.evidence.is_credited(&hypothesis)
            || (hypothesis.visits % 2 == 1 && self.evidence.tally(&hypothesis.case).failures > 0);
        let sharpen = measured && real && hypothesis.contrast.lever().is_none();
        let mut cases = if sharpen { self.variants(&hypothesis.case) } else { Vec::new() };
        let varied = !cases.is_empty();
        if !varied {
            let behind = self.evidence.tally(&hypothesis.contrast).runs()
                <= self.evidence.tally(&hypothesis.case).runs();
            let replays = self.turn_size(&hypothesis.case).clamp(2, 6);
            cases =
                self.interleaved(&hypothesis, replays, if behind { replays } else { replays / 3 });
        }
        cases.truncate(self.runs_left().min(if varied {
            self.turn_size(&hypothesis.case)
        } else {
            usize::MAX
        }));
        let runs = self.run_all(cases, self.budget, |run| varied && run.failed())?;
        for run in runs.iter().filter(|run| run.outcome != Outcome::Skip) {
            self.evidence.follow(&run.case, run.failure.as_ref());
        }
        match runs.iter().find(|run| varied && run.failed()) {
            Some(hit) => {
                self.confirm(Hypothesis { case: hit.case.clone(), visits: 0, ..hypothesis }, hit)
            }
            None => Ok(()),
        }
    }

    /// The case with one long pause for its many short ones, with longer pauses, or with one more.
    fn variants(&mut self, case: &Case) -> Vec<Case> {
        let room = case.pause() <= ALLOWANCE && case.company.is_none();
        if room && case.lines.is_some() {
            return self.line_variants(case);
        }
        if !room || self.subject.trace.is_none() || !self.options.allows(Lever::Stall) {
            return Vec::new();
        }
        let stalls = Stalls::new(&self.subject);
        let mut closer = self.single_pauses(case);
        if closer.is_empty() && case.stalls.len() == 1 {
            closer
                .extend([3, 8].map(|times| case.with_pause((case.pause() * times).min(ALLOWANCE))));
            closer.dedup();
        }
        closer.splice(..0, stalls.settled(case));
        closer.retain(|case| !self.evidence.is_followed(case));
        closer.truncate(16);
        if !closer.is_empty() || case.stalls.len() > 1 {
            return closer;
        }
        let added = (0..8)
            .filter_map(|_| stalls.draw(&mut self.rng, 1))
            .filter(|stall| stall.pause <= ALLOWANCE);
        added
            .map(|stall| Case { stalls: [&case.stalls[..], &[stall]].concat(), ..case.clone() })
            .collect()
    }

    /// The case with longer pauses, or with its first at other calls from the same place.
    fn line_variants(&self, case: &Case) -> Vec<Case> {
        let Some((first, rest)) = case.line_pauses().split_first() else { return Vec::new() };
        let reach = self.subject.reached.iter().find(|reach| reach.place == first.place);
        let others = reach.into_iter().flat_map(|reach| {
            let repeated = [Calls::Every, Calls::FirstThread, Calls::LaterThreads];
            let once =
                |nth| LinePause { calls: Calls::Nth(nth), pause: SINGLE_PAUSE, ..first.clone() };
            let singles = spread(reach.calls).into_iter().take(8).map(once);
            repeated.map(|calls| repeatedly(reach, calls)).into_iter().chain(singles)
        });
        let longer = [3, 8].map(|times| case.with_pause((case.pause() * times).min(ALLOWANCE)));
        let others = others.map(|pause| Case::at_lines([&[pause], rest].concat()));
        longer.into_iter().chain(others).filter(|case| !self.evidence.is_followed(case)).collect()
    }

    /// For a case that pauses at every call of a kind, those that pause at one of them.
    pub fn single_pauses(&self, case: &Case) -> Vec<Case> {
        let [Stall { point: point @ Point { nth: None, .. }, .. }, ref rest @ ..] = case.stalls[..]
        else {
            return Vec::new();
        };
        let single = |nth| Case {
            stalls: [
                &[Stall { point: Point { nth: Some(nth), ..point }, pause: SINGLE_PAUSE }],
                rest,
            ]
            .concat(),
            ..case.clone()
        };
        spread(point.calls(self.subject.threads())).into_iter().map(single).collect()
    }
}
