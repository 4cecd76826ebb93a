//! The judge alone, with the world's rates in place of a runner.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use cargo_flaky::judge::checks::{Answer, Change, CheckInputs, Fresh, Scope, Step, Turn};
use cargo_flaky::judge::{Facts, Judge, Trust};
use cargo_flaky::model::{
    Attempt, Code, Edit, Failure, FailureKind, Fingerprint, History, Pins, Results, Run, RunInfo,
    RunKind, TestId, TestResult,
};

use super::world::{Day, Fault, Test, Trouble};
use super::{Contender, Mode, Said};

const TEST_TIME: Duration = Duration::from_millis(50);
/// What a start of the runner adds.
const START: Duration = Duration::from_millis(25);
const VET_TIME: Duration = Duration::from_secs(30);

pub struct Alone {
    mode: Mode,
    history: History,
    pins: Pins,
    /// The tests of each commit.
    commits: BTreeMap<u64, Rc<Vec<Test>>>,
}

/// Makes the runs of one day after its main pass.
struct Machine<'a> {
    day: &'a Day,
    random: fastrand::Rng,
    executions: u64,
}

fn id(test: &Test) -> TestId {
    TestId::new("world", &*test.name)
}

/// A test's place, which a rename does not change.
fn number(test: &TestId) -> usize {
    test.name[1..].trim_end_matches('r').parse().unwrap()
}

fn attempt(failure: Option<&str>) -> Attempt {
    match failure {
        Some(message) => {
            Attempt::fail(Failure::new(FailureKind::Assertion, message, None, ""), Some(TEST_TIME))
        }
        None => Attempt::pass(Some(TEST_TIME)),
    }
}

impl Machine<'_> {
    /// One run of each of `wanted` that `tests` has. `fault` is the one that this run brings out.
    fn run(&mut self, tests: &[Test], wanted: &[TestId], fault: Fault) -> Vec<TestResult> {
        let numbers: Vec<_> = wanted.iter().map(number).filter(|at| *at < tests.len()).collect();
        self.executions += numbers.len() as u64;
        let mut result = |at: usize| {
            let (rate, message) = self.day.behaviour(at, &tests[at]);
            let is_brought_out = match tests[at].fault {
                Fault::None => false,
                Fault::Leftover => fault == Fault::Leftover,
                Fault::Collision => {
                    fault != Fault::None
                        && tests[at - 1].fault == Fault::Collision
                        && numbers.contains(&(at - 1))
                }
            };
            let fails = is_brought_out || self.random.f64() < rate;
            TestResult::new(id(&tests[at]), attempt(fails.then_some(message)))
        };
        numbers.iter().map(|at| result(*at)).collect()
    }

    /// The result of `test` in one run of `company`.
    fn run_for(&mut self, tests: &[Test], test: &TestId, company: &[TestId]) -> Box<TestResult> {
        let results = self.run(tests, company, Fault::Collision);
        Box::new(results.into_iter().find(|it| number(&it.id) == number(test)).unwrap())
    }
}

/// The tests of a commit beside those of its parent.
struct Diff<'a>(&'a [Test], Option<&'a [Test]>);

impl Change for Diff<'_> {
    fn edit(&self, test: &TestId) -> Edit {
        let Self(now, Some(before)) = self else { return Edit::None };
        match before.get(number(test)) {
            None => Edit::Added,
            Some(old) if old.name == now[number(test)].name => Edit::None,
            Some(old) => Edit::Renamed { from: old.name.clone(), changed: false },
        }
    }

    fn would_show(&self, _: &TestId) -> bool {
        true
    }

    fn has_suite(&self, _: &str) -> bool {
        true
    }
}

impl Alone {
    pub fn new(mode: Mode) -> Self {
        Self { mode, history: History::default(), pins: Pins::default(), commits: BTreeMap::new() }
    }

