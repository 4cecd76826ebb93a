//! The exit codes of the binary.

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Green = 0,
    /// A blocking failure, an incomplete run, or a flaky test found on purpose.
    Red = 1,
    /// Wrong usage or unreadable input.
    Usage = 2,
    /// The tests could not be built or started.
    CannotStart = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn green_if(ok: bool) -> Self {
        if ok { Self::Green } else { Self::Red }
    }
}
