//! `run` under nextest.

use serde_json::json;

use crate::support::{Project, Ran, entry, is_running, signal, wait_until};

/// `wobbly` fails its first attempt of each run, or always while `broken` is on.
pub const WOBBLY: &str = r#"
#[test] fn sound() { attempt("sound"); }
#[test] #[ignore] fn ignored() {}
#[test] fn wobbly() {
    attempt("wobbly");
    assert!(in_run("wobbly") > 1 && !switch("broken"), "the reply was late");
}
"#;

#[test]
fn a_flaky_test_is_retried_alone_then_quarantined_and_does_not_block() {
    let project = Project::cargo(WOBBLY);
    let first = project.json(&["run"], 0);
    assert_eq!(
        first["counts"],
        json!({"passed": 1, "failed": 0, "flaky": 1, "excused": 0, "skipped": 1, "unrun": 0})
    );
    let wobbly = entry(&first, "wobbly");
    assert_eq!((&wobbly["suite"], &wobbly["blocking"]), (&json!("shop"), &json!(false)));
    assert_eq!(wobbly["attempts"], json!(["fail", "pass"]));
    assert_eq!(wobbly["new"], true);
    assert_eq!(entry(&project.json(&["status"], 0), "wobbly")["quarantine"], "retry");

    // Now it is retried in place, by nextest itself.
    (project
        .flaky(&["run"])
        .exits(0)
        .says("TRY 2 PASS")
        .never_says("Retrying")
        .never_says("Compiling"))
    .says("flaky in 2 of 2 runs")
    .says("the reply was late")
    .says("cargo flaky diagnose 'shop wobbly'");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn quarantine_buys_retries_and_no_immunity() {
    let project = Project::cargo(WOBBLY);
    project.flaky(&["run"]).exits(0);
    project.switch("broken", true);
    let run = project.json(&["run"], 1);
    assert_eq!(entry(&run, "wobbly")["verdict"], "failed");
    // The first, one in place, and ten alone.
    assert_eq!(entry(&run, "wobbly")["attempts"].as_array().unwrap().len(), 12);
}

#[test]
fn once_one_break_is_confirmed_ten_more_get_one_retry_and_the_rest_none() {
    let tests: String = (0..30)
        .map(|n| format!("#[test] fn t{n}() {{ attempt(\"all\"); panic!(\"broke\") }}\n"))
        .collect();
    let project = Project::cargo(&tests);
    let run = project.json(&["run"], 1);
    assert_eq!(run["counts"]["failed"], 30);
    assert_eq!(project.attempts("all"), 30 + 5 + 10);
    let unretried = run["tests"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|test| test["why"].as_str().unwrap().contains("not retried"));
    assert_eq!(unretried.count(), 19);
}

#[test]
fn an_outage_that_passes_on_retry_is_green_and_quarantines_nobody() {
    let tests = ["a", "b", "c"].map(|name| {
        format!("#[test] fn {name}() {{ assert!(in_run(\"{name}\") > 1, \"refused\") }}\n")
    });
    let project = Project::cargo(&tests.concat());
    assert_eq!(project.json(&["run"], 0)["counts"]["flaky"], 3);
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));

    project.flaky(&["run"]).exits(0);
    project.flaky(&["run"]).exits(0);
    let status = project.json(&["status"], 0);
    assert_eq!(status["groups"][0]["tests"].as_array().unwrap().len(), 3);
    assert_eq!(entry(&status, "a")["quarantine"], json!(null));
    project.flaky(&["status"]).says("3 tests failed together in 3 runs").never_says("failed in 3");
}

#[test]
fn a_pass_after_the_test_rewrote_its_expected_file_proves_nothing() {
    let project = Project::cargo(
        r#"#[test] fn golden() {
            let old = std::fs::read_to_string("expected.txt").unwrap();
            std::fs::write("expected.txt", "new").unwrap();
            assert_eq!(old, "new");
        }"#,
    );
    project.write("expected.txt", "old");
    project.commit();
    project.flaky(&["run"]).exits(1).says("expected.txt changed between the attempts");
    assert_eq!(
        project.json(&["status"], 0)["tests"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|t| t["state"] == "flaky")
            .count(),
        0
    );
}

