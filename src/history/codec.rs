//! Format 2 of the sections that hold names and runs. Any change here needs a new version, so new
//! data goes into the optional [`Fields`] instead.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;

use super::fields::Fields;
use super::index::Entry;
use super::segment::{Name, Segment, Spans, StoredFailure, StoredRun};
use super::wire::{Reader, Writer};
use crate::model::{
    Code, Fingerprint, Outcome, PastAttempt, RunInfo, RunKind, Secrets, Tally, Verdict,
};

// The most in one file.
const MOST_NAMES: usize = 2_500_000;
const MOST_NAME_BYTES: u64 = 200 << 20;

// A value is stored as its place in its table.
const KINDS: [RunKind; 3] = [RunKind::Run, RunKind::Gate, RunKind::Repeat];
const OUTCOMES: [Outcome; 3] = [Outcome::Pass, Outcome::Fail, Outcome::Skip];
const VERDICTS: [Verdict; 6] = [
    Verdict::Flaky,
    Verdict::Failed,
    Verdict::Excused,
    Verdict::Unrun,
    Verdict::Passed,
    Verdict::Skipped,
];
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

fn code<T: PartialEq>(table: &[T], value: &T) -> usize {
    table.iter().position(|known| known == value).expect("the table lists every value")
}

fn read_code<T: Copy>(input: &mut Reader, table: &[T]) -> Option<T> {
    table.get(input.get::<usize>()?).copied()
}

fn read_fingerprint(input: &mut Reader) -> Option<Fingerprint> {
    input.get().map(u64::from_le_bytes).map(Fingerprint)
}

/// Each name follows its suite, which is left out while it stays the same. Its secrets are masked.
pub fn encode_names<'a>(names: impl ExactSizeIterator<Item = Name<'a>>) -> Vec<u8> {
    let mut out = Writer::default();
    let mut current = "";
    out.list(names, |out, Name { suite, name }| {
        out.put(((suite != current).then_some(suite), Secrets::of_process().mask_name(name)));
        current = suite;
    });
    out.bytes
}

fn decode_names(bytes: &[u8]) -> Option<Vec<Name<'_>>> {
    let mut suite = "";
    let names = Reader::whole(bytes, |input| {
        input.list(|input| {
            suite = input.get::<Option<_>>()?.unwrap_or(suite);
            Some(Name { suite, name: input.get()? })
        })
    });
    names.filter(|names| can_hold(names))
}

/// A suite counts for each of its tests, as it does when they are hashed.
pub fn can_hold(names: &[Name]) -> bool {
    let bytes = names.iter().map(|test| (test.suite.len() + test.name.len()) as u64);
    names.len() <= MOST_NAMES && bytes.sum::<u64>() <= MOST_NAME_BYTES
}

/// A run's id and time are in the index, and not repeated here.
pub fn encode_runs<'a>(
    test_sets: impl ExactSizeIterator<Item = &'a Spans>,
    runs: &'a [StoredRun],
) -> Vec<u8> {
    let mut out = Writer::default();
    out.list(test_sets, |out, test_set| {
        let mut end = 0;
        out.list(test_set, |out, span| {
            out.put((span.start - end, span.end - span.start));
            end = span.end;
        });
    });
    out.list(runs, |out, run| {
        write_info(out, &run.info);
        out.put(run.test_set);
        out.list(&run.past_failures, write_past_failure);
        run.fields.write(out);
    });
    out.bytes
}

/// Reads one run in the layout of some format. It refuses a run that weighs more than its entry says.
pub type ReadRun = for<'a> fn(&mut Reader<'a>, &Entry) -> Option<StoredRun<'a>>;

/// Every number in the result is in range, and its runs are those of `entries`.
pub fn decode<'a>(
    entries: &[Entry],
    names: &'a [u8],
    runs: &'a [u8],
    read_run: ReadRun,
) -> Option<Segment<'a>> {
    let names = decode_names(names)?;
    let tests = names.len() as u32;
    Reader::whole(runs, |input| {
        let test_sets = input.list(|input| {
            let mut end = 0u32;
            input.list(|input| {
                let start = end.checked_add(input.get()?)?;
                end = start.checked_add(input.get()?).filter(|&end| end <= tests)?;
                Some(start..end)
            })
        })?;
        let mut entries = entries.iter();
        let runs = input.list(|input| {
            let run = read_run(input, entries.next()?)?;
            let known = run.past_failures.iter().all(|past_failure| past_failure.test < tests);
            (known && run.test_set < test_sets.len()).then_some(run)
        })?;
        entries.next().is_none().then_some(Segment { names, test_sets, runs })
    })
}

