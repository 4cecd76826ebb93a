//! New tests, and tests that only look new.

use serde_json::json;

use super::{RUN, SOUND, change, failing, in_pull_request, with_history};
use crate::support::{Project, entry};

/// Its first attempt passes, so only repeats can tell.
const FRESH: &str = "#[test] fn fresh() { assert!(in_run(\"fresh\") % 7 != 0) }";

#[test]
fn a_pull_request_that_brings_a_flaky_test_is_blocked_with_or_without_history() {
    let project = with_history(SOUND, 1);
    project.source("tests/new.rs", FRESH);
    project.commit();
    in_pull_request(&project, &["--no-vet"]).exits(0);
    for history in ["--env=", "--env=empty"] {
        let run = in_pull_request(&project, &[history]).exits(1).says("it is new in this change");
        let run = run.never_says("Building").json();
        assert_eq!(
            (&entry(&run, "fresh")["verdict"], &entry(&run, "fresh")["attempts"]),
            (&json!("flaky"), &json!(["pass", "fail"]))
        );
    }
    assert_eq!(project.json(&["status"], 0)["runs"], 1);
}

#[test]
fn a_new_test_that_flakes_blocks_on_any_branch_unless_it_is_pinned() {
    let project = Project::cargo(SOUND);
    change(&project, &format!("{SOUND} {}", failing("false")));
    project.flaky(&RUN).exits(1).says("it is new in this change");
    project.flaky(&["pin", "t"]).exits(0);
    project.flaky(&RUN).exits(0);
}

#[test]
fn running_again_does_not_get_a_blocked_change_through() {
    let project = with_history(SOUND, 1);
    project.source("tests/new.rs", FRESH);
    project.flaky(&[&RUN[..], &["--vet"]].concat()).exits(1);
    project.flaky(&RUN).exits(1).says("it is new in this change");
}

#[test]
fn a_filtered_history_does_not_make_the_other_tests_new() {
    let project = Project::cargo(&format!("{SOUND} {FRESH}"));
    project.flaky(&["run", "sound"]).exits(0);
    project.source("tests/more.rs", "");
    project.commit();
    in_pull_request(&project, &[]).exits(0).never_says("whether this change is to blame");
}

#[test]
fn a_new_test_that_a_macro_makes_is_looked_for_at_the_base() {
    let tests = |names: &str| {
        format!(
            "macro_rules! cases {{ ($($name:ident)*) => {{ $(#[test] fn $name() {{
                assert!(stringify!($name) == \"old\" || in_run(\"n\") != 3)
            }})* }} }} cases! {{ {names} }}"
        )
    };
    let project = with_history(&tests("old"), 1);
    change(&project, &tests("old new"));
    in_pull_request(&project, &[]).exits(1).says("it is new in this change");
}

#[test]
fn a_new_test_that_merely_cannot_run_twice_or_share_a_process_passes() {
    let project = with_history(SOUND, 1);
    let own_process = "{ assert!(!TAKEN.swap(true, std::sync::atomic::Ordering::SeqCst)) }";
    project.source(
        "tests/new.rs",
        &format!(
            "static TAKEN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
             #[test] fn one() {own_process} #[test] fn two() {own_process}
             #[test] fn registers() {{ assert!(attempt(\"user\") == 1, \"duplicate user\") }}"
        ),
    );
    project.commit();
    let mut run = project.flaky_command(&["run", "--json", "--vet", "--vet-time=2s"]);
    assert_eq!(crate::support::Ran::from(&mut run).exits(0).json()["counts"]["passed"], 4);
    assert!(project.attempts("user") > 1);
}

#[test]
fn a_new_test_that_fails_only_in_company_is_blocked() {
    let project = with_history(SOUND, 1);
    project.source(
        "tests/new.rs",
        "static DIRTY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
         #[test] fn a() { DIRTY.store(attempt(\"a\") % 3 == 0, std::sync::atomic::Ordering::SeqCst) }
         #[test] fn b() { assert!(!DIRTY.load(std::sync::atomic::Ordering::SeqCst)) }",
    );
    project.commit();
    let run = in_pull_request(&project, &["--runner=libtest", "--", "--test-threads=1"]).exits(1);
    assert_eq!(entry(&run.json(), "b")["blocking"], true);
}

#[test]
fn a_flaky_test_that_is_renamed_or_moved_is_not_new() {
    let flaky = failing("n % 4 == 1");
    for history in ["--env=", "--env=empty"] {
        let project = with_history(&flaky, 1);
        change(
            &project,
            &format!("mod moved {{ use super::*; {} }}", flaky.replace("fn t", "fn renamed")),
        );
        in_pull_request(&project, &[history]).exits(0).never_says("it is new");
    }
}

#[test]
fn a_flaky_test_that_a_pull_request_edits_is_vetted_although_it_passed() {
    let project = with_history("#[test] fn t() { assert!(attempt(\"t\") > 1) }", 1);
    change(&project, "#[test] fn t() { assert!(in_run(\"t\") % 2 == 1) }");
    in_pull_request(&project, &[]).exits(1).says("this change made it fail");
}

#[test]
fn a_new_test_that_only_trips_over_its_own_temporary_files_passes() {
    let project = with_history(SOUND, 1);
    let body =
        r#"std::fs::create_dir(std::env::temp_dir().join((in_run("t") / 5).to_string())).unwrap()"#;
    change(&project, &format!("{SOUND} #[test] fn t() {{ {body} }}"));
    in_pull_request(&project, &["--runner=libtest"]).exits(0);
}
