//! The tests of one binary: their result lines, and the report on those that failed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::line::{result, split_kind, verdict_of};
use crate::formats::collect::{Collector, Repeat, Totals, attempt};
use crate::formats::rust::printed::Printed;
use crate::formats::rust::{self, Binary, mimic_header};
use crate::formats::trace;
use crate::model::{Failure, FailureKind, Outcome};

const KEPT_PANICS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Results,
    Successes,
    Failures,
}

#[derive(Default)]
struct Test {
    /// It had a result line. A name that only a thread or a header gave may be no test at all.
    started: bool,
    /// Unknown where the test's own output hid the verdict, or where it never came.
    outcome: Option<Outcome>,
    duration: Option<Duration>,
    failure: Option<Box<Failure>>,
    /// The part on failures has told of it.
    reported: bool,
}

impl Test {
    fn may_have_failed(&self) -> bool {
        self.started && self.outcome.is_none_or(|outcome| outcome == Outcome::Fail)
    }
}

/// What one binary printed, from `running N tests` to its summary.
#[derive(Default)]
pub struct Block {
    binary: Binary,
    count: u64,
    tests: IndexMap<Arc<str>, Test, foldhash::fast::RandomState>,
    /// The tests that have a kind, by the bare name under which libtest-mimic reports a failure.
    kinds: foldhash::HashMap<Arc<str>, Vec<Arc<str>>>,
    section: Section,
    /// The names under the latest `failures:` or `successes:`, while `listing` goes on.
    list: Vec<Arc<str>>,
    listing: bool,
    /// The test whose `output` is being printed.
    speaker: Option<Arc<str>>,
    pub output: Printed,
    /// `output` is the error that libtest-mimic reports, and not what the test printed.
    returned: bool,
    /// The latest panics among the results. libtest-mimic's threads do not say whose each is.
    panics: VecDeque<Failure>,
    /// The test that was started on a line of its own and has no verdict yet.
    running: Option<usize>,
    death: Option<String>,
    pub summary: Option<Totals>,
    /// Whole blocks that came while this one was open.
    pub later: Vec<Block>,
}

impl Block {
    pub fn new(binary: Binary, count: u64) -> Self {
        Self { binary, count, ..Self::default() }
    }

    pub fn is_past_results(&self) -> bool {
        self.section != Section::Results
    }

    pub fn result_line(&mut self, line: &str, out: &mut Collector) {
        if let Some((name, verdict)) = result(line) {
            self.keep_output(out);
            let with_kind = split_kind(name).map(|(kind, bare)| (format!("[{kind}] {bare}"), bare));
            let name = with_kind.as_ref().map_or(name, |(name, _)| name);
            if let Some((_, bare)) = with_kind {
                self.kinds.entry(bare.into()).or_default().push(name.into());
            }
            let (outcome, duration) = verdict_of(verdict);
            let index = self.index_of(name, out);
            let test = &mut self.tests[index];
            test.started = true;
            if test.outcome != Some(Outcome::Fail) {
                (test.outcome, test.duration) = (outcome, duration);
            }
            self.running = outcome.is_none().then_some(index);
            if outcome.is_none() {
                self.speaker = Some(name.into());
                self.output.push_line(verdict);
            }
        } else if self.heading(line) {
            self.keep_output(out);
        } else if let Some(exit) = line.strip_prefix("  process didn't exit successfully: ") {
            self.death =
                exit.rsplit_once("` (").map(|(_, how)| how.trim_end_matches(')').to_owned());
        } else {
            self.uncaptured(line, out);
        }
    }

    /// What tests and the runtime print among the results.
    fn uncaptured(&mut self, line: &str, out: &mut Collector) {
        if let Some(index) = self.running {
            (self.tests[index].outcome, _) = verdict_of(line);
            self.running.take_if(|_| self.tests[index].outcome.is_some());
        } else if let Some((name, what)) =
            line.strip_prefix("thread '").and_then(|l| l.split_once('\''))
        {
            self.keep_output(out);
            self.speaker = Some(name.into());
            if what.ends_with("has overflowed its stack") && !matches!(name, "main" | "<unknown>") {
                self.running = Some(self.index_of(name, out));
            }
        }
        if self.speaker.is_some() {
            self.output.push_line(line);
        }
    }

    /// A line after the results: captured output, and the lists of names.
    pub fn report_line(&mut self, line: &str, out: &mut Collector) {
        if self.heading(line) {
            return;
        }
        let header = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"));
        if let Some(name) = header {
            self.keep_output(out);
            self.listing = false;
            self.speaker = (self.section == Section::Failures).then(|| name.into());
        } else if let Some(name) = mimic_header(line).and_then(|name| self.mimic_speaker(name)) {
            self.keep_output(out);
            (self.listing, self.returned, self.speaker) = (false, true, Some(name));
        } else if self.listing
            && let Some(name) = line.strip_prefix("    ")
        {
            let failed = self.failed_kinds(name).cloned().collect::<Vec<_>>();
            let is_plain = self.tests.get(name).is_some_and(Test::may_have_failed);
            self.list.extend((is_plain || failed.is_empty()).then(|| name.into()));
            self.list.extend(failed);
            out.expect(name);
        } else {
            self.listing &= line.is_empty() && !self.list.is_empty();
            if self.speaker.is_some() {
                self.output.push_line(line);
            }
        }
    }

    /// The tests with a kind that the bare `name` of a failure can mean.
    fn failed_kinds(&self, name: &str) -> impl Iterator<Item = &Arc<str>> {
        let named = self.kinds.get(name).into_iter().flatten();
        named.filter(|name| self.tests[*name].may_have_failed())
    }

