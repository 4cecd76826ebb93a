//! A made-up team's CI, in which the true state of every test is known.

use std::rc::Rc;

use fastrand::Rng;

/// The failure rates at the middle of each twentieth of the 811 flaky tests in the FlakeFlagger data
/// set (Alshammari, Morris, Hilton and Bell, ICSE 2021).
const RATES: [f64; 20] = [
    0.0001, 0.0001, 0.0002, 0.0003, 0.0004, 0.0005, 0.001, 0.0043, 0.0057, 0.0065, 0.0076, 0.0145,
    0.0146, 0.0162, 0.0382, 0.2011, 0.2011, 0.5526, 0.554, 0.554,
];
const FLAKY_TESTS: usize = 5;
/// The share of flaky failures that outlast every retry in place.
const BURSTS: f64 = 0.6;
/// On worse machines, one sound test fails this often, and each flaky one has three times its odds.
const RATE_ON_WORSE_MACHINES: f64 = 0.3;
const ODDS_ON_WORSE_MACHINES: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    /// A commit breaks a sound test.
    BreakInSound,
    /// A commit breaks a flaky test, which now fails in another way.
    BreakWithNewMessage,
    /// A commit breaks a flaky test, which now always fails as it used to do now and then.
    BreakWithOldMessage,
    /// A commit makes a test fail on a fresh checkout, and pass on what that leaves.
    Leftover,
    /// A commit makes one of two tests fail whenever they run together.
    Collision,
    /// A commit makes a sound test fail in this many of a hundred attempts.
    Regression(u8),
    /// A commit makes a flaky test fail half of the time, with its old message.
    FlakyToHalf,
    /// A commit makes a flaky test fail ten times as often.
    TenTimesWorse,
    /// A test starts to fail with no commit to blame.
    TimeBomb,
    /// A service is down for the whole run.
    Outage,
    /// A service is down for the main pass only.
    BriefOutage,
    /// The runner dies.
    Crash,
    /// Tests fail more often at every commit, old or new.
    WorseMachines,
}

/// Each with its chance in a thousand runs without trouble, and the most runs that it lasts.
const TROUBLES: [(Trouble, u32, u32); 15] = [
    (Trouble::BreakInSound, 15, 4),
    (Trouble::BreakWithNewMessage, 8, 4),
    (Trouble::BreakWithOldMessage, 8, 4),
    (Trouble::Leftover, 5, 4),
    (Trouble::Collision, 5, 4),
    (Trouble::Regression(20), 10, 4),
    (Trouble::Regression(50), 5, 4),
    (Trouble::Regression(90), 5, 4),
    (Trouble::FlakyToHalf, 8, 4),
    (Trouble::TenTimesWorse, 8, 4),
    (Trouble::TimeBomb, 5, 4),
    (Trouble::Outage, 10, 2),
    (Trouble::BriefOutage, 10, 1),
    (Trouble::Crash, 5, 1),
    (Trouble::WorseMachines, 5, 20),
];

impl Trouble {
    pub fn is_by_a_commit(self) -> bool {
        self < Self::TimeBomb
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Leftover,
    Collision,
}

/// A test as one commit has it.
#[derive(Clone)]
pub struct Test {
    pub name: String,
    pub rate: f64,
    pub message: String,
    pub fault: Fault,
}

/// What the machine does to a test for a whole run, at any commit.
#[derive(Clone)]
pub struct Condition {
    pub test: usize,
    /// The test fails at least this often, and with this message if it has one.
    pub rate: f64,
    pub message: Option<String>,
}

/// A test that fails its first attempt. Bit N of `in_place` is set if retry N in place fails.
#[derive(Clone)]
pub struct Draw {
    pub test: usize,
    pub message: String,
    pub in_place: u64,
}

/// One run, with everything that chance decides about its main pass.
#[derive(Clone)]
pub struct Day {
    /// Stands for the contents of the files: a revert brings an earlier one back.
    pub code: u64,
    pub commit: u64,
    pub new_commit: bool,
    pub tests: Rc<Vec<Test>>,
    pub conditions: Vec<Condition>,
    pub failing: Vec<Draw>,
    pub trouble: Option<Trouble>,
    /// The trouble came with this very commit.
    pub guilty: bool,
    /// A test that the trouble is about has failed its first attempt.
    pub shows: bool,
    /// This commit adds the last test, a flaky one.
    pub brings_flake: bool,
    /// For all that chance decides after the main pass.
    pub seed: u64,
}

impl Day {
    /// The rate and the message of test number `at`, as some commit has it, on this run's machine.
    pub fn behaviour<'a>(&'a self, at: usize, test: &'a Test) -> (f64, &'a str) {
        match self.conditions.iter().rfind(|it| it.test == at && it.rate > test.rate) {
            Some(it) => (it.rate, it.message.as_ref().unwrap_or(&test.message)),
            None => (test.rate, &test.message),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub teams: u64,
    pub runs: usize,
    pub tests: usize,
    /// The share of bursts that outlast the whole run.
    pub endless: f64,
    /// Troubles come this many times as often as they usually do.
    pub troubles: u32,
}

#[derive(Clone, Copy)]
struct Ongoing {
    trouble: Trouble,
    test: usize,
    runs_left: u32,
    /// The commit at which it began, and the code from before it.
    commit: u64,
    good_code: u64,
}

pub struct World {
    random: Rng,
    model: Model,
    /// Without the trouble.
    tests: Vec<Test>,
    commits: u64,
    code: u64,
    ongoing: Option<Ongoing>,
}

fn test(number: usize, rate: f64) -> Test {
    let message = format!("no reply from the {} service", letters(number));
    Test { name: format!("t{number:04}"), rate, message, fault: Fault::None }
}

/// A word for each number, since failures that differ only in their numbers may be taken for one.
fn letters(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'q')).collect()
}

