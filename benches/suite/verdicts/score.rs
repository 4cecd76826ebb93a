//! Counting what a contender said, by the true state of each run.

use std::collections::{BTreeMap, BTreeSet};

use super::world::{Day, Trouble};
use super::{Contender, Said};

/// The true state of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Only flaky tests could fail.
    Calm,
    /// The commit adds a flaky test.
    NewFlake,
    /// The commit brought the trouble, and a first attempt shows it.
    Guilty(Trouble),
    /// A first attempt shows trouble that this commit did not bring.
    Troubled(Trouble),
    /// There is trouble, and no first attempt shows it.
    Hidden,
}

impl Kind {
    fn of(day: &Day) -> Self {
        match day.trouble {
            None if day.brings_flake => Self::NewFlake,
            None => Self::Calm,
            Some(_) if !day.shows => Self::Hidden,
            Some(trouble) if day.guilty => Self::Guilty(trouble),
            Some(trouble) => Self::Troubled(trouble),
        }
    }

    /// Plain nextest, without retries, fails such a run every time.
    pub fn is_deterministic(self) -> bool {
        matches!(self, Self::Guilty(it) | Self::Troubled(it)
            if it <= Trouble::Collision || [Trouble::TimeBomb, Trouble::Outage, Trouble::Crash].contains(&it))
    }

    /// A first attempt fails for it. On worse machines, a run may be lucky.
    pub fn shows_trouble(self) -> bool {
        matches!(self, Self::Guilty(it) | Self::Troubled(it) if it != Trouble::WorseMachines)
    }

    /// Nothing is wrong with the code.
    fn is_sound(self) -> bool {
        [Self::Calm, Self::Troubled(Trouble::WorseMachines), Self::Troubled(Trouble::BriefOutage)]
            .contains(&self)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub runs: u64,
    pub green: u64,
    pub blamed: u64,
    built: u64,
    extra: u64,
}

impl Counts {
    fn of(said: &Said) -> Self {
        let [green, blamed, built] = [said.green, said.blamed, said.built].map(u64::from);
        Self { runs: 1, green, blamed, built, extra: said.extra }
    }

    fn add(&mut self, other: Self) {
        self.runs += other.runs;
        self.green += other.green;
        self.blamed += other.blamed;
        self.built += other.built;
        self.extra += other.extra;
    }
}

#[derive(Default)]
pub struct Score {
    /// The runs of the default branch, and each commit once more as a pull request.
    main: BTreeMap<Kind, Counts>,
    requests: BTreeMap<Kind, Counts>,
    pub sound_quarantined: usize,
}

fn sum(counts: &BTreeMap<Kind, Counts>, wanted: impl Fn(Kind) -> bool) -> Counts {
    let mut sum = Counts::default();
    counts.iter().filter(|(kind, _)| wanted(**kind)).for_each(|(_, counts)| sum.add(*counts));
    sum
}

impl Score {
    pub fn replay(&mut self, mut contender: Box<dyn Contender>, days: &[Day]) {
        let mut wronged = BTreeSet::new();
        for day in days {
            let is_outage = matches!(day.trouble, Some(Trouble::Outage | Trouble::BriefOutage));
            let before = is_outage.then(|| contender.quarantined());
            let request = day.new_commit.then(|| contender.judge_as_pull_request(day)).flatten();
            let said = contender.judge(day);
            if day.new_commit {
                let counts = Counts::of(request.as_ref().unwrap_or(&said));
                self.requests.entry(Kind::of(day)).or_default().add(counts);
            }
            self.main.entry(Kind::of(day)).or_default().add(Counts::of(&said));
            if let Some(before) = before {
                let is_sound =
                    |name: &String| day.tests.iter().any(|it| it.name == *name && it.rate == 0.0);
                let now = contender.quarantined().into_iter();
                wronged.extend(now.filter(|name| is_sound(name) && !before.contains(name)));
            }
        }
        self.sound_quarantined += wronged.len();
    }

    /// Of the default branch.
    pub fn of(&self, wanted: impl Fn(Kind) -> bool) -> Counts {
        sum(&self.main, wanted)
    }

    /// The pull requests on sound code.
    pub fn innocent(&self) -> Counts {
        sum(&self.requests, Kind::is_sound)
    }

    /// A brief outage is left out, since no retry in place can pass it.
    pub fn false_blocks(&self) -> u64 {
        let sound = self.of(|kind| kind.is_sound() && kind != Kind::Troubled(Trouble::BriefOutage));
        sound.runs - sound.green
    }
}

/// For each kind of run, how many were red.
pub fn print(scores: &[(&str, Score)]) {
    let names: Vec<_> = scores.iter().map(|(name, _)| *name).collect();
    type Part = fn(&Score) -> &BTreeMap<Kind, Counts>;
    let parts: [(&str, Part); 2] =
        [("default branch", |it| &it.main), ("pull requests", |it| &it.requests)];
    for (title, part) in parts {
        println!(
            "\n| Red, {title} | Runs | {} | run: blamed | run: built again |",
            names.join(" | ")
        );
        let cells = |cell: &dyn Fn(&Score) -> u64| {
            Vec::from_iter(scores.iter().map(|(_, score)| cell(score).to_string())).join(" | ")
        };
        for (kind, ours) in part(&scores[0].1) {
            let red = cells(&|score| part(score)[kind].runs - part(score)[kind].green);
            println!("| {kind:?} | {} | {red} | {} | {} |", ours.runs, ours.blamed, ours.built);
        }
        println!("| Extra executions | | {} |", cells(&|score| sum(part(score), |_| true).extra));
        println!(
            "| Of those, in calm runs | | {} |",
            cells(&|score| part(score)[&Kind::Calm].extra)
        );
    }
}
