//! One test, one identity: in every checkout, from every folder, and in old history and pins.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry};

const SOURCE: &str = "def test_health(): pass\n";
const CART: &str = "packages/cart/tests/test_api.py";
const SEARCH: &str = "packages/search/tests/test_api.py";
const FAILURE: &str = "<failure message='late'/>";
const FLAKE: &str = "<flakyFailure message='late'/>";

fn with_files(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    files.iter().for_each(|(path, text)| project.write(path, text));
    project.commit();
    project
}

fn two_packages() -> Project {
    with_files(&[(CART, SOURCE), (SEARCH, SOURCE)])
}

fn pytest(class: &str, name: &str, child: &str) -> String {
    format!(
        "<testsuite name='pytest'><testcase classname='{class}' name='{name}'>{child}</testcase></testsuite>"
    )
}

fn health(child: &str) -> String {
    pytest("tests.test_api", "test_health", child)
}

fn jest(file: &str, status: &str, invocations: u32) -> String {
    let tests = [json!({"fullName": "feed loads", "status": status, "invocations": invocations})];
    json!({"numTotalTests": 1, "testResults": [{"name": file, "assertionResults": tests}]})
        .to_string()
}

fn pin(project: &Project, suite: &str, name: &str) {
    let pin = format!("[[pin]]\nsuite = '{suite}'\nname = '{name}'\nmode = 'mute'\n");
    project.write(".config/flaky.toml", pin);
}

/// The suites of the tests that did not simply pass.
fn suites(run: &Value) -> Vec<&str> {
    run["tests"].as_array().unwrap().iter().map(|test| test["suite"].as_str().unwrap()).collect()
}

fn gate_in(project: &Project, folder: &str, args: &[&str]) -> Ran {
    let mut command = project.flaky_command(&[&["gate", "--json"], args].concat());
    Ran::from(command.current_dir(project.root.join(folder)))
}

#[test]
fn namesakes_in_two_packages_are_two_tests() {
    let project = two_packages();
    project.write("packages/cart/junit.xml", health(FAILURE));
    project.write("packages/search/junit.xml", health(""));
    let run = project.json(&["gate", "packages/*/junit.xml"], 1);
    assert_eq!((suites(&run), &run["counts"]["passed"]), (vec![CART], &json!(1)));
}

#[test]
fn the_package_is_told_by_the_current_folder_the_report_s_name_or_the_test_s() {
    let project = with_files(&[(CART, SOURCE), (SEARCH, "def test_health():\ndef test_finds():")]);
    for (folder, file, report, suite) in [
        ("packages/cart", "a.xml", health(FAILURE), CART),
        ("packages/cart/tests", "b.xml", health(FAILURE), CART),
        ("", "junit-search.xml", health(FAILURE), SEARCH),
        ("", "c.xml", pytest("tests.test_api", "test_finds[1]", FAILURE), SEARCH),
        ("", "d.xml", health(FAILURE), "tests/test_api.py"),
    ] {
        let path = project.outside(file);
        project.write(&path, report);
        let run = gate_in(&project, folder, &[path.to_str().unwrap()]).exits(1).json();
        assert_eq!(suites(&run), [suite], "{file}");
    }
}

#[test]
fn reports_that_cannot_be_placed_do_not_vouch_for_each_other() {
    let project = two_packages();
    project.write("../1.xml", health(FAILURE));
    project.write("../2.xml", health(""));
    project.flaky(&["gate", "../1.xml", "../2.xml"]).exits(1);
}

#[test]
fn one_log_may_hold_the_runs_of_two_packages() {
    let session = |package: &str, verdict: &str| {
        format!(
            "=== test session starts ===\nrootdir: /ci/shop/packages/{package}\n\
             tests/test_api.py::test_health {} [100%]\n=== 1 {verdict} in 0.01s ===\n",
            verdict.to_uppercase()
        )
    };
    let project = two_packages();
    project.write("../log", session("cart", "failed") + &session("search", "passed"));
    assert_eq!(suites(&project.json(&["gate", "../log"], 1)), [CART]);
}

#[test]
fn a_checkout_s_path_is_no_part_of_an_id() {
    let project = with_files(&[("src/feed.test.js", ""), ("web/src/feed.test.js", "")]);
    let own = format!("{}/web/src/feed.test.js", project.root.display());
    for (reported, suite) in [
        ("/ci/agent-7/shop/src/feed.test.js", "src/feed.test.js"),
        ("/ci/agent-7/shop/web/src/feed.test.js", "web/src/feed.test.js"),
        ("D:\\a\\shop\\web\\src\\feed.test.js", "web/src/feed.test.js"),
        (&own, "web/src/feed.test.js"),
        ("/ci/shop/src/gone.test.js", "/ci/shop/src/gone.test.js"),
    ] {
        project.write("../r.json", jest(reported, "failed", 1));
        assert_eq!(suites(&project.json(&["gate", "../r.json"], 1)), [suite]);
    }
}

