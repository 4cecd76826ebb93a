//! How much work an experiment may take.

use std::time::{Duration, Instant};

use crate::process::interrupt;

const OVERTIME: Duration = Duration::from_secs(15);

/// Ctrl-C ends any budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// For all tests together.
    pub deadline: Option<Instant>,
    /// For each test.
    pub runs: Option<u64>,
    /// If the time of instrumented builds does not count: how much of it the deadline allows for.
    pub building: Option<Duration>,
}

impl Budget {
    /// The time counts from now.
    pub fn new(time: Option<Duration>, runs: Option<u64>) -> Self {
        Self {
            deadline: time.and_then(|time| Instant::now().checked_add(time)),
            runs,
            building: None,
        }
    }

    /// The same, but the time does not count while an instrumented build is going on.
    pub fn besides_builds(self) -> Self {
        Self { building: Some(Duration::ZERO), ..self }
    }

    /// Allows for such builds having taken `time` so far.
    pub fn after_builds(self, time: Duration) -> Self {
        let Some(allowed) = self.building else { return self };
        Self { building: Some(time), ..self.later(time.saturating_sub(allowed)) }
    }

    pub fn time_left(self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn is_late(self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether no further run may start.
    pub fn is_over(self) -> bool {
        self.is_late() || interrupt::requested()
    }

    pub fn runs_left(self, made: usize) -> usize {
        let most = self.runs.map_or(usize::MAX, |runs| runs.try_into().unwrap_or(usize::MAX));
        most.saturating_sub(made)
    }

    /// A little longer, for the one run without which nothing could be said of a test.
    pub fn overtime(self) -> Self {
        self.later(OVERTIME)
    }

    /// The same, with `time` that does not count.
    pub fn later(self, time: Duration) -> Self {
        Self { deadline: self.deadline.and_then(|deadline| deadline.checked_add(time)), ..self }
    }

    /// One of this many equal parts of the time that is left.
    pub fn share(self, parts: usize) -> Self {
        let left = self.time_left().map(|left| left.div_f64(parts as f64));
        left.map_or(self, |left| self.within(left))
    }

    /// The same, but over after `time` at the latest.
    pub fn within(self, time: Duration) -> Self {
        let sooner = Self::new(Some(time), None).deadline;
        Self { deadline: self.deadline.into_iter().chain(sooner).min(), ..self }
    }
}

/// Reads the value of `--time`: `10s`, `2m`, `1m30s`, or a number of seconds.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let time = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok()),
    };
    time.filter(|time| !time.is_zero()).ok_or_else(|| "give a time such as 500ms, 10s or 2m".into())
}
