//! Comparing a change with its base.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{RUN, change, failing, in_pull_request, with_history};
use crate::support::{Project, Ran, entry};

const PASSING: &str = "#[test] fn t() { in_run(\"t\"); }";
/// Its second attempt passes, and then one in five.
const MOSTLY: &str = "n != 2 && n % 5 != 0";

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let walk = ignore::WalkBuilder::new(dir).standard_filters(false).build();
    let paths = walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

#[test]
fn a_regression_is_blamed_until_it_is_mended_and_the_repository_stays_as_it_was() {
    let project = with_history(PASSING, 1);
    let good = project.git(&["rev-parse", "HEAD"]);
    let bad = change(&project, &failing(MOSTLY));
    let before = files(&project.root.join(".git"));
    let run = project.flaky(&RUN).exits(1).says("this change made it fail").json();
    let comparison = &entry(&run, "t")["comparison"];
    assert_eq!(
        (&comparison["commit"], &comparison["base"]["failures"]),
        (&good.clone().into(), &0.into())
    );
    assert!(before == files(&project.root.join(".git")));

    // The next commit of the default branch is still compared with the last sound one.
    change(&project, &format!("{} // later", failing(MOSTLY)));
    let run = project.flaky(&RUN).exits(1).says(&good[..10]).json();
    assert_eq!(entry(&run, "t")["failing_since"], *bad);
    project.flaky(&["run", "--no-run"]).exits(0).never_says("Compiling");
}

#[test]
fn a_comment_is_not_blamed_when_the_machine_got_worse() {
    let source = r#"#[test] fn t() { assert!(!switch("slow") || in_run("t") % 2 == 0) }"#;
    let project = with_history(source, 3);
    project.switch("slow", true);
    change(&project, &format!("{source} // a comment"));
    in_pull_request(&project, &[]).exits(0).says("it fails as often at the base");
}

#[test]
fn a_rare_flake_needs_no_build_and_passed_code_no_repeats() {
    let project = with_history(PASSING, 1);
    change(&project, &failing("false"));
    project.flaky(&RUN).exits(0).says("no worse than its record").never_says("Building");
    project.flaky(&RUN).exits(0).never_says("whether this change is to blame");
}

#[test]
fn a_quarantined_test_that_is_made_worse_is_blamed() {
    let project = with_history(&failing("false"), 1);
    change(&project, &failing("n % 3 != 0"));
    project.flaky(&RUN).exits(1).says("this change made it fail");
}

#[test]
fn a_change_to_cargo_s_settings_is_a_change() {
    let project = Project::cargo(&format!(
        "#[test] fn t() {{ let n = in_run(\"t\"); assert!(std::env::var(\"RACY\").is_err() || !({MOSTLY})) }}"
    ));
    project.write(".cargo/config.toml", "[env]\nRACY = \"1\"\n");
    project.commit();
    for runner in ["--runner=nextest", "--runner=libtest"] {
        in_pull_request(&project, &[runner]).exits(1).says("this change made it fail");
    }
}

#[test]
fn the_base_is_head_for_edits_the_fork_for_a_branch_or_the_one_named() {
    let project = Project::cargo(PASSING);
    let fork = project.git(&["rev-parse", "HEAD"]);
    project.git(&["switch", "--quiet", "--create=topic"]);
    change(&project, &failing(MOSTLY));
    project.write("notes.md", "");
    project.commit();
    let run = |args: &[&str]| project.flaky(&[&RUN[..], &["--no-record"], args].concat());
    project.write("stray.txt", "");
    run(&[]).exits(1).says(&fork[..10]);
    run(&["--base=absent"]).exits(2).says("not a commit");

    project.git(&["switch", "--quiet", "main"]);
    let second = change(&project, &format!("{PASSING} // second"));
    project.source("src/lib.rs", &failing(MOSTLY));
    run(&[]).exits(1).says(&second[..10]);
    run(&["--base=HEAD~"]).exits(1).says(&fork[..10]);
}

