//! The report: one self-contained page, and its short form in Markdown.
//!
//! The template escapes every value, and the script only rearranges what the template wrote, so
//! users' text never reaches a place where it could run.

mod cost;
mod entry;
mod short;
mod trend;

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use foldhash::HashSet;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use crate::model::{Environment, Group, History, Mark, Pin, Pins, Record, Standing, State, text};
use cost::{Cost, Timeline};
use entry::Entry;
use trend::Trend;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Default, Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
pub struct Report {
    project: String,
    now: Timestamp,
    /// The oldest first, expired ones included.
    pins: Vec<Pin>,
    /// Those that have runs.
    environments: Vec<String>,
    /// The runs of all of them, oldest first.
    runs: Vec<(Timestamp, Cost)>,
    has_older_runs: bool,
    /// Some of the history could not be read.
    pub damaged: bool,
    /// The costliest first.
    entries: Vec<Entry>,
    /// Tests that were flaky and have earned their release.
    released: usize,
    /// How many runs the grid has room for.
    columns: usize,
    groups: Vec<Group>,
}

/// What one owner's tests have cost.
#[derive(Default)]
struct Share {
    tests: usize,
    red_runs: u64,
    retry_time: Duration,
}

impl Report {
    pub fn new(project: &str, now: Timestamp, pins: &Pins) -> Self {
        let mut pins: Vec<_> = pins.active().into_iter().chain(pins.expired()).cloned().collect();
        pins.sort_by_key(|pin| pin.since);
        Self { project: project.to_owned(), now, pins, ..Self::default() }
    }

    /// Adds one environment. `standings` covers every test that has failed there: those of which
    /// nothing is wrong today still count in the trend, or it could never fall.
    pub fn add(
        &mut self,
        environment: &Environment,
        history: &History,
        groups: Vec<Group>,
        standings: impl IntoIterator<Item = Standing>,
        owners: impl Fn(&Standing) -> Vec<String>,
    ) {
        let mut timeline = Timeline::of(history);
        let grouped: HashSet<_> = groups.iter().flat_map(|group| &group.tests).collect();
        for standing in standings {
            // A group's failures look like an outage, but they keep coming back.
            let is_grouped = grouped.contains(&standing.test);
            let is_flake = |mark| mark == Mark::Flaky || is_grouped && mark == Mark::Outage;
            timeline.charge(&standing, is_flake);
            let Record { flaky_runs, failed_runs, .. } = standing.record;
            match standing.state {
                None => self.released += usize::from(flaky_runs > 0),
                // The list of pins says all there is to say of it.
                Some(State::Pinned) if flaky_runs + failed_runs == 0 => {}
                Some(state) => {
                    let entry = Entry::new(state, owners(&standing), standing, &timeline, self.now);
                    let environment = environment.to_string();
                    self.entries.push(Entry { environment, is_grouped, ..entry });
                }
            }
        }
        self.entries.sort_by(Entry::by_cost);
        self.environments.extend((!history.runs.is_empty()).then(|| environment.to_string()));
        self.columns = self.columns.max(timeline.columns());
        self.runs.extend(timeline.costs());
        self.runs.sort_by_key(|(time, _)| *time);
        self.has_older_runs |= history.older_runs > 0;
        self.groups.extend(groups);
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
        let latest = if self.has_older_runs { "The latest " } else { "" };
        let place = match &self.environments[..] {
            [only] => format!("on {only}"),
            all => format!("in {}", text::count(all.len(), "environment")),
        };
        format!("{latest}{} {place}, {}", text::count(self.runs.len(), "run"), days(*first, *last))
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

    /// A test counts once, in however many environments it has the state.
    fn count(&self, state: State) -> usize {
        self.count_if(|entry| entry.state == state)
    }

    fn count_new(&self) -> usize {
        self.count_if(|entry| entry.is_new)
    }

    fn count_if(&self, wanted: impl Fn(&Entry) -> bool) -> usize {
        let entries = self.entries.iter().filter(|entry| wanted(entry));
        entries.map(|entry| &entry.test).collect::<HashSet<_>>().len()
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

    fn has_expired(&self, pin: &Pin) -> bool {
        pin.until.is_some_and(|last| last < day(self.now))
    }

    fn expiry(&self, pin: &Pin) -> String {
        let expired = if self.has_expired(pin) { "expired " } else { "" };
        pin.until.map_or_else(|| "no end".to_owned(), |last| format!("{expired}{last}"))
    }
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
