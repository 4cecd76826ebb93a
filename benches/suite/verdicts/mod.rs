//! How often the verdict is wrong, where the answer is known.
//!
//! `verdicts` drives the judge alone. `verdicts harsh` changes its model, and `verdicts binary`
//! drives the built binary and nextest itself.

mod binary;
mod judge;
mod peers;
mod score;
mod world;

use self::peers::Peer;
use self::score::{Kind, Score};
use self::world::{Day, Model, Trouble, World};
use crate::measure::Figures;

const USUAL: Model = Model { teams: 200, runs: 500, tests: 200, endless: 0.0, troubles: 1 };
/// Few runs, so troubles come more often.
const SHORT: Model = Model { teams: 1, runs: 250, tests: 60, troubles: 4, ..USUAL };

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Run,
    Gate,
    TrustingGate,
    Rerun,
}

impl Mode {
    fn retries(self) -> bool {
        matches!(self, Self::Run | Self::Rerun)
    }
}

#[derive(Default)]
struct Said {
    green: bool,
    /// It is red because repeats, after a retry had passed, pointed at the change.
    blamed: bool,
    /// It built the tests a second time.
    built: bool,
    /// Executions beyond each test's first.
    extra: u64,
}

trait Contender {
    /// What it says of the commit as a pull request, which it does not record. `None` if that is what
    /// it says of any run, or is not measured.
    fn judge_as_pull_request(&mut self, _day: &Day) -> Option<Said> {
        None
    }

    /// What it says of a run of the default branch.
    fn judge(&mut self, day: &Day) -> Said;

    /// The names of the tests that it now treats as flaky.
    fn quarantined(&self) -> Vec<String>;
}

type Start<'a> = &'a dyn Fn() -> Box<dyn Contender>;

/// The rules were worked out on the teams below this one.
const FIRST_SEED: u64 = 1_000;
const RETRIES: &str = "--retries 2";

pub fn measure(figures: &mut Figures, args: &[String]) {
    let alone = |mode| Box::new(judge::Alone::new(mode)) as _;
    let peer = |retries, mutes| Box::new(Peer::new(retries, mutes)) as _;
    let modelled: [(&str, Start); 7] = [
        ("run", &|| alone(Mode::Run)),
        ("gate --rerun", &|| alone(Mode::Rerun)),
        ("gate", &|| alone(Mode::Gate)),
        ("gate --trust-history", &|| alone(Mode::TrustingGate)),
        (RETRIES, &|| peer(2, false)),
        ("mute, --retries 2", &|| peer(2, true)),
        ("mute", &|| peer(0, true)),
    ];
    let real: [(&str, Start); 2] = [
        ("run", &|| Box::new(binary::Binary::new(binary::Judge::Ours))),
        (RETRIES, &|| Box::new(binary::Binary::new(binary::Judge::Nextest))),
    ];
    match args.first().map(String::as_str) {
        Some("binary") => evaluate(figures, SHORT, &real),
        Some("harsh") => evaluate(figures, Model { endless: 0.1, ..USUAL }, &modelled),
        _ => evaluate(figures, USUAL, &modelled),
    }
}

fn evaluate(figures: &mut Figures, model: Model, contenders: &[(&str, Start)]) {
    let mut scores: Vec<_> = contenders.iter().map(|(name, _)| (*name, Score::default())).collect();
    for seed in FIRST_SEED..FIRST_SEED + model.teams {
        let days: Vec<_> = World::new(seed, model).take(model.runs).collect();
        for ((_, score), (_, start)) in scores.iter_mut().zip(contenders) {
            score.replay(start(), &days);
        }
    }
    score::print(&scores);

    let score = |name| scores.iter().find(|(it, _)| *it == name).map(|(_, score)| score);
    let (run, retries) = (score("run").unwrap(), score(RETRIES).unwrap());
    for name in ["run", "gate --rerun"] {
        let Some(score) = score(name) else { continue };
        let passed = score.of(Kind::is_deterministic).green;
        figures.check(
            &format!("{name}: deterministic breaks that passed"),
            passed,
            "0",
            passed == 0,
        );
        let wronged = score.sound_quarantined;
        figures.check(
            &format!("{name}: sound tests quarantined by an outage"),
            wronged,
            "0",
            wronged == 0,
        );
    }
    if let Some(gate) = score("gate") {
        let passed = gate.of(Kind::shows_trouble).green;
        figures.check("gate: breaks of any kind that passed", passed, "0", passed == 0);
    }
    let regressions =
        [20, 50, 90].map(Trouble::Regression).into_iter().chain([Trouble::FlakyToHalf]);
    for trouble in regressions {
        let counts = run.of(|kind| kind == Kind::Guilty(trouble));
        if counts.runs == 0 {
            figures.show(
                &format!("run: red for {trouble:?}"),
                "not measured, since no such run was drawn",
            );
            continue;
        }
        let red = 1.0 - counts.green as f64 / counts.runs as f64;
        let figure = format!("{red:.3} of {}", counts.runs);
        figures.check(&format!("run: red for {trouble:?}"), figure, "at least 0.95", red >= 0.95);
    }
    let innocent = run.innocent();
    let blamed = 1000.0 * innocent.blamed as f64 / innocent.runs as f64;
    figures.check(
        "run: blamed of 1,000 innocent changes",
        format!("{blamed:.2}"),
        "at most 1",
        blamed <= 1.0,
    );
    let share = run.false_blocks() as f64 / retries.false_blocks() as f64;
    let what = "run: false blocks, as a share of those of --retries 2";
    figures.check(what, format!("{share:.3}"), "under 0.1", share < 0.1);
}
