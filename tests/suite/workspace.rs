//! `workspace`.
