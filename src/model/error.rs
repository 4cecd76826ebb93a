//! An error that knows its exit code and what the user should do next.

use super::Exit;

/// Any other error that reaches the front counts as unreadable input.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub exit: Exit,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), help: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn cannot_start(message: impl Into<String>) -> Self {
        Self::new(Exit::CannotStart, message)
    }

    pub fn interrupted() -> Self {
        Self::new(Exit::Interrupted, "interrupted; nothing was recorded")
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}
