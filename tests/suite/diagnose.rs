//! `diagnose`.
