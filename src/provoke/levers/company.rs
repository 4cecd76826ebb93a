//! The company lever within one process: after the other tests of the binary, or at once with them.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::CaseGenerator;
use super::lines;
use super::points::{points, spread};
use crate::model::{Outcome, TestId};
use crate::process::ARGUMENT_BYTES;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Calls, Case, Company, LinePause, Point, Stall, TEST_THREAD};
use crate::provoke::executor::Execution;
use crate::provoke::shared_file::{Call, OTHER_TESTS};
use crate::provoke::subject::Subject;

/// How many other tests run at once with ours, at most.
const AT_ONCE: usize = 15;
/// More than this, and finding an order with ours last takes long.
const BEFORE: usize = 1_000;
/// In milliseconds: how much later one side starts, and how long the other is held midway.
const HEAD_START: u64 = 12;
const HOLD: u64 = 45;
const LINES_IN_A_TURN: usize = 6;
const FIRST_LIMIT: Duration = Duration::from_millis(250);

/// Goes through groups of tests in rounds. Slow tests would eat the budget, so a run has a time
/// limit, and a test that it cuts off waits for a round with a longer one.
struct Rounds {
    all: Vec<TestId>,
    size: usize,
    queue: VecDeque<Vec<TestId>>,
    slow: Vec<TestId>,
    round: u32,
    limit: Duration,
}

impl Rounds {
    fn new(all: Vec<TestId>, most: usize, subject: &Subject) -> Self {
        let longest = all.iter().map(|test| test.name.len() + 16).max().unwrap_or(1);
        let size = most.min(ARGUMENT_BYTES / longest).max(1);
        let limit = FIRST_LIMIT
            + subject.duration.saturating_mul(3)
            + Duration::from_millis(2) * all.len().min(size) as u32;
        Self {
            queue: all.chunks(size).map(<[_]>::to_vec).collect(),
            all,
            size,
            slow: Vec::new(),
            round: 0,
            limit,
        }
    }

    fn next(&mut self, rng: &mut Rng) -> Option<Vec<TestId>> {
        if self.queue.is_empty() {
            self.round += 1;
            if !self.slow.is_empty() && self.round % 4 == 1 {
                self.queue.extend(self.slow.drain(..).map(|test| vec![test]));
            }
            // One test may undo what another did, so smaller groups get their turn too.
            let mut quick: Vec<_> =
                self.all.iter().filter(|test| !self.slow.contains(test)).cloned().collect();
            rng.shuffle(&mut quick);
            let size = [self.size, 1, self.size, 4][self.round as usize % 4].min(self.size);
            self.queue.extend(quick.chunks(size).take(32).map(<[_]>::to_vec));
        }
        let mut group =
            self.queue.pop_front().or_else(|| self.slow.pop().map(|test| vec![test]))?;
        group.sort();
        Some(group)
    }

    /// Tries the group of a run that was cut short again, without the tests that held it up.
    fn regroup(&mut self, run: &Execution, at_once: bool) {
        if run.outcome != Outcome::Skip || run.unfinished.is_empty() {
            return;
        }
        let (held_up, unstarted) =
            run.unfinished.split_at(if at_once { run.unfinished.len() } else { 1 });
        self.slow.extend_from_slice(held_up);
        let ended = run
            .case
            .others()
            .iter()
            .filter(|test| !run.unfinished.contains(test))
            .cloned()
            .collect();
        for group in [unstarted.to_vec(), ended].into_iter().filter(|group| !group.is_empty()) {
            self.queue.push_front(group);
        }
    }
}

/// The others run first, one after another.
pub struct Before {
    rounds: Rounds,
    /// Some run has not got as far as our test.
    cut_short: bool,
}

impl Before {
    pub fn new(subject: &Subject) -> Self {
        Self {
            rounds: Rounds::new(
                subject.executor.siblings(&subject.test).unwrap_or_default(),
                BEFORE,
                subject,
            ),
            cut_short: false,
        }
    }
}

impl CaseGenerator for Before {
    fn cases(&mut self, _: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        // An order has the same effect every time, and a few tests have only so many.
        let orders = (self.rounds.all.len() as u32).saturating_pow(2);
        let others = self.rounds.next(rng).filter(|_| self.rounds.round < orders || self.cut_short);
        let variant = if self.rounds.round == 0 { 0 } else { rng.u16(..).into() };
        Ok(others.map(|others| {
            vec![Case::in_company(Company::Shared { others, variant, at_once: false })]
        }))
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(self.rounds.limit)
    }

    fn learn(&mut self, run: &Execution) {
        self.cut_short |= run.outcome == Outcome::Skip;
        self.rounds.regroup(run, false);
    }
}

/// A pause before one call.
fn at(thread: u64, call: Call, nth: u64, millis: u64) -> Stall {
    let point = Point { thread, call, after: false, nth: Some(nth) };
    Stall { point, pause: Duration::from_millis(millis) }
}

/// All start together. Quick tests hardly overlap by themselves, so pauses make them.
pub struct AtOnce {
    rounds: Rounds,
    /// Where our test can pause; `None` without the preloaded library.
    middles: Option<Vec<Point>>,
    drawn: usize,
    drawn_lines: usize,
}

