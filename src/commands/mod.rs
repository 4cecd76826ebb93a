//! One module for each command. Each wires the parts and returns a value to show.

pub mod bisect;
mod checkout;
mod checks;
mod context;
pub mod diagnose;
mod experiment;
pub mod fix;
pub mod gate;
pub mod history;
pub mod import;
pub mod issues;
mod judging;
pub mod pin;
pub mod profile;
pub mod publish;
pub mod repeat;
pub mod report;
pub mod run;
pub mod select;
pub mod status;
pub mod stress;
pub mod verify;
mod view;

pub use context::{Common, Context};
