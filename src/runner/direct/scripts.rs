//! nextest's setup scripts, which we run ourselves so that each runs once, and which tests share
//! a wrapper script.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashSet;
use toml::Value;

use super::test_settings;
use crate::model::{Problem, TestId};
use crate::process::{self, Ending, Job, Stream, console, interrupt};
use crate::runner::Launch;
use crate::runner::nextest::Nextest;
use crate::workspace::Workspace;

type Variables = Vec<(String, String)>;

#[derive(Default)]
pub struct Scripts {
    root: Utf8PathBuf,
    /// In the order of their definition, which is the order in which nextest runs them.
    setups: Vec<Setup>,
    wrapped: BTreeMap<TestId, String>,
}

struct Script {
    words: Vec<OsString>,
    env: Variables,
}

struct Setup {
    name: String,
    script: Script,
    timeout: Option<Duration>,
    tests: HashSet<TestId>,
    /// `None` until it has run.
    exports: Mutex<Option<Variables>>,
}

impl Script {
    /// nextest has checked the settings by the time that we read them.
    fn of(definition: &Value, root: &Utf8Path, target_dir: &Utf8Path) -> Self {
        let command = definition.get("command").unwrap_or(definition);
        let mut words = match command.get("command-line").unwrap_or(command) {
            Value::String(line) => shlex::split(line).unwrap_or_default(),
            list => strings(Some(list)).into_iter().map(str::to_owned).collect(),
        };
        let base = match command.get("relative-to").and_then(Value::as_str) {
            Some("workspace-root") => Some(root),
            Some("target") => Some(target_dir),
            _ => None,
        };
        if let Some((base, program)) = base.zip(words.first_mut()) {
            *program = base.join(&program).into();
        }
        let env = command.get("env").and_then(Value::as_table).into_iter().flatten();
        Self {
            words: words.into_iter().map(Into::into).collect(),
            env: env
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
                .collect(),
        }
    }
}

/// One string, or a list of them.
fn strings(value: Option<&Value>) -> Vec<&str> {
    match value {
        Some(Value::Array(list)) => list.iter().filter_map(Value::as_str).collect(),
        one => one.and_then(Value::as_str).into_iter().collect(),
    }
}

impl Scripts {
    pub fn of(nextest: &Nextest, workspace: &Workspace) -> Result<Self> {
        let script = |definition| Script::of(definition, &workspace.root, &nextest.target_dir);
        // `[script.NAME]` is the older spelling of `[scripts.setup.NAME]`.
        let config = &nextest.config;
        let setups =
            config.definitions(&["scripts", "setup"]).chain(config.definitions(&["script"]));
        let setups = setups.map(|(name, definition)| Setup {
            name: name.clone(),
            script: script(definition),
            timeout: definition.get("slow-timeout").and_then(test_settings::termination),
            tests: HashSet::default(),
            exports: Mutex::default(),
        });
        let mut scripts = Self {
            root: workspace.root.clone(),
            setups: setups.collect(),
            wrapped: BTreeMap::new(),
        };
        for rule in nextest.rules("scripts") {
            let tests =
                nextest.matching(rule.get("filter").and_then(Value::as_str).unwrap_or("all()"))?;
            let names = strings(rule.get("setup"));
            for setup in scripts.setups.iter_mut().filter(|setup| names.contains(&&*setup.name)) {
                setup.tests.extend(tests.iter().cloned());
            }
            if let Some(wrapper) = rule.get("run-wrapper").and_then(Value::as_str) {
                for test in tests {
                    scripts.wrapped.entry(test).or_insert_with(|| wrapper.to_owned());
                }
            }
        }
        Ok(scripts)
    }

    pub fn wrapper(&self, test: &TestId) -> Option<&String> {
        self.wrapped.get(test)
    }

    /// What the test's setup scripts exported. Each runs when it is first needed.
    pub fn exports(&self, test: &TestId, launch: &Launch) -> Result<Variables> {
        let mut all = Vec::new();
        for setup in self.setups.iter().filter(|setup| setup.tests.contains(test)) {
            let mut exports = setup.exports.lock().unwrap_or_else(PoisonError::into_inner);
            if exports.is_none() {
                *exports = Some(setup.run(&self.root, launch)?);
            }
            all.extend(exports.iter().flatten().cloned());
        }
        Ok(all)
    }
}

/// Whether nextest sets this variable for a test, and not for a script.
fn describes_test(name: &OsStr) -> bool {
    const STARTS: [&str; 6] = [
        "CARGO_PKG_",
        "CARGO_MANIFEST_",
        "OUT_DIR",
        "NEXTEST_ATTEMPT",
        "NEXTEST_BINARY_ID",
        "NEXTEST_TEST_NAME",
    ];
    STARTS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

impl Setup {
    fn run(&self, root: &Utf8Path, launch: &Launch) -> Result<Variables> {
        console::progress("Setup", &self.name);
        let exported = tempfile::NamedTempFile::with_prefix("cargo-flaky-")?;
        let mut command = Command::new(self.script.words.first().cloned().unwrap_or_default());
        command.args(self.script.words.iter().skip(1)).current_dir(root);
        command
            .envs(launch.env.iter().filter(|(name, _)| !describes_test(name)))
            .envs(self.script.env.iter().cloned())
            .env("NEXTEST_ENV", exported.path());
        // In the foreground, a server that the script starts outlives it, as under nextest.
        let job = Job::new(command).foreground().show_stdout(Stream::Err).timeout(self.timeout);
        let finished = job.run()?;
        interrupt::check()?;
        if !finished.success() {
            let how = match finished.ending {
                Ending::TimedOut => "timed out".to_owned(),
                _ => format!("ended with {}", process::describe(finished.status)),
            };
            let problem = Problem::cannot_start(format!("the setup script `{}` {how}", self.name));
            return Err(problem
                .help("its output is above; it is defined in nextest's settings")
                .into());
        }
        let text = fs_err::read_to_string(exported.path())?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}
