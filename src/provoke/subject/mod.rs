//! The test under study: how it behaves undisturbed, and running many cases of it at once.

mod sharing;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::model::{Failure, Outcome, TestId};
use crate::process::joined;
use crate::provoke::budget::Budget;
use crate::provoke::case::{ALLOWANCE, Case, Company, TEST_THREAD};
use crate::provoke::executor::{Conditions, Execution, Executor, Reach, Thread, Trace};
use crate::provoke::shared_file::Call;
use crate::runner::direct::cores;

/// After how long a test that was never seen to end counts as hung, unless the user says.
const FIRST_LIMIT: Duration = Duration::from_secs(120);
/// How long a run of unknown length gets to finish with its files once it is called off.
const FIRST_GRACE: Duration = Duration::from_secs(12);
/// A run that takes this much longer than it should is starved, or hangs.
const OVERDUE: Duration = Duration::from_millis(800);
const LINE_STUDIES: usize = 4;
const MOST_LANES: usize = 64;

/// What systems say to the second comer.
const CLASH_MARKS: [&str; 7] = [
    "AddrInUse",
    "already in use",
    "AlreadyExists",
    "File exists",
    "DirectoryNotEmpty",
    "is locked",
    "ResourceBusy",
];

pub fn hints_at_clash(failure: &Failure) -> bool {
    CLASH_MARKS.iter().any(|mark| failure.message.contains(mark))
}

/// Threads take other paths from run to run. This adds the places of one more run to those `known`.
fn add_reached(known: &mut Vec<Reach>, latest: Vec<Reach>, is_first: bool) {
    let mut new: indexmap::IndexMap<_, _> =
        latest.into_iter().map(|it| (it.place.clone(), it)).collect();
    for reach in &mut *known {
        reach.varies |= new.get(&reach.place).is_none_or(|now| now.calls != reach.calls);
    }
    let old: foldhash::HashSet<_> = known.iter().map(|it| &it.place).collect();
    new.retain(|place, _| !old.contains(place));
    known.extend(new.into_values().map(|reach| Reach { varies: !is_first, ..reach }));
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// All its runs are plain, exactly as the user's runner would make them.
    Counting,
    Provoking,
}

pub struct Subject<'a> {
    pub executor: &'a dyn Executor,
    pub test: TestId,
    /// Of a plain run; `None` where the library does not work.
    pub trace: Option<Trace>,
    /// The longest of its first plain runs.
    pub duration: Duration,
    /// How its copies were seen to get in each other's way.
    pub serial: Option<String>,
    /// Why we cannot tell whether they would. They do not overlap then either.
    unseen: Option<&'static str>,
    /// Whether runs keep the stacks of their first pause.
    pub locate: bool,
    /// Where it can pause in the instrumented build, once that has been watched.
    pub reached: Vec<Reach>,
    /// The other tests that were seen to change the environment or working folder of their process.
    pub changers: BTreeSet<TestId>,
    /// How long a plain run of that build takes.
    instrumented: Duration,
}

impl<'a> Subject<'a> {
    /// Watches one plain run, and more if they are needed to tell fixed paths and ports from
    /// fresh ones. The first may overrun the budget: without it nothing could be said.
    pub fn study(
        executor: &'a dyn Executor,
        test: &TestId,
        purpose: Purpose,
        budget: Budget,
    ) -> Result<(Self, Vec<Execution>)> {
        let last_chance =
            if purpose == Purpose::Provoking { budget.overtime() } else { Budget::default() };
        Self::study_within(executor, test, purpose, budget, last_chance)
    }

    /// The same, but the runs are called off when `last_chance` is over.
    pub fn study_within(
        executor: &'a dyn Executor,
        test: &TestId,
        purpose: Purpose,
        budget: Budget,
        last_chance: Budget,
    ) -> Result<(Self, Vec<Execution>)> {
        let mut subject = Self {
            executor,
            test: test.clone(),
            trace: None,
            duration: Duration::ZERO,
            serial: None,
            unseen: None,
            locate: false,
            reached: Vec::new(),
            changers: BTreeSet::new(),
            instrumented: Duration::ZERO,
        };
        let called_off = || last_chance.is_late();
        let watch = |traced| {
            let conditions = Conditions {
                traced,
                limit: subject.limit(FIRST_LIMIT),
                grace: FIRST_GRACE,
                ..subject.conditions(&Case::default(), 0, &called_off)
            };
            executor.run(test, &Case::default(), conditions)
        };
        let mut first = watch(true)?;
        // A sanitizer refuses to start behind a preloaded library.
        let refused = |failure: &Failure| !failure.output.contains("running 1 test");
        if first.trace.is_none()
            && executor.lacks_library().is_none()
            && first.failure.as_ref().is_some_and(refused)
        {
            first = watch(false)?;
        }
        let mut runs = vec![first];
        while sharing::needs_another(&runs) && !budget.is_over() && budget.runs_left(runs.len()) > 0
        {
            runs.push(watch(true)?);
        }
        let fixed = sharing::fixed_resource(&runs, purpose == Purpose::Counting);
        subject.serial = fixed.map(|resource| format!("every run uses {resource}"));
        subject.unseen = sharing::unseen(&runs);
        subject.duration = runs.iter().map(|run| run.duration).max().unwrap_or_default();
        // A run that passed went all the way.
        let fullest = runs.iter().max_by_key(|run| run.outcome == Outcome::Pass);
        subject.trace = fullest.and_then(|run| run.trace.clone());
        if let Some(trace) = &subject.trace {
            executor.footprints().keep(test, trace.clone(), subject.duration);
        }
        runs.retain(|run| run.outcome != Outcome::Skip);
        Ok((subject, runs))
    }

