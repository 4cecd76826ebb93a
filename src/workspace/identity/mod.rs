//! One test, one identity: the id that a test has in every checkout, from every folder.
//!
//! A suite that is a file is named from the repository's root, and a name holds no object's address
//! and no checkout's path. `reported` takes a runner's path apart, `tree` finds the files that it
//! may mean, `name` cleans names, and `former` does the same for the ids in history and pins.

mod former;
mod name;
mod reported;
mod tree;

use std::cell::RefCell;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use foldhash::{HashMap, HashSet};

use self::reported::Reported;
use self::tree::{Fit, Tree};
use super::{Workspace, current_dir, files};
use crate::model::{Results, TestId, TestResult};

/// It remembers what it has seen of the repository, so one should serve a whole command.
pub struct Identifier<'a> {
    workspace: &'a Workspace,
    tree: Tree<'a>,
    /// The current folder, from the root. `None` if it is outside the repository.
    here: Option<String>,
    /// By suite: the folder from which its file was first named.
    packages: RefCell<HashMap<Arc<str>, String>>,
    /// What the runner calls each test whose name was cleaned.
    reported_names: RefCell<HashMap<TestId, Arc<str>>>,
}

impl<'a> Identifier<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        let tree = Tree::of(workspace);
        let here = current_dir().and_then(|dir| files::canonical(&dir)).ok();
        let here = here.and_then(|dir| tree.inside(dir.as_str()));
        Self {
            workspace,
            tree,
            here,
            packages: RefCell::default(),
            reported_names: RefCell::default(),
        }
    }

    /// Gives tests the ids that they have in every checkout, and under every runner. `origin` is
    /// the result file, or the folder in which the runner was started.
    ///
    /// A test whose file cannot be told from another keeps its id, and becomes `ambiguous`.
    pub fn identify(&self, results: &mut Results, origin: Option<&Utf8Path>) {
        if let Some(cargo) = &self.workspace.cargo {
            cargo.identify(results);
        }
        // Unrun tests and broken suites are named like the tests of the last folder.
        let count = results.tests.len();
        let broken = results.broken_suites.drain(..).map(|suite| TestId::new(suite, ""));
        let mut others: Vec<_> = results.unrun.iter().cloned().chain(broken).collect();
        let mut checkouts = vec![self.tree.root().to_owned()];
        let mut unplaced = Vec::new();
        let folders = std::mem::take(&mut results.folders);
        let several_folders = folders.len() > 1;
        let (mut end, mut rest) = (count, &mut others[..]);
        for (start, folder) in [(0, String::new())].into_iter().chain(folders).rev() {
            let tests = results.tests[start.min(end)..end].iter_mut().map(|test| &mut test.id);
            let mut ids: Vec<_> = tests.chain(std::mem::take(&mut rest)).collect();
            let near = self.near(&folder, origin);
            let lost = self.name_files(&mut ids, &near, origin, &mut checkouts);
            unplaced.extend(lost.into_iter().map(|at| start + at).filter(|at| *at < end));
            end = start.min(end);
        }
        let mut renamed = false;
        for id in results.tests.iter_mut().map(|test| &mut test.id).chain(&mut others) {
            if let Some(name) = self.stable_name(id, &checkouts) {
                let reported = std::mem::replace(&mut id.name, name.into());
                self.reported_names.borrow_mut().insert(id.clone(), reported);
                renamed = true;
            }
        }
        if renamed || several_folders {
            find_namesakes(&mut results.tests, several_folders);
        }
        unplaced.into_iter().for_each(|at| results.tests[at].ambiguous = true);
        results.tests.iter_mut().for_each(move_location);
        let broken = others.split_off(results.unrun.len());
        results.broken_suites.extend(broken.into_iter().map(|id| id.suite));
        results.unrun = others;
    }

    /// Whether the suite of `test` is a file that the repository has.
    pub fn is_in_repository(&self, test: &TestId) -> bool {
        Reported::is_file(&test.suite) && self.tree.has(&test.suite)
    }

    /// `test` as a runner that is started in the current folder takes it.
    pub fn for_runner(&self, test: &TestId) -> TestId {
        let name = self.reported_names.borrow().get(test).unwrap_or(&test.name).clone();
        let suite = match &self.here {
            _ if !self.is_in_repository(test) => test.suite.clone(),
            Some(here) => reported::path_from(here, &test.suite).into(),
            None => format!("{}/{}", self.tree.root(), test.suite).into(),
        };
        TestId { suite, name }
    }

    /// The folder from which the runner named the file of `test`: its package. One run of pytest
    /// cannot take the tests of two.
    pub fn package_of(&self, test: &TestId) -> Utf8PathBuf {
        let packages = self.packages.borrow();
        Utf8Path::new(self.tree.root()).join(packages.get(&test.suite).map_or("", |it| it))
    }

    /// The folders that relative paths may start from, the likeliest first: the one that the runner
    /// `stated`, the origin, the current folder, and those around them.
    fn near(&self, stated: &str, origin: Option<&Utf8Path>) -> Vec<String> {
        let origin = origin.and_then(|path| files::canonical(path).ok());
        let origin =
            origin.as_deref().and_then(|it| if it.is_dir() { Some(it) } else { it.parent() });
        let origin = origin.and_then(|folder| self.tree.inside(folder.as_str()));
        let starts =
            [self.tree.folder_like(stated), origin, self.here.clone(), Some(String::new())];
        let around = starts.iter().flatten().flat_map(|start| Utf8Path::new(start).ancestors());
        let mut near = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(around));
        near.sort_by_key(|folder| std::cmp::Reverse(folder.components().count()));
        near.into_iter().map(ToString::to_string).collect()
    }

    /// Names each suite that is a file from the root, and adds to `checkouts` the other checkouts
    /// that their paths show. Returns the places of the `ids` that fit several files.
    fn name_files(
        &self,
        ids: &mut [&mut TestId],
        near: &[String],
        origin: Option<&Utf8Path>,
        checkouts: &mut Vec<String>,
    ) -> Vec<usize> {
        let suites = self.tree.suites(ids.iter().map(|id| &**id), near);
        let mut unplaced = Vec::new();
        for (suite, fits) in suites.iter().zip(self.tree.place(&suites, near, origin)) {
            let known = |fit: &Fit| {
                suite
                    .tests
                    .iter()
                    .filter(|at| self.tree.defines(&fit.file, &ids[**at].name))
                    .count()
            };
            let fits = if fits.len() > 1 { tree::best(fits, known) } else { fits };
            match &fits[..] {
                [] => {}
                [fit] => {
                    let renamed = suite.renamer(&fit.file, &fit.classes);
                    suite.tests.iter().for_each(|at| renamed(ids[*at]));
                    fit.note_checkout(checkouts);
                    let named = Arc::clone(&ids[suite.tests[0]].suite);
                    self.packages.borrow_mut().entry(named).or_insert_with(|| fit.folder.clone());
                }
                _ => unplaced.extend(&suite.tests),
            }
        }
        unplaced
    }

    /// The name of `test` without what varies between processes and checkouts, if it has any.
    fn stable_name(&self, test: &TestId, checkouts: &[String]) -> Option<String> {
        let name = name::stable(&test.name, checkouts, |path| self.tree.has(path))?;
        // A Rust test's name is an identifier, whatever it looks like.
        (!self.workspace.is_binary_test(test)).then_some(name)
    }
}

/// A test's place is in its suite's file, if the runner gave both the same name.
fn move_location(test: &mut TestResult) {
    if let Some(place) = &mut test.location
        && let Some(folder) = test.id.suite.strip_suffix(&place.file)
        && folder.ends_with('/')
    {
        place.file = test.id.suite.to_string();
    }
}

/// Marks the tests that now share an id. If they came from `several_folders`, those that only
/// shared a path within two of them are told apart.
fn find_namesakes(tests: &mut [TestResult], several_folders: bool) {
    let mut seen = HashSet::default();
    let repeated = tests.iter().map(|test| &test.id).filter(|id| !seen.insert(*id));
    let repeated: HashSet<_> = repeated.cloned().collect();
    for test in tests {
        let stays = test.ambiguous && !(several_folders && Reported::is_file(&test.id.suite));
        test.ambiguous = stays || repeated.contains(&test.id);
    }
}
