//! What Vitest prints: a line for each test, a tree under each file, or only the failures.

use foldhash::HashMap;

use super::{Outline, Pending, is_script};
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::Excerpt;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

pub fn opens(line: &str) -> bool {
    let file = || {
        let (file, count) =
            line.strip_prefix(" ✓ ").or(line.strip_prefix(" ❯ "))?.split_once(" (")?;
        Some(is_script(file.trim_end()) && scan::count_of(count, "test") > 0)
    };
    banner(line).is_some() || file() == Some(true)
}

/// The folder in ` RUN  v4.1.0 /home/dev/shop`.
fn banner(line: &str) -> Option<&str> {
    let banner = line
        .strip_prefix(" RUN  v")
        .or(line.strip_prefix(" DEV  v"))
        .or(line.strip_prefix("RUN  v"));
    let rest = banner.filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(rest.split_once(' ').map_or("", |(_, folder)| folder.trim_ascii()))
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = None;
    while let Some(line) = log.line(run.is_none()) {
        if run.is_none() && opens(line) && banner(line).is_none() {
            run = Some(Run::default());
        }
        if let Some(folder) = banner(line) {
            let next = Run { folder: folder.to_owned(), ..Run::default() };
            run.replace(next).into_iter().for_each(|run| run.finish(None, out));
        } else if let Some(counts) = summary(line) {
            run.take().into_iter().for_each(|run| run.finish(Some(counts), out));
        } else if let Some(run) = &mut run {
            run.line(line, out);
        } else if line.starts_with("     Errors  ") || line.starts_with("ERROR: Coverage for ") {
            out.incomplete(format!("Vitest failed outside its tests: {}", line.trim_ascii()));
        }
    }
    run.into_iter().for_each(|run| run.finish(None, out));
}

fn summary(line: &str) -> Option<&str> {
    line.strip_prefix("      Tests  ")
        .filter(|counts| counts.ends_with(')') || *counts == "no tests")
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Results,
    /// What a test printed, up to a blank line.
    Console,
    FailedTests,
    Other,
}

#[derive(Default)]
struct Run {
    folder: String,
    section: Section,
    files: Vec<String>,
    /// Each with the index of its file.
    tests: Vec<(usize, Pending)>,
    outline: Outline,
    /// The depth of the last line of the tree, if it gave a test. A deeper line makes that a group.
    leaf: Option<(usize, String)>,
    /// The failed tests that have no error yet, by file.
    unexplained: HashMap<String, Vec<usize>>,
    explained: HashMap<String, usize>,
    /// The tests that the error being read belongs to.
    blamed: Vec<usize>,
    error: Excerpt,
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        if line.starts_with('⎯') {
            self.end_error(out);
            return self.rule(line.trim_matches(['⎯', ' ']), out);
        }
        if let Some(counts) = line.strip_prefix(" Test Files  ")
            && falls_short(counts)
        {
            out.incomplete("Vitest stopped before it had run every file");
        }
        match self.section {
            Section::Results if line.starts_with("stdout | ") || line.starts_with("stderr | ") => {
                self.section = Section::Console;
            }
            Section::Results => self.result(line, out),
            Section::Console if line.is_empty() => self.section = Section::Results,
            Section::FailedTests if let Some(test) = line.strip_prefix(" FAIL ") => {
                self.blame(test, out)
            }
            Section::FailedTests if !self.blamed.is_empty() => self.error.push_line(line),
            _ => {}
        }
    }

    fn rule(&mut self, title: &str, out: &mut Collector) {
        if title.starts_with("Failed Tests") {
            self.section = Section::FailedTests;
            let failed = self
                .tests
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, (_, test))| test.outcome == Outcome::Fail);
            failed.for_each(|(index, (file, _))| {
                self.unexplained.entry(self.files[*file].clone()).or_default().push(index)
            });
        } else if title.starts_with("Failed Suites") {
            self.section = Section::Other;
            out.incomplete("a file or a suite failed outside its tests");
        } else if title.starts_with("Unhandled Error") || title.starts_with("Startup Error") {
            self.section = Section::Other;
            out.incomplete("Vitest caught an error outside the tests");
        }
    }

    fn result(&mut self, line: &str, out: &Collector) {
        let (indent, text) = scan::indented(line);
        let Some((mark, text)) = text.split_once(' ').filter(|_| indent % 2 == 1) else { return };
        let outcome = match mark {
            "✓" | "√" => Outcome::Pass,
            "×" | "✗" | "❯" => Outcome::Fail,
            "↓" | "□" => Outcome::Skip,
            _ => return,
        };
        let mut test = annotated(text, outcome);
        let depth = indent / 2;
        if depth == 0 {
            self.leaf = None;
            self.outline.titles.clear();
            let Some((file, name)) = scan::split(&test.name, " > ") else {
                out.expect(&test.name);
                return self.enter_file(without_count(&test.name));
            };
            self.enter_file(file);
            test.name = name.to_owned();
        } else {
            if let Some((above, title)) = self.leaf.take().filter(|(above, _)| *above < depth) {
                self.tests.pop();
                self.outline.enter(above - 1, without_count(&title));
            }
            // Some versions indent a test under groups that they leave out, or repeat its file.
            let (Some(file), whole) = (self.files.last(), self.outline.titles.len() + 1 >= depth)
            else {
                return;
            };
            if !whole && outcome != Outcome::Fail && test.retries == 0 {
                return;
            }
            let title =
                test.name.strip_prefix(file.as_str()).and_then(|rest| rest.strip_prefix(" > "));
            let title = title.unwrap_or(&test.name).to_owned();
            test.name = self.outline.name(depth - 1, " > ", &title);
            self.leaf = whole.then_some((depth, title));
        }
        out.expect(&test.name);
        self.tests.push((self.files.len() - 1, test));
    }

    /// A project's name comes before the file: between bars, or padded where there are colours.
    fn enter_file(&mut self, file: &str) {
        if self.files.last().is_none_or(|last| last != file) {
            let words: Vec<_> =
                file.split_whitespace().map(|word| word.trim_matches('|')).collect();
            self.files.push(words.join(" "));
        }
    }

    fn blame(&mut self, test: &str, out: &mut Collector) {
        if !self.error.is_empty() {
            self.end_error(out);
        }
        let attempts = test.strip_suffix(')').and_then(|test| test.rsplit_once(" ("));
        let is_attempt = |note: &str| note.starts_with("initial run") || note.ends_with(" retry");
        let test = attempts.filter(|(_, note)| is_attempt(note)).map_or(test, |(test, _)| test);
        let Some((file, name)) = scan::split(test, " > ") else { return };
        self.enter_file(file);
        let file = self.files.len() - 1;
        let unexplained = self.unexplained.entry(self.files[file].clone()).or_default();
        let is_it = |index: &usize| {
            name.strip_suffix(&self.tests[*index].1.name)
                .is_some_and(|groups| groups.is_empty() || groups.ends_with(" > "))
        };
        let index = match (unexplained.iter().rposition(is_it), self.explained.get(test)) {
            (Some(at), _) => unexplained.remove(at),
            (None, Some(index)) => *index,
            (None, None) => {
                out.expect(name);
                self.tests.push((file, Pending::new(String::new(), Outcome::Fail, None)));
                self.tests.len() - 1
            }
        };
        name.clone_into(&mut self.tests[index].1.name);
        self.explained.insert(test.to_owned(), index);
        self.blamed.push(index);
    }

    fn end_error(&mut self, out: &mut Collector) {
        let failure = if self.blamed.is_empty() {
            Failure::default()
        } else {
            trace::failure(&self.error.text())
        };
        for index in self.blamed.drain(..) {
            match &mut self.tests[index].1.failures[..] {
                [first] => trace::join(first, &failure),
                _ => self.tests[index].1.failures.push(out.hold(failure.clone())),
            }
        }
        self.error.clear();
    }

    fn finish(mut self, summary: Option<&str>, out: &mut Collector) {
        self.end_error(out);
        out.setting(&self.folder);
        out.folder(&self.folder);
        let mut named = Totals::default();
        self.tests
            .into_iter()
            .for_each(|(file, test)| test.add(&self.files[file], &mut named, out));
        out.next_run();
        let Some(counts) = summary else { return out.cut_off("Vitest") };
        let count = |word| scan::count_of(counts, word);
        let passed = count("passed") + count("expected fail");
        let summary =
            Totals { passed, failed: count("failed"), skipped: count("skipped") + count("todo") };
        out.reconcile("Vitest", named, summary);
        if falls_short(counts) {
            out.incomplete("Vitest stopped before it had run every test");
        }
    }
}

