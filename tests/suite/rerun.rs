//! `gate --rerun`.

use serde_json::json;

use crate::gate::LATE;
use crate::support::{Project, entry, junit};

/// A runner that notes its arguments, one a line, and answers with `../again.xml`.
fn with_runner(first: &[(&str, Option<&str>)], again: &[(&str, Option<&str>)]) -> Project {
    let project = Project::empty();
    project.write(
        "runner.sh",
        "out=$1; shift; printf '%s\\n' \"$@\" >> ../arguments; cat ../again.xml > \"$out\"",
    );
    project.commit();
    project.write("../first.xml", junit(first));
    project.write("../again.xml", junit(again));
    project
}

#[test]
fn a_rerun_proves_one_failure_flaky_and_another_real() {
    let odd = "adds $(touch hacked) 'x' {out}";
    let project = with_runner(
        &[(odd, LATE), ("real", Some("wrong")), ("sound", None)],
        &[(odd, None), ("real", Some("wrong"))],
    );
    let run = project.json(&["gate", "../first.xml", "--rerun", "sh runner.sh {out} {names}"], 1);
    assert_eq!(entry(&run, odd)["attempts"], json!(["fail", "pass"]));
    assert_eq!(entry(&run, "real")["attempts"].as_array().unwrap().len(), 6);
    assert_eq!(project.read("../arguments"), format!("{odd}\n{}", "real\n".repeat(5)));
    assert!(!project.root.join("hacked").exists());
}

#[test]
fn results_come_from_the_output_when_there_is_no_out_and_the_regex_is_exact() {
    let project = with_runner(
        &[("TestA/b.c", LATE), ("adds (1+1)", Some("other"))],
        &[("TestA/b.c", None), ("adds (1+1)", None)],
    );
    project
        .flaky(&["gate", "../first.xml", "--rerun", "sh runner.sh /dev/stdout {regex}"])
        .exits(0);
    assert_eq!(project.read("../arguments"), "^TestA$/^b\\.c$|^adds \\(1\\+1\\)$\n");
}

#[test]
fn history_excuses_nothing_that_a_rerun_cannot_pass() {
    let project = with_runner(&[("t", LATE)], &[("t", LATE)]);
    crate::gate::gate(&project, "earlier", &[LATE, None], 0);
    project.flaky(&["gate", "../first.xml", "--no-record"]).exits(0);
    project.flaky(&["gate", "../first.xml", "--rerun", "sh runner.sh {out} {names}"]).exits(1);
}

#[test]
fn a_rerun_that_runs_nothing_or_edits_the_code_proves_nothing() {
    let project = with_runner(&[("t", LATE)], &[("another", None)]);
    let gate =
        |command| project.flaky(&["gate", "../first.xml", "--no-record", "--rerun", command]);
    gate("sh runner.sh {out} {names}").exits(1).says("its retry gave no result");
    gate("no-such-runner {names}").exits(3).says("no-such-runner");
    gate("'unclosed").exits(2);
    project.write("../again.xml", junit(&[("t", None)]));
    gate("sh -c 'echo >> runner.sh; cat ../again.xml'")
        .exits(1)
        .says("runner.sh changed between the attempts");
}

#[test]
fn a_pass_on_another_commit_than_the_results_proves_nothing() {
    let project = with_runner(&[("t", LATE)], &[("t", None)]);
    let broken = project.git(&["rev-parse", "HEAD"]);
    project.write("fix.py", "fixed");
    project.commit();
    project
        .flaky(&["gate", "../first.xml", "--commit", &broken, "--rerun", "cat ../again.xml"])
        .exits(1)
        .says("fix.py changed");
}

#[test]
fn a_rerun_of_results_judged_before_still_quarantines() {
    let project = with_runner(&[("t", LATE)], &[("t", None)]);
    project.flaky(&["gate", "../first.xml"]).exits(1);
    project.flaky(&["gate", "../first.xml", "--rerun", "cat ../again.xml"]).exits(0);
    assert_eq!(entry(&project.json(&["status"], 0), "t")["quarantine"], "retry");
}
