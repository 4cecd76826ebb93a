//! Retries, vetting, repeats and replays start a test as the plain runner does.

use super::{Call, Runner, Start, assert_alike, assert_same_main_pass, starts, tests, workspace};
use crate::support::{Project, Ran};

/// A build script, a program, and an integration test in `part`, and cargo settings from an included
/// file and from `extra.toml`. The target's runner marks what it starts.
fn furnished() -> Project {
    let project = workspace("");
    project.write("part/build.rs", "fn main() { println!(\"cargo::rustc-env=FROM_SCRIPT=a b\") }");
    project.write("part/src/bin/my-bin.rs", "fn main() {}");
    tests(&project, "part/tests/api.rs", &[("", "subject"), ("#[ignore]", "dormant")]);
    project.write(".cargo/config.toml", "include = ['more.toml']\n[env]\nFROM_FILE = \"it's\"\n");
    project.write(".cargo/more.toml", "[env]\nINCLUDED = { value = 'part', relative = true }\n");
    project.write("part/extra.toml", "[target.'cfg(unix)']\nrunner = ['env', 'RUNNER=a b']\n");
    Ran::from(project.command("cargo").args(["generate-lockfile", "--offline"])).exits(0);
    project.commit();
    project
}

/// What may be otherwise when one test is started again by itself.
fn is_of_a_lone_start(runner: Runner, field: &str) -> bool {
    match runner {
        Runner::Nextest => field == "NEXTEST_TEST_THREADS",
        Runner::Libtest => field == "args",
    }
}

/// What the preloaded library needs.
fn is_of_the_library(field: &str) -> bool {
    field == "LD_PRELOAD" || field.starts_with("CARGO_FLAKY_")
}

#[track_caller]
fn assert_all_alike(theirs: &Start, ours: &[Start], may_differ: impl Fn(&str) -> bool, when: &str) {
    let ours = Vec::from_iter(ours.iter().filter(|start| start["test"] == theirs["test"]));
    assert!(ours.len() >= 2, "{when}: {} starts", ours.len());
    for start in ours {
        assert_alike(theirs, start, &may_differ, when);
        // Whatever else differs, it is the same binary.
        assert_eq!(start["args"].split(' ').next(), theirs["args"].split(' ').next(), "{when}");
    }
}

/// Compares a retry, a repeat and its replay with the plain runner's start of `test`, and returns that.
#[track_caller]
fn assert_same_again(project: &Project, call: Call, test: &str) -> Start {
    let mut theirs = starts(project, call.plain(project), 0);
    let theirs = theirs.remove(theirs.iter().position(|start| start["test"] == test).unwrap());
    let fail_once = || project.switch(&format!("fail-{test}"), true);

    fail_once();
    let retried = starts(project, call.ours(project, &["run", "--no-record"]), 0);
    let in_retry = |field: &str| {
        is_of_a_lone_start(call.runner, field) || ["TMPDIR", "TMP", "TEMP"].contains(&field)
    };
    assert_all_alike(&theirs, &retried, in_retry, "a retry");

    let in_repeat = |field: &str| {
        is_of_the_library(field) || (call.runner == Runner::Libtest && field == "args")
    };
    let repeat = ["repeat", test, "--runs=2", "--no-record"];
    let repeated = starts(project, call.ours(project, &repeat), 0);
    assert_all_alike(&theirs, &repeated, in_repeat, "a repeat");

    fail_once();
    let stress = ["stress", test, "--runs=3", "--lever=load", "--no-record", "--json"];
    let found = Ran::from(&mut call.ours(project, &stress)).exits(1).json();
    let words: Vec<String> = serde_json::from_value(found["tests"][0]["replay"].clone()).unwrap();
    assert!(words.iter().any(|word| word == "--seed"), "{words:?}");
    let mut replay = project.command(&words[0]);
    replay.args(&words[1..]).envs(call.env.iter().copied());
    assert_all_alike(&theirs, &starts(project, replay, 0), in_repeat, "a replay");
    theirs
}

