//! What one environment adds to the overview. It is small, so the history need not be kept.

use foldhash::HashMap;

use super::{absence, rise};
use crate::judge::{Judge, outage};
use crate::model::overview::{BriefRun, Charge, FailedRun, Place, Timeline};
use crate::model::{
    Environment, Group, KnownFailure, Mark, PastFailure, PastResult, Record, RunKind, State, TestId,
};

/// A test's row has its marks in this many of the environment's latest runs.
pub const ROW_RUNS: usize = 60;

pub struct Survey {
    pub(super) timeline: Timeline,
    pub(super) places: Vec<Place>,
    pub(super) groups: Vec<Group>,
}

impl<'a> Judge<'a> {
    /// Covers the tests that have failed, have a pin or have a finding, and `also` one more.
    pub fn survey(&self, environment: Environment, also: Option<&'a TestId>) -> Survey {
        let history = self.history;
        let groups = outage::groups(history);
        let group_of: HashMap<_, _> =
            groups.iter().flat_map(|it| it.tests.iter().map(move |test| (test, it))).collect();
        let place = |test: &TestId, past_results: &[PastResult]| {
            self.place(test, past_results, group_of.get(test).copied())
        };
        let mut places: HashMap<_, _> =
            history.stories().map(|(test, story)| (test, place(test, &story))).collect();
        let others =
            (self.pins.active().into_iter().chain(self.pins.expired()).map(|pin| &pin.test))
                .chain(history.notes.iter().map(|note| &note.test))
                .chain(self.in_lasting_outage())
                .chain(group_of.keys().copied())
                .chain(also);
        for test in others.filter(|test| history.number_of(test).is_some()) {
            places.entry(test).or_insert_with(|| place(test, &history.past_results(test)));
        }
        let runs = history.runs.iter().map(|run| BriefRun {
            time: run.info.time,
            commit: run.info.code.commit.clone(),
            url: run.info.url.clone(),
            ok: run.info.ok,
        });
        Survey {
            timeline: Timeline {
                environment,
                runs: runs.collect(),
                older_runs: history.older_runs,
            },
            places: places.into_values().collect(),
            groups,
        }
    }

    fn place(&self, test: &TestId, past_results: &[PastResult], group: Option<&Group>) -> Place {
        let mut test_status = self.test_status_by(test, past_results);
        if let Some(group) = group {
            count_as_flaky(&mut test_status.record, past_results, group);
            let last =
                past_results.iter().rfind(|it| it.past_failure.is_some_and(|it| group.has(it)));
            if last.map(|it| it.run.time) > self.verified_at(test) {
                test_status.state = Some(State::Flaky);
            }
        }
        let runs = &self.history.runs;
        let position = |past_result: &PastResult| {
            let key = (past_result.run.time, past_result.run.id);
            runs.partition_point(|run| (run.info.time, run.info.id) < key)
        };
        let marked =
            || past_results.iter().zip(test_status.record.squares.iter().map(|it| it.mark));
        let failures = marked().filter_map(|(past_result, mark)| {
            let past_failure = past_result.past_failure?;
            let in_group = group.is_some_and(|group| group.has(past_failure));
            Some(FailedRun {
                run: position(past_result),
                mark,
                in_group,
                charge: charge(past_result, past_failure, mark),
            })
        });
        let row = marked()
            .rev()
            .map(|(past_result, mark)| (runs.len() - 1 - position(past_result), mark));
        let (failures, row) = (failures.collect(), row.take_while(|it| it.0 < ROW_RUNS).collect());
        let rise = rise::of(&test_status.record);
        test_status.record.forget_older_squares();
        Place {
            timeline: 0,
            failures,
            row,
            rise,
            missed: absence::missed(self.history, test),
            body: past_results.iter().rev().find_map(|past_result| past_result.past_failure?.body),
            test_status,
        }
    }
}

/// `repeat` looks for failures on purpose, and holds up no merge. A change that was to blame
/// deserved its red run.
fn charge(past_result: &PastResult, past_failure: &PastFailure, mark: Mark) -> Option<Charge> {
    (mark == Mark::Flaky && past_result.run.kind != RunKind::Repeat).then(|| Charge {
        blocked: past_failure.blocking && !past_failure.blamed,
        retry_time: past_failure.retry_time(),
    })
}

/// A group's failures look like outages, but they keep coming back, so they are shown as flaky.
/// Their cause may be a dying service, and so they earn no quarantine.
fn count_as_flaky(record: &mut Record, past_results: &[PastResult], group: &Group) {
    let Record { squares, flaky_runs, failed_runs, failures, .. } = record;
    let mut shared = KnownFailure { signature: group.signature.clone(), ..KnownFailure::default() };
    for (square, past_result) in squares.iter_mut().zip(past_results) {
        if let Some(past_failure) = past_result.past_failure.filter(|it| group.has(it))
            && square.mark == Mark::Outage
        {
            square.mark = Mark::Flaky;
            shared.runs += 1;
            shared.message.clone_from(&past_failure.message);
            shared.location.clone_from(&past_failure.location);
        }
    }
    shared.flaky_runs = shared.runs;
    *flaky_runs += shared.runs;
    *failed_runs -= shared.runs;
    super::add_failure(failures, &shared);
}
