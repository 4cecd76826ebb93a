//! `run --command`, with real runners of other languages.
