//! `run` under plain libtest.

use serde_json::{Value, json};

use crate::run::WOBBLY;
use crate::support::{Project, Ran, entry};

#[track_caller]
fn run(project: &Project, args: &[&str], code: i32) -> Value {
    project.json(&[&["run", "--runner", "libtest"], args].concat(), code)
}

#[test]
fn a_test_is_the_same_test_under_both_runners() {
    let project = Project::cargo("");
    project.source("tests/api.rs", WOBBLY);
    project.flaky(&["run", "--no-vet"]).exits(0);
    let second = run(&project, &["--no-vet"], 0);
    assert_eq!(
        (&entry(&second, "wobbly")["suite"], &entry(&second, "wobbly")["flaky_runs"]),
        (&json!("shop::api"), &json!(2))
    );
    assert_eq!(
        project.json(&["status", "wobbly"], 0)["tests"][0]["signatures"].as_array().unwrap().len(),
        1
    );
    project.switch("broken", true);
    run(&project, &[], 1);
}

#[test]
fn a_test_that_aborts_is_named_and_the_rest_of_its_binary_runs() {
    let project = Project::cargo(
        "#[test] fn a() {} #[test] fn b_aborts() { std::process::abort() } #[test] fn c() {}\n\
         #[test] fn d_exits() { std::process::exit(0) } #[test] fn e() {} #[test] #[ignore] fn f() {}",
    );
    for threads in ["1", "4"] {
        let run = run(&project, &["--", "--test-threads", threads], 1);
        assert_eq!(
            run["counts"],
            json!({"passed": 3, "failed": 2, "flaky": 0, "excused": 0, "skipped": 1, "unrun": 0}),
            "{run:#}"
        );
        assert_eq!(
            (&entry(&run, "b_aborts")["verdict"], &run["incomplete"]),
            (&json!("failed"), &json!(false))
        );
    }
}

#[test]
fn a_test_that_passes_alone_but_never_in_its_process_blocks() {
    let project = Project::cargo(
        "static DIRTY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);\n\
         #[test] fn a_pollutes() { DIRTY.store(true, std::sync::atomic::Ordering::SeqCst) }\n\
         #[test] fn b_suffers() { assert!(!DIRTY.load(std::sync::atomic::Ordering::SeqCst)) }",
    );
    let run = run(&project, &["--", "--test-threads=1"], 1);
    let suffers = entry(&run, "b_suffers");
    assert_eq!(suffers["attempts"], json!(["fail", "pass"]));
    assert!(suffers["why"].to_string().contains("it passes alone, but not beside"), "{run:#}");
}

#[test]
fn a_test_that_passes_alone_and_then_in_its_process_is_flaky() {
    let project =
        Project::cargo("#[test] fn a() {} #[test] fn b() { assert!(attempt(\"b\") > 1) }");
    assert_eq!(entry(&run(&project, &[], 0), "b")["verdict"], "flaky");
}

#[test]
fn tests_get_what_cargo_would_give_them() {
    let project = Project::cargo(
        r#"#[test] fn surroundings() {
            let var = |name| std::env::var(name).unwrap();
            assert_eq!(std::env::current_dir().unwrap().to_str().unwrap(), var("CARGO_MANIFEST_DIR"));
            assert_eq!([var("CARGO_PKG_NAME"), var("FROM_SCRIPT"), var("FROM_CONFIG")], ["shop", "yes", "too"]);
            assert_eq!(var("OUT_DIR"), env!("OUT_DIR"));
        }"#,
    );
    project.write("build.rs", "fn main() { println!(\"cargo::rustc-env=FROM_SCRIPT=yes\") }");
    project.write(".cargo/config.toml", "[env]\nFROM_CONFIG = 'too'\n");
    assert_eq!(run(&project, &[], 0)["counts"]["passed"], 1);
}

