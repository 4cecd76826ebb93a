//! Made-up runs that look like a team's, and ways to look at a history folder.
//! The benchmarks use it too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cargo_flaky::history::Store;
use cargo_flaky::model::{Code, Environment, Fingerprint, History, Location, Outcome, PastFailure};
use cargo_flaky::model::{PastAttempt, Run, RunInfo, RunKind, Signature, TestId, Verdict};
use jiff::Timestamp;

const WORDS: &str = "account add after amount apply archive async backoff balance batch before \
    buffer cache cancel cart channel checkout client close config connect convert cookie create \
    currency cursor decode default delete discount duplicate empty encode error event expire export \
    fails field filter flush format handle header import index insert invalid invoice item keeps \
    key large limit list load lock merge message missing nested order page parse partial path \
    payment pool price query queue read refund reject remove request reset response retry returns \
    roundtrip save schema send session shipping shutdown sort split state stock stream tax timeout \
    token total unicode unknown update user valid value version when with without write zero";

const PACKAGES: usize = 8;

/// An endless series of runs of one suite: a new commit each time, and now and then a new test.
pub struct Team {
    random: fastrand::Rng,
    pub tests: Vec<TestId>,
    /// Each fails its first attempt in one run of twenty.
    flaky: Vec<TestId>,
    packages: BTreeMap<String, Fingerprint>,
    runs: i64,
}

impl Team {
    pub fn new(seed: u64, tests: usize, flaky: usize) -> Self {
        let mut team = Self {
            random: fastrand::Rng::with_seed(seed),
            tests: Vec::new(),
            flaky: Vec::new(),
            packages: (0..PACKAGES).map(|n| (format!("shop-{n}"), Fingerprint(0))).collect(),
            runs: 0,
        };
        while team.tests.len() < tests {
            team.add_module(20.min(tests - team.tests.len()));
        }
        team.tests.sort();
        team.flaky = team.random.choose_multiple(team.tests.iter().cloned(), flaky);
        team
    }

    fn add_module(&mut self, tests: usize) {
        static LIST: std::sync::LazyLock<Vec<&str>> =
            std::sync::LazyLock::new(|| WORDS.split(' ').collect());
        let suite = format!("shop-{}", self.random.usize(..PACKAGES));
        let mut words = |most| {
            let words =
                (0..self.random.usize(2..=most)).map(|_| LIST[self.random.usize(..LIST.len())]);
            words.collect::<Vec<_>>().join("_")
        };
        let module = words(3).replacen('_', "::", 1);
        let mut names = std::collections::BTreeSet::new();
        while names.len() < tests {
            names.insert(format!("{module}::tests::{}", words(5)));
        }
        self.tests.extend(names.into_iter().map(|name| TestId::new(&*suite, name)));
    }
}

impl Iterator for Team {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        self.runs += 1;
        if self.runs % 10 == 0 {
            self.add_module(2);
        }
        let random = &mut self.random;
        // A change to one package reaches all that come after it.
        for fingerprint in self.packages.values_mut().skip(random.usize(..PACKAGES)) {
            *fingerprint = Fingerprint(random.u64(..));
        }
        let mut info = info(random.u64(..), self.runs * 600);
        info.time += Duration::from_micros(random.u64(..500_000_000));
        info.code = Code {
            commit: Some(format!("{:032x}{:08x}", random.u128(..), random.u32(..))),
            dirty: false,
            files: Some(Fingerprint(random.u64(..))),
            build: Some(Fingerprint(7)),
            flags: Vec::new(),
            packages: self.packages.clone(),
        };
        let mut past_failures = Vec::new();
        for test in &self.flaky {
            if random.u8(..20) == 0 {
                let mut past_failure = flake(test);
                past_failure.message = format!("no answer on port {}", random.u16(30_000..));
                for attempt in &mut past_failure.attempts {
                    attempt.duration = Some(Duration::from_millis(random.u64(5..3_000)));
                }
                past_failures.push(past_failure);
            }
        }
        Some(Run { info, tests: self.tests.clone(), past_failures })
    }
}

/// A green run, so many seconds into 2020.
pub fn info(id: u64, second: i64) -> RunInfo {
    RunInfo {
        url: None,
        id: Fingerprint(id),
        time: Timestamp::from_second(1_577_836_800 + second).unwrap(),
        kind: RunKind::Run,
        branch: Some("main".to_owned()),
        code: Code::default(),
        sources: Vec::new(),
        renames: Vec::new(),
        incomplete: false,
        ok: true,
    }
}

pub fn flake(test: &TestId) -> PastFailure {
    let file = format!("src/{}.rs", test.name.split("::").next().unwrap());
    let (message, location) = ("no answer on port 40000", Some(Location { file, line: Some(41) }));
    PastFailure {
        cut_short: false,
        blamed: false,
        body: None,
        test: test.clone(),
        verdict: Verdict::Flaky,
        blocking: false,
        outage: false,
        attempts: [Outcome::Fail, Outcome::Pass]
            .map(|outcome| PastAttempt { outcome, duration: None })
            .into(),
        tally: None,
        signature: Signature::of(location.as_ref(), message),
        message: message.to_owned(),
        location,
    }
}

/// A small run whose contents follow from its number, which is also its id and its time.
pub fn numbered(number: u64) -> Run {
    let tests: Vec<_> =
        (number % 3..5 + number % 4).map(|n| TestId::new("shop", format!("test_{n}"))).collect();
    let past_failures = tests.iter().take(number as usize % 2).map(flake).collect();
    Run { info: info(number, number as i64), tests, past_failures }
}

pub fn store(root: impl AsRef<Path>, label: Option<&str>) -> Store {
    Store::new(root.as_ref().to_owned().try_into().unwrap(), Environment::here(label))
}

/// Records the runs with these numbers, one by one.
pub fn fill(store: &Store, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        store.record(&[numbered(number)]).unwrap();
    }
}

/// Every stored run, with its tests and its exceptions sorted.
pub fn runs_in(store: &Store) -> Vec<Run> {
    let mut runs = Vec::new();
    let collect = |window: &History| {
        runs.extend(window.runs.iter().map(|run| {
            sorted(Run {
                info: run.info.clone(),
                tests: run.test_set.iter().map(|test| window.names[test].clone()).collect(),
                past_failures: run.past_failures.iter().map(|(_, it)| it.clone()).collect(),
            })
        }));
        Ok(())
    };
    store.each_window(collect).unwrap();
    runs
}

pub fn sorted(mut run: Run) -> Run {
    run.tests.sort();
    run.past_failures.sort_by(|a, b| a.test.cmp(&b.test));
    run
}

/// Every file below `dir`, with its contents.
pub fn files_in(dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let walk = ignore::WalkBuilder::new(dir).standard_filters(false).build();
    let paths = walk.flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

pub fn bytes_in(dir: impl AsRef<Path>) -> usize {
    files_in(dir).values().map(Vec::len).sum()
}

/// Adds the files in `from` to `to` and removes none, as a copy to or from a bucket does.
pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    for (path, bytes) in files_in(&from) {
        let path = to.as_ref().join(path.strip_prefix(&from).unwrap());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}