    /// The failed test whose error follows `---- name ----`. Under libtest, a test printed that line.
    fn mimic_speaker(&self, name: &str) -> Option<Arc<str>> {
        let in_libtest_report = self.speaker.is_some() && !self.returned;
        let plain = self.tests.get_key_value(name).filter(|(_, test)| test.may_have_failed());
        let mut meant = plain.map(|(name, _)| name).into_iter().chain(self.failed_kinds(name));
        let is_new =
            |name: &&Arc<str>| !self.tests[*name].reported && self.speaker.as_ref() != Some(name);
        meant.find(is_new).filter(|_| !in_libtest_report).cloned()
    }

    fn heading(&mut self, line: &str) -> bool {
        self.section = match line {
            "failures:" | "failures (time limit exceeded):" => Section::Failures,
            "successes:" if self.section != Section::Failures => Section::Successes,
            _ => return false,
        };
        self.list.clear();
        self.listing = true;
        true
    }

    fn index_of(&mut self, name: &str, out: &Collector) -> usize {
        out.expect(name);
        let entry = self.tests.entry(name.into());
        let index = entry.index();
        entry.or_default();
        index
    }

    pub fn keep_output(&mut self, out: &mut Collector) {
        let Some(name) = self.speaker.take() else { return };
        let text = self.output.text();
        let reported = self.section == Section::Failures;
        if std::mem::take(&mut self.returned) {
            let returned = out.hold(rust::failure(FailureKind::Assertion, &text, text.trim()));
            // Its report repeats a panic's message, and lacks the place.
            let is_it = |panic: &&Failure| {
                let message = returned.message.strip_prefix("test panicked: ");
                message.is_some_and(|message| message.starts_with(&panic.message))
            };
            let mut failure = self.panics.iter().rfind(is_it).unwrap_or(&returned).clone();
            failure.counterexample |= returned.counterexample;
            let test = self.tests.entry(name).or_default();
            (test.failure, test.reported) = (Some(Box::new(failure)), true);
        } else if reported || text.contains("panicked at") || text.contains("Error: ") {
            // A doctest that does not compile has no panic, but the compiler's error.
            let lines = || text.lines().filter(|line| !line.trim().is_empty());
            let explains = |line: &&str| line.starts_with("error");
            let fallback =
                lines().find(explains).or_else(|| lines().next_back()).unwrap_or_default();
            let failure = out.hold(rust::failure(FailureKind::Assertion, &text, fallback));
            if failure.location.is_some() {
                self.panics.drain(..self.panics.len().saturating_sub(KEPT_PANICS));
                self.panics.push_back(failure.clone());
            }
            self.tests.entry(name).or_default().failure = Some(Box::new(failure));
        }
        self.output.clear();
    }

    /// A summary that a test printed rarely fits both the count and the list.
    pub fn ends_with(&self, summary: Totals) -> bool {
        let listed = if self.section == Section::Failures { self.list.len() as u64 } else { 0 };
        let marked = || {
            self.tests.values().filter(|test| test.outcome == Some(Outcome::Fail)).count() as u64
        };
        summary.sum() == self.count
            && match (summary.failed, listed) {
                (0, _) => listed == 0 && (self.section != Section::Failures || marked() == 0),
                (failed, 0) => failed == marked(),
                _ => true,
            }
    }

    pub fn finish(mut self, out: &mut Collector) {
        match self.summary {
            Some(summary) => self.settle(summary),
            None => self.settle_crash(out),
        }
        self.binary.enter(out);
        let mut named = Totals::default();
        for (name, test) in self.tests {
            let Some(outcome) = test.outcome else { continue };
            named.count(outcome);
            let attempt = attempt(outcome, test.duration, || *test.failure.unwrap_or_default());
            out.add(self.binary.test(name, attempt), Repeat::Namesake);
        }
        out.reconcile("libtest", named, self.summary.unwrap_or_default());
        self.later.into_iter().for_each(|block| block.finish(out));
    }

    /// Trusts the list of failures and the summary over result lines, which a test can forge.
    fn settle(&mut self, summary: Totals) {
        let listed = self.section == Section::Failures && !self.list.is_empty();
        for test in self.tests.values_mut() {
            test.outcome = match test.outcome {
                Some(Outcome::Fail) if summary.failed == 0 || listed => None,
                None if test.started => Some(Outcome::Pass),
                outcome => outcome,
            };
        }
        if listed {
            for name in self.list.drain(..) {
                self.tests.entry(name).or_default().outcome = Some(Outcome::Fail);
            }
        }
        // trybuild prints a result line for each file. If there are still too many passes without
        // those, there is no telling which are real, and they stay a count.
        for forged in [|name: &str| name.ends_with(".rs"), |_: &str| true] {
            let passed = |test: &Test| test.outcome == Some(Outcome::Pass);
            if self.tests.values().filter(|test| passed(test)).count() as u64 > summary.passed {
                self.tests.retain(|name, test| !(passed(test) && forged(name)));
            }
        }
    }

    fn settle_crash(&mut self, out: &mut Collector) {
        let binary =
            if self.binary.suite.is_empty() { "a test binary" } else { &self.binary.suite };
        out.incomplete(match &self.death {
            Some(how) => format!("{binary} died before its tests had finished ({how})"),
            None => format!("{binary} has no summary: it crashed, or the output is cut off"),
        });
        if let Some(index) = self.running {
            let test = &mut self.tests[index];
            let output = test.failure.take().map(|failure| failure.output).unwrap_or_default();
            let how = self.death.as_deref().unwrap_or(trace::CRASHED);
            test.failure = Some(Box::new(rust::failure(FailureKind::Crash, &output, how)));
            test.outcome = Some(Outcome::Fail);
        }
    }
}
