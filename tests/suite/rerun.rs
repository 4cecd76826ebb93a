//! `gate --rerun`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::gate::LATE;
use crate::support::{Project, Ran, entry, junit};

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
    project.flaky(&["gate", "../first.xml", "--no-record", "--trust-history"]).exits(0);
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

/// Gates the output of a real `cargo test`, which also makes the reruns.
fn gate_cargo_test(project: &Project, code: i32) -> Value {
    let first = "cargo test --lib -- --test-threads=1 > ../first.txt 2>&1";
    Ran::from(project.command("sh").args(["-c", first])).exits(101);
    let rerun = "cargo test --lib -- --test-threads=1 --exact {names}";
    project.json(&["gate", "../first.txt", "--rerun", rerun], code)
}

#[test]
fn a_test_that_another_always_breaks_in_their_process_blocks() {
    let project = Project::cargo(
        "use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        static SPOILED: AtomicBool = AtomicBool::new(false);
        #[test] fn spoiler() { SPOILED.store(true, SeqCst) }
        #[test] fn victim() { assert!(!SPOILED.load(SeqCst)) }",
    );
    let run = gate_cargo_test(&project, 1);
    assert_eq!(entry(&run, "victim")["attempts"], json!(["fail", "pass"]));
    assert!(entry(&run, "victim")["why"].to_string().contains("6 of 6 runs together"));
}

#[test]
fn a_test_that_passes_in_its_process_again_is_flaky() {
    let project = Project::cargo(
        r#"#[test] fn other() { attempt("other"); }
        #[test] fn wobbly() { assert!(attempt("wobbly") % 3 != 1) }"#,
    );
    assert_eq!(entry(&gate_cargo_test(&project, 0), "wobbly")["verdict"], "flaky");
    assert!(project.attempts("other") > 1);
}

#[test]
fn a_pass_proves_nothing_after_the_first_attempt_wrote_its_expected_file() {
    for (file, committed) in [("golden/cart.txt", true), ("src/cart.snap", false)] {
        let project = Project::cargo(&format!(
            r#"#[test] fn t() {{
                let old = std::fs::read_to_string("{file}").unwrap_or_default();
                std::fs::write("{file}", "new").unwrap();
                assert_eq!(old, "new");
            }}"#
        ));
        if committed {
            project.write(file, "old");
            project.commit();
        }
        let why = entry(&gate_cargo_test(&project, 1), "t")["why"].to_string();
        assert!(why.contains(&format!("{file} changed between the attempts")), "{why}");
    }
}

#[test]
fn an_uncommitted_edit_counts_only_if_it_came_after_the_results() {
    let project = with_runner(&[("t", LATE)], &[("t", None)]);
    project.write("runner.sh", "edited");
    let gate = |seconds_ago| {
        let results = std::fs::File::open(project.outside("first.xml")).unwrap();
        let edited = project.root.join("runner.sh").metadata().unwrap().modified().unwrap();
        results.set_modified(edited - Duration::from_secs(seconds_ago)).unwrap();
        project.flaky(&["gate", "../first.xml", "--no-record", "--rerun", "cat ../again.xml"])
    };
    gate(0).exits(0);
    gate(5).exits(1).says("runner.sh changed between the attempts");
}

#[test]
fn a_subtest_s_pass_proves_nothing_while_its_parent_fails() {
    for (parent, part) in [("TestA", "TestA/b"), ("cart", "cart > adds")] {
        let project = with_runner(&[(part, LATE)], &[(part, None), (parent, Some("wrong"))]);
        project.flaky(&["gate", "../first.xml", "--rerun", "cat ../again.xml"]).exits(1);
    }
}

#[test]
fn what_a_rerun_has_shown_to_be_real_stays_red_when_the_file_is_judged_again() {
    let project = with_runner(&[("t", LATE)], &[("t", LATE)]);
    project.write("../earlier.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "../earlier.xml"]).exits(0);
    project.flaky(&["gate", "../first.xml", "--rerun", "cat ../again.xml"]).exits(1);
    project.flaky(&["gate", "../first.xml"]).exits(1).says("rerun");
}

#[test]
fn a_slip_that_would_lose_or_misread_results_is_refused() {
    let project = with_runner(&[("t", LATE)], &[("t", None)]);
    project.flaky(&["gate", "../first.xml", "--rerun", "pytest {name}"]).exits(2).says("{names}");
    project.flaky(&["gate", "../first.xml", "--junit", "../first.xml"]).exits(2);
    assert_eq!(project.read("../first.xml"), junit(&[("t", LATE)]));
}

#[test]
fn a_process_that_gives_no_result_clears_no_test() {
    let project = with_runner(&[("a", None), ("t", LATE)], &[("t", None)]);
    project.write("../pytest", "[ $# = 1 ] && cat ../again.xml");
    let gate = ["gate", "../first.xml", "--rerun", "sh ../pytest {names}"];
    project.flaky(&gate).exits(1).says("it passes alone");
}

#[test]
fn neither_an_edit_before_the_run_nor_an_overlooked_file_is_a_change() {
    let project = with_runner(&[], &[("t", None)]);
    project.write("snapshot.py", "1");
    project.commit();
    project.write("snapshot.py", "22");
    project.write("../first.xml", junit(&[("t", LATE)]));
    project.git(&["update-index", "--skip-worktree", "runner.sh"]);
    let runner = std::fs::File::open(project.root.join("runner.sh")).unwrap();
    runner.set_modified(std::time::SystemTime::now() + Duration::from_secs(60)).unwrap();
    project.flaky(&["gate", "../first.xml", "--rerun", "cat ../again.xml"]).exits(0);
}
