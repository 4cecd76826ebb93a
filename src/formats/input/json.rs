//! Walking a JSON document of any size, and handing its parts to serde one at a time.
//!
//! serde alone would hold a whole string in memory, and gives nothing of a document that is cut off.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Input;
use super::excerpt::{HEAD, TAIL};
use crate::formats::limits::NESTING;

/// One test's entry, with its strings shortened.
const PART_BYTES: usize = 64 << 20;

/// The document is cut off, or is not what its format says.
pub struct Broken;

pub type Walked<T = ()> = Result<T, Broken>;

pub struct Json<'i, 'a> {
    input: &'i mut Input<'a>,
    part: Vec<u8>,
    depth: usize,
}

impl<'i, 'a> Json<'i, 'a> {
    pub fn new(input: &'i mut Input<'a>) -> Self {
        Self { input, part: Vec::new(), depth: 0 }
    }

    /// Calls `member` with each key. It must read or skip the value.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Walked) -> Walked {
        self.sequence(b'{', b'}', |json| {
            // No key that a reader knows is longer, or has an escape.
            let mut key = [0; 32];
            let bytes = json.input.peek(key.len() + 2);
            let short = text(&bytes[..bytes.len().min(key.len() + 2)]);
            let length = short.map(|short| {
                key[..short.len()].copy_from_slice(short);
                short.len()
            });
            match length {
                Some(length) => json.input.consume(length + 2),
                None => json.skip()?,
            }
            json.expect(b':')?;
            member(json, str::from_utf8(&key[..length.unwrap_or(0)]).unwrap_or_default())
        })
    }

    /// Calls `element` before each element. It must read or skip it.
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Walked) -> Walked {
        self.sequence(b'[', b']', element)
    }

    /// Calls `visit` with each element of an array.
    pub fn each<T: DeserializeOwned>(&mut self, mut visit: impl FnMut(T)) -> Walked {
        self.array(|json| json.value().map(&mut visit))
    }

    pub fn set<T: DeserializeOwned>(&mut self, place: &mut T) -> Walked {
        self.value().map(|value| *place = value)
    }

    fn value<T: DeserializeOwned>(&mut self) -> Walked<T> {
        self.next_byte()?;
        self.part.clear();
        scan(self.input, Some(&mut self.part), false)?;
        serde_json::from_slice(&self.part)
            .or_else(|_| serde_json::from_str(&mended(&mut self.part)))
            .or(Err(Broken))
    }

    pub fn skip(&mut self) -> Walked {
        self.next_byte()?;
        scan(self.input, None, false)
    }

    fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Walked,
    ) -> Walked {
        if self.next_byte()? == b'n' {
            return self.value();
        }
        self.expect(open)?;
        self.depth += 1;
        if self.depth > NESTING {
            self.input.stop.too_deep();
            return Err(Broken);
        }
        while self.next_byte()? != close {
            item(self)?;
            if self.next_byte()? != close {
                self.expect(b',')?;
            }
        }
        self.depth -= 1;
        self.expect(close)
    }

    fn expect(&mut self, byte: u8) -> Walked {
        if self.next_byte()? != byte {
            return Err(Broken);
        }
        self.input.consume(1);
        Ok(())
    }

    fn next_byte(&mut self) -> Walked<u8> {
        loop {
            let bytes = self.input.peek(1);
            let rest = bytes.trim_ascii_start();
            let (blank, next) = (bytes.len() - rest.len(), rest.first().copied());
            self.input.consume(blank);
            if next.is_some() || blank == 0 {
                return next.ok_or(Broken);
            }
        }
    }
}

