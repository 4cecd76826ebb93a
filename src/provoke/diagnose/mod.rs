//! From a hypothesis to a cause: further experiments, and what to tell a person about them.

mod company;
mod timing;

use std::time::Duration;

use anyhow::Result;

use crate::judge::stats;
use crate::model::finding::{Cause, Diagnosis, Lever, Reproduction};
use crate::model::trial::Trial;
use crate::model::{Location, PastFailure, Tally, TestId, text};
use crate::provoke::budget::Budget;
use crate::provoke::case::{Case, Company, Crossing};
use crate::provoke::executor::Executor;
use crate::provoke::search::{Hypothesis, Options, Search};
use crate::provoke::shared_file::Files;
use company::by_company;
use timing::{WAIT_FOR_THE_EVENT, by_absent_pause, by_line, by_machine, by_pause};

/// The trial holds the reproduction; the diagnosis leaves its own empty for the caller to fill.
/// `saved` are the cases that have broken the test before, and `natural` its flakes in ordinary runs.
pub fn diagnose(
    executor: &dyn Executor,
    test: &TestId,
    saved: &[Reproduction],
    natural: Vec<PastFailure>,
    budget: Budget,
) -> Result<(Diagnosis, Trial)> {
    // The rest of the time is for shrinking what the search finds.
    let searching = budget.time_left().map_or(budget, |left| budget.within(left.mul_f64(0.8)));
    let mut search = Search::new(
        executor,
        test,
        &Options { thorough: true, natural, ..Options::default() },
        searching,
    )?;
    saved.iter().try_for_each(|saved| search.try_saved(&saved.seed))?;
    search.try_order_first()?;
    search.finish()?;
    search.budget = budget.after_builds(executor.building_time());
    // Tests that run at once may only be keeping the cores busy.
    let company = search.evidence.best().filter(|hypothesis| hypothesis.case.files.is_none());
    let company = company.and_then(|hypothesis| hypothesis.case.company.as_ref());
    if matches!(company, Some(Company::Shared { at_once: true, .. })) {
        search.try_also(Lever::Stall, Duration::from_secs(2))?;
    }

    let trial = search.trial();
    let mut diagnosis = match search.evidence.best().cloned() {
        Some(hypothesis) => explain(&mut search, &hypothesis)?,
        None => without_hypothesis(&mut search, &trial)?,
    };
    let failed_at = trial.failure.as_ref().and_then(|failure| failure.location.clone());
    let own = |place: &Location| camino::Utf8Path::new(&place.file).is_relative();
    diagnosis.location = diagnosis.location.or(failed_at.filter(own));
    let second = trial.provoked.as_ref().and_then(|provoked| provoked.second_fault.as_ref());
    diagnosis.evidence.extend(second.map(|second| {
        format!("It has a second fault, which `{}` shows.", text::shell_line(&second.replay))
    }));
    diagnosis.evidence.extend(tried(&trial));
    Ok((diagnosis, trial))
}

fn finding(cause: Cause, summary: String, cure: impl Into<String>) -> Diagnosis {
    Diagnosis {
        cause,
        certain: false,
        summary,
        location: None,
        culprits: Vec::new(),
        evidence: Vec::new(),
        cure: Some(cure.into()),
        reproduction: None,
    }
}

