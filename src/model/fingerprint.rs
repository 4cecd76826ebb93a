//! Short hashes, and the identity of the code that a run tested.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::TestId;

/// The first 64 bits of a BLAKE3 hash.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// Hashes a sequence; `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
        }
        hasher.finalize().into()
    }

    pub fn bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }
}

impl From<blake3::Hash> for Fingerprint {
    fn from(hash: blake3::Hash) -> Self {
        Self(u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The code under test. What is unknown never counts as the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    pub commit: Option<String>,
    /// The files differ from the commit.
    pub dirty: bool,
    /// The contents of every source file.
    pub files: Option<Fingerprint>,
    /// Toolchain, features, profile and flags, where we built the tests ourselves.
    pub build: Option<Fingerprint>,
    /// Those of the flags that `verify` must be given too, each as one word. Sorted.
    pub flags: Vec<String>,
    /// For each Cargo package, its files and those of all that it depends on.
    pub packages: BTreeMap<String, Fingerprint>,
}

impl Code {
    pub fn is_same(&self, other: &Self) -> bool {
        self.files.is_some() && self.files == other.files && self.builds_alike(other)
    }

    /// Whether nothing that `test` depends on differs.
    pub fn is_same_for(&self, test: &TestId, other: &Self) -> bool {
        match (self.packages.get(test.package()), other.packages.get(test.package())) {
            (Some(ours), Some(theirs)) => ours == theirs && self.builds_alike(other),
            _ => self.is_same(other),
        }
    }

    /// All that `test` depends on.
    pub fn fingerprint_for(&self, test: &TestId) -> Option<Fingerprint> {
        let files = self.packages.get(test.package()).copied().or(self.files)?;
        Some(Fingerprint::of([files].into_iter().chain(self.build).map(Fingerprint::bytes)))
    }

    fn builds_alike(&self, other: &Self) -> bool {
        self.build.zip(other.build).is_none_or(|(ours, theirs)| ours == theirs)
    }
}
