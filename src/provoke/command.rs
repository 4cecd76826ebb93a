//! Repeating any test command, one run after another.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::Budget;
use super::meter::Meter;
use crate::formats::{self, ReadError};
use crate::model::trial::Trial;
use crate::model::{Failure, FailureKind, Outcome, Problem, Results, Tally, TestId, text};
use crate::process::{self, Ending, Finished, Job};

const OUTPUT_MEGABYTES: usize = 64;
const SHOWN_BYTES: usize = 16_000;

pub struct Repeated {
    /// Sorted by test.
    pub trials: Vec<Trial>,
    /// The runs that failed in a way that no test accounts for, or left tests out.
    pub broken_runs: u64,
    pub first_break: Option<Failure>,
}

/// `identify` gives each run's tests the ids that history knows them by.
pub fn repeat_command(
    words: &[String],
    budget: Budget,
    limit: Duration,
    identify: impl Fn(&mut Results),
) -> Result<Repeated> {
    let line = text::shell_line(words);
    let meter = Meter::new("Repeating", budget.runs);
    let mut repeated = Repeated { trials: Vec::new(), broken_runs: 0, first_break: None };
    let (mut trials, mut runs) = (BTreeMap::<TestId, Trial>::new(), Tally::default());
    let mut ended_by_us = false;
    // The first run is made whatever the time.
    while runs.runs() == 0 || (budget.runs_left(runs.runs() as usize) > 0 && !budget.is_over()) {
        let mut command = Command::new(words.first().map_or("", String::as_str));
        command.args(words.iter().skip(1));
        let job = Job::new(command).merged().outlasts_first_interrupt();
        let mut finished = job.timeout(Some(limit)).output_limit(OUTPUT_MEGABYTES << 20).run()?;
        if finished.ending == Ending::Interrupted {
            break;
        }
        ended_by_us |= finished.ending != Ending::Exited;
        // A flood holds no results that are worth the time to read it.
        if finished.ending == Ending::TooMuchOutput {
            finished.stdout.truncate(SHOWN_BYTES);
        }
        let mut results = match formats::read(&finished.stdout[..], None) {
            Ok(results) => results,
            Err(ReadError::Empty | ReadError::Unrecognised) => Results::default(),
            Err(error) => Results { incomplete: Some(error.to_string()), ..Results::default() },
        };
        identify(&mut results);
        let failed = results.tests.iter().any(|test| test.has(Outcome::Fail));
        if let Some(why) = unexplained(&finished, &results, failed, limit) {
            repeated.broken_runs += 1;
            let failure = || Failure::new(FailureKind::Crash, &why, None, &finished.stdout_text());
            repeated.first_break.get_or_insert_with(failure);
        }
        count(results, &mut trials);
        runs.add(if failed || !finished.success() { Outcome::Fail } else { Outcome::Pass });
        meter.show(&line, runs);
    }
    // A command that we had to end may not have got as far as its results.
    if trials.is_empty() && runs.runs() > 0 && !ended_by_us {
        let last_words = repeated
            .first_break
            .map(|failure| format!("{}\n{}", failure.message, text::clip(&failure.output, 1_000)));
        let message = format!(
            "`{line}` printed no test results that we can read\n{}",
            last_words.unwrap_or_default()
        );
        let problem = if runs.passes == 0 { Problem::cannot_start } else { Problem::usage };
        return Err(problem(message.trim_end().to_owned())
            .help("make it name each test, as `pytest -v`, `go test -json` and `cargo test` do")
            .into());
    }
    repeated.trials = trials.into_values().collect();
    Ok(repeated)
}

fn unexplained(
    finished: &Finished,
    results: &Results,
    failed: bool,
    limit: Duration,
) -> Option<String> {
    match finished.ending {
        Ending::TimedOut => {
            Some(format!("the command hung, and was ended after {}", text::duration(limit)))
        }
        Ending::TooMuchOutput => {
            Some(format!("the command was ended after {OUTPUT_MEGABYTES} MB of output"))
        }
        _ if results.incomplete.is_some() => results.incomplete.clone(),
        _ if !finished.success() && !failed => Some(format!(
            "the command ended with {}, though no test failed",
            process::describe(finished.status)
        )),
        _ => (results.tests.is_empty() && results.unnamed_passes == 0)
            .then(|| "the command ran no tests".into()),
    }
}

fn count(results: Results, trials: &mut BTreeMap<TestId, Trial>) {
    // Namesakes count as one test that fails when any of them does. Else one that always fails
    // and one that always passes would look like a flaky test.
    let mut namesakes = BTreeMap::new();
    for result in results.tests.iter().filter(|result| result.ran()) {
        let trial =
            trials.entry(result.id.clone()).or_insert_with(|| Trial::new(result.id.clone()));
        if result.ambiguous {
            let failure = namesakes.entry(&result.id).or_insert(None);
            *failure = failure.or(result.failure());
            continue;
        }
        for attempt in result.attempts.iter().filter(|attempt| attempt.outcome != Outcome::Skip) {
            trial.add(attempt.failure.as_deref());
        }
    }
    for (test, failure) in namesakes {
        trials.entry(test.clone()).and_modify(|trial| trial.add(failure));
    }
}
