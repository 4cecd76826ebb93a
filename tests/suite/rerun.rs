//! `rerun`.
