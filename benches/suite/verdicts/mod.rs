//! How often the verdict is wrong, where the answer is known.
//!
//! `verdicts` drives the judge alone. `verdicts harsh` and `verdicts large` change its model, and
//! `verdicts binary` drives the built binary.

mod binary;
mod judge;
mod peers;
mod world;

use std::collections::BTreeMap;

use self::peers::Peer;
use self::world::{Day, Model, Trouble, World};
use crate::measure::Figures;

const RUNS_PER_TEAM: usize = 500;
const USUAL: Model = Model { teams: 200, tests: 200, endless: 0.0 };

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Run,
    Gate,
    Rerun,
}

#[derive(Default)]
struct Said {
    green: bool,
    /// Executions beyond each test's first.
    extra: u64,
}

trait Contender {
    /// What it says of the commit as a pull request, which it vets and does not record. `None` if
    /// that is what it says of any run, or is not measured.
    fn vet(&mut self, _day: &Day) -> Option<Said> {
        None
    }

    fn judge(&mut self, day: &Day) -> Said;

    /// The names of the tests that it now treats as flaky.
    fn quarantined(&self) -> Vec<String>;
}

/// Counts by the true state of the run; `None` is a run in which only flaky tests could fail.
#[derive(Default)]
struct Score {
    runs: BTreeMap<Option<Trouble>, u64>,
    green: BTreeMap<Option<Trouble>, u64>,
    extra: BTreeMap<Option<Trouble>, u64>,
    sound_quarantined: usize,
    /// The pull requests without trouble: those that add no flaky test, and those that do.
    innocent: Requests,
    guilty: Requests,
}

#[derive(Default)]
struct Requests {
    runs: u64,
    blocked: u64,
    extra: u64,
}

const BREAKS: [Option<Trouble>; 4] = [
    Some(Trouble::BreakInSound),
    Some(Trouble::BreakWithNewMessage),
    Some(Trouble::BreakWithOldMessage),
    Some(Trouble::TimeBomb),
];
const OUTAGES: [Option<Trouble>; 2] = [Some(Trouble::Outage), Some(Trouble::BriefOutage)];
const NEVER_GREEN: [Option<Trouble>; 2] = [Some(Trouble::Outage), Some(Trouble::Crash)];

fn sum(counts: &BTreeMap<Option<Trouble>, u64>, kinds: &[Option<Trouble>]) -> u64 {
    kinds.iter().filter_map(|kind| counts.get(kind)).sum()
}

impl Score {
    fn replay(&mut self, mut contender: Box<dyn Contender>, days: &[Day]) {
        let mut wronged = std::collections::BTreeSet::new();
        for day in days {
            let before = OUTAGES.contains(&day.trouble).then(|| contender.quarantined());
            let is_request = day.new_commit && day.trouble.is_none();
            let vetted = is_request.then(|| contender.vet(day)).flatten();
            let said = contender.judge(day);
            if is_request {
                let said = vetted.as_ref().unwrap_or(&said);
                let requests = if day.brings_flake { &mut self.guilty } else { &mut self.innocent };
                requests.runs += 1;
                requests.blocked += u64::from(!said.green);
                requests.extra += said.extra;
            }
            *self.runs.entry(day.trouble).or_default() += 1;
            *self.green.entry(day.trouble).or_default() += u64::from(said.green);
            *self.extra.entry(day.trouble).or_default() += said.extra;
            if let Some(before) = before {
                let sound = |name: &String| {
                    day.tests.iter().any(|test| test.name == *name && test.rate == 0.0)
                };
                wronged.extend(
                    contender
                        .quarantined()
                        .into_iter()
                        .filter(|name| sound(name) && !before.contains(name)),
                );
            }
        }
        self.sound_quarantined += wronged.len();
    }

    fn false_blocks(&self) -> u64 {
        sum(&self.runs, &[None]) - sum(&self.green, &[None])
    }

    fn all_extra(&self) -> u64 {
        self.extra.values().sum()
    }
}

