//! Where history lives, and what counts as the same code, in each kind of checkout.

use serde_json::json;

use crate::gate::LATE;
use crate::support::{Project, Ran, entry, junit};

fn two_packages() -> Project {
    let project = Project::empty();
    project
        .write("Cargo.toml", "[workspace]\nmembers = ['app', 'base', 'other']\nresolver = '3'\n");
    for (name, rest) in
        [("app", "[dependencies]\nbase.path = '../base'"), ("base", ""), ("other", "")]
    {
        project.write(
            format!("{name}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}\n"),
        );
        project.write(format!("{name}/src/lib.rs"), "");
    }
    project.source("app/src/lib.rs", "#[test] fn moody() { assert!(!switch(\"broken\")) }");
    project.write(".gitignore", "target\nCargo.lock\n");
    project
}

#[test]
fn a_flip_needs_the_package_and_all_that_it_depends_on_unchanged() {
    let project = two_packages();
    let from = project.commit();
    project.flaky(&["run"]).exits(0);
    project.write("other/src/lib.rs", "// changed");
    project.write("README.md", "changed");
    let to = project.commit();
    project.switch("broken", true);
    assert_eq!(entry(&project.json(&["run"], 1), "moody")["flip"], json!({"from": from, "to": to}));
    project
        .flaky(&["status", "moody"])
        .exits(0)
        .says("suspected")
        .says(&from[..10])
        .says(&to[..10])
        .says("not quarantined");

    project.write("base/src/lib.rs", "// changed, and not committed");
    project.switch("broken", false);
    assert_eq!(project.json(&["run"], 0)["tests"], json!([]));
}

#[test]
fn other_features_or_flags_are_other_code() {
    let project = two_packages();
    project.flaky(&["run"]).exits(0);
    project.switch("broken", true);
    assert_eq!(entry(&project.json(&["run", "--all-features"], 1), "moody")["flip"], json!(null));
}

/// Whether a failure and then a pass, with `between` in between, prove the test flaky.
fn is_same_code(project: &Project, label: &str, between: impl FnOnce()) -> bool {
    project.write("../r.xml", junit(&[("t", LATE)]));
    project.flaky(&["gate", "../r.xml", "--env", label]).exits(1).never_says("warning");
    between();
    project.write("../r.xml", junit(&[("t", None)]));
    project.flaky(&["gate", "../r.xml", "--env", label]).exits(0);
    project.json(&["status", "t", "--env", label], 0)["tests"][0]["state"] == "flaky"
}

#[test]
fn the_same_code_is_the_same_contents_in_every_kind_of_repository() {
    let kinds: [&[&[&str]]; 5] = [
        &[],
        &[&["init", "-q"]],
        &[&["init", "-q", "--object-format=sha256"]],
        &[&["init", "-q"], &["config", "core.splitIndex", "true"]],
        &[
            &["init", "-q"],
            &["config", "core.repositoryFormatVersion", "1"],
            &["config", "extensions.partialClone", "origin"],
        ],
    ];
    for commands in kinds {
        let project = Project::empty();
        project.write("src/a.py", "1");
        commands.iter().for_each(|command| drop(project.git(command)));
        if !commands.is_empty() {
            project.commit();
        }
        assert!(
            is_same_code(&project, "output", || project.write("src/__pycache__/a.pyc", "x")),
            "{commands:?}"
        );
        assert!(
            !is_same_code(&project, "edited", || project.write("src/a.py", "22")),
            "{commands:?}"
        );
        assert!(
            !is_same_code(&project, "untracked", || project.write("src/new/b.py", "3")),
            "{commands:?}"
        );
    }
}

#[test]
fn committing_the_same_contents_changes_nothing_and_an_ignored_workspace_is_outside_git() {
    let project = Project::empty();
    project.write("a.py", "1");
    project.commit();
    project.write("a.py", "22");
    assert!(is_same_code(&project, "committed", || drop(project.commit())));

    let nested = Project::cargo("");
    std::fs::remove_dir_all(nested.root.join(".git")).unwrap();
    nested.git(&["init", "-q", ".."]);
    nested.write("../.gitignore", "*\n");
    assert!(!is_same_code(&nested, "ignored", || nested.write("src/lib.rs", "// changed")));
}

#[test]
fn worktrees_share_a_history_that_survives_cargo_clean_and_a_shallow_clone_works() {
    let project = Project::cargo("#[test] fn sound() {}");
    project.commit();
    project.flaky(&["run"]).exits(0);
    Ran::from(project.command("cargo").arg("clean")).exits(0);
    project.git(&["worktree", "add", "-q", "../linked"]);
    project.git(&[
        "clone",
        "-q",
        "--depth=1",
        &format!("file://{}", project.root.display()),
        "../shallow",
    ]);
    for (dir, runs) in [("linked", 2), ("shallow", 1)] {
        let there = |args: &[&str]| {
            Ran::from(project.flaky_command(args).current_dir(project.outside(dir).join("src")))
                .exits(0)
        };
        there(&["run"]).never_says("warning");
        assert_eq!(there(&["status", "--json"]).json()["runs"], runs);
    }
}

