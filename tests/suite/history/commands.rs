//! `history path`, `merge`, `export` and `prune`, through the binary.

use cargo_flaky::history::Store;
use cargo_flaky::model::finding::{Finding, Note};
use cargo_flaky::model::{Run, TestId};
use serde_json::{Value, json};

use super::samples::*;
use super::{ids, numbers};
use crate::support::{Project, Ran, junit};

/// The history that the binary uses in `project` when it is told nothing.
pub fn default_store(project: &Project, label: Option<&str>) -> Store {
    store(project.flaky(&["history", "path"]).exits(0).stdout.trim_end(), label)
}

pub fn verified(name: &str) -> Note {
    let (test, time) = (TestId::new("shop", name), info(0, 0).time);
    Note { test, time, commit: None, finding: Finding::Verified }
}

fn exported(project: &Project, args: &[&str]) -> Vec<Value> {
    let lines = project.flaky(&[&["history", "export"], args].concat()).exits(0).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn path_prints_the_root_and_nothing_else() {
    let project = Project::empty();
    let args = ["history", "path", "--history=kept", "--env=x"];
    let root = project.root.join("kept");
    assert_eq!(project.flaky(&args).exits(0).stdout, format!("{}\n", root.display()));
    assert_eq!(project.json(&args, 0)["path"], json!(root));
    assert!(!root.exists());
}

#[test]
fn merge_joins_every_environment_of_every_shard_and_only_reads_them() {
    let project = Project::empty();
    fill(&store(project.root.join("shards/one"), None), 0..6);
    fill(&store(project.root.join("shards/two/deeper"), None), 4..9);
    let labelled = store(project.root.join("three"), Some("x"));
    fill(&labelled, 20..22);
    labelled.note(&verified("a")).unwrap();
    let before = files_in(&project.root);

    let args = ["history", "merge", "shards", "three"];
    project.flaky(&args).exits(0).says("Merged 11 new runs and 1 finding.");
    assert_eq!(project.json(&args, 0)["merged"]["runs"], 0);
    assert_eq!(ids(&default_store(&project, None)), numbers(0..9));
    assert_eq!(ids(&default_store(&project, Some("x"))), [20, 21]);
    assert_eq!(default_store(&project, Some("x")).notes(), [verified("a")]);
    assert_eq!(files_in(&project.root), before);
}

#[test]
fn merge_names_a_missing_folder_an_empty_one_and_a_damaged_file() {
    let project = Project::empty();
    fill(&store(project.root.join("shard"), None), 0..3);
    project.flaky(&["history", "merge", "shard", "gone"]).exits(2).says("gone is not a folder");
    project.write("empty/readme", "");
    project.flaky(&["history", "merge", "empty"]).exits(0).says("no history in empty");

    let (path, bytes) = files_in(project.root.join("shard")).pop_first().unwrap();
    std::fs::write(&path, &bytes[1..]).unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    project.flaky(&["history", "merge", "shard"]).exits(2).says(name).says("Merged 2 new runs");
}

#[test]
fn export_prints_a_line_for_each_run_or_one_document() {
    let project = Project::empty();
    assert_eq!(exported(&project, &[]), [Value::Null; 0]);
    fill(&default_store(&project, None), [2, 1]);
    fill(&default_store(&project, Some("x")), [3]);
    default_store(&project, None).note(&verified("a")).unwrap();

    let lines = exported(&project, &[]);
    let short = |line: &Value| json!([line["env"], line["time"], line["tests"]]);
    assert_eq!(
        Value::from_iter(lines.iter().map(short)),
        json!([
            [null, "2020-01-01T00:00:01Z", 5],
            [null, "2020-01-01T00:00:02Z", 5],
            ["x", "2020-01-01T00:00:03Z", 8]
        ])
    );
    let failure = &lines[0]["failures"][0];
    assert_eq!((&failure["name"], &failure["verdict"]), (&json!("test_1"), &json!("flaky")));
    assert_eq!(project.json(&["history", "export"], 0)["runs"], json!(lines));
    assert_eq!(exported(&project, &["--env=x"]), lines[2..]);
    assert_eq!(exported(&project, &["--passes"])[0]["passes"].as_array().unwrap().len(), 4);
    assert_eq!(exported(&project, &["--notes"])[0]["finding"], "verified");
}

#[test]
fn a_secret_in_a_failure_is_not_stored() {
    let project = Project::empty();
    project.write("report.xml", junit(&[("logs_in", Some("refused s3cr3t-v4lue-of-ours"))]));
    let mut gate = project.flaky_command(&["gate", "report.xml"]);
    Ran::from(gate.env("API_TOKEN", "s3cr3t-v4lue-of-ours")).exits(1);
    project.flaky(&["history", "export"]).exits(0).says("refused").never_says("s3cr3t");
}

#[test]
fn export_stops_quietly_when_its_reader_does() {
    let project = Project::empty();
    let runs: Vec<_> = (0..2_000).map(numbered).collect();
    default_store(&project, None).record(&runs).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = project.flaky_command(&["history", "export"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn prune_needs_a_bound_that_it_understands() {
    let project = Project::empty();
    fill(&default_store(&project, None), 0..3);
    project.flaky(&["history", "prune"]).exits(2).says("--keep");
    project.flaky(&["history", "prune", "--dry-run"]).exits(2);
    project.flaky(&["history", "prune", "--older-than=30"]).exits(2).says("such as 90d");
    project.flaky(&["history", "prune", "--older-than=19000y"]).exits(2);
    project.flaky(&["history", "prune", "--keep=1", "--store=gone"]).exits(2).says("gone");
    assert_eq!(ids(&default_store(&project, None)), [0, 1, 2]);
}

#[test]
fn prune_drops_only_runs_that_are_past_every_bound_and_keeps_notes() {
    let project = Project::empty();
    let (plain, labelled) = (default_store(&project, None), default_store(&project, Some("x")));
    let mut today: Run = numbered(10);
    today.info.time = jiff::Timestamp::now();
    plain.record(&[today]).unwrap();
    fill(&plain, 0..10);
    fill(&labelled, 0..10);
    plain.note(&verified("a")).unwrap();
    let prune = |args: &[&str]| project.flaky(&[&["history", "prune"], args].concat()).exits(0);

    prune(&["--keep=1", "--dry-run"]).says("would drop 10 runs and keep 1 run");
    prune(&["--keep=8", "--env=x"]).says("dropped 2 runs and kept 8 runs");
    assert_eq!((ids(&plain), ids(&labelled)), (numbers(0..11), numbers(2..10)));
    prune(&["--older-than=30d", "--keep=3"]);
    assert_eq!((ids(&plain), ids(&labelled)), (numbers(8..11), numbers(7..10)));
    prune(&["--older-than=1mo"]);
    assert_eq!((ids(&plain), ids(&labelled)), (vec![10], vec![]));
    assert_eq!(plain.notes(), [verified("a")]);
}

#[test]
fn slips_that_would_drop_runs_or_share_nothing_are_refused() {
    let project = Project::empty();
    project.commit();
    project.git(&["init", "--quiet", "--bare", "../bare"]);
    project.git(&["remote", "add", "origin", "../bare"]);
    project.flaky(&["history", "prune", "--older-than", "6m"]).exits(2).says("6mo");
    for store in ["origin", "../bare"] {
        project.flaky(&["history", "sync", store, "--push"]).exits(2).says(&format!("git:{store}"));
    }
}
