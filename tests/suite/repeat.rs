//! `repeat`.
