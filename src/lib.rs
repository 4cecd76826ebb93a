//! The code of the `cargo-flaky` binary. This is not a stable library interface.
//!
//! A module imports only from the rows below its own.

pub mod cli;

#[cfg(feature = "mcp")]
mod mcp;

pub mod commands;

pub mod provoke;
pub mod report;

pub mod runner;

pub mod formats;
pub mod history;
pub mod judge;
pub mod workspace;

pub mod git;

pub mod process;

pub mod model;
