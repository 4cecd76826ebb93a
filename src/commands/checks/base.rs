//! The base: finding it, reading what the change did to it, and running tests there.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use camino::Utf8Path;

use super::elsewhere::Elsewhere;
use super::{Checking, Origin, Recipe};
use crate::commands::Context;
use crate::commands::checkout::{Checkout, counterpart};
use crate::git::Repo;
use crate::judge::checks::{Change, Scope, Turn};
use crate::model::{Edit, Results, TestId, TestResult, text};
use crate::process::{console, interrupt};
use crate::workspace::edits::{ChangedFile, Edits};
use crate::workspace::leftovers::entries;
use crate::workspace::{Cargo, Snapshot, files};

pub struct Bases<'a> {
    checking: &'a Checking<'a>,
    finder: BaseFinder<'a>,
    edits: OnceCell<Option<Edits<'a>>>,
    /// By the commit at which a test was sound: the base, or why there is none.
    found: RefCell<BTreeMap<Option<String>, Result<Base, String>>>,
    built: RefCell<BTreeMap<String, Result<BuiltBase, String>>>,
    building: Cell<Duration>,
}

pub struct BaseFinder<'a> {
    context: &'a Context,
    /// The revision that the user named.
    given: Option<&'a str>,
    /// The files under test.
    before: Option<&'a Snapshot>,
    /// The commits that the user's clone lacks are fetched into this.
    fetched: OnceCell<Option<Checkout>>,
}

#[derive(Clone)]
pub struct Base {
    pub commit: String,
    /// A repository that has it.
    pub repo: Repo,
}

struct BuiltBase {
    tests: Vec<TestId>,
    elsewhere: Elsewhere,
    _checkout: Checkout,
}

impl<'a> BaseFinder<'a> {
    pub fn new(context: &'a Context, given: Option<&'a str>, before: Option<&'a Snapshot>) -> Self {
        Self { context, given, before, fetched: OnceCell::new() }
    }

    /// The first of the possible bases that can be had.
    pub fn find(&self, sound_at: Option<&str>) -> Result<Base> {
        let workspace = &self.context.workspace;
        let repo = workspace.repo.as_ref().context("this is no git repository")?;
        let tested = self.before.and_then(|files| files.commit.clone());
        let head = tested.or_else(|| repo.head()).context("nothing is committed")?;
        let mut found = Err(anyhow::anyhow!("there is no earlier commit"));
        for commit in self.possible(repo, &head, sound_at) {
            let short = text::short_commit(&commit);
            found = self
                .get(repo, &head, &commit)
                .with_context(|| format!("{short} is not in this clone"));
            if found.is_ok() {
                break;
            }
        }
        let base = found?;
        let manifest =
            base.repo.root.join(workspace.root.strip_prefix(&repo.root)?).join("Cargo.toml");
        ensure!(
            workspace.cargo.is_none() || base.repo.file_at(&base.commit, &manifest).is_some(),
            "{} does not have this workspace",
            text::short_commit(&base.commit)
        );
        Ok(base)
    }

    /// The commits that may serve as the base, the best first.
    fn possible(&self, repo: &Repo, head: &str, sound_at: Option<&str>) -> Vec<String> {
        let Self { context, before, .. } = self;
        if let Some(given) = self.given {
            let found = repo.commit(given).or_else(|| repo.remote_tip(Some(given)));
            return vec![found.unwrap_or_else(|| given.to_owned())];
        }
        let ci = context.ci.clone().unwrap_or_default();
        let has_edits = before.is_some_and(|files| files.has_edits());
        // What differs from the commit in CI is what the job has made.
        if has_edits && context.ci.is_none() {
            return vec![head.to_owned()];
        }
        let parents = repo.parents(head);
        // GitHub tests a pull request as a merge into the branch that it is for.
        if ci.pull_request && ci.github && ci.commit.as_deref() == Some(head) && parents.len() == 2
        {
            return parents[..1].to_vec();
        }
        let branch = ci.target_branch.as_deref().or(context.default_branch.as_deref());
        let is_off = context.is_off_default_branch();
        let fork = branch.and_then(|branch| repo.fork_point(head, branch)).or_else(|| {
            let named = ci.base_commit.clone().filter(|_| ci.pull_request);
            named.or_else(|| (is_off && repo.is_shallow()).then(|| repo.remote_tip(branch))?)
        });
        let mut possible =
            Vec::from_iter(fork.filter(|fork| fork != head || (has_edits && is_off)));
        possible
            .extend(sound_at.filter(|sound| repo.may_be_ancestor(sound, head)).map(str::to_owned));
        possible.extend(ci.base_commit.filter(|before| before != head));
        possible.extend(parents.into_iter().take(1));
        possible.extend(has_edits.then(|| head.to_owned()));
        possible
    }

