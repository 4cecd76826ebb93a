//! Benchmarks and evaluations of the built binary: `cargo bench -- NAME [ARGUMENTS]`.
//!
//! Each prints its figures beside its targets, and the exit code tells whether all were met.

#[path = "../../tests/suite/support.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;

#[path = "../../tests/suite/command/runners.rs"]
mod runners;

mod measure;

mod bisect;
mod command;
mod commands;
mod diagnose;
mod faults;
mod readers;
mod repeat;
mod report;
mod run;
mod scale;
mod stress;
mod verdicts;
mod verify;
mod vetting;

use std::process::ExitCode;

use measure::Figures;

type Benchmark = fn(&mut Figures, &[String]);

const BENCHMARKS: [(&str, Benchmark); 14] = [
    ("run", run::measure),
    ("run-command", command::measure),
    ("commands", commands::measure),
    ("readers", readers::measure),
    ("repeat", repeat::measure),
    ("stress", stress::measure),
    ("diagnose", diagnose::measure),
    ("verify", verify::measure),
    ("bisect", bisect::measure),
    ("report", report::measure),
    ("verdicts", verdicts::measure),
    ("vetting", vetting::measure),
    ("faults", faults::measure),
    ("scale", scale::measure),
];

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let chosen = args.split_first().and_then(|(name, rest)| {
        BENCHMARKS.iter().find(|(known, _)| known == name).map(|(_, measure)| (measure, rest))
    });
    let Some((measure, rest)) = chosen else {
        eprintln!("usage: cargo bench -- {}", BENCHMARKS.map(|(name, _)| name).join("|"));
        return ExitCode::from(u8::from(!args.is_empty()));
    };
    let mut figures = Figures::default();
    measure(&mut figures, rest);
    ExitCode::from(u8::from(figures.missed > 0))
}
