//! What every command starts from: the workspace, its pins, and the history of this environment.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use anyhow::Result;
use camino::Utf8PathBuf;
use jiff::Timestamp;

use crate::formats;
use crate::history::Store;
use crate::judge::{Judge, renames};
use crate::model::finding::{Finding, Note};
use crate::model::{
    Code, Environment, Fingerprint, History, Pins, Run, RunInfo, RunKind, TestId, TestResult,
};
use crate::process::console;
use crate::report::style;
use crate::runner::Selection;
use crate::workspace::ci::Ci;
use crate::workspace::{Identifier, Locator, Outputs, Snapshot, Workspace, bodies, files};

/// So many of a run's failed tests are looked up in the source.
const MOST_BODIES: usize = 200;

const NO_HISTORY: &str = "there is no history yet, and this build only reads it. Run this job on pushes \
    to the default branch too, or pass --record in a merge queue";

/// The options that every command takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The workspace's Cargo.toml
    #[arg(long, global = true, value_name = "PATH")]
    pub manifest_path: Option<Utf8PathBuf>,
    /// Keep history in this folder
    #[arg(long, global = true, value_name = "DIR", env = "CARGO_FLAKY_HISTORY")]
    pub history: Option<String>,
    /// Keep a separate history under this label, such as a matrix job's name, or read only that
    #[arg(long, global = true, value_name = "LABEL", env = "CARGO_FLAKY_ENV")]
    pub env: Option<String>,
    /// Write history, even in a pull request
    #[arg(long, global = true, overrides_with = "no_record")]
    pub record: bool,
    /// Only read history
    #[arg(long, global = true, overrides_with = "record")]
    pub no_record: bool,
    /// When to use colours
    #[arg(long, global = true, value_name = "WHEN", env = "CARGO_TERM_COLOR", ignore_case = true)]
    pub color: Option<clap::ColorChoice>,
    /// Print one JSON document on standard output, and everything else on standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// Also write the result as Markdown (`-` prints it instead)
    #[arg(long, global = true, value_name = "FILE")]
    pub markdown: Option<Utf8PathBuf>,
}

impl Common {
    /// What a command that we suggest needs to find and build the same tests, from the same folder.
    pub fn hint_flags(&self, selection: &Selection) -> Vec<String> {
        let mut selection = selection.clone();
        selection.manifest.clone_from(&self.manifest_path);
        [selection.for_replay(), self.history_flags()].concat()
    }

    /// The same for a command that builds nothing.
    pub fn reading_flags(&self) -> Vec<String> {
        self.hint_flags(&Selection::default())
    }

    /// The same for a page or an issue, which is read on machines that have none of our folders.
    pub fn flags_for_others(&self) -> Vec<String> {
        Self { env: self.env.clone(), ..Self::default() }.history_flags()
    }

    /// What a command that we suggest needs to find the same history. A folder that the variable
    /// names is left out: the same shell still has it, and another machine has no such folder.
    fn history_flags(&self) -> Vec<String> {
        let variable = std::env::var("CARGO_FLAKY_HISTORY").ok();
        let dir = self.history.as_ref().filter(|dir| Some(*dir) != variable.as_ref());
        let flag = |(name, value): (&str, Option<&String>)| match value {
            Some(value) if value.starts_with('-') => vec![format!("{name}={value}")],
            Some(value) if !value.is_empty() => vec![name.to_owned(), value.clone()],
            _ => Vec::new(),
        };
        [("--history", dir), ("--env", self.env.as_ref())].into_iter().flat_map(flag).collect()
    }
}

pub struct Context {
    pub common: Common,
    pub workspace: Workspace,
    pub store: Store,
    pub pins: Pins,
    pub ci: Option<Ci>,
    pub default_branch: Option<String>,
    /// Read once for all environments, and again after we add one.
    notes: Mutex<Option<Vec<Note>>>,
}

impl Context {
    pub fn open(common: &Common) -> Result<Self> {
        Self::of(Workspace::find(common.manifest_path.as_deref())?, common)
    }

    pub fn of(workspace: Workspace, common: &Common) -> Result<Self> {
        let root = match common.history.as_deref().filter(|dir| !dir.is_empty()) {
            Some(dir) => camino::absolute_utf8(dir)?,
            None => workspace.history_dir()?,
        };
        let ci = Ci::detect();
        let named = ci.as_ref().and_then(|ci| ci.default_branch.clone());
        Ok(Self {
            default_branch: named.or_else(|| workspace.repo.as_ref()?.default_branch()),
            common: common.clone(),
            store: Store::new(root, Environment::here(common.env.as_deref())),
            pins: Self::pins_of(&workspace),
            notes: Mutex::default(),
            ci,
            workspace,
        })
    }

    /// In UTC, so that a pin expires at one moment for the whole team.
    pub fn today() -> jiff::civil::Date {
        jiff::tz::Offset::UTC.to_datetime(Timestamp::now()).date()
    }

    /// The pins that apply today, under today's ids. Warns of any that fits several tests.
    pub fn pins_of(workspace: &Workspace) -> Pins {
        let mut pins = Pins::on(Self::today(), workspace.settings.pins.iter().cloned());
        Identifier::new(workspace).adapt_pins(&mut pins).iter().for_each(console::warn);
        pins
    }

    /// The recent runs of this environment. Warns of any file that cannot be read.
    pub fn history(&self) -> History {
        let (history, damage) = self.load(&self.store);
        damage.iter().for_each(console::warn);
        history
    }

