//! `pin` and `unpin`: a person's word on a test.

use anyhow::Result;
use jiff::civil::Date;
use serde_json::json;

use super::{Common, Context, profile, select};
use crate::model::{History, Pin, PinMode, Problem, TestId};
use crate::process::console;
use crate::report::{Message, style};
use crate::runner::Selection;
use crate::workspace::{SETTINGS_FILE, files};

#[derive(Debug, clap::Args)]
#[command(
    group(clap::ArgGroup::new("mode").multiple(false)),
    after_help = "With no mode, the test goes into quarantine: it gets retries, and still blocks if it never passes. \
        The pin is kept in .config/flaky.toml; for a Rust test, the `quarantine` profile in .config/nextest.toml is written too.\n\n\
        Examples:\n  cargo flaky pin adds_item --reason 'races with the cache'\n  \
        cargo flaky pin uploads_photo --mute --until 2030-03-01"
)]
pub struct Args {
    /// A test's full id, its name, or a part that only it has
    test: String,
    /// Do not run it
    #[arg(long, group = "mode")]
    skip: bool,
    /// Run it, and never let it block
    #[arg(long, group = "mode")]
    mute: bool,
    /// Keep it out of quarantine: any failure blocks
    #[arg(long, group = "mode")]
    never: bool,
    /// Why, for those who come after
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The last day on which the pin applies, as YYYY-MM-DD in UTC
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Date>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cargo flaky unpin adds_item")]
pub struct UnpinArgs {
    /// A pinned test's full id, its name, or a part that only it has
    test: String,
}

fn date(text: &str) -> Result<Date, &'static str> {
    text.parse().map_err(|_| "give a date as YYYY-MM-DD")
}

pub fn execute(args: &Args, common: &Common) -> Result<Message> {
    let mut context = Context::open(common)?;
    let history = context.history();
    let test = select::test(&args.test, &context, &history, &args.selection)?;
    let modes =
        [(args.skip, PinMode::Skip), (args.mute, PinMode::Mute), (args.never, PinMode::Never)];
    let mode =
        modes.into_iter().find_map(|(given, mode)| given.then_some(mode)).unwrap_or_default();
    let written = context.pins.as_written(&test);
    let old = context.workspace.settings.pins.iter().find(|pin| pin.test == *written);
    let pin = Pin {
        test: test.clone(),
        mode,
        reason: args.reason.clone().or_else(|| old?.reason.clone()),
        since: old.and_then(|old| old.since).or(Some(Context::today())),
        until: args.until,
    };
    let effect = match mode {
        _ if args.until.is_some_and(|last| last < Context::today()) => {
            "that day has passed, so the pin has expired already"
        }
        PinMode::Retry => "it gets retries, and still blocks if it never passes",
        PinMode::Skip => "it does not run",
        PinMode::Mute => "it runs and never blocks; plain nextest can only retry it",
        PinMode::Never => "any failure blocks",
    };
    let until = args.until.map(|day| format!(" until {day}")).unwrap_or_default();
    let told =
        format!("Pinned {} as `{mode}`{until} in {SETTINGS_FILE}: {effect}.", style::test(&test));
    change(&mut context, &history, &args.selection, &test, Some(&pin), told)
}

pub fn unpin(args: &UnpinArgs, common: &Common) -> Result<Message> {
    let mut context = Context::open(common)?;
    let pinned = context.workspace.settings.pins.iter().map(|pin| &pin.test);
    let today = context.pins.active().into_iter().map(|pin| &pin.test);
    let found = match select::among(&args.test, pinned)? {
        None => select::among(&args.test, today)?,
        written => written,
    };
    let test = found.ok_or_else(|| {
        Problem::usage(format!("no pinned test matches `{}`", args.test))
            .help("`cargo flaky status` lists the pins; a test that history quarantined leaves by `verify` or `pin --never`")
    })?;
    let history = context.history();
    let told = format!("Unpinned {}: its history decides again.", style::test(&test));
    change(&mut context, &history, &Selection::default(), &test, None, told)
}

fn change(
    context: &mut Context,
    history: &History,
    selection: &Selection,
    test: &TestId,
    pin: Option<&Pin>,
    mut told: String,
) -> Result<Message> {
    let workspace = &mut context.workspace;
    let _lock = files::lock(&workspace.root);
    workspace.settings.set_pin(&workspace.root, context.pins.as_written(test), pin)?;
    context.pins = Context::pins_of(workspace);
    if workspace.is_binary_test(test) {
        match profile::refresh(&profile::Args::default(), context, history, selection) {
            Ok(refreshed) => told = format!("{told}\n{}", refreshed.text),
            Err(error) => {
                crate::process::interrupt::check()?;
                console::warn(format_args!(
                    "the profile was not refreshed; run `cargo flaky profile` once this is mended: {error:#}"
                ));
            }
        }
    }
    let mode = pin.map(|pin| pin.mode);
    Ok(Message::new(
        told,
        json!({ "ok": true, "suite": test.suite, "name": test.name, "quarantine": mode }),
    ))
}
