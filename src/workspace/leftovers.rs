//! The files that a run has left behind, and folders that look as they did before it.
//!
//! Nothing of the user's is deleted or moved. A stand-in folder is filled with copies of all that was
//! there before the run, or with links to it.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use camino::{Utf8DirEntry, Utf8Path, Utf8PathBuf};

use super::dependencies::{self, PROFILE_MARK};
use super::outputs::is_report;
use crate::process::link;

/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The search ends after this many files and folders.
const MOST_ENTRIES: usize = 200_000;
/// A larger file is data that no build writes, and a link stands for it.
const LARGEST_COPIED: u64 = 1 << 20;
/// Names that start so are ours or cargo's.
const PASSED_OVER: [&str; 4] = ["cargo-flaky", ".rustc_info", "CACHEDIR.TAG", "Cargo.lock"];
/// No test's state is in these.
const TOOL_FOLDERS: [&str; 11] = [
    ".cargo",
    ".git",
    ".npm",
    ".pytest_cache",
    ".rustup",
    ".venv",
    "__pycache__",
    "go-build",
    "nextest",
    "node_modules",
    "venv",
];

/// What kind of folder is searched, which decides how deep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// All of it. Its stand-in has copies: a build script would write through a link, Jest and go
    /// pass over links, and Node follows them back to the real folder.
    Project,
    /// Its top, which other programs share.
    Shared,
    /// Its top, and two levels of its hidden folders, as in `.local/share/app`.
    Home,
    /// Its top, where the compiler writes too.
    Binaries,
}

impl Place {
    /// Whether the search goes on into a folder, given as a path from the root.
    fn enters(self, folder: &Utf8Path) -> bool {
        match self {
            Self::Project => true,
            Self::Home => folder.as_str().starts_with('.') && folder.iter().count() <= 2,
            Self::Shared | Self::Binaries => false,
        }
    }
}

pub struct Leftovers {
    root: Utf8PathBuf,
    place: Place,
    /// These two are paths from the root.
    found: BTreeSet<Utf8PathBuf>,
    /// The folders that a stand-in makes anew, and does not link.
    remade: BTreeSet<Utf8PathBuf>,
}

impl Leftovers {
    /// What was made under `root` after `since`.
    pub fn find(
        root: &Utf8Path,
        place: Place,
        since: SystemTime,
        is_known: impl Fn(&Utf8Path) -> bool,
    ) -> Self {
        let (mut found, mut remade) = (BTreeSet::new(), BTreeSet::from([Utf8PathBuf::new()]));
        let (mut pending, mut seen) = (vec![(Utf8PathBuf::new(), place == Place::Project)], 0);
        while let Some((dir, is_copied)) = pending.pop().filter(|_| seen < MOST_ENTRIES) {
            remade.extend(is_copied.then(|| dir.clone()));
            let is_copied = is_copied && !root.join(&dir).join("CACHEDIR.TAG").exists();
            for entry in entries(&root.join(&dir)) {
                seen += 1;
                let (name, path) = (entry.file_name(), entry.path());
                let is_a_tool_s = PASSED_OVER.iter().any(|start| name.starts_with(start))
                    || is_random(name)
                    || TOOL_FOLDERS.contains(&name)
                    || is_report(name)
                    || (place == Place::Binaries && dependencies::is_product(name));
                let Some(file) = entry.metadata().ok().filter(|_| !is_a_tool_s) else { continue };
                let made = file.created().or_else(|_| file.modified());
                // nextest makes `target` if cargo builds elsewhere.
                let is_new = made.is_ok_and(|made| made + CLOCK_TICK > since) && name != "target";
                let inside = dir.join(name);
                if is_new && !is_known(path) {
                    remade.extend(dir.ancestors().map(Utf8Path::to_owned));
                    found.insert(inside);
                } else if file.is_dir()
                    && place.enters(&inside)
                    && !path.join(PROFILE_MARK).exists()
                {
                    pending.push((inside, is_copied));
                }
            }
        }
        Self { root: root.to_owned(), place, found, remade }
    }

    /// One of them, as a path from the root.
    pub fn example(&self) -> Option<&Utf8Path> {
        self.found.first().map(Utf8PathBuf::as_path)
    }

    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    pub fn holds(&self, path: &str) -> bool {
        self.found.contains(Utf8Path::new(path))
    }

    /// Makes `stand_in`, a folder of ours, look as the root did before.
    pub fn fill(&self, stand_in: &Utf8Path) -> Result<()> {
        if stand_in.exists() {
            // This removes links, and never what they lead to.
            fs_err::remove_dir_all(stand_in)?;
        }
        for dir in &self.remade {
            fs_err::create_dir_all(stand_in.join(dir))?;
            for entry in entries(&self.root.join(dir)) {
                let inside = dir.join(entry.file_name());
                let is_left_out = self.found.contains(&inside) || self.remade.contains(&inside);
                if !is_left_out && !stand_in.starts_with(entry.path()) {
                    self.reproduce(&entry, &stand_in.join(inside))?;
                }
            }
        }
        Ok(())
    }

    fn reproduce(&self, entry: &Utf8DirEntry, at: &Utf8Path) -> Result<()> {
        let is_small = |file: std::fs::Metadata| file.is_file() && file.len() <= LARGEST_COPIED;
        // A file that cannot be read, or has just gone, is no reason to give up.
        let is_copied = self.place == Place::Project
            && entry.metadata().is_ok_and(is_small)
            && dependencies::copy_file(entry.path(), at).is_ok();
        if !is_copied {
            link(entry.path().as_ref(), at)?;
        }
        Ok(())
    }

    /// Adds what was left behind to a stand-in that lacks it.
    pub fn add_to(&self, stand_in: &Utf8Path) -> Result<()> {
        let absent = |path: &&Utf8PathBuf| stand_in.join(path).symlink_metadata().is_err();
        for path in self.found.iter().filter(absent) {
            link(self.root.join(path).as_ref(), stand_in.join(path).as_path())?;
        }
        Ok(())
    }
}

/// Whether the `tempfile` crate has made up `name`, so that no later attempt could guess it.
fn is_random(name: &str) -> bool {
    let random = name.strip_prefix(".tmp").filter(|rest| rest.len() == 6);
    random.is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

pub fn entries(dir: &Utf8Path) -> impl Iterator<Item = Utf8DirEntry> + use<> {
    dir.read_dir_utf8().into_iter().flatten().flatten()
}
