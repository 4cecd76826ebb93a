//! The runners whose commands we can adapt: to report to us, and to run only some of their tests.
//!
//! A flaky failure must not cancel other tests, so each is also told not to stop at a failure.

mod go;
mod go_output;
mod jest;
mod launcher;
mod vitest;

use std::process::Command;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

pub(super) use go_output::GoOutput;

use super::template::{any_of, title_pattern};
use super::{Scratch, Sharing, command_of};
use crate::formats::{self, Format, ReadError};
use crate::model::{Failure, Problem, Results, TestId, text};
use crate::workspace::current_dir;

const PYTEST_PLUGIN: &str = "cargo_flaky_plugin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Go,
    Pytest,
    Jest,
    Vitest,
}

/// A user's command that starts one of these runners.
#[derive(Clone, Debug, PartialEq)]
pub struct Known {
    pub(super) kind: Kind,
    /// The words up to the runner's arguments, and those arguments.
    start: Vec<String>,
    args: Vec<String>,
    /// The arguments that a script in `package.json` puts first. They cannot be taken out.
    fixed: Vec<String>,
    /// As the runner names them. Only pytest can skip a test by its file and name.
    pub(super) skipped: Vec<TestId>,
}

/// Which tests to run, as the runner names them.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// All that the user chose.
    All,
    /// Only these, which are of one suite.
    Alone(&'a [TestId]),
    /// These at least, side by side and in the order of the main pass.
    Together(&'a [TestId]),
}

/// What our plugin or reporter knows beyond the results.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// Where the tests' paths start.
    pub folder: Option<String>,
    /// A failure that is no test's.
    pub trouble: Option<String>,
    pub sharing: Option<Sharing>,
    /// The user's own reports, which a rerun would overwrite.
    pub reports: Vec<Utf8PathBuf>,
    /// The suites whose results came from a cache.
    pub cached: foldhash::HashSet<String>,
}

impl Known {
    pub fn find(words: &[String]) -> Result<Self, Problem> {
        launcher::find(words).ok_or_else(|| {
            let start = text::shell_line(words);
            Problem::usage(format!("cannot tell how to get results from `{start}`")).help(
                "it is not plainly go test, pytest, Jest or Vitest; name the files that it writes \
                 with --results, and how to retry a test with --rerun",
            )
        })
    }

    /// The command for `part`. It writes its results into `scratch`; go prints them.
    pub(super) fn command(&self, part: Part, scratch: &Scratch) -> Result<Command> {
        let mut start = self.start.clone();
        let mut variables = Vec::new();
        let args = match self.kind {
            Kind::Go => go::arguments(&self.args, part),
            Kind::Pytest => {
                write_orders(part, &self.skipped, scratch)?;
                scratch.write(&format!("{PYTEST_PLUGIN}.py"), include_str!("pytest_plugin.py"))?;
                variables.push(("PYTHONPATH", python_path(&mut start, scratch)?));
                [&["-p".to_owned(), PYTEST_PLUGIN.to_owned()], &self.args[..]].concat()
            }
            Kind::Jest => {
                write_orders(part, &self.skipped, scratch)?;
                jest::arguments(self, part, scratch)?
            }
            Kind::Vitest => {
                write_orders(part, &self.skipped, scratch)?;
                vitest::arguments(self, part, scratch)?
            }
        };
        if !matches!(part, Part::All) {
            // Those of coverage.py and jest-junit: the user's files are the main pass's.
            let aside = |name| (name, scratch.path.join(name).into());
            variables.extend(["COVERAGE_FILE", "JEST_JUNIT_OUTPUT_FILE"].map(aside));
        }
        let mut command = command_of(&[start, args].concat())?;
        command.envs(variables);
        Ok(command)
    }

