//! What the histories of all environments say, with each test once.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::time::Duration;

use jiff::Timestamp;

use super::finding::{Diagnosis, Finding, Note, Reproduction};
use super::{Environment, Fingerprint, Group, Mark, Severity, State, Tally, TestId, TestStatus};

#[derive(Debug, Default)]
pub struct Overview {
    /// One for each environment, sorted.
    pub timelines: Vec<Timeline>,
    /// Every test that has failed, has a pin or has a finding. Those with a state come first, and
    /// the worst of them first.
    pub tests: Vec<TestView>,
    pub groups: Vec<Group>,
    /// Part of the history could not be read.
    pub damaged: bool,
}

/// The recent runs of one environment.
#[derive(Debug)]
pub struct Timeline {
    pub environment: Environment,
    /// Oldest first.
    pub runs: Vec<BriefRun>,
    pub older_runs: u64,
}

#[derive(Debug)]
pub struct BriefRun {
    pub time: Timestamp,
    pub commit: Option<String>,
    /// The page of the CI job.
    pub url: Option<String>,
    pub ok: bool,
}

/// One test in all environments.
#[derive(Debug, Default)]
pub struct TestView {
    /// Its record is the sum of those in `places`.
    pub test_status: TestStatus,
    /// The environments in which it has had trouble, the worst first. If there are none, all in
    /// which it ran.
    pub places: Vec<Place>,
    /// The other environments in which it ran, as places among the timelines.
    pub sound_in: Vec<usize>,
    pub severity: Option<Severity>,
    /// It no longer exists, so it has no state unless it has a pin.
    pub deleted: bool,
    /// The ids that it had before it was renamed or moved.
    pub former_ids: Vec<TestId>,
    /// Oldest first.
    pub notes: Vec<Note>,
    pub owners: Vec<String>,
}

/// One test in one environment.
#[derive(Debug)]
pub struct Place {
    /// The environment's place among the timelines.
    pub timeline: usize,
    pub test_status: TestStatus,
    /// Oldest first.
    pub failures: Vec<FailedRun>,
    /// Its marks in the environment's latest runs, each with the number of runs that came after.
    pub row: Vec<(usize, Mark)>,
    pub rise: Option<Rise>,
    /// How often the tests that it used to run with have run without it since.
    pub missed: u64,
    /// The fingerprint of its body in the source when it last failed, if that was found.
    pub body: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug)]
pub struct FailedRun {
    /// The run's place in its timeline.
    pub run: usize,
    pub mark: Mark,
    /// Its whole group failed.
    pub in_group: bool,
    /// What a flaky failure cost. `None` for any other, and where no merge was waiting for the run.
    pub charge: Option<Charge>,
}

#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub blocked: bool,
    pub retry_time: Duration,
}

/// A test is flaky in more of its latest runs than chance explains. Flaky runs count as failures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rise {
    pub before: Tally,
    pub lately: Tally,
}

/// One failure of a test, with its run.
#[derive(Clone, Copy)]
pub struct Occurrence<'a> {
    pub environment: &'a Environment,
    pub run: &'a BriefRun,
}

/// What the flaky failures of some tests cost in one run, or the sum of many.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Flaky failures, and those of them that blocked.
    pub flakes: u64,
    pub blocking: u64,
    /// Runs that one of them blocked, and runs that stayed green in spite of one.
    pub red_runs: u64,
    pub saved_runs: u64,
    pub retry_time: Duration,
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            flakes: a.flakes + b.flakes,
            blocking: a.blocking + b.blocking,
            red_runs: a.red_runs + b.red_runs,
            saved_runs: a.saved_runs + b.saved_runs,
            retry_time: a.retry_time + b.retry_time,
        })
    }
}

impl Overview {
    pub fn total_runs(&self) -> u64 {
        self.timelines.iter().map(|it| it.older_runs + it.runs.len() as u64).sum()
    }

    /// The failing, flaky, suspected and pinned tests, worst first.
    pub fn listed(&self) -> impl Iterator<Item = &TestView> + Clone {
        self.tests.iter().take_while(|test| test.test_status.state.is_some())
    }

    pub fn find(&self, id: &TestId) -> Option<&TestView> {
        self.tests.iter().find(|test| test.id() == id)
    }

    /// Adds a test of which nothing is known, unless it is there already.
    pub fn include(&mut self, id: &TestId) {
        if self.find(id).is_none() {
            let test_status = TestStatus { test: id.clone(), ..TestStatus::default() };
            self.tests.push(TestView { test_status, ..TestView::default() });
        }
    }

    pub fn members<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a TestView> + Clone {
        self.tests.iter().filter(|test| group.tests.binary_search(test.id()).is_ok())
    }

