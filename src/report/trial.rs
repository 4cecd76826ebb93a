//! The results of `repeat` and `stress`.