fn explain(search: &mut Search, hypothesis: &Hypothesis) -> Result<Diagnosis> {
    let evidence = &search.evidence;
    let natural = hypothesis.case.lever().is_some()
        && hypothesis.contrast.random.is_none()
        && evidence.plain().failures > 0;
    let certain =
        evidence.is_credited(hypothesis) && evidence.comparison(hypothesis).is_certain(natural);
    let counts = [&hypothesis.case, &hypothesis.contrast].map(|case| {
        let how =
            if case.lever().is_some() { case.describe() } else { "with nothing changed".into() };
        format!("It failed {} runs {how}.", evidence.tally(case).failed())
    });

    let (case, needed) = (hypothesis.provocation(), hypothesis.case.lever().is_none());
    let mut diagnosis = match (&case.company, case.clock, case.random) {
        _ if let Some(files) = case.files => by_files(case, files, needed),
        _ if case.zone.is_some() => finding(Cause::Clock, summary(case, needed), ZONE),
        (Some(company), ..) => by_company(search, case, company, needed)?,
        (_, Some(crossing), _) => by_clock(crossing, needed),
        (_, _, Some(_)) => by_seed(search, hypothesis)?,
        _ if needed => by_absent_pause(search, case)?,
        _ if case.lines.is_some() => by_line(search, case)?,
        _ if case.stalls.is_empty() => by_machine(case),
        _ => by_pause(search, case)?,
    };
    let line = case.line_pauses().first().map(|line| line.place.location.clone());
    diagnosis.location = diagnosis.location.or(line);
    // What passes only with a pause or at midnight may simply be wrong.
    diagnosis.certain = certain && !case.load && (!needed || diagnosis.cause == Cause::Order);
    diagnosis.evidence.splice(..0, counts);
    Ok(diagnosis)
}

fn tally(search: &mut Search, case: &Case, runs: usize) -> Result<Tally> {
    let runs = search.run_all(vec![case.clone(); runs], search.budget, |_| false)?;
    Ok(runs.iter().map(|run| run.outcome).collect())
}

fn summary(case: &Case, needed: bool) -> String {
    format!("It {} {}.", if needed { "passes only" } else { "fails" }, case.describe())
}

const ZONE: &str = "Work in UTC, or give the code its zone and date. A local time may not exist, or may exist twice. \
    To fix the zone for all tests, set TZ under `[env]` in .cargo/config.toml.";

fn by_files(case: &Case, files: Files, needed: bool) -> Diagnosis {
    let cure = match files {
        Files::Coarse => {
            "Two writes can get the same time. Compare contents, or set the file's time back before the second write."
        }
        Files::Sorted | Files::Reversed => "Sort the entries of the folder before using them.",
        Files::Short => {
            "One read or write may move only part of the data. Use `read_exact` and `write_all`, or read until the message is whole."
        }
        Files::Held => {
            "A program cannot be started while any process has it open for writing. Link it instead of copying it, \
            write it before other threads start programs, or retry on ETXTBSY."
        }
    };
    let diagnosis = finding(Cause::Filesystem, summary(case, needed), cure);
    Diagnosis { culprits: case.others().to_vec(), ..diagnosis }
}

fn by_clock(crossing: Crossing, needed: bool) -> Diagnosis {
    let summary = format!("It {} when {crossing}.", if needed { "passes only" } else { "fails" });
    finding(
        Cause::Clock,
        summary,
        "Read the clock once and pass that time on, or give the code a clock that the test controls.",
    )
}

const SORT: &str = "Where the order of a map shows, sort first, compare as sets, or use a map that keeps its order.";
const SEED: &str = "If the input that it drew is a valid one, the fault is in the code: keep that input as a test. \
    Otherwise give the generator a fixed seed, or assert only what holds for every draw.";

fn by_seed(search: &mut Search, hypothesis: &Hypothesis) -> Result<Diagnosis> {
    let mut passing = hypothesis.contrast.random;
    for seed in (1..=20).filter(|_| hypothesis.contrast.random.is_none()) {
        let tried = tally(search, &Case { random: Some(seed), ..Case::default() }, 2)?;
        if tried.passes == 2 {
            passing = Some(seed);
            break;
        }
    }
    let with =
        |verb, seed: Option<u64>| seed.map(|seed| format!("{verb} with `--seed random:{seed}`"));
    let outcomes: Vec<_> =
        with("fails", hypothesis.case.random).into_iter().chain(with("passes", passing)).collect();
    let trace = search.subject.trace.clone().unwrap_or_default();
    let (source, cure) = match (trace.seeds_maps, trace.seeds_generators) {
        (true, false) => ("the order of a `HashMap` or `HashSet`", SORT.to_owned()),
        (false, true) => ("the random numbers that it draws", SEED.to_owned()),
        _ => ("random numbers, or the order of a hash table", format!("{SEED} {SORT}")),
    };
    let summary = format!("It depends on {source}: it {}.", outcomes.join(" and "));
    Ok(finding(Cause::Randomness, summary, cure))
}

