//! nextest's JSON Lines (`--message-format libtest-json` and `libtest-json-plus`).
//!
//! With ignored tests a suite closes early and opens again, so each binary is added up at the end.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Deserialize;

use super::build_failure;
use super::libtest_json::Event;
use crate::formats::collect::{Collector, Repeat, retried};
use crate::formats::input::json;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Attempt, Outcome};

#[derive(Deserialize)]
pub(super) struct Origin {
    #[serde(rename = "crate")]
    package: String,
    test_binary: String,
    kind: String,
}

#[derive(Default)]
struct Binary {
    /// Known only from `libtest-json-plus`.
    kind: Option<String>,
    /// A library and a program of one name cannot be told apart.
    shared: bool,
    id: String,
    open: u32,
    selected: u32,
    ignored: u32,
    ran: u32,
    /// Started, and not known to have run. An ignored test may never get more than its start.
    started: BTreeSet<String>,
    skipped: BTreeSet<String>,
}

#[derive(Default)]
struct Run {
    /// By `package::binary`.
    binaries: IndexMap<String, Binary, foldhash::fast::RandomState>,
    /// Without `plus` a suite's events name no binary, but come in one piece around its tests.
    unclaimed: Option<u32>,
    latest: usize,
    open: u32,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    out.results.may_fail_fast = true;
    let mut run = Run::default();
    while let Some(line) = log.line(run.open == 0) {
        if !line.starts_with('{') {
            build_failure(line).into_iter().for_each(|reason| out.incomplete(reason));
        } else if let Some(event) = json::record(line) {
            run.event(&event, out);
        } else if let Some(event) = with_escaped_name(line).as_deref().and_then(json::record) {
            run.event(&event, out);
        } else if line.starts_with("{\"type\"") {
            out.incomplete("one of nextest's events is damaged or cut off");
        }
    }
    if run.open > 0 || log.cut_within_record() {
        out.cut_off("nextest");
    }
    run.binaries.into_values().for_each(|binary| binary.finish(out));
}

/// nextest does not escape the quotes and backslashes in a name.
fn with_escaped_name(line: &str) -> Option<String> {
    let (before, rest) = line.split_once("\"name\":\"")?;
    let (name, after) = rest.split_at(rest.find("\",\"exec_time\"").or(rest.rfind("\"}"))?);
    Some(format!("{before}\"name\":{}{}", serde_json::Value::from(name), &after[1..]))
}

impl Run {
    fn event(&mut self, event: &Event, out: &mut Collector) {
        match &*event.kind {
            "suite" => self.suite(event, out),
            "test" if let Some((binary, name)) = event.name.split_once('$') => {
                let (binary, stress) = binary.split_once("@stress-").unwrap_or((binary, ""));
                let selected = self.unclaimed.take();
                let binary = self.binary(binary, out);
                if let Some(selected) = selected {
                    binary.start(selected);
                }
                binary.test(name, event, !stress.is_empty(), out);
            }
            _ => {}
        }
    }

    fn suite(&mut self, event: &Event, out: &Collector) {
        let starts = event.event == "started";
        self.open = if starts { self.open.saturating_add(1) } else { self.open.saturating_sub(1) };
        let binary = match &event.nextest {
            Some(Origin { package, test_binary, kind }) => {
                let binary = self.binary(&format!("{package}::{test_binary}"), out);
                if starts {
                    binary.shared |=
                        binary.kind.replace(kind.clone()).is_some_and(|old| old != *kind);
                    binary.id = binary_id(package, test_binary, Some(kind));
                }
                Some(binary)
            }
            None if starts => return self.unclaimed = Some(event.test_count),
            None => self.binaries.get_index_mut(self.latest).map(|(_, binary)| binary),
        };
        match binary {
            Some(binary) if starts => binary.start(event.test_count),
            Some(binary) => {
                binary.open = binary.open.saturating_sub(1);
                binary.ignored = binary.ignored.max(event.ignored);
            }
            None => {}
        }
    }

    fn binary(&mut self, key: &str, out: &Collector) -> &mut Binary {
        self.latest = self.binaries.get_index_of(key).unwrap_or_else(|| {
            out.expect(key);
            let (package, name) = key.split_once("::").unwrap_or((key, key));
            let binary = Binary { id: binary_id(package, name, None), ..Binary::default() };
            self.binaries.insert_full(key.to_owned(), binary).0
        });
        &mut self.binaries[self.latest]
    }
}

fn binary_id(package: &str, name: &str, kind: Option<&str>) -> String {
    match kind {
        Some("lib" | "proc-macro") => package.to_owned(),
        None if name == package.replace('-', "_") => package.to_owned(),
        Some("test") | None => format!("{package}::{name}"),
        Some(kind) => format!("{package}::{kind}/{name}"),
    }
}

impl Binary {
    fn start(&mut self, selected: u32) {
        self.open = self.open.saturating_add(1);
        self.selected = self.selected.max(selected);
    }

    fn test(&mut self, name: &str, event: &Event, stress: bool, out: &mut Collector) {
        let Some(mut last) = event.attempt() else {
            self.started.insert(name.to_owned());
            return out.expect(name);
        };
        // A name that was started as it stands has a `#` of its own.
        let counted =
            name.rsplit_once('#').and_then(|(name, count)| Some((name, scan::number(count)?)));
        let (name, attempts) =
            counted.filter(|_| !self.started.contains(name)).unwrap_or((name, 1));
        self.started.remove(name);
        if last.outcome == Outcome::Skip {
            self.skipped.insert(name.to_owned());
            return out.expect(name);
        }
        if event.reason == "flaky test treated as failure" {
            last = Attempt::pass(event.duration());
        }
        self.ran = self.ran.saturating_add(1);
        let repeat = match &self.kind {
            _ if stress => Repeat::Attempt,
            Some(_) if !self.shared => Repeat::Retry,
            _ => Repeat::Namesake,
        };
        let id = out.id(&self.id, name);
        out.add(retried(id, attempts.saturating_sub(1), [], last), repeat);
    }

    fn finish(mut self, out: &mut Collector) {
        if self.open == 0 {
            self.skipped.append(&mut self.started);
            if self.ran < self.selected.saturating_sub(self.ignored) {
                out.incomplete(format!("nextest did not run every test of {}", self.id));
            }
        }
        for name in &self.skipped {
            out.attempt(&self.id, name, Attempt::skip(), Repeat::Attempt);
        }
        for name in &self.started {
            let crash = Attempt::fail(trace::crash(), None);
            out.attempt(&self.id, name, crash, Repeat::Retry);
        }
    }
}
