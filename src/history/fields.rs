//! The optional fields of a run or a failure, which is where the format grows.
//!
//! A field is a number and some bytes that refer to nothing outside themselves. So a release that
//! does not know the number passes over the field when it reads, and keeps it when it rewrites a
//! file. A number is never given a second meaning.

use std::borrow::Cow;

use super::wire::{Reader, Writer};
use crate::model::Fingerprint;

/// Says which field this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u32);

impl Tag {
    /// Of a run: the page of its CI job, as text.
    pub const URL: Self = Self(1);
    /// Of a run: one build flag, as text. It comes once for each flag.
    pub const FLAG: Self = Self(2);
    /// Of a failure, and empty: it got too few retries to teach anything.
    pub const CUT_SHORT: Self = Self(3);
    /// Of a failure, and empty: a change was shown to be the cause.
    pub const BLAMED: Self = Self(4);
    /// Of a failure whose message lost its middle: the 8 bytes of its signature's digest.
    pub const DIGEST: Self = Self(5);
    /// Of a failure: the 8 bytes of the fingerprint of its test's body.
    pub const BODY: Self = Self(6);
    /// Of a run: a test's old id and its new one, as a JSON list. It comes once for each test.
    pub const RENAME: Self = Self(7);
}

#[derive(Clone, Debug, Default)]
pub struct Fields<'a>(Vec<(Tag, Cow<'a, [u8]>)>);

impl<'a> Fields<'a> {
    pub fn add(&mut self, tag: Tag, value: impl Into<Cow<'a, [u8]>>) {
        self.0.push((tag, value.into()));
    }

    /// Adds an empty field if `set`.
    pub fn mark(&mut self, tag: Tag, set: bool) {
        if set {
            self.add(tag, Vec::new());
        }
    }

    pub fn get(&self, tag: Tag) -> Option<&[u8]> {
        self.all(tag).next()
    }

    pub fn fingerprint(&self, tag: Tag) -> Option<Fingerprint> {
        Some(Fingerprint(u64::from_le_bytes(self.get(tag)?.try_into().ok()?)))
    }

    pub fn texts(&self, tag: Tag) -> impl Iterator<Item = String> {
        self.all(tag).map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub fn remove(&mut self, tag: Tag) {
        self.0.retain(|(known, _)| *known != tag);
    }

    pub fn values_mut(&mut self, tags: &[Tag]) -> impl Iterator<Item = &mut Cow<'a, [u8]>> {
        self.0.iter_mut().filter(|(tag, _)| tags.contains(tag)).map(|(_, value)| value)
    }

    fn all(&self, tag: Tag) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |(known, _)| *known == tag).map(|(_, value)| &**value)
    }

    /// About how much memory they take once loaded. It is the same whichever tags a release knows.
    pub fn weight(&self) -> usize {
        self.0.iter().map(|(_, value)| 32 + value.len()).sum()
    }

    pub fn write(&self, out: &mut Writer) {
        out.list(&self.0, |out, (tag, value)| out.put((tag.0, value)));
    }

    pub fn read(input: &mut Reader<'a>) -> Option<Self> {
        input.list(|input| Some((Tag(input.get()?), Cow::Borrowed(input.get()?)))).map(Self)
    }
}
