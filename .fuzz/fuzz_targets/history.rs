//! No bytes make the history's decoder panic or hang.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cargo_flaky::history::fuzz_decode(bytes));
