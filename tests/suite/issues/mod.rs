//! `issues`, against a stand-in for `gh`.

pub mod gh;

use cargo_flaky::model::finding::Finding;
use serde_json::json;

use self::gh::{Gh, Reply};
use crate::past::{LINUX, Past, WINDOWS, provoked};
use crate::support::{Project, Ran};

fn start() -> (Project, Past, Gh) {
    let project = Project::empty();
    let (past, gh) = (Past::of(&project), Gh::beside(&project));
    (project, past, gh)
}

#[test]
fn an_issue_is_opened_updated_closed_and_reopened() {
    let (project, mut past, gh) = start();
    project.write("CODEOWNERS", "till.js @shop/till\n");
    project.write("till.js", "");
    past.runs(1, WINDOWS, "steady till.js:pays~");
    past.runs(15, WINDOWS, "steady till.js:pays");
    past.runs(1, LINUX, "steady till.js:pays");
    gh.run(&project, &["--dry-run"]).exits(0).says("would open Flaky test: `till.js pays`");
    assert_eq!(gh.github().requests.len(), 1);
    assert_eq!(gh.changes(&project), ["open 1"]);
    for part in [
        "**Owner:** @shop/till",
        "flaky in 1 of 16 runs",
        "only on windows",
        "(<https://ci.example/jobs/1>)",
        "# Fix a flaky test",
    ] {
        assert!(gh.field(1, "body").contains(part), "{part}: {}", gh.field(1, "body"));
    }

    past.runs(1, WINDOWS, "steady till.js:pays~");
    assert_eq!(gh.changes(&project), [""; 0]);
    past.note("till.js:pays", provoked("pays"));
    assert_eq!(gh.changes(&project), ["update 1"]);
    assert!(gh.field(1, "body").contains("--seed 7") && gh.field(1, "comments") == "[]");
    past.runs(9, WINDOWS, "steady till.js:pays~");
    assert_eq!(gh.changes(&project), ["update 1"]);
    assert!(gh.field(1, "comments").contains("worse: flaky in 10 of its last 10 runs"));

    past.note("till.js:pays", Finding::Verified);
    assert_eq!(gh.changes(&project), ["close 1 verified"]);
    assert!(gh.field(1, "state") == "closed" && gh.field(1, "comments").contains("accepted a fix"));
    past.runs(1, LINUX, "steady till.js:pays~");
    assert_eq!(gh.changes(&project), ["reopen 1"]);
    past.runs(25, LINUX, "steady till.js:pays");
    assert_eq!(gh.changes(&project), ["close 1 released"]);
    assert_eq!(gh.github().issues.len(), 1);
}

#[test]
fn a_group_has_one_issue_and_a_provoked_failure_has_one_too() {
    let (project, mut past, gh) = start();
    for commit in 0..3 {
        past.commit = Some(1000 + commit);
        past.runs(1, LINUX, "a* b* c* hunted");
        past.runs(1, LINUX, "a b c hunted");
    }
    past.commit = None;
    past.note("hunted", provoked("hunted"));
    assert_eq!(gh.changes(&project), ["open 1", "open 2"]);
    assert_eq!(gh.field(1, "title"), "Tests fail together: `the database is down`");
    assert!(gh.field(2, "body").contains("can be made to fail"));

    // Another machine, whose history knows none of this.
    gh.run(&project, &["--history", "../empty"])
        .exits(0)
        .says("up to date")
        .says("history is empty");
    past.runs(200, LINUX, "a b c");
    assert_eq!(gh.changes(&project), ["close 2 deleted", "close 1 dissolved"]);
}

#[test]
fn what_a_person_decided_stands() {
    let (project, mut past, gh) = start();
    past.runs(1, LINUX, "done~ ignored~ kept~");
    assert_eq!(gh.changes(&project), ["open 1", "open 2", "open 3"]);
    gh.github().edit(1, json!({ "state": "closed", "state_reason": "completed" }));
    gh.github().edit(2, json!({ "state": "closed", "state_reason": "not_planned" }));
    past.note("kept", Finding::Verified);
    assert_eq!(gh.changes(&project), ["close 3 verified"]);
    gh.github().edit(3, json!({ "state": "open" }));
    past.skip_days(31);
    past.runs(1, LINUX, "done~ ignored~ kept");
    assert_eq!(gh.changes(&project), ["reopen 1"]);
}

#[test]
fn ten_are_opened_at_once_and_found_again_on_any_page() {
    let (project, mut past, gh) = start();
    for _ in 0..95 {
        gh.github().add(json!({ "title": "By hand", "body": null, "labels": ["flaky-test"] }));
    }
    past.runs(1, LINUX, &Vec::from_iter((0..11).map(|number| format!("t{number}~"))).join(" "));
    past.runs(1, &format!("{LINUX} other"), "elsewhere~");
    let narrowed = gh.run(&project, &["--json", "--dry-run", "--env", "other"]).exits(0).json();
    assert_eq!(narrowed["changes"].as_array().unwrap().len(), 1);
    // Neither a pull request nor an issue without the label is ours, whatever it says.
    let copy = &narrowed["changes"][0]["body"];
    gh.github().add(json!({ "body": copy, "labels": ["flaky-test"], "pull_request": {} }));
    gh.github().add(json!({ "body": copy }));

    gh.run(&project, &[]).exits(0).says("again to open 2 more issues");
    assert_eq!(gh.changes(&project), ["open 108", "open 109"]);
}

#[test]
fn a_short_rate_limit_is_waited_out_and_any_other_refusal_stops_it() {
    let (project, mut past, gh) = start();
    past.runs(1, LINUX, "a~ b~");
    let secondary =
        Reply::refusal(403, "Retry-After: 1\r\n", "You have exceeded a secondary rate limit.");
    let reset = jiff::Timestamp::now().as_second() + 3_000;
    let spent = format!("X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: {reset}\r\n");
    let primary = Reply::refusal(429, &spent, "API rate limit exceeded");
    gh.github().refusals = [Some(secondary), None, None, None, Some(primary)].into();
    gh.run(&project, &[]).exits(3).says("Waiting").says("issues/1").says("run it again in");
    assert_eq!(gh.github().requests.len(), 5);

    gh.github().refusals =
        [None, Some(Reply::refusal(403, "", "Resource not accessible by integration"))].into();
    assert_eq!(gh.run(&project, &["--json"]).exits(3).says("issues: write").json()["ok"], false);
    assert_eq!(gh.changes(&project), ["open 2"]);

    gh.github().logged_out = true;
    gh.run(&project, &[]).exits(3).says("gh auth login");
    Ran::from(project.flaky_command(&["issues"]).env("PATH", "")).exits(3).says("needs `gh`");
}

#[test]
fn a_name_stays_text() {
    let (project, mut past, gh) = start();
    let name = format!("@all`#1-->```<img>[x](y){}", "é".repeat(40_000));
    past.runs(1, LINUX, &format!("{name}~"));
    assert_eq!(gh.changes(&project), ["open 1"]);
    assert_eq!(gh.field(1, "title").matches('`').count(), 2);
    let body = gh.field(1, "body");
    let mut fence = None;
    for line in body.lines() {
        match fence {
            Some(open) if line == open => fence = None,
            Some(_) => {}
            None if line.starts_with("```") => fence = Some(line.trim_end_matches("text")),
            None => assert!(
                !line.contains("<img") && (!line.contains("@all") || line.starts_with("<code>")),
                "{line}"
            ),
        }
    }
    assert_eq!(fence, None);
}
