//! The report: one self-contained page, and its short form in Markdown.
//!
//! The template escapes every value, and the script only rearranges what the template wrote, so
//! users' text never reaches a place where it could run.

mod entry;
mod short;
mod trend;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use super::overview;
use crate::judge::overview::ROW_RUNS;
use crate::model::overview::{Cost, Overview, TestView};
use crate::model::{Group, Pin, Pins, State, text};
use entry::Entry;
use trend::Trend;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
pub struct Report {
    project: String,
    now: Timestamp,
    overview: Overview,
    /// The oldest first, expired ones included.
    pins: Vec<Pin>,
    /// What the page's commands need to read the same history.
    flags: Vec<String>,
    /// The runs of all environments, oldest first. Tests of which nothing is wrong today still
    /// count in them, or the trend could never fall.
    runs: Vec<(Timestamp, Cost)>,
}

/// What some tests have cost.
struct Share<'a> {
    holder: Holder<'a>,
    tests: usize,
    cost: Cost,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder<'a> {
    Owner(&'a str),
    Nobody,
    /// The tests that have no row, because they recovered or were deleted.
    Past,
}

impl Report {
    pub fn new(
        project: &str,
        now: Timestamp,
        overview: Overview,
        pins: &Pins,
        flags: Vec<String>,
    ) -> Self {
        let mut pins: Vec<_> = pins.active().into_iter().chain(pins.expired()).cloned().collect();
        pins.sort_by_key(|pin| pin.since);
        let costs = overview.costs(&overview.tests);
        let mut runs = Vec::new();
        for (timeline, it) in overview.timelines.iter().enumerate() {
            let cost = |run| costs.get(&(timeline, run)).copied().unwrap_or_default();
            runs.extend(it.runs.iter().enumerate().map(|(at, run)| (run.time, cost(at))));
        }
        runs.sort_by_key(|(time, _)| *time);
        Self { project: project.to_owned(), now, overview, pins, flags, runs }
    }

