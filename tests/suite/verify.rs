//! `verify`: what it accepts as a fix, and what it does not.

use serde_json::Value;

use crate::support::{Project, Ran, entry};

/// It ends as soon as it can tell, so a budget that suits any machine costs nothing.
fn verify(project: &Project, args: &[&str]) -> Ran {
    project.flaky(&[&["--json", "verify", "--time", "20m"], args].concat())
}

fn fixes(version: &str) -> Project {
    let project = Project::fixture("fixes");
    change(&project, version);
    project
}

fn change(project: &Project, version: &str) {
    project.write("src/lib.rs", project.read(format!("src/{version}.rs")));
}

#[track_caller]
fn check<'a>(document: &'a Value, stage: &str) -> &'a Value {
    let mut checks = document["checks"].as_array().unwrap().iter();
    checks.find(|check| check["stage"] == stage).unwrap_or_else(|| panic!("{document:#}"))
}

#[test]
fn a_fix_releases_the_test_but_not_from_a_pin() {
    let project = Project::cargo(r#"#[test] fn adds() { assert!(attempt("adds") % 7 != 1); }"#);
    project.flaky(&["run"]).exits(0);
    assert_eq!(verify(&project, &["adds"]).exits(1).json()["result"], "failing");
    assert_eq!(entry(&project.json(&["status"], 0), "adds")["state"], "flaky");

    project.source("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2); }");
    let unrecorded = verify(&project, &["adds", "--no-record"]).exits(0).says("not released");
    assert_eq!(unrecorded.json()["released"], false);

    project.flaky(&["pin", "adds"]).exits(0);
    let document = verify(&project, &["adds"]).exits(0).says("a pin still holds it").json();
    assert_eq!(document["result"], "fixed");
    assert_eq!(document["released"], true);
    project.flaky(&["unpin", "adds"]).exits(0);
    assert_eq!(project.json(&["status"], 0)["tests"], serde_json::json!([]));
}

#[test]
fn a_rarer_flake_takes_more_plain_runs() {
    let project = Project::cargo(r#"#[test] fn adds() { assert!(attempt("adds") % 121 != 1); }"#);
    project.flaky(&["repeat", "adds", "--runs", "120"]).exits(1);
    project.source("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2); }");
    let document = verify(&project, &["adds"]).exits(0).says("failed 1 of 120 runs").json();
    assert_eq!(check(&document, "plain")["needed"], 358);
    assert!(document["ruled_out_rate"].as_f64().unwrap() <= 1.0 / 120.0, "{document:#}");
}

#[test]
fn a_failure_that_only_a_fresh_checkout_has_is_not_fixed_by_no_edit_nor_by_any() {
    let source =
        r#"#[test] fn opens() { std::fs::create_dir("target/db").expect_err("no table"); }"#;
    let project = Project::cargo(source);
    project.flaky(&["repeat", "--runs=2"]).exits(1);
    let verify = || verify(&project, &["opens"]).exits(1);
    assert_eq!(verify().says("this very code").json()["result"], "inconclusive");

    project.source("src/lib.rs", &format!("{source} // Fixed."));
    let document = verify().says("never shown").json();
    assert_eq!(check(&document, "base")["failures"], 1);
    assert_eq!(entry(&project.json(&["status"], 0), "opens")["state"], "flaky");
}

#[test]
fn too_little_time_is_inconclusive() {
    let project = Project::cargo("#[test] fn adds() { assert_eq!(1 + 1, 2); }");
    for time in ["1ms", "200ms"] {
        let ran = project.flaky(&["--json", "verify", "adds", "--time", time]).exits(1);
        assert_eq!(ran.json()["result"], "inconclusive");
    }
    project.flaky(&["verify", "adds", "--time", "1ms"]).says("too small to tell");
}

#[test]
fn a_test_that_does_not_run_is_not_fixed() {
    let project = Project::cargo(r#"#[test] fn adds() { assert!(attempt("adds") > 1); }"#);
    project.flaky(&["run"]).exits(0);
    for (source, why) in [
        ("#[test] #[ignore] fn adds() {}", "it is ignored"),
        ("#[test] fn adds_twice() {}", "deleted or renamed"),
    ] {
        project.source("src/lib.rs", source);
        assert_eq!(verify(&project, &["adds"]).exits(1).says(why).json()["result"], "inconclusive");
    }
    assert_eq!(entry(&project.json(&["status"], 0), "adds")["state"], "flaky");
    verify(&project, &["subtracts"]).exits(2).says("no test matches");
}

#[test]
fn a_saved_order_is_rerun_and_never_passed_over() {
    let project = fixes("lib");
    project.flaky(&["stress", "prices", "--lever", "company", "--time", "20m"]).exits(1);
    let document = verify(&project, &["prices"]).exits(1).json();
    assert_eq!(check(&document, "saved")["failures"], 1);

    let alone = verify(&project, &["prices", "--with", "none()"]).exits(1).says("outside --with");
    assert_eq!(alone.json()["result"], "inconclusive");

    change(&project, "fixed");
    let document = verify(&project, &["prices", "--with", "test(currency)"]).exits(0).json();
    assert_eq!(check(&document, "saved")["passes"], 10);
    assert_eq!(check(&document, "company")["passes"], 20);
}

#[test]
fn a_test_that_never_failed_is_not_fixed_and_no_test_outside_with_runs() {
    let project = Project::cargo(
        r#"#[test] fn adds() { assert_eq!(1 + 1, 2); }
        #[test] fn friend() { attempt("friend"); }
        #[test] fn stranger() { attempt("stranger"); }"#,
    );
    let ran = verify(&project, &["adds", "--with", "test(friend)"]).exits(1).says("never shown");
    assert_eq!(ran.json()["result"], "inconclusive");
    assert!(project.attempts("friend") > 0);
    assert_eq!(project.attempts("stranger"), 0);
}

#[cfg(target_os = "linux")]
mod with_the_library {
    use super::*;

    #[test]
    fn unfixed_tests_are_failing_without_any_history() {
        let project = fixes("lib");
        for test in ["saves", "answers", "lists", "stamps", "prices", "themes"] {
            let document = verify(&project, &[test, "--no-record"]).exits(1).json();
            assert_eq!(document["result"], "failing", "{document:#}");
        }
    }

    #[test]
    fn a_longer_sleep_is_a_wider_margin() {
        let project = fixes("wider");
        for test in ["flushes", "uploads"] {
            let document = verify(&project, &[test]).exits(1).says("wider margin").json();
            assert_eq!(document["result"], "failing");
            assert!(document["margin"]["pause_ms"].as_u64().unwrap() > 1_500, "{document:#}");
        }
    }

    #[test]
    fn a_sleep_for_work_that_makes_no_system_call_is_a_wider_margin() {
        // The worker is up before it gets its job, and never waits.
        let project = Project::cargo(
            r#"use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
            static STEP: AtomicU8 = AtomicU8::new(0);
            #[test] fn adds() {
                std::thread::spawn(|| {
                    STEP.store(1, SeqCst);
                    while STEP.load(SeqCst) == 1 {}
                    STEP.store(3, SeqCst);
                });
                while STEP.compare_exchange(1, 2, SeqCst, SeqCst).is_err() {}
                std::thread::sleep(std::time::Duration::from_millis(1_500));
                assert_eq!(STEP.load(SeqCst), 3);
            }"#,
        );
        verify(&project, &["adds"]).exits(1).says("wider margin").says("line:");
    }

    #[test]
    fn a_long_sleep_for_another_process_is_not_accepted() {
        let project = Project::cargo(
            r#"#[test] fn adds() {
                let mut child = std::process::Command::new("true").spawn().unwrap();
                std::thread::sleep(std::time::Duration::from_millis(300));
                assert!(child.wait().is_ok());
            }"#,
        );
        let ran = project.flaky(&["verify", "adds", "--time", "1ms"]);
        ran.exits(1).says("starts another process");
    }

    #[test]
    fn a_worker_that_sleeps_so_as_to_come_second_is_a_wider_margin() {
        // The job is handed over with no call that wakes a thread.
        let project = Project::cargo(
            r#"use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
            use std::thread::{sleep, spawn, yield_now};
            static STEP: AtomicU8 = AtomicU8::new(0);
            #[test] fn adds() {
                let worker = spawn(|| {
                    while STEP.load(SeqCst) == 0 { yield_now() }
                    sleep(std::time::Duration::from_millis(1_500));
                    STEP.store(2, SeqCst);
                });
                STEP.store(1, SeqCst);
                let notes: Vec<_> = (0..50).map(|n| n.to_string()).collect();
                assert_eq!(STEP.load(SeqCst), 1, "{notes:?}");
                worker.join().unwrap();
            }"#,
        );
        verify(&project, &["adds"]).exits(1).says("wider margin");
    }

    #[test]
    fn polling_in_place_of_a_sleep_is_a_fix() {
        let project = fixes("lib");
        verify(&project, &["uploads"]).exits(1);
        change(&project, "fixed");
        let document = verify(&project, &["uploads", "--with", "none()"]).exits(0).json();
        assert_eq!(check(&document, "margin")["failures"], 0);
    }

    #[test]
    fn a_test_group_that_parts_two_neighbours_is_a_fix() {
        let project = fixes("lib");
        let args = ["themes", "--with", "test(other_theme)"];
        verify(&project, &args).exits(1);
        project.write(
            ".config/nextest.toml",
            "test-groups.theme.max-threads = 1\n\
            [[profile.default.overrides]]\nfilter = 'test(theme)'\ntest-group = 'theme'\n",
        );
        verify(&project, &args).exits(0).says("now part them");
    }
}

