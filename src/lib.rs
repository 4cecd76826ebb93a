//! The code of the `cargo-flaky` binary. This is not a stable library interface.
//!
//! A module imports only from the rows below its own.

pub mod cli;

#[cfg(feature = "mcp")]
mod mcp;

pub mod commands;

mod provoke;
mod report;

pub mod runner;

pub mod formats;
pub mod history;
pub mod judge;
mod workspace;

mod git;

mod process;

pub mod model;

/// Large result files make many small strings, and the system's allocator spends as long on page
/// faults as the readers do on reading.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
