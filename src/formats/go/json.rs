//! The events of `go test -json`.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Counted, Package, text};
use crate::formats::collect::Collector;
use crate::formats::input::json;
use crate::formats::log::Log;
use crate::formats::scan;
use crate::model::Outcome;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow)]
    action: Cow<'a, str>,
    #[serde(borrow)]
    package: Cow<'a, str>,
    #[serde(borrow)]
    test: Cow<'a, str>,
    #[serde(borrow)]
    output: Cow<'a, str>,
    import_path: String,
    failed_build: String,
    elapsed: Option<f64>,
}

#[derive(Default)]
struct Run {
    /// Packages run at the same time, and their events interleave.
    open: IndexMap<String, Package, foldhash::fast::RandomState>,
    counted: Counted,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(run.open.is_empty()) {
        match json::record::<Event>(line) {
            Some(event) if !event.action.is_empty() => run.event(&event, out),
            // Before Go 1.24, a failed build was reported as text.
            _ => text::report_failed_build(line, out),
        }
    }
    for (name, package) in run.open {
        package.finish(&name, None, &mut run.counted, out);
    }
    if log.cut_within_record() {
        out.cut_off("go test");
    }
}

impl Run {
    fn event(&mut self, event: &Event, out: &mut Collector) {
        if event.action == "build-fail" || !event.failed_build.is_empty() {
            let path =
                if event.import_path.is_empty() { &*event.package } else { &event.import_path };
            out.incomplete(format!("{} failed to build", path.split(' ').next().unwrap_or(path)));
        }
        match (&*event.action, event.test.is_empty()) {
            ("build-output" | "build-fail", _) => {}
            // A second start means that the first run never ended.
            ("start", _) => {
                self.close(&event.package, None, out);
                self.package(&event.package, out);
            }
            ("pass" | "skip", true) => self.close(&event.package, Some(true), out),
            ("fail", true) => {
                self.package(&event.package, out);
                self.close(&event.package, Some(false), out);
            }
            ("output", true) => {
                text::report_failed_build(event.output.trim_end(), out);
                // Output after the package's end must not open it again.
                if let Some(package) = self.open.get_mut(&*event.package) {
                    package.print(None, &event.output, "");
                }
            }
            (_, true) => {}
            (_, false) => test_event(self.package(&event.package, out), event, out),
        }
    }

    fn package(&mut self, name: &str, out: &Collector) -> &mut Package {
        let index = self.open.get_index_of(name).unwrap_or_else(|| {
            out.expect(name);
            self.open.insert_full(name.to_owned(), Package::default()).0
        });
        &mut self.open[index]
    }

    fn close(&mut self, name: &str, passed: Option<bool>, out: &mut Collector) {
        if let Some(package) = self.open.swap_remove(name) {
            package.finish(name, passed, &mut self.counted, out);
        }
    }
}

fn test_event(package: &mut Package, event: &Event, out: &Collector) {
    let outcome = match &*event.action {
        "run" => {
            package.verbose = true;
            let index = package.start(&event.test, out);
            return package.listen_to(Some(index));
        }
        "output" if event.output.starts_with("=== ") => return,
        "output" => return package.print(package.find(&event.test), &event.output, ""),
        action @ ("pause" | "cont") => {
            let index = package.find(&event.test);
            return index
                .into_iter()
                .for_each(|index| package.executions[index].paused = action == "pause");
        }
        "pass" | "bench" => Outcome::Pass,
        "fail" => Outcome::Fail,
        "skip" => Outcome::Skip,
        _ => return,
    };
    let known = package.find(&event.test);
    let index = known.unwrap_or_else(|| package.start(&event.test, out));
    let execution = &package.executions[index];
    // test2json can give the package's last event to the test that crashed it.
    let crashed = package.death.is_some() && execution.output.text().contains("\nFAIL\t");
    if outcome == Outcome::Fail || !crashed && execution.outcome != Some(Outcome::Fail) {
        package.end(index, outcome, event.elapsed.and_then(scan::seconds));
    }
}
