//! The tests of each commit, in a work tree of our own.

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::Args;
use crate::commands::Context;
use crate::commands::checkout::{self, manifest_in, selection_at};
use crate::commands::experiment::{self, TestOptions};
use crate::git::Repo;
use crate::model::bisection::Commit;
use crate::model::{Problem, TestId, text};
use crate::process::{self, console, interrupt};
use crate::provoke::{ByCommand, Checkout, Executor, TestBinaries};
use crate::runner::Selection;
use crate::runner::command::SingleKnown;
use crate::workspace::{Workspace, current_dir, files};

/// Installed packages, which git ignores and a test command needs.
const INSTALLED: [&str; 3] = ["node_modules", ".venv", "venv"];

/// The work tree is removed with this value.
pub struct Commits<'a> {
    args: &'a Args,
    context: &'a Context,
    /// The user's current folder, from the top of the repository.
    inside: Utf8PathBuf,
    pub checkout: checkout::Checkout,
}

impl<'a> Commits<'a> {
    pub fn new(args: &'a Args, context: &'a Context, repo: &Repo, commit: &str) -> Result<Self> {
        let here = files::canonical(&current_dir()?)?;
        let inside = here.strip_prefix(&repo.root).map(Utf8Path::to_owned).unwrap_or_default();
        Ok(Self { args, context, inside, checkout: checkout::Checkout::new(repo, commit)? })
    }

    pub fn open_bad(&self, commit: &str) -> Result<Box<dyn Executor>> {
        let short = text::short_commit(commit);
        self.checkout.switch_to(self.context, commit)?;
        let failed =
            || format!("cannot build the bad commit {short} from its committed files alone");
        if let Some(line) = &self.args.command {
            return Ok(Box::new(self.list(line).with_context(failed)?.0));
        }
        let manifest = manifest_in(self.context, &self.checkout.tree.root)?.ok_or_else(|| {
            Problem::usage(format!("the bad commit {short} does not have this workspace"))
                .help("commit it first: only committed files are tested")
        })?;
        Ok(Box::new(
            self.build(&manifest, self.args.test_options.selection.clone()).with_context(failed)?,
        ))
    }

    /// `at_bad` are the tests of the bad commit, sorted.
    pub fn open(&self, commit: &Commit, test: &TestId, at_bad: &[TestId]) -> Result<Checkout> {
        self.checkout.switch_to(self.context, &commit.id)?;
        let opened = match &self.args.command {
            Some(line) => self.open_by_command(line, test, at_bad),
            None => self.open_by_cargo(test, at_bad),
        };
        interrupt::check()?;
        Ok(opened.unwrap_or_else(|error| {
            console::warn(format_args!("{}: {error:#}", text::short_commit(&commit.id)));
            Checkout::Unbuildable
        }))
    }

    fn open_by_cargo(&self, test: &TestId, at_bad: &[TestId]) -> Result<Checkout> {
        let Some(manifest) = manifest_in(self.context, &self.checkout.tree.root)? else {
            return Ok(Checkout::Absent);
        };
        let binaries =
            self.build(&manifest, selection_at(&self.args.test_options.selection, &manifest)?)?;
        let found = experiment::older(test, &binaries, at_bad);
        Ok(found.map_or(Checkout::Absent, |test| Checkout::Built(Box::new(binaries), test)))
    }

    fn build(&self, manifest: &Utf8Path, selection: Selection) -> Result<TestBinaries> {
        let selection =
            Selection { target_dir: None, cargo_quiet: !selection.cargo_verbose, ..selection };
        let (_, mut binaries) =
            TestOptions { selection, ..self.args.test_options.clone() }.build(Some(manifest))?;
        binaries.exclude(|test| self.context.pins.skips(test));
        Ok(binaries)
    }

    fn open_by_command(&self, line: &str, test: &TestId, at_bad: &[TestId]) -> Result<Checkout> {
        let (executor, is_whole) = self.list(line)?;
        Ok(match experiment::older(test, &executor, at_bad) {
            Some(test) => Checkout::Built(Box::new(executor), test),
            None if is_whole => Checkout::Absent,
            // It may be in a file that does not load.
            None => Checkout::Unbuildable,
        })
    }

    /// Enters the work tree, and learns the command's tests there. Also tells whether those are all.
    fn list(&self, line: &str) -> Result<(ByCommand, bool)> {
        let (theirs, ours) = (self.context.workspace.top(), &self.checkout.tree.root);
        let installed = self.inside.ancestors().flat_map(|dir| INSTALLED.map(|it| dir.join(it)));
        for path in installed.filter(|it| theirs.join(it).is_dir() && !ours.join(it).exists()) {
            process::link(theirs.join(&path).as_ref(), &ours.join(path))?;
        }
        std::env::set_current_dir(ours.join(&self.inside))
            .with_context(|| format!("it has no folder {}", self.inside))?;
        let runner = SingleKnown::list(process::split(line)?, Workspace::find(None)?)?;
        let is_whole = runner.is_whole;
        let mut executor =
            ByCommand::new(Box::new(runner), &Workspace::find(None)?, Vec::new(), None);
        executor.timeout = self.args.test_options.timeout;
        executor.company.retain(|test| !self.context.pins.skips(test));
        Ok((executor, is_whole))
    }
}
