//! The file that `cargo flaky` and the runtime share during one run, as a row of 64-bit words.
//! Both sides compile this. Times are in microseconds, and addresses count from [`ANCHOR`].

/// Holds the path of the file.
pub const VARIABLE: &str = "CARGO_FLAKY_LINES\0";
pub const ANCHOR: &str = "__tsan_func_entry";

/// The first process to set this is the test, and not a program that it starts.
pub const CLAIMED: usize = 0;
/// The most by which all pauses together may delay the test.
pub const ALLOWANCE: usize = 1;
pub const RANGE_COUNT: usize = 2;
pub const SITE_COUNT: usize = 3;

/// Each rule has two words: which calls pause, and for how long.
pub const RULES: usize = 4;
pub const MOST_RULES: usize = 64;
/// Each range has three: its start, its end, and the number of the rule for the calls within it.
pub const RANGES: usize = RULES + 2 * MOST_RULES;
pub const MOST_RANGES: usize = 4096;
/// Each place from which a call was made has three, in the order in which they were reached: its
/// address, its calls, and a bit for each thread that made one.
pub const SITES: usize = RANGES + 3 * MOST_RANGES;
pub const MOST_SITES: usize = 1 << 16;
pub const WORDS: usize = SITES + 3 * MOST_SITES;

/// The calls from one site are counted up to this.
pub const MOST_CALLS: u64 = 1 << 14;

/// In place of a call's number.
pub const EVERY: u64 = u64::MAX;
pub const FIRST_THREAD: u64 = u64::MAX - 1;
pub const LATER_THREADS: u64 = u64::MAX - 2;
