//! Finding the test that a user means.

use anyhow::Result;

use super::Context;
use crate::model::{History, Problem, TestId, text};
use crate::report::style;
use crate::runner::nextest::config::DEFAULT;
use crate::runner::{Extra, Listed, RunnerKind, Selection, Setup};

const SHOWN_CANDIDATES: usize = 12;

/// The test that `query` names among `tests`: by its full id, else its name, else a part of
/// either. `None` if nothing matches; several matches are an error that lists them.
pub fn among<'a>(
    query: &str,
    tests: impl IntoIterator<Item = &'a TestId>,
) -> Result<Option<TestId>, Problem> {
    // A doctest's line is no part of its id.
    let query = query
        .rsplit_once(" (line ")
        .filter(|(name, _)| name.contains(".rs"))
        .map_or(query, |(name, _)| name.trim_end_matches(" -"));
    let closeness = |test: &TestId| {
        let after_suite = query.strip_prefix(&*test.suite);
        if after_suite.is_some_and(|rest| {
            [" ", "::"].iter().any(|gap| rest.strip_prefix(gap) == Some(&test.name))
        }) {
            Some(0)
        } else if *test.name == *query {
            Some(1)
        } else if test.name.strip_suffix(query).is_some_and(|module| module.ends_with("::")) {
            Some(2)
        } else {
            test.to_string().contains(query).then_some(3)
        }
    };
    let mut matches: Vec<_> =
        tests.into_iter().filter_map(|test| Some((closeness(test)?, test))).collect();
    matches.sort();
    matches.dedup();
    let best = matches.first().map(|(closeness, _)| *closeness);
    matches.retain(|(closeness, _)| Some(*closeness) == best);
    if matches.len() > 1 {
        let message = format!("`{query}` matches {}:", text::count(matches.len(), "test"));
        let listed = listing(matches.iter().map(|(_, test)| *test));
        return Err(Problem::usage(message + &listed)
            .help("give more of the name, or the full id in quotes"));
    }
    Ok(matches.pop().map(|(_, test)| test.clone()))
}

/// Like [`among`], where no match is an error that lists the nearest names.
pub fn one_of<'a>(
    query: &str,
    tests: impl IntoIterator<Item = &'a TestId> + Clone,
) -> Result<TestId, Problem> {
    among(query, tests.clone())?.ok_or_else(|| {
        let mut near: Vec<_> = tests.into_iter().collect();
        let likeness = |test: &TestId| strsim::jaro_winkler(query, test.function());
        near.sort_by_cached_key(|test| (std::cmp::Reverse(likeness(test).to_bits()), *test));
        near.dedup();
        let nearest = if near.is_empty() { "" } else { "; the nearest are:" };
        Problem::usage(format!(
            "no test matches `{query}`{nearest}{}",
            listing(near.into_iter().take(5))
        ))
        .help("a test is named by its full id, its name, or a part that only it has")
    })
}

/// Looks in history and the pins, and only then builds the tests to look in their list.
pub fn test(
    query: &str,
    context: &Context,
    history: &History,
    selection: &Selection,
) -> Result<TestId> {
    let known = known(context, history);
    if let Some(found) = among(query, known.clone())? {
        return Ok(found);
    }
    let listed = listed(context, selection)?;
    Ok(one_of(query, known.chain(&listed))?)
}

fn known<'a>(
    context: &'a Context,
    history: &'a History,
) -> impl Iterator<Item = &'a TestId> + Clone {
    let pins = context.pins.active().into_iter().chain(context.pins.expired());
    history.names.iter().chain(pins.map(|pin| &pin.test))
}

/// Every Rust test of the selected packages, or else of the workspace, which takes a build. Empty
/// without Cargo.
pub fn listed(context: &Context, selection: &Selection) -> Result<Vec<TestId>> {
    Ok(runner_list(context, selection)?.into_iter().map(|test| test.id).collect())
}

/// Those of them that any of the `filtersets` matches, ignored ones too.
pub fn matching(
    context: &Context,
    selection: &Selection,
    filtersets: &[String],
) -> Result<Vec<Listed>> {
    let selection = Selection {
        filterset: filtersets.to_vec(),
        run_ignored: Some("all".into()),
        ..selection.clone()
    };
    let mut tests = runner_list(context, &selection)?;
    tests.retain(|test| test.selected);
    Ok(tests)
}

/// Like [`listed`], with what the runner says of each.
pub fn runner_list(context: &Context, selection: &Selection) -> Result<Vec<Listed>> {
    if context.workspace.cargo.is_none() {
        return Ok(Vec::new());
    }
    // The user's nextest settings could hide whole binaries, so an empty file stands in for them.
    let no_settings = tempfile::NamedTempFile::new()?;
    let selection = Selection {
        workspace: selection.package.is_empty() && selection.archive_file.is_none(),
        config_file: Some(no_settings.path().to_owned().try_into()?),
        profile: Some(DEFAULT.into())
            .filter(|_| selection.runner_kind() == RunnerKind::Nextest)
            .or(selection.profile.clone()),
        ..selection.clone()
    };
    let (workspace, setup) =
        Setup::new(&selection, Extra::default(), context.common.manifest_path.as_deref())?;
    setup.build(&workspace)?.tests()
}

fn listing<'a>(tests: impl ExactSizeIterator<Item = &'a TestId>) -> String {
    let more = tests.len().saturating_sub(SHOWN_CANDIDATES);
    let lines =
        tests.take(SHOWN_CANDIDATES).map(|test| format!("\n{}", style::inert(&test.to_string())));
    lines.chain((more > 0).then(|| format!("\nand {more} more"))).collect()
}
