//! Learning from a runner how it starts a test. It is made to start our own binary instead, which
//! prints the command line, folder and environment that it was given, and starts nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::process::Finished;
use crate::workspace::current_dir;

/// The first argument that makes our binary the stand-in. It also opens the line of its answer.
pub const ARGUMENT: &str = "__stand-in";

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub words: Vec<OsString>,
    pub dir: Utf8PathBuf,
    pub env: Vec<(OsString, OsString)>,
}

/// The words that start the stand-in.
pub(super) fn command_line() -> Result<[String; 2]> {
    Ok([Utf8PathBuf::try_from(std::env::current_exe()?)?.into(), ARGUMENT.into()])
}

/// What the stand-in prints, given the words after [`ARGUMENT`].
pub fn answer(words: &[OsString]) -> Result<String> {
    let env = std::env::vars_os().collect();
    let start = Start { words: words.to_vec(), dir: current_dir()?, env };
    Ok(format!("\n{ARGUMENT}{}\n", serde_json::to_string(&start)?))
}

/// The answers in a runner's output, each with only the variables that differ from ours.
pub(super) fn answers(runner: &Finished) -> Result<Vec<Start>> {
    let (ours, mut starts) = (BTreeSet::from_iter(std::env::vars_os()), Vec::new());
    for answer in runner.stdout_text().lines().filter_map(|line| line.strip_prefix(ARGUMENT)) {
        let mut start: Start = serde_json::from_str(answer)?;
        start.env.retain(|variable| !ours.contains(variable));
        starts.push(start);
    }
    Ok(starts)
}
