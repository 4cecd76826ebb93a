//! Telling a longer sleep from a fix: one thread pauses for longer than the others sleep. A test
//! that waits for the event then waits longer; one that counts on its sleep fails.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use crate::model::Outcome;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Calls, Case, LinePause, Point, TEST_THREAD};
use crate::provoke::executor::{Execution, Thread, Trace};
use crate::provoke::levers::lines::ranked;
use crate::provoke::levers::points::points;
use crate::provoke::shared_file::Call;
use crate::provoke::subject::Subject;

/// Any pause of the search outlasts a shorter sleep.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(100);
const SLACK: Duration = Duration::from_millis(50);
/// How many places are tried where the runs can be made side by side, and where they cannot.
const POINTS: usize = 64;
const SERIAL_POINTS: usize = 16;
/// A pause may break the test only now and then, so one hit is not enough to go on.
const HITS: usize = 3;

fn calls(thread: &Thread, call: Call) -> u64 {
    thread.calls[call as usize]
}

/// For how long the thread slept in all, at the most.
fn asleep(thread: &Thread, trace: &Trace) -> Duration {
    let naps = calls(thread, Call::Sleep).saturating_add(calls(thread, Call::Wait));
    thread.longest_sleep.saturating_mul(naps.try_into().unwrap_or(u32::MAX)).min(trace.slept)
}

/// `None` if any pause of the search outlasts it.
fn longer_than(sleep: Duration) -> Option<Duration> {
    let pause = Duration::from_millis((sleep.mul_f64(1.2) + SLACK).as_millis() as u64);
    (sleep >= SHORTEST_SLEEP).then_some(pause)
}

/// Pauses at the lines that only other threads than the test's own reach. Where we cannot see how
/// long it sleeps, that is as long as it runs.
pub fn at_lines(subject: &Subject) -> Vec<Case> {
    let sleep = subject.trace.as_ref().map(|trace| {
        let threads = subject.threads().into_iter();
        threads.map(|thread| asleep(thread, trace)).max().unwrap_or_default()
    });
    let Some(pause) = longer_than(sleep.unwrap_or(Duration::MAX).min(subject.duration)) else {
        return Vec::new();
    };
    let places = ranked(&subject.reached).into_iter().filter(|reach| !reach.by_test);
    let pauses = places.map(|reach| LinePause { place: reach.place, calls: Calls::Nth(0), pause });
    pauses.map(|pause| Case::at_lines(vec![pause])).take(SERIAL_POINTS).collect()
}

/// None if no thread sleeps while another works. `known` are places where a pause used to break it.
pub fn cases(subject: &Subject, known: &[Point]) -> Vec<Case> {
    let Some(trace) = &subject.trace else { return Vec::new() };
    let threads: Vec<_> = subject.threads().into_iter().cloned().collect();
    let outlasting = |point: Point| {
        let others = threads.iter().filter(|thread| thread.id != point.thread);
        let sleep = others.map(|thread| asleep(thread, trace)).max()?.min(subject.duration);
        Some(Case::stalled(point, longer_than(sleep)?))
    };
    let fresh = points(&threads).into_iter().filter(|point| !known.contains(point));
    let (own, workers): (Vec<_>, Vec<_>) = fresh.partition(|point| point.thread == TEST_THREAD);
    // The test's own thread races a sleep once it has set another to work, which may take no call
    // but an allocation. Elsewhere a pause would just use up its deadlines, if it has any.
    let hands_over =
        |point: &Point| point.after && matches!(point.call, Call::Spawn | Call::Wake | Call::Net);
    let untimed = threads.iter().all(|thread| calls(thread, Call::Clock) == 0);
    let allocates = |point: &Point| untimed && point.call == Call::Alloc;
    let is_fair = |point: &Point| {
        point.nth.is_some()
            && (point.thread != TEST_THREAD || hands_over(point) || allocates(point))
    };
    // The many threads of a pool must not crowd out the test's own.
    let most = if subject.serial.is_some() { SERIAL_POINTS } else { POINTS };
    let own = own.into_iter().filter(is_fair);
    let points = (known.iter().copied())
        .chain(own.clone().filter(hands_over).take(most / 4))
        .chain(own.filter(allocates).take(most / 4))
        .chain(workers);
    points.filter(is_fair).filter_map(outlasting).take(most).collect()
}

/// The test's own longest sleep, if it is too long for polling and another process was at work.
/// No pause reaches that process, so nothing tells whether the test counts on the sleep.
pub fn sleep_for_process(subject: &Subject) -> Option<Duration> {
    let trace = subject.trace.as_ref().filter(|trace| trace.starts_processes)?;
    let own = trace.threads.iter().find(|thread| thread.id == TEST_THREAD)?;
    (own.longest_sleep > LONGEST_POLL).then_some(own.longest_sleep)
}

/// How many of the cases the test came through, and the likeliest of those that broke it.
pub fn try_all(subject: &Subject, cases: &[Case], budget: Budget) -> Result<(u64, Vec<Case>)> {
    let (mut passed, mut hits) = (0, Vec::new());
    let lanes = cases.iter().map(|case| subject.lanes(case)).min().unwrap_or(1);
    subject.run_all(cases.iter().cloned(), lanes, budget, |run| {
        if run.failed() && !ran_into_deadline(subject, &run) {
            hits.push(run.case);
        } else {
            passed += u64::from(run.outcome != Outcome::Skip);
        }
        if hits.len() < HITS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    hits.sort_by_key(|hit| cases.iter().position(|case| case == hit));
    Ok((passed, hits))
}

/// Whether the test waited longer than usual before it failed. Then it does watch for the event,
/// and our pause was more than a correct test has to allow.
fn ran_into_deadline(subject: &Subject, run: &Execution) -> bool {
    let [Some(usual), Some(now)] = [&subject.trace, &run.trace].map(|trace| {
        trace.iter().flat_map(|trace| &trace.threads).find(|thread| thread.id == TEST_THREAD)
    }) else {
        return false;
    };
    // A panic brings a few waits of its own.
    calls(now, Call::Sleep) > calls(usual, Call::Sleep)
        || calls(now, Call::Wait) > calls(usual, Call::Wait) + 8
        || usual.shortest_deadline.is_some_and(|deadline| {
            now.shortest_deadline.is_none()
                && now.longest_sleep >= deadline.mul_f64(0.9)
                && now.longest_sleep > usual.longest_sleep
        })
}
