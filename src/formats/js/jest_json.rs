//! The document of `jest --json`, which Vitest writes too.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Pending;
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::json::{Json, Walked};
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::Outcome;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assertion {
    full_name: Option<String>,
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    duration: Option<f64>,
    invocations: Option<u32>,
    failure_messages: Option<Vec<Value>>,
    retry_reasons: Option<Vec<Value>>,
    location: Option<Place>,
    /// Only Vitest writes this.
    meta: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Place {
    line: Option<u32>,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let (mut success, mut interrupted, mut failed) = (true, None::<bool>, 0u32);
    let (mut planned_files, mut files) = (0u64, 0);
    let (mut total, mut unloaded_files) = (0u32, 0u32);
    let (mut named, unrun) = (Totals::default(), out.results.unrun.len());
    let walked = Json::new(&mut log.input).object(|json, key| match key {
        "success" => json.set(&mut success),
        "wasInterrupted" => json.set(&mut interrupted),
        "numFailedTests" => json.set(&mut failed),
        "numTotalTests" => json.set(&mut total),
        "numRuntimeErrorTestSuites" => json.set(&mut unloaded_files),
        "numTotalTestSuites" => json.set(&mut planned_files),
        "testResults" => json.array(|json| {
            files += 1;
            file(json, &mut named, out)
        }),
        _ => json.skip(),
    });
    if walked.is_err() {
        out.cut_off("Jest");
    } else if interrupted == Some(true) {
        out.incomplete("Jest was interrupted");
    // Vitest writes no `wasInterrupted`, and counts each `describe` as a suite.
    } else if interrupted.is_some() && named.failed > 0 && files < planned_files {
        out.incomplete("Jest stopped at its limit of failures");
    } else if !success && named.failed == 0 && named.sum() > 0 {
        out.unexplained_failure();
    } else if unloaded_files > 0 {
        out.incomplete("a file failed outside its tests");
    }
    out.check_total("Jest", named.sum() + (out.results.unrun.len() - unrun) as u64, total.into());
    // Vitest's `--bail` leaves out the files that it never started.
    out.results.may_fail_fast |= interrupted.is_none() && named.failed > 0;
    // Old versions of Vitest count skipped tests as passed, so only the failures are compared.
    out.reconcile("Jest", named, Totals { failed: failed.into(), ..Totals::default() });
}

fn file(json: &mut Json, named: &mut Totals, out: &mut Collector) -> Walked {
    let (mut name, mut status, mut message) = (String::new(), String::new(), None::<String>);
    let (mut tests, mut unfinished) = (Vec::new(), Vec::new());
    let walked = json.object(|json, key| match key {
        "name" | "testFilePath" => json.set(&mut name),
        "status" => json.set(&mut status),
        "message" => json.set(&mut message),
        "assertionResults" | "testResults" => json.each(|assertion: Assertion| {
            out.expect(assertion.full_name.as_ref().unwrap_or(&assertion.title));
            // Jest's word for a skip is Vitest's for a test that has no outcome yet.
            let is_waiting = assertion.status == "pending" && assertion.meta.is_some();
            if is_waiting { &mut unfinished } else { &mut tests }.push(assertion.into_test(out));
        }),
        _ => json.skip(),
    });
    let failed = tests.iter().any(|test| test.outcome == Outcome::Fail);
    if status == "failed" && !failed
        || message.is_some_and(|message| message.contains("Test suite failed to run"))
    {
        out.broken_suite(&name);
    }
    for test in unfinished {
        let id = out.id(&name, &test.name);
        out.unfinished("Vitest", id);
    }
    tests.into_iter().for_each(|test| test.add(&name, named, out));
    walked
}

impl Assertion {
    fn into_test(mut self, out: &mut Collector) -> Pending {
        let outcome = match self.status.as_str() {
            "passed" => Outcome::Pass,
            "failed" => Outcome::Fail,
            "pending" | "todo" | "skipped" | "disabled" => Outcome::Skip,
            other => {
                out.incomplete(format!("a test has the unknown status `{other}`"));
                Outcome::Skip
            }
        };
        let name = self.full_name.unwrap_or_else(|| {
            self.ancestor_titles.push(self.title);
            self.ancestor_titles.join(" ")
        });
        let mut test = Pending::new(
            name.trim_start().to_owned(),
            outcome,
            self.duration.and_then(scan::millis),
        );
        let read = |error: &Value| {
            trace::failure(error.as_str().or(error["stack"].as_str()).unwrap_or_default())
        };
        let errors = self.failure_messages.iter().flatten();
        test.retries = self.invocations.unwrap_or(1).saturating_sub(1).into();
        test.failures
            .extend(self.retry_reasons.iter().flatten().map(|error| out.hold(read(error))));
        if outcome == Outcome::Fail {
            test.failures.push(out.hold(trace::together(errors.map(read)).unwrap_or_default()));
        } else if self.invocations.is_none() {
            // Vitest counts no attempts, but a test that passed keeps the errors of earlier ones.
            test.failures.extend(errors.map(|error| out.hold(read(error))));
            test.retries = test.failures.len() as u64;
        }
        test.line = self.location.and_then(|place| place.line);
        test
    }
}
