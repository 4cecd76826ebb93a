//! Projects for the real go, pytest, Jest and Vitest, which `.ci/runners` installs. The benchmarks
//! use them too.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Project;

fn installed(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("runners").join(path);
    assert!(path.exists(), "{} is missing: run .ci/runners to install it", path.display());
    path
}

/// A committed copy of `fixtures/runners/NAME`.
pub fn project(name: &str) -> Project {
    let project = Project::fixture(&format!("runners/{name}"));
    if name == "js" {
        // A folder of its own, since Vitest keeps its cache there.
        let modules = project.root.join("node_modules");
        std::fs::create_dir(&modules).unwrap();
        for name in [".bin", "jest", "vitest"] {
            let real = installed(&format!("node/node_modules/{name}"));
            assert!(
                Command::new("ln").arg("-s").arg(real).arg(&modules).status().unwrap().success()
            );
        }
    }
    project.write(".gitignore", "node_modules\ncoverage\n*.db\n");
    project.commit();
    project
}

/// Lets `command` find the runners, and keeps them off the network and out of the user's folders.
pub fn equip<'a>(command: &'a mut Command, project: &Project) -> &'a mut Command {
    let theirs = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
    let ours = ["go/bin", "python/bin"].map(installed).into_iter();
    let path = std::env::join_paths(ours.chain(std::env::split_paths(theirs.unwrap()))).unwrap();
    command
        .env("PATH", path)
        .env("GOCACHE", installed("").join("go-cache"))
        .envs([("GOFLAGS", ""), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local"), ("CGO_ENABLED", "0")])
        .env("npm_config_cache", project.outside("npm"))
        .envs([("npm_config_offline", "true"), ("npm_config_update_notifier", "false")])
        .env("NO_COLOR", "1")
}
