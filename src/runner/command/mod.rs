//! Running the tests of any runner by its command, with no shell.
//!
//! `known` adapts a command of go, pytest, Jest or Vitest, and `template` fills in the user's own.
//! `main_pass` makes the first run, `rerunner` the later ones, and `answers` reads what those gave.

mod answers;
mod known;
mod main_pass;
mod rerunner;
mod single;
mod template;

use std::process::ExitStatus;

use anyhow::Result;
use camino::Utf8PathBuf;
use tempfile::TempDir;

pub use known::{Known, copy_variables};
pub use main_pass::{KnownRunner, PlainRun};
pub use rerunner::Rerunner;
pub use single::SingleKnown;
pub use template::Template;

use crate::model::{Outcome, Results, TestResult};
use crate::process::{command_of, split};
use crate::{judge, process};

/// The tests that run beside each other, and so may break each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sharing {
    Suite,
    Package,
    Run,
    /// All are loaded into one process, and then run one after another.
    Sequence,
}

/// As a shell gives it.
fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + process::signal_of(status).unwrap_or_default())
}

/// Makes `results` incomplete if they do not explain how their run ended.
fn check_exit(results: &mut Results, status: ExitStatus) {
    // Under `-count`, go fails for one failed attempt, whatever the others did.
    let fails_go = |test: &TestResult| template::is_go(&test.id.name) && test.has(Outcome::Fail);
    let code = exit_code(status);
    if results.incomplete.is_none() && !(code == 1 && results.tests.iter().any(fails_go)) {
        results.incomplete = judge::unexplained_exit(code, results);
    }
}

/// A folder for what passes between us and one run of a command. It is removed with this value.
struct Scratch {
    path: Utf8PathBuf,
    _cleanup: TempDir,
}

impl Scratch {
    fn new() -> Result<Self> {
        let cleanup = TempDir::with_prefix("cargo-flaky-")?;
        Ok(Self { path: camino::absolute_utf8(cleanup.path())?, _cleanup: cleanup })
    }

    fn results(&self) -> Utf8PathBuf {
        self.path.join("results")
    }

    fn write(&self, name: &str, contents: &str) -> Result<Utf8PathBuf> {
        let file = self.path.join(name);
        fs_err::create_dir_all(file.parent().unwrap_or(&self.path))?;
        fs_err::write(&file, contents)?;
        Ok(file)
    }
}
