//! What comes after the retries. A pass shows that a failure is intermittent, and no more. So each
//! test that flaked is checked for a retry that had it easier, and is vetted.

mod contrast;
mod past;
mod subject;
mod turns;
mod vetting;

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

pub use super::facts::{Checked, Vetted};
pub use past::Change;

use self::contrast::Contrast;
use self::past::{Candidate, Chooser, Past};
use self::subject::{Need, Subject};
use self::vetting::{Base, Repeats, Setting, Start, Vetting};
use super::failed_test::FailedTest;
use super::invalid_pass::Streak;
use super::{Facts, Judge, pinned_in};
use crate::model::{Outcome, Results, RunInfo, Signature, TestId, TestResult};

/// Comparing with the base may take this many times as long as repeating.
const COMPARING_TIME: u32 = 4;
/// Of an outage, this many tests stand for each signature, and this many for all of it.
const OF_ONE_SIGNATURE: usize = 2;
const OF_AN_OUTAGE: usize = 10;
/// A test that has flaked this often, and whose first attempts fail as often as this makes likely,
/// is not worth a copy of the project, and a build, to look for what it left behind.
const FREQUENT_FLAKES: u64 = 3;
const FREQUENT_CHANCE: f64 = 0.1;
/// The first run of a test's company goes this far back in the main pass: further for a failure that
/// the test is not known for.
const REACH: Duration = Duration::from_millis(1_500);
const USUAL_REACH: Duration = Duration::from_millis(300);
/// So many fresh starts must pass before such a failure is taken not to need one.
const FRESH_PASSES: u64 = 3;
/// About what it costs to start a runner.
const START: Duration = Duration::from_millis(25);

/// Which tests are vetted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    None,
    /// Those that flaked, if they have a record or have failed a retry too.
    Suspicious,
    /// Those that flaked.
    Flaked,
    /// Also new tests, and flaky tests that were edited.
    PullRequest,
}

pub struct CheckInputs<'a> {
    pub scope: Scope,
    /// The most time to spend on repeats.
    pub time: Duration,
    pub change: &'a dyn Change,
    /// The tests that ran beside a test in the main pass, itself included, and earlier ones that took about
    /// the given time. It is empty where running those is the same as running the test alone.
    pub company_of: &'a dyn Fn(&TestId, Duration) -> Vec<TestId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Run each of these once, with nothing beside it.
    Alone(Vec<TestId>),
    /// Run these as the main pass did.
    Together(Vec<TestId>),
    /// Run `company` without the files that this run has left behind, and if that fails, `test`
    /// alone with them. `may_move`: in a copy of the project, if it takes that.
    Fresh { test: TestId, company: Vec<TestId>, may_move: bool },
    /// Run `company` once with the change and once at the base, for the results of `test`.
    Turn { test: TestId, company: Vec<TestId>, base_first: bool, sound_at: Option<String> },
}

/// What a [`Step`] gave.
pub enum Answer {
    Ran(Vec<TestResult>),
    /// `None` if nothing was left behind, or there is no way to do without it.
    Fresh(Option<Fresh>),
    Turn(Turn),
}

impl Answer {
    /// How many runs it took.
    pub fn runs(&self) -> u64 {
        match self {
            Self::Fresh(Some(fresh)) => 1 + u64::from(!fresh.second.is_empty()),
            Self::Turn(Turn::Ran { .. }) => 2,
            Self::Ran(_) => 1,
            Self::Fresh(None) | Self::Turn(_) => 0,
        }
    }
}

pub struct Fresh {
    pub first: Vec<TestResult>,
    pub second: Vec<TestResult>,
    /// One of the files.
    pub left_behind: String,
}

pub enum Turn {
    Ran {
        commit: String,
        change: Box<TestResult>,
        base: Box<TestResult>,
    },
    NotAtBase,
    /// Why not.
    NoBase(String),
}

/// Which of the two time limits have passed.
#[derive(Clone, Copy, Debug, Default)]
struct Lateness {
    for_repeating: bool,
    for_comparing: bool,
}