    /// Watches plain runs of the instrumented build, and tells whether any passed. They count for
    /// nothing else: a test may fail there for reasons of ours, such as the folder that it is in.
    pub fn study_lines(&mut self, budget: Budget) -> Result<bool> {
        let (case, called_off) = (Case::at_lines(Vec::new()), || budget.is_late());
        let (mut passes, mut spent) = (0, Duration::ZERO);
        for study in 0..LINE_STUDIES {
            let conditions = Conditions { locate: true, ..self.conditions(&case, 0, &called_off) };
            let run = self.executor.run(&self.test, &case, conditions)?;
            (passes, spent) =
                (passes + u32::from(run.outcome == Outcome::Pass), spent + run.duration);
            self.instrumented = self.instrumented.max(run.duration);
            add_reached(&mut self.reached, run.reached, study == 0);
            if budget.is_over()
                || (passes > 0 && spent > ALLOWANCE * if study == 0 { 2 } else { 1 })
            {
                break;
            }
        }
        Ok(passes > 0)
    }

    /// Whether a pause at a line of its own could let another of its threads get ahead.
    pub fn may_race(&self) -> bool {
        self.trace.is_none() || self.threads().len() > 1
    }

    /// How long a run of the build that `case` uses takes with no lever.
    pub fn usual(&self, case: &Case) -> Duration {
        if case.lines.is_some() { self.instrumented.max(self.duration) } else { self.duration }
    }

    /// Why the preloaded library does not work for it, if so.
    pub fn lacks_library(&self) -> Option<&str> {
        let unloaded = "its binary does not load libraries: it is linked statically, sanitized, or built for another machine";
        self.executor.lacks_library().or(self.trace.is_none().then_some(unloaded))
    }

    /// The same, if `case` cannot do without it.
    pub fn cannot_run(&self, case: &Case) -> Option<&str> {
        let untraced = case.lever().is_some_and(|it| self.executor.untraced_levers().contains(&it));
        self.lacks_library().filter(|_| case.needs_library() && !untraced)
    }

    /// Its threads, less the main one where that only runs the harness.
    pub fn threads(&self) -> Vec<&Thread> {
        let all = self.trace.iter().flat_map(|trace| &trace.threads);
        let runs_test = |thread: &Thread| {
            thread.id == TEST_THREAD
                && !thread.name.is_empty()
                && self.test.name.starts_with(&thread.name)
        };
        let harness = all.clone().any(runs_test);
        all.filter(|thread| thread.id != 0 || !harness).collect()
    }

    /// Why its copies run one at a time, if they do.
    pub fn why_serial(&self) -> Option<String> {
        self.serial.clone().or(self.unseen.map(str::to_owned))
    }

    /// Whether its copies could get in each other's way, for all that we saw.
    pub fn could_clash(&self) -> bool {
        self.trace.as_ref().is_none_or(|trace| trace.claims() || trace.starts_processes)
    }

    /// Whether it was seen to do nothing but compute.
    pub fn is_self_contained(&self) -> bool {
        let outside = [Call::Spawn, Call::Sleep, Call::Wait, Call::Net, Call::File];
        let computes =
            |thread: &&Thread| outside.iter().all(|call| thread.calls[*call as usize] == 0);
        !self.could_clash() && self.threads().iter().all(computes)
    }

