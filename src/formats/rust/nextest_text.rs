//! What `cargo nextest run` prints, at any status level.

use std::time::Duration;

use indexmap::IndexMap;

use super::printed::Printed;
use super::{TIMED_OUT, build_failure};
use crate::formats::collect::{Collector, IMPLIED_ATTEMPTS, Repeat, Totals, attempt};
use crate::formats::log::Log;
use crate::formats::scan;
use crate::model::{Attempt, Failure, FailureKind, Outcome, TestId, TestResult};

/// nextest aligns each status to the right of this many columns.
const STATUS_WIDTH: usize = 12;

pub fn opens(line: &str) -> bool {
    starts_run(line)
        || summary(line).is_some()
        || Status::of(line).is_some_and(|status| status.outcome().is_some())
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(run.summary.is_some() && run.capture == Capture::Off) {
        if starts_run(line)
            && run.capture != Capture::Indented
            && (run.summary.is_some() || !run.tests.is_empty())
        {
            std::mem::take(&mut run).finish(out);
            out.next_run();
        }
        run.line(line, out);
    }
    run.finish(out);
}

fn starts_run(line: &str) -> bool {
    let line = line.strip_prefix("    ").unwrap_or(line);
    let starting = line.strip_prefix("Starting ").and_then(|rest| rest.split_once(' '));
    line.starts_with(" Nextest run ID ")
        || starting.is_some_and(|(count, rest)| {
            scan::number(count).is_some()
                && rest.starts_with("test")
                && rest.contains(" across ")
                && rest.contains(" binar")
        })
}

