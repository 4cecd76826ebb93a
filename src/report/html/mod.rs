//! The report: one self-contained page, and its short form in Markdown.
//!
//! The template escapes every value, and the script only rearranges what the template wrote, so
//! users' text never reaches a place where it could run.

mod entry;
mod short;
mod trend;

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use foldhash::HashSet;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use crate::model::{Group, History, Mark, Pin, Pins, Standing, State, text};
use entry::Entry;
use trend::{Timeline, Totals, Trend};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What a report is about.
pub struct Subject<'a> {
    pub project: String,
    pub environment: String,
    pub now: Timestamp,
    pub history: &'a History,
    pub pins: &'a Pins,
    pub groups: Vec<Group>,
}

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
pub struct Report {
    project: String,
    environment: String,
    now: Timestamp,
    /// "200 runs, 2027-01-04 to 2027-02-11".
    scope: String,
    damaged: bool,
    /// The costliest first.
    entries: Vec<Entry>,
    /// Tests that were flaky and have earned their release.
    released: usize,
    total: Totals,
    this_week: Totals,
    last_week: Totals,
    trend: Trend,
    /// How many runs the grid shows.
    columns: usize,
    groups: Vec<Group>,
    /// The oldest first, expired ones included.
    pins: Vec<Pin>,
}

/// What one owner's tests have cost.
#[derive(Default)]
struct Share {
    tests: usize,
    red_runs: u64,
    retry_time: Duration,
}

impl Report {
    /// `standings` covers every test that has failed or is pinned. Those of which nothing is wrong
    /// today still count in the trend, or it could never fall.
    pub fn new(
        subject: Subject<'_>,
        standings: impl IntoIterator<Item = Standing>,
        owners: impl Fn(&Standing) -> Vec<String>,
    ) -> Self {
        let Subject { project, environment, now, history, pins, groups } = subject;
        let mut timeline = Timeline::of(history);
        let (mut entries, mut released) = (Vec::new(), 0);
        let grouped: HashSet<_> = groups.iter().flat_map(|group| &group.tests).collect();
        for standing in standings {
            // A group's failures look like an outage, but they keep coming back.
            let is_grouped = grouped.contains(&standing.test);
            timeline
                .add(&standing, |mark| mark == Mark::Flaky || is_grouped && mark == Mark::Outage);
            match standing.state {
                Some(state) => {
                    let entry = Entry::new(state, owners(&standing), standing, &timeline, now);
                    entries.push(Entry { is_grouped, ..entry });
                }
                None => released += usize::from(standing.record.flaky_runs > 0),
            }
        }
        entries.sort_by(Entry::by_cost);
        let mut pins: Vec<_> = pins.active().into_iter().chain(pins.expired()).cloned().collect();
        pins.sort_by_key(|pin| pin.since);
        Self {
            project,
            environment,
            now,
            scope: scope(history),
            damaged: history.damaged,
            entries,
            released,
            total: timeline.totals(..),
            this_week: timeline.totals(now - WEEK..),
            last_week: timeline.totals(now - WEEK * 2..now - WEEK),
            trend: timeline.trend(),
            columns: timeline.columns(),
            groups,
            pins,
        }
    }

    pub fn html(&self) -> String {
        self.render().expect("no value in the page fails to format")
    }

    /// "3 flaky tests, 1 suspected, 2 pinned".
    pub fn headline(&self) -> String {
        let others = [(self.count(State::Suspected), "suspected"), (self.pins.len(), "pinned")];
        let others = others.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!(", {n} {word}"));
        text::count(self.count(State::Flaky), "flaky test") + &others.collect::<String>()
    }

    fn count(&self, state: State) -> usize {
        self.entries.iter().filter(|entry| entry.state == state).count()
    }

    fn new_this_week(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_new).count()
    }

    /// The costliest first. Empty unless some test has an owner.
    fn shares(&self) -> Vec<(&str, Share)> {
        let mut shares = BTreeMap::<_, Share>::new();
        for entry in &self.entries {
            for owner in &entry.owners {
                let share = shares.entry(owner.as_str()).or_default();
                share.tests += 1;
                share.red_runs += entry.record.red_runs;
                share.retry_time += entry.record.retry_time;
            }
        }
        let mut shares: Vec<_> = shares.into_iter().collect();
        shares.sort_by_key(|(_, s)| std::cmp::Reverse((s.red_runs, s.retry_time, s.tests)));
        shares
    }

    fn age(&self, pin: &Pin) -> String {
        let days = |since: Date| text::count((day(self.now) - since).get_days().max(0), "day");
        pin.since.map_or_else(|| "unknown".to_owned(), days)
    }

    fn expiry(&self, pin: &Pin) -> String {
        match pin.until {
            Some(last) if last < day(self.now) => format!("expired {last}"),
            Some(last) => last.to_string(),
            None => "no end".to_owned(),
        }
    }
}

fn scope(history: &History) -> String {
    let Some((first, last)) = history.runs.first().zip(history.runs.last()) else {
        return "no runs".to_owned();
    };
    let latest = if history.older_runs > 0 { "the latest " } else { "" };
    let runs = text::count(history.runs.len(), "run");
    format!("{latest}{runs}, {}", days(first.info.time, last.info.time))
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
