//! `status`: the flaky tests, or one test's story.

use anyhow::Result;

use super::view::View;
use super::{Common, Context, judging, select};
use crate::history::Store;
use crate::report::status::Status;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It covers every environment in the history, or those with the --env label.\n\n\
    Examples:\n  cargo flaky status\n  cargo flaky status adds_item"
)]
pub struct Args {
    /// A test's full id, its name, or a part that only it has
    test: Option<String>,
}

pub fn execute(args: &Args, common: &Common) -> Result<Status> {
    let context = Context::open(common)?;
    let view = View::load(&context, args.test.as_deref());
    judging::warn_of_expired_pins(&context);
    let story = match &args.test {
        Some(query) => Some(match view.find(query)? {
            Some(test) => test.id().clone(),
            None => select::one_of(query, view.tests())?,
        }),
        None => None,
    };
    let others = (view.overview.total_runs() == 0).then(|| Store::all(&context.store.root).0);
    Ok(Status {
        is_rust: story.as_ref().is_some_and(|test| context.workspace.is_binary_test(test)),
        story,
        other_environments: others.iter().flatten().map(|it| it.environment.to_string()).collect(),
        expired: context.pins.expired().to_vec(),
        flags: common.reading_flags(),
        overview: view.overview,
    })
}
