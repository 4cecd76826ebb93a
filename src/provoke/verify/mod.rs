//! Whether a fix holds: a series of checks, which ends at the first failure.

mod margin;

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::judge::verify::{
    company_runs, plain_runs, saved_runs, shows_failure, shows_failure_at_base,
};
use crate::model::finding::Reproduction;
use crate::model::trial::Trial;
use crate::model::verification::{Check, Margin, Stage, Verification};
use crate::model::{PastFailure, Tally, TestId, text};
use crate::provoke::budget::Budget;
use crate::provoke::case::{Case, Point};
use crate::provoke::executor::saved::{self, Fit};
use crate::provoke::executor::{Checkout, Executor};
use crate::provoke::repeat::{Until, replay};
use crate::provoke::search::{Options, PLENTY_OF_RUNS, Search};
use crate::provoke::subject::{Purpose, Subject};

/// Plain runs beyond the needed ones go on up to this many in all, while they are cheap.
const AMPLE_PLAIN: u64 = 3_000;
const EXTRA_TIME: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
/// The runs and the time that a search needs, and those after which it has done plenty.
const SEARCH_RUNS: [u64; 2] = [120, PLENTY_OF_RUNS];
const SEARCH_TIME: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

/// What is known of how the test used to fail.
pub struct Past<'a> {
    /// The newest first.
    pub saved: Vec<Reproduction>,
    /// Its ordinary runs, if any of them failed.
    pub natural: Option<Tally>,
    /// How they failed, if history holds it to be flaky.
    pub failures: Vec<PastFailure>,
    /// It has failed on the code that is built now.
    pub unchanged: bool,
    /// The commits that may lack the fix, and what builds one.
    pub bases: Vec<String>,
    pub open: &'a dyn Fn(&str) -> Result<Checkout>,
    /// The flags that choose what is built now.
    pub flags: Vec<String>,
}

pub fn verify(
    executor: &dyn Executor,
    test: &TestId,
    past: &Past,
    budget: Budget,
) -> Result<Verification> {
    let (subject, first) = Subject::study(executor, test, Purpose::Provoking, budget)?;
    let mut verifier = Verifier {
        subject,
        past,
        natural: past.natural,
        budget,
        survived: None,
        points: Vec::new(),
        company: None,
        found: Verification {
            shown: past.saved.iter().any(|saved| shows_failure(saved, !past.failures.is_empty())),
            unchanged: past.unchanged,
            ..Verification::default()
        },
    };
    if first.iter().any(|run| run.failed()) {
        let mut trial = Trial::new(test.clone());
        first.iter().for_each(|run| trial.add(run.failure.as_ref()));
        verifier.add(Stage::Plain, "alone".into(), 1, trial);
    }
    let stages = [
        Verifier::saved,
        Verifier::margin,
        Verifier::search,
        Verifier::base,
        Verifier::company,
        Verifier::plain,
    ];
    for stage in stages {
        if verifier.found.failing.is_none() {
            stage(&mut verifier)?;
            verifier.allow_for_builds();
        }
    }
    Ok(verifier.found)
}

struct Verifier<'a> {
    subject: Subject<'a>,
    past: &'a Past<'a>,
    /// How it fared in plain runs, if any of them failed.
    natural: Option<Tally>,
    budget: Budget,
    /// The longest pause of a saved case that no longer breaks the test.
    survived: Option<Duration>,
    /// Where those cases pause.
    points: Vec<Point>,
    /// The tests that it used to fail with.
    company: Option<Case>,
    found: Verification,
}

