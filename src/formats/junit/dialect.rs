//! What a `<testcase>` means, which depends on who wrote it.

use std::time::Duration;

use super::tally::Tally;
use super::writer::{Root, Writer};
use super::{Fault, Retried, TestCase};
use crate::formats::collect::{Collector, Repeat};
use crate::formats::input::xml::Tag;
use crate::formats::js::is_script;
use crate::formats::{go, pytest, rust, scan, trace};
use crate::model::{Attempt, Failure, FailureKind, Outcome, TestId, TestResult};

/// An open `<testsuite>`.
pub struct Suite {
    writer: Writer,
    pub tally: Tally,
    /// See [`Root::times_every_test`].
    times_every_test: bool,
    name: String,
    file: String,
    /// The names of this suite and those around it, and its host: Playwright's project.
    setting: String,
    /// Tests whose meaning depends on those after them.
    held: Vec<TestResult>,
}

impl Suite {
    pub fn new(tag: &Tag, writer: Writer, root: &Root, outer: Option<&Self>) -> Self {
        let name = tag.get("name").into_owned();
        let around = outer.map_or("", |outer| &outer.setting);
        // Under stress, nextest writes a suite for each iteration.
        let plain = name.split("@stress-").next().unwrap_or_default();
        let setting = format!("{around}\n{plain}\n{}", tag.get("hostname"));
        Self {
            writer,
            tally: Tally::of(tag, writer.counts_loosely()),
            times_every_test: writer == Writer::Vitest && root.times_every_test(tag),
            name,
            file: tag.get("file").into_owned(),
            setting,
            held: Vec::new(),
        }
    }

    pub fn enter(&self, out: &mut Collector) {
        out.setting(&self.setting);
    }

    /// Takes one of the suite's own `<property>` tags.
    pub fn property(&mut self, tag: &Tag, out: &mut Collector) {
        let name = tag.raw("name").unwrap_or_default();
        if name == b"go.version" {
            (self.writer, self.tally.loose) = (Writer::Go, true);
        } else if name.ends_with(b".skipAfterFailureCount") {
            out.results.may_fail_fast |= scan::number(&tag.get("value")).is_some_and(|n| n > 0);
        }
    }

    pub(super) fn add(&mut self, case: &TestCase, tag: &Tag, out: &mut Collector) {
        self.tally.count(case);
        if let Some(what) = self.not_a_test(case) {
            if case.failed() {
                out.broken_suite(what);
            }
            return;
        }
        // pytest names an entry only once its test has an outcome.
        if !case.named && case.class.is_empty() && case.faults.is_empty() {
            return out.incomplete("the runner stopped in the middle of a test");
        }
        if self.never_finished(case) {
            let id = self.id(case, out);
            return out.unfinished("the runner", id);
        }
        out.results.may_fail_fast |= self.may_have_stopped_at(case);
        if let Some(death) = case
            .faults
            .iter()
            .find_map(|fault| go::death(&fault.text))
            .filter(|_| self.writer == Writer::Go)
        {
            out.incomplete(format!("{} crashed: {death}", self.name));
        }
        let id = self.id(case, out);
        let mut test = TestResult::new(id, Attempt::pass(case.duration));
        if !case.faults.is_empty() && !case.todo {
            let output = tag.decode(&case.output.bytes()).into_owned();
            test.attempts = self.attempts(case, &output).into();
        } else if case.skipped {
            test.attempts[0] = Attempt::skip();
        }
        test.location = case.location.clone().map(Box::new);
        match self.writer {
            // A teardown that fails after a failed call gets a record of its own.
            Writer::Pytest
                if case
                    .faults
                    .iter()
                    .any(|fault| fault.message.starts_with("failed on teardown"))
                    && let Some(call) = self.held.last_mut().filter(|call| call.id == test.id)
                    && let Some((call, teardown)) =
                        call.attempts[0].failure.as_deref_mut().zip(test.failure()) =>
            {
                trace::join(call, teardown)
            }
            Writer::Pytest | Writer::Go => {
                for failure in test.attempts.iter_mut().filter_map(|a| a.failure.as_deref_mut()) {
                    *failure = out.hold(std::mem::take(failure));
                }
                self.held.push(test);
                out.expect(&case.name);
            }
            _ => out.add_with(test, || self.repeat(case)),
        }
    }

