//! Gathering what the judge must know of result files, for `gate` and `history import` alike.

use foldhash::HashMap;

use crate::commands::Context;
use crate::commands::checks::BaseFinder;
use crate::judge::{self, Facts, Judge, MissingSuites, Sources, Trust};
use crate::model::{ResultFile, Results, RunInfo, TestId, TestResult, text};
use crate::workspace::{Locator, Snapshot, files};

/// One run's circumstances.
pub struct Gathering<'a> {
    pub context: &'a Context,
    pub judge: Judge<'a>,
    pub info: &'a RunInfo,
    /// The files that were tested, as far as we have them. With `None`, no suite is missed.
    pub tested: Option<&'a Snapshot>,
    /// They are those of the commit that the results are of, so its change can be told.
    pub knows_change: bool,
    pub exit_code: Option<i32>,
    pub trusts_history: bool,
}

impl Gathering<'_> {
    /// The one run that `files` make up, with the tests that history shows it to lack.
    pub fn add_up(&self, files: Vec<ResultFile>) -> (Results, Facts) {
        let stopped = files.iter().find_map(|file| self.stop_of_cargo(file));
        let combined = judge::combine(files, self.exit_code);
        let mut results = combined.results;
        if results.incomplete.is_some() {
            results.unrun.extend(self.judge.lost_to_crash(&results));
        } else if self.exit_code != Some(0) {
            self.add_missing_suites(&mut results);
        }
        let mut facts = Facts {
            stopped,
            confirmed: combined.failed_again,
            passed_elsewhere: combined.passed_elsewhere,
            trust: self.trusts_history.then(|| self.trust(&results)),
            ..Facts::default()
        };
        if combined.may_have_stopped && results.incomplete.is_none() {
            facts.cancelled = self.judge.lost_to_fail_fast(&results);
        }
        (results, facts)
    }

    /// `cargo test` says that it stopped at a failed binary, and not whether more were to come.
    fn stop_of_cargo(&self, file: &ResultFile) -> Option<String> {
        if !file.results.stopped_at_binary || file.is_retry {
            return None;
        }
        let rest = match &self.context.workspace.cargo {
            Some(cargo) => format!("{} never ran", cargo.unreached(&file.results)?),
            None => "others may never have run".to_owned(),
        };
        Some(format!("cargo stopped at the first failed binary, so {rest}; give it --no-fail-fast"))
    }

    fn add_missing_suites(&self, results: &mut Results) {
        let Some((tested, missing)) = self.tested.zip(self.judge.missing_suites(results)) else {
            return;
        };
        let MissingSuites { earlier, mut suites } = missing;
        let workspace = &self.context.workspace;
        let then = workspace.repo.as_ref().zip(earlier.code.commit.as_ref());
        let then = then.and_then(|(repo, commit)| repo.tree_of(commit).ok());
        let sources = Sources {
            paths: tested.paths().collect(),
            changed: then.map(|then| Vec::from_iter(tested.differing_from(then))),
            was_dirty: earlier.code.dirty,
            read: &|path| self.read(path),
        };
        let is_deleted = sources.deletions(results.tests.iter().map(|test| &test.id));
        suites.retain(|tests| match &workspace.cargo {
            Some(cargo) if cargo.member(tests[0].package()).is_some() => {
                tests[0].is_doctest() || cargo.target_of(&tests[0].suite).is_some()
            }
            _ => !is_deleted(tests[0]),
        });
        drop(is_deleted);
        if suites.is_empty() {
            return;
        }
        let advice = match self.exit_code {
            None => {
                "if the runner was meant to leave that out, give its exit code with --exit-code"
            }
            Some(_) => "the runner may have stopped at a failure, so have it go on after one",
        };
        let lacks = text::count(suites.len(), "whole suite");
        results.incomplete = Some(format!("it lacks {lacks} of an earlier run; {advice}"));
        results.unrun.extend(suites.into_iter().flatten().cloned());
    }

    fn read(&self, path: &str) -> String {
        let text = files::read_text(&self.context.workspace.top().join(path));
        text.ok().flatten().unwrap_or_default()
    }

    fn trust(&self, results: &Results) -> Trust {
        let mut trust = Trust::default();
        let repo = self.context.workspace.repo.as_ref().filter(|_| self.knows_change);
        let Some((repo, tested)) = repo.zip(self.tested) else { return trust };
        let Some(head) = tested.commit.as_deref() else { return trust };
        let finder = BaseFinder::new(self.context, None, Some(tested));
        let locator = Locator::of(&self.context.workspace);
        let mut changes = HashMap::default();
        let hopeful =
            |test: &&TestResult| test.only_failed() && self.judge.speaks_for(&test.id, self.info);
        for test in results.tests.iter().filter(hopeful) {
            let sound_at = self.judge.last_passing_commit(&test.id);
            let change = changes.entry(sound_at).or_insert_with_key(|sound_at| {
                let base = finder.find(sound_at.as_deref())?;
                anyhow::Ok(tested.differing_from(base.repo.tree_of(&base.commit)?))
            });
            let edit = match change {
                Ok(changed) => self
                    .file_among(test, changed.iter(), &locator)
                    .map(|file| format!("the change edits {file}")),
                // The first commit is no change to anything.
                Err(_) if repo.parents(head).is_empty() => None,
                Err(why) => Some(format!("we cannot tell which files the change edits ({why:#})")),
            };
            trust.edited.extend(edit.map(|edit| (test.id.clone(), edit)));
        }
        trust
    }

    /// The one of `changed` that defines `test`, or in which it fails.
    fn file_among<'c>(
        &self,
        test: &TestResult,
        mut changed: impl Iterator<Item = &'c String> + Clone,
        locator: &Locator,
    ) -> Option<&'c String> {
        let defined = locator.definition(&test.id);
        // Go's results name no file, so there the test's function is looked for.
        let call = defined.is_none().then(|| call_of(&test.id));
        let places = test.failures().filter_map(|failure| failure.location.as_ref());
        let places = places.chain(test.location.as_deref());
        let places = places.filter_map(|place| locator.locate(place, &test.id)).chain(defined);
        let own: Vec<_> = places.map(|place| place.file).collect();
        let is_suite = |file: &str| test.id.suite.split(' ').any(|word| word == file);
        let named = changed.clone().find(|file| own.contains(file) || is_suite(file));
        named.or_else(|| {
            let call = call?;
            changed.find(|file| self.read(file).contains(&call))
        })
    }
}

/// ` TestCart(` for `TestCart/empty`.
fn call_of(test: &TestId) -> String {
    format!(" {}(", test.function().split(['/', '[', '(']).next().unwrap_or_default())
}
