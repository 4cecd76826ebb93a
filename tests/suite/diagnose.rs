//! `diagnose`: the cause, the place and the culprits.

use serde_json::{Value, json};

use crate::stress::{AMPLE, replay};
use crate::support::Project;

fn diagnose(project: &Project, target: &str, name: &str) -> Value {
    project.json(&["diagnose", name, "--test", target, AMPLE], 0)
}

#[cfg(target_os = "linux")]
#[test]
fn a_timing_fault_gets_its_line_and_its_shortest_pause() {
    let project = Project::fixture("provoke/faults");
    let name = "flaky_long_sleep_for_worker";
    let found = project.json(&["diagnose", name, "--test=timing", "--with=none()", AMPLE], 0);
    let source = project.read("tests/timing.rs");
    let line =
        source.lines().position(|line| line.ends_with(&format!("pause of {name}"))).unwrap() + 1;
    assert_eq!(
        json!([found["cause"], found["location"]]),
        json!(["timing", format!("tests/timing.rs:{line}")]),
        "{found:#}"
    );
    assert!(found["evidence"].to_string().contains("The shortest pause"));
    project.flaky(&["status", name]).exits(0).says(&format!("tests/timing.rs:{line}"));
}

#[test]
fn a_race_between_two_atomic_steps_gets_its_line_which_a_replay_follows_through_edits() {
    let project = Project::fixture("provoke/races");
    let name = "flaky_two_atomic_steps";
    let found = project.json(&["diagnose", name, "--with=none()", "--release", AMPLE], 0);
    assert_eq!(
        json!([found["cause"], found["location"]]),
        json!(["timing", "tests/timing.rs:28"]),
        "{found:#}"
    );
    let source = project.read("tests/timing.rs");
    project.write("tests/timing.rs", source.replace("use std::thread;", "use std::thread;\n\n"));
    replay(&project, &found).exits(1).says("at tests/timing.rs:30");
    project.write("tests/timing.rs", source.replace("store(seen + 1,", "fetch_add(1 + 0 * seen,"));
    replay(&project, &found).exits(2).says("has changed or is gone");
}

#[test]
fn an_order_fault_gets_the_fewest_tests_that_it_takes() {
    let project = Project::fixture("provoke/faults");
    for (name, culprits) in [
        ("flaky_default_currency", json!(["faults::order switches_currency"])),
        ("flaky_same_environment", json!(["faults::order sets_a_variable_for_a_moment"])),
        ("flaky_needs_setup", json!(["faults::order does_setup"])),
        ("flaky_third_seat", json!(["faults::order books_a_seat", "faults::order takes_a_seat"])),
    ] {
        let found = diagnose(&project, "order", name);
        assert_eq!(
            json!([found["cause"], found["culprits"]]),
            json!(["order", culprits]),
            "{found:#}"
        );
        replay(&project, &found).exits(1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_neighbour_is_named_with_the_port_and_a_group_that_parts_them() {
    let (project, port) = (Project::fixture("provoke/faults"), crate::stress::free_port());
    let flaky = |args: &[&str]| {
        let mut command = project
            .flaky_command(&[args, &["flaky_fixed_port", "--test=neighbour", "--json"]].concat());
        crate::support::Ran::from(command.env("FIXTURE_PORT", &port)).exits(0).json()
    };
    let found = flaky(&["diagnose", AMPLE]);
    assert_eq!(
        json!([found["cause"], found["culprits"]]),
        json!(["neighbour", ["faults::neighbour serves_on_the_same_port"]])
    );
    assert!(found["summary"].as_str().unwrap().contains(&format!("port {port}")));
    let filter = "\"test(=flaky_fixed_port) | test(=serves_on_the_same_port)\"";
    assert!(found["cure"].as_str().unwrap().contains(filter), "{found:#}");
    project
        .write(".config/nextest.toml", found["cure"].as_str().unwrap().split_once('\n').unwrap().1);
    flaky(&["stress", "--lever=company", "--runs=30"]);
}

#[cfg(target_os = "linux")]
#[test]
fn randomness_gets_a_seed_that_fails_and_one_that_passes() {
    let project = Project::fixture("provoke/faults");
    let found = diagnose(&project, "randomness", "flaky_map_order");
    assert_eq!(found["cause"], "randomness", "{found:#}");
    assert!(found["summary"].as_str().unwrap().contains("on the order of a"), "{found:#}");
    let seeds = found["summary"].as_str().unwrap().split("`--seed ").skip(1);
    let run = |rest: &str| {
        let seed = rest.split('`').next().unwrap();
        project.flaky(&["stress", "flaky_map_order", "--test=randomness", "--seed", seed]).code
    };
    assert_eq!(seeds.map(run).collect::<Vec<_>>(), [Some(1), Some(0)]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_clock_fault_gets_its_boundary() {
    let found = diagnose(&Project::fixture("provoke/faults"), "clock", "flaky_same_day");
    assert_eq!(found["cause"], "clock");
    assert!(found["summary"].as_str().unwrap().contains("midnight"), "{found:#}");
}

#[test]
fn a_broken_test_and_a_sound_one_get_no_flaky_cause() {
    let project = Project::cargo("#[test] fn broken() { panic!() } #[test] fn sound() {}");
    assert_eq!(project.json(&["diagnose", "broken", "--time=1s"], 0)["cause"], "broken");
    let sound = project.json(&["diagnose", "sound", "--time=1s"], 0);
    assert_eq!(
        json!([sound["cause"], sound["replay"], sound["location"]]),
        json!(["unknown", null, null])
    );
    assert!(sound["summary"].as_str().unwrap().contains("not reproduced in"));
}

#[test]
fn run_diagnoses_only_a_new_flake_and_keeps_its_verdict() {
    let project = Project::cargo(
        r#"#[test] fn wobbles() { assert!(in_run("wobbles") > 1); } #[test] fn broken() { assert!(!switch("broken")); }"#,
    );
    let run = |label: &str, code| {
        let args = [
            "run",
            "--json",
            "--no-vet",
            "--no-fail-fast",
            "--diagnose",
            "--diagnose-time=3s",
            "--env",
            label,
        ];
        project.flaky(&args).exits(code)
    };
    let first =
        run("green", 0).says(" cause ").says("cargo flaky fix --env green 'shop wobbles'").json();
    assert!(first["tests"][0]["diagnosis"]["cause"].is_string(), "{first:#}");
    project.flaky(&["status", "wobbles"]).exits(0).says("diagnosis").says("flaky in 1 of 1 run");
    assert_eq!(
        run("green", 0).never_says("Diagnosing").json()["tests"][0]["diagnosis"],
        Value::Null
    );

    project.switch("broken", true);
    run("red", 1).says("Diagnosing shop wobbles").never_says("Diagnosing shop broken");
}
