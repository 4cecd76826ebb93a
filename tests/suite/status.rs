//! `status`, and finding a test by a part of its name.

use serde_json::json;

use crate::gate::{LATE, gate};
use crate::support::{Project, junit};

#[test]
fn a_story_has_squares_severity_and_signatures() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    gate(&project, "b", &[LATE, None], 0);
    gate(&project, "c", &[Some("the total is wrong")], 1);
    (project.flaky(&["status", "t"]).exits(0))
        .says("■▣□")
        .says("flaky in 1 of 3 runs")
        .says("severity mid")
        .says("no reply from")
        .says("the total is wrong");
}

#[test]
fn the_worst_test_comes_first() {
    let project = Project::empty();
    for rare in [LATE, None, None, None] {
        project.write("first.xml", junit(&[("a_rare", rare), ("b_often", Some("late"))]));
        project.write("second.xml", junit(&[("a_rare", None), ("b_often", None)]));
        project.flaky(&["gate", "first.xml", "--retried", "second.xml"]).exits(0);
    }
    let status = project.json(&["status"], 0);
    let told: Vec<_> = status["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|t| json!([t["name"], t["severity"], t["flaky_runs"], t["runs"]]))
        .collect();
    assert_eq!(told, [json!(["b_often", "urgent", 4, 4]), json!(["a_rare", "low", 1, 4])]);
}

#[test]
fn a_name_that_fits_several_tests_or_none_lists_the_candidates() {
    let project = Project::empty();
    project.write("r.xml", junit(&[("adds", None), ("adds_twice", None), ("adds_none", None)]));
    project.flaky(&["gate", "r.xml"]).exits(0);
    for query in ["adds", "shop adds", "twice"] {
        project.flaky(&["status", query]).exits(0);
    }
    project.flaky(&["status", "adds_"]).exits(2).says("shop adds_twice").says("shop adds_none");
    project
        .flaky(&["status", "ads_twice"])
        .exits(2)
        .says("no test matches")
        .says("shop adds_twice");
}

#[test]
fn completions_name_the_commands() {
    Project::empty().flaky(&["completions", "bash"]).exits(0).says("unpin");
}

#[test]
fn an_environment_without_runs_names_those_that_have_some() {
    let project = Project::empty();
    project.write("r.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "r.xml", "--env", "nightly"]).exits(0);
    project.flaky(&["status"]).exits(0).says("No runs").says("nightly");
}