impl World {
    pub fn new(seed: u64, model: Model) -> Self {
        let mut random = Rng::with_seed(seed);
        // One flaky test from each fifth of the rates.
        let step = RATES.len() / FLAKY_TESTS;
        let mut rate =
            |n| if n < FLAKY_TESTS { RATES[n * step + random.usize(..step)] } else { 0.0 };
        let tests = (0..model.tests).map(|n| test(n, rate(n))).collect();
        Self { tests, random, model, commits: 0, code: 0, ongoing: None }
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    /// One of the two flakiest tests that fail less often than `below`. Those are the ones that are
    /// likely to be in quarantine.
    fn flakiest(&mut self, below: f64) -> Option<usize> {
        let rate = |n: &usize| self.tests[*n].rate;
        let mut flaky =
            Vec::from_iter((0..self.tests.len()).filter(|n| rate(n) > 0.0 && rate(n) < below));
        flaky.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
        flaky.truncate(2);
        self.random.choice(flaky)
    }

    fn start_trouble(&mut self, good_code: u64, new_commit: bool) -> Option<Ongoing> {
        let mut left = self.random.u32(..1000 / self.model.troubles);
        let (trouble, _, most_runs) = TROUBLES
            .into_iter()
            .find(|(_, chance, _)| left.checked_sub(*chance).map(|rest| left = rest).is_none())?;
        let test = match trouble {
            Trouble::BreakWithNewMessage | Trouble::BreakWithOldMessage => self.flakiest(1.0)?,
            Trouble::FlakyToHalf => self.flakiest(0.25)?,
            Trouble::TenTimesWorse => self.flakiest(0.1)?,
            _ => self.random.usize(FLAKY_TESTS..self.model.tests - 1),
        };
        let runs_left = self.random.u32(1..=most_runs);
        let can_start = !trouble.is_by_a_commit() || (new_commit && self.commits > 1);
        can_start.then_some(Ongoing { trouble, test, runs_left, commit: self.commits, good_code })
    }

    /// Renames a test, adds a flaky one or fixes one, or none of these. Returns whether it adds one.
    fn edit(&mut self) -> bool {
        if self.chance(0.01) {
            let renamed = self.random.usize(..self.tests.len());
            self.tests[renamed].name.push('r');
        } else if self.chance(0.01) {
            self.tests.push(test(self.tests.len(), RATES[self.random.usize(..RATES.len())]));
            return true;
        } else if self.chance(0.01) {
            // Flaky tests are fixed as often as they come, and the worst no sooner than the rest.
            let flaky = Vec::from_iter((0..self.tests.len()).filter(|n| self.tests[*n].rate > 0.0));
            self.random.choice(flaky).into_iter().for_each(|test| self.tests[test].rate = 0.0);
        }
        false
    }

    /// The tests with the trouble in them, and what it does to the machine.
    fn troubled(&self) -> (Vec<Test>, Vec<Condition>) {
        let (mut tests, mut conditions) = (self.tests.clone(), Vec::new());
        let Some(Ongoing { trouble, test, good_code, .. }) = self.ongoing else {
            return (tests, conditions);
        };
        let new_message = format!("the total of {} is off", letters(good_code as usize));
        let always =
            |test, message: &str| Condition { test, rate: 1.0, message: Some(message.into()) };
        let it = &mut tests[test];
        match trouble {
            Trouble::BreakInSound | Trouble::BreakWithNewMessage => {
                (it.rate, it.message) = (1.0, new_message)
            }
            Trouble::BreakWithOldMessage => it.rate = 1.0,
            Trouble::Leftover => (it.fault, it.message) = (Fault::Leftover, "no such table".into()),
            Trouble::Collision => {
                for it in &mut tests[test..=test + 1] {
                    (it.fault, it.message) = (Fault::Collision, "the address is in use".into());
                }
            }
            Trouble::Regression(percent) => {
                (it.rate, it.message) = (f64::from(percent) / 100.0, new_message)
            }
            Trouble::FlakyToHalf => it.rate = 0.5,
            Trouble::TenTimesWorse => it.rate *= 10.0,
            Trouble::TimeBomb => conditions.push(always(test, &new_message)),
            // Every other test needs the service.
            Trouble::Outage => {
                conditions.extend((0..tests.len()).step_by(2).map(|n| always(n, REFUSED)))
            }
            Trouble::WorseMachines => {
                let worse = |rate: f64| {
                    rate * ODDS_ON_WORSE_MACHINES / (1.0 - rate + rate * ODDS_ON_WORSE_MACHINES)
                };
                let flaky = tests
                    .iter()
                    .map(|it| worse(it.rate))
                    .enumerate()
                    .filter(|(_, rate)| *rate > 0.0);
                let all = flaky.chain([(test, RATE_ON_WORSE_MACHINES)]);
                conditions.extend(all.map(|(test, rate)| Condition { test, rate, message: None }));
            }
            Trouble::BriefOutage | Trouble::Crash => {}
        }
        (tests, conditions)
    }

    fn draw(&mut self, day: &mut Day, at: usize) {
        let tests = Rc::clone(&day.tests);
        let (rate, message) = day.behaviour(at, &tests[at]);
        let mut draw = Draw { test: at, message: message.to_owned(), in_place: 0 };
        match tests[at].fault {
            _ if day.trouble == Some(Trouble::BriefOutage) && at.is_multiple_of(2) => {
                (draw.message, draw.in_place) = (REFUSED.into(), !0);
            }
            Fault::Leftover => {}
            // The second of the two loses, and its retries in place meet the first half of the time.
            Fault::Collision if tests[at - 1].fault == Fault::Collision => {
                draw.in_place = self.random.u64(..);
            }
            _ if !self.chance(rate) => return,
            _ if !self.chance(BURSTS) => {
                draw.in_place = (0..2).map(|bit| u64::from(self.chance(rate)) << bit).sum();
            }
            _ => {
                draw.in_place = !0;
                let endless = self.chance(self.model.endless);
                day.conditions.extend(endless.then_some(Condition {
                    test: at,
                    rate: 1.0,
                    message: None,
                }));
            }
        }
        day.failing.push(draw);
    }
}

const REFUSED: &str = "connection refused";

impl Iterator for World {
    type Item = Day;

