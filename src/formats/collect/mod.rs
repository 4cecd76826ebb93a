//! Gathering the tests that readers find, and deciding what a repeated name means.

mod reading;

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::input::Input;
use super::limits::{ALL_NAMES_BYTES, ATTEMPTS, MENTIONS, NAME_BYTES, Stop};
use crate::model::{Attempt, Failure, Outcome, Results, TestId, TestResult, text};

pub use reading::Reading;

/// Past this much, failures keep their messages but not their output.
const OUTPUT_BYTES: usize = 8 << 20;
/// The most failed attempts that a bare count can stand for.
pub const IMPLIED_ATTEMPTS: u64 = 100;

/// What it means when an id comes again within one run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// The runner's ids are unique, so this is another attempt.
    Attempt,
    /// Probably a retry. But nothing retries a pass, so if more comes after one, all of them are
    /// data rows that share a name.
    Retry,
    /// Another test.
    Namesake,
}

/// Where and when a test was last seen. Small, as there is one for each test.
struct Seen {
    index: u32,
    occasion: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Occasion {
    run: u32,
    setting: u64,
}

pub struct Collector<'a> {
    pub results: Results,
    /// By the hash of the id, which spares cloning and rehashing it.
    seen: HashMap<u64, Seen>,
    now: Occasion,
    /// Those on which a test was seen, in order.
    occasions: Vec<Occasion>,
    /// The places of the tests in this run whose attempts are only taken for retries.
    guessed: HashSet<u32>,
    counted: Totals,
    last_suite: Arc<str>,
    attempts: usize,
    name_bytes: Cell<usize>,
    mentions: Cell<usize>,
    output_bytes: usize,
    failures: usize,
    stop: &'a Stop,
    several_jobs: Rc<Cell<bool>>,
}

impl<'a> Collector<'a> {
    pub fn new(input: &Input<'a>) -> Self {
        Self {
            results: Results::default(),
            seen: HashMap::default(),
            now: Occasion::default(),
            occasions: Vec::new(),
            guessed: HashSet::default(),
            counted: Totals::default(),
            last_suite: "".into(),
            attempts: 0,
            name_bytes: Cell::new(0),
            mentions: Cell::new(0),
            output_bytes: 0,
            failures: 0,
            stop: input.stop,
            several_jobs: input.several_jobs.clone(),
        }
    }

    /// The runner says that it worked in `folder`. The paths of the coming tests may start there.
    pub fn folder(&mut self, folder: &str) {
        let known = self.results.folders.last().map_or("", |(_, last)| last);
        if known != folder {
            self.results.folders.push((self.results.tests.len(), folder.to_owned()));
        }
    }

    /// The runner was started again: a test seen before is now being retried.
    pub fn next_run(&mut self) {
        self.now.run = self.now.run.wrapping_add(1);
        self.guessed = HashSet::default();
    }

    /// For a runner whose repeats in later runs are attempts too, unless they are other jobs'.
    pub fn maybe_next_job(&mut self) {
        if self.several_jobs.get() {
            self.next_run();
        }
    }

    /// Says what else tells the coming tests from others: a binary, an interpreter, a project.
    /// A pass in one setting never counts for a test in another.
    pub fn setting(&mut self, setting: impl Hash) {
        self.now.setting = self.seen.hasher().hash_one(setting);
    }

    /// Says that no earlier run can have held the tests of this one.
    pub fn setting_of_its_own(&mut self) {
        self.setting(("run", self.now.run));
    }

    /// An id that shares its suite with the one made before, where that is the same.
    pub fn id(&mut self, suite: &str, name: &str) -> TestId {
        if *self.last_suite != *suite {
            self.last_suite = suite.into();
        }
        TestId::new(self.last_suite.clone(), name)
    }

    pub fn attempt(&mut self, suite: &str, name: &str, attempt: Attempt, repeat: Repeat) {
        let id = self.id(suite, name);
        self.add(TestResult::new(id, attempt), repeat);
    }

    pub fn add(&mut self, test: TestResult, repeat: Repeat) {
        self.add_with(test, || repeat);
    }