/// JavaScript and Python write half a surrogate pair where they cut a string, and a test may print
/// bytes that are not UTF-8. serde takes neither.
fn mended(text: &mut [u8]) -> Cow<'_, str> {
    let mut at = 0;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        let half = |at: usize| match text.get(at..at + 6) {
            Some([b'\\', b'u', b'd' | b'D', digit, ..]) => (*digit as char).to_digit(16),
            _ => None,
        };
        match (half(at), half(at + 6)) {
            (Some(8..12), Some(12..)) => at += 10,
            (Some(8..), _) => text[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
    String::from_utf8_lossy(text)
}

/// One record of JSON Lines, if that is what the line holds.
pub fn record<'a, T: Deserialize<'a>>(line: &'a str) -> Option<T> {
    if !line.trim_ascii_start().starts_with('{') {
        return None;
    }
    serde_json::from_str(line).ok().or_else(|| {
        let mended = mended(&mut line.as_bytes().to_owned()).into_owned();
        T::deserialize(serde_json::from_str::<serde_json::Value>(&mended).ok()?).ok()
    })
}

/// The keys of the object that `head` starts, each with all that follows its colon.
pub fn members(head: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let keyed = head.get(1..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    let (mut rest, mut depth) = (if keyed { head } else { &[] }, 0);
    std::iter::from_fn(move || {
        loop {
            let here = rest;
            rest = rest.get(1..)?;
            match here[0] {
                b'{' | b'[' if depth < NESTING => depth += 1,
                b'}' | b']' if depth > 1 => depth -= 1,
                b'{' | b'[' | b'}' | b']' => return None,
                b'"' => {
                    let key = text(here)?;
                    rest = here[key.len() + 2..].trim_ascii_start();
                    if let (1, [b':', value @ ..]) = (depth, rest) {
                        return Some((key, value.trim_ascii_start()));
                    }
                }
                _ => {}
            }
        }
    })
}

/// What stands between the quotes of the short string that `bytes` start with.
pub fn text(bytes: &[u8]) -> Option<&[u8]> {
    bytes.starts_with(b"\"").then(|| short_string(bytes))?.map(|length| &bytes[1..length - 1])
}

/// Copies one record of JSON Lines, as far as it goes, with its long strings shortened.
pub(super) fn copy_record(input: &mut Input, record: &mut Vec<u8>) {
    // A broken record is found out when it is parsed.
    let _ = scan(input, Some(record), true);
}

/// Consumes one value, and appends it to `copy`.
fn scan(input: &mut Input, mut copy: Option<&mut Vec<u8>>, one_line: bool) -> Walked {
    let mut depth = 0;
    loop {
        let bytes = input.peek(1);
        if bytes.is_empty() {
            return Err(Broken);
        }
        let mut at = 0;
        let step = loop {
            let Some(&byte) = bytes.get(at) else { break Step::More };
            match byte {
                b'"' => match short_string(&bytes[at..]) {
                    Some(length) => at += length,
                    None => break Step::String,
                },
                b'{' | b'[' if depth == NESTING => break Step::TooDeep,
                b'{' | b'[' => (depth, at) = (depth + 1, at + 1),
                b'}' | b']' | b',' if depth == 0 => break Step::Done,
                b'}' | b']' => (depth, at) = (depth - 1, at + 1),
                b'\n' if one_line => break Step::Done,
                _ => {
                    at += 1;
                    continue;
                }
            }
            if depth == 0 {
                break Step::Done;
            }
        };
        if let Some(copy) = &mut copy {
            copy.extend_from_slice(&bytes[..at]);
            if copy.len() > PART_BYTES {
                if !one_line {
                    input.stop.refuse(&format!("one entry is over {} MiB", PART_BYTES >> 20));
                }
                return Err(Broken);
            }
        }
        input.consume(at);
        match step {
            Step::More => {}
            Step::Done => return Ok(()),
            Step::TooDeep => {
                // An overlong line may be any test's output, which is no reason to refuse the log.
                if !one_line {
                    input.stop.too_deep();
                }
                return Err(Broken);
            }
            Step::String => {
                long_string(input, copy.as_deref_mut())?;
                if depth == 0 {
                    return Ok(());
                }
            }
        }
    }
}

enum Step {
    More,
    Done,
    String,
    TooDeep,
}

/// The length, with its quotes, of the string that `bytes` start with, if it needs no shortening.
fn short_string(bytes: &[u8]) -> Option<usize> {
    let bytes = &bytes[..bytes.len().min(HEAD + TAIL)];
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\n', bytes.get(at..)?)?;
        if bytes[at] == b'\n' {
            return None;
        }
        let escapes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += 1;
        if escapes % 2 == 0 {
            return Some(at);
        }
    }
}

/// Consumes a string piece by piece, and keeps its first and last pieces. No piece ends in an escape.
fn long_string(input: &mut Input, copy: Option<&mut Vec<u8>>) -> Walked {
    input.consume(1);
    let mut pieces: [Vec<u8>; 3] = Default::default();
    for count in 0.. {
        let bytes = input.peek(HEAD + 8);
        let mut at = 0;
        let end = loop {
            let rest = bytes.get(at..HEAD.min(bytes.len())).unwrap_or_default();
            let Some(found) = memchr::memchr3(b'"', b'\\', b'\n', rest) else {
                at += rest.len();
                break None;
            };
            at += found;
            match bytes[at..] {
                [b'\\', b'u', ..] => at += 6,
                [b'\\', ..] => at += 2,
                _ => break Some(bytes[at]),
            }
        };
        let piece = bytes.get(..at).ok_or(Broken)?;
        if copy.is_some() {
            if count > 2 {
                pieces.swap(1, 2);
            }
            piece.clone_into(&mut pieces[count.min(2)]);
        }
        input.consume(at);
        match end {
            None if at > 0 => {}
            Some(b'"') => {
                input.consume(1);
                if let Some(copy) = copy {
                    let gap = if count > 2 { " […] " } else { "" }.as_bytes();
                    let parts = [b"\"", &pieces[0][..], gap, &pieces[1], &pieces[2], b"\""];
                    parts.iter().for_each(|part| copy.extend_from_slice(part));
                }
                return Ok(());
            }
            _ => break,
        }
    }
    Err(Broken)
}
