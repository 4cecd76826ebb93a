//! The user's own options, reports and output stay.

use serde_json::json;

use super::{GO, JEST, PYTEST, VITEST, assert_says, flaky, judged, run};
use crate::support::{Ran, entry};

#[test]
fn go_prints_what_it_would_have_and_keeps_its_flags_in_retries() {
    let project = GO.project();
    run(&project, &["flaky"], "go test ./...", &[])
        .exits(0)
        .says("--- FAIL: TestWobbly/a_(b)")
        .says("ok  \texample.com/shop/till")
        .never_says("said by a test that passes")
        .never_says("\"Action\"");
    run(&project, &[], "go test -v ./cart", &[]).exits(0).says("said by a test that passes");
    run(&project, &[], "go test -json ./cart", &[]).exits(0).says("\"Action\":\"pass\"");

    let repeated = judged(&project, &["flaky"], "go test -count=2 ./cart", 0);
    assert_eq!(entry(&repeated, GO.wobbly)["attempts"], json!(["fail", "pass"]));

    // Without the tag, a retry would pass.
    let strict = "//go:build strict\n\npackage cart\n\nfunc init() { spoiled = true }\n";
    project.write("cart/strict_test.go", strict);
    let run = judged(&project, &[], "go test -tags strict -run Victim ./...", 1);
    assert_says(&entry(&run, GO.victim)["why"], "it failed again");
    project.write("till/till.go", "package till\n\nno go");
    assert_eq!(judged(&project, &[], "go test ./...", 1)["incomplete"], true);
}

#[test]
fn a_flake_is_vetted_recorded_and_pinned_under_one_id_from_any_folder() {
    let project = PYTEST.project();
    project.switch("flaky", true);
    let args = ["run", "--command", "env PYTHONPATH=. pytest -q", "--vet-time", "1s"];
    let run = || Ran::from(flaky(&project, &args).current_dir(project.root.join("tests")));
    run().exits(0).says("1 failed, 3 passed").says("whether this change is to blame");
    let status = project.json(&["status"], 0);
    assert_eq!(entry(&status, PYTEST.wobbly)["suite"], PYTEST.suite);
    assert_eq!(entry(&status, PYTEST.wobbly)["quarantine"], "retry");
    project.flaky(&["pin", PYTEST.wobbly, "--never"]).exits(0);
    run().exits(1).says("pinned as `never`");
    project.flaky(&["pin", PYTEST.wobbly, "--skip"]).exits(0);
    let before = project.attempts("wobbly");
    run().exits(0).says("3 passed, 1 skipped");
    assert_eq!(project.attempts("wobbly"), before);
}

#[test]
fn pytest_s_report_and_coverage_are_those_of_the_main_pass() {
    let project = PYTEST.project();
    let command = "pytest --junitxml=junit.xml --cov=tests --cov-fail-under";
    judged(&project, &["flaky"], &format!("{command}=50"), 0);
    assert!(project.read("junit.xml").contains(r#"failures="1" skipped="0" tests="4""#));
    let run = judged(&project, &["flaky"], &format!("{command}=100"), 1);
    assert_says(&run["incomplete_why"], "a plugin of pytest failed the run");
}

#[test]
fn pytest_without_tests_or_with_unrun_ones_is_red() {
    let project = PYTEST.project();
    run(&project, &[], "pytest -k nothing", &[]).exits(1).says("no test ran");
    run(&project, &[], "pytest -k nothing", &["--no-tests", "pass"]).exits(0);
    let leaves =
        "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('bye', returncode=0)";
    project.write("tests/test_early.py", leaves);
    assert_eq!(entry(&judged(&project, &[], "pytest", 1), "test_opens")["verdict"], "unrun");
}

#[test]
fn jest_keeps_its_report_its_shard_and_its_coverage_threshold() {
    let project = JEST.project();
    let command = "npx jest --shard 1/1 -t o --json --outputFile out.json --coverage";
    let run = judged(&project, &["flaky"], command, 0);
    assert_eq!(entry(&run, JEST.wobbly)["verdict"], "flaky");
    assert!(project.read("out.json").contains(r#""numFailedTests":1"#));

    project.write("src/unused.js", "exports.unused = () => 1;");
    let threshold = json!({ "global": { "lines": 100 } });
    let config = json!({ "collectCoverageFrom": ["src/*.js"], "coverageThreshold": threshold });
    project.write("jest.config.json", config.to_string());
    assert_says(&judged(&project, &["flaky"], command, 1)["incomplete_why"], "coverage threshold");
}

#[test]
fn any_title_is_retried() {
    let title = "-a $(touch ran) `b` 'c' \"d\" [e]\\d^ {2} | é😀 > .*?+\n";
    for runner in [JEST, VITEST] {
        let project = runner.project();
        let body = r#"() => expect(require("./state.js").first("odd")).toBe(false)"#;
        project.write("src/odd.test.js", format!("test({}, {body});", json!(title)));
        let run = judged(&project, &[], runner.fail_fast, 0);
        assert_eq!(entry(&run, title)["attempts"], json!(["fail", "pass"]));
        assert!(!project.root.join("ran").exists());
    }
}

#[test]
fn a_retry_rewrites_no_snapshot() {
    for command in ["npm test", "npx vitest --update=all"] {
        let project = JEST.project();
        let test = r#"test("drawn", () => {
            if (require("./state.js").first("drawn")) throw new Error("too late");
            expect("new").toMatchSnapshot();
        });"#;
        project.write("src/drawn.test.js", test);
        let file = "src/__snapshots__/drawn.test.js.snap";
        let title = match command {
            "npm test" => "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing",
            _ => "// Vitest Snapshot v1, https://vitest.dev/guide/snapshot.html",
        };
        project.write(file, format!("{title}\n\nexports[`drawn 1`] = `\"old\"`;\n"));
        assert_eq!(entry(&judged(&project, &[], command, 1), "drawn")["verdict"], "failed");
        assert!(
            !std::fs::read_to_string(project.root.join(file)).unwrap_or_default().contains("new")
        );
    }
}

#[test]
fn vitest_keeps_the_reporters_of_its_settings_and_of_a_script() {
    let project = VITEST.project();
    let whole = r#"tests="4" failures="1""#;
    run(&project, &["flaky"], VITEST.fail_fast, &[]).exits(0);
    assert!(project.read("junit.xml").contains(whole));

    run(&project, &[], VITEST.command, &[]).exits(0).says("Test Files  2 passed");

    let reporters = "['verbose', ['junit', { outputFile: 'set.xml' }]]";
    let config = format!("export default {{ test: {{ globals: true, reporters: {reporters} }} }};");
    project.write("vitest.config.mjs", config);
    let ran = run(&project, &["flaky"], "npx vitest run --shard=1/1", &[]).exits(0);
    assert_eq!(ran.says("> spoiler").text().matches("Test Files").count(), 1);
    assert!(project.read("set.xml").contains(whole));
}

#[test]
fn gate_reruns_vitest_s_junit_report_with_its_preset() {
    let project = VITEST.project();
    project.switch("flaky", true);
    let mut first = project.command("node_modules/.bin/vitest");
    first.args(["run", "--reporter=junit", "--outputFile=../junit.xml"]).env("RUN_ID", "one");
    Ran::from(super::runners::equip(&mut first, &project)).exits(1);
    let mut gate = flaky(&project, &["gate", "../junit.xml", "--rerun", "vitest", "--json"]);
    let run = Ran::from(gate.env("RUN_ID", "one")).exits(0).json();
    assert_eq!(entry(&run, "wobbly > a (b)")["attempts"], json!(["fail", "pass"]));
}
