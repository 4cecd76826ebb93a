//! `pin --import`: finds the tests that a team already treats as flaky by hand.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::commands::{Context, select};
use crate::model::{Exit, Problem, TestId, text};
use crate::report::pins::ImportedEntry;
use crate::runner::Selection;
use crate::runner::nextest::config::named_file;
use crate::runner::nextest::retries::{self, Retries};
use crate::workspace::markers::Functions;
use crate::workspace::{NEXTEST_FILE, files};

/// A pin excuses more than a retry does. An override for more tests than this is a precaution, and
/// no list of flaky ones.
const MOST_PER_OVERRIDE: usize = 100;

pub fn sources(context: &Context, selection: &Selection) -> Result<Vec<ImportedEntry>> {
    let root = &context.workspace.root;
    context.workspace.require_cargo()?;
    let (name, text) = match &selection.config_file {
        Some(path) => (path.as_path(), named_file(path)?),
        None => {
            (NEXTEST_FILE.as_ref(), files::read_text(&root.join(NEXTEST_FILE))?.unwrap_or_default())
        }
    };
    let settings = retries::in_settings(name, &text)?;
    let listed = select::runner_list(context, selection)?;

    let mut sources = Vec::new();
    for retries in settings {
        let (tests, advice) = take_over(context, selection, &retries)?;
        let reason = format!("had retries in nextest's profile `{}`", retries.profile);
        sources.push(ImportedEntry {
            place: format!("{name}:{}", retries.line),
            tests,
            reason,
            advice,
        });
    }
    let mut suites = BTreeMap::new();
    for test in listed.iter().filter(|test| test.ignored).map(|test| &test.id) {
        let read = || Functions::of_suite(&context.workspace, &test.suite);
        let function = suites.entry(&test.suite).or_insert_with(read).find(&test.name);
        let Some((ignore, file)) = function.and_then(|it| Some((it.ignore?, it.file))) else {
            continue;
        };
        let place = format!("{}:{}", file.strip_prefix(root).unwrap_or(&file), ignore.line);
        // One function may make several tests.
        if let Some(source) = sources.iter_mut().find(|source| source.place == place) {
            source.tests.push(test.clone());
        } else if ignore.reason.to_lowercase().contains("flak") {
            let advice = "Delete this `ignore`. Until you do, the test does not run.".into();
            sources.push(ImportedEntry {
                place,
                tests: vec![test.clone()],
                reason: ignore.reason,
                advice,
            });
        }
    }
    Ok(sources)
}

/// The tests to pin for `retries`, and what the user should then do with the setting.
fn take_over(
    context: &Context,
    selection: &Selection,
    retries: &Retries,
) -> Result<(Vec<TestId>, String)> {
    let none = |why: &str| Ok((Vec::new(), why.to_owned()));
    if retries.denies {
        return none(
            "Keep this: its `flaky-result` is \"fail\", and a pin would let flaky tests pass.",
        );
    }
    let Some(filter) = retries.filter.as_ref().filter(|filter| filter.trim() != "all()") else {
        return none(
            "These retries are for every test. Delete them once you use `cargo flaky run`, which retries each failure itself.",
        );
    };
    let tests = match select::matching(context, selection, std::slice::from_ref(filter)) {
        Ok(tests) => Vec::from_iter(tests.into_iter().map(|test| test.id)),
        Err(error) if error.downcast_ref::<Problem>().is_some_and(|it| it.exit == Exit::Usage) => {
            return none(
                "Keep this: nextest does not take its filter for the tests that were built.",
            );
        }
        Err(error) => return Err(error),
    };
    let what = if retries.stands_alone {
        "this override"
    } else {
        "the `retries` of this override, and keep the rest"
    };
    let advice = match tests.len() {
        0 => {
            return none(
                "It matches no test that was built here. If no other platform or feature has one, delete it.",
            );
        }
        many if many > MOST_PER_OVERRIDE => {
            let many = text::count(many, "test");
            return none(&format!(
                "It matches {many}, too many for a list of flaky ones. `pin -E` pins them if you wish."
            ));
        }
        _ if retries.is_for_a_platform => {
            format!(
                "Import on its platform too, which may have more such tests. Then delete {what}."
            )
        }
        _ => format!("Delete {what}."),
    };
    Ok((tests, advice))
}
