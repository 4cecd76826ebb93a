//! Storage for runs and notes: immutable files, named by their contents, that merge by set union.

mod change;
mod codec;
mod fields;
mod file;
mod folder;
mod format1;
mod fuzz;
mod index;
mod masking;
mod merge;
mod numbering;
mod pack;
mod segment;
mod shared;
mod window;
mod wire;

use std::collections::BTreeSet;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;

#[doc(hidden)]
pub use self::fuzz::fuzz_decode;
pub use self::merge::{Added, PrunedRuns, merge};
pub use self::shared::{Shared, Synced};

use self::change::Change;
use self::file::{File, Unusable};
use self::folder::Folder;
use self::index::Key;
use self::segment::Segment;
use crate::model::finding::Note;
use crate::model::{Environment, History, Run};

/// The history of one environment, in a folder that may hold those of others too.
#[derive(Clone, Debug)]
pub struct Store {
    pub root: Utf8PathBuf,
    pub environment: Environment,
}

/// Which runs `prune` drops: those that are past every bound given.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub before: Option<Timestamp>,
    pub keep: Option<usize>,
    /// Only count them.
    pub dry_run: bool,
}

/// What `prune` did to one environment.
#[derive(Clone, Debug)]
pub struct Pruned {
    pub environment: Environment,
    pub dropped: usize,
    pub kept: usize,
}

impl Store {
    pub fn new(root: Utf8PathBuf, environment: Environment) -> Self {
        Self { root, environment }
    }

    /// Every environment in `root`, sorted, and a sentence on each file that could not be read.
    pub fn all(root: &Utf8Path) -> (Vec<Self>, Vec<String>) {
        let (environments, unusable) = Folder { dir: root, depth: 1 }
            .survey(|files| check(files).map(|()| environments(files)));
        let store = |environment| Self::new(root.to_owned(), environment);
        (environments.into_iter().map(store).collect(), sentences(&unusable))
    }

    /// The notes of every environment in `root`, oldest first. Loading an environment tells of its
    /// damaged files.
    pub fn all_notes(root: &Utf8Path) -> Vec<Note> {
        Folder { dir: root, depth: 1 }.survey(|files| Ok(window::notes(&Vec::from_iter(files)))).0
    }

    /// The recent window, and a sentence on each file that could not be read.
    pub fn load(&self) -> (History, Vec<String>) {
        let (mut history, unusable) = self.survey(|files| {
            let places = file::places(files);
            let older = places.len() - window::length(places.iter().rev());
            let history = window::load(files, &places[older..])?;
            Ok(History { notes: window::notes(files), older_runs: older as u64, ..history })
        });
        history.damaged = !unusable.is_empty();
        (history, sentences(&unusable))
    }

    /// Adds runs. Of two with one id, the earlier is kept.
    pub fn record(&self, runs: &[Run]) -> Result<()> {
        let segments = || runs.iter().map(Segment::of).collect();
        self.apply(|| Change { segments: segments(), ..Change::default() })
    }

    pub fn note(&self, note: &Note) -> Result<()> {
        let json = serde_json::to_string(note)?;
        self.apply(|| Change { notes: vec![json.clone()], ..Change::default() })
    }

    /// Hands `visit` every stored run, oldest first, a window at a time.
    pub fn each_window(&self, mut visit: impl FnMut(&History) -> Result<()>) -> Result<()> {
        let mut last = None;
        loop {
            let (window, _) = self.survey(|files| {
                let places = file::places(files);
                let rest = &places[places.partition_point(|place| Some(place.entry.key) <= last)..];
                window::load(files, &rest[..window::length(rest.iter())])
            });
            let Some(newest) = window.runs.last() else { return Ok(()) };
            last = Some(Key::of(&newest.info));
            visit(&window)?;
        }
    }

    /// Every note, oldest first.
    pub fn notes(&self) -> Vec<Note> {
        self.survey(|files| Ok(window::notes(files))).0
    }

    /// Drops old runs for good. Notes stay.
    pub fn prune(&self, bounds: Bounds) -> Result<Pruned> {
        let (places, _) =
            self.survey(|files| check(files.iter().copied()).map(|()| file::places(files)));
        let by_count = bounds.keep.map(|keep| places.len().saturating_sub(keep));
        let by_age = bounds.before.map(|before| {
            places.partition_point(|place| place.entry.key.microsecond < before.as_microsecond())
        });
        let dropped = by_count.into_iter().chain(by_age).min().unwrap_or(0);
        if let Some(newest) = places[..dropped].last().filter(|_| !bounds.dry_run) {
            self.apply(|| Change { prune: Some(newest.entry.key), ..Change::default() })?;
        }
        Ok(Pruned { environment: self.environment.clone(), dropped, kept: places.len() - dropped })
    }

    /// The folder of this environment.
    pub fn dir(&self) -> Utf8PathBuf {
        self.root.join(folder::name_for(&self.environment))
    }

    /// [`Folder::survey`] of this environment. A file that strayed in from another is passed over.
    fn survey<T>(
        &self,
        mut work: impl FnMut(&[&File]) -> Result<T, Unusable>,
    ) -> (T, Vec<Unusable>) {
        Folder { dir: &self.dir(), depth: 0 }.survey(|files| work(&self.own(files)))
    }

    fn own<'a>(&self, files: &'a [File]) -> Vec<&'a File> {
        files.iter().filter(|file| file.index.environment == self.environment).collect()
    }
}

fn environments(files: &[File]) -> BTreeSet<Environment> {
    files.iter().map(|file| file.index.environment.clone()).collect()
}

/// Checks every byte, where opening a file checks only its index.
fn check<'a>(files: impl IntoIterator<Item = &'a File>) -> Result<(), Unusable> {
    files.into_iter().try_for_each(|file| file.read().map(drop))
}

fn sentences(unusable: &[Unusable]) -> Vec<String> {
    unusable.iter().map(ToString::to_string).collect()
}