impl AtOnce {
    pub fn new(subject: &Subject) -> Self {
        let (executor, test) = (subject.executor, &subject.test);
        let mut others = executor.siblings(test).unwrap_or_default();
        others.retain(|other| executor.most_at_once(test, std::slice::from_ref(other)) > 1);
        // Each of them may run beside ours, but perhaps not all at one time.
        let most = executor.most_at_once(test, &others).saturating_sub(1).clamp(1, AT_ONCE);
        let rounds = Rounds::new(others, most, subject);
        let threads: Vec<_> = subject.threads().into_iter().cloned().collect();
        let mut middles = points(&threads);
        middles.retain(|point| point.thread == TEST_THREAD && point.nth.is_some());
        Self {
            rounds,
            middles: subject.trace.is_some().then_some(middles),
            drawn: 0,
            drawn_lines: 0,
        }
    }

    /// The others run while ours is held at one of its lines. These are the likeliest, and in turns with
    /// them ones from all over its course: what it has set up can be undone anywhere before its use.
    fn held_at_lines(&mut self, subject: &Subject, company: &Case) -> Vec<Case> {
        let late = at(OTHER_TESTS, Call::Start, 0, HEAD_START);
        let ranked = lines::ranked(&subject.reached);
        let all_over =
            spread(ranked.len() as u64).into_iter().map(|at| &subject.reached[at as usize]);
        let both = all_over.zip(&ranked).flat_map(|(anywhere, likely)| [likely, anywhere]);
        let all = Vec::from_iter(both.chain(ranked.iter().skip(usize::from(u8::MAX))));
        let next = all.iter().cycle().skip(self.drawn_lines).take(all.len().min(LINES_IN_A_TURN));
        self.drawn_lines += LINES_IN_A_TURN;
        let held = next.map(|reach| {
            let (place, pause) = (reach.place.clone(), Duration::from_millis(HOLD));
            Case {
                stalls: Vec::from_iter(self.middles.as_ref().map(|_| late)),
                lines: Some(vec![LinePause { place, calls: Calls::Nth(0), pause }]),
                ..company.clone()
            }
        });
        held.collect()
    }

    /// The tests that change the process are held just after they have, while ours starts or goes on.
    fn with_changers(&self, subject: &Subject, rng: &mut Rng) -> Vec<Case> {
        let allowed = subject.changers.iter().filter(|other| self.rounds.all.contains(other));
        let mut others = rng.choose_multiple(allowed.cloned(), self.rounds.size);
        others.sort();
        let Some(middles) = self.middles.as_ref().filter(|_| !others.is_empty()) else {
            return Vec::new();
        };
        let (late, held) = (
            at(OTHER_TESTS, Call::Start, 0, HEAD_START),
            at(OTHER_TESTS, Call::Change, 0, 2 * HOLD),
        );
        let ours_at = |point: &Point| Stall { point: *point, pause: Duration::from_millis(HOLD) };
        // What ours has just set up, they undo before it is used.
        let own_changes = middles.iter().filter(|point| point.call == Call::Change);
        let undone =
            own_changes.max_by_key(|point| point.nth).map(|last| vec![late, ours_at(last)]);
        let first = vec![at(TEST_THREAD, Call::Start, 0, HEAD_START), held];
        let midway = (0..5).filter_map(|_| Some(vec![late, ours_at(rng.choice(middles)?), held]));
        let company = Case::in_company(Company::Shared { others, variant: 0, at_once: true });
        let all = undone.into_iter().chain([first]).chain(midway);
        all.map(|stalls| Case { stalls, ..company.clone() }).collect()
    }

    fn overlap(&mut self, rng: &mut Rng) -> Vec<Stall> {
        let Some(middles) = &self.middles else { return Vec::new() };
        self.drawn += 1;
        match self.drawn % 6 {
            // Ours runs while the others are in the middle of theirs.
            1 => vec![
                at(TEST_THREAD, Call::Start, 0, HEAD_START),
                at(OTHER_TESTS, Call::Sleep, 0, HOLD),
            ],
            3 => {
                let call = [
                    Call::Alloc,
                    Call::Alloc,
                    Call::Alloc,
                    Call::File,
                    Call::Io,
                    Call::Yield,
                    Call::Wait,
                ][rng.usize(..7)];
                let nth = if call == Call::Alloc {
                    rng.u64(..24).min(rng.u64(..24))
                } else {
                    rng.u64(..3)
                };
                vec![at(TEST_THREAD, Call::Start, 0, HEAD_START), at(OTHER_TESTS, call, nth, HOLD)]
            }
            // The others run while ours is in the middle.
            0 | 2 | 4 if !middles.is_empty() => {
                let point = middles[(self.drawn / 2 - 1) % middles.len().min(self.drawn / 8 + 16)];
                vec![
                    at(OTHER_TESTS, Call::Start, 0, HEAD_START),
                    Stall { point, pause: Duration::from_millis(HOLD) },
                ]
            }
            _ => Vec::new(),
        }
    }
}

impl CaseGenerator for AtOnce {
    fn cases(&mut self, subject: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        let Some(others) = self.rounds.next(rng) else { return Ok(None) };
        let company = Case::in_company(Company::Shared { others, variant: 0, at_once: true });
        let mut cases = self.held_at_lines(subject, &company);
        cases.extend(self.with_changers(subject, rng));
        cases.extend((0..3).map(|_| Case { stalls: self.overlap(rng), ..company.clone() }));
        Ok(Some(cases))
    }

    fn time_limit(&self) -> Option<Duration> {
        Some(self.rounds.limit)
    }

    fn learn(&mut self, run: &Execution) {
        self.rounds.regroup(run, true);
    }
}
