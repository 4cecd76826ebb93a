//! `go test`, and what its formats share: one package's tests, their nesting and their messages.

pub mod json;
pub mod text;

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::collect::{Collector, Repeat, attempt};
use super::input::Excerpt;
use super::scan;
use crate::model::{Failure, FailureKind, Outcome, TestId, TestResult};

/// A subtest's verdict comes only when its parent ends. Past this much waiting output, only the
/// end of each test's is kept.
const WAITING_BYTES: usize = 16 << 20;

/// One execution of a test or subtest.
#[derive(Default)]
struct Execution {
    name: Arc<str>,
    parent: Option<usize>,
    paused: bool,
    outcome: Option<Outcome>,
    duration: Option<Duration>,
    output: Excerpt,
}

/// One run of one package's test binary.
#[derive(Default)]
struct Package {
    executions: Vec<Execution>,
    latest: HashMap<Arc<str>, usize>,
    /// The execution that printed last.
    speaker: Option<usize>,
    waiting_bytes: usize,
    /// What the runtime said as it died, until the binary turns out to have ended normally.
    death: Option<String>,
    /// The tests that a timeout lists as running.
    overdue: HashSet<String>,
    /// A subtest ended its parent, so the parent's later subtests never ran.
    aborted_parent: bool,
    /// Each test is named as it starts, so those that pass are known.
    verbose: bool,
    /// How many executions had started when the first one failed.
    started_at_failure: Option<usize>,
}

/// Parents that failed by themselves, and so count as tests: in later runs too.
type Counted = HashSet<TestId>;

impl Package {
    fn start(&mut self, name: &str, out: &Collector) -> usize {
        let waits = |index: &usize| {
            self.executions[*index].outcome.is_none() && !self.executions[*index].paused
        };
        let parent =
            ancestors(name).find_map(|above| self.latest.get(above).copied().filter(waits));
        let (name, index) = (Arc::<str>::from(name), self.executions.len());
        self.latest.insert(name.clone(), index);
        self.executions.push(Execution { name, parent, ..Execution::default() });
        out.expect(&self.executions[index].name);
        index
    }

    fn find(&self, name: &str) -> Option<usize> {
        let speaking = self.speaker.filter(|&index| index + 1 == self.executions.len());
        speaking
            .filter(|&index| *self.executions[index].name == *name)
            .or_else(|| self.latest.get(name).copied())
    }

    fn unfinished(&self, name: &str) -> Option<usize> {
        self.find(name).filter(|&index| self.executions[index].outcome.is_none())
    }

    fn end(&mut self, index: usize, outcome: Outcome, duration: Option<Duration>) {
        let execution = &mut self.executions[index];
        (execution.outcome, execution.duration) = (Some(outcome), duration);
        if outcome != Outcome::Fail {
            self.waiting_bytes -= std::mem::take(&mut execution.output).len();
        } else {
            self.started_at_failure.get_or_insert(self.executions.len());
        }
    }

    /// Takes what a test, or the package, printed: a line or a part of one.
    fn print(&mut self, speaker: Option<usize>, text: &str, ending: &str) {
        if text.starts_with("panic: ") || text.starts_with("fatal error: ") {
            self.death.get_or_insert_with(|| text.trim_end().to_owned());
        } else if matches!(text.trim_ascii_end(), "PASS" | "FAIL") {
            self.death = None;
        } else if self.death.is_some()
            && let Some((name, _)) =
                text.strip_prefix("\t\t").and_then(|rest| rest.split_once(" ("))
            && self.latest.contains_key(name)
        {
            self.overdue.insert(name.to_owned());
        }
        self.aborted_parent |=
            text.trim_ascii_end().ends_with("subtest may have called FailNow on a parent test");
        self.listen_to(speaker);
        if let Some(index) = speaker
            .filter(|&index| self.executions[index].outcome.is_none_or(|o| o == Outcome::Fail))
        {
            self.change_output(index, |output| {
                [text, ending].iter().for_each(|part| output.push(part.as_bytes()))
            });
        }
    }

