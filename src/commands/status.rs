//! `status`: the flaky tests, or one test's story.

use anyhow::Result;

use super::{Common, Context, judging, select};
use crate::history::Store;
use crate::report::status::Status;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky status\n  cargo flaky status adds_item")]
pub struct Args {
    /// A test's full id, its name, or a part that only it has
    test: Option<String>,
}

pub fn execute(args: &Args, common: &Common) -> Result<Status> {
    let context = Context::open(common)?;
    let history = context.history();
    let judge = context.judge(&history);
    judging::warn_of_expired_pins(&context);
    let (mut tests, mut groups) = judge.standings();
    let mut notes = Vec::new();
    if let Some(query) = &args.test {
        let test = select::recorded(query, &context, &history)?;
        tests.retain(|standing| standing.test == test);
        tests.extend(tests.is_empty().then(|| judge.standing(&test)));
        groups.retain(|group| group.tests.contains(&test));
        notes.extend(history.notes_on(&test).cloned());
    }
    Ok(Status {
        runs: history.total_runs(),
        recent_runs: history.runs.iter().map(|run| run.info.time).collect(),
        environment: context.store.environment.clone(),
        others: match history.total_runs() {
            0 => Store::all(&context.store.root).0.into_iter().map(|it| it.environment).collect(),
            _ => Vec::new(),
        },
        story: args.test.is_some(),
        first_is_rust: tests
            .first()
            .is_some_and(|standing| context.workspace.is_binary_test(&standing.test)),
        tests,
        groups,
        notes,
        expired: context.pins.expired().to_vec(),
    })
}
