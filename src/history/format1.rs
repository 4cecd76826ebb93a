//! Reads a run of format 1, which is no longer written.
//!
//! It has no optional fields. It keeps build flags among the names of packages, and a signature
//! before each message.

use std::borrow::Cow;

use super::codec::{read_info, read_past_failure};
use super::fields::{Fields, Tag};
use super::index::Entry;
use super::segment::{StoredFailure, StoredRun, lost_its_middle};
use super::wire::Reader;
use crate::model::Fingerprint;

/// A signature that was longer than this ends in its own digest.
const LONGEST_SIGNATURE: usize = 240;

pub fn read_run<'a>(input: &mut Reader<'a>, entry: &Entry) -> Option<StoredRun<'a>> {
    let mut info = read_info(input, entry)?;
    let mut fields = Fields::default();
    for (flag, _) in info.code.packages.extract_if(.., |name, _| name.starts_with('-')) {
        fields.add(Tag::FLAG, flag.into_bytes());
    }
    let (test_set, past_failures) = (input.get()?, input.list(read_signed_past_failure)?);
    let run = StoredRun { info: Cow::Owned(info), test_set, past_failures, fields };
    (run.kibibytes_without_fields() <= entry.kibibytes).then_some(run)
}

fn read_signed_past_failure<'a>(input: &mut Reader<'a>) -> Option<StoredFailure<'a>> {
    let (test, signature) = (input.get()?, input.text()?);
    let mut past_failure = read_past_failure(input, test)?;
    if lost_its_middle(&past_failure.message) {
        past_failure.fields.add(Tag::DIGEST, digest(signature).bytes().to_vec());
    }
    Some(past_failure)
}

fn digest(signature: &str) -> Fingerprint {
    let ending = signature.rsplit_once(" #").filter(|_| signature.len() > LONGEST_SIGNATURE);
    let spelled = ending.and_then(|(_, digits)| u64::from_str_radix(digits, 16).ok());
    spelled.map_or_else(|| Fingerprint::of([signature]), Fingerprint)
}
