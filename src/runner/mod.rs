//! Building and running tests: nextest, libtest, or any command.

pub mod direct;