/// Compares the starts of a new test under vetting with the plain runner's.
fn assert_same_vetting(project: &Project, call: Call) {
    Ran::from(&mut call.ours(project, &["run"])).exits(0);
    tests(project, "part/tests/api.rs", &[("", "subject"), ("", "fresh")]);
    let theirs = starts(project, call.plain(project), 0);
    let theirs = theirs.iter().find(|start| start["test"] == "fresh").unwrap();
    let vetted = starts(project, call.ours(project, &["run", "--vet"]), 0);
    let may_differ = |field: &str| {
        is_of_a_lone_start(call.runner, field)
            || is_of_the_library(field)
            || ["TMPDIR", "TMP", "TEMP"].contains(&field)
    };
    assert_all_alike(theirs, &vetted, may_differ, "vetting");
}

#[test]
fn cargo_s_settings_reach_every_start_under_libtest() {
    let project = furnished();
    let args = "--test api --config extra.toml --config 'env.GIVEN=\"yes\"' --target host-tuple";
    let call = Call { env: &[("OWN", "1")], ..Call::new(Runner::Libtest, "part", args) };
    assert_same_main_pass(&project, call);
    let start = assert_same_again(&project, call, "subject");
    let seen = ["RUNNER", "GIVEN", "FROM_FILE", "FROM_SCRIPT"].map(|name| &*start[name]);
    assert_eq!(seen, ["a b", "yes", "it's", "a b"]);
    assert!(start.contains_key("INCLUDED"));
    assert_same_vetting(&project, call);
}

#[test]
fn variables_that_move_the_build_reach_every_start() {
    let project = workspace("");
    let host = Ran::from(project.command("rustc").args(["--print", "host-tuple"])).stdout;
    let [target, build] = ["the target", "build"].map(|name| project.outside(name));
    let env = &[
        ("CARGO_TARGET_DIR", target.to_str().unwrap()),
        ("CARGO_BUILD_BUILD_DIR", build.to_str().unwrap()),
        ("CARGO_BUILD_TARGET", host.trim()),
        ("NEXTEST_TEST_THREADS", "3"),
    ];
    for runner in [Runner::Nextest, Runner::Libtest] {
        let call = Call { env, ..Call::new(runner, "tool", "") };
        assert_same_main_pass(&project, call);
        assert_same_again(&project, call, "in_tool");
    }
    assert!(!project.root.join("target").exists());
}

#[test]
fn a_target_s_runner_is_found_wherever_and_however_it_is_set() {
    let project = workspace("");
    let host = Ran::from(project.command("rustc").args(["--print", "host-tuple"])).stdout;
    let host = host.trim();
    let call = Call::new(Runner::Libtest, "tool", "");
    for runner in ["'env A=1'", "['env', 'A=2']"] {
        project.write("tool/.cargo/config.toml", format!("target.{host}.runner = {runner}"));
        assert_same_main_pass(&project, call);
    }
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    assert_same_main_pass(&project, Call { env: &[(&variable, "env A=3")], ..call });
}

#[test]
fn nextest_s_settings_reach_every_start() {
    let project = furnished();
    let settings = r#"experimental = ["setup-scripts", "wrapper-scripts"]
        test-groups.db.max-threads = 1
        scripts.setup.ready.command = ["sh", "-c", "echo READY=$FROM_FILE >> $NEXTEST_ENV"]
        scripts.wrapper.marked = { command = "env WRAPPER=yes", target-runner = "within-wrapper" }
        [[profile.ci.scripts]]
        filter = "binary(api)"
        setup = "ready"
        run-wrapper = "marked"
        [[profile.ci.overrides]]
        filter = "binary(api)"
        test-group = "db""#;
    project.write(".config/nextest.toml", settings);
    project.write("../tool.toml", "[profile.ci]\nrun-extra-args = ['--test-threads=1']\n");
    project.commit();
    let args = format!(
        "--test api --config extra.toml --config 'env.GIVEN=\"yes\"' --jobs 3 --tool-config-file t:{}",
        project.outside("tool.toml").display()
    );
    let env = &[("NEXTEST_PROFILE", "ci")];
    let call = Call { env, ..Call::new(Runner::Nextest, "part", &args) };
    assert_same_main_pass(&project, call);
    let start = assert_same_again(&project, call, "subject");
    let seen =
        ["RUNNER", "WRAPPER", "READY", "GIVEN", "NEXTEST_TEST_GROUP", "NEXTEST_TEST_THREADS"];
    assert_eq!(seen.map(|name| &*start[name]), ["a b", "yes", "it's", "yes", "db", "3"]);
    assert!(start["args"].ends_with("--test-threads=1"));

    let ignored = format!("{args} --run-ignored only");
    let ignored = Call { args: &ignored, ..call };
    let theirs = starts(&project, ignored.plain(&project), 0).remove(0);
    let ours = starts(&project, call.ours(&project, &["repeat", "dormant", "--runs=2"]), 0);
    assert_all_alike(&theirs, &ours, is_of_the_library, "an ignored test");
    assert_same_vetting(&project, call);
}