    fn next(&mut self) -> Option<Day> {
        let before = self.code;
        let ended = self.ongoing.take_if(|it| it.runs_left == 0);
        // One run in seven is a rerun of the same commit.
        let new_commit = self.commits == 0 || ended.is_some() || !self.chance(1.0 / 7.0);
        if new_commit {
            self.commits += 1;
            self.code = self.commits;
        }
        match ended {
            // Half of the breaks are reverted, and the others fixed.
            Some(it) if it.trouble.is_by_a_commit() && self.chance(0.5) => self.code = it.good_code,
            None if self.ongoing.is_none() => self.ongoing = self.start_trouble(before, new_commit),
            _ => {}
        }
        let brings_flake = new_commit && ended.is_none() && self.ongoing.is_none() && self.edit();
        let (tests, conditions) = self.troubled();
        let mut day = Day {
            code: self.code,
            commit: self.commits,
            new_commit,
            tests: tests.into(),
            conditions,
            failing: Vec::new(),
            trouble: self.ongoing.map(|it| it.trouble),
            guilty: self
                .ongoing
                .is_some_and(|it| it.trouble.is_by_a_commit() && it.commit == self.commits),
            shows: false,
            brings_flake,
            seed: self.random.u64(..),
        };
        (0..day.tests.len()).for_each(|at| self.draw(&mut day, at));
        if let Some(Ongoing { trouble, test, runs_left, .. }) = &mut self.ongoing {
            *runs_left -= 1;
            let about = *test + usize::from(*trouble == Trouble::Collision);
            day.shows =
                !trouble.is_by_a_commit() || day.failing.iter().any(|draw| draw.test == about);
        }
        Some(day)
    }
}
