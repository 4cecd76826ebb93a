//! Repeating the tests that a change may have made flaky. Nothing is provoked: each run is one that
//! the user's own runner could have made.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Context;
use crate::judge::vet::{Candidate, RUNS_IN_COMPANY};
use crate::judge::{Facts, Judge};
use crate::model::trial::Trial;
use crate::model::{Attempt, Outcome, Results, RunInfo, TestId, text};
use crate::process::{console, interrupt};
use crate::provoke::{self, Budget, Case, Lab, Until, parse_time};
use crate::runner::{Built, Runner, Selection};
use crate::workspace::files;
use crate::workspace::markers::Functions;

#[derive(Debug, clap::Args)]
#[group(id = "vetting")]
pub struct Options {
    /// Repeat new and newly flaky tests, and block if this change made them flaky [default: in pull requests]
    #[arg(long, overrides_with = "no_vet")]
    vet: bool,
    /// Do not, even in a pull request
    #[arg(long, overrides_with = "vet")]
    no_vet: bool,
    /// The most time to spend on that
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    vet_time: Duration,
}

pub struct Vetting<'a> {
    pub options: &'a Options,
    pub context: &'a Context,
    pub selection: &'a Selection,
}

impl Vetting<'_> {
    pub fn is_on(&self) -> bool {
        let pull_request = self.context.ci.as_ref().is_some_and(|ci| ci.pull_request);
        self.options.vet || (pull_request && !self.options.no_vet)
    }

    pub fn candidates(&self, judge: Judge, results: &Results, run: &RunInfo) -> Vec<Candidate> {
        let workspace = &self.context.workspace;
        let exists = |suite: &str| {
            workspace.cargo.as_ref().is_none_or(|cargo| cargo.target_of(suite).is_some())
        };
        let mut candidates = judge.to_vet(results, run, exists);
        // History may have seen only a part of the tests, such as one shard.
        let recorded =
            judge.history.runs.iter().rev().find_map(|run| run.info.code.commit.as_deref());
        let mut functions = BTreeMap::new();
        let mut was_there = |test: &TestId| {
            let functions = functions
                .entry(test.suite.clone())
                .or_insert_with(|| Functions::of_suite(workspace, &test.suite));
            let file = functions.find(&test.name)?.file;
            let then =
                workspace.repo.as_ref()?.file_at(recorded?, &files::canonical(&file).ok()?)?;
            let definitions =
                |text: &str| text.matches(&format!("fn {}(", test.function())).count();
            Some(definitions(&then) >= definitions(&files::read_text(&file).ok()??).max(1))
        };
        candidates.retain(|candidate| {
            candidate.record.is_some() || was_there(&candidate.test) != Some(true)
        });
        candidates
    }

    /// A failure that blames the change becomes one more attempt of its test.
    pub fn vet(
        &self,
        candidates: Vec<Candidate>,
        mut built: Built,
        results: &mut Results,
        facts: &mut Facts,
    ) -> Result<()> {
        // Only rustdoc can run a doctest, so it is judged by this run alone.
        let runnable: Vec<_> =
            candidates.iter().map(|it| it.test.clone()).filter(|test| !test.is_doctest()).collect();
        let (mut alone, mut in_company) = (BTreeMap::new(), BTreeMap::new());
        if !runnable.is_empty() {
            console::progress(
                "Vetting",
                format_args!(
                    "{} that this change may have made flaky",
                    text::count(runnable.len(), "test")
                ),
            );
            let budget = Budget::new(Some(self.options.vet_time), None);
            in_company =
                repeat_in_company(built.runner(), &runnable, results, self.options.vet_time / 3)?;
            let lab = Lab::of(&self.context.workspace, self.selection, built)?;
            candidates
                .iter()
                .filter(|it| lab.direct.listed(&it.test).is_some())
                .enumerate()
                .try_for_each(|(done, it)| {
                    // One failure convicts a new test; an old one needs a rate to set against its record.
                    let until = if it.record.is_none() { Until::Failure } else { Until::Spent };
                    if !budget.is_over() {
                        let share =
                            Budget { runs: Some(it.runs()), ..budget.share(runnable.len() - done) };
                        alone.insert(
                            it.test.clone(),
                            provoke::repeat(&lab, &it.test, &Case::default(), share, until)?,
                        );
                    }
                    anyhow::Ok(())
                })?;
            interrupt::check()?;
            let runs: u64 =
                alone.values().chain(in_company.values()).map(|trial| trial.tally().runs()).sum();
            console::progress(
                "Vetted",
                format_args!(
                    "{} of {} in {}",
                    alone.len(),
                    runnable.len(),
                    text::count(runs, "run")
                ),
            );
        }

        for candidate in candidates {
            let trials = [&mut alone, &mut in_company].map(|trials| trials.remove(&candidate.test));
            let tallies =
                trials.each_ref().map(|trial| trial.as_ref().map(Trial::tally).unwrap_or_default());
            let Some(why) = candidate.blame(tallies) else { continue };
            let failure = trials
                .into_iter()
                .flatten()
                .find_map(|trial| trial.failure)
                .filter(|_| !candidate.flaked);
            if let Some(test) = results.tests.iter_mut().find(|test| test.id == candidate.test) {
                test.attempts.extend(failure.map(|failure| Attempt::fail(failure, None)));
            }
            facts.brought.insert(candidate.test, why);
        }
        Ok(())
    }
}

/// Has the runner repeat the binaries that hold `tests`, as the main pass ran them.
fn repeat_in_company(
    runner: &dyn Runner,
    tests: &[TestId],
    results: &Results,
    time: Duration,
) -> Result<BTreeMap<TestId, Trial>> {
    let mut trials: BTreeMap<_, _> =
        tests.iter().map(|test| (test.clone(), Trial::new(test.clone()))).collect();
    let suites: std::collections::BTreeSet<_> = tests.iter().map(|test| &test.suite).collect();
    let share = time / suites.len() as u32;
    for suite in suites {
        let company: Vec<_> = results
            .tests
            .iter()
            .filter(|test| test.id.suite == *suite && test.has(Outcome::Pass))
            .collect();
        let ids: Vec<_> = company.iter().map(|test| test.id.clone()).collect();
        // A guess at the first round's time, which must fit too.
        let mut round: Duration =
            company.iter().filter_map(|test| test.attempts.last()?.duration).sum::<Duration>() / 2;
        let started = Instant::now();
        for made in 1..=RUNS_IN_COMPANY {
            if ids.len() == 1 || started.elapsed() + round > share {
                break;
            }
            for result in runner.together(&ids)?.iter().filter(|result| result.ran()) {
                trials.entry(result.id.clone()).and_modify(|trial| trial.add(result.failure()));
            }
            round = started.elapsed() / made;
        }
    }
    Ok(trials)
}
