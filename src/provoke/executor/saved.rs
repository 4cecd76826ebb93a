//! Fitting a saved seed to tests that have changed since.

use super::Executor;
use crate::model::TestId;
use crate::provoke::case::{Case, Company};

pub enum Fit {
    Runs(Case),
    /// The runner's settings would no longer run its tests at one time.
    Parted(Case),
    /// It needs a test that is built, but is not allowed to run.
    Forbidden(Case),
    /// It needs a test that is not built.
    Gone,
    /// It pauses at a line that is gone, or has changed.
    LineGone,
    /// It pauses at a line, and this is why none can be paused at.
    NoLines(String),
    Unreadable,
}

pub fn fit(executor: &dyn Executor, test: &TestId, seed: &str) -> Fit {
    let Ok(case) = executor.case(test, seed) else {
        let unbuilt = match Case::names_line(seed).then(|| executor.await_lines(test)) {
            Some(Err(why)) => Fit::NoLines(why.to_owned()),
            Some(Ok(())) => Fit::LineGone,
            None if Case::runs_others(seed) => Fit::Gone,
            None => Fit::Unreadable,
        };
        return executor.parse(test, seed, &executor.all_tests()).map_or(unbuilt, Fit::Forbidden);
    };
    let allowed = match &case.company {
        Some(Company::Shared { others, at_once: true, .. }) => {
            others.chunks(1).all(|other| executor.most_at_once(test, other) > 1)
        }
        Some(Company::Beside { other, .. }) => executor.may_overlap(test, other),
        Some(Company::Among { others }) => executor.may_all_overlap(test, others),
        _ => true,
    };
    if allowed { Fit::Runs(case) } else { Fit::Parted(case) }
}

/// The same tests together, as an ordinary run would have them: with no pause.
pub fn company_of(case: &Case) -> Option<Case> {
    Some(Case::in_company(match case.company.clone()? {
        Company::Beside { other, .. } => Company::Beside { other, stall: None },
        shared => shared,
    }))
}
