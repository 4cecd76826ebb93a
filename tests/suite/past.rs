//! A made-up past for a project, written straight into its history.

use cargo_flaky::history::Store;
use cargo_flaky::model::finding::{Finding, Note, Reproduction};
use cargo_flaky::model::{
    Environment, Fingerprint, Outcome, PastFailure, Run, RunInfo, RunKind, Signature, Tally,
    TestId, Verdict,
};
use jiff::{SignedDuration, Timestamp};

use crate::history::samples;
use crate::support::Project;

pub const LINUX: &str = "linux-x86_64";
pub const WINDOWS: &str = "windows-x86_64";

pub struct Past {
    root: String,
    /// That of the next run. It moves on by a second with each.
    pub time: Timestamp,
    /// The commit of the next run. Unless this is set, each has a new one.
    pub commit: Option<u64>,
    runs: u64,
}

impl Past {
    /// It begins 30 days ago.
    pub fn of(project: &Project) -> Self {
        let root = project.flaky(&["history", "path"]).exits(0).stdout.trim().to_owned();
        let time = Timestamp::now() - SignedDuration::from_hours(30 * 24);
        Self { root, time, commit: None, runs: 0 }
    }

    pub fn skip_days(&mut self, days: i64) {
        self.time += SignedDuration::from_hours(days * 24);
    }

    /// `place` is a platform, and after a space a label.
    pub fn store(&self, place: &str) -> Store {
        let (platform, label) = place.split_once(' ').map_or((place, None), |(a, b)| (a, Some(b)));
        let environment = Environment { platform: platform.into(), label: label.map(Into::into) };
        Store::new(self.root.clone().into(), environment)
    }

    /// Records `times` runs of the `tests`, which are separated by spaces. A name may start with a
    /// file and `:`. After it, `~` makes the test flake, `!` makes it flake and block, and `*` makes
    /// it fail in an outage.
    pub fn runs(&mut self, times: usize, place: &str, tests: &str) {
        let runs: Vec<_> = (0..times).map(|_| self.run(tests)).collect();
        self.store(place).record(&runs).unwrap();
    }

    fn run(&mut self, tests: &str) -> Run {
        self.runs += 1;
        self.time += SignedDuration::from_secs(1);
        let failure = |word: &str| {
            let flake = samples::flake(&id(word));
            match word.chars().last()? {
                '~' => Some(flake),
                '!' => Some(PastFailure { blocking: true, ..flake }),
                '*' => Some(outage(flake)),
                _ => None,
            }
        };
        let past_failures: Vec<_> = tests.split(' ').filter_map(failure).collect();
        let mut info = RunInfo {
            time: self.time,
            kind: RunKind::Gate,
            url: Some(format!("https://ci.example/jobs/{}", self.runs)),
            ok: !past_failures.iter().any(|it| it.blocking),
            ..samples::info(self.runs, 0)
        };
        let commit = self.commit.unwrap_or(self.runs);
        (info.code.commit, info.code.files) =
            (Some(format!("c{commit}")), Some(Fingerprint(commit)));
        Run { info, tests: tests.split(' ').map(id).collect(), past_failures }
    }

    /// Saves a finding, as a laptop would.
    pub fn note(&mut self, test: &str, finding: Finding) {
        self.time += SignedDuration::from_secs(1);
        let note = Note { test: id(test), time: self.time, commit: None, finding };
        self.store("macos-aarch64").note(&note).unwrap();
    }
}

fn id(word: &str) -> TestId {
    let word = word.trim_end_matches(['~', '!', '*']);
    let (suite, name) = word.split_once(':').unwrap_or(("shop", word));
    TestId::new(suite, name)
}

fn outage(mut failure: PastFailure) -> PastFailure {
    let message = "the database is down";
    failure.attempts.retain(|attempt| attempt.outcome == Outcome::Fail);
    PastFailure {
        verdict: Verdict::Failed,
        blocking: true,
        outage: true,
        signature: Signature::of(None, message),
        message: message.into(),
        location: None,
        ..failure
    }
}

/// A provoked failure of `shop NAME`.
pub fn provoked(name: &str) -> Finding {
    let replay = ["cargo", "flaky", "stress", &format!("shop {name}"), "--seed", "7"];
    Finding::Provoked(Reproduction {
        lever: None,
        seed: "7".to_owned(),
        replay: replay.map(String::from).into(),
        replayed: Tally { passes: 1, failures: 9 },
        control: Tally::default(),
        message: "the reply was late".into(),
        matches_history: Some(false),
        code: None,
    })
}
