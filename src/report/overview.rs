//! What `status`, the report and issues all say of a test, in the same words.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::judge::overview::MISSING;
use crate::model::overview::{Occurrence, Overview, Rise, TestView, Timeline};
use crate::model::{Environment, Failing, Group, PinMode, TestStatus, text};

/// A longer list of environments is cut short.
const NAMED_ENVIRONMENTS: usize = 3;

/// "on linux-x86_64", "in 3 environments".
pub fn scope(overview: &Overview) -> String {
    match Vec::from_iter(with_runs(overview))[..] {
        [only] => format!("on {}", only.environment),
        ref all => format!("in {}", text::count(all.len(), "environment")),
    }
}

/// A machine on which someone has only diagnosed a test has an environment without runs.
fn with_runs(overview: &Overview) -> impl Iterator<Item = &Timeline> {
    overview.timelines.iter().filter(|it| !it.runs.is_empty() || overview.total_runs() == 0)
}

/// The environments in which something is wrong with `test`, the worst first.
pub fn environments(overview: &Overview, test: &TestView) -> Vec<String> {
    let names = test.troubled_places().map(|place| overview.environment(place).to_string());
    Vec::from_iter(indexmap::IndexSet::<_>::from_iter(names))
}

/// "only on windows", "in all 4 environments". `None` where there is just one to speak of.
pub fn where_it_fails(overview: &Overview, test: &TestView) -> Option<String> {
    let names = environments(overview, test);
    let system = |it: &Environment| it.platform.split('-').next().unwrap_or_default().to_owned();
    let own = system(overview.environment(test.troubled_places().next()?));
    let recovered = test.places.iter().filter(|it| !it.is_troubled()).map(|it| &it.timeline);
    let sound =
        test.sound_in.iter().chain(recovered).map(|at| &overview.timelines[*at].environment);
    let sound: Vec<_> = sound.map(system).collect();
    let is_of_one_system = !sound.contains(&own)
        && test.troubled_places().all(|place| system(overview.environment(place)) == own);
    let mut listed = names[..names.len().min(NAMED_ENVIRONMENTS)].join(", ");
    if names.len() > NAMED_ENVIRONMENTS {
        listed += &format!(" and {} more", names.len() - NAMED_ENVIRONMENTS);
    }
    let only = if test.places.iter().all(|it| it.is_troubled()) { "only" } else { "now only" };
    Some(match (names.len(), sound.len()) {
        _ if with_runs(overview).count() == 1 => return None,
        (1, 0) => format!("on {listed}"),
        (all, 0) if all < with_runs(overview).count() => {
            format!("in the {all} environments that run it")
        }
        (2, 0) => "in both environments".into(),
        (all, 0) => format!("in all {all} environments"),
        _ if is_of_one_system => format!("{only} on {own}"),
        _ => format!("{only} on {listed}"),
    })
}

pub fn rise(Rise { before, lately }: Rise) -> String {
    format!(
        "flaky in {} of its last {}, and in {} of the {} before",
        lately.failures,
        text::count(lately.runs(), "run"),
        before.failures,
        before.runs(),
    )
}

pub fn failing(test_status: &TestStatus) -> Option<String> {
    let Failing { since, runs } = test_status.failing.as_ref()?;
    let since = since.as_deref().map(|commit| format!(" since {}", text::short_commit(commit)));
    let runs = text::count(*runs, "run");
    Some(format!("failing on the default branch{} ({runs})", since.unwrap_or_default()))
}

/// "quarantined for 27 more clean runs", "pinned as `mute` until 2030-03-01".
pub fn treatment(overview: &Overview, test: &TestView) -> String {
    let TestStatus { record, pin, quarantine, .. } = &test.test_status;
    let mut told = match (pin, quarantine) {
        (Some(pin), _) => {
            let until = pin.until.map(|day| format!(" until {day}"));
            let reason = pin.reason.as_ref().map(|reason| format!(" ({reason})"));
            format!(
                "pinned as `{}`{}{}",
                pin.mode,
                until.unwrap_or_default(),
                reason.unwrap_or_default()
            )
        }
        (None, Some(_)) => {
            format!("quarantined for {}", text::count(record.clean_runs_owed(), "more clean run"))
        }
        (None, None) if test.deleted => return "it was deleted".into(),
        (None, None) => "not quarantined".into(),
    };
    let is_missing = test.deleted || test.places.iter().all(|place| place.missed >= MISSING);
    if is_missing && *quarantine != Some(PinMode::Skip) && overview.total_runs() > 0 {
        told += "; it is missing from the latest runs, and may be gone";
    }
    told
}

/// In UTC, so that it reads the same wherever it is made.
pub fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M").to_string()
}

/// The page of a failure's CI job, if that is safe to link to. History may come from anywhere.
pub fn link<'a>(failure: &Occurrence<'a>) -> Option<&'a str> {
    let is_plain = |c: char| c.is_ascii_graphic() && !"<>\"`\\".contains(c);
    failure.run.url.as_deref().filter(|url| {
        (url.starts_with("https://") || url.starts_with("http://")) && url.chars().all(is_plain)
    })
}

/// The runs in which `group` failed.
pub fn group_runs(overview: &Overview, group: &Group) -> u64 {
    let failures = overview.members(group).flat_map(|test| &test.places).flat_map(|place| {
        place.failures.iter().filter(|it| it.in_group).map(|it| (place.timeline, it.run))
    });
    failures.collect::<foldhash::HashSet<_>>().len() as u64
}

pub fn failure_json(failure: &Occurrence) -> Value {
    json!({
        "time": failure.run.time,
        "commit": failure.run.commit,
        "url": failure.run.url,
        "env": failure.environment.to_string(),
    })
}

pub fn test_json(overview: &Overview, test: &TestView) -> Value {
    let TestStatus { test: id, state, quarantine, pin, record, failing } = &test.test_status;
    json!({
        "suite": id.suite,
        "name": id.name,
        "state": state,
        "quarantine": quarantine,
        "severity": test.severity,
        "runs": record.runs(),
        "flaky_runs": record.flaky_runs,
        "failed_runs": record.failed_runs,
        "worse": test.rise().is_some(),
        "owners": test.owners,
        "envs": environments(overview, test),
        "first_seen": overview.first_seen(test),
        "last_failure": overview.last_failures(test, 1).first().map(failure_json),
        "failing_since": failing.as_ref().and_then(|failing| failing.since.as_ref()),
        "pin": pin.as_ref().map(|pin| json!({ "reason": pin.reason, "since": pin.since, "until": pin.until })),
    })
}