    fn get(&self, repo: &Repo, head: &str, commit: &str) -> Result<Base> {
        if let Some(commit) = repo.commit(commit) {
            return Ok(Base { commit, repo: repo.clone() });
        }
        let fetched = self.fetched.get_or_init(|| Checkout::new(repo, head).ok());
        let tree = &fetched.as_ref().context("no temporary folder can be made")?.tree;
        if tree.repo().commit(commit).is_none() {
            console::progress("Fetching", format_args!("the base, {}", text::short_commit(commit)));
            repo.fetch_commit(commit, tree)?;
        }
        Ok(Base { commit: commit.to_owned(), repo: tree.repo() })
    }
}

impl<'a> Bases<'a> {
    pub fn new(checking: &'a Checking<'a>) -> Self {
        Self {
            checking,
            finder: BaseFinder::new(
                checking.context,
                checking.options.base.as_deref(),
                checking.before,
            ),
            edits: OnceCell::new(),
            found: RefCell::default(),
            built: RefCell::default(),
            building: Cell::default(),
        }
    }

    /// The time spent on fetching and building so far.
    pub fn building(&self) -> Duration {
        self.building.get()
    }

    fn base(&self, sound_at: Option<&str>) -> Result<Base, String> {
        let find = || self.finder.find(sound_at).map_err(|error| format!("{error:#}"));
        self.found.borrow_mut().entry(sound_at.map(str::to_owned)).or_insert_with(find).clone()
    }

