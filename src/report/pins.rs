//! What `pin --import` found, and what the user can now delete.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{Message, style};
use crate::model::{Pin, TestId, text};
use crate::workspace::SETTINGS_FILE;

/// A setting or an attribute by which a team treats tests as flaky.
pub struct ImportedEntry {
    /// Its file and line.
    pub place: String,
    /// Empty if it is not taken over.
    pub tests: Vec<TestId>,
    /// For the pins.
    pub reason: String,
    /// What the user should do with it, in full sentences.
    pub advice: String,
}

/// `new` are the pins for those of the sources' tests that had none.
pub fn imported(sources: &[ImportedEntry], new: &[Pin], dry_run: bool) -> Message {
    let mut page = String::new();
    let is_new = |test: &TestId| new.iter().any(|pin| pin.test == *test);
    for ImportedEntry { place, tests, advice, .. } in sources {
        let _ = writeln!(page, "{}", style::heading(style::UNSURE, "from", text::inert(place)));
        for test in tests {
            let label = if is_new(test) { "pin" } else { "has a pin" };
            let _ = writeln!(page, "{}", style::field(label, style::test(test)));
        }
        let _ = writeln!(
            page,
            "{}\n",
            style::field(if tests.is_empty() { "no pin" } else { "then" }, advice)
        );
    }
    let pins = text::count(new.len(), "test");
    page += &match (sources, new) {
        ([], _) => "There is nothing to import: nextest's settings give no retries, and no test is ignored as flaky.".into(),
        (_, []) => "There is nothing to pin.".into(),
        _ if dry_run => format!("This would pin {pins} as `retry`. Nothing was written."),
        _ => format!("Pinned {pins} as `retry` in {SETTINGS_FILE}. Only `cargo flaky` and the `quarantine` profile read pins."),
    };
    let source =
        |it: &ImportedEntry| json!({ "place": it.place, "tests": it.tests, "advice": it.advice });
    let json = json!({
        "ok": true,
        "dry_run": dry_run,
        "tests": tests_json(new),
        "sources": sources.iter().map(source).collect::<Value>(),
    });
    Message::new(page, json)
}

pub fn tests_json(pins: &[Pin]) -> Value {
    let test = |pin: &Pin| json!({ "suite": pin.test.suite, "name": pin.test.name, "quarantine": pin.mode });
    pins.iter().map(test).collect()
}
