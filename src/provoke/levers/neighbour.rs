//! The company lever across processes: beside a test that uses the same port or path.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::CaseGenerator;
use crate::model::TestId;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Case, Company, Point, Stall};
use crate::provoke::executor::{Resource, Trace};
use crate::provoke::shared_file::Call;
use crate::provoke::subject::Subject;

/// How long another test is watched for what it touches.
const SURVEY: Duration = Duration::from_millis(500);
/// One test is held while the other runs, but never for as long as a correct test would retry.
const SHORTEST_HOLD: Duration = Duration::from_millis(300);
const LONGEST_HOLD: Duration = Duration::from_millis(700);
/// How many others run at one time with ours, at most.
const CROWD: usize = 7;

pub struct Neighbours {
    /// The nearest first.
    unseen: VecDeque<TestId>,
    pending: VecDeque<Case>,
    /// The pairs that run side by side with no pause, which may go differently every time.
    free: Vec<Case>,
    /// Those that share something with ours, and may all run at one time.
    crowd: Vec<TestId>,
    rounds: u32,
}

impl Neighbours {
    pub fn new(subject: &Subject) -> Self {
        let (executor, test) = (subject.executor, &subject.test);
        let isolated = subject.trace.as_ref().is_some_and(|trace| trace.touches.is_empty());
        let mut others = executor.company(test);
        others.retain(|other| !isolated && executor.may_overlap(test, other));
        let common = |other: &TestId| {
            other.name.bytes().zip(test.name.bytes()).take_while(|(a, b)| a == b).count()
        };
        others.sort_by_key(|other| (other.suite != test.suite, std::cmp::Reverse(common(other))));
        Self {
            unseen: others.into(),
            pending: VecDeque::new(),
            free: Vec::new(),
            crowd: Vec::new(),
            rounds: 0,
        }
    }

    fn among(&self) -> Vec<Case> {
        let case = Case::in_company(Company::Among { others: self.crowd.clone() });
        vec![case; if self.crowd.len() > 1 { 2 } else { 0 }]
    }

    fn meet(&mut self, subject: &Subject, other: TestId, budget: Budget) -> Result<()> {
        let beside = |stall| Case::in_company(Company::Beside { other: other.clone(), stall });
        if let Some(ours) = &subject.trace {
            if subject.executor.footprints().of(&other).is_none() {
                subject.survey(&other, budget.within(SURVEY))?;
            }
            let (theirs, duration) = subject.executor.footprints().of(&other).unwrap_or_default();
            let shared = ours.shared_with(&theirs);
            if shared.is_empty() {
                return Ok(());
            }
            let hold = SHORTEST_HOLD + duration.max(subject.duration);
            let pause = Duration::from_millis(hold.min(LONGEST_HOLD).as_millis() as u64);
            let hold_theirs = points(&theirs, &shared)
                .into_iter()
                .map(|point| beside(Some(Stall { point, pause })));
            let mut hold_ours = points(ours, &shared)
                .into_iter()
                .map(|point| Case { stalls: vec![Stall { point, pause }], ..beside(None) });
            for case in hold_theirs {
                self.pending.extend([case].into_iter().chain(hold_ours.next()));
            }
            self.pending.extend(hold_ours);
        }
        self.pending.push_back(beside(None));
        self.free.push(beside(None));
        let crowd = [&self.crowd[..], std::slice::from_ref(&other)].concat();
        if crowd.len() <= CROWD && subject.executor.may_all_overlap(&subject.test, &crowd) {
            self.crowd = crowd;
            self.pending.extend(self.among());
        }
        Ok(())
    }
}

/// Just after and before the first and the last uses of what is shared.
fn points(trace: &Trace, shared: &[Resource]) -> Vec<Point> {
    let uses = trace.touches.iter().filter(|touch| shared.contains(&touch.resource));
    let mut uses: Vec<_> = uses.filter_map(|touch| touch.point).collect();
    if uses.len() > 12 {
        uses.drain(8..uses.len() - 4);
    }
    let around = |before: Point| {
        let after = Point { after: true, ..before };
        match before.call {
            // A TCP port is taken only by the `listen` that follows the `bind`.
            Call::Net => [Point { nth: before.nth.map(|nth| nth + 1), ..after }, after],
            _ => [after, before],
        }
    };
    uses.into_iter().flat_map(around).collect()
}

impl CaseGenerator for Neighbours {
    fn cases(
        &mut self,
        subject: &Subject,
        _: &mut Rng,
        budget: Budget,
    ) -> Result<Option<Vec<Case>>> {
        if self.pending.is_empty() {
            // Without a trace, running side by side is all that there is to try.
            let rounds = if subject.trace.is_some() { 10 } else { u32::MAX };
            match self.unseen.pop_front() {
                Some(other) => self.meet(subject, other, budget)?,
                None if self.free.is_empty() || self.rounds == rounds => return Ok(None),
                None => {
                    self.rounds += 1;
                    self.pending.extend(self.free.iter().cloned().chain(self.among()));
                }
            }
        }
        Ok(Some(self.pending.drain(..self.pending.len().min(2)).collect()))
    }
}
