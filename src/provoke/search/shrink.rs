//! Taking from a case whatever its outcome does not depend on.

use std::time::Duration;

use anyhow::Result;

use super::Search;
use crate::model::TestId;
use crate::provoke::case::{ALLOWANCE, Boundary, Calls, Case, Company, Crossing, LinePause};
use crate::provoke::executor::Execution;

/// The runs that may go into finding several culprits at once.
const MOST_ATTEMPTS: usize = 80;

/// The run of the simplest case that ends as `hit` did.
pub fn simplest(search: &mut Search, hit: &Execution) -> Result<Execution> {
    let mut shrinker = Shrinker { search, best: hit.clone() };
    if hit.failed() && shrinker.first_of(hit.case.without_company())? {
        return Ok(shrinker.best);
    }
    match (&hit.case.company, hit.case.clock) {
        (Some(Company::Shared { others, .. } | Company::Among { others }), _) => {
            shrinker.company(others)?
        }
        (Some(Company::Beside { .. }), _) => {}
        (None, Some(crossing)) => shrinker.boundary(crossing)?,
        (None, None) if hit.case.stalls.len() > 1 => {
            shrinker.first_of(
                hit.case
                    .stalls
                    .iter()
                    .map(|stall| Case { stalls: vec![*stall], ..hit.case.clone() }),
            )?;
        }
        (None, None) => shrinker.lines()?,
    }
    Ok(shrinker.best)
}

struct Shrinker<'s, 'a> {
    search: &'s mut Search<'a>,
    best: Execution,
}

impl Shrinker<'_, '_> {
    /// Takes the first of `cases` that ends in the same way, and tells whether there was one.
    fn first_of(&mut self, cases: impl IntoIterator<Item = Case>) -> Result<bool> {
        for case in cases {
            if let Some(run) =
                self.search.run_once(&case)?.filter(|run| run.outcome == self.best.outcome)
            {
                self.best = run;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn with(&self, tests: &[TestId]) -> Case {
        let mut case = self.best.case.clone();
        if let Some(Company::Shared { others, .. } | Company::Among { others }) = &mut case.company
        {
            *others = tests.to_vec();
        }
        case
    }

    /// Mostly one test is to blame, so if it is not in one half it is in the other.
    fn company(&mut self, mut suspects: &[TestId]) -> Result<()> {
        // Tests that run at once do not meet in the same way each time.
        let in_order =
            matches!(self.best.case.company, Some(Company::Shared { at_once: false, .. }));
        let tries = if in_order { 1 } else { 4 };
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if self.first_of(vec![self.with(first); tries])? { first } else { second };
        }
        if self.best.case.others().len() == 1 || self.first_of(vec![self.with(suspects); tries])? {
            return Ok(());
        }
        // It takes several, or it was chance. Leave out ever smaller parts.
        if !self.first_of([self.best.case.clone()])? {
            return Ok(());
        }
        let (mut size, mut attempts) = (self.best.case.others().len().div_ceil(2), 0);
        loop {
            let mut at = 0;
            while at < self.best.case.others().len() && attempts < MOST_ATTEMPTS {
                let mut rest = self.best.case.others().to_vec();
                rest.drain(at..rest.len().min(at + size));
                attempts += 1;
                if rest.is_empty() || !self.first_of([self.with(&rest)])? {
                    at += size;
                }
            }
            if size == 1 {
                return Ok(());
            }
            size = size.div_ceil(2);
        }
    }

    /// Halves the places. Those that are left get the time of the others, since the pauses of one
    /// thread add up.
    fn lines(&mut self) -> Result<()> {
        while let pauses @ [_, _, ..] = self.best.case.line_pauses() {
            let longer = |line: &LinePause| match line.calls {
                Calls::Nth(_) if pauses.len() > 2 => {
                    (2 * line.pause).min(ALLOWANCE / 2).max(line.pause)
                }
                _ => line.pause,
            };
            let with = |part: &[LinePause]| {
                let part =
                    part.iter().map(|line| LinePause { pause: longer(line), ..line.clone() });
                Case::at_lines(part.collect())
            };
            let (half, quarter) = (pauses.len() / 2, pauses.len().div_ceil(4));
            let parts = [
                &pauses[..half],
                &pauses[half..],
                &pauses[quarter..],
                &pauses[..pauses.len() - quarter],
            ];
            if !self.first_of(parts.map(with))? {
                break;
            }
        }
        Ok(())
    }

    /// The turn of a year is also midnight and a whole second; the smallest that will do is the cause.
    fn boundary(&mut self, crossing: Crossing) -> Result<()> {
        use Boundary::{Hour, Midnight, Minute, Month, Second};
        let smaller = [Second, Minute, Hour, Midnight, Month].into_iter();
        let smaller = smaller.take_while(|smaller| *smaller != crossing.boundary);
        self.first_of(smaller.map(|boundary| Case {
            clock: Some(Crossing { boundary, ..crossing }),
            ..Case::default()
        }))?;
        Ok(())
    }
}

impl Search<'_> {
    /// The shortest pause with which `case` still fails most times, to within a tenth.
    pub fn shortest_pause(&mut self, case: &Case) -> Result<Duration> {
        let (mut passes, mut fails) = (0, case.pause().as_millis() as u64);
        while fails - passes > (fails / 10).max(1) && !self.budget.is_over() {
            let millis = passes.midpoint(fails);
            let tried = vec![case.with_pause(Duration::from_millis(millis)); 3];
            let mut failures = 0;
            self.run_all(tried, self.budget, |run| {
                failures += u32::from(run.failed());
                failures == 2
            })?;
            if failures >= 2 { fails = millis } else { passes = millis }
        }
        Ok(Duration::from_millis(fails).max(case.pause().min(Duration::from_millis(1))))
    }
}
