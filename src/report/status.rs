//! The list of flaky tests, and one test's story.

use std::fmt::Write;

use foldhash::HashSet;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Show;
use super::style::{self, BAD, COMMAND, FAINT, UNSURE, paint};
use crate::model::finding::{Finding, Note, Reproduction};
use crate::model::{
    Environment, Failing, Group, Mark, Pin, PinMode, Severity, Standing, State, text,
};

const SQUARES_IN_LIST: usize = 20;
const SQUARES_IN_STORY: usize = 60;
const SHOWN: usize = 5;
/// A pinned test that was in none of this many latest runs may be gone.
const ABSENT_RUNS: usize = 10;

pub struct Status {
    pub runs: u64,
    /// The times of the loaded runs, oldest first.
    pub recent_runs: Vec<Timestamp>,
    pub environment: Environment,
    /// Where this one has no runs: the environments that have some.
    pub others: Vec<Environment>,
    /// One test was asked for.
    pub story: bool,
    /// The first test is one that we can run ourselves.
    pub first_is_rust: bool,
    pub tests: Vec<Standing>,
    pub groups: Vec<Group>,
    /// For a story: the test's notes, oldest first.
    pub notes: Vec<Note>,
    pub expired: Vec<Pin>,
}

impl Show for Status {
    fn terminal(&self) -> String {
        let mut page = match self.tests.first().filter(|_| self.story) {
            Some(test) => self.story(test),
            None => self.list(),
        };
        for Group { tests, message, runs } in &self.groups {
            let (many, runs) = (text::count(tests.len(), "test"), text::count(*runs, "run"));
            let _ = writeln!(
                page,
                "\n{} {many} failed together in {runs}, on code that also passes them",
                paint(UNSURE, "shared cause")
            );
            let _ = writeln!(page, "{:12} {}", "", text::inert(message));
            for test in tests.iter().take(2 * SHOWN) {
                let _ = writeln!(page, "{:12} {}", "", style::test(test));
            }
            if let Some(more @ 1..) = tests.len().checked_sub(2 * SHOWN) {
                let _ = writeln!(page, "{:12} and {more} more", "");
            }
        }
        if let Some(worst) = self.tests.first().filter(|test| test.state.is_some()) {
            let next = match (self.story, self.first_is_rust, self.notes.last()) {
                (false, ..) => "status",
                (true, true, Some(Note { finding: Finding::Diagnosed(_), .. })) => "verify",
                (true, true, _) => "diagnose",
                (true, false, _) => "fix",
            };
            let _ = writeln!(
                page,
                "\n{}",
                style::field("next", paint(COMMAND, style::command_for(next, &worst.test)))
            );
        }
        page
    }

    fn json(&self) -> Value {
        let group = |group: &Group| json!({ "tests": group.tests, "message": group.message, "runs": group.runs });
        let expired = |pin: &Pin| json!({ "suite": pin.test.suite, "name": pin.test.name, "until": pin.until });
        json!({
            "runs": self.runs,
            "env": self.environment.to_string(),
            "tests": self.tests.iter().map(|test| self.test_json(test)).collect::<Vec<_>>(),
            "groups": self.groups.iter().map(group).collect::<Vec<_>>(),
            "expired_pins": self.expired.iter().map(expired).collect::<Vec<_>>(),
        })
    }
}

