//! Building and running tests: with nextest, with plain libtest, or by any command.

pub mod command;
pub mod direct;
pub mod doctest;
mod extra;
mod launch;
pub mod libtest;
pub mod nextest;
mod output;
mod selection;
pub mod single;
pub mod stand_in;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

pub use extra::Extra;
pub use launch::Launch;
use libtest::Libtest;
use nextest::{Nextest, version};
pub use selection::{RunnerKind, Selection, code_flags};

use crate::model::{Fingerprint, Problem, Results, TestId, TestResult};
use crate::process::{self, Finished, Stream, alongside, interrupt};
use crate::workspace::{Cargo, Toolchain, Workspace, files};

/// A runner that can run tests again, with nothing shown and no retries of its own.
pub trait Rerun {
    /// Runs each test once, with nothing beside it.
    fn alone(&self, tests: &[TestId]) -> Result<Vec<TestResult>>;

    /// The tests that the main pass ran in the process of `test` or at the same time, itself
    /// included. A runner that knows the times adds earlier ones that took about `reach` in all.
    fn company_of(&self, test: &TestId, reach: Duration) -> Vec<TestId>;

    /// Runs such a company once, as the main pass did, and gives the results of all of it. Tests
    /// that the main pass did not get to may be among them.
    fn together(&self, company: &[TestId]) -> Result<Vec<TestResult>>;

    /// Whether a test runs with other options alone than in a company of one.
    fn changes_options_alone(&self) -> bool {
        false
    }
}

/// A runner that also makes the main pass, with its live output.
pub trait Runner: Rerun {
    fn run(&mut self, plan: &Plan) -> Result<Results>;

    /// Runs the tests that the user's fail-fast option cancelled.
    fn resume(&mut self, _plan: &Plan, unrun: Vec<TestId>) -> Result<Results> {
        Ok(Results { unrun, ..Results::default() })
    }

    /// Those of `flaky` for which the runner's own settings say that a flaky result fails.
    fn denies(&self, _flaky: &[TestId]) -> Result<Vec<TestId>> {
        Ok(Vec::new())
    }
}

/// What we add to the user's choices for the main pass.
pub struct Plan {
    /// These get a retry in place, where the runner can do that.
    pub quarantined: Vec<TestId>,
    pub skipped: Vec<TestId>,
    /// Where the runner's standard output is shown.
    pub stdout: Stream,
}

/// A test binary.
#[derive(Clone, Debug)]
pub struct Binary {
    /// nextest's binary id.
    pub suite: Arc<str>,
    pub path: Utf8PathBuf,
}

/// A test that a binary holds.
#[derive(Clone, Debug)]
pub struct Listed {
    pub id: TestId,
    /// The filters choose it to run.
    pub selected: bool,
    /// It is marked `#[ignore]`.
    pub ignored: bool,
}

/// A runner that is chosen, in a workspace that is known, before anything is built.
pub struct Setup {
    selection: Selection,
    extra: Extra,
    source: BinaryOrigin,
}

enum BinaryOrigin {
    Cargo(RunnerKind, Box<Toolchain>),
    Prebuilt(nextest::Prebuilt),
}

pub struct Built {
    pub engine: Engine,
    /// Toolchain, features, profile and flags; `None` for binaries built elsewhere.
    pub fingerprint: Option<Fingerprint>,
}

pub enum Engine {
    Nextest(Box<Nextest>),
    Libtest(Box<Libtest>),
}

impl Setup {
    pub fn new(
        selection: &Selection,
        extra: Extra,
        manifest: Option<&Utf8Path>,
    ) -> Result<(Workspace, Self)> {
        let (kind, installed) =
            (selection.runner_kind(), crate::process::find(selection::NEXTEST_PROGRAM).is_some());
        match (kind, selection.needs_nextest()) {
            (RunnerKind::Nextest, _) if !installed => {
                return Err(Problem::cannot_start("nextest is not installed")
                    .help(nextest::INSTALL)
                    .into());
            }
            (RunnerKind::Libtest, Some(flag)) => {
                let help =
                    if installed { "leave out `--runner libtest`" } else { nextest::INSTALL };
                return Err(Problem::usage(format!("{flag} needs nextest")).help(help).into());
            }
            _ => {}
        }
        extra.check(kind)?;
        if kind == RunnerKind::Nextest {
            // Asked now, it is known by the time that cargo has answered.
            std::thread::spawn(|| *version::VERSION);
        }
        let (workspace, source) = match nextest::Prebuilt::open(selection)? {
            Some(prebuilt) => {
                (Workspace::rooted(&prebuilt.root)?, BinaryOrigin::Prebuilt(prebuilt))
            }
            None => {
                let flags = selection.generic_flags();
                let members = || Cargo::members_with(manifest, &flags);
                // rustup cannot install one toolchain for two callers at once.
                let (members, toolchain) = match Toolchain::may_need_installing() {
                    true => (members(), Toolchain::current()),
                    false => alongside(members, Toolchain::current),
                };
                let (members, toolchain) = (members?, toolchain?);
                let platform = toolchain.target(selection.target.as_deref());
                let cargo = match kind {
                    RunnerKind::Nextest => members.graph(platform, &flags)?,
                    RunnerKind::Libtest => members,
                };
                (Workspace::of(cargo)?, BinaryOrigin::Cargo(kind, Box::new(toolchain)))
            }
        };
        if kind == RunnerKind::Nextest {
            version::require(version::OLDEST, "cargo flaky")?;
        }
        let mut selection = selection.without_jobs();
        selection.manifest = manifest.map(Utf8Path::to_owned);
        Ok((workspace, Self { selection, extra, source }))
    }

