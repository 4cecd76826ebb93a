//! The judge alone, with the draws in place of a runner.

use std::time::Duration;

use cargo_flaky::judge::retry::Step;
use cargo_flaky::judge::{Facts, Judge};
use cargo_flaky::model::{
    Attempt, Code, Failure, FailureKind, Fingerprint, History, Outcome, Pins, Results, Run,
    RunInfo, RunKind, Tally, TestId, TestResult,
};

use super::world::{Day, Draw, Trouble};
use super::{Contender, Mode, Said};

const TEST_TIME: Duration = Duration::from_millis(50);

pub struct Alone {
    mode: Mode,
    history: History,
    pins: Pins,
}

impl Alone {
    pub fn new(mode: Mode) -> Self {
        Self { mode, history: History::default(), pins: Pins::default() }
    }

    fn judge(&self) -> Judge<'_> {
        Judge { history: &self.history, pins: &self.pins, auto_quarantine: true }
    }

    fn run(&self, day: &Day, vetted: bool) -> (Said, Run) {
        let judge = Alone::judge(self);
        let info = RunInfo {
            id: Fingerprint(self.history.total_runs()),
            time: jiff::Timestamp::from_second(self.history.total_runs() as i64).unwrap(),
            kind: if self.mode == Mode::Gate { RunKind::Gate } else { RunKind::Run },
            branch: None,
            url: None,
            code: Code { files: Some(Fingerprint(day.code)), ..Code::default() },
            sources: Vec::new(),
            incomplete: false,
            ok: true,
        };
        let mut results = Results::default();
        let passing = |name: &str| TestResult::new(TestId::new("world", name), Attempt::pass(None));
        results.tests = day.tests.iter().map(|test| passing(&test.name)).collect();
        for draw in &day.failing {
            let test = &mut results.tests[draw.test];
            test.attempts[0] = attempt(draw, 1, 0);
            if self.mode == Mode::Run && judge.standing(&test.id).quarantine.is_some() {
                test.attempts.push(attempt(draw, draw.in_place, 0));
            }
        }
        if day.trouble == Some(Trouble::Crash) {
            results.tests.truncate(day.tests.len() / 2);
            results.incomplete = Some("the runner died".into());
        }

        let mut facts = Facts::default();
        if self.mode != Mode::Gate {
            let mut retries =
                judge.retries(&results, &info, TEST_TIME * day.tests.len() as u32, |_| None);
            let mut made = vec![0; day.tests.len()];
            while let Some(step) = retries.next() {
                let (Step::Alone(tests) | Step::Shared(tests)) = &step;
                let again = tests.iter().map(|test| {
                    let draw = day
                        .failing
                        .iter()
                        .find(|draw| *day.tests[draw.test].name == *test.name)
                        .unwrap();
                    made[draw.test] += 1;
                    TestResult::new(test.clone(), attempt(draw, draw.alone, made[draw.test] - 1))
                });
                retries.learn(&step, again.collect(), TEST_TIME * tests.len() as u32, &mut results);
            }
            retries.conclude(&mut results, &mut facts);
        }
        let mut extra = results.tests.iter().map(|test| test.attempts.len() as u64 - 1).sum();
        let candidates = if vetted { judge.to_vet(&results, &info, |_| true) } else { Vec::new() };
        for candidate in candidates {
            let test =
                day.tests.iter().position(|test| *test.name == *candidate.test.name).unwrap();
            let mut alone = Tally::default();
            for fails in day.repeats(test).take(candidate.runs() as usize) {
                alone.add(if fails { Outcome::Fail } else { Outcome::Pass });
                if fails && candidate.record.is_none() {
                    break;
                }
            }
            extra += alone.runs();
            let Some(why) = candidate.blame([alone, Tally::default()]) else { continue };
            results.tests[test].attempts.push(Attempt::fail(Failure::default(), None));
            facts.brought.insert(candidate.test, why);
        }
        let (judgement, run) = judge.judge(results, info, &facts);
        (Said { green: judgement.ok(), extra }, run)
    }
}

fn attempt(draw: &Draw, bits: u64, number: u32) -> Attempt {
    match bits >> number & 1 {
        1 => Attempt::fail(
            Failure::new(FailureKind::Assertion, &draw.message, None, ""),
            Some(TEST_TIME),
        ),
        _ => Attempt::pass(Some(TEST_TIME)),
    }
}

impl Contender for Alone {
    fn vet(&mut self, day: &Day) -> Option<Said> {
        (self.mode == Mode::Run).then(|| self.run(day, true).0)
    }

    fn judge(&mut self, day: &Day) -> Said {
        let (said, run) = self.run(day, false);
        self.history.push(run);
        said
    }

    fn quarantined(&self) -> Vec<String> {
        self.judge().quarantined().iter().map(|test| test.name.to_string()).collect()
    }
}