    fn judge(&self) -> Judge<'_> {
        Judge {
            history: &self.history,
            pins: &self.pins,
            auto_quarantine: true,
            default_branch: None,
        }
    }

    fn main_pass(&self, day: &Day) -> Results {
        let tests = day.tests.iter().map(|test| TestResult::new(id(test), attempt(None)));
        let mut results = Results { tests: tests.collect(), ..Results::default() };
        for draw in &day.failing {
            let test = &mut results.tests[draw.test];
            test.attempts[0] = attempt(Some(&draw.message));
            if self.mode == Mode::Run
                && Alone::judge(self).test_status(&test.id).quarantine.is_some()
            {
                test.attempts.push(attempt((draw.in_place & 1 == 1).then_some(&draw.message)));
            }
        }
        if day.trouble == Some(Trouble::Crash) {
            results.tests.truncate(day.tests.len() / 2);
            results.incomplete = Some("the runner died".into());
        }
        results
    }

    /// The answer to `step`. A pull request is compared with its parent.
    fn answer(
        &self,
        step: &Step,
        machine: &mut Machine,
        scope: Scope,
        builds: &mut bool,
    ) -> Answer {
        let day = machine.day;
        match step {
            Step::Alone(tests) => Answer::Ran(machine.run(&day.tests, tests, Fault::None)),
            Step::Together(tests) => Answer::Ran(machine.run(&day.tests, tests, Fault::Collision)),
            Step::Fresh { test, company, may_move } => {
                let is_left = day.tests.iter().any(|test| test.fault == Fault::Leftover);
                let tried = is_left && *may_move;
                *builds |= tried && self.mode == Mode::Run;
                Answer::Fresh(tried.then(|| Fresh {
                    first: machine.run(&day.tests, company, Fault::Leftover),
                    second: machine.run(&day.tests, std::slice::from_ref(test), Fault::None),
                    left_behind: "app.db".into(),
                }))
            }
            Step::Turn { test, company, sound_at, .. } => {
                let sound_at = sound_at.as_ref().filter(|_| scope != Scope::PullRequest);
                let commit = sound_at.map_or(day.commit - 1, |commit| commit.parse().unwrap());
                let base = self.commits.get(&commit).filter(|_| self.mode == Mode::Run);
                *builds |= base.is_some();
                Answer::Turn(match base {
                    None => Turn::NoBase("there is none".into()),
                    Some(base) if number(test) >= base.len() => Turn::NotAtBase,
                    Some(base) => Turn::Ran {
                        commit: commit.to_string(),
                        change: machine.run_for(&day.tests, test, company),
                        base: machine.run_for(base, test, company),
                    },
                })
            }
        }
    }

    fn run(&self, day: &Day, scope: Scope) -> (Said, Run) {
        let judge = Alone::judge(self);
        let info = RunInfo {
            id: Fingerprint(self.history.total_runs()),
            time: jiff::Timestamp::from_second(self.history.total_runs() as i64).unwrap(),
            kind: if self.mode.retries() { RunKind::Run } else { RunKind::Gate },
            branch: None,
            url: None,
            code: Code {
                commit: Some(day.commit.to_string()),
                files: Some(Fingerprint(day.code)),
                ..Code::default()
            },
            sources: Vec::new(),
            renames: Vec::new(),
            incomplete: false,
            ok: true,
        };
        let mut results = self.main_pass(day);
        let executions = results.tests.iter().map(|test| test.attempts.len() as u64 - 1).sum();
        let random = fastrand::Rng::with_seed(day.seed ^ scope as u64);
        let mut machine = Machine { day, random, executions };
        let (mut facts, mut built) = (Facts::default(), false);
        // The world has no files, so no excuse ends because the change edits one.
        facts.trust = (self.mode == Mode::TrustingGate).then(Trust::default);
        if self.mode.retries() {
            let mut retries = judge.retries(&results, &info, TEST_TIME * day.tests.len() as u32);
            while let Some(tests) = retries.next() {
                let again = machine.run(&day.tests, &tests, Fault::None);
                retries.learn(&tests, &again, START + TEST_TIME * tests.len() as u32, &mut results);
            }
            facts.retried = retries.conclude();

            // Each test runs beside the one before it.
            let company_of = |test: &TestId, _| {
                let both =
                    number(test).checked_sub(1).map(|before| &day.tests[before..=number(test)]);
                both.unwrap_or_default().iter().map(id).collect()
            };
            let parent = self.commits.get(&(day.commit - 1)).map(|tests| &tests[..]);
            let change = Diff(&day.tests, parent);
            let inputs =
                CheckInputs { scope, time: VET_TIME, change: &change, company_of: &company_of };
            let mut checks = judge.checks(&results, &info, &facts, &inputs);
            while let Some(step) = checks.next_step() {
                let before = machine.executions;
                let answer = self.answer(&step, &mut machine, scope, &mut built);
                // Two tests run at a time, but not those that are run alone.
                let lanes = if matches!(step, Step::Alone(_)) { 1 } else { 2 };
                let rounds = (machine.executions - before).div_ceil(lanes) as u32;
                let took = START * answer.runs() as u32 + TEST_TIME * rounds;
                checks.learn(&step, answer, took);
            }
            facts.checked = checks.conclude();
        }
        let (judgement, run) = judge.judge(results, info, &facts);
        let blamed = facts.checked.values().any(|checked| checked.blocks());
        (Said { green: judgement.ok(), blamed, built, extra: machine.executions }, run)
    }
}

impl Contender for Alone {
    fn judge_as_pull_request(&mut self, day: &Day) -> Option<Said> {
        (self.mode == Mode::Run).then(|| self.run(day, Scope::PullRequest).0)
    }

    fn judge(&mut self, day: &Day) -> Said {
        let (said, run) =
            self.run(day, if self.mode == Mode::Run { Scope::Flaked } else { Scope::Suspicious });
        self.history.push(run);
        self.commits.insert(day.commit, Rc::clone(&day.tests));
        said
    }

    fn quarantined(&self) -> Vec<String> {
        self.judge().quarantined().iter().map(|test| test.name.to_string()).collect()
    }
}
