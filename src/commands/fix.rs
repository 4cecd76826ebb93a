//! `fix`: a prompt for a coding agent.

use anyhow::Result;
use serde_json::json;

use super::view::{self, View};
use super::{Common, Context, select, verify};
use crate::model::overview::{Overview, TestView};
use crate::model::{Exit, History, Secrets};
use crate::process::{self, Job, Stream, console, interrupt};
use crate::report::Message;
use crate::report::prompt::Prompt;
use crate::runner::Selection;
use crate::workspace::markers;

const PLACEHOLDER: &str = "{prompt}";

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Run `cargo flaky diagnose TEST` first, and the prompt holds the cause.\n\n\
    Examples:\n  cargo flaky fix adds_item > prompt.md\n  cargo flaky fix adds_item --agent 'my-agent --task {prompt}'"
)]
pub struct Args {
    /// A test's full id, its name, or a part that only it has
    test: String,
    /// Show the prompt, ask, and then send it to this command: as {prompt}, or else on its input
    #[arg(long, value_name = "CMD")]
    agent: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

/// `flags` are for the commands in it. Those are added in which `selection` falls short of a build
/// that has failed.
pub(super) fn prompt(
    context: &Context,
    history: &History,
    overview: &Overview,
    test: &TestView,
    selection: &Selection,
    flags: Vec<String>,
) -> String {
    let prompt = Prompt {
        overview,
        test,
        location: markers::locate(&context.workspace, test.id()),
        is_rust: context.workspace.is_binary_test(test.id()),
        flags: [flags, verify::lacking_flags(context, history, test.id(), selection)].concat(),
    };
    // History may come from a machine that did not know this one's secrets.
    Secrets::of_process().mask(&prompt.to_string()).into_owned()
}

pub fn execute(args: &Args, common: &Common) -> Result<Message> {
    let agent = args.agent.as_deref().map(crate::process::split).transpose()?;
    let context = Context::open(common)?;
    let (mut view, history) = (View::load(&context, Some(&args.test)), view::history(&context));
    let test = match view.find(&args.test)? {
        Some(found) => found.id().clone(),
        None => select::test(&args.test, &context, &history, &args.selection)?,
    };
    view.overview.include(&test);
    let flags = common.hint_flags(&args.selection);
    let test = view.overview.find(&test).expect("it was included");
    let prompt = prompt(&context, &history, &view.overview, test, &args.selection, flags);
    let told =
        |text: &str, sent: bool| Message::new(text, json!({ "prompt": prompt, "sent": sent }));
    let Some(agent) = agent else { return Ok(told(&prompt, false)) };

    console::print(format_args!("{prompt}\nSend this to `{}`? [y/N] ", agent[0]));
    let answer = interrupt::abruptly(|| std::io::stdin().lines().next()).transpose()?;
    if !["y", "yes"].contains(&answer.unwrap_or_default().trim().to_lowercase().as_str()) {
        return Ok(told("Nothing was sent.", false));
    }
    let mut command = crate::process::command_of(&agent[..1])?;
    command
        .args(agent[1..].iter().map(|word| word.replace(PLACEHOLDER, &prompt)))
        .current_dir(&context.workspace.root);
    let mut job = Job::new(command).foreground().show_stdout(if common.json {
        Stream::Err
    } else {
        Stream::Out
    });
    if !agent.iter().any(|word| word.contains(PLACEHOLDER)) {
        job = job.input(prompt.clone());
    }
    let finished = job.run()?;
    interrupt::check()?;
    let ending = format!("The agent ended with {}.", process::describe(finished.status));
    Ok(Message { exit: Exit::green_if(finished.success()), ..told(&ending, true) })
}
