//! Each option in the help of the two runners works as it does there, or is refused with the reason.

use std::collections::BTreeSet;

use super::{Call, Runner, assert_same_main_pass, starts, tests, workspace};
use crate::support::{Project, Ran};

/// Command lines that start the same tests in the same way under both runners and under us.
const SHARED: [&str; 7] = [
    "--color never -v --locked --offline --frozen --ignore-rust-version --future-incompat-report",
    "--package part --lib --bins --bin my-bin --tests --test api --all-features --timings",
    "--all --exclude shop --examples --example demo --benches --bench speed --no-default-features",
    "--workspace --all-targets --features wanted --no-fail-fast -j 1 --manifest-path Cargo.toml",
    "--lib -vrp tool --target-dir ../target --config 'env.A=\"b\"' --target host-tuple",
    "--lib adds -- --exact adds_twice --nocapture",
    "--lib -- --include-ignored --skip twice",
];

const NEXTEST: [&str; 9] = [
    "--no-pager --verbose --build-jobs 1 --cargo-profile test --cargo-message-format short",
    "--cargo-quiet --cargo-quiet --run-ignored only --platform-filter target --max-fail 2",
    "--cargo-verbose --cargo-verbose --partition count:2/2 --ignore-default-filter --fail-fast",
    "--filterset 'test(adds)' --test-threads 3 --retries 2 --flaky-result fail --no-tests fail",
    "--failure-output final --success-output never --status-level all --final-status-level all",
    "--no-output-indent --show-progress none --no-input-handler --max-progress-running 1",
    "--hide-progress-bar --no-capture --override-version-check --user-config-file none",
    "--config-file ../other.toml --profile other --message-format human",
    "--tracer 'env TRACED=yes' twice",
];

const LIBTEST: [&str; 2] = [
    "--lib --verbose --jobs 1 --profile test -- --test-threads 1 --show-output --ignored",
    "--test own -- first --level 3 --loud",
];

/// A command line, and a part of the reason.
const REFUSED: [(Runner, &str, &str); 10] = [
    (Runner::Nextest, "--unit-graph", "runs no test"),
    (Runner::Nextest, "--debugger gdb", "debugging session"),
    (Runner::Nextest, "--stress-count 2", "cargo flaky repeat"),
    (Runner::Nextest, "--stress-duration 1s", "cargo flaky repeat"),
    (Runner::Nextest, "--persist-extract-tempdir", "--extract-to"),
    (Runner::Nextest, "--cargo-message-format json", "build's output"),
    (Runner::Libtest, "--unit-graph", "runs no test"),
    (Runner::Libtest, "--message-format json", "--json"),
    (Runner::Libtest, "-- --list", "runs no test"),
    (Runner::Libtest, "-- --format json", "--json"),
];

/// The options that have tests of their own, here or in other files.
const ELSEWHERE: &str = "--help --doc --quiet --release --no-run --rerun --tool-config-file \
    --archive-file --archive-format --extract-to --extract-overwrite --workspace-remap \
    --cargo-metadata --binaries-metadata --target-dir-remap --build-dir-remap \
    --message-format-version";

fn every_kind_of_target() -> Project {
    let project = workspace("");
    let files = ["src/bin/my-bin", "tests/api", "examples/demo", "benches/speed"];
    for (file, name) in files.into_iter().zip(["in_bin", "in_api", "in_demo", "in_speed"]) {
        let path = format!("part/{file}.rs");
        tests(&project, &path, &[("", name)]);
        project.write(&path, project.read(&path) + "#[allow(dead_code)] fn main() {}");
    }
    let own = "[[test]]\nname = 'own'\nharness = false\ntest = false\n";
    project.write("part/Cargo.toml", project.read("part/Cargo.toml") + own);
    project.source("part/tests/own.rs", &format!("fn main() {{ note(\"own\") }} {}", super::NOTE));
    project.write("other.toml", "[profile.other]\ndefault-filter = 'test(in_)'\n");
    Ran::from(project.command("cargo").args(["generate-lockfile", "--offline"])).exits(0);
    project
}

