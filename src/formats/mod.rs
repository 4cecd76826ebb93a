//! One reader for each result format: bytes in, [`Results`] out.
//!
//! `input` turns the bytes into lines, tags or JSON values; `recognise` tells where a runner's
//! output begins; that runner's reader takes over until it ends; `collect` gathers the tests.

mod collect;
mod format;
mod go;
mod input;
mod js;
mod junit;
mod limits;
mod log;
mod pytest;
mod recognise;
mod rust;
mod scan;
mod swift;
mod tap;
mod trace;

use std::io::Read;

pub use format::Format;
pub use rust::name_doctests;

use crate::model::Results;
use collect::Collector;
use input::Input;
use limits::Stop;
use log::Log;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty")]
    Empty,
    #[error("it is not in any format that we know")]
    Unrecognised,
    #[error("it is not text: it may be compressed, or UTF-16 without a byte order mark")]
    Binary,
    #[error("it holds no results in the format {0}")]
    NotInFormat(Format),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl ReadError {
    /// Whether the file is something else than results, as opposed to results that cannot be read.
    pub fn is_other_file(&self) -> bool {
        matches!(self, Self::Unrecognised | Self::Binary | Self::NotInFormat(_))
    }
}

/// Reads results in `format`, or in those that the content shows.
pub fn read(source: impl Read, format: Option<Format>) -> Result<Results, ReadError> {
    let stop = Stop::default();
    let results =
        read_log(&mut Log::new(Input::open(source, &stop), format, recognise::opening), format);
    stop.into_result()?;
    results
}

fn read_log(log: &mut Log, named: Option<Format>) -> Result<Results, ReadError> {
    if is_binary(log.input.peek(16)) {
        return Err(ReadError::Binary);
    }
    let mut out = Collector::new(&log.input);
    let (mut found, mut blank) = (false, true);
    let mut before = None;
    while let Some(format) = log.seek(|line| blank &= line.trim().is_empty()) {
        found = true;
        let reading = out.reading(format, |out| recognise::reader(format)(log, out));
        let doubled = before.is_some_and(|it| js::double::keep_json(&it, &reading, &mut out));
        before = (!doubled).then_some(reading);
    }
    if !found {
        return Err(match named {
            _ if blank => ReadError::Empty,
            Some(format) => ReadError::NotInFormat(format),
            None => ReadError::Unrecognised,
        });
    }
    rust::name_doctests(&mut out.results.tests);
    Ok(out.results)
}

/// Archives, executables and images all have a zero among their first bytes.
fn is_binary(head: &[u8]) -> bool {
    head.iter().take(16).any(|&byte| byte == 0)
}

/// The format that the start of a file shows, if any. A page or a snapshot that quotes a runner's
/// output is not a result file.
pub fn detect(head: &[u8]) -> Option<Format> {
    const QUOTING: [&str; 5] = ["```", "~~~", "source: ", "exports[`", "// "];
    let stop = Stop::default();
    let mut log = Log::new(Input::open(head, &stop), None, recognise::opening);
    let mut quoted = is_binary(log.input.peek(16));
    let format = log.seek(|line| {
        // Results are a document's root, where a configuration may have `<testsuites>` within it.
        quoted |= line.starts_with('<') && !line.starts_with("<?") && !line.starts_with("<!");
        quoted |= QUOTING.iter().any(|start| line.starts_with(start))
            || ["r#\"", "r\"", "\"\\", "\"\"\"", " `"]
                .iter()
                .any(|literal| line.ends_with(literal));
    });
    format.filter(|_| !quoted)
}
