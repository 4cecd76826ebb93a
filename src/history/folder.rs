//! History files on disk: listing them while others compact, and replacing them durably.
//!
//! Nothing is locked. A writer puts the new files in place before it removes the old ones, and a
//! reader that finds a file gone starts again from a new listing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::file::{self, Fault, File, Unusable};
use super::pack::Packed;
use crate::model::{Environment, Fingerprint};

const DRAFT_PREFIX: &str = ".flaky-";
/// No write takes this long, so a draft of this age was left by a killed process.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A name that is safe on any file system and in a bucket, whatever the label holds.
pub fn name_for(environment: &Environment) -> String {
    let shown = environment.to_string();
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let name: String = shown.chars().take(60).map(safe).collect::<String>().to_lowercase();
    if environment.label.is_none() && name == shown && name.contains('-') {
        return name;
    }
    // The hash keeps apart labels that differ only in case, or in what was replaced or cut.
    let parts = [&environment.platform].into_iter().chain(&environment.label);
    format!("{name}-{}", Fingerprint::of(parts))
}

/// The history files in `dir`, and in folders down to `depth` below it.
#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub dir: &'a Utf8Path,
    pub depth: usize,
}

impl Folder<'_> {
    /// Gives `work` the files that can be read. Whenever `work` finds one unusable it is called
    /// again: without that file, or with those that replaced it. Returns what was left out.
    pub fn survey<T>(
        self,
        mut work: impl FnMut(&[File]) -> Result<T, Unusable>,
    ) -> (T, Vec<Unusable>) {
        let mut unusable: Vec<Unusable> = Vec::new();
        let mut files: Vec<File> = Vec::new();
        // A broken link is gone too, but stays in the listing.
        let mut misses = BTreeMap::<_, u32>::new();
        let mut may_be_replaced = |path: &Utf8Path| {
            *misses.entry(path.to_owned()).and_modify(|count| *count += 1).or_default() < 10
        };
        loop {
            let (mut paths, unlisted) = self.steady_listing();
            unusable.retain(|it| paths.remove(&it.path));
            files.retain(|file| paths.remove(&file.path));
            let opened = paths.iter().try_for_each(|path| {
                files.push(File::open(path)?);
                Ok(())
            });
            files.sort_by(|a, b| a.path.cmp(&b.path));
            match opened.and_then(|()| work(&files)) {
                Ok(value) => {
                    unusable.extend(unlisted);
                    return (value, unusable);
                }
                Err(failed)
                    if matches!(failed.fault, Fault::Gone) && may_be_replaced(&failed.path) => {}
                Err(failed) => {
                    files.retain(|file| file.path != failed.path);
                    unusable.push(failed);
                }
            }
        }
    }

    /// A listing is not atomic: it can pass the place of a new file before that appears, and reach
    /// the place of the old one after it went. Two that agree have missed nothing.
    fn steady_listing(self) -> (BTreeSet<Utf8PathBuf>, Vec<Unusable>) {
        let mut before = self.listing().0;
        loop {
            let (paths, unlisted) = self.listing();
            if paths == before {
                return (paths, unlisted);
            }
            before = paths;
        }
    }

    /// The files, and the folders that could not be listed.
    pub fn listing(self) -> (BTreeSet<Utf8PathBuf>, Vec<Unusable>) {
        let (mut paths, mut unlisted) = (BTreeSet::new(), Vec::new());
        let mut pending = vec![(self.dir.to_owned(), self.depth)];
        while let Some((dir, depth)) = pending.pop() {
            let mut list = || -> io::Result<()> {
                for entry in dir.read_dir()? {
                    let Ok(name) = entry?.file_name().into_string() else { continue };
                    let path = dir.join(&name);
                    if file::is_ours(&name) {
                        paths.insert(path);
                    } else if depth > 0 && path.is_dir() {
                        pending.push((path, depth - 1));
                    }
                }
                Ok(())
            };
            match list() {
                Err(error)
                    if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) =>
                {
                    unlisted.push(Unusable { path: dir, fault: Fault::Unreadable(error) });
                }
                _ => {}
            }
        }
        (paths, unlisted)
    }
}

/// Writes `new` into `dir`, and only once that is on disk removes `old`. Returns the new paths.
pub fn replace(dir: &Utf8Path, new: Vec<Packed>, old: &[Utf8PathBuf]) -> Result<Vec<Utf8PathBuf>> {
    let write_all = || -> Result<_> {
        create(dir)?;
        let written = new.into_iter().map(|packed| write(dir, packed)).collect::<Result<_>>()?;
        flush(dir);
        Ok(written)
    };
    let written = write_all().with_context(|| format!("cannot write history in {dir}"))?;
    // What cannot be removed only takes up room, until a later compaction.
    for path in old.iter().cloned().chain(abandoned_drafts(dir)) {
        let _ = std::fs::remove_file(path);
    }
    Ok(written)
}

fn create(dir: &Utf8Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|above| !above.exists()).count();
    std::fs::create_dir_all(dir)?;
    dir.ancestors().skip(1).take(missing).for_each(flush);
    Ok(())
}

/// Makes the entries of `dir` outlast a power cut. Windows and some network file systems cannot.
fn flush(dir: &Utf8Path) {
    let _ = std::fs::File::open(dir).and_then(|dir| dir.sync_all());
}

fn write(dir: &Utf8Path, mut packed: Packed) -> Result<Utf8PathBuf> {
    loop {
        let bytes = packed.bytes()?;
        let path = dir.join(file::name_of(&bytes));
        // A damaged file of this name is not ours to overwrite.
        if File::open(&path).and_then(|file| file.read().map(drop)).is_err() && path.exists() {
            packed.index.generation += 1;
            continue;
        }
        // The usual permissions, and not a temporary file's: others may share the folder.
        let mut draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(dir, |path| std::fs::File::create_new(path))?;
        draft.as_file_mut().write_all(&bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        return Ok(path);
    }
}

fn abandoned_drafts(dir: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> {
    let age = |entry: &camino::Utf8DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    let entries = dir.read_dir_utf8().into_iter().flatten().flatten();
    let drafts = entries.filter(|entry| entry.file_name().starts_with(DRAFT_PREFIX));
    drafts.filter(move |entry| age(entry) > Some(ABANDONED)).map(|entry| entry.into_path())
}
