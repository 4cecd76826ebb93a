//! The files that a run has left behind, and folders that look as they did before it.
//!
//! Nothing of the user's is deleted or moved. A stand-in folder is filled with links to all that
//! was there before the run.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::outputs::{is_log_or_report, is_program};

/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// The search ends after this many files and folders.
const MOST_ENTRIES: usize = 200_000;
/// Names that start so are ours or cargo's, or are random, so that no later attempt could guess them.
const PASSED_OVER: [&str; 5] = ["cargo-flaky", ".rustc_info", "CACHEDIR.TAG", "Cargo.lock", ".tmp"];
/// No test's state is in these.
const TOOL_FOLDERS: [&str; 7] =
    [".git", ".pytest_cache", ".venv", "__pycache__", "nextest", "node_modules", "venv"];

pub struct Leftovers {
    root: Utf8PathBuf,
    found: BTreeSet<Utf8PathBuf>,
}

impl Leftovers {
    /// What was made under `root` after `since`, at most `depth` folders down.
    pub fn find(
        root: &Utf8Path,
        depth: usize,
        since: SystemTime,
        is_known: impl Fn(&Utf8Path) -> bool,
    ) -> Self {
        let (mut found, mut pending) = (BTreeSet::new(), vec![(root.to_owned(), depth)]);
        let mut seen = 0;
        while let Some((dir, depth)) = pending.pop().filter(|_| seen < MOST_ENTRIES) {
            for entry in dir.read_dir_utf8().into_iter().flatten().flatten() {
                seen += 1;
                let (name, path) = (entry.file_name(), entry.path());
                let is_ours = PASSED_OVER.iter().any(|start| name.starts_with(start));
                let Some(file) =
                    entry.metadata().ok().filter(|_| !is_ours && !TOOL_FOLDERS.contains(&name))
                else {
                    continue;
                };
                let made = file.created().or_else(|_| file.modified());
                // nextest makes `target` if cargo builds elsewhere.
                let is_new = made.is_ok_and(|made| made + CLOCK_TICK > since) && name != "target";
                if is_new && !is_known(path) {
                    found.extend((!is_log_or_report(name)).then(|| path.to_owned()));
                } else if file.is_dir() && depth > 0 && !path.join(".cargo-lock").exists() {
                    pending.push((path.to_owned(), depth - 1));
                }
            }
        }
        Self { root: root.to_owned(), found }
    }

    /// One of them, as a path from the root.
    pub fn example(&self) -> Option<&Utf8Path> {
        self.found.first()?.strip_prefix(&self.root).ok()
    }

    /// Makes `stand_in`, a folder of ours, look as the root did before. The folders in `real` are
    /// made anew and not linked, so that paths from them stay within the stand-in.
    pub fn fill(&self, stand_in: &Utf8Path, real: &[&Utf8Path]) -> Result<()> {
        if stand_in.exists() {
            // This removes links, and never what they lead to.
            fs_err::remove_dir_all(stand_in)?;
        }
        let parents = self.found.iter().filter_map(|path| path.parent());
        let real = parents.chain(real.iter().copied()).flat_map(Utf8Path::ancestors);
        let real: BTreeSet<_> = real.chain([&*self.root]).collect();
        for dir in &real {
            let Ok(inside) = dir.strip_prefix(&self.root) else { continue };
            fs_err::create_dir_all(stand_in.join(inside))?;
            for entry in dir.read_dir_utf8().into_iter().flatten().flatten() {
                let path = entry.path();
                if !self.found.contains(path) && !real.contains(path) && !stand_in.starts_with(path)
                {
                    crate::process::link(
                        path.as_ref(),
                        stand_in.join(inside).join(entry.file_name()).as_path(),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// The same with copies of the programs among `sources`, which are paths from the root. Jest
    /// and go pass over links, and Node follows them back to the real folder.
    pub fn fill_with_copies<'a>(
        &self,
        stand_in: &Utf8Path,
        real: &[&Utf8Path],
        sources: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let sources = sources.filter(|path| is_program(path) || path.ends_with("package.json"));
        let files = sources.map(|path| (self.root.join(path), stand_in.join(path)));
        let files = Vec::from_iter(files.filter(|(file, _)| file.is_file() && !file.is_symlink()));
        let folders = files.iter().filter_map(|(file, _)| file.parent());
        self.fill(stand_in, &Vec::from_iter(folders.chain(real.iter().copied())))?;
        for (file, copy) in files.iter().filter(|(_, link)| link.is_symlink()) {
            fs_err::remove_file(copy)?;
            fs_err::copy(file, copy)?;
        }
        Ok(())
    }
}
