//! Running a test without what this run has left behind, in the project and among temporary files.

use std::time::{Duration, Instant};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::elsewhere::{Elsewhere, folder_in, within};
use super::{Checking, Origin};
use crate::judge::checks::Fresh;
use crate::model::{Outcome, TestId};
use crate::process::{console, interrupt};
use crate::runner::Rerun;
use crate::workspace::leftovers::Leftovers;
use crate::workspace::{Cargo, current_dir, files};

pub struct FreshStart<'a> {
    checking: &'a Checking<'a>,
    in_project: Leftovers,
    /// In the folder that cargo gives tests for their files, and in the system's.
    in_build: Leftovers,
    in_temp: Leftovers,
    /// Where the stand-ins are. `None` until one is needed.
    scratch: Option<TempDir>,
    built: Option<Elsewhere>,
    building: Duration,
    has_failed: bool,
}

impl<'a> FreshStart<'a> {
    /// Looks at once, before repeats leave more.
    pub fn new(checking: &'a Checking<'a>) -> Self {
        let Checking { context, before, started, outputs, .. } = checking;
        let written = context.written(outputs);
        let is_known = |path: &Utf8Path| {
            written.iter().any(|ours| ours.starts_with(path))
                || before.is_some_and(|it| it.tracks(path))
        };
        let find = |root: &Utf8Path, depth| Leftovers::find(root, depth, *started, is_known);
        let temp = Utf8PathBuf::try_from(std::env::temp_dir()).unwrap_or_default();
        Self {
            checking,
            in_project: find(context.workspace.top(), usize::MAX),
            in_build: find(&context.workspace.build_dir().join("tmp"), usize::MAX),
            in_temp: find(&temp, 0),
            scratch: None,
            built: None,
            building: Duration::ZERO,
            has_failed: false,
        }
    }

    /// The time spent on builds so far.
    pub fn building(&self) -> Duration {
        self.building
    }

    /// `None` if nothing was left behind that we can do without.
    pub fn run(
        &mut self,
        test: &TestId,
        company: &[TestId],
        may_build: bool,
    ) -> Result<Option<Fresh>> {
        let can_move = match self.checking.origin {
            Origin::Built(_) => may_build && !test.is_doctest(),
            Origin::Command => true,
            Origin::Fixed => false,
        };
        let in_project = self.in_project.example().or(self.in_build.example()).filter(|_| can_move);
        let in_temp = self.in_temp.example().map(|name| format!("{name} among temporary files"));
        let moves = in_project.is_some();
        let left_behind = in_project.map(ToString::to_string).or(in_temp);
        let Some(left_behind) = left_behind.filter(|_| !self.has_failed) else { return Ok(None) };
        let company = if moves { company } else { std::slice::from_ref(test) };
        let made = self.twice(test, company, moves, left_behind);
        interrupt::check()?;
        self.has_failed = made.is_err();
        let warn = |error: &anyhow::Error| {
            console::warn(format_args!(
                "cannot try a fresh start, without what the run left behind: {error:#}"
            ));
        };
        Ok(made.inspect_err(warn).ok())
    }

    /// `moves`: in a stand-in for the project too, and not only for the temporary files.
    fn twice(
        &mut self,
        test: &TestId,
        company: &[TestId],
        moves: bool,
        left_behind: String,
    ) -> Result<Fresh> {
        let checking @ Checking { context, runner, origin, .. } = self.checking;
        let scratch =
            self.scratch.take().map_or_else(|| TempDir::with_prefix("cargo-flaky-"), Ok)?;
        let dir = files::canonical(self.scratch.insert(scratch).path().try_into()?)?;
        let (temp, top) = (dir.join("tmp"), dir.join("project"));
        self.in_temp.fill(&temp, &[])?;
        let twice = |runner: &dyn Rerun| {
            let first = checking.run_once(runner, company, Some(&temp))?;
            let has_failed = first.iter().any(|it| it.id == *test && it.has(Outcome::Fail));
            let tests = std::slice::from_ref(test);
            let second = if has_failed {
                checking.run_once(runner, tests, Some(&temp))?
            } else {
                Vec::new()
            };
            Ok(Fresh { first, second, left_behind })
        };
        if !moves {
            return twice(*runner);
        }

        let workspace = &context.workspace;
        let (here, target) = (files::canonical(&current_dir()?)?, workspace.root.join("target"));
        let members = workspace.cargo.iter().flat_map(|cargo| cargo.metadata.workspace_packages());
        let real: Vec<_> = members.map(Cargo::folder).chain([&*here, &*target]).collect();
        let Origin::Built(recipe) = origin else {
            let sources = checking.before.iter().flat_map(|files| files.paths());
            self.in_project.fill_with_copies(&top, &real, sources)?;
            return within(&folder_in(context, &top)?, || twice(*runner));
        };
        self.in_project.fill(&top, &real)?;
        let built = match &mut self.built {
            Some(built) => built,
            // Paths are compiled into tests, so the stand-in needs a build of its own.
            unbuilt => {
                console::progress(
                    "Building",
                    "the tests again, to run them without what this run left behind",
                );
                let started = Instant::now();
                let built = Elsewhere::build(checking, *recipe, &top);
                self.building += started.elapsed();
                unbuilt.insert(built?)
            }
        };
        self.in_build.fill(&built.build_dir.join("tmp"), &[])?;
        built.run(twice)
    }
}
