//! `history`: find, import, merge, share, export and prune the stored runs.

use std::io::{BufWriter, ErrorKind, Write};

use anyhow::{Context as _, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use jiff::{Span, Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::{Common, Context, import};
use crate::git::is_bare_repository;
use crate::git::remote::{Remote, hide_credentials};
use crate::history::{self, Added, Bounds, PrunedRuns, Shared, Store};
use crate::model::{Problem, text};
use crate::process::{ProgressLine, console, interrupt};
use crate::report::history as render;
use crate::report::{Message, Show};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  \
    cargo flaky history sync git:origin    # learn what CI knows\n  \
    cargo flaky history prune --older-than 1y")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print the folder that holds the history of every environment
    #[command(after_help = "Example:\n  du -sh \"$(cargo flaky history path)\"")]
    Path,
    /// Replay past runs and show what the gate would have said
    Import(import::Args),
    /// Add the runs in other history folders, such as those of a build's shards
    #[command(after_help = "Example:\n  cargo flaky history merge shards/*")]
    Merge {
        /// History folders, or folders that hold some. They are only read
        #[arg(required = true, value_name = "DIR")]
        dirs: Vec<Utf8PathBuf>,
    },
    /// Pull the runs in a shared folder or git ref, and with --push add ours to it
    #[command(
        after_help = "A store that cannot be reached costs a warning, and the exit code is 0.\n\n\
        Examples:\n  \
        cargo flaky history sync git:origin --push\n  \
        cargo flaky history sync /mnt/team/flaky"
    )]
    Sync {
        /// A folder, or `git:` and a remote's name, URL or path
        #[arg(value_name = "DIR|git:REMOTE")]
        store: String,
        /// Also add our runs to the store
        #[arg(long)]
        push: bool,
    },
    /// Print every run as a line of JSON, oldest first in each environment
    #[command(after_help = "Example:\n  cargo flaky history export > history.jsonl")]
    Export(Export),
    /// Drop old runs for good, in every environment or those with the --env label
    #[command(after_help = "Examples:\n  \
        cargo flaky history prune --keep 1000\n  \
        cargo flaky history prune --older-than 90d --keep 200 --store git:origin")]
    Prune(Prune),
}

#[derive(Debug, clap::Args)]
struct Export {
    /// List by name the tests that passed at once, too
    #[arg(long)]
    passes: bool,
    /// Print the findings of `stress`, `diagnose` and `verify` instead of runs
    #[arg(long, conflicts_with = "passes")]
    notes: bool,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("bound").required(true).multiple(true))]
struct Prune {
    /// Drop runs older than this, such as 90d, 6mo or 1y
    #[arg(long, value_name = "AGE", group = "bound", value_parser = time_ago)]
    older_than: Option<Timestamp>,
    /// Keep the newest N runs of each environment, however old
    #[arg(long, value_name = "N", group = "bound")]
    keep: Option<usize>,
    /// Prune this shared store instead of the history here
    #[arg(long, value_name = "DIR|git:REMOTE")]
    store: Option<String>,
    /// Only say how many runs would go
    #[arg(long)]
    dry_run: bool,
}

fn time_ago(age: &str) -> Result<Timestamp> {
    ensure!(!age.ends_with(['m', 'M']), "that could be months or minutes; write 6mo or 6min");
    let age: Span = age.parse().ok().context("give a number and a unit, such as 90d, 6mo or 1y")?;
    Ok(Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(age.abs())?.timestamp())
}

pub fn execute(args: &Args, common: &Common) -> Result<Box<dyn Show>> {
    let context = || Context::open(common);
    Ok(match &args.command {
        Command::Path => {
            let root = context()?.store.root;
            Box::new(Message::new(root.as_str(), json!({ "path": root })))
        }
        Command::Import(args) => Box::new(import::execute(args, common)?),
        Command::Merge { dirs } => Box::new(merge(&context()?.store.root, dirs)?),
        Command::Sync { store, push } => Box::new(sync(&context()?, store, *push)?),
        Command::Export(args) => Box::new(export(&context()?, args)?),
        Command::Prune(args) => Box::new(prune(&context()?, args)?),
    })
}

fn merge(root: &Utf8Path, dirs: &[Utf8PathBuf]) -> Result<Message> {
    dirs.iter().try_for_each(|dir| require_folder(dir))?;
    let mut total = Added::default();
    for dir in dirs {
        let added = history::merge(root, dir, PrunedRuns::Restore)?;
        if !added.found {
            console::warn(format_args!("there is no history in {dir}"));
        }
        total.runs += added.runs;
        total.notes += added.notes;
        total.unusable.extend(added.unusable);
    }
    total.unusable.iter().for_each(console::warn);
    Ok(render::merged(&total))
}

