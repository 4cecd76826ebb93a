//! `diagnose`: finds the cause of a flaky test by experiment, and saves it.

use std::time::Duration;

use anyhow::Result;

use super::experiment::{self, Others, TestOptions};
use super::{Common, Context};
use crate::model::finding::Finding;
use crate::model::{History, Secrets, TestId, text};
use crate::process::{ProgressLine, console, interrupt};
use crate::provoke::{self, Budget, Executor, parse_time};
use crate::report::diagnosis::Diagnosed;
use crate::report::style;
use crate::workspace::markers;

const TIME: Duration = Duration::from_secs(25);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky diagnose adds_item\n  \
    cargo flaky diagnose adds_item --time 2m --with 'test(/^cart::/)'")]
pub struct Args {
    /// Its id, its name or a part of it
    #[arg(value_name = "TEST")]
    pub name: String,
    /// At most this long, after the build [default: 25s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    #[command(flatten)]
    pub others: Others,
    #[command(flatten)]
    pub test_options: TestOptions,
}

pub fn execute(args: &Args, common: &Common) -> Result<Diagnosed> {
    let (context, executor) = args.others.open(&args.test_options, common, false)?;
    let history = super::view::history(&context);
    let test = experiment::resolve(&args.name, &context, &*executor, &history)?;
    let budget = Budget::new(args.time.or(Some(TIME)), None).besides_builds();
    let diagnosed = diagnose(&context, &*executor, &history, test, budget)?;
    Ok(Diagnosed {
        flags: [args.others.flags(), common.hint_flags(&args.test_options.selection)].concat(),
        ..diagnosed
    })
}

/// Diagnoses one of the built tests, and saves the finding.
pub(super) fn diagnose(
    context: &Context,
    executor: &dyn Executor,
    history: &History,
    test: TestId,
    budget: Budget,
) -> Result<Diagnosed> {
    let time = text::duration(budget.time_left().unwrap_or_default());
    console::progress("Diagnosing", format_args!("{}, for at most {time}", style::test(&test)));
    let _progress = ProgressLine::new("Diagnosing", None);
    let judge = context.judge(history);
    let (saved, natural) = (judge.reproductions(&test), judge.flakes(&test));
    let (mut diagnosis, mut trial) = provoke::diagnose(executor, &test, &saved, natural, budget)?;
    interrupt::check()?;

    experiment::compare(&mut trial, context, executor, history);
    diagnosis.reproduction = trial.reproduction().cloned();
    if diagnosis.reproduction.is_some() && diagnosis.location.is_none() {
        diagnosis.location = markers::locate(&context.workspace, &test);
    }
    // These quote paths that the test used.
    for text in
        diagnosis.evidence.iter_mut().chain([&mut diagnosis.summary]).chain(&mut diagnosis.cure)
    {
        *text = Secrets::of_process().mask(text).into_owned();
    }
    context.note(&test, Finding::Diagnosed(Box::new(diagnosis.clone())));
    let failed_at = trial.failure.and_then(|failure| failure.location);
    Ok(Diagnosed { test, diagnosis, failed_at, flags: Vec::new() })
}
