//! The clock lever: a boundary falls between two of the test's looks at the wall clock.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::CaseGenerator;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Boundary, Case, Crossing};
use crate::provoke::executor::Trace;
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

impl CaseGenerator for Crossings {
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
