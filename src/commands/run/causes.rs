//! `run --diagnose`: finds the causes of new flakes, on the machine where they failed.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::commands::{Context, diagnose, view};
use crate::model::{Judgement, TestId, text};
use crate::process::{console, interrupt};
use crate::provoke::{Budget, TestBinaries};
use crate::report::style;
use crate::runner::{Built, Selection};

pub const TIME: Duration = Duration::from_secs(60);
/// Less would show nothing, so with many new flakes the last ones go without.
const SHORTEST: Duration = Duration::from_secs(5);

/// Adds diagnoses to `judgement`, and changes nothing else. What goes wrong costs a warning.
pub fn add(
    judgement: &mut Judgement,
    context: &Context,
    selection: &Selection,
    built: Built,
    time: Duration,
) {
    // In an outage the cause lies outside the test.
    let new =
        judgement.tests.iter().filter(|test| test.new && !test.outage).map(|it| &it.result.id);
    let new: Vec<_> = new.filter(|test| context.workspace.is_binary_test(test)).cloned().collect();
    if !new.is_empty()
        && let Err(error) = diagnose_each(&new, judgement, context, selection, built, time)
    {
        console::warn(format_args!("the new flakes were not diagnosed: {error:#}"));
    }
}

fn diagnose_each(
    tests: &[TestId],
    judgement: &mut Judgement,
    context: &Context,
    selection: &Selection,
    built: Built,
    time: Duration,
) -> Result<()> {
    let started = Instant::now();
    let manifest = context.common.manifest_path.as_deref();
    let mut binaries = TestBinaries::of(&context.workspace, selection, manifest, built)?;
    binaries.exclude(|test| context.pins.skips(test));
    let history = view::history(context);
    for (at, test) in tests.iter().enumerate() {
        let (left, waiting) = (time.saturating_sub(started.elapsed()), tests.len() - at);
        if interrupt::requested() || (at > 0 && left < SHORTEST) {
            console::warn(format_args!(
                "{} went without a diagnosis",
                text::count(waiting, "new flake")
            ));
            break;
        }
        let share = (left / waiting as u32).max(SHORTEST).min(left);
        match diagnose::diagnose(
            context,
            &binaries,
            &history,
            test.clone(),
            Budget::new(Some(share), None),
        ) {
            Ok(found) => judgement.diagnoses.push((found.test, found.diagnosis)),
            Err(_) if interrupt::requested() => break,
            Err(error) => {
                console::warn(format_args!("{} was not diagnosed: {error:#}", style::test(test)))
            }
        }
    }
    Ok(())
}
