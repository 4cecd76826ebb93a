//! Storage for runs and notes: immutable files, named by their contents, that merge by set union.

mod change;
mod codec;
mod file;
mod folder;
mod index;
mod numbering;
mod pack;
mod segment;
mod window;
mod wire;

use anyhow::Result;
use camino::Utf8PathBuf;

use self::change::Change;
use self::file::{File, Unusable};
use self::folder::Folder;
use self::index::Index;
use self::segment::Segment;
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
        let (mut history, unusable) = self.survey(|files| {
            let places = index::union(files.iter().map(|file| &file.index.runs[..]));
            let older = places.len() - window::length(places.iter().rev());
            let history = window::load(files, &places[older..])?;
            Ok(History { notes: window::notes(files), older_runs: older as u64, ..history })
        });
        history.damaged = !unusable.is_empty();
        (history, sentences(&unusable))
    }

    /// Adds runs. Of two with one id, the earlier is kept.
    pub fn record(&self, runs: &[Run], _known: &History) -> Result<()> {
        let segments = || runs.iter().map(Segment::of).collect();
        self.apply(|_| Change { segments: segments(), ..Change::default() })
    }

    pub fn note(&self, note: &Note) -> Result<()> {
        let json = serde_json::to_string(note)?;
        self.apply(|_| Change { notes: vec![json.clone()], ..Change::default() })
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
        Folder { dir: &self.dir(), depth: 0 }.survey(|files| {
            let ours = files.iter().filter(|file| file.index.environment == self.environment);
            work(&ours.collect::<Vec<_>>())
        })
    }
}

fn sentences(unusable: &[Unusable]) -> Vec<String> {
    unusable.iter().map(ToString::to_string).collect()
}

/// Drives the whole decoder with `bytes`, past any checksum, and checks that what it accepts can
/// be written and read again. `bytes` is a history file, or else plain sections: two little-endian
/// 16-bit lengths, the index, the names, and the runs.
pub fn fuzz_decode(bytes: &[u8]) {
    let split = || {
        let (&[a, b, c, d], rest) = bytes.split_first_chunk()?;
        let (index, rest) = rest.split_at_checked(u16::from_le_bytes([a, b]).into())?;
        let (names, runs) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        Some([index, names, runs].map(<[u8]>::to_vec))
    };
    let Some([index, names, runs]) = file::sections_unchecked(bytes).or_else(split) else { return };
    let Some(index) = Index::decode(&index) else { return };
    index.notes.iter().for_each(|note| drop(serde_json::from_str::<Note>(note)));
    let decode = || codec::decode(&index.runs, &names, &runs);
    let (Some(to_load), Some(to_pack)) = (decode(), decode()) else { return };
    window::add(&mut History::default(), to_load, |_| true);
    for packed in pack::pack(index.clone(), vec![to_pack], |_| true, &[]).into_iter().flatten() {
        let bytes = packed.bytes().expect("what was read can be written");
        let [index, names, runs] =
            file::sections_unchecked(&bytes).expect("our sections are sound");
        let index = Index::decode(&index).expect("our index is sound");
        codec::decode(&index.runs, &names, &runs).expect("our runs are sound");
    }
}
