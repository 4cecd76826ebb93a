//! `issues`: keeps one GitHub issue for each flaky test or shared cause.

use std::cell::LazyCell;

use anyhow::Result;

use super::view::{self, View};
use super::{Common, Context, fix};
use crate::judge;
use crate::model::issue::{Action, Ending, Marker};
use crate::model::overview::Overview;
use crate::model::overview::Topic;
use crate::model::{Problem, Secrets};
use crate::process::{ProgressLine, console, interrupt};
use crate::report::issues::{self as render, Change, Changes};
use crate::runner::Selection;
use crate::workspace::tracker::{Edit, Tracker};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It needs `gh`, and a token that may write issues. One call opens at most ten. With --env, \
    issues are opened only for tests that are flaky under that label.\n\n\
    Examples:\n  cargo flaky history sync git:origin && cargo flaky issues --dry-run\n  cargo flaky issues"
)]
pub struct Args {
    /// Only read the issues, and say what would be done
    #[arg(long)]
    dry_run: bool,
}

pub fn execute(args: &Args, common: &Common) -> Result<Changes> {
    let _progress = ProgressLine::new("Updating", None);
    // An issue speaks of all environments, or each job would undo what another has written.
    let context = Context::open(&Common { env: None, ..common.clone() })?;
    let mut tracker = Tracker::of(context.workspace.root.clone())?;
    let overview = View::load(&context, None).overview;
    if overview.total_runs() == 0 && overview.tests.is_empty() {
        console::warn("history is empty; pull it first with `cargo flaky history sync`");
    }
    let issues = tracker.issues()?;
    let label = common.env.as_deref().filter(|label| !label.is_empty());
    let plan = judge::issues::plan(&overview, &issues, label);

    let history = LazyCell::new(|| view::history(&context));
    let text = |topic: Topic| {
        let worst = overview.tests_of(topic)[0];
        let prompt =
            fix::prompt(&context, &history, &overview, worst, &Selection::default(), Vec::new());
        masked(&render::body(&overview, topic, &prompt, Context::today()))
    };
    let mut changes =
        Changes { made: Vec::new(), waiting: plan.waiting, dry_run: args.dry_run, stopped: None };
    for (action, marker) in &plan.actions {
        let mut change = change(&overview, *action, marker, text);
        if !args.dry_run
            && let Err(error) = apply(&mut tracker, *action, &mut change)
        {
            interrupt::check()?;
            let help = error.downcast_ref::<Problem>().and_then(|problem| problem.help.as_ref());
            let help = help.map(|help| format!("; {help}")).unwrap_or_default();
            console::warn(format_args!("stopped: {error:#}{help}"));
            changes.stopped = Some(format!("{error:#}"));
            break;
        }
        changes.made.push(change);
    }
    Ok(changes)
}

/// History may come from a machine that did not know this one's secrets.
fn masked(text: &str) -> String {
    Secrets::of_process().mask(text).into_owned()
}

fn change(
    overview: &Overview,
    action: Action,
    marker: &Marker,
    text: impl Fn(Topic) -> String,
) -> Change {
    let (verb, issue, topic, comment) = match action {
        Action::Open(topic) => ("open", None, Some(topic), None),
        Action::Update { issue, topic, worse } => (
            "update",
            Some(issue),
            Some(topic),
            worse.then(|| render::worse_comment(overview, topic)),
        ),
        Action::Reopen { issue, topic } => {
            ("reopen", Some(issue), Some(topic), Some(render::RETURNED.into()))
        }
        Action::Close { issue, topic, ending } => {
            ("close", Some(issue), topic, Some(render::closing_comment(ending).into()))
        }
    };
    // A closed issue keeps what it said of the fault.
    let (text, ending) = match action {
        Action::Close { issue, ending, .. } => (issue.text.clone(), Some(ending)),
        _ => (topic.map(text).unwrap_or_default(), None),
    };
    Change {
        action: verb,
        issue: issue.map(|issue| (issue.number, issue.url.clone())),
        title: topic.map(|topic| masked(&render::title(topic))),
        body: marker.above(&text),
        comment,
        ending,
    }
}

/// The edit comes before the comment. If we are stopped between them, no comment is made twice.
fn apply(tracker: &mut Tracker, action: Action, change: &mut Change) -> Result<()> {
    let (title, body) = (change.title.as_deref(), change.body.as_str());
    let (issue, state) = match action {
        Action::Open(_) => {
            change.issue = Some(tracker.open(title.unwrap_or_default(), body)?);
            return Ok(());
        }
        Action::Update { issue, .. } => (issue, None),
        Action::Reopen { issue, .. } => (issue, Some(("open", "reopened"))),
        Action::Close { issue, ending: Ending::Deleted, .. } => {
            (issue, Some(("closed", "not_planned")))
        }
        Action::Close { issue, .. } => (issue, Some(("closed", "completed"))),
    };
    tracker.edit(issue.number, Edit { title, body, state })?;
    change.comment.as_ref().map_or(Ok(()), |comment| tracker.comment(issue.number, comment))
}