    /// Whether this is how the writer shows a test that a stop, a bail or a dead worker kept from
    /// finishing. JUnit has no word for that, so each writes a skip or even a pass.
    fn never_finished(&self, case: &TestCase) -> bool {
        let reason = case.skip_reason.as_str();
        match self.writer {
            _ if !case.faults.is_empty() => false,
            Writer::Playwright => case.skipped && !case.annotated_skip,
            Writer::Vitest => {
                self.times_every_test && !case.skipped && case.duration == Some(Duration::ZERO)
            }
            // CTest could not start it, unless the reason is the test's own wish.
            _ if case.not_run && case.class == case.name => {
                !(reason.is_empty() || reason == "Disabled" || reason.starts_with("SKIP_"))
            }
            // Surefire's `skipAfterFailureCount`, under TestNG.
            _ => reason.contains("[skipAfterFailureCount]"),
        }
    }

    /// Whether this failure may have kept other tests out of the report.
    fn may_have_stopped_at(&self, case: &TestCase) -> bool {
        case.failed()
            && match self.writer {
                // Their `--bail` leaves no trace.
                Writer::Jest | Writer::Vitest | Writer::Mocha => true,
                // What Surefire and Gradle call a class's own failure.
                _ => matches!(&*case.name, "" | "initializationError" | "classMethod"),
            }
    }

    /// Runners report what fails outside any test as a test case of their own making. This gives
    /// what it was that failed.
    fn not_a_test<'a>(&'a self, case: &'a TestCase) -> Option<&'a str> {
        if self.name.starts_with("@setup-script:") {
            return Some(&self.name);
        }
        let fault = case.faults.first()?;
        let whole_file = case.name == self.name && is_script(&case.name);
        let made_up = match self.writer {
            Writer::Pytest => matches!(&*fault.message, "collection failure" | "internal error"),
            Writer::Go => case.name == "TestMain" || case.name.starts_with('['),
            _ => {
                whole_file
                    || case.class == "Test suite failed to run"
                    || case.name.starts_with("Test execution failure: ")
                    || case.class.starts_with("Gradle Test Executor ")
            }
        };
        let by_suite = self.writer == Writer::Go || self.name.starts_with("Gradle Test Executor ");
        made_up.then_some(if by_suite { &self.name } else { &case.name })
    }

    fn id(&self, case: &TestCase, out: &mut Collector) -> TestId {
        let file = || case.location.as_ref().map_or(&self.file, |location| &location.file);
        let titled = self.writer.writes_titles() && case.name.ends_with(&case.class);
        match self.writer {
            Writer::Pytest if let Some((file, name)) = node_id(case) => out.id(&file, &name),
            _ if !case.class.is_empty() && !titled => out.id(&case.class, &case.name),
            _ => out.id(if file().is_empty() { &self.name } else { file() }, &case.name),
        }
    }

    /// Gradle and others repeat a test for each attempt, but titles and the display names of
    /// parameterised tests also repeat by chance. Only a class and a method make a name unique.
    /// Surefire and .NET never write a retry that way.
    fn repeat(&self, case: &TestCase) -> Repeat {
        let class = &case.class;
        let is_class =
            || !class.contains(' ') && !is_script(class) && class != "test" && *class != case.name;
        let is_method = || {
            let generated = case.name.starts_with('[') || case.name.starts_with("repetition ");
            // Kotlin's methods may have spaces, and JUnit 5 then adds their parameters.
            !generated
                && (!case.name.contains(' ') || class.contains('.') && case.name.ends_with(')'))
        };
        match self.writer {
            Writer::Nextest => Repeat::Attempt,
            _ if case.location.as_ref().is_some_and(|at| is_script(&at.file)) => Repeat::Namesake,
            Writer::Other if !class.is_empty() && is_class() && is_method() => Repeat::Retry,
            _ => Repeat::Namesake,
        }
    }

    fn attempts(&self, case: &TestCase, output: &str) -> Vec<Attempt> {
        let retried = |kind| {
            let faults = case.faults.iter().filter(move |fault| fault.retried == Some(kind));
            faults.map(|fault| {
                Attempt::fail(self.failure(case, fault, &fault.output), fault.duration)
            })
        };
        // nextest adds a "flaky failure" to a test that passed in the end, if told to fail those.
        let own = case.faults.iter().filter(|f| f.retried.is_none() && f.kind != "flaky failure");
        let failure = trace::together(own.map(|fault| self.failure(case, fault, output)));
        let mut attempts: Vec<_> = retried(Retried::Flaky).collect();
        let passed = failure.is_none() && !attempts.is_empty();
        attempts.extend(failure.map(|failure| Attempt::fail(failure, case.duration)));
        let before_reruns = attempts.len();
        attempts.extend(retried(Retried::Rerun));
        if passed && attempts.len() == before_reruns && !case.skipped {
            attempts.push(Attempt::pass(case.duration));
        } else if attempts.is_empty() {
            attempts.push(Attempt::fail(Failure::default(), case.duration));
        }
        attempts
    }