/// The checks of one run. Ask for the [`next_step`](Self::next_step), do it, and tell what came of it.
pub struct Checks {
    /// Those still open. The ones that flaked come first.
    subjects: Vec<Subject>,
    checked: HashMap<TestId, Checked>,
    /// The tests that have passed in this run.
    passed: HashSet<TestId>,
    /// Those that have only failed in it.
    failed: HashSet<TestId>,
    time: Duration,
    spent: Duration,
    /// Decides who goes first in a turn, so that no rhythm of the test's favours either.
    order: fastrand::Rng,
}

impl Judge<'_> {
    /// `facts` are those known so far. A run that is red by them gets only the cheapest check.
    pub fn checks(
        &self,
        results: &Results,
        run: &RunInfo,
        facts: &Facts,
        inputs: &CheckInputs,
    ) -> Checks {
        let failed = results.tests.iter().filter(|test| test.has(Outcome::Fail));
        let failed_tests = self.failed_tests(failed.cloned().collect(), run, results.count_ran());
        let is_red = results.incomplete.is_some()
            || !results.unrun.is_empty()
            || failed_tests.iter().any(|failed_test| self.rule(failed_test, facts).blocking);
        let scope = if is_red { Scope::None } else { inputs.scope };
        let chooser = Chooser::new(*self, results, run, inputs.change);

        let is_open = |failed_test: &&FailedTest| {
            failed_test.result.has(Outcome::Pass)
                && !failed_test.result.ambiguous
                && !pinned_in(&failed_test.test_status)
                && failed_test.invalid_pass(facts).is_none()
        };
        let flaked = sampling_outages(failed_tests.iter().filter(is_open));
        let mut subjects: Vec<_> = flaked
            .map(|failed_test| flaked_subject(failed_test, &chooser, scope, is_red, inputs))
            .collect();
        if matches!(scope, Scope::Flaked | Scope::PullRequest) {
            let plain = results.tests.iter().filter(|test| {
                test.has(Outcome::Pass) && !test.has(Outcome::Fail) && !test.ambiguous
            });
            for result in plain.filter(|test| self.pins.get(&test.id).is_none()) {
                let candidate = chooser.passed(&result.id, scope == Scope::PullRequest);
                subjects
                    .extend(candidate.map(|it| passed_subject(result, it, results, inputs.time)));
            }
        }
        let passed =
            results.tests.iter().filter(|test| !subjects.is_empty() && test.has(Outcome::Pass));
        let mut checks = Checks {
            passed: passed.map(|test| test.id.clone()).collect(),
            failed: results
                .tests
                .iter()
                .filter(|it| it.only_failed())
                .map(|it| it.id.clone())
                .collect(),
            subjects,
            checked: HashMap::default(),
            time: inputs.time,
            spent: Duration::ZERO,
            order: fastrand::Rng::with_seed(0),
        };
        checks.close_finished();
        checks
    }
}

/// All that are in no outage, and a few of those that are.
fn sampling_outages<'a>(
    failed_tests: impl Iterator<Item = &'a FailedTest<'a>>,
) -> impl Iterator<Item = &'a FailedTest<'a>> {
    let (mut taken, mut total) = (HashMap::<&Signature, usize>::default(), 0);
    failed_tests.filter(move |failed_test| {
        let alike = taken.entry(&failed_test.signature).or_default();
        let stands = failed_test.outage && *alike < OF_ONE_SIGNATURE && total < OF_AN_OUTAGE;
        *alike += usize::from(stands);
        total += usize::from(stands);
        stands || !failed_test.outage
    })
}

