//! What a search has seen, and what that proves.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::judge::stress::{Circumstances, Comparison, Interference, PASSES_TO_CLEAR, is_among};
use crate::model::finding::Lever;
use crate::model::trial::{Provoked, Trial};
use crate::model::{Failure, FailureKind, Outcome, PastFailure, Tally};
use crate::provoke::case::Case;
use crate::provoke::executor::{Execution, Resource};
use crate::provoke::subject::{Subject, hints_at_clash};

/// A case that may fail more than its contrast does.
#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub case: Case,
    /// Mostly a plain run. For a test that fails by itself it is the case that makes it pass.
    pub contrast: Case,
    /// How often the search has come back to it.
    pub visits: u32,
}

impl Hypothesis {
    /// The one of the two that has the lever.
    pub fn provocation(&self) -> &Case {
        if self.case.lever().is_some() { &self.case } else { &self.contrast }
    }
}

/// The runs of one case since it was first suspected. The run that raised the suspicion is left
/// out: it was picked for its outcome.
#[derive(Default)]
struct Followed {
    tally: Tally,
    failed_alone: bool,
    failure: Option<Failure>,
}

struct Entry {
    lever: Option<Lever>,
    outcome: Outcome,
    failed: Option<Box<Failed>>,
}

struct Failed {
    case: Case,
    failure: Failure,
    interference: Option<Interference>,
    /// How often the case has passed since, with no other run beside it.
    lone_passes: u64,
}

impl Failed {
    /// Interference that could not be ruled out leaves the failure standing.
    fn is_set_aside(&self) -> bool {
        self.interference == Some(Interference::ShiftedClock)
            || (self.interference.is_some() && self.lone_passes >= PASSES_TO_CLEAR)
    }
}

#[derive(Default)]
pub struct Evidence {
    /// How the test has flaked in ordinary runs.
    natural: Vec<PastFailure>,
    log: Vec<Entry>,
    total: Tally,
    followed: HashMap<Case, Followed>,
    pub hypotheses: Vec<Hypothesis>,
    /// The places in `log` of the runs that failed.
    failures: Vec<usize>,
    counterexample: bool,
    longest_pause: Duration,
    first_failure: Option<Duration>,
    /// What runs under a shifted clock have written to.
    clock_paths: HashSet<Resource>,
}

impl Evidence {
    pub fn seeking(natural: Vec<PastFailure>) -> Self {
        Self { natural, ..Self::default() }
    }

    pub fn runs(&self) -> usize {
        self.log.len()
    }

    /// Of all runs, also those that we may have made fail.
    pub fn total(&self) -> Tally {
        self.total
    }

    pub fn has_firm_failure(&self) -> bool {
        self.failed().any(|failed| failed.interference.is_none())
    }

    fn failed(&self) -> impl Iterator<Item = &Failed> + Clone {
        self.failures.iter().filter_map(|at| self.log[*at].failed.as_deref())
    }

    fn failed_mut(&mut self, mut change: impl FnMut(&mut Failed)) {
        for at in &self.failures {
            self.log[*at].failed.as_deref_mut().map(&mut change);
        }
    }

    /// The first failure that we cannot have caused, or else the first for which that is still open.
    fn test_status(&self) -> Option<&Failed> {
        let test_status = self.failed().filter(|failed| !failed.is_set_aside());
        test_status.min_by_key(|failed| failed.interference.is_some())
    }

    /// A case whose failure we may have caused, and which has to be run again alone.
    pub fn open_interference(&self) -> Option<Case> {
        self.test_status()
            .filter(|failed| failed.interference.is_some())
            .map(|failed| failed.case.clone())
    }

    pub fn interferences(&self, interference: Interference) -> usize {
        self.failed().filter(|failed| failed.interference == Some(interference)).count()
    }

    /// Puts every failure under a shifted clock down to the shift.
    pub fn distrust_clock(&mut self) {
        self.failed_mut(|failed| {
            failed.interference =
                failed.case.clock.map(|_| Interference::ShiftedClock).or(failed.interference);
        });
        self.hypotheses.retain(|hypothesis| hypothesis.provocation().clock.is_none());
    }

    pub fn tally(&self, case: &Case) -> Tally {
        self.followed.get(case).map(|followed| followed.tally).unwrap_or_default()
    }

    pub fn plain(&self) -> Tally {
        self.tally(&Case::default())
    }

    pub fn failure(&self, case: &Case) -> Option<&Failure> {
        self.followed.get(case)?.failure.as_ref()
    }

