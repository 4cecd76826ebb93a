//! `history import`: replays past runs, and tells what the gate would have said of each.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::gate::facts::Gathering;
use super::gate::inputs;
use super::{Common, Context};
use crate::history::Store;
use crate::model::{Environment, Fingerprint, History, Problem, Run, RunInfo, RunKind};
use crate::process::console;
use crate::report::past_runs::{JudgedRun, PastRuns};
use crate::workspace::{Identifier, Snapshot, files};

/// Runs wait in memory until they hold this many tests in all.
const BATCH_TESTS: usize = 1_000_000;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Each line of FILE is one run. Only `files` (paths, folders or globs, from FILE's folder) \
    is required; `retried` and `exit_code` are as for `gate`:\n  \
    {\"commit\": \"4f2a9c1\", \"time\": \"2026-11-02T09:30:00Z\", \"env\": \"linux\", \"files\": [\"118/junit.xml\"]}\n\n\
    Example, to see the effect without keeping it:\n  cargo flaky history import runs.jsonl --no-record"
)]
pub struct Args {
    /// The list of runs, as JSON Lines
    file: Utf8PathBuf,
    /// Judge as `gate --trust-history` does
    #[arg(long)]
    trust_history: bool,
}

#[derive(Deserialize)]
struct Line {
    commit: Option<String>,
    time: Option<Time>,
    env: Option<String>,
    files: Vec<Utf8PathBuf>,
    #[serde(default)]
    retried: Vec<Utf8PathBuf>,
    #[serde(alias = "exit-code")]
    exit_code: Option<i32>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "`time` must be like \"2026-11-02T09:30:00Z\", or seconds since 1970"
)]
enum Time {
    Written(Timestamp),
    /// A date, or a time without a zone, is taken as UTC.
    Civil(jiff::civil::DateTime),
    Seconds(f64),
}

struct Past {
    commit: Option<String>,
    time: Timestamp,
    /// With the results, this tells the run from all others.
    key: String,
    environment: Environment,
    inputs: Vec<inputs::Input>,
    exit_code: Option<i32>,
}

/// One environment's history, growing as the replay goes.
struct Track {
    store: Store,
    history: History,
    unsaved: Vec<Run>,
}

pub fn execute(args: &Args, common: &Common) -> Result<PastRuns> {
    let context = Context::open(common)?;
    let identifier = Identifier::new(&context.workspace);
    let mut tracks: BTreeMap<Environment, Track> = BTreeMap::new();
    let mut runs = Vec::new();
    for past in list(&args.file, common)? {
        let mut sources = inputs::read(&past.inputs, None)?;
        inputs::identify(&mut sources, &identifier);
        let track = tracks
            .entry(past.environment.clone())
            .or_insert_with(|| Track::before(&past, &context));
        let contents = sources.iter().map(|source| source.contents.to_string());
        let files =
            past.commit.as_ref().map(|commit| Snapshot::of_commit(&context.workspace, commit));
        let code = files.as_ref().map(|files| files.code(&context.workspace, None));
        let info = RunInfo {
            url: None,
            id: Fingerprint::of(contents.chain([past.key])),
            time: past.time,
            kind: RunKind::Gate,
            branch: None,
            code: code.unwrap_or_default(),
            sources: Vec::new(),
            renames: Vec::new(),
            incomplete: false,
            ok: true,
        };
        let judge = context.judge(&track.history);
        let gathering = Gathering {
            context: &context,
            judge,
            info: &info,
            // Today's files say nothing of what an unknown commit had.
            tested: files.as_ref().filter(|files| !files.is_only_a_name()),
            knows_change: true,
            exit_code: past.exit_code,
            trusts_history: args.trust_history || context.workspace.settings.trust_history,
        };
        let (results, facts) = gathering.add_up(sources);
        let (mut judgement, run) = judge.judge(results, info, &facts);
        judgement.plain = Vec::new();
        runs.push(JudgedRun {
            commit: past.commit,
            time: past.time,
            label: past.environment.label,
            judgement,
        });
        track.add(run, &context)?;
    }
    tracks.values_mut().try_for_each(|track| track.save(&context))?;
    Ok(PastRuns { runs, recorded: context.records() })
}

impl Track {
    /// A run is judged by what came before it, so importing twice says the same.
    fn before(first: &Past, context: &Context) -> Self {
        let store = Store::new(context.store.root.clone(), first.environment.clone());
        let (mut history, damage) = context.load(&store);
        damage.iter().for_each(console::warn);
        history.runs.retain(|run| run.info.time < first.time);
        Self { store, history, unsaved: Vec::new() }
    }

    fn add(&mut self, run: Run, context: &Context) -> Result<()> {
        if !run.tests.is_empty() {
            self.history.push(run.clone());
            self.unsaved.push(run);
        }
        let waiting: usize = self.unsaved.iter().map(|run| run.tests.len()).sum();
        if waiting >= BATCH_TESTS { self.save(context) } else { Ok(()) }
    }

    fn save(&mut self, context: &Context) -> Result<()> {
        let runs = std::mem::take(&mut self.unsaved);
        if context.records() && !runs.is_empty() { self.store.record(&runs) } else { Ok(()) }
    }
}

/// The runs, oldest first.
fn list(path: &Utf8Path, common: &Common) -> Result<Vec<Past>> {
    let text = files::read_text(path)?
        .ok_or_else(|| Problem::usage(format!("there is no file {path}")))?;
    let dir = path.parent().unwrap_or(path);
    let now = Timestamp::now();
    let past = |number: usize, text: &str| -> Result<Past> {
        let line: Line = serde_json::from_str(text)?;
        let time = match line.time {
            Some(Time::Written(time)) => Some(time),
            Some(Time::Civil(time)) => Some(jiff::tz::Offset::UTC.to_timestamp(time)?),
            Some(Time::Seconds(seconds)) => {
                Some(Timestamp::from_duration(SignedDuration::try_from_secs_f64(seconds)?)?)
            }
            None => None,
        };
        let [first, retried] = [&line.files, &line.retried]
            .map(|files| Vec::from_iter(files.iter().map(|file| dir.join(file))));
        let inputs = inputs::expand(&first, &retried, &[])?;
        anyhow::ensure!(!inputs.is_empty(), "it names no result file");
        inputs.iter().try_for_each(|input| fs_err::metadata(&input.path).map(drop))?;
        Ok(Past {
            key: format!(
                "{:?} {}",
                line.commit,
                time.map_or(number.to_string(), |time| time.to_string())
            ),
            commit: line.commit,
            time: time.unwrap_or(now),
            environment: Environment::here(line.env.as_deref().or(common.env.as_deref())),
            inputs,
            exit_code: line.exit_code,
        })
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let runs = lines.map(|(line, number)| {
        past(number, line).with_context(|| format!("cannot use line {number} of {path}"))
    });
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    if runs.is_empty() {
        return Err(Problem::usage(format!("{path} lists no runs"))
            .help("see `cargo flaky history import --help`")
            .into());
    }
    runs.sort_by_key(|run| run.time);
    // History orders runs by time, so those of one moment are spread out to keep the list's order.
    for at in 1..runs.len() {
        let after = runs[at - 1].time.checked_add(SignedDuration::from_micros(1))?;
        runs[at].time = runs[at].time.max(after);
    }
    Ok(runs)
}