pub fn read_run<'a>(input: &mut Reader<'a>, entry: &Entry) -> Option<StoredRun<'a>> {
    let run = StoredRun {
        info: Cow::Owned(read_info(input, entry)?),
        test_set: input.get()?,
        past_failures: input.list(|input| {
            let test = input.get()?;
            let past_failure = read_past_failure(input, test)?;
            Some(StoredFailure { fields: Fields::read(input)?, ..past_failure })
        })?,
        fields: Fields::read(input)?,
    };
    (run.entry().kibibytes <= entry.kibibytes).then_some(run)
}

fn write_info<'a>(out: &mut Writer<'a>, info: &'a RunInfo) {
    let Code { commit, dirty, files, build, flags: _, packages } = &info.code;
    out.put((code(&KINDS, &info.kind), info.incomplete, info.ok, dirty));
    out.option(info.branch.as_deref(), Writer::text);
    out.put(build.map(Fingerprint::bytes));
    // The names come apart from the fingerprints, so that they compress to a single repeat.
    out.list(packages.keys(), |out, name| out.text(name));
    packages.values().for_each(|package| out.put(package.bytes()));
    out.put(files.map(Fingerprint::bytes));
    out.option(commit.as_deref(), write_commit);
    out.list(&info.sources, |out, source| out.put(source.bytes()));
}

/// All but what the optional fields hold.
pub fn read_info(input: &mut Reader, entry: &Entry) -> Option<RunInfo> {
    let kind = read_code(input, &KINDS)?;
    let (incomplete, ok, dirty) = input.get()?;
    let branch = input.option(Reader::text)?.map(str::to_owned);
    let build = input.option(read_fingerprint)?;
    let names = input.list(Reader::text)?.into_iter();
    let packages = names.map(|name| Some((name.into(), read_fingerprint(input)?)));
    let packages = packages.collect::<Option<_>>()?;
    let files = input.option(read_fingerprint)?;
    let commit = input.option(read_commit)?;
    Some(RunInfo {
        url: None,
        id: entry.key.id,
        time: Timestamp::from_microsecond(entry.key.microsecond).ok()?,
        kind,
        branch,
        code: Code { commit, dirty, files, build, flags: Vec::new(), packages },
        sources: input.list(read_fingerprint)?,
        renames: Vec::new(),
        incomplete,
        ok,
    })
}

/// A commit's id is the largest part of a green run, so its digits are packed two to a byte.
/// `--commit` takes any text, and that is kept as it is.
fn write_commit<'a>(out: &mut Writer<'a>, commit: &'a str) {
    let digit = |digit: &u8| HEX_DIGITS.iter().position(|known| known == digit);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
    let packed: Option<Vec<u8>> = commit.as_bytes().chunks(2).map(byte).collect();
    out.put(&packed);
    if packed.is_none() {
        out.text(commit);
    }
}

fn read_commit(input: &mut Reader) -> Option<String> {
    let Some(packed) = input.get::<Option<&[u8]>>()? else {
        return input.text().map(str::to_owned);
    };
    let digits = packed.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Some(digits.map(|digit| char::from(HEX_DIGITS[usize::from(digit)])).collect())
}

fn write_past_failure<'a>(out: &mut Writer<'a>, past_failure: &'a StoredFailure) {
    out.put(past_failure.test);
    out.text(&past_failure.message);
    out.option(past_failure.location.as_ref(), |out, (file, line)| {
        out.text(file);
        out.put(line);
    });
    out.put((code(&VERDICTS, &past_failure.verdict), past_failure.blocking, past_failure.outage));
    out.put(past_failure.tally.map(|tally| (tally.passes, tally.failures)));
    out.list(&past_failure.attempts, |out, attempt| {
        let millis = attempt.duration.map(|time| time.as_millis().try_into().unwrap_or(u32::MAX));
        out.put((code(&OUTCOMES, &attempt.outcome), millis));
    });
    past_failure.fields.write(out);
}

/// What lies between a failure's test and its optional fields.
pub fn read_past_failure<'a>(input: &mut Reader<'a>, test: u32) -> Option<StoredFailure<'a>> {
    Some(StoredFailure {
        test,
        fields: Fields::default(),
        message: input.text()?.into(),
        location: input.option(|input| Some((input.text()?.into(), input.get()?)))?,
        verdict: read_code(input, &VERDICTS)?,
        blocking: input.get()?,
        outage: input.get()?,
        tally: input.option(|input| {
            let (passes, failures): (u64, u64) = input.get()?;
            passes.checked_add(failures).map(|_| Tally { passes, failures })
        })?,
        attempts: input.list(|input| {
            let outcome = read_code(input, &OUTCOMES)?;
            let millis = input.get::<Option<u32>>()?;
            Some(PastAttempt { outcome, duration: millis.map(|n| Duration::from_millis(n.into())) })
        })?,
    })
}
