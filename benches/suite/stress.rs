//! `stress` on flaky tests, beside `cargo nextest run --stress-duration`, and on correct ones.
//!
//! `cargo bench -- stress [real|fixtures|correct|crates]` runs one part, or else all.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::measure::{Figures, median, published, time};
use crate::support::{Project, Ran};

const BUDGET: &str = "10s";
const WELL_KEPT: [&str; 3] = ["crossbeam-utils@0.8.21", "parking_lot@0.12.4", "tempfile@3.20.0"];

/// Tests that were publicly reported as flaky: the crate, its target, the test and the cause.
const REPORTED: [[&str; 4]; 6] = [
    ["threadpool@1.8.1", "--lib", "test::test_multi_join", "timing"],
    ["gaffer@0.2.0", "--test=integration", "integration_1_thread_blocked", "timing"],
    ["rayon@1.1.0", "--test=iter_panic", "iter_panic_fuse", "timing"],
    [
        "redis-protocol@3.0.0",
        "--lib",
        "resp3::encode::tests::should_encode_simple_map",
        "randomness",
    ],
    ["flame@0.2.2", "--test=tests", "threads", "order"],
    [
        "discv5@0.3.1",
        "--lib",
        "service::test::test_connection_direction_on_inject_session_established",
        "neighbour",
    ],
];
/// The rest of discv5's tests are not known to stay on this machine.
const DISCV5_COMPANY: &str = "--with=test(=service::test::test_updating_connection_on_ping)";

/// A flaky test with a known cause, built and ready.
pub struct Fault {
    pub project: Rc<Project>,
    pub target: String,
    pub name: String,
    pub cause: String,
    with: Option<&'static str>,
}

impl Fault {
    /// Runs a subcommand on it, through cargo as a user would.
    pub fn flaky(&self, args: &[&str]) -> (Value, Duration) {
        let mut command = self.project.command("cargo");
        command.arg("flaky").args(args).args([&self.name, &self.target, "--json"]).args(self.with);
        let mut document = Value::Null;
        let took = time(|| document = Ran::from(&mut command).json());
        (document, took)
    }

    /// How long nextest takes to see it fail, if it does within the budget.
    fn nextest(&self) -> Option<Duration> {
        let mut command = self.project.command("cargo");
        command.args([
            "nextest",
            "run",
            "--stress-duration",
            BUDGET,
            &self.target,
            "--",
            "--exact",
            &self.name,
        ]);
        let mut code = None;
        let took = time(|| code = Ran::from(&mut command).code);
        assert!(matches!(code, Some(0 | 100)), "nextest could not run {}", self.name);
        (code == Some(100)).then_some(took)
    }

    /// In how many of ten tries a command exits with 1.
    fn failures(&self, words: &[&str]) -> usize {
        (0..10)
            .filter(|_| Ran::from(self.project.command(words[0]).args(&words[1..])).code == Some(1))
            .count()
    }
}

/// Builds in a folder that outlasts the project, so that the next benchmark finds the dependencies.
fn built(project: Project, label: &str, targets: &[&str]) -> Project {
    let target_dir = format!("{}/{label}", env!("CARGO_TARGET_TMPDIR"));
    project.write(
        ".cargo/config.toml",
        format!("[build]\ntarget-dir = {target_dir:?}\nrustflags = ['--cap-lints=allow']\n"),
    );
    Ran::from(project.command("cargo").args(["nextest", "list"]).args(targets)).exits(0);
    project
}

pub fn reported() -> Vec<Fault> {
    let fault = |[spec, target, name, cause]: [&str; 4]| Fault {
        project: Rc::new(built(published(spec), spec, &[target])),
        target: target.into(),
        name: name.into(),
        cause: cause.into(),
        with: spec.starts_with("discv5").then_some(DISCV5_COMPANY),
    };
    REPORTED.map(fault).into()
}

pub fn fixtures() -> Vec<Fault> {
    let mut faults = Vec::new();
    for package in ["faults", "races", "runtimes"] {
        let project = Rc::new(built(Project::fixture(&format!("provoke/{package}")), package, &[]));
        let listed = Ran::from(project.command("cargo").args([
            "nextest",
            "list",
            "--message-format=oneline",
            "flaky_",
        ]))
        .exits(0);
        for (suite, name) in listed.stdout.lines().filter_map(|line| line.split_once(' ')) {
            let cause = suite.rsplit("::").next().unwrap().to_owned();
            faults.push(Fault {
                project: Rc::clone(&project),
                target: format!("--test={cause}"),
                name: name.into(),
                cause,
                with: None,
            });
        }
    }
    faults
}

pub fn wanted(args: &[String], part: &str) -> bool {
    args.is_empty() || args.iter().any(|arg| arg == part)
}