impl Verifier<'_> {
    fn add(&mut self, stage: Stage, how: String, needed: u64, trial: Trial) -> &mut Check {
        let mut tally = trial.tally();
        // The plain run that precedes a replay is no part of its tally, but a failure all the same.
        let control = trial.provoked.as_ref().map_or(0, |provoked| provoked.control.failures);
        tally.failures = tally.failures.max(control);
        if tally.failures > 0 {
            self.found.failing = Some(trial);
        }
        self.found.checks.push_mut(Check { stage, how, tally, needed, doubt: None })
    }

    fn allow_for_builds(&mut self) {
        self.budget = self.budget.after_builds(self.subject.executor.building_time());
    }

    fn no_runs(&self) -> Trial {
        Trial::new(self.subject.test.clone())
    }

    /// Up to `runs` runs, until one fails.
    fn run(&self, case: &Case, runs: u64, budget: Budget) -> Result<Trial> {
        if budget.is_over() {
            return Ok(self.no_runs());
        }
        let (executor, test) = (self.subject.executor, &self.subject.test);
        replay(
            executor,
            test,
            &case.to_string(),
            Budget { runs: Some(runs), ..budget },
            Until::Failure,
        )
    }

    fn saved(&mut self) -> Result<()> {
        for saved in &self.past.saved {
            if self.found.failing.is_none() {
                let same_build = self.past.flags.iter().all(|flag| saved.replay.contains(flag));
                self.try_case(saved, same_build)?;
            }
        }
        Ok(())
    }

    fn try_case(&mut self, saved: &Reproduction, same_build: bool) -> Result<()> {
        let fit = saved::fit(self.subject.executor, &self.subject.test, &saved.seed);
        self.allow_for_builds();
        let (how, doubt) = match fit {
            // What failed in plain runs is left to the last stage.
            Fit::Runs(case) if case == Case::default() => return Ok(()),
            Fit::Runs(case) => match self.subject.cannot_run(&case) {
                Some(why) => {
                    (case.describe(), Some(format!("the saved case cannot run here: {why}")))
                }
                None => return self.rerun(&case, saved.replayed),
            },
            Fit::Parted(case) => {
                // Those settings are no part of the test's package.
                self.found.unchanged = false;
                (format!("{}: your nextest settings now part them", case.describe()), None)
            }
            Fit::Forbidden(case) => (
                case.describe(),
                Some(
                    "the saved case needs a test that is ignored, skipped or outside --with".into(),
                ),
            ),
            Fit::LineGone => ("at a line that has changed".into(), None),
            Fit::NoLines(why) => {
                ("at a line".into(), Some(format!("the saved case cannot run here: {why}")))
            }
            Fit::Unreadable => (
                "with an unknown seed".into(),
                Some("a newer version saved the case; upgrade to run it".into()),
            ),
            Fit::Gone if same_build => ("with a test that is gone".into(), None),
            Fit::Gone => (
                "with a test that was not built".into(),
                Some("the saved case needs a test that these flags may leave out".into()),
            ),
        };
        self.add(Stage::Saved, how, 0, self.no_runs()).doubt = doubt;
        Ok(())
    }

    /// Where no saved case shows the failure, looks for one in the old code, and tries it here.
    fn base(&mut self) -> Result<()> {
        for (commit, tried) in self.past.bases.iter().zip(0..) {
            if self.found.shown || self.found.unchanged || self.budget.is_over() {
                break;
            }
            let started = Instant::now();
            let checkout = (self.past.open)(commit)?;
            self.budget = self.budget.later(started.elapsed());
            let share = self.budget.share(1 + self.past.bases.len() - tried);
            let mut building = Duration::ZERO;
            let (trial, but) = match checkout {
                Checkout::Built(executor, test) => {
                    let trial = self.search_at_base(&*executor, &test, share)?;
                    building = executor.building_time();
                    (trial, "")
                }
                Checkout::Absent => (self.no_runs(), ", which does not have the test"),
                Checkout::Unbuildable => (self.no_runs(), ", which does not build"),
            };
            self.budget = self.budget.later(building);
            self.found.shown = shows_failure_at_base(&trial, &self.past.failures);
            let but = match trial.failure.is_some() && !self.found.shown {
                true => ", but only once, every time, or not as in history",
                false => but,
            };
            let how = format!("at {}{but}", text::short_commit(commit));
            let tally = trial.tally();
            self.found.checks.push(Check {
                stage: Stage::Base,
                how,
                tally,
                needed: 0,
                doubt: None,
            });
            if let Some(found) = trial.reproduction().filter(|_| self.found.shown) {
                self.natural = self.natural.or(Some(found.control).filter(|it| it.failures > 0));
                self.try_case(found, true)?;
            }
        }
        Ok(())
    }

    fn search_at_base(
        &self,
        executor: &dyn Executor,
        test: &TestId,
        budget: Budget,
    ) -> Result<Trial> {
        // The old code has builds of its own.
        let budget = budget.besides_builds();
        let as_there = |seen: &PastFailure| PastFailure { test: test.clone(), ..seen.clone() };
        let natural = self.past.failures.iter().map(as_there).collect();
        let options = Options { natural, ..Options::default() };
        let mut search = Search::new(executor, test, &options, budget)?;
        search.try_order_first()?;
        for runs in (1..=AMPLE_PLAIN / SEARCH_RUNS[0]).map(|leg| leg * SEARCH_RUNS[0]) {
            search.budget.runs = Some(runs);
            search.finish()?;
            if shows_failure_at_base(&search.trial(), &self.past.failures) {
                break;
            }
        }
        Ok(search.trial())
    }

    fn rerun(&mut self, case: &Case, before: Tally) -> Result<()> {
        let needed = saved_runs(before);
        let trial = self.run(case, needed, self.budget)?;
        if trial.tally().passes > 0 && case.others().is_empty() && !case.pause().is_zero() {
            self.survived = self.survived.max(Some(case.pause()));
            self.points.extend(case.stalls.iter().map(|stall| stall.point));
        }
        self.company = self.company.take().or_else(|| saved::company_of(case));
        self.add(Stage::Saved, case.describe(), needed, trial);
        Ok(())
    }

    fn margin(&mut self) -> Result<()> {
        if let Some(sleep) = margin::sleep_for_process(&self.subject).map(text::duration) {
            let doubt = format!(
                "it sleeps for {sleep} at a stretch and starts another process, which may be only a wider margin"
            );
            self.add(Stage::Margin, "with its child process held up".into(), 0, self.no_runs())
                .doubt = Some(doubt);
        }
        let Subject { executor, test, .. } = &self.subject;
        if self.subject.may_race() && !self.budget.is_over() && executor.await_lines(test).is_ok() {
            self.allow_for_builds();
            if !self.subject.study_lines(self.budget)? {
                self.subject.reached.clear();
            }
        }
        let mut cases = margin::cases(&self.subject, &self.points);
        cases.extend(margin::at_lines(&self.subject));
        let Some(longest) = cases.iter().map(Case::pause).max() else { return Ok(()) };
        let (passed, hits) = margin::try_all(&self.subject, &cases, self.budget)?;
        let how = format!("with pauses that outlast its sleeps, up to {}", text::duration(longest));
        // Each is tried again with no copy of the test beside it.
        for hit in &hits {
            let trial = self.run(hit, 2, self.budget)?;
            if trial.failure.is_some() {
                self.found.margin = Some(Margin { pause: hit.pause(), survived: self.survived });
                self.add(Stage::Margin, how, 1, trial);
                return Ok(());
            }
        }
        let check = self.add(Stage::Margin, how, cases.len() as u64, self.no_runs());
        check.tally.passes = passed;
        if !hits.is_empty() {
            check.needed = 0;
            check.doubt =
                Some("it failed after a long pause, but not when that was tried again".into());
        }
        Ok(())
    }

    /// A fix moves the calls that a seed picks, so the saved case alone proves little.
    fn search(&mut self) -> Result<()> {
        let how = "with every kind of change".to_owned();
        if self.budget.is_over() {
            self.add(Stage::Search, how, SEARCH_RUNS[0], self.no_runs());
            return Ok(());
        }
        let (executor, test, started) = (self.subject.executor, &self.subject.test, Instant::now());
        let share = self.budget.share(2).within(LONGEST_SEARCH);
        let legs = [
            Budget { runs: Some(SEARCH_RUNS[1]), ..share },
            share.within(SEARCH_TIME[1]),
            Budget { runs: Some(SEARCH_RUNS[0]), ..self.budget },
        ];
        let mut search = Search::new(executor, test, &Options::default(), share)?;
        search.try_order_first()?;
        for leg in legs {
            if search.trial().failure.is_none() {
                search.budget = leg;
                search.finish()?;
            }
        }
        let trial = search.trial();
        self.found.lacking = trial.provoked.as_ref().and_then(|provoked| provoked.lacking());
        let case = trial.reproduction().and_then(|found| executor.case(test, &found.seed).ok());
        let pause = case.filter(|case| case.others().is_empty()).map(|case| case.pause());
        self.found.margin = pause
            .filter(|pause| self.survived.is_some_and(|survived| *pause > survived))
            .map(|pause| Margin { pause, survived: self.survived });

        let doubt = if trial.failure.is_some() {
            None
        } else if trial.may_be_real {
            let failures = text::count(trial.set_aside, "failure");
            Some(format!(
                "{failures} may have come from an overloaded machine or its own copies, or may be real"
            ))
        } else {
            // Some faults come at one moment of each second.
            (started.elapsed() < SEARCH_TIME[0]).then(|| "the search had less than a second".into())
        };
        self.add(Stage::Search, how, SEARCH_RUNS[0], trial).doubt = doubt;
        Ok(())
    }

    fn company(&mut self) -> Result<()> {
        let Some(case) = self.company.take() else { return Ok(()) };
        let needed = company_runs(self.natural);
        let trial = self.run(&case, needed, self.budget)?;
        self.add(Stage::Company, case.describe(), needed, trial);
        Ok(())
    }

    fn plain(&mut self) -> Result<()> {
        let replayed = |check: &Check| check.stage == Stage::Saved && check.tally.passes > 0;
        let needed = plain_runs(self.natural, self.found.checks.iter().any(replayed));
        let (plain, started) = (Case::default(), Instant::now());
        let mut trial = self.run(&plain, needed, self.budget)?;
        if trial.failure.is_none() {
            // The needed runs still let one unfixed test in twenty through.
            let time = (2 * started.elapsed()).clamp(EXTRA_TIME[0], EXTRA_TIME[1]);
            let runs = needed.saturating_mul(3).max(AMPLE_PLAIN) - needed;
            let mut more = self.run(&plain, runs, self.budget.within(time))?;
            more.outcomes.splice(..0, trial.outcomes);
            trial = more;
        }
        self.add(Stage::Plain, "alone".into(), needed, trial);
        Ok(())
    }
}