#[test]
fn logs_and_scratch_files_are_no_change_between_attempts() {
    let project = Project::cargo(
        r#"#[test] fn logs() { let n = attempt("n"); for file in ["debug.log", "nohup.out", "server.log.1", "out.db", "counter"] { std::fs::write(file, n.to_string()).unwrap() } assert!(n > 1) }"#,
    );
    project.flaky(&["run"]).exits(0);
}

#[test]
fn a_counterexample_blocks_unless_a_person_pinned_the_test() {
    let project = Project::cargo(
        r#"#[test] fn holds() { assert!(attempt("n") > 2, "Test failed: overflow.\nminimal failing input: n = 255") }"#,
    );
    project.flaky(&["run"]).exits(1).says("property test");
    project.flaky(&["pin", "holds"]).exits(0);
    project.flaky(&["run"]).exits(0);
}

#[test]
fn a_first_attempt_that_fails_in_ten_runs_in_a_row_blocks() {
    let project = Project::cargo(WOBBLY);
    for _ in 0..9 {
        project.flaky(&["run"]).exits(0);
    }
    project.flaky(&["run"]).exits(1).says("10 runs in a row");
}

#[test]
fn the_users_profile_still_decides() {
    let project = Project::cargo(&format!("{WOBBLY} #[test] fn left_out() {{ panic!() }}"));
    project.write(
        ".config/nextest.toml",
        "[profile.ci]\ndefault-filter = 'not test(left_out)'\nretries = 1\njunit.path = 'out.xml'\n\
         [[profile.ci.overrides]]\nfilter = 'test(wobbly)'\nflaky-result = 'fail'\n",
    );
    let denied = project.json(&["run", "-P", "ci"], 1);
    assert_eq!(
        (&entry(&denied, "wobbly")["verdict"], &denied["counts"]["skipped"]),
        (&json!("flaky"), &json!(2))
    );
    let report = project.read("target/nextest/ci/out.xml");
    assert!(report.contains("\"sound\"") && !report.contains("left_out"), "{report}");
    assert_eq!(report.matches(r#" tests="2" skipped="0""#).count(), 2, "{report}");

    project.flaky(&["pin", "wobbly"]).exits(0);
    project.flaky(&["run", "-P", "ci"]).exits(0);
}

#[test]
fn deny_makes_flaky_tests_block() {
    let project = Project::cargo(WOBBLY);
    project.flaky(&["run", "--deny", "new-flaky"]).exits(1).says("newly flaky");
    project.flaky(&["run", "--deny", "new-flaky"]).exits(0);
    assert_eq!(entry(&project.json(&["run", "--deny=flaky"], 1), "wobbly")["verdict"], "flaky");
}

#[test]
fn a_flaky_failure_does_not_leave_the_rest_cancelled() {
    let project = Project::cargo(
        r#"#[test] fn a() { assert!(in_run("a") > 1 && !switch("broken")) } #[test] fn b() {} #[test] fn c() {}"#,
    );
    let run = project.json(&["run", "--fail-fast", "-j", "1", "--no-record"], 0);
    assert_eq!((&run["counts"]["passed"], &run["counts"]["unrun"]), (&json!(2), &json!(0)));

    project.switch("broken", true);
    let run = project.json(&["run", "--fail-fast", "-j1"], 1);
    assert_eq!((&run["incomplete"], &entry(&run, "c")["verdict"]), (&json!(true), &json!("unrun")));
}

#[test]
fn the_runners_own_arguments_pass_through() {
    let project =
        Project::cargo(&format!("{WOBBLY} #[cfg(feature = \"more\")] #[test] fn more() {{}}"));
    project.write("Cargo.toml", project.read("Cargo.toml") + "[features]\nmore = []\n");
    let passed = |args: &[&str]| {
        project.json(&[&["run"], args].concat(), 0)["counts"]["passed"].as_u64().unwrap()
    };
    assert_eq!(passed(&["-p", "shop", "--lib", "--features", "more", "-E", "test(more)"]), 1);
    assert_eq!(passed(&["--status-level", "none", "sound"]), 1);
    assert_eq!(passed(&["--run-ignored", "all", "--", "--skip", "wobbly"]), 2);
    // A shard's failure is retried, although a second partition of one test would leave it out.
    assert_eq!(project.json(&["run", "--partition", "count:2/2"], 0)["counts"]["flaky"], 1);
    project.flaky(&["run", "--no-such-flag"]).exits(2);
    project.flaky(&["run", "-E", "test("]).exits(2);
    project.flaky(&["run", "-P", "absent"]).exits(2).says("no profile `absent`");
}

#[test]
fn an_archive_is_run_and_retried_without_a_build() {
    let project = Project::cargo(WOBBLY);
    let archive = project.outside("tests.tar.zst");
    let archive = archive.to_str().unwrap();
    Ran::from(project.command("cargo").args(["nextest", "archive", "--archive-file", archive]))
        .exits(0);
    std::fs::remove_dir_all(project.root.join("target")).unwrap();
    let run = project
        .flaky(&["run", "--json", "--archive-file", archive, "--workspace-remap", "."])
        .exits(0)
        .never_says("Compiling");
    assert_eq!(entry(&run.json(), "wobbly")["verdict"], "flaky");
}

#[test]
fn what_is_not_a_test_result_is_never_green_and_never_recorded() {
    let project = Project::cargo("");
    assert_eq!(
        project.flaky(&["run", "--json"]).exits(1).says("no test ran").json()["incomplete"],
        true
    );
    project.write("src/lib.rs", "not rust");
    assert_eq!(
        project.flaky(&["run", "--json"]).exits(3).says("could not be built").json()["ok"],
        false
    );
    project.write(".config/flaky.toml", "auto-quarantine = maybe\n");
    project.flaky(&["run"]).exits(2).says("flaky.toml").says("line 1");
    project.write(".config/flaky.toml", "");
    assert_eq!(project.json(&["status"], 0)["runs"], 0);
    Project::empty().flaky(&["run"]).exits(2).says("not a Cargo workspace");
}

pub const WAITS: &str = r#"#[test] fn waits() {
    std::fs::write(state("pid.new"), std::process::id().to_string()).unwrap();
    std::fs::rename(state("pid.new"), state("pid")).unwrap();
    loop { std::thread::park() }
}"#;

/// The process id of [`WAITS`], once it has started.
pub fn waiting_test(project: &Project) -> String {
    let file = project.outside("state/pid");
    wait_until("the test has started", || file.exists());
    let pid = std::fs::read_to_string(&file).unwrap();
    std::fs::remove_file(file).unwrap();
    pid
}

#[test]
fn ctrl_c_ends_the_tests_and_records_nothing() {
    let project = Project::cargo(WAITS);
    for runner in ["nextest", "libtest"] {
        let mut command = project.flaky_command(&["run", "--runner", runner]);
        let child = command
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let pid = waiting_test(&project);
        signal("INT", child.id());
        Ran::from(child.wait_with_output().unwrap()).exits(130).says("interrupted");
        wait_until("the test has ended", || !is_running(&pid));
    }
    assert_eq!(project.json(&["status"], 0)["runs"], 0);
}

#[test]
fn a_flaky_doctest_keeps_its_identity_when_its_line_moves() {
    let source = "/// ```\n/// assert!(shop::next() > 1);\n/// ```\npub fn next() -> u64 { in_run(\"doc\") }";
    let project = Project::cargo(source);
    assert_eq!(project.json(&["run", "--doc"], 0)["counts"]["flaky"], 1);
    project.source("src/lib.rs", &format!("\n\n{source}"));
    let run = project.json(&["run", "--doc", "--runner", "libtest"], 0);
    assert_eq!(entry(&run, "src/lib.rs - next")["flaky_runs"], 2);
}

#[test]
fn secrets_reach_neither_history_nor_the_reports() {
    let project = Project::cargo(
        r#"#[test] fn leaks() { assert!(attempt("n") > 1, "token {}", std::env::var("DEPLOY_TOKEN").unwrap()) }"#,
    );
    let mut run = project.flaky_command(&[
        "run",
        "--json",
        "--junit",
        "../out.xml",
        "--markdown",
        "../out.md",
    ]);
    let run = Ran::from(run.env("DEPLOY_TOKEN", "hunter2-hunter2")).exits(0);
    let kept = [
        run.stdout,
        project.read("../out.xml"),
        project.read("../out.md"),
        project.flaky(&["history", "export"]).stdout,
    ];
    for text in kept {
        assert!(text.contains("token ***") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn the_readme_s_two_commands_end_at_the_line_to_blame() {
    let project = Project::fixture("demo");
    // The race stays. Without the random latency, only a pause loses it.
    let source =
        project.read("shop/src/lib.rs").replace("from_millis(latency)", "from_nanos(latency)");
    project.write("shop/src/lib.rs", &source);
    project.flaky(&["run"]).exits(0);
    let found = project.json(&["diagnose", "reaches_the_payment_service", "--time=5m"], 0);
    let line = 1 + source.lines().position(|line| line.contains("thread::spawn")).unwrap();
    assert_eq!(found["cause"], "timing");
    // A pause loses the race as the thread starts, or at either of its two lines.
    let mut places = (line..=line + 2).map(|line| format!("shop/src/lib.rs:{line}"));
    assert!(places.any(|place| found["location"] == place), "{found:#}");
}

const STOP_NEXTEST: &str = r#"
    let stop = format!("kill -TERM {}", std::os::unix::process::parent_id());
    std::process::Command::new("sh").args(["-c", &stop]).status().unwrap();
    loop { std::thread::park() }
"#;

#[test]
fn a_nextest_that_is_stopped_leaves_the_run_incomplete_and_blames_no_test() {
    let project = Project::cargo(&format!(
        "#[test] fn a() {{}}
        #[test] fn b() {{ if attempt(\"b\") <= 2 {{ {STOP_NEXTEST} }} }}
        #[test] fn c() {{}}"
    ));
    for (filter, unrun) in [("all()", 2), ("test(=b)", 1)] {
        let run = project.json(&["run", "-j1", "-E", filter], 1);
        assert_eq!((&run["incomplete"], &run["counts"]["unrun"]), (&json!(true), &json!(unrun)));
    }
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));
}

#[test]
fn a_nextest_that_is_stopped_while_it_resumes_is_as_incomplete() {
    let project = Project::cargo(&format!(
        "#[test] fn a() {{ assert!(attempt(\"a\") > 1) }}
        #[test] fn b() {{ if attempt(\"b\") == 1 {{ {STOP_NEXTEST} }} }}"
    ));
    let run = project.json(&["run", "-j1", "--fail-fast"], 1);
    assert_eq!((&run["incomplete"], &entry(&run, "b")["verdict"]), (&json!(true), &json!("unrun")));
}

#[test]
fn a_retry_that_is_stopped_is_no_attempt() {
    let project = Project::cargo(&format!(
        "#[test] fn a() {{ match attempt(\"a\") {{ 1 => panic!(), 2 => {{ {STOP_NEXTEST} }} _ => {{}} }} }}"
    ));
    assert_eq!(entry(&project.json(&["run"], 1), "a")["attempts"], json!(["fail"]));
}

#[test]
fn the_command_offered_for_a_failure_fails_too() {
    let project = Project::cargo(r#"#[test] #[ignore] fn t() { assert!(!cfg!(feature = "x")) }"#);
    project.write("Cargo.toml", project.read("Cargo.toml") + "[features]\nx = []\n");
    let from_outside = |line: &str| {
        let mut shell = project.command("sh");
        Ran::from(shell.args(["-c", line]).current_dir(project.outside("state"))).exits(1)
    };
    let first = from_outside(
        "cargo flaky run --manifest-path ../project/Cargo.toml -F x -- --ignored --test-threads 1",
    );
    let offered = first.stdout.lines().find_map(|line| line.trim().strip_prefix("next "));
    from_outside(offered.unwrap()).says("0 passed, 1 failed");
}

#[test]
fn a_break_that_the_last_run_confirmed_gets_two_retries() {
    let project = Project::cargo(
        r#"#[test] fn t() {
            assert!(!switch("new"), "the total is wrong");
            assert!(attempt("t") > 1 && !switch("old"), "the reply was late");
        }"#,
    );
    project.flaky(&["run"]).exits(0);
    let attempts = || entry(&project.json(&["run"], 1), "t")["attempts"].as_array().unwrap().len();
    project.switch("old", true);
    // The first, one in place, and then ten alone, or two.
    assert_eq!([attempts(), attempts()], [12, 4]);
    project.switch("new", true);
    assert!(attempts() > 7);
}

#[test]
fn no_tests_and_no_run_mean_what_they_do_to_the_runner() {
    let project = Project::cargo(WOBBLY);
    for runner in ["--runner=nextest", "--runner=libtest"] {
        project.flaky(&["run", runner, "--no-run"]).exits(0);
        project.flaky(&["run", runner, "absent"]).exits(1).says("no test ran");
        project.flaky(&["run", runner, "--no-tests=pass", "absent"]).exits(0);
        project.flaky(&["run", runner, "--no-tests", "warn", "ignored"]).exits(0).says("warning");
    }
    assert_eq!((project.attempts("sound"), &project.json(&["status"], 0)["runs"]), (0, &json!(0)));
    project.write("src/lib.rs", "not rust");
    project.flaky(&["run", "--no-run"]).exits(3);
}

#[test]
fn a_counterexample_blocks_under_no_capture_too() {
    let project = Project::cargo(
        r#"#[test] fn a() {} #[test] fn holds() { assert!(attempt("n") > 1, "[quickcheck] TEST FAILED") }"#,
    );
    let run = project.flaky(&["run", "--json", "--no-capture"]).exits(1).says("panicked at").json();
    assert_eq!(entry(&run, "holds")["message"], "[quickcheck] TEST FAILED");
}

#[test]
fn a_new_snapshot_is_a_change_whatever_it_looks_like() {
    for file in ["a.json", "b.log"] {
        let project = Project::cargo(&format!(
            r#"#[test] fn t() {{
                let known = std::fs::create_dir("snapshots").is_err();
                std::fs::write("snapshots/{file}", "{{\"schema\":1}}").unwrap();
                assert!(known);
            }}"#
        ));
        project.flaky(&["run"]).exits(1).says("changed between the attempts");
    }
}

#[test]
fn a_doctest_cannot_pass_itself_off_as_cargo() {
    let project = Project::cargo(
        "/// ```\n/// panic!(\"\\nerror: no library targets found\");\n/// ```\npub fn f() {}\n#[test] fn t() {}",
    );
    assert_eq!(project.json(&["run", "--doc"], 1)["counts"]["failed"], 1);
}

#[test]
fn a_secret_among_cargo_s_settings_stays_out_of_suggested_commands() {
    let project = Project::cargo(WOBBLY);
    let mut run = project.flaky_command(&["run", "--config", "env.API_TOKEN='hunter2-hunter2'"]);
    let said = Ran::from(run.env("API_TOKEN", "hunter2-hunter2")).exits(0).stdout;
    assert!(said.contains("API_TOKEN") && !said.contains("hunter2"), "{said}");
}
