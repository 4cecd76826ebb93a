//! The document of Playwright's `json` reporter.

use serde::Deserialize;

use crate::formats::collect::{Collector, Repeat, Totals};
use crate::formats::input::json::{Json, Walked};
use crate::formats::log::Log;
use crate::formats::{scan, trace};
use crate::model::{Attempt, Failure, FailureKind, Location, Outcome, TestResult};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Error {
    message: String,
    stack: String,
    /// What was thrown, if it was no `Error`.
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stats {
    expected: u32,
    unexpected: u32,
    flaky: u32,
    skipped: u32,
}

/// One spec in one project.
#[derive(Default)]
struct Test {
    name: String,
    file: String,
    line: Option<u32>,
    project: String,
    status: String,
    expected: String,
    runs: Vec<Run>,
}

#[derive(Default)]
struct Run {
    status: String,
    millis: Option<f64>,
    failure: Option<Failure>,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let (mut tests, mut stats, mut root) = (Vec::new(), Stats::default(), String::new());
    let mut gave_reason = false;
    let walked = Json::new(&mut log.input).object(|json, key| match key {
        "suites" => json.array(|json| suite(json, true, &mut tests, out)),
        "errors" => json.each(|error: Error| {
            gave_reason = true;
            out.incomplete(format!(
                "Playwright failed outside its tests: {}",
                error.failure().message
            ));
        }),
        "stats" => json.set(&mut stats),
        "config" => json.object(|json, key| match key {
            "rootDir" => json.set(&mut root),
            _ => json.skip(),
        }),
        _ => json.skip(),
    });
    if walked.is_err() {
        out.cut_off("Playwright");
    }
    let counts = [stats.expected, stats.unexpected, stats.flaky, stats.skipped];
    out.check_total("Playwright", tests.len() as u64, counts.into_iter().map(u64::from).sum());
    out.setting(&root);
    out.folder(&root);
    let mut named = Totals::default();
    tests.into_iter().for_each(|test| test.add(gave_reason, &mut named, out));
    out.reconcile(
        "Playwright",
        named,
        Totals { failed: stats.unexpected.into(), ..Totals::default() },
    );
}

fn suite(json: &mut Json, is_file: bool, tests: &mut Vec<Test>, out: &mut Collector) -> Walked {
    let (first, mut title) = (tests.len(), String::new());
    let walked = json.object(|json, key| match key {
        "title" => json.set(&mut title),
        "specs" => json.array(|json| spec(json, tests, out)),
        "suites" => json.array(|json| suite(json, false, tests, out)),
        _ => json.skip(),
    });
    for test in &mut tests[first..] {
        if is_file {
            // A spec's own file is the helper's, where a helper defines it.
            test.file = if title.is_empty() {
                std::mem::take(&mut test.file)
            } else {
                title.replace('\\', "/")
            };
        } else if !title.is_empty() && out.expect_longer(&test.name, &title) {
            test.name = format!("{title} › {}", test.name);
        }
    }
    walked
}

fn spec(json: &mut Json, tests: &mut Vec<Test>, out: &mut Collector) -> Walked {
    let first = tests.len();
    let (mut title, mut file, mut line) = (String::new(), String::new(), None);
    let walked = json.object(|json, key| match key {
        "title" => json.set(&mut title),
        "file" => json.set(&mut file),
        "line" => json.set(&mut line),
        "tests" => json.array(|json| {
            out.expect("");
            Test::read(json, out).map(|test| tests.push(test))
        }),
        _ => json.skip(),
    });
    for test in tests[first..].iter_mut().filter(|_| out.expect_longer("", &title)) {
        (test.name, test.file, test.line) = (title.clone(), file.clone(), line);
    }
    walked
}

impl Test {
    fn read(json: &mut Json, out: &mut Collector) -> Walked<Self> {
        let mut test = Self::default();
        json.object(|json, key| match key {
            "projectName" => json.set(&mut test.project),
            "status" => json.set(&mut test.status),
            "expectedStatus" => json.set(&mut test.expected),
            "results" => json.array(|json| {
                out.expect("");
                Run::read(json, out).map(|run| test.runs.push(run))
            }),
            _ => json.skip(),
        })?;
        Ok(test)
    }

    /// `gave_reason` says that the report has an error of its own, which explains its skips.
    fn add(self, gave_reason: bool, named: &mut Totals, out: &mut Collector) {
        if self.runs.iter().any(|run| run.status == "interrupted") {
            out.incomplete("Playwright was interrupted");
        }
        // A serial group runs its passed tests again, so `status` decides which runs count.
        let runs =
            self.runs.into_iter().filter(|run| !matches!(&*run.status, "skipped" | "interrupted"));
        let mut attempts: Vec<_> = runs.map(|run| run.into_attempt(&self.expected)).collect();
        match &*self.status {
            "flaky" => {}
            "skipped" => attempts.clear(),
            // `test.fail()`, and it did.
            "expected" if self.expected == "failed" => attempts.clear(),
            "expected" => {
                attempts = vec![Attempt::pass(attempts.last().and_then(|last| last.duration))]
            }
            _ => {
                attempts.retain(|attempt| attempt.outcome == Outcome::Fail);
                attempts
                    .extend(attempts.is_empty().then(|| Attempt::fail(Failure::default(), None)));
                named.count(Outcome::Fail);
            }
        }
        let suite = if self.project.is_empty() {
            self.file.clone()
        } else {
            format!("{} [{}]", self.file, self.project)
        };
        let id = out.id(&suite, &self.name);
        // Nobody asked for this skip: the run was stopped, or a test that it depends on failed.
        if self.status == "skipped"
            && !gave_reason
            && matches!(&*self.expected, "passed" | "failed")
        {
            return out.unfinished("Playwright", id);
        }
        let mut test = TestResult::new(id, Attempt::skip());
        if !attempts.is_empty() {
            test.attempts = attempts.into();
        }
        test.location = Some(Box::new(Location { file: self.file, line: self.line }));
        // Playwright forbids equal titles, so a repeat comes from `--repeat-each`.
        out.add(test, Repeat::Attempt);
    }
}

impl Run {
    fn read(json: &mut Json, out: &mut Collector) -> Walked<Self> {
        let (mut run, mut first, mut all) = (Self::default(), None::<Error>, Vec::<Error>::new());
        json.object(|json, key| match key {
            "status" => json.set(&mut run.status),
            "duration" => json.set(&mut run.millis),
            "error" => json.set(&mut first),
            "errors" => json.set(&mut all),
            _ => json.skip(),
        })?;
        let others = all.iter().skip(usize::from(first.is_some()));
        run.failure = trace::together(first.iter().chain(others).map(Error::failure))
            .map(|failure| out.hold(failure));
        Ok(run)
    }

    fn into_attempt(self, expected: &str) -> Attempt {
        let duration = self.millis.and_then(scan::millis);
        if self.status == expected || expected.is_empty() && self.status == "passed" {
            return Attempt::pass(duration);
        }
        let mut failure = self.failure.unwrap_or_default();
        match &*self.status {
            "timedOut" => failure.kind = FailureKind::Timeout,
            "passed" => "expected to fail, but passed".clone_into(&mut failure.message),
            _ => {}
        }
        Attempt::fail(failure, duration)
    }
}

impl Error {
    fn failure(&self) -> Failure {
        let mut texts = [&self.stack, &self.message, &self.value].into_iter();
        trace::failure(texts.find(|text| !text.is_empty()).map_or("", |text| text))
    }
}