fn flaked_subject(
    failed_test: &FailedTest,
    chooser: &Chooser,
    scope: Scope,
    is_red: bool,
    inputs: &CheckInputs,
) -> Subject {
    let result = &failed_test.result;
    let mut known = failed_test.test_status.record.failures.iter();
    let flaky_runs =
        known.find(|it| it.signature == failed_test.signature).map_or(0, |it| it.flaky_runs);
    let reach = if flaky_runs > 0 { USUAL_REACH } else { REACH };
    let [company, closest] =
        [reach, Duration::ZERO].map(|reach| (inputs.company_of)(&result.id, reach));
    let retries = &result.attempts[1..];
    let repeats = Repeats {
        alone: retries.iter().map(|attempt| attempt.outcome).collect(),
        // An outage hits a sound new test like any other.
        intermittent: !failed_test.outage,
        spent: retries.iter().map(|attempt| attempt.duration.unwrap_or_default() + START).sum(),
        cost_alone: cost(result),
        ..Repeats::default()
    };
    let is_vetted = |candidate: &Candidate| match scope {
        Scope::None => false,
        Scope::Suspicious => {
            repeats.alone.failures > 0 || matches!(candidate.past, Past::Recorded { .. })
        }
        Scope::Flaked | Scope::PullRequest => true,
    };
    let candidate = chooser.flaked(result).filter(is_vetted);
    let is_frequent = flaky_runs >= FREQUENT_FLAKES
        && Streak::ending_in(result, &failed_test.past_results).chance() >= FREQUENT_CHANCE;
    Subject {
        test: result.id.clone(),
        first: result.failure().cloned(),
        collision: (!company.is_empty()).then(Contrast::default),
        closest: (closest.len() < company.len()).then_some(closest),
        troubled: company.iter().filter(|test| chooser.is_troubled(test)).cloned().collect(),
        company,
        fresh: (!is_red).then(Contrast::default),
        fresh_passes: if flaky_runs == 0 && candidate.is_some() { FRESH_PASSES } else { 1 },
        may_move: !is_frequent,
        sound_at: candidate.as_ref().and_then(|candidate| candidate.sound_at.clone()),
        vetting: candidate.map(|it| vetting(&it, repeats)),
        ..Subject::default()
    }
}

/// Its company is the rest of its suite, if a few runs of that fit in `time`.
fn passed_subject(
    result: &TestResult,
    candidate: Candidate,
    results: &Results,
    time: Duration,
) -> Subject {
    let suite = results.tests.iter().filter(|it| it.id.suite == result.id.suite);
    let suite: Vec<_> = suite.filter(|it| it.has(Outcome::Pass) && !it.id.is_doctest()).collect();
    let durations = suite.iter().filter_map(|it| it.attempts.last()?.duration);
    let cost_together = Some(durations.sum::<Duration>() / 2 + START)
        .filter(|cost| suite.len() > 1 && *cost < time / 3);
    let repeats = Repeats { cost_alone: cost(result), cost_together, ..Repeats::default() };
    Subject {
        test: result.id.clone(),
        company: suite.iter().map(|it| it.id.clone()).collect(),
        vetting: Some(vetting(&candidate, repeats)),
        sound_at: candidate.sound_at,
        may_move: true,
        ..Subject::default()
    }
}

fn vetting(&Candidate { past, has_passed, .. }: &Candidate, repeats: Repeats) -> Vetting {
    Vetting {
        past,
        has_passed,
        repeats,
        base: Base::Untried,
        worse_in: None,
        start: Start::Undecided,
    }
}

fn cost(result: &TestResult) -> Duration {
    result.attempts.last().and_then(|last| last.duration).unwrap_or_default() + START
}

impl Checks {
    /// The tests that are being vetted.
    pub fn vetting(&self) -> Vec<TestId> {
        let vetted = self.subjects.iter().filter(|subject| subject.vetting.is_some());
        vetted.map(|subject| subject.test.clone()).collect()
    }

    fn lateness(&self) -> Lateness {
        Lateness {
            for_repeating: self.spent >= self.time,
            for_comparing: self.spent >= self.time.saturating_mul(1 + COMPARING_TIME),
        }
    }