#[test]
fn a_shallow_checkout_fetches_the_base_and_stays_shallow() {
    let origin = Project::cargo(PASSING);
    let base = origin.git(&["rev-parse", "HEAD"]);
    origin.git(&["switch", "--quiet", "--create=topic"]);
    change(&origin, &failing(MOSTLY));
    origin.commit();
    origin.git(&["switch", "--quiet", "main"]);
    let clone = Project::empty();
    clone.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        "--branch=topic",
        &format!("file://{}", origin.root.display()),
        ".",
    ]);
    let before = files(&clone.root.join(".git"));
    in_pull_request(&clone, &[]).exits(1).says("Fetching").says("against 0 of").says(&base[..10]);
    assert!(before == files(&clone.root.join(".git")));
}

#[test]
fn without_a_base_the_record_decides_and_with_neither_only_mostly_failing_blocks() {
    let project = Project::cargo(PASSING);
    std::fs::remove_dir_all(project.root.join(".git")).unwrap();
    let run = |history: &str| project.flaky(&[&RUN[..], &["--history", history]].concat());
    (0..10).for_each(|_| drop(run("../kept").exits(0)));
    project.source("src/lib.rs", &failing("n % 2 == 1"));
    run("../kept").exits(1).says("and 0 of 10 runs before it").says("no git repository");
    run("../empty").exits(0).says("it was not compared with the base");
    project.source("src/lib.rs", &failing(MOSTLY));
    run("../other").exits(1).says("it fails more often than it passes");
}

#[test]
fn a_base_that_lacks_an_ignored_file_clears_nothing() {
    let reads =
        |rest: &str| rest.replace("fn t() {", "fn t() { std::fs::read(\"local.env\").unwrap();");
    let project = Project::cargo(&reads(PASSING));
    project.write(".gitignore", "target\nlocal.env\n");
    project.write("local.env", "");
    project.commit();
    change(&project, &reads(&failing(MOSTLY)));
    project.flaky(&RUN).exits(1).says("never passes in a clean copy");
}

#[test]
fn the_base_reuses_the_built_dependencies() {
    let library = Project::cargo("");
    library.write(
        "Cargo.toml",
        "[package]\nname = \"stock\"\nversion = \"0.1.0\"\nedition = \"2024\"\n",
    );
    library.source("build.rs", "fn main() { attempt(\"built\"); }");
    library.commit();
    let project = Project::cargo(PASSING);
    let dependency = format!("[dependencies]\nstock.git = 'file://{}'\n", library.root.display());
    project.write("Cargo.toml", project.read("Cargo.toml") + &dependency);
    let run = || Ran::from(project.flaky_command(&RUN).env("CARGO_HOME", project.outside("cargo")));
    run().exits(0);
    project.commit();
    change(&project, &failing(MOSTLY));
    run().exits(1).says("this change made it fail");
    assert_eq!(project.attempts("built"), 1);
}

#[test]
fn neither_a_lucky_pass_nor_an_innocent_edit_clears_a_regression() {
    let project = with_history("#[test] fn t() {}", 1);
    change(
        &project,
        &failing("n % 3 != 0").replace("let n", "if switch(\"luck\") { return } let n"),
    );
    project.switch("luck", true);
    project.flaky(&RUN).exits(0);
    project.switch("luck", false);
    project.flaky(&RUN).exits(1).says("this change made it fail");

    project.write("notes.rs", "// innocent");
    project.flaky(&RUN).exits(0).says("as often at the base");
    project.commit();
    project.flaky(&RUN).exits(1).says("this change made it fail");
}

#[test]
fn the_base_gets_the_ignored_settings_of_this_machine() {
    let unless_unset = "if !std::path::Path::new(\".env\").exists() { return } let n";
    let project = Project::cargo(&failing("n % 3 != 0").replace("let n", unless_unset));
    project.write(".git/info/exclude", ".env");
    project.write(".env", "URL=here");
    project.write("notes.rs", "// innocent");
    project.flaky(&RUN).exits(0).says("as often at the base");
}