    /// The recent runs in `store` under today's ids, and a note on each file that cannot be read.
    pub fn load(&self, store: &Store) -> (History, Vec<String>) {
        let (mut history, damage) = store.load();
        history.notes = self.notes();
        Identifier::new(&self.workspace).adapt_history(&mut history);
        Vec::from_iter(history.renames().cloned()).iter().for_each(|it| history.follow(it));
        (history, damage)
    }

    /// The notes of all environments. A cause or a fix that was found on a laptop holds for CI too.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = self.notes.lock().expect("reading notes does not panic");
        notes.get_or_insert_with(|| Store::all_notes(&self.store.root)).clone()
    }

    /// Finds the tests among `results` that were renamed or moved, gives them their record in
    /// `history`, and has `info` remember it.
    pub fn follow_renames<'a>(
        &self,
        history: &mut History,
        results: impl IntoIterator<Item = &'a TestResult>,
        info: &mut RunInfo,
    ) {
        let locator = Locator::of(&self.workspace);
        let tests = results.into_iter().filter(|it| it.ran() && !it.ambiguous).map(|it| &it.id);
        for rename in renames::find(history, tests, |it| bodies::find(&locator, it)) {
            let [from, to] = [&rename.from, &rename.to].map(style::test);
            console::progress("Renamed", format_args!("{from} is now {to}, and keeps its record"));
            history.follow(&rename);
            info.renames.push(rename);
        }
    }

    pub fn judge<'a>(&'a self, history: &'a History) -> Judge<'a> {
        Judge {
            history,
            pins: &self.pins,
            auto_quarantine: self.workspace.settings.auto_quarantine,
            default_branch: self.default_branch.as_deref(),
        }
    }

    fn branch(&self) -> Option<String> {
        let named = self.ci.as_ref().and_then(|ci| ci.branch.clone());
        named.or_else(|| self.workspace.repo.as_ref()?.branch())
    }

    /// Whether this is known to be a pull request, a tag, or another branch than the default one.
    pub fn is_off_default_branch(&self) -> bool {
        self.ci.as_ref().is_some_and(|ci| ci.off_default_branch)
            || self
                .branch()
                .zip(self.default_branch.as_ref())
                .is_some_and(|(it, default)| it != *default)
    }

    /// Whether this invocation writes history.
    pub fn records(&self) -> bool {
        let only_reads = self.ci.is_some() && self.is_off_default_branch();
        self.common.record || !(self.common.no_record || only_reads)
    }

    /// Stores `run` if this invocation writes history. A failure costs a warning, not the verdict.
    pub fn record(&self, mut run: Run) {
        if !self.records() {
            if !self.common.no_record && !self.store.dir().exists() {
                console::warn(NO_HISTORY);
            }
            return;
        }
        let locator = Locator::of(&self.workspace);
        for past_failure in run.past_failures.iter_mut().filter(|it| !it.outage).take(MOST_BODIES) {
            past_failure.body =
                bodies::find(&locator, &past_failure.test).map(|it| it.fingerprint());
        }
        if let Err(error) = self.store.record(&[run]) {
            console::warn(format_args!("this run was not recorded: {error:#}"));
        }
    }

    /// Stores a finding about `test`, on the same terms as a run.
    pub fn note(&self, test: &TestId, finding: Finding) {
        let commit = self.workspace.repo.as_ref().and_then(|repo| repo.head());
        let note = Note { test: test.clone(), time: Timestamp::now(), commit, finding };
        if self.records()
            && let Err(error) = self.store.note(&note)
        {
            console::warn(format_args!("this finding was not saved: {error:#}"));
        }
        self.notes.lock().expect("reading notes does not panic").take();
    }

    /// The canonical paths of `results` and of what we write ourselves.
    pub fn written(&self, results: &[Utf8PathBuf]) -> Vec<Utf8PathBuf> {
        let streams = ["/dev/stdin", "/dev/stdout", "/dev/stderr"].map(Utf8PathBuf::from);
        let named =
            results.iter().chain(&streams).chain(&self.common.markdown).chain([&self.store.root]);
        named.filter_map(|path| files::canonical(path).ok()).collect()
    }

    /// The source files as they are now, less `results` and what we write ourselves.
    pub fn snapshot(&self, results: &[Utf8PathBuf]) -> Option<Snapshot> {
        let outputs = Outputs {
            named: self.written(results),
            is_result: |head| head.starts_with(b"{\"schema\":") || formats::detect(head).is_some(),
        };
        let unknown = |error: &anyhow::Error| {
            console::warn(format_args!("cannot tell which code is being tested: {error:#}"));
        };
        Snapshot::take(&self.workspace, &outputs).inspect_err(unknown).ok()
    }

    /// Describes a new run of `code`, which starts as green and complete.
    pub fn run_info(&self, kind: RunKind, mut code: Code) -> RunInfo {
        let ci = self.ci.as_ref();
        code.commit = code.commit.or_else(|| ci?.commit.clone());
        let time = Timestamp::now();
        RunInfo {
            id: Fingerprint(RandomState::new().hash_one(time)),
            time,
            kind,
            branch: self.branch(),
            url: ci.and_then(|ci| ci.job_url.clone()),
            code,
            sources: Vec::new(),
            renames: Vec::new(),
            incomplete: false,
            ok: true,
        }
    }
}
