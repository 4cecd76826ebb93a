//! One history file: a header and three zstd sections (index, names, runs).
//!
//! The header holds each section's hash, and the file is named by the header's. So the name vouches
//! for every byte, and yet the index can be checked without reading the rest.

use std::io::{self, ErrorKind, Read};

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::codec::{self, ReadRun};
use super::index::{self, Index, Place};
use super::segment::Segment;
use super::{format1, masking};

const MAGIC: &[u8; 6] = b"flaky\0";
/// The format that we write.
const VERSION: u16 = 2;
const EXTENSION: &str = "seg";
const HASH_BYTES: usize = 16;
/// For each section: its stored length, its plain length and its hash.
const SECTION_BYTES: usize = 4 + 4 + HASH_BYTES;
const HEADER_BYTES: usize = MAGIC.len() + 2 + 3 * SECTION_BYTES;
/// The most bytes in a section, stored or plain.
const LARGEST_SECTION: usize = 256 << 20;
const SMALL_SECTION: usize = 256 << 10;

/// Why a file cannot be used.
#[derive(Debug)]
pub enum Fault {
    /// Another process compacted it after we listed it.
    Gone,
    Damaged,
    Newer(u16),
    Unreadable(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle => Self::Gone,
            ErrorKind::UnexpectedEof => Self::Damaged,
            _ => Self::Unreadable(error),
        }
    }
}

#[derive(Debug)]
pub struct Unusable {
    pub path: Utf8PathBuf,
    pub fault: Fault,
}

impl std::fmt::Display for Unusable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path = &self.path;
        match &self.fault {
            Fault::Gone => write!(
                f,
                "the history file {path} cannot be opened; if it is a broken link, remove it"
            ),
            Fault::Damaged => write!(
                f,
                "the history file {path} is damaged and was left as it is; restore it from a copy, \
                 or move it away to go on without its runs"
            ),
            Fault::Newer(version) => write!(
                f,
                "the history file {path} is from a newer cargo flaky (format {version}) and was \
                 left as it is; upgrade to read it"
            ),
            Fault::Unreadable(error) => {
                write!(f, "cannot read the history in {path}: {error}; check its permissions")
            }
        }
    }
}

/// Whether `name` is that of a history file, of this version or any other.
pub fn is_ours(name: &str) -> bool {
    name.split_once('.').is_some_and(|(stem, extension)| {
        extension == EXTENSION
            && stem.len() == 2 * HASH_BYTES
            && stem.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

/// The name of the file that holds `bytes`.
pub fn name_of(bytes: &[u8]) -> String {
    let hash = blake3::hash(&bytes[..HEADER_BYTES]).to_hex();
    format!("{}.{EXTENSION}", &hash[..2 * HASH_BYTES])
}

fn hash(bytes: &[u8]) -> [u8; HASH_BYTES] {
    *blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// A compressed section.
#[derive(Clone)]
pub struct Section {
    stored: Vec<u8>,
    plain_length: usize,
}

impl Section {
    pub fn compress(plain: &[u8]) -> Result<Self> {
        ensure!(plain.len() < LARGEST_SECTION / 8 * 7, "it is too large to keep");
        // Every recording compresses something, so only what is small gets the slower level. What
        // is large goes in several frames at once, which zstd reads back as one.
        let stored = if plain.len() <= SMALL_SECTION {
            zstd::bulk::compress(plain, 7)?
        } else {
            let parts = plain.chunks(plain.len().div_ceil(4));
            let frames = in_parallel(parts, |part| zstd::bulk::compress(part, 1));
            frames.into_iter().collect::<io::Result<Vec<_>>>()?.concat()
        };
        Ok(Self { stored, plain_length: plain.len() })
    }

    fn decompress(&self) -> Option<Vec<u8>> {
        zstd::bulk::decompress(&self.stored, self.plain_length).ok()
    }
}

fn in_parallel<T: Send, U: Send>(items: impl Iterator<Item = T>, work: fn(T) -> U) -> Vec<U> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(move || work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("zstd does not panic")).collect()
    })
}

pub fn assemble(sections: [&Section; 3]) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    for section in sections {
        bytes.extend((section.stored.len() as u32).to_le_bytes());
        bytes.extend((section.plain_length as u32).to_le_bytes());
        bytes.extend(hash(&section.stored));
    }
    sections.iter().for_each(|section| bytes.extend(&section.stored));
    bytes
}

/// What the header says of one section.
#[derive(Clone, Copy, Debug)]
struct Extent {
    stored_length: usize,
    plain_length: usize,
    hash: [u8; HASH_BYTES],
}

impl Extent {
    fn parse_all(header: &[u8; HEADER_BYTES]) -> Result<[Self; 3], Fault> {
        let parse = |mut fields: &[u8]| -> io::Result<Self> {
            Ok(Self {
                stored_length: u32::from_le_bytes(take(&mut fields)?) as usize,
                plain_length: u32::from_le_bytes(take(&mut fields)?) as usize,
                hash: take(&mut fields)?,
            })
        };
        let at = |n: usize| parse(&header[MAGIC.len() + 2 + n * SECTION_BYTES..]);
        let extents = [at(0)?, at(1)?, at(2)?];
        let fits = |it: &Self| it.stored_length.max(it.plain_length) <= LARGEST_SECTION;
        if extents.iter().all(fits) { Ok(extents) } else { Err(Fault::Damaged) }
    }

