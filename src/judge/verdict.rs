//! From a run's results to a verdict on each test, and to what history keeps of the run.

use std::fmt;

use foldhash::{HashMap, HashSet};

use super::{Judge, flip, known_flaky, outage, pinned_in};
use crate::model::{
    Deny, Exception, Failure, Judged, Judgement, Outcome, PastAttempt, PinMode, Results, Run,
    RunInfo, RunKind, Sighting, Signature, Standing, TestId, TestResult, Verdict, text,
};

/// A first attempt that fails in this many runs in a row does not fail by chance.
const FIRST_ATTEMPT_STREAK: u64 = 10;

/// Why a pass after a failure proves nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    FileChanged(String),
    Counterexample,
    SharedProcess,
    AlwaysFirst(u64),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FileChanged(file) => write!(
                f,
                "{file} changed between the attempts, so the pass proves nothing \
                 (if it is only output, have git ignore it)"
            ),
            Self::Counterexample => f.write_str("a property test found an input that breaks it"),
            Self::SharedProcess => f.write_str(
                "it passes alone, but not in three more runs with the other tests of its process",
            ),
            Self::AlwaysFirst(runs) => write!(
                f,
                "its first attempt has failed in {runs} runs in a row: it depends on order or leftover state"
            ),
        }
    }
}

/// What is known of a run beyond its results.
#[derive(Debug, Default)]
pub struct Facts {
    pub deny: Option<Deny>,
    /// Tests for which the runner's own settings say that a flaky result fails.
    pub denied: HashSet<TestId>,
    /// Tests that a failure seems to have cancelled.
    pub cancelled: Vec<TestId>,
    /// Failures that an earlier rerun of the same results could not pass.
    pub confirmed: HashSet<TestId>,
    pub doubts: HashMap<TestId, Doubt>,
    /// Tests that vetting showed this change to have made flaky, with the evidence.
    pub brought: HashMap<TestId, String>,
    /// For each failure that was retried alone, how many of the retries gave a result.
    pub retries: HashMap<TestId, u32>,
}

/// One test that failed at least once, with all that bears on its verdict.
pub(super) struct Case<'a> {
    pub result: TestResult,
    pub run: &'a RunInfo,
    pub standing: Standing,
    pub sightings: Vec<Sighting<'a>>,
    pub signature: Signature,
    pub outage: bool,
}

impl Case<'_> {
    pub fn has_counterexample(&self) -> bool {
        self.result.failures().any(|failure| failure.counterexample)
    }
}

pub(super) struct Ruling {
    verdict: Verdict,
    blocking: bool,
    why: String,
}

impl Ruling {
    pub fn new(verdict: Verdict, why: impl Into<String>) -> Self {
        Self { verdict, blocking: verdict == Verdict::Failed, why: why.into() }
    }

    fn but(self, blocking: bool, reason: &str) -> Self {
        Self { blocking, why: format!("{}, but {reason}", self.why), ..self }
    }
}

