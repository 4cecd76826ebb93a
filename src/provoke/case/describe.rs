//! A case in words.

use std::fmt;

use super::{
    Boundary, Calls, Case, Company, Crossing, LinePause, Point, Stall, TEST_THREAD, Zone, lineage,
};
use crate::model::{TestId, text};
use crate::provoke::shared_file::{ANY_WORKER, Call, EACH_WORKER, Files, OTHER_TESTS};

impl Case {
    /// What it does, as a phrase that follows "it fails".
    pub fn describe(&self) -> String {
        let company = self.company.as_ref().map(|company| match company {
            Company::Shared { others, at_once: false, .. } => {
                format!("after {} in one process", names(others))
            }
            Company::Shared { others, .. } => {
                format!("while its process also runs {}", names(others))
            }
            Company::Among { others } => format!("while other processes run {}", names(others)),
            Company::Beside { other, .. } => format!("while `{other}` runs in another process"),
        });
        let stalls = self.stalls.iter().filter(|_| company.is_none());
        let lines = self.line_pauses().iter().map(LinePause::to_string);
        let stalls = stalls
            .map(Stall::to_string)
            .chain(lines)
            .reduce(|all, next| format!("{all}, and also {next}"));
        let stalls = stalls.map(|stalls| format!("when {stalls}"));
        let parts = company
            .into_iter()
            .chain(self.clock.map(|crossing| format!("when {crossing}")))
            .chain(self.zone.map(|it| zone(it).into()))
            .chain(self.files.map(|it| files(it).into()))
            .chain(self.random.map(|seed| format!("with the random seed {seed}")))
            .chain(
                self.cores.map(|cores| format!("on a machine with {}", text::count(cores, "core"))),
            )
            .chain(self.load.then(|| "while the other cores are busy".into()))
            .chain(stalls);
        parts.reduce(|all, part| format!("{all} and {part}")).unwrap_or_else(|| {
            let build = if self.lines.is_some() { " of the instrumented build" } else { "" };
            format!("in plain runs{build}")
        })
    }
}

fn zone(zone: Zone) -> &'static str {
    match zone {
        Zone::East => "in a time zone 13:45 hours ahead of UTC",
        Zone::West => "in a time zone 11 hours behind UTC",
        Zone::Spring => "on the day when daylight saving starts, at 02:00",
        Zone::Autumn => "on the day when daylight saving ends, at 02:00",
    }
}

fn files(files: Files) -> &'static str {
    match files {
        Files::Coarse => "when the times of files are kept to the second",
        Files::Sorted => "when a folder is listed by name",
        Files::Reversed => "when a folder is listed in reverse order of names",
        Files::Short => "when what is sent over a socket goes in two parts",
        Files::Held => "when another thread's child process still holds a file that it wrote",
    }
}

/// "`a` and `b`", "12 other tests".
pub fn names(tests: &[TestId]) -> String {
    if tests.len() > 3 {
        return text::count(tests.len(), "other test");
    }
    tests.iter().map(|test| format!("`{}`", test.name)).collect::<Vec<_>>().join(" and ")
}

/// "1st", "12th", for a count from 1.
fn ordinal(n: u64) -> String {
    let suffix = match (n % 100, n % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{n}{suffix}")
}

impl Point {
    pub fn who(self) -> String {
        match self.thread {
            EACH_WORKER => "each thread that the test starts".into(),
            ANY_WORKER => "one of the threads that the test starts".into(),
            OTHER_TESTS => "each other test".into(),
            0 => "the main thread".into(),
            TEST_THREAD => "the test's own thread".into(),
            id => {
                let path = lineage(id).into_iter().skip(1).rev();
                let path: Vec<_> =
                    path.map(|nth| format!("the {} thread", ordinal(nth.into()))).collect();
                format!("{} started by the test", path.join(" started by "))
            }
        }
    }

    pub fn when(self) -> String {
        let call = match self.call {
            Call::Start => return "as it starts".into(),
            Call::Spawn => "start of a thread",
            Call::Sleep => "sleep",
            Call::Wake => "waking of another thread",
            Call::Wait => "wait",
            Call::Clock => "look at the clock",
            Call::Yield => "yield",
            Call::Net => "socket call",
            Call::File => "file call",
            Call::Io => "read or write",
            Call::Alloc => "allocation",
            Call::Change => "call that follows a change of the environment",
        };
        let which = match self.nth {
            Some(nth) if self.thread == ANY_WORKER => {
                format!("their {}", ordinal(nth.saturating_add(1)))
            }
            Some(nth) => format!("its {}", ordinal(nth.saturating_add(1))),
            None => "each".into(),
        };
        format!("{} {which} {call}", if self.after { "after" } else { "before" })
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} pauses for {} {}",
            self.point.who(),
            text::duration(self.pause),
            self.point.when()
        )
    }
}

impl fmt::Display for LinePause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (who, which) = match self.calls {
            Calls::Nth(nth) => ("a thread", format!("the {}", ordinal(nth.saturating_add(1)))),
            Calls::Every => ("each thread", "each".into()),
            Calls::FirstThread => ("the first thread to get there", "each".into()),
            Calls::LaterThreads => ("each thread but the first to get there", "each".into()),
        };
        let pause = match self.pause.as_micros() {
            micros @ ..1_000 => format!("{micros} µs"),
            _ => text::duration(self.pause),
        };
        let (location, column) = (&self.place.location, self.place.column);
        write!(f, "{who} pauses for {pause} before {which} call at {location}:{column}")
    }
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let boundary = match self.boundary {
            Boundary::Second => "a whole second",
            Boundary::Minute => "a whole minute",
            Boundary::Hour => "a whole hour",
            Boundary::Midnight => "midnight (UTC)",
            Boundary::Month => "the turn of the month (UTC)",
            Boundary::Year => "the turn of the year (UTC)",
            Boundary::LocalMidnight => "local midnight",
        };
        match self.last_read {
            _ if self.clear => write!(f, "the clock is well past {boundary}"),
            Some(read) => write!(
                f,
                "the clock passes {boundary} after the test's {} look at it",
                ordinal(read.saturating_add(1))
            ),
            None => write!(f, "the clock has just passed {boundary}"),
        }
    }
}
