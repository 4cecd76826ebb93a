//! An instrumented test binary: where its own lines are, and the file that a run shares with it.

use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::process::Command;
use std::sync::OnceLock;

use addr2line::Loader;
use anyhow::{Context, Result, anyhow, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use indexmap::IndexMap;
use object::{Object, ObjectSymbol};
use tempfile::NamedTempFile;

use super::source::{SourceFile, file_tag};
use crate::provoke::binary::locate;
use crate::provoke::case::{ALLOWANCE, Calls, LinePause, Place};
use crate::provoke::executor::Reach;
use crate::provoke::layout;

/// A file by its number, a line and a column.
type Position = (usize, u32, u32);

pub struct Program {
    pub binary: Utf8PathBuf,
    root: Utf8PathBuf,
    files: IndexMap<String, OnceLock<SourceFile>>,
    /// The code of the workspace's lines, sorted.
    ranges: Vec<(Range<i64>, Position)>,
}

impl Program {
    pub fn read(binary: Utf8PathBuf, root: &Utf8Path) -> Result<Self> {
        let cache = object::ReadCache::new(std::io::BufReader::new(std::fs::File::open(&binary)?));
        let parsed = object::File::parse(&cache).map_err(|error| anyhow!("{error}"))?;
        // Mach-O puts one more underscore before each name.
        let is_anchor = |name: &str| name.ends_with(layout::ANCHOR);
        let anchor = parsed.symbols().find(|symbol| symbol.name().is_ok_and(is_anchor));
        let anchor = anchor.context("the binary has no symbols that we can read")?.address();

        let loader = Loader::new(&binary).map_err(|error| anyhow!("{error}"))?;
        let rows = loader.find_location_range(0, u64::MAX).map_err(|error| anyhow!("{error}"))?;
        let (mut files, mut ranges) = (IndexMap::new(), Vec::new());
        for (start, length, at) in rows {
            let own = at.file.filter(|file| file.starts_with(root.as_str())).zip(at.line);
            if let Some(own) = own.and_then(|(file, line)| locate::own(root, file, line)) {
                let start = start.wrapping_sub(anchor).cast_signed();
                let file = files.insert_full(own.file, OnceLock::new()).0;
                let position = (file, own.line.unwrap_or(0), at.column.unwrap_or(0));
                ranges.push((start..start + length.cast_signed(), position));
            }
        }
        ensure!(
            !ranges.is_empty(),
            "the binary's debug information names no file of the workspace"
        );
        ranges.sort_by_key(|(range, _)| range.start);
        Ok(Self { binary, root: root.to_owned(), files, ranges })
    }

    fn source(&self, file: usize) -> &SourceFile {
        let (name, source) = self.files.get_index(file).expect("a position is in a known file");
        let text = || std::fs::read_to_string(self.root.join(name)).unwrap_or_default();
        source.get_or_init(|| SourceFile::new(name, &text()))
    }

    /// The place that has this tag today.
    pub fn place(&self, tag: &str) -> Option<Place> {
        let fits: Vec<_> = self.files.keys().map(|file| tag.starts_with(&file_tag(file))).collect();
        let positions = self.ranges.iter().map(|(_, position)| *position);
        let positions: std::collections::BTreeSet<_> = positions.filter(|it| fits[it.0]).collect();
        let places = positions.into_iter();
        let mut places =
            places.filter_map(|(file, line, column)| self.source(file).place(line, column));
        places.find(|place| place.tag == tag)
    }

    /// Makes `command` take these pauses. The file has to outlive the run.
    pub fn attach(&self, command: &mut Command, pauses: &[LinePause]) -> Result<NamedTempFile> {
        let mut words = vec![0; layout::RANGES];
        for (LinePause { place, calls, pause }, rule) in pauses.iter().zip(0..layout::MOST_RULES) {
            words[layout::RULES + 2 * rule] = match calls {
                Calls::Nth(nth) => *nth,
                Calls::Every => layout::EVERY,
                Calls::FirstThread => layout::FIRST_THREAD,
                Calls::LaterThreads => layout::LATER_THREADS,
            };
            words[layout::RULES + 2 * rule + 1] = pause.as_micros() as u64;
            let file = self.files.get_index_of(&place.location.file);
            let wanted =
                file.zip(place.location.line).map(|(file, line)| (file, line, place.column));
            for (range, _) in self.ranges.iter().filter(|(_, position)| Some(*position) == wanted) {
                words.extend([range.start.cast_unsigned(), range.end.cast_unsigned(), rule as u64]);
            }
        }
        words.truncate(layout::SITES);
        words[layout::RANGE_COUNT] = (words.len() - layout::RANGES) as u64 / 3;
        let allowance = ALLOWANCE.max(pauses.iter().map(|line| line.pause).sum());
        words[layout::ALLOWANCE] = allowance.as_micros() as u64;

        let mut file =
            NamedTempFile::with_prefix("cargo-flaky-").context("cannot make a temporary file")?;
        file.write_all(&Vec::from_iter(words.into_iter().flat_map(u64::to_ne_bytes)))?;
        file.as_file().set_len(8 * layout::WORDS as u64)?;
        command.env(layout::VARIABLE.trim_end_matches('\0'), file.path());
        Ok(file)
    }

    /// The places from which the run made calls, in the order in which it reached them.
    pub fn reached(&self, file: &NamedTempFile) -> Result<Vec<Reach>> {
        let (mut file, mut bytes) = (file.as_file(), Vec::new());
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        let words = bytes.as_chunks().0;
        let word = |at: usize| words.get(at).copied().map_or(0, u64::from_ne_bytes);
        let mut seen = IndexMap::<Position, (u64, u64)>::new();
        for site in 0..layout::MOST_SITES.min(word(layout::SITE_COUNT) as usize) {
            let [address, calls, threads] = [0, 1, 2].map(|at| word(layout::SITES + 3 * site + at));
            let address = address.cast_signed();
            let next = self.ranges.partition_point(|(range, _)| range.start <= address);
            let found = self.ranges[..next].last().filter(|(range, _)| address < range.end);
            if let Some((_, position)) = found.filter(|_| calls > 0) {
                let sum = seen.entry(*position).or_default();
                *sum = (sum.0 + calls, sum.1 | threads);
            }
        }
        // The harness runs none of the workspace's lines, so the first thread to do so is the test's.
        let all = seen.values().fold(0, |all, (_, threads)| all | threads);
        let own = all & all.wrapping_neg();
        let reach = |((file, line, column), (calls, threads)): (Position, (u64, u64))| {
            let source = self.source(file);
            Some(Reach {
                place: source.place(line, column)?,
                calls,
                by_test: threads & own != 0,
                workers: threads & !own,
                remoteness: source.remoteness(line, column),
                varies: false,
            })
        };
        Ok(seen.into_iter().filter_map(reach).collect())
    }
}
