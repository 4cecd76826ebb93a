//! `libtest`.
