//! A history that several machines share: a folder, or a ref in a git repository.

use std::fmt;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::{Added, PrunedRuns, Store, merge};
use crate::git::remote::Remote;

pub enum Shared {
    Folder(Utf8PathBuf),
    Git(Remote),
}

/// How far a sync got.
#[derive(Debug, Default)]
pub struct Synced {
    pub pulled: Added,
    /// `None` unless a push was asked for and went through.
    pub pushed: Option<Added>,
    /// Why it stopped short.
    pub failure: Option<anyhow::Error>,
}

impl Shared {
    /// Brings the shared runs to `root`, and with `push` those of `root` to the shared history.
    pub fn sync(&self, root: &Utf8Path, push: bool) -> Synced {
        let mut pulled = Added::default();
        let pushed = self.open(push, |dir| {
            ensure!(push || dir.is_dir(), "there is no such folder; the first --push creates it");
            let new = merge(root, dir, PrunedRuns::LeaveOut)?;
            pulled = Added {
                runs: pulled.runs + new.runs,
                notes: pulled.notes + new.notes,
                unusable: self.reworded(dir, &new.unusable),
                ..new
            };
            if !push {
                return Ok(None);
            }
            let pushed = merge(dir, root, PrunedRuns::LeaveOut)?;
            // What is there already would otherwise be published again, with any secrets in it.
            Store::all(dir).0.iter().try_for_each(Store::upgrade)?;
            Ok(Some(pushed))
        });
        match pushed {
            Ok(pushed) => Synced { pulled, pushed, failure: None },
            Err(error) => Synced { pulled, pushed: None, failure: Some(error) },
        }
    }

    /// Gives `work` the shared history as a folder. For git that is a copy: with `publish` it is
    /// pushed afterwards, and `work` is called again if someone else pushed first.
    pub fn open<T>(
        &self,
        publish: bool,
        mut work: impl FnMut(&Utf8Path) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Folder(dir) => work(dir),
            Self::Git(remote) if publish => remote.update(work),
            Self::Git(remote) => work(remote.fetch()?.dir()),
        }
    }

    /// Sentences about files in `dir`, which `open` gave, with the name that the user knows it by.
    pub fn reworded(&self, dir: &Utf8Path, sentences: &[String]) -> Vec<String> {
        sentences.iter().map(|it| it.replace(dir.as_str(), &self.to_string())).collect()
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(dir) => dir.fmt(f),
            Self::Git(remote) => write!(f, "git:{remote}"),
        }
    }
}
