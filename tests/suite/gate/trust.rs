//! Only a pass excuses a failure, unless history is trusted; and the limits on that trust.

use serde_json::json;

use super::{LATE, gate, verdict};
use crate::support::{Project, Ran, entry, junit};

const PULL_REQUEST: [(&str, &str); 3] = [
    ("GITHUB_ACTIONS", "true"),
    ("GITHUB_EVENT_NAME", "pull_request"),
    ("GITHUB_REF", "refs/pull/1/merge"),
];
const SOURCE: &str = "tests/test_cart.py";
const FAILURE: &str = "<failure message='late'/>";

fn pytest(child: &str) -> String {
    format!(
        "<testsuite name='pytest'><testcase classname='tests.test_cart' name='t'>{child}</testcase>\
         </testsuite><!-- {} -->",
        fastrand::u64(..)
    )
}

/// A repository in which `t` has flaked.
fn with_known_flake() -> Project {
    let project = Project::empty();
    project.write(SOURCE, "def t(): pass");
    project.commit();
    project.write("../r.xml", pytest("<flakyFailure message='late'/>"));
    project.flaky(&["gate", "../r.xml"]).exits(0);
    project
}

/// Commits a change to `file`, and gates a run in which `t` has `child`.
fn push(project: &Project, file: &str, child: &str, variables: &[(&str, &str)], flag: &str) -> Ran {
    project.write(file, format!("def t(): return {}", fastrand::u64(..)));
    project.commit();
    project.write("../r.xml", pytest(child));
    Ran::from(project.flaky_command(&["gate", "../r.xml", flag]).envs(variables.iter().copied()))
}

#[test]
fn by_default_neither_quarantine_nor_a_pin_nor_an_earlier_pass_excuses_a_failure() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    project.write("../r.xml", junit(&[("t", LATE)]));
    let judge = |commit| project.flaky(&["gate", "../r.xml", "--no-record", "--commit", commit]);
    judge("a").exits(1).says("this code has passed it before");
    judge("b").exits(1).says("not known to be flaky").never_says("--rerun");
    project.flaky(&["pin", "t"]).exits(0);
    judge("b").exits(1).says("known flake").says("--rerun 'TEST_COMMAND {names}'");
    project.flaky(&["unpin", "t"]).exits(0);
    gate(&project, "a", &[LATE, None], 0);
    judge("b").exits(1).says("known flake");

    project.write(".config/flaky.toml", "trust-history = true\n");
    judge("b").exits(0).says("excused");
}

#[test]
fn the_command_that_a_blocked_flake_prints_retries_it() {
    let project = with_known_flake();
    project.write("../my reports/r.xml", pytest(FAILURE));
    let args = ["gate", "../my reports/r.xml", "--exit-code=1", "--markdown=../summary.md"];
    let ran = project.flaky(&args).exits(1).says("known flake");
    let command = ran.stdout.lines().map(str::trim).find(|line| line.contains("--rerun")).unwrap();
    assert!(project.read("../summary.md").contains(command));
    assert_eq!(project.json(&args, 1)["retry_command"], command);

    project.write("../again.xml", pytest(""));
    project.write("../bin/pytest", "#!/bin/sh\ncp \"$STATE_DIR/../again.xml\" \"${1#*=}\"\n");
    let paste = format!("chmod +x ../bin/pytest; PATH=$PWD/../bin:$PATH; {command} --json");
    let run = Ran::from(project.command("sh").args(["-c", &paste])).exits(0).json();
    assert_eq!(verdict(&run), "flaky");
}

#[test]
fn a_pass_in_another_variant_is_no_retry_unless_it_is_given_as_one() {
    let project = Project::empty();
    project.write("out/debug/TEST-shop.xml", junit(&[("t", None), ("sound", None)]));
    project.write("out/release/TEST-shop.xml", junit(&[("t", LATE), ("sound", None)]));
    let judge = |more: &[&str]| project.flaky(&[&["gate", "out", "--json"], more].concat());
    let run = judge(&[]).exits(1).says("--retried").json();
    assert_eq!((&run["counts"]["passed"], &run["counts"]["failed"]), (&json!(1), &json!(1)));
    assert_eq!(entry(&project.json(&["status"], 0), "t")["quarantine"], json!(null));

    assert_eq!(verdict(&judge(&["--retried", "out/debug"]).exits(0).json()), "flaky");
    judge(&["--retried", "out"]).exits(2).says("only its retries");
    judge(&["--retried", "absent.xml"]).exits(2).says("absent.xml");
}

