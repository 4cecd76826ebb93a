//! Weighing a failure that we cannot retry. It blocks, unless the user trusts history.

use super::failed_test::{FailedTest, Ruling};
use super::{Facts, Judge, Trust, invalid_pass, known_flaky, pinned_in, stats};
use crate::model::{
    Failure, PastResult, PinMode, Record, RunInfo, Signature, TestId, Verdict, text,
};

/// The failed run in a row that always blocks.
pub const LONGEST_STREAK: u64 = 5;

impl Judge<'_> {
    /// Whether history or a pin has anything to say for a failure of `test` in `run`.
    pub fn speaks_for(&self, test: &TestId, run: &RunInfo) -> bool {
        let past_results = self.history.past_results(test);
        known_flaky(&self.test_status_by(test, &past_results)) || passed_on(run, &past_results)
    }

    /// The latest commit at which the default branch passed `test`.
    pub fn last_passing_commit(&self, test: &TestId) -> Option<String> {
        let past_results = self.history.past_results(test);
        let last = past_results.iter().rfind(|it| it.passed() && self.is_on_default_branch(it.run));
        last?.run.code.commit.clone()
    }

    pub(super) fn weigh(&self, failed_test: &FailedTest, facts: &Facts) -> Ruling {
        let invalid_pass = failed_test.result.failures().find_map(invalid_pass::of_failure);
        match (invalid_pass.filter(|_| !pinned_in(&failed_test.test_status)), &facts.trust) {
            (Some(invalid_pass), _) => failed(invalid_pass.to_string()),
            (None, Some(trust)) => self.trusting(failed_test, trust),
            (None, None) => failed(without_a_pass(failed_test)),
        }
    }

    fn trusting(&self, failed_test: &FailedTest, trust: &Trust) -> Ruling {
        let test = &failed_test.result.id;
        // A run that is dated after this one comes from a wrong clock, and ends no streak.
        let past =
            failed_test.past_results.partition_point(|it| it.run.time <= failed_test.run.time);
        let past = &failed_test.past_results[..past];
        let recorded = past.iter().rev().take_while(|it| !it.passed()).count();
        let streak = recorded as u64 + trust.unrecorded.get(test).unwrap_or(&0) + 1;
        let is_pinned = pinned_in(&failed_test.test_status);
        if failed_test.outage {
            return failed("it failed together with other tests, and history excuses no outage");
        } else if self.history.damaged && !is_pinned {
            return failed("history is damaged, so it excuses nothing");
        }
        let ruling = if streak == 1 && !self.history.damaged && passed_on(failed_test.run, past) {
            let why = "it passed earlier on the same code; another failure in a row will block";
            Ruling::new(Verdict::Flaky, why)
        } else if is_pinned && streak < LONGEST_STREAK {
            Ruling::new(Verdict::Excused, "it is pinned in quarantine")
        } else if is_pinned {
            failed(format!("it is pinned, but has failed {streak} runs in a row"))
        } else {
            // A failure that is still in question must not vouch for the next one.
            self.by_record(
                failed_test,
                &self.record_of(test, &past[..past.len() - recorded]),
                streak,
            )
        };
        match trust.edited.get(test).filter(|_| !ruling.blocking) {
            Some(edit) if known_flaky(&failed_test.test_status) => {
                failed(format!("it is a known flake, but {edit}"))
            }
            Some(edit) => failed(format!("this code has passed it before, but {edit}")),
            None => ruling,
        }
    }

    fn by_record(&self, failed_test: &FailedTest, record: &Record, streak: u64) -> Ruling {
        let is_known =
            |signature| record.failures.iter().any(|f| f.excusable && f.signature == signature);
        if !(record.flaky && self.auto_quarantine) {
            failed(match streak {
                1 if record.flaky => {
                    "it is a known flake, but `auto-quarantine` is off and it is not pinned".into()
                }
                1 => "it is not known to be flaky, and this code has not passed it".into(),
                _ => format!("it has failed {streak} runs in a row"),
            })
        } else if !signatures(failed_test).all(is_known) {
            failed("it is quarantined, but this is not one of its known flaky failures")
        } else if streak >= blocking_streak(record) {
            failed(format!(
                "it is a known flake, but {streak} failed runs in a row are too many for its rate"
            ))
        } else {
            let why = "it is quarantined, and this is one of its known flaky failures";
            Ruling::new(Verdict::Excused, why)
        }
    }
}

