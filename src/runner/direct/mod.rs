//! Starting test binaries ourselves, on the terms that the user's runner would give them. That
//! costs a fraction of a runner's start, and lets copies of one test run side by side.

mod launches;
mod rebuild;
mod scripts;
mod test_settings;
mod usage;

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::{Built, Engine, Launch, Listed, Selection};
use crate::model::{Fingerprint, Problem, TestId};
use crate::workspace::Workspace;
use launches::Launches;
pub use rebuild::Rebuild;
use rebuild::Recipe;
use scripts::Scripts;
use test_settings::TestSettings;

pub struct Direct {
    /// Every test of the built binaries, sorted.
    pub tests: Vec<Listed>,
    /// The tests that an ordinary run would have, sorted. `-E` and `--partition` only choose among
    /// these.
    pub ordinary: Vec<TestId>,
    /// Whether the project's tests ever share a process, as they do under `cargo test`.
    pub shares_processes: bool,
    pub fingerprint: Option<Fingerprint>,
    pub root: Utf8PathBuf,
    engine: Engine,
    launches: Launches,
    test_settings: TestSettings,
    scripts: Scripts,
    recipe: Recipe,
}

/// How many threads this machine can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Direct {
    pub fn new(workspace: &Workspace, selection: &Selection, built: Built) -> Result<Self> {
        let mut tests = built.tests()?;
        let narrowed = !selection.filterset.is_empty() || selection.partition.is_some();
        let mut ordinary = match &built.engine {
            Engine::Nextest(nextest) if narrowed => nextest.unfiltered()?,
            _ => tests.iter().filter(|test| test.selected).map(|test| test.id.clone()).collect(),
        };
        ordinary.sort();
        // nextest does not list the tests of a binary that a filterset rules out.
        let unselected = |id: &TestId| Listed { id: id.clone(), selected: false, ignored: false };
        tests.extend(ordinary.iter().map(unselected));
        tests.sort_by(|a, b| a.id.cmp(&b.id));
        tests.dedup_by(|later, first| later.id == first.id);
        let ids: Vec<_> = tests.iter().map(|test| test.id.clone()).collect();
        let (launches, test_settings, scripts) = match &built.engine {
            Engine::Libtest(_) => Default::default(),
            Engine::Nextest(nextest) => {
                let scripts = Scripts::of(nextest, workspace)?;
                (
                    Launches::new(&ids, &scripts, workspace)?,
                    TestSettings::of(nextest, &ids)?,
                    scripts,
                )
            }
        };
        Ok(Self {
            tests,
            ordinary,
            shares_processes: matches!(built.engine, Engine::Libtest(_))
                || !usage::is_nextest_only(workspace, selection),
            fingerprint: built.fingerprint,
            root: workspace.root.clone(),
            engine: built.engine,
            launches,
            test_settings,
            scripts,
            recipe: Recipe::new(workspace, selection),
        })
    }

    pub fn listed(&self, test: &TestId) -> Option<&Listed> {
        self.tests.binary_search_by(|listed| listed.id.cmp(test)).ok().map(|at| &self.tests[at])
    }

    /// The tests that a nextest filterset matches.
    pub fn matching(&self, filter: &str) -> Result<Vec<TestId>> {
        match &self.engine {
            Engine::Nextest(nextest) => nextest.matching(filter),
            Engine::Libtest(_) => Err(Problem::usage("a filterset needs nextest")
                .help(super::nextest::INSTALL)
                .into()),
        }
    }

    /// How the user's runner starts the binary of `test`.
    pub fn launch(&self, test: &TestId) -> Result<&Launch, Problem> {
        self.listed(test).ok_or_else(|| {
            Problem::usage(format!("`{test}` is not among the tests that were built"))
                .help("choose its package, target and features as for `cargo test`")
        })?;
        match &self.engine {
            Engine::Nextest(nextest) => self.launches.of(test, &self.scripts, nextest),
            Engine::Libtest(libtest) => Ok(&libtest.launches[&*test.suite]),
        }
    }

    /// What builds the binary of `test` again, in `folder`.
    pub fn rebuild(&self, test: &TestId, folder: &Utf8Path) -> Result<Rebuild> {
        ensure!(self.fingerprint.is_some(), "the tests were built elsewhere");
        self.recipe.rebuild(&test.suite, &self.launch(test)?.binary, folder)
    }

    /// The command that runs `test`, in one process of `binary` with `others`. The setup scripts that
    /// they need are run first, once. Commands that run at one time need different slots.
    pub fn command(
        &self,
        binary: &Utf8Path,
        test: &TestId,
        others: &[TestId],
        slot: usize,
    ) -> Result<Command> {
        let launch = self.launch(test)?;
        let mut command = Launch { binary: binary.to_owned(), ..launch.clone() }.command();
        let all = || others.iter().chain([test]);
        for test in all() {
            command.envs(self.scripts.exports(test, launch)?);
        }
        if matches!(self.engine, Engine::Nextest(_)) {
            let group = self.test_settings.group(test);
            let run =
                launch.env.get(std::ffi::OsStr::new("NEXTEST_RUN_ID")).cloned().unwrap_or_default();
            command
                .env("NEXTEST_TEST_NAME", &*test.name)
                .env(
                    "NEXTEST_ATTEMPT_ID",
                    format!(
                        "{}:{}@stress-{}${}",
                        run.display(),
                        test.suite,
                        fastrand::u32(..),
                        test.name
                    ),
                )
                .env("NEXTEST_TEST_GLOBAL_SLOT", slot.to_string())
                .env("NEXTEST_TEST_GROUP", group.unwrap_or(nextest_metadata::GLOBAL_TEST_GROUP))
                .env("NEXTEST_TEST_GROUP_SLOT", group.map_or("none".into(), |_| slot.to_string()));
            if !others.is_empty() {
                // Tests that must have a process to themselves look at this.
                command.env_remove("NEXTEST_EXECUTION_MODE");
            }
        }
        command.arg("--exact").args(all().map(|test| &*test.name));
        // In a shared process, only libtest's capture tells whose output is whose.
        command.args(others.is_empty().then_some("--nocapture"));
        if all().any(|test| self.listed(test).is_some_and(|listed| listed.ignored)) {
            command.arg(if others.is_empty() { "--ignored" } else { "--include-ignored" });
        }
        if let Engine::Libtest(libtest) = &self.engine {
            command.args(libtest.direct_options());
        }
        command.args(self.test_settings.extra_args(test));
        Ok(command)
    }

    /// When the user's settings end the test.
    pub fn timeout(&self, test: &TestId) -> Option<Duration> {
        self.test_settings.timeout(test)
    }

    /// Whether those settings count such an end as a pass.
    pub fn timeout_passes(&self, test: &TestId) -> bool {
        self.test_settings.timeout_passes(test)
    }

    /// The most copies of the test that the user's settings would run at one time.
    pub fn most_copies(&self, test: &TestId) -> usize {
        self.test_settings.most_copies(test).min(self.harness_threads(test))
    }

    /// Whether those settings would ever run the two at one time, each in a process of its own.
    pub fn may_overlap(&self, a: &TestId, b: &TestId) -> bool {
        // `cargo test` runs one binary at a time, so its tests meet only in one process.
        matches!(self.engine, Engine::Nextest(_))
            && self.test_settings.may_overlap(a, b)
            && self.harness_threads(a) > 1
    }

    /// The limit that the user gave libtest. nextest pays it no heed, but whoever set it has tests
    /// that must not meet, and may never have run them under nextest.
    fn harness_threads(&self, test: &TestId) -> usize {
        let given = match &self.engine {
            Engine::Libtest(libtest) => libtest.test_threads(&test.suite),
            Engine::Nextest(_) => self.launch(test).map_or(Some(1), Launch::test_threads),
        };
        given.map_or(usize::MAX, |threads| threads.max(1))
    }

    /// Whether `other` could run in the process of `test`, on its own terms.
    pub fn may_share_process(&self, test: &TestId, other: &TestId) -> bool {
        let has_harness = match &self.engine {
            Engine::Nextest(_) => self.launches.has_harness(&test.suite),
            Engine::Libtest(_) => self.launch(test).is_ok_and(|launch| launch.harness),
        };
        test.suite == other.suite
            && has_harness
            && self.scripts.wrapper(test) == self.scripts.wrapper(other)
            && self.test_settings.extra_args(test).is_empty()
            && self.test_settings.extra_args(other).is_empty()
    }
}
