//! XCTest's lines: on macOS, on Linux, and from xcodebuild's parallel runs.

use indexmap::IndexMap;

use crate::formats::collect::{Collector, Repeat, attempt};
use crate::formats::{scan, trace};
use crate::model::{Attempt, Failure, Outcome};

pub fn opens(line: &str) -> bool {
    let line = line.trim_start_matches("XCTestOutputBarrier");
    ["Test Suite '", "Test suite '", "Test Case '", "Test case '"]
        .iter()
        .any(|start| line.starts_with(start))
        && ["' started", "' passed", "' failed", "' skipped"].iter().any(|verb| line.contains(verb))
}

#[derive(Default)]
pub struct Run {
    open_suites: u64,
    suite_failed: bool,
    running: Option<String>,
    /// The running test is being repeated on purpose.
    iterating: bool,
    errors: Option<Failure>,
    /// xcodebuild gives a line to each case of a parameterised Swift Testing function.
    functions: IndexMap<(String, String), Attempt>,
}

impl Run {
    pub fn is_open(&self) -> bool {
        self.open_suites > 0 || self.running.is_some()
    }

    /// Whether the line was XCTest's. A test's output may come first on it.
    pub fn line(&mut self, line: &str, out: &mut Collector) -> bool {
        if let Some((place, rest)) =
            scan::split(line, ": error: ").filter(|_| self.running.is_some())
        {
            let message = scan::split(rest, " : ").map_or(rest, |(_, message)| message);
            self.errors =
                trace::together(self.errors.take().into_iter().chain([trace::described(
                    message,
                    scan::location(place),
                    line,
                )]));
            return true;
        }
        let found = scan::split(line, "Test Case '").or_else(|| scan::split(line, "Test case '"));
        if let Some((test, what)) = found.and_then(|(_, rest)| scan::split(rest, "' ")) {
            self.case(test, what, out);
        } else if let Some((_, what)) =
            scan::split(line, "Test Suite '").and_then(|(_, rest)| scan::split(rest, "' "))
        {
            if what.starts_with("started") {
                self.open_suites += 1;
            } else if what.starts_with("passed") || what.starts_with("failed") {
                self.open_suites = self.open_suites.saturating_sub(1);
                self.suite_failed |= what.starts_with("failed");
            }
        } else {
            return false;
        }
        true
    }

    fn case(&mut self, test: &str, what: &str, out: &mut Collector) {
        let outcome = match what.split([' ', '.']).next() {
            Some("started") => {
                self.crash(out);
                self.iterating = what.contains("(Iteration ");
                return self.running = Some(test.to_owned());
            }
            Some("passed") => Outcome::Pass,
            Some("failed") => Outcome::Fail,
            Some("skipped") => Outcome::Skip,
            _ => return,
        };
        self.running.take_if(|running| running == test);
        let timed = scan::timed(what.trim_end().trim_end_matches('.'), " (", ")");
        let errors = self.errors.take();
        let attempt =
            attempt(outcome, timed.map(|(_, duration)| duration), || errors.unwrap_or_default());
        // `on 'Clone 1 of iPhone 16 - xctest (4711)'`: each kind of device is a setting.
        let device = scan::split(what, " on '")
            .map_or("", |(_, device)| device.split(" - ").next().unwrap_or(device));
        let device = device
            .strip_prefix("Clone ")
            .and_then(|rest| rest.split_once(" of "))
            .map_or(device, |(_, device)| device);
        if test.contains(":)") {
            out.expect(test);
            let known = self
                .functions
                .entry((test.to_owned(), device.to_owned()))
                .or_insert_with(Attempt::skip);
            if known.outcome != Outcome::Fail && outcome != Outcome::Skip {
                *known = attempt;
            }
        } else {
            add(
                test,
                device,
                attempt,
                if self.iterating { Repeat::Attempt } else { Repeat::Retry },
                out,
            );
        }
    }

    fn crash(&mut self, out: &mut Collector) {
        if let Some(test) = self.running.take() {
            out.incomplete(format!("the test process died in {test}"));
            add(&test, "", Attempt::fail(trace::crash(), None), Repeat::Retry, out);
        }
        self.errors = None;
    }

    /// Whether a suite was said to have failed.
    pub fn finish(mut self, out: &mut Collector) -> bool {
        self.crash(out);
        if self.open_suites > 0 {
            out.cut_off("XCTest");
        }
        for ((test, device), attempt) in self.functions {
            add(&test, &device, attempt, Repeat::Namesake, out);
        }
        self.suite_failed
    }
}

/// `test` is `-[Shop.CartTests testTotal]`, `CartTests.testTotal` or `CartTests/total()`.
fn add(test: &str, device: &str, attempt: Attempt, repeat: Repeat, out: &mut Collector) {
    let objective_c =
        test.strip_prefix("-[").and_then(|test| test.strip_suffix(']')?.split_once(' '));
    let (class, name) = objective_c.or_else(|| test.rsplit_once(['.', '/'])).unwrap_or(("", test));
    out.setting(device);
    out.attempt(class, name.trim_end_matches("()"), attempt, repeat);
}
