//! Storage for runs and notes.

use anyhow::Result;
use camino::Utf8PathBuf;

use crate::model::finding::Note;
use crate::model::{Environment, History, Run};

/// The history of one environment, in a folder that may hold those of others too.
#[derive(Clone, Debug)]
pub struct Store {
    pub root: Utf8PathBuf,
    pub environment: Environment,
}

impl Store {
    pub fn new(root: Utf8PathBuf, environment: Environment) -> Self {
        Self { root, environment }
    }

    /// The recent window, and a sentence on each file that could not be read.
    pub fn load(&self) -> (History, Vec<String>) {
        (History::default(), Vec::new())
    }

    /// Adds runs. `known` is what `load` gave, which may spare storing its names again.
    pub fn record(&self, _runs: &[Run], _known: &History) -> Result<()> {
        anyhow::bail!("history cannot be stored yet")
    }

    pub fn note(&self, _note: &Note) -> Result<()> {
        anyhow::bail!("history cannot be stored yet")
    }
}
