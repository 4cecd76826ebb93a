//! What `run` and `gate` share: their options, the retry loop, and handing over the verdict.

use std::time::Instant;

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashMap;

use super::{Context, publish};
use crate::judge::retry::Retries;
use crate::model::{Deny, Judgement, Outcome, Results, TestId, TestResult};
use crate::process::{ProgressLine, console};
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

/// Makes the retries that the judge asks for.
pub fn retry(retries: &mut Retries, runner: &dyn Rerun, results: &mut Results) -> Result<()> {
    while let Some(tests) = retries.next() {
        console::progress("Retrying", format_args!("{} alone", style::tests(&tests)));
        let (started, _progress) = (Instant::now(), ProgressLine::new("Retrying", None));
        let again = runner.alone(&tests)?;
        retries.learn(&tests, &again, started.elapsed(), results);
    }
    Ok(())
}

pub fn failed_and_passed(results: &Results) -> impl Iterator<Item = &TestId> {
    let both =
        results.tests.iter().filter(|test| test.has(Outcome::Fail) && test.has(Outcome::Pass));
    both.map(|test| &test.id)
}

/// For each of `tests`, a file that it may read and that is no longer as in `before`.
pub fn changed_files<'a>(
    context: &Context,
    before: Option<&Snapshot>,
    outputs: &[Utf8PathBuf],
    tests: impl IntoIterator<Item = &'a TestId>,
) -> HashMap<TestId, String> {
    let after = std::cell::LazyCell::new(|| context.snapshot(outputs));
    let change = |test: &TestId| {
        Some((test.clone(), before?.change_for(after.as_ref()?, &context.workspace, test)?))
    };
    tests.into_iter().filter_map(change).collect()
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