    /// How many runs like this one to make at a time: enough to fill the cores, however much of
    /// its time each run spends asleep.
    pub fn lanes(&self, case: &Case) -> usize {
        // With one seed or one time of day, copies would pick the same "unique" names.
        let same_names = self.could_clash() && (case.random.is_some() || case.clock.is_some());
        let apart = self.serial.is_some() || self.unseen.is_some();
        let alone = apart || case.company.is_some() || case.load || same_names;
        let Some(trace) = self.trace.as_ref().filter(|_| !alone) else { return 1 };
        let cpu = trace.cpu.max(Duration::from_millis(1));
        // A run on a busy machine takes long too, so only what it slept counts as idle.
        let length = self.duration.min(cpu + trace.slept) + case.pause();
        let lanes = (cores() as f64 * length.div_duration_f64(cpu).min(16.0)) as usize + 1;
        let allowed = self.executor.most_copies(&self.test);
        lanes.min(MOST_LANES.max(cores())).min(allowed).max(1)
    }

    /// Whether a run of `case` should long have ended after `time`. Nobody knows how long other
    /// tests take.
    pub fn is_overdue(&self, case: &Case, time: Duration) -> bool {
        let due = self.usual(case).saturating_mul(2) + ALLOWANCE.max(case.pause());
        case.company.is_none() && time > due + OVERDUE
    }

    fn limit(&self, otherwise: Duration) -> Duration {
        self.executor.timeout(&self.test).unwrap_or(otherwise)
    }

    fn conditions<'c>(
        &self,
        case: &Case,
        slot: usize,
        called_off: &'c (dyn Fn() -> bool + Sync),
    ) -> Conditions<'c> {
        // The instrumented build is slower, and a replay has not timed it.
        let is_untimed = case.lines.is_some() && self.instrumented.is_zero();
        let usual = self.usual(case).saturating_mul(if is_untimed { 100 } else { 20 });
        let deadline = self.threads().iter().filter_map(|thread| thread.shortest_deadline).max();
        let (limit, patience) = match (&case.company, case.lever()) {
            // Nobody knows how long the others take; the search calls such a run off.
            (Some(Company::Shared { .. }), _) => (FIRST_LIMIT.max(usual), Duration::from_secs(1)),
            (_, None) => (self.limit(Duration::from_secs(30).max(usual)), Duration::from_secs(5)),
            (_, Some(_)) => {
                let own = Duration::from_secs(5) + usual + deadline.unwrap_or_default();
                (
                    self.limit(own).saturating_add(ALLOWANCE + case.pause()),
                    Duration::from_millis(400),
                )
            }
        };
        let traced = self.trace.is_some() && case.lever().is_some();
        let leaves_files = traced || self.could_clash();
        Conditions {
            slot,
            traced,
            locate: self.locate,
            limit,
            patience: patience + self.duration.saturating_mul(2),
            called_off,
            grace: if leaves_files {
                Duration::from_secs(2) + self.duration.saturating_mul(2)
            } else {
                Duration::ZERO
            },
        }
    }

    /// Runs `cases`, up to `lanes` at a time, until `each` has seen enough or the budget is over.
    pub fn run_all(
        &self,
        cases: impl Iterator<Item = Case> + Send,
        lanes: usize,
        budget: Budget,
        each: impl FnMut(Execution) -> ControlFlow<()> + Send,
    ) -> Result<()> {
        let lanes = lanes.min(cases.size_hint().1.unwrap_or(lanes));
        let (cases, each, enough) = (Mutex::new(cases), Mutex::new(each), AtomicBool::new(false));
        let lane = |slot| {
            while !enough.load(Relaxed) && !budget.is_over() {
                let Some(case) = cases.lock().unwrap_or_else(PoisonError::into_inner).next() else {
                    break;
                };
                // A run that seems to hang when the time is up goes on until we know.
                let outlasts = budget.time_left().is_some_and(|time| self.is_overdue(&case, time));
                let called_off = || enough.load(Relaxed) || (budget.is_late() && !outlasts);
                let run =
                    self.executor.run(&self.test, &case, self.conditions(&case, slot, &called_off));
                let run = run.inspect_err(|_| enough.store(true, Relaxed))?;
                if each.lock().unwrap_or_else(PoisonError::into_inner)(run).is_break() {
                    enough.store(true, Relaxed);
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..lanes).map(|slot| scope.spawn(move || lane(slot))).collect();
            let first = lane(0);
            others.into_iter().map(|other| joined(other.join())).fold(first, Result::and)
        })
    }

    /// Runs another test once, to see what it touches. It is called off when the budget is over.
    pub fn survey(&self, other: &TestId, budget: Budget) -> Result<()> {
        let (plain, called_off) = (Case::default(), || budget.is_late());
        let conditions = Conditions {
            traced: true,
            limit: FIRST_LIMIT,
            grace: FIRST_GRACE,
            ..self.conditions(&plain, 0, &called_off)
        };
        let run = self.executor.run(other, &plain, conditions)?;
        self.executor.footprints().keep(other, run.trace.unwrap_or_default(), run.duration);
        Ok(())
    }
}
