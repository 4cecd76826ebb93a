//! One run that a log holds twice: `jest --json 2>&1` gives Jest's text, and then its JSON.

use foldhash::HashSet;

use crate::formats::Format;
use crate::formats::collect::{Collector, Reading};
use crate::model::{Outcome, TestResult};

/// Drops the text's tests if two readings in a row are the text and the JSON of one run. Returns
/// whether they were.
pub fn keep_json(one: &Reading, next: &Reading, out: &mut Collector) -> bool {
    let (text, json) = if one.format == Format::JestJson { (next, one) } else { (one, next) };
    if !matches!(text.format, Format::JestText | Format::VitestText)
        || json.format != Format::JestJson
        || text.counted != json.counted
    {
        return false;
    }
    // The JSON of a second run adds attempts to earlier tests, so all others are looked at.
    let tests = &out.results.tests;
    let others = tests[..text.tests.start].iter().chain(&tests[text.tests.end..]);
    let in_json: HashSet<_> = others.map(gist).collect();
    let mut failed = tests[text.tests.clone()].iter().filter(|test| test.has(Outcome::Fail));
    let same = failed.all(|test| in_json.contains(&gist(test)));
    if same {
        out.discard(text);
    }
    same
}

/// What both forms say alike: the file's name, the test's titles, and whether it ended in failure.
fn gist(test: &TestResult) -> (&str, String, bool) {
    let file = test.id.suite.rsplit(['/', '\\', ' ']).next().unwrap_or_default();
    let failed = test.attempts.last().is_some_and(|last| last.outcome == Outcome::Fail);
    (file, test.id.name.replace(" > ", " "), failed)
}
