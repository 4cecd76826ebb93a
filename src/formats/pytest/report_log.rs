//! The JSON Lines of pytest-reportlog (`--report-log`): a record for each phase of each test.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Report, Session, check_exit_code, defined_at, failed_to_collect};
use crate::formats::collect::Collector;
use crate::formats::input::json;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Location, Outcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record<'a> {
    #[serde(borrow, rename = "$report_type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    nodeid: Cow<'a, str>,
    #[serde(borrow)]
    outcome: Cow<'a, str>,
    when: Option<String>,
    location: Option<(IgnoredAny, Option<u32>, IgnoredAny)>,
    duration: f64,
    longrepr: Value,
    exitstatus: i64,
}

#[derive(Default)]
struct Run {
    session: Session,
    open: bool,
    failed: bool,
    /// Set up, and not yet called.
    running: BTreeSet<String>,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(!run.open) {
        let Some(record) = json::record::<Record>(line) else {
            if line.contains("\"$report_type\"") {
                out.incomplete("one of pytest's records is damaged");
            }
            continue;
        };
        match (&*record.kind, &*record.outcome) {
            ("SessionStart", _) => {
                std::mem::replace(&mut run, Run { open: true, ..Run::default() }).finish(out);
            }
            ("SessionFinish", _) => {
                check_exit_code(record.exitstatus, run.failed, out);
                run.open = false;
                for node in std::mem::take(&mut run.running) {
                    let id = super::id(&node, out);
                    out.unfinished("pytest", id);
                }
            }
            ("CollectReport", "failed") => failed_to_collect(&record.nodeid, out),
            ("CollectReport", "skipped") => out.results.unnamed_skips += 1,
            ("TestReport", _) | ("SubTestReport", "failed") => run.phase(&record, out),
            _ => {}
        }
    }
    run.finish(out);
    if log.cut_within_record() {
        out.cut_off("pytest");
    }
}

impl Run {
    fn phase(&mut self, record: &Record, out: &mut Collector) {
        self.open = true;
        let report = match (&*record.outcome, record.when.as_deref()) {
            ("passed", Some("setup")) => {
                self.running.insert(record.nodeid.to_string());
                return out.expect(&record.nodeid);
            }
            ("passed", Some("teardown")) => {
                self.running.remove(&*record.nodeid);
                return;
            }
            ("passed", _) => Report::Final(Outcome::Pass),
            ("skipped", _) => Report::Final(Outcome::Skip),
            ("rerun", _) => Report::Rerun,
            _ => Report::Final(Outcome::Fail),
        };
        self.running.remove(&*record.nodeid);
        self.failed |= report == Report::Final(Outcome::Fail);
        let failed = matches!(report, Report::Rerun | Report::Final(Outcome::Fail));
        let failure = if failed { failure(&record.longrepr) } else { Failure::default() };
        let test = self.session.report(
            &record.nodeid,
            report,
            scan::seconds(record.duration),
            failure,
            out,
        );
        test.location = defined_at(&test.id.suite, record.location.and_then(|(_, line, _)| line));
    }

    fn finish(mut self, out: &mut Collector) {
        if self.open {
            out.cut_off("pytest");
            for node in &self.running {
                let crash = trace::crash();
                self.session.report(node, Report::Final(Outcome::Fail), None, crash, out);
            }
        }
        let first = out.results.tests.len();
        self.session.finish(out);
        super::check_for_stop(first, out);
        out.next_run();
    }
}

/// `longrepr` is a traceback as text, or in its parts.
fn failure(longrepr: &Value) -> Failure {
    let Some(message) = longrepr["reprcrash"]["message"].as_str() else {
        return super::failure(longrepr.as_str().unwrap_or_default(), "");
    };
    let entries =
        longrepr["reprtraceback"]["reprentries"].as_array().map_or(&[][..], Vec::as_slice);
    let lines = entries.iter().filter_map(|entry| entry["data"]["lines"].as_array()).flatten();
    let output = lines.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
    // The traceback's path is relative, as in the other formats; the crash's is not.
    let places = entries
        .last()
        .map(|entry| &entry["data"]["reprfileloc"])
        .into_iter()
        .chain([&longrepr["reprcrash"]]);
    let mut locations = places.filter_map(|place| {
        let line = place["lineno"].as_u64().and_then(|line| line.try_into().ok());
        Some(Location { file: place["path"].as_str()?.to_owned(), line })
    });
    super::described(message, locations.next(), &output)
}
