//! The built tests, and all else that experiments on them need.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use camino::Utf8Path;
use foldhash::{HashMap, HashSet};

use super::case::Case;
use super::library::Library;
use super::probe::Trace;
use crate::model::{Problem, TestId};
use crate::runner::direct::Direct;
use crate::runner::{Built, Extra, Selection, Setup};
use crate::workspace::{Workspace, current_dir};

pub struct Lab {
    pub direct: Direct,
    /// After how long a run counts as hung, if the user says.
    pub timeout: Option<Duration>,
    /// Whether the tests' output is shown as it comes.
    pub shows_output: bool,
    /// When the build began.
    pub started: Instant,
    library: Library,
    /// The tests that may run besides a chosen one, sorted.
    company: Vec<TestId>,
    /// What a replay command needs to get the same tests, and whether that includes the package.
    flags: Vec<String>,
    needs_package: bool,
    with: Option<String>,
    footprints: Mutex<HashMap<TestId, (Trace, Duration)>>,
    ever_run: Mutex<HashSet<TestId>>,
}

impl Lab {
    /// Builds the selected tests of the workspace at `manifest`, or around the current folder.
    /// `with` is a filterset: no experiment runs any other test than those and its own.
    pub fn open(
        selection: &Selection,
        manifest: Option<&Utf8Path>,
        with: Option<&str>,
    ) -> Result<(Workspace, Self)> {
        let started = Instant::now();
        let (workspace, setup) = Setup::new(selection, Extra::default(), manifest)?;
        let library = Library::start(workspace.target_dir());
        let built = setup.build(&workspace)?;
        let mut lab = Self::new(&workspace, selection, manifest, built, with, library)?;
        lab.started = started;
        Ok((workspace, lab))
    }

    /// For tests that are built already.
    pub fn of(
        workspace: &Workspace,
        selection: &Selection,
        manifest: Option<&Utf8Path>,
        built: Built,
    ) -> Result<Self> {
        let library = Library::start(workspace.target_dir());
        Self::new(workspace, selection, manifest, built, None, library)
    }

    fn new(
        workspace: &Workspace,
        selection: &Selection,
        manifest: Option<&Utf8Path>,
        built: Built,
        with: Option<&str>,
        library: Library,
    ) -> Result<Self> {
        let direct = Direct::new(workspace, selection, built)?;
        let mut company = direct.ordinary.clone();
        if let Some(filter) = with {
            let allowed: HashSet<_> = direct.matching(filter)?.into_iter().collect();
            company.retain(|test| allowed.contains(test));
        }
        // A replay starts at the root, where cargo may choose other packages than it did here.
        let from = manifest
            .and_then(Utf8Path::parent)
            .map_or_else(current_dir, |dir| Ok(current_dir()?.join(dir)))?;
        let nearest = from.ancestors().find(|dir| dir.join("Cargo.toml").is_file());
        let at_root = nearest.is_some_and(|dir| {
            crate::workspace::files::canonical(dir).is_ok_and(|dir| dir == workspace.root)
        });
        Ok(Self {
            direct,
            timeout: None,
            shows_output: false,
            started: Instant::now(),
            library,
            company,
            flags: selection.for_replay(),
            needs_package: !at_root && selection.package.is_empty() && !selection.workspace,
            with: with.map(str::to_owned),
            footprints: Mutex::default(),
            ever_run: Mutex::default(),
        })
    }

    /// Every test that was built, sorted.
    pub fn tests(&self) -> impl Iterator<Item = &TestId> + Clone {
        self.direct.tests.iter().map(|test| &test.id)
    }

    /// Those of them that the user's filters choose.
    pub fn selected(&self) -> impl Iterator<Item = &TestId> {
        self.direct.tests.iter().filter(|test| test.selected).map(|test| &test.id)
    }

    /// Keeps these tests out of all company, such as the ones pinned to be skipped.
    pub fn exclude(&mut self, unwanted: impl Fn(&TestId) -> bool) {
        self.company.retain(|test| !unwanted(test));
    }

    /// The case that a seed stands for.
    pub fn case(&self, test: &TestId, seed: &str) -> Result<Case, Problem> {
        Case::parse(seed, &self.company(test).cloned().collect::<Vec<_>>())
    }

    pub(super) fn company<'a>(&'a self, test: &'a TestId) -> impl Iterator<Item = &'a TestId> {
        self.company.iter().filter(move |other| *other != test)
    }

    /// The tests that may run in the process of `test`.
    pub(super) fn siblings(&self, test: &TestId) -> Vec<TestId> {
        let may_share = |other: &&TestId| {
            self.direct.shares_processes && self.direct.may_share_process(test, other)
        };
        self.company(test).filter(may_share).cloned().collect()
    }

    /// Whether it would have siblings under `cargo test`, which the project does not use.
    pub(super) fn is_kept_from_siblings(&self, test: &TestId) -> bool {
        !self.direct.shares_processes
            && self.company(test).any(|other| self.direct.may_share_process(test, other))
    }

    /// How many of these tests of one binary the user's settings would run at one time.
    pub(super) fn most_at_once(&self, test: &TestId, others: &[TestId]) -> usize {
        let direct = &self.direct;
        let each = others.iter().chain([test]).map(|test| direct.most_copies(test));
        // A test that takes all of its own group may still run beside one from outside it.
        let pair = matches!(others, [other] if direct.may_overlap(test, other));
        each.min().unwrap_or(1).max(1 + usize::from(pair)).min(direct.most_threads(test))
    }

    /// Counts a run of `test`, and tells whether it had one already.
    pub(super) fn has_run_before(&self, test: &TestId) -> bool {
        !self.ever_run.lock().unwrap_or_else(PoisonError::into_inner).insert(test.clone())
    }

    /// The preloaded library, or why there is none.
    pub(super) fn library(&self) -> Result<&Utf8Path, &str> {
        self.library.path()
    }

    /// What a run of `test` touched and how long it took, if one was seen.
    pub(super) fn footprint(&self, test: &TestId) -> Option<(Trace, Duration)> {
        self.footprints.lock().unwrap_or_else(PoisonError::into_inner).get(test).cloned()
    }

    pub(super) fn keep_footprint(&self, test: &TestId, trace: Trace, duration: Duration) {
        self.footprints
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(test.clone(), (trace, duration));
    }

    /// The command that runs `case` again, up to `runs` times.
    pub(super) fn replay_command(
        &self,
        test: &TestId,
        case: &Case,
        runs: Option<u64>,
    ) -> Vec<String> {
        let unique = self.tests().filter(|other| other.name == test.name).count() == 1;
        let name = if unique && !test.name.starts_with('-') {
            test.name.to_string()
        } else {
            test.to_string()
        };
        let options = [
            ("--package", self.needs_package.then(|| test.package().to_owned())),
            ("--with", self.with.clone()),
            ("--timeout", self.timeout.map(|time| format!("{}ms", time.as_millis()))),
            ("--runs", runs.map(|runs| runs.to_string())),
            ("--seed", Some(case.to_string())),
        ];
        let options =
            options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let start = ["cargo", "flaky", "stress", &name].map(str::to_owned);
        start.into_iter().chain(self.flags.clone()).chain(options.flatten()).collect()
    }
}