fn without_hypothesis(search: &mut Search, trial: &Trial) -> Result<Diagnosis> {
    let all = trial.tally();
    let unknown =
        |summary: String| Diagnosis { cure: None, ..finding(Cause::Unknown, summary, "") };
    if all.runs() == 0 {
        return Ok(unknown("It did not end once within the time.".into()));
    }
    if all.failures == 0 {
        let cure = "Give it longer with --time, or run it where it fails: the cause may be a service, a setting or a machine.";
        return Ok(finding(
            Cause::Unknown,
            format!("It was not reproduced in {}.", text::count(all.runs(), "run")),
            cure,
        ));
    }
    if all.passes == 0 || trial.counterexample {
        let summary = match all.passes {
            0 => format!(
                "It failed all of {}, whatever was changed.",
                text::count(all.runs(), "run")
            ),
            _ => "A property test found an input that breaks it.".into(),
        };
        let certain = trial.counterexample
            || (all.runs() >= stats::runs_to_show_broken()
                && !search.subject.trace.as_ref().is_none_or(|trace| trace.draws_random));
        return Ok(Diagnosis {
            certain,
            ..finding(Cause::Broken, summary, "Fix the test or the code; no retry will help.")
        });
    }
    let plain = search.evidence.plain();
    let levers = trial.provoked.iter().flat_map(|provoked| &provoked.levers);
    let scheduling =
        levers.filter(|(lever, _)| [Lever::Stall, Lever::Threads, Lever::Load].contains(lever));
    if all.failures >= 2 && scheduling.map(|(_, tally)| tally.failures).sum::<u64>() == all.failures
    {
        let summary = "It failed only when its threads were paused, loaded or given other cores, though no one case was proven.";
        return Ok(finding(Cause::Timing, summary.into(), WAIT_FOR_THE_EVENT));
    }
    if plain.failures >= 3 && search.subject.threads().len() > 1 {
        // Threads on one core never run at the same moment, which most tight races need.
        let runs =
            (2 * stats::streak_below(1.0 - plain.rate(), stats::SURE)).clamp(12, 400) as usize;
        let one_core = tally(search, &Case { cores: Some(1), ..Case::default() }, runs)?;
        if stats::by_chance(plain, one_core) < stats::SURE {
            let summary = "Its threads race: it fails far less on one core, though no pause was found that decides it.";
            let cure = "Look for a read and a write of shared data that no one lock or atomic operation covers.";
            let mut diagnosis = finding(Cause::Timing, summary.into(), cure);
            diagnosis.evidence.push(format!("It failed {} runs on one core.", one_core.failed()));
            return Ok(diagnosis);
        }
    }
    if plain.failures >= 3 && search.subject.is_self_contained() {
        let summary = "It fails by itself though it uses no threads, files, sockets or waits, and our seed does not decide it.";
        let cure = "Look for a generator that is seeded from the clock or an address, as those of fastrand and hashbrown are.";
        return Ok(finding(Cause::Randomness, summary.into(), cure));
    }
    let has_threads = search.subject.threads().len() > 1 && search.subject.serial.is_none();
    if plain.failures > 1 && has_threads {
        let summary = "It fails by itself and has threads, and shares no file or port between its runs. No change of ours was proven to decide it.";
        return Ok(finding(Cause::Timing, summary.into(), WAIT_FOR_THE_EVENT));
    }
    Ok(unknown(format!(
        "It failed {} runs, but no change of ours was proven to decide it.",
        all.failed()
    )))
}

/// A sentence on all the runs of the search, and one on the levers that it lacked.
fn tried(trial: &Trial) -> Vec<String> {
    let Some(provoked) = &trial.provoked else { return Vec::new() };
    let lacking = provoked.lacking().map(|lacking| format!("Not tried: {lacking}."));
    [format!("Failed runs in the whole search: {}.", provoked.counts())]
        .into_iter()
        .chain(lacking)
        .collect()
}
