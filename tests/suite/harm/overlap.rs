//! Tests and their copies overlap only where that is safe, and none is ended with a file half done.

use std::process::Command;

use crate::support::{Project, Ran, entry};

/// `swap` is correct as long as only one call runs at a time, and runs to its end.
const SWAP: &str = r#"
fn swap(millis: u64) {
    let old = std::fs::read("app.conf").unwrap();
    std::fs::write("app.conf", "test").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(millis));
    std::fs::write("app.conf", old).unwrap();
}
"#;

fn project(tests: &str) -> Project {
    let project = Project::cargo(&format!("{tests}{SWAP}"));
    project.write("app.conf", "mine");
    project
}

/// Where the preloaded library works at all, a static binary is how to do without it.
fn unwatched(project: &Project, args: &[&str]) -> Command {
    let mut command = project.flaky_command(args);
    if cfg!(target_os = "linux") {
        command.env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    }
    command
}

#[test]
fn copies_that_cannot_be_watched_never_overlap() {
    let project = project(r#"#[test] fn swaps() { swap(20) }"#);
    for command in ["repeat", "stress"] {
        let mut command = unwatched(&project, &[command, "swaps", "--runs=12", "--json"]);
        let document = Ran::from(&mut command).exits(0).json();
        assert!(entry(&document, "swaps")["serial"].as_str().unwrap().contains("cannot see"));
        assert_eq!(project.read("app.conf"), "mine");
    }
}

#[cfg(unix)]
#[test]
fn nor_do_those_that_start_a_program_which_cannot_be_watched() {
    let project = project(
        r#"#[test] fn swaps() {
            let script = "old=$(cat app.conf); printf test > app.conf; sleep 0.02; printf %s $old > app.conf";
            let path = std::env::var("PATH").unwrap();
            std::process::Command::new("sh").args(["-c", script]).env_clear().env("PATH", path).status().unwrap();
        }"#,
    );
    project.flaky(&["repeat", "--runs=12"]).exits(0).says("cannot see");
    assert_eq!(project.read("app.conf"), "mine");
}

#[cfg(target_os = "linux")]
#[test]
fn a_first_run_that_fails_early_clears_no_test() {
    let project = project(
        r#"#[test] fn swaps() { assert!(switch("warm") || std::fs::write(state("warm"), "").is_err()); swap(20) }"#,
    );
    project.flaky(&["repeat", "--runs=12"]).exits(1).says("app.conf").says("11 of 12");
    assert_eq!(project.read("app.conf"), "mine");
}

#[test]
fn the_end_of_the_time_leaves_no_file_half_swapped() {
    // The later runs take far longer than the first ones gave reason to expect.
    let project =
        project(r#"#[test] fn swaps() { swap(if attempt("n") > 2 { 4_000 } else { 0 }) }"#);
    let args = ["repeat", "--time=1s", "--timeout=10m"];
    for mut command in [project.flaky_command(&args), unwatched(&project, &args)] {
        Ran::from(&mut command).exits(0);
        assert_eq!(project.read("app.conf"), "mine");
        project.switch("n", false);
    }
}

#[test]
fn tests_overlap_under_libtest_only_if_its_threads_allow() {
    let project = Project::cargo(
        r#"fn alone() {
            static BUSY: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _only = BUSY.try_lock().expect("they overlap");
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
        #[test] fn first() { alone() }
        #[test] fn second() { alone() }"#,
    );
    let stress = ["stress", "first", "--runner=libtest", "--lever=company"];
    let document = project.json(&[&stress[..], &["--time=10m"]].concat(), 1);
    let seed = entry(&document, "first")["seed"].as_str().unwrap();

    project.write(".cargo/config.toml", "[env]\nRUST_TEST_THREADS = '1'\n");
    project.flaky(&[&stress[..], &["--runs=12"]].concat()).exits(0);
    project.flaky(&["stress", "first", "--runner=libtest", "--seed", seed]).exits(0);
}