    /// The costliest first. A red run costs a person's attention, which outweighs any time spent on
    /// retries.
    fn entries(&self) -> Vec<Entry<'_>> {
        let tests = self.overview.tests.iter().filter(|test| has_row(test));
        let mut entries: Vec<_> = tests.map(|test| Entry::new(self, test)).collect();
        entries.sort_by_key(|Entry { test, cost, record, .. }| {
            let cost = (cost.red_runs, cost.retry_time, record.flaky_runs, record.failed_runs);
            (test.test_status.state, Reverse(cost), test.id())
        });
        entries
    }

    /// How many runs the grid has room for.
    fn columns(&self) -> usize {
        self.overview.timelines.iter().map(|it| it.runs.len()).max().unwrap_or(0).min(ROW_RUNS)
    }

    pub fn html(&self) -> String {
        self.render().expect("no value in the page fails to format")
    }

    /// "3 flaky tests, 1 suspected, 2 pinned".
    pub fn headline(&self) -> String {
        let pinned = self.pins.iter().filter(|pin| !self.has_expired(pin)).count();
        let others = [
            (self.count(State::Failing), "failing"),
            (self.count(State::Suspected), "suspected"),
            (pinned, "pinned"),
        ];
        let others = others.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!(", {n} {word}"));
        text::count(self.count(State::Flaky), "flaky test") + &others.collect::<String>()
    }

    /// "200 runs on linux-x86_64, 2027-01-04 to 2027-02-11".
    fn scope(&self) -> String {
        let Some(((first, _), (last, _))) = self.runs.first().zip(self.runs.last()) else {
            return "No runs".to_owned();
        };
        let has_older = self.overview.timelines.iter().any(|it| it.older_runs > 0);
        let latest = if has_older { "The latest " } else { "" };
        let (runs, place) = (text::count(self.runs.len(), "run"), overview::scope(&self.overview));
        format!("{latest}{runs} {place}, {}", days(*first, *last))
    }

    fn total(&self) -> Cost {
        self.runs.iter().map(|(_, cost)| *cost).sum()
    }

    /// The last seven days are week 0.
    fn week(&self, ago: i32) -> Cost {
        let end = self.now - WEEK * ago;
        let runs = self.runs.iter().filter(|(time, _)| (end - WEEK..end).contains(time));
        runs.map(|(_, cost)| *cost).sum()
    }

    fn trend(&self) -> Trend {
        Trend::of(&self.runs)
    }

    fn count(&self, state: State) -> usize {
        self.overview.listed().filter(|test| test.test_status.state == Some(state)).count()
    }

    /// It is flaky, and was first seen so within the last week.
    fn is_new(&self, test: &TestView) -> bool {
        test.test_status.state == Some(State::Flaky)
            && self.overview.first_seen(test).is_some_and(|time| time >= self.now - WEEK)
    }

    fn count_new(&self) -> usize {
        self.overview.listed().filter(|test| self.is_new(test)).count()
    }

    fn count_recovered(&self) -> usize {
        self.overview.tests.iter().filter(|test| test.has_recovered()).count()
    }

    /// The owners, the costliest first, and then the rest. Empty unless some test has an owner.
    fn shares(&self) -> Vec<Share<'_>> {
        let mut held = BTreeMap::<_, Vec<_>>::new();
        for test in &self.overview.tests {
            let holders = match &test.owners[..] {
                _ if !has_row(test) && test.test_status.record.flaky_runs == 0 => Vec::new(),
                _ if !has_row(test) => vec![Holder::Past],
                [] => vec![Holder::Nobody],
                owners => owners.iter().map(|owner| Holder::Owner(owner)).collect(),
            };
            holders.into_iter().for_each(|holder| held.entry(holder).or_default().push(test));
        }
        let share = |(holder, tests): (_, Vec<_>)| Share {
            holder,
            tests: tests.len(),
            cost: self.overview.cost(tests),
        };
        let mut shares: Vec<_> = held.into_iter().map(share).collect();
        let owners = shares.partition_point(|share| share.holder < Holder::Nobody);
        shares[..owners]
            .sort_by_key(|it| Reverse((it.cost.red_runs, it.cost.retry_time, it.tests)));
        if owners == 0 { Vec::new() } else { shares }
    }

    /// "4 tests failed together in 12 runs, and turned 10 red".
    fn toll(&self, group: &Group) -> String {
        let tests = text::count(group.tests.len(), "test");
        let runs = text::count(overview::group_runs(&self.overview, group), "run");
        let red = self.overview.cost(self.overview.members(group)).red_runs;
        format!("{tests} failed together in {runs}, and turned {red} red")
    }

    fn age(&self, pin: &Pin) -> String {
        let days = |since: Date| text::count((day(self.now) - since).get_days().max(0), "day");
        pin.since.map_or_else(|| "unknown".to_owned(), days)
    }

    fn has_expired(&self, pin: &Pin) -> bool {
        pin.until.is_some_and(|last| last < day(self.now))
    }

    fn expiry(&self, pin: &Pin) -> String {
        let expired = if self.has_expired(pin) { "expired " } else { "" };
        pin.until.map_or_else(|| "no end".to_owned(), |last| format!("{expired}{last}"))
    }
}

/// Of a test that is pinned and never failed, the list of pins says all there is to say.
fn has_row(test: &TestView) -> bool {
    let record = &test.test_status.record;
    test.test_status.state.is_some() && record.flaky_runs + record.failed_runs > 0
}

/// In UTC, so that the page is the same wherever it is made.
fn day(time: Timestamp) -> Date {
    jiff::tz::Offset::UTC.to_datetime(time).date()
}

fn days(from: Timestamp, to: Timestamp) -> String {
    let (from, to) = (day(from), day(to));
    if from == to { from.to_string() } else { format!("{from} to {to}") }
}

/// A cost in time, with a dash for none.
fn spent(time: &Duration) -> String {
    if time.is_zero() { "–".to_owned() } else { text::duration(*time) }
}
