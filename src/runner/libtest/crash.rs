//! Naming the test that killed its process, and running the tests that it took with it.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::{Libtest, Which, batches, failure};
use crate::model::{Attempt, FailureKind, Results, TestId, TestResult, text};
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
        results.incomplete = (!has_crash(&results)).then(|| {
            let status = process::describe(finished.status);
            let names: Vec<_> = suspects.iter().take(4).map(|test| &*test.name).collect();
            match names.is_empty() {
                true => format!("{suite} ended with {status} after its tests had finished"),
                false => format!(
                    "{suite} ended with {status}, and no test did that again on its own; unfinished were {}{}",
                    names.join(", "),
                    if suspects.len() > names.len() { " and more" } else { "" }
                ),
            }
        });
        results.unrun = left;
        Ok(results)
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
