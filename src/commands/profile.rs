//! `profile`: writes the quarantine into the user's nextest settings.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::Utf8Path;
use serde_json::json;

use super::{Common, Context, judging, select, view};
use crate::model::{Exit, History, PinMode, TestId, text};
use crate::process::console;
use crate::report::{Message, style};
use crate::runner::Selection;
use crate::runner::nextest::config::DEFAULT;
use crate::runner::nextest::profile::{Entries, File};
use crate::workspace::{Cargo, NEXTEST_FILE, files};

#[derive(Debug, Default, clap::Args)]
#[command(
    after_help = "Examples:\n  cargo flaky profile --base ci\n  cargo nextest run -P quarantine"
)]
pub struct Args {
    /// Keep this profile's settings, overrides, scripts and default filter [default: as before]
    #[arg(long, value_name = "NAME")]
    base: Option<String>,
    /// Write nothing, and exit with 1 if the profile is out of date
    #[arg(long)]
    check: bool,
}

pub fn execute(args: &Args, common: &Common) -> Result<Message> {
    let context = Context::open(common)?;
    let _lock = files::lock(&context.workspace.root);
    judging::warn_of_expired_pins(&context);
    refresh(args, &context, &context.history(), &Selection::default())
}

/// `selection` says how to build the tests, should the profile skip any.
pub(super) fn refresh(
    args: &Args,
    context: &Context,
    history: &History,
    selection: &Selection,
) -> Result<Message> {
    context.workspace.require_cargo()?;
    let path = context.workspace.root.join(NEXTEST_FILE);
    let old = files::read_text(&path)?.unwrap_or_default();
    let file = File::split(&path, &old)?;
    let entries = entries(context, history, selection, &file)?;
    let base = args.base.clone().or_else(|| file.base());
    let new = file.with(base.as_deref().unwrap_or(DEFAULT), &entries)?;

    let changed =
        if args.check { files::differs(&old, &new) } else { files::update(&path, &old, &new)? };
    let retried = entries.pinned.len() + entries.learned.len();
    let holds =
        format!("it retries {} and skips {}", text::count(retried, "test"), entries.skipped.len());
    let text = match (changed, args.check) {
        (true, true) => format!(
            "The quarantine profile in {NEXTEST_FILE} is out of date. Run `cargo flaky profile`."
        ),
        (true, false) => format!(
            "Wrote the quarantine profile into {NEXTEST_FILE}: {holds}.\nUse it with `cargo nextest run -P quarantine`."
        ),
        (false, _) => format!("The quarantine profile in {NEXTEST_FILE} is up to date: {holds}."),
    };
    let ok = !(changed && args.check);
    let json = json!({ "ok": ok, "path": path, "changed": changed, "retried": retried, "skipped": entries.skipped.len() });
    Ok(Message { text, json, exit: Exit::green_if(ok) })
}

fn entries(
    context: &Context,
    history: &History,
    selection: &Selection,
    file: &File,
) -> Result<Entries> {
    let cargo = context.workspace.require_cargo()?;
    let judge = context.judge(history);
    let name = |test: &TestId| test.name.to_string();
    let mut entries = Entries::default();

    // What the team committed stays, unless this history has seen the test go, or earn its release.
    if judge.auto_quarantine {
        entries.learned = file.learned();
        let noted = history.notes.iter().map(|note| &note.test);
        let gone = view::deleted(context, history);
        for test in gone.iter().chain(history.renames().map(|rename| &rename.from)) {
            entries.learned.remove(&*test.name);
        }
        let (flaky, others): (Vec<_>, Vec<_>) = (history.troubled().into_iter().chain(noted))
            .filter(|test| cargo.is_binary_test(test) && !gone.contains(test))
            .map(|test| (test, judge.record(test)))
            .partition(|(_, record)| record.flaky);
        for (test, _) in others.iter().filter(|(_, record)| record.released) {
            entries.learned.remove(&*test.name);
        }
        entries.learned.extend(
            flaky
                .iter()
                .filter(|(test, _)| context.pins.get(test).is_none())
                .map(|(test, _)| name(test)),
        );
    }

    let mut pins = context.pins.active();
    pins.retain(|pin| cargo.is_binary_test(&pin.test));
    let skips = pins.iter().filter(|pin| pin.mode == PinMode::Skip).map(|pin| &pin.test);
    let listed = possible_namesakes(context, selection, &Vec::from_iter(skips))?;
    for pin in pins {
        entries.learned.remove(&*pin.test.name);
        let mut bearers = listed.iter().filter(|test| test.name == pin.test.name);
        let namesake =
            bearers.find(|test| **test != pin.test).filter(|_| pin.mode == PinMode::Skip);
        if let Some(other) = namesake {
            console::warn(format_args!(
                "{} has the same name as {}, and the profile cannot tell them apart: there it is retried, not skipped. `cargo flaky run` skips it",
                style::test(other),
                style::test(&pin.test),
            ));
        }
        match pin.mode {
            PinMode::Never => false,
            PinMode::Skip if namesake.is_none() => entries.skipped.insert(name(&pin.test)),
            PinMode::Skip | PinMode::Retry | PinMode::Mute => {
                entries.pinned.insert(name(&pin.test))
            }
        };
    }
    Ok(entries)
}

/// The tests of every package that may hold a test named like one of `skipped`. No other is built.
fn possible_namesakes(
    context: &Context,
    selection: &Selection,
    skipped: &[&TestId],
) -> Result<Vec<TestId>> {
    if skipped.is_empty() {
        return Ok(Vec::new());
    }
    let cargo = context.workspace.require_cargo()?;
    let members = cargo.metadata.workspace_packages();
    let mut packages = BTreeSet::from_iter(selection.package.iter().cloned());
    for test in skipped {
        let mut bearers = members.clone();
        bearers.retain(|member| mentions(Cargo::folder(member), test.function()));
        // A macro or a harness made this name up, and may do so anywhere.
        if !bearers.iter().any(|member| *member.name == test.package()) {
            bearers.clone_from(&members);
        }
        packages.extend(bearers.iter().map(|member| member.name.to_string()));
    }
    let whole_packages = Selection {
        package: if selection.archive_file.is_some() {
            Vec::new()
        } else {
            Vec::from_iter(packages)
        },
        ..selection.for_every_target()
    };
    select::listed(context, &whole_packages)
}

/// Whether `word` is in a Rust source or a file's name in the package at `folder`.
fn mentions(folder: &Utf8Path, word: &str) -> bool {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.filter_entry(|entry| entry.depth() == 0 || !entry.path().join("Cargo.toml").is_file());
    walk.build().flatten().any(|entry| {
        let name = entry.file_name().to_string_lossy();
        let source = || std::fs::read(entry.path()).unwrap_or_default();
        name.contains(word)
            || name.ends_with(".rs") && memchr::memmem::find(&source(), word.as_bytes()).is_some()
    })
}
