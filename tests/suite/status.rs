//! `status`, and finding a test by a part of its name.

use cargo_flaky::model::finding::Finding;
use serde_json::{Value, json};

use crate::gate::{LATE, gate};
use crate::past::{LINUX, Past, WINDOWS, provoked};
use crate::support::{Project, Ran, entry, junit};

#[test]
fn a_story_has_squares_and_signatures() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    gate(&project, "b", &[LATE, None], 0);
    gate(&project, "c", &[Some("the total is wrong")], 1);
    (project.flaky(&["status", "t"]).exits(0))
        .says("■▣□")
        .says("flaky in 1 of 3 runs")
        .never_says("severity")
        .says("no reply from")
        .says("the total is wrong");
}

fn listed(project: &Project, fields: &[&str]) -> Value {
    let status = project.json(&["status"], 0);
    let told = |test: &Value| fields.iter().map(|field| test[field].clone()).collect::<Value>();
    status["tests"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn the_worst_test_comes_first_and_severity_waits_for_the_tenth_run() {
    let project = Project::empty();
    let mut past = Past::of(&project);
    past.runs(1, LINUX, "a_rare~ b_often~");
    past.runs(8, LINUX, "a_rare b_often~");
    assert_eq!(
        listed(&project, &["name", "severity"]),
        json!([["b_often", null], ["a_rare", null]])
    );
    past.runs(1, LINUX, "a_rare b_often~");
    assert_eq!(listed(&project, &["severity", "flaky_runs"]), json!([["urgent", 10], ["low", 1]]));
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
fn each_test_is_listed_once_with_where_and_when_it_failed() {
    let project = Project::empty();
    project.write("CODEOWNERS", "till.js @till\n");
    project.write("till.js", "");
    let mut past = Past::of(&project);
    past.runs(1, &format!("{WINDOWS} one"), "till.js:pays~ adds~");
    let first = past.time;
    past.runs(3, &format!("{LINUX} one"), "till.js:pays adds~");
    past.runs(2, &format!("{WINDOWS} two"), "till.js:pays~ adds~");

    let status = project.json(&["status"], 0);
    assert_eq!([&status["runs"], &entry(&status, "adds")["flaky_runs"]], [6, 6]);
    assert_eq!(status["tests"].as_array().unwrap().len(), 2);
    let pays = entry(&status, "pays");
    assert_eq!(pays["envs"], json!(["windows-x86_64 one", "windows-x86_64 two"]));
    assert_eq!(json!([pays["runs"], pays["owners"], pays["worse"]]), json!([3, ["@till"], false]));
    let seen: jiff::Timestamp = pays["first_seen"].as_str().unwrap().parse().unwrap();
    assert_eq!(seen.as_second(), first.as_second());
    let last = &pays["last_failure"];
    assert_eq!([&last["commit"], &last["url"]], ["c6", "https://ci.example/jobs/6"]);
    (project.flaky(&["status"]).exits(0))
        .says("only on windows; ")
        .says("in all 3 environments")
        .says("owned by @till")
        .says("at c6 https://ci.example/jobs/6");
    (project.flaky(&["fix", "pays"]).exits(0))
        .says("fails only on windows")
        .says("flaky in 3 of 3 runs")
        .says("no answer on port");

    let narrowed = project.json(&["status", "--env", "two"], 0);
    assert_eq!([&narrowed["runs"], &entry(&narrowed, "adds")["runs"]], [2, 2]);
    project.flaky(&["status", "--env", "three"]).exits(0).says("No runs").says("x86_64 two");
}

#[test]
fn a_suggested_command_reads_the_same_history() {
    let project = Project::empty();
    let mut past = Past::of(&project);
    past.runs(2, &format!("{LINUX} -it's one"), "pays~");
    past.runs(5, &format!("{LINUX} two"), "pays~");
    std::fs::rename(past.store(LINUX).root, project.outside("moved")).unwrap();
    let mut said = project.flaky(&["status", "--env=-it's one", "--history", "../moved"]).exits(0);
    for _ in ["status TEST", "fix TEST"] {
        let (_, next) = said.stdout.split_once(" next ").unwrap();
        said = Ran::from(project.command("sh").args(["-c", next])).exits(0).says("flaky in 2 of 2");
    }
    said.says("# Fix a flaky test");
    project.write("r.xml", junit(&[("pays", LATE)]));
    project
        .flaky(&["gate", "r.xml", "--env", "two"])
        .exits(1)
        .says("flaky status --env two 'shop pays'");
}

#[test]
fn a_finding_holds_for_all_environments() {
    let project = Project::empty();
    let mut past = Past::of(&project);
    past.runs(1, WINDOWS, "pays~");
    past.note("pays", provoked("pays"));
    past.note("never_ran", provoked("never_ran"));
    project.flaky(&["status", "pays"]).exits(0).says("--seed 7");
    project.flaky(&["status", "never_ran"]).exits(0).says("--seed 7");
    assert_eq!(listed(&project, &["name"]), json!([["pays"]]));
    past.note("pays", Finding::Verified);
    assert_eq!(listed(&project, &["name"]), json!([]));
}

#[test]
fn experiments_know_a_test_that_is_flaky_only_elsewhere_and_none_that_was_deleted() {
    let project = Project::cargo("#[test] fn pays() { attempt(\"pays\"); } #[test] fn adds() {}");
    let mut past = Past::of(&project);
    past.runs(1, LINUX, "pays adds ghost~");
    project.flaky(&["profile"]).exits(0).says("retries 1 test");
    past.runs(5, LINUX, "pays adds");
    project.flaky(&["profile"]).exits(0).says("retries 0 tests");
    past.runs(1, &format!("{WINDOWS} ci"), "pays~ adds");
    let stressed = project
        .flaky(&["stress", "--json", "--quarantined", "--runs=1", "--lever=load"])
        .exits(0)
        .never_says("ghost")
        .json();
    assert_eq!(stressed["tests"].as_array().unwrap().len(), 1);
    assert_eq!(entry(&stressed, "pays")["verdict"], "passed");
    project.flaky(&["stress", "--quarantined", "--env", "other"]).exits(0).says("no test is in");
}

#[test]
fn a_deleted_test_leaves_and_one_of_another_shard_stays() {
    let project = Project::empty();
    let mut past = Past::of(&project);
    past.runs(1, LINUX, "a b deleted~ pinned~");
    past.runs(1, LINUX, "c d sharded~");
    project.flaky(&["pin", "pinned"]).exits(0);
    // A filter leaves tests out of runs of the same code.
    past.commit = Some(1);
    past.runs(5, LINUX, "a b");
    past.commit = None;
    past.runs(2, LINUX, "a b");
    assert_eq!(listed(&project, &["name"]), json!([["deleted"], ["pinned"], ["sharded"]]));
    past.runs(9, LINUX, "a b");
    let left = json!([["sharded", "flaky"], ["pinned", "pinned"]]);
    assert_eq!(listed(&project, &["name", "state"]), left);
    project.flaky(&["status"]).exits(0).says("may be gone");
    project.flaky(&["status", "deleted"]).exits(0).says("it was deleted");
}

#[test]
fn a_test_whose_rate_has_risen_is_worse() {
    let project = Project::empty();
    let mut past = Past::of(&project);
    for round in 0..6 {
        past.runs(1, LINUX, "rising~ steady~");
        past.runs(9, LINUX, if round < 5 { "rising steady" } else { "rising~ steady" });
    }
    assert_eq!(listed(&project, &["name", "worse"]), json!([["rising", true], ["steady", false]]));
    project
        .flaky(&["status"])
        .exits(0)
        .says("worse: flaky in 10 of its last 10 runs, and in 5 of the 50");
}
