//! The user's files, secrets and machine come to no harm.

mod overlap;
#[cfg(target_os = "linux")]
mod processes;
mod secrets;