    /// The worst first. There is at least one.
    pub fn tests_of<'a>(&'a self, topic: Topic<'a>) -> Vec<&'a TestView> {
        match topic {
            Topic::Test(test) => vec![test],
            Topic::Group(group) => self.members(group).collect(),
        }
    }

    pub fn group_of(&self, test: &TestView) -> Option<&Group> {
        self.groups.iter().find(|group| group.tests.binary_search(test.id()).is_ok())
    }

    /// A group is one finding, so such a test is named there and nowhere else.
    pub fn is_only_in_group(&self, test: &TestView) -> bool {
        test.test_status.quarantine.is_none()
            && !test.test_status.record.flaky
            && self.group_of(test).is_some()
    }

    pub fn environment(&self, place: &Place) -> &Environment {
        &self.timelines[place.timeline].environment
    }

    /// The failures of `test`, in no order. Those that its state rests on, if it has any: for a
    /// flaky test, a run in which it was simply broken is beside the point.
    pub fn failures<'a>(&'a self, test: &'a TestView) -> impl Iterator<Item = Occurrence<'a>> {
        let TestStatus { record, failing, .. } = &test.test_status;
        let only_flaky = record.flaky_runs > 0 && failing.is_none();
        test.places.iter().flat_map(move |place| {
            let Timeline { environment, runs, .. } = &self.timelines[place.timeline];
            let counted =
                place.failures.iter().filter(move |it| !only_flaky || it.mark == Mark::Flaky);
            counted.map(move |it| Occurrence { environment, run: &runs[it.run] })
        })
    }

    /// When `test` was first seen to fail.
    pub fn first_seen(&self, test: &TestView) -> Option<Timestamp> {
        self.failures(test).map(|failure| failure.run.time).min()
    }

    /// The newest first.
    pub fn last_failures<'a>(&'a self, test: &'a TestView, most: usize) -> Vec<Occurrence<'a>> {
        let mut failures: Vec<_> = self.failures(test).collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.run.time));
        failures.truncate(most);
        failures
    }

    /// What `tests` cost in each run in which they flaked, by timeline and run. Every figure of
    /// cost comes from here, so a run that several of them blocked is always one red run.
    pub fn costs<'a>(
        &self,
        tests: impl IntoIterator<Item = &'a TestView>,
    ) -> BTreeMap<(usize, usize), Cost> {
        let mut costs = BTreeMap::<_, Cost>::new();
        for place in tests.into_iter().flat_map(|test| &test.places) {
            for failure in place.failures.iter().filter(|it| it.mark == Mark::Flaky) {
                let cost = costs.entry((place.timeline, failure.run)).or_default();
                cost.flakes += 1;
                if let Some(Charge { blocked, retry_time }) = failure.charge {
                    cost.blocking += u64::from(blocked);
                    cost.red_runs |= u64::from(blocked);
                    cost.saved_runs =
                        u64::from(self.timelines[place.timeline].runs[failure.run].ok);
                    cost.retry_time += retry_time;
                }
            }
        }
        costs
    }

    pub fn cost<'a>(&self, tests: impl IntoIterator<Item = &'a TestView>) -> Cost {
        self.costs(tests).into_values().sum()
    }
}

impl TestView {
    pub fn id(&self) -> &TestId {
        &self.test_status.test
    }

    /// The environments in which something is wrong with it today.
    pub fn troubled_places(&self) -> impl Iterator<Item = &Place> + Clone {
        self.places.iter().filter(|place| place.is_troubled())
    }

    pub fn rise(&self) -> Option<Rise> {
        self.troubled_places().find_map(|place| place.rise)
    }

    /// It was flaky, still exists, and has earned its release everywhere.
    pub fn has_recovered(&self) -> bool {
        let TestStatus { state, record, .. } = &self.test_status;
        record.flaky_runs > 0 && !self.deleted && *state != Some(State::Flaky)
    }

    /// What has been found since it was last verified as fixed, the newest first.
    pub fn findings(&self) -> impl Iterator<Item = &Note> + Clone {
        self.notes.iter().rev().take_while(|note| note.finding != Finding::Verified)
    }

    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.findings().find_map(|note| note.finding.diagnosis())
    }

    pub fn reproduction(&self) -> Option<&Reproduction> {
        self.findings().find_map(|note| note.finding.reproduction())
    }
}

impl Place {
    /// A pin alone is no trouble.
    pub fn is_troubled(&self) -> bool {
        let TestStatus { state, record, failing, .. } = &self.test_status;
        match state {
            Some(State::Pinned) => record.suspected || failing.is_some(),
            state => state.is_some(),
        }
    }
}

/// What an issue is about.
#[derive(Clone, Copy, Debug)]
pub enum Topic<'a> {
    Test(&'a TestView),
    Group(&'a Group),
}
