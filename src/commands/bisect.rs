//! `bisect`: finds the commit that made a test flaky, in a work tree of its own.

use std::time::Duration;

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::experiment::{self, Terms};
use super::{Common, Context, select, verify};
use crate::git::Repo;
use crate::git::worktree::Worktree;
use crate::model::bisection::Commit;
use crate::model::{History, PinMode, Problem, TestId, text};
use crate::process::{console, interrupt};
use crate::provoke::{self, Budget, Checkout, Lab, parse_time};
use crate::report::bisect::{self as report, Bisected};
use crate::runner::Selection;
use crate::workspace::{Cargo, current_dir, files};

const TIME: Duration = Duration::from_secs(30 * 60);
const MANIFEST: &str = "Cargo.toml";
const LOCK: &str = "Cargo.lock";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo flaky bisect adds_item --good v1.4.0\n  \
    cargo flaky bisect adds_item --good HEAD~200 --bad origin/main --lib")]
pub struct Args {
    /// Its id, its name or a part of it
    #[arg(value_name = "TEST")]
    pub name: String,
    /// A commit at which it was not flaky [default: where its latest recorded flip began]
    #[arg(long, value_name = "REV")]
    pub good: Option<String>,
    /// A commit at which it is flaky [default: HEAD, or where that flip ended]
    #[arg(long, value_name = "REV")]
    pub bad: Option<String>,
    /// At most this long, after the first build [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub time: Option<Duration>,
    #[command(flatten)]
    pub terms: Terms,
}

pub fn execute(args: &Args, common: &Common) -> Result<Bisected> {
    if args.terms.selection.archive_file.is_some()
        || args.terms.selection.binaries_metadata.is_some()
    {
        return Err(
            Problem::usage("bisect builds each commit, so it cannot use built binaries").into()
        );
    }
    let context = Context::open(common)?;
    context.workspace.require_cargo()?;
    let repo = context.workspace.repo.as_ref().ok_or_else(|| {
        Problem::usage("bisect needs a git repository, and this workspace is not in one")
    })?;
    let history = context.history();
    let [good, bad] = ends(args, &context, &history)?;
    let (good, bad) = (repo.require(&good)?, repo.require(&bad)?);
    let range = repo.range(&good, &bad)?;
    if range[0].id != good {
        console::warn(format_args!(
            "{} is on another branch, so the search starts where the branches parted",
            text::short_commit(&good)
        ));
    }
    console::progress("Bisecting", text::count(range.len() - 1, "commit"));

    let site = Site::new(args, &context, repo, &bad)?;
    let lab = site.build_bad(&bad)?;
    let test = experiment::resolve(&args.name, &context, &lab, &history)?;
    let at_bad: Vec<_> = lab.tests().cloned().collect();
    let found = provoke::bisect(
        &range,
        (lab, test.clone()),
        &verify::reproductions(&history, &test),
        Budget::new(args.time.or(Some(TIME)), None),
        &|commit| site.open(commit, &test, &at_bad),
        &|commit, seen| console::print(format_args!("{}\n", report::step(commit, seen))),
    )?;
    Ok(Bisected { test, good: range[0].id.clone(), bad, found })
}

/// The good and the bad revision.
fn ends(args: &Args, context: &Context, history: &History) -> Result<[String; 2], Problem> {
    let (good, bad) = match &args.good {
        Some(good) => (good.clone(), "HEAD".to_owned()),
        None => {
            let test = select::among(&args.name, &history.names)?;
            let flips = test.map(|test| context.judge(history).record(&test).flips);
            let breaks = flips.into_iter().flatten().filter(|flip| flip.broke);
            let mut ends = breaks.filter_map(|flip| flip.from.zip(flip.to));
            ends.rfind(|(from, to)| from != to).ok_or_else(|| {
                Problem::usage(format!(
                    "no flip of `{}` between two commits is on record",
                    args.name
                ))
                .help("name a commit at which it was not flaky, with --good REV")
            })?
        }
    };
    Ok([good, args.bad.clone().unwrap_or(bad)])
}

/// Where the commits are built. It is removed with this value.
struct Site<'a> {
    args: &'a Args,
    context: &'a Context,
    tree: Worktree,
    /// The workspace's root and the folder that the user builds from, within the repository.
    root: Utf8PathBuf,
    start: Utf8PathBuf,
    _folder: TempDir,
}

