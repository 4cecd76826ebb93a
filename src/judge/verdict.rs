//! From a run's results to a verdict on each test, and to what history keeps of the run.

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::failed_test::{FailedTest, Ruling};
use super::invalid_pass::{self};
use super::{Facts, Judge, evidence, flip, known_flaky, outage, pinned_in};
use crate::model::{
    Attempt, Counts, Deny, Failure, Judged, Judgement, Outcome, PastAttempt, PastFailure,
    PastResult, PinMode, Results, Run, RunInfo, RunKind, Tally, TestId, TestResult, Verdict, text,
};

/// A clock that is further ahead does not move the dates of later runs.
const MOST_SKEW: SignedDuration = SignedDuration::from_hours(24);

impl Judge<'_> {
    pub fn judge(
        &self,
        mut results: Results,
        mut info: RunInfo,
        facts: &Facts,
    ) -> (Judgement, Run) {
        add_failures_of_vetting(&mut results, facts);
        info.time = self.after_history(info.time);
        let mut judgement =
            Judgement { incomplete: incomplete(&results, facts), ..Judgement::default() };
        judgement.counts.passed = results.unnamed_passes;
        judgement.counts.skipped = results.unnamed_skips;
        let ran: Vec<_> = results.tests.iter().filter(|t| t.ran()).map(|t| t.id.clone()).collect();

        let mut plain = results.tests;
        let failed = plain.extract_if(.., |test| test.has(Outcome::Fail)).collect();
        let mut past_failures = Vec::new();
        for failed_test in
            self.failed_tests(failed, &info, ran.len() + results.unnamed_passes as usize)
        {
            let (ruling, failing_since) =
                self.with_origin(self.rule(&failed_test, facts), &failed_test);
            let past_failure = past_failure(&failed_test, &ruling, facts);
            let now = PastResult { run: &info, past_failure: Some(&past_failure) };
            let vetted =
                facts.checked.get(&failed_test.result.id).and_then(|it| it.vetted.as_ref());
            judgement.tests.push(Judged {
                new: ruling.verdict == Verdict::Flaky
                    && failed_test.test_status.record.flaky_runs == 0,
                failing_since,
                wants_retry: ruling.blocking
                    && info.kind == RunKind::Gate
                    && !facts.confirmed.contains(&failed_test.result.id)
                    && evidence::wants_retry(&failed_test),
                comparison: vetted.and_then(|vetted| vetted.comparison.clone()),
                ..self.judged(failed_test.result, failed_test.past_results, now, ruling)
            });
            past_failures.push(past_failure);
        }
        // Namesakes share one place in history.
        past_failures.sort_by(|a, b| (&a.test, a.verdict).cmp(&(&b.test, b.verdict)));
        past_failures.dedup_by(|a, b| a.test == b.test);

        let green =
            judgement.incomplete.is_none() && !judgement.tests.iter().any(|test| test.blocking);
        if green && !facts.cancelled.is_empty() {
            judgement.incomplete = Some("tests of earlier runs are missing, as if the runner stopped at the first failure; have it go on, as --no-fail-fast does".into());
            judgement.tests.extend(facts.cancelled.iter().cloned().map(unrun));
        } else if green {
            judgement.incomplete.clone_from(&facts.stopped);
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
        let only_skips = Counts { skipped: judgement.counts.skipped.max(1), ..Counts::default() };
        judgement.only_skips = judgement.counts == only_skips && !facts.allows_no_tests;
        judgement.plain = plain;
        (info.ok, info.incomplete) = (judgement.ok(), judgement.incomplete.is_some());
        (judgement, Run { info, tests: ran, past_failures })
    }

    /// A run comes after all that it has seen, also where another machine's clock is ahead. Else one
    /// pass would stay the latest, and hide every streak of failures until its time had come.
    fn after_history(&self, now: Timestamp) -> Timestamp {
        let times = self.history.runs.iter().rev().map(|run| run.info.time);
        let mut ahead = times.take_while(|time| *time >= now);
        let latest = ahead.find(|time| time.duration_since(now) <= MOST_SKEW);
        latest.and_then(|time| time.checked_add(SignedDuration::from_micros(1)).ok()).unwrap_or(now)
    }

    pub(super) fn failed_tests<'a>(
        &'a self,
        failed: Vec<TestResult>,
        run: &'a RunInfo,
        ran: usize,
    ) -> Vec<FailedTest<'a>> {
        let failed_test = |result: TestResult| {
            let past_results = self.history.past_results(&result.id);
            FailedTest {
                run,
                test_status: self.test_status_by(&result.id, &past_results),
                past_results,
                signature: result.failure().map(Failure::signature).unwrap_or_default(),
                outage: false,
                result,
            }
        };
        let mut failed_tests: Vec<_> = failed.into_iter().map(failed_test).collect();
        let failures: Vec<_> =
            failed_tests.iter().map(|c| (&c.signature, known_flaky(&c.test_status))).collect();
        let members = outage::members(&failures, ran);
        failed_tests
            .iter_mut()
            .zip(members)
            .for_each(|(failed_test, outage)| failed_test.outage = outage);
        failed_tests
    }

    /// What the evidence says, and then what pins and `--deny` make of that.
    pub(super) fn rule(&self, failed_test: &FailedTest, facts: &Facts) -> Ruling {
        let test = &failed_test.result.id;
        let ruling = if failed_test.result.has(Outcome::Pass) {
            passed_too(failed_test, facts)
        } else if failed_test.result.ambiguous {
            let why = match self.pins.get(test) {
                Some(_) => "its pin fits several tests with this name, so it applies to none",
                None => "another test has the same name, so nothing can excuse it",
            };
            return Ruling::new(Verdict::Failed, why);
        } else if failed_test.run.kind == RunKind::Gate && facts.confirmed.contains(test) {
            Ruling::new(Verdict::Failed, "it failed again when it was rerun")
        } else if failed_test.run.kind == RunKind::Gate {
            match self.weigh(failed_test, facts) {
                ruling if ruling.blocking && facts.passed_elsewhere.contains(test) => ruling
                    .and("its pass in another file counts only if that is given with --retried"),
                ruling => ruling,
            }
        } else {
            Ruling::new(Verdict::Failed, never_passed(failed_test, facts))
        };
        let denied = match facts.deny {
            Some(Deny::Flaky) => Some("--deny flaky is set"),
            _ if facts.denied.contains(test) => Some("nextest's `flaky-result` is \"fail\""),
            Some(Deny::NewFlaky) if !known_flaky(&failed_test.test_status) => {
                Some("it is newly flaky and --deny new-flaky is set")
            }
            _ => None,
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
            (None, _, Some(reason)) if !ruling.blocking => ruling.but(true, reason),
            _ => ruling,
        }
    }

    /// Adds to a blocking failure whether the default branch has it too, and returns since when.
    fn with_origin(&self, ruling: Ruling, failed_test: &FailedTest) -> (Ruling, Option<String>) {
        if !ruling.blocking || failed_test.result.ambiguous {
            return (ruling, None);
        }
        let branch = self.default_branch.unwrap_or("the default branch");
        let since = self
            .failing(&failed_test.past_results, Some(&failed_test.signature))
            .and_then(|it| it.since);
        let passed = self
            .passing_at(&failed_test.past_results)
            .filter(|_| !failed_test.result.has(Outcome::Pass));
        let origin = match (&since, &passed) {
            (Some(since), _) => {
                format!("{branch} has failed this way since {}", text::short_commit(since))
            }
            (_, Some(passed)) => {
                format!("{branch} last passed it at {}", text::short_commit(passed))
            }
            _ => return (ruling, None),
        };
        (ruling.and(&origin), since)
    }

    fn judged<'a>(
        &self,
        result: TestResult,
        mut past_results: Vec<PastResult<'a>>,
        now: PastResult<'a>,
        Ruling { verdict, blocking, why }: Ruling,
    ) -> Judged {
        let is_cut_short = |it: &PastResult| it.past_failure.is_some_and(|it| it.cut_short);
        let last = past_results.last().filter(|last| !result.ambiguous && !is_cut_short(last));
        let flip = last.and_then(|last| flip::between(&result.id, last, &now));
        past_results.push(now);
        let record = self.record_of(&result.id, &past_results);
        Judged {
            result,
            verdict,
            blocking,
            outage: now.in_outage(),
            why,
            flip,
            record,
            new: false,
            wants_retry: false,
            failing_since: None,
            comparison: None,
        }
    }

    /// Takes from `plain` the passes that are flips.
    fn recovered(&self, plain: &mut Vec<TestResult>, run: &RunInfo) -> Vec<Judged> {
        let now = PastResult { run, past_failure: None };
        let flips = |test: &&TestId| {
            self.history
                .last_past_result(test)
                .filter(|last| !last.past_failure.is_some_and(|it| it.cut_short))
                .is_some_and(|last| flip::between(test, &last, &now).is_some())
        };
        let flipping: HashSet<_> = self.history.troubled().into_iter().filter(flips).collect();
        let passes = plain.extract_if(.., |t| flipping.contains(&t.id) && t.ran() && !t.ambiguous);
        let judged = |result: TestResult| {
            let why = "it failed last time, and nothing that it depends on has changed";
            let past_results = self.history.past_results(&result.id);
            self.judged(result, past_results, now, Ruling::new(Verdict::Passed, why))
        };
        passes.map(judged).collect()
    }
}