    /// The subject that has had the fewest runs is served first, so that each gets its share of
    /// the time. Those that flaked come before the others.
    pub fn next_step(&mut self) -> Option<Step> {
        let late = self.lateness();
        self.subjects.sort_by_key(|subject| (subject.first.is_none(), subject.runs()));
        let subject = self.subjects.first()?;
        let test = subject.test.clone();
        let company = |setting| match setting {
            Setting::Together if !subject.company.is_empty() => subject.company.clone(),
            _ => vec![subject.test.clone()],
        };
        Some(match subject.need(late) {
            Need::Nothing => unreachable!("a subject that needs nothing is closed"),
            Need::Alone(_) => Step::Alone(self.next_batch()),
            Need::Together => Step::Together(company(Setting::Together)),
            Need::Fresh => Step::Fresh {
                test,
                company: company(if subject.first.is_some() {
                    Setting::Together
                } else {
                    Setting::Alone
                }),
                may_move: subject.may_move,
            },
            Need::Turn(setting) => Step::Turn {
                test,
                company: company(setting),
                base_first: self.order.bool(),
                sound_at: subject.sound_at.clone(),
            },
        })
    }

    /// The tests that are wanted alone, as far as they fit in the time that is left.
    fn next_batch(&self) -> Vec<TestId> {
        let (mut batch, mut left) = (BTreeSet::new(), self.time.saturating_sub(self.spent));
        for subject in &self.subjects {
            let Need::Alone(tests) = subject.need(self.lateness()) else { continue };
            let is_alike = subject.first.is_some() == self.subjects[0].first.is_some();
            if batch.is_empty() || (is_alike && subject.cost_alone() <= left) {
                left = left.saturating_sub(subject.cost_alone());
                batch.extend(tests);
            }
        }
        Vec::from_iter(batch)
    }

    /// Takes what the latest step gave. `took` leaves out the time of any build.
    pub fn learn(&mut self, step: &Step, answer: Answer, took: Duration) {
        let late = self.lateness();
        let passed = |test: &TestId| self.passed.contains(test);
        match (step, answer) {
            (Step::Alone(tests) | Step::Together(tests), Answer::Ran(results)) => {
                let ran: HashSet<_> = tests.iter().collect();
                let has = |wanted: &[TestId]| wanted.iter().all(|test| ran.contains(test));
                for subject in &mut self.subjects {
                    match (step, subject.need(late)) {
                        (Step::Alone(_), Need::Alone(wanted)) if has(&wanted) => {
                            let share = took / tests.len() as u32;
                            subject.learn(Setting::Alone, &results, share, passed, late);
                        }
                        (Step::Together(_), Need::Together) if has(&subject.company) => {
                            let is_late_comer = |it: &&TestResult| {
                                it.only_failed() && !passed(&it.id) && !self.failed.contains(&it.id)
                            };
                            subject.learn_revealed(results.iter().filter(is_late_comer));
                            subject.learn(Setting::Together, &results, took, passed, late);
                        }
                        _ => {}
                    }
                }
            }
            (_, Answer::Fresh(fresh)) => self.subjects[0].learn_fresh(fresh, took),
            (_, Answer::Turn(turn)) => {
                if let Need::Turn(setting) = self.subjects[0].need(late) {
                    self.subjects[0].learn_turn(setting, turn, took);
                }
            }
            (_, Answer::Ran(_)) => unreachable!("each step has its own kind of answer"),
        }
        self.spent += took;
        self.close_finished();
    }

    /// Once one test blocks, the run is red, and the others are vetted no further.
    fn close_finished(&mut self) {
        let late = self.lateness();
        let is_finished = |subject: &mut Subject| subject.need(late) == Need::Nothing;
        let mut is_red = false;
        for subject in self.subjects.extract_if(.., is_finished) {
            let checked = subject.checked(late);
            is_red |= checked.blocks();
            self.checked.insert(subject.test, checked);
        }
        if is_red {
            self.subjects.iter_mut().for_each(|it| (it.vetting, it.fresh) = (None, None));
            self.close_finished();
        }
    }

    pub fn conclude(self) -> HashMap<TestId, Checked> {
        self.checked
    }
}
