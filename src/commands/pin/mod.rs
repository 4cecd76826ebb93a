//! `pin` and `unpin`: a person's word on a test.

mod import;

use anyhow::Result;
use jiff::civil::Date;
use serde_json::json;

use super::{Common, Context, profile, select, view};
use crate::model::{History, Pin, PinMode, Problem, TestId, text};
use crate::process::console;
use crate::report::{Message, pins, style};
use crate::runner::Selection;
use crate::workspace::markers::Functions;
use crate::workspace::{SETTINGS_FILE, files};

#[derive(Debug, clap::Args)]
#[command(
    group(clap::ArgGroup::new("mode").multiple(false)),
    group(clap::ArgGroup::new("which").required(true).args(["test", "filterset", "import"])),
    mut_arg("filterset", |arg| arg.help("Pin every test that this nextest filterset matches")),
    after_help = "With no mode, the test goes into quarantine: it gets retries, and still blocks if it never passes. \
        The pin is kept in .config/flaky.toml; for a Rust test, the `quarantine` profile in .config/nextest.toml is written too.\n\n\
        Examples:\n  cargo flaky pin adds_item --reason 'races with the cache'\n  \
        cargo flaky pin uploads_photo --mute --until 2030-03-01\n  \
        cargo flaky pin -E 'test(/^uploads::/)'\n  cargo flaky pin --import --dry-run"
)]
pub struct Args {
    /// A test's full id, its name, or a part that only it has
    test: Option<String>,
    /// Pin the tests that nextest's settings retry, and those with #[ignore = "flaky"]
    #[arg(long, conflicts_with = "mode")]
    import: bool,
    /// Only show what would be pinned
    #[arg(long)]
    dry_run: bool,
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
    let (pins, mut message) =
        if args.import { imported(args, &context)? } else { chosen(args, &context)? };
    if !args.dry_run && !pins.is_empty() {
        let changes: Vec<_> = pins.iter().map(|pin| (&pin.test, Some(pin))).collect();
        message.text += &change(&mut context, &args.selection, &changes)?;
    }
    Ok(message)
}

impl Args {
    fn mode(&self) -> PinMode {
        let modes =
            [(self.skip, PinMode::Skip), (self.mute, PinMode::Mute), (self.never, PinMode::Never)];
        modes.into_iter().find_map(|(given, mode)| given.then_some(mode)).unwrap_or_default()
    }

    fn pin(&self, context: &Context, test: &TestId, reason: Option<&String>) -> Pin {
        let old = written_pin(context, test);
        Pin {
            test: test.clone(),
            mode: self.mode(),
            reason: self.reason.as_ref().or(reason).or_else(|| old?.reason.as_ref()).cloned(),
            since: old.and_then(|old| old.since).or(Some(Context::today())),
            until: self.until,
        }
    }
}

/// It may have expired.
fn written_pin<'a>(context: &'a Context, test: &TestId) -> Option<&'a Pin> {
    let written = context.pins.as_written(test);
    context.workspace.settings.pins.iter().find(|pin| pin.test == *written)
}

/// A pin that is there already is a later word on its test, and stays.
fn imported(args: &Args, context: &Context) -> Result<(Vec<Pin>, Message)> {
    let sources = import::sources(context, &args.selection)?;
    let mut new = indexmap::IndexMap::new();
    for source in &sources {
        for test in source.tests.iter().filter(|test| written_pin(context, test).is_none()) {
            new.entry(test).or_insert_with(|| args.pin(context, test, Some(&source.reason)));
        }
    }
    let new: Vec<_> = new.into_values().collect();
    let message = pins::imported(&sources, &new, args.dry_run);
    Ok((new, message))
}

