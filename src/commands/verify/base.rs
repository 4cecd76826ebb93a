//! The code from before a fix: finding it, and building it in a temporary folder.

use std::cell::RefCell;

use anyhow::{Context as _, Result};

use crate::commands::Context;
use crate::commands::checkout::{self, manifest_in, selection_at};
use crate::commands::experiment::{self, TestOptions};
use crate::judge::verify::{Commits, bases};
use crate::model::{Problem, TestId, text};
use crate::process::{console, interrupt};
use crate::provoke::{Checkout, Executor, TestBinaries};
use crate::workspace::dependencies;

const NO_BINARY: &str = "only a Rust test binary can be built at another commit";

pub struct Base<'a> {
    context: &'a Context,
    test_options: &'a TestOptions,
    today: &'a dyn Executor,
    test: &'a TestId,
    /// The latest that was opened.
    checkout: RefCell<Option<checkout::Checkout>>,
}

impl<'a> Base<'a> {
    pub fn new(
        context: &'a Context,
        test_options: &'a TestOptions,
        today: &'a dyn Executor,
        test: &'a TestId,
    ) -> Self {
        Self { context, test_options, today, test, checkout: RefCell::default() }
    }

    /// The commits that may lack the fix, the likeliest first.
    pub fn commits(
        &self,
        given: Option<&str>,
        has_edits: bool,
        last_failure: Option<&str>,
    ) -> Result<Vec<String>> {
        if self.today.binary(self.test).is_none() {
            return given.map_or(Ok(Vec::new()), |_| Err(Problem::usage(NO_BINARY).into()));
        }
        let repo = match (&self.context.workspace.repo, given) {
            (Some(repo), Some(revision)) => return Ok(vec![repo.require(revision)?]),
            (Some(repo), None) => repo,
            (None, Some(_)) => return Err(Problem::usage("--base needs a git repository").into()),
            (None, None) => return Ok(Vec::new()),
        };
        let branch = self.context.default_branch.as_deref();
        Ok(bases(Commits {
            head: repo.head(),
            has_edits,
            last_failure: last_failure.and_then(|commit| repo.commit(commit)),
            fork: branch.and_then(|branch| repo.fork_point("HEAD", branch)),
            parent: repo.commit("HEAD^"),
        }))
    }

    pub fn open(&self, commit: &str) -> Result<Checkout> {
        let short = text::short_commit(commit);
        console::progress(
            "Building",
            format_args!("{short}, to see the test fail without the fix"),
        );
        let built = self.build(commit);
        interrupt::check()?;
        let today = self.today.all_tests();
        Ok(match built {
            Ok(binaries) => match experiment::older(self.test, &binaries, &today) {
                Some(test) => Checkout::Built(Box::new(binaries), test),
                None => Checkout::Absent,
            },
            Err(error) => {
                console::warn(format_args!("{short}: {error:#}"));
                Checkout::Unbuildable
            }
        })
    }

    fn build(&self, commit: &str) -> Result<TestBinaries> {
        let Self { context, test_options, today, test, .. } = self;
        let repo = context.workspace.repo.as_ref().context("this is no git repository")?;
        let mut kept = self.checkout.borrow_mut();
        let checkout = kept.insert(checkout::Checkout::new(repo, commit)?);
        checkout.switch_to(context, commit)?;
        let manifest = manifest_in(context, &checkout.tree.root)?
            .context("it does not have this workspace")?;
        // Tests expect this folder, and some write into it.
        let inside = context.workspace.root.strip_prefix(context.workspace.top())?;
        let target = checkout.tree.root.join(inside).join("target");
        fs_err::create_dir_all(&target)?;
        dependencies::lend(
            &context.workspace.root,
            today.binary(test).context(NO_BINARY)?,
            &target,
        )?;

        let mut selection = selection_at(&test_options.selection, &manifest)?;
        if context.workspace.build_dir() != context.workspace.target_dir() {
            selection
                .config
                .push(format!("build.build-dir={}", toml::Value::from(target.as_str())));
        }
        selection.target_dir = Some(target.into());
        selection.cargo_quiet = u8::from(selection.cargo_verbose == 0);
        let (_, mut binaries) =
            TestOptions { selection, ..(*test_options).clone() }.build(Some(&manifest))?;
        binaries.direct.shares_processes &= today.siblings(test).is_ok();
        binaries.exclude(|test| context.pins.skips(test));
        Ok(binaries)
    }
}
