//! The search for the commit that made a test flaky.

mod method;
mod odds;

use std::collections::BTreeMap;

use anyhow::Result;

use crate::judge::stats;
use crate::model::bisection::{Bisection, Blame, Commit, Seen};
use crate::model::finding::Reproduction;
use crate::model::trial::Trial;
use crate::model::{Failure, Tally, TestId};
use crate::process::interrupt;
use crate::provoke::budget::Budget;
use crate::provoke::case::Case;
use crate::provoke::executor::{Checkout, Executor};
use crate::provoke::repeat::{Until, repeat};
use method::Method;
use odds::{Graph, Known};

/// `range` leads from the good commit to the bad one, at which `executor` was built. `open` builds
/// another commit in its place, and `tell` is told of each result as it comes.
pub fn bisect(
    range: &[Commit],
    (executor, test): (Box<dyn Executor>, TestId),
    saved: &[Reproduction],
    budget: Budget,
    open: &dyn Fn(&Commit) -> Result<Checkout>,
    tell: &dyn Fn(&Commit, Seen),
) -> Result<Bisection> {
    let bad = range.len() - 1;
    let mut trial = Trial::new(test.clone());
    let method = Method::choose(&*executor, &mut trial, saved, budget)?;
    let mut walk = Walk {
        range,
        budget,
        open,
        tell,
        current: (bad, Checkout::Built(executor, test)),
        visits: BTreeMap::new(),
        failure: trial.failure.clone(),
    };
    walk.record(bad, Seen::Ran(trial.tally()))?;
    let Some(mut method) = method else {
        let blame =
            if budget.is_late() { Blame::OutOfTime(range.into()) } else { Blame::BadPasses };
        return Ok(walk.end(blame, String::new()));
    };
    let mut blame = walk.narrow(&mut method)?;
    // The weakness that a lever finds can be older than the change that made it matter.
    if blame == Blame::GoodFails
        && matches!(method, Method::Provoked { .. })
        && let Some(plain) = walk.start_over()?
    {
        method = plain;
        blame = walk.narrow(&mut method)?;
    }
    let mut rise = None;
    if blame == Blame::GoodFails
        && matches!(method, Method::Plain { .. })
        && let Some([good, bad]) = walk.measure_ends()?
        && let Some(by_rise) = Method::by_rise(good, bad)
    {
        (method, rise) = (by_rise, Some([good, bad]));
        walk.visits.clear();
        walk.record(range.len() - 1, Seen::Ran(bad))?;
        blame = walk.narrow(&mut method)?;
    }
    Ok(Bisection { rise, ..walk.end(blame, method.describe()) })
}

struct Walk<'a> {
    range: &'a [Commit],
    budget: Budget,
    open: &'a dyn Fn(&Commit) -> Result<Checkout>,
    tell: &'a dyn Fn(&Commit, Seen),
    current: (usize, Checkout),
    /// By place in the range: all that was seen there, and in how many visits.
    visits: BTreeMap<usize, (Seen, i32)>,
    failure: Option<Failure>,
}