/// Whether the parts of `1 failed | 2 passed (5)` add up to less than its total.
fn falls_short(counts: &str) -> bool {
    let Some((parts, total)) = counts.trim_ascii_end().rsplit_once('(') else { return false };
    let ended: u64 = parts.split_ascii_whitespace().filter_map(scan::number).sum();
    scan::number(total.trim_end_matches(')')).is_some_and(|total| ended < total)
}

/// Reads `adds an item 3ms (retry x1) (repeat x2) 14 MB heap used [note]`.
fn annotated(mut text: &str, outcome: Outcome) -> Pending {
    if outcome == Outcome::Skip
        && let Some((before, _)) = text.strip_suffix(']').and_then(|text| text.rsplit_once(" ["))
    {
        text = before;
    }
    if let Some((before, _)) =
        text.strip_suffix(" MB heap used").and_then(|text| text.rsplit_once(' '))
    {
        text = before;
    }
    let (mut retries, mut duration) = (0, None);
    // Versions differ in whether the duration comes before the counts or after them.
    loop {
        let counted = text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).and_then(
            |(before, note)| {
                let (what, count) = note
                    .split_once(" x")
                    .filter(|(what, _)| matches!(*what, "retry" | "repeat"))?;
                Some((before, what, scan::number(count)?))
            },
        );
        if let Some((before, what, count)) = counted {
            (text, retries) = (before, if what == "retry" { count } else { retries });
        } else if let Some((before, time)) =
            scan::timed(text, " ", "").filter(|_| duration.is_none() && text.ends_with("ms"))
        {
            (text, duration) = (before, Some(time));
        } else {
            return Pending {
                retries,
                ..Pending::new(text.trim_ascii_end().to_owned(), outcome, duration)
            };
        }
    }
}

/// A file or a group without its `(4 tests | 1 failed)` or `(4)`.
fn without_count(title: &str) -> &str {
    let counted = title.strip_suffix(')').and_then(|title| title.rsplit_once(" ("));
    counted
        .filter(|(_, count)| count.starts_with(|c: char| c.is_ascii_digit()))
        .map_or(title, |(title, _)| title.trim_end())
}
