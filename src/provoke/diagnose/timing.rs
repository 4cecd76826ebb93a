//! Faults that a pause, load or another number of cores brings out.

use std::time::Duration;

use anyhow::Result;

use super::{finding, tally};
use crate::model::finding::{Cause, Diagnosis};
use crate::model::{Location, text};
use crate::provoke::case::Case;
use crate::provoke::search::Search;

pub const WAIT_FOR_THE_EVENT: &str = "Wait for the event itself (join the thread, receive from a channel, or poll with a \
    deadline of seconds) instead of counting on how long it takes. A longer sleep only widens the margin.";

/// The workspace's lines on the stack of the case's first pause, and on that which started its thread.
fn locate(search: &mut Search, case: &Case) -> Result<[Vec<Location>; 2]> {
    search.subject.locate = true;
    let trace = search.run_once(case)?.and_then(|run| run.trace).unwrap_or_default();
    search.subject.locate = false;
    let stacks = [&trace.paused_stack, &trace.spawn_stack];
    Ok(stacks.map(|stack| search.subject.executor.own_lines(&search.subject.test, stack)))
}

/// For a test that fails by itself, and passes under `case`.
pub fn by_absent_pause(search: &mut Search, case: &Case) -> Result<Diagnosis> {
    let lines = if case.stalls.is_empty() { Vec::new() } else { locate(search, case)?.concat() };
    let summary = format!("It fails by itself, and passes {}.", case.describe());
    let location = lines.into_iter().next();
    Ok(Diagnosis { location, ..finding(Cause::Timing, summary, WAIT_FOR_THE_EVENT) })
}

pub fn by_pause(search: &mut Search, case: &Case) -> Result<Diagnosis> {
    let case = single_pause(search, case)?;
    let [paused, spawned] = locate(search, &case)?;
    let shortest = search.shortest_pause(&case)?;
    let lines = if paused.is_empty() { &spawned } else { &paused };
    let place = match lines.first() {
        Some(line) if paused.is_empty() => format!(" (that thread is started at {line})"),
        Some(line) => format!(", at {line}"),
        None => String::new(),
    };
    let summary = format!("It fails {}{place}.", case.with_pause(shortest).describe());
    let mut diagnosis = finding(Cause::Timing, summary, WAIT_FOR_THE_EVENT);
    diagnosis.evidence.push(format!(
        "The shortest pause that was seen to break it is {}.",
        text::duration(shortest)
    ));
    diagnosis.evidence.extend(match &lines[..] {
        [] => Some("No line of the workspace is on that thread's stack, or the build has no debug information; the place given is that of the failure.".into()),
        [_] => None,
        [_, callers @ ..] => {
            let callers: Vec<_> = callers.iter().take(4).map(Location::to_string).collect();
            Some(format!("That line is reached from {}.", callers.join(", from ")))
        }
    });
    diagnosis.location = lines.first().cloned();
    Ok(diagnosis)
}

const ONE_STEP: &str = "Another thread can get ahead at that line. If it lies between two steps that belong together, \
    make them one: hold the lock across both, or use one atomic operation. If the test counts on this thread being \
    done, wait for the event itself. A longer sleep only widens the margin.";

pub fn by_line(search: &mut Search, case: &Case) -> Result<Diagnosis> {
    let shortest = case.with_pause(search.shortest_pause(case)?);
    // Where two threads pause, it may matter which of them does so for longer.
    let case = if case.line_pauses().len() == 1 { &shortest } else { case };
    Ok(finding(Cause::Timing, format!("It fails {}.", case.describe()), ONE_STEP))
}

/// A pause at every call of a kind has no one place. Mostly a long one at one of them does as well.
fn single_pause(search: &mut Search, case: &Case) -> Result<Case> {
    let budget = search.budget.within(Duration::from_secs(2));
    let runs = search.run_all(search.single_pauses(case), budget, |run| run.failed())?;
    let Some(hit) = runs.into_iter().find(|run| run.failed()) else { return Ok(case.clone()) };
    Ok(if tally(search, &hit.case, 4)?.passes == 0 { hit.case } else { case.clone() })
}

pub fn by_machine(case: &Case) -> Diagnosis {
    let cure = match case.cores {
        Some(_) => {
            "Give the thread pool a fixed size in the test, or assert only what holds for any number of threads."
        }
        None => WAIT_FOR_THE_EVENT,
    };
    finding(Cause::Timing, format!("It fails {}.", case.describe()), cure)
}
