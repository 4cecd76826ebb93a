//! What the `history` commands print, and the lines of `history export`.

use serde_json::{Value, json};

use super::{Message, Show, style};
use crate::history::{Added, Pruned, Synced};
use crate::model::finding::Note;
use crate::model::text::count;
use crate::model::{Environment, Exit, Names, PastFailure, PastRun, RunKind};

fn amount(added: &Added) -> String {
    match added.notes {
        0 => count(added.runs, "new run"),
        notes => format!("{} and {}", count(added.runs, "new run"), count(notes, "finding")),
    }
}

fn added_json(added: &Added) -> Value {
    json!({ "runs": added.runs, "notes": added.notes, "unreadable": added.unusable })
}

pub fn merged(added: &Added) -> Message {
    let whole = added.unusable.is_empty();
    let text = if whole {
        format!("Merged {}.", amount(added))
    } else {
        format!("Merged {}, and left out {}.", amount(added), count(added.unusable.len(), "file"))
    };
    let exit = if whole { Exit::Green } else { Exit::Usage };
    Message { text, json: json!({ "ok": whole, "merged": added_json(added) }), exit }
}

pub fn synced(store: &str, synced: &Synced) -> Message {
    let Synced { pulled, pushed, failure } = synced;
    let pull = format!("Pulled {} from {}", amount(pulled), style::inert(store));
    let text = match (pushed, failure) {
        (Some(pushed), _) => format!("{pull}, and pushed {}.", amount(pushed)),
        (None, None) => format!("{pull}."),
        (None, Some(_)) if pulled.runs + pulled.notes > 0 => format!("{pull}, then stopped."),
        (None, Some(_)) => "Not synced; nothing here was lost.".to_owned(),
    };
    let json = json!({
        "synced": failure.is_none(),
        "pulled": added_json(pulled),
        "pushed": pushed.as_ref().map(added_json),
        "warning": failure.as_ref().map(|error| format!("{error:#}")),
    });
    Message::new(text, json)
}

pub fn pruned(environments: &[Pruned], dry_run: bool) -> Message {
    let (drop, keep) = if dry_run { ("would drop", "keep") } else { ("dropped", "kept") };
    let line = |it: &Pruned| {
        let name = style::paint(style::STRONG, style::inert(&it.environment.to_string()));
        let (dropped, kept) = (count(it.dropped, "run"), count(it.kept, "run"));
        format!("{name}: {drop} {dropped} and {keep} {kept}\n")
    };
    let text = match environments {
        [] => "There is no history to prune.".to_owned(),
        _ => environments.iter().map(line).collect(),
    };
    let entry = |it: &Pruned| {
        in_environment(&it.environment, json!({ "dropped": it.dropped, "kept": it.kept }))
    };
    let entries: Vec<_> = environments.iter().map(entry).collect();
    Message::new(text, json!({ "dry_run": dry_run, "environments": entries }))
}

/// The lines have been printed already, unless they are `held` for one JSON document.
pub struct Exported {
    pub key: &'static str,
    pub held: Vec<Value>,
    pub unusable: Vec<String>,
}

impl Show for Exported {
    fn terminal(&self) -> String {
        String::new()
    }

    fn json(&self) -> Value {
        json!({ self.key: self.held, "unreadable": self.unusable })
    }

    fn markdown(&self) -> String {
        String::new()
    }
}

fn in_environment(environment: &Environment, fields: Value) -> Value {
    let place = [("platform", json!(environment.platform)), ("env", json!(environment.label))];
    let Value::Object(fields) = fields else { return fields };
    place.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(fields).collect()
}

pub fn run_line(environment: &Environment, names: &Names, run: &PastRun, passes: bool) -> Value {
    let info = &run.info;
    let passed = passes.then(|| {
        let plain = |test: &usize| run.past_failure(*test).is_none();
        let mut tests: Vec<_> =
            run.test_set.iter().filter(plain).map(|test| &names[test]).collect();
        tests.sort();
        tests
    });
    let mut failures: Vec<_> =
        run.past_failures.iter().map(|(_, past_failure)| past_failure).collect();
    failures.sort_by_key(|past_failure| &past_failure.test);
    let kind = match info.kind {
        RunKind::Run => "run",
        RunKind::Gate => "gate",
        RunKind::Repeat => "repeat",
    };
    let fields = json!({
        "id": info.id.to_string(),
        "time": info.time,
        "kind": kind,
        "branch": info.branch,
        "commit": info.code.commit,
        "url": info.url,
        "flags": info.code.flags,
        "dirty": info.code.dirty,
        "ok": info.ok,
        "incomplete": info.incomplete,
        "tests": run.test_set.count(),
        "failures": failures.into_iter().map(failure).collect::<Vec<_>>(),
        "passes": passed,
    });
    in_environment(environment, fields)
}

fn failure(past_failure: &PastFailure) -> Value {
    let attempts = past_failure.attempts.iter().map(|attempt| {
        json!({ "outcome": attempt.outcome, "duration_ms": attempt.duration.map(|it| it.as_millis()) })
    });
    json!({
        "suite": past_failure.test.suite,
        "name": past_failure.test.name,
        "verdict": past_failure.verdict,
        "blocking": past_failure.blocking,
        "outage": past_failure.outage,
        "cut_short": past_failure.cut_short,
        "blamed": past_failure.blamed,
        "attempts": attempts.collect::<Vec<_>>(),
        "repeated": past_failure.tally,
        "message": past_failure.message,
        "location": past_failure.location.as_ref().map(ToString::to_string),
        "signature": past_failure.signature,
    })
}

pub fn note_line(environment: &Environment, note: &Note) -> Value {
    let Note { test, time, commit, finding, .. } = note;
    let fields = json!({
        "suite": test.suite, "name": test.name, "time": time, "commit": commit, "finding": finding,
    });
    in_environment(environment, fields)
}