    /// Counts `run`, and returns the outcome that it counts as.
    pub fn record(&mut self, run: &Execution, overlapped: bool, subject: &Subject) -> Outcome {
        if self.met_own_leftovers(run, subject) && run.failed() || run.outcome == Outcome::Skip {
            return Outcome::Skip;
        }
        let lever = run.case.lever();

        let failed = run.failure.clone().map(|failure| {
            let circumstances = Circumstances {
                overlapped,
                may_clash: subject.could_clash() || hints_at_clash(&failure),
                crowded: run.case.load || run.case.cores.is_some(),
                overdue: subject.is_overdue(&run.case, run.duration),
                hung: failure.kind == FailureKind::Timeout,
                again: self.failed().any(|failed| failed.case == run.case),
            };
            let interference = circumstances.interference();
            Box::new(Failed { case: run.case.clone(), failure, interference, lone_passes: 0 })
        });
        if failed.is_some() {
            self.failures.push(self.log.len());
        } else if !overlapped {
            self.failed_mut(|failed| failed.lone_passes += u64::from(failed.case == run.case));
        }
        self.log.push(Entry { lever, outcome: run.outcome, failed });
        self.total.add(run.outcome);
        if run.trace.as_ref().is_some_and(|trace| trace.paused) && run.case.company.is_none() {
            self.longest_pause = self.longest_pause.max(run.case.pause());
        }
        if let Some(failure) = &run.failure {
            self.counterexample |= failure.counterexample;
            self.first_failure.get_or_insert_with(|| subject.executor.elapsed());
        }
        if lever.is_none() {
            self.follow(&run.case, None);
        }
        if let Some(followed) = self.followed.get_mut(&run.case) {
            followed.tally.add(run.outcome);
            followed.failed_alone |= run.failed() && !(overlapped && subject.could_clash());
            followed.failure = followed.failure.take().or_else(|| run.failure.clone());
        }
        run.outcome
    }

    /// A path named after the time is new in every real run, but we live one moment many times.
    fn met_own_leftovers(&mut self, run: &Execution, subject: &Subject) -> bool {
        let Some(trace) =
            run.trace.as_ref().filter(|_| run.case.clock.is_some() && subject.serial.is_none())
        else {
            return false;
        };
        let claimed =
            trace.touches.iter().filter(|touch| touch.claims).map(|touch| &touch.resource);
        let met = claimed.clone().any(|resource| self.clock_paths.contains(resource));
        self.clock_paths.extend(claimed.cloned());
        met
    }

    pub fn is_followed(&self, case: &Case) -> bool {
        self.followed.contains_key(case)
    }

    /// Counts the runs of `case` from now on.
    pub fn follow(&mut self, case: &Case, failure: Option<&Failure>) {
        if !self.is_followed(case) {
            self.followed.insert(
                case.clone(),
                Followed { failure: failure.cloned(), ..Followed::default() },
            );
        }
    }

    pub fn comparison(&self, hypothesis: &Hypothesis) -> Comparison {
        Comparison { case: self.tally(&hypothesis.case), control: self.tally(&hypothesis.contrast) }
    }

    /// Whether plain runs have passed, and have failed more than once.
    pub fn flakes_alone(&self) -> bool {
        let plain = self.plain();
        plain.passes > 0 && plain.failures > 1
    }

    /// Whether the test has both failed and passed with one seed.
    pub fn has_unsteady_seed(&self) -> bool {
        let cases =
            self.hypotheses.iter().flat_map(|hypothesis| [&hypothesis.case, &hypothesis.contrast]);
        let mut seeded = cases.filter(|case| case.random.is_some()).map(|case| self.tally(case));
        seeded.any(|tally| tally.failures > 0 && tally.passes > 0)
    }

    /// Whether the hypothesis ends in the failure that the test shows by itself, if any is known.
    pub fn is_sought(&self, hypothesis: &Hypothesis) -> bool {
        let Some(failure) = self.failure(&hypothesis.case) else { return true };
        let own = self.failed().find(|it| it.case == Case::default() && it.interference.is_none());
        let alike = [own.map(|own| own.failure.is_like(failure)), is_among(failure, &self.natural)];
        alike.into_iter().flatten().reduce(|a, b| a || b).unwrap_or(true)
    }

    /// For a failure that needs no other test, the others are only load.
    pub fn is_innocent(&self, hypothesis: &Hypothesis) -> bool {
        hypothesis.provocation().company.is_some()
            && self.flakes_alone()
            && self.is_sought(hypothesis)
    }

    /// Whether its lever could be the cause, whatever the counts say.
    fn is_plausible(&self, hypothesis: &Hypothesis) -> bool {
        let comparison = self.comparison(hypothesis);
        // A case that has only failed beside copies of the test proves nothing.
        let failed_alone = self.followed.get(&hypothesis.case).is_some_and(|it| it.failed_alone);
        // A seed has the same effect every time.
        let is_steady = |case: &Case, steady| case.random.is_none() || steady;
        failed_alone
            && is_steady(&hypothesis.case, comparison.fails_steadily())
            && is_steady(&hypothesis.contrast, comparison.control_passes_steadily())
            && !self.is_innocent(hypothesis)
    }

