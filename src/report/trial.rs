//! What `repeat` and `stress` show: each test's runs, the troubled ones first.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::Show;
use super::style::{self, BAD, COMMAND, FAINT, GOOD, UNSURE, field, inert, paint};
use crate::judge::repeat;
use crate::model::finding::Reproduction;
use crate::model::trial::{Provoked, Trial};
use crate::model::{Exit, Failure, Mark, Outcome, Verdict, text};

const SQUARES: usize = 50;
const OUTPUT_LINES: usize = 12;
/// With more tests than this, those that always passed are only counted.
const LISTED_PASSES: usize = 30;

pub struct Trials {
    trials: Vec<Trial>,
    elapsed: Duration,
    interrupted: bool,
    /// With the build; this is the clock that a first failure is timed by.
    pub total: Option<Duration>,
    /// How many runs of a command failed in a way that no test accounts for, and the first.
    pub broken: Option<(u64, Failure)>,
    /// The runs were those of a replay command, whose user wants all that the test printed.
    pub is_replay: bool,
    /// What builds the tests.
    pub flags: Vec<String>,
}

impl Trials {
    pub fn new(mut trials: Vec<Trial>, elapsed: Duration, interrupted: bool) -> Self {
        let rank = |trial: &Trial| {
            [Verdict::Flaky, Verdict::Failed, Verdict::Unrun]
                .iter()
                .position(|v| *v == repeat::verdict(trial))
                .unwrap_or(3)
        };
        trials.sort_by_cached_key(|trial| (rank(trial), trial.test.clone()));
        Self {
            trials,
            elapsed,
            interrupted,
            total: None,
            broken: None,
            is_replay: false,
            flags: Vec::new(),
        }
    }

    fn ok(&self) -> bool {
        self.broken.is_none()
            && self.trials.iter().all(|trial| repeat::verdict(trial) == Verdict::Passed)
    }

