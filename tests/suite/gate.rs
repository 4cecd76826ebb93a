//! `gate`: weighing evidence, and adding up files.

mod identity;
mod incomplete;
mod trust;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry, junit};

/// Gates a run at `commit` in which `t` has these attempts: `None` passes, a message fails. History
/// is trusted.
#[track_caller]
pub fn gate(project: &Project, commit: &str, attempts: &[Option<&str>], code: i32) -> Value {
    let files: Vec<_> = (0..attempts.len()).map(|n| format!("../attempt-{n}.xml")).collect();
    for (file, attempt) in files.iter().zip(attempts) {
        project.write(file, junit(&[("t", *attempt), ("sound", None)]));
    }
    let mut args = vec!["gate", "--trust-history", "--commit", commit, &files[0]];
    args.extend(files[1..].iter().flat_map(|file| ["--retried", file]));
    project.json(&args, code)
}

pub const LATE: Option<&str> = Some("no reply from 127.0.0.1:4001 after 31ms");
const LATE_AGAIN: Option<&str> = Some("no reply from 127.0.0.1:52110 after 2.5s");

fn verdict(run: &Value) -> &str {
    entry(run, "t")["verdict"].as_str().unwrap()
}

fn state(project: &Project) -> Value {
    project.json(&["status", "t"], 0)["tests"][0]["state"].clone()
}

#[test]
fn a_failure_is_flaky_if_its_retry_passed() {
    let project = Project::empty();
    let run = gate(&project, "a", &[LATE, None], 0);
    assert_eq!((verdict(&run), &run["counts"]["passed"]), ("flaky", &json!(1)));
    assert_eq!(state(&project), "flaky");
}

#[test]
fn broken_and_then_fixed_is_not_flaky_until_it_keeps_happening() {
    let project = Project::empty();
    for round in 0..3 {
        gate(&project, &format!("good{round}"), &[None], 0);
        assert_eq!(state(&project), json!(null));
        gate(&project, &format!("bad{round}"), &[LATE], 1);
    }
    assert_eq!(state(&project), "suspected");
}

#[test]
fn a_later_pass_on_the_same_code_proves_a_failure_flaky() {
    let project = Project::empty();
    gate(&project, "a", &[LATE], 1);
    assert_eq!(
        entry(&gate(&project, "a", &[None], 0), "t")["flip"],
        json!({"from": "a", "to": "a"})
    );
    assert_eq!(verdict(&gate(&project, "b", &[LATE_AGAIN], 0)), "excused");
    gate(&project, "c", &[None], 0);
    assert_eq!(verdict(&gate(&project, "d", &[Some("the total is wrong")], 1)), "failed");
}

#[test]
fn a_time_bomb_is_let_through_once_and_teaches_nothing() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    assert_eq!(verdict(&gate(&project, "a", &[LATE], 0)), "flaky");
    gate(&project, "a", &[LATE], 1);
    gate(&project, "b", &[None], 0);
    assert_eq!(state(&project), "suspected");
    gate(&project, "c", &[LATE], 1);
}

#[test]
fn a_streak_too_long_for_the_rate_blocks_and_always_by_the_fifth() {
    let excused_after = |clean_runs: u32| {
        let project = Project::empty();
        for n in 0..clean_runs {
            gate(&project, &format!("clean{n}"), &[None], 0);
        }
        gate(&project, "a", &[LATE, None], 0);
        project.write("../failed.xml", junit(&[("t", LATE)]));
        (0..9)
            .take_while(|n| {
                let commit = format!("--commit=b{n}");
                project.flaky(&["gate", "../failed.xml", "--trust-history", &commit]).code
                    == Some(0)
            })
            .count()
    };
    assert_eq!((excused_after(0), excused_after(20)), (4, 2));
}

#[test]
fn clean_runs_release_a_test() {
    let project = Project::empty();
    gate(&project, "a", &[LATE, None], 0);
    for n in 0..20 {
        assert_eq!(state(&project), "flaky");
        gate(&project, &format!("clean{n}"), &[None], 0);
    }
    assert_eq!(state(&project), json!(null));
    gate(&project, "b", &[LATE], 1);
}

#[test]
fn history_excuses_no_outage() {
    let project = Project::empty();
    let all = |failure| junit(&[("a", failure), ("b", failure), ("c", failure)]);
    for (failure, code) in [(None, 0), (Some("connection refused"), 1), (None, 0)] {
        project.write("../r.xml", all(failure));
        project.flaky(&["gate", "../r.xml", "--commit", "same"]).exits(code);
    }
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));
}