    /// Asks what a repeat means only if there is one.
    pub fn add_with(&mut self, mut test: TestResult, repeat: impl FnOnce() -> Repeat) {
        if !self.admit(&mut test) {
            return;
        }
        let tests = &mut self.results.tests;
        if self.occasions.last() != Some(&self.now) {
            self.occasions.push(self.now);
        }
        let here = Seen { index: tests.len() as u32, occasion: self.occasions.len() as u32 - 1 };
        let seen = match self.seen.entry(self.seen.hasher().hash_one(&test.id)) {
            Entry::Occupied(entry) if tests[entry.get().index as usize].id == test.id => {
                entry.into_mut()
            }
            entry => {
                entry.insert_entry(here);
                return tests.push(test);
            }
        };
        let earlier = &mut tests[seen.index as usize];
        let (then, now) = (self.occasions[seen.occasion as usize], self.now);
        let repeat = repeat();
        let is_guess = repeat == Repeat::Retry && then == now;
        let is_row = is_guess && earlier.has(Outcome::Pass);
        let same_test = match repeat {
            _ if then.setting != now.setting || is_row => false,
            Repeat::Attempt if then.run == now.run => true,
            Repeat::Namesake if then.run == now.run => false,
            // Another job may be another platform.
            _ if self.several_jobs.get() => false,
            _ => {
                let passed = earlier.attempts.last().is_some_and(|a| a.outcome == Outcome::Pass);
                let fails = test.attempts.last().is_some_and(|a| a.outcome == Outcome::Fail);
                !(earlier.ambiguous || passed && fails)
            }
        };
        if same_test {
            earlier.attempts.extend(test.attempts);
            seen.occasion = here.occasion;
            self.guessed.extend(is_guess.then_some(seen.index));
            return;
        }
        (earlier.ambiguous, test.ambiguous) = (true, true);
        if is_row && self.guessed.remove(&seen.index) {
            let later: Vec<_> = earlier.attempts.drain(1..).collect();
            let first = earlier.clone();
            let row = |attempt| TestResult { attempts: [attempt].into(), ..first.clone() };
            tests.extend(later.into_iter().map(row));
        }
        *seen = Seen { index: tests.len() as u32, ..here };
        tests.push(test);
    }

    fn admit(&mut self, test: &mut TestResult) -> bool {
        self.attempts += test.attempts.len();
        if self.attempts > ATTEMPTS {
            self.too_many();
        }
        self.check_name(test.id.name.len().max(test.id.suite.len()), test.id.name.len());
        for attempt in &mut test.attempts {
            if let Some(failure) = &mut attempt.failure {
                self.failures += 1;
                **failure = self.hold(std::mem::take(failure));
            }
        }
        !self.stop.is_set()
    }

    /// Refuses the file if a name is too long, or if with `added` more bytes all names are.
    #[inline]
    fn check_name(&self, length: usize, added: usize) {
        self.name_bytes.update(|bytes| bytes + added);
        if length > NAME_BYTES {
            self.stop.refuse(&format!("a test's name is longer than {} KiB", NAME_BYTES >> 10));
        } else if self.name_bytes.get() > ALL_NAMES_BYTES {
            self.stop.refuse(&format!("its names take over {} MiB", ALL_NAMES_BYTES >> 20));
        }
    }

    fn too_many(&self) {
        self.stop.refuse(&format!("it holds more than {}", text::count(ATTEMPTS, "attempt")));
    }

    pub fn too_deep(&self) {
        self.stop.too_deep();
    }

    /// A reader holds back an entry with this name. The limits apply from now, not only once it is added.
    pub fn expect(&self, name: &str) {
        self.mentions.update(|mentions| mentions + 1);
        if self.mentions.get() > MENTIONS {
            self.too_many();
        }
        self.check_name(name.len(), name.len());
    }

    /// Whether a name that is held back may grow by `title`.
    pub fn expect_longer(&self, name: &str, title: &str) -> bool {
        self.check_name(name.len() + title.len(), title.len());
        !self.stop.is_set()
    }

    /// Drops a failure's output once too much is kept. Readers ask for those they hold back.
    pub fn hold(&mut self, mut failure: Failure) -> Failure {
        self.output_bytes += failure.output.len();
        if self.output_bytes > OUTPUT_BYTES {
            failure.output = String::new();
        }
        failure
    }