    fn listen_to(&mut self, speaker: Option<usize>) {
        if let Some(before) = std::mem::replace(&mut self.speaker, speaker)
            && Some(before) != speaker
            && self.waiting_bytes > WAITING_BYTES
        {
            self.change_output(before, Excerpt::keep_last_lines);
        }
    }

    fn change_output(&mut self, index: usize, change: impl FnOnce(&mut Excerpt)) {
        let output = &mut self.executions[index].output;
        self.waiting_bytes -= output.len();
        change(output);
        self.waiting_bytes += output.len();
    }

    /// Adds the package's tests. `passed` is go's own verdict, if it gave one.
    fn finish(
        mut self,
        suite: &str,
        passed: Option<bool>,
        counted: &mut Counted,
        out: &mut Collector,
    ) {
        out.maybe_next_job();
        let package = if suite.is_empty() { "a package" } else { suite };
        let cut_short = self.settle_unfinished(suite, passed == Some(true), out);
        let failed =
            self.executions.iter().any(|execution| execution.outcome == Some(Outcome::Fail));
        match (passed, &self.death) {
            (Some(true), _) => {}
            (_, Some(death)) => out.incomplete(format!("{package} crashed: {death}")),
            (None, _) => out.cut_off("go test"),
            _ if cut_short => {
                out.incomplete(format!("{package} ended while its tests were running"))
            }
            _ if self.aborted_parent => {
                out.incomplete(format!("a subtest in {package} ended its parent early"))
            }
            _ if !failed => out.broken_suite(suite),
            _ => {}
        }
        // `-failfast` starts nothing after a failure, and does not say so.
        out.results.may_fail_fast |=
            self.verbose && self.started_at_failure == Some(self.executions.len());
        // For each execution: whether it has subtests, and whether one of them failed.
        let mut below = vec![(false, false); self.executions.len()];
        for execution in &self.executions {
            if let Some(parent) = execution.parent {
                below[parent] = (true, below[parent].1 || execution.outcome == Some(Outcome::Fail));
            }
        }
        let suite = Arc::<str>::from(suite);
        let id = |execution: &Execution| TestId::new(suite.clone(), execution.name.clone());
        let executions =
            || self.executions.iter().zip(&below).filter(|(_, (_, explained))| !explained);
        counted.extend(
            executions().filter(|(e, _)| e.outcome == Some(Outcome::Fail)).map(|(e, _)| id(e)),
        );
        let namesakes = std::cell::LazyCell::new(|| self.namesakes());
        for (execution, &(is_parent, _)) in executions() {
            let Some(outcome) = execution.outcome else { continue };
            if !is_parent || counted.contains(&id(execution)) {
                let attempt =
                    attempt(outcome, execution.duration, || failure(&self.story(execution)));
                out.add_with(TestResult::new(id(execution), attempt), || {
                    let top = execution.name.split('/').next().unwrap_or_default();
                    if namesakes.contains(top) { Repeat::Namesake } else { Repeat::Attempt }
                });
            }
        }
    }

    /// A test's output, after its parent's. The parent does not count, but may have failed by itself
    /// too, and that must not pass for the test's usual failure.
    fn story(&self, execution: &Execution) -> String {
        let above = execution.parent.map(|parent| self.executions[parent].output.text());
        let logged = above.iter().flat_map(|text| text.lines());
        let entries = logged.rev().filter(|line| log_entry(line.trim_start()).is_some()).take(2);
        entries.fold(execution.output.text().into_owned(), |rest, line| format!("{line}\n{rest}"))
    }

    /// `-count` repeats all tests alike. One that comes more often is defined twice: in the package,
    /// and in its `_test` twin.
    fn namesakes(&self) -> HashSet<&str> {
        let mut counts = HashMap::<&str, usize>::default();
        let tops = self
            .executions
            .iter()
            .filter(|it| it.name.starts_with("Test") && !it.name.contains('/'));
        tops.for_each(|execution| *counts.entry(&execution.name).or_default() += 1);
        let fewest = counts.values().copied().min().unwrap_or(0);
        counts.into_iter().filter(|(_, count)| *count >= 2 * fewest).map(|(name, _)| name).collect()
    }