#[test]
fn a_binary_without_the_harness_is_one_test() {
    let project = Project::cargo("");
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml") + "[[test]]\nname = 'own'\nharness = false\n",
    );
    project.source(
        "tests/own.rs",
        "fn main() { assert!(attempt(\"own\") > 1 && !switch(\"broken\")) }",
    );
    assert_eq!(entry(&run(&project, &[], 0), "main")["verdict"], "flaky");
    project.switch("broken", true);
    run(&project, &[], 1);
    project.write(
        ".config/flaky.toml",
        "[[pin]]\nsuite = 'shop::own'\nname = 'main'\nmode = 'skip'\n",
    );
    assert_eq!(run(&project, &["--no-tests=pass"], 0)["counts"]["skipped"], 1);
}

#[test]
fn a_skipped_test_does_not_take_longer_names_with_it() {
    let project = Project::cargo("#[test] fn slow() { panic!() } #[test] fn slow_start() {}");
    project.flaky(&["pin", "slow", "--skip"]).exits(0);
    let counts = &run(&project, &[], 0)["counts"];
    assert_eq!((&counts["passed"], &counts["skipped"]), (&json!(1), &json!(1)));
}

#[test]
fn it_is_the_runner_where_nextest_is_missing() {
    let project = Project::cargo(WOBBLY);
    // Every program of the usual path, less nextest.
    let bin = project.outside("bin");
    std::fs::create_dir(&bin).unwrap();
    for dir in std::env::split_paths(&std::env::var_os("PATH").unwrap()) {
        for program in dir
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|p| p.file_name() != "cargo-nextest")
        {
            let _ = std::os::unix::fs::symlink(program.path(), bin.join(program.file_name()));
        }
    }
    let without = |args: &[&str]| Ran::from(project.flaky_command(args).env("PATH", &bin));
    without(&["run"]).exits(0).says("running 3 tests").says("1 flaky");
    without(&["run", "-E", "all()"]).exits(2).says("-E needs nextest");
    without(&["run", "--runner", "nextest"]).exits(3).says("cargo install cargo-nextest");
}

#[test]
fn what_the_build_writes_is_no_change_between_attempts() {
    let project = Project::cargo("#[test] fn t() { assert!(attempt(\"t\") > 1) }");
    std::fs::remove_file(project.root.join("Cargo.lock")).unwrap();
    project.write("build.rs", "fn main() { std::fs::write(\"src/generated.rs\", \"\").unwrap() }");
    assert_eq!(entry(&run(&project, &[], 0), "t")["verdict"], "flaky");
}

#[test]
fn a_crash_after_the_summary_is_red_beside_a_flaky_test_too() {
    let project = Project::cargo(
        r#"unsafe extern "C" { safe fn atexit(run: extern "C" fn()) -> i32; }
        extern "C" fn dies() { std::process::abort() }
        #[test] fn a() { assert!(attempt("a") > 1) }
        #[test] fn b() { atexit(dies); }"#,
    );
    assert_eq!(run(&project, &[], 1)["incomplete"], true);
}

#[test]
fn a_test_that_aborts_only_once_is_named_and_flaky() {
    let project = Project::cargo(
        r#"#[test] fn a() { if attempt("a") == 1 { std::process::abort() } }
        #[test] fn b() { while !switch("a") || state("a").metadata().unwrap().len() < 2 { std::thread::yield_now() } }
        #[test] fn c() {}"#,
    );
    let run = run(&project, &["--", "--test-threads=2"], 0);
    assert_eq!(
        (&entry(&run, "a")["verdict"], &run["counts"]["passed"]),
        (&json!("flaky"), &json!(1))
    );
}

#[test]
fn a_selected_package_outside_the_workspace_is_refused() {
    let project = Project::cargo("#[test] fn sound() {}");
    project.write("../dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2024'\n");
    project.write("../dep/src/lib.rs", "#[test] fn broken() { panic!() }");
    project
        .write("Cargo.toml", project.read("Cargo.toml") + "[dependencies]\ndep.path = '../dep'\n");
    project.flaky(&["run", "--runner=libtest", "-p=shop", "-p=dep"]).exits(2).says("no member");
}

