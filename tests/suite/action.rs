//! `action`.