impl Judge<'_> {
    pub fn judge(&self, results: Results, mut info: RunInfo, facts: &Facts) -> (Judgement, Run) {
        let mut judgement = Judgement { incomplete: incomplete(&results), ..Judgement::default() };
        judgement.counts.passed = results.unnamed_passes;
        judgement.counts.skipped = results.unnamed_skips;
        let ran: Vec<_> = results.tests.iter().filter(|t| t.ran()).map(|t| t.id.clone()).collect();

        let mut plain = results.tests;
        let failed = plain.extract_if(.., |test| test.has(Outcome::Fail)).collect();
        let mut exceptions = Vec::new();
        for case in self.cases(failed, &info, ran.len() + results.unnamed_passes as usize) {
            let ruling = self.rule(&case, facts);
            let exception = exception(&case, &ruling);
            let now = Sighting { run: &info, exception: Some(&exception) };
            judgement.tests.push(self.judged(case.result, case.sightings, now, ruling));
            exceptions.push(exception);
        }
        // Namesakes share one place in history.
        exceptions.sort_by(|a, b| (&a.test, a.verdict).cmp(&(&b.test, b.verdict)));
        exceptions.dedup_by(|a, b| a.test == b.test);

        let green =
            judgement.incomplete.is_none() && !judgement.tests.iter().any(|test| test.blocking);
        if green && !facts.cancelled.is_empty() {
            judgement.incomplete = Some("tests of earlier runs are missing, as if the runner stopped at the first failure; give it --no-fail-fast".into());
            judgement.tests.extend(facts.cancelled.iter().cloned().map(unrun));
        }
        judgement.tests.extend(self.recovered(&mut plain, &info));
        judgement.tests.extend(results.unrun.into_iter().map(unrun));
        judgement.tests.sort_by(|a, b| {
            (!a.blocking, a.verdict, &a.result.id).cmp(&(!b.blocking, b.verdict, &b.result.id))
        });
        judgement.tests.iter().for_each(|test| judgement.counts.add(test.verdict));
        for test in &plain {
            judgement.counts.add(if test.ran() { Verdict::Passed } else { Verdict::Skipped });
        }
        judgement.plain = plain;
        (info.ok, info.incomplete) = (judgement.ok(), judgement.incomplete.is_some());
        (judgement, Run { info, tests: ran, exceptions })
    }

    fn cases<'a>(&'a self, failed: Vec<TestResult>, run: &'a RunInfo, ran: usize) -> Vec<Case<'a>> {
        let case = |result: TestResult| {
            let sightings = self.history.sightings(&result.id);
            Case {
                run,
                standing: self.standing_by(&result.id, &sightings),
                sightings,
                signature: result.failure().map(Failure::signature).unwrap_or_default(),
                outage: false,
                result,
            }
        };
        let mut cases: Vec<_> = failed.into_iter().map(case).collect();
        let failures: Vec<_> =
            cases.iter().map(|c| (&c.signature, known_flaky(&c.standing))).collect();
        let members = outage::members(&failures, ran);
        cases.iter_mut().zip(members).for_each(|(case, outage)| case.outage = outage);
        cases
    }

    /// What the evidence says, and then what pins and `--deny` make of that.
    fn rule(&self, case: &Case, facts: &Facts) -> Ruling {
        let test = &case.result.id;
        let ruling = if case.result.has(Outcome::Pass) {
            passed_too(case, facts)
        } else if case.result.ambiguous {
            let why = "another test has the same name, so neither history nor a pin can excuse it";
            return Ruling::new(Verdict::Failed, why);
        } else if case.run.kind == RunKind::Gate && facts.confirmed.contains(test) {
            Ruling::new(Verdict::Failed, "an earlier rerun of these results did not clear it")
        } else if case.run.kind == RunKind::Gate {
            self.weigh(case)
        } else {
            Ruling::new(Verdict::Failed, never_passed(case, facts))
        };
        let denied = match facts.deny {
            Some(Deny::Flaky) => Some("--deny flaky is set"),
            _ if facts.denied.contains(test) => Some("nextest's `flaky-result` is \"fail\""),
            Some(Deny::NewFlaky) if !known_flaky(&case.standing) => {
                Some("it is newly flaky and --deny new-flaky is set")
            }
            _ => facts.brought.get(test).map(String::as_str),
        };
        match (self.pins.mode(test), ruling.verdict, denied) {
            (
                Some(mode @ (PinMode::Mute | PinMode::Skip)),
                Verdict::Failed | Verdict::Excused,
                _,
            ) => Ruling::new(
                Verdict::Excused,
                format!("it is pinned as `{mode}`, so it never blocks"),
            ),
            (_, Verdict::Failed, _) => ruling,
            (Some(PinMode::Never), Verdict::Flaky, _) => {
                ruling.but(true, "it is pinned as `never`")
            }
            (Some(PinMode::Never), ..) => {
                Ruling::new(Verdict::Failed, "it is pinned as `never`, so any failure blocks")
            }
            (None, _, Some(reason)) => ruling.but(true, reason),
            _ => ruling,
        }
    }

    fn judged<'a>(
        &self,
        result: TestResult,
        mut sightings: Vec<Sighting<'a>>,
        now: Sighting<'a>,
        Ruling { verdict, blocking, why }: Ruling,
    ) -> Judged {
        let last = sightings.last().filter(|_| !result.ambiguous);
        let flip = last.and_then(|last| flip::between(&result.id, last, &now));
        sightings.push(now);
        let record = self.record_of(&result.id, &sightings);
        Judged { result, verdict, blocking, outage: now.in_outage(), why, flip, record }
    }

    /// Takes from `plain` the passes that are flips.
    fn recovered(&self, plain: &mut Vec<TestResult>, run: &RunInfo) -> Vec<Judged> {
        let now = Sighting { run, exception: None };
        let flips = |test: &&TestId| {
            self.history
                .last_sighting(test)
                .is_some_and(|last| flip::between(test, &last, &now).is_some())
        };
        let flipping: HashSet<_> = self.history.troubled().into_iter().filter(flips).collect();
        let passes = plain.extract_if(.., |t| flipping.contains(&t.id) && t.ran() && !t.ambiguous);
        let judged = |result: TestResult| {
            let why = "it failed last time, and nothing that it depends on has changed";
            let sightings = self.history.sightings(&result.id);
            self.judged(result, sightings, now, Ruling::new(Verdict::Passed, why))
        };
        passes.map(judged).collect()
    }
}