#[test]
fn an_archive_is_started_from_where_it_was_extracted() {
    let project = furnished();
    let archive = ["nextest", "archive", "-p=part", "--test=api", "--archive-file=../a.tar.zst"];
    Ran::from(project.command("cargo").args(archive)).exits(0);
    std::fs::remove_dir_all(project.root.join("target")).unwrap();
    project.git(&["clone", "-q", ".", "../moved"]);
    let call =
        Call::new(Runner::Nextest, "../moved", "--archive-file ../a.tar.zst --workspace-remap .");
    let theirs = starts(&project, call.plain(&project), 0).remove(0);
    assert!(theirs["folder"].ends_with("moved/part"));

    project.switch("fail-subject", true);
    for words in [&["run"][..], &["repeat", "subject", "--runs=2"]] {
        let ours = starts(&project, call.ours(&project, words), 0);
        assert!(ours.len() >= 2, "{words:?}: {} starts", ours.len());
        // Each call extracts into a folder of its own.
        let is_extracted =
            |field: &str| theirs.get(field).is_some_and(|it| it.contains("nextest-archive"));
        let may_differ = |field: &str| {
            is_extracted(field)
                || is_of_the_library(field)
                || ["NEXTEST_TEST_THREADS", "TMPDIR", "TMP", "TEMP"].contains(&field)
        };
        ours.iter().for_each(|start| assert_alike(&theirs, start, may_differ, words[0]));
    }
}

#[test]
fn a_tool_s_settings_decide_on_flaky_results_and_get_their_report() {
    let project = Project::cargo("#[test] fn t() { assert!(attempt(\"t\") > 1) }");
    project.write("../t.toml", "[profile.own]\nflaky-result = 'fail'\njunit.path = 'own.xml'\n");
    let tool = format!("--tool-config-file=t:{}", project.outside("t.toml").display());
    assert_eq!(project.json(&["run", "-P=own", &tool], 1)["counts"]["flaky"], 1);
    assert!(project.read("target/nextest/own/own.xml").contains("<failure"));
}

#[test]
fn only_the_main_pass_is_recorded_and_a_recording_can_be_rerun() {
    let project = Project::cargo(
        "#[test] fn sound() { attempt(\"sound\"); } #[test] fn t() { assert!(attempt(\"t\") > 1) }",
    );
    project.write("../user.toml", "[experimental]\nrecord = true\n[record]\nenabled = true\n");
    let cargo = |args: &str| {
        let mut command = project.command("cargo");
        command.args(args.split(' ')).env("NEXTEST_USER_CONFIG_FILE", project.outside("user.toml"));
        Ran::from(command.env("NEXTEST_STATE_DIR", project.outside("recordings"))).exits(0)
    };
    cargo("flaky run -j1").says("1 flaky");
    cargo("nextest store list").says("1 recorded run");
    let before = project.attempts("sound");
    cargo("flaky run -R latest");
    assert_eq!(project.attempts("sound"), before);
}

#[test]
fn what_the_user_keeps_apart_never_overlaps() {
    let project = Project::cargo(
        r#"fn alone() {
            std::fs::create_dir(state("taken")).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(5));
            std::fs::remove_dir(state("taken")).unwrap();
        }
        #[test] fn a() { alone() } #[test] fn b() { alone() }"#,
    );
    for runner in ["--runner=nextest", "--runner=libtest"] {
        for apart in ["--test-threads=1", "--config=env.RUST_TEST_THREADS='1'"] {
            project
                .flaky(&["stress", "shop a", "--lever=company", "--runs=12", runner, apart])
                .exits(0);
        }
    }
}
