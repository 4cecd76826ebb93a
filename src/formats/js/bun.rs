//! What `bun test` prints.

use super::{Pending, is_script};
use crate::formats::collect::{Collector, IMPLIED_ATTEMPTS, Totals};
use crate::formats::input::Excerpt;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

pub fn opens(line: &str) -> bool {
    line.starts_with("bun test v")
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = None;
    loop {
        let coloured = log.input.peek(1).starts_with(b"\x1b");
        let Some(line) = log.line(run.is_none()) else { break };
        if opens(line) {
            run.replace(Run::default()).into_iter().for_each(|run| run.finish(false, out));
        } else if line.starts_with("Ran ") && line.contains(" across ") && line.contains(" file") {
            run.take().into_iter().for_each(|run| run.finish(true, out));
        } else if let Some(run) = &mut run {
            run.line(line, coloured, out);
        }
    }
    run.into_iter().for_each(|run| run.finish(false, out));
}

/// How a result is marked. Bun keeps to one way, so a weaker one beside it is a test's own output.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Marks {
    #[default]
    Symbols,
    ColouredSymbols,
    Words,
}

#[derive(Default)]
struct Run {
    files: Vec<String>,
    tests: Vec<(usize, Marks, Pending)>,
    marks: Marks,
    /// Errors come before their test's result: one for each failed attempt.
    errors: Vec<Failure>,
    error: Option<Excerpt>,
    /// Failures and skips are being listed a second time.
    recap: bool,
    summary: Totals,
}

impl Run {
    fn line(&mut self, line: &str, coloured: bool, out: &mut Collector) {
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        let symbols = if coloured { Marks::ColouredSymbols } else { Marks::Symbols };
        let (marks, outcome) = match first {
            "(pass)" => (Marks::Words, Outcome::Pass),
            "(fail)" => (Marks::Words, Outcome::Fail),
            "(skip)" | "(todo)" => (Marks::Words, Outcome::Skip),
            "✓" => (symbols, Outcome::Pass),
            "✗" => (symbols, Outcome::Fail),
            "»" | "✎" => (symbols, Outcome::Skip),
            _ => return self.other(line, out),
        };
        if self.recap || marks < self.marks {
            return;
        }
        self.marks = marks;
        self.end_error(out);
        let timed = scan::timed(rest, " [", "]");
        let title = timed.map_or(rest, |(title, _)| title);
        let attempt = title.strip_suffix(')').and_then(|title| title.rsplit_once(" (attempt "));
        let (title, attempt) =
            attempt.and_then(|(title, n)| Some((title, scan::number(n)?))).unwrap_or((title, 1));
        let mut test = Pending::new(title.to_owned(), outcome, timed.map(|(_, duration)| duration));
        test.retries = attempt.saturating_sub(1);
        // Any more errors than failed attempts are what the test logged.
        let failed = test.retries as usize + usize::from(outcome == Outcome::Fail);
        test.failures = self.errors.split_off(self.errors.len().saturating_sub(failed));
        self.errors.clear();
        out.expect(title);
        self.tests.push((self.files.len(), marks, test));
    }

    fn other(&mut self, line: &str, out: &mut Collector) {
        let counted = line
            .trim_ascii_start()
            .split_once(' ')
            .and_then(|(count, word)| Some((scan::number(count)?, word)));
        match counted {
            Some((count, "pass")) => self.summary = Totals { passed: count, ..Totals::default() },
            Some((count, "fail")) => self.summary.failed = count,
            Some((count, "skip" | "todo")) => self.summary.skipped += count,
            Some((1.., "error" | "errors")) if self.summary.sum() > 0 => {
                out.incomplete("Bun caught an error outside the tests")
            }
            Some((_, "tests failed:" | "tests skipped:" | "tests todo:")) => self.recap = true,
            _ if line.starts_with("# Unhandled error between tests") => {
                out.incomplete("a file failed to load, or threw between its tests")
            }
            _ if line.starts_with("Bailed out after ") => {
                out.incomplete("Bun stopped at its limit of failures")
            }
            _ if let Some(file) = heading(line) => {
                out.expect(file);
                self.files.push(file.replace('\\', "/"));
                (self.error, self.errors) = (None, Vec::new());
            }
            // Why a test without an error failed is said after its result.
            _ if let Some(reason) = line
                .strip_prefix("  ^ ")
                .filter(|reason| reason.contains(" test ") || reason.contains(" hook ")) =>
            {
                if let Some((.., test)) = self
                    .tests
                    .last_mut()
                    .filter(|(.., test)| test.outcome == Outcome::Fail && !self.recap)
                {
                    test.failures.push(trace::described(reason, None, ""));
                }
            }
            _ if starts_error(line) => {
                self.end_error(out);
                self.error.insert(Excerpt::default()).push_line(line);
            }
            _ => self.error.iter_mut().for_each(|error| error.push_line(line)),
        }
    }

    fn end_error(&mut self, out: &mut Collector) {
        if let Some(error) = self.error.take() {
            if self.errors.len() as u64 > IMPLIED_ATTEMPTS {
                self.errors.remove(0);
            }
            self.errors.push(out.hold(trace::failure(&error.text())));
        }
    }

    fn finish(self, whole: bool, out: &mut Collector) {
        let mut named = Totals::default();
        for (file, _, test) in self.tests.into_iter().filter(|(_, marks, _)| *marks == self.marks) {
            test.add(file.checked_sub(1).map_or("", |file| &self.files[file]), &mut named, out);
        }
        out.next_run();
        if whole { out.reconcile("Bun", named, self.summary) } else { out.cut_off("Bun") }
    }
}

/// `src/cart.test.ts:`, which is a group on GitHub.
fn heading(line: &str) -> Option<&str> {
    let file = line.strip_suffix(':')?.trim_start_matches("::group::");
    (is_script(file) && !file.starts_with(' ') && !file.contains(": ")).then_some(file)
}

fn starts_error(line: &str) -> bool {
    let name = line.split([':', ' ']).next().unwrap_or_default();
    (name == "error" || name.ends_with("Error")) && line[name.len()..].starts_with(": ")
}
