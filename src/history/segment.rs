//! The runs of one file in memory, borrowing their texts from its bytes.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use super::fields::{Fields, Tag};
use super::index::{Entry, Key};
use crate::model::{Location, PastAttempt, PastFailure, Rename, Run, RunInfo};
use crate::model::{Secrets, Signature, Tally, TestId, Verdict};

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

/// What [`Signature::of_stored`] has worked out so far.
pub type Memo = HashMap<String, String>;

/// A set of tests by their numbers: ascending ranges that do not overlap.
pub type Spans = Vec<Range<u32>>;

#[derive(Clone)]
pub struct Segment<'a> {
    pub names: Vec<Name<'a>>,
    pub test_sets: Vec<Spans>,
    pub runs: Vec<StoredRun<'a>>,
}

#[derive(Clone)]
pub struct StoredRun<'a> {
    /// Its URL, flags and renames count for nothing here: `fields` has them.
    pub info: Cow<'a, RunInfo>,
    pub test_set: usize,
    pub past_failures: Vec<StoredFailure<'a>>,
    pub fields: Fields<'a>,
}

#[derive(Clone)]
pub struct StoredFailure<'a> {
    pub test: u32,
    pub verdict: Verdict,
    pub blocking: bool,
    pub outage: bool,
    pub attempts: Vec<PastAttempt>,
    pub tally: Option<Tally>,
    pub message: Cow<'a, str>,
    pub location: Option<(Cow<'a, str>, Option<u32>)>,
    pub fields: Fields<'a>,
}

impl<'a> Segment<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut names = Vec::with_capacity(run.tests.len() + run.past_failures.len());
        names.extend(run.tests.iter().map(Name::from));
        if names.len() <= SORTED_NAMES {
            names.sort_unstable();
        }
        let mut failed: HashMap<_, _> =
            run.past_failures.iter().map(|it| (Name::from(&it.test), None)).collect();
        for (number, name) in names.iter().enumerate() {
            if let Some(found) = failed.get_mut(name) {
                *found = Some(number);
            }
        }
        let store = |past_failure: &'a PastFailure| {
            let name = Name::from(&past_failure.test);
            let number = failed[&name].unwrap_or_else(|| {
                names.push(name);
                names.len() - 1
            });
            StoredFailure::of(past_failure, number as u32)
        };
        let past_failures = run.past_failures.iter().map(store).collect();
        let everyone = 0..names.len() as u32;
        let mut fields = Fields::default();
        run.info.url.iter().for_each(|url| fields.add(Tag::URL, url.as_bytes()));
        run.info.code.flags.iter().for_each(|flag| fields.add(Tag::FLAG, flag.as_bytes()));
        for Rename { from, to, .. } in &run.info.renames {
            let ids = [from, to]
                .map(|id| TestId::new(id.suite.clone(), Secrets::of_process().mask_name(&id.name)));
            fields.add(Tag::RENAME, serde_json::to_vec(&ids).expect("ids are plain text"));
        }
        let run = StoredRun { info: Cow::Borrowed(&run.info), test_set: 0, past_failures, fields };
        Self { names, test_sets: vec![vec![everyone]], runs: vec![run] }
    }
}

impl StoredRun<'_> {
    /// The weights are part of the format: a file that understates one is refused.
    pub fn entry(&self) -> Entry {
        let fields = self.past_failures.iter().map(|it| &it.fields).chain([&self.fields]);
        let bytes = self.bytes_without_fields() + fields.map(Fields::weight).sum::<usize>();
        Entry { key: Key::of(&self.info), kibibytes: kibibytes(bytes) }
    }

    pub fn kibibytes_without_fields(&self) -> u32 {
        kibibytes(self.bytes_without_fields())
    }

    fn bytes_without_fields(&self) -> usize {
        let info = &*self.info;
        let texts = [&info.branch, &info.code.commit].into_iter().flatten().map(String::len);
        let packages = info.code.packages.keys().map(|name| 64 + name.len());
        let past_failures = self.past_failures.iter().map(|e| {
            let file = e.location.as_ref().map_or(0, |(file, _)| file.len());
            256 + 32 * e.attempts.len() + e.message.len() + file
        });
        8 * info.sources.len() + texts.chain(packages).chain(past_failures).sum::<usize>()
    }

    /// With what the optional fields add.
    pub fn into_info(self) -> RunInfo {
        let mut info = self.info.into_owned();
        info.url = self.fields.texts(Tag::URL).next();
        info.code.flags = self.fields.texts(Tag::FLAG).collect();
        let pairs = self.fields.texts(Tag::RENAME).filter_map(|it| serde_json::from_str(&it).ok());
        info.renames = pairs.map(|(from, to)| Rename { from, to, time: info.time }).collect();
        info
    }
}

fn kibibytes(bytes: usize) -> u32 {
    (bytes / 1024 + 1).try_into().unwrap_or(u32::MAX)
}

/// Whether `message` is only the start and the end of a longer one.
pub fn lost_its_middle(message: &str) -> bool {
    message.len() > PastFailure::MESSAGE_BYTES && message.contains(" […] ")
}

impl<'a> StoredFailure<'a> {
    fn of(past_failure: &'a PastFailure, test: u32) -> Self {
        let mut fields = Fields::default();
        fields.mark(Tag::CUT_SHORT, past_failure.cut_short);
        fields.mark(Tag::BLAMED, past_failure.blamed);
        past_failure.body.iter().for_each(|body| fields.add(Tag::BODY, body.bytes().to_vec()));
        if lost_its_middle(&past_failure.message) {
            fields.add(Tag::DIGEST, past_failure.signature.digest().bytes().to_vec());
        }
        Self {
            test,
            verdict: past_failure.verdict,
            blocking: past_failure.blocking,
            outage: past_failure.outage,
            attempts: past_failure.attempts.clone(),
            tally: past_failure.tally,
            message: past_failure.message.as_str().into(),
            location: past_failure.location.as_ref().map(|at| (at.file.as_str().into(), at.line)),
            fields,
        }
    }

    pub fn into_model(self, test: TestId, memo: &mut Memo) -> PastFailure {
        let location = self.location.map(|(file, line)| Location { file: file.into(), line });
        let digest = self.fields.fingerprint(Tag::DIGEST);
        PastFailure {
            test,
            verdict: self.verdict,
            blocking: self.blocking,
            outage: self.outage,
            cut_short: self.fields.get(Tag::CUT_SHORT).is_some(),
            blamed: self.fields.get(Tag::BLAMED).is_some(),
            attempts: self.attempts,
            tally: self.tally,
            signature: Signature::of_stored(location.as_ref(), &self.message, digest, memo),
            message: self.message.into(),
            body: self.fields.fingerprint(Tag::BODY),
            location,
        }
    }
}