    /// How many failed attempts there have been.
    pub fn failures(&self) -> usize {
        self.failures
    }

    /// Keeps the first reason. It may quote the file, so it is cleaned like a failure's message.
    pub fn incomplete(&mut self, reason: impl AsRef<str>) {
        self.results.incomplete.get_or_insert_with(|| {
            let clean = Failure::new(Default::default(), reason.as_ref(), None, "").message;
            text::clip(&text::one_line(&clean), 300).into_owned()
        });
    }

    pub fn cut_off(&mut self, runner: &str) {
        self.incomplete(format!(
            "{runner}'s report stops early: the run was killed, or the file is cut off or damaged"
        ));
    }

    /// A test that was selected, and that the runner left without an outcome.
    pub fn unfinished(&mut self, runner: &str, test: TestId) {
        self.expect(&test.name);
        if self.results.incomplete.is_none() {
            self.incomplete(format!("{runner} stopped before it had finished {test}"));
        }
        self.results.unrun.push(test);
    }

    /// A package or a file failed where none of its tests did: in loading, a hook or `TestMain`.
    pub fn broken_suite(&mut self, suite: &str) {
        let named = if suite.is_empty() { "a suite" } else { suite };
        self.incomplete(format!("{named} failed outside its tests"));
        self.expect(suite);
        self.results.broken_suites.push(suite.into());
    }

    /// Squares the entries of a report that lists every test with its own total.
    pub fn check_total(&mut self, runner: &str, listed: u64, total: u64) {
        if total > listed {
            let counted = text::count(total, "test");
            self.incomplete(format!("{runner} counts {counted}, but lists {listed}"));
        }
    }

    pub fn unexplained_failure(&mut self) {
        self.incomplete("the runner says that the run failed, but none of its tests did");
    }

    /// For a runner that can be told to stop at its first failure, and leaves no trace of that.
    pub fn may_have_stopped(&mut self) {
        let last = self.results.tests.iter().rfind(|test| test.ran());
        self.results.may_fail_fast |= last.is_some_and(|test| !test.has(Outcome::Pass));
    }

    /// Squares the tests that a log named with the runner's own totals.
    pub fn reconcile(&mut self, runner: &str, named: Totals, summary: Totals) {
        if summary.failed > named.failed {
            let counted = text::count(summary.failed, "failure");
            self.incomplete(format!("{runner} counts {counted}, but names {}", named.failed));
        }
        self.counted.passed += summary.passed.max(named.passed);
        self.counted.failed += summary.failed.max(named.failed);
        self.counted.skipped += summary.skipped.max(named.skipped);
        let results = &mut self.results;
        let more = |sum: u64, all: u64, named| sum.saturating_add(all.saturating_sub(named));
        results.unnamed_passes = more(results.unnamed_passes, summary.passed, named.passed);
        results.unnamed_skips = more(results.unnamed_skips, summary.skipped, named.skipped);
    }
}

/// Tests by their last outcome, as runners count them.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Totals {
    pub fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Pass => &mut self.passed,
            Outcome::Fail => &mut self.failed,
            Outcome::Skip => &mut self.skipped,
        } += 1;
    }

    pub fn sum(self) -> u64 {
        self.passed + self.failed + self.skipped
    }
}

/// An attempt with this outcome. `failure` is asked only if it failed.
pub fn attempt(
    outcome: Outcome,
    duration: Option<Duration>,
    failure: impl FnOnce() -> Failure,
) -> Attempt {
    match outcome {
        Outcome::Pass => Attempt::pass(duration),
        Outcome::Fail => Attempt::fail(failure(), duration),
        Outcome::Skip => Attempt::skip(),
    }
}

/// A test that ended with `last` after `retries` failed attempts, of which `known` are described.
pub fn retried(
    id: TestId,
    retries: u64,
    known: impl IntoIterator<Item = Failure>,
    last: Attempt,
) -> TestResult {
    let mut test = TestResult::new(id, last);
    if retries > 0 {
        let failures = known.into_iter().chain(std::iter::repeat_with(Failure::default));
        let failures = failures.take(retries.min(IMPLIED_ATTEMPTS) as usize);
        test.attempts.insert_many(0, failures.map(|failure| Attempt::fail(failure, None)));
    }
    test
}