/// A test that passed at once, and that vetting blocks, gets the failure as one more attempt.
fn add_failures_of_vetting(results: &mut Results, facts: &Facts) {
    for test in results.tests.iter_mut().filter(|test| !test.has(Outcome::Fail)) {
        let blocking = facts.checked.get(&test.id).filter(|checked| checked.blocks());
        let failure = blocking.and_then(|checked| checked.failure.clone());
        test.attempts.extend(failure.map(|failure| Attempt::fail(failure, None)));
    }
}

fn passed_too(failed_test: &FailedTest, facts: &Facts) -> Ruling {
    let flaky = match failed_test.invalid_pass(facts) {
        Some(invalid_pass) if pinned_in(&failed_test.test_status) => {
            let doubted = Ruling::new(Verdict::Flaky, invalid_pass.to_string());
            return doubted.but(false, "it is pinned in quarantine");
        }
        Some(invalid_pass) => return Ruling::new(Verdict::Failed, invalid_pass.to_string()),
        None if failed_test.outage => Ruling::new(
            Verdict::Flaky,
            "it failed together with other tests and then passed; an outage quarantines nobody",
        ),
        None => Ruling::new(Verdict::Flaky, "it failed and passed on the same code"),
    };
    match facts.checked.get(&failed_test.result.id).and_then(|checked| checked.vetted.as_ref()) {
        Some(vetted) if vetted.blamed => {
            Ruling { blocking: true, why: vetted.why.clone(), ..flaky }
        }
        Some(vetted) => flaky.and(&vetted.why),
        None => flaky,
    }
}

