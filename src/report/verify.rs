//! What `verify` shows: each check, and what follows from them.

use std::time::Duration;

use serde_json::{Value, json};

use super::style::{self, BAD, COMMAND, GOOD, UNSURE, field, inert, paint};
use super::{Show, trial};
use crate::judge::verify::{conclusion, ruled_out};
use crate::model::trial::Trial;
use crate::model::verification::{Check, Conclusion, Margin, Obstacle, Stage, Verification};
use crate::model::{Exit, Tally, TestStatus, text};

pub struct Verified {
    /// From before the checks.
    pub test_status: TestStatus,
    pub found: Verification,
    /// How the test used to fare in ordinary runs.
    pub natural: Option<Tally>,
    /// History held it to be flaky, and no longer does.
    pub released: bool,
    /// The budget, and how much of it was used.
    pub time: Duration,
    pub elapsed: Duration,
}

/// To two significant digits, rounded up.
fn percent(rate: f64) -> String {
    let decimals = (-rate.log10()).ceil().clamp(1.0, 9.0) as usize - 1;
    let scale = 10_f64.powi(decimals as i32);
    format!("{:.decimals$}%", (rate * 100.0 * scale - 1e-9).ceil() / scale)
}

fn check_line(check: &Check) -> String {
    let label = match check.stage {
        Stage::Base => "old code",
        Stage::Saved => "old replay",
        Stage::Margin => "long pauses",
        Stage::Search => "new search",
        Stage::Company => "with others",
        Stage::Plain => "plain",
    };
    let runs = text::count(check.tally.runs(), "run");
    let outcome = match check.tally {
        Tally { passes: 0, failures: 0 } => "no runs".into(),
        Tally { failures: 0, .. } => format!("no failure in {runs}"),
        Tally { failures, .. } => format!("failed {failures} of {runs}"),
    };
    let short = match check.is_short() && check.tally.failures == 0 {
        true => format!(" (it takes {})", text::count(check.needed, "run")),
        false => String::new(),
    };
    field(label, format_args!("{outcome} {}{short}", inert(&check.how)))
}

fn margin(Margin { pause, survived }: Margin) -> String {
    let pause = text::duration(pause);
    match survived.map(text::duration) {
        Some(before) => format!(
            "a wider margin, not a fix: it survives the pause of {before} that used to break it, but not one of {pause}"
        ),
        None => format!(
            "it counts on a sleep, and a pause of {pause} breaks it; a longer sleep is only a wider margin"
        ),
    }
}

fn obstacle(found: &Obstacle) -> String {
    const NOT_FIXED: &str = "a test that does not run is not fixed, and it";
    match found {
        Obstacle::OtherFlags(flags) => {
            format!("it has only failed in builds with `{}`, so add that", flags.join(" "))
        }
        Obstacle::NotBuilt => format!(
            "{NOT_FIXED} is not among the tests that were built: it was deleted or renamed, or needs other flags"
        ),
        Obstacle::NotRun => format!(
            "{NOT_FIXED} is ignored, or the profile's filter leaves it out; to verify it all the same, \
            pass `--run-ignored all` or `--ignore-default-filter`",
        ),
    }
}

impl Verified {
    /// The conclusion, in a sentence.
    fn why(&self) -> String {
        let checks = &self.found.checks;
        let ruled_out = ruled_out(&self.found).map(|rate| {
            format!("a failure rate of {} or more is ruled out (95% confidence)", percent(rate))
        });
        match (conclusion(&self.found), self.found.margin, &self.found.obstacle) {
            (.., Some(found)) => obstacle(found),
            (_, Some(found), _) => margin(found),
            (Conclusion::Fixed, ..) => ruled_out.unwrap_or_default(),
            (Conclusion::Failing, ..) => {
                let trial =
                    self.found.failing.as_ref().filter(|trial| trial.reproduction().is_some());
                let how = trial.and_then(|trial| trial.provoked.as_ref());
                format!("it still fails {}", how.map_or("in plain runs", |provoked| &provoked.how))
            }
            (Conclusion::Inconclusive, ..) => {
                let short = checks.iter().any(Check::is_short).then(|| {
                    format!("a budget of {} was too small to tell", text::duration(self.time))
                });
                let doubts = checks.iter().filter_map(|check| check.doubt.clone());
                let only = ruled_out.map(|ruled_out| format!("only {ruled_out}"));
                let unproven = match (self.found.unchanged, self.found.shown) {
                    (true, _) => Some(
                        "it has failed on this very code, so nothing was fixed, and the cause lies in what differs here",
                    ),
                    (_, false) => Some(
                        "its failure was never shown here on the old code, so passing proves no fix: \
                        run `stress` before the fix, or name a commit without it with --base",
                    ),
                    _ => None,
                };
                let all = unproven.map(String::from).into_iter().chain(short).chain(doubts);
                all.chain(only).collect::<Vec<_>>().join("; ")
            }
        }
    }

