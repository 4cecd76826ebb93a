//! `stress`: each lever finds its kind of fault, the replay works, and correct tests survive.
//! The levers that need the preloaded library are tested where it works.

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry};

/// Searches end at the first replayable failure; this only bounds a search that is broken.
pub const AMPLE: &str = "--time=10m";

/// A port below the range that the system hands out, and free just now.
pub fn free_port() -> String {
    let ports = (0..).map(|_| fastrand::u16(10_000..20_000));
    let mut free = ports.filter(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok());
    free.next().unwrap().to_string()
}

/// Runs a replay command as a colleague would: from the root, with no history.
pub fn replay(project: &Project, found: &Value) -> Ran {
    let words: Vec<_> =
        found["replay"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(words[..3], ["cargo", "flaky", "stress"]);
    Ran::from(
        project
            .command(words[0])
            .args(&words[1..])
            .env("CARGO_FLAKY_HISTORY", project.outside("empty")),
    )
}

#[track_caller]
fn finds(project: &Project, target: &str, name: &str, lever: &str) {
    let document = project.json(&["stress", name, "--test", target, "--lever", lever, AMPLE], 1);
    let found = entry(&document, name);
    assert_eq!(json!([found["verdict"], found["lever"]]), json!(["flaky", lever]), "{found:#}");
    replay(project, found).exits(1);
}

/// A worker that is late by more than the test's sleep breaks it; no machine is that slow by itself
/// often enough to pass for the lever.
#[cfg(target_os = "linux")]
#[test]
fn a_stall_outlasts_the_tests_own_sleep() {
    finds(&Project::fixture("provoke/faults"), "timing", "flaky_long_sleep_for_worker", "stall");
}

#[cfg(target_os = "linux")]
#[test]
fn the_clock_crosses_a_boundary_between_two_reads() {
    let project = Project::fixture("provoke/faults");
    finds(&project, "clock", "flaky_same_day", "clock");
    finds(&project, "clock", "flaky_same_year", "clock");
    finds(&project, "clock", "flaky_day_of_24_hours", "clock");
}

#[cfg(target_os = "linux")]
#[test]
fn the_files_lever_does_what_other_systems_do() {
    let project = Project::fixture("provoke/faults");
    for name in ["newer_file", "order_of_a_folder", "one_read_of_a_message"] {
        finds(&project, "filesystem", &format!("flaky_{name}"), "files");
    }
    let name = "flaky_start_of_a_fresh_script";
    let args = [name, "--test=filesystem", "--with=test(starts_a_program)", AMPLE];
    let document = project.json(&[&["stress", "--lever=files"], &args[..]].concat(), 1);
    assert!(entry(&document, name)["message"].as_str().unwrap().contains("busy"), "{document:#}");
    // It starts from the saved case, so no other lever gets a turn.
    let found = project.json(&[&["diagnose"], &args[..]].concat(), 0);
    assert_eq!(
        json!([found["cause"], found["culprits"]]),
        json!(["filesystem", ["faults::filesystem starts_a_program"]])
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_seed_decides_the_order_of_a_map() {
    let project = Project::fixture("provoke/faults");
    finds(&project, "randomness", "flaky_map_order", "random");
    finds(&project, "randomness", "flaky_rare_draw", "random");
}

#[cfg(target_os = "linux")]
#[test]
fn a_test_sees_as_many_cores_as_the_case_says() {
    let project = Project::cargo(
        r#"#[test] fn counts() {
            let cores = std::thread::available_parallelism().unwrap().get();
            assert!(std::env::var("USUAL").unwrap() == cores.to_string(), "{cores} cores");
        }"#,
    );
    let usual = std::thread::available_parallelism().unwrap().to_string();
    let stress = |args: &[&str]| {
        Ran::from(
            project.flaky_command(&[&["stress", "counts"], args].concat()).env("USUAL", &usual),
        )
    };
    stress(&["--seed=cores:1001"]).exits(1).says("1001 cores");
    stress(&["--lever=threads", AMPLE]).exits(1).says("it fails on a machine with");
}

#[test]
fn company_finds_a_polluter_and_keeps_to_the_tests_that_are_allowed() {
    let project = Project::cargo(
        r#"static DIRTY: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        #[test] fn a_victim() { attempt("victim"); assert!(!DIRTY.load(std::sync::atomic::Ordering::SeqCst)); }
        #[test] fn polluter() { DIRTY.store(true, std::sync::atomic::Ordering::SeqCst); }
        #[test] fn forbidden() { attempt("forbidden"); }
        #[test] #[ignore] fn ignored() { attempt("forbidden"); }"#,
    );
    let document = project.json(&["stress", "a_victim", "--with", "not test(forbidden)", AMPLE], 1);
    let found = entry(&document, "a_victim");
    assert_eq!(found["lever"], "company");
    replay(&project, found).exits(1).says("after `polluter`");
    let seed = found["seed"].as_str().unwrap();
    project
        .flaky(&["stress", "a_victim", "--with=none()", "--seed", seed])
        .exits(2)
        .says("not allowed");
    project
        .flaky(&["stress", "a_victim", "--with=none()", "--runs=30", "--lever=company,load"])
        .exits(0)
        .says("not reproduced in 30 runs");
    assert_eq!(project.attempts("forbidden"), 0);
    finds_without_nextest(&project);
}

fn finds_without_nextest(project: &Project) {
    let document =
        project.json(&["stress", "a_victim", "--runner=libtest", "--lever=company", AMPLE], 1);
    replay(project, entry(&document, "a_victim")).exits(1).says("`polluter`");
}

#[cfg(target_os = "linux")]
#[test]
fn tests_that_a_group_keeps_apart_are_not_made_neighbours() {
    let project = Project::fixture("provoke/faults");
    finds(&project, "neighbour", "flaky_fixed_path", "company");
    project.write(
        ".config/nextest.toml",
        "test-groups.solo.max-threads = 1\nprofile.default.overrides = [{ filter = 'all()', test-group = 'solo' }]",
    );
    let args = [
        "stress",
        "flaky_fixed_path",
        "--test=neighbour",
        "--with=test(path)",
        "--lever=company",
        "--runs=40",
    ];
    project.flaky(&args).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_deadlock_is_a_failure() {
    let project = Project::cargo(
        r#"#[test] fn stuck_next_year() {
            let day = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
            if day() != day() { loop { std::thread::park(); } }
        }"#,
    );
    let args = ["stress", "stuck", "--seed=clock:year:0:0", "--timeout=10m"];
    project.flaky(&args).exits(1).says("every thread waiting for another");
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_is_never_set_aside_and_a_replay_shows_the_panic_behind_it() {
    let project = Project::cargo(
        r#"struct Stuck;
        impl Drop for Stuck { fn drop(&mut self) { loop { std::thread::park(); } } }
        #[test] fn once() { if attempt("n") == 5 { drop(Stuck) } }
        #[test] fn dated() {
            let day = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
            println!("backtraces: {:?}", std::env::var("RUST_BACKTRACE"));
            if day() != day() { let _stuck = Stuck; panic!("the day changed") }
        }"#,
    );
    let args = ["stress", "once", "--lever=random", "--runs=8", "--timeout=20s"];
    assert_eq!(entry(&project.json(&args, 1), "once")["verdict"], "flaky");

    let mut replay = project.flaky_command(&["stress", "dated", "--seed=clock:year:0:0"]);
    let ran = Ran::from(replay.env("RUST_BACKTRACE", "1")).exits(1);
    let ran = ran.says("src/lib.rs:7: the day changed").says("then it hung");
    ran.says("| backtraces: Ok(\"1\")").says("| stack backtrace:");
    project.flaky(&["stress", "dated", "--seed=plain", "--no-capture"]).says("backtraces: Err");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn file_times_that_are_set_behind_the_c_library_are_no_fault() {
    let project = Project::cargo(
        r#"unsafe extern "C" { fn syscall(number: usize, ...) -> isize; }
        fn ages(set: fn(*const u8, *const [u64; 4])) {
            let file = state(&std::process::id().to_string());
            std::fs::write(&file, "").unwrap();
            let then = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - 60;
            set(format!("{}\0", file.display()).as_ptr(), &[then, 0, then, 0]);
            let modified = file.metadata().unwrap().modified().unwrap();
            assert_eq!(modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs(), then);
        }
        #[test] fn by_number() { ages(|path, times| unsafe { syscall(280, -100isize, path, times, 0usize); }) }
        #[test] fn by_assembly() {
            ages(|path, times| unsafe {
                std::arch::asm!("syscall", inout("rax") 280usize => _, in("rdi") -100isize,
                    in("rsi") path, in("rdx") times, in("r10") 0usize, out("rcx") _, out("r11") _)
            })
        }"#,
    );
    let document = project.json(&["stress", "--all", "--lever=clock", "--runs=12"], 0);
    assert_eq!(entry(&document, "by_number")["set_aside"], 0);
    assert_eq!(entry(&document, "by_assembly")["unavailable_levers"], json!(["clock"]));
}

#[test]
fn company_is_what_the_projects_own_runner_would_give() {
    let project = Project::cargo(
        r#"static LOGGER: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] fn first() { attempt("log"); LOGGER.set(()).unwrap() }
        #[test] fn second() { LOGGER.set(()).unwrap() }"#,
    );
    project.write("tests/other.rs", "#[test] fn elsewhere() {}");
    project.write(".config/nextest.toml", "");
    let args = ["stress", "-E", "binary(shop) & test(first)", "--lever=company", "--runs=20"];
    project.flaky(&args).exits(0).says("not tried other tests in one process");
    project.write(".github/workflows/ci.yml", "- run: cargo test");
    project.flaky(&args).exits(1).says("`second`");
}

/// The fixtures with deadlines are left to the benchmark: a starved machine can miss any deadline.
#[test]
fn correct_tests_survive_every_lever() {
    let project = Project::fixture("provoke/correct");
    let filter = "not (test(deadline) | test(both_clocks) | test(as_old_as) | test(same_time))";
    let mut command = project.flaky_command(&[
        "stress",
        "-E",
        filter,
        "--with",
        filter,
        "--runs=30",
        "--seed=1",
        "--json",
    ]);
    let document = Ran::from(command.env("FIXTURE_PORT", free_port())).exits(0).json();
    let tests = document["tests"].as_array().unwrap();
    assert!(tests.len() > 10 && tests.iter().all(|test| test["passes"] == 30), "{document:#}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_shifted_clock_holds_for_files_and_child_processes() {
    let project = Project::cargo(
        r#"#[test] fn agrees() {
            let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
            let before = now();
            std::fs::write(state("file"), "").unwrap();
            let modified = state("file").metadata().unwrap().modified().unwrap();
            let child = std::process::Command::new("date").arg("+%s").output().unwrap().stdout;
            let child: u64 = String::from_utf8(child).unwrap().trim().parse().unwrap();
            for seen in [modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs(), child] {
                assert!((before - 1..=now()).contains(&seen));
            }
            std::fs::write(state("time"), before.to_string()).unwrap();
        }"#,
    );
    project.flaky(&["stress", "agrees", "--seed=clock:year:0:0", "--runs=1"]).exits(0);
    let seen: i64 =
        std::fs::read_to_string(project.outside("state/time")).unwrap().parse().unwrap();
    assert!(jiff::Timestamp::from_second(seen).unwrap().to_string().ends_with("-12-31T23:59:59Z"));
}

#[test]
fn by_default_the_marked_tests_are_provoked() {
    let project = Project::cargo(
        "#[test] fn plain() {}\nmod inner {\n// TIMING: sleeps\n#[test] fn marked() {}\n}",
    );
    let names = |args: &[&str]| {
        let document = project.json(&[&["stress", "--runs=2"], args].concat(), 0);
        Value::from_iter(
            document["tests"].as_array().unwrap().iter().map(|test| test["name"].clone()),
        )
    };
    assert_eq!(names(&[]), json!(["inner::marked"]));
    assert_eq!(names(&["--all"]), json!(["inner::marked", "plain"]));
    assert_eq!(names(&["-E", "test(plain)"]), json!(["plain"]));
    assert_eq!(names(&["--quarantined"]), json!([]));
    project.flaky(&["pin", "plain"]).exits(0);
    assert_eq!(names(&["--quarantined"]), json!(["plain"]));
    project.source("src/lib.rs", "#[test] fn plain() {}");
    project.flaky(&["stress"]).exits(2).says("no test is marked");
    project.flaky(&["stress", "plain", "--seed=nonsense"]).exits(2).says("is not a seed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_provoked_failure_changes_no_rate_and_is_compared_with_the_natural_one() {
    let project = Project::cargo(
        r#"#[test] fn dated() {
            let day = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
            assert!(day() == day() && !switch("unlucky"), "the day changed");
        }"#,
    );
    let stress = || {
        entry(&project.json(&["stress", "dated", "--lever=clock", AMPLE], 1), "dated")["matches_history"].clone()
    };
    assert_eq!(stress(), Value::Null);
    assert_eq!(project.json(&["status"], 0)["runs"], 0);
    project.switch("unlucky", true);
    project.flaky(&["run"]).exits(1);
    project.switch("unlucky", false);
    assert_eq!(stress(), true);
}

#[test]
fn a_test_that_fails_by_turns_credits_no_lever() {
    let project = Project::cargo(
        r#"#[test] fn turns() { assert!(attempt("n") % 2 == 0); } #[test] fn broken() { panic!() }"#,
    );
    let document = project
        .json(&["stress", "--all", "--with=none()", "--lever=random,threads", "--runs=40"], 1);
    assert_eq!(entry(&document, "turns")["verdict"], "flaky");
    assert!(entry(&document, "turns")["lever"].is_null(), "{document:#}");
    assert_eq!(entry(&document, "broken")["verdict"], "failed");
    replay(&project, entry(&document, "turns")).exits(1);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_static_binary_is_paused_at_its_lines_and_the_report_says_what_it_lacks() {
    let project = Project::fixture("provoke/races");
    project.write(".cargo/config.toml", "build.rustflags = ['-Ctarget-feature=+crt-static']");
    let name = "flaky_two_lock_sections";
    let ran = project.flaky(&["--json", "stress", name, "--with=none()", AMPLE]).exits(1);
    let document = ran
        .says("not tried clock changes, random seeds, file system changes")
        .says("linked statically")
        .json();
    let found = entry(&document, name);
    assert!(found["how"].as_str().unwrap().contains("at tests/timing.rs:38"), "{found:#}");
    replay(&project, found).exits(1);
}

#[cfg(unix)]
#[test]
fn a_build_that_cannot_be_instrumented_is_named_and_the_users_wrapper_is_kept() {
    let project =
        Project::cargo("#[test] fn steady() { std::thread::spawn(|| ()).join().unwrap() }");
    let script = "#!/bin/sh\ncase \"$*\" in *passes=tsan*) echo 'error: not here' >&2; exit 1;; esac\nexec \"$@\"";
    project.write("wrapper", script);
    Ran::from(project.command("chmod").args(["+x", "wrapper"])).exits(0);
    project.write(".cargo/config.toml", "build.rustc-workspace-wrapper = './wrapper'");
    let ran = project.flaky(&["stress", "steady", "--lever=stall", "--runs=100"]).exits(0);
    ran.says("the instrumented build failed: error: not here").says("not reproduced in 100 runs");
}

#[test]
fn a_quarantined_test_that_was_not_built_is_named() {
    let project = Project::cargo("#[test] fn sound() {}");
    project.flaky(&["stress", "--quarantined"]).exits(0).says("no test is in quarantine");
    project.write(".config/flaky.toml", "[[pin]]\nsuite = 'shop'\nname = 'featured'\n");
    project.flaky(&["stress", "--quarantined"]).exits(0).says("shop featured");
}

#[cfg(target_os = "linux")]
#[test]
fn a_doctest_is_provoked_whether_or_not_rustdoc_merges_it() {
    let project = Project::cargo(
        r#"/// ```
        /// assert!(true);
        /// ```
        /// ```
        /// let day = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
        /// assert!(day() == day(), "the day changed");
        /// ```
        pub fn dated() {}"#,
    );
    let name = "src/lib.rs - dated #2";
    let document = project.json(&["stress", "--doc", name, "--lever=clock", AMPLE], 1);
    let found = entry(&document, name);
    assert_eq!(json!([found["suite"], found["lever"]]), json!(["shop::doc/tests", "clock"]));
    project.write("Cargo.toml", project.read("Cargo.toml").replace("2024", "2021"));
    replay(&project, found).exits(1).says("the day changed");
}
