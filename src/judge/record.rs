//! Reading one test's runs with hindsight: what was flaky, and whether it still is.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use super::evidence::LONGEST_STREAK;
use super::{flip, stats};
use crate::model::{
    Code, Fingerprint, KnownFailure, Mark, Outcome, PastFailure, PastResult, Record, RunKind,
    Square, TestId, Verdict,
};

/// Suspicion looks at this many of a test's latest runs.
const SUSPICION_RUNS: usize = 100;
/// Breaking this often within them is more than bad luck.
const SUSPICIOUS_BREAKS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Passed,
    /// The same code both failed and passed.
    Proven,
    /// It was excused and then passed again: that counts toward the rate, and proves nothing.
    Excused,
    Failed,
    Outage,
}

/// `verified` is when `verify` last accepted a fix.
pub fn of(test: &TestId, past_results: &[PastResult], verified: Option<Timestamp>) -> Record {
    let mut record =
        Record { squares: Vec::with_capacity(past_results.len()), ..Record::default() };
    let fixed_at = verified.map_or(0, |time| past_results.partition_point(|s| s.run.time <= time));
    for (at, (past_result, reading)) in past_results.iter().zip(readings(past_results)).enumerate()
    {
        add(&mut record, past_result, reading);
        if at + 1 == fixed_at || (record.flaky && record.clean_streak >= record.clean_needed) {
            (record.flaky, record.released) = (false, true);
            record.failures.iter_mut().for_each(|failure| failure.excusable = false);
        }
    }
    record.released = !record.flaky && (record.released || verified.is_some());
    record.failures.sort_by_key(|failure| Reverse(failure.runs));
    record.failed_streak = past_results.iter().rev().take_while(|s| !s.passed()).count() as u64;

    let recent = past_results.len().saturating_sub(SUSPICION_RUNS).max(fixed_at);
    let mut breaks = usize::from(
        recent == 0
            && record.squares.first().is_some_and(|s| s.mark == Mark::Failed)
            && !past_results[0].teaches_nothing(),
    );
    for (at, [earlier, later]) in past_results.array_windows().enumerate() {
        if earlier.teaches_nothing() || later.teaches_nothing() {
            continue;
        }
        let flip = flip::between(test, earlier, later);
        // A failure that turned out to be flaky is explained, and leaves no suspicion behind.
        let unexplained = record.squares[at..at + 2].iter().any(|s| s.mark == Mark::Failed);
        if at >= recent && unexplained {
            record.suspected |= flip.is_some();
            breaks += usize::from(earlier.passed() && !later.passed());
        }
        record.flips.extend(flip);
    }
    record.suspected |= breaks >= SUSPICIOUS_BREAKS;
    record
}

fn add(record: &mut Record, past_result: &PastResult, reading: Reading) {
    let mark = match reading {
        Reading::Passed => Mark::Passed,
        Reading::Proven | Reading::Excused => Mark::Flaky,
        Reading::Failed => Mark::Failed,
        Reading::Outage => Mark::Outage,
    };
    record.squares.push(Square { time: past_result.run.time, mark });
    let Some(past_failure) = past_result.past_failure else {
        record.clean_streak += 1;
        return;
    };
    if mark != Mark::Flaky {
        record.failed_runs += 1;
    }
    if past_result.teaches_nothing() {
        return;
    }
    record.clean_streak = 0;
    let is_ordinary = past_result.run.kind != RunKind::Repeat;
    // In quarantine, the first retry may have been made in place.
    let before_alone = 1 + usize::from(record.flaky);
    if mark == Mark::Flaky {
        record.flaky_runs += 1;
        record.flaky |= reading == Reading::Proven;
        record.clean_needed = stats::runs_to_show(record.rate()).clamp(20, 200);
    }
    if mark == Mark::Flaky && is_ordinary {
        for retry in past_failure.attempts.iter().skip(before_alone) {
            record.retries.passes += u64::from(retry.outcome == Outcome::Pass);
            record.retries.failures += u64::from(retry.outcome == Outcome::Fail);
        }
    }
    let known = failure_like(&mut record.failures, past_failure);
    known.message.clone_from(&past_failure.message);
    known.location.clone_from(&past_failure.location);
    known.runs += 1;
    known.flaky_runs += u64::from(mark == Mark::Flaky);
    known.excusable |= reading == Reading::Proven;
}

fn failure_like<'a>(
    known: &'a mut Vec<KnownFailure>,
    past_failure: &PastFailure,
) -> &'a mut KnownFailure {
    let at = known.iter().position(|failure| failure.signature == past_failure.signature);
    let at = at.unwrap_or_else(|| {
        known.push(KnownFailure {
            signature: past_failure.signature.clone(),
            ..KnownFailure::default()
        });
        known.len() - 1
    });
    &mut known[at]
}

fn readings(past_results: &[PastResult]) -> Vec<Reading> {
    let mut readings = Vec::with_capacity(past_results.len());
    for streak in past_results.chunk_by(|a, b| !a.passed() && !b.passed()) {
        let ended = readings.len() + streak.len() < past_results.len();
        // A muted test never blocks, but a streak of this length would have.
        let blocked = streak.len() as u64 >= LONGEST_STREAK
            || streak
                .iter()
                .filter_map(|s| s.past_failure)
                .any(|e| e.verdict == Verdict::Failed && !e.outage);
        readings.extend(streak.iter().map(|past_result| match past_result.past_failure {
            None => Reading::Passed,
            Some(past_failure) if past_failure.outage => Reading::Outage,
            Some(past_failure) if past_failure.is_proof() => Reading::Proven,
            Some(_) if blocked => Reading::Failed,
            // The gate let it through because the same code had passed before.
            Some(past_failure) if past_failure.verdict == Verdict::Flaky => Reading::Proven,
            Some(_) if ended => Reading::Excused,
            Some(_) => Reading::Failed,
        }));
    }
    prove_by_later_passes(past_results, &mut readings);
    readings
}

/// It passed within its run too, and that proved nothing.
fn was_doubted(past_result: &PastResult) -> bool {
    past_result
        .past_failure
        .is_some_and(|it| it.attempts.iter().any(|it| it.outcome == Outcome::Pass))
}

/// A failure that the gate could not retry is proven flaky when the same code passes later.
fn prove_by_later_passes(past_results: &[PastResult], readings: &mut [Reading]) {
    let mut unproven: HashMap<Fingerprint, Vec<(usize, &Code)>> = HashMap::default();
    for (at, past_result) in past_results.iter().enumerate() {
        let code = &past_result.run.code;
        let Some(files) = code.files else { continue };
        if past_result.passed() {
            for (failed, _) in unproven
                .get_mut(&files)
                .into_iter()
                .flat_map(|failures| failures.extract_if(.., |(_, failed)| failed.is_same(code)))
            {
                readings[failed] = Reading::Proven;
            }
        } else if past_result.run.kind == RunKind::Gate
            && !past_result.teaches_nothing()
            && !was_doubted(past_result)
        {
            unproven.entry(files).or_default().push((at, code));
        }
    }
}
