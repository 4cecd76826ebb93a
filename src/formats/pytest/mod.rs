//! pytest, and what its formats share: how reports add up to attempts, and how a failure reads.

pub mod json_report;
pub mod report_log;
pub mod text;

use std::time::Duration;

use indexmap::IndexMap;

use super::collect::{Collector, Repeat, attempt};
use super::{scan, trace};
use crate::model::{self, Failure, FailureKind, Location, Outcome, TestId, TestResult};

const LOST_WORKER: &str = "the worker crashed while the test ran";

/// What pytest says of one phase of a test: its setup, its call, a subtest or its teardown.
#[derive(Clone, Copy, PartialEq)]
enum Report {
    Final(Outcome),
    /// It failed, and pytest-rerunfailures tries again.
    Rerun,
}

/// The tests of one session.
#[derive(Default)]
struct Session {
    /// With each test, whether another attempt is to come.
    tests: IndexMap<TestId, (TestResult, bool), foldhash::fast::RandomState>,
}

impl Session {
    /// Only a rerun starts another attempt. Otherwise the worst report of a test decides, so that
    /// a pass next to a failed teardown or subtest never makes it look flaky.
    fn report(
        &mut self,
        node: &str,
        report: Report,
        duration: Option<Duration>,
        failure: Failure,
        out: &mut Collector,
    ) -> &mut TestResult {
        out.expect(node);
        let outcome = if let Report::Final(outcome) = report { outcome } else { Outcome::Fail };
        let this = attempt(outcome, duration, || out.hold(failure));
        let id = id(node, out);
        let (test, rerun) = match self.tests.entry(id.clone()) {
            indexmap::map::Entry::Vacant(entry) => entry.insert((TestResult::new(id, this), false)),
            indexmap::map::Entry::Occupied(entry) => {
                let known = entry.into_mut();
                match known.0.attempts.last_mut().filter(|_| !known.1) {
                    None => known.0.attempts.push(this),
                    Some(last) => match (last.failure.as_deref_mut(), this.failure.as_deref()) {
                        (Some(first), Some(next)) => trace::join(first, next),
                        (None, _) if outcome != Outcome::Skip => *last = this,
                        _ => {}
                    },
                }
                known
            }
        };
        *rerun = report == Report::Rerun;
        test
    }

    fn finish(self, out: &mut Collector) {
        self.tests.into_values().for_each(|(test, _)| out.add(test, Repeat::Attempt));
    }
}

/// The file is the suite, so that `suite::name` is the node id again.
fn id(node: &str, out: &mut Collector) -> TestId {
    let (file, name) = scan::split(node, "::").unwrap_or(("", node));
    out.id(file, name)
}

/// Where a test is defined. pytest counts these lines from 0.
fn defined_at(file: &str, line: Option<u32>) -> Option<Box<Location>> {
    Some(Box::new(Location { file: file.to_owned(), line: Some(line?.checked_add(1)?) }))
}

/// 0 and 1 say whether tests failed, and 5 that there were none.
fn check_exit_code(code: i64, failed: bool, out: &mut Collector) {
    match code {
        0 | 5 => {}
        1 if failed => {}
        1 => out.incomplete("pytest failed, but none of its tests did"),
        _ => out.incomplete(format!("pytest stopped early, with exit code {code}")),
    }
}

fn failed_to_collect(node: &str, out: &mut Collector) {
    out.incomplete(format!(
        "pytest could not collect {}",
        if node.is_empty() { "its tests" } else { node }
    ));
}

/// Reads the last exception and its place from a traceback. `fallback` is for one without any.
pub fn failure(report: &str, fallback: &str) -> Failure {
    let plain = model::text::strip_colour(report);
    let (mut error, mut place, mut within) = (Vec::new(), None, false);
    for line in
        plain.lines().take_while(|line| !(line.starts_with("--") && line.contains(" Captured ")))
    {
        let marked = line.strip_prefix("E ").or((line == "E").then_some(""));
        if let Some(text) = marked {
            if !within {
                error.clear();
            }
            error.push(text.trim());
        } else if let Some((at, _)) =
            scan::split(line, ": ").or(line.strip_suffix(':').zip(Some("")))
        {
            place = Some(at).filter(|at| !at.contains(' ') && at.contains(".py:")).or(place);
        }
        within = marked.is_some();
    }
    let traceback = || {
        plain.lines().take_while(|line| !line.starts_with("--")).filter(|l| !l.trim().is_empty())
    };
    let message = match error.is_empty() {
        true if fallback.is_empty() => traceback().last().unwrap_or_default().to_owned(),
        true => fallback.to_owned(),
        false => error.join("\n"),
    };
    described(&message, place.and_then(scan::location), &plain)
}

/// For a format that does not say how many tests were selected, once the tests from `first` on
/// are added. xdist replaces a dead worker only so often, and `-x` stops at a failure.
pub fn check_for_stop(first: usize, out: &mut Collector) {
    let lost = |test: &TestResult| test.failures().any(|it| it.message == LOST_WORKER);
    let tests = &out.results.tests[first..];
    out.results.may_fail_fast |= tests.iter().any(lost);
    if tests.last().is_some_and(|last| last.only_failed() && lost(last)) {
        out.incomplete("a worker crashed, and nothing shows that xdist went on after that");
    }
    out.may_have_stopped();
}

fn described(message: &str, location: Option<Location>, output: &str) -> Failure {
    if message.contains("' crashed while running '") {
        return Failure::new(FailureKind::Crash, LOST_WORKER, None, output);
    }
    trace::described(message, location, output)
}
