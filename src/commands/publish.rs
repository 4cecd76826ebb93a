//! Handing a judged run to the CI service: a job summary and annotations.

use std::io::Write;

use camino::Utf8Path;

use super::Context;
use crate::model::{Judged, Judgement, Location};
use crate::process::console;
use crate::report::{github, markdown};
use crate::workspace::Locator;

/// GitHub drops the whole of a step's summary that is larger.
const SUMMARY_BYTES: u64 = 1 << 20;

/// Nothing that goes wrong here changes the verdict.
pub fn to_ci(context: &Context, judgement: &Judgement) {
    let Some(ci) = context.ci.as_ref().filter(|ci| ci.github) else { return };
    if let Some(Err(error)) = ci.summary.as_ref().map(|path| add_summary(path, judgement)) {
        console::warn(format_args!("the job summary was not written: {error}"));
    }

    let locator = Locator::of(&context.workspace);
    let annotations = github::annotations(judgement, |test| place(&locator, test));
    // The runner reads commands from both streams, so a document keeps standard output to itself.
    let common = &context.common;
    if common.json || common.markdown.as_ref().is_some_and(|path| path == "-") {
        console::print(annotations);
    } else {
        let _ = std::io::stdout().write_all(annotations.as_bytes());
    }
}

/// Appends, since other commands of the same step share the file.
fn add_summary(path: &Utf8Path, judgement: &Judgement) -> std::io::Result<()> {
    let mut file = fs_err::OpenOptions::new().create(true).append(true).open(path)?;
    let used = file.metadata()?.len();
    let forms = [markdown::judgement(judgement), markdown::headline(judgement)];
    let fitting = forms.iter().find(|form| used + (form.len() as u64) < SUMMARY_BYTES);
    let form = fitting.ok_or_else(|| std::io::Error::other(format!("{path} is full")))?;
    file.write_all(format!("\n{form}").as_bytes())
}

/// The failing line; where that is not in the repository, the test's own line or file.
fn place(locator: &Locator, test: &Judged) -> Option<Location> {
    let result = &test.result;
    let failed_at = result.failures().filter_map(|failure| failure.location.as_ref());
    let mut places = failed_at.chain(result.location.as_deref());
    places
        .find_map(|place| locator.locate(place, &result.id))
        .or_else(|| locator.definition(&result.id))
}
