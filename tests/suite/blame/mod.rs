//! Whether the change is to blame for a failure.

mod base;
mod easier;
mod new_tests;

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry, junit};

/// Ample, so that the number of runs ends each vetting, and not the clock.
const RUN: [&str; 3] = ["run", "--json", "--vet-time=10m"];
const SOUND: &str = "#[test] fn sound() {}";

/// A test `t` whose first attempt of each run fails, and then each attempt `n` for which `when` holds.
fn failing(when: &str) -> String {
    format!("#[test] fn t() {{ let n = in_run(\"t\"); assert!(!(n == 1 || {when}), \"late\") }}")
}

fn with_history(source: &str, runs: u32) -> Project {
    let project = Project::cargo(source);
    (0..runs).for_each(|_| drop(project.flaky(&RUN).exits(0)));
    project
}

/// Commits `source` as the whole library.
fn change(project: &Project, source: &str) -> String {
    project.source("src/lib.rs", source);
    project.commit()
}

fn in_pull_request(project: &Project, args: &[&str]) -> Ran {
    let variables = [("GITLAB_CI", "true"), ("CI_MERGE_REQUEST_IID", "7")];
    Ran::from(project.flaky_command(&RUN).args(args).envs(variables))
}

#[test]
fn a_failure_that_the_default_branch_has_too_says_since_when() {
    let project = with_history("#[test] fn t() {}", 1);
    let good = project.git(&["rev-parse", "HEAD"]);
    let broken = "#[test] fn t() { panic!(\"wrong total\") }";
    let bad = change(&project, broken);
    let first =
        project.flaky(&RUN).exits(1).says(&format!("main last passed it at {}", &good[..10]));
    assert_eq!(entry(&first.json(), "t")["failing_since"], Value::Null);
    change(&project, &format!("{broken} // later"));
    project.flaky(&RUN).exits(1);

    project.git(&["switch", "--quiet", "--create=topic"]);
    change(&project, &format!("{broken} // innocent"));
    let since = format!("main has failed this way since {}", &bad[..10]);
    let run = in_pull_request(&project, &["--markdown", "../out.md"]).exits(1).says(&since).json();
    assert_eq!(entry(&run, "t")["failing_since"], *bad);
    assert!(project.read("../out.md").contains(&since));

    // Another failure is the change's own, and a branch's run says nothing of main.
    change(&project, "#[test] fn t() { panic!(\"no stock\") }");
    project.flaky(&RUN).exits(1).never_says("this way since");
    change(&project, "#[test] fn t() {}");
    project.flaky(&RUN).exits(0);
    let status = project.json(&["status"], 0);
    assert_eq!(
        (&entry(&status, "t")["state"], &entry(&status, "t")["failing_since"]),
        (&json!("failing"), &json!(bad))
    );

    project.git(&["switch", "--quiet", "main"]);
    change(&project, "#[test] fn t() {}");
    project.flaky(&RUN).exits(0);
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));
}

#[test]
fn a_failure_that_was_cut_short_makes_no_test_suspected() {
    let tests = |body: &str| {
        let test = |name| format!("#[test] fn {name}() {{ assert!(!({body}), \"{name}\") }}");
        [test("a"), test("b")].concat()
    };
    let project = with_history(&tests("switch(\"down\")"), 1);
    project.switch("down", true);
    project.flaky(&RUN).exits(1);
    let status = project.json(&["status"], 0);
    assert_eq!(["a", "b"].map(|name| &entry(&status, name)["state"]), ["suspected", "failing"]);
}

#[test]
fn repeat_takes_an_outage_for_one() {
    let test =
        |name| format!("#[test] fn {name}() {{ assert!(attempt(\"{name}\") > 2, \"refused\") }}");
    let project = Project::cargo(&["a", "b", "c"].map(test).concat());
    project.flaky(&["repeat", "--runs=4"]).exits(1);
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));
}

#[test]
fn a_first_attempt_that_fails_three_times_after_a_long_clean_record_blocks_under_gate_too() {
    let project = Project::cargo(SOUND);
    let gate = |report: &str, code| {
        let commit = project.commit();
        project.write("../junit.xml", format!("{report}<!-- {commit} -->"));
        (project.flaky(&["gate", "../junit.xml"]).exits(code), commit)
    };
    let passing = junit(&[("t", None)]);
    (0..20).for_each(|_| drop(gate(&passing, 0)));
    let retried = passing.replace("</testcase>", "<flakyFailure message=\"late\"/></testcase>");
    let (_, began) = gate(&retried, 0);
    gate(&retried, 0);
    gate(&retried, 1).0.says(&format!("3 runs in a row, since {}", &began[..10]));
}