/// The pins for the test that is named, or for those that the filtersets match.
fn chosen(args: &Args, context: &Context) -> Result<(Vec<Pin>, Message)> {
    let tests = match &args.test {
        Some(query) => {
            let history = view::history(context);
            let test = select::test(query, context, &history, &args.selection)?;
            vec![(is_ignored(context, &history, &args.selection, &test)?, test)]
        }
        None => {
            context.workspace.require_cargo()?;
            let matching = select::matching(context, &args.selection, &args.selection.filterset)?;
            matching.into_iter().map(|test| (test.ignored, test.id)).collect()
        }
    };
    let mode = args.mode();
    let effect = |ignored: bool| match mode {
        _ if args.until.is_some_and(|last| last < Context::today()) => {
            "that day has passed, so the pin has expired already"
        }
        PinMode::Skip => "it does not run",
        _ if ignored => {
            "it is ignored, so it does not run; the pin applies once you delete its `#[ignore]`"
        }
        PinMode::Retry => "it gets retries, and still blocks if it never passes",
        PinMode::Mute => "it runs and never blocks; plain nextest can only retry it",
        PinMode::Never => "any failure blocks",
    };
    let verb = if args.dry_run { "Would pin" } else { "Pinned" };
    let until = args.until.map(|day| format!(" until {day}")).unwrap_or_default();
    let test_options = format!("as `{mode}`{until} in {SETTINGS_FILE}");
    let told = match &tests[..] {
        [] => {
            let help = "check it with `cargo nextest list -E`; it may need --features";
            return Err(Problem::usage("the filterset matches no test").help(help).into());
        }
        [(ignored, test)] => {
            format!("{verb} {} {test_options}: {}.", style::test(test), effect(*ignored))
        }
        several => {
            let line = |(ignored, test): &(bool, TestId)| {
                format!("\n  {}: {}", style::test(test), effect(*ignored))
            };
            let lines: String = several.iter().map(line).collect();
            format!("{verb} {} {test_options}.{lines}", text::count(several.len(), "test"))
        }
    };
    let new: Vec<_> = tests.iter().map(|(_, test)| args.pin(context, test, None)).collect();
    let only = new.first().filter(|_| new.len() == 1).map(|pin| &pin.test);
    let (suite, name) = only.map(|test| (&test.suite, &test.name)).unzip();
    let json = json!({
        "ok": true, "suite": suite, "name": name, "quarantine": mode,
        "dry_run": args.dry_run, "tests": pins::tests_json(&new),
    });
    Ok((new, Message::new(told, json)))
}

/// The source tells of a test that has run. One that never has was built to find its name, so the
/// runner can be asked.
fn is_ignored(
    context: &Context,
    history: &History,
    selection: &Selection,
    test: &TestId,
) -> Result<bool> {
    let function = Functions::of_suite(&context.workspace, &test.suite).find(&test.name);
    let ignore = function.and_then(|function| function.ignore);
    if ignore.as_ref().is_some_and(|ignore| !ignore.is_conditional) {
        return Ok(true);
    }
    let is_known = history.names.contains(test) || written_pin(context, test).is_some();
    if ignore.is_none() && is_known {
        return Ok(false);
    }
    Ok(select::runner_list(context, selection)?.iter().any(|it| it.id == *test && it.ignored))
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
    let refreshed = change(&mut context, &Selection::default(), &[(&test, None)])?;
    let told = format!("Unpinned {}: its history decides again.{refreshed}", style::test(&test));
    Ok(Message::new(
        told,
        json!({ "ok": true, "suite": test.suite, "name": test.name, "quarantine": null }),
    ))
}

/// Writes or removes the pins. Returns lines about the profile, if that was refreshed.
fn change(
    context: &mut Context,
    selection: &Selection,
    pins: &[(&TestId, Option<&Pin>)],
) -> Result<String> {
    let workspace = &mut context.workspace;
    let _lock = files::lock(&workspace.root);
    let written = pins.iter().map(|(test, pin)| (context.pins.as_written(test), *pin));
    workspace.settings.set_pins(&workspace.root, &Vec::from_iter(written))?;
    context.pins = Context::pins_of(workspace);
    if !pins.iter().any(|(test, _)| workspace.is_binary_test(test)) {
        return Ok(String::new());
    }
    match profile::refresh(&profile::Args::default(), context, &context.history(), selection) {
        Ok(refreshed) => Ok(format!("\n{}", refreshed.text)),
        Err(error) => {
            crate::process::interrupt::check()?;
            console::warn(format_args!(
                "the profile was not refreshed; run `cargo flaky profile` once this is mended: {error:#}"
            ));
            Ok(String::new())
        }
    }
}
