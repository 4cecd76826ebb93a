//! The stall lever: a thread pauses at one of the calls that it made in a plain run, for a time
//! scaled to the test's own waits.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::CaseGenerator;
use super::points::points;
use crate::model::Outcome;
use crate::provoke::budget::Budget;
use crate::provoke::case::{ALLOWANCE, CALLS, Case, Point, Stall, TEST_THREAD};
use crate::provoke::executor::{Execution, Thread};
use crate::provoke::shared_file::{ANY_WORKER, Call, RULES};
use crate::provoke::subject::Subject;

/// What a busy machine does to a thread often, now and then, and rarely.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(25), Duration::from_millis(125), Duration::from_millis(300)];
/// The same for a pause at every call of a kind.
const REPEATED_PAUSES: [Duration; 3] =
    [Duration::from_millis(4), Duration::from_millis(15), Duration::from_millis(50)];
/// A correct test allows seconds, so we outlast its waits only up to these: any wait, and a sleep
/// in which the test's own thread gives others time.
const LONGEST_WAIT: Duration = Duration::from_millis(550);
const LONGEST_SLEEP: Duration = Duration::from_millis(1_050);
/// A test that takes longer than this has no time for a run at each place.
const SLOW: Duration = Duration::from_millis(300);
const BATCH: usize = 12;
/// The best points are tried first with short pauses and then with longer ones, this many at a time.
const SWEEP: usize = 48;

pub struct Stalls {
    /// Whether the test does anything that a pause could upset.
    pub promising: bool,
    /// The likeliest first.
    points: Vec<Point>,
    threads: Vec<Thread>,
    /// Cases at calls that the plain run may not have made; they are tried soon.
    fresh: Vec<Case>,
    /// How long the other threads need to get through all their work.
    work: Duration,
    drawn: usize,
}

impl Stalls {
    pub fn new(subject: &Subject) -> Self {
        let threads: Vec<_> = subject.threads().into_iter().cloned().collect();
        let timed = |thread: &Thread| {
            [Call::Sleep, Call::Wait, Call::Clock, Call::Net]
                .iter()
                .any(|call| thread.calls[*call as usize] > 0)
        };
        let starts_processes = subject.trace.as_ref().is_some_and(|trace| trace.starts_processes);
        let promising = threads.len() > 1 || threads.iter().any(timed) || starts_processes;
        let (cpu, slept) =
            subject.trace.as_ref().map(|trace| (trace.cpu, trace.slept)).unwrap_or_default();
        // The time that passed counts too: on a busy machine the others are slow to get a core.
        let work = cpu.max(subject.duration.saturating_sub(slept)).saturating_mul(2);
        let (points, work) = (points(&threads), work.min(PAUSES[2]));
        let mut stalls = Self { promising, points, threads, fresh: Vec::new(), work, drawn: 0 };
        // Each piece of work is done before the test hands out the next.
        let handing_out = Point { thread: TEST_THREAD, call: Call::Wake, after: true, nth: None };
        stalls.fresh.extend(stalls.settled(&Case::stalled(handing_out, REPEATED_PAUSES[1])));
        stalls
    }

    /// A pause that outlasts the waits which count on this thread, if there are such.
    fn pause(&self, point: Point, level: usize) -> Duration {
        if point.nth.is_none() {
            // Short enough for the allowance to last to the final call.
            let calls = point.calls(&self.threads);
            let even = Duration::from_millis(ALLOWANCE.as_millis() as u64 / calls.max(1));
            return even.clamp(Duration::from_millis(1), REPEATED_PAUSES[level]);
        }
        let waits = self.threads.iter().flat_map(|thread| {
            let gives_time = thread.id == TEST_THREAD && point.thread != TEST_THREAD;
            let longest = if gives_time { LONGEST_SLEEP } else { LONGEST_WAIT };
            [thread.longest_sleep, thread.longest_timeout]
                .into_iter()
                .filter(move |wait| *wait <= longest)
        });
        let outlasting =
            waits.max().unwrap_or_default().mul_f64(1.2 + 0.1 * level as f64) + PAUSES[0];
        let deadline = self.threads.iter().filter_map(|thread| thread.shortest_deadline).min();
        let most = deadline.map_or(Duration::MAX, |deadline| deadline / 2);
        Duration::from_millis(
            outlasting.max(PAUSES[level]).max(self.work).min(most).as_millis() as u64
        )
    }

    /// The same for one pause anywhere in the test's own thread, or in another.
    pub fn pause_in(&self, own_thread: bool, level: usize) -> Duration {
        let thread = if own_thread { TEST_THREAD } else { ANY_WORKER };
        self.pause(Point { thread, call: Call::Start, after: false, nth: Some(0) }, level)
    }

    /// A stall at any point, the likelier ones more often.
    pub fn draw(&self, rng: &mut Rng, level: usize) -> Option<Stall> {
        let point = *self.points.get((rng.f64().powi(2) * self.points.len() as f64) as usize)?;
        Some(Stall { point, pause: self.pause(point, level) })
    }

