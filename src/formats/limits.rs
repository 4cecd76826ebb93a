//! How much a result file may hold, and the refusal that ends reading past that.

use std::cell::OnceCell;

use super::ReadError;

pub const FILE_BYTES: u64 = 8 << 30;
pub const NESTING: usize = 128;
pub const NAME_BYTES: usize = 32 << 10;
pub const ALL_NAMES_BYTES: usize = 512 << 20;
pub const ATTEMPTS: usize = 2_000_000;
/// Of the entries that readers hold back. A format may name each attempt more than once.
pub const MENTIONS: usize = 2 * ATTEMPTS;

/// The first reason to stop reading. Once there is one, the input acts as if it had ended, so
/// readers need no error path of their own.
#[derive(Default)]
pub struct Stop(OnceCell<ReadError>);

impl Stop {
    pub fn fail(&self, error: ReadError) {
        self.0.get_or_init(|| error);
    }

    pub fn refuse(&self, excess: &str) {
        self.fail(ReadError::Invalid(format!("it is past a limit: {excess}")));
    }

    pub fn too_deep(&self) {
        self.refuse(&format!("it nests more than {NESTING} levels deep"));
    }

    pub fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn into_result(self) -> Result<(), ReadError> {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}
