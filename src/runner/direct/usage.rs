//! Whether a project runs its tests with nextest alone, by its settings and scripts.

use camino::Utf8PathBuf;

use crate::runner::{RunnerKind, Selection};
use crate::workspace::{NEXTEST_FILE, Workspace, files};

const WORKFLOWS: &str = ".github/workflows";
const SCRIPTS: [&str; 6] =
    [".gitlab-ci.yml", ".circleci/config.yml", "Makefile", "Makefile.toml", "justfile", "Justfile"];

/// That nextest is installed says nothing of the project.
pub fn is_nextest_only(workspace: &Workspace, selection: &Selection) -> bool {
    let top = workspace.top();
    let workflows = top.join(WORKFLOWS).read_dir_utf8().into_iter().flatten().flatten();
    let paths = workflows.map(|entry| entry.into_path()).chain(SCRIPTS.map(|it| top.join(it)));
    let read = |path: Utf8PathBuf| files::read_text(&path).ok().flatten();
    let scripts = paths.filter_map(read).collect::<Vec<_>>().join("\n");
    let has_settings =
        selection.config_file.is_some() || workspace.root.join(NEXTEST_FILE).exists();
    selection.runner == Some(RunnerKind::Nextest)
        || ((has_settings || scripts.contains("nextest run")) && !runs_cargo_test(&scripts))
}

/// Projects on nextest still need `cargo test` for their doctests.
fn runs_cargo_test(scripts: &str) -> bool {
    let commands = scripts.lines().filter(|line| !line.trim_start().starts_with('#'));
    commands.filter(|line| !line.contains("--doc")).any(|line| {
        let mut words = line.split_whitespace().skip_while(|word| *word != "cargo").skip(1);
        words.find(|word| !word.starts_with(['+', '-'])) == Some("test")
    })
}

#[cfg(test)]
#[test]
fn only_a_command_that_runs_test_binaries_counts() {
    for (line, wanted) in [
        ("  - run: cargo test --workspace", true),
        ("\tcargo +nightly --locked test", true),
        ("  - run: cargo test --doc", false),
        ("# cargo test is too slow", false),
        ("cargo nextest run --test api", false),
    ] {
        assert_eq!(runs_cargo_test(line), wanted, "{line}");
    }
}
