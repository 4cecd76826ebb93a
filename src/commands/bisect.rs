//! `bisect`: finds the commit that made a test flaky, in a work tree of its own.

use std::time::Duration;

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::checkout::{self, manifest_in, selection_at};
use super::experiment::{self, Terms};
use super::{Common, Context, select};
use crate::git::Repo;
use crate::model::bisection::Commit;
use crate::model::{History, PinMode, Problem, TestId, text};
use crate::process::{console, interrupt};
use crate::provoke::{self, Budget, Checkout, Lab, parse_time};
use crate::report::bisect::{self as report, Bisected};
use crate::runner::Selection;

const TIME: Duration = Duration::from_secs(30 * 60);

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
    let history = super::view::history(&context);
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
        &context.judge(&history).reproductions(&test),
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
    checkout: checkout::Checkout,
}

impl<'a> Site<'a> {
    fn new(args: &'a Args, context: &'a Context, repo: &Repo, commit: &str) -> Result<Self> {
        let checkout = checkout::Checkout::new(repo, commit)?;
        // The variables outrank all of cargo's settings, and also reach a cargo that a test starts.
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            // SAFETY: no other thread is at work yet, so nothing reads the environment.
            unsafe { std::env::set_var(name, checkout.folder.join("target")) };
        }
        Ok(Self { args, context, checkout })
    }

    /// Returns the manifest that cargo would find there, if there is one.
    fn check_out(&self, commit: &str) -> Result<Option<Utf8PathBuf>> {
        self.checkout.switch_to(self.context, commit)?;
        manifest_in(self.context, &self.checkout.tree.root)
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
        let built = selection_at(&self.args.terms.selection, &manifest)
            .and_then(|chosen| self.build(&manifest, chosen));
        interrupt::check()?;
        Ok(match built {
            Ok(lab) => match experiment::older(test, &lab, at_bad) {
                Some(test) => Checkout::Built(Box::new(lab), test),
                None => Checkout::Absent,
            },
            Err(error) => {
                console::warn(format_args!("{}: {error:#}", text::short_commit(&commit.id)));
                Checkout::Unbuildable
            }
        })
    }
}
