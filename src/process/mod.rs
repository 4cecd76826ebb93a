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
mod variables;
#[cfg(unix)]
mod watchdog;

pub use capture::{Ending, Finished, Job, Stream};
pub use limits::Limits;
pub use platform::{ARGUMENT_BYTES, describe, link, signal_of};
pub use variables::with_variables;

use std::path::PathBuf;

/// Finds `program` on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    let file = format!("{program}{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(&file)).find(|found| found.is_file())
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
