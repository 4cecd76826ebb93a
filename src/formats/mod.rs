//! One reader for each result format: bytes in, [`Results`] out.
//!
//! `input` turns the bytes into lines, tags or JSON values; `recognise` tells where a runner's
//! output begins; that runner's reader takes over until it ends; `collect` gathers the tests.

mod collect;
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

pub use rust::name_doctests;
use std::io::Read;

use crate::model::Results;
use collect::Collector;
use input::Input;
use limits::Stop;
use log::Log;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Junit,
    CargoTest,
    LibtestJson,
    NextestJson,
    NextestText,
    GoJson,
    GoText,
    PytestText,
    PytestJson,
    PytestReportLog,
    JestJson,
    JestText,
    VitestText,
    MochaJson,
    CypressJson,
    PlaywrightJson,
    Tap,
    NodeSpec,
    BunText,
    SwiftText,
}

impl Format {
    /// Whether a user who names this format means `other` too.
    fn covers(self, other: Self) -> bool {
        use Format::*;
        self == other
            || matches!(
                (self, other),
                (PytestJson, PytestReportLog)
                    | (CypressJson, MochaJson)
                    | (MochaJson, CypressJson)
                    | (LibtestJson, NextestJson)
                    | (NextestJson, LibtestJson)
            )
    }

    /// Reads from the line that opens this format to the end of the runner's output.
    fn reader(self) -> fn(&mut Log, &mut Collector) {
        match self {
            Self::Junit => junit::read,
            Self::CargoTest => rust::cargo_test::read,
            Self::LibtestJson => rust::libtest_json::read,
            Self::NextestJson => rust::nextest_json::read,
            Self::NextestText => rust::nextest_text::read,
            Self::GoJson => go::json::read,
            Self::GoText => go::text::read,
            Self::PytestText => pytest::text::read,
            Self::PytestJson => pytest::json_report::read,
            Self::PytestReportLog => pytest::report_log::read,
            Self::JestJson => js::jest_json::read,
            Self::JestText => js::jest_text::read,
            Self::VitestText => js::vitest::read,
            Self::MochaJson => js::mocha::read,
            Self::CypressJson => js::cypress::read,
            Self::PlaywrightJson => js::playwright::read,
            Self::Tap => tap::read,
            Self::NodeSpec => js::node_spec::read,
            Self::BunText => js::bun::read,
            Self::SwiftText => swift::read,
        }
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        clap::ValueEnum::to_possible_value(self)
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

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
    let results = read_log(&mut Log::new(Input::open(source, &stop), format), format);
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
        let reading = out.reading(format, |out| format.reader()(log, out));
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
    let mut log = Log::new(Input::open(head, &stop), None);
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
