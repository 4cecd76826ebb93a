//! What surrounds the runner: coverage, rustup, and an old nextest.

use crate::support::{Project, Ran};

/// Writes its `version` where coverage data would go, and fails every other time.
fn covered(version: &str) -> String {
    format!(
        r#"#[test] fn t() {{
            use std::io::Write;
            let path = std::env::var("LLVM_PROFILE_FILE").unwrap();
            let mut data = std::fs::File::options().create(true).append(true).open(path).unwrap();
            data.write_all(b"{version} ").unwrap();
            assert!(in_run("{version}") % 2 == 0);
        }}"#
    )
}

#[test]
fn runs_at_the_base_leave_the_user_s_coverage_data_alone() {
    let project = Project::cargo(&covered("old"));
    project.source("src/lib.rs", &covered("new"));
    for runner in ["--runner=nextest", "--runner=libtest"] {
        let mut command = project.flaky_command(&["run", runner, "--no-record", "--vet-time=10m"]);
        command.env("LLVM_PROFILE_FILE", project.outside("data"));
        Ran::from(&mut command).exits(0).says("as often at the base");
        let data = project.read("../data");
        assert!(data.contains("new") && !data.contains("old"), "{runner}: {data}");
    }
}

/// Puts a shell script before the real `program` on the `PATH` of `command`.
#[cfg(unix)]
fn shadow(project: &Project, command: &mut std::process::Command, program: &str, script: &str) {
    use std::os::unix::fs::PermissionsExt;
    let (folder, path) = (project.outside("bin"), std::env::var("PATH").unwrap());
    project.write(folder.join(program), format!("#!/bin/sh\nPATH='{path}'\n{script}\n"));
    std::fs::set_permissions(folder.join(program), PermissionsExt::from_mode(0o755)).unwrap();
    command.env("PATH", format!("{}:{path}", folder.display()));
}

#[cfg(unix)]
#[test]
fn a_nextest_that_is_too_old_is_named() {
    let project = Project::cargo("#[test] fn t() {}");
    let mut command = project.flaky_command(&["run"]);
    shadow(&project, &mut command, "cargo-nextest", "echo cargo-nextest 0.9.76");
    Ran::from(&mut command).exits(3).says("needs nextest 0.9.77 or later, and 0.9.76 is installed");
}

#[cfg(unix)]
#[test]
fn a_pinned_toolchain_is_installed_by_one_caller() {
    let project = Project::cargo("#[test] fn t() {}");
    project.write("rust-toolchain.toml", "[toolchain]\nchannel = 'stable'\n");
    let mut command = project.flaky_command(&["run", "--runner=libtest"]);
    command.env_remove("CARGO");
    for program in ["cargo", "rustc"] {
        let script = format!(
            r#"if [ ! -e "$STATE_DIR/installed" ]; then
                mkdir "$STATE_DIR/installing" || exit 1
                sleep 1; touch "$STATE_DIR/installed"
            fi
            exec {program} "$@""#
        );
        shadow(&project, &mut command, program, &script);
    }
    Ran::from(&mut command).exits(0);
    assert!(project.outside("state/installed").exists());
}
