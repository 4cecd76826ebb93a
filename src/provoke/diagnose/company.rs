//! Faults that take other tests.

use anyhow::Result;

use super::finding;
use crate::model::TestId;
use crate::model::finding::{Cause, Diagnosis};
use crate::provoke::case::{Case, Company, names};
use crate::provoke::executor::Resource;
use crate::provoke::search::Search;

pub fn by_company(
    search: &mut Search,
    case: &Case,
    company: &Company,
    needed: bool,
) -> Result<Diagnosis> {
    let (subject, culprits) = (&search.subject, case.others());
    let mut shared = Vec::new();
    // Tests that meet at a port or a path would do so from two processes as well.
    let overlap = !matches!(company, Company::Shared { at_once: false, .. });
    let is_telling = overlap && (culprits.len() == 1 || matches!(company, Company::Among { .. }));
    if let (Some(ours), [other, ..], true) = (&subject.trace, culprits, is_telling) {
        if subject.executor.footprints().of(other).is_none() && !ours.touches.is_empty() {
            subject.survey(other, search.budget)?;
        }
        shared = subject
            .executor
            .footprints()
            .of(other)
            .map(|(theirs, _)| ours.shared_with(&theirs))
            .unwrap_or_default();
    }
    let diagnosis = if needed {
        let summary = format!("It passes only {}, and fails alone.", case.describe());
        finding(
            Cause::Order,
            summary,
            format!("Make it set up for itself what it now gets from {}.", names(culprits)),
        )
    } else if !matches!(company, Company::Shared { .. }) || !shared.is_empty() {
        by_neighbour(&subject.test, culprits, &shared, subject.executor.root())
    } else {
        let cure = "They share state of the process: a global, an environment variable or the working folder. Give \
            each test its own, or have each take one lock and restore what it changes.";
        finding(Cause::Order, format!("It fails {}.", case.describe()), cure)
    };
    Ok(Diagnosis { culprits: culprits.to_vec(), ..diagnosis })
}

/// A nextest filterset for a person to read.
fn named(name: &str) -> String {
    let spell = |c: char| match c.is_alphanumeric() || "_:-".contains(c) {
        true => c.to_string(),
        false => c.escape_unicode().to_string(),
    };
    format!("test(={})", name.chars().map(spell).collect::<String>())
}

fn by_neighbour(
    test: &TestId,
    culprits: &[TestId],
    shared: &[Resource],
    root: &camino::Utf8Path,
) -> Diagnosis {
    let short = |resource: &Resource| match resource {
        Resource::Path(path) => {
            Resource::Path(path.strip_prefix(root).unwrap_or(path).into()).to_string()
        }
        port => port.to_string(),
    };
    let used: Vec<_> = shared.iter().rev().take(3).map(short).collect();
    let used =
        if used.is_empty() { String::new() } else { format!(": both use {}", used.join(" and ")) };
    let each: Vec<_> = [test].into_iter().chain(culprits).map(|it| named(&it.name)).collect();
    let filter = toml::Value::from(each.join(" | "));
    let cure = format!(
        "Give each test its own: bind port 0, and work in a fresh temporary folder. Or part them in .config/nextest.toml:\n\
        [test-groups]\n\
        one-at-a-time = {{ max-threads = 1 }}\n\
        [[profile.default.overrides]]\n\
        filter = {filter}\n\
        test-group = \"one-at-a-time\""
    );
    finding(
        Cause::Neighbour,
        format!("It fails while {} runs beside it{used}.", names(culprits)),
        cure,
    )
}
