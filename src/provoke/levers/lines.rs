//! The stall lever in the instrumented build: a thread pauses before a call in the workspace's source.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::CaseGenerator;
use super::stall::Stalls;
use crate::provoke::budget::Budget;
use crate::provoke::case::{ALLOWANCE, Calls, Case, LinePause};
use crate::provoke::executor::Reach;
use crate::provoke::subject::Subject;

/// A pause at every call is long enough for another thread to get a core, and no longer than this.
const REPEATED_PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(15)];
/// How many places pause in one run where there are too many to try each.
const GROUP: usize = 24;
const GROUP_PAUSE: Duration = Duration::from_millis(12);

pub struct Lines {
    stalls: Stalls,
    /// The likeliest first.
    ranked: Vec<Reach>,
    /// What is left of the first round, the likeliest last.
    singles: Vec<Case>,
    groups: Vec<Case>,
}

/// How unlikely a pause there is to matter.
fn rank(reach: &Reach) -> u32 {
    let company = match (reach.threads(), reach.by_test) {
        (2.., _) => 0,
        (_, false) => 1,
        (_, true) => 2,
    };
    2 * reach.remoteness + company + if reach.varies { 0 } else { 2 }
}

/// The places of `reached`, the likeliest first.
pub fn ranked(reached: &[Reach]) -> Vec<Reach> {
    let mut ranked = reached.to_vec();
    ranked.sort_by_key(rank);
    ranked
}

fn at(reach: &Reach, calls: Calls, pause: Duration) -> LinePause {
    LinePause { place: reach.place.clone(), calls, pause }
}

/// Short enough for the allowance to last to the final call, even if the pauses make for more calls.
pub fn repeatedly(reach: &Reach, calls: Calls) -> LinePause {
    let even = Duration::from_millis(ALLOWANCE.as_millis() as u64 / (3 * reach.calls).max(1));
    at(reach, calls, even.clamp(REPEATED_PAUSES[0], REPEATED_PAUSES[1]))
}

impl Lines {
    pub fn new(subject: &Subject) -> Self {
        let (stalls, ranked) = (Stalls::new(subject), ranked(&subject.reached));
        let mut singles = Vec::new();
        for reach in &ranked {
            let once = |nth| at(reach, Calls::Nth(nth), stalls.pause_in(reach.workers == 0, 0));
            // In a loop, the first call is seldom the one that matters.
            let is_hot = reach.calls > 2 * u64::from(reach.threads());
            let tries = [
                (true, if is_hot { 2 } else { 0 }, once(0)),
                (is_hot, 0, repeatedly(reach, Calls::Every)),
                (reach.calls > 1, 3, once(reach.calls.saturating_sub(1))),
                (is_hot && reach.threads() > 1, 4, repeatedly(reach, Calls::FirstThread)),
                (is_hot && reach.threads() > 1, 5, repeatedly(reach, Calls::LaterThreads)),
            ];
            let tries = tries.into_iter().filter(|(applies, ..)| *applies);
            singles.extend(tries.map(|(_, later, pause)| (rank(reach) + later, pause)));
        }
        singles.sort_by_key(|(rank, _)| *rank);
        let singles = singles.into_iter().rev().map(|(_, pause)| Case::at_lines(vec![pause]));
        Self { groups: groups(&subject.reached), singles: singles.collect(), stalls, ranked }
    }

    /// A pause at any place, the likelier ones more often.
    fn draw(&self, rng: &mut Rng, level: usize) -> Option<LinePause> {
        let reach = self.ranked.get((rng.f64().powi(3) * self.ranked.len() as f64) as usize)?;
        let nth = match rng.u8(..4) {
            0 if reach.calls > 2 => return Some(repeatedly(reach, Calls::Every)),
            0 | 1 => 0,
            _ => rng.u64(..reach.calls.max(1)),
        };
        Some(at(reach, Calls::Nth(nth), self.stalls.pause_in(reach.workers == 0, level)))
    }

    fn next(&mut self, rng: &mut Rng, wants_group: bool) -> Option<Case> {
        if let Some(case) = self.groups.pop_if(|_| wants_group).or_else(|| self.singles.pop()) {
            return Some(case);
        }
        let level = [0, 0, 0, 1, 1, 2][rng.usize(..6)];
        let mut pauses = vec![self.draw(rng, level)?];
        // Some orders take two threads to fall behind, and one of them further than the other.
        if pauses[0].pause <= ALLOWANCE / 2 && rng.bool() {
            let second = self.draw(rng, 0).filter(|second| second.place != pauses[0].place);
            let halved = |pause: Duration| Duration::from_millis(pause.as_millis() as u64 / 2);
            pauses.extend(second.map(|second| LinePause {
                pause: halved(second.pause.min(ALLOWANCE / 2)).max(REPEATED_PAUSES[0]),
                ..second
            }));
        }
        Some(Case::at_lines(pauses))
    }
}

/// Every place once, with others that the same threads reach: pauses in different threads would
/// cancel out. The likeliest come last.
fn groups(reached: &[Reach]) -> Vec<Case> {
    let threads = |reach: &Reach| (reach.threads() > 1, !reach.by_test, reach.workers);
    let mut places: Vec<_> = reached.iter().filter(|_| reached.len() > 2 * GROUP).collect();
    places.sort_by_key(|reach| (reach.remoteness < 2, threads(reach)));
    let groups = places.chunk_by(|a, b| threads(a) == threads(b)).flat_map(|all| all.chunks(GROUP));
    let cases = groups.flat_map(|group| {
        let pausing = |calls, pause| group.iter().map(|reach| at(reach, calls, pause)).collect();
        let loops = group.iter().any(|reach| reach.calls > 2);
        let always = loops.then(|| pausing(Calls::Every, REPEATED_PAUSES[0]));
        always.into_iter().chain([pausing(Calls::Nth(0), GROUP_PAUSE)])
    });
    cases.map(Case::at_lines).collect()
}

impl CaseGenerator for Lines {
    fn cases(&mut self, subject: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        let Some(first) = self.next(rng, false) else { return Ok(None) };
        let size = subject.lanes(&first).clamp(6, 36);
        Ok(Some(
            [first]
                .into_iter()
                .chain((1..size).filter_map(|at| self.next(rng, at % 3 == 2)))
                .collect(),
        ))
    }
}
