//! `repeat`: counting, the terms that tests run on, and any command.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry, is_running, signal, wait_until};

fn counts(document: &Value, name: &str) -> Value {
    let test = entry(document, name);
    json!([test["verdict"], test["passes"], test["failures"]])
}

const THREE_KINDS: &str = r#"
#[test] fn steady() {}
#[test] fn broken() { panic!("always") }
#[test] fn wobbly() { let n = attempt("wobbly"); println!("attempt {n}"); assert!(n % 4 != 0, "unlucky"); }
"#;

#[test]
fn every_run_is_counted_and_flaky_tests_come_first() {
    let project = Project::cargo(THREE_KINDS);
    for runner in ["nextest", "libtest"] {
        let document = project.json(&["repeat", "--runs=12", "--runner", runner], 1);
        assert_eq!(counts(&document, "wobbly"), json!(["flaky", 9, 3]));
        assert_eq!(counts(&document, "broken"), json!(["failed", 0, 12]));
        assert_eq!(counts(&document, "steady"), json!(["passed", 12, 0]));
        assert_eq!(document["tests"][0]["name"], "wobbly");
        assert!(
            document["tests"][0]["lever"].is_null() && document["tests"][0]["replay"].is_null()
        );
    }
    assert_eq!(project.attempts("wobbly"), 24);
    project
        .flaky(&["repeat", "wob", "--runs=8"])
        .exits(1)
        .says("■■■□■■■□")
        .says("6 of 8 runs (75%)")
        .says("attempt 28");
    project.flaky(&["repeat", "steady", "--runs=2"]).exits(0);
    project.flaky(&["repeat", "absent"]).exits(2).says("no test matches");
    project.flaky(&["repeat", "-E", "none()"]).exits(2).says("no test is selected");
}

#[test]
fn the_runs_prove_flakiness_and_weigh_as_one() {
    let project = Project::cargo(THREE_KINDS);
    project.flaky(&["repeat", "--runs=20"]).exits(1);
    let status = project.json(&["status"], 0);
    let wobbly = entry(&status, "wobbly");
    assert_eq!(
        json!([wobbly["state"], wobbly["quarantine"], wobbly["runs"]]),
        json!(["flaky", "retry", 1])
    );
    assert!(
        status["tests"]
            .as_array()
            .unwrap()
            .iter()
            .all(|test| test["name"] != "broken" || test["quarantine"].is_null())
    );
}

#[test]
fn a_counterexample_is_a_failure_and_earns_no_quarantine() {
    let project = Project::cargo(
        r#"#[test] fn property() { assert!(attempt("n") != 2, "minimal failing input: n = 0"); }"#,
    );
    assert_eq!(
        counts(&project.json(&["repeat", "--runs=4"], 1), "property"),
        json!(["failed", 3, 1])
    );
    project.flaky(&["status", "--json"]).exits(0).never_says("\"retry\"");
}

#[test]
fn runs_across_an_edit_earn_no_quarantine() {
    let project = Project::cargo(
        r#"#[test] fn blesses() {
            let had = std::fs::exists("expected.txt").unwrap();
            std::fs::write("expected.txt", "new").unwrap();
            assert!(had);
        }"#,
    );
    project.flaky(&["repeat", "--runs=3"]).exits(1).says("changed between the runs");
    project.flaky(&["status", "--json"]).exits(0).never_says("\"retry\"");
}

/// The first is seen to use a fixed path. The second takes its lock in a way that leaves no trace.
#[test]
fn a_test_that_clashes_with_its_own_copy_is_not_flaky() {
    let project = Project::cargo(
        r#"
        fn hold() { std::thread::sleep(std::time::Duration::from_millis(20)); }
        #[test] fn seen() {
            std::fs::File::create_new(state("lock")).unwrap();
            hold();
            std::fs::remove_file(state("lock")).unwrap();
        }
        #[test] fn unseen() {
            let shell = |script| std::process::Command::new("sh").env_remove("LD_PRELOAD").args(["-c", script]).status();
            assert!(shell("mkdir \"$STATE_DIR/held\"").unwrap().success(), "taken");
            hold();
            shell("rmdir \"$STATE_DIR/held\"").unwrap();
        }"#,
    );
    let document = project.json(&["repeat", "--runs=20"], 0);
    assert_eq!(counts(&document, "seen"), json!(["passed", 20, 0]));
    assert_eq!(counts(&document, "unseen"), json!(["passed", 20, 0]));
    assert!(entry(&document, "seen")["serial"].as_str().unwrap().ends_with("lock"));
    assert_eq!(project.json(&["status"], 0)["tests"], json!([]));
}

