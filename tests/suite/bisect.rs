//! `bisect`: the commit that it names, and what it leaves behind.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Project, Ran, signal, wait_until};

const SOUND: &str = r#"#[test] fn adds() { attempt("adds"); }"#;
const FLAKY: &str = r#"#[test] fn adds() { assert!(attempt("adds") % 3 != 0); }"#;
const BROKEN: &str = r#"#[test] fn adds() { panic!("another matter"); }"#;
const UNBUILDABLE: &str = "fn (";

/// A commit for each of `sources`, and their ids.
fn history(sources: &[&str]) -> (Project, Vec<String>) {
    let project = Project::cargo(sources[0]);
    let first = project.git(&["rev-parse", "HEAD"]);
    let later = sources[1..].iter().map(|source| {
        project.source("src/lib.rs", source);
        project.commit()
    });
    let ids = [first].into_iter().chain(later).collect();
    (project, ids)
}

fn command(project: &Project, args: &[&str]) -> Command {
    project.flaky_command(&[&["--json", "bisect", "adds"], args].concat())
}

#[track_caller]
fn assert_cleaned_up(project: &Project) {
    let left: Vec<_> = project.outside("tmp").read_dir().unwrap().collect();
    assert!(left.is_empty(), "{left:?}");
}

#[track_caller]
fn bisect(project: &Project, args: &[&str]) -> Ran {
    let ran = Ran::from(&mut command(project, args));
    assert_cleaned_up(project);
    ran
}

/// Every file of the project, git's own included.
fn files(project: &Project) -> BTreeMap<PathBuf, Vec<u8>> {
    let walk = ignore::WalkBuilder::new(&project.root).standard_filters(false).build();
    let paths = walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

#[cfg(unix)]
#[test]
fn finds_a_commit_on_a_merged_branch_and_touches_nothing() {
    use std::os::unix::fs::PermissionsExt;

    let (project, ids) = history(&[SOUND, SOUND]);
    project.git(&["switch", "--quiet", "--create", "side", &ids[0]]);
    project.write("notes", "one");
    project.commit();
    project.source("src/lib.rs", FLAKY);
    let culprit = project.commit();
    project.write("notes", "two");
    project.commit();
    project.git(&["switch", "--quiet", "main"]);
    project.git(&["merge", "--quiet", "--no-edit", "side"]);
    project.source("src/lib.rs", UNBUILDABLE);
    project.git(&["add", "--all"]);
    project.write("untracked", "mine");

    let hook = project.root.join(".git/hooks/post-checkout");
    project.write(&hook, "#!/bin/sh\ntouch \"$STATE_DIR/hook\"\n");
    std::fs::set_permissions(&hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    project.git(&[
        "config",
        "--global",
        "core.hooksPath",
        hook.parent().unwrap().to_str().unwrap(),
    ]);
    let before = files(&project);
    let mut command = command(&project, &["--good", &ids[1]]);
    command.env("CARGO_TARGET_DIR", project.root.join("target"));
    command.env("GIT_DIR", project.root.join(".git")).env("GIT_WORK_TREE", &project.root);
    command.env("GIT_INDEX_FILE", project.root.join(".git/index"));

    assert_eq!(Ran::from(&mut command).exits(0).json()["commit"], culprit);
    assert!(files(&project) == before);
    assert!(!project.outside("state").join("hook").exists());
    assert_cleaned_up(&project);
}

#[test]
fn skips_commits_that_do_not_build_or_are_broken_and_says_when_that_leaves_a_range() {
    let (project, ids) = history(&[SOUND, BROKEN, SOUND, UNBUILDABLE, FLAKY, FLAKY]);
    let document = bisect(&project, &["--good", &ids[0]]).exits(1).says("leave a range").json();
    assert_eq!(document["commit"], Value::Null);
    assert_eq!(document["suspects"], json!(ids[3..5]));

    let (project, ids) = history(&[SOUND, UNBUILDABLE, BROKEN, SOUND, FLAKY]);
    let ran = bisect(&project, &["--good", &ids[0]]).exits(0).says("in another way");
    assert_eq!(ran.json()["commit"], ids[4]);
}

#[test]
fn finds_the_commit_at_which_a_rate_rose() {
    let seldom = FLAKY.replace("% 3", "% 20");
    let (project, ids) = history(&[&seldom, &seldom, FLAKY, FLAKY]);
    let ran = bisect(&project, &["--good", &ids[0]]).exits(0).says("fails more often");
    assert_eq!(ran.json()["commit"], ids[2]);
}

#[test]
fn checks_both_ends() {
    let (project, ids) = history(&[FLAKY, FLAKY, SOUND]);
    let ran = bisect(&project, &["--good", &ids[0], "--bad", &ids[1]]).exits(1);
    assert_eq!(ran.says("already fails at the good commit").json()["commit"], Value::Null);
    let ran = bisect(&project, &["--good", &ids[0], "--time", "4s"]).exits(1);
    assert_eq!(ran.json()["commit"], Value::Null);
}

#[test]
fn a_commit_without_the_test_is_good_and_a_moved_test_is_followed() {
    let (project, ids) = history(&["", ""]);
    project.source("src/lib.rs", &format!("mod old {{ use super::*; {FLAKY} }}"));
    let culprit = project.commit();
    project.source("src/lib.rs", "");
    project.source("tests/cart.rs", FLAKY);
    project.commit();
    let ran = bisect(&project, &["--good", &ids[0], "--test", "cart"]).exits(0);
    assert_eq!(ran.says("first appears").json()["commit"], culprit);
}

#[test]
fn a_flip_gives_both_ends_for_a_workspace_in_a_subfolder() {
    let project = Project::empty();
    project.write("app/Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2024\"\n");
    project.write(".gitignore", "target\nCargo.lock\n");
    project.source(
        "app/src/lib.rs",
        r#"#[test] fn adds() { assert!(std::fs::metadata("../late").is_err()); }"#,
    );
    let run = || project.flaky(&["run", "--manifest-path", "app/Cargo.toml"]);
    project.commit();
    run().exits(0);
    bisect(&project, &["--manifest-path", "app/Cargo.toml"]).exits(2).says("--good REV");
    project.commit();
    project.write("late", "");
    let culprit = project.commit();
    let last = project.commit();
    run().exits(1);
    project.commit();

    let document =
        Ran::from(command(&project, &[]).current_dir(project.root.join("app"))).exits(0).json();
    assert_eq!((&document["commit"], &document["bad"]), (&json!(culprit), &json!(last)));
}

#[test]
fn a_submodule_follows_each_commit() {
    let (library, _) = history(&[SOUND, FLAKY]);
    let project = Project::cargo("#[cfg(test)] #[path = \"../library/src/lib.rs\"] mod library;");
    let url = library.root.to_str().unwrap();
    project.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "--quiet",
        url,
        "library",
    ]);
    project.git(&["-C", "library", "switch", "--quiet", "--detach", "HEAD~"]);
    let good = project.commit();
    project.git(&["-C", "library", "switch", "--quiet", "main"]);
    let culprit = project.commit();
    project.commit();
    assert_eq!(bisect(&project, &["--good", &good]).exits(0).json()["commit"], culprit);
}