fn never_passed(failed_test: &FailedTest, facts: &Facts) -> String {
    let retried = facts.retried.get(&failed_test.result.id).copied().unwrap_or_default();
    if let Some(invalid_pass) = failed_test.result.failures().find_map(invalid_pass::of_failure) {
        invalid_pass.to_string()
    } else if retried.made == 0 {
        "not retried, since the run is red already".into()
    } else if retried.answered == 0 {
        "its retry gave no result".into()
    } else if failed_test.test_status.quarantine == Some(PinMode::Retry) {
        let attempts = text::count(failed_test.result.attempts.len(), "attempt");
        format!("it failed all of {attempts}; quarantine buys retries, not immunity")
    } else {
        format!("it failed again in {} on its own", text::count(retried.answered, "run"))
    }
}

fn past_failure(failed_test: &FailedTest, ruling: &Ruling, facts: &Facts) -> PastFailure {
    let test = &failed_test.result.id;
    let ran = failed_test.result.attempts.iter().filter(|attempt| attempt.outcome != Outcome::Skip);
    let failure = failed_test.result.failure().expect("a case has failed");
    let checked = facts.checked.get(test);
    let first: Tally = ran.clone().take(1).map(|attempt| attempt.outcome).collect();
    PastFailure {
        blocking: ruling.blocking,
        outage: failed_test.outage,
        cut_short: facts.retried.get(test).is_some_and(|retried| retried.cut_short),
        blamed: checked.and_then(|it| it.vetted.as_ref()).is_some_and(|vetted| vetted.blamed),
        attempts: ran.map(|a| PastAttempt { outcome: a.outcome, duration: a.duration }).collect(),
        tally: checked.and_then(|checked| checked.repeats).map(|repeats| first + repeats),
        ..PastFailure::new(test.clone(), ruling.verdict, failure, failed_test.signature.clone())
    }
}

fn incomplete(results: &Results, facts: &Facts) -> Option<String> {
    let unnamed = results.unnamed_passes + results.unnamed_skips;
    let is_empty = results.tests.is_empty() && unnamed == 0 && !facts.allows_no_tests;
    results.incomplete.clone().or_else(|| match results.unrun.len() {
        0 => is_empty.then(|| "there are no tests in it".into()),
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
        new: false,
        wants_retry: false,
        failing_since: None,
        comparison: None,
        record: Default::default(),
    }
}
