//! Which issues to open, update, reopen and close, so that the tracker says what history does.
//!
//! An issue changes only on evidence. A history that is empty, damaged or older than the issue
//! closes nothing.

use jiff::Timestamp;

use crate::model::finding::{Finding, Reproduction};
use crate::model::issue::{Action, Ending, Issue, IssueActions, Marker};
use crate::model::overview::Topic;
use crate::model::overview::{Overview, TestView};
use crate::model::{Fingerprint, Mark, State, TestId};

/// The most issues that one call opens or reopens.
const MOST_OPENED: usize = 10;

/// With a `label`, an issue is opened only for what fails in an environment that has it.
pub fn plan<'a>(
    overview: &'a Overview,
    issues: &'a [Issue],
    label: Option<&str>,
) -> IssueActions<'a> {
    let groups = overview.groups.iter().map(Topic::Group);
    let topics: Vec<_> = groups.chain(overview.tests.iter().map(Topic::Test)).collect();
    let markers: Vec<_> = topics.iter().map(|topic| marker(overview, *topic)).collect();
    let mut plan = IssueActions::default();
    let mut opened = 0;
    for (&topic, now) in topics.iter().zip(&markers) {
        let former = match topic {
            Topic::Test(test) => test.former_ids.iter().map(id_of).collect(),
            Topic::Group(_) => Vec::new(),
        };
        let is_its = |issue: &&Issue| {
            let id = &issue.marker.id;
            *id == now.id || (former.contains(id) && markers.iter().all(|other| other.id != *id))
        };
        // Two calls that raced may each have opened one.
        let issue = issues
            .iter()
            .filter(is_its)
            .min_by_key(|it| (it.closed_at.is_some(), it.dismissed, it.number));
        let action = match issue {
            Some(issue) => follow_up(overview, topic, issue, now),
            None => (is_live(overview, topic) && fails_under(overview, topic, label))
                .then(|| (Action::Open(topic), now.clone())),
        };
        let opens = matches!(action, Some((Action::Open(_) | Action::Reopen { .. }, _)));
        opened += usize::from(opens);
        plan.actions.extend(action.filter(|_| !opens || opened <= MOST_OPENED));
    }
    plan.waiting = opened.saturating_sub(MOST_OPENED);

    for issue in issues.iter().filter(|it| it.marker.group && may_close(overview, it)) {
        let mut runs = overview.timelines.iter().flat_map(|it| &it.runs);
        let has_seen_it = runs.any(|run| Some(run.time) == issue.marker.latest);
        if has_seen_it && markers.iter().all(|now| now.id != issue.marker.id) {
            let action = Action::Close { issue, topic: None, ending: Ending::Dissolved };
            plan.actions.push((action, Marker { closed: true, ..issue.marker.clone() }));
        }
    }
    plan
}

fn follow_up<'a>(
    overview: &Overview,
    topic: Topic<'a>,
    issue: &'a Issue,
    now: &Marker,
) -> Option<(Action<'a>, Marker)> {
    let then = &issue.marker;
    if now.latest < then.latest {
        return None;
    }
    if !is_live(overview, topic) {
        let Topic::Test(test) = topic else { return None };
        let ending = ending(test, now.latest).filter(|_| may_close(overview, issue))?;
        let marker = Marker { closed: true, ..now.clone() };
        return Some((Action::Close { issue, topic: Some(topic), ending }, marker));
    }
    if let Some(closed_at) = issue.closed_at {
        // A person who closes it knows of the failures so far, and may not want to hear of more.
        let known = if then.closed { then.latest } else { Some(closed_at) };
        let is_back = now.latest > known && (then.closed || !issue.dismissed);
        return is_back.then(|| (Action::Reopen { issue, topic }, now.clone()));
    }
    let worse =
        (now.worse && !then.worse) || (then.severity.is_some() && now.severity > then.severity);
    let marker = Marker { severity: now.severity.max(then.severity), ..now.clone() };
    (now.facts != then.facts || then.closed)
        .then_some((Action::Update { issue, topic, worse }, marker))
}

/// One that we closed and a person reopened is theirs to close.
fn may_close(overview: &Overview, issue: &Issue) -> bool {
    issue.closed_at.is_none() && !issue.marker.closed && !overview.damaged
}

fn is_live(overview: &Overview, topic: Topic) -> bool {
    let Topic::Test(test) = topic else { return true };
    let is_flaky = test.test_status.state == Some(State::Flaky) && !overview.is_only_in_group(test);
    let is_provoked = test.test_status.record.flaky_runs == 0
        && test.findings().filter_map(|note| note.finding.reproduction()).any(also_passed);
    !test.deleted && (is_flaky || is_provoked)
}

/// A test that failed every time, provoked or not, is simply broken.
fn also_passed(found: &Reproduction) -> bool {
    found.replayed.passes + found.control.passes > 0
}

fn ending(test: &TestView, latest: Option<Timestamp>) -> Option<Ending> {
    let verified = test.notes.iter().rfind(|note| note.finding == Finding::Verified);
    if test.deleted {
        Some(Ending::Deleted)
    } else if verified.is_some_and(|note| Some(note.time) > latest) {
        Some(Ending::Verified)
    } else {
        test.test_status.record.released.then_some(Ending::Released)
    }
}

fn fails_under(overview: &Overview, topic: Topic, label: Option<&str>) -> bool {
    let tests = overview.tests_of(topic);
    let mut places = tests.iter().flat_map(|test| test.troubled_places()).peekable();
    // A provoked failure belongs to no environment.
    label.is_none()
        || places.peek().is_none()
        || places.any(|place| overview.environment(place).label.as_deref() == label)
}

fn id_of(test: &TestId) -> String {
    Fingerprint::of([&*test.suite, &*test.name]).to_string()
}

/// What the issue on `topic` would say if it were written now.
fn marker(overview: &Overview, topic: Topic) -> Marker {
    let tests = overview.tests_of(topic);
    let group = matches!(topic, Topic::Group(_));
    let mut facts = Vec::new();
    let mut latest = None;
    for test in &tests {
        let mut places: Vec<_> =
            test.troubled_places().map(|it| overview.environment(it).to_string()).collect();
        places.sort();
        let cause = test.diagnosis().map(|found| (found.cause, &found.location, &found.culprits));
        let has_replay = test.reproduction().is_some();
        let of_test = (
            test.id(),
            &test.owners,
            test.severity,
            test.rise().is_some(),
            places,
            cause,
            has_replay,
        );
        facts.push(serde_json::to_string(&of_test).expect("these are plain data"));

        for place in &test.places {
            let last = place
                .failures
                .iter()
                .rfind(|it| if group { it.in_group } else { it.mark == Mark::Flaky });
            latest =
                latest.max(last.map(|it| overview.timelines[place.timeline].runs[it.run].time));
        }
        if test.test_status.record.flaky_runs == 0 {
            let provoked = test.notes.iter().rfind(|note| note.finding.reproduction().is_some());
            latest = latest.max(provoked.map(|note| note.time));
        }
    }
    facts.sort();
    Marker {
        id: match topic {
            Topic::Test(test) => id_of(test.id()),
            Topic::Group(group) => group.signature.digest().to_string(),
        },
        group,
        latest,
        severity: tests.iter().filter_map(|test| test.severity).max(),
        worse: tests.iter().any(|test| test.rise().is_some()),
        facts: Fingerprint::of(facts).to_string(),
        closed: false,
    }
}