/// What follows `Summary [ 0.1s] `.
fn summary(line: &str) -> Option<&str> {
    let (indent, rest) = scan::indented(line);
    let counts = rest.strip_prefix("Summary [").filter(|_| indent <= 5)?.split_once("s] ")?.1;
    let whole = counts.contains(" run: ") && counts.contains(" skipped")
        || counts.contains(" stress run iteration");
    whole.then_some(counts)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Capture {
    #[default]
    Off,
    Indented,
    /// Older versions print a test's output as it is, and so does `--no-capture`.
    Raw,
}

#[derive(Default)]
struct Run {
    /// By id and iteration of stress. Results are printed again after the summary.
    tests: IndexMap<(TestId, u64), TestResult, foldhash::fast::RandomState>,
    summary: Option<Totals>,
    /// Tests that passed on a retry, and that the summary counts as failed for it.
    failed_for_flaking: u64,
    interrupted: bool,
    /// Newer versions number their results, which what a test prints will hardly imitate.
    numbered: bool,
    capture: Capture,
    output: Printed,
    /// The failed attempt that `output` belongs to.
    speaker: Option<(usize, usize, FailureKind)>,
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        let captured = self.capture != Capture::Off;
        if let Some(status) =
            Status::of(line).filter(|s| !captured || s.aligned && (s.numbered || !self.numbered))
        {
            self.status(&status, out);
        } else if let Some(capture) = capture_heading(line) {
            self.capture = capture;
            self.output.push_line("");
        } else if let Some(counts) = summary(line) {
            self.end_output(out);
            self.summarise(counts, out);
        } else if self.capture == Capture::Indented && (line.is_empty() || line.starts_with("    "))
        {
            self.output.push_line(line.get(4..).unwrap_or_default());
        } else if line.starts_with("  Cancel") || line.starts_with("   Cancel") {
            self.interrupted |= line.contains("due to signal") || line.contains("due to interrupt");
        } else if self.capture == Capture::Raw && !is_cargos(line) {
            self.output.push_line(line);
        } else {
            self.end_output(out);
            build_failure(line).into_iter().for_each(|reason| out.incomplete(reason));
        }
    }

    fn status(&mut self, status: &Status, out: &mut Collector) {
        self.numbered |= status.numbered;
        if status.word == "START" {
            self.end_output(out);
            self.capture = Capture::Raw;
        }
        if status.word.starts_with("SETUP") && status.word.contains("FAIL") {
            out.incomplete(format!("a setup script failed: {}", status.test));
        }
        let (Some((outcome, kind)), Some((binary, name))) =
            (status.outcome(), scan::split(status.test, " "))
        else {
            return;
        };
        // Under `--no-capture`, what has been printed since the start is this test's.
        if self.speaker.is_some() || outcome != Outcome::Fail {
            self.end_output(out);
        }
        self.capture = Capture::Off;
        let id = out.id(binary, name.trim());
        if self.interrupted && matches!(status.word, "SIGINT" | "SIGTERM" | "INT" | "TERM") {
            out.results.unrun.extend(self.summary.is_none().then_some(id));
            return out.expect(name);
        }
        self.failed_for_flaking += u64::from(status.word == "FLKY-FL");
        out.expect(status.test);
        let entry = self.tests.entry((id.clone(), status.iteration));
        let index = entry.index();
        let fresh =
            || TestResult { attempts: Default::default(), ..TestResult::new(id, Attempt::skip()) };
        let attempts = &mut entry.or_insert_with(fresh).attempts;
        let earlier = status.attempt.saturating_sub(1).min(IMPLIED_ATTEMPTS) as usize;
        while attempts.len() < earlier {
            attempts.push(Attempt::fail(Failure::default(), None));
        }
        let this = attempt(outcome, status.duration, || {
            super::failure(kind, "", fallback(kind, "").as_str())
        });
        match attempts.get_mut(earlier) {
            None => attempts.push(this),
            Some(known) if known.outcome != Outcome::Fail => *known = this,
            Some(_) => {}
        }
        self.speaker = (outcome == Outcome::Fail).then_some((index, earlier, kind));
    }

    fn end_output(&mut self, out: &mut Collector) {
        if let Some((test, attempt, kind)) = self.speaker.take()
            && !self.output.is_empty()
        {
            let output = self.output.text();
            let failure = out.hold(super::failure(kind, &output, &fallback(kind, &output)));
            self.tests[test].attempts[attempt].failure = Some(Box::new(failure));
        }
        self.output.clear();
        self.capture = Capture::Off;
    }

    fn summarise(&mut self, counts: &str, out: &mut Collector) {
        let count = |word| scan::count_of(counts, word);
        let failed = count("failed") + count("exec failed") + count("timed out");
        let ran = counts.split(' ').next().unwrap_or_default();
        self.summary = Some(if counts.contains(" stress run ") {
            Totals { failed: failed.min(1), ..Totals::default() }
        } else {
            if let Some((ran, selected)) = ran.split_once('/') {
                out.incomplete(format!("nextest was cancelled after {ran} of {selected} tests"));
            }
            Totals { passed: count("passed"), failed, skipped: count("skipped") }
        });
    }

    fn finish(mut self, out: &mut Collector) {
        self.end_output(out);
        let mut named = Totals { failed: self.failed_for_flaking, ..Totals::default() };
        for test in self.tests.into_values() {
            test.attempts.last().into_iter().for_each(|last| named.count(last.outcome));
            out.add(test, Repeat::Attempt);
        }
        match self.summary {
            Some(_) if self.interrupted => out.incomplete("nextest was interrupted"),
            Some(summary) => out.reconcile("nextest", named, summary),
            None => out.cut_off("nextest"),
        }
    }
}

/// The message of a failure without a panic, in the words of nextest's JUnit.
fn fallback(kind: FailureKind, output: &str) -> String {
    let signal =
        output.rsplit_once("(test aborted with signal ").and_then(|(_, rest)| rest.split_once(')'));
    match signal.and_then(|(signal, _)| signal.split_once(": ")) {
        _ if kind == FailureKind::Timeout => TIMED_OUT.to_owned(),
        Some((number, name)) => format!("process aborted with signal {number} ({name})"),
        None => String::new(),
    }
}

