//! A renamed or moved test keeps its record, and no other test gets it.

use serde_json::{Value, json};

use crate::past::{Past, WINDOWS};
use crate::support::{Project, entry};

const BODY: &str = "(db):\n    assert pay(db, 7) == 'paid'\n";
const STEADY: &str = "def test_steady():\n    pass\n";
const FLAKED: &str = "<flakyFailure message=\"late\"/>";
const FAILED: &str = "<failure message=\"late\"/>";

/// Judges a run of `test_steady` and `tests`, each given as its file, its name and its result.
#[track_caller]
fn gate(project: &Project, tests: &[(&str, &str, &str)], code: i32) -> Value {
    let case = |(file, name, result): &(&str, &str, &str)| {
        format!("<testcase classname=\"{file}\" name=\"{name}\">{result}</testcase>")
    };
    let cases: String = tests.iter().chain(&[("test_a.py", "test_steady", "")]).map(case).collect();
    project
        .write("../r.xml", format!("<testsuite>{cases}</testsuite><!-- {} -->", fastrand::u64(..)));
    project.json(
        &[
            "gate",
            "../r.xml",
            "--trust-history",
            "--exit-code",
            &i32::from(cases.contains(FAILED)).to_string(),
        ],
        code,
    )
}

/// `test_old` has flaked in one of its five runs.
fn project() -> Project {
    let project = Project::empty();
    project.write("test_a.py", format!("def test_old{BODY}{STEADY}"));
    project.commit();
    for result in [FLAKED, "", "", "", ""] {
        gate(&project, &[("test_a.py", "test_old", result)], 0);
    }
    project
}

/// Commits `source` beside the steady test. The commit after it leaves the tests' files alone, so
/// that history may excuse them.
fn change(project: &Project, source: &str) {
    project.write("test_a.py", format!("{source}{STEADY}"));
    project.commit();
    project.write("other.py", fastrand::u64(..).to_string());
    project.commit();
}

fn listed(project: &Project) -> Value {
    let status = project.json(&["status"], 0);
    let flaky = status["tests"].as_array().unwrap().iter().filter(|test| test["state"] == "flaky");
    flaky.map(|test| json!([test["suite"], test["name"], test["runs"]])).collect()
}

#[test]
fn a_record_follows_a_rename_and_a_move_and_does_not_stay_with_the_old_name() {
    let project = project();
    change(&project, &format!("def test_new{BODY}"));
    gate(&project, &[("test_a.py", "test_new", "")], 0);
    assert_eq!(listed(&project), json!([["test_a.py", "test_new", 6]]));
    project.flaky(&["status", "test_old"]).exits(0).says("formerly test_a.py test_old");

    project.write("test_b.py", format!("def test_new{BODY}"));
    change(&project, "def test_old():\n    assert refund()\n");
    gate(&project, &[("test_b.py", "test_new", ""), ("test_a.py", "test_old", "")], 0);
    assert_eq!(listed(&project), json!([["test_b.py", "test_new", 7]]));

    change(&project, "def test_old():\n    assert refund()\n");
    let run =
        gate(&project, &[("test_b.py", "test_new", FAILED), ("test_a.py", "test_old", FAILED)], 1);
    assert_eq!(entry(&run, "test_new")["verdict"], "excused");
    assert_eq!(
        json!([entry(&run, "test_old")["verdict"], entry(&run, "test_old")["runs"]]),
        json!(["failed", 2])
    );
}

#[test]
fn an_environment_that_has_not_run_since_a_rename_leaves_no_ghost() {
    let project = project();
    Past::of(&project).runs(1, WINDOWS, "test_a.py:test_old~");
    change(&project, &format!("def test_new{BODY}"));
    gate(&project, &[("test_a.py", "test_new", "")], 0);
    assert_eq!(listed(&project), json!([["test_a.py", "test_new", 7]]));
    project.flaky(&["pin", "test_old"]).exits(2).says("no test matches");
}

#[test]
fn a_replacement_a_copy_or_one_of_two_copies_inherits_nothing() {
    let other = BODY.replace('7', "8");
    for (source, old_is_listed) in [
        (format!("def test_new{other}"), false),
        (format!("def test_old{BODY}def test_new{BODY}"), true),
        (format!("def test_twin{BODY}def test_new{BODY}"), false),
    ] {
        let project = project();
        change(&project, &source);
        let run =
            gate(&project, &[("test_a.py", "test_new", FAILED), ("test_a.py", "test_twin", "")], 1);
        assert_eq!(entry(&run, "test_new")["runs"], 1, "{source}");
        let old = old_is_listed.then(|| json!(["test_a.py", "test_old", 5]));
        assert_eq!(listed(&project), Value::from_iter(old), "{source}");
    }
}