    /// Gives a verdict to the tests that got none, and tells whether any of them failed.
    fn settle_unfinished(&mut self, suite: &str, passed: bool, out: &mut Collector) -> bool {
        let mut cut_short = false;
        for execution in self.executions.iter_mut().filter(|execution| execution.outcome.is_none())
        {
            // Before Go 1.20, a verdict after output without a newline gave no event.
            let output = execution.output.text();
            let glued = output
                .lines()
                .filter_map(text::verdict)
                .rfind(|found| *found.name == *execution.name);
            execution.outcome = match glued.map(|found| found.outcome) {
                Some(outcome) => Some(outcome),
                None if passed => Some(Outcome::Pass),
                // A benchmark that passes has no verdict.
                None if execution.name.starts_with("Benchmark") => None,
                None if execution.paused
                    || !self.overdue.is_empty() && !self.overdue.contains(&*execution.name) =>
                {
                    let id = out.id(suite, &execution.name);
                    out.results.unrun.push(id);
                    cut_short = true;
                    None
                }
                None => {
                    let death = self
                        .death
                        .as_deref()
                        .unwrap_or("fatal error: the process ended while the test ran");
                    execution.output.push_line(&format!("\n{death}"));
                    cut_short = true;
                    Some(Outcome::Fail)
                }
            };
        }
        cut_short
    }
}

/// The names that may be a subtest's parent, nearest first. A `/` can also be part of one name.
pub fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    memchr::memrchr_iter(b'/', name.as_bytes()).map(|at| &name[..at]).take(super::limits::NESTING)
}

/// The line on which the runtime says why it died.
pub fn death(output: &str) -> Option<&str> {
    output.lines().find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "))
}

/// Go does not tell `t.Log` from `t.Error`, so the message is the last few things that the test logged.
pub fn failure(output: &str) -> Failure {
    const ENTRIES: usize = 8;
    if let Some(death) = death(output) {
        let timed_out = death.starts_with("panic: test timed out");
        let kind = if timed_out { FailureKind::Timeout } else { FailureKind::Crash };
        return Failure::new(
            kind,
            death.split(" [recovered").next().unwrap_or(death),
            None,
            output,
        );
    }
    let mut entries: Vec<(&str, usize, String)> = Vec::new();
    let mut continues = false;
    for line in output.lines() {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if let Some((place, message)) = log_entry(text) {
            entries.push((place, indent, message.to_owned()));
            continues = true;
        } else if let Some((_, _, message)) =
            entries.last_mut().filter(|last| continues && indent > last.1)
        {
            // testify lists the callers, by their absolute paths.
            if !text.starts_with("Error Trace:")
                && scan::location(text).is_none_or(|at| !at.file.ends_with(".go"))
            {
                message.extend(["\n", text]);
            }
        } else {
            continues = false;
        }
    }
    let last = &entries[entries.len().saturating_sub(ENTRIES)..];
    let mut lines: Vec<_> = last.iter().map(|(_, _, message)| message.as_str()).collect();
    if lines.is_empty() {
        // An example prints what it got and what it wanted.
        lines.extend(output.lines().skip_while(|line| *line != "got:").take(40));
    }
    let location = last.last().and_then(|(place, ..)| scan::location(place));
    Failure::new(FailureKind::Assertion, &lines.join("\n"), location, output)
}

/// Splits `cart_test.go:11: got 90` into the place and the message.
fn log_entry(text: &str) -> Option<(&str, &str)> {
    let (file, rest) = scan::split(text, ".go:")?;
    let (line, message) = rest.split_once(':')?;
    scan::number(line)?;
    // Go 1.14 put the test's name first.
    let start = file.rfind(' ').map_or(0, |space| space + 1);
    let plain = start == 0 || file.starts_with("Test") && file[..start].ends_with(": ");
    plain.then(|| (&text[start..file.len() + ".go:".len() + line.len()], message.trim_start()))
}
