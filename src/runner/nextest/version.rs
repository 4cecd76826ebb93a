//! The installed nextest's version, and the versions that brought what we use.

use std::process::Command;
use std::sync::LazyLock;

use super::{INSTALL, PROGRAM};
use crate::model::Problem;
use crate::process::Job;

pub type Version = [u32; 3];

/// A retry needs `--ignore-default-filter`.
pub const OLDEST: Version = [0, 9, 77];
pub const TRACER: Version = [0, 9, 114];
pub const USER_CONFIG_FILE: Version = [0, 9, 123];
pub const BUILDS_DEFAULT_MEMBER: Version = [0, 9, 138];
pub const REPORTS_SKIPS: Version = [0, 9, 143];
pub const INHERITS_LISTS: Version = [0, 9, 145];

/// All zeros if nextest does not say.
pub static VERSION: LazyLock<Version> = LazyLock::new(|| {
    let mut command = Command::new(PROGRAM);
    command.args(["nextest", "--version"]);
    let said = Job::new(command).text().unwrap_or_default();
    let mut parts = said.split_whitespace().nth(1).unwrap_or_default().split(['.', '-']);
    [(); 3].map(|()| parts.next().and_then(|part| part.parse().ok()).unwrap_or(0))
});

/// An error if nextest is too old for `what`.
pub fn require(needed: Version, what: &str) -> Result<(), Problem> {
    if *VERSION >= needed || *VERSION == Version::default() {
        return Ok(());
    }
    let [needed, installed] = [needed, *VERSION].map(|it| it.map(|n| n.to_string()).join("."));
    let message = format!("{what} needs nextest {needed} or later, and {installed} is installed");
    Err(Problem::cannot_start(message).help(format!("{INSTALL}, or pass `--runner libtest`")))
}
