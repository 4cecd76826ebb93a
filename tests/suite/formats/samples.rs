//! The files in `fixtures/results` with their answers, and what cutting one short may do.
//! The benchmark of the readers uses them too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cargo_flaky::formats;
use cargo_flaky::model::{Outcome, Results, TestResult, text};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Answer {
    pub format: String,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub flaky: u64,
    pub incomplete: bool,
    pub failed_names: Vec<String>,
    pub flaky_names: Vec<String>,
}

pub struct Sample {
    pub name: String,
    pub bytes: Vec<u8>,
    pub answer: Answer,
}

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/results").join(name)
}

pub fn all() -> Vec<Sample> {
    let read = |name: &str| std::fs::read(path(name)).unwrap();
    let of_folder = |folder| {
        let answers: BTreeMap<String, Answer> =
            serde_json::from_slice(&read(&format!("{folder}/expected.json"))).unwrap();
        answers.into_iter().map(move |(file, answer)| {
            let name = format!("{folder}/{file}");
            Sample { bytes: read(&name), name, answer }
        })
    };
    ["runners", "options", "reported"].into_iter().flat_map(of_folder).collect()
}

pub fn is_failed(test: &TestResult) -> bool {
    test.has(Outcome::Fail) && !test.has(Outcome::Pass)
}

fn is_green(results: &Results) -> bool {
    let ran = results.unnamed_passes > 0 || results.tests.iter().any(TestResult::ran);
    ran && results.incomplete.is_none() && !results.tests.iter().any(is_failed)
}

impl Sample {
    /// Whether the first `length` bytes of a red file read as green, without being a whole report.
    pub fn turns_green_at(&self, length: usize) -> bool {
        let head = &self.bytes[..length];
        let green = formats::read(head, None).is_ok_and(|results| is_green(&results));
        green && (self.answer.failed > 0 || self.answer.incomplete) && !self.is_whole_report(head)
    }

    /// Only logs of several binaries, packages or specs hold a shorter report: one in which a
    /// part's last line comes after every part's first.
    fn is_whole_report(&self, head: &[u8]) -> bool {
        let (first, last): (&[&str], &[&str]) = match self.answer.format.as_str() {
            "cargo-test" => (&["Running ", "running "], &["test result: ok."]),
            "libtest-json" | "nextest-json" => (&["\"started\""], &["\"measured\""]),
            "go-text" => (&["=== RUN"], &["\nPASS"]),
            "go-json" => (&["\"run\"", "\"start\""], &["\"Elapsed\""]),
            _ => return false,
        };
        let head = String::from_utf8_lossy(head);
        let head = text::strip_colour(&head);
        let latest = |marks: &[&str]| marks.iter().filter_map(|mark| head.rfind(mark)).max();
        latest(last) > latest(first)
    }
}
