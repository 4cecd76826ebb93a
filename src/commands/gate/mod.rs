//! `gate`: judges and records the result files of any test runner.

pub(super) mod inputs;

use std::time::Duration;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashSet;

use self::inputs::Source;
use super::judging::{self, Options};
use super::{Common, Context};
use crate::formats::Format;
use crate::judge::{self, Facts};
use crate::model::{Fingerprint, History, Results, RunInfo, RunKind, TestId};
use crate::process::{console, interrupt};
use crate::report::summary::Summary;
use crate::runner::template::Template;
use crate::workspace::{Snapshot, Workspace};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "In --rerun, {names} becomes an argument for each failed test, {suites} one for each of \
    their packages or files, {regex} a pattern that matches them, and {out} the file to write results to; \
    without {out}, the command's output is read. No shell is involved. `go`, `pytest` and `jest` stand for \
    ready templates.\n\n\
    Examples:\n  go test -json ./... | cargo flaky gate - --rerun go\n  \
    cargo flaky gate 'build/test-results/**/*.xml'\n  \
    cargo flaky gate junit.xml --rerun 'pytest --junitxml={out} {names}'"
)]
pub struct Args {
    /// Result files, folders or globs of one run; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<Utf8PathBuf>,
    /// The files' format [default: detected]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// The results are those of a clean checkout of this commit
    #[arg(long, value_name = "SHA", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    commit: Option<String>,
    /// Prove each failure flaky or real by running this command on the failed tests
    #[arg(long, value_name = "CMD")]
    rerun: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn execute(args: &Args, common: &Common) -> Result<Summary> {
    let template = args.rerun.as_deref().map(Template::parse).transpose()?;
    let ours: Vec<_> = args.options.junit.iter().chain(&common.markdown).cloned().collect();
    let inputs = inputs::expand(&args.files, &ours)?;
    let named = inputs.iter().filter(|input| !input.in_folder).map(|input| input.path.clone());
    let outputs: Vec<_> = named.chain(ours).collect();

    let look_around = || -> Result<_> {
        let context = Context::open(common)?;
        let here =
            (args.commit.is_none() || template.is_some()).then(|| context.snapshot(&outputs));
        let history = context.history();
        Ok((context, here.flatten(), history))
    };
    let (sources, around) = std::thread::scope(|scope| {
        let looking = scope.spawn(look_around);
        (
            interrupt::abruptly(|| inputs::read(&inputs, args.format)),
            looking.join().expect("reading does not panic"),
        )
    });
    let (mut sources, (context, here, mut history)) = (sources?, around?);
    sources.iter_mut().for_each(|source| identify(&mut source.results, &context.workspace));

    let committed =
        args.commit.as_ref().map(|commit| Snapshot::of_commit(&context.workspace, commit));
    let code =
        committed.as_ref().or(here.as_ref()).map(|files| files.code(&context.workspace, None));
    let kind = if template.is_some() { RunKind::Run } else { RunKind::Gate };
    let mut info = context.run_info(kind, code.unwrap_or_default());
    let repeats = Repeats::find(&sources, args.commit.is_some(), &mut info, &mut history);

    let judge = context.judge(&history);
    let mut results = combine(sources);
    results.unrun.extend(judge.missing_from(&results));
    if let Some(path) = &repeats.stale {
        results.incomplete = Some(format!(
            "{path} is stale: it was judged before, and the code has changed since. Run the tests again, or delete it"
        ));
    }
    let mut facts = Facts { deny: args.options.deny, ..Facts::default() };
    if let Some(template) = template {
        let took: Duration =
            results.tests.iter().flat_map(|t| &t.attempts).filter_map(|a| a.duration).sum();
        let retries = judge.retries(&results, &info, took, |_| false);
        let rerun = template.for_tests(&results, |again| identify(again, &context.workspace));
        judging::confirm(retries, &rerun, &mut results, &mut facts)?;
        judging::doubt_changes(&context, here.as_ref(), &outputs, &results, &mut facts);
    }

    interrupt::check()?;
    let (judgement, mut run) = judge.judge(results, info, &facts);
    if let Some(fresh) = &repeats.fresh {
        run.tests.retain(|test| fresh.contains(test));
        run.exceptions.retain(|exception| fresh.contains(&exception.test));
        if fresh.is_empty() && repeats.stale.is_none() {
            console::progress(
                "Seen",
                "these files before; they are judged again, and not recorded twice",
            );
        }
    }
    if !run.tests.is_empty() && repeats.stale.is_none() {
        context.record(run);
    }
    judging::warn_of_expired_pins(&context);
    judging::hand_over(&context, &args.options, &judgement)?;
    // Freeing a large history takes a tenth of the whole command, and the process ends next.
    std::mem::forget(history);
    Ok(Summary { judgement, ran_here: false })
}

/// Gives tests the ids that they have in every checkout, and under every runner.
pub(super) fn identify(results: &mut Results, workspace: &Workspace) {
    if let Some(cargo) = &workspace.cargo {
        cargo.identify(results);
    }
    for test in
        results.tests.iter_mut().filter(|test| test.id.suite.starts_with(workspace.root.as_str()))
    {
        if let Ok(inside) = Utf8Path::new(&*test.id.suite).strip_prefix(&workspace.root) {
            test.id.suite = inside.as_str().replace('\\', "/").into();
        }
    }
}

pub(super) fn combine(sources: Vec<Source>) -> Results {
    let several = sources.len() > 1;
    judge::combine(sources.into_iter().map(|Source { path, mut results, .. }| {
        results.set_aside_killed(&["SIGINT"]);
        results.incomplete =
            results.incomplete.map(|why| if several { format!("{path}: {why}") } else { why });
        results
    }))
}

/// What history already knows of the files given.
struct Repeats {
    /// The tests of the files not recorded yet; `None` if that is all of them.
    fresh: Option<HashSet<TestId>>,
    /// A file that an earlier run of other code left behind.
    stale: Option<Utf8PathBuf>,
}

impl Repeats {
    /// Also names `info`'s sources, and takes their own earlier record out of `history`: a file must
    /// not be evidence for or against itself.
    fn find(
        sources: &[Source],
        commit_given: bool,
        info: &mut RunInfo,
        history: &mut History,
    ) -> Self {
        let mut repeats = Self { fresh: None, stale: None };
        let mut fresh = Vec::new();
        for source in sources {
            let identity = source.identity();
            info.sources.extend(identity);
            // With --commit, the user has said whose results these are.
            let earlier = history.runs.iter().map(|run| &run.info).find(|earlier| {
                identity.is_some_and(|identity| earlier.sources.contains(&identity))
                    && (!commit_given || earlier.code.commit == info.code.commit)
            });
            match earlier.map(|earlier| earlier.code.files.zip(info.code.files)) {
                None => fresh.push(source),
                Some(Some((then, now))) if then != now && !commit_given => {
                    repeats.stale = Some(source.path.clone())
                }
                Some(_) => {}
            }
        }
        if fresh.len() < sources.len() {
            let tests = fresh.iter().flat_map(|source| &source.results.tests);
            repeats.fresh = Some(tests.map(|test| test.id.clone()).collect());
            history
                .runs
                .retain(|run| !run.info.sources.iter().any(|seen| info.sources.contains(seen)));
        }
        // Two gates that race on one file record one run.
        if info.sources.len() == sources.len() {
            let sources = info.sources.iter().map(|source| source.to_string());
            info.id = Fingerprint::of(sources.chain(info.code.commit.clone()));
        }
        repeats
    }
}
