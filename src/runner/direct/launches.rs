//! How nextest starts each binary. It is asked once for each, when that is first needed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::Result;

use super::scripts::Scripts;
use crate::model::{Problem, TestId};
use crate::runner::Launch;
use crate::runner::nextest::Nextest;
use crate::workspace::{Cargo, Workspace};

/// A suite and a wrapper script. The tests that have both in common start alike.
type Key = (String, Option<String>);

#[derive(Default)]
pub struct Launches {
    learned: BTreeMap<Key, OnceLock<Launch>>,
    harnesses: BTreeMap<String, bool>,
    /// That of the first answer. Tests find what they share by it, so it serves for all.
    run_id: Mutex<Option<OsString>>,
}

fn key(test: &TestId, scripts: &Scripts) -> Key {
    (test.suite.to_string(), scripts.wrapper(test).cloned())
}

impl Launches {
    pub fn new(tests: &[TestId], scripts: &Scripts, workspace: &Workspace) -> Result<Self> {
        let learned: BTreeMap<_, _> =
            tests.iter().map(|test| (key(test, scripts), OnceLock::new())).collect();
        let mut harnesses = BTreeMap::new();
        for (suite, _) in learned.keys() {
            // Beside an archive there may be no cargo to tell.
            let target = workspace.cargo.as_ref().and_then(|cargo| cargo.target_of(suite));
            let known = target.map(|(package, target)| Cargo::has_harness(package, target));
            harnesses.insert(suite.clone(), known.transpose()?.unwrap_or(false));
        }
        Ok(Self { learned, harnesses, run_id: Mutex::default() })
    }

    pub fn has_harness(&self, suite: &str) -> bool {
        self.harnesses.get(suite) == Some(&true)
    }

    /// `test` must be one of those given to [`Self::new`].
    pub fn of(
        &self,
        test: &TestId,
        scripts: &Scripts,
        nextest: &Nextest,
    ) -> Result<&Launch, Problem> {
        let learned = &self.learned[&key(test, scripts)];
        if let Some(launch) = learned.get() {
            return Ok(launch);
        }
        // Held while nextest answers, so that those who wait for the same answer do not ask again.
        let mut run_id = self.run_id.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(launch) = learned.get() {
            return Ok(launch);
        }
        let mut launch = nextest.launch(test, self.has_harness(&test.suite)).map_err(|error| {
            error.downcast().unwrap_or_else(|error| Problem::cannot_start(format!("{error:#}")))
        })?;
        if let Some(own) = launch.env.get_mut(&OsString::from("NEXTEST_RUN_ID")) {
            *own = run_id.get_or_insert_with(|| own.clone()).clone();
        }
        // Under a tracer, nextest says that it runs one test at a time.
        let threads = super::test_settings::test_threads(nextest).unwrap_or_else(super::cores);
        launch.env.insert("NEXTEST_TEST_THREADS".into(), threads.to_string().into());
        Ok(learned.get_or_init(|| launch))
    }
}
