//! `bisect`: finds the commit that made a test flaky, in a work tree of its own.

mod commits;

use std::time::Duration;

use anyhow::Result;

use self::commits::Commits;
use super::checkout::within;
use super::experiment::{self, TestOptions};
use super::{Common, Context, select};
use crate::model::{History, Problem, text};
use crate::process::{ProgressLine, console, with_variables};
use crate::provoke::{self, Budget, parse_time};
use crate::report::bisect::{self as report, Bisected};
use crate::runner::command::copy_variables;
use crate::workspace::current_dir;

const TIME: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky bisect adds_item --good v1.4.0\n  \
    cargo flaky bisect adds_item --good HEAD~200 --bad origin/main --lib")]
pub struct Args {
    /// Its id, its name or a part of it
    #[arg(value_name = "TEST")]
    pub name: String,
    /// A commit at which it was not flaky [default: its last pass before it began to fail on unchanged code]
    #[arg(long, value_name = "REV")]
    pub good: Option<String>,
    /// A commit at which it is flaky [default: HEAD, or without --good that first failure]
    #[arg(long, value_name = "REV")]
    pub bad: Option<String>,
    /// At most this long, after the first build [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    /// The tests of this command of go, pytest, Jest or Vitest. There is no shell
    #[arg(long, value_name = "CMD", conflicts_with_all = ["filterset", "with", "package"])]
    pub command: Option<String>,
    #[command(flatten)]
    pub test_options: TestOptions,
}

pub fn execute(args: &Args, common: &Common) -> Result<Bisected> {
    if args.test_options.selection.archive_file.is_some()
        || args.test_options.selection.binaries_metadata.is_some()
    {
        return Err(
            Problem::usage("bisect builds each commit, so it cannot use built binaries").into()
        );
    }
    let context = Context::open(common)?;
    if args.command.is_none() {
        context.workspace.require_cargo()?;
    }
    let repo = context.workspace.repo.as_ref().ok_or_else(|| {
        Problem::usage("bisect needs a git repository, and this workspace is not in one")
    })?;
    let history = super::view::history(&context);
    let [good, bad] = ends(args, &context, &history)?;
    let (good, bad) = (repo.require(&good)?, repo.require(&bad)?);
    let range = repo.range(&good, &bad)?;
    if range[0].id != good {
        console::warn(format_args!(
            "{} is on another branch, so the search starts where the branches parted",
            text::short_commit(&good)
        ));
    }
    console::progress("Bisecting", text::count(range.len() - 1, "commit"));

    let _progress = ProgressLine::new("Bisecting", None);
    let commits = Commits::new(args, &context, repo, &bad)?;
    let search = || {
        let executor = commits.open_bad(&bad)?;
        let test = experiment::resolve(&args.name, &context, &*executor, &history)?;
        let mut at_bad = executor.all_tests();
        at_bad.sort();
        let found = provoke::bisect(
            &range,
            (executor, test.clone()),
            &context.judge(&history).reproductions(&test),
            Budget::new(args.time.or(Some(TIME)), None),
            &|commit| commits.open(commit, &test, &at_bad),
            &|commit, seen| console::print(format_args!("{}\n", report::step(commit, seen))),
        )?;
        Ok(Bisected { test, good: range[0].id.clone(), bad: bad.clone(), found })
    };
    // The variables outrank all of cargo's settings, and also reach a cargo that a test starts.
    let target = commits.checkout.folder.join("target");
    let variables = ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|it| (it, target.clone()));
    let variables = [variables, copy_variables(&repo.root, &commits.checkout.tree.root)].concat();
    // A test command is run from within the work tree, so we come back before that is removed.
    within(&current_dir()?, || with_variables(variables, search))
}

/// The good and the bad revision.
fn ends(args: &Args, context: &Context, history: &History) -> Result<[String; 2], Problem> {
    let (good, bad) = match &args.good {
        Some(good) => (good.clone(), "HEAD".to_owned()),
        None => {
            let test = select::among(&args.name, &history.names)?;
            let flips = test.map(|test| context.judge(history).record(&test).flips);
            let breaks = flips.into_iter().flatten().filter(|flip| flip.broke);
            let mut ends = breaks.filter_map(|flip| flip.from.zip(flip.to));
            ends.rfind(|(from, to)| from != to).ok_or_else(|| {
                Problem::usage(format!(
                    "history has no two commits between which `{}` began to fail on unchanged code",
                    args.name
                ))
                .help("name a commit at which it was not flaky, with --good REV")
            })?
        }
    };
    Ok([good, args.bad.clone().unwrap_or(bad)])
}
