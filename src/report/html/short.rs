//! The report's short forms: Markdown for a pull-request comment, and JSON.

use serde_json::{Value, json};

use super::entry::Entry;
use super::{Report, spent};
use crate::model::text;
use crate::report::markdown::{code, prose, table};

const MOST_TESTS: usize = 10;
const MOST_GROUPS: usize = 3;

impl Report {
    pub fn markdown(&self) -> String {
        let total = self.total();
        let mut parts = vec![
            format!("### cargo flaky: {}\n", self.headline()),
            format!(
                "{}. Flaky failures turned {} red; {} stayed green in spite of them.\n",
                prose(&self.scope()),
                text::count(total.red_runs, "run"),
                total.saved_runs,
            ),
        ];
        if self.damaged {
            parts.push("⚠️ Part of the history could not be read.\n".to_owned());
        }
        if !self.entries.is_empty() {
            let headings = ["Test", "Severity", "History", "Red runs", "Retry time", "Owner"];
            parts.push(table(
                headings,
                self.entries.iter().map(|entry| self.row(entry)),
                MOST_TESTS,
            ));
        }
        parts.extend(self.groups.iter().take(MOST_GROUPS).map(|group| {
            let (tests, runs) =
                (text::count(group.tests.len(), "test"), text::count(group.runs, "run"));
            format!("{tests} failed together in {runs}: {}\n", code(&group.message))
        }));
        if !self.pins.is_empty() {
            let rows = self.pins.iter().map(|pin| {
                let reason = prose(pin.reason.as_deref().unwrap_or_default());
                [
                    code(&pin.test.to_string()),
                    pin.mode.to_string(),
                    self.age(pin),
                    self.expiry(pin),
                    reason,
                ]
            });
            parts.push(table(["Pinned", "Mode", "Age", "Until", "Reason"], rows, MOST_TESTS));
        }
        parts.join("\n")
    }

    pub fn json(&self) -> Value {
        let test = |entry: &Entry| {
            json!({
                "suite": entry.test.suite,
                "name": entry.test.name,
                "environment": entry.environment,
                "state": entry.state,
                "quarantine": entry.quarantine,
                "severity": entry.severity(),
                "runs": entry.record.runs(),
                "flaky_runs": entry.record.flaky_runs,
                "red_runs": entry.record.red_runs,
                "retry_time_ms": entry.record.retry_time.as_millis(),
                "owners": entry.owners,
            })
        };
        let total = self.total();
        json!({
            "runs": total.runs,
            "red_runs": total.red_runs,
            "saved_runs": total.saved_runs,
            "retry_time_ms": total.retry_time.as_millis(),
            "tests": self.entries.iter().map(test).collect::<Value>(),
        })
    }

    fn row(&self, entry: &Entry) -> [String; 6] {
        let place =
            (self.environments.len() > 1).then(|| format!(" on {}", code(&entry.environment)));
        [
            code(&entry.test.to_string()) + &place.unwrap_or_default(),
            entry.badge(),
            entry.record.to_string(),
            entry.record.red_runs.to_string(),
            spent(&entry.record.retry_time),
            // As code, so that a comment does not notify whole teams.
            code(&entry.owners.join(" ")),
        ]
    }
}
