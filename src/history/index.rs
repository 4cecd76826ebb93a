//! The small first section of a file: enough to count, choose and merge runs without reading them.

use std::cmp::Reverse;

use super::wire::{Reader, Writer};
use crate::model::{Environment, Fingerprint, RunInfo};

/// A run's identity and its place in the order of runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub microsecond: i64,
    pub id: Fingerprint,
}

impl Key {
    pub fn of(run: &RunInfo) -> Self {
        Self { microsecond: run.time.as_microsecond(), id: run.id }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub key: Key,
    /// About how much memory the run takes once loaded.
    pub kibibytes: u32,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub environment: Environment,
    /// Higher than that of each file that this one replaced. A file is only ever removed in favour
    /// of a higher generation, so no two writers can each remove the copy that the other relies on.
    pub generation: u64,
    /// The file takes no more runs.
    pub full: bool,
    /// The newest run that was pruned here. `sync` does not bring it, or older ones, back.
    pub pruned: Option<Key>,
    pub runs: Vec<Entry>,
    /// As JSON, so that fields which a later version added survive compaction by this one.
    pub notes: Vec<String>,
}

impl Index {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.put((&self.environment.platform, &self.environment.label, self.generation, self.full));
        out.put(self.pruned.map(|key| (key.microsecond, key.id.bytes())));
        let mut before = 0;
        out.list(&self.runs, |out, Entry { key, kibibytes }| {
            out.put((key.microsecond - before, key.id.bytes(), kibibytes));
            before = key.microsecond;
        });
        out.list(&self.notes, |out, note| out.text(note));
        out.bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let key = |microsecond, id| {
            jiff::Timestamp::from_microsecond(microsecond).ok()?;
            Some(Key { microsecond, id: Fingerprint(u64::from_le_bytes(id)) })
        };
        Reader::whole(bytes, |input| {
            let (platform, label, generation, full) = input.get()?;
            let pruned = input.option(|input| key(input.get()?, input.get()?))?;
            let mut time = 0i64;
            let runs = input.list(|input| {
                time = time.checked_add(input.get()?)?;
                Some(Entry { key: key(time, input.get()?)?, kibibytes: input.get()? })
            })?;
            let notes = input.list(|input| input.text().map(str::to_owned))?;
            let environment = Environment { platform, label };
            // There must be room above it for the files that replace this one.
            (generation < u64::MAX / 2).then_some(())?;
            Some(Self { environment, generation, full, pruned, runs, notes })
        })
    }
}

/// Where one run is kept.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub entry: Entry,
    pub file: usize,
    pub position: usize,
}

/// Each run once, oldest first. Of the copies of a run the earliest counts, and then the one in the
/// file with the most runs, so that a file which another one covers need not be decoded.
pub fn union<'a>(files: impl IntoIterator<Item = &'a [Entry]>) -> Vec<Place> {
    let mut places = Vec::new();
    let mut sizes = Vec::new();
    for (file, runs) in files.into_iter().enumerate() {
        sizes.push(runs.len());
        places.extend(runs.iter().zip(0..).map(|(&entry, position)| Place {
            entry,
            file,
            position,
        }));
    }
    places.sort_by_key(|place| (place.entry.key, Reverse(sizes[place.file])));
    let mut seen = foldhash::HashSet::default();
    seen.reserve(places.len());
    places.retain(|place| seen.insert(place.entry.key.id));
    places
}