/// Why a pass of this test, after a failure in the same run, would prove nothing. Only a pin
/// overrules that.
pub(super) fn doubt(result: &TestResult, standing: &Standing, kind: RunKind) -> Option<Doubt> {
    let streak = standing.record.first_attempt_streak + 1;
    let first_failed = result.attempts.first().is_some_and(|a| a.outcome == Outcome::Fail);
    if result.failures().any(|failure| failure.counterexample) {
        Some(Doubt::Counterexample)
    } else if kind == RunKind::Run && first_failed && streak >= FIRST_ATTEMPT_STREAK {
        Some(Doubt::AlwaysFirst(streak))
    } else {
        None
    }
}

fn passed_too(case: &Case, facts: &Facts) -> Ruling {
    let seen = facts.doubts.get(&case.result.id).cloned();
    match seen.or_else(|| doubt(&case.result, &case.standing, case.run.kind)) {
        Some(doubt) if pinned_in(&case.standing) => {
            Ruling::new(Verdict::Flaky, doubt.to_string()).but(false, "it is pinned in quarantine")
        }
        Some(doubt) => Ruling::new(Verdict::Failed, doubt.to_string()),
        None if case.outage => Ruling::new(
            Verdict::Flaky,
            "it failed together with other tests and then passed; an outage quarantines nobody",
        ),
        None => Ruling::new(Verdict::Flaky, "it failed and passed on the same code"),
    }
}

fn never_passed(case: &Case, facts: &Facts) -> String {
    let retries = facts.retries.get(&case.result.id).copied();
    if case.has_counterexample() {
        Doubt::Counterexample.to_string()
    } else if retries.is_none() {
        "not retried, since the run is red already".into()
    } else if retries == Some(0) {
        "its retry gave no result".into()
    } else if case.standing.quarantine == Some(PinMode::Retry) {
        let attempts = text::count(case.result.attempts.len(), "attempt");
        format!("it failed all of {attempts}; quarantine buys retries, not immunity")
    } else {
        format!("it failed again in {} on its own", text::count(retries.unwrap_or(0), "run"))
    }
}

fn exception(case: &Case, ruling: &Ruling) -> Exception {
    let ran = case.result.attempts.iter().filter(|attempt| attempt.outcome != Outcome::Skip);
    let failure = case.result.failure().expect("a case has failed");
    Exception {
        blocking: ruling.blocking,
        outage: case.outage,
        attempts: ran.map(|a| PastAttempt { outcome: a.outcome, duration: a.duration }).collect(),
        ..Exception::new(case.result.id.clone(), ruling.verdict, failure, case.signature.clone())
    }
}

fn incomplete(results: &Results) -> Option<String> {
    let unnamed = results.unnamed_passes + results.unnamed_skips;
    results.incomplete.clone().or_else(|| match results.unrun.len() {
        0 => (results.tests.is_empty() && unnamed == 0).then(|| "there are no tests in it".into()),
        unrun => Some(format!("{} never ran", text::count(unrun, "selected test"))),
    })
}

fn unrun(id: TestId) -> Judged {
    Judged {
        result: TestResult { id, attempts: Default::default(), location: None, ambiguous: false },
        verdict: Verdict::Unrun,
        blocking: true,
        outage: false,
        why: "the run ended before it finished".into(),
        flip: None,
        record: Default::default(),
    }
}
