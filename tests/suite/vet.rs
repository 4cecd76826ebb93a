//! Vetting the tests that a change may have made flaky.

use serde_json::json;

use crate::support::{Project, Ran, entry};

const SOUND: &str = "#[test] fn sound() { attempt(\"sound\"); }";
/// Its first attempt passes, so only repeats can tell.
const FRESH: &str = "#[test] fn fresh() { assert!(attempt(\"fresh\") % 7 != 0) }";

/// Ample, so that the number of runs ends each vetting, and not the clock.
const VET: [&str; 3] = ["run", "--vet", "--vet-time=10m"];

fn with_history(source: &str, runs: u32) -> Project {
    let project = Project::cargo(source);
    (0..runs).for_each(|_| drop(project.flaky(&["run"]).exits(0)));
    project
}

#[test]
fn a_pull_request_that_brings_a_flaky_test_is_blocked_and_records_nothing() {
    let project = with_history(SOUND, 1);
    project.source("tests/new.rs", FRESH);
    let in_pull_request = |args: &[&str]| {
        let variables = [
            ("GITLAB_CI", "true"),
            ("CI_PIPELINE_SOURCE", "merge_request_event"),
            ("CI_MERGE_REQUEST_IID", "7"),
        ];
        Ran::from(project.flaky_command(args).envs(variables))
    };
    in_pull_request(&["run", "--no-vet"]).exits(0);
    let run = in_pull_request(&["run", "--json", "--vet-time=10m"])
        .exits(1)
        .says("it is new in this change")
        .json();
    assert_eq!(
        (&entry(&run, "fresh")["verdict"], &entry(&run, "fresh")["attempts"]),
        (&json!("flaky"), &json!(["pass", "fail"]))
    );
    assert_eq!((project.attempts("sound"), &project.json(&["status"], 0)["runs"]), (3, &json!(1)));
}

#[test]
fn an_empty_or_filtered_history_does_not_make_every_test_new() {
    let project = Project::cargo(&format!("{SOUND} {FRESH}"));
    project.flaky(&[&VET[..], &["sound"]].concat()).exits(0).never_says("Vetting");
    project.source("tests/more.rs", "");
    project.flaky(&VET).exits(0).never_says("Vetting");
}

#[test]
fn a_new_test_that_only_provocation_or_a_shared_process_would_break_passes() {
    let project = with_history(SOUND, 1);
    let own_process = "{ assert!(!TAKEN.swap(true, std::sync::atomic::Ordering::SeqCst)) }";
    project.source(
        "tests/new.rs",
        &format!(
            "static TAKEN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);\n\
             #[test] fn one() {own_process} #[test] fn two() {own_process}"
        ),
    );
    project.flaky(&VET).exits(0).says("Vetted 2 of 2");
}

#[test]
fn a_new_test_that_fails_only_in_company_is_blocked() {
    let project = with_history(SOUND, 1);
    project.source(
        "tests/new.rs",
        "static DIRTY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);\n\
         #[test] fn a() { DIRTY.store(attempt(\"a\") == 5, std::sync::atomic::Ordering::SeqCst) }\n\
         #[test] fn b() { assert!(!DIRTY.load(std::sync::atomic::Ordering::SeqCst)) }",
    );
    let run =
        project.json(&[&VET[..], &["--runner=libtest", "--", "--test-threads=1"]].concat(), 1);
    assert_eq!(entry(&run, "b")["blocking"], true);
}

#[test]
fn an_old_test_blocks_only_if_it_now_flakes_far_above_its_record() {
    let failing =
        |when: &str| format!("#[test] fn old() {{ let n = attempt(\"old\"); assert!(!({when})) }}");
    // Ten runs, of which the third is flaky, make eleven attempts.
    let project = with_history(&failing("n == 3"), 10);
    project.source("src/lib.rs", &failing("n == 12"));
    project.flaky(&[&VET[..], &["--no-record"]].concat()).exits(0).says("Vetted 1 of 1");

    let next = project.attempts("old") + 1;
    project.source("src/lib.rs", &failing(&format!("(n - {next}) % 4 != 1")));
    project.flaky(&VET).exits(1).says("and 1 of 10 runs before it");
}

#[test]
fn running_again_does_not_get_a_blocked_change_through() {
    let project = with_history(SOUND, 1);
    project.source("tests/new.rs", FRESH);
    project.flaky(&VET).exits(1);
    project.flaky(&VET).exits(1).says("it is new in this change");
}

#[test]
fn a_test_that_flakes_in_most_runs_anyway_is_not_repeated() {
    let source = r#"#[test] fn t() { assert!(attempt("t") % 2 == 0) }"#;
    let project = Project::cargo(source);
    project.flaky(&["run"]).exits(0);
    project.source("src/lib.rs", &format!("{source} // edited"));
    project.flaky(&["run", "--vet"]).exits(0).never_says("Vetting");
}
