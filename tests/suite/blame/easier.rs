//! Passes that prove nothing, since the retry had it easier than the first attempt.

use super::{RUN, SOUND, change, with_history};
use crate::support::{Project, Ran, entry};

#[test]
fn a_memory_fault_blocks_although_a_retry_would_pass() {
    let project = Project::cargo(
        r#"#[test] fn t() { if in_run("t") == 1 { unsafe { std::ptr::write_volatile(8 as *mut u8, 1) } } }"#,
    );
    for runner in ["--runner=nextest", "--runner=libtest"] {
        project.flaky(&["run", runner]).exits(1).says("memory fault");
    }
    project.flaky(&["pin", "t"]).exits(0);
    project.flaky(&["run"]).exits(0);
}

#[test]
fn two_tests_that_always_collide_block_under_nextest() {
    // Each marks itself as running. In company, each waits until both have, and the second fails.
    let project = Project::cargo(
        r#"fn serve(me: &str, other: &str) {
            if std::env::var("NEXTEST_TEST_THREADS").unwrap() == "1" { return }
            let run = std::env::var("NEXTEST_RUN_ID").unwrap();
            let is_first = attempt(&run) == 1;
            attempt(&format!("{run}{me}"));
            while !switch(&format!("{run}{other}")) { std::thread::yield_now() }
            assert!(is_first, "address in use");
        }
        #[test] fn a() { serve("a", "b") }
        #[test] fn b() { serve("b", "a") }"#,
    );
    let run = project.flaky(&[&RUN[..], &["-j2"]].concat()).exits(1);
    assert_eq!(run.says("it passes alone, but not beside").json()["counts"]["failed"], 1);
}

#[test]
fn an_order_break_of_a_quarantined_test_blocks() {
    let source = |polluter: &str| {
        format!(
            r#"static DIRTY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
            #[test] fn a() {{ DIRTY.store({polluter}, std::sync::atomic::Ordering::SeqCst) }}
            #[test] fn b() {{ assert!(attempt("b") > 1 && !DIRTY.load(std::sync::atomic::Ordering::SeqCst)) }}"#
        )
    };
    let project = Project::cargo(&source("false"));
    let run = [&RUN[..], &["--runner=libtest", "--", "--test-threads=1"]].concat();
    project.flaky(&run).exits(0);
    assert_eq!(entry(&project.json(&["status"], 0), "b")["quarantine"], "retry");
    change(&project, &source("true"));
    project.flaky(&run).exits(1).says("it passes alone, but not beside");
}

/// Fails unless the file is there, and then makes it.
fn needs(path: &str) -> String {
    format!(
        r#"#[test] fn t() {{
            let path = std::path::PathBuf::from({path});
            let was_there = path.exists();
            std::fs::write(path, "schema").unwrap();
            assert!(was_there, "no such table");
        }}"#
    )
}

#[test]
fn a_test_that_passes_only_on_what_it_left_behind_blocks_and_the_file_stays() {
    for (path, file) in [
        (r#""target/app.db""#, "project/target/app.db"),
        (r#"concat!(env!("CARGO_MANIFEST_DIR"), "/app.db")"#, "project/app.db"),
        (r#"concat!(env!("CARGO_TARGET_TMPDIR"), "/app.db")"#, "project/target/tmp/app.db"),
        (r#"std::env::temp_dir().join("app.db")"#, "tmp/app.db"),
    ] {
        let project = Project::cargo(SOUND);
        project.source("tests/db.rs", &needs(path));
        project.write("../tmp/older", "");
        let mut run = project.flaky_command(&[&RUN[..], &["--no-vet"]].concat());
        let run = Ran::from(run.env("TMPDIR", project.outside("tmp")));
        run.exits(1).says("passes only on what the failed run left behind").says("app.db");
        assert_eq!(project.read(format!("../{file}")), "schema");
        assert_eq!(
            project.outside("tmp").read_dir().unwrap().count(),
            1 + usize::from(file.starts_with("tmp"))
        );
    }
}

#[test]
fn a_test_that_passes_only_on_what_a_later_one_left_behind_blocks() {
    let project = Project::cargo(
        r#"#[test] fn a() { assert!(std::path::Path::new("target/app.db").exists(), "no such table") }
        #[test] fn b() { std::fs::write("target/app.db", "").unwrap() }"#,
    );
    let run = [&RUN[..], &["--runner=libtest", "--", "--test-threads=1"]].concat();
    project.flaky(&run).exits(1).says("left behind");
}

#[test]
fn a_flake_that_leaves_files_and_needs_older_ones_is_green() {
    let project = with_history(SOUND, 1);
    project.write("target/settings", "from a step before the tests");
    project.source(
        "src/lib.rs",
        r#"#[test] fn sound() {
            std::fs::write("target/scratch", "").unwrap();
            assert!(std::path::Path::new("target/settings").exists() && attempt("t") > 1);
        }"#,
    );
    project.flaky(&RUN).exits(0).says("without what this run left behind");
}
