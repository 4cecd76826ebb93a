//! What pytest prints. Only `-v` or `-rA` names the tests that pass.

mod line;

use std::collections::{BTreeSet, VecDeque};

use indexmap::IndexMap;

use super::{Report, Session, failed_to_collect};
use crate::formats::collect::{Collector, Totals};
use crate::formats::input::Excerpt;
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Failure, Outcome};

const START: &str = "test session starts";
const FAILED: Report = Report::Final(Outcome::Fail);

pub fn opens(text: &str) -> bool {
    let is_result = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| b".FEsxXR".contains(&byte))
            || line::node(text, |_| true).is_some_and(|(_, rest)| line::verdict(rest).is_some())
    };
    match line::title(text, '=') {
        Some(START | "FAILURES" | "ERRORS" | "short test summary info") => true,
        Some(_) => line::summary(text).is_some(),
        None if line::title(text, '!') == Some("KeyboardInterrupt") => true,
        None => line::without_progress(text).is_some_and(is_result),
    }
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(text) = log.line(run.summary.is_some()) {
        // After a crash, the next session starts in the middle of a line.
        let starts = text.ends_with("==") && text.contains(START);
        if starts && (run.summary.is_some() || run.section == Section::Results) && run.begun {
            std::mem::take(&mut run).finish(out);
            out.next_run();
        }
        run.line(text, starts, out);
    }
    run.finish(out);
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Results,
    Failures,
    ShortSummary,
    Other,
}

#[derive(Default)]
struct Run {
    begun: bool,
    session: Session,
    section: Section,
    /// Sessions within a test's captured output.
    nested: u32,
    /// The interpreter: tox runs the same tests under several.
    platform: String,
    root: String,
    selected: u64,
    /// xdist counts the tests after every plugin has chosen. pytest's own count can include those
    /// that a plugin leaves to other shards.
    selection_is_exact: bool,
    stopped: bool,
    /// Tests whose id was printed without a verdict. xdist has several at once.
    running: BTreeSet<String>,
    distributed: bool,
    /// A verdict at the end of the running test's output, which may be the test's own words.
    tentative: Option<Report>,
    /// The verdicts among the results, and those in the short summary.
    verdicts: [Totals; 2],
    /// The traceback being read, under its title.
    traceback: Option<(String, Excerpt)>,
    tracebacks: IndexMap<String, VecDeque<Failure>>,
    summary: Option<Totals>,
}

impl Run {
    fn line(&mut self, text: &str, starts: bool, out: &mut Collector) {
        self.nested += u32::from(starts && self.begun);
        self.begun = true;
        let summary = line::summary(text);
        if self.nested > 0 {
            self.nested -= u32::from(summary.is_some());
        } else if summary.is_some() && (text.starts_with('=') || self.platform.is_empty()) {
            self.end_traceback(out);
            self.summary = summary;
        } else if let Some(section) = line::title(text, '=').and_then(Self::section_of) {
            self.end_traceback(out);
            self.section = section;
        } else if let Some(reason) = line::title(text, '!') {
            self.stop(reason, out);
        } else if let Some(reason) =
            line::title(text, '=').and_then(|it| it.strip_prefix("xdist: "))
        {
            out.incomplete(format!("xdist gave up: {reason}"));
        } else if text.starts_with("INTERNALERROR>")
            || text.starts_with("FAIL Required test coverage")
        {
            out.incomplete(format!("pytest failed outside its tests: {text}"));
        } else {
            match self.section {
                Section::Results => self.result(text, out),
                Section::Failures => self.failure_line(text, out),
                Section::ShortSummary => self.short_summary(text, out),
                Section::Other => {}
            }
        }
    }

    /// A test may print a title too, so only pytest's own change the section.
    fn section_of(title: &str) -> Option<Section> {
        match title {
            "FAILURES" | "ERRORS" => Some(Section::Failures),
            "short test summary info" => Some(Section::ShortSummary),
            "PASSES"
            | "XPASSES"
            | "XFAILURES"
            | "RERUNS"
            | "tests coverage"
            | "rerun test summary info" => Some(Section::Other),
            _ => (title.starts_with("warnings summary") || title.starts_with("slowest "))
                .then_some(Section::Other),
        }
    }

