//! Having cargo build the test binaries, and show how it would start each. We start them ourselves
//! from then on: a later call with a narrower selection could change the features, and rebuild.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{Artifact, Message};
use toml::Value;

use super::target_runner;
use crate::model::Problem;
use crate::process::{Finished, Job, interrupt};
use crate::runner::extra::{NO_CAPTURE, words};
use crate::runner::stand_in::{self, Start};
use crate::runner::{Extra, Launch, RunnerKind, Selection, built, colour_flag};
use crate::workspace::{Cargo, Toolchain, cargo_command};

pub struct Suite {
    pub name: Arc<str>,
    pub launch: Launch,
    /// As cargo announces it: `tests/api.rs`.
    pub source: String,
}

/// The selected binaries, in the order in which cargo would run them.
pub fn suites(
    cargo: &Cargo,
    selection: &Selection,
    extra: &Extra,
    toolchain: &Toolchain,
) -> Result<Vec<Suite>> {
    let mut artifacts = build(selection, extra)?;
    if artifacts.is_empty() {
        return Ok(Vec::new());
    }
    let runners = target_runners(selection, &artifacts)?;
    let starts = match runners.values().any(|runner| !runner.is_empty()) {
        true => starts(selection, &platforms(selection, toolchain, &artifacts))?,
        false => starts(selection, &BTreeSet::from(["cfg(all())"]))?,
    };
    let mut suites: Vec<Suite> = Vec::new();
    for start in starts {
        let binary = Utf8PathBuf::try_from(start.words.first().cloned().unwrap_or_default())?;
        let Some(artifact) = artifacts.remove(&binary) else { continue };
        let runner = runners.get(&binary).map_or(&[][..], Vec::as_slice);
        let suite = suite(cargo, &artifact, binary, runner, start)?;
        if suites.iter().any(|other| other.name == suite.name) {
            let message = format!("{} is built for more than one platform", suite.name);
            return Err(Problem::usage(message).help("choose one with --target").into());
        }
        suites.push(suite);
    }
    artifacts.keys().next().map_or(Ok(suites), |binary| Err(untold(binary).into()))
}

/// The test binaries, by their paths.
type Artifacts = BTreeMap<Utf8PathBuf, Artifact>;

fn cargo_test(selection: &Selection) -> Command {
    let mut command = cargo_command();
    command.arg("test").args(selection.cargo_flags(RunnerKind::Libtest));
    command.args(selection.target_flags()).envs(selection.variables());
    command
}

fn build(selection: &Selection, extra: &Extra) -> Result<Artifacts> {
    let mut command = cargo_test(selection);
    command.args(["--no-run", "--message-format=json-render-diagnostics", colour_flag()]);
    command.args(words(extra.options.iter().filter(|option| !option.is(&NO_CAPTURE))));
    // Cargo's own code for a failed build is 101.
    let messages = built(Job::new(command).foreground().run()?, |code| code == 1)?;
    let mut artifacts = Artifacts::new();
    for message in Message::parse_stream(&messages[..]) {
        if let Message::CompilerArtifact(artifact) = message?
            && let Some(path) = artifact.executable.clone().filter(|_| artifact.profile.test)
        {
            artifacts.insert(path, artifact);
        }
    }
    Ok(artifacts)
}

/// Calls cargo on the finished build, with nothing shown.
fn ask(selection: &Selection, args: &[String]) -> Result<Finished> {
    // Without a choice of targets, cargo would go on to the doctests.
    let tests = selection.tests || selection.target_flags().is_empty();
    let plain = Selection { tests, cargo_quiet: 0, timings: false, ..selection.clone() };
    let mut command = cargo_test(&plain);
    command.args(["--color=never", "--verbose"]).args(args);
    let finished = Job::new(command).graceful().run()?;
    interrupt::check()?;
    Ok(finished)
}

fn target_runners(
    selection: &Selection,
    artifacts: &Artifacts,
) -> Result<BTreeMap<Utf8PathBuf, Vec<String>>> {
    let mut runners = BTreeMap::new();
    if target_runner::may_be_set(selection) {
        let finished = ask(selection, &["--no-run".into()])?;
        let said = finished.stderr_text();
        for binary in artifacts.keys() {
            let runner = target_runner::of(binary, &said).ok_or_else(|| untold(binary))?;
            runners.insert(binary.clone(), runner);
        }
    }
    Ok(runners)
}

/// The platforms that the binaries may be for. A runner for one of them outranks any for a `cfg`.
fn platforms<'a>(
    selection: &'a Selection,
    toolchain: &'a Toolchain,
    artifacts: &'a Artifacts,
) -> BTreeSet<&'a str> {
    let folders = artifacts.keys().flat_map(|path| path.iter());
    let named = folders.filter(|name| target_spec::Triple::new_strict(name.to_string()).is_ok());
    named.chain([toolchain.host(), toolchain.target(selection.target.as_deref())]).collect()
}

/// Runs `cargo test` with the stand-in as the runner for `platforms`.
fn starts(selection: &Selection, platforms: &BTreeSet<&str>) -> Result<Vec<Start>> {
    let stand_in = stand_in::command_line()?;
    // A list cannot replace a string in cargo's settings, nor a string a list, and each platform's
    // runner may be either.
    let mut runners: BTreeMap<_, _> =
        platforms.iter().map(|platform| (*platform, Value::from(stand_in.to_vec()))).collect();
    loop {
        let setting = |(platform, runner): (&&str, &Value)| {
            format!("--config=target.{}.runner={runner}", Value::from(*platform))
        };
        let finished = ask(selection, &Vec::from_iter(runners.iter().map(setting)))?;
        if finished.success() {
            return stand_in::answers(&finished);
        }
        let said = finished.stderr_text();
        let clashes = |platform| said.contains(&format!("failed to merge key `{platform}`"));
        match runners.iter_mut().find(|(platform, runner)| runner.is_array() && clashes(**platform))
        {
            Some((_, runner)) => *runner = stand_in.join(" ").into(),
            None => {
                let message = format!("cargo cannot start the tests\n{}", said.trim_end());
                return Err(Problem::cannot_start(message).into());
            }
        }
    }
}

fn untold(binary: &Utf8Path) -> Problem {
    Problem::cannot_start(format!("cargo did not show how it starts {binary}"))
        .help("use nextest as the runner")
}

fn suite(
    cargo: &Cargo,
    Artifact { package_id, target, .. }: &Artifact,
    binary: Utf8PathBuf,
    runner: &[String],
    Start { dir, env, .. }: Start,
) -> Result<Suite> {
    let package = cargo.metadata.packages.iter().find(|package| package.id == *package_id);
    let package = package.ok_or_else(|| {
        Problem::usage(format!("`{}` is no member of this workspace", target.name))
            .help("run its tests from its own folder")
    })?;
    let launch = Launch {
        binary,
        runner: runner.iter().map(Into::into).collect(),
        env: env.into_iter().collect(),
        dir,
        harness: Cargo::has_harness(package, target)?,
    };
    let source = target.src_path.strip_prefix(Cargo::folder(package)).unwrap_or(&target.src_path);
    Ok(Suite { name: Cargo::binary_id(package, target).into(), launch, source: source.to_string() })
}