#[test]
fn an_object_s_address_is_no_part_of_an_id() {
    let project = Project::empty();
    let row = |hash: &str, child: &str| {
        format!("<testcase classname='a.B' name='trips[1] a.Gzip@{hash}'>{child}</testcase>")
    };
    for hash in ["5e91993f", "1c4af82c"] {
        project.write("../r.xml", format!("<testsuite>{}</testsuite>", row(hash, FLAKE)));
        project.flaky(&["gate", "../r.xml"]).exits(0);
    }
    assert_eq!(entry(&project.json(&["status"], 0), "trips[1] a.Gzip@…")["flaky_runs"], 2);

    // Rows that only their addresses tell apart are still two tests, and an old pin fits both.
    pin(&project, "a.B", "trips[1] a.Gzip@5e91993f");
    let rows = row("5e91993f", FAILURE) + &row("1c4af82c", "");
    project.write("../r.xml", format!("<testsuite>{rows}</testsuite>"));
    project.flaky(&["gate", "../r.xml"]).exits(1).says("fits several tests");
}

#[test]
fn a_rerun_gets_pytest_s_node_id_from_the_current_folder() {
    for (file, class, folder, node) in [
        ("tests/test_a.py", "tests.test_a.cart_case", "", "tests/test_a.py::cart_case::test_t"),
        ("tests/TestA.py", "tests.TestA", "", "tests/TestA.py::test_t"),
        ("v1.2/test_a.py", "v1.2.test_a", "", "v1.2/test_a.py::test_t"),
        ("tests/unit/test_a.py", "unit.test_a", "", "tests/unit/test_a.py::test_t"),
        ("api/tests/test_a.py", "api.tests.test_a", "api", "tests/test_a.py::test_t"),
    ] {
        let project = with_files(&[(file, "class cart_case:\n  def test_t(self): pass")]);
        let [first, again, seen] = ["first.xml", "again.xml", "seen"].map(|it| project.outside(it));
        project.write(&first, pytest(class, "test_t", FAILURE));
        project.write(&again, pytest(class, "test_t", ""));
        let rerun =
            format!("sh -c 'echo $0 > {}; cat {}' {{names}}", seen.display(), again.display());
        let run = gate_in(&project, folder, &[first.to_str().unwrap(), "--rerun", &rerun]);
        assert_eq!(suites(&run.exits(0).json()), [file]);
        assert_eq!(project.read(seen).trim(), node);
    }
}

#[test]
fn each_package_is_rerun_by_itself() {
    let project = two_packages();
    project.write("packages/cart/junit.xml", health(FAILURE));
    project.write("packages/search/junit.xml", health(FAILURE));
    project.write("../again.xml", health(""));
    let rerun = "sh -c 'echo $0 $@ >> ../seen; cat ../again.xml' {names}";
    project.flaky(&["gate", "packages/*/junit.xml", "--rerun", rerun]).exits(0);
    // A new temporary file, which any program may make, brings more runs of the same kind.
    let seen = project.read("../seen");
    let calls = BTreeSet::from_iter(seen.lines().map(str::to_owned));
    assert_eq!(calls, [CART, SEARCH].map(|file| format!("{file}::test_health")).into());
}

#[test]
fn a_rerun_s_pass_counts_only_in_the_test_s_own_package() {
    let project = with_files(&[("cart/a.test.js", ""), ("search/a.test.js", "")]);
    project.write("../first.json", jest("/ci/cart/a.test.js", "failed", 1));
    for (package, code) in [("search", 1), ("cart", 0)] {
        project.write("../again.json", jest(&format!("/ci/{package}/a.test.js"), "passed", 1));
        project
            .flaky(&["gate", "../first.json", "--no-record", "--rerun", "cat ../again.json"])
            .exits(code);
    }
}

#[test]
fn a_rerun_s_pass_excuses_nothing_if_its_package_then_fails() {
    let project = with_files(&[("go.mod", "")]);
    let log = |verdict| {
        format!("=== RUN   TestA\n--- {verdict}: TestA (0.00s)\n{verdict}\nFAIL\tshop\t0.1s\n")
    };
    project.write("../first.txt", log("FAIL"));
    project.write("../again.txt", log("PASS"));
    let gate = ["gate", "../first.txt", "--rerun", "cat ../again.txt"];
    project.flaky(&gate).exits(1).never_says("no result");
}

