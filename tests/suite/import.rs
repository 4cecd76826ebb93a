//! `history import`.

use serde_json::json;

use crate::gate::LATE;
use crate::support::{Project, entry, junit};

fn with_past_runs() -> Project {
    let project = Project::empty();
    project.write("past/red.xml", junit(&[("t", LATE)]));
    project.write("past/green.xml", junit(&[("t", None)]));
    let line = |commit, day, env: Option<&str>, file| {
        format!(
            "{}\n",
            json!({"commit": commit, "time": format!("2026-01-0{day}T10:00:00Z"), "env": env, "files": [file]})
        )
    };
    let lines = [
        line("a", 1, None, "red.xml"),
        line("a", 1, None, "green.xml"),
        line("b", 2, None, "red.xml"),
        line("b", 3, Some("mac"), "red.xml"),
    ];
    project.write("past/runs.jsonl", lines.concat());
    project
}

#[test]
fn past_runs_are_judged_in_order_and_importing_twice_changes_nothing() {
    let project = with_past_runs();
    for _ in 0..2 {
        let replay = project.json(&["history", "import", "past/runs.jsonl", "--trust-history"], 0);
        let said: Vec<_> =
            replay["runs"].as_array().unwrap().iter().map(|run| run["ok"] == true).collect();
        assert_eq!(said, [false, true, true, false]);
        assert_eq!(entry(&replay["runs"][2], "t")["verdict"], "excused");
        assert_eq!(project.json(&["status"], 0)["runs"], 4);
    }
    assert_eq!(project.json(&["status", "--env", "mac"], 0)["runs"], 1);
}

#[test]
fn a_past_run_may_have_retries_and_an_exit_code() {
    let project = with_past_runs();
    let lines = [
        json!({"files": ["red.xml"], "retried": ["green.xml"], "exit_code": 1}),
        json!({"files": ["green.xml"], "exit_code": 1}),
    ];
    project.write("past/runs.jsonl", lines.map(|line| format!("{line}\n")).concat());
    let runs = &project.json(&["history", "import", "past/runs.jsonl"], 0)["runs"];
    assert_eq!([&runs[0]["ok"], &runs[1]["incomplete"]], [true, true]);
}

#[test]
fn a_dry_run_or_a_bad_line_records_nothing() {
    let project = with_past_runs();
    project
        .flaky(&["history", "import", "past/runs.jsonl", "--no-record"])
        .exits(0)
        .says("3 would have been red");
    project.write(
        "past/runs.jsonl",
        project.read("past/runs.jsonl") + "{\"files\": [\"absent.xml\"]}\n",
    );
    project
        .flaky(&["history", "import", "past/runs.jsonl"])
        .exits(2)
        .says("line 5")
        .says("absent.xml");
    assert_eq!(project.json(&["status"], 0)["runs"], 0);
}
