//! The list of flaky tests, and one test's story.

mod story;

use std::fmt::Write;

use serde_json::{Value, json};

use super::style::{self, BAD, COMMAND, FAINT, UNSURE, paint};
use super::{Show, overview};
use crate::model::overview::{Occurrence, Overview, TestView};
use crate::model::{Group, Pin, Record, Severity, State, TestId, text};

const SQUARES_IN_LIST: usize = 20;
const NAMED_MEMBERS: usize = 10;

pub struct Status {
    pub overview: Overview,
    /// The one test that was asked for.
    pub story: Option<TestId>,
    /// That test is one that we can run ourselves.
    pub is_rust: bool,
    /// Where the chosen environments have no runs: those that have some.
    pub other_environments: Vec<String>,
    pub expired: Vec<Pin>,
    /// What a suggested command needs to read the same history.
    pub flags: Vec<String>,
}

impl Show for Status {
    fn terminal(&self) -> String {
        let mut page =
            self.asked().map_or_else(|| self.list(), |it| story::text(&self.overview, it));
        self.groups().for_each(|group| self.describe(group, &mut page));
        if let Some(worst) = self.tests().first().filter(|test| test.test_status.state.is_some()) {
            let next = match self.story {
                None => "status",
                Some(_) if self.is_rust && worst.diagnosis().is_none() => "diagnose",
                Some(_) => "fix",
            };
            let command = style::command_with(next, &self.flags, worst.id());
            let _ = writeln!(page, "\n{}", style::field("next", paint(COMMAND, command)));
        }
        page
    }

    fn json(&self) -> Value {
        let overview = &self.overview;
        let test = |test| match self.story {
            Some(_) => story::json(overview, test),
            None => overview::test_json(overview, test),
        };
        let group = |group: &Group| json!({ "tests": group.tests, "message": group.message, "runs": overview::group_runs(overview, group) });
        let expired = |pin: &Pin| json!({ "suite": pin.test.suite, "name": pin.test.name, "until": pin.until });
        let environments = overview.timelines.iter().map(|it| it.environment.to_string());
        let mut document = json!({
            "runs": overview.total_runs(),
            "env": (overview.timelines.len() == 1).then(|| environments.clone().next()),
            "envs": environments.collect::<Value>(),
            "tests": null,
            "groups": self.groups().map(group).collect::<Value>(),
            "expired_pins": self.expired.iter().map(expired).collect::<Value>(),
        });
        // `json!` would copy the list.
        document["tests"] = self.tests().into_iter().map(test).collect();
        document
    }
}

impl Status {
    fn asked(&self) -> Option<&TestView> {
        self.overview.find(self.story.as_ref()?)
    }

    fn tests(&self) -> Vec<&TestView> {
        self.asked().map_or_else(|| self.overview.listed().collect(), |test| vec![test])
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        let is_asked =
            |group: &&Group| self.story.as_ref().is_none_or(|it| group.tests.contains(it));
        self.overview.groups.iter().filter(is_asked)
    }

    fn list(&self) -> String {
        let (overview, tests) = (&self.overview, self.tests());
        let runs = match overview.total_runs() {
            0 => "no runs".to_owned(),
            runs => {
                format!("{} {}", text::count(runs, "run"), text::inert(&overview::scope(overview)))
            }
        };
        if tests.is_empty() {
            return match overview.total_runs() {
                0 if self.other_environments.is_empty() => {
                    "No runs yet. Start with `cargo flaky run` or `cargo flaky gate FILE`.\n".into()
                }
                0 => format!(
                    "No runs have that label. History has {}; without `--env` you see them all.\n",
                    text::inert(&self.other_environments.join(", "))
                ),
                _ => format!("No flaky tests in {runs}.\n"),
            };
        }
        let counts = tests.chunk_by(|a, b| a.test_status.state == b.test_status.state);
        let counts: Vec<_> = counts
            .filter_map(|tests| Some(format!("{} {}", tests.len(), tests[0].test_status.state?)))
            .collect();
        let mut page = format!("{} in {runs}\n", counts.join(", "));
        for test in tests.into_iter().filter(|test| !overview.is_only_in_group(test)) {
            let _ = writeln!(page, "\n{}", title(test));
            for line in self.brief(test) {
                let _ = writeln!(page, "{}", style::field("", line));
            }
        }
        page
    }

    fn brief(&self, test: &TestView) -> Vec<String> {
        let (overview, record) = (&self.overview, &test.test_status.record);
        let squares = squares(record, SQUARES_IN_LIST);
        let gap = if squares.is_empty() { "" } else { " " };
        let treatment = text::inert(&overview::treatment(overview, test));
        let since =
            overview.first_seen(test).map(|time| format!("first seen {}", time.strftime("%F")));
        let owners =
            (!test.owners.is_empty()).then(|| format!("owned by {}", test.owners.join(" ")));
        let facts = [overview::where_it_fails(overview, test), since, owners];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join("; ");
        let last =
            overview.last_failures(test, 1).first().map(|it| format!("last failed {}", when(it)));
        let more = [
            test.rise().map(|rise| format!("worse: {}", overview::rise(rise))),
            overview::failing(&test.test_status),
            Some(facts).filter(|facts| !facts.is_empty()),
            last,
        ];
        let more = more.into_iter().flatten().map(|line| text::inert(&line));
        [format!("{squares}{gap}{record}; {treatment}")].into_iter().chain(more).collect()
    }

    fn describe(&self, group: &Group, page: &mut String) {
        let many = text::count(group.tests.len(), "test");
        let runs = text::count(overview::group_runs(&self.overview, group), "run");
        let told = format_args!("{many} failed together in {runs}, on code that also passes them");
        let _ = writeln!(page, "\n{}", style::heading(UNSURE, "shared cause", told));
        let _ = writeln!(page, "{}", style::field("", text::inert(&group.message)));
        for test in group.tests.iter().take(NAMED_MEMBERS) {
            let _ = writeln!(page, "{}", style::field("", style::test(test)));
        }
        if let Some(more @ 1..) = group.tests.len().checked_sub(NAMED_MEMBERS) {
            let _ = writeln!(page, "{}", style::field("", format_args!("and {more} more")));
        }
    }
}

fn squares(record: &Record, most: usize) -> String {
    style::squares(record.recent(most).iter().map(|square| square.mark))
}

/// "2027-01-02 10:11 at 4f2a9c1d0e https://…".
fn when(failure: &Occurrence) -> String {
    let commit = failure.run.commit.as_deref().map(|it| format!(" at {}", text::short_commit(it)));
    let link = overview::link(failure).map(|url| format!(" {url}"));
    overview::minute(failure.run.time) + &commit.unwrap_or_default() + &link.unwrap_or_default()
}

fn title(test: &TestView) -> String {
    let name = style::test(test.id());
    match test.test_status.state {
        Some(state @ State::Flaky) => {
            let colour = if test.severity >= Some(Severity::High) { BAD } else { UNSURE };
            let severity = test.severity.map(|it| paint(FAINT, format_args!(" ({it})")));
            style::heading(colour, state, name + &severity.unwrap_or_default())
        }
        Some(state @ State::Failing) => style::heading(BAD, state, name),
        Some(state) => style::heading(UNSURE, state, name),
        None => style::field("test", name),
    }
}
