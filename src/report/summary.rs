//! The closing summary of `run` and `gate`.

use std::fmt::Write;

use serde_json::{Value, json};

use super::style::{self, BAD, COMMAND, FAINT, GOOD, UNSURE, paint};
use super::{Show, diagnosis, markdown};
use crate::model::{Counts, Exit, Judged, Judgement, Outcome, Verdict, text};

/// After this many tests of one verdict in full, the rest get a line each.
const IN_FULL: usize = 15;
/// And after this many, only the JSON has them.
const NAMED: usize = 500;
const RUNNER_ERROR: &str =
    "any error that the runner printed above is about these failures, and none of them blocks";

#[derive(Default)]
pub struct Summary {
    pub judgement: Judgement,
    /// The runner's own output stands above it.
    pub follows_runner: bool,
    /// If we built these tests ourselves: the flags that build them again.
    pub flags: Option<Vec<String>>,
    /// What `status` needs to find the same history.
    pub reading_flags: Vec<String>,
}

impl Show for Summary {
    fn terminal(&self) -> String {
        let mut page = String::new();
        // What blocks comes last, nearest to the reader's eye.
        for tests in self
            .judgement
            .tests
            .chunk_by(|a, b| (a.blocking, a.verdict) == (b.blocking, b.verdict))
            .rev()
        {
            let in_full = if tests[0].verdict == Verdict::Unrun { 0 } else { IN_FULL };
            let (full, brief) = tests.split_at(in_full.min(tests.len()));
            full.iter().for_each(|test| self.describe(test, &mut page));
            page.extend((!brief.is_empty()).then_some('\n'));
            for test in brief.iter().take(NAMED) {
                let why = if in_full == 0 {
                    String::new()
                } else {
                    format!(": {}", text::inert(&test.why))
                };
                let _ = writeln!(page, "{}{}", title(test), paint(FAINT, why));
            }
            if brief.len() > NAMED {
                let _ = writeln!(
                    page,
                    "{:12} and {} more; --json lists them all",
                    "",
                    brief.len() - NAMED
                );
            }
        }
        if let Some(why) = self.judgement.shortfall() {
            let _ = writeln!(page, "\n{}", style::heading(BAD, "incomplete", text::inert(why)));
        }
        if let Some(retry) = &self.judgement.retry {
            let _ = writeln!(page, "\n{}", style::heading(UNSURE, "retry", retry.introduction()));
            let command = paint(COMMAND, text::inert(&retry.command));
            let _ = writeln!(page, "{}", style::field("", command));
        }
        let Counts { flaky, excused, .. } = self.judgement.counts;
        if self.follows_runner && self.judgement.ok() && flaky + excused > 0 {
            let _ = writeln!(page, "\n{}", style::field("note", RUNNER_ERROR));
        }
        let gap = if page.is_empty() { "" } else { "\n" };
        format!("{page}{gap}{:7}{}\n", "", headline(&self.judgement))
    }

    fn json(&self) -> Value {
        json(&self.judgement)
    }

    fn exit(&self) -> Exit {
        Exit::green_if(self.judgement.ok())
    }

    fn markdown(&self) -> String {
        markdown::judgement(&self.judgement)
    }
}

impl Summary {
    fn describe(&self, test: &Judged, page: &mut String) {
        let _ = writeln!(page, "\n{}", title(test));
        let mut lines = Vec::new();
        let attempts = test.result.attempts.iter().map(|attempt| {
            paint(
                if attempt.outcome == Outcome::Fail { BAD } else { GOOD }
                    .effects(Default::default()),
                attempt.outcome,
            )
        });
        lines.push(style::field("attempts", attempts.collect::<Vec<_>>().join(", ")));
        if let Some(failure) = test.result.failure().filter(|failure| !failure.message.is_empty()) {
            lines.push(style::failure_field(failure.location.as_ref(), &failure.message));
        }
        lines.push(style::field("record", test.record.to_string()));
        if let Some(flip) = &test.flip {
            lines.push(style::field("suspicious", style::flip(flip)));
        }
        let effect = match test.verdict {
            _ if test.blocking => "blocks: ",
            Verdict::Passed => "",
            _ => "does not block: ",
        };
        lines.push(style::field("why", format!("{effect}{}", text::inert(&test.why))));
        if let Some(found) = self.judgement.diagnosis_of(test) {
            lines.push(style::field("cause", text::inert(&diagnosis::headline(found))));
            if let Some(case) = &found.reproduction {
                lines.push(style::field(
                    "replay",
                    paint(COMMAND, text::inert(&text::shell_line(&case.replay))),
                ));
            }
        }
        lines.push(style::field("next", paint(COMMAND, self.next_command(test))));
        let _ = writeln!(page, "{}", lines.join("\n"));
    }

    fn next_command(&self, test: &Judged) -> String {
        let id = &test.result.id;
        let intermittent = test.result.has(Outcome::Pass) || test.flip.is_some();
        let Some(flags) = self.flags.as_deref().filter(|_| !id.is_doctest()) else {
            return style::command_with("status", &self.reading_flags, id);
        };
        if self.judgement.diagnosis_of(test).is_some() {
            style::command_with("fix", flags, id)
        } else if intermittent {
            style::command_with("diagnose", flags, id)
        } else {
            let (flags, name) = (flags.iter().map(String::as_str), text::inert(&id.name));
            let start = ["cargo", "flaky", "run"].into_iter();
            text::shell_line(start.chain(flags).chain(["--", "--exact", &name]))
        }
    }
}

fn title(test: &Judged) -> String {
    let colour = match test.verdict {
        _ if test.blocking => BAD,
        Verdict::Passed => GOOD,
        _ => UNSURE,
    };
    style::heading(colour, test.verdict, style::test(&test.result.id))
}

/// "green 41 passed, 1 flaky".
pub fn headline(judgement: &Judgement) -> String {
    let colour = if judgement.ok() { paint(GOOD, "green") } else { paint(BAD, "  red") };
    format!("{colour} {}", judgement.counts)
}

pub fn json(judgement: &Judgement) -> Value {
    let test = |test: &Judged| {
        let failure = test.result.failure();
        json!({
            "suite": test.result.id.suite,
            "name": test.result.reported_name(),
            "verdict": test.verdict,
            "blocking": test.blocking,
            "attempts": test.result.attempts.iter().map(|attempt| attempt.outcome).collect::<Vec<_>>(),
            "why": test.why,
            "flip": test.flip,
            "new": test.new,
            "failing_since": test.failing_since,
            "comparison": test.comparison,
            "diagnosis": judgement.diagnosis_of(test).map(|found| diagnosis::json(&test.result.id, found)),
            "outage": test.outage,
            "message": failure.map(|failure| &failure.message).filter(|message| !message.is_empty()),
            "location": failure.and_then(|failure| failure.location.as_ref()).map(ToString::to_string),
            "runs": test.record.runs(),
            "flaky_runs": test.record.flaky_runs,
        })
    };
    let mut document = json!({
        "ok": judgement.ok(),
        "incomplete": judgement.incomplete.is_some(),
        "incomplete_why": judgement.shortfall(),
        "retry_command": judgement.retry.as_ref().map(|retry| &retry.command),
        "counts": judgement.counts,
    });
    // `json!` would copy the list.
    document["tests"] = judgement.tests.iter().map(test).collect();
    document
}