#[test]
fn a_pin_silences_one_package_and_an_old_one_that_fits_both_silences_none() {
    let project = two_packages();
    let gate = |package: &str| {
        let report = format!("packages/{package}/junit.xml");
        project.write(&report, health(FAILURE));
        project.flaky(&["gate", &report, "--no-record", "--rerun", "false"])
    };
    pin(&project, CART, "test_health");
    gate("cart").exits(0).never_says("fits several");
    gate("search").exits(1);

    pin(&project, "tests/test_api.py", "test_health");
    gate("cart").exits(1).says("fits several tests").says(SEARCH);
    gate("search").exits(1);

    project.write(SEARCH, "def test_finds(): pass");
    gate("cart").exits(0).never_says("fits several");
}

#[test]
fn history_under_an_old_id_applies_to_the_one_test_that_it_fits() {
    // While the repository lacks the file, ids are stored as runners give them.
    for (old, sources, is_known) in [
        ("/ci/agent-7/web/src/feed.test.js", &["web/src/feed.test.js"][..], true),
        ("src/feed.test.js", &["web/src/feed.test.js"], true),
        ("src/feed.test.js", &["web/src/feed.test.js", "api/src/feed.test.js"], false),
    ] {
        let project = with_files(&[("README", "")]);
        project.write("../old.json", jest(old, "passed", 2));
        project.flaky(&["gate", "../old.json"]).exits(0);
        sources.iter().for_each(|file| project.write(file, "test('loads', () => {})"));
        project.write("../new.json", jest("/ci/agent-12/web/src/feed.test.js", "passed", 2));
        let run = project.json(
            &["gate", "../new.json", "--no-record", "--deny", "new-flaky"],
            i32::from(!is_known),
        );
        assert_eq!(suites(&run), [sources[0]]);
    }
}

#[test]
fn every_command_reads_old_history_and_pins_under_today_s_ids() {
    let project = with_files(&[("README", "")]);
    project.write("../old.xml", health(FLAKE));
    project.flaky(&["gate", "../old.xml"]).exits(0);
    project.write(CART, SOURCE);
    pin(&project, "tests/test_api.py", "test_health");
    let status = project.json(&["status", "test_health"], 0);
    let test = entry(&status, "test_health");
    assert_eq!((suites(&status), &test["flaky_runs"]), (vec![CART], &json!(1)));
    assert_eq!(test["quarantine"], "mute");
    project.flaky(&["report", "--markdown", "-"]).exits(0).says(CART);

    project.flaky(&["pin", "test_health", "--never"]).exits(0);
    assert_eq!(project.read(".config/flaky.toml").matches("[[pin]]").count(), 1);
    for name in ["test_health".to_owned(), format!("{CART} test_health")] {
        pin(&project, "tests/test_api.py", "test_health");
        project.flaky(&["unpin", &name]).exits(0);
        assert_eq!(project.read(".config/flaky.toml").trim(), "");
    }

    pin(&project, "tests/test_api.py", "test_health");
    project.write(SEARCH, SOURCE);
    let status = project.flaky(&["status", "--json"]).exits(0).says("fits several tests").json();
    assert_eq!(status["tests"], json!([]));
    project.flaky(&["unpin", "test_health"]).exits(0);
}

#[test]
fn an_old_id_that_fits_several_tests_is_not_missed_as_unrun() {
    let project = with_files(&[("README", "")]);
    let report = |child: &str| {
        let other = "<testcase classname='test_b' name='test_other'>";
        health("").replace("</testsuite>", &format!("{other}{child}</testcase></testsuite>"))
    };
    project.write("../old.xml", report(""));
    project.flaky(&["gate", "../old.xml"]).exits(0);
    [CART, SEARCH, "packages/cart/test_b.py"].iter().for_each(|file| project.write(file, SOURCE));
    project.write("packages/cart/junit.xml", report(FAILURE));
    project.write("../again.xml", report(""));
    let rerun = "sh -c 'cat ../again.xml' {names}";
    project.flaky(&["gate", "packages/cart/junit.xml", "--rerun", rerun]).exits(0);
}

#[test]
fn an_import_names_tests_and_reads_pins_as_the_gate_does() {
    let project = with_files(&[(CART, SOURCE)]);
    pin(&project, "tests/test_api.py", "test_health");
    project.write("../1.xml", health(FLAKE));
    project.write("../2.xml", health(FAILURE));
    project.write("../runs.jsonl", "{\"files\": [\"1.xml\"]}\n{\"files\": [\"2.xml\"]}\n");
    let replay = project.json(&["history", "import", "../runs.jsonl"], 0).to_string();
    assert!(replay.contains(CART) && replay.contains("\"excused\":1"), "{replay}");
}