#[test]
fn each_option_starts_what_it_does_in_the_runner() {
    let project = every_kind_of_target();
    for (runner, own) in [(Runner::Nextest, &NEXTEST[..]), (Runner::Libtest, &LIBTEST)] {
        for args in SHARED.iter().chain(own) {
            assert!(!assert_same_main_pass(&project, Call::new(runner, "part", args)).is_empty());
        }
    }
    for (runner, args, reason) in REFUSED {
        Ran::from(&mut Call::new(runner, "", args).ours(&project, &["run"])).exits(2).says(reason);
    }
}

#[test]
fn no_option_of_either_help_is_left_out() {
    let project = Project::empty();
    let help = [&["nextest", "run", "--help"][..], &["test", "--help"]]
        .map(|args| Ran::from(project.command("cargo").args(args)).exits(0).stdout);
    let option = regex::Regex::new(r"(?m)^(?:  -\w, |      )(--[a-z-]+)").unwrap();
    let offered: BTreeSet<_> = (help.iter().flat_map(|text| option.captures_iter(text)))
        .map(|found| found[1].to_owned())
        .collect();
    assert!(offered.contains("--partition") && offered.contains("--doc"));
    let lines = [&SHARED[..], &NEXTEST, &LIBTEST, &REFUSED.map(|it| it.1), &[ELSEWHERE]].concat();
    let tried: BTreeSet<_> =
        lines.iter().flat_map(|line| line.split(' ')).map(String::from).collect();
    assert_eq!(Vec::from_iter(offered.difference(&tried)), [&""; 0]);
}

#[test]
fn options_that_change_only_what_is_printed_or_built_are_taken() {
    let project = workspace("");
    let count = |runner, args| {
        let mut call = Call::new(runner, "tool", args);
        call.env = &[("NEXTEST_EXPERIMENTAL_LIBTEST_JSON", "1")];
        starts(&project, call.ours(&project, &["run"]), 0).len()
    };
    assert_eq!(count(Runner::Libtest, "--quiet -- --format terse"), 1);
    assert_eq!(
        count(Runner::Nextest, "--message-format libtest-json --message-format-version 0.1"),
        1
    );
}

#[test]
fn a_run_without_tests_ends_as_the_runner_s_does() {
    let project = workspace("");
    for runner in [Runner::Nextest, Runner::Libtest] {
        assert!(assert_same_main_pass(&project, Call::new(runner, "tool", "--no-run")).is_empty());
    }
    for args in ["absent --no-tests pass", "absent --no-tests=warn"] {
        assert!(
            assert_same_main_pass(&project, Call::new(Runner::Nextest, "tool", args)).is_empty()
        );
    }
    let none = Call::new(Runner::Nextest, "tool", "absent");
    assert_same_main_pass(&project, Call { env: &[("NEXTEST_NO_TESTS", "pass")], ..none });
    starts(&project, none.plain(&project), 4);
    starts(&project, none.ours(&project, &["run"]), 1);

    project.write("tool/src/lib.rs", "does not compile");
    starts(&project, none.ours(&project, &["run", "--no-run"]), 3);
}

#[test]
fn a_build_is_reused_as_nextest_reuses_it() {
    let project = workspace("");
    let archive = ["nextest", "archive", "-p=tool", "--archive-file=../tests"];
    Ran::from(project.command("cargo").args(archive).arg("--archive-format=tar-zst")).exits(0);
    std::fs::create_dir(project.outside("x")).unwrap();
    let extracted =
        "--archive-file ../tests --archive-format tar-zst --extract-to ../x --extract-overwrite";
    let described = "--cargo-metadata ../x/target/nextest/cargo-metadata.json --workspace-remap . \
        --binaries-metadata ../x/target/nextest/binaries-metadata.json \
        --target-dir-remap ../x/target --build-dir-remap ../x/target";
    for args in [extracted, described] {
        let call = Call::new(Runner::Nextest, "", args);
        assert_eq!(assert_same_main_pass(&project, call), ["in_tool"]);
        Ran::from(&mut call.ours(&project, &["run", "-p=part"]))
            .exits(2)
            .says("cannot be used with");
    }
}
