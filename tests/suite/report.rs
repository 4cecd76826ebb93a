//! `report`. The page's controls are tested in a browser, in `tests/node`.

use cargo_flaky::history::Store;
use cargo_flaky::model::finding::Note;
use cargo_flaky::model::{Environment, TestId};
use jiff::ToSpan;
use serde_json::{Value, json};

use crate::past::{LINUX, Past, WINDOWS, provoked};
use crate::support::{Project, entry, junit};

/// One run, on the code called `commit`. A test that is listed twice was retried.
fn gate(project: &Project, commit: &str, tests: &[(&str, Option<&str>)]) {
    let report = junit(tests) + &format!("<!-- {} -->", jiff::Timestamp::now());
    project.write("results.xml", report);
    let ran = project.flaky(&["gate", "results.xml", "--trust-history", "--commit", commit]);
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
    assert_eq!(names(&report), ["broken", "costly", "often"]);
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
    assert!(!short.contains("<img") && !short.contains("](x)"), "{short}");
    assert_eq!(short.matches("@team").count(), short.matches("@team</code>").count(), "{short}");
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
            let report = junit(&[(&format!("in {suite}"), failure)])
                .replace("\"shop\"", &format!("\"{suite}\""));
            project.write("results.xml", report);
            project.flaky(&["gate", "results.xml", "--commit", suite]);
        }
    }
    let report = project.json(&["report"], 0);
    for (suite, owners) in &suites {
        assert_eq!(entry(&report, &format!("in {suite}"))["owners"], *owners, "{suite}");
    }
}

#[test]
fn a_rust_test_belongs_to_the_owner_of_its_own_file_not_of_the_one_that_panics() {
    let project = Project::cargo("mod cart;\nfn check() { assert!(in_run(\"a\") > 1); }");
    project.write("src/cart.rs", "#[test] fn adds() { super::check(); }");
    project.write("CODEOWNERS", "* @all\ncart.rs @cart\n");
    project.commit();
    project.flaky(&["run", "--no-vet"]).exits(0);
    assert_eq!(project.json(&["report"], 0)["tests"][0]["owners"], json!(["@cart"]));
}

#[test]
fn one_page_covers_every_environment_unless_one_is_named() {
    let project = Project::empty();
    for (label, message) in [("arm", "refused"), ("intel", "timed out")] {
        for failure in [Some(message), None] {
            project.write("results.xml", junit(&[("pays", failure), (label, None)]));
            project.flaky(&["gate", "results.xml", "--commit", "a", "--env", label]);
        }
    }
    let both = project.flaky(&["report", "--markdown", "-"]).exits(0);
    both.says("1 flaky test\n").says("4 runs in 2 environments").says("`shop pays`, in both");
    let one = project.flaky(&["report", "--output", "-", "--env", "arm"]).exits(0);
    one.says("refused").never_says("timed out");
}

#[test]
fn the_page_shows_the_trend_groups_pins_and_findings() {
    let project = Project::empty();
    let today = cargo_flaky::commands::Context::today();
    let mut runs = String::new();
    for (number, days_ago) in [9, 9, 8, 8, 6, 6, 3, 3].into_iter().enumerate() {
        let down = (number % 2 == 0).then_some("the database is down");
        let pays = (number == 6).then_some("refused");
        let tests = [("saves", down), ("loads", down), ("drops", down), ("pays", pays)];
        project.write(format!("{number}.xml"), junit(&tests) + &format!("<!-- {number} -->"));
        let time = format!("{}T0{number}:00:00Z", today - days_ago.days());
        let run = json!({ "commit": format!("c{}", number / 2), "time": time, "files": [format!("{number}.xml")] });
        runs += &format!("{run}\n");
    }
    project.write("runs.jsonl", runs);
    project.flaky(&["history", "import", "runs.jsonl", "--history", "history"]).exits(0);
    project.write(
        ".config/flaky.toml",
        "[[pin]]\nname = 'ships'\nsince = 2020-01-01\nuntil = 2020-02-01",
    );
    let note = Note {
        test: TestId::new("shop", "pays"),
        time: jiff::Timestamp::now(),
        commit: None,
        finding: provoked("pays"),
    };
    let root = project.root.join("history").try_into().unwrap();
    Store::new(root, Environment::here(None)).note(&note).unwrap();

    let page = project.flaky(&["report", "--output", "-", "--history", "history"]).exits(0);
    assert_eq!(page.stdout.matches("<div role=\"img\"").count(), 7, "a bar for each day");
    page.says(&format!("{}: 4 flaky failures in 2 runs", today - 3.days()))
        .says("3 tests failed together in 4 runs, and turned 4 red: <code>the database is down")
        .says("expired 2020-02-01")
        .says("failed 9 of 10 times when provoked, but not as it does in ordinary runs")
        .says("cargo flaky stress &#39;shop pays&#39; --seed 7");
}

