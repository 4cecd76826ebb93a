//! What flakiness cost in each run of one environment.

use std::iter::Sum;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{History, Mark, Record, RunKind, Standing};

/// The grid shows the latest runs, the same ones for every test of an environment.
const MOST_COLUMNS: usize = 60;

/// Of one run, or the sum of many.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub runs: u64,
    /// Flaky failures, and those of them that blocked.
    pub flakes: u64,
    pub blocking: u64,
    /// Runs that a flaky failure turned red, and runs that stayed green in spite of one.
    pub red_runs: u64,
    pub saved_runs: u64,
    pub retry_time: Duration,
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            runs: a.runs + b.runs,
            flakes: a.flakes + b.flakes,
            blocking: a.blocking + b.blocking,
            red_runs: a.red_runs + b.red_runs,
            saved_runs: a.saved_runs + b.saved_runs,
            retry_time: a.retry_time + b.retry_time,
        })
    }
}

impl Cost {
    pub fn per_run(&self, count: u64) -> f64 {
        count as f64 / self.runs.max(1) as f64
    }
}

pub struct Timeline<'a> {
    pub history: &'a History,
    /// One for each of its runs.
    costs: Vec<Cost>,
}

impl<'a> Timeline<'a> {
    pub fn of(history: &'a History) -> Self {
        Self { history, costs: vec![Cost { runs: 1, ..Cost::default() }; history.runs.len()] }
    }

    /// Charges each flaky failure of one test to its run.
    pub fn charge(&mut self, standing: &Standing, is_flake: impl Fn(Mark) -> bool) {
        let Some(number) = self.history.names.get_index_of(&standing.test) else { return };
        for (index, _) in marks(self.history, &standing.record).filter(|(_, m)| is_flake(*m)) {
            let (run, cost) = (&self.history.runs[index], &mut self.costs[index]);
            cost.flakes += 1;
            // `repeat` looks for failures on purpose, and holds up no merge.
            let Some(exception) =
                run.exception(number).filter(|_| run.info.kind != RunKind::Repeat)
            else {
                continue;
            };
            cost.blocking += u64::from(exception.blocking);
            cost.red_runs |= u64::from(exception.blocking);
            cost.saved_runs = u64::from(run.info.ok);
            cost.retry_time += exception.retry_time();
        }
    }

    pub fn costs(&self) -> impl Iterator<Item = (Timestamp, Cost)> {
        self.history.runs.iter().map(|run| run.info.time).zip(self.costs.iter().copied())
    }

    pub fn columns(&self) -> usize {
        self.costs.len().min(MOST_COLUMNS)
    }

    /// A test's marks in the latest runs, each with the number of runs that came after it.
    pub fn row(&self, record: &Record) -> Vec<(usize, Mark)> {
        let aged = marks(self.history, record).map(|(at, mark)| (self.costs.len() - 1 - at, mark));
        aged.filter(|(age, _)| *age < MOST_COLUMNS).collect()
    }
}

/// A record's marks, each with the index of its run. Runs may share a time, so each takes one mark.
fn marks(history: &History, record: &Record) -> impl Iterator<Item = (usize, Mark)> {
    let mut runs = history.runs.iter().enumerate();
    record.squares.iter().map_while(move |square| {
        Some((runs.find(|(_, run)| run.info.time >= square.time)?.0, square.mark))
    })
}
