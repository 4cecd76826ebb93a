//! What a test was before the change, and so whether it is vetted.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};

use crate::judge::Judge;
use crate::model::{
    Edit, Failure, Mark, PastResult, Record, Results, RunInfo, RunKind, Tally, TestId, TestResult,
};

/// A record is made of at most this many of the latest runs.
const LATEST_RUNS: usize = 100;
/// From this many runs on, first attempts alone give a rate.
const RUNS_FOR_A_RATE: u64 = 20;
/// Fewer passes than this may be the luck of a change that made the test worse.
const TELLING_PASSES: usize = 3;
/// After a change was blamed, a test is sound again once it has passed this many runs.
const PASSES_AFTER_BLAME: usize = 20;

/// What the sources say of the change under test.
pub trait Change {
    fn edit(&self, test: &TestId) -> Edit;

    /// Whether the sources show `test` as a function and the base is known, so that
    /// [`Edit::None`] means that it was there before.
    fn would_show(&self, test: &TestId) -> bool;

    /// Whether the workspace still has this suite.
    fn has_suite(&self, suite: &str) -> bool;
}

/// The sources tell nothing.
impl Change for () {
    fn edit(&self, _: &TestId) -> Edit {
        Edit::None
    }

    fn would_show(&self, _: &TestId) -> bool {
        true
    }

    fn has_suite(&self, _: &str) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Past {
    /// The change adds it.
    New,
    /// History lacks it, and only a build of the base can tell whether that has it.
    Unlisted,
    /// It was there before, and history has no runs of it.
    Unrecorded,
    /// `usual`: it fails now as it is known to.
    Recorded { record: Tally, usual: bool },
}

/// A test to vet.
pub struct Candidate {
    pub past: Past,
    /// The last commit of the default branch at which it was sound.
    pub sound_at: Option<String>,
    /// It has passed on this code before, so only the base can blame the change.
    pub has_passed: bool,
}

/// Chooses the tests of one run that are vetted.
pub struct Chooser<'a> {
    judge: Judge<'a>,
    run: &'a RunInfo,
    change: &'a dyn Change,
    /// By function name: the tests that history has and that are no more.
    gone: LazyCell<Gone<'a>, Box<dyn FnOnce() -> Gone<'a> + 'a>>,
    troubled: HashSet<&'a TestId>,
    has_whole_run: bool,
}

type Gone<'a> = HashMap<&'a str, &'a TestId>;

impl<'a> Chooser<'a> {
    pub fn new(
        judge: Judge<'a>,
        results: &'a Results,
        run: &'a RunInfo,
        change: &'a dyn Change,
    ) -> Self {
        let gone = move || {
            let present: HashSet<_> = results.tests.iter().map(|test| &test.id).collect();
            let suites: HashSet<_> = present.iter().map(|test| &test.suite).collect();
            let gone = judge.history.names.iter().filter(|test| {
                !present.contains(test)
                    && (suites.contains(&test.suite) || !change.has_suite(&test.suite))
            });
            gone.map(|test| (test.function(), test)).collect()
        };
        let mut runs = judge.history.runs.iter().map(|run| &run.info);
        Self {
            judge,
            run,
            change,
            gone: LazyCell::new(Box::new(gone)),
            troubled: judge.history.troubled().into_iter().collect(),
            // Code that history has seen brought nothing, even if only some of its tests ran then.
            has_whole_run: runs.clone().any(|run| !run.incomplete && run.kind != RunKind::Repeat)
                && !runs.any(|earlier| earlier.ok && earlier.code.is_same(&run.code)),
        }
    }

    /// Whether history has seen it fail.
    pub fn is_troubled(&self, test: &TestId) -> bool {
        self.troubled.contains(test)
    }

    /// For a test that has failed and passed in this run.
    pub fn flaked(&self, result: &TestResult) -> Option<Candidate> {
        let (test, failure) = (&result.id, result.failure());
        if !self.has_passed_this_code(test) {
            return Some(self.candidate(test, failure));
        }
        let past_results = self.judge.history.past_results(test);
        let here: Vec<_> =
            past_results.iter().filter(|it| it.run.code.is_same(&self.run.code)).collect();
        let may_be_luck =
            here.len() < TELLING_PASSES && here.iter().all(|it| it.past_failure.is_none());
        let recorded = may_be_luck.then(|| self.recorded(test, failure))??;
        Some(Candidate { has_passed: true, ..recorded })
    }

    /// For a test that passed at once. In a pull request, new tests and edited flaky ones are
    /// vetted. Anywhere, running again must not get a change past the vetting that blocked it.
    pub fn passed(&self, test: &TestId, pull_request: bool) -> Option<Candidate> {
        let is_troubled = self.troubled.contains(test);
        let blamed_this_code = |it: &PastResult| it.blamed() && it.run.code.is_same(&self.run.code);
        if is_troubled && self.judge.history.past_results(test).iter().any(blamed_this_code) {
            return Some(self.candidate(test, None));
        }
        if !pull_request || (!is_troubled && self.judge.history.number_of(test).is_some()) {
            return None;
        }
        let edit = self.change.edit(test);
        let candidate = self.candidate(test, None);
        let is_vetted = match candidate.past {
            Past::New | Past::Unlisted => true,
            _ if matches!(edit, Edit::Renamed { changed: true, .. }) => true,
            Past::Recorded { record, .. } => edit == Edit::Changed && record.failures > 0,
            Past::Unrecorded => false,
        };
        (is_vetted && !self.has_passed_this_code(test)).then_some(candidate)
    }

