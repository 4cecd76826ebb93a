//! The report's short forms: Markdown for a pull-request comment, and JSON.

use serde_json::{Value, json};

use super::entry::Entry;
use super::{Holder, Report, Share, spent};
use crate::model::text;
use crate::report::markdown::{code, prose, table};
use crate::report::overview;

const MOST_TESTS: usize = 10;
const MOST_GROUPS: usize = 3;

impl Report {
    pub fn markdown(&self) -> String {
        let (total, entries) = (self.total(), self.entries());
        let mut parts = vec![
            format!("### cargo flaky: {}\n", self.headline()),
            format!(
                "{}. Flaky failures turned {} red; {} stayed green in spite of them.\n",
                prose(&self.scope()),
                text::count(total.red_runs, "run"),
                total.saved_runs,
            ),
        ];
        if self.overview.damaged {
            parts.push("⚠️ Part of the history could not be read.\n".to_owned());
        }
        if !entries.is_empty() {
            let headings = ["Test", "Severity", "History", "Red runs", "Retry time", "Owner"];
            parts.push(table(headings, entries.iter().map(row), MOST_TESTS));
        }
        let groups = self.overview.groups.iter().take(MOST_GROUPS);
        parts.extend(groups.map(|it| format!("{}: {}\n", self.toll(it), code(&it.message))));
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
            let mut fields = overview::test_json(&self.overview, entry.test);
            fields["environment"] = fields["envs"][0].clone();
            fields["new"] = self.is_new(entry.test).into();
            fields["red_runs"] = entry.cost.red_runs.into();
            fields["retry_time_ms"] = json!(entry.cost.retry_time.as_millis());
            fields
        };
        let owner = |Share { holder, tests, cost }| {
            let owner = match holder {
                Holder::Owner(owner) => Some(owner),
                Holder::Nobody => None,
                Holder::Past => return None,
            };
            Some(
                json!({ "owner": owner, "tests": tests, "red_runs": cost.red_runs, "retry_time_ms": cost.retry_time.as_millis() }),
            )
        };
        let total = self.total();
        json!({
            "runs": self.runs.len(),
            "red_runs": total.red_runs,
            "saved_runs": total.saved_runs,
            "retry_time_ms": total.retry_time.as_millis(),
            "new": self.count_new(),
            "recovered": self.count_recovered(),
            "owners": self.shares().into_iter().filter_map(owner).collect::<Value>(),
            "tests": self.entries().iter().map(test).collect::<Value>(),
        })
    }
}

fn row(entry: &Entry) -> [String; 6] {
    let place = entry.where_it_fails().map(|place| format!(", {}", prose(&place)));
    let worse = if entry.test.rise().is_some() { ", worse" } else { "" };
    [
        code(&entry.test.id().to_string()) + &place.unwrap_or_default(),
        entry.badge() + worse,
        entry.record.to_string(),
        entry.cost.red_runs.to_string(),
        spent(&entry.cost.retry_time),
        // As code, so that a comment does not notify whole teams.
        code(&entry.test.owners.join(" ")),
    ]
}
