//! Weighing a failure that cannot be retried.

use super::verdict::{Case, Ruling};
use super::{Judge, doubt, pinned_in, stats};
use crate::model::{Failure, Record, Signature, Verdict};

/// The failed run in a row that always blocks.
pub const LONGEST_STREAK: u64 = 5;

impl Judge<'_> {
    pub(super) fn weigh(&self, case: &Case) -> Ruling {
        let failed = |why: String| Ruling::new(Verdict::Failed, why);
        let streak = case.standing.record.failed_streak + 1;
        if pinned_in(&case.standing) && !case.outage {
            return match streak {
                ..LONGEST_STREAK if self.passed_on_this_code(case) => flaky_once(),
                ..LONGEST_STREAK => Ruling::new(Verdict::Excused, "it is pinned in quarantine"),
                _ => failed(format!("it is pinned, but has failed {streak} runs in a row")),
            };
        }
        if case.outage {
            return failed(
                "it failed together with other tests, and history excuses no outage".into(),
            );
        }
        if let Some(doubt) = case.result.failures().find_map(doubt::of_failure) {
            return failed(doubt.to_string());
        }
        if self.history.damaged {
            return failed("history is damaged, so it excuses nothing".into());
        }
        if self.passed_on_this_code(case) {
            return flaky_once();
        }
        // A failure that is still in question must not vouch for the next one.
        let settled = &case.sightings[..case.sightings.len() + 1 - streak as usize];
        let record = self.record_of(&case.result.id, settled);
        let known =
            |signature| record.failures.iter().any(|f| f.excusable && f.signature == signature);
        if !(record.flaky && self.auto_quarantine) {
            failed(match streak {
                1 if record.flaky => {
                    "it is flaky, but `auto-quarantine` is off and it is not pinned".into()
                }
                1 => "it is not known to be flaky, and this code has not passed it".into(),
                _ => format!("it has failed {streak} runs in a row"),
            })
        } else if !signatures(case).all(known) {
            failed("it is quarantined, but this is not one of its known flaky failures".into())
        } else if streak >= blocking_streak(&record) {
            failed(format!(
                "it is quarantined, but {streak} failed runs in a row are too many for its rate"
            ))
        } else {
            Ruling::new(
                Verdict::Excused,
                "it is quarantined, and this is one of its known flaky failures",
            )
        }
    }

    /// True only for the first failure in a row.
    fn passed_on_this_code(&self, case: &Case) -> bool {
        !self.history.damaged
            && case.standing.record.failed_streak == 0
            && case.sightings.iter().any(|s| s.passed() && s.run.code.is_same(&case.run.code))
    }
}

fn flaky_once() -> Ruling {
    Ruling::new(
        Verdict::Flaky,
        "it passed earlier on the same code; another failure in a row will block",
    )
}

fn blocking_streak(record: &Record) -> u64 {
    let rate = stats::expected_rate(record.flakiness());
    stats::streak_below(rate, stats::SURE).clamp(2, LONGEST_STREAK)
}

/// Some formats tell nothing of an attempt that was retried; such an attempt is passed over.
fn signatures<'a>(case: &'a Case) -> impl Iterator<Item = Signature> + 'a {
    let all = case.result.failures().map(Failure::signature);
    all.filter(|signature| !signature.is_blank() || case.signature.is_blank())
}
