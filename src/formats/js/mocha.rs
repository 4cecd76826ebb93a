//! The document of Mocha's `json` reporter.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use super::Pending;
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::Input;
use crate::formats::input::json::Json;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    tests: u32,
    passes: u32,
    failures: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    full_title: String,
    file: Option<String>,
    duration: Option<f64>,
    current_retry: u32,
    err: Value,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    document(&mut log.input, None, out);
    out.may_have_stopped();
}

/// Reads one document, of the Cypress `spec` if that is known. Returns how many tests failed.
pub(super) fn document(input: &mut Input, spec: Option<&str>, out: &mut Collector) -> u64 {
    let mut stats = Stats::default();
    // `tests` has every test but no failed hook, and does not say which tests are pending.
    let [mut tests, mut passes, mut failures, mut pending] = [const { Vec::new() }; 4];
    let walked = Json::new(input).object(|json, key| {
        let list = match key {
            "stats" => return json.set(&mut stats),
            "passes" => &mut passes,
            "tests" => &mut tests,
            "failures" => &mut failures,
            "pending" => &mut pending,
            _ => return json.skip(),
        };
        json.each(|entry: Entry| {
            out.expect(&entry.full_title);
            list.push(entry.into_test(out));
        })
    });
    if walked.is_err() {
        out.cut_off("Mocha");
    }
    if !tests.is_empty() {
        out.check_total("Mocha", tests.len() as u64, stats.tests.into());
    }
    // The tests that a failed hook kept from running are in no list.
    out.results.may_fail_fast |= failures.iter().any(|(_, test)| test.name.contains("\" hook"));
    if tests.is_empty() {
        tests = passes;
    } else if walked.is_ok() && (!passes.is_empty() || stats.passes == 0) {
        // Not every test without an error has passed: a hook may have kept it from running.
        let passed: foldhash::HashSet<_> =
            passes.iter().map(|(file, test)| (file, &test.name)).collect();
        tests.retain(|(file, test)| {
            test.outcome == Outcome::Fail || passed.contains(&(file, &test.name))
        });
    }
    mark(&mut tests, failures, Outcome::Fail);
    mark(&mut tests, pending, Outcome::Skip);
    let mut named = Totals::default();
    for (file, test) in tests {
        // Cypress names no file, so without its banner, each document may be another spec's.
        match spec.unwrap_or(&file) {
            "" => out.setting_of_its_own(),
            _ => out.setting(()),
        }
        test.add(spec.unwrap_or(&file), &mut named, out);
    }
    // One test can fail twice, and then counts twice.
    let failed = u64::from(stats.failures).min(1);
    let passed = if named.sum() == 0 && walked.is_ok() { stats.passes.into() } else { 0 };
    out.reconcile("Mocha", named, Totals { passed, failed, skipped: 0 });
    named.failed
}

/// Gives `outcome` to the tests that are `listed`, and adds those that `tests` lacks.
fn mark(tests: &mut Vec<(String, Pending)>, listed: Vec<(String, Pending)>, outcome: Outcome) {
    let mut by_key = HashMap::<&str, HashMap<&str, (Vec<usize>, usize)>>::default();
    for (file, test) in &listed {
        by_key.entry(&test.name).or_default().entry(file).or_default();
    }
    // The likeliest match goes last: one with an error, or for a pending test one that never ran.
    for likely in [false, true] {
        for (index, (file, test)) in tests.iter().enumerate().rev() {
            let fits = if outcome == Outcome::Fail {
                test.outcome == outcome
            } else {
                test.duration.is_none()
            };
            if fits == likely
                && (test.outcome != Outcome::Fail || outcome == Outcome::Fail)
                && let Some((matches, all)) =
                    by_key.get_mut(&*test.name).and_then(|files| files.get_mut(&**file))
            {
                matches.push(index);
                *all += 1;
            }
        }
    }
    let found: Vec<_> = listed
        .iter()
        .map(|(file, test)| {
            let matches = by_key.get_mut(&*test.name).and_then(|files| files.get_mut(&**file));
            matches.map_or((None, false), |(matches, all)| (matches.pop(), *all > 0))
        })
        .collect();
    for ((file, mut test), found) in listed.into_iter().zip(found) {
        test.outcome = outcome;
        match found {
            (Some(index), _) => tests[index].1 = test,
            (None, false) => tests.push((file, test)),
            (None, true) => {}
        }
    }
}

impl Entry {
    fn into_test(self, out: &mut Collector) -> (String, Pending) {
        let failed = self.err.as_object().is_some_and(|error| !error.is_empty());
        let outcome = if failed { Outcome::Fail } else { Outcome::Pass };
        let mut test = Pending::new(self.full_title, outcome, self.duration.and_then(scan::millis));
        test.retries = self.current_retry.into();
        if failed {
            test.failures.push(out.hold(failure(&self.err)));
        }
        (self.file.unwrap_or_default(), test)
    }
}

fn failure(error: &Value) -> Failure {
    let text = |key: &str| error[key].as_str().unwrap_or_default();
    match text("stack") {
        stack if stack.contains(text("message").trim()) => trace::failure(stack),
        stack => trace::failure(&format!("{}\n{stack}", text("message"))),
    }
}