    fn failure(&self, failing: &Trial) -> Vec<String> {
        let failure = failing
            .failure
            .iter()
            .map(|failure| style::failure_field(failure.location.as_ref(), &failure.message));
        let replay = failing.reproduction().map(trial::reproduction).unwrap_or_default();
        let cure = self.found.margin.map(|_| {
            field(
                "cure",
                "wait for the event itself: join, receive, or poll with a deadline of seconds",
            )
        });
        failure.chain(replay).chain(cure).collect()
    }

    fn quarantine(&self) -> Vec<String> {
        let TestStatus { test, record, pin, .. } = &self.test_status;
        let learned = match (record.flaky, self.released) {
            (_, true) if pin.is_none() => Some("released".into()),
            (true, false) => {
                Some("not released, since history was not written; see --record".into())
            }
            _ => None,
        };
        let pinned = pin.as_ref().map(|_| {
            let unpin = paint(COMMAND, style::command_for("unpin", test));
            format!("a pin still holds it; remove that with {unpin}")
        });
        learned.into_iter().chain(pinned).map(|line: String| field("quarantine", line)).collect()
    }

    /// A budget that should do, by the pace so far.
    fn enough_time(&self) -> Option<Duration> {
        let checks = self.found.checks.iter();
        let made: u64 = checks.clone().map(|check| check.tally.runs()).sum();
        let missing = checks.map(|check| check.needed.saturating_sub(check.tally.runs()));
        let missing = missing.fold(0, u64::saturating_add);
        let seconds =
            1.5 * self.elapsed.as_secs_f64() * (1.0 + missing as f64 / made.max(1) as f64);
        (missing > 0).then(|| Duration::from_secs((seconds / 60.0).ceil() as u64 * 60))
    }
}

impl Show for Verified {
    fn terminal(&self) -> String {
        let conclusion = conclusion(&self.found);
        let (colour, word) = match conclusion {
            Conclusion::Fixed => (GOOD, "FIXED"),
            Conclusion::Failing => (BAD, "FAILING"),
            Conclusion::Inconclusive => (UNSURE, "INCONCLUSIVE"),
        };
        let test = style::test(&self.test_status.test);
        let mut lines = vec![style::heading(colour, word, test)];
        lines.extend(self.natural.map(|old| {
            field("before", format_args!("failed {} runs ({})", old.failed(), percent(old.rate())))
        }));
        lines.extend(self.found.checks.iter().map(check_line));
        lines.extend(self.found.lacking.iter().map(|levers| field("not tried", inert(levers))));
        lines.push(field("result", inert(&self.why())));
        match (&self.found.failing, conclusion) {
            (Some(failing), _) => lines.extend(self.failure(failing)),
            (None, Conclusion::Fixed) => lines.extend(self.quarantine()),
            (None, _) => lines.extend(self.enough_time().map(|time| {
                field("next", format_args!("try again with --time {}m", time.as_secs() / 60))
            })),
        }
        format!("{}\n", lines.join("\n"))
    }

    fn json(&self) -> Value {
        let failing = self.found.failing.as_ref();
        let failure = failing.and_then(|trial| trial.failure.as_ref());
        let millis = |time: Duration| time.as_millis() as u64;
        json!({
            "result": conclusion(&self.found),
            "suite": self.test_status.test.suite,
            "name": self.test_status.test.name,
            "why": self.why(),
            "old_rate": self.natural.map(Tally::rate),
            "ruled_out_rate": ruled_out(&self.found),
            "margin": self.found.margin.map(|margin| json!({
                "pause_ms": millis(margin.pause),
                "survived_ms": margin.survived.map(millis),
            })),
            "checks": self.found.checks,
            "not_tried": self.found.lacking,
            "message": failure.map(|failure| &failure.message),
            "location": failure.and_then(|failure| failure.location.as_ref()).map(ToString::to_string),
            "replay": failing.and_then(Trial::reproduction).map(|found| &found.replay),
            "released": self.released,
            "pinned": self.test_status.pin.is_some(),
            "duration_ms": millis(self.elapsed),
        })
    }

    fn exit(&self) -> Exit {
        Exit::green_if(conclusion(&self.found) == Conclusion::Fixed)
    }
}

#[cfg(test)]
#[test]
fn a_rate_is_never_shown_lower_than_it_is() {
    let shown = [1.0, 0.951, 0.1, 0.0296, 0.000_998].map(percent);
    assert_eq!(shown, ["100%", "96%", "10%", "3.0%", "0.100%"]);
}
