//! The levers, as sources of cases to try. Each goes by what a plain run of the test did.

pub mod clock;
pub mod company;
mod files;
pub mod lines;
pub mod neighbour;
pub mod points;
pub mod stall;

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::model::finding::Lever;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Case, ZONES};
use crate::provoke::executor::Execution;
use crate::provoke::subject::Subject;
use crate::runner::direct::cores;

pub trait CaseGenerator: Send {
    /// The next few cases, the likeliest first. There may be none yet; `None` when it has run dry.
    fn cases(
        &mut self,
        subject: &Subject,
        rng: &mut Rng,
        budget: Budget,
    ) -> Result<Option<Vec<Case>>>;

    /// After how long its cases are called off, at first.
    fn time_limit(&self) -> Option<Duration> {
        None
    }

    /// Sees a run of one of its cases.
    fn learn(&mut self, _run: &Execution) {}
}

/// A source, and the share of the search's time that it deserves.
pub struct Strategy {
    /// For the log.
    pub name: &'static str,
    pub lever: Lever,
    pub weight: f64,
    pub generator: Box<dyn CaseGenerator>,
}

impl Strategy {
    /// After so many runs that showed nothing, half of the hope in it is gone. The more places a lever
    /// has to choose from, the longer that takes.
    pub fn patience(&self) -> u64 {
        match self.lever {
            Lever::Stall => 1_000,
            Lever::Company => 300,
            Lever::Random | Lever::Clock | Lever::Files => 100,
            Lever::Load | Lever::Threads => 40,
        }
    }
}

/// An endless source that needs no memory.
struct Draw<F>(F);

impl<F: FnMut(&mut Rng) -> Vec<Case> + Send> CaseGenerator for Draw<F> {
    fn cases(&mut self, _: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        Ok(Some(self.0(rng)))
    }
}

/// Cases that have the same effect every time.
struct Once(Option<Vec<Case>>);

impl CaseGenerator for Once {
    fn cases(&mut self, _: &Subject, _: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        Ok(self.0.take())
    }
}

/// The levers whose cases here need the preloaded library.
const PRELOADED: [Lever; 4] = [Lever::Stall, Lever::Clock, Lever::Random, Lever::Files];

/// A lever that the trace gives no reason for keeps a small share: the trace is of one run only.
pub fn all(subject: &Subject) -> Vec<Strategy> {
    let trace = subject.trace.clone().unwrap_or_default();
    let traced = subject.trace.is_some();
    let share = |reason: bool, weight: f64| if reason { weight } else { 0.05 };
    let strategy = |name, lever, weight, generator| Strategy { name, lever, weight, generator };
    let stalls = stall::Stalls::new(subject);
    let concurrent = !traced || subject.threads().len() > 1 || trace.starts_processes;

    let mut strategies = vec![
        strategy(
            "calls",
            Lever::Stall,
            share(stalls.promising, 5.0),
            Box::new(stalls) as Box<dyn CaseGenerator>,
        ),
        strategy(
            "clock",
            Lever::Clock,
            share(!traced || !trace.wall_reads.is_empty(), 6.0),
            Box::new(clock::Crossings::new(&trace)),
        ),
        strategy("files", Lever::Files, 3.0, Box::new(files::Systems::new(subject))),
        strategy(
            "seeds",
            Lever::Random,
            share(!traced || trace.draws_random, 2.5),
            Box::new(Draw(seeds)),
        ),
        strategy("after others", Lever::Company, 2.0, Box::new(company::Before::new(subject))),
        strategy(
            "neighbours",
            Lever::Company,
            if subject.serial.is_some() { 5.5 } else { 0.75 },
            Box::new(neighbour::Neighbours::new(subject)),
        ),
        strategy("with others", Lever::Company, 1.5, Box::new(company::AtOnce::new(subject))),
        strategy(
            "load",
            Lever::Load,
            share(concurrent, 0.3),
            Box::new(Draw(|_: &mut Rng| vec![Case { load: true, ..Case::default() }; 2])),
        ),
    ];
    // A test that pins threads to cores would ask for ones that are not there.
    if !trace.pins_threads {
        let counts = trace.counts_cores || !traced;
        strategies.push(strategy(
            "cores",
            Lever::Threads,
            share(concurrent || counts, if counts { 2.0 } else { 0.5 }),
            Box::new(Draw(move |rng: &mut Rng| machines(counts, rng))),
        ));
    }
    let untraced = subject.executor.untraced_levers();
    strategies.retain(|strategy| {
        traced || untraced.contains(&strategy.lever) || !PRELOADED.contains(&strategy.lever)
    });
    let zones = ZONES.map(|zone| Case { zone: Some(zone), ..Case::default() });
    let tells_time = !traced || !trace.wall_reads.is_empty();
    strategies.push(strategy(
        "zones",
        Lever::Clock,
        share(tells_time, 3.0),
        Box::new(Once(Some(zones.into()))),
    ));
    strategies
}

/// For a subject whose instrumented build has been watched.
pub fn at_lines(subject: &Subject) -> Strategy {
    let weight = if subject.reached.iter().any(|reach| reach.workers != 0) { 6.0 } else { 0.1 };
    Strategy {
        name: "lines",
        lever: Lever::Stall,
        weight,
        generator: Box::new(lines::Lines::new(subject)),
    }
}

fn seeds(rng: &mut Rng) -> Vec<Case> {
    (0..12).map(|_| Case { random: Some(rng.u64(1..1 << 32)), ..Case::default() }).collect()
}

/// Claiming more cores changes nothing for a test that never counts them.
fn machines(counts_cores: bool, rng: &mut Rng) -> Vec<Case> {
    let sizes =
        if counts_cores { vec![1, 8, 8, rng.u64(2..=6), 16, rng.u64(9..=32)] } else { vec![1; 4] };
    let others = sizes.into_iter().filter(|size| *size == 1 || *size != cores() as u64);
    others.map(|size| Case { cores: Some(size), ..Case::default() }).collect()
}