#[test]
fn trust_excuses_nothing_that_a_retry_failed_again() {
    let project = Project::empty();
    gate(&project, "a", &[LATE, None], 0);
    assert_eq!(verdict(&gate(&project, "b", &[LATE, LATE], 1)), "failed");
}

#[test]
fn trust_excuses_nothing_in_a_file_that_changed_since_the_test_last_passed() {
    let project = with_known_flake();
    let push = |file, child| push(&project, file, child, &[], "--trust-history");
    push("other.py", FAILURE).exits(0);
    push(SOURCE, FAILURE).exits(1).says("the change edits tests/test_cart.py");
    push("other.py", FAILURE).exits(1).says("the change edits");
    push("other.py", "").exits(0);
    push("other.py", FAILURE).exits(0);
}

#[test]
fn trust_ends_in_a_pull_request_too_although_that_writes_no_history() {
    let project = with_known_flake();
    project.git(&["switch", "--quiet", "--create", "change"]);
    let push = |file, child| push(&project, file, child, &PULL_REQUEST, "--trust-history");
    let codes = Vec::from_iter((0..6).map(|_| push("other.py", FAILURE).code.unwrap()));
    assert_eq!(codes, [0, 0, 0, 0, 1, 1]);
    push("other.py", "").exits(0);
    push("other.py", FAILURE).exits(0);
    push(SOURCE, "").exits(0);
    push("other.py", FAILURE).exits(1).says("the change edits");
    assert_eq!(project.json(&["status"], 0)["runs"], 1);
}

#[test]
fn a_shallow_clone_fetches_the_base_and_without_one_excuses_nothing() {
    let project = with_known_flake();
    let history = project.flaky(&["history", "path"]).stdout;
    project.write("other.py", "1");
    project.commit();
    let origin = format!("file://{}", project.root.display());
    project.git(&["clone", "--quiet", "--depth=1", &origin, "../clone"]);
    project.write("../r.xml", pytest(FAILURE));
    let judge = || {
        let args =
            ["gate", "../r.xml", "--trust-history", "--no-record", "--history", history.trim()];
        Ran::from(project.flaky_command(&args).current_dir(project.outside("clone")))
    };
    judge().exits(0);
    project.git(&["-C", "../clone", "remote", "remove", "origin"]);
    judge().exits(1).says("cannot tell which files");
}

#[test]
fn without_a_checkout_each_commit_of_a_ci_service_is_other_code() {
    let project = Project::empty();
    project.write("tool.tar.gz", "the same in every job");
    for (commit, outcome, code) in [("1", None, 0), ("2", LATE, 1), ("3", None, 0), ("3", LATE, 0)]
    {
        project.write("r.xml", format!("{}<!-- {commit} -->", junit(&[("t", outcome)])));
        let mut gate = project.flaky_command(&["gate", "r.xml", "--trust-history"]);
        Ran::from(gate.env("GITLAB_CI", "true").env("CI_COMMIT_SHA", commit.repeat(40)))
            .exits(code);
    }
}

#[test]
fn a_name_with_a_secret_is_no_evidence_for_itself_and_keeps_its_rerun() {
    let project = Project::empty();
    let name = "logs in with s3cr3t-0123456789abcdefghijABCDEFGHIJ";
    project.write("../r.xml", junit(&[(name, LATE)]));
    let judge = |more: &[&str]| {
        let mut gate = project.flaky_command(&[&["gate", "../r.xml", "--json"], more].concat());
        Ran::from(gate.env("API_TOKEN", name.rsplit(' ').next().unwrap())).exits(1)
    };
    judge(&["--rerun", "cat ../r.xml"]);
    assert_eq!(judge(&[]).says("when it was rerun").json()["tests"][0]["runs"], 1);
}