    pub fn is_credited(&self, hypothesis: &Hypothesis) -> bool {
        self.is_plausible(hypothesis) && self.comparison(hypothesis).is_credited()
    }

    /// Its lever decides the outcome nearly every time.
    pub fn is_replayable(&self, hypothesis: &Hypothesis) -> bool {
        let steady = match hypothesis.case.lever() {
            Some(_) => self.comparison(hypothesis).fails_steadily(),
            None => self.comparison(hypothesis).control_passes_steadily(),
        };
        steady && self.is_credited(hypothesis)
    }

    pub fn promise(&self, hypothesis: &Hypothesis) -> f64 {
        self.comparison(hypothesis).promise()
    }

    /// The best hypothesis to the failure that is sought. One to another failure will do only if no run here
    /// has shown that one.
    pub fn best(&self) -> Option<&Hypothesis> {
        let sought = self.best_of(|hypothesis| self.is_sought(hypothesis));
        sought.or_else(|| self.second_fault().filter(|_| self.plain().failures == 0))
    }

    /// The best hypothesis to another failure.
    pub fn second_fault(&self) -> Option<&Hypothesis> {
        self.best_of(|hypothesis| !self.is_sought(hypothesis))
    }

    /// The credited hypothesis that replays best, or else the likeliest.
    fn best_of(&self, wanted: impl Fn(&Hypothesis) -> bool) -> Option<&Hypothesis> {
        let hypotheses = self.hypotheses.iter().filter(|hypothesis| wanted(hypothesis));
        let likely = |hypothesis: &&Hypothesis| {
            self.is_plausible(hypothesis)
                && !self.flakes_alone()
                && self.comparison(hypothesis).is_likely()
        };
        let credited = hypotheses.clone().filter(|hypothesis| self.is_credited(hypothesis));
        // Other tests can act as mere load, so what breaks the test without them explains more.
        let rank = |hypothesis: &Hypothesis| {
            (
                self.is_replayable(hypothesis),
                hypothesis.provocation().company.is_none(),
                self.promise(hypothesis),
            )
        };
        let best = credited
            .max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        best.or_else(|| {
            hypotheses
                .filter(likely)
                .min_by(|a, b| self.comparison(a).chance().total_cmp(&self.comparison(b).chance()))
        })
    }

    /// For want of a credited hypothesis: the case that is likeliest to fail again.
    pub fn fallback(&self) -> Option<Case> {
        let first = &self.test_status()?.case;
        let again = self
            .hypotheses
            .iter()
            .map(|hypothesis| &hypothesis.case)
            .filter(|case| self.tally(case).failures > 0);
        let likeliest = again.max_by(|a, b| self.tally(a).rate().total_cmp(&self.tally(b).rate()));
        Some(if self.plain().failures > 0 {
            Case::default()
        } else {
            likeliest.unwrap_or(first).clone()
        })
    }

    /// Failures that were set aside count only beside one that was not.
    pub fn trial(&self, subject: &Subject) -> Trial {
        let proven = self.test_status().is_some() || self.best().is_some();
        let counts =
            |failed: &Failed| proven && failed.interference != Some(Interference::ShiftedClock);
        let counted = self.log.iter().filter(|entry| entry.failed.as_deref().is_none_or(counts));
        let mut levers = BTreeMap::<_, Tally>::new();
        for entry in counted.clone() {
            levers.entry(entry.lever).or_default().add(entry.outcome);
        }
        let provoked = Provoked {
            control: levers.get(&None).copied().unwrap_or_default(),
            levers: levers.into_iter().filter_map(|(lever, tally)| Some((lever?, tally))).collect(),
            longest_pause: self.longest_pause,
            longest_sleep: subject
                .threads()
                .iter()
                .map(|thread| thread.longest_sleep)
                .max()
                .unwrap_or_default(),
            first_failure: self.first_failure.filter(|_| proven),
            ..Provoked::default()
        };
        Trial {
            test: subject.test.clone(),
            outcomes: counted.map(|entry| entry.outcome).collect(),
            failure: self.test_status().map(|failed| failed.failure.clone()),
            counterexample: self.counterexample,
            serial: subject.why_serial(),
            set_aside: self.failed().filter(|failed| !counts(failed)).count() as u64,
            may_be_real: !proven
                && (self.interferences(Interference::Starved) > 0
                    || (self.interferences(Interference::Clash) > 0 && subject.serial.is_none())),
            provoked: Some(provoked),
        }
    }
}
