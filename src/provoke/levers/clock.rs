//! The clock lever: a boundary falls between two of the test's looks at the wall clock.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Source;
use crate::provoke::Budget;
use crate::provoke::case::{Boundary, Case, Crossing};
use crate::provoke::probe::Trace;
use crate::provoke::subject::Subject;

pub struct Crossings {
    /// The likeliest last.
    cases: Vec<Case>,
    passes: usize,
    all: Vec<Case>,
}

impl Crossings {
    pub fn new(trace: &Trace) -> Self {
        let mut boundaries = vec![Boundary::Second, Boundary::Midnight, Boundary::Year];
        if !trace.wall_reads.is_empty() && !TimeZone::system().to_offset(Timestamp::now()).is_zero()
        {
            boundaries.push(Boundary::LocalMidnight);
        }
        // The clock starts early enough for a slower run to make the read in time. The test then
        // waits there for the boundary, and that wait must stay short.
        let lead = |since_start: Duration| match since_start.as_nanos() {
            0 => Duration::ZERO,
            _ => {
                let slack =
                    (since_start / 4).min(Duration::from_millis(80)) + Duration::from_millis(20);
                Duration::from_millis((since_start + slack).as_millis() as u64)
            }
        };
        let mut gaps: Vec<_> =
            trace.wall_reads.iter().zip(0..).map(|(time, nth)| (Some(nth), lead(*time))).collect();
        gaps.insert(gaps.len().min(2), (None, Duration::ZERO));
        let crossings = gaps.into_iter().flat_map(|(last_read, lead)| {
            boundaries.iter().map(move |&boundary| Crossing {
                boundary,
                last_read,
                lead,
                clear: false,
            })
        });
        let all = crossings
            .map(|crossing| Case { clock: Some(crossing), ..Case::default() })
            .rev()
            .collect();
        Self { cases: Vec::new(), passes: 0, all }
    }
}

impl Source for Crossings {
    fn cases(&mut self, _: &Subject, _: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        if self.cases.is_empty() {
            self.cases.clone_from(&self.all);
            self.passes += 1;
        }
        // A crossing has the same effect every time, unless a slow run missed it.
        let next = self.cases.split_off(self.cases.len().saturating_sub(6));
        Ok((self.passes <= 3).then(|| next.into_iter().rev().collect()))
    }
}

/// The time of the boundary and how long before it the clock starts, both in nanoseconds.
pub fn setting(crossing: Crossing) -> (u64, u64) {
    // No two runs start at the same nanosecond, which tests take for a unique name.
    let jitter = Duration::from_nanos(fastrand::u64(1_000..200_000));
    let earliest = Timestamp::now() + crossing.lead + SignedDuration::from_secs(2);
    let boundary =
        next(crossing.boundary, earliest).unwrap_or(earliest).as_duration().unsigned_abs();
    let midway = Duration::from_millis(match crossing.boundary {
        _ if !crossing.clear => 0,
        Boundary::Second => 500,
        Boundary::Minute => 30_500,
        Boundary::Hour => 1_830_500,
        _ => 45_030_500,
    });
    let boundary = boundary + midway;
    let (boundary, lead) = match crossing.last_read {
        Some(_) => (boundary, crossing.lead + jitter),
        None => (boundary + jitter, Duration::ZERO),
    };
    (boundary.as_nanos() as u64, lead.as_nanos() as u64)
}

/// A boundary after `earliest`, which is not also one of a larger kind unless the date has it so.
/// Always forwards: the past would make the test's own files look newer than now.
fn next(boundary: Boundary, earliest: Timestamp) -> Result<Timestamp, jiff::Error> {
    let every = |unit: i64, larger: i64| {
        let next = (earliest.as_second() / unit + 1) * unit;
        Timestamp::from_second(if next % larger == 0 { next + unit } else { next })
    };
    let zone = if boundary == Boundary::LocalMidnight { TimeZone::system() } else { TimeZone::UTC };
    let today = zone.to_datetime(earliest).date();
    let day = match boundary {
        Boundary::Second => return every(1, 60),
        Boundary::Minute => return every(60, 3_600),
        Boundary::Hour => return every(3_600, 86_400),
        Boundary::Midnight | Boundary::LocalMidnight => today.tomorrow()?,
        Boundary::Month => today.last_of_month().tomorrow()?,
        Boundary::Year => today.last_of_year().tomorrow()?,
    };
    zone.to_timestamp(day.into())
}
