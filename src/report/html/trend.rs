//! The chart of flaky failures over time.

use jiff::Timestamp;

use super::{day, days};
use crate::model::overview::Cost;
use crate::model::text;

const MOST_BARS: usize = 45;
const DAY_SECONDS: i64 = 24 * 60 * 60;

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

impl Trend {
    /// A bar for each day or week; while history is only a few days old, for each batch of runs.
    pub fn of(runs: &[(Timestamp, Cost)]) -> Self {
        let (times, costs): (Vec<_>, Vec<_>) = runs.iter().copied().unzip();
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
            .map(|runs| (&times[runs.clone()], costs[runs].iter().copied().sum::<Cost>()))
            .collect();
        let peak =
            periods.iter().map(|(times, sum)| per_run(sum.flakes, times)).fold(0.0, f64::max);
        Self {
            period,
            bars: periods.iter().map(|(times, sum)| Bar::new(times, sum, peak)).collect(),
            peak,
            from: oldest.map(|run| day(times[run]).to_string()).unwrap_or_default(),
            to: times.last().map(|time| day(*time).to_string()).unwrap_or_default(),
        }
    }
}

fn per_run(count: u64, runs: &[Timestamp]) -> f64 {
    count as f64 / runs.len().max(1) as f64
}

impl Bar {
    fn new(times: &[Timestamp], sum: &Cost, peak: f64) -> Self {
        let height = |count| if count == 0 { 0.0 } else { 100.0 * per_run(count, times) / peak };
        let label = match times.first().zip(times.last()) {
            Some((first, last)) => format!(
                "{}: {} in {}, {} blocking",
                days(*first, *last),
                text::count(sum.flakes, "flaky failure"),
                text::count(times.len(), "run"),
                sum.blocking
            ),
            None => "No runs".to_owned(),
        };
        Self {
            label,
            has_runs: !times.is_empty(),
            blocking: height(sum.blocking),
            harmless: height(sum.flakes - sum.blocking),
        }
    }
}
