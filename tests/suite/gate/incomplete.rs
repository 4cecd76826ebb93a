//! Green means that every selected test ran, and that the runner agrees.

use serde_json::{Value, json};

use super::LATE;
use crate::support::{Project, Ran, entry, junit, wait_until};

/// A report in which each of `classes` has one test, and the first fails if `fails`.
fn report(classes: &[&str], fails: bool) -> String {
    let case = |(at, class)| {
        let failure = if fails && at == 0 { "<failure message='late'/>" } else { "" };
        format!("<testcase classname='{class}' name='in_{class}'>{failure}</testcase>")
    };
    let cases = String::from_iter(classes.iter().enumerate().map(case));
    format!("<testsuite>{cases}</testsuite><!-- {} -->", fastrand::u64(..))
}

#[track_caller]
fn is_incomplete(run: &Value, words: &str) {
    assert!(run["incomplete_why"].as_str().is_some_and(|why| why.contains(words)), "{run:#}");
}

#[test]
fn an_exit_code_that_no_failed_test_explains_is_red() {
    let project = Project::empty();
    project.write("green.xml", junit(&[("t", None), ("sound", None)]));
    project.write("red.xml", junit(&[("t", LATE), ("sound", None)]));
    project.flaky(&["gate", "green.xml", "--exit-code", "0"]).exits(0);
    is_incomplete(&project.json(&["gate", "green.xml", "--exit-code", "1"], 1), "exited with 1");
    project.flaky(&["gate", "red.xml", "--exit-code", "0"]).exits(1);
    let retried = ["gate", "red.xml", "--retried", "green.xml", "--exit-code"];
    project.json(&[&retried[..], &["1"]].concat(), 0);
    is_incomplete(&project.json(&[&retried[..], &["137"]].concat(), 1), "killed");
    project.flaky(&["gate", "green.xml", "--exit-code", ""]).exits(2);
}

#[test]
fn a_missing_suite_is_red_until_its_file_is_deleted_or_the_runner_vouches() {
    let project = Project::empty();
    ["core/CoreTest.java", "app/AppTest.java"].iter().for_each(|file| project.write(file, ""));
    project.commit();
    project.write("../r.xml", report(&["shop.CoreTest", "shop.AppTest"], false));
    project.flaky(&["gate", "../r.xml"]).exits(0);
    let judge = |fails, more: &[&str], code| {
        project.write("../r.xml", report(&["shop.CoreTest"], fails));
        project.json(&[&["gate", "../r.xml"], more].concat(), code)
    };
    project.write("app/AppTest.java", "does not compile");
    project.commit();
    for _ in 0..2 {
        assert_eq!(entry(&judge(false, &[], 1), "in_shop.AppTest")["verdict"], "unrun");
    }
    judge(false, &["--exit-code=0", "--no-record"], 0);
    // The build ended at a flaky failure, which explains the exit code.
    project.write("../again.xml", report(&["shop.CoreTest"], false));
    is_incomplete(&judge(true, &["--exit-code=1", "--retried=../again.xml"], 1), "1 whole suite");

    project.git(&["rm", "--quiet", "app/AppTest.java"]);
    judge(false, &[], 0);
}

#[test]
fn a_file_that_jest_junit_leaves_out_is_missed_by_its_titles() {
    let project = Project::empty();
    let judge = |titles: &[&str], code| {
        let suite = |title| {
            format!(
                "<testsuite name='undefined'><testcase classname=' {title}' name=' {title}'/></testsuite>"
            )
        };
        let suites = String::from_iter(titles.iter().map(suite));
        project.write("../r.xml", format!("<testsuites name='jest tests'>{suites}</testsuites>"));
        project.json(&["gate", "../r.xml"], code)
    };
    project.write("ok.test.js", "test('adds', () => {})");
    project.write("bad.test.js", "test('subtracts', () => {})");
    judge(&["adds", "subtracts"], 0);
    assert_eq!(judge(&["adds"], 1)["counts"]["unrun"], 1);
    std::fs::remove_file(project.root.join("bad.test.js")).unwrap();
    judge(&["adds"], 0);
}

#[test]
fn a_retry_does_not_run_what_go_s_failfast_cancelled() {
    let project = Project::empty();
    let log = |tests: &[(&str, &str)], end: &str| {
        let lines = tests
            .iter()
            .map(|(it, verdict)| format!("=== RUN   {it}\n--- {verdict}: {it} (0.00s)\n"));
        format!("{}{end}\tshop\t0.1s\n", String::from_iter(lines))
    };
    project.write("1.txt", log(&[("TestA", "PASS"), ("TestB", "PASS")], "PASS\nok  "));
    project.write("2.txt", log(&[("TestA", "FAIL")], "FAIL\nFAIL"));
    project.write("3.txt", log(&[("TestA", "PASS")], "PASS\nok  "));
    project.flaky(&["gate", "1.txt"]).exits(0);
    let run = project.json(&["gate", "2.txt", "--retried", "3.txt", "--exit-code=1"], 1);
    assert_eq!(
        (&run["incomplete"], &entry(&run, "TestB")["verdict"]),
        (&json!(true), &json!("unrun"))
    );
}

#[test]
fn cargo_s_stop_at_a_flaky_binary_is_red_without_history() {
    let project = Project::cargo("#[test] fn a() { assert!(attempt(\"a\") % 2 == 0) }");
    let judge = |flag: &str, code| {
        let line = format!("cargo test {flag} > ../1.txt 2>&1; cargo test --lib > ../2.txt 2>&1");
        Ran::from(project.command("sh").args(["-c", &line])).exits(0);
        project.json(&["gate", "../1.txt", "--retried=../2.txt", "--no-record"], code)
    };
    judge("", 0);
    project.write("tests/z.rs", "#[test] fn z() {}");
    is_incomplete(&judge("", 1), "shop::z never ran");
    judge("--no-fail-fast", 0);
}

#[test]
fn a_report_that_an_earlier_push_left_is_stale_although_history_never_saw_it() {
    let project = Project::empty();
    let written = |file: &str| project.root.join(file).metadata().unwrap().modified().unwrap();
    let write_after = |file: &str, text: &str, other: &str| {
        wait_until("the clock moves", || {
            project.write(file, text);
            written(file) > written(other)
        });
    };
    project.write("app.py", "1");
    project.commit();
    let judge =
        |more: &[&str]| project.flaky(&[&["gate", "../r.xml", "--no-record"], more].concat());
    project.write("app.py", "2");
    write_after("../r.xml", &junit(&[("t", None)]), "app.py");
    project.commit();
    judge(&[]).exits(0);

    write_after("app.py", "3", "../r.xml");
    judge(&[]).exits(1).says("stale: app.py has changed");
    let commit = project.commit();
    judge(&[]).exits(1).says("stale: app.py has changed");
    judge(&["--commit", &commit]).exits(0);
}
