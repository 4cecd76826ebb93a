//! `stress`.
