//! `stress`, `diagnose` and `verify` with `--command`.

use serde_json::json;

use super::{GO, JEST, PYTEST, flaky, runners};
use crate::stress::AMPLE;
use crate::support::{Ran, entry};

#[test]
fn the_polluter_is_named() {
    for (runner, polluter) in [(GO, "TestSpoiler"), (PYTEST, "test_spoiler"), (JEST, "spoiler")] {
        let project = runners::project(runner.fixture);
        project.switch("order", true);
        let run = |args: &[&str]| {
            let ours = [runner.victim, "--json", "--command", runner.command, AMPLE];
            Ran::from(&mut flaky(&project, &[args, &ours].concat()))
        };
        let found = run(&["diagnose"]).exits(0).says("Not tried").json();
        assert_eq!(
            json!([found["cause"], found["culprits"]]),
            json!(["order", [format!("{} {polluter}", runner.suite)]]),
            "{found:#}"
        );
        assert_eq!(run(&["verify"]).exits(1).json()["result"], "failing");
    }
}

#[test]
fn a_seed_decides_the_order_of_a_set_in_python() {
    let project = runners::project("pytest");
    project.write(
        "tests/test_set.py",
        "def test_first():\n    assert next(iter({'a', 'b'})) == 'a'\n",
    );
    let args = ["stress", "--json", "--lever=random", "--command=pytest tests/test_set.py", AMPLE];
    let document = Ran::from(&mut flaky(&project, &args)).exits(1).json();
    let found = entry(&document, "test_first");
    assert_eq!(found["lever"], "random", "{found:#}");
    let replay =
        found["replay"].as_array().unwrap().iter().skip(2).map(|word| word.as_str().unwrap());
    Ran::from(&mut flaky(&project, &Vec::from_iter(replay))).exits(1).says("with the random seed");
}

#[test]
fn bisect_finds_the_commit_with_the_installed_packages_and_from_a_subfolder() {
    let project = runners::project("js");
    let commit = |body: &str| {
        project.write("app/package.json", "{}");
        project.write("app/pay.test.js", format!("test('pays', () => {{ {body} }});"));
        project.commit()
    };
    let good = commit("");
    // A test that always fails needs the fewest runs, and each takes half a second.
    let bad = commit("throw 1");
    let args = ["bisect", "pays", "--json", "--good", &good, "--command=../node_modules/.bin/jest"];
    let found = Ran::from(flaky(&project, &args).current_dir(project.root.join("app")));
    assert_eq!(found.exits(0).json()["commit"], *bad);
    assert!(project.root.join("node_modules/jest/package.json").exists());
}
