//! Tests of the built binary, with real cargo, nextest and git. One module for each subject.

mod support;

mod action;
mod bisect;
mod blame;
mod ci;
mod command;
mod diagnose;
mod durability;
mod fix;
mod formats;
mod gate;
mod harm;
mod history;
mod import;
#[cfg(unix)]
mod issues;
mod layers;
mod libtest;
#[cfg(feature = "mcp")]
mod mcp;
mod parity;
mod past;
mod pin;
mod profile;
mod renames;
mod repeat;
mod report;
mod rerun;
mod run;
mod snapshots;
mod status;
mod stress;
mod verify;
#[cfg(unix)]
mod week;
mod workspace;
