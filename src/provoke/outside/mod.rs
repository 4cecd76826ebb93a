//! Applying a case to a process from the outside: by its variables, the preloaded library, and load.

mod clock;
mod library;
mod probe;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use camino::Utf8Path;

use crate::provoke::case::{self, ALLOWANCE, Case, Stall, TEST_THREAD};
use crate::provoke::executor::Conditions;
use crate::provoke::shared_file::{self, Instructions, Rule};
use crate::runner::direct::cores;
pub use library::Library;
pub use probe::Probe;

/// How thread pools are sized where we cannot change the number of cores that they see.
const POOL_VARIABLES: [&str; 4] =
    ["RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS", "ASYNC_STD_THREAD_COUNT", "GOMAXPROCS"];

/// Does `work`, while all other cores are busy if the case asks for that.
pub fn under_load<T>(case: &Case, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let busy = if case.load { cores().saturating_sub(1).max(1) } else { 0 };
        for _ in 0..busy {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let result = work();
        done.store(true, Relaxed);
        result
    })
}

/// Prepares `command` for `case`. With `library`, it also follows `instructions`.
pub fn apply(
    command: &mut Command,
    case: &Case,
    library: Option<&Utf8Path>,
    instructions: &Instructions,
) -> Result<Option<Probe>> {
    // A project that sets the zone for its tests has made them independent of the machine's.
    if !command.get_envs().any(|(name, _)| name == "TZ") {
        command.envs(case.zone.map(|zone| ("TZ", clock::rule(zone, jiff::Timestamp::now()))));
    }
    if let (Some(cores), None) = (case.cores, library) {
        command.envs(POOL_VARIABLES.map(|name| (name, cores.to_string())));
    }
    library.map(|library| Probe::attach(command, library, instructions)).transpose()
}

/// `earlier` is the number of tests that start before ours in its process.
pub fn instructions(
    case: &Case,
    program: &str,
    earlier: usize,
    conditions: Conditions,
) -> Instructions {
    let nanos = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
    let subject = TEST_THREAD + earlier as u64;
    // A case names threads as if the test ran alone.
    let renumbered = |thread: u64| match &case::lineage(thread)[..] {
        [1, below @ ..] => {
            below.iter().fold(subject, |id, nth| shared_file::child_id(id, (*nth).into()))
        }
        _ => thread,
    };
    let mut instructions = Instructions {
        program: shared_file::digest(program.as_bytes()),
        subject,
        allowance: nanos(ALLOWANCE.max(case.stalls.iter().map(|stall| stall.pause).sum())),
        limit: nanos(conditions.limit),
        locate: conditions.locate.into(),
        cores: case.cores.unwrap_or(0),
        random: case.random.unwrap_or(0),
        files: case.files.map_or(0, |files| files as u64),
        ..Instructions::default()
    };
    for (rule, Stall { point, pause }) in instructions.rules.iter_mut().zip(&case.stalls) {
        *rule = Rule {
            thread: renumbered(point.thread),
            call: point.call as u64,
            after: point.after.into(),
            nth: point.nth.unwrap_or(shared_file::EVERY),
            pause: nanos(*pause),
        };
    }
    if let Some(crossing) = case.clock {
        (instructions.boundary, instructions.lead) = clock::setting(crossing);
        instructions.last_read = crossing.last_read.unwrap_or(shared_file::EVERY);
    }
    instructions
}