    fn read_unchecked(&self, input: &mut impl Read) -> Result<Section, Fault> {
        let mut stored = vec![0; self.stored_length];
        input.read_exact(&mut stored)?;
        Ok(Section { stored, plain_length: self.plain_length })
    }

    fn read(&self, input: &mut impl Read) -> Result<Section, Fault> {
        let section = self.read_unchecked(input)?;
        if hash(&section.stored) == self.hash { Ok(section) } else { Err(Fault::Damaged) }
    }
}

fn take<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// The magic and the version come first in every version; what follows them may change.
fn read_header(input: &mut impl Read) -> Result<[u8; HEADER_BYTES], Fault> {
    let (magic, version) = (take(input)?, take(input)?);
    match u16::from_le_bytes(version) {
        1..=VERSION if magic == *MAGIC => Ok(take(&mut magic.chain(&version[..]).chain(input))?),
        newer if newer > VERSION && magic == *MAGIC => Err(Fault::Newer(newer)),
        _ => Err(Fault::Damaged),
    }
}

fn version_in(header: &[u8; HEADER_BYTES]) -> u16 {
    u16::from_le_bytes([header[MAGIC.len()], header[MAGIC.len() + 1]])
}

/// How to read a run in each format, from 1 on. The formats differ in nothing else.
pub const RUN_READERS: [ReadRun; VERSION as usize] = [format1::read_run, codec::read_run];

/// The plain sections of a file, whatever its hashes say.
pub fn sections_unchecked(mut bytes: &[u8]) -> Option<[Vec<u8>; 3]> {
    let extents = Extent::parse_all(&read_header(&mut bytes).ok()?).ok()?;
    let [index, names, runs] = extents.map(|it| it.read_unchecked(&mut bytes).ok()?.decompress());
    Some([index?, names?, runs?])
}

/// A file of which only the header and the index have been read.
#[derive(Debug)]
pub struct File {
    pub path: Utf8PathBuf,
    pub length: u64,
    pub index: Index,
    version: u16,
    extents: [Extent; 3],
}

impl File {
    pub fn open(path: &Utf8Path) -> Result<Self, Unusable> {
        let open = || {
            // Opening a pipe would wait for its writer.
            let metadata = path.metadata()?;
            if !metadata.is_file() {
                return Err(Fault::Damaged);
            }
            let mut input = std::fs::File::open(path)?;
            let header = read_header(&mut input)?;
            let extents = Extent::parse_all(&header)?;
            let length = extents.iter().map(|it| it.stored_length as u64).sum::<u64>();
            let length = length + HEADER_BYTES as u64;
            if path.file_name() != Some(&name_of(&header)) || length != metadata.len() {
                return Err(Fault::Damaged);
            }
            let index = extents[0].read(&mut input)?.decompress();
            let index = index.and_then(|plain| Index::decode(&plain)).ok_or(Fault::Damaged)?;
            Ok(Self { path: path.to_owned(), length, index, version: version_in(&header), extents })
        };
        open().map_err(|fault| Unusable { path: path.to_owned(), fault })
    }

    /// The release that wrote it masked fewer secrets.
    pub fn is_of_older_format(&self) -> bool {
        self.version < VERSION
    }

    /// Reads and checks the rest.
    pub fn read(&self) -> Result<Stored<'_>, Unusable> {
        let read = || {
            let mut input = std::fs::File::open(&self.path)?;
            take::<HEADER_BYTES>(&mut input)?;
            let [index, names, runs] = self.extents.map(|extent| extent.read(&mut input));
            index.and(Ok(Stored { file: self, names: names?, runs: runs? }))
        };
        read().map_err(|fault| self.unusable(fault))
    }

    fn unusable(&self, fault: Fault) -> Unusable {
        Unusable { path: self.path.clone(), fault }
    }
}

/// Where each run of `files` is, oldest first.
pub fn places(files: &[&File]) -> Vec<Place> {
    index::union(files.iter().map(|file| &file.index.runs[..]))
}

/// A file in memory, still compressed.
pub struct Stored<'a> {
    file: &'a File,
    pub names: Section,
    runs: Section,
}

impl<'a> Stored<'a> {
    pub fn decompress(self) -> Result<Plain<'a>, Unusable> {
        match self.names.decompress().zip(self.runs.decompress()) {
            Some((names, runs)) => Ok(Plain { stored: self, names, runs }),
            None => Err(self.file.unusable(Fault::Damaged)),
        }
    }
}

/// A file in memory, ready to decode.
pub struct Plain<'a> {
    pub stored: Stored<'a>,
    pub names: Vec<u8>,
    runs: Vec<u8>,
}

impl Plain<'_> {
    pub fn segment(&self) -> Result<Segment<'_>, Unusable> {
        let file = self.stored.file;
        let read_run = RUN_READERS[usize::from(file.version) - 1];
        let segment = codec::decode(&file.index.runs, &self.names, &self.runs, read_run);
        let mut segment = segment.ok_or_else(|| file.unusable(Fault::Damaged))?;
        // Or else its failures would not match new ones, which are masked.
        if file.is_of_older_format() {
            masking::mask_runs(&mut segment);
        }
        Ok(segment)
    }
}
