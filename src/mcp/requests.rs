//! The tools' parameters, and the command lines that they stand for.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::commands::Common;

/// `--flag=value` for each value: in one word, a value cannot turn into an option.
fn option<V: ToString>(flag: &str, values: impl IntoIterator<Item = V>) -> Vec<String> {
    values.into_iter().map(|value| format!("--{flag}={}", value.to_string())).collect()
}

fn line(
    command: &str,
    options: &[Vec<String>],
    tests: impl IntoIterator<Item = String>,
) -> Vec<String> {
    [vec![command.to_owned()], options.concat(), vec!["--".to_owned()], tests.into_iter().collect()]
        .concat()
}

/// The server's own options, for every call.
pub fn common(common: &Common) -> Vec<String> {
    let switches =
        [("--json", true), ("--record", common.record), ("--no-record", common.no_record)];
    [
        switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()).collect(),
        option("color", ["never"]),
        option("manifest-path", &common.manifest_path),
        option("history", &common.history),
        option("env", &common.env),
    ]
    .concat()
}

#[derive(Deserialize, JsonSchema)]
pub struct Build {
    /// Only this Cargo package.
    package: Option<String>,
    /// Cargo features to activate.
    #[serde(default)]
    features: Vec<String>,
    /// Build with optimisations.
    #[serde(default)]
    release: bool,
}

impl Build {
    fn options(self) -> Vec<String> {
        let release = Vec::from_iter(self.release.then(|| "--release".to_owned()));
        [option("package", self.package), option("features", self.features), release].concat()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// A test's full id, its name, or a part that only it has.
    test: Option<String>,
}

impl Status {
    pub fn arguments(self) -> Vec<String> {
        line("status", &[], self.test)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// Only tests whose names contain one of these.
    #[serde(default)]
    tests: Vec<String>,
    /// A nextest filterset.
    filterset: Option<String>,
    #[serde(flatten)]
    build: Build,
}

impl Run {
    pub fn arguments(self) -> Vec<String> {
        // After `--`, the runner would still take a word with a dash for an option.
        let tests = self.tests.iter().map(|part| part.trim_start_matches('-').to_owned());
        line("run", &[option("filterset", self.filterset), self.build.options()], tests)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// Each is a test's full id, its name, or a part that only it has.
    #[serde(default)]
    tests: Vec<String>,
    /// How many runs of each.
    runs: Option<u32>,
    #[serde(flatten)]
    build: Build,
}

impl Repeat {
    pub fn arguments(self) -> Vec<String> {
        line("repeat", &[option("runs", self.runs), self.build.options()], self.tests)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stress {
    /// Each is a test's full id, its name, or a part that only it has. With none: the tests marked `// TIMING:`.
    #[serde(default)]
    tests: Vec<String>,
    /// The time to spend in all, such as "30s".
    time: Option<String>,
    /// The most runs of each test.
    runs: Option<u32>,
    /// Replay the case with this seed, from an earlier result.
    seed: Option<String>,
    /// A nextest filterset: the only other tests that may run.
    with: Option<String>,
    #[serde(flatten)]
    build: Build,
}

impl Stress {
    pub fn arguments(self) -> Vec<String> {
        let budget = [option("time", self.time), option("runs", self.runs)].concat();
        let case = [option("seed", self.seed), option("with", self.with)].concat();
        line("stress", &[budget, case, self.build.options()], self.tests)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Experiment {
    /// The test's full id, its name, or a part that only it has.
    test: String,
    /// The time to spend, such as "30s".
    time: Option<String>,
    /// A nextest filterset: the only other tests that may run.
    with: Option<String>,
    #[serde(flatten)]
    build: Build,
}

impl Experiment {
    pub fn arguments(self, command: &str) -> Vec<String> {
        let options = [option("time", self.time), option("with", self.with), self.build.options()];
        line(command, &options, [self.test])
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Handle {
    /// From an answer whose `state` is "running".
    pub handle: String,
}