#[test]
fn a_build_without_the_flags_under_which_it_failed_proves_nothing() {
    let source =
        r#"#[test] fn adds() { assert!(!cfg!(feature = "fast") || attempt("n") % 3 != 1) }"#;
    for finder in ["run", "stress"] {
        let project = Project::cargo(source);
        project.write("Cargo.toml", project.read("Cargo.toml") + "[features]\nfast = []\n");
        project.commit();
        project.flaky(&[finder, "adds", "-F", "fast"]).says("--features fast");
        let document = verify(&project, &["adds"]).exits(1).says("--features=fast").json();
        assert_eq!(document["result"], "inconclusive");
        project.flaky(&["fix", "adds"]).says("verify '--features=fast'");

        project.source("src/lib.rs", "#[test] fn adds() {}");
        verify(&project, &["adds", "--all-features"]).exits(0);
    }
}

#[test]
fn a_slow_failure_under_a_lever_is_not_passed_over() {
    // One provoked run fails, late enough to look starved. The file keeps copies apart.
    let project = Project::cargo(
        r#"#[test] fn adds() {
            std::fs::write(state("fixed"), "").unwrap();
            if std::env::var_os("LD_PRELOAD").is_some() && attempt("traced") == 8 {
                std::thread::sleep(std::time::Duration::from_secs(4));
                panic!("timed out");
            }
        }"#,
    );
    assert_ne!(verify(&project, &["adds"]).exits(1).json()["result"], "fixed");
}
