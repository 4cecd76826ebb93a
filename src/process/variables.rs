//! Variables for the children that some work starts, however deep within it and on whichever thread.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use camino::Utf8PathBuf;

type Variables = Vec<(&'static str, Utf8PathBuf)>;

fn current() -> MutexGuard<'static, Variables> {
    static CURRENT: Mutex<Variables> = Mutex::new(Vec::new());
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work`, whose children get `variables` whatever else they are given.
pub fn with_variables<T>(variables: Variables, work: impl FnOnce() -> T) -> T {
    let outer = std::mem::replace(&mut *current(), variables);
    let done = work();
    *current() = outer;
    done
}

pub(super) fn set(command: &mut Command) {
    command.envs(current().iter().cloned());
}