    /// The case after a pause that lets a new pool's workers go idle, as they mostly are in real
    /// use. Handing them work then takes a wake-up, which is a place to pause.
    pub fn settled(&self, case: &Case) -> Option<Case> {
        let spawns = Point { thread: TEST_THREAD, call: Call::Spawn, after: true, nth: None };
        let last = spawns.calls(&self.threads).checked_sub(1).filter(|last| *last > 0)?;
        let settle = Stall { point: Point { nth: Some(last), ..spawns }, pause: PAUSES[0] };
        let [stall] = case.stalls[..] else { return None };
        let later = ![Call::Start, Call::Spawn].contains(&stall.point.call);
        (later && stall.pause <= PAUSES[2])
            .then(|| Case { stalls: vec![stall, settle], ..case.clone() })
    }

    fn has_no_deadline(&self) -> bool {
        let is_timed = |thread: &Thread| thread.calls[Call::Clock as usize] > 0;
        !self.threads.iter().any(|thread| is_timed(thread) || thread.shortest_deadline.is_some())
    }

    fn next(&mut self, rng: &mut Rng) -> Option<Case> {
        if self.drawn > BATCH / 2
            && let Some(case) = self.fresh.pop()
        {
            return Some(case);
        }
        let sweep = SWEEP.min(self.points.len());
        let (round, at) = (self.drawn.checked_div(sweep)?, self.drawn % sweep);
        self.drawn += 1;
        // Odd rounds sweep the best points with ever longer pauses; even ones reach further.
        let (place, level) = match round {
            0 => (at, 0),
            1 | 3 => (at, round / 2 + 1),
            2 | 4..8 => ((round.max(3) - 2) * sweep + at, 0),
            _ => (usize::MAX, 0),
        };
        if let Some(&point) = self.points.get(place) {
            return Some(Case::stalled(point, self.pause(point, level)));
        }
        let level = [0, 0, 0, 1, 1, 2][rng.usize(..6)];
        let mut stalls = vec![self.draw(rng, level)?];
        if rng.u8(..4) == 0
            && let Some(settled) = self.settled(&Case { stalls: stalls.clone(), ..Case::default() })
        {
            return Some(settled);
        }
        // Some orders take two threads to fall behind. Together the pauses stay within the limits.
        if stalls[0].pause <= PAUSES[1] && rng.u8(..4) == 0 {
            stalls.extend(self.draw(rng, 0).filter(|second| second.pause <= PAUSES[1]));
        }
        Some(Case { stalls, ..Case::default() })
    }
}

/// Puts the single pauses of each thread together, which keeps them from cancelling out. A run that
/// fails is taken apart again.
fn combined(cases: Vec<Case>) -> Vec<Case> {
    let mut all: Vec<Case> = Vec::new();
    for case in cases {
        let fits = |other: &&mut Case| {
            let both = || other.stalls.iter().chain(&case.stalls);
            both().count() <= RULES
                && both().all(|it| {
                    it.point.thread == case.stalls[0].point.thread && it.point.nth.is_some()
                })
                && both().map(|it| it.pause).sum::<Duration>() <= LONGEST_SLEEP
        };
        match all.iter_mut().find(fits) {
            Some(other) => other.stalls.extend(case.stalls),
            None => all.push(case),
        }
    }
    all
}

impl CaseGenerator for Stalls {
    fn cases(&mut self, subject: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        let Some(first) = self.next(rng) else { return Ok(None) };
        let size = subject.lanes(&first).clamp(4, if self.drawn == 1 { BATCH } else { 3 * BATCH });
        let is_slow = subject.duration > SLOW;
        let size = if is_slow { size * RULES } else { size };
        let cases = [first].into_iter().chain((1..size).filter_map(|_| self.next(rng))).collect();
        Ok(Some(if is_slow && self.has_no_deadline() { combined(cases) } else { cases }))
    }

    /// A pause sends threads down paths that the plain run never took, such as waking one another.
    fn learn(&mut self, run: &Execution) {
        let Some(trace) = run.trace.as_ref().filter(|_| run.outcome == Outcome::Pass) else {
            return;
        };
        let mut novel = Vec::new();
        for known in &mut self.threads {
            let Some(seen) = trace.threads.iter().find(|seen| seen.id == known.id) else {
                continue;
            };
            for (call, (known, seen)) in
                CALLS.into_iter().zip(known.calls.iter_mut().zip(seen.calls))
            {
                if *known == 0 && seen > 0 {
                    *known = seen;
                    novel.push(call);
                }
            }
        }
        if !novel.is_empty() {
            let (old, all): (foldhash::HashSet<_>, _) =
                (self.points.iter().copied().collect(), points(&self.threads));
            let new = all
                .iter()
                .take(2 * SWEEP)
                .filter(|point| novel.contains(&point.call) && !old.contains(point));
            let new: Vec<_> =
                new.take(4).map(|point| Case::stalled(*point, self.pause(*point, 0))).collect();
            self.fresh.splice(..0, new);
            // At the end, so that the sweeps keep their places.
            self.points.extend(all.into_iter().filter(|point| !old.contains(point)));
        }
    }
}