fn capture_heading(line: &str) -> Option<Capture> {
    if let Some(rest) = line.strip_prefix("  ") {
        let mut headings = ["stdout ", "stderr ", "output ", "execfail "].into_iter();
        return headings.any(|heading| rest.starts_with(heading)).then_some(Capture::Indented);
    }
    let rest = line.strip_prefix("--- ").or(line.strip_prefix("──── "))?;
    (rest.contains("STDOUT") || rest.contains("STDERR") || rest.contains("OUTPUT"))
        .then_some(Capture::Raw)
}

fn is_cargos(line: &str) -> bool {
    line.starts_with("error: test run failed") || line.starts_with("   Doc-tests ")
}

/// `  TRY 2 FAIL [   0.011s] [1/9] (3/4) shop::cart adds_item`.
struct Status<'a> {
    word: &'a str,
    attempt: u64,
    iteration: u64,
    duration: Option<Duration>,
    test: &'a str,
    aligned: bool,
    numbered: bool,
}

impl<'a> Status<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let bracket = line.bytes().take(32).position(|byte| byte == b'[')?;
        let label = line[..bracket].strip_suffix(' ')?;
        let (time, mut test) = scan::split(&line[bracket + 1..], "]")?;
        let duration = scan::duration(time.trim_start_matches(['>', ' ']));
        let mut word = label.trim_ascii_start();
        if duration.is_none() && !time.trim_ascii().is_empty()
            || word == "Summary"
            || word == "Stress test"
        {
            return None;
        }
        let mut attempt = 1;
        if let Some((number, rest)) =
            word.strip_prefix("TRY ").and_then(|rest| rest.split_once(' '))
        {
            (attempt, word) = (scan::number(number)?, rest);
        } else if let Some((name @ ("FLAKY" | "FLKY-FL"), tries)) = scan::split(word, " ") {
            (attempt, word) = (scan::number(tries.split('/').next()?)?, name);
        }
        let mut enclosed = |open: &str, close: &str| {
            let (inner, rest) = scan::split(test.strip_prefix(open)?, close)?;
            test = rest;
            Some(inner)
        };
        let iteration =
            enclosed(" [", "]").and_then(|inner| scan::number(inner.split('/').next()?.trim()));
        let numbered = enclosed(" (", ")").is_some();
        let aligned = label.len() == STATUS_WIDTH || !label.starts_with(' ');
        let (iteration, test) = (iteration.unwrap_or(0), test.trim_ascii());
        Some(Self { word, attempt, iteration, duration, test, aligned, numbered })
    }

    /// `None` for a status that is no result, such as `SLOW`.
    fn outcome(&self) -> Option<(Outcome, FailureKind)> {
        const SIGNALS: [&str; 12] = [
            "ABORT", "ABRT", "SEGV", "KILL", "TERM", "INT", "HUP", "QUIT", "ILL", "TRAP", "FPE",
            "ALRM",
        ];
        Some(match self.word {
            "PASS" | "LEAK" | "FLAKY" | "FLKY-FL" | "TMPASS" | "TIMEOUT-PASS" | "SLOW + LEAK"
            | "SLOW+TMPASS" => (Outcome::Pass, FailureKind::Assertion),
            "SKIP" => (Outcome::Skip, FailureKind::Assertion),
            "FAIL" | "XFAIL" | "FAIL + LEAK" | "FL+LK" | "LEAK-FAIL" | "LKFAIL" => {
                (Outcome::Fail, FailureKind::Assertion)
            }
            "TIMEOUT" | "TMT" => (Outcome::Fail, FailureKind::Timeout),
            word if word.starts_with("SIG")
                || word.starts_with("ABORT ")
                || word == "PIPE"
                || SIGNALS.contains(&word) =>
            {
                (Outcome::Fail, FailureKind::Crash)
            }
            _ => return None,
        })
    }
}
