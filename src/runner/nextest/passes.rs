//! The main pass and the retries under nextest. Results come from its JUnit report, the only
//! output that keeps every attempt.

use std::io::IsTerminal;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::{HashMap, HashSet};
use nextest_metadata::NextestExitCode;

use super::{BUILD_MESSAGES, Config, Nextest, VERSION, filterset, misused, report, version};
use crate::formats::{self, Format};
use crate::model::{Attempt, FailureKind, Outcome, Problem, Results, TestId, TestResult};
use crate::process::{self, Finished, Job, Stream, alongside, console, interrupt};
use crate::runner::extra::{Argument, NO_CAPTURE, words};
use crate::runner::selection::Flags;
use crate::runner::{Plan, Rerun, Runner, output, rejected};
use crate::workspace::files;

const NEVER_STOP: &str = "--no-fail-fast";
const ALSO_IGNORED: &str = "--run-ignored=all";
const FAIL_FAST_OPTIONS: [&str; 5] = ["--fail-fast", "--ff", NEVER_STOP, "--nff", "--max-fail"];
/// They choose tests, which only the first pass leaves to the user.
const FILTER_OPTIONS: [&str; 3] = ["--platform-filter", "-R", "--rerun"];

impl Nextest {
    fn report_path(&self) -> Utf8PathBuf {
        self.scratch.join("junit.xml")
    }

    /// The user's settings, with the report sent to us.
    pub(super) fn reporting_config(&self) -> Config {
        let mut config = self.config.clone();
        config.set(&["junit"], "path", self.report_path().as_str());
        // For a report, nextest makes its store's folder, and the workspace may be read-only.
        config.set_store(&self.scratch.join("store"));
        config
    }

    fn planned_config(&self, plan: &Plan) -> Config {
        let suites: HashSet<_> = self.binaries.iter().map(|binary| &binary.suite).collect();
        let built = |tests: &[TestId]| -> Vec<_> {
            tests.iter().filter(|test| suites.contains(&test.suite)).cloned().collect()
        };
        let mut config = self.reporting_config();
        config.retry_once(&built(&plan.quarantined));
        let skipped = filterset::exactly(&built(&plan.skipped));
        if !skipped.is_empty() {
            config.leave_out(&skipped.join(" | "));
        }
        config
    }

    /// `run` with the user's options, but for those that say which tests to run and when to stop.
    fn run_command(&self, config: &Config) -> Result<Command> {
        let elsewhere = |option: &Argument| {
            option.is(&FAIL_FAST_OPTIONS)
                || option.is(&FILTER_OPTIONS)
                || option.is(&["--no-tests", BUILD_MESSAGES])
        };
        let flags = Flags(words(self.extra.options.iter().filter(|option| !elsewhere(option))))
            .values("--test-threads", &self.selection.test_threads)
            .values("--user-config-file", &self.selection.user_config_file);
        let mut command = self.command("run", config)?;
        command.args(flags.0);
        // Whether a run without tests is red is the judge's to say: doctests may follow.
        command.arg("--no-tests=pass");
        Ok(command)
    }

