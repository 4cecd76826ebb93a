//! What the gate would have said of past runs.

use std::fmt::Write;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Show, style, summary};
use crate::model::{Judgement, text};

pub struct JudgedRun {
    pub commit: Option<String>,
    pub time: Timestamp,
    pub label: Option<String>,
    pub judgement: Judgement,
}

pub struct PastRuns {
    pub runs: Vec<JudgedRun>,
    pub recorded: bool,
}

impl Show for PastRuns {
    fn terminal(&self) -> String {
        let mut page = String::new();
        for JudgedRun { commit, time, label, judgement } in &self.runs {
            let commit = text::inert(commit.as_deref().map_or("", text::short_commit));
            let label = label
                .as_ref()
                .map(|label| format!("  [{}]", text::inert(label)))
                .unwrap_or_default();
            let time = time.strftime("%Y-%m-%d %H:%M");
            let _ = writeln!(page, "{time}  {commit:10}  {}{label}", summary::headline(judgement));
            for test in judgement.tests.iter().filter(|test| test.blocking).take(3) {
                let _ = writeln!(
                    page,
                    "{:30}{}: {}",
                    "",
                    style::test(&test.result.id),
                    text::inert(&test.why)
                );
            }
        }
        let count = |wanted: fn(&Judgement) -> bool| {
            self.runs.iter().filter(|run| wanted(&run.judgement)).count()
        };
        let _ = writeln!(
            page,
            "\nOf {}, {} would have been red. {} had flaky or excused failures, and would have been green.\n{}",
            text::count(self.runs.len(), "run"),
            count(|run| !run.ok()),
            count(|run| run.ok() && run.counts.flaky + run.counts.excused > 0),
            if self.recorded {
                "They are in history now: see `cargo flaky status`."
            } else {
                "Nothing was recorded."
            },
        );
        page
    }

    fn json(&self) -> Value {
        let run = |run: &JudgedRun| {
            let mut fields = summary::json(&run.judgement);
            fields["commit"] = json!(run.commit);
            fields["time"] = json!(run.time);
            fields["env"] = json!(run.label);
            fields
        };
        json!({ "recorded": self.recorded, "runs": self.runs.iter().map(run).collect::<Vec<_>>() })
    }
}
