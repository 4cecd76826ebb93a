//! What flakiness cost in each run, and that cost added up over time.

use std::iter::Sum;
use std::ops::RangeBounds;
use std::time::Duration;

use jiff::Timestamp;

use super::{day, days};
use crate::model::{History, Mark, Record, RunKind, Standing, text};

/// The grid shows the latest runs, the same ones for every test.
const MOST_COLUMNS: usize = 60;
const MOST_BARS: usize = 45;
const DAY_SECONDS: i64 = 24 * 60 * 60;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub runs: u64,
    /// Flaky failures, and those of them that blocked.
    pub flakes: u64,
    pub blocking: u64,
    /// Runs that a flaky failure turned red, and runs that stayed green in spite of one.
    pub red_runs: u64,
    pub saved_runs: u64,
    pub retry_time: Duration,
}

impl Sum for Totals {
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

impl Totals {
    fn per_run(&self, count: u64) -> f64 {
        count as f64 / self.runs.max(1) as f64
    }
}

pub struct Trend {
    /// What a bar stands for.
    pub period: String,
    pub bars: Vec<Bar>,
    /// The flaky failures per run of the tallest bar.
    pub peak: f64,
    pub from: String,
    pub to: String,
}

pub struct Bar {
    pub label: String,
    pub has_runs: bool,
    /// Heights, in percent of the chart's.
    pub blocking: f64,
    pub harmless: f64,
}

pub struct Timeline<'a> {
    pub history: &'a History,
    /// One for each of its runs.
    costs: Vec<Totals>,
}

impl<'a> Timeline<'a> {
    pub fn of(history: &'a History) -> Self {
        Self { history, costs: vec![Totals { runs: 1, ..Totals::default() }; history.runs.len()] }
    }

    /// Charges each flaky failure of one test to its run.
    pub fn add(&mut self, standing: &Standing, is_flake: impl Fn(Mark) -> bool) {
        let Some(number) = self.history.names.get_index_of(&standing.test) else { return };
        for (index, _) in marks(self.history, &standing.record).filter(|(_, m)| is_flake(*m)) {
            let (run, cost) = (&self.history.runs[index], &mut self.costs[index]);
            cost.flakes += 1;
            let found = run.exceptions.binary_search_by_key(&number, |(test, _)| *test);
            // `repeat` looks for failures on purpose, and holds up no merge.
            let Some(at) = found.ok().filter(|_| run.info.kind != RunKind::Repeat) else {
                continue;
            };
            let exception = &run.exceptions[at].1;
            cost.blocking += u64::from(exception.blocking);
            cost.red_runs |= u64::from(exception.blocking);
            cost.saved_runs = u64::from(run.info.ok);
            cost.retry_time += exception.retry_time();
        }
    }

    pub fn totals(&self, period: impl RangeBounds<Timestamp>) -> Totals {
        let runs = self.history.runs.iter().zip(&self.costs);
        runs.filter(|(run, _)| period.contains(&run.info.time)).map(|(_, cost)| *cost).sum()
    }

    pub fn columns(&self) -> usize {
        self.costs.len().min(MOST_COLUMNS)
    }

    /// A test's marks in the latest runs, each with its column in the grid.
    pub fn row(&self, record: &Record) -> Vec<(usize, Mark)> {
        let first = self.costs.len() - self.columns();
        let marks = marks(self.history, record);
        marks.filter_map(|(index, mark)| Some((index.checked_sub(first)?, mark))).collect()
    }

    /// A bar for each day or week; while history is only a few days old, for each batch of runs.
    pub fn trend(&self) -> Trend {
        let times: Vec<_> = self.history.runs.iter().map(|run| run.info.time).collect();
        let day_number = |time: &Timestamp| time.as_second().div_euclid(DAY_SECONDS);
        let last = times.last().map_or(0, day_number);
        let ages = || times.iter().map(|time| last.abs_diff(day_number(time)) as usize);
        // Each run's bar, counted back from the newest.
        let (period, slots): (_, Vec<_>) = match ages().next().unwrap_or(0) {
            0..5 => {
                let size = times.len().div_ceil(MOST_BARS).max(1);
                (text::count(size, "run"), (0..times.len()).rev().map(|n| n / size).collect())
            }
            5..MOST_BARS => ("a day".to_owned(), ages().collect()),
            _ => ("a week".to_owned(), ages().map(|age| age / 7).collect()),
        };
        let oldest = slots.iter().position(|slot| *slot < MOST_BARS);
        let periods: Vec<_> = (0..oldest.map_or(0, |run| slots[run] + 1))
            .rev()
            .map(|slot| slots.partition_point(|s| *s > slot)..slots.partition_point(|s| *s >= slot))
            .map(|runs| (&times[runs.clone()], self.costs[runs].iter().copied().sum::<Totals>()))
            .collect();
        let peak = periods.iter().map(|(_, sum)| sum.per_run(sum.flakes)).fold(0.0, f64::max);
        Trend {
            period,
            bars: periods.iter().map(|(times, sum)| Bar::new(times, sum, peak)).collect(),
            peak,
            from: oldest.map(|run| day(times[run]).to_string()).unwrap_or_default(),
            to: times.last().map(|time| day(*time).to_string()).unwrap_or_default(),
        }
    }
}

impl Bar {
    fn new(times: &[Timestamp], sum: &Totals, peak: f64) -> Self {
        let height = |count| if count == 0 { 0.0 } else { 100.0 * sum.per_run(count) / peak };
        let label = match times.first().zip(times.last()) {
            Some((first, last)) => format!(
                "{}: {} in {}, {} blocking",
                days(*first, *last),
                text::count(sum.flakes, "flaky failure"),
                text::count(sum.runs, "run"),
                sum.blocking
            ),
            None => "No runs".to_owned(),
        };
        Self {
            label,
            has_runs: sum.runs > 0,
            blocking: height(sum.blocking),
            harmless: height(sum.flakes - sum.blocking),
        }
    }
}

/// A record's marks, each with the index of its run. Runs may share a time, so each takes one mark.
fn marks(history: &History, record: &Record) -> impl Iterator<Item = (usize, Mark)> {
    let mut runs = history.runs.iter().enumerate();
    record.squares.iter().map_while(move |square| {
        Some((runs.find(|(_, run)| run.info.time >= square.time)?.0, square.mark))
    })
}
