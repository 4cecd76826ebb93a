//! libtest's JSON Lines (`--format json`).

use std::borrow::Cow;
use std::time::Duration;

use indexmap::IndexSet;
use serde::Deserialize;

use super::{Binary, CargoSays, TIMED_OUT, build_failure};
use crate::formats::collect::{Collector, Repeat, Totals};
use crate::formats::input::json;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Attempt, Failure, FailureKind};

/// nextest writes the same events.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub event: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// A number, or in old versions a string.
    exec_time: serde_json::Value,
    stdout: String,
    message: String,
    pub reason: String,
    pub test_count: u32,
    passed: u32,
    failed: u32,
    pub ignored: u32,
    pub nextest: Option<super::nextest_json::Origin>,
}

impl Event<'_> {
    pub fn duration(&self) -> Option<Duration> {
        self.exec_time
            .as_f64()
            .map_or_else(|| scan::duration(self.exec_time.as_str()?), scan::seconds)
    }

    /// The attempt that a test's event ends. `timeout` is only a warning that the test is slow.
    pub fn attempt(&self) -> Option<Attempt> {
        Some(match &*self.event {
            "ok" => Attempt::pass(self.duration()),
            "" if self.kind == "bench" => Attempt::pass(None),
            "ignored" | "allowed_failure" => Attempt::skip(),
            "failed" => Attempt::fail(self.failure(), self.duration()),
            _ => return None,
        })
    }

    fn failure(&self) -> Failure {
        if self.reason == "time limit exceeded" {
            return super::failure(FailureKind::Timeout, &self.stdout, TIMED_OUT);
        }
        let note =
            if self.message.is_empty() { String::new() } else { format!("note: {}", self.message) };
        super::failure(FailureKind::Assertion, &self.stdout, &note)
    }
}

/// One binary's events.
#[derive(Default)]
struct Scope {
    open: bool,
    expected: u64,
    named: Totals,
    running: IndexSet<String, foldhash::fast::RandomState>,
    binary: Binary,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let (mut scope, mut announced) = (Scope::default(), None);
    let (mut cargo, mut failed_suites) = (CargoSays::default(), 0);
    while let Some(line) = log.line(!scope.open) {
        if !scope.open {
            cargo.line(line);
        }
        // Under `--nocapture`, a test's output can come first on the line.
        let record = if line.starts_with('{') {
            Some(line)
        } else {
            line.find("{ \"type\"").map(|at| &line[at..])
        };
        let Some(event) = record.and_then(json::record::<Event>) else {
            announced = Binary::announced(line).or(announced);
            build_failure(line).into_iter().for_each(|reason| out.incomplete(reason));
            continue;
        };
        match (&*event.kind, &*event.event) {
            ("suite", "started") => {
                scope.abandon(out);
                let binary = Binary::take(&mut announced);
                binary.enter(out);
                scope = Scope {
                    open: true,
                    expected: event.test_count.into(),
                    binary,
                    ..Scope::default()
                };
            }
            ("suite", "ok" | "failed") => {
                failed_suites += usize::from(event.event == "failed");
                scope.close(&event, out);
            }
            ("test" | "bench", _) => scope.test(&event, out),
            _ => {}
        }
    }
    scope.abandon(out);
    cargo.finish(failed_suites, out);
    if log.cut_within_record() {
        out.cut_off("libtest");
    }
}

impl Scope {
    fn test(&mut self, event: &Event, out: &mut Collector) {
        self.open = true;
        if let Some(attempt) = event.attempt() {
            self.running.swap_remove(&*event.name);
            self.named.count(attempt.outcome);
            out.add(self.binary.test((*event.name).into(), attempt), Repeat::Namesake);
        } else if event.event == "started" {
            self.running.insert(event.name.to_string());
            out.expect(&event.name);
        }
    }

    fn close(&mut self, event: &Event, out: &mut Collector) {
        let failed = u64::from(event.failed).max((event.event == "failed").into());
        let summary = Totals { passed: event.passed.into(), failed, skipped: event.ignored.into() };
        out.reconcile("libtest", self.named, summary);
        if self.running.is_empty() && summary.sum().max(self.named.sum()) >= self.expected {
            *self = Self::default();
        }
        self.abandon(out);
    }

    fn abandon(&mut self, out: &mut Collector) {
        if std::mem::take(&mut self.open) {
            out.incomplete("a test binary stopped before all its tests had finished");
        }
        for name in self.running.drain(..) {
            let crash = Attempt::fail(trace::crash(), None);
            out.add(self.binary.test(name.into(), crash), Repeat::Namesake);
        }
    }
}
