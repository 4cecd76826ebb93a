//! Naming the test that killed its process, and running the tests that it took with it.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::{Libtest, Which, batches, failure};
use crate::model::{Attempt, Failure, FailureKind, Outcome, Results, TestId, TestResult, text};
use crate::process::{self, Finished, Stream, console};

impl Libtest {
    /// `wanted` are the tests that `first` was to run, if not all that the filters choose.
    pub(super) fn finish_after_crash(
        &self,
        suite: &Arc<str>,
        (finished, mut results): (Finished, Results),
        wanted: Option<&[TestId]>,
        shown: Option<Stream>,
    ) -> Result<Results> {
        if results.incomplete.is_none() || !self.launches[&**suite].harness {
            return Ok(results);
        }
        let mut left = wanted.map_or_else(|| self.filtered(suite), |wanted| Ok(wanted.to_vec()))?;
        without_finished(&mut left, &results);
        let suspects = left.clone();
        if let Some(culprit) = culprit(&finished, &left).filter(|_| !has_crash(&results)) {
            let attempt = Attempt::fail(failure(FailureKind::Crash, &finished), None);
            results.tests.push(TestResult::new(left.remove(culprit), attempt));
        }
        // With several threads libtest prints a name only when its test has ended. With one, the
        // name comes first, and a crash leaves it standing without a result.
        while !left.is_empty() {
            let batch = batches(&left).next().unwrap_or_default();
            if shown.is_some() {
                let rest = text::count(left.len(), "test");
                console::progress(
                    "Crashed",
                    format_args!("{suite}; running its remaining {rest} one by one"),
                );
            }
            let (_, again) = self.start(suite, Which::OneByOne(batch), shown)?;
            if again.tests.is_empty() {
                break;
            }
            without_finished(&mut left, &again);
            results.tests.extend(again.tests);
        }
        if !has_crash(&results) {
            self.blame_those_in_flight(suite, &suspects, &finished, &mut results);
        }
        let status = process::describe(finished.status);
        results.incomplete = (!has_crash(&results))
            .then(|| format!("{suite} ended with {status} outside its tests"));
        results.unrun = left;
        Ok(results)
    }

    /// No test crashed a second time, so each that was running may have. libtest starts tests in the
    /// order of its list, so those are the first unfinished ones, one for each thread.
    fn blame_those_in_flight(
        &self,
        suite: &str,
        unfinished: &[TestId],
        finished: &Finished,
        results: &mut Results,
    ) {
        let cores = std::thread::available_parallelism().ok().map(usize::from);
        let threads = self.test_threads(suite).or(cores).filter(|_| !self.arguments.shuffles());
        let in_flight = &unfinished[..threads.unwrap_or(usize::MAX).min(unfinished.len())];
        for test in
            results.tests.iter_mut().filter(|test| test.ran() && in_flight.contains(&test.id))
        {
            let status = process::describe(finished.status);
            let message = format!(
                "its process ended with {status} while it ran, perhaps by another test's fault"
            );
            test.attempts.retain(|attempt| attempt.outcome == Outcome::Fail);
            test.attempts.insert(
                0,
                Attempt::fail(Failure::new(FailureKind::Crash, &message, None, ""), None),
            );
        }
    }
}

fn without_finished(tests: &mut Vec<TestId>, results: &Results) {
    let finished: HashSet<_> = results.tests.iter().map(|test| &test.id).collect();
    tests.retain(|test| !finished.contains(test));
}

fn has_crash(results: &Results) -> bool {
    results
        .tests
        .iter()
        .flat_map(TestResult::failures)
        .any(|failure| failure.kind == FailureKind::Crash)
}

/// The only unfinished test, or the one whose thread the dying process named.
fn culprit(finished: &Finished, unfinished: &[TestId]) -> Option<usize> {
    let output = finished.stdout_text();
    let last_thread = output.rsplit_once("thread '").and_then(|(_, rest)| rest.split('\'').next());
    unfinished.iter().position(|test| unfinished.len() == 1 || Some(&*test.name) == last_thread)
}