impl Status {
    fn list(&self) -> String {
        let place = text::inert(&self.environment.to_string());
        let runs = format!("{} on {place}", text::count(self.runs, "run"));
        if self.tests.is_empty() {
            return match self.runs {
                0 if let Some(others) = self.other_environments() => {
                    format!(
                        "No runs on {place} yet. History has {others}; `--env` chooses a label.\n"
                    )
                }
                0 => format!(
                    "No runs on {place} yet. Start with `cargo flaky run` or `cargo flaky gate FILE`.\n"
                ),
                _ => format!("No flaky tests in {runs}.\n"),
            };
        }
        let counts = self.tests.chunk_by(|a, b| a.state == b.state);
        let counts: Vec<_> = counts
            .filter_map(|tests| Some(format!("{} {}", tests.len(), tests[0].state?)))
            .collect();
        let mut page = format!("{} in {runs}\n", counts.join(", "));
        // A group is one finding, so its tests are named there and nowhere else.
        let grouped: HashSet<_> = self.groups.iter().flat_map(|group| &group.tests).collect();
        let apart = |it: &&Standing| it.quarantine.is_some() || !grouped.contains(&it.test);
        for standing in self.tests.iter().filter(apart) {
            let squares = style::squares(
                standing.record.recent(SQUARES_IN_LIST).iter().map(|square| square.mark),
            );
            let gap = if squares.is_empty() { "" } else { " " };
            let _ = writeln!(page, "\n{}", title(standing));
            let _ = writeln!(
                page,
                "{:12} {squares}{gap}{}; {}",
                "",
                standing.record,
                self.treatment(standing)
            );
            page.extend(failing(standing).map(|since| format!("{:12} {since}\n", "")));
        }
        page
    }

    fn other_environments(&self) -> Option<String> {
        let others = self.others.iter().filter(|other| **other != self.environment);
        others
            .map(|other| text::inert(&other.to_string()))
            .reduce(|all, next| format!("{all}, {next}"))
    }

    fn story(&self, standing: &Standing) -> String {
        let record = &standing.record;
        let mut lines = vec![title(standing), style::field("record", record)];
        if record.runs() > 0 {
            let recent = record.recent(SQUARES_IN_STORY);
            let marks = [
                (Mark::Passed, "passed"),
                (Mark::Flaky, "flaky"),
                (Mark::Failed, "failed"),
                (Mark::Outage, "outage"),
            ];
            let seen = marks
                .into_iter()
                .filter(|(mark, _)| recent.iter().any(|square| square.mark == *mark));
            let legend: Vec<_> =
                seen.map(|(mark, word)| format!("{} {word}", style::squares([mark]))).collect();
            lines.push(style::field(
                "latest runs",
                style::squares(recent.iter().map(|square| square.mark)),
            ));
            lines.push(style::field("", format_args!("{}; the newest is last", legend.join("  "))));
        }
        lines.extend(failing(standing).map(|since| style::field("now", since)));
        lines.extend(record.flaky.then(|| style::field("severity", record.severity())));
        lines.push(style::field("treatment", self.treatment(standing)));
        for failure in record.failures.iter().take(SHOWN) {
            let runs =
                format!("{}, {} flaky", text::count(failure.runs, "run"), failure.flaky_runs);
            let what = style::failure(failure.location.as_ref(), &failure.message);
            lines.push(style::field(
                "failure",
                format_args!("{what} {}", paint(FAINT, format_args!("({runs})"))),
            ));
        }
        let flips = &record.flips[record.flips.len().saturating_sub(SHOWN)..];
        lines.extend(flips.iter().map(|flip| style::field("flip", style::flip(flip))));
        lines.extend(self.latest_findings().flat_map(finding));
        lines.join("\n") + "\n"
    }

    /// The latest note of each kind, oldest first.
    fn latest_findings(&self) -> impl Iterator<Item = &Note> {
        let kind = |note: &Note| std::mem::discriminant(&note.finding);
        let notes = self.notes.iter().enumerate();
        notes
            .filter(move |(at, note)| {
                self.notes[at + 1..].iter().all(|later| kind(later) != kind(note))
            })
            .map(|(_, note)| note)
    }

    fn treatment(&self, standing: &Standing) -> String {
        let record = &standing.record;
        let Some(pin) = &standing.pin else {
            return match standing.quarantine {
                Some(_) => format!(
                    "quarantined for {}",
                    text::count(record.clean_needed - record.clean_streak, "more clean run")
                ),
                None => "not quarantined".into(),
            };
        };
        let until = pin.until.map(|day| format!(" until {day}")).unwrap_or_default();
        let reason = pin
            .reason
            .as_ref()
            .map(|reason| format!(" ({})", text::inert(reason)))
            .unwrap_or_default();
        let absent = if self.is_absent(standing) {
            "; it is missing from the latest runs, and may be gone"
        } else {
            ""
        };
        format!("pinned as `{}`{until}{reason}{absent}", pin.mode)
    }