pub fn measure(figures: &mut Figures, args: &[String]) {
    let alone = |mode| Box::new(judge::Alone::new(mode)) as _;
    match args.first().map(String::as_str) {
        Some("binary") => evaluate(figures, Model { teams: 1, ..USUAL }, &|mode| {
            Box::new(binary::Binary::new(mode))
        }),
        // No retry can pass a failure that outlasts the run, so this model has no targets.
        Some("harsh") => evaluate(&mut Figures::default(), Model { endless: 0.1, ..USUAL }, &alone),
        Some("large") => evaluate(figures, Model { teams: 40, tests: 1_000, ..USUAL }, &alone),
        _ => evaluate(figures, USUAL, &alone),
    }
}

fn evaluate(figures: &mut Figures, model: Model, ours: &dyn Fn(Mode) -> Box<dyn Contender>) {
    let names =
        ["run", "gate --rerun", "gate", "no retries", "--retries 2", "mute", "mute, --retries 2"];
    let mut scores = names.map(|_| Score::default());
    for seed in 0..model.teams {
        let days: Vec<_> = World::new(seed, model).take(RUNS_PER_TEAM).collect();
        let peers = [(0, false), (2, false), (0, true), (2, true)]
            .map(|(retries, mutes)| Box::new(Peer::new(retries, mutes)) as _);
        let contenders = [Mode::Run, Mode::Rerun, Mode::Gate].map(ours).into_iter().chain(peers);
        scores
            .iter_mut()
            .zip(contenders)
            .for_each(|(score, contender)| score.replay(contender, &days));
    }

    let row = |name: &str, cells: Vec<u64>| {
        println!(
            "| {name} | {} |",
            cells.iter().map(u64::to_string).collect::<Vec<_>>().join(" | ")
        );
    };
    println!(
        "| | False blocks | Sound test broken | Flaky test, new message | Flaky test, old message | Time bomb | Outage or crash | Sound tests quarantined | Extra: flakes | breaks | outages | all |"
    );
    let wrongly = |counts| {
        BREAKS.map(|kind| sum(counts, &[kind])).into_iter().chain([sum(counts, &NEVER_GREEN)])
    };
    row(
        "runs of this kind",
        [sum(&scores[0].runs, &[None])].into_iter().chain(wrongly(&scores[0].runs)).collect(),
    );
    for (name, score) in names.iter().zip(&scores) {
        let extra = [
            sum(&score.extra, &[None]),
            sum(&score.extra, &BREAKS),
            sum(&score.extra, &OUTAGES),
            score.all_extra(),
        ];
        let errors = [score.false_blocks()].into_iter().chain(wrongly(&score.green));
        row(name, errors.chain([score.sound_quarantined as u64]).chain(extra).collect());
    }
    println!("\n| Pull requests | Blocked, adding a flaky test | Blocked, others | Extra: all |");
    row("of this kind", vec![scores[0].guilty.runs, scores[0].innocent.runs]);
    for (name, Score { guilty, innocent, .. }) in names.iter().zip(&scores) {
        row(name, vec![guilty.blocked, innocent.blocked, guilty.extra + innocent.extra]);
    }

    let [run, rerun, gate, _, retries, ..] = &scores;
    let escapes = |score: &Score| sum(&score.green, &BREAKS) + sum(&score.green, &NEVER_GREEN);
    let mut none = |what, count: u64| figures.check(what, count, "0", count == 0);
    none("run: breaks that passed", escapes(run));
    none("gate --rerun: breaks that passed", escapes(rerun));
    none("gate: breaks with a new signature that passed", sum(&gate.green, &BREAKS[..2]));
    none(
        "sound tests quarantined by an outage",
        [run, rerun, gate].iter().map(|s| s.sound_quarantined as u64).sum(),
    );
    let mut share = |what, ours: u64, theirs: u64, most: f64| {
        let share = ours as f64 / theirs as f64;
        figures.check(what, format_args!("{share:.3}"), &format!("at most {most}"), share <= most);
    };
    share(
        "run: false blocks, as a share of --retries 2's",
        run.false_blocks(),
        retries.false_blocks(),
        0.1,
    );
    share(
        "run: extra executions, as a share of --retries 2's",
        run.all_extra(),
        retries.all_extra(),
        0.5,
    );
}