#[cfg(target_os = "linux")]
#[test]
fn finds_a_fault_that_only_a_pause_shows_although_the_threads_have_moved() {
    let test = |first: &str, wait: &str| {
        format!(
            "use std::thread::{{sleep, spawn}};
            #[test] fn adds() {{
                {first}
                let (send, receive) = std::sync::mpsc::channel();
                spawn(move || send.send(7));
                assert!({wait}.is_ok());
            }}"
        )
    };
    let (patient, hasty) =
        ("receive.recv()", "receive.recv_timeout(std::time::Duration::from_millis(400))");
    let moved = test("spawn(|| ()).join().unwrap();", hasty);
    let (project, ids) = history(&[&test("", patient), &test("", hasty), &moved]);
    assert_eq!(bisect(&project, &["--good", &ids[0]]).exits(0).json()["commit"], ids[1]);
}

#[test]
fn refuses_what_it_cannot_search() {
    let (project, ids) = history(&[SOUND, FLAKY, UNBUILDABLE]);
    bisect(&project, &["--good", "nowhere"]).exits(2).says("`nowhere` is not a commit");
    bisect(&project, &["--good", "HEAD", "--bad", &ids[0]]).exits(2).says("is not before");
    bisect(&project, &["--good", &ids[0]]).exits(3).says("cannot build the bad commit");

    let (url, clone) = (format!("file://{}", project.root.display()), project.outside("clone"));
    project.git(&["clone", "--quiet", "--depth=2", &url, clone.to_str().unwrap()]);
    Ran::from(command(&project, &["--good", &ids[0]]).current_dir(&clone))
        .exits(2)
        .says("--unshallow");

    std::fs::remove_dir_all(project.root.join(".git")).unwrap();
    bisect(&project, &["--good", "HEAD"]).exits(2).says("needs a git repository");
}

#[cfg(unix)]
#[test]
fn ctrl_c_removes_the_work_tree() {
    let (project, ids) = history(&[SOUND, SOUND]);
    let mut command = command(&project, &["--good", &ids[0]]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the test has run", || project.attempts("adds") > 0);
    signal("INT", child.id());
    Ran::from(child.wait_with_output().unwrap()).exits(130);
    assert_cleaned_up(&project);
}
