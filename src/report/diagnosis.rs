//! What `diagnose` shows.

use serde_json::{Value, json};

use super::style::{self, BAD, UNSURE, field, inert, paint};
use super::{Show, trial};
use crate::model::finding::{Cause, Diagnosis};
use crate::model::{Location, TestId};

pub struct Diagnosed {
    pub test: TestId,
    pub diagnosis: Diagnosis,
    /// Where the provoked failure was reported.
    pub failed_at: Option<Location>,
    /// What builds the test.
    pub flags: Vec<String>,
}

/// The cause, hedged if it has to be.
pub fn cause(diagnosis: &Diagnosis) -> String {
    match diagnosis.cause {
        cause if diagnosis.certain || cause == Cause::Unknown => cause.to_string(),
        cause => format!("probably {cause}"),
    }
}

/// "timing, at tests/cart.rs:19: the summary".
pub fn headline(diagnosis: &Diagnosis) -> String {
    let place = diagnosis.location.as_ref().map(|place| format!(", at {place}"));
    format!("{}{}: {}", cause(diagnosis), place.unwrap_or_default(), diagnosis.summary)
}

/// Values under one label, a line each.
fn listed(label: &str, values: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    values
        .into_iter()
        .zip(0..)
        .map(move |(value, at)| field(if at == 0 { label } else { "" }, value))
}

impl Show for Diagnosed {
    fn terminal(&self) -> String {
        let Self { test, diagnosis, failed_at, flags } = self;
        let colour = if diagnosis.cause == Cause::Broken { BAD } else { UNSURE };
        let mut lines = vec![
            field("test", style::test(test)),
            field("cause", paint(colour, cause(diagnosis))),
            field("", inert(&diagnosis.summary)),
        ];
        lines.extend(listed(
            "place",
            diagnosis.location.iter().map(|place| inert(&place.to_string())),
        ));
        lines.extend(listed("culprit", diagnosis.culprits.iter().map(style::test)));
        lines.extend(listed("evidence", diagnosis.evidence.iter().map(|line| inert(line))));
        lines
            .extend(listed("cure", diagnosis.cure.iter().flat_map(|cure| cure.lines()).map(inert)));
        if let Some(found) = &diagnosis.reproduction {
            lines.push(style::failure_field(failed_at.as_ref(), &found.message));
            lines.extend(trial::reproduction(found));
            lines.push(field(
                "once fixed",
                paint(style::COMMAND, style::command_with("verify", flags, test)),
            ));
        }
        format!("{}\n", lines.join("\n"))
    }

    fn json(&self) -> Value {
        json(&self.test, &self.diagnosis)
    }
}

pub fn json(test: &TestId, diagnosis: &Diagnosis) -> Value {
    let found = diagnosis.reproduction.as_ref();
    json!({
        "suite": test.suite,
        "name": test.name,
        "cause": diagnosis.cause,
        "certain": diagnosis.certain,
        "summary": diagnosis.summary,
        "location": diagnosis.location.as_ref().map(Location::to_string),
        "culprits": diagnosis.culprits.iter().map(TestId::to_string).collect::<Vec<_>>(),
        "evidence": diagnosis.evidence,
        "cure": diagnosis.cure,
        "lever": found.map(|found| found.lever),
        "replay": found.map(|found| &found.replay),
        "replayed": found.map(|found| found.replayed),
        "control": found.map(|found| found.control),
        "message": found.map(|found| &found.message),
        "matches_history": found.map(|found| found.matches_history),
    })
}
