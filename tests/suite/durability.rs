//! `durability`.