impl<'a> Site<'a> {
    fn new(args: &'a Args, context: &'a Context, repo: &Repo, commit: &str) -> Result<Self> {
        interrupt::watch();
        let folder = TempDir::with_prefix("cargo-flaky-bisect-")
            .context("cannot make a temporary folder")?;
        let path = files::canonical(folder.path().try_into()?)?;
        // The variables outrank all of cargo's settings, and also reach a cargo that a test starts.
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            // SAFETY: no other thread is at work yet, so nothing reads the environment.
            unsafe { std::env::set_var(name, path.join("target")) };
        }
        let given = context.common.manifest_path.as_deref().and_then(Utf8Path::parent);
        let start = files::canonical(&current_dir()?.join(given.unwrap_or(".".into())))?;
        let inside = |dir: &Utf8Path| dir.strip_prefix(&repo.root).map(Utf8Path::to_owned);
        let root = inside(&context.workspace.root)?;
        Ok(Self {
            args,
            context,
            tree: Worktree::new(repo, &path.join("tree"), commit)?,
            start: inside(&start).unwrap_or_else(|_| root.clone()),
            root,
            _folder: folder,
        })
    }

    /// Returns the manifest that cargo would find there, if there is one.
    fn check_out(&self, commit: &str) -> Result<Option<Utf8PathBuf>> {
        self.tree.check_out(commit)?;
        // Where git ignores the lock file, the user's gives the same versions with no network.
        let (theirs, root) =
            (self.context.workspace.root.join(LOCK), self.tree.root.join(&self.root));
        if theirs.is_file() && root.is_dir() && root.join(LOCK).symlink_metadata().is_err() {
            fs_err::write(root.join(LOCK), fs_err::read(theirs)?)?;
        }
        let mut manifests =
            self.start.ancestors().map(|dir| self.tree.root.join(dir).join(MANIFEST));
        Ok(manifests.find(|manifest| manifest.is_file()))
    }

    fn build(&self, manifest: &Utf8Path, selection: Selection) -> Result<Lab> {
        let selection =
            Selection { target_dir: None, cargo_quiet: !selection.cargo_verbose, ..selection };
        let (_, mut lab) = Terms { selection, ..self.args.terms.clone() }.build(Some(manifest))?;
        lab.exclude(|test| self.context.pins.mode(test) == Some(PinMode::Skip));
        Ok(lab)
    }

    fn build_bad(&self, commit: &str) -> Result<Lab> {
        let short = text::short_commit(commit);
        let manifest = self.check_out(commit)?.ok_or_else(|| {
            Problem::usage(format!("the bad commit {short} does not have this workspace"))
                .help("commit it first: only committed files are tested")
        })?;
        self.build(&manifest, self.args.terms.selection.clone()).with_context(|| {
            format!("cannot build the bad commit {short} from its committed files alone")
        })
    }

    fn open(&self, commit: &Commit, test: &TestId, at_bad: &[TestId]) -> Result<Checkout> {
        let Some(manifest) = self.check_out(&commit.id)? else { return Ok(Checkout::Absent) };
        let built = self.selection_at(&manifest).and_then(|chosen| self.build(&manifest, chosen));
        interrupt::check()?;
        Ok(match built {
            Ok(lab) => match counterpart(test, &lab, at_bad) {
                Some(test) => Checkout::Built(Box::new(lab), test),
                None => Checkout::Absent,
            },
            Err(error) => {
                console::warn(format_args!("{}: {error:#}", text::short_commit(&commit.id)));
                Checkout::Unbuildable
            }
        })
    }

    /// The user's selection, less the packages and targets that a commit does not have yet.
    fn selection_at(&self, manifest: &Utf8Path) -> Result<Selection> {
        let mut selection = self.args.terms.selection.clone();
        let Selection { package, test, bin, example, bench, lib, .. } = &mut selection;
        if *lib || [&package, &test, &bin, &example, &bench].iter().any(|names| !names.is_empty()) {
            let cargo = Cargo::members(Some(manifest))?;
            package.retain(|name| name.contains(['*', '@']) || cargo.member(name).is_some());
            for names in [test, bin, example, bench] {
                names.retain(|name| {
                    name.contains('*') || cargo.targets().any(|(_, target)| target.name == *name)
                });
            }
            *lib &= cargo.targets().any(|(_, target)| target.doctest || target.is_lib());
        }
        Ok(selection)
    }
}

/// The test at an older commit, where it may be in another module, file or package.
fn counterpart(test: &TestId, lab: &Lab, at_bad: &[TestId]) -> Option<TestId> {
    if lab.direct.listed(test).is_some() {
        return Some(test.clone());
    }
    let mut moved = lab.tests().filter(|other| {
        other.function() == test.function() && at_bad.binary_search(other).is_err()
    });
    moved.next().filter(|_| moved.next().is_none()).cloned()
}
