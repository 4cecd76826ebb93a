//! Reading one test's runs with hindsight: what was flaky, and whether it still is.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use super::evidence::LONGEST_STREAK;
use super::{flip, stats};
use crate::model::{
    Code, Exception, Fingerprint, KnownFailure, Mark, Outcome, Record, RunKind, Sighting, Square,
    TestId, Verdict,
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
pub fn of(test: &TestId, sightings: &[Sighting], verified: Option<Timestamp>) -> Record {
    let mut record = Record { squares: Vec::with_capacity(sightings.len()), ..Record::default() };
    let fixed_at = verified.map_or(0, |time| sightings.partition_point(|s| s.run.time <= time));
    for (at, (sighting, reading)) in sightings.iter().zip(readings(sightings)).enumerate() {
        add(&mut record, sighting, reading);
        if at + 1 == fixed_at || (record.flaky && record.clean_streak >= record.clean_needed) {
            (record.flaky, record.released) = (false, true);
            record.failures.iter_mut().for_each(|failure| failure.excusable = false);
        }
    }
    record.released = !record.flaky && (record.released || verified.is_some());
    record.failures.sort_by_key(|failure| Reverse(failure.runs));
    record.failed_streak = sightings.iter().rev().take_while(|s| !s.passed()).count() as u64;

    let recent = sightings.len().saturating_sub(SUSPICION_RUNS).max(fixed_at);
    let mut breaks = usize::from(
        recent == 0
            && record.squares.first().is_some_and(|s| s.mark == Mark::Failed)
            && !sightings[0].teaches_nothing(),
    );
    for (at, [earlier, later]) in sightings.array_windows().enumerate() {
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

fn add(record: &mut Record, sighting: &Sighting, reading: Reading) {
    let mark = match reading {
        Reading::Passed => Mark::Passed,
        Reading::Proven | Reading::Excused => Mark::Flaky,
        Reading::Failed => Mark::Failed,
        Reading::Outage => Mark::Outage,
    };
    record.squares.push(Square { time: sighting.run.time, mark });
    let Some(exception) = sighting.exception else {
        record.clean_streak += 1;
        return;
    };
    if mark != Mark::Flaky {
        record.failed_runs += 1;
    }
    if sighting.teaches_nothing() {
        return;
    }
    record.clean_streak = 0;
    let is_ordinary = sighting.run.kind != RunKind::Repeat;
    // In quarantine, the first retry may have been made in place.
    let before_alone = 1 + usize::from(record.flaky);
    if mark == Mark::Flaky {
        record.flaky_runs += 1;
        record.flaky |= reading == Reading::Proven;
        record.clean_needed = stats::runs_to_show(record.rate()).clamp(20, 200);
    }
    if mark == Mark::Flaky && is_ordinary {
        for retry in exception.attempts.iter().skip(before_alone) {
            record.retries.passes += u64::from(retry.outcome == Outcome::Pass);
            record.retries.failures += u64::from(retry.outcome == Outcome::Fail);
        }
    }
    let known = failure_like(&mut record.failures, exception);
    known.message.clone_from(&exception.message);
    known.location.clone_from(&exception.location);
    known.runs += 1;
    known.flaky_runs += u64::from(mark == Mark::Flaky);
    known.excusable |= reading == Reading::Proven;
}

fn failure_like<'a>(
    known: &'a mut Vec<KnownFailure>,
    exception: &Exception,
) -> &'a mut KnownFailure {
    let at = known.iter().position(|failure| failure.signature == exception.signature);
    let at = at.unwrap_or_else(|| {
        known.push(KnownFailure {
            signature: exception.signature.clone(),
            ..KnownFailure::default()
        });
        known.len() - 1
    });
    &mut known[at]
}

fn readings(sightings: &[Sighting]) -> Vec<Reading> {
    let mut readings = Vec::with_capacity(sightings.len());
    for streak in sightings.chunk_by(|a, b| !a.passed() && !b.passed()) {
        let ended = readings.len() + streak.len() < sightings.len();
        // A muted test never blocks, but a streak of this length would have.
        let blocked = streak.len() as u64 >= LONGEST_STREAK
            || streak
                .iter()
                .filter_map(|s| s.exception)
                .any(|e| e.verdict == Verdict::Failed && !e.outage);
        readings.extend(streak.iter().map(|sighting| match sighting.exception {
            None => Reading::Passed,
            Some(exception) if exception.outage => Reading::Outage,
            Some(exception) if exception.is_proof() => Reading::Proven,
            Some(_) if blocked => Reading::Failed,
            // The gate let it through because the same code had passed before.
            Some(exception) if exception.verdict == Verdict::Flaky => Reading::Proven,
            Some(_) if ended => Reading::Excused,
            Some(_) => Reading::Failed,
        }));
    }
    prove_by_later_passes(sightings, &mut readings);
    readings
}

/// It passed within its run too, and that proved nothing.
fn was_doubted(sighting: &Sighting) -> bool {
    sighting.exception.is_some_and(|it| it.attempts.iter().any(|it| it.outcome == Outcome::Pass))
}

/// A failure that the gate could not retry is proven flaky when the same code passes later.
fn prove_by_later_passes(sightings: &[Sighting], readings: &mut [Reading]) {
    let mut unproven: HashMap<Fingerprint, Vec<(usize, &Code)>> = HashMap::default();
    for (at, sighting) in sightings.iter().enumerate() {
        let code = &sighting.run.code;
        let Some(files) = code.files else { continue };
        if sighting.passed() {
            for (failed, _) in unproven
                .get_mut(&files)
                .into_iter()
                .flat_map(|failures| failures.extract_if(.., |(_, failed)| failed.is_same(code)))
            {
                readings[failed] = Reading::Proven;
            }
        } else if sighting.run.kind == RunKind::Gate
            && !sighting.teaches_nothing()
            && !was_doubted(sighting)
        {
            unproven.entry(files).or_default().push((at, code));
        }
    }
}
