//! What a search has to show.

use super::{Hypothesis, Lines, Search};
use crate::judge::stress::{Interference, runs_to_replay};
use crate::model::finding::{Lever, Reproduction};
use crate::model::trial::{Trial, Unavailable};
use crate::model::{Failure, Tally};
use crate::provoke::case::Case;
use crate::provoke::subject::Subject;

impl Search<'_> {
    /// What the search was asked to try, and could not.
    fn unavailable(&self) -> Vec<Unavailable> {
        let Subject { executor, test, .. } = &self.subject;
        let shifted = (self.evidence.interferences(Interference::ShiftedClock) > 0).then_some(
            "it fails however the clock is shifted, so it may see file times or clocks that we cannot shift",
        );
        let apart = executor.siblings(test).err();
        let library = self.subject.lacks_library();
        let lines = match &self.lines {
            Lines::Unavailable(why) => Some(why.as_str()),
            Lines::Wanted if self.evidence.total().failures == 0 => {
                Some("the search ended before the instrumented build")
            }
            _ => None,
        };
        let gaps = [
            (&[Lever::Clock, Lever::Random, Lever::Files][..], None, library),
            (&[Lever::Stall], library.map_or(Some("at lines"), |_| None), lines),
            (&[Lever::Clock], None, shifted),
            (&[Lever::Company], Some("in one process"), apart),
        ];
        let asked = gaps.into_iter().filter_map(|(levers, part, why)| {
            let levers: Vec<_> = levers
                .iter()
                .copied()
                .filter(|lever| self.options.allows(*lever))
                .filter(|lever| why != library || !executor.untraced_levers().contains(lever))
                .collect();
            let why = why.filter(|_| !levers.is_empty())?.to_owned();
            Some(Unavailable { levers, part, why })
        });
        asked.collect()
    }

    /// What has been found so far.
    pub fn trial(&self) -> Trial {
        let mut trial = self.evidence.trial(&self.subject);
        let hypothesis = self.evidence.best();
        let case = hypothesis
            .map(|hypothesis| hypothesis.case.clone())
            .or_else(|| self.evidence.fallback());
        trial.failure =
            case.as_ref().and_then(|case| self.evidence.failure(case)).cloned().or(trial.failure);
        let provoked = trial.provoked.get_or_insert_default();
        provoked.unavailable = self.unavailable();
        if let Some((case, failure)) = case.zip(trial.failure.as_ref()) {
            provoked.how = match hypothesis.filter(|hypothesis| hypothesis.case.lever().is_none()) {
                Some(hypothesis) => format!("alone, and passes {}", hypothesis.contrast.describe()),
                None => case.describe(),
            };
            provoked.reproduction =
                Some(self.reproduction(&case, hypothesis, failure, provoked.control));
        }
        let second = self.evidence.second_fault();
        let second = second
            .filter(|second| hypothesis.is_none_or(|hypothesis| hypothesis.case != second.case));
        provoked.second_fault = second.and_then(|hypothesis| {
            let failure = self.evidence.failure(&hypothesis.case)?;
            Some(self.reproduction(&hypothesis.case, Some(hypothesis), failure, provoked.control))
        });
        trial
    }

    fn reproduction(
        &self,
        case: &Case,
        hypothesis: Option<&Hypothesis>,
        failure: &Failure,
        control: Tally,
    ) -> Reproduction {
        let (Subject { executor, test, .. }, replayed) = (&self.subject, self.evidence.tally(case));
        Reproduction {
            lever: hypothesis.and_then(|hypothesis| hypothesis.provocation().lever()),
            seed: case.to_string(),
            replay: executor.replay_command(test, case, runs_to_replay(replayed)),
            replayed,
            control,
            message: failure.message.clone(),
            matches_history: None,
            code: None,
        }
    }
}
