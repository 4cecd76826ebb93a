//! JavaScript's runners. Titles may repeat in all of them but Playwright.

pub mod bun;
pub mod cypress;
pub mod double;
pub mod jest_json;
pub mod jest_text;
pub mod mocha;
pub mod node_spec;
pub mod playwright;
pub mod vitest;

use std::time::Duration;

use super::collect::{Collector, Repeat, Totals, attempt, retried};
use crate::model::{Failure, Location, Outcome};

pub fn is_script(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    matches!(extension, "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts")
}

/// A test whose file or failure is still to come.
struct Pending {
    name: String,
    outcome: Outcome,
    duration: Option<Duration>,
    retries: u64,
    /// What is known of its failed attempts, in order.
    failures: Vec<Failure>,
    line: Option<u32>,
}

impl Pending {
    fn new(name: String, outcome: Outcome, duration: Option<Duration>) -> Self {
        Self { name, outcome, duration, retries: 0, failures: Vec::new(), line: None }
    }

    fn add(mut self, suite: &str, named: &mut Totals, out: &mut Collector) {
        named.count(self.outcome);
        let last = attempt(self.outcome, self.duration, || self.failures.pop().unwrap_or_default());
        let retries = if self.outcome == Outcome::Skip { 0 } else { self.retries };
        let mut test = retried(out.id(suite, &self.name), retries, self.failures, last);
        test.location =
            self.line.map(|line| Box::new(Location { file: suite.to_owned(), line: Some(line) }));
        out.add(test, Repeat::Namesake);
    }
}

/// The titles of the groups around a line of an indented tree.
#[derive(Default)]
struct Outline {
    titles: Vec<String>,
}

impl Outline {
    fn enter(&mut self, depth: usize, title: &str) {
        self.titles.truncate(depth.min(super::limits::NESTING));
        self.titles.push(title.to_owned());
    }

    fn name(&self, depth: usize, separator: &str, title: &str) -> String {
        let groups = self.titles.iter().take(depth);
        let mut name = String::with_capacity(title.len() + 64);
        name.extend(groups.flat_map(|group| [group, separator]));
        name + title
    }
}
