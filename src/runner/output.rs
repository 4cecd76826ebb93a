//! Reading results from a child's output as it comes, so that output of any length fits in memory.

use std::io::Write;
use std::process::Command;

use anyhow::Result;

use crate::formats::{self, Format};
use crate::model::Results;
use crate::process::{Finished, Job, Stream, alongside, interrupt};

/// How much of the start of the output is kept, and at least as much of its end.
const KEPT_BYTES: usize = 256 << 10;

/// Runs `command`, and reads libtest's format from both its streams. The start and the end of what
/// it printed come back as its `stdout`.
pub(super) fn run_libtest(command: Command, shown: Option<Stream>) -> Result<(Finished, Results)> {
    run(Job::new(command).merged(), Format::CargoTest, shown)
}

/// Runs `job`, and reads `format` from the streams that it captures. They are shown as they come if
/// `shown` says where.
pub(super) fn run(job: Job, format: Format, shown: Option<Stream>) -> Result<(Finished, Results)> {
    let (mut reader, mut writer) = std::io::pipe()?;
    let mut kept = Vec::new();
    let keep = &mut kept;
    // The job owns the pipe's end, so the reader is done when the job is.
    let job = job.watch(move |_, bytes| {
        show(bytes, shown);
        // A reader that has given up is no reason to stop the tests.
        let _ = writer.write_all(bytes);
        keep.extend_from_slice(bytes);
        if keep.len() > 3 * KEPT_BYTES {
            keep.drain(KEPT_BYTES..keep.len() - KEPT_BYTES);
        }
    });
    let (finished, read) =
        alongside(|| job.run(), move || formats::read(&mut reader, Some(format)));
    let finished = Finished { stdout: kept, ..finished? };
    interrupt::check()?;
    let results = match read {
        Ok(results) => results,
        Err(formats::ReadError::Empty) => Results::default(),
        Err(error) if error.is_other_file() => Results::default(),
        Err(error) => {
            let incomplete = Some(format!("the tests' output cannot be read: {error}"));
            Results { incomplete, ..Results::default() }
        }
    };
    Ok((finished, results))
}

pub(super) fn show(bytes: &[u8], shown: Option<Stream>) {
    // Nobody watching is no reason to stop the tests either.
    let _ = match shown {
        Some(Stream::Out) => {
            std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush())
        }
        Some(Stream::Err) => std::io::stderr().write_all(bytes),
        None => Ok(()),
    };
}