    /// What a command of ours has left in `scratch`.
    pub(super) fn read(&self, scratch: &Scratch) -> Result<(Results, Notes), ReadError> {
        let format = match self.kind {
            Kind::Go => Format::GoJson,
            Kind::Pytest => Format::PytestReportLog,
            Kind::Jest | Kind::Vitest => Format::JestJson,
        };
        let own = (self.kind == Kind::Jest).then(|| jest::script_report(self)).flatten();
        if let Some(own) = &own {
            jest::require_new(own, scratch)?;
        }
        let file = own.clone().unwrap_or_else(|| scratch.results());
        let mut results = formats::read(std::fs::File::open(file)?, Some(format))?;
        let mut notes = match self.kind {
            Kind::Go | Kind::Jest => Notes::default(),
            Kind::Pytest | Kind::Vitest => {
                let notes = std::fs::read(scratch.path.join("notes.json"))?;
                serde_json::from_slice(&notes).map_err(std::io::Error::from)?
            }
        };
        notes.reports.extend(own);
        results.may_fail_fast = false;
        results.folders.extend(notes.folder.take().map(|folder| (0, folder)));
        // It may quote an error, so it is cleaned like a failure's message.
        let clean = |why: String| Failure::new(Default::default(), &why, None, "").message;
        let trouble = notes.trouble.take().map(clean).map(|why| text::one_line(&why));
        results.incomplete = trouble.or(results.incomplete);
        Ok((results, notes))
    }

    /// After the main pass: does what the user's options asked for, where ours took their place.
    pub(super) fn hand_over(&self, scratch: &Scratch) -> Result<Option<Vec<u8>>> {
        if self.kind == Kind::Jest { jest::hand_over(self, scratch) } else { Ok(None) }
    }

    /// Takes from the standard error of Jest what its results leave out.
    pub(super) fn check_messages(&self, stderr: &[u8], results: &mut Results) {
        if self.kind == Kind::Jest && jest::missed_threshold(stderr) {
            results.incomplete.get_or_insert_with(|| "Jest's coverage threshold is not met".into());
        }
    }

    /// How go's events are shown, if the runner is go.
    pub(super) fn go_output(&self) -> Option<GoOutput> {
        (self.kind == Kind::Go).then(|| GoOutput::new(go::style(&self.args)))
    }

    fn has(&self, names: &[&str]) -> bool {
        self.fixed.iter().chain(&self.args).any(|word| is_option(word, names))
    }
}

/// The variables that tell our plugin that it runs in `copy`, a copy of the project at `original`.
pub fn copy_variables(original: &Utf8Path, copy: &Utf8Path) -> [(&'static str, Utf8PathBuf); 2] {
    [("CARGO_FLAKY_ORIGINAL", original.to_owned()), ("CARGO_FLAKY_COPY", copy.to_owned())]
}

fn is_option(word: &str, names: &[&str]) -> bool {
    names.contains(&word.split('=').next().unwrap_or(word))
}

/// Adds `options` as the last ones, which is before any `--`.
fn with_options(mut args: Vec<String>, options: Vec<String>) -> Vec<String> {
    let end = args.iter().position(|word| word == "--").unwrap_or(args.len());
    args.splice(end..end, options);
    args
}

/// Tells our plugin, filter or reporter what to run.
fn write_orders(part: Part, skipped: &[TestId], scratch: &Scratch) -> Result<()> {
    let (part, tests, pattern) = match part {
        Part::All => ("all", &[][..], None),
        Part::Alone(tests) => ("alone", tests, Some(any_of(tests, title_pattern))),
        Part::Together(tests) => ("together", tests, None),
    };
    let start = current_dir()?;
    let orders = serde_json::json!({ "part": part, "tests": tests, "skipped": skipped, "pattern": pattern, "start": start });
    scratch.write("orders.json", &orders.to_string()).map(drop)
}

/// Python's search path with `scratch` at its end. One that `start` sets through `env` gets it too.
fn python_path(start: &mut [String], scratch: &Scratch) -> Result<std::ffi::OsString> {
    let extend = |path: &std::ffi::OsStr| {
        let theirs = std::env::split_paths(path).filter(|_| !path.is_empty());
        std::env::join_paths(theirs.chain([scratch.path.clone().into()]))
    };
    for word in start {
        if let Some(path) = word.strip_prefix("PYTHONPATH=") {
            *word = format!("PYTHONPATH={}", extend(path.as_ref())?.display());
        }
    }
    Ok(extend(&std::env::var_os("PYTHONPATH").unwrap_or_default())?)
}
