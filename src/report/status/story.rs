//! All that is known of one test.

use serde_json::{Value, json};

use super::{squares, title, when};
use crate::model::finding::{Finding, Note, Reproduction};
use crate::model::overview::{Overview, Place, TestView};
use crate::model::{Mark, Record, State, text};
use crate::report::overview;
use crate::report::style::{self, COMMAND, FAINT, paint};

const SQUARES: usize = 60;
const SHOWN: usize = 5;

pub fn text(overview: &Overview, test: &TestView) -> String {
    let record = &test.test_status.record;
    let mut lines = vec![title(test), style::field("record", record)];
    lines.extend(latest_runs(overview, test));
    let formerly = Vec::from_iter(test.former_ids.iter().map(ToString::to_string)).join(", ");
    let is_flaky = test.test_status.state == Some(State::Flaky);
    let facts = [
        ("where", overview::where_it_fails(overview, test)),
        ("now", overview::failing(&test.test_status)),
        ("severity", test.severity.filter(|_| is_flaky).map(|severity| severity.to_string())),
        ("worse", test.rise().map(overview::rise)),
        ("treatment", Some(overview::treatment(overview, test))),
        ("owners", Some(test.owners.join(" "))),
        ("formerly", Some(formerly)),
        ("first seen", overview.first_seen(test).map(overview::minute)),
    ];
    for (label, fact) in facts {
        let fact = fact.filter(|fact| !fact.is_empty());
        lines.extend(fact.map(|fact| style::field(label, text::inert(&fact))));
    }
    for (number, failure) in overview.last_failures(test, SHOWN).iter().enumerate() {
        let place = (test.places.len() > 1).then(|| format!(" ({})", failure.environment));
        let told = text::inert(&(when(failure) + &place.unwrap_or_default()));
        lines.push(style::field(if number == 0 { "last failed" } else { "" }, told));
    }
    for failure in record.failures.iter().take(SHOWN) {
        let runs = text::count(failure.runs, "run");
        let runs = format!("seen in {runs}, of which {} flaky", failure.flaky_runs);
        lines.push(style::failure_field(failure.location.as_ref(), &failure.message));
        lines.push(style::field("", paint(FAINT, runs)));
    }
    let flips = &record.flips[record.flips.len().saturating_sub(SHOWN)..];
    lines.extend(flips.iter().map(|flip| style::field("suspicious", style::flip(flip))));
    lines.extend(latest_findings(&test.notes).flat_map(finding));
    lines.join("\n") + "\n"
}

/// A row of squares for each of its worst environments, and what they mean.
fn latest_runs(overview: &Overview, test: &TestView) -> Vec<String> {
    let places = &test.places[..test.places.len().min(SHOWN)];
    let records = || places.iter().map(|place| &place.test_status.record);
    let mut lines = Vec::new();
    for (place, record) in places.iter().zip(records()) {
        if test.places.len() > 1 {
            lines.push(text::inert(&format!("{}: {record}", overview.environment(place))));
        }
        lines.push(squares(record, SQUARES));
    }
    let marks = [
        (Mark::Passed, "passed"),
        (Mark::Flaky, "flaky"),
        (Mark::Failed, "failed"),
        (Mark::Outage, "outage"),
    ];
    let has = |record: &Record, mark| record.recent(SQUARES).iter().any(|it| it.mark == mark);
    let seen = marks.into_iter().filter(|(mark, _)| records().any(|record| has(record, *mark)));
    let legend: Vec<_> =
        seen.map(|(mark, word)| format!("{} {word}", style::squares([mark]))).collect();
    lines
        .extend((!places.is_empty()).then(|| format!("{}; the newest is last", legend.join("  "))));
    let labels = ["latest runs"].into_iter().chain(std::iter::repeat(""));
    labels.zip(lines).map(|(label, line)| style::field(label, line)).collect()
}

pub fn json(overview: &Overview, test: &TestView) -> Value {
    let record = &test.test_status.record;
    let signatures = record.failures.iter().map(|failure| {
        json!({
            "signature": failure.signature,
            "message": failure.message,
            "location": failure.location.as_ref().map(ToString::to_string),
            "runs": failure.runs,
            "flaky_runs": failure.flaky_runs,
        })
    });
    let place = |place: &Place| {
        let record = &place.test_status.record;
        json!({
            "env": overview.environment(place).to_string(),
            "state": place.test_status.state,
            "runs": record.runs(),
            "flaky_runs": record.flaky_runs,
            "failed_runs": record.failed_runs,
        })
    };
    let note =
        |note: &Note| json!({ "time": note.time, "commit": note.commit, "finding": note.finding });
    let mut fields = overview::test_json(overview, test);
    fields["deleted"] = test.deleted.into();
    fields["former_ids"] = json!(test.former_ids);
    fields["by_env"] = test.places.iter().map(place).collect();
    fields["last_failures"] =
        overview.last_failures(test, SHOWN).iter().map(overview::failure_json).collect();
    fields["recent"] = record.recent(SQUARES).iter().map(|square| json!(square.mark)).collect();
    fields["signatures"] = signatures.collect();
    fields["flips"] = json!(record.flips);
    fields["findings"] = latest_findings(&test.notes).map(note).collect();
    fields
}

/// The latest note of each kind, oldest first.
fn latest_findings(notes: &[Note]) -> impl Iterator<Item = &Note> {
    let kind = |note: &Note| std::mem::discriminant(&note.finding);
    let is_last = move |(at, note): &(usize, &Note)| {
        notes[at + 1..].iter().all(|later| kind(later) != kind(note))
    };
    notes.iter().enumerate().filter(is_last).map(|(_, note)| note)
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
            let lever =
                found.lever.map(|lever| format!(", with {}", lever.effect())).unwrap_or_default();
            let told = format!("{}{likeness} ({day}{lever})", text::inert(&found.message));
            vec![style::field("reproduced", told), replay(found)]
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
