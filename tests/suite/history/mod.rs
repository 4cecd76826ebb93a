//! Storing, merging, sharing, exporting and pruning history.

mod commands;
mod format;
pub mod samples;
mod storage;
mod sync;

use cargo_flaky::history::Store;

use self::samples::runs_in;

fn ids(store: &Store) -> Vec<u64> {
    runs_in(store).iter().map(|run| run.info.id.0).collect()
}

fn numbers(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}
