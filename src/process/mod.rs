//! The one place that spawns and reaps processes, and that knows the platform.
//!
//! Only processes that we started are ever signalled, and only by id.

mod capture;
pub mod console;
#[cfg(unix)]
mod daemons;
pub mod interrupt;
mod limits;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod progress;
mod variables;
#[cfg(unix)]
mod watchdog;

pub use capture::{Ending, Finished, Job, Stream};
pub use limits::Limits;
pub use platform::{ARGUMENT_BYTES, describe, link, signal_of};
pub use progress::ProgressLine;
pub use variables::with_variables;

use std::path::PathBuf;
use std::process::Command;

use crate::model::Problem;

/// Finds `program` on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    which::which(program).ok()
}

/// Splits a command line as a POSIX shell would, and expands nothing. On Windows a backslash is part
/// of a path, and escapes nothing.
pub fn split(line: &str) -> Result<Vec<String>, Problem> {
    let words = split_with(line, std::path::MAIN_SEPARATOR).filter(|words| !words.is_empty());
    words.ok_or_else(|| {
        Problem::usage(format!("`{line}` is not a command")).help("check its quotes")
    })
}

fn split_with(line: &str, separator: char) -> Option<Vec<String>> {
    // No argument holds a zero, so that can stand for the separator meanwhile.
    let words = shlex::split(&line.replace(separator, "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', &separator.to_string())).collect())
}

/// The command that a user's `words` name.
pub fn command_of(words: &[String]) -> Result<Command, Problem> {
    let (program, args) =
        words.split_first().ok_or_else(|| Problem::usage("the command names no program"))?;
    let mut command = Command::new(platform::program(program));
    command.args(args);
    Ok(command)
}

/// Does `second` on another thread while this one does `first`.
pub fn alongside<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), joined(second.join()))
    })
}

/// What a thread returned. Its panic goes on in ours.
pub fn joined<T>(result: std::thread::Result<T>) -> T {
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
#[test]
fn a_backslash_escapes_only_where_it_separates_no_folders() {
    let line = r#"C:\go\go.exe "my tests\" 'a\b' c/d"#;
    assert_eq!(split_with(line, '\\').unwrap(), [r"C:\go\go.exe", r"my tests\", r"a\b", "c/d"]);
    assert_eq!(split_with(r"go my\ tests c/d", '/').unwrap(), ["go", "my tests", "c/d"]);
}