    fn stop(&mut self, reason: &str, out: &mut Collector) {
        if reason.contains("stopping after") {
            self.stopped = true;
        } else if ["Interrupt", "Exit", "session-timeout"].iter().any(|word| reason.contains(word))
        {
            self.running.clear();
            out.incomplete(format!("pytest stopped: {reason}"));
        }
    }

    fn result(&mut self, whole: &str, out: &mut Collector) {
        let progress = line::without_progress(whole);
        let text = progress.unwrap_or(whole.trim_ascii_end());
        if let Some((report, node)) = from_worker(text) {
            self.distributed = true;
            self.running.remove(node);
            return self.report(node, report, out);
        }
        let awaits = !self.distributed && !self.running.is_empty();
        // While a verdict is awaited, a line is the test's own output unless pytest counted it.
        let printed = awaits && self.tentative.is_none() && progress.is_none();
        if let Some((node, rest)) =
            line::node(text, |rest| line::verdict(rest).is_some()).filter(|_| !printed)
        {
            if awaits {
                self.settle(self.tentative, out);
            }
            match line::verdict(rest) {
                Some(report) => self.report(node, report, out),
                None if rest.starts_with("SUB") => {}
                None => {
                    self.running.insert(node.to_owned());
                    out.expect(node);
                    self.tentative = line::glued_verdict(rest);
                }
            }
        } else if awaits {
            match line::verdict(text) {
                Some(report) => self.settle(Some(report), out),
                None if !text.contains("::") => {
                    self.tentative = line::glued_verdict(text).or(self.tentative)
                }
                None => {}
            }
        } else if let Some(platform) = text.strip_prefix("platform ") {
            platform.split(" -- ").take(2).for_each(|part| self.platform.push_str(part));
        } else if let Some(root) = text.strip_prefix("rootdir: ") {
            // Before pytest 7.3, the configuration file follows on the same line.
            root.split(", ").next().unwrap_or(root).clone_into(&mut self.root);
        } else if text.starts_with("scheduling tests via ") {
            self.distributed = true;
        } else if self.session.tests.is_empty()
            && let Some(selected) = line::selected(text)
        {
            (self.selected, self.selection_is_exact) = (selected, text.contains(" worker"));
        }
    }

    /// Ends the running test with this verdict.
    fn settle(&mut self, report: Option<Report>, out: &mut Collector) {
        self.tentative = None;
        if let Some((node, report)) = self.running.pop_first().zip(report) {
            self.report(&node, report, out);
        }
    }

    fn report(&mut self, node: &str, report: Report, out: &mut Collector) {
        if let Report::Final(outcome) = report {
            self.verdicts[0].count(outcome);
        }
        self.session.report(node, report, None, Failure::default(), out);
    }

    fn failure_line(&mut self, text: &str, out: &mut Collector) {
        if let Some(title) = line::title(text, '_') {
            self.end_traceback(out);
            if let Some(file) = title.strip_prefix("ERROR collecting ") {
                return failed_to_collect(file, out);
            }
            let title = title
                .trim_start_matches("ERROR at setup of ")
                .trim_start_matches("ERROR at teardown of ");
            let title = title.trim_start_matches("[doctest] ");
            // A subtest's title is its test's, a space and its parameters.
            let test = title
                .split_once(' ')
                .filter(|(test, _)| !test.contains('['))
                .map_or(title, |(test, _)| test);
            self.traceback = Some((test.to_owned(), Excerpt::default()));
        } else if let Some((_, traceback)) = &mut self.traceback {
            traceback.push_line(text);
        }
    }

    fn end_traceback(&mut self, out: &mut Collector) {
        if self.tentative.is_some() {
            self.settle(self.tentative, out);
        }
        if let Some((title, traceback)) = self.traceback.take() {
            let failure = out.hold(super::failure(&traceback.text(), ""));
            out.expect(&title);
            self.tracebacks.entry(title).or_default().push_back(failure);
        }
    }

