//! Swift Testing's lines. They name no suite, so equal names are different tests.

use indexmap::IndexMap;

use crate::formats::collect::{Collector, Repeat, Totals, attempt};
use crate::formats::{scan, trace};
use crate::model::{Attempt, Failure, Outcome};

/// Before a comment, or the details of an issue.
const DETAIL_MARKS: [char; 2] = ['↳', '\u{100135}'];
const VERBS: [&str; 7] = [
    "started",
    "passed after ",
    "failed after ",
    "skipped",
    "recorded ",
    "was cancelled ",
    "with ",
];

pub fn opens(line: &str) -> bool {
    event(line).is_some_and(|text| {
        text == "run started." || text.contains(" after ") && text.contains(" seconds")
    })
}

/// What follows the mark and `Test `. The marks vary with the platform, but none is ASCII.
fn event(line: &str) -> Option<&str> {
    let (before, text) = scan::split(line, " Test ")?;
    let before = before.trim_ascii_end();
    let marked = before.ends_with(|c: char| !c.is_ascii() && !c.is_alphanumeric());
    (marked && !line.starts_with(DETAIL_MARKS)).then_some(text.trim_ascii_end())
}

#[derive(Default)]
struct Running {
    count: u64,
    issues: Option<Failure>,
}

#[derive(Default)]
pub struct Run {
    open: bool,
    running: IndexMap<String, Running, foldhash::fast::RandomState>,
    named: Totals,
}

impl Run {
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Whether the line was Swift Testing's.
    pub fn line(&mut self, line: &str, out: &mut Collector) -> bool {
        let Some(text) = event(line) else { return false };
        if text == "run started." {
            std::mem::take(self).finish(out);
            self.open = true;
        } else if let Some(summary) =
            text.strip_prefix("run with ").filter(|rest| rest.contains(" seconds"))
        {
            let failed = summary.contains(" failed after ").into();
            let passed = scan::count_of(summary, "test")
                .saturating_sub(self.named.failed + self.named.skipped);
            out.reconcile("Swift Testing", self.named, Totals { passed, failed, skipped: 0 });
            self.open = !self.running.is_empty();
            std::mem::take(self).finish(out);
        } else if let Some((name, what)) = named(text) {
            self.open = true;
            self.test(name, what, out);
        }
        true
    }

    fn test(&mut self, name: &str, what: &str, out: &mut Collector) {
        // A parameterised test is one test: `with 4 test cases passed after`.
        let what =
            what.strip_prefix("with ").and_then(|rest| rest.splitn(4, ' ').nth(3)).unwrap_or(what);
        let outcome = match what.split([' ', '.', ':']).next() {
            Some("started") if !what.contains("(repetition ") => {
                out.expect(name);
                return self.running.entry(name.to_owned()).or_default().count += 1;
            }
            Some("recorded") if what.starts_with("recorded an issue") => {
                if let Some(running) = self.running.get_mut(name) {
                    running.issues =
                        trace::together(running.issues.take().into_iter().chain([issue(what)]));
                }
                return;
            }
            Some("passed") => Outcome::Pass,
            Some("failed") => Outcome::Fail,
            Some("skipped" | "was") => Outcome::Skip,
            _ => return,
        };
        let mut issues = None;
        if let Some(running) = self.running.get_mut(name).filter(|_| !what.starts_with("skipped")) {
            issues = running.issues.take_if(|_| outcome == Outcome::Fail);
            running.count -= 1;
            if running.count == 0 {
                self.running.swap_remove(name);
            }
        }
        let seconds =
            scan::split(what, "after ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        self.named.count(outcome);
        add(
            name,
            attempt(outcome, seconds.and_then(scan::seconds), || issues.unwrap_or_default()),
            out,
        );
    }

    pub fn finish(self, out: &mut Collector) {
        if self.open {
            out.cut_off("Swift Testing");
        }
        for (name, running) in self.running {
            (0..running.count).for_each(|_| add(&name, Attempt::fail(trace::crash(), None), out));
        }
        out.next_run();
    }
}

fn add(name: &str, attempt: Attempt, out: &mut Collector) {
    // Each bundle has a run of its own.
    out.setting_of_its_own();
    out.attempt("", name, attempt, Repeat::Namesake);
}

/// Splits `"Adds an item" passed after…` or `addsItem() passed after…` into the name and the rest.
fn named(text: &str) -> Option<(&str, &str)> {
    let (text, end) = text.strip_prefix('"').map_or((text, ')'), |quoted| (quoted, '"'));
    if end == ')' && text.starts_with("case ") {
        return None;
    }
    text.match_indices(end).find_map(|(at, _)| {
        let rest = text[at + 1..].strip_prefix(' ')?;
        let rest = rest
            .strip_prefix("(aka '")
            .and_then(|rest| scan::split(rest, "') "))
            .map_or(rest, |(_, rest)| rest);
        VERBS
            .iter()
            .any(|verb| rest.starts_with(verb))
            .then(|| (&text[..at + usize::from(end == ')')], rest))
    })
}

/// `recorded an issue with 1 argument n → 2 at CartTests.swift:8:5: Expectation failed: …`.
fn issue(what: &str) -> Failure {
    let placed = scan::split(what, ".swift:").and_then(|(before, after)| {
        let (position, message) = scan::split(after, ": ")?;
        Some((
            scan::location(&format!("{}.swift:{position}", before.rsplit_once(" at ")?.1)),
            message,
        ))
    });
    let (location, message) = placed.unwrap_or((None, what));
    trace::described(message, location, what)
}
