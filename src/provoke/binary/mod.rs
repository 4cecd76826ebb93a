//! The executor for Rust test binaries.

mod lines;
mod locate;
mod order;
mod process;

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use camino::Utf8Path;
use foldhash::HashSet;

use crate::model::{Fingerprint, Location, TestId};
use crate::provoke::case::{Case, Place};
use crate::provoke::executor::{Conditions, Execution, Executor, Footprints};
use crate::provoke::outside::Library;
use crate::runner::direct::Direct;
use crate::runner::{Built, Extra, Selection, Setup};
use crate::workspace::{Workspace, current_dir};
use lines::Builds;
pub use lines::wrap_compiler;

/// The built tests, and all else that experiments on them need.
pub struct TestBinaries {
    pub direct: Direct,
    /// After how long a run counts as hung, if the user says.
    pub timeout: Option<Duration>,
    /// Whether the tests' output is shown as it comes.
    pub shows_output: bool,
    /// When the build began.
    started: Instant,
    library: Library,
    lines: Builds,
    /// The tests that may run besides a chosen one, sorted.
    company: Vec<TestId>,
    /// What a replay command needs to get the same tests, and whether that includes the package.
    flags: Vec<String>,
    needs_package: bool,
    with: Option<String>,
    footprints: Footprints,
    ever_run: Mutex<HashSet<TestId>>,
}

impl TestBinaries {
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
        let mut binaries = Self::new(&workspace, selection, manifest, built, with, library)?;
        binaries.started = started;
        Ok((workspace, binaries))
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
        let direct = Direct::new(
            workspace,
            &Selection { manifest: manifest.map(Utf8Path::to_owned), ..selection.clone() },
            built,
        )?;
        let target_dir = selection.target_dir.as_ref().map(camino::absolute_utf8).transpose()?;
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
            lines: Builds::new(&direct, &target_dir.unwrap_or_else(|| workspace.target_dir())),
            direct,
            timeout: None,
            shows_output: false,
            started: Instant::now(),
            library,
            company,
            flags: selection.for_replay(),
            needs_package: !at_root && selection.package.is_empty() && !selection.workspace,
            with: with.map(str::to_owned),
            footprints: Footprints::default(),
            ever_run: Mutex::default(),
        })
    }

    /// Every test that was built, sorted.
    pub fn tests(&self) -> impl Iterator<Item = &TestId> + Clone {
        self.direct.tests.iter().map(|test| &test.id)
    }

    /// Keeps these tests out of all company, such as the ones pinned to be skipped.
    pub fn exclude(&mut self, unwanted: impl Fn(&TestId) -> bool) {
        self.company.retain(|test| !unwanted(test));
    }

    /// Counts a run of `test`, and tells whether it had one already.
    fn has_run_before(&self, test: &TestId) -> bool {
        !self.ever_run.lock().unwrap_or_else(PoisonError::into_inner).insert(test.clone())
    }
}

impl Executor for TestBinaries {
    fn run(&self, test: &TestId, case: &Case, conditions: Conditions) -> Result<Execution> {
        process::execute(self, test, case, conditions)
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn replay_command(&self, test: &TestId, case: &Case, runs: Option<u64>) -> Vec<String> {
        let unique = self.tests().filter(|other| other.name == test.name).count() == 1;
        let name = if unique && !test.name.starts_with('-') {
            test.name.to_string()
        } else {
            test.to_string()
        };
        let options = [
            ("--package", self.needs_package.then(|| test.package().to_owned())),
            ("--with", self.with.clone()),
        ];
        let options =
            options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let start = ["cargo", "flaky", "stress", &name].map(str::to_owned);
        let flags = self.flags.iter().cloned().chain(options.flatten());
        start.into_iter().chain(flags).chain(case.replay_flags(self.timeout, runs)).collect()
    }

    fn all_tests(&self) -> Vec<TestId> {
        self.tests().cloned().collect()
    }

    fn selected_tests(&self) -> Vec<TestId> {
        self.direct.tests.iter().filter(|test| test.selected).map(|test| test.id.clone()).collect()
    }

    fn is_ordinary(&self, test: &TestId) -> bool {
        self.direct.ordinary.contains(test)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        self.direct.fingerprint
    }

    fn binary(&self, test: &TestId) -> Option<&Utf8Path> {
        self.direct.launch(test).ok().map(|launch| &*launch.binary)
    }

    fn company(&self, test: &TestId) -> Vec<TestId> {
        self.company.iter().filter(|other| *other != test).cloned().collect()
    }

    fn siblings(&self, test: &TestId) -> Result<Vec<TestId>, &str> {
        let mut siblings = self.company(test);
        siblings.retain(|other| self.direct.may_share_process(test, other));
        if siblings.is_empty() || self.direct.shares_processes {
            return Ok(siblings);
        }
        Err(
            "nextest gives each test its own process; to share one as `cargo test` does, pass `--runner libtest`",
        )
    }

    fn most_at_once(&self, test: &TestId, others: &[TestId]) -> usize {
        let direct = &self.direct;
        let each = others.iter().chain([test]).map(|test| direct.most_copies(test));
        // A test that takes all of its own group may still run beside one from outside it.
        let pair = matches!(others, [other] if direct.may_overlap(test, other));
        each.min().unwrap_or(1).max(1 + usize::from(pair)).min(direct.most_copies(test))
    }

    fn may_overlap(&self, a: &TestId, b: &TestId) -> bool {
        self.direct.may_overlap(a, b)
    }

    fn most_copies(&self, test: &TestId) -> usize {
        if self.shows_output { 1 } else { self.direct.most_copies(test) }
    }

    fn timeout(&self, test: &TestId) -> Option<Duration> {
        self.timeout.or(self.direct.timeout(test))
    }

    fn lacks_library(&self) -> Option<&str> {
        self.library.path().err()
    }

    fn start_lines(&self, test: &TestId) {
        self.lines.start(&self.direct, test);
    }

    fn has_lines(&self, test: &TestId) -> Option<Result<(), &str>> {
        self.lines.get(test).map(|program| program.map(drop))
    }

    fn await_lines(&self, test: &TestId) -> Result<(), &str> {
        self.lines.wait(&self.direct, test).map(drop)
    }

    fn building_time(&self) -> Duration {
        self.lines.time()
    }

    fn place(&self, test: &TestId, tag: &str) -> Option<Place> {
        self.lines.wait(&self.direct, test).ok()?.place(tag)
    }

    fn root(&self) -> &Utf8Path {
        &self.direct.root
    }

    fn own_lines(&self, test: &TestId, stack: &[u64]) -> Vec<Location> {
        self.binary(test).map(|it| locate::own_lines(it, self.root(), stack)).unwrap_or_default()
    }

    fn footprints(&self) -> &Footprints {
        &self.footprints
    }
}