pub fn measure(figures: &mut Figures, args: &[String]) {
    if wanted(args, "real") {
        reproduce(figures, "reported tests", reported());
    }
    if wanted(args, "fixtures") {
        reproduce(
            figures,
            "fixtures",
            fixtures().into_iter().filter(|fault| fault.cause != "broken").collect(),
        );
    }
    if wanted(args, "correct") {
        for package in ["correct", "runtimes"] {
            let project = built(Project::fixture(&format!("provoke/{package}")), package, &[]);
            // Up to a quarter of the runs are plain ones.
            let tests = survey(figures, package, &project, &["--test=correct", "--runs=1400"]);
            let provoked = |test: &Value| runs(test) - runs(&test["control"]);
            let fewest = tests.iter().map(provoked).min().unwrap();
            figures.check("fewest provoked runs of one test", fewest, "1,000", fewest >= 1_000);
        }
    }
    for spec in WELL_KEPT.into_iter().filter(|_| wanted(args, "crates")) {
        survey(figures, spec, &built(published(spec), spec, &[]), &["--time=60s"]);
    }
}

fn runs(tally: &Value) -> u64 {
    tally["passes"].as_u64().unwrap() + tally["failures"].as_u64().unwrap()
}

/// Provokes every test of a project that should have no flaky ones.
fn survey(figures: &mut Figures, label: &str, project: &Project, args: &[&str]) -> Vec<Value> {
    let tests = project.flaky(&[&["stress", "--all", "--json"], args].concat()).json()["tests"]
        .as_array()
        .unwrap()
        .clone();
    let flagged: Vec<_> = tests.iter().filter(|test| test["verdict"] != "passed").collect();
    for test in &flagged {
        figures.show(
            &test["name"].to_string(),
            format_args!("{} {}: {}", test["verdict"], test["how"], test["message"]),
        );
    }
    let total: u64 = tests.iter().map(runs).sum();
    figures.show(
        label,
        format_args!("{} of {} tests flagged in {total} runs", flagged.len(), tests.len()),
    );
    if !label.contains('@') {
        figures.check("correct tests flagged", flagged.len(), "0", flagged.is_empty());
    }
    tests
}

fn reproduce(figures: &mut Figures, label: &str, faults: Vec<Fault>) {
    let (mut found, mut worst_replay, mut to_failure, mut to_end) = (0, 10, Vec::new(), Vec::new());
    for fault in &faults {
        // The preloaded library is built once on a machine; that is not the time to compare.
        fault.flaky(&["repeat", "--runs=1", "--no-record"]);
        let theirs = fault.nextest();
        let (document, whole) = fault.flaky(&["stress", "--time", BUDGET]);
        let test = &document["tests"][0];
        let theirs_shown = theirs.map_or("none".into(), |time| format!("{time:.2?}"));
        let Some(search_ms) =
            test["first_failure_ms"].as_u64().filter(|_| test["verdict"] == "flaky")
        else {
            figures.show(&fault.name, format_args!("NOT REPRODUCED; nextest {theirs_shown}"));
            continue;
        };
        // The report's clock starts a little after cargo's, so count back from the end instead.
        let ours = whole.saturating_sub(Duration::from_millis(
            document["total_ms"].as_u64().unwrap() - search_ms,
        ));
        let words: Vec<_> =
            test["replay"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        let replays = fault.failures(&words);
        found += 1;
        worst_replay = worst_replay.min(replays);
        if theirs.is_none_or(|time| time > Duration::from_secs(1)) {
            let theirs = theirs.unwrap_or(Duration::from_secs(10));
            to_failure.push(theirs.div_duration_f64(ours));
            to_end.push(theirs.div_duration_f64(whole));
        }
        figures.show(&fault.name, format_args!(
            "nextest {theirs_shown}; first failure {ours:.2?}, done {whole:.2?}; {} failed {} of {} runs, its command {replays} of 10",
            test["lever"], test["replayed"]["failures"], runs(&test["replayed"]),
        ));
    }
    figures.check(
        &format!("{label} reproduced"),
        format_args!("{found} of {}", faults.len()),
        "all",
        found == faults.len(),
    );
    figures.check(
        "worst replay command",
        format_args!("{worst_replay} of 10"),
        "9 of 10",
        worst_replay >= 9,
    );
    let (count, to_failure) = (to_failure.len(), median(to_failure));
    let what = format!(
        "median speed-up to the first failure, over the {count} that take nextest more than a second"
    );
    figures.check(
        &what,
        format_args!("at least {to_failure:.0} times"),
        "10 times",
        to_failure >= 10.0,
    );
    figures.show(
        "the same to the end of the command",
        format_args!("at least {:.0} times", median(to_end)),
    );
}