    fn is_absent(&self, standing: &Standing) -> bool {
        let Some(since) = self.recent_runs.iter().rev().take(ABSENT_RUNS).next_back() else {
            return false;
        };
        standing.quarantine != Some(PinMode::Skip)
            && standing.record.squares.last().is_none_or(|last| last.time < *since)
    }

    fn test_json(&self, standing: &Standing) -> Value {
        let record = &standing.record;
        let mut fields = json!({
            "suite": standing.test.suite,
            "name": standing.test.name,
            "state": standing.state,
            "quarantine": standing.quarantine,
            "severity": (record.runs() > 0).then(|| record.severity()),
            "runs": record.runs(),
            "flaky_runs": record.flaky_runs,
            "failed_runs": record.failed_runs,
            "failing_since": standing.failing.as_ref().and_then(|failing| failing.since.as_ref()),
            "pin": standing.pin.as_ref().map(|pin| json!({ "reason": pin.reason, "since": pin.since, "until": pin.until })),
        });
        if self.story {
            let failures = record.failures.iter().map(|failure| {
                json!({
                    "signature": failure.signature,
                    "message": failure.message,
                    "location": failure.location.as_ref().map(ToString::to_string),
                    "runs": failure.runs,
                    "flaky_runs": failure.flaky_runs,
                })
            });
            fields["recent"] =
                record.recent(SQUARES_IN_STORY).iter().map(|square| json!(square.mark)).collect();
            fields["signatures"] = failures.collect();
            fields["flips"] = json!(record.flips);
            fields["findings"] = self.latest_findings().map(|note| json!({ "time": note.time, "commit": note.commit, "finding": note.finding })).collect();
        }
        fields
    }
}

fn failing(standing: &Standing) -> Option<String> {
    let Failing { since, runs } = standing.failing.as_ref()?;
    let since = since.as_deref().map(|commit| format!(" since {}", text::short_commit(commit)));
    let runs = text::count(*runs, "run");
    Some(format!("failing on the default branch{} ({runs})", since.unwrap_or_default()))
}

fn title(standing: &Standing) -> String {
    let severity = standing.record.severity();
    let colour = if severity >= Severity::High { BAD } else { UNSURE };
    let test = style::test(&standing.test);
    match standing.state {
        Some(state @ State::Flaky) if standing.record.flaky_runs > 0 => {
            let severity = paint(FAINT, format_args!("({severity})"));
            style::heading(colour, state, format_args!("{test} {severity}"))
        }
        Some(state @ State::Failing) => style::heading(BAD, state, test),
        Some(state) => style::heading(UNSURE, state, test),
        None => style::field("test", test),
    }
}

fn finding(note: &Note) -> Vec<String> {
    let day = note.time.strftime("%Y-%m-%d");
    let replay = |found: &Reproduction| {
        style::field("replay", paint(COMMAND, text::inert(&text::shell_line(&found.replay))))
    };
    match &note.finding {
        Finding::Verified => vec![style::field("verified", format_args!("as fixed on {day}"))],
        Finding::Provoked(found) => {
            let likeness = match found.matches_history {
                Some(true) => ", as in ordinary runs",
                Some(false) => ", unlike its failures in ordinary runs",
                None => "",
            };
            let lever = found.lever.map(|lever| format!(" by {lever}")).unwrap_or_default();
            let told = format!("{}{likeness} ({day}{lever})", text::inert(&found.message));
            vec![style::field("provoked", told), replay(found)]
        }
        Finding::Diagnosed(diagnosis) => {
            let cause = diagnosis.cause;
            let told = style::field(
                "diagnosis",
                format_args!("{cause}: {} ({day})", text::inert(&diagnosis.summary)),
            );
            [told].into_iter().chain(diagnosis.reproduction.as_ref().map(replay)).collect()
        }
    }
}