    /// Has `run` start nextest, and reads the report that it wrote.
    fn pass(&self, run: impl FnOnce() -> Result<Finished>) -> Result<(Finished, Results)> {
        // A failed start leaves the last report in place.
        let _ = std::fs::remove_file(self.report_path());
        let finished = run()?;
        interrupt::check()?;
        let status = process::describe(finished.status);
        let mut results = match (fs_err::File::open(self.report_path()), finished.status.code()) {
            (Ok(report), _) => formats::read(report, Some(Format::Junit))?,
            (Err(_), Some(0) | None) => Results::default(),
            (Err(_), Some(code)) => {
                console::print(finished.stderr_text());
                let failed = || {
                    Problem::cannot_start(format!("nextest could not start the tests ({status})"))
                };
                return Err(if misused(code) { rejected() } else { failed() }.into());
            }
        };
        let explained = finished.status.code() == Some(NextestExitCode::TEST_RUN_FAILED)
            && results.tests.iter().any(|test| test.has(Outcome::Fail));
        if !finished.success() && !explained {
            results.incomplete.get_or_insert(format!("nextest ended with {status}"));
        }
        // nextest passes these on to its tests when it is stopped, or when its own time is up.
        results.set_aside_killed(&["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]);
        Ok((finished, results))
    }

    /// A pass that the user watches.
    fn live(&self, command: Command, plan: &Plan) -> Result<(Finished, Results)> {
        let job = Job::new(command).foreground().show_stdout(plan.stdout);
        // Whoever turns capture off at a terminal wants the tests to have it.
        if !self.is_uncaptured() || std::io::stderr().is_terminal() {
            return self.pass(|| job.run());
        }
        // Of the two things that this does, only the capture of standard error stays.
        self.uncaptured_pass(job.tee_stderr(&mut Vec::new()), Some(Stream::Err))
    }

    /// Without capture the report has no output, and a counterexample would pass for an ordinary
    /// failure. So the failures are read from what nextest prints.
    fn uncaptured_pass(&self, job: Job, shown: Option<Stream>) -> Result<(Finished, Results)> {
        let mut printed = Results::default();
        let (finished, mut results) = self.pass(|| {
            let finished;
            (finished, printed) = output::run(job, Format::NextestText, shown)?;
            // A start that failed is explained by what the user has not seen.
            let stderr = if shown.is_none() { finished.stdout.clone() } else { Vec::new() };
            Ok(Finished { stderr, ..finished })
        })?;
        let told: HashMap<_, _> = printed.tests.iter().map(|test| (&test.id, test)).collect();
        for test in &mut results.tests {
            let theirs = told.get(&test.id).into_iter().flat_map(|test| test.failures());
            let ours =
                test.attempts.iter_mut().filter_map(|attempt| attempt.failure.as_deref_mut());
            for (ours, theirs) in
                ours.zip(theirs).filter(|(it, _)| it.kind == FailureKind::Assertion)
            {
                ours.clone_from(theirs);
            }
        }
        Ok((finished, results))
    }

    /// Only a failure makes anyone ask what ran beside what.
    fn keep_times(&mut self, results: &Results) {
        if results.tests.iter().any(|test| test.has(Outcome::Fail)) {
            self.timeline.add(&std::fs::read_to_string(self.report_path()).unwrap_or_default());
        }
    }

    pub(super) fn is_uncaptured(&self) -> bool {
        let mut given = self.extra.options.iter().chain(&self.extra.harness);
        given.any(|argument| argument.is(&NO_CAPTURE) || argument.is(&["--tracer"]))
    }

    /// One attempt of each test, with nothing shown.
    fn quietly(&self, tests: &[TestId], threads: Option<&str>) -> Result<Vec<TestResult>> {
        let mut command = self.unrecorded_run(&self.reporting_config().select(tests))?;
        let flags = Flags(vec![NEVER_STOP.into()])
            .switch("--no-capture", self.is_uncaptured())
            .values("--tracer", self.extra.value("--tracer"))
            .values("--test-threads", threads);
        command.args(flags.0).arg(ALSO_IGNORED);
        let job = Job::new(command).graceful();
        let (_, results) = match self.is_uncaptured() {
            true => self.uncaptured_pass(job.merged(), None)?,
            false => self.pass(|| job.run())?,
        };
        results.incomplete.iter().for_each(console::warn);
        Ok(results.tests)
    }

    /// Only a limit on the command line cancels the run: the profile's would let a flaky failure
    /// do it.
    fn stop_flag(&self) -> String {
        match self.extra.value("--max-fail") {
            // Tests killed in flight would look like failures.
            Some(most) => format!("--max-fail={}", most.trim_end_matches(":immediate")),
            None if self.extra.has("--fail-fast") || self.extra.has("--ff") => "--fail-fast".into(),
            None => NEVER_STOP.into(),
        }
    }
}

/// Adds the listed tests that the report lacks, as never run if they were selected, or else as skipped.
fn complete(results: &mut Results, listed: impl IntoIterator<Item = (TestId, bool)>) {
    let reported: HashSet<_> =
        results.tests.iter().map(|test| &test.id).chain(&results.unrun).cloned().collect();
    for (id, selected) in listed.into_iter().filter(|(id, _)| !reported.contains(id)) {
        if selected {
            results.unrun.push(id);
        } else {
            results.tests.push(TestResult::new(id, Attempt::skip()));
        }
    }
}

impl Runner for Nextest {
    fn run(&mut self, plan: &Plan) -> Result<Results> {
        let mut config = self.planned_config(plan);
        let users_report = self.config.junit_path(&self.root);
        // With skipped tests in the report, a green run needs no list.
        let names_skips =
            *VERSION >= version::REPORTS_SKIPS && !self.config.mentions("report-skipped");
        if names_skips {
            config.set(&["junit"], "report-skipped", "all");
        }
        let filters = self.filters();
        let mut command = self.run_command(&config)?;
        let rerun = words(self.extra.options.iter().filter(|option| option.is(&["-R", "--rerun"])));
        if !rerun.is_empty() {
            // Only the report tells the tests that have passed before from those that never ran.
            version::require(version::REPORTS_SKIPS, "rerunning a recording")?;
        }
        command.arg(self.stop_flag()).args(rerun).args(&filters);
        let list = || self.list(&config, &filters);
        let (passed, listed) = alongside(|| self.live(command, plan), || (!names_skips).then(list));
        if let Some((theirs, report)) =
            users_report.zip(std::fs::read_to_string(self.report_path()).ok())
        {
            let report = if names_skips { report::without_skips(&report)? } else { report.into() };
            files::replace(&theirs, &report)?;
        }
        let (finished, mut results) = passed?;
        let sure = finished.success() && !results.tests.is_empty();
        if let Some(listed) = listed.or_else(|| (!sure).then(list)) {
            complete(&mut results, listed?.into_iter().map(|test| (test.id, test.selected)));
        }
        // Only a limit on failures is a reason to stop that a retry can take back.
        if !results.unrun.is_empty() && self.stop_flag() == NEVER_STOP {
            results.incomplete.get_or_insert_with(|| "nextest was stopped early".into());
        }
        self.keep_times(&results);
        Ok(results)
    }

    fn resume(&mut self, plan: &Plan, unrun: Vec<TestId>) -> Result<Results> {
        let mut command = self.run_command(&self.planned_config(plan).select(&unrun))?;
        command.args([NEVER_STOP, ALSO_IGNORED]);
        command.arg("--").args(words(self.extra.harness.iter().filter(|it| it.is(&NO_CAPTURE))));
        let (_, mut results) = self.live(command, plan)?;
        self.keep_times(&results);
        results.tests.retain(TestResult::ran);
        complete(&mut results, unrun.into_iter().map(|id| (id, true)));
        Ok(results)
    }

    fn denies(&self, flaky: &[TestId]) -> Result<Vec<TestId>> {
        let given = self.extra.value("--flaky-result").map(str::to_owned);
        Ok(match given.or_else(|| std::env::var("NEXTEST_FLAKY_RESULT").ok()) {
            Some(result) => flaky.iter().filter(|_| result == "fail").cloned().collect(),
            None => {
                let results = self.setting("flaky-result", flaky)?.into_iter();
                results
                    .filter(|(_, result)| result.as_str() == Some("fail"))
                    .map(|(test, _)| test)
                    .collect()
            }
        })
    }
}

impl Rerun for Nextest {
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>> {
        self.quietly(tests, Some("1"))
    }

    fn company_of(&self, test: &TestId, reach: Duration) -> Vec<TestId> {
        self.timeline.beside(test, reach)
    }

    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>> {
        self.quietly(company, self.given_threads())
    }
}