fn require_folder(dir: &Utf8Path) -> Result<(), Problem> {
    let help = "give a history folder: what `cargo flaky history path` prints, or a copy of it";
    dir.is_dir()
        .then_some(())
        .ok_or_else(|| Problem::usage(format!("{dir} is not a folder")).help(help))
}

/// The outer error is wrong usage, and the inner one a failure to set git up.
fn shared(context: &Context, store: &str) -> Result<Result<Shared>, Problem> {
    let git = |address| Remote::new(address, context.workspace.repo.as_ref()).map(Shared::Git);
    let wrong = || Problem::usage(format!("`{}` names no store", hide_credentials(store)));
    let is_repository = || {
        let (path, repo) = (Utf8Path::new(store), context.workspace.repo.as_ref());
        is_bare_repository(path)
            || (!path.exists() && repo.is_some_and(|repo| repo.has_remote(store)))
    };
    match store.strip_prefix("git:") {
        // Not the prefix, but the scheme of a URL.
        Some(rest) if rest.starts_with("//") => Ok(git(store)),
        Some(address) if !address.is_empty() => Ok(git(address)),
        // Taken as a folder, these would be created here and share nothing.
        None if store.contains("://") || store.starts_with("git@") => Err(wrong().help(
            "put `git:` before a repository's URL; for a bucket, sync a folder and copy that",
        )),
        None if is_repository() => {
            Err(wrong().help(format!("for that repository, write `git:{store}`")))
        }
        None if !store.is_empty() => Ok(Ok(Shared::Folder(store.into()))),
        _ => Err(wrong().help("give a folder, or a git remote such as `git:origin`")),
    }
}

fn sync(context: &Context, store: &str, push: bool) -> Result<Message> {
    let _progress = ProgressLine::new("Syncing", None);
    let synced = match shared(context, store)? {
        Ok(shared) => shared.sync(&context.store.root, push),
        Err(error) => history::Synced { failure: Some(error), ..Default::default() },
    };
    interrupt::check()?;
    let store = hide_credentials(store);
    let ours = synced.pushed.iter().flat_map(|pushed| &pushed.unusable);
    synced.pulled.unusable.iter().chain(ours).for_each(console::warn);
    if let Some(error) = &synced.failure {
        console::warn(format_args!("cannot sync with {store}: {error:#}"));
    }
    Ok(render::synced(&store, &synced))
}

/// The environments in `root`: all, or those that have the label given with `--env`.
pub(super) fn chosen(context: &Context, root: &Utf8Path) -> (Vec<Store>, Vec<String>) {
    let (mut stores, unusable) = Store::all(root);
    let label = &context.store.environment.label;
    stores.retain(|store| label.is_none() || store.environment.label == *label);
    (stores, unusable)
}

/// Lines are printed as they come, since all of them may not fit in memory.
fn export(context: &Context, args: &Export) -> Result<render::Exported> {
    let (stores, unusable) = chosen(context, &context.store.root);
    unusable.iter().for_each(console::warn);
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut held = Vec::new();
    let mut emit = |line: Value| -> Result<()> {
        if context.common.json {
            held.push(line);
        } else {
            out.write_all(text::json_line(&line).as_bytes())?;
        }
        Ok(())
    };
    let written = stores.iter().try_for_each(|store| {
        let place = &store.environment;
        if args.notes {
            return store.notes().iter().try_for_each(|note| emit(render::note_line(place, note)));
        }
        store.each_window(|window| {
            let line = |run| render::run_line(place, &window.names, run, args.passes);
            window.runs.iter().map(line).try_for_each(&mut emit)
        })
    });
    // A reader such as `head` may stop listening.
    let closed = |error: &anyhow::Error| {
        error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
    };
    match written.and_then(|()| Ok(out.flush()?)) {
        Err(error) if !closed(&error) => Err(error.context("cannot write to standard output")),
        _ => {
            Ok(render::Exported { key: if args.notes { "notes" } else { "runs" }, held, unusable })
        }
    }
}

fn prune(context: &Context, args: &Prune) -> Result<Message> {
    let target = match &args.store {
        Some(store) => shared(context, store)??,
        None => Shared::Folder(context.store.root.clone()),
    };
    let bounds = Bounds { before: args.older_than, keep: args.keep, dry_run: args.dry_run };
    let (pruned, unusable) = target
        .open(!args.dry_run, |root| {
            if args.store.is_some() {
                require_folder(root)?;
            }
            let (stores, unusable) = chosen(context, root);
            let pruned = stores.iter().map(|store| store.prune(bounds));
            Ok((pruned.collect::<Result<Vec<_>>>()?, target.reworded(root, &unusable)))
        })
        .with_context(|| format!("cannot prune {target}"))?;
    unusable.iter().for_each(console::warn);
    Ok(render::pruned(&pruned, args.dry_run))
}
