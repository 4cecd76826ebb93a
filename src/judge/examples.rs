//! A short notation for the tables of unit tests.

use crate::model::{
    Attempt, Code, Failure, Fingerprint, History, Outcome, Pins, ResultFile, Results, RunInfo,
    RunKind, TestId, TestResult,
};

use super::{Facts, Judge};

/// `suite/name:FP` is a test that failed and then passed. `S` is a skip, and `X` another failure.
pub fn results(tests: &str) -> Results {
    let attempt = |letter| match letter {
        'P' => Attempt::pass(None),
        'S' => Attempt::skip(),
        'F' => Attempt::fail(Failure::new(Default::default(), "late", None, ""), None),
        _ => Attempt::fail(Failure::new(Default::default(), "wrong", None, ""), None),
    };
    let test = |written: &str| {
        let (id, attempts) = written.split_once(':').unwrap();
        let (suite, name) = id.rsplit_once('/').unwrap_or(("s", id));
        let plain = TestResult::new(TestId::new(suite, name), Attempt::skip());
        TestResult { attempts: attempts.chars().map(attempt).collect(), ..plain }
    };
    Results { tests: tests.split_whitespace().map(test).collect(), ..Results::default() }
}

/// The same notation, without the suites.
pub fn written(results: &Results) -> String {
    let letter = |attempt: &Attempt| match attempt.outcome {
        Outcome::Pass => 'P',
        Outcome::Fail => 'F',
        Outcome::Skip => 'S',
    };
    let test = |test: &TestResult| {
        format!("{}:{}", test.id.name, String::from_iter(test.attempts.iter().map(letter)))
    };
    let mut tests = Vec::from_iter(results.tests.iter().map(test));
    tests.sort();
    tests.join(" ")
}

/// Files with `|` between them. One that starts with `+` is given as a retry.
pub fn files(files: &str) -> Vec<ResultFile> {
    let file = |(at, tests): (usize, &str)| ResultFile {
        path: at.to_string().into(),
        results: results(tests.trim().trim_start_matches('+')),
        is_retry: tests.trim().starts_with('+'),
        ..ResultFile::default()
    };
    files.split('|').enumerate().map(file).collect()
}

/// A run of `gate` at this second, on the code with this number.
pub fn run(second: i64, code: u64) -> RunInfo {
    RunInfo {
        id: Fingerprint(second as u64),
        time: jiff::Timestamp::from_second(second).unwrap(),
        kind: RunKind::Gate,
        branch: None,
        url: None,
        code: Code { files: Some(Fingerprint(code)), ..Code::default() },
        sources: Vec::new(),
        renames: Vec::new(),
        incomplete: false,
        ok: true,
    }
}

pub fn judge<'a>(history: &'a History, pins: &'a Pins) -> Judge<'a> {
    Judge { history, pins, auto_quarantine: true, default_branch: None }
}

/// Runs with `|` between them. Run N is at second N, on code N.
pub fn history(runs: &str, facts: &Facts) -> History {
    let mut history = History::default();
    for (tests, at) in runs.split_terminator('|').zip(0..) {
        let info = run(at as i64, at);
        history.push(judge(&history, &Pins::default()).judge(results(tests), info, facts).1);
    }
    history
}
