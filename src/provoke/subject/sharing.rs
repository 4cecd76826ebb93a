//! Telling from a test's first runs whether its copies may overlap. They may only once we have seen
//! that they share no file or port.

use std::time::Duration;

use crate::model::Outcome;
use crate::provoke::executor::{Execution, Resource, Trace};

/// A run that fails may stop before it gets to its files, so a quick one is followed by more, up to
/// so many in all.
const FAILING_RUNS: usize = 3;
const QUICK: Duration = Duration::from_secs(1);
const MOST_RUNS: usize = 8;

/// Whether another run would show more. `runs` is not empty.
pub fn needs_another(runs: &[Execution]) -> bool {
    let only_quick_failures = runs.iter().all(|run| run.failed() && run.duration < QUICK);
    runs.iter().all(|run| run.trace.as_ref().is_some_and(|trace| !trace.incomplete))
        && runs.len() < MOST_RUNS
        && (lacks_comparison(runs) || (only_quick_failures && runs.len() < FAILING_RUNS))
}

/// The run that got furthest took hold of something, and no later one shows whether each run does.
fn lacks_comparison(runs: &[Execution]) -> bool {
    let at = runs.iter().position(|run| run.outcome == Outcome::Pass).unwrap_or(0);
    runs[at].trace.as_ref().is_some_and(Trace::claims)
        && runs[at + 1..].iter().all(|later| later.outcome != runs[at].outcome)
}

/// Why these runs do not show what copies would share, if so.
pub fn unseen(runs: &[Execution]) -> Option<&'static str> {
    let traces = || runs.iter().map(|run| run.trace.as_ref());
    if traces().any(|trace| trace.is_none()) {
        Some("we cannot see here which files and ports it uses")
    } else if traces().flatten().any(|trace| trace.incomplete) {
        Some("we cannot see all the files and ports that it and its programs use")
    } else {
        lacks_comparison(runs).then_some("too few runs showed which files and ports it uses")
    }
}

/// Something that a run claimed and an earlier one had used. What the first alone created is there
/// to stay. With `shares_logs`, a file that a sleeping test only appends to does not count: nothing
/// in it can be lost, and such a test has much to gain by overlapping.
pub fn fixed_resource(runs: &[Execution], shares_logs: bool) -> Option<&Resource> {
    let mut earlier = foldhash::HashSet::default();
    for trace in runs.iter().filter_map(|run| run.trace.as_ref()) {
        let spares_logs = shares_logs && trace.slept > Duration::from_millis(5);
        let mut claims =
            trace.touches.iter().filter(|touch| touch.claims && !(touch.appends && spares_logs));
        if let Some(fixed) = claims.find(|touch| earlier.contains(&touch.resource)) {
            return Some(&fixed.resource);
        }
        earlier.extend(trace.touches.iter().map(|touch| &touch.resource));
    }
    None
}
