//! Passes that prove nothing, since the retry had it easier than the first attempt.

use super::{RUN, SOUND, change, with_history};
use crate::support::{Project, entry};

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
        (r#"std::env::home_dir().unwrap().join(".app.db")"#, "home/.app.db"),
        (r#""app.db.log""#, "project/app.db.log"),
        (
            r#"std::env::current_exe().unwrap().with_file_name("app.db")"#,
            "project/target/debug/deps/app.db",
        ),
    ] {
        let project = Project::cargo(SOUND);
        project.source("tests/db.rs", &needs(path));
        project.write("../tmp/older", "");
        let run = project.flaky(&[&RUN[..], &["--no-vet"]].concat());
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
    for path in
        [r#"std::path::Path::new("target/app.db")"#, r#"std::env::temp_dir().join("app.db")"#]
    {
        let project = Project::cargo(&format!(
            r#"#[test] fn a() {{ assert!({path}.exists(), "no such table") }}
            #[test] fn b() {{ std::fs::write({path}, "").unwrap() }}"#
        ));
        let run = [&RUN[..], &["--runner=libtest", "--", "--test-threads=1"]].concat();
        project.flaky(&run).exits(1).says("left behind");
    }
}

#[test]
fn a_doctest_and_a_crate_with_a_dependency_outside_get_a_fresh_start_too() {
    let project = Project::cargo(
        r#"/// ```
        /// let was_there = std::path::Path::new("app.db").exists();
        /// std::fs::write("app.db", "").unwrap();
        /// assert!(was_there);
        /// ```
        pub struct Db;"#,
    );
    project.write("../dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2024'\n");
    project.write("../dep/src/lib.rs", "");
    let dependency = "[dependencies]\ndep = { path = '../dep' }\n";
    project.write("Cargo.toml", project.read("Cargo.toml") + dependency);
    project.flaky(&[&RUN[..], &["--doc", "--no-vet"]].concat()).exits(1).says("left behind");
}

#[test]
fn a_regression_that_shows_only_on_a_fresh_start_is_vetted_with_fresh_starts() {
    let out = r#"let out = std::env::temp_dir().join("out");"#;
    let mostly = r#"assert!(in_run("t") % 3 == 0, "race");"#;
    let make = "std::fs::create_dir(out).unwrap()";
    for body in [
        format!("{out} if out.exists() {{ return }} {make}; {mostly}"),
        format!("{out} assert!(!out.exists(), \"it is there\");\n{mostly} {make}"),
    ] {
        let project = with_history("#[test] fn t() {}", 1);
        change(&project, &format!("#[test] fn t() {{ {body} }}"));
        project.flaky(&RUN).exits(1).says("each repeat needs a fresh start");
    }
}

#[test]
fn a_collision_blocks_whichever_test_loses() {
    // In one process, `a` loses the first time, and `b` from then on.
    let project = Project::cargo(
        r#"fn loses(test: &str) -> bool {
            !std::env::args().any(|it| it == "--exact") && (in_run(test) == 1) == (test == "a")
        }
        #[test] fn a() { assert!(!loses("a"), "export: busy") }
        #[test] fn b() { assert!(!loses("b"), "import: locked") }"#,
    );
    let run = [&RUN[..], &["--runner=libtest", "--no-vet"]].concat();
    project.flaky(&run).exits(1).says("it passes alone, but not beside");
}

#[test]
fn a_doctest_that_fails_only_beside_the_others_blocks() {
    let project = Project::cargo(
        r#"/// ```
        /// let file = std::path::Path::new(&std::env::var("STATE_DIR").unwrap()).join("spoilt");
        /// std::fs::write(file, "").unwrap();
        /// ```
        pub struct A;
        /// ```
        /// let file = std::path::Path::new(&std::env::var("STATE_DIR").unwrap()).join("spoilt");
        /// assert!(std::fs::remove_file(file).is_err());
        /// ```
        pub struct B;"#,
    );
    let run = [&RUN[..], &["--doc", "--no-vet", "--test-threads=1"]].concat();
    project.flaky(&run).exits(1).says("it passes alone, but not beside");
}

#[test]
fn a_test_that_rewrites_another_member_s_source_blocks() {
    let project = Project::cargo(SOUND);
    let members = "[workspace]\nmembers = ['xtask', 'other']\n";
    project.write("Cargo.toml", project.read("Cargo.toml") + members);
    for name in ["xtask", "other"] {
        let manifest = format!("[package]\nname = '{name}'\nedition = '2024'\n");
        project.write(format!("{name}/Cargo.toml"), manifest);
    }
    project.write("other/src/lib.rs", "// stale");
    project.write(
        "xtask/src/lib.rs",
        r#"#[test] fn is_fresh() {
            let old = std::fs::read("../other/src/lib.rs").unwrap();
            std::fs::write("../other/src/lib.rs", "").unwrap();
            assert!(old.is_empty(), "updated; commit it");
        }"#,
    );
    project.commit();
    project.flaky(&["run", "-p", "xtask"]).exits(1).says("other/src/lib.rs changed between");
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
    // The second build must not write into the user's folder.
    project.write(".gitignore", "target\ngenerated\n");
    project.write(
        "build.rs",
        r#"fn main() {
            std::fs::create_dir_all("generated").unwrap();
            std::fs::write("generated/folder", env!("CARGO_MANIFEST_DIR")).unwrap();
        }"#,
    );
    project.flaky(&RUN).exits(0).says("without what this run left behind");
    assert_eq!(project.read("generated/folder"), project.root.to_str().unwrap());
}

#[test]
fn a_polluter_in_an_earlier_binary_or_before_a_slow_test_is_found() {
    let project = Project::cargo("");
    project.source("tests/a.rs", r#"#[test] fn leaks() { attempt("row"); }"#);
    // Far longer than the time that is searched, so that the first is reached past it or not at all.
    let slow = r#"#[test] fn slow() { std::thread::sleep(std::time::Duration::from_secs(2)) }"#;
    project.source("tests/b.rs", slow);
    let victim = r#"#[test] fn empty() { assert!(std::fs::remove_file(state("row")).is_err()) }"#;
    project.source("tests/c.rs", &format!("#[test] fn before() {{ std::thread::sleep(std::time::Duration::from_millis(50)) }} {victim}"));
    for runner in ["--runner=nextest", "--runner=libtest"] {
        let run = [&RUN[..], &[runner, "--no-vet", "--no-record", "--test-threads=1"]].concat();
        project.flaky(&run).exits(1).says("it passes alone, but not beside");
    }
}
