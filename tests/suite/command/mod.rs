//! `run --command`, with the real go, pytest, Jest and Vitest.

mod easier;
mod options;
mod others;
mod provoking;
mod runners;

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, Ran, entry, signal, wait_until};

/// A runner, and what it calls the tests that each project in `fixtures/runners` has.
struct Runner {
    fixture: &'static str,
    command: &'static str,
    fail_fast: &'static str,
    suite: &'static str,
    wobbly: &'static str,
    victim: &'static str,
}

const GO: Runner = Runner {
    fixture: "go",
    command: "go test -count=1 ./...",
    fail_fast: "go test -failfast -p 1 ./...",
    suite: "example.com/shop/cart",
    wobbly: "TestWobbly/a_(b)",
    victim: "TestVictim",
};
const PYTEST: Runner = Runner {
    fixture: "pytest",
    command: "pytest",
    fail_fast: "python -m pytest -x tests",
    suite: "tests/test_cart.py",
    wobbly: "test_wobbly[a (b)]",
    victim: "TestTotal::test_victim",
};
const XDIST: Runner = Runner {
    command: "pytest -n 2 --dist loadfile",
    fail_fast: "pytest -n 2 --maxfail=1",
    ..PYTEST
};
const JEST: Runner = Runner {
    fixture: "js",
    command: "node_modules/.bin/jest",
    fail_fast: "npm test",
    suite: "src/cart.test.js",
    wobbly: "wobbly a (b)",
    victim: "victim",
};
const VITEST: Runner =
    Runner { command: "node_modules/.bin/vitest", fail_fast: "npm run test:vitest", ..JEST };

fn flaky(project: &Project, args: &[&str]) -> Command {
    let mut command = project.flaky_command(args);
    runners::equip(&mut command, project);
    command
}

/// Runs `command` with only these switches on, and no history.
fn run(project: &Project, switches: &[&str], command: &str, more: &[&str]) -> Ran {
    switches.iter().for_each(|name| project.switch(name, true));
    let args = [&["run", "--no-record", "--no-vet", "--command", command], more].concat();
    let ran = Ran::from(&mut flaky(project, &args));
    switches.iter().for_each(|name| project.switch(name, false));
    ran
}

#[track_caller]
fn judged(project: &Project, switches: &[&str], command: &str, code: i32) -> Value {
    run(project, switches, command, &["--json"]).exits(code).json()
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "`{words}` is not in {value:#}");
}

impl Runner {
    fn project(&self) -> Project {
        runners::project(self.fixture)
    }

    fn a_flake_is_green_and_under_fail_fast_leaves_nothing_unrun(&self) {
        let project = self.project();
        for command in [self.command, self.fail_fast] {
            let run = judged(&project, &["flaky"], command, 0);
            let wobbly = entry(&run, self.wobbly);
            assert_eq!(wobbly["suite"], self.suite);
            assert_eq!(wobbly["attempts"], json!(["fail", "pass"]));
            assert_says(&wobbly["message"], "too late");
            assert_eq!([&run["counts"]["passed"], &run["counts"]["flaky"]], [3, 1]);
        }
    }

    fn a_break_is_red_even_behind_a_flake_under_fail_fast(&self) {
        let project = self.project();
        let run = judged(&project, &["flaky", "broken"], self.fail_fast, 1);
        assert_says(&entry(&run, self.victim)["why"], "it failed again");
        assert_eq!(entry(&run, self.wobbly)["verdict"], "flaky");
        // The main pass, and one more to see the flake in its company. No retry runs other tests.
        assert!((1..=2).contains(&project.attempts("opens")));
        assert_eq!(project.attempts("wobbly"), 3);
    }

    fn an_order_break_is_red(&self) {
        let args = ["--json", "--vet-time", "1ms"];
        let run = run(&self.project(), &["order"], self.command, &args).exits(1).json();
        assert_eq!(entry(&run, self.victim)["attempts"], json!(["fail", "pass"]));
        assert_says(&entry(&run, self.victim)["why"], "it passes alone");
    }

    fn a_pass_on_what_the_failure_left_behind_is_red(&self) {
        let args = ["--json", "--vet-time", "1ms"];
        let run = run(&self.project(), &["leftover"], self.command, &args).exits(1).json();
        assert_says(&entry(&run, self.victim)["why"], "made.db");
    }

    fn what_fails_outside_the_tests_is_red_with_or_without_a_flake(&self) {
        let project = self.project();
        for switch in ["dies", "unloadable", "unhandled"] {
            assert_eq!(
                judged(&project, &[switch], self.command, 1)["incomplete"],
                true,
                "{switch}"
            );
        }
        judged(&project, &["unhandled", "flaky"], self.command, 1);
    }

    fn an_interrupt_records_nothing(&self) {
        let project = self.project();
        project.switch("hang", true);
        let mut command = flaky(&project, &["run", "--command", self.command]);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the test hangs", || project.attempts("hanging") > 0);
        signal("INT", child.id());
        Ran::from(child.wait_with_output().unwrap()).exits(130);
        assert_eq!(project.json(&["status"], 0)["runs"], 0);
    }
}

/// The tests that hold for every runner, and those that are listed.
macro_rules! tests_of {
    ($module:ident, $runner:ident $(, $more:ident)*) => {
        tests_of!(@ $module $runner $($more)*
            a_flake_is_green_and_under_fail_fast_leaves_nothing_unrun
            an_order_break_is_red
            what_fails_outside_the_tests_is_red_with_or_without_a_flake
            an_interrupt_records_nothing
            a_break_is_red_even_behind_a_flake_under_fail_fast
        );
    };
    (@ $module:ident $runner:ident $($test:ident)*) => {
        mod $module {
            $(#[test] fn $test() { super::$runner.$test() })*
        }
    };
}

tests_of!(go, GO, a_pass_on_what_the_failure_left_behind_is_red);
tests_of!(pytest, PYTEST, a_pass_on_what_the_failure_left_behind_is_red);
tests_of!(xdist, XDIST);
tests_of!(jest, JEST, a_pass_on_what_the_failure_left_behind_is_red);
tests_of!(vitest, VITEST, a_pass_on_what_the_failure_left_behind_is_red);