    fn has_passed_this_code(&self, test: &TestId) -> bool {
        let past_results = self.judge.history.past_results(test);
        let here = || past_results.iter().filter(|it| it.run.code.is_same(&self.run.code));
        // A flake of a red run, or of a command that does not vet, has not been vetted.
        let is_clear = |it: &PastResult| {
            it.past_failure.is_none() || (it.passed() && it.run.ok && it.run.kind == RunKind::Run)
        };
        !self.judge.history.damaged
            && here().any(is_clear)
            && !here().any(PastResult::blamed)
            && self.last_sound(&past_results).blamed_from.is_none()
    }

    fn candidate(&self, test: &TestId, failure: Option<&Failure>) -> Candidate {
        if let Some(recorded) = self.recorded(test, failure) {
            return recorded;
        }
        let edit = self.change.edit(test);
        let former = match &edit {
            Edit::Renamed { from, .. } => self.gone.get(from.as_str()),
            Edit::Added => None,
            Edit::Changed | Edit::None => self.gone.get(test.function()),
        };
        former.and_then(|former| self.recorded(former, failure)).unwrap_or_else(|| {
            let is_unlisted = || {
                self.has_whole_run
                    && self.judge.history.number_of(test).is_none()
                    && !self.change.would_show(test)
            };
            let past = match edit {
                Edit::Added => Past::New,
                Edit::None if is_unlisted() => Past::Unlisted,
                _ => Past::Unrecorded,
            };
            Candidate { past, sound_at: None, has_passed: false }
        })
    }

    /// `None` if history has no run of `test` that tells how often it fails.
    fn recorded(&self, test: &TestId, failure: Option<&Failure>) -> Option<Candidate> {
        let mut past_results = self.judge.history.past_results(test);
        // The code in question must not vouch for itself.
        past_results
            .retain(|it| !self.judge.history.damaged && !it.run.code.is_same(&self.run.code));
        let LastSound { commit: sound_at, blamed_from } = self.last_sound(&past_results);
        // Runs on top of a blamed commit have its fault, whatever they were compared with.
        past_results.truncate(blamed_from.unwrap_or(past_results.len()));
        past_results.retain(|it| !it.blamed());
        let whole = self.judge.record_of(test, &past_results);
        let record = failure_rate(&whole, &past_results);
        let signature = failure.map(Failure::signature);
        let mut known = whole.failures.iter().filter(|known| known.excusable);
        let usual = known.any(|known| Some(&known.signature) == signature.as_ref());
        (record.runs() > 0).then_some(Candidate {
            past: Past::Recorded { record, usual },
            sound_at,
            has_passed: false,
        })
    }

    fn last_sound(&self, past_results: &[PastResult]) -> LastSound {
        let (mut sound, mut blamed_from, mut passes_owed) = (None, None, 0);
        let on_default = |(_, it): &(_, &PastResult)| self.judge.is_on_default_branch(it.run);
        let blamed: Vec<_> = past_results.iter().filter(|it| it.blamed()).collect();
        for (at, past_result) in past_results.iter().enumerate().filter(on_default) {
            // A pass on code that was blamed in another run was luck.
            if past_result.blamed()
                || blamed.iter().any(|it| it.run.code.is_same(&past_result.run.code))
            {
                blamed_from = blamed_from.filter(|_| passes_owed > 0).or(Some(at));
                passes_owed = PASSES_AFTER_BLAME;
            } else if past_result.past_failure.is_none() && passes_owed > 0 {
                passes_owed -= 1;
            } else if past_result.past_failure.is_none()
                && past_result.run.code.commit != self.run.code.commit
            {
                sound = past_result.run.code.commit.as_ref().or(sound);
            }
        }
        let blamed_from = blamed_from.filter(|_| passes_owed > 0 && sound.is_some());
        LastSound { commit: sound.cloned(), blamed_from }
    }
}

/// Where a test was last sound on the default branch.
struct LastSound {
    commit: Option<String>,
    /// The first of its runs since then that was blamed, unless it has been mended.
    blamed_from: Option<usize>,
}

/// How often the test has failed of late, in runs that did not find it broken.
fn failure_rate(record: &Record, past_results: &[PastResult]) -> Tally {
    let (mut firsts, mut all) = (Tally::default(), Tally::default());
    for (past_result, square) in past_results.iter().zip(&record.squares).rev().take(LATEST_RUNS) {
        let first = match square.mark {
            Mark::Passed => Tally { passes: 1, failures: 0 },
            Mark::Flaky if record.flaky => Tally { passes: 0, failures: 1 },
            _ => continue,
        };
        firsts = firsts + first;
        all = all + past_result.past_failure.and_then(|it| it.tally).unwrap_or(first);
    }
    // Repeats are mostly made alone, where a test may fail less often than in a main pass.
    if firsts.runs() >= RUNS_FOR_A_RATE && firsts.rate() > all.rate() { firsts } else { all }
}
