//! One reader for each result format: bytes in, [`Results`] out.

use std::io::Read;

use crate::model::Results;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Junit,
    CargoTest,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty")]
    Empty,
    #[error("it is not in any format that we know")]
    Unrecognised,
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Reads results in `format`, or in the one that the content shows.
pub fn read(_input: impl Read, _format: Option<Format>) -> Result<Results, ReadError> {
    Err(ReadError::Unrecognised)
}

/// The format that the start of a file shows, if any.
pub fn detect(_head: &[u8]) -> Option<Format> {
    None
}
