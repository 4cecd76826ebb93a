//! What the `spec` reporter of `node --test` prints.

use std::time::Duration;

use foldhash::HashMap;

use super::{Outline, Pending, is_script};
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::{Excerpt, Input};
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::Outcome;

pub fn opens(line: &str, input: &mut Input) -> bool {
    let is_result = |line: &str| Entry::of(line).is_some_and(|entry| entry.is_precise());
    if line.starts_with("▶ ") {
        let ahead = input.peek(2048);
        let ahead = String::from_utf8_lossy(&ahead[..ahead.len().min(2048)]);
        return crate::model::text::strip_colour(&ahead)
            .lines()
            .any(|line| line.starts_with("  ") && is_result(line.trim_end()));
    }
    !line.starts_with(|c: char| c.is_ascii()) && (is_result(line) || count(line, "tests").is_some())
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(run.summarised) {
        let entry = Entry::of(line);
        if run.summarised && entry.as_ref().is_some_and(|entry| run.starts_another(entry)) {
            std::mem::take(&mut run).finish(out);
        }
        run.line(line, entry, out);
    }
    run.finish(out);
}

fn count(line: &str, what: &str) -> Option<u64> {
    scan::number(line.strip_prefix("ℹ ")?.strip_prefix(what)?.trim())
}

/// `  ✔ adds an item (0.12ms) # TODO`.
struct Entry<'a> {
    depth: usize,
    /// `None` for `▶`.
    outcome: Option<Outcome>,
    /// All after the mark. With its duration, it tells namesakes apart.
    label: &'a str,
    title: &'a str,
    duration: Option<Duration>,
}

impl<'a> Entry<'a> {
    /// Other tools and tests print these marks too, but not with a fraction of a millisecond.
    fn is_precise(&self) -> bool {
        self.duration.is_some() && self.label[self.title.len()..].contains('.')
    }

    fn of(line: &'a str) -> Option<Self> {
        let (indent, text) = scan::indented(line);
        let (mark, label) = (text.get(..4)?, &text[4..]);
        let outcome = match mark {
            "✔ " => Some(Outcome::Pass),
            "✖ " => Some(Outcome::Fail),
            "﹣ " | "⚠ " => Some(Outcome::Skip),
            "▶ " => None,
            _ => return None,
        };
        let noted = || {
            let at = label.find("ms) # ")? + "ms)".len();
            scan::timed(&label[..at], " (", ")")
        };
        let (outcome, timed) = match (scan::timed(label, " (", ")"), outcome) {
            (None, Some(_)) if let Some(timed) = noted() => (Some(Outcome::Skip), Some(timed)),
            (timed, _) => (outcome, timed),
        };
        let title = timed.map_or(label, |(title, _)| title);
        Some(Self {
            depth: indent / 2,
            outcome,
            label,
            title,
            duration: timed.map(|(_, duration)| duration),
        })
    }
}

#[derive(Default)]
struct Run {
    tests: Vec<Pending>,
    outline: Outline,
    /// For each open group, how many failures there had been before it.
    failures_before: Vec<u64>,
    failures: u64,
    /// Failures as the summary counts them: with parents and files.
    marked: Totals,
    summary: Totals,
    summarised: bool,
    /// By label, the failed tests that it may stand for. The errors are listed again at the end.
    failed: HashMap<String, Vec<usize>>,
    error: Option<(usize, Excerpt)>,
}

impl Run {
    fn starts_another(&self, entry: &Entry) -> bool {
        let recap = entry.label == "failing tests:" || self.failed.contains_key(entry.label);
        entry.depth == 0 && !recap && (entry.duration.is_some() || entry.outcome.is_none())
    }

    fn line(&mut self, line: &str, entry: Option<Entry>, out: &mut Collector) {
        let open = self.outline.titles.len();
        match entry {
            Some(entry) if self.summarised && entry.depth == 0 => {
                self.end_error(out);
                let tests = self.failed.get_mut(entry.label).filter(|tests| !tests.is_empty());
                self.error = tests.map(|tests| (tests.remove(0), Excerpt::default()));
            }
            Some(entry)
                if entry.depth + 1 == open && self.outline.titles[entry.depth] == entry.title =>
            {
                self.outline.titles.pop();
                let explained =
                    self.failures_before.pop().is_some_and(|before| self.failures > before);
                self.result(&entry, entry.outcome == Some(Outcome::Fail) && !explained, out);
            }
            Some(entry) if entry.depth == open && entry.outcome.is_none() => {
                self.end_error(out);
                self.outline.enter(entry.depth, entry.title);
                self.failures_before.truncate(self.outline.titles.len() - 1);
                self.failures_before.push(self.failures);
            }
            // A test that was cancelled has no duration.
            Some(entry)
                if entry.depth == open
                    && !self.summarised
                    && (entry.is_precise() || entry.outcome != Some(Outcome::Pass)) =>
            {
                self.result(&entry, true, out);
            }
            _ if line.starts_with("ℹ ") => {
                self.summary.failed +=
                    count(line, "fail").or(count(line, "cancelled")).unwrap_or(0);
                self.summarised |= line.starts_with("ℹ duration_ms ");
            }
            _ if line.is_empty() || line.starts_with(' ') => {
                self.error.iter_mut().for_each(|(_, error)| error.push_line(line))
            }
            _ => self.end_error(out),
        }
    }

    fn result(&mut self, entry: &Entry, counts: bool, out: &mut Collector) {
        self.end_error(out);
        let Some(outcome) = entry.outcome else { return };
        self.marked.count(outcome);
        // A todo that fails is listed at the end too.
        let listed = (outcome != Outcome::Pass)
            .then(|| self.failed.entry(entry.label.to_owned()).or_default());
        if !counts {
            return;
        }
        if outcome == Outcome::Fail {
            self.failures += 1;
            if entry.depth == 0
                && is_script(entry.title)
                && (entry.title.contains(['/', '\\']) || !entry.title.contains(' '))
            {
                return out.incomplete(format!("{} failed outside its tests", entry.title));
            }
            listed.into_iter().for_each(|tests| tests.push(self.tests.len()));
            self.error = Some((self.tests.len(), Excerpt::default()));
        }
        let name = self.outline.name(entry.depth, " > ", entry.title);
        out.expect(&name);
        self.tests.push(Pending::new(name, outcome, entry.duration));
    }

    fn end_error(&mut self, out: &mut Collector) {
        if let Some((index, error)) =
            self.error.take().filter(|(_, error)| !error.text().trim().is_empty())
        {
            self.tests[index].failures = vec![out.hold(trace::failure(&error.text()))];
        }
    }

    fn finish(mut self, out: &mut Collector) {
        self.end_error(out);
        // No file is named, so a later run may be of other files.
        out.next_run();
        out.setting_of_its_own();
        self.tests.into_iter().for_each(|test| test.add("", &mut Totals::default(), out));
        if self.summarised {
            out.reconcile("Node", self.marked, self.summary)
        } else {
            out.cut_off("Node")
        }
    }
}
