//! We start the tests that plain `cargo nextest run` and `cargo test` start, with the same arguments,
//! folder and environment. Each test of the workspace here writes down how it was started.

mod flags;
mod starts;
mod tools;

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::{Project, Ran};

/// `note("name")` writes the name, the folder, the arguments and the variables into a new file.
const NOTE: &str = r#"
#[allow(dead_code)]
fn note(name: &str) {
    let args: Vec<_> = std::env::args().collect();
    let mut fields = vec![format!("test={name}"), format!("args={}", args.join(" "))];
    fields.push(format!("folder={}", std::env::current_dir().unwrap().display()));
    fields.extend(std::env::vars().map(|(name, value)| format!("{name}={value}")));
    let number = attempt("starts");
    std::fs::write(state(&format!("start-{number}")), fields.join("\0")).unwrap();
    assert!(std::fs::remove_file(state(&format!("fail-{name}"))).is_err(), "late");
}
"#;

/// These differ between any two starts, or say only who called the runner.
const PASSING: [&str; 8] = [
    "RUN_ID",
    "NEXTEST_RUN_ID",
    "NEXTEST_ATTEMPT_ID",
    "NEXTEST_TEST_GLOBAL_SLOT",
    "RUST_RECURSION_COUNT",
    "SHLVL",
    "_",
    "OLDPWD",
];

/// The fields that `note` wrote.
type Start = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Runner {
    Nextest,
    Libtest,
}

/// One way to call a runner.
#[derive(Clone, Copy, Debug)]
struct Call<'a> {
    runner: Runner,
    folder: &'a str,
    /// Split as a shell would.
    args: &'a str,
    env: &'a [(&'a str, &'a str)],
}

impl<'a> Call<'a> {
    fn new(runner: Runner, folder: &'a str, args: &'a str) -> Self {
        Self { runner, folder, args, env: &[] }
    }

    fn cargo(&self, project: &Project, words: &[&str]) -> Command {
        let mut command = project.command("cargo");
        command.args(words).args(shlex::split(self.args).unwrap());
        command.current_dir(project.root.join(self.folder)).envs(self.env.iter().copied());
        command
    }

    fn plain(&self, project: &Project) -> Command {
        match self.runner {
            Runner::Nextest => self.cargo(project, &["nextest", "run"]),
            Runner::Libtest => self.cargo(project, &["test"]),
        }
    }

    /// `cargo flaky` with `words`, and then the same arguments.
    fn ours(&self, project: &Project, words: &[&str]) -> Command {
        let runner = format!("--runner={:?}", self.runner).to_lowercase();
        self.cargo(project, &[&["flaky"], words, &[&runner]].concat())
    }
}

/// The package `shop` at the root, and the members `part` and `tool`. `workspace` is added to the
/// `[workspace]` table.
fn workspace(workspace: &str) -> Project {
    let project = Project::empty();
    let package = |name: &str, rest: &str| {
        let lib = "[lib]\ndoctest = false";
        format!("[package]\nname = '{name}'\nedition = '2021'\nversion = '1.2.3'\n{rest}\n{lib}\n")
    };
    let root = package("shop", "[dependencies]\npart = { path = 'part', features = ['wanted'] }");
    project.write("Cargo.toml", format!("{root}[workspace]\nmembers = ['tool']\n{workspace}\n"));
    let about = "description = \"it's `odd`,\\nand long\"\n[features]\nwanted = []";
    project.write("part/Cargo.toml", package("part", about));
    project.write("tool/Cargo.toml", package("tool", ""));
    project.write(".gitignore", "target\n");
    tests(&project, "src/lib.rs", &[("", "in_shop")]);
    tests(&project, "tool/src/lib.rs", &[("", "in_tool")]);
    let part = [
        ("", "adds"),
        ("", "adds_twice"),
        ("#[ignore]", "slow"),
        ("#[cfg(feature = \"wanted\")]", "with_feature"),
    ];
    tests(&project, "part/src/lib.rs", &part);
    project
}

/// Writes a test for each attribute and name.
fn tests(project: &Project, path: &str, tests: &[(&str, &str)]) {
    let test = |(mark, name): &(_, _)| format!("#[test] {mark} fn {name}() {{ note({name:?}) }}\n");
    project.source(path, &(tests.iter().map(test).collect::<String>() + NOTE));
}

/// Runs `command`, and returns the starts that it made, sorted.
#[track_caller]
fn starts(project: &Project, mut command: Command, code: i32) -> Vec<Start> {
    let before = project.attempts("starts");
    Ran::from(&mut command).exits(code);
    let read = |number| {
        let text = project.read(format!("../state/start-{number}"));
        let fields = text.split('\0').filter_map(|field| field.split_once('='));
        let mut start: Start = fields.map(|(name, value)| (name.into(), value.into())).collect();
        start.retain(|name, _| !PASSING.contains(&name.as_str()));
        start
    };
    let mut starts: Vec<_> = (before + 1..=project.attempts("starts")).map(read).collect();
    starts.sort_by_key(|start| start["test"].clone());
    starts
}

/// Fails with the fields in which the two differ, but for those that `may_differ`.
#[track_caller]
fn assert_alike(theirs: &Start, ours: &Start, may_differ: impl Fn(&str) -> bool, when: &str) {
    let names = theirs.keys().chain(ours.keys()).filter(|name| !may_differ(name));
    let mut fields: BTreeMap<_, _> = names.map(|it| (it, (theirs.get(it), ours.get(it)))).collect();
    fields.retain(|_, (theirs, ours)| theirs != ours);
    assert!(fields.is_empty(), "{when}: {} differs, theirs first: {fields:#?}", theirs["test"]);
}

/// Compares our main pass with the plain runner's, and returns the names of the tests.
#[track_caller]
fn assert_same_main_pass(project: &Project, call: Call) -> Vec<String> {
    let theirs = starts(project, call.plain(project), 0);
    let ours = starts(project, call.ours(project, &["run", "--no-record"]), 0);
    let names = |all: &[Start]| Vec::from_iter(all.iter().map(|start| start["test"].clone()));
    assert_eq!(names(&theirs), names(&ours), "{call:?}");
    for (theirs, ours) in theirs.iter().zip(&ours) {
        assert_alike(theirs, ours, |_| false, &format!("{call:?}"));
    }
    names(&ours)
}

#[test]
fn each_folder_of_each_layout_selects_what_the_runner_does() {
    // With the first resolver, the current package decides its dependencies' features.
    let project = workspace("resolver = '1'");
    let same = |folder, args, expected: &[&str]| {
        for runner in [Runner::Nextest, Runner::Libtest] {
            assert_eq!(assert_same_main_pass(&project, Call::new(runner, folder, args)), expected);
        }
    };
    same("", "", &["in_shop"]);
    same("part/src", "", &["adds", "adds_twice"]);
    same("tool", "--manifest-path ../part/Cargo.toml", &["adds", "adds_twice"]);
    same("", "-p part", &["adds", "adds_twice", "with_feature"]);
    same("part", "--features wanted with", &["with_feature"]);
    same("part", "--workspace --exclude shop in_", &["in_tool"]);

    project.write("Cargo.toml", project.read("Cargo.toml") + "default-members = ['tool']\n");
    same("", "", &["in_tool"]);
    same("src", "-p part with", &["with_feature"]);

    let members = "[workspace]\nresolver = '2'\nmembers = ['part', 'tool']\n";
    project.write("Cargo.toml", members);
    same("", "", &["adds", "adds_twice", "in_tool"]);
    same("tool", "", &["in_tool"]);
}
