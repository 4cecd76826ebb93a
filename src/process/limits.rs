//! Limits on the children that some work starts, however deep within it.

use std::cell::Cell;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// For each child that has no timeout of its own.
    pub timeout: Option<Duration>,
    /// See [`Job::ends_daemons`](super::Job::ends_daemons).
    pub ends_daemons: bool,
}

thread_local! {
    static CURRENT: Cell<Limits> = Cell::default();
    static TIMED_OUT: Cell<bool> = const { Cell::new(false) };
}

impl Limits {
    /// Does `work` under these limits, and tells whether one of its children ran out of time.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> (T, bool) {
        let outer = CURRENT.replace(self);
        TIMED_OUT.set(false);
        let done = work();
        CURRENT.set(outer);
        (done, TIMED_OUT.take())
    }

    pub(super) fn current() -> Self {
        CURRENT.get()
    }

    pub(super) fn note_timeout() {
        TIMED_OUT.set(true);
    }
}