#[test]
fn a_test_gets_the_terms_that_nextest_gives_it() {
    let project = Project::cargo(
        r#"#[test] fn notes() {
            let mut seen: Vec<_> = std::env::vars().map(|(name, value)| format!("{name}={value}")).collect();
            seen.push(format!("folder={:?}", std::env::current_dir()));
            std::fs::write(state("seen"), seen.join("\n")).unwrap();
        }"#,
    );
    project.write("build.rs", r#"fn main() { println!("cargo::rustc-env=FROM_BUILD=1"); }"#);
    project.write(".cargo/config.toml", "[env]\nFROM_CARGO = \"2\"\n");
    project.write(
        ".config/nextest.toml",
        r#"experimental = ["setup-scripts", "wrapper-scripts"]
        test-groups.solo.max-threads = 1
        scripts.setup.seed.command = ["sh", "-c", "printf . >> $STATE_DIR/setups; echo FROM_SETUP=3 >> $NEXTEST_ENV"]
        scripts.setup.unused.command = "false"
        scripts.wrapper.env.command = "env FROM_WRAPPER=4"
        profile.default.overrides = [{ filter = "test(notes)", test-group = "solo" }]
        profile.default.scripts = [
            { filter = "test(notes)", setup = "seed", run-wrapper = "env" },
            { filter = "test(absent)", setup = "unused" },
        ]"#,
    );
    let seen = || std::fs::read_to_string(project.outside("state/seen")).unwrap();
    Ran::from(project.command("cargo-nextest").args(["nextest", "run"])).exits(0);
    let theirs = seen();
    project.flaky(&["repeat", "--runs=5"]).exits(0);
    let ours = seen();
    assert_eq!(project.attempts("setups"), 2);
    assert!(theirs.contains("FROM_WRAPPER=4") && theirs.contains("FROM_SETUP=3"));
    let varies = ["RUN_ID=", "NEXTEST_ATTEMPT_ID=", "VERSION=none", "NEXTEST_VERSION=", "_="];
    let missing = |line: &&str| {
        !ours.lines().any(|our| our == *line) && !varies.iter().any(|part| line.contains(part))
    };
    assert_eq!(theirs.lines().filter(missing).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_failing_setup_script_is_no_test_failure() {
    let project = Project::cargo("#[test] fn steady() {}");
    project.write(
        ".config/nextest.toml",
        "experimental = ['setup-scripts']\nscripts.setup.db.command = 'false'\n\
         profile.default.scripts = [{ filter = 'all()', setup = 'db' }]",
    );
    project.flaky(&["repeat"]).exits(3).says("the setup script `db`");
}

#[test]
fn a_hang_is_a_failure_and_its_children_are_ended() {
    let project = Project::cargo(
        r#"#[test] fn hangs() {
            let mut child = std::process::Command::new("sleep").arg("1000").spawn().unwrap();
            std::fs::write(state("child"), child.id().to_string()).unwrap();
            child.wait().unwrap();
        }"#,
    );
    project.write(
        ".config/nextest.toml",
        "profile.default.slow-timeout = { period = '500ms', terminate-after = 2 }",
    );
    // On a starved machine a run may be ended before it has started its child.
    let child = || std::fs::read_to_string(project.outside("state/child")).unwrap_or_default();
    wait_until("a run has started its child", || {
        project.flaky(&["repeat", "--runs=1"]).exits(1).says("it hung, and was ended after 1.0 s");
        !child().is_empty()
    });
    wait_until("the child has ended", || !is_running(&child()));
}

#[test]
fn the_first_interrupt_lets_the_run_finish_and_still_reports() {
    let project = Project::cargo(
        r#"#[test] fn waits() {
            if attempt("n") == 3 { while !switch("go") { std::thread::sleep(std::time::Duration::from_millis(5)); } }
        }"#,
    );
    let mut command =
        project.flaky_command(&["repeat", "--runs=1000000", "--timeout=10m", "--json"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the third run has begun", || project.attempts("n") == 3);
    signal("INT", child.id());
    project.switch("go", true);
    let document = Ran::from(child.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(counts(&document, "waits"), json!(["passed", project.attempts("n"), 0]));
}

/// Prints what a libtest binary would; its one argument names the second test.
const SCRIPT: &str = r#"printf . >> "$STATE_DIR/n"
echo "running 2 tests"; echo "test steady ... ok"
if [ $(( $(wc -c < "$STATE_DIR/n") % 3 )) = 0 ]; then
  printf 'test %s ... FAILED\n\nfailures:\n\nfailures:\n    %s\n\n' "$1" "$1"
  echo "test result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s"; exit 101
fi
printf 'test %s ... ok\n\n' "$1"
echo "test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s"
"#;

#[test]
fn any_command_is_repeated_without_a_shell() {
    let project = Project::empty();
    project.write("suite.sh", SCRIPT);
    let document =
        project.json(&["repeat", "--runs=6", "--command", "sh suite.sh 'costs $HOME'"], 1);
    assert_eq!(counts(&document, "costs $HOME"), json!(["flaky", 4, 2]));
    assert_eq!(counts(&document, "steady"), json!(["passed", 6, 0]));
    assert_eq!(entry(&project.json(&["status"], 0), "costs $HOME")["state"], "flaky");
}

#[test]
fn a_command_that_breaks_outside_its_tests_is_never_green() {
    let project = Project::empty();
    project.write("suite.sh", SCRIPT);
    let repeat = |line, more: &[&str]| {
        project.flaky(&[&["repeat", "--runs=1", "--command", line], more].concat())
    };
    repeat("sh -c 'sh suite.sh a; exit 9'", &[])
        .exits(1)
        .says("exit code 9, though no test failed");
    repeat("sleep 1000", &["--timeout=50ms"]).exits(1).says("hung");
    repeat("yes", &[]).exits(1).says("MB of output");
    repeat("true", &[]).exits(2).says("no test results");
    repeat("no-such-program", &[]).exits(3).says("cannot start");
    repeat("'unclosed", &[]).exits(2).says("check its quotes");
}

#[test]
fn a_run_that_is_no_longer_needed_may_still_remove_its_files() {
    let project = Project::cargo(
        r#"#[test] fn tidy() {
            let file = std::env::temp_dir().join("left-behind");
            std::fs::File::create_new(&file).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::fs::remove_file(file).unwrap();
        }"#,
    );
    let mut repeat = project.flaky_command(&["repeat", "tidy", "--time", "1s"]);
    crate::support::Ran::from(repeat.env("TMPDIR", project.outside("state"))).exits(0);
    assert!(!project.outside("state/left-behind").exists());
}
