//! One test in the report.

use std::cmp::{Ordering, Reverse};

use jiff::Timestamp;

use super::cost::Timeline;
use super::{WEEK, day};
use crate::model::finding::{Diagnosis, Finding, Reproduction};
use crate::model::{Flip, Mark, PinMode, Record, Severity, Standing, State, TestId, text};
use crate::report::style;

pub struct Entry {
    pub test: TestId,
    pub environment: String,
    pub state: State,
    pub quarantine: Option<PinMode>,
    pub is_pinned: bool,
    /// It fails together with other tests.
    pub is_grouped: bool,
    pub record: Record,
    pub owners: Vec<String>,
    /// It first flaked within the last week.
    pub is_new: bool,
    /// The latest findings since it was last verified as fixed.
    pub diagnosis: Option<Box<Diagnosis>>,
    pub reproduction: Option<Reproduction>,
    /// Its marks in the grid, each with its distance from the newest run.
    pub row: Vec<(usize, Mark)>,
}

impl Entry {
    pub fn new(
        state: State,
        owners: Vec<String>,
        standing: Standing,
        timeline: &Timeline<'_>,
        now: Timestamp,
    ) -> Self {
        let Standing { test, quarantine, pin, record, .. } = standing;
        let findings = || timeline.history.findings_on(&test);
        let diagnosis = findings().find_map(Finding::diagnosis).cloned().map(Box::new);
        let reproduction = findings().find_map(Finding::reproduction).cloned();
        let first = record.squares.iter().find(|square| square.mark == Mark::Flaky);
        Self {
            is_new: state == State::Flaky && first.is_some_and(|first| first.time >= now - WEEK),
            is_pinned: pin.is_some(),
            is_grouped: false,
            environment: String::new(),
            row: timeline.row(&record),
            test,
            state,
            quarantine,
            record,
            owners,
            diagnosis,
            reproduction,
        }
    }

    /// A red run costs a person's attention, which outweighs any time spent on retries.
    pub fn by_cost(&self, other: &Self) -> Ordering {
        let key = |Self { state, record, .. }: &Self| {
            let cost = (record.red_runs, record.retry_time, record.flaky_runs, record.failed_runs);
            (*state, Reverse(cost))
        };
        key(self).cmp(&key(other)).then_with(|| self.test.cmp(&other.test))
    }

    /// Only a flaky test has one.
    pub fn severity(&self) -> Option<Severity> {
        (self.state == State::Flaky).then(|| self.record.severity())
    }

    pub fn severity_rank(&self) -> u8 {
        self.severity().map_or(0, |severity| severity as u8 + 1)
    }

    /// The severity, or else the state.
    pub fn badge(&self) -> String {
        self.severity().map_or_else(|| self.state.to_string(), |severity| severity.to_string())
    }

    /// The class and SVG path of each kind of mark in its row of the grid. The kinds differ in
    /// height too, so that the grid reads without colour.
    pub fn strokes(&self, columns: &usize) -> impl Iterator<Item = (&'static str, String)> {
        let kinds = [
            (Mark::Passed, "passed", "10v-3"),
            (Mark::Flaky, "flaky", "10v-7"),
            (Mark::Failed, "failed", "10v-10"),
            (Mark::Outage, "outage", "0v3"),
        ];
        let paths = kinds.map(|(kind, class, stroke)| {
            let ages = self.row.iter().filter(|(_, mark)| *mark == kind).map(|(age, _)| age);
            (class, ages.map(|age| format!("M{} {stroke}", columns - 1 - age)).collect::<String>())
        });
        paths.into_iter().filter(|(_, path)| !path.is_empty())
    }

    /// Its record and where that leaves it, in a few sentences.
    pub fn story(&self) -> String {
        let record = &self.record;
        let mut story = format!("History: {record}.");
        let last = record.squares.iter().rfind(|square| square.mark != Mark::Passed);
        if let Some(last) = last {
            story += &format!(" It last failed on {}.", day(last.time));
        }
        if self.state == State::Flaky && self.quarantine.is_some() && !self.is_pinned {
            let needed = text::count(record.clean_needed, "clean run");
            story += &format!(
                " It leaves quarantine after {needed} in a row, and has had {}.",
                record.clean_streak
            );
        }
        if self.state == State::Failing {
            story += " It is failing on the default branch.";
        }
        if self.state == State::Suspected {
            story += " Nothing proves it flaky, so it is not in quarantine.";
        }
        story
    }

    /// The latest few changes of outcome that no change to its package explains.
    pub fn flips(&self) -> impl Iterator<Item = String> {
        self.record.flips.iter().rev().take(3).map(|Flip { from, to, broke }| {
            let [from, to] = [from, to].map(|c| c.as_deref().map_or("?", text::short_commit));
            let change = if *broke { "Began to fail" } else { "Began to pass" };
            format!("{change} between {from} and {to}, although its package did not change.")
        })
    }

    /// The command that takes its repair one step further.
    pub fn next_step(&self) -> String {
        style::command_for(if self.diagnosis.is_some() { "fix" } else { "status" }, &self.test)
    }

    pub fn cause(&self) -> Option<String> {
        self.diagnosis.as_ref().map(|found| found.cause.to_string())
    }
}