    fn summary(&self) -> String {
        let provoked = self.trials.iter().any(|trial| trial.provoked.is_some());
        let kinds = [
            (Verdict::Flaky, "flaky"),
            (Verdict::Failed, "failing"),
            (Verdict::Unrun, "not run"),
            (Verdict::Passed, if provoked { "not reproduced" } else { "passed every time" }),
        ];
        let counts = kinds.into_iter().filter_map(|(verdict, word)| {
            let count =
                self.trials.iter().filter(|trial| repeat::verdict(trial) == verdict).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        let runs: usize = self.trials.iter().map(|trial| trial.outcomes.len()).sum();
        let (colour, word) = match (self.interrupted, self.ok()) {
            (true, _) => (UNSURE, "Interrupted"),
            (_, true) => (GOOD, "Finished"),
            (_, false) => (BAD, "Finished"),
        };
        let told = format!(
            "{} in {}: {}",
            text::count(runs, "run"),
            text::duration(self.elapsed),
            counts.reduce(|all, next| format!("{all}, {next}")).unwrap_or("no test ended".into()),
        );
        style::heading(colour, word, told)
    }
}

impl Show for Trials {
    fn terminal(&self) -> String {
        let is_quiet =
            |trial: &Trial| repeat::verdict(trial) == Verdict::Passed && trial.set_aside == 0;
        let many = self.trials.iter().filter(|trial| is_quiet(trial)).count() > LISTED_PASSES;
        let shown = self.trials.iter().filter(|trial| !(many && is_quiet(trial)));
        let mut blocks: Vec<_> = shown.map(|trial| self.block(trial).join("\n")).collect();
        if let Some((runs, first)) = &self.broken {
            let told = format!("{}: {}", text::count(*runs, "run"), inert(&first.message));
            let heading = style::heading(BAD, "BROKEN", told);
            blocks.push([heading].into_iter().chain(output(first)).collect::<Vec<_>>().join("\n"));
        }
        let gaps: BTreeSet<_> =
            self.trials.iter().filter_map(|trial| trial.provoked.as_ref()?.lacking()).collect();
        blocks.extend(gaps.into_iter().map(|gap| field("not tried", inert(&gap))));
        blocks.push(self.summary());
        format!("{}\n", blocks.join("\n\n"))
    }

    fn json(&self) -> Value {
        json!({
            "ok": self.ok() && !self.interrupted,
            "interrupted": self.interrupted,
            "broken_runs": self.broken.as_ref().map(|(runs, first)| json!({ "runs": runs, "message": first.message })),
            "duration_ms": self.elapsed.as_millis() as u64,
            "total_ms": self.total.map(|time| time.as_millis() as u64),
            "tests": self.trials.iter().map(entry).collect::<Vec<_>>(),
        })
    }

    fn exit(&self) -> Exit {
        if self.interrupted { Exit::Interrupted } else { Exit::green_if(self.ok()) }
    }
}

fn entry(trial: &Trial) -> Value {
    let (tally, provoked, found) = (trial.tally(), trial.provoked.as_ref(), trial.reproduction());
    let failure = trial.failure.as_ref();
    let gaps = provoked.iter().flat_map(|provoked| &provoked.unavailable);
    let unavailable: Vec<_> =
        gaps.filter(|gap| gap.part.is_none()).flat_map(|gap| &gap.levers).collect();
    json!({
        "suite": trial.test.suite,
        "name": trial.test.name,
        "verdict": repeat::verdict(trial),
        "passes": tally.passes,
        "failures": tally.failures,
        "lever": found.map(|found| found.lever),
        "replay": found.map(|found| &found.replay),
        "seed": found.map(|found| &found.seed),
        "how": provoked.filter(|_| found.is_some()).map(|provoked| &provoked.how),
        "replayed": found.map(|found| found.replayed),
        "control": provoked.map(|provoked| provoked.control),
        "levers": provoked.map(|provoked| &provoked.levers),
        "unavailable_levers": (!unavailable.is_empty()).then_some(unavailable),
        "not_tried": provoked.and_then(Provoked::lacking),
        "first_failure_ms": provoked.and_then(|provoked| provoked.first_failure).map(|time| time.as_millis() as u64),
        "second_fault": provoked.and_then(|provoked| provoked.second_fault.as_ref())
            .map(|second| json!({ "message": second.message, "replay": second.replay })),
        "matches_history": found.map(|found| found.matches_history),
        "message": failure.map(|failure| &failure.message),
        "location": failure.and_then(|failure| failure.location.as_ref()).map(ToString::to_string),
        "output": failure.map(|failure| &failure.output),
        "serial": trial.serial,
        "set_aside": trial.set_aside,
    })
}

impl Trials {
    fn block(&self, trial: &Trial) -> Vec<String> {
        let (colour, word) = match repeat::verdict(trial) {
            Verdict::Flaky => (UNSURE, "FLAKY"),
            Verdict::Passed if trial.provoked.is_some() => (FAINT, "NO FAILURE"),
            Verdict::Passed => (GOOD, "PASSED"),
            Verdict::Unrun => (FAINT, "NOT RUN"),
            _ => (BAD, "FAILED"),
        };
        let mut lines = vec![style::heading(colour, word, style::test(&trial.test))];
        let tally = trial.tally();
        if tally.runs() == 0 {
            lines.push(field(
                "",
                "the time was up, or the command was stopped, before a run of it ended",
            ));
            return lines;
        }
        lines.push(field("", squares(&trial.outcomes)));
        match &trial.provoked {
            Some(provoked) => lines.extend(provocation(trial, provoked)),
            None => {
                // Rounded down, so that a test with any failure never shows 100%.
                let share = (tally.passes * 1_000 / tally.runs()) as f64 / 10.0;
                lines.push(field(
                    "passed",
                    format_args!(
                        "{} of {} ({share}%)",
                        indicatif::HumanCount(tally.passes),
                        text::count(tally.runs(), "run")
                    ),
                ));
            }
        }
        lines.extend(trial.serial.iter().map(|why| field("one by one", inert(why))));
        if trial.set_aside > 0 {
            let failures = text::count(trial.set_aside, "failure");
            lines.push(field(
            "not counted",
            format_args!("{failures} that we caused, by overlapping its copies, overloading the machine or shifting the clock"),
        ));
        }
        if let Some(failure) = &trial.failure {
            lines.push(style::failure_field(failure.location.as_ref(), &failure.message));
            if trial.counterexample {
                lines.push(field("", "a property test found an input that breaks it: that is a bug, whatever other inputs do"));
            }
            match trial.reproduction() {
                Some(found) => {
                    let printed = failure.output.lines().filter(|_| self.is_replay);
                    lines.extend(quoted(printed).chain(reproduction(found)));
                }
                None => lines.extend(output(failure)),
            }
            if let Some(second) = trial.provoked.as_ref().and_then(|it| it.second_fault.as_ref()) {
                lines.push(field("second fault", style::failure(None, &second.message)));
                lines.push(field("", paint(COMMAND, inert(&text::shell_line(&second.replay)))));
            }
            if repeat::verdict(trial) == Verdict::Flaky && trial.reproduction().is_some() {
                lines.push(field(
                    "next",
                    paint(COMMAND, style::command_with("diagnose", &self.flags, &trial.test)),
                ));
            }
        }
        lines
    }
}

fn provocation(trial: &Trial, provoked: &Provoked) -> Vec<String> {
    let headline = match trial.reproduction() {
        Some(Reproduction { lever: Some(_), .. }) => {
            field("result", format_args!("it fails {}", inert(&provoked.how)))
        }
        Some(_) if trial.tally().passes == 0 => {
            field("result", "nothing that we tried makes it pass")
        }
        Some(_) => field(
            "result",
            format_args!(
                "it failed {}, but no change was proven to cause that",
                inert(&provoked.how)
            ),
        ),
        None => field(
            "result",
            format_args!("not reproduced in {}", text::count(trial.outcomes.len(), "run")),
        ),
    };
    vec![headline, field("failed runs", provoked.counts())]
}

/// Whether a provoked failure is the one that people see, and how to see it again.
pub fn reproduction(found: &Reproduction) -> Vec<String> {
    let history = match found.matches_history {
        Some(true) => "this is the failure that ordinary runs have shown",
        Some(false) => "ordinary runs have failed in another way, so this may be a second fault",
        None => "no failure of an ordinary run is on record to compare it with",
    };
    let rate = match found.replayed.runs() {
        0 => "there was no time left to try this again".into(),
        runs => {
            format!(
                "this command failed {} of {}",
                found.replayed.failures,
                text::count(runs, "run")
            )
        }
    };
    vec![
        field("history", history),
        field("replay", paint(COMMAND, inert(&text::shell_line(&found.replay)))),
        field("", rate),
    ]
}

/// A long series is drawn in bins, each of which is red if any of its runs failed.
fn squares(outcomes: &[Outcome]) -> String {
    let bin = outcomes.len().div_ceil(SQUARES).max(1);
    let mark =
        |runs: &[Outcome]| if runs.contains(&Outcome::Fail) { Mark::Failed } else { Mark::Passed };
    let scale =
        if bin > 1 { paint(FAINT, format_args!("  {bin} runs each")) } else { String::new() };
    style::squares(outcomes.chunks(bin).map(mark)) + &scale
}

/// The end of what was printed, less a backtrace and the harness's own report.
fn output(failure: &Failure) -> Vec<String> {
    let ends = ["\nfailures:\n\nfailures:\n", "\nstack backtrace:\n"];
    let own = ends
        .iter()
        .fold(&*failure.output, |text, end| text.rsplit_once(end).map_or(text, |(own, _)| own));
    let lines: Vec<_> = own.lines().filter(|line| !line.trim().is_empty()).collect();
    quoted(lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().copied()).collect()
}

fn quoted<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = String> {
    lines.zip(0..).map(|(line, at)| {
        field(
            if at == 0 { "output" } else { "" },
            format_args!("| {}", inert(&text::clip(line, 200))),
        )
    })
}