impl Walk<'_> {
    fn go_to(&mut self, commit: usize) -> Result<()> {
        if self.current.0 != commit {
            self.current = (commit, (self.open)(&self.range[commit])?);
        }
        Ok(())
    }

    fn record(&mut self, commit: usize, mut seen: Seen) -> Result<()> {
        interrupt::check()?;
        (self.tell)(&self.range[commit], seen);
        let (before, visits) = self.visits.get(&commit).copied().unwrap_or((seen, 0));
        if let (Seen::Ran(now) | Seen::Seldom(now), Seen::Ran(before) | Seen::Seldom(before), 1..) =
            (seen, before, visits)
        {
            // Only the latest visit can convict it, since an earlier one would have been the last.
            seen = match seen {
                Seen::Ran(Tally { failures: 1.., .. }) => Seen::Ran(now + before),
                _ if (now + before).failures > 0 => Seen::Seldom(now + before),
                _ => Seen::Ran(now + before),
            };
        }
        self.visits.insert(commit, (seen, visits + 1));
        Ok(())
    }

    fn visit(&mut self, commit: usize, method: &mut Method) -> Result<()> {
        self.go_to(commit)?;
        let seen = match &self.current.1 {
            Checkout::Absent => Seen::Absent,
            Checkout::Unbuildable => Seen::Unbuildable,
            Checkout::Built(executor, test) => {
                let trial = method.apply(&**executor, test, self.budget)?;
                match &trial.failure {
                    // Passes that the deadline cut short are fewer than the method counts on.
                    None if self.budget.is_over() => return Ok(interrupt::check()?),
                    None => Seen::Ran(trial.tally()),
                    Some(failure) if self.is_other_break(&**executor, test, failure)? => {
                        Seen::Broken
                    }
                    Some(_) => {
                        method.learn(&trial);
                        method.seen(trial.tally())
                    }
                }
            }
        };
        self.record(commit, seen)
    }

    fn is_other_break(
        &self,
        executor: &dyn Executor,
        test: &TestId,
        failure: &Failure,
    ) -> Result<bool> {
        if self.failure.as_ref().is_some_and(|sought| sought.signature() == failure.signature()) {
            return Ok(false);
        }
        // Where the bad commit never passes either, only the wording may have changed.
        let bad = self.visits.last_key_value().map(|(_, (seen, _))| *seen);
        if matches!(bad, Some(Seen::Ran(Tally { passes: 0, .. }))) {
            return Ok(false);
        }
        let budget = Budget { runs: Some(stats::runs_to_show_broken()), ..self.budget };
        Ok(repeat(executor, test, &Case::default(), budget, Until::Flaky)?.tally().passes == 0)
    }

    fn known(&self, method: &Method) -> Vec<Known> {
        let known = |commit| match self.visits.get(&commit) {
            None => Known::Passed(1.0),
            Some((Seen::Ran(Tally { failures: 1.., .. }), _)) => Known::Fails,
            Some((Seen::Ran(tally) | Seen::Seldom(tally), visits)) => {
                Known::Passed(method.miss(*tally, *visits))
            }
            Some((Seen::Absent, _)) => Known::Passed(0.0),
            Some((Seen::Unbuildable | Seen::Broken, _)) => Known::Untestable,
        };
        (0..self.range.len()).map(known).collect()
    }

    fn narrow(&mut self, method: &mut Method) -> Result<Blame> {
        let graph = Graph::new(self.range);
        // The good commit is only said to be good, so it comes first.
        let mut next = Some(0);
        while let Some(commit) = next.filter(|_| !self.budget.is_late()) {
            self.visit(commit, method)?;
            next = graph.next(&self.known(method));
        }
        let known = self.known(method);
        let suspects = graph.suspects(&known);
        let commits = suspects.iter().map(|(at, _)| self.range[*at].clone()).collect();
        let lacks_test = |at| matches!(self.visits.get(at), Some((Seen::Absent, _)));
        Ok(match suspects[..] {
            _ if known[0] == Known::Fails => Blame::GoodFails,
            _ if next.is_some() => Blame::OutOfTime(commits),
            // It fails on two branches that have only the good commit in common.
            [(0, _)] => Blame::GoodFails,
            [(at, confidence)] => Blame::Commit {
                commit: self.range[at].clone(),
                confidence,
                adds_test: graph.parents(at).iter().all(lacks_test),
            },
            _ => Blame::Skipped(commits),
        })
    }

    /// Forgets what provocation showed, if plain runs fail at the bad commit.
    fn start_over(&mut self) -> Result<Option<Method>> {
        let bad = self.range.len() - 1;
        self.go_to(bad)?;
        let Checkout::Built(executor, test) = &self.current.1 else { return Ok(None) };
        let mut trial = Trial::new(test.clone());
        let method = Method::plain(&**executor, &mut trial, self.budget)?;
        interrupt::check()?;
        if method.is_some() {
            self.visits.clear();
            self.record(bad, Seen::Ran(trial.tally()))?;
            self.failure = trial.failure;
        }
        Ok(method)
    }

    /// Plain runs at the good commit and at the bad one.
    fn measure_ends(&mut self) -> Result<Option<[Tally; 2]>> {
        let mut ends = [Tally::default(); 2];
        for (end, commit) in ends.iter_mut().zip([0, self.range.len() - 1]) {
            self.go_to(commit)?;
            let Checkout::Built(executor, test) = &self.current.1 else { return Ok(None) };
            *end = Method::measure(&**executor, test, self.budget)?;
        }
        interrupt::check()?;
        Ok(Some(ends))
    }

    fn end(self, blame: Blame, how: String) -> Bisection {
        let tried = self.visits.iter().map(|(at, (seen, _))| (self.range[*at].clone(), *seen));
        Bisection { blame, tried: tried.collect(), how, rise: None, failure: self.failure }
    }
}
