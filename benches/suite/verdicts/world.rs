//! A made-up team's CI, in which the true state of every test is known.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    /// A commit breaks a sound test.
    BreakInSound,
    /// A commit breaks a flaky test, which now fails in another way.
    BreakWithNewMessage,
    /// A commit breaks a flaky test, which now always fails as it used to do now and then.
    BreakWithOldMessage,
    /// A test starts to fail with no commit to blame.
    TimeBomb,
    /// A service is down for the whole run.
    Outage,
    /// A service is down for the main pass only.
    BriefOutage,
    /// The runner dies.
    Crash,
}

#[derive(Clone)]
pub struct Test {
    pub name: String,
    pub rate: f64,
}

/// How a test that fails its first attempt fares. Bit N is set if retry N fails.
#[derive(Clone)]
pub struct Draw {
    pub test: usize,
    pub message: String,
    pub in_place: u64,
    pub alone: u64,
}

/// One run, with everything that chance decides about it.
#[derive(Clone)]
pub struct Day {
    /// Stands for the contents of the files: a revert brings an earlier one back.
    pub code: u64,
    pub new_commit: bool,
    pub tests: Vec<Test>,
    pub failing: Vec<Draw>,
    pub trouble: Option<Trouble>,
    /// This commit came as a pull request that adds the last test, a flaky one.
    pub brings_flake: bool,
    seed: u64,
}

impl Day {
    /// For each time that `test` is vetted, whether it fails.
    pub fn repeats(&self, test: usize) -> impl Iterator<Item = bool> {
        let (mut random, rate) = (Rng::with_seed(self.seed ^ test as u64), self.tests[test].rate);
        std::iter::repeat_with(move || random.f64() < rate)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub teams: u64,
    pub tests: usize,
    /// The share of bursts that outlast the whole run.
    pub endless: f64,
}

pub struct World {
    random: Rng,
    /// How many tests there were at first.
    size: usize,
    endless: f64,
    tests: Vec<Test>,
    commits: u64,
    code: u64,
    /// The trouble, its test, the runs that it has left, and the code from before it.
    trouble: Option<(Trouble, usize, u32, u64)>,
}

impl World {
    pub fn new(seed: u64, Model { tests, endless, .. }: Model) -> Self {
        let mut random = Rng::with_seed(seed);
        // One flaky test from each fifth of the rates.
        let step = RATES.len() / FLAKY_TESTS;
        let test = |n| Test {
            name: format!("t{n}"),
            rate: if n < FLAKY_TESTS { RATES[n * step + random.usize(..step)] } else { 0.0 },
        };
        Self {
            tests: (0..tests).map(test).collect(),
            random,
            size: tests,
            endless,
            commits: 0,
            code: 0,
            trouble: None,
        }
    }

    fn chance(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    fn bits(&mut self, rate: f64) -> u64 {
        (0..64).map(|bit| u64::from(self.chance(rate)) << bit).sum()
    }

    /// The flaky tests, the flakiest first.
    fn flaky(&self) -> Vec<usize> {
        let mut flaky = Vec::from_iter((0..self.tests.len()).filter(|n| self.tests[*n].rate > 0.0));
        flaky.sort_by(|a, b| self.tests[*b].rate.total_cmp(&self.tests[*a].rate));
        flaky
    }

    fn start_trouble(&mut self, before: u64, new_commit: bool) {
        let sound = self.random.usize(FLAKY_TESTS..self.size);
        // The flakiest two are the ones that are likely to be in quarantine.
        let mut flakiest = self.flaky();
        flakiest.truncate(2);
        let flaky = self.random.choice(flakiest).unwrap_or(0);
        let runs = self.random.u32(1..=4);
        let (trouble, test, runs) = match self.random.u32(..1000) {
            0..15 if new_commit => (Trouble::BreakInSound, sound, runs),
            15..23 if new_commit => (Trouble::BreakWithNewMessage, flaky, runs),
            23..31 if new_commit => (Trouble::BreakWithOldMessage, flaky, runs),
            31..36 => (Trouble::TimeBomb, sound, runs),
            36..46 => (Trouble::Outage, 0, runs.div_ceil(2)),
            46..56 => (Trouble::BriefOutage, 0, 1),
            56..61 => (Trouble::Crash, sound, 1),
            _ => return,
        };
        self.trouble = Some((trouble, test, runs, before));
    }

    fn draw(&mut self, test: usize) -> Option<Draw> {
        let Test { name, rate } = self.tests[test].clone();
        let flaky = format!("no reply to {name} from 127.0.0.1:{}", self.random.u16(1024..));
        let always = |message| Some(Draw { test, message, in_place: !0, alone: !0 });
        let refused = || "connection refused".to_owned();
        match self.trouble {
            Some((Trouble::BreakWithOldMessage, broken, ..)) if broken == test => {
                return always(flaky);
            }
            Some((
                Trouble::BreakInSound | Trouble::BreakWithNewMessage | Trouble::TimeBomb,
                broken,
                _,
                before,
            )) if broken == test => {
                return always(format!("the total is off by {before}"));
            }
            // Every other test needs the service.
            Some((Trouble::Outage, ..)) if test.is_multiple_of(2) => return always(refused()),
            Some((Trouble::BriefOutage, ..)) if test.is_multiple_of(2) => {
                return Some(Draw { test, message: refused(), in_place: !0, alone: 0 });
            }
            _ => {}
        }
        if !self.chance(rate) {
            return None;
        }
        let burst = self.chance(BURSTS);
        let endless = burst && self.chance(self.endless);
        let [in_place, alone] =
            [burst, endless].map(|lasts| if lasts { !0 } else { self.bits(rate) });
        Some(Draw { test, message: flaky, in_place, alone })
    }
}

impl Iterator for World {
    type Item = Day;

    fn next(&mut self) -> Option<Day> {
        let before = self.code;
        let ended = self.trouble.take_if(|(_, _, runs, _)| *runs == 0);
        // One run in seven is a rerun of the same commit.
        let new_commit = self.commits == 0 || ended.is_some() || !self.chance(1.0 / 7.0);
        let mut brings_flake = false;
        if new_commit {
            self.commits += 1;
            self.code = self.commits;
        }
        match ended {
            // Half of the breaks are reverted, and the others fixed.
            Some((trouble, _, _, good)) if trouble < Trouble::TimeBomb && self.chance(0.5) => {
                self.code = good
            }
            None if self.trouble.is_none() => self.start_trouble(before, new_commit),
            _ => {}
        }
        if new_commit && ended.is_none() && self.trouble.is_none() {
            if self.chance(0.01) {
                let renamed = self.random.usize(..self.tests.len());
                self.tests[renamed].name.push('r');
            } else if self.chance(0.01) {
                brings_flake = true;
                let rate = RATES[self.random.usize(..RATES.len())];
                self.tests.push(Test { name: format!("t{}", self.tests.len()), rate });
            } else if self.chance(0.01) {
                // Flaky tests are fixed as often as they come, and the worst no sooner than the rest.
                let flaky = self.flaky();
                self.random.choice(flaky).into_iter().for_each(|test| self.tests[test].rate = 0.0);
            }
        }
        let failing = (0..self.tests.len()).filter_map(|test| self.draw(test)).collect();
        let trouble = self.trouble.as_mut().map(|(trouble, _, runs, _)| {
            *runs -= 1;
            *trouble
        });
        Some(Day {
            code: self.code,
            new_commit,
            tests: self.tests.clone(),
            failing,
            trouble,
            brings_flake,
            seed: self.random.u64(..),
        })
    }
}
