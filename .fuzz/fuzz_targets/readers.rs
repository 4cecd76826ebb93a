//! No input makes a reader panic or hang, or give results that break the model's promises.
//!
//! `FORMAT=tap` keeps the fuzzer on one reader.

#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use cargo_flaky::formats::{self, Format};
use cargo_flaky::model::Outcome;
use clap::ValueEnum;

static FORMAT: LazyLock<Option<Format>> =
    LazyLock::new(|| std::env::var("FORMAT").ok().map(|name| Format::from_str(&name, false).unwrap()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(results) = formats::read(bytes, *FORMAT) else { return };
    let mut ambiguous = HashMap::new();
    for test in &results.tests {
        assert!(!test.attempts.is_empty());
        assert!(test.attempts.iter().all(|a| a.failure.is_some() == (a.outcome == Outcome::Fail)));
        if let Some(earlier) = ambiguous.insert(&test.id, test.ambiguous) {
            assert!(earlier && test.ambiguous, "two entries for {}", test.id);
        }
    }
});