    fn edits(&self) -> Option<&Edits<'a>> {
        let read = || {
            let workspace = &self.checking.context.workspace;
            let Base { commit, repo } = self.base(None).ok()?;
            let paths = self.checking.before?.programs_differing_from(repo.tree_of(&commit).ok()?);
            let file = |path: String| {
                let old = repo.file_at(&commit, &repo.root.join(&path)).unwrap_or_default();
                let path = workspace.top().join(path);
                let new = files::read_text(&path).ok().flatten().unwrap_or_default();
                ChangedFile { path, old, new }
            };
            Some(Edits::new(workspace, paths.into_iter().map(file).collect()))
        };
        self.edits.get_or_init(read).as_ref()
    }

    fn build(&self, base: &Base, recipe: Recipe) -> Result<BuiltBase> {
        let context = self.checking.context;
        let short = text::short_commit(&base.commit);
        console::progress(
            "Building",
            format_args!("the base, {short}, to compare the change with it"),
        );
        let checkout = Checkout::new(&base.repo, &base.commit)?;
        checkout.switch_to(context, &base.commit)?;
        self.copy_local_settings(&checkout.tree.root)?;
        let elsewhere = Elsewhere::build(self.checking, recipe, &checkout.tree.root)
            .with_context(|| format!("{short} cannot be built"))?;
        Ok(BuiltBase { tests: elsewhere.tests()?, elsewhere, _checkout: checkout })
    }

    /// Gives the base the ignored files, such as `.env`, that tell tests about this machine. Other
    /// ignored files may be made from the change, and would bring its fault along.
    fn copy_local_settings(&self, top: &Utf8Path) -> Result<()> {
        let Checking { context: Context { workspace, .. }, before, .. } = self.checking;
        let members = workspace.cargo.iter().flat_map(|cargo| cargo.metadata.workspace_packages());
        let folders = members.map(Cargo::folder).chain([workspace.top(), &workspace.root]);
        for entry in folders.flat_map(entries) {
            let (name, path) = (entry.file_name(), entry.path());
            let is_local = name.starts_with(".env") || name.contains(".local");
            let Ok(copy) = path.strip_prefix(workspace.top()).map(|it| top.join(it)) else {
                continue;
            };
            let is_lacking = !copy.exists() && copy.parent().is_some_and(Utf8Path::is_dir);
            if is_local && is_lacking && path.is_file() && !before.is_some_and(|it| it.tracks(path))
            {
                fs_err::copy(path, copy)?;
            }
        }
        Ok(())
    }

    /// One run of `company` with the change and one at the base, for the results of `test`.
    pub fn turn(
        &self,
        test: &TestId,
        company: &[TestId],
        base_first: bool,
        sound_at: Option<&str>,
        now: &Results,
    ) -> Result<Turn> {
        let recipe = match self.checking.origin {
            Origin::Built(recipe) => recipe,
            _ => return Ok(Turn::NoBase("we cannot build this test there".into())),
        };
        let started = Instant::now();
        let mut all = self.built.borrow_mut();
        let built = self.base(sound_at).and_then(|base| {
            let build =
                || self.build(&base, recipe).map_err(|error| text::one_line(&format!("{error:#}")));
            let built = all.entry(base.commit.clone()).or_insert_with(build);
            Ok((base.commit, built.as_mut().map_err(|why| why.clone())?))
        });
        self.building.set(self.building.get() + started.elapsed());
        interrupt::check()?;
        let (commit, built) = match built {
            Ok(built) => built,
            Err(why) => return Ok(Turn::NoBase(why)),
        };

        let Some(former) = self.at_base(test, built, now) else { return Ok(Turn::NotAtBase) };
        let theirs = company.iter().filter_map(|other| self.at_base(other, built, now));
        let theirs: Vec<_> = theirs.collect();
        let mut at_base = || built.elsewhere.run(|runner| self.checking.run_once(runner, &theirs));
        let with_change = || self.checking.run_once(self.checking.runner, company);
        let (base, change) = match base_first {
            true => (at_base(), with_change()?),
            false => with_change().map(|change| (at_base(), change))?,
        };
        interrupt::check()?;
        Ok(match (result_of(test, change), result_of(&former, base.unwrap_or_default())) {
            (Some(change), Some(base)) => Turn::Ran { commit, change, base },
            _ => Turn::NoBase("the test gave no result".into()),
        })
    }

    /// The id that `test` has at the base.
    fn at_base(&self, test: &TestId, built: &BuiltBase, now: &Results) -> Option<TestId> {
        let BuiltBase { tests, elsewhere, .. } = built;
        // Doctests have no list, and nor may a binary without libtest's harness.
        let is_listed = tests.iter().any(|listed| listed.suite == test.suite);
        let may_have = test.is_doctest() || (!is_listed && elsewhere.has_suite(&test.suite));
        if may_have || tests.binary_search(test).is_ok() {
            return Some(test.clone());
        }
        let edit = self.edit(test);
        let function = if let Edit::Renamed { from, .. } = &edit { from } else { test.function() };
        counterpart(function, tests, |other| now.tests.iter().any(|result| result.id == *other))
    }
}

fn result_of(test: &TestId, results: Vec<TestResult>) -> Option<Box<TestResult>> {
    results.into_iter().find(|result| result.id == *test && result.ran()).map(Box::new)
}

impl Change for Bases<'_> {
    fn edit(&self, test: &TestId) -> Edit {
        self.edits().map_or(Edit::None, |edits| edits.of(test))
    }

    /// With no base, history's word that a test is new is taken only in a pull request.
    fn would_show(&self, test: &TestId) -> bool {
        self.edits()
            .map_or(self.checking.scope != Scope::PullRequest, |edits| edits.would_show(test))
    }

    fn has_suite(&self, suite: &str) -> bool {
        let cargo = self.checking.context.workspace.cargo.as_ref();
        cargo.is_none_or(|cargo| cargo.target_of(suite).is_some())
    }
}