#[test]
fn history_can_live_under_target() {
    let project = Project::cargo("#[test] fn sound() {}");
    project.write(".config/flaky.toml", "history = 'target'\n");
    project.flaky(&["run"]).exits(0);
    let path = project.flaky(&["history", "path"]).exits(0).stdout;
    assert_eq!(std::path::Path::new(path.trim()), project.root.join("target/flaky"));
    assert!(project.root.join("target/flaky").is_dir());
}

#[test]
fn an_edit_that_git_is_told_to_overlook_is_other_code() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        for split in ["false", "true"] {
            let project = Project::empty();
            project.write("a.py", "1");
            project.commit();
            project.git(&["config", "core.splitIndex", split]);
            project.git(&["update-index", flag, "a.py"]);
            assert!(is_same_code(&project, "kept", || {}), "{flag} {split}");
            assert!(
                !is_same_code(&project, "new", || project.write("a.py", "22")),
                "{flag} {split}"
            );
        }
    }
}

#[test]
fn a_new_dependency_reaches_nextest_s_filters_at_once() {
    let project = two_packages();
    let dependants =
        |code| project.json(&["run", "-E", "rdeps(other)"], code)["counts"]["passed"].clone();
    // The second run finds a target folder to keep the graph in, and the third uses it.
    assert_eq!([dependants(1), dependants(1), dependants(1)], [0, 0, 0]);
    project.write("app/Cargo.toml", project.read("app/Cargo.toml") + "other.path = '../other'\n");
    assert_eq!(dependants(0), 1);
}

#[test]
fn a_broken_test_of_the_current_member_is_red() {
    let project = Project::cargo("#[test] fn sound() {}");
    project.write("Cargo.toml", project.read("Cargo.toml") + "[workspace]\nmembers = ['part']\n");
    project.write("part/Cargo.toml", "[package]\nname = 'part'\nedition = '2024'\n");
    project.write("part/src/lib.rs", "#[test] fn broken() { panic!() }");
    project.flaky(&["run"]).exits(0);
    project.flaky(&["run", "--manifest-path", "part/Cargo.toml"]).exits(1).says("part broken");
    let mut inside = project.flaky_command(&["run"]);
    Ran::from(inside.current_dir(project.root.join("part/src"))).exits(1).never_says("sound");
}

/// Records a run with these variables, and returns what history has of it.
fn recorded(project: &Project, variables: &[(&str, &str)]) -> (serde_json::Value, String) {
    project.write("../results.xml", junit(&[("t", None)]));
    let history = ["--history", "../history"];
    let mut gate = project.flaky_command(&["gate", "../results.xml", "--record"]);
    let said = Ran::from(gate.args(history).envs(variables.iter().copied()));
    let runs = project.json(&[&["history", "export"][..], &history].concat(), 0);
    (runs["runs"].as_array().unwrap().last().unwrap().clone(), said.exits(0).text())
}

#[test]
fn a_sparse_checkout_is_clean() {
    let project = Project::empty();
    project.write("here/a.py", "1");
    project.write("elsewhere/b.py", "2");
    project.commit();
    project.git(&["sparse-checkout", "set", "here"]);
    assert_eq!(recorded(&project, &[]).0["dirty"], false);
    std::fs::remove_file(project.root.join("here/a.py")).unwrap();
    assert_eq!(recorded(&project, &[]).0["dirty"], true);
}

#[test]
fn another_user_s_checkout_is_trusted_in_ci_and_named_elsewhere() {
    let project = Project::empty();
    project.write("a.py", "1");
    let commit = project.commit();
    project.git(&["init", "--quiet", "--bare", "../origin.git"]);
    project.git(&["remote", "add", "origin", "../origin.git"]);
    // Only root can give a folder away. For others git pretends, but libgit2 does not.
    let is_given_away = std::os::unix::fs::chown(&project.root, Some(65_534), None).is_ok();
    let pretend = ("GIT_TEST_ASSUME_DIFFERENT_OWNER", if is_given_away { "0" } else { "1" });

    assert_eq!(recorded(&project, &[pretend, ("CI", "true")]).0["commit"], *commit);
    let mut sync = project.flaky_command(&["history", "sync", "git:origin", "--json"]);
    assert_eq!(Ran::from(sync.env("CI", "true")).json()["synced"], true);
    assert_eq!(recorded(&project, &[pretend]).1.contains("safe.directory"), is_given_away);
}
