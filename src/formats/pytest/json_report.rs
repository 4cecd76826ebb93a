//! The document of pytest-json-report (`--json-report`).

use serde::Deserialize;

use super::{check_exit_code, defined_at, failed_to_collect};
use crate::formats::collect::{Collector, Repeat, Totals, attempt, retried};
use crate::formats::input::json::{Json, Walked};
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    passed: u32,
    xpassed: u32,
    rerun: u32,
    failed: u32,
    error: u32,
    skipped: u32,
    xfailed: u32,
    total: u32,
    collected: u32,
    deselected: u32,
}

#[derive(Deserialize)]
struct Test {
    nodeid: String,
    lineno: Option<u32>,
    outcome: String,
    setup: Option<Stage>,
    call: Option<Stage>,
    teardown: Option<Stage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stage {
    outcome: String,
    duration: f64,
    longrepr: Option<String>,
    crash: Option<Crash>,
    stdout: String,
    stderr: String,
}

#[derive(Deserialize)]
struct Crash {
    #[serde(default)]
    message: String,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let (mut code, mut summary, mut named) = (0, Summary::default(), Totals::default());
    let mut root = String::new();
    let walked = Json::new(&mut log.input).object(|json, key| match key {
        "exitcode" => json.set(&mut code),
        "summary" => json.set(&mut summary),
        "root" => json.set(&mut root).map(|()| out.folder(&root)),
        "collectors" => json.array(|json| collector(json, out)),
        "tests" => json.each(|test: Test| named.count(test.add(out))),
        _ => json.skip(),
    });
    if walked.is_err() {
        return out.cut_off("pytest");
    }
    // `--json-report-summary` leaves the tests out.
    if named.sum() == 0 {
        let sum = |counts: &[u32]| counts.iter().copied().map(u64::from).sum();
        let passed = sum(&[summary.passed, summary.xpassed, summary.rerun]);
        let (failed, skipped) =
            (sum(&[summary.failed, summary.error]), sum(&[summary.skipped, summary.xfailed]));
        out.reconcile("pytest", named, Totals { passed, failed, skipped });
    } else {
        out.check_total("pytest", named.sum(), summary.total.into());
    }
    check_exit_code(code, named.failed > 0, out);
    if code == 1 && summary.total < summary.collected.saturating_sub(summary.deselected) {
        out.incomplete(format!("pytest stopped after {} of its tests", summary.total));
    }
}

fn collector(json: &mut Json, out: &mut Collector) -> Walked {
    let (mut node, mut outcome) = (String::new(), String::new());
    json.object(|json, key| match key {
        "nodeid" => json.set(&mut node),
        "outcome" => json.set(&mut outcome),
        _ => json.skip(),
    })?;
    match outcome.as_str() {
        "failed" => failed_to_collect(&node, out),
        "skipped" => out.results.unnamed_skips += 1,
        _ => {}
    }
    Ok(())
}

impl Test {
    fn add(self, out: &mut Collector) -> Outcome {
        // The test in which pytest was stopped keeps the outcome of its setup.
        if self.outcome == "passed" && self.setup.is_some() && self.call.is_none() {
            let id = super::id(&self.nodeid, out);
            out.unfinished("pytest", id);
            return Outcome::Skip;
        }
        let stages = || [&self.setup, &self.call, &self.teardown].into_iter().flatten();
        let failed = || stages().filter(|stage| matches!(&*stage.outcome, "failed" | "rerun"));
        // The outcome stays `rerun` unless a later attempt failed; the stages are the last attempt's.
        let outcome = match self.outcome.as_str() {
            "failed" | "error" | "subtests failed" => Outcome::Fail,
            _ if failed().next().is_some() => Outcome::Fail,
            "skipped" | "xfailed" => Outcome::Skip,
            "rerun" if self.call.as_ref().is_none_or(|call| call.outcome != "passed") => {
                Outcome::Skip
            }
            _ => Outcome::Pass,
        };
        let duration = scan::seconds(stages().map(|stage| stage.duration).sum());
        let last = attempt(outcome, duration, || {
            trace::together(failed().map(Stage::failure)).unwrap_or_default()
        });
        let mut test =
            retried(super::id(&self.nodeid, out), (self.outcome == "rerun").into(), [], last);
        test.location = defined_at(&test.id.suite, self.lineno);
        out.add(test, Repeat::Retry);
        outcome
    }
}

impl Stage {
    fn failure(&self) -> Failure {
        let mut report = self.longrepr.clone().unwrap_or_default();
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                report.extend(["\n--- Captured ", name, " ---\n", text]);
            }
        }
        super::failure(&report, self.crash.as_ref().map_or("", |crash| &crash.message))
    }
}