/// Whether this failure looks like a flake, and a retry of ours could have cleared it.
pub(super) fn wants_retry(
    FailedTest { result, test_status, run, past_results, .. }: &FailedTest,
) -> bool {
    let is_hopeless = result.failures().any(|failure| invalid_pass::of_failure(failure).is_some());
    result.only_failed()
        && !result.ambiguous
        && (pinned_in(test_status) || !is_hopeless)
        && test_status.quarantine != Some(PinMode::Never)
        && (known_flaky(test_status) || passed_on(run, past_results))
}

fn failed(why: impl Into<String>) -> Ruling {
    Ruling::new(Verdict::Failed, why)
}

fn without_a_pass(failed_test: &FailedTest) -> String {
    let unproven = match failed_test.result.attempts.len() {
        1 => "nothing retried it".to_owned(),
        attempts => format!("it failed all of {}", text::count(attempts, "attempt")),
    };
    if known_flaky(&failed_test.test_status) {
        format!("it is a known flake, but {unproven}, and only a pass excuses a failure")
    } else if passed_on(failed_test.run, &failed_test.past_results) {
        format!("this code has passed it before, but {unproven}")
    } else {
        format!("it is not known to be flaky, and {unproven}")
    }
}

/// Whether one of `past_results` is a pass on the code of `run`.
fn passed_on(run: &RunInfo, past_results: &[PastResult]) -> bool {
    past_results.iter().any(|it| it.passed() && it.run.code.is_same(&run.code))
}

fn blocking_streak(record: &Record) -> u64 {
    let rate = stats::expected_rate(record.flakiness());
    stats::streak_below(rate, stats::SURE).clamp(2, LONGEST_STREAK)
}

/// Some formats tell nothing of an attempt that was retried; such an attempt is passed over.
fn signatures<'a>(failed_test: &'a FailedTest) -> impl Iterator<Item = Signature> + 'a {
    let all = failed_test.result.failures().map(Failure::signature);
    all.filter(|signature| !signature.is_blank() || failed_test.signature.is_blank())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::examples::{history, judge, results, run};
    use crate::model::Pins;
    use crate::model::Verdict::{Excused, Failed, Flaky};

    fn trusting(trust: Trust) -> Facts {
        Facts { trust: Some(trust), ..Facts::default() }
    }

    /// On a failure of `t` after `runs`, on the code of the run with that number.
    fn verdict(runs: &str, now: &str, code: u64, facts: &Facts) -> Verdict {
        let history = history(runs, &trusting(Trust::default()));
        let judged = judge(&history, &Pins::default()).judge(results(now), run(99, code), facts);
        judged.0.tests[0].verdict
    }

    #[test]
    fn history_excuses_a_failure_only_if_it_is_trusted_and_only_within_its_limits() {
        let t = TestId::new("s", "t");
        for (runs, now, code, wanted) in [
            ("", "t:F", 99, Failed),
            ("t:P", "t:F", 99, Failed),
            ("t:P", "t:F", 0, Flaky),
            ("t:P | t:F", "t:F", 0, Failed),
            ("t:FP", "t:F", 99, Excused),
            ("t:FP", "t:X", 99, Failed),
            ("t:FP | t:F | t:F | t:F", "t:F", 99, Excused),
            ("t:FP | t:F | t:F | t:F | t:F", "t:F", 99, Failed),
        ] {
            let said = |facts| verdict(runs, now, code, &facts);
            assert_eq!(said(trusting(Trust::default())), wanted, "{runs} then {now}");
            let edited = [(t.clone(), "the change edits it".into())].into_iter().collect();
            let unrecorded = [(t.clone(), 4)].into_iter().collect();
            for limited in [
                Facts::default(),
                trusting(Trust { edited, ..Trust::default() }),
                trusting(Trust { unrecorded, ..Trust::default() }),
            ] {
                assert_eq!(said(limited), Failed, "{runs} then {now}");
            }
        }
    }

    #[test]
    fn the_fifth_failure_blocks_whatever_the_clock_of_an_earlier_pass_said() {
        let (facts, pins) = (trusting(Trust::default()), Pins::default());
        for ahead in [3_600, 400 * 86_400] {
            let mut history = history("t:FP | t:P", &facts);
            history.runs[1].info.time = run(ahead, 1).time;
            let green = (10..16).map(|at| {
                let info = run(at, at as u64);
                let (judgement, run) = judge(&history, &pins).judge(results("t:F"), info, &facts);
                history.push(run);
                history.runs.sort_by_key(|run| run.info.time);
                judgement.ok()
            });
            assert_eq!(Vec::from_iter(green), [true, true, true, true, false, false], "{ahead}");
        }
    }
}
