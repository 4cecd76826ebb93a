//! Variables for the children that some work starts, however deep within it.

use std::cell::RefCell;
use std::process::Command;

use camino::Utf8PathBuf;

type Variables = Vec<(&'static str, Utf8PathBuf)>;

thread_local! {
    static CURRENT: RefCell<Variables> = RefCell::default();
}

/// Does `work`, whose children get `variables` whatever else they are given.
pub fn with_variables<T>(variables: Variables, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(variables);
    let done = work();
    CURRENT.set(outer);
    done
}

pub(super) fn set(command: &mut Command) {
    CURRENT.with_borrow(|variables| command.envs(variables.iter().cloned()));
}
