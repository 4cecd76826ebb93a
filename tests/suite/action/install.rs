//! How the Action gets the tool: from PATH, a release, or a build.

use std::path::Path;

use super::runner::{GitHub, Job};
use super::{gate, repository};
use crate::support::{BINARY, Ran};

const ARCHIVE: &str = "cargo-flaky-x86_64-unknown-linux-musl.tar.gz";

fn program(github: &GitHub, path: &Path, body: &str) {
    github.project.write(path, format!("#!/bin/sh\n{body}\n"));
    Ran::from(github.project.command("chmod").arg("+x").arg(path)).exits(0);
}

/// A repository on runners where `cargo-flaky` is someone else's program, and where `cargo install`
/// only counts its calls and links to our binary.
fn without_the_tool() -> GitHub {
    let github = repository();
    program(&github, &github.project.outside("bin/cargo-flaky"), "echo another tool");
    let install = format!(
        "printf . >>\"$STATE_DIR/builds\"\nwhile [ \"$1\" != --root ]; do shift; done\n\
         mkdir -p \"$2/bin\" && ln -sf '{BINARY}' \"$2/bin/cargo-flaky\""
    );
    program(&github, &github.project.outside("bin/cargo"), &install);
    github
}

/// Hosted runners all have one temporary folder, which is empty at the start of a job.
fn hosted(github: &GitHub) -> Job<'_> {
    let temp = github.project.outside("temp");
    let _ = std::fs::remove_dir_all(&temp);
    std::fs::create_dir(&temp).unwrap();
    let bin = github.project.outside("bin");
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    github.push().set("PATH", &path).set("RUNNER_TEMP", temp.to_str().unwrap())
}

/// Publishes a release whose binary counts its starts, then runs `after` among its files.
fn release(github: &GitHub, after: &str) {
    let version = env!("CARGO_PKG_VERSION");
    let dir =
        github.project.outside(&format!("server/maker/cargo-flaky/releases/download/v{version}"));
    let body = format!("printf . >>\"$STATE_DIR/released\"\nexec '{BINARY}' \"$@\"");
    program(github, &dir.join("cargo-flaky"), &body);
    let script = format!(
        "tar -czf {ARCHIVE} cargo-flaky && shasum -a 256 {ARCHIVE} >{ARCHIVE}.sha256 && {after}"
    );
    Ran::from(github.project.command("sh").current_dir(dir).args(["-c", &script])).exits(0);
}

#[test]
fn the_tool_on_the_path_is_used_when_it_is_ours() {
    let github = repository();
    release(&github, "true");
    gate(&github, &github.push(), None).exits(0);
    assert_eq!(github.project.attempts("released"), 0);
}

#[test]
fn a_release_that_matches_its_checksum_is_used() {
    let github = without_the_tool();
    release(&github, "true");
    let job = hosted(&github);
    gate(&github, &job, None).exits(0);
    assert!(github.project.attempts("released") > 0);
    assert_eq!(github.project.attempts("builds"), 0);
    let added = github.project.read(&job.variables["GITHUB_PATH"]);
    assert!(Path::new(added.trim()).join("cargo-flaky").is_file());
}

#[test]
fn a_release_that_does_not_match_or_has_no_checksum_is_never_started() {
    for damage in [format!("printf '%064d' 0 >{ARCHIVE}.sha256"), format!("rm {ARCHIVE}.sha256")] {
        let github = without_the_tool();
        release(&github, &damage);
        gate(&github, &hosted(&github), None).exits(0).says("built from source");
        assert_eq!(github.project.attempts("released"), 0);
        assert_eq!(github.project.attempts("builds"), 1);
    }
}

#[test]
fn without_a_release_the_tool_is_built_once() {
    let github = without_the_tool();
    for _ in 0..2 {
        gate(&github, &hosted(&github), None).exits(0);
    }
    assert_eq!(github.project.attempts("builds"), 1);
}
