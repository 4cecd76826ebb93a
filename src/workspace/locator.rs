//! Finding the files that test runners mention, under the paths by which a code host knows them.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashMap;

use crate::model::{Location, TestId};
use crate::workspace::markers::{Definition, Functions};
use crate::workspace::{Workspace, current_dir, files};

/// The search for a file by its name gives up on the rest of a larger tree.
const MOST_FILES: usize = 200_000;

pub struct Locator<'a> {
    workspace: &'a Workspace,
    /// The top of the repository.
    pub root: Utf8PathBuf,
    /// The folders that a runner's paths may start from, the likeliest first.
    bases: Vec<Utf8PathBuf>,
    /// Paths from the root, by file name without its extension.
    by_stem: OnceCell<HashMap<String, Vec<String>>>,
    /// By suite, so that each Rust target is parsed once.
    functions: RefCell<HashMap<Arc<str>, Functions>>,
}

impl<'a> Locator<'a> {
    pub fn of(workspace: &'a Workspace) -> Self {
        let root = workspace.repo.as_ref().map_or(&workspace.root, |repo| &repo.root).clone();
        // Rust's paths start from the workspace, and other runners' from where they were started.
        let cargo_root = workspace.cargo.as_ref().map(|_| workspace.root.clone());
        let bases = [cargo_root, current_dir().ok(), Some(root.clone())];
        Self {
            workspace,
            root,
            bases: bases.into_iter().flatten().collect(),
            by_stem: OnceCell::new(),
            functions: RefCell::default(),
        }
    }

    /// `place` with its path from the root. `None` for a file that is not in the repository, such
    /// as a dependency's, or that cannot be told from another of its name.
    pub fn locate(&self, place: &Location, test: &TestId) -> Option<Location> {
        let reported = place.file.trim_start_matches("file://").replace('\\', "/");
        let path = Utf8Path::new(&reported);
        let by_name = || self.search(path.file_stem()?, test, |found| found.ends_with(path));
        // Go and the JVM give only a file's name, which many folders may share.
        let file = if reported.contains('/') {
            self.existing(path).or_else(by_name)
        } else {
            by_name().or_else(|| self.existing(path))
        };
        Some(Location { file: file?, line: place.line })
    }

    /// Where `test` is defined, as far as its name tells.
    pub fn definition(&self, test: &TestId) -> Option<Location> {
        match self.rust_function(test) {
            Some(found) => {
                Some(Location { file: self.existing(&found.file)?, line: Some(found.line) })
            }
            None => Some(Location { file: self.suite_file(test)?, line: None }),
        }
    }

    pub(super) fn rust_function(&self, test: &TestId) -> Option<Definition> {
        let mut suites = self.functions.borrow_mut();
        let parse = || Functions::of_suite(self.workspace, &test.suite);
        suites.entry(test.suite.clone()).or_insert_with(parse).find(&test.name)
    }

    /// The file that the suite of `test` stands for, or the test files of its Go package.
    pub(super) fn files_of_suite(&self, test: &TestId) -> Vec<String> {
        self.suite_file(test)
            .map(|file| vec![file])
            .or_else(|| self.go_files(test))
            .unwrap_or_default()
    }

    /// A package's path is its module's, and then its folder within that.
    fn go_files(&self, test: &TestId) -> Option<Vec<String>> {
        let is_go = ["Test", "Example", "Fuzz"].iter().any(|start| test.name.starts_with(start));
        let modules = is_go.then(|| self.files_called("go"))?.iter().map(Utf8Path::new);
        let folders = modules.filter(|file| file.ends_with("go.mod")).filter_map(|file| {
            let text = files::read_text(&self.root.join(file)).ok()??;
            let module = text.lines().find_map(|line| line.strip_prefix("module "))?.trim();
            let inside = Utf8Path::new(&*test.suite).strip_prefix(module).ok()?;
            Some(self.root.join(file).with_file_name(inside))
        });
        let entries = folders.filter_map(|folder| folder.read_dir_utf8().ok()).flatten().flatten();
        let tests = entries.filter(|entry| entry.file_name().ends_with("_test.go"));
        Some(tests.filter_map(|entry| self.relative(entry.path())).collect())
    }

    /// The file that a test's suite stands for: a path, a Python module or a class.
    fn suite_file(&self, test: &TestId) -> Option<String> {
        let dotted = || {
            if test.suite.contains(['/', ':']) || !test.suite.contains('.') {
                return None;
            }
            // The last word may be a class within the module, and `$` starts a nested class.
            let mut words = test.suite.split('$').next()?.rsplit('.').take(2);
            words
                .find_map(|stem| self.search(stem, test, |found| shared_folders(found, test).0 > 0))
        };
        self.existing(&self.root.join(&*test.suite))
            .or_else(|| self.existing(Utf8Path::new(&*test.suite)))
            .or_else(dotted)
    }

    /// The paths from the root of all files with this name before their extension.
    pub(super) fn files_called(&self, stem: &str) -> &[String] {
        self.by_stem.get_or_init(|| self.index()).get(stem).map_or(&[], Vec::as_slice)
    }

    fn existing(&self, path: &Utf8Path) -> Option<String> {
        let mut found = self.bases.iter().map(|base| base.join(path)).filter(|path| path.is_file());
        found.find_map(|path| self.relative(&files::canonical(&path).ok()?))
    }

    fn relative(&self, path: &Utf8Path) -> Option<String> {
        Some(path.strip_prefix(&self.root).ok()?.iter().collect::<Vec<_>>().join("/"))
    }

    /// Of the files called `stem` that fit, the one whose folders best match the test's suite.
    fn search(
        &self,
        stem: &str,
        test: &TestId,
        fits: impl Fn(&Utf8Path) -> bool,
    ) -> Option<String> {
        let fitting = self.files_called(stem).iter().map(Utf8Path::new).filter(|path| fits(path));
        let mut ranked: Vec<_> = fitting.map(|path| (shared_folders(path, test), path)).collect();
        ranked.sort();
        let (best, path) = ranked.pop()?;
        ranked.last().is_none_or(|(next, _)| *next < best).then(|| path.to_string())
    }

    fn index(&self) -> HashMap<String, Vec<String>> {
        let mut by_stem = HashMap::<_, Vec<_>>::default();
        let walk = ignore::WalkBuilder::new(&self.root).require_git(false).build();
        for entry in walk.flatten().take(MOST_FILES) {
            if entry.file_type().is_some_and(|kind| kind.is_file())
                && let Some(path) = Utf8Path::from_path(entry.path())
                && let Some((stem, relative)) = path.file_stem().zip(self.relative(path))
            {
                by_stem.entry(stem.to_owned()).or_default().push(relative);
            }
        }
        by_stem
    }
}

/// How many of the innermost folders of `file` the suite's name ends with, and whether that is all
/// of them: `cart/api/x_test.go` shares two with `example.com/shop/cart/api`.
fn shared_folders(file: &Utf8Path, test: &TestId) -> (usize, bool) {
    let separator = if test.suite.contains('/') { '/' } else { '.' };
    let words =
        test.suite.split([separator, '$']).take_while(|word| Some(*word) != file.file_stem());
    let words: Vec<_> = words.collect();
    let folders: Vec<_> = file.iter().rev().skip(1).collect();
    let shared = folders.iter().zip(words.iter().rev()).take_while(|(a, b)| a == b).count();
    (shared, shared == folders.len())
}