    fn short_summary(&mut self, text: &str, out: &mut Collector) {
        let subtest = || Some((FAILED, text.strip_prefix("SUBFAIL")?.rsplit_once(") ")?.1));
        let Some((Report::Final(outcome), rest)) = line::leading_verdict(text).or_else(subtest)
        else {
            return;
        };
        let phases = ["at setup of ", "at call of ", "at teardown of "];
        let rest = phases.iter().find_map(|phase| rest.strip_prefix(phase)).unwrap_or(rest);
        match line::node(rest, |rest| rest.is_empty() || rest.starts_with("- ")) {
            Some((node, message)) => {
                self.verdicts[1].count(outcome);
                let message = message.trim_start_matches("- ");
                let failure = if outcome == Outcome::Fail {
                    super::failure("", message)
                } else {
                    Failure::default()
                };
                self.session.report(node, Report::Final(outcome), None, failure, out);
            }
            None if text.starts_with("ERROR ") => {
                failed_to_collect(rest.split(" - ").next().unwrap_or(rest), out)
            }
            None => {}
        }
    }

    fn finish(mut self, out: &mut Collector) {
        self.end_traceback(out);
        let [results, short] = self.verdicts;
        let mut named = Totals {
            passed: results.passed.max(short.passed),
            failed: results.failed.max(short.failed),
            skipped: results.skipped.max(short.skipped),
        };
        self.attach_tracebacks();
        match self.summary {
            Some(summary) => {
                // Without `-v` or a short summary, the titles are all that names the failures.
                let unnamed = summary.failed.saturating_sub(named.failed) as usize;
                let titled = self
                    .tracebacks
                    .iter()
                    .flat_map(|(title, all)| all.iter().map(move |one| (title, one)));
                for (title, failure) in titled.take(unnamed) {
                    self.session.report(title, FAILED, None, failure.clone(), out);
                    named.failed += 1;
                }
                out.reconcile("pytest", named, summary);
                if self.stopped && (self.selected == 0 || summary.sum() < self.selected) {
                    out.incomplete("pytest stopped at its limit of failures");
                } else if self.selection_is_exact && summary.sum() < self.selected {
                    let (ran, all) = (summary.sum(), self.selected);
                    out.incomplete(format!("pytest stopped after {ran} of its {all} tests"));
                }
            }
            None => {
                out.cut_off("pytest");
                self.running.iter().for_each(|node| {
                    _ = self.session.report(node, FAILED, None, trace::crash(), out)
                });
            }
        }
        out.setting((&self.platform, &self.root));
        out.folder(&self.root);
        self.session.finish(out);
    }

    /// A title is a test's name without its file, so namesakes get theirs by order.
    fn attach_tracebacks(&mut self) {
        let mut failed = IndexMap::<_, Vec<_>>::new();
        for (test, _) in self.session.tests.values_mut() {
            if let Some(failure) =
                test.attempts.last_mut().and_then(|last| last.failure.as_deref_mut())
            {
                let (name, parameters) =
                    test.id.name.split_at(test.id.name.find('[').unwrap_or(test.id.name.len()));
                failed.entry(name.replace("::", ".") + parameters).or_default().push(failure);
            }
        }
        for (title, failures) in failed {
            let Some(tracebacks) = self.tracebacks.get_mut(&title) else { continue };
            // One test has two if its teardown failed as well.
            let each = if failures.len() == 1 { tracebacks.len() } else { 1 };
            for failure in failures {
                if let Some(found) =
                    trace::together(tracebacks.drain(..each.min(tracebacks.len())).rev())
                {
                    *failure = found;
                }
            }
        }
    }
}

/// xdist's `[gw0] [ 40%] PASSED tests/test_cart.py::test_total`.
fn from_worker(text: &str) -> Option<(Report, &str)> {
    let (_, mut rest) = text.strip_prefix("[gw")?.split_once(' ')?;
    if rest.starts_with('[') {
        rest = scan::split(rest, "] ")?.1;
    }
    let (report, node) = line::leading_verdict(rest)?;
    Some((report, node.split(" <- ").next()?))
}