#[test]
fn tiles_rows_owners_and_groups_agree() {
    let project = Project::empty();
    project.write("CODEOWNERS", "db.js @db\ntill.js @till\n");
    ["db.js", "till.js"].into_iter().for_each(|file| project.write(file, ""));
    let mut past = Past::of(&project);
    let all = "db.js:a db.js:b db.js:c db.js:d till.js:pays stray healed fresh";
    let failing = |word: &str, how: &str| all.replace(word, &format!("{word}{how}"));
    let together = "db.js:a* db.js:b* db.js:c* db.js:d* till.js:pays stray healed fresh";
    for place in [LINUX, WINDOWS] {
        past.runs(1, place, &failing("healed", "!"));
        past.runs(20, place, all);
        for commit in 0..5 {
            past.commit = Some(1000 + commit);
            past.runs(1, place, together);
            past.runs(1, place, all);
        }
        past.commit = None;
        past.runs(3, place, &failing("pays", "!"));
    }
    past.runs(2, LINUX, &failing("stray", "!"));
    past.skip_days(28);
    // Only one of these is new: the other has been flaky elsewhere for weeks.
    past.runs(1, WINDOWS, &failing("fresh", "~").replace("stray", "stray~"));

    let report = project.json(&["report"], 0);
    assert_eq!(names(&report), ["a", "b", "c", "d", "pays", "stray", "fresh"]);
    let red = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["red_runs"].as_u64().unwrap()))
    };
    assert_eq!(red(&report["tests"]), [10, 10, 10, 10, 6, 2, 0]);
    assert_eq!(red(&report["owners"]), [10, 6, 2]);
    let totals = ["red_runs", "saved_runs", "new", "recovered"].map(|key| &report[key]);
    assert_eq!(totals, [20, 1, 1, 1]);
    let status = project.json(&["status"], 0);
    for name in names(&report) {
        assert_eq!(entry(&status, name)["flaky_runs"], entry(&report, name)["flaky_runs"]);
    }

    let page = page(&project);
    let cell = |text: &str| format!("</td><td class=\"number\">{text}");
    assert!(page.contains(&format!("No owner</button>{}{}<", cell("2"), cell("2"))), "{page}");
    assert!(page.contains(&format!("Recovered or deleted</span>{}{}<", cell("1"), cell("2"))));
    assert!(page.contains("Runs turned red</dt><dd>20<"));
    assert_eq!(page.matches("4 tests failed together in 10 runs, and turned 10 red").count(), 1);
    assert_eq!(page.matches("<pre>the database is down</pre>").count(), 4);
    assert!(!page.contains("Began to pass"));
    assert!(page.contains("<a href=\"https://ci.example/jobs/71\""));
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
    assert!(
        project.read("short.md").contains("| `shop pays` | flaky | flaky in 1 of 2 runs | 1 |")
    );
    assert!(!project.root.join("target").exists());
}

#[test]
fn a_page_that_cannot_be_written_is_an_error() {
    let project = Project::empty();
    project.write("file", "");
    project.flaky(&["report", "--output", "file/page.html"]).exits(2).says("file/page.html");
}