    /// Builds the test binaries, with cargo's progress on standard error.
    pub fn build(self, workspace: &Workspace) -> Result<Built> {
        let Self { selection, extra, source } = self;
        let (kind, toolchain) = match source {
            BinaryOrigin::Cargo(kind, toolchain) => (kind, toolchain),
            BinaryOrigin::Prebuilt(prebuilt) => {
                let nextest = Nextest::reuse(workspace, selection, extra, prebuilt)?;
                return Ok(Built { engine: Engine::Nextest(Box::new(nextest)), fingerprint: None });
            }
        };
        let settings = [selection.build_settings(kind), selection.config.clone()].concat();
        let engine = match kind {
            RunnerKind::Nextest => {
                Engine::Nextest(Box::new(Nextest::build(workspace, selection.clone(), extra)?))
            }
            RunnerKind::Libtest => Engine::Libtest(Box::new(Libtest::build(
                workspace, &selection, &extra, &toolchain,
            )?)),
        };
        let target = toolchain.target(selection.target.as_deref());
        let flags = toolchain.config.rustflags(target).ok().flatten().map(|flags| flags.flags);
        // The lock file may be ignored by git, and so be no part of the snapshot.
        let lock = files::read_text(&workspace.root.join("Cargo.lock"))?;
        let parts = [toolchain.version.clone(), target.to_owned()].into_iter();
        let fingerprint =
            Fingerprint::of(parts.chain(settings).chain(flags.into_iter().flatten()).chain(lock));
        Ok(Built { engine, fingerprint: Some(fingerprint) })
    }
}

impl Built {
    pub fn binaries(&self) -> &[Binary] {
        match &self.engine {
            Engine::Nextest(nextest) => &nextest.binaries,
            Engine::Libtest(libtest) => &libtest.binaries,
        }
    }

    /// Every test of the binaries that the filters could choose from, sorted.
    pub fn tests(&self) -> Result<Vec<Listed>> {
        let mut tests = match &self.engine {
            Engine::Nextest(nextest) => nextest.tests(),
            Engine::Libtest(libtest) => libtest.tests(),
        }?;
        tests.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(tests)
    }

    /// Whether cargo did anything after `time`.
    pub fn wrote_since(&self, time: SystemTime, workspace: &Workspace) -> bool {
        let lock = workspace.root.join("Cargo.lock");
        // File times come from a coarser clock than ours.
        let is_new = |written| written + Duration::from_millis(20) > time;
        let mut paths = self.binaries().iter().map(|binary| &binary.path).chain([&lock]);
        paths.any(|path| path.metadata().and_then(|file| file.modified()).is_ok_and(is_new))
    }

    pub fn runner(&mut self) -> &mut dyn Runner {
        match &mut self.engine {
            Engine::Nextest(nextest) => &mut **nextest,
            Engine::Libtest(libtest) => &mut **libtest,
        }
    }
}

/// Turns a build that did not succeed into its error. `misused` tells a rejected argument from a
/// failed compilation, by the exit code.
fn built(finished: Finished, misused: impl Fn(i32) -> bool) -> Result<Vec<u8>, Problem> {
    interrupt::check()?;
    match finished.status.code() {
        Some(0) => Ok(finished.stdout),
        Some(code) if misused(code) => Err(rejected()),
        _ => Err(Problem::cannot_start("the tests could not be built")
            .help("fix the errors above, then run again")),
    }
}

fn rejected() -> Problem {
    Problem::usage("the runner rejected its arguments or settings").help("its own message is above")
}

/// `--color` for a child whose output goes through us.
fn colour_flag() -> &'static str {
    if process::console::has_colour() { "--color=always" } else { "--color=never" }
}
