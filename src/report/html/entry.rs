//! One test in the report.

use super::{Report, day};
use crate::model::overview::{Cost, Occurrence, Place, TestView};
use crate::model::{Flip, Mark, Record, Severity, State, text};
use crate::report::{overview, style};

const SHOWN_FAILURES: usize = 3;

pub struct Entry<'a> {
    report: &'a Report,
    pub test: &'a TestView,
    pub record: &'a Record,
    pub cost: Cost,
}

impl<'a> Entry<'a> {
    pub fn new(report: &'a Report, test: &'a TestView) -> Self {
        Self { report, test, record: &test.test_status.record, cost: report.overview.cost([test]) }
    }

    /// Only a flaky test shows one.
    fn severity(&self) -> Option<Severity> {
        self.test.severity.filter(|_| self.test.test_status.state == Some(State::Flaky))
    }

    pub fn where_it_fails(&self) -> Option<String> {
        overview::where_it_fails(&self.report.overview, self.test)
    }

    pub fn last_failures(&self) -> Vec<Occurrence<'a>> {
        self.report.overview.last_failures(self.test, SHOWN_FAILURES)
    }

    pub fn severity_rank(&self) -> u8 {
        self.severity().map_or(0, |severity| severity as u8 + 1)
    }

    /// The severity, or else the state.
    pub fn badge(&self) -> String {
        let state = self.test.test_status.state.map(|state| state.to_string());
        self.severity().map(|severity| severity.to_string()).or(state).unwrap_or_default()
    }

    /// The class and SVG path of each kind of mark in the row of `place`. The kinds differ in
    /// height too, so that the grid reads without colour.
    pub fn strokes(&self, place: &Place) -> Vec<(&'static str, String)> {
        let columns = self.report.columns();
        let kinds = [
            (Mark::Passed, "passed", "10v-3"),
            (Mark::Flaky, "flaky", "10v-7"),
            (Mark::Failed, "failed", "10v-10"),
            (Mark::Outage, "outage", "0v3"),
        ];
        let paths = kinds.map(|(kind, class, stroke)| {
            let ages = place.row.iter().rev().filter(|(_, mark)| *mark == kind).map(|(age, _)| age);
            (class, ages.map(|age| format!("M{} {stroke}", columns - 1 - age)).collect::<String>())
        });
        paths.into_iter().filter(|(_, path)| !path.is_empty()).collect()
    }

    /// Its record and where that leaves it, in a few sentences.
    pub fn story(&self) -> String {
        let (test, all) = (self.test, &self.report.overview);
        let is_suspected = test.test_status.state == Some(State::Suspected);
        let former = test.former_ids.last();
        let sentences = [
            Some(format!("History: {}; {}.", self.record, overview::treatment(all, test))),
            all.first_seen(test).map(|time| format!("It was first seen on {}.", day(time))),
            test.rise().map(|rise| format!("It has become worse: {}.", overview::rise(rise))),
            overview::failing(&test.test_status).map(|failing| format!("It is {failing}.")),
            is_suspected.then(|| "Nothing proves it flaky.".to_owned()),
            former.map(|id| format!("It used to be called {id}.")),
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }

    /// The latest few changes of outcome between two commits that no change to its package explains.
    pub fn flips(&self) -> impl Iterator<Item = String> {
        let told = |Flip { from, to, broke }: &Flip| {
            let commits = from.as_deref().zip(to.as_deref()).filter(|(from, to)| from != to)?;
            let [from, to] = <[_; 2]>::from(commits).map(text::short_commit);
            let change = if *broke { "Began to fail" } else { "Began to pass" };
            Some(format!("{change} between {from} and {to}, although its package did not change."))
        };
        self.record.flips.iter().rev().filter_map(told).take(3)
    }

    /// The command that takes its repair one step further.
    pub fn next_step(&self) -> String {
        let command = if self.test.diagnosis().is_some() { "fix" } else { "status" };
        style::command_with(command, &self.report.flags, self.test.id())
    }
}
