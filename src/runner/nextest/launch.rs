//! Asking nextest how it starts a test, with the stand-in as the test's tracer.

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::{Nextest, filterset, reaching, version};
use crate::model::{Problem, TestId};
use crate::process::{Job, interrupt};
use crate::runner::Launch;
use crate::runner::stand_in::{self, Start};

impl Nextest {
    /// How nextest starts the binary of `test`, apart from what setup scripts export: they would run
    /// again for every binary that we ask about.
    pub fn launch(&self, test: &TestId, harness: bool) -> Result<Launch> {
        version::require(version::TRACER, "repeating a test")?;
        let mut config = self.reporting_config();
        config.drop_setup_scripts();
        let tracer = shlex::try_join(stand_in::command_line()?.iter().map(String::as_str))?;
        let mut command = self.unrecorded_run(&config)?;
        command.args(["--tracer", &tracer]).args(reaching(filterset::exactly([test])));
        let finished = Job::new(command).graceful().run()?;
        interrupt::check()?;

        let Start { mut words, dir, env } =
            stand_in::answers(&finished)?.pop().ok_or_else(|| {
                let said = finished.stderr_text();
                Problem::cannot_start(format!("nextest cannot start `{test}`\n{}", said.trim_end()))
            })?;
        let is_ours = |pair: &[OsString]| pair[0] == "--exact" && pair[1] == *test.name;
        words.truncate(words.windows(2).position(is_ours).unwrap_or_default());
        let binary = words.pop().context("nextest starts tests in a way that we do not know")?;
        let env = env.into_iter().collect();
        Ok(Launch { binary: binary.try_into()?, runner: words, env, dir, harness })
    }
}
