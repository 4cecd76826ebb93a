//! A throwaway project to run the binary in, cut off from the user's settings and from CI's.
//! The benchmarks use it too.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_cargo-flaky");

/// Test code can call `attempt("name")`, which counts from 1 across processes and runs, and
/// `switch("name")`, which tells whether [`Project::switch`] turned it on. Both keep their state
/// outside the work tree, so neither changes the code.
pub const PRELUDE: &str = r#"
#[allow(dead_code)]
fn state(name: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var("STATE_DIR").unwrap()).join(name)
}
#[allow(dead_code)]
fn attempt(name: &str) -> u64 {
    use std::io::{Seek, Write};
    let mut file = std::fs::File::options().create(true).append(true).open(state(name)).unwrap();
    file.write_all(b".").unwrap();
    file.stream_position().unwrap()
}
#[allow(dead_code)]
fn switch(name: &str) -> bool {
    state(name).exists()
}
"#;

pub struct Project {
    home: tempfile::TempDir,
    pub root: PathBuf,
}

impl Project {
    /// An empty folder, outside git.
    pub fn empty() -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().canonicalize().unwrap().join("project");
        for dir in [&root, &root.with_file_name("state")] {
            std::fs::create_dir(dir).unwrap();
        }
        Self { home, root }
    }

    /// A committed package `shop` whose `src/lib.rs` is `source` and the [`PRELUDE`].
    pub fn cargo(source: &str) -> Self {
        let project = Self::empty();
        project.write(
            "Cargo.toml",
            "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2024\"\n",
        );
        project.write(
            "Cargo.lock",
            "version = 4\n\n[[package]]\nname = \"shop\"\nversion = \"0.1.0\"\n",
        );
        project.write(".gitignore", "target\n");
        project.source("src/lib.rs", source);
        project.commit();
        project
    }

    /// A copy of a folder in `fixtures`, outside git.
    pub fn fixture(name: &str) -> Self {
        let project = Self::empty();
        let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name);
        let mut walk = ignore::WalkBuilder::new(&from);
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != "target");
        for entry in walk.build().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            project.write(
                entry.path().strip_prefix(&from).unwrap(),
                std::fs::read(entry.path()).unwrap(),
            );
        }
        project
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// Writes Rust test code with the [`PRELUDE`] after it, so that its line numbers stay.
    pub fn source(&self, path: &str, source: &str) {
        self.write(path, format!("{source}\n{PRELUDE}"));
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// A path beside the project, for files that must not be part of it.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.with_file_name(name)
    }

    pub fn switch(&self, name: &str, on: bool) {
        let path = self.outside("state").join(name);
        if on { std::fs::write(path, "") } else { std::fs::remove_file(path) }.unwrap();
    }

    /// How often test code has called `attempt(name)`.
    pub fn attempts(&self, name: &str) -> u64 {
        self.outside("state").join(name).metadata().map_or(0, |file| file.len())
    }

    /// Commits everything, making a repository if there is none, and returns the commit's id.
    pub fn commit(&self) -> String {
        if !self.root.join(".git").exists() {
            self.git(&["init", "--quiet", "--initial-branch=main"]);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn git(&self, args: &[&str]) -> String {
        Ran::from(self.command("git").args(args)).exits(0).stdout.trim().to_owned()
    }

    /// Any program, in the project, with our binary first on `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let theirs = [
                "CI",
                "GITHUB_",
                "GITLAB_",
                "GIT_",
                "NEXTEST",
                "CARGO_FLAKY",
                "CARGO_TARGET_DIR",
                "CARGO_BUILD_",
                "CARGO_TERM_",
                "RUST_",
            ];
            if theirs.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        let path = std::env::var_os("PATH").unwrap();
        let ours = Path::new(BINARY).parent().unwrap().to_owned();
        command
            .current_dir(&self.root)
            .env(
                "PATH",
                std::env::join_paths([ours].into_iter().chain(std::env::split_paths(&path)))
                    .unwrap(),
            )
            .env("STATE_DIR", self.outside("state"))
            .env("XDG_CACHE_HOME", self.home.path().join("cache"))
            .env("XDG_CONFIG_HOME", self.home.path().join("config"))
            .env("GIT_CONFIG_GLOBAL", self.home.path().join("gitconfig"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "tests");
            command.env(format!("GIT_{role}_EMAIL"), "tests@example.invalid");
        }
        command
    }

    /// Our binary, as cargo would start it.
    pub fn flaky_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.arg("flaky").args(args);
        command
    }

    pub fn flaky(&self, args: &[&str]) -> Ran {
        Ran::from(&mut self.flaky_command(args))
    }

    /// Runs with `--json`, checks the exit code and returns the document.
    #[track_caller]
    pub fn json(&self, args: &[&str], code: i32) -> Value {
        self.flaky(&[&["--json"], args].concat()).exits(code).json()
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl From<&mut Command> for Ran {
    fn from(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")).into()
    }
}

impl Ran {
    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text().contains(words), "`{words}` is not in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.text().contains(words), "`{words}` is in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}", self.text()))
    }
}

/// The entry for the test called `name` in a document's `tests`.
#[track_caller]
pub fn entry<'a>(document: &'a Value, name: &str) -> &'a Value {
    let found = document["tests"].as_array().unwrap().iter().find(|test| test["name"] == name);
    found.unwrap_or_else(|| panic!("`{name}` is not in {document:#}"))
}

/// A JUnit report of the class `shop`: each test passes, or fails with the given message.
pub fn junit(tests: &[(&str, Option<&str>)]) -> String {
    use quick_xml::escape::escape;
    let case = |&(name, failure): &(&str, Option<&str>)| {
        let failure = failure.map(|message| format!("<failure message=\"{}\"/>", escape(message)));
        format!(
            "<testcase classname=\"shop\" name=\"{}\">{}</testcase>\n",
            escape(name),
            failure.unwrap_or_default()
        )
    };
    format!(
        "<testsuite name=\"shop\">\n{}</testsuite>\n",
        tests.iter().map(case).collect::<String>()
    )
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Sends a signal, such as `INT`, to a process that the test started.
pub fn signal(name: &str, pid: u32) {
    Ran::from(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")])).exits(0);
}

/// Whether the process exists and is no zombie.
pub fn is_running(pid: &str) -> bool {
    let state = Ran::from(Command::new("ps").args(["-o", "stat=", "-p", pid.trim()])).stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}