/// A harness that prints what libtest-mimic does, and like it takes only one name.
const MIMIC: &str = r#"fn main() {
    let has = |word: &str| std::env::args().any(|arg| arg == word);
    let mut names = vec!["[json] reads", "[yaml] reads", "main"];
    assert!(names.iter().filter(|name| has(name)).count() < 2);
    names.retain(|name| !has("--ignored") && (!has("--exact") || has(name)));
    if has("--list") {
        return names.iter().for_each(|name| println!("{name}: test"));
    }
    let fails = names.contains(&"[yaml] reads") && in_run("yaml") == 1;
    println!("\nrunning {} tests", names.len());
    for name in &names {
        let verdict = if fails && name.contains("yaml") { "FAILED" } else { "ok" };
        println!("test {}   ... {verdict}", name.replace(' ', "   "));
    }
    if fails {
        println!("\nfailures:\n\n---- reads ----\nno header in line 1\n\n\nfailures:\n    reads");
    }
    let (passed, failed) = (names.len() - fails as usize, fails as usize);
    println!("\ntest result: ok. {passed} passed; {failed} failed; 0 ignored; 0 measured; 0 filtered out");
    std::process::exit(101 * failed as i32)
}"#;

#[test]
fn a_mimicked_test_keeps_its_kind_and_its_error_under_both_runners() {
    let project = Project::cargo("");
    let own = "[[test]]\nname = 'files'\nharness = false\n";
    project.write("Cargo.toml", project.read("Cargo.toml") + own);
    project.source("tests/files.rs", MIMIC);
    project.commit();
    for runner in ["--runner=libtest", "--runner=nextest"] {
        let run = project.json(&["run", runner, "--no-record"], 0);
        assert_eq!((&run["counts"]["passed"], &run["counts"]["flaky"]), (&json!(2), &json!(1)));
        assert_eq!(entry(&run, "[yaml] reads")["message"], "no header in line 1", "{runner}");
    }

    for (skipped, passed) in [("[yaml] reads", 2), ("main", 1)] {
        let pin = format!("[[pin]]\nsuite = 'shop::files'\nname = '{skipped}'\nmode = 'skip'\n");
        project.write(".config/flaky.toml", pin);
        let counts = &run(&project, &["--no-vet"], 0)["counts"];
        assert_eq!((&counts["passed"], &counts["skipped"]), (&json!(passed), &json!(1)));
    }
}

#[test]
fn a_failing_doctest_is_red_under_a_quiet_cargo() {
    let project = Project::cargo("/// ```\n/// panic!();\n/// ```\npub fn f() {}");
    let run = run(&project, &["--doc", "--cargo-quiet"], 1);
    assert_eq!(entry(&run, "src/lib.rs - f")["suite"], "shop::doc/tests");
}

/// The test notes our size, as the nearest `cargo-flaky` above it, once it has printed 150 MB.
#[cfg(target_os = "linux")]
#[test]
fn long_output_is_not_kept_and_a_counterexample_within_it_is_seen() {
    let project = Project::cargo(
        r#"struct Loud;
        impl Drop for Loud { fn drop(&mut self) {
            let line = "x".repeat(9999) + "\n";
            (0..7500).for_each(|_| eprint!("{line}"));
            let mut status = std::fs::read_to_string("/proc/self/status").unwrap();
            while !status.starts_with("Name:\tcargo-flaky\n") {
                let parent = status.split("PPid:\t").nth(1).unwrap().lines().next().unwrap();
                status = std::fs::read_to_string(format!("/proc/{parent}/status")).unwrap();
            }
            std::fs::write(state("status"), status).unwrap();
        } }
        #[test] fn holds() {
            if std::fs::remove_file(state("wrong")).is_ok() {
                drop(Loud);
                let _later = Loud;
                panic!("Test failed.\nminimal failing input: n = 3");
            }
        }"#,
    );
    for runner in ["--runner=libtest", "--runner=nextest"] {
        project.switch("wrong", true);
        let mut command = project.flaky_command(&["run", "--json", "--no-capture", runner]);
        let run = Ran::from(command.stderr(std::process::Stdio::null())).exits(1).json();
        assert!(entry(&run, "holds")["why"].to_string().contains("property test"), "{run:#}");
        let status = project.read("../state/status");
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        assert!(peak.parse::<u64>().unwrap() < 100_000, "{runner}: {peak} kB");
    }
}
