//! What `run` and `gate` share: their options, the retry loop, and handing over the verdict.

use std::time::Instant;

use anyhow::Result;
use camino::Utf8PathBuf;

use super::{Context, publish};
use crate::judge::retry::{Retries, Step};
use crate::judge::{Doubt, Facts};
use crate::model::{Deny, Judgement, Outcome, Results, TestId, TestResult, text};
use crate::process::console;
use crate::report::{junit, style};
use crate::runner::Rerun;
use crate::workspace::{SETTINGS_FILE, Snapshot, files};

#[derive(Debug, Default, clap::Args)]
pub struct Options {
    /// Let flaky tests block too, unless they are pinned
    #[arg(long, value_name = "WHICH")]
    pub deny: Option<Deny>,
    /// Write the judged results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<Utf8PathBuf>,
}

/// Makes the retries that the judge asks for. Returns whether the run is red for certain.
pub fn confirm(
    mut retries: Retries,
    runner: &dyn Rerun,
    results: &mut Results,
    facts: &mut Facts,
) -> Result<bool> {
    while let Some(step) = retries.next() {
        let started = Instant::now();
        let (Step::Alone(tests) | Step::Shared(tests)) = &step;
        let named = match &tests[..] {
            [only] => style::test(only),
            several => text::count(several.len(), "test"),
        };
        let again = match &step {
            Step::Alone(_) => {
                console::progress("Retrying", format_args!("{named} alone"));
                runner.alone(tests, None)?
            }
            Step::Shared(_) => {
                console::progress("Retrying", format_args!("{named} with the rest of the process"));
                runner.together(&runner.company_of(&tests[0]))?
            }
        };
        retries.learn(&step, again, started.elapsed(), results);
    }
    let red = retries.is_red();
    retries.conclude(results, facts);
    Ok(red)
}

pub fn company_name(runner: &dyn Rerun, test: &TestId) -> Option<std::sync::Arc<str>> {
    let company = runner.company_of(test);
    (company.len() > 1).then(|| format!("{company:?}").into())
}

pub fn failed_and_passed(results: &Results) -> impl Iterator<Item = &TestResult> {
    results.tests.iter().filter(|test| test.has(Outcome::Fail) && test.has(Outcome::Pass))
}

/// Doubts each pass after a failure if a file that the test may read is no longer as in `before`.
pub fn doubt_changes(
    context: &Context,
    before: Option<&Snapshot>,
    outputs: &[Utf8PathBuf],
    results: &Results,
    facts: &mut Facts,
) {
    let change_for = context.changes(before, outputs);
    for test in failed_and_passed(results) {
        if let Some(file) = change_for(&test.id) {
            facts.doubts.insert(test.id.clone(), Doubt::FileChanged(file));
        }
    }
}

/// Of pins that have expired, or that miss a failed test for want of its suite.
pub fn warn_of_idle_pins(context: &Context, results: &Results) {
    warn_of_expired_pins(context);
    for TestResult { id, .. } in results.tests.iter().filter(|test| test.has(Outcome::Fail)) {
        let bare = TestId::new("", &*id.name);
        if context.pins.get(id).is_none() && context.pins.get(&bare).is_some() {
            console::warn(format_args!(
                "the pin on {} in {SETTINGS_FILE} applies only with `suite = \"{}\"`",
                style::test(&bare),
                style::inert(&id.suite),
            ));
        }
    }
}

pub fn warn_of_expired_pins(context: &Context) {
    for pin in context.pins.expired() {
        let until = pin.until.unwrap_or_default();
        console::warn(format_args!(
            "the pin on {} expired after {until} and no longer applies; pin it again, or remove it from {SETTINGS_FILE} with `{}`",
            style::test(&pin.test),
            style::command_for("unpin", &pin.test),
        ));
    }
}

/// Writes the outputs that only a judged run has.
pub fn hand_over(context: &Context, options: &Options, judgement: &Judgement) -> Result<()> {
    publish::to_ci(context, judgement);
    options.junit.as_ref().map_or(Ok(()), |path| files::replace(path, &junit::report(judgement)))
}