#[test]
fn without_auto_quarantine_only_pins_excuse() {
    let project = Project::empty();
    project.write(".config/flaky.toml", "auto-quarantine = false\n");
    gate(&project, "a", &[LATE, None], 0);
    gate(&project, "b", &[LATE], 1);
    project.flaky(&["pin", "t"]).exits(0);
    assert_eq!(verdict(&gate(&project, "c", &[Some("anything")], 0)), "excused");
}

#[test]
fn each_environment_has_its_own_history() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    project.write("../r.xml", junit(&[("t", LATE)]));
    project
        .flaky(&["gate", "../r.xml", "--commit", "a", "--env=windows", "--trust-history"])
        .exits(1);
}

#[test]
fn the_very_same_file_is_one_run_and_a_new_one_with_equal_bytes_is_another() {
    let project = Project::empty();
    project.write("code.py", "1");
    project.commit();
    let write = |seconds| {
        project.write("r.xml", junit(&[("t", None)]));
        written_at(&project, "r.xml", seconds);
    };
    write(1);
    assert_eq!(project.json(&["gate", "r.xml", "./r.xml", "*.xml"], 0)["counts"]["passed"], 1);
    project.flaky(&["gate", "r.xml"]).exits(0).says("not recorded twice");
    write(2);
    project.flaky(&["gate", "r.xml"]).exits(0);
    assert_eq!(project.json(&["status"], 0)["runs"], 2);

    project.write("code.py", "2");
    project.flaky(&["gate", "r.xml"]).exits(1).says("stale");
}

