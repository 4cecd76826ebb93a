//! A case: everything that we change about one run of a test.

mod describe;
mod seed;

use std::time::Duration;

use crate::model::finding::Lever;
use crate::model::{Location, TestId};
use crate::provoke::shared_file::{self, Call, Files, OTHER_TESTS};

pub use describe::names;
pub use seed::{CALLS, ZONES};

/// By how much a rule that applies many times may delay a test in all.
pub const ALLOWANCE: Duration = Duration::from_millis(300);
/// The id of the thread that runs the test, when it runs alone.
pub const TEST_THREAD: u64 = shared_file::child_id(0, 1);

/// The default is a plain run. A case holds no address, path or date, so it means the same on any
/// machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Case {
    pub load: bool,
    pub cores: Option<u64>,
    pub random: Option<u64>,
    pub clock: Option<Crossing>,
    pub zone: Option<Zone>,
    pub files: Option<Files>,
    pub stalls: Vec<Stall>,
    pub company: Option<Company>,
    /// With these pauses, or with none as their control, in the instrumented build.
    pub lines: Option<Vec<LinePause>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinePause {
    pub place: Place,
    pub calls: Calls,
    pub pause: Duration,
}

/// A call in the workspace's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub location: Location,
    pub column: u32,
    /// Stands for it in a seed, and survives edits elsewhere.
    pub tag: String,
}

/// Which of the calls from one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Calls {
    /// Counted from 0, over all threads.
    Nth(u64),
    Every,
    /// All those of the thread that comes first.
    FirstThread,
    LaterThreads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stall {
    pub point: Point,
    pub pause: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// A thread's id, or one of the shared file's wildcards.
    pub thread: u64,
    pub call: Call,
    pub after: bool,
    /// Counted from 0; `None` for each such call.
    pub nth: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Crossing {
    pub boundary: Boundary,
    /// The last read of the wall clock before the boundary; `None` if the clock starts on it.
    pub last_read: Option<u64>,
    /// How long before the boundary the clock starts.
    pub lead: Duration,
    /// As a control, the clock is shifted as far, but to a moment that is clear of every boundary.
    pub clear: bool,
}

impl Crossing {
    /// With no boundary, and no wait for one.
    pub fn shift_alone(self) -> Self {
        Self { last_read: None, lead: Duration::ZERO, clear: true, ..self }
    }
}

/// The machine's time zone: far from UTC, or one whose clocks go forward or back today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Zone {
    East,
    West,
    Spring,
    Autumn,
}

/// Each is also all those before it, but for the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    Second,
    Minute,
    Hour,
    Midnight,
    Month,
    Year,
    LocalMidnight,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Company {
    /// In one process. The others start first, in an order that `variant` chooses: each when the
    /// one before has ended, or all at once.
    Shared { others: Vec<TestId>, variant: u64, at_once: bool },
    /// In two processes. The one that has a stall starts first, and the other runs in its pause.
    Beside { other: TestId, stall: Option<Stall> },
    /// Each in a process of its own, all at one time, as on a machine with that many cores.
    Among { others: Vec<TestId> },
}

impl Case {
    pub fn stalled(point: Point, pause: Duration) -> Self {
        Self { stalls: vec![Stall { point, pause }], ..Self::default() }
    }

    pub fn at_lines(pauses: Vec<LinePause>) -> Self {
        Self { lines: Some(pauses), ..Self::default() }
    }

    pub fn line_pauses(&self) -> &[LinePause] {
        self.lines.as_deref().unwrap_or_default()
    }

    /// A run of the same build with no lever.
    pub fn control(&self) -> Self {
        Self { lines: self.lines.as_ref().map(|_| Vec::new()), ..Self::default() }
    }

    pub fn in_company(company: Company) -> Self {
        Self { company: Some(company), ..Self::default() }
    }

    /// The lever that leads; a stall may support another.
    pub fn lever(&self) -> Option<Lever> {
        let used = [
            (Lever::Files, self.files.is_some()),
            (Lever::Company, self.company.is_some()),
            (Lever::Clock, self.clock.is_some() || self.zone.is_some()),
            (Lever::Random, self.random.is_some()),
            (Lever::Threads, self.cores.is_some()),
            (Lever::Load, self.load),
            (Lever::Stall, !self.pause().is_zero()),
        ];
        used.into_iter().find_map(|(lever, used)| used.then_some(lever))
    }

    /// The other tests that it runs.
    pub fn others(&self) -> &[TestId] {
        match &self.company {
            Some(Company::Shared { others, .. } | Company::Among { others }) => others,
            Some(Company::Beside { other, .. }) => std::slice::from_ref(other),
            None => &[],
        }
    }

    /// For a case that has company and pauses the test too: that pause alone, which may be all that
    /// it takes. A late start changes nothing by itself.
    pub fn without_company(&self) -> Option<Self> {
        let own =
            |stall: &&Stall| stall.point.thread != OTHER_TESTS && stall.point.call != Call::Start;
        let stalls: Vec<_> = self.stalls.iter().filter(own).copied().collect();
        let alone = Self { stalls, lines: self.lines.clone(), ..Self::default() };
        (self.company.is_some() && alone.lever().is_some()).then_some(alone)
    }

    /// Its longest pause.
    pub fn pause(&self) -> Duration {
        let lines = self.line_pauses().iter().map(|line| line.pause);
        self.stalls.iter().map(|stall| stall.pause).chain(lines).max().unwrap_or_default()
    }

    /// The same case with pauses of this length.
    pub fn with_pause(&self, pause: Duration) -> Self {
        let stalls = self.stalls.iter().map(|stall| Stall { pause, ..*stall }).collect();
        let mut lines = self.lines.clone();
        lines.iter_mut().flatten().for_each(|line| line.pause = pause);
        Self { stalls, lines, ..self.clone() }
    }

    /// The levers that it cannot do without the preloaded library.
    pub fn needs_library(&self) -> bool {
        let holds = matches!(self.company, Some(Company::Beside { stall: Some(_), .. }));
        holds
            || self.files.is_some()
            || self.random.is_some()
            || self.clock.is_some()
            || !self.stalls.is_empty()
    }
}

/// The ordinals that lead from the main thread to the one with this id.
pub fn lineage(thread: u64) -> Vec<u8> {
    thread.to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect()
}
