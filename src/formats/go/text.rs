//! What `go test -v` prints. Without `-v` it names only the failures.

use std::time::Duration;

use super::{Counted, Package};
use crate::formats::collect::Collector;
use crate::formats::log::Log;
use crate::formats::scan;
use crate::model::Outcome;

pub fn opens(line: &str) -> bool {
    line.starts_with("=== RUN ")
        || line.starts_with("--- ") && verdict(line).is_some()
        || package_end(line).is_some()
}

#[derive(Default)]
struct Run {
    package: Package,
    counted: Counted,
    /// The executions whose verdicts stand above this line's, by depth.
    above: Vec<usize>,
    /// The binary's own last word. Run by itself, it prints no line with the package's name.
    passed: Option<bool>,
    /// A package has been named, so each must be.
    under_go: bool,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(run.package.executions.is_empty()) {
        run.line(line, out);
    }
    if !run.package.executions.is_empty() {
        let by_itself = !run.under_go && !log.cut_within(&["ok  "]);
        run.finish("", run.passed.filter(|_| by_itself), out);
    } else if run.passed == Some(false) && out.failures() == 0 {
        out.incomplete("go test failed, but none of its tests did");
    }
    if log.cut_within(&["=== ", "--- ", "FAIL\t"]) && run.passed != Some(false) {
        out.cut_off("go test");
    }
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        if let Some((action, name)) = progress(line) {
            let index = if action == "RUN" {
                Some(self.package.start(name, out))
            } else {
                self.package.find(name)
            };
            index
                .into_iter()
                .for_each(|index| self.package.executions[index].paused = action == "PAUSE");
            self.package.listen_to(index);
            (self.package.verbose, self.passed) = (true, None);
        } else if let Some((package, passed)) = package_end(line) {
            report_failed_build(line, out);
            self.finish(package, Some(passed), out);
            self.under_go = true;
        } else if !verdict(line).is_some_and(|verdict| self.verdict(&verdict, out)) {
            let mut speaker = self.package.speaker;
            if let "PASS" | "FAIL" = line {
                let ended =
                    self.package.executions.last().is_none_or(|last| last.outcome.is_some());
                self.passed = ended.then_some(line == "PASS");
                speaker.take_if(|_| ended);
            }
            self.package.print(speaker, line, "\n");
        }
    }

    /// False if the line only looks like a verdict.
    fn verdict(&mut self, verdict: &Verdict, out: &Collector) -> bool {
        let package = &mut self.package;
        let depth =
            verdict.before.bytes().map(|byte| if byte == b'\t' { 4 } else { 1 }).sum::<usize>() / 4;
        let glued = !verdict.before.trim_ascii().is_empty();
        let parent = depth.checked_sub(1).and_then(|depth| self.above.get(depth).copied());
        let nested = parent.filter(|&parent| {
            verdict
                .name
                .strip_prefix(&*package.executions[parent].name)
                .is_some_and(|rest| rest.starts_with('/'))
        });
        let in_place = !glued && (depth == 0 || nested.is_some());
        let logged = verdict.before.contains(".go:");
        let after_output =
            glued && !logged && !package.verbose && !verdict.before.starts_with([' ', '\t']);
        let index = match package.unfinished(verdict.name) {
            Some(index) if !logged => index,
            _ if verdict.outcome == Outcome::Fail && (in_place || after_output) => {
                package.find(verdict.name).unwrap_or_else(|| package.start(verdict.name, out))
            }
            _ if in_place && !package.verbose && package.find(verdict.name).is_none() => {
                package.start(verdict.name, out)
            }
            _ => return false,
        };
        package.end(index, verdict.outcome, Some(verdict.duration));
        package.listen_to(Some(index));
        if in_place && nested.is_some() {
            package.executions[index].parent = nested;
        }
        self.above.truncate(if glued { 0 } else { depth });
        self.above.push(index);
        self.passed = None;
        true
    }

    fn finish(&mut self, package: &str, passed: Option<bool>, out: &mut Collector) {
        std::mem::take(&mut self.package).finish(package, passed, &mut self.counted, out);
        self.above.clear();
    }
}

/// `=== RUN   TestCart`, even after output that had no newline.
fn progress(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = scan::split(line, "=== ").filter(|_| !line.starts_with([' ', '\t']))?;
    let (action, name) = rest.split_once(' ').unwrap_or((rest, ""));
    matches!(action, "RUN" | "PAUSE" | "CONT" | "NAME").then(|| (action, name.trim_ascii()))
}

pub(super) struct Verdict<'a> {
    before: &'a str,
    pub name: &'a str,
    pub outcome: Outcome,
    duration: Duration,
}

/// `--- FAIL: TestCart (0.01s)`.
pub(super) fn verdict(line: &str) -> Option<Verdict<'_>> {
    let (rest, duration) = scan::timed(line, " (", ")")?;
    let (rest, name) = rest.split_at(memchr::memrchr(b' ', rest.as_bytes())? + 1);
    let (before, word) = rest.split_at_checked(rest.len().checked_sub("--- PASS: ".len())?)?;
    let outcome = match word {
        "--- PASS: " => Outcome::Pass,
        "--- FAIL: " => Outcome::Fail,
        "--- SKIP: " => Outcome::Skip,
        _ => return None,
    };
    Some(Verdict { before, name, outcome, duration })
}

/// The package, and whether it passed, in `ok  \texample.com/shop\t0.01s`.
fn package_end(line: &str) -> Option<(&str, bool)> {
    let (rest, passed) = match line.strip_prefix("FAIL") {
        Some(rest) => (rest, false),
        None => (line.strip_prefix("ok").or(line.strip_prefix('?'))?, true),
    };
    let mut words = rest.strip_prefix([' ', '\t'])?.split_ascii_whitespace();
    let (package, note) = (words.next()?, words.next()?);
    let known =
        ["(cached)", "[no", "[build", "[setup"].contains(&note) || scan::duration(note).is_some();
    // TAP has a number or a dash there.
    (known && package != "-" && scan::number(package).is_none()).then_some((package, passed))
}

pub(super) fn report_failed_build(line: &str, out: &mut Collector) {
    if let Some((package, false)) = package_end(line).filter(|_| line.ends_with(" failed]")) {
        out.incomplete(format!("{package} failed to build"));
    }
}
