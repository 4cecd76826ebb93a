//! The files lever: what other file systems and networks do, and a child process that holds open files.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::CaseGenerator;
use crate::model::TestId;
use crate::provoke::budget::Budget;
use crate::provoke::case::{Case, Company, Point};
use crate::provoke::executor::Resource;
use crate::provoke::shared_file::{Call, Files, OTHER_TESTS};
use crate::provoke::subject::Subject;

/// How many other tests get the chance to start a program, and how long after ours they begin.
const OTHERS: usize = 4;
const HEAD_START: Duration = Duration::from_millis(10);
/// Each case has much the same effect every time.
const ROUNDS: usize = 4;

pub struct Systems {
    /// Those that could matter, by what the test was seen to do.
    kinds: Vec<Files>,
    /// The tests whose children could hold its files.
    siblings: Vec<TestId>,
    rounds: usize,
}

impl Systems {
    pub fn new(subject: &Subject) -> Self {
        let (executor, test) = (subject.executor, &subject.test);
        let trace = subject.trace.clone().unwrap_or_default();
        let writes =
            trace.touches.iter().any(|it| it.claims && matches!(it.resource, Resource::Path(_)));
        let has_sockets = trace.threads.iter().any(|it| it.calls[Call::Net as usize] > 0);
        // Only a program that the test starts can find its own file busy.
        let may_be_held = writes && trace.starts_processes;
        let kinds = [
            (Files::Coarse, writes),
            (Files::Reversed, trace.lists_folders),
            (Files::Sorted, trace.lists_folders),
            (Files::Short, has_sockets),
            (Files::Held, may_be_held && subject.threads().len() > 1),
        ];
        let mut siblings = executor.siblings(test).unwrap_or_default();
        siblings
            .retain(|it| may_be_held && executor.most_at_once(test, std::slice::from_ref(it)) > 1);
        let kinds = kinds.into_iter().filter_map(|(kind, matters)| matters.then_some(kind));
        Self { kinds: kinds.collect(), siblings, rounds: 0 }
    }

    fn held_by_siblings(&mut self, rng: &mut Rng) -> Option<Case> {
        rng.shuffle(&mut self.siblings);
        let mut others: Vec<_> = self.siblings.iter().take(OTHERS).cloned().collect();
        others.sort();
        let point = Point { thread: OTHER_TESTS, call: Call::Start, after: false, nth: Some(0) };
        (!others.is_empty()).then(|| Case {
            files: Some(Files::Held),
            company: Some(Company::Shared { others, variant: 0, at_once: true }),
            ..Case::stalled(point, HEAD_START)
        })
    }
}

impl CaseGenerator for Systems {
    fn cases(&mut self, _: &Subject, rng: &mut Rng, _: Budget) -> Result<Option<Vec<Case>>> {
        self.rounds += 1;
        let kinds = self.kinds.iter().filter(|_| self.rounds <= ROUNDS);
        let mut cases: Vec<_> =
            kinds.map(|kind| Case { files: Some(*kind), ..Case::default() }).collect();
        if self.rounds <= ROUNDS.max(self.siblings.len() / OTHERS) {
            cases.extend(self.held_by_siblings(rng));
        }
        Ok(Some(cases).filter(|cases| !cases.is_empty()))
    }
}
