//! Repeating any test command, one run after another.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;

use crate::formats::{self, ReadError};
use crate::model::trial::Trial;
use crate::model::{Failure, FailureKind, Outcome, Problem, Results, Tally, TestId, text};
use crate::process::ProgressLine;
use crate::process::{self, Ending, Finished, Job};
use crate::provoke::budget::Budget;

const OUTPUT_MEGABYTES: usize = 64;
const SHOWN_BYTES: usize = 16_000;

pub struct Repeated {
    /// Sorted by test.
    pub trials: Vec<Trial>,
    /// The runs that failed in a way that no test accounts for, or left tests out.
    pub broken_runs: u64,
    /// The command never named a test, so it stands as one itself.
    pub nameless: bool,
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
    let progress = ProgressLine::new("Repeating", budget.runs);
    let mut repeated =
        Repeated { trials: Vec::new(), broken_runs: 0, nameless: false, first_break: None };
    let (mut trials, mut runs) = (BTreeMap::<TestId, Trial>::new(), Tally::default());
    let (mut ended_by_us, mut silent_passes) = (false, Vec::new());
    // The first run is made whatever the time.
    while runs.runs() == 0 || (budget.runs_left(runs.runs() as usize) > 0 && !budget.is_over()) {
        let command = crate::process::command_of(words)?;
        let job =
            Job::new(command).merged().outlasts_first_interrupt().ends_daemons(runs.runs() > 0);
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
        if finished.success() && results.incomplete.is_none() && results.unnamed_passes > 0 {
            silent_passes
                .push(results.tests.iter().map(|test| test.id.clone()).collect::<HashSet<_>>());
        }
        count(results, &mut trials);
        // More of the same would teach nothing.
        if finished.success() && trials.is_empty() && silent_passes.is_empty() {
            return Err(unreadable(Problem::usage, &line, &finished.stdout_text()).into());
        }
        runs.add(if failed || !finished.success() { Outcome::Fail } else { Outcome::Pass });
        progress.show(&line, runs);
    }
    // A command that we had to end may not have got as far as its results.
    if let Some(first) = repeated
        .first_break
        .as_ref()
        .filter(|_| trials.is_empty() && runs.passes == 0 && !ended_by_us)
    {
        return Err(unreadable(
            Problem::cannot_start,
            &line,
            &format!("{}\n{}", first.message, first.output),
        )
        .into());
    }
    if trials.is_empty() && !silent_passes.is_empty() {
        let whole = TestId::new("", line);
        trials.insert(whole.clone(), Trial::new(whole));
        repeated.nameless = true;
    }
    // Some runners name only the tests that fail. In a green run of theirs, all the others passed.
    for named in silent_passes {
        trials
            .values_mut()
            .filter(|trial| !named.contains(&trial.test))
            .for_each(|trial| trial.add(None));
    }
    repeated.trials = trials.into_values().collect();
    Ok(repeated)
}

fn unreadable(problem: fn(String) -> Problem, line: &str, output: &str) -> Problem {
    let output = Failure::new(FailureKind::Crash, output, None, "").message;
    let message = format!("`{line}` printed no test results that we can read\n{output}");
    problem(message.trim_end().to_owned())
        .help("make it name each test, as `pytest -v`, `go test -json` and `cargo test` do")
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
