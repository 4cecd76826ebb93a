//! The runs of one file in memory, borrowing their texts from its bytes.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::index::{Entry, Key};
use crate::model::{Exception, Location, PastAttempt, Run, RunInfo, Signature};
use crate::model::{Tally, TestId, Verdict};

/// Sorted names compress better, but past this many sorting would be most of a recording's time.
const SORTED_NAMES: usize = 20_000;

/// A borrowed [`TestId`], which hashes like one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name<'a> {
    pub suite: &'a str,
    pub name: &'a str,
}

impl<'a> From<&'a TestId> for Name<'a> {
    fn from(test: &'a TestId) -> Self {
        Self { suite: &test.suite, name: &test.name }
    }
}

impl indexmap::Equivalent<TestId> for Name<'_> {
    fn equivalent(&self, test: &TestId) -> bool {
        *self == test.into()
    }
}

/// A set of tests by their numbers: ascending ranges that do not overlap.
pub type Spans = Vec<Range<u32>>;

#[derive(Clone)]
pub struct Segment<'a> {
    pub names: Vec<Name<'a>>,
    pub rosters: Vec<Spans>,
    pub runs: Vec<StoredRun<'a>>,
}

#[derive(Clone)]
pub struct StoredRun<'a> {
    pub info: Cow<'a, RunInfo>,
    pub roster: usize,
    pub exceptions: Vec<StoredException<'a>>,
}

#[derive(Clone)]
pub struct StoredException<'a> {
    pub test: u32,
    pub verdict: Verdict,
    pub blocking: bool,
    pub outage: bool,
    pub attempts: Vec<PastAttempt>,
    pub tally: Option<Tally>,
    pub signature: &'a str,
    pub message: &'a str,
    pub location: Option<(&'a str, Option<u32>)>,
}

impl<'a> Segment<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut names = Vec::with_capacity(run.tests.len() + run.exceptions.len());
        names.extend(run.tests.iter().map(Name::from));
        if names.len() <= SORTED_NAMES {
            names.sort_unstable();
        }
        let mut failed: HashMap<_, _> =
            run.exceptions.iter().map(|it| (Name::from(&it.test), None)).collect();
        for (number, name) in names.iter().enumerate() {
            if let Some(found) = failed.get_mut(name) {
                *found = Some(number);
            }
        }
        let store = |exception: &'a Exception| {
            let name = Name::from(&exception.test);
            let number = failed[&name].unwrap_or_else(|| {
                names.push(name);
                names.len() - 1
            });
            StoredException {
                test: number as u32,
                verdict: exception.verdict,
                blocking: exception.blocking,
                outage: exception.outage,
                attempts: exception.attempts.clone(),
                tally: exception.tally,
                signature: exception.signature.as_str(),
                message: &exception.message,
                location: exception.location.as_ref().map(|at| (at.file.as_str(), at.line)),
            }
        };
        let exceptions = run.exceptions.iter().map(store).collect();
        let everyone = 0..names.len() as u32;
        let run = StoredRun { info: Cow::Borrowed(&run.info), roster: 0, exceptions };
        Self { names, rosters: vec![vec![everyone]], runs: vec![run] }
    }
}

impl StoredRun<'_> {
    /// The weights are part of the format: a file that understates one is refused.
    pub fn entry(&self) -> Entry {
        let info = &*self.info;
        let texts = [&info.branch, &info.code.commit].into_iter().flatten().map(String::len);
        let packages = info.code.packages.keys().map(|name| 64 + name.len());
        let exceptions = self.exceptions.iter().map(|e| {
            let file = e.location.map_or(0, |(file, _)| file.len());
            256 + 32 * e.attempts.len() + e.signature.len() + e.message.len() + file
        });
        let bytes = 8 * info.sources.len() + texts.chain(packages).chain(exceptions).sum::<usize>();
        Entry { key: Key::of(info), kibibytes: (bytes / 1024 + 1).try_into().unwrap_or(u32::MAX) }
    }
}

impl StoredException<'_> {
    pub fn into_model(self, test: TestId) -> Exception {
        Exception {
            cut_short: false,
            blamed: false,
            test,
            verdict: self.verdict,
            blocking: self.blocking,
            outage: self.outage,
            attempts: self.attempts,
            tally: self.tally,
            signature: Signature::from_stored(self.signature.to_owned()),
            message: self.message.to_owned(),
            location: self.location.map(|(file, line)| Location { file: file.to_owned(), line }),
        }
    }
}
