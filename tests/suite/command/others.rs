//! `--results` and `--rerun`, for a runner that we do not know.

use serde_json::json;

use crate::gate::LATE;
use crate::support::{Project, Ran, entry, junit};

const RERUN: [&str; 2] = ["--rerun", "cp ../again.xml {out}"];

/// `../first.xml` holds a failure, and `../again.xml` its pass.
fn project() -> Project {
    let project = Project::empty();
    project.write("source.c", "");
    project.commit();
    project.write("../first.xml", junit(&[("t", LATE), ("sound", None)]));
    project.write("../green.xml", junit(&[("t", None), ("sound", None)]));
    project.write("../again.xml", junit(&[("t", None)]));
    project
}

fn run(project: &Project, script: &str, more: &[&str]) -> Ran {
    let command = format!("sh -c '{script}'");
    project.flaky(&[&["run", "--no-record", "--no-vet", "--command", &command], more].concat())
}

#[test]
fn a_flake_is_green_only_with_a_retry() {
    let project = project();
    let fails = "cp ../first.xml a.xml; exit 1";
    let args = [&["--results", "a.xml", "--json"], &RERUN[..]].concat();
    let judged = run(&project, fails, &args).exits(0).json();
    assert_eq!(entry(&judged, "t")["attempts"], json!(["fail", "pass"]));
    run(&project, fails, &["--results", "a.xml"]).exits(1);
    let prints = [&["--results", "-"], &RERUN[..]].concat();
    run(&project, "cat ../first.xml; exit 1", &prints).exits(0).says("<testsuite");

    let stops = "cp ../first.xml a.xml; exit 1; runner --fail-fast";
    run(&project, stops, &args).exits(1).says("with --fail-fast");

    // The rerun may write where the main pass did.
    let over = ["--results", "a.xml", "--rerun", "sh -c 'cp ../again.xml a.xml; cat a.xml'"];
    run(&project, fails, &over).exits(0);
    assert_eq!(project.read("a.xml"), project.read("../first.xml"));
}

#[test]
fn missing_and_stale_results_are_red() {
    let project = project();
    project.write("../more.xml", junit(&[("more", None)]));
    let both = "mkdir -p out; cp ../green.xml out/a.xml; cp ../more.xml out/b.xml";
    for results in [&["out/a.xml", "out/b.xml"][..], &["out"], &["out/*.xml"]] {
        let args = [&["--results"], results].concat();
        run(&project, "rm -rf out", &args).exits(1).says("incomplete");
        run(&project, both, &args).exits(0).says("3 passed");
        run(&project, "cp ../green.xml out/a.xml", &args).exits(1).says("out/b.xml is stale");
    }
}

#[test]
fn an_exit_code_that_no_failed_test_explains_is_red_in_the_main_pass_and_in_a_retry() {
    let project = project();
    let args = [&["--results", "a.xml"], &RERUN[..]].concat();
    for script in ["cp ../green.xml a.xml; exit 1", "cp ../first.xml a.xml; kill -9 $$"] {
        run(&project, script, &args).exits(1).says("the runner exited with");
    }
    let rerun = ["--rerun", "sh -c 'cat ../again.xml; exit 1'"];
    let args = [&["--results", "a.xml"], &rerun[..]].concat();
    run(&project, "cp ../first.xml a.xml; exit 1", &args).exits(1).says("it failed again");
    project.flaky(&[&["gate", "../first.xml"], &rerun[..]].concat()).exits(1);
}

#[test]
fn a_command_that_cannot_work_is_refused_before_it_runs() {
    let project = project();
    for (args, code, words) in [
        (&["--command", "make test"][..], 2, "--results"),
        (&["--command", "pytest && true"], 2, "needs a shell"),
        (&["--command", "CI=1 pytest"], 2, "`env`"),
        (&["--command", "pytest", "tests/"], 2, "within the command's quotes"),
        (&["--command", "pytest", "--release"], 2, "--release"),
        (&["--results", "a.xml"], 2, "--command"),
        (&["--command", "true", "--results", "a.xml", "--junit", "a.xml"], 2, "overwritten"),
        (&["--command", "./no-such-runner", "--results", "a.xml"], 3, "no-such-runner"),
    ] {
        project.flaky(&[&["run"], args].concat()).exits(code).says(words);
    }
}