#[test]
fn result_files_in_the_work_tree_do_not_make_the_code_different() {
    let project = Project::empty();
    project.write("code.py", "1");
    project.write("out/second.xml", "committed by mistake");
    let commit = project.commit();
    project.write("first.xml", junit(&[("t", LATE)]));
    project.flaky(&["gate", "first.xml", "--commit", &commit]).exits(1);
    project.write("out/second.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "out", "--junit", "out/judged.xml"]).exits(0);
    assert_eq!(state(&project), "flaky");
}

#[test]
fn shards_in_a_folder_add_up_and_other_files_are_passed_over() {
    let project = Project::empty();
    project.write("out/1/junit.xml", junit(&[("a", None)]));
    project.write("out/2/junit.xml", junit(&[("b", None), ("c", LATE)]));
    project.write("out/notes.txt", "nothing to see");
    project.write("out/.gitkeep", "");
    project.write("out/shot.png", b"\x89PNG\r\n\x1a\n\0\0\0");
    let run = project.flaky(&["gate", "out", "--json"]).exits(1).says("notes.txt").json();
    assert_eq!((&run["counts"]["passed"], &run["counts"]["failed"]), (&json!(2), &json!(1)));
    assert_eq!(project.json(&["gate", "out/**/*.xml"], 1)["counts"], run["counts"]);

    project.write("out/3/junit.xml", "");
    project.flaky(&["gate", "out"]).exits(2).says("empty");
}

#[test]
fn a_name_repeated_in_unnamed_binaries_is_never_a_retry() {
    let project = Project::empty();
    for (file, verdict, summary) in [
        ("a.txt", "FAILED", "FAILED. 0 passed; 1 failed"),
        ("b.txt", "ok", "ok. 1 passed; 0 failed"),
    ] {
        project.write(file, format!("\nrunning 1 test\ntest works ... {verdict}\n\ntest result: {summary}; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s\n"));
    }
    assert_eq!(project.json(&["gate", "a.txt", "b.txt"], 1)["counts"]["flaky"], 0);
}

#[test]
fn cargo_tests_output_gets_nextests_ids() {
    let project = Project::cargo("");
    project.source("tests/api.rs", "#[test] fn t() { panic!() }");
    let output = Ran::from(project.command("sh").args(["-c", "cargo test 2>&1"])).stdout;
    let mut gate = project.flaky_command(&["gate", "-", "--json"]);
    let mut gate =
        gate.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    gate.stdin.take().unwrap().write_all(output.as_bytes()).unwrap();
    assert_eq!(
        entry(&Ran::from(gate.wait_with_output().unwrap()).exits(1).json(), "t")["suite"],
        "shop::api"
    );
}

#[test]
fn tests_that_a_crash_skipped_are_named_and_a_filtered_run_is_no_crash() {
    let project = Project::empty();
    let whole = junit(&[("a", None), ("b", None), ("c", None)]);
    project.write("../whole.xml", &whole);
    project.write("../filtered.xml", junit(&[("c", None)]));
    project.write("../cut.xml", &whole[..whole.find("name=\"b\"").unwrap()]);
    project.flaky(&["gate", "../whole.xml"]).exits(0);
    assert_eq!(project.json(&["gate", "../filtered.xml"], 0)["counts"]["unrun"], 0);
    let crashed = project.json(&["gate", "../cut.xml"], 1);
    assert_eq!((&crashed["incomplete"], &crashed["counts"]["unrun"]), (&json!(true), &json!(2)));
    assert_eq!(entry(&crashed, "b")["verdict"], "unrun");
}

#[test]
fn unreadable_input_is_exit_2_and_records_nothing() {
    let project = Project::empty();
    project.write("good.xml", junit(&[("t", None)]));
    project.write("empty.xml", "");
    project.write("prose.txt", "all is well");
    for (file, cause) in [
        ("absent.xml", "No such file"),
        ("empty.xml", "empty"),
        ("prose.txt", "not in any format"),
        ("*.tap", "no file matches"),
    ] {
        assert_eq!(
            project.flaky(&["gate", "good.xml", file, "--json"]).exits(2).says(cause).json()["ok"],
            false
        );
    }
    project.write("none.xml", junit(&[]));
    project.flaky(&["gate", "none.xml"]).exits(1).says("no tests");
    assert_eq!(project.json(&["status"], 0)["runs"], 0);
}

#[test]
fn the_judged_junit_report_reaches_our_verdict() {
    let project = Project::empty();
    let odd = "<b>\"&\u{1}";
    project.write("first.xml", junit(&[(odd, LATE), ("real", LATE)]));
    project.write("second.xml", junit(&[(odd, None)]));
    let judged = project.json(&["gate", "first.xml", "second.xml", "--junit", "../judged.xml"], 1);
    assert!(!project.read("../judged.xml").contains('\u{1}'));
    assert_eq!(
        project.json(&["gate", "../judged.xml", "--env", "other"], 1)["counts"],
        judged["counts"]
    );

    project.write("cut.xml", "<testsuite><testcase classname=\"shop\" name=\"a\"/><testca");
    project.flaky(&["gate", "cut.xml", "--junit", "../judged.xml", "--env", "cut"]).exits(1);
    project.flaky(&["gate", "../judged.xml", "--env", "third"]).exits(1);
}

#[test]
fn a_test_killed_by_ctrl_c_did_not_fail() {
    let project = Project::empty();
    project.write(
        "r.xml",
        r#"<testsuites name="nextest-run"><testsuite name="shop"><testcase classname="shop" name="t">
        <failure type="test abort" message="process aborted with signal 2 (SIGINT)"/>
        </testcase></testsuite></testsuites>"#,
    );
    assert_eq!(verdict(&project.json(&["gate", "r.xml"], 1)), "unrun");
}

#[test]
fn ctrl_c_ends_a_gate_that_waits_for_input() {
    let project = Project::cargo("");
    let mut gate = project.flaky_command(&["gate", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the gate is reading by the time that this returns.
    let mut input = gate.stdin.take().unwrap();
    input.write_all("noise\n".repeat(100_000).as_bytes()).unwrap();
    crate::support::signal("INT", gate.id());
    assert_eq!(gate.wait().unwrap().code(), Some(130));
}

#[test]
fn a_report_of_other_code_cannot_vouch_for_a_failure() {
    let project = Project::empty();
    project.write("code.py", "1");
    let first = project.commit();
    project.write("../out/old.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "../out", "--commit", &first]).exits(0);
    project.write("code.py", "2");
    let second = project.commit();
    project.flaky(&["gate", "../out", "--commit", &second]).exits(1).says("stale");
    project.write("../out/new.xml", junit(&[("t", LATE)]));
    project.flaky(&["gate", "../out", "--commit", "unknown"]).exits(1).says("stale");

    // Even if history has never seen it.
    for (file, seconds) in [("../out/old.xml", 1), ("code.py", 2), ("../out/new.xml", 3)] {
        written_at(&project, file, seconds);
    }
    project
        .flaky(&["gate", "../out", "--env", "new"])
        .exits(1)
        .says("code.py changed between the attempts");
}

fn written_at(project: &Project, file: &str, seconds: u64) {
    let file = std::fs::File::options().write(true).open(project.root.join(file)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
}

#[test]
fn a_failure_judged_alone_and_again_with_its_rerun_counts_once() {
    let project = Project::empty();
    project.write("first.xml", junit(&[("t", LATE)]));
    project.write("second.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "first.xml", "--commit", "a"]).exits(1);
    project.flaky(&["gate", "first.xml", "second.xml", "--commit", "a"]).exits(0);
    assert_eq!(entry(&project.json(&["status"], 0), "t")["flaky_runs"], 1);
}

#[test]
fn a_run_of_nothing_but_skips_is_not_green() {
    let project = Project::empty();
    project.write(
        "r.xml",
        "<testsuite><testcase classname='a' name='t'><skipped/></testcase></testsuite>",
    );
    project.flaky(&["gate", "r.xml"]).exits(1).says("every test was skipped");
}

#[test]
fn an_excused_failure_that_cancelled_the_rest_is_not_green() {
    let project = Project::cargo("#[test] fn a() { assert!(!switch(\"late\")) } #[test] fn b() {}");
    project.source("tests/more.rs", "#[test] fn c() {}");
    project.write(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'\n");
    let runners = [
        ("cargo test FLAG > ../log 2>&1", "../log"),
        ("cargo nextest run -j1 FLAG", "target/nextest/default/junit.xml"),
    ];
    for (command, file) in runners {
        let gate = |flag: &str, args: &[&str], code| {
            drop(Ran::from(project.command("sh").args(["-c", &command.replace("FLAG", flag)])));
            project.json(&[&["gate", file, "--trust-history", "--env", file], args].concat(), code)
        };
        gate("", &[], 0);
        project.switch("late", true);
        assert_eq!(entry(&gate("", &["--no-record"], 1), "c")["verdict"], "unrun");
        assert_eq!(entry(&gate("--no-fail-fast", &[], 0), "a")["verdict"], "flaky");
        project.switch("late", false);
    }
}

#[test]
fn a_secret_in_a_failure_s_place_is_masked_too() {
    let project = Project::empty();
    project.write(
        "r.xml",
        "<testsuite><testcase name='t'><failure message='no'>Error: no\n    \
         at f (https://shop.invalid/app.js?t=hunter2-hunter2:1:2)</failure></testcase></testsuite>",
    );
    Ran::from(project.flaky_command(&["gate", "r.xml"]).env("API_TOKEN", "hunter2-hunter2"))
        .exits(1);
    project.flaky(&["history", "export"]).says("app.js?t=***").never_says("hunter2");
}

#[test]
fn a_pin_that_lacks_its_suite_is_pointed_out() {
    let project = Project::empty();
    project.write(".config/flaky.toml", "[[pin]]\nname = 't'\nmode = 'mute'\n");
    project.write("r.xml", junit(&[("t", LATE)]));
    project.flaky(&["gate", "r.xml"]).exits(1).says("suite = \"shop\"");
}

#[test]
fn a_shard_that_is_not_run_again_does_not_end_another_s_streak() {
    let project = Project::empty();
    project.write("../a.xml", junit(&[("sound", None)]));
    for (turn, (outcome, code)) in [(None, 0), (LATE, 0), (LATE, 1), (LATE, 1)].iter().enumerate() {
        project.write("../b.xml", junit(&[("t", *outcome)]) + &" ".repeat(turn));
        // The second call judges the very same files.
        for _ in 0..2 {
            project
                .flaky(&["gate", "../a.xml", "../b.xml", "--commit=c", "--trust-history"])
                .exits(*code);
        }
    }
}

#[test]
fn only_our_own_report_is_passed_over_and_overwritten() {
    let project = Project::empty();
    project.write("r/a.xml", junit(&[("sound", None)]));
    project.write("r/b.xml", junit(&[("t", LATE)]));
    for named in ["r", "r/*.xml", "r/b.xml"] {
        project.flaky(&["gate", named, "--junit", "r/b.xml"]).exits(2).says("overwritten");
    }
    project.flaky(&["gate", "r", "--junit", "r/judged.xml", "--markdown", "r/judged.md"]).exits(1);
    let again = ["gate", "r/b.xml", "r/judged.xml", "r", "--junit", "r/judged.xml"];
    assert_eq!(entry(&project.json(&again, 1), "t")["attempts"], json!(["fail"]));
}

#[test]
fn a_duration_beyond_belief_is_unknown() {
    let project = Project::empty();
    let retry = "<flakyFailure time='1.5e19'/>".repeat(3);
    project.write("r.xml", format!("<testsuite><testcase name='t'>{retry}</testcase></testsuite>"));
    project.flaky(&["gate", "r.xml"]).exits(0);
}