    fn failure(&self, case: &TestCase, fault: &Fault, output: &str) -> Failure {
        let Fault { message, kind, text, .. } = fault;
        let fallback = if message.is_empty() { kind } else { message };
        if self.writer == Writer::Nextest
            || text.contains("' panicked at ")
            || text.contains(") panicked at ")
        {
            let kind = match kind.as_str() {
                "test timeout" => FailureKind::Timeout,
                other if other.starts_with("test abort") => FailureKind::Crash,
                _ => FailureKind::Assertion,
            };
            // The text is a part of the output, which nextest can be told to leave out.
            let printed = if output.trim().is_empty() { text } else { output };
            return rust::failure(kind, printed, fallback);
        }
        let all = format!("{text}\n{output}");
        match self.writer {
            Writer::Pytest => return pytest::failure(&all, fallback),
            Writer::Go => return go::failure(&all),
            _ => {}
        }
        let vague =
            ["", "failed", "failure", "error", "test failure", "test failed", "assertion failed"];
        let says_nothing = vague.iter().any(|word| message.trim().eq_ignore_ascii_case(word))
            || message.ends_with(&case.name) && text.contains(" › ");
        let from_text = if says_nothing { trace::message(text) } else { String::new() };
        let message = if from_text.is_empty() { fallback } else { &from_text };
        trace::described(message, trace::location(text), &all)
    }

    /// The last record of a repeated test may be an attempt that failed.
    pub fn cut_off(&mut self) {
        if let (Writer::Pytest, [.., before, last]) = (self.writer, &mut self.held[..])
            && before.id == last.id
        {
            mark_retried(last);
        }
    }

    pub fn finish(mut self, out: &mut Collector) {
        if self.writer == Writer::Pytest {
            // An attempt that pytest retried is written like a pass. Only the last record tells.
            let mut later =
                foldhash::HashSet::with_capacity_and_hasher(self.held.len(), Default::default());
            let repeated: Vec<_> =
                self.held.iter().rev().map(|test| !later.insert(&test.id)).collect();
            let tests = self.held.iter_mut().rev().zip(repeated);
            tests.filter(|(_, repeated)| *repeated).for_each(|(test, _)| mark_retried(test));
        }
        if self.writer == Writer::Go {
            // Its writers sort the tests, so nothing shows whether `-failfast` stopped the package.
            out.results.may_fail_fast |= self.held.iter().any(|test| test.has(Outcome::Fail));
            drop_parents(&mut self.held);
        }
        let is_pytest = self.writer == Writer::Pytest && !self.held.is_empty();
        let first = out.results.tests.len();
        self.held.into_iter().for_each(|test| out.add(test, Repeat::Attempt));
        if is_pytest {
            pytest::check_for_stop(first, out);
        }
    }
}

fn mark_retried(test: &mut TestResult) {
    if let [only] = &mut test.attempts[..]
        && only.outcome == Outcome::Pass
    {
        *only = Attempt::fail(Failure::default(), only.duration);
    }
}

/// Go's writers list parents beside their subtests. One counts only if it failed and none of them did.
fn drop_parents(tests: &mut Vec<TestResult>) {
    // By name: whether it has subtests, whether one of them failed, and whether it failed itself.
    let mut known = foldhash::HashMap::<&str, [bool; 3]>::default();
    for test in tests.iter() {
        let failed = test.has(Outcome::Fail);
        known.entry(&test.id.name).or_default()[2] |= failed;
        for above in go::ancestors(&test.id.name) {
            let [parent, explained, _] = known.entry(above).or_default();
            (*parent, *explained) = (true, *explained || failed);
        }
    }
    let counts = |[parent, explained, failed]: [bool; 3]| !parent || failed && !explained;
    let kept: Vec<_> = tests.iter().map(|test| counts(known[&*test.id.name])).collect();
    let mut kept = kept.into_iter();
    tests.retain(|_| kept.next() == Some(true));
}

/// Undoes pytest's `tests.test_cart.TestCart`, to give the file and the rest of the node id.
fn node_id(case: &TestCase) -> Option<(String, String)> {
    let class = case.class.as_str();
    let stated = case.location.as_ref().and_then(|at| at.file.strip_suffix(".py"));
    let module = match stated.filter(|path| class.starts_with(&path.replace(['/', '\\'], "."))) {
        Some(path) => path.len(),
        None => {
            let classes = class.rsplit('.').take_while(|part| part.starts_with(char::is_uppercase));
            class.len().checked_sub(classes.map(|part| part.len() + 1).sum())?
        }
    };
    let (module, classes) =
        class.split_at_checked(module).filter(|(module, _)| !module.is_empty())?;
    let mut name = String::new();
    name.extend(classes.split('.').skip(1).flat_map(|class| [class, "::"]));
    Some((module.replace('.', "/") + ".py", name + &case.name))
}
