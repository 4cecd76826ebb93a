//! `report`. The page's controls are tested in a browser, in `tests/browser`.

use serde_json::{Value, json};

use crate::support::{Project, entry, junit};

/// One run, on the code called `commit`. A test that is listed twice was retried.
fn gate(project: &Project, commit: &str, tests: &[(&str, Option<&str>)]) {
    let report = junit(tests) + &format!("<!-- {} -->", jiff::Timestamp::now());
    project.write("results.xml", report);
    let ran = project.flaky(&["gate", "results.xml", "--commit", commit]);
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.text());
}

/// `name` turns a run red, and passes in the next on the same code.
fn flake(project: &Project, commit: &str, name: &str, message: &str) {
    gate(project, commit, &[("steady", None), (name, Some(message))]);
    gate(project, commit, &[("steady", None), (name, None)]);
}

fn page(project: &Project) -> String {
    project.flaky(&["report", "--output", "out/page.html"]).exits(0).says("out/page.html");
    project.read("out/page.html")
}

fn names(report: &Value) -> Vec<&str> {
    report["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap()).collect()
}

#[test]
fn tests_are_ranked_by_the_runs_they_turned_red() {
    let project = Project::empty();
    for commit in ["a", "b", "c"] {
        flake(&project, commit, "often", "refused");
    }
    flake(&project, "d", "costly", "timed out");
    flake(&project, "e", "costly", "lock is held");
    gate(&project, "f", &[("broken", Some("expected 3"))]);

    let report = project.json(&["report"], 0);
    assert_eq!(names(&report), ["costly", "often"]);
    assert_eq!(entry(&report, "costly")["red_runs"], 2);
    assert_eq!(entry(&report, "often")["flaky_runs"], 3);
    assert_eq!([&report["runs"], &report["red_runs"], &report["saved_runs"]], [11, 3, 2]);

    let page = project.read(report["output"].as_str().unwrap());
    assert!(page.find("costly").unwrap() < page.find("often").unwrap());
    // Every row of the grid has the same runs in its columns.
    assert!(page.contains(r#"class="flaky" d="M6 10v-7M8 10v-7""#), "{page}");
    assert!(page.contains("lock is held") && !page.contains("steady"));
}

#[test]
fn the_page_loads_nothing_and_users_text_stays_text() {
    let project = Project::empty();
    let hostile = "</script><img onerror=alert(1) src=x> \"'](x)| ::error:: @team";
    flake(&project, "a", hostile, hostile);
    project.flaky(&["pin", hostile, "--reason", hostile]).exits(0);

    let page = page(&project);
    assert!(page.contains("onerror=alert(1)") && !page.contains("<img"));
    assert_eq!(page.matches("</script>").count(), 1);
    assert!(!page.contains("://") && !page.contains("url("));

    let short = project.flaky(&["report", "--markdown", "-"]).exits(0).stdout;
    assert!(["<img", "](x)", "@team"].iter().all(|markup| !short.contains(markup)), "{short}");
    let bars =
        short.lines().filter(|line| line.contains("onerror")).map(|l| l.matches('|').count());
    assert_eq!(bars.collect::<Vec<_>>(), [7, 6]);
}

#[test]
fn owners_come_from_the_file_that_the_suite_stands_for() {
    let project = Project::empty();
    project.write(".github/CODEOWNERS", "* @all\n/web/ @web\n*.py @py\n/app/**/till/ @till\n");
    for file in
        ["web/a.test.js", "tests/test_a.py", "app/java/acme/till/ATest.java", "x/ATest.java"]
    {
        project.write(file, "");
    }
    let suites = [
        ("web/a.test.js", json!(["@web"])),
        ("tests.test_a.TestCase", json!(["@py"])),
        ("acme.till.ATest$Inner", json!(["@till"])),
        ("nowhere", json!([])),
    ];
    for (suite, _) in &suites {
        for failure in [Some(*suite), None] {
            let report = junit(&[(suite, failure)]).replace("\"shop\"", &format!("\"{suite}\""));
            project.write("results.xml", report);
            project.flaky(&["gate", "results.xml", "--commit", suite]);
        }
    }
    let report = project.json(&["report"], 0);
    for (suite, owners) in &suites {
        assert_eq!(entry(&report, suite)["owners"], *owners, "{suite}");
    }
}

#[test]
fn a_rust_test_belongs_to_the_owner_of_its_own_file_not_of_the_one_that_panics() {
    let project = Project::cargo("mod cart;\nfn check() { assert!(attempt(\"a\") > 1); }");
    project.write("src/cart.rs", "#[test] fn adds() { super::check(); }");
    project.write("CODEOWNERS", "* @all\ncart.rs @cart\n");
    project.flaky(&["run"]).exits(0);
    assert_eq!(project.json(&["report"], 0)["tests"][0]["owners"], json!(["@cart"]));
}

#[test]
fn without_history_the_page_says_how_to_start() {
    assert!(page(&Project::empty()).contains("No runs are recorded"));
}

#[test]
fn markdown_alone_writes_no_page() {
    let project = Project::empty();
    flake(&project, "a", "pays", "refused");
    assert_eq!(project.json(&["report", "--markdown", "short.md"], 0)["output"], Value::Null);
    assert!(project.read("short.md").contains("| `shop pays` | mid | flaky in 1 of 2 runs | 1 |"));
    assert!(!project.root.join("target").exists());
}

#[test]
fn a_page_that_cannot_be_written_is_an_error() {
    let project = Project::empty();
    project.write("file", "");
    project.flaky(&["report", "--output", "file/page.html"]).exits(2).says("file/page.html");
}
