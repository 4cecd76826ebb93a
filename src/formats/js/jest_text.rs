//! What Jest prints. Without `--verbose` it names only the failures.

use indexmap::IndexMap;

use super::{Outline, Pending, is_script};
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::Excerpt;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

const RETRIES: &str = " LOGGING RETRY ERRORS ";

pub fn opens(line: &str) -> bool {
    heading(line).is_some_and(|(file, _)| is_script(file))
        || line.starts_with(RETRIES)
        || is_summary(line, "Test Suites: ")
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    let mut open = false;
    loop {
        if !open {
            // Jest's paths start in the package, so another package may have the same.
            out.setting(&log.package);
        }
        let Some(line) = log.line(!open) else { break };
        open = open || opens(line);
        if !open {
        } else if is_summary(line, "Tests: ") {
            std::mem::take(&mut run).finish(Some(line), out);
            out.next_run();
            open = false;
        } else {
            run.line(line, out);
        }
    }
    if open {
        run.finish(None, out);
    }
}

/// The file, with its project's name, and whether it failed, in `FAIL src/cart.test.js (5.1 s)`.
fn heading(line: &str) -> Option<(&str, bool)> {
    let line = line.strip_prefix(' ').unwrap_or(line);
    let (file, failed) = line
        .strip_prefix("PASS ")
        .map(|file| (file, false))
        .or(line.strip_prefix("FAIL ").map(|file| (file, true)))?;
    let timed = file.strip_suffix(')').and_then(|file| file.rsplit_once(" ("));
    let file = timed.map_or(file, |(file, _)| file).trim();
    file.contains('.').then_some((file, failed))
}

fn is_summary(line: &str, label: &str) -> bool {
    line.starts_with(label) && line.trim_end().ends_with(" total")
}

/// Errors by the full title of their test.
type Errors = IndexMap<String, Vec<Failure>>;

#[derive(Default)]
struct File {
    name: String,
    failed: bool,
    tests: Vec<Pending>,
    errors: Errors,
    retries: Errors,
}

#[derive(Default)]
struct Run {
    file: File,
    /// The tree of results follows its file's heading at once, and ends at a blank line.
    in_tree: bool,
    outline: Outline,
    /// The error being read: its test, whether that attempt was retried, and its text.
    error: Option<(String, bool, Excerpt)>,
    /// Jest logs a file's retried errors before its heading.
    retries: Errors,
    /// The failures are being printed a second time.
    recap: bool,
    named: Totals,
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        if is_summary(line, "Test Suites: ") {
            let count = |word| scan::count_of(line, word);
            if count("failed") + count("passed") + count("skipped") < count("total") {
                out.incomplete("Jest stopped before it had run every file");
            }
        } else if line.starts_with("Jest: ") && line.contains(" threshold for ") {
            out.incomplete(format!("the run failed outside its tests: {line}"));
        } else if self.recap || line == "Summary of all failing tests" {
            self.recap = true;
        } else if let Some((name, failed)) = heading(line) {
            self.end_file(out);
            let words: Vec<_> =
                name.split_whitespace().map(|word| word.trim_start_matches("./")).collect();
            let retries = std::mem::take(&mut self.retries);
            self.file = File { name: words.join(" "), failed, retries, ..File::default() };
            self.in_tree = true;
        } else if let Some(title) = line.strip_prefix("  ● ") {
            self.in_tree = false;
            self.end_error(out);
            if title == "Test suite failed to run" {
                out.broken_suite(&self.file.name);
            } else if title != "Console" && !title.starts_with(' ') {
                self.error = Some((title.replace(" › ", " "), false, Excerpt::default()));
            }
        } else if let Some(title) = line.strip_prefix(RETRIES) {
            self.in_tree = false;
            self.end_error(out);
            self.error = Some((title.trim().to_owned(), true, Excerpt::default()));
        } else if line.starts_with(" RETRY ") {
            let title = self.error.as_ref().map(|(title, ..)| title.clone());
            self.end_error(out);
            self.error = title.map(|title| (title, true, Excerpt::default()));
        } else if self.in_tree {
            self.tree(line, out);
        } else if let Some((.., text)) = &mut self.error {
            text.push_line(line);
        }
    }

    fn tree(&mut self, line: &str, out: &Collector) {
        let (indent, text) = scan::indented(line);
        self.in_tree = !text.is_empty();
        let Some(depth) = (indent / 2).checked_sub(1) else { return };
        let (outcome, title) = match text.split_once(' ').unwrap_or((text, "")) {
            ("✓" | "√", title) => (Outcome::Pass, title),
            ("✕" | "×", title) => (Outcome::Fail, title),
            ("○", title) => (Outcome::Skip, title.strip_prefix("skipped ").unwrap_or(title)),
            ("✎", title) => (Outcome::Skip, title.strip_prefix("todo ").unwrap_or(title)),
            _ => return self.outline.enter(depth, text),
        };
        let timed = scan::timed(title, " (", ")").filter(|_| outcome != Outcome::Skip);
        let name = self.outline.name(depth, " ", timed.map_or(title, |(title, _)| title));
        out.expect(&name);
        self.file.tests.push(Pending::new(name, outcome, timed.map(|(_, duration)| duration)));
    }

    fn end_error(&mut self, out: &mut Collector) {
        if let Some((title, retried, text)) =
            self.error.take().filter(|(.., text)| !text.is_empty())
        {
            let errors = if retried { &mut self.retries } else { &mut self.file.errors };
            out.expect(&title);
            errors.entry(title).or_default().push(out.hold(trace::failure(&text.text())));
        }
    }

    fn end_file(&mut self, out: &mut Collector) {
        self.end_error(out);
        let File { name, failed, mut tests, errors, mut retries } = std::mem::take(&mut self.file);
        if tests.is_empty() {
            let passed = retries.keys().filter(|title| !errors.contains_key(*title));
            tests.extend(
                errors.keys().map(|title| Pending::new(title.clone(), Outcome::Fail, None)),
            );
            tests.extend(passed.map(|title| Pending::new(title.clone(), Outcome::Pass, None)));
        }
        if failed && tests.iter().all(|test| test.outcome != Outcome::Fail) {
            out.broken_suite(&name);
        }
        for mut test in tests {
            test.failures = retries.swap_remove(&test.name).unwrap_or_default();
            test.retries = test.failures.len() as u64;
            if test.outcome == Outcome::Fail {
                let errors = errors.get(&test.name).into_iter().flatten().take(8).cloned();
                test.failures.push(trace::together(errors).unwrap_or_default());
            }
            test.add(&name, &mut self.named, out);
        }
    }

    fn finish(mut self, summary: Option<&str>, out: &mut Collector) {
        let Some(summary) = summary else {
            out.cut_off("Jest");
            return self.end_file(out);
        };
        self.end_file(out);
        let count = |word| scan::count_of(summary, word);
        let summary = Totals {
            passed: count("passed"),
            failed: count("failed"),
            skipped: count("skipped") + count("todo"),
        };
        out.reconcile("Jest", self.named, summary);
    }
}
