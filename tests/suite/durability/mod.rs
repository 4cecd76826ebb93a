//! A small dose of each fault. `cargo bench -- faults` gives the full one.

mod faults;

use self::faults::Work;
use crate::history::samples;

#[test]
fn a_kill_loses_no_acknowledged_run_and_leaves_no_file_half_written() {
    for work in Work::ALL {
        faults::kill_at_random(work, 4);
    }
}

#[test]
fn gates_that_record_at_once_lose_nothing() {
    faults::record_at_once(8);
}

#[test]
fn writers_that_push_to_a_folder_at_once_lose_nothing() {
    faults::push_at_once("../store", 6);
}

#[test]
fn writers_that_push_to_git_at_once_lose_nothing() {
    faults::push_at_once("git:../store.git", 4);
}

#[test]
fn a_damaged_or_newer_file_is_named_kept_and_excuses_nothing() {
    faults::damage_each_file(0, 1);
}

#[test]
fn a_folder_that_is_missing_or_cannot_be_made_changes_no_verdict() {
    faults::missing_folder();
}

#[test]
#[cfg(unix)]
fn a_read_only_folder_changes_no_verdict() {
    faults::read_only_folder();
}

#[test]
#[cfg(unix)]
fn writes_that_fail_change_no_verdict_and_no_file() {
    faults::failing_writes();
}
