//! The tags and text of an XML document of any size.
//!
//! Test runners write XML that strict parsers reject (raw control characters, bare `&`), and a
//! general parser holds each text whole in memory. Entities from a DTD are never expanded.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

use super::{Excerpt, Input};

pub enum Event {
    Open,
    /// A tag that closes itself.
    Empty,
    Close,
    Comment,
}

/// The tag last read.
pub struct Tag {
    bytes: Vec<u8>,
    name: Range<usize>,
    attributes: Vec<(Range<usize>, Range<usize>)>,
    /// What the declaration names, for text that is not UTF-8.
    encoding: &'static Encoding,
}

impl Default for Tag {
    fn default() -> Self {
        Self { bytes: Vec::new(), name: 0..0, attributes: Vec::new(), encoding: UTF_8 }
    }
}

impl Tag {
    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.bytes[self.name.clone()]
    }

    /// Each key with its raw value.
    #[inline]
    pub fn attributes(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.attributes
            .iter()
            .map(|(key, value)| (&self.bytes[key.clone()], &self.bytes[value.clone()]))
    }

    pub fn raw(&self, key: &str) -> Option<&[u8]> {
        self.attributes().find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| value)
    }

    /// An attribute's value; empty if there is none.
    #[inline]
    pub fn get(&self, key: &str) -> Cow<'_, str> {
        self.decode(self.raw(key).unwrap_or_default())
    }

    /// Turns an attribute's value, or text that [`Tag::next`] gathered, into what it stands for.
    pub fn decode<'b>(&self, raw: &'b [u8]) -> Cow<'b, str> {
        let text = match str::from_utf8(raw) {
            Ok(text) => text.into(),
            Err(_) => self.encoding.decode_without_bom_handling(raw).0,
        };
        if position(raw, *b"&").is_some() { unescape(&text).into() } else { text }
    }

    /// Reads the next tag, and gathers the text before it in `text`. `None` if the input ends first.
    pub fn next(&mut self, input: &mut Input, mut text: Option<&mut Excerpt>) -> Option<Event> {
        loop {
            let mut gather = |bytes: &[u8]| text.iter_mut().for_each(|text| text.push(bytes));
            input.pass_until(b"<", &mut gather).then_some(())?;
            let bytes = input.peek(8);
            let closed = match bytes.first()? {
                b'!' if bytes.starts_with(b"![CDATA[") => {
                    input.consume(8);
                    input.pass_until(b"]]>", |bytes| {
                        for piece in bytes.split_inclusive(|&byte| byte == b'&') {
                            gather(piece);
                            gather(if piece.ends_with(b"&") { b"amp;" } else { b"" });
                        }
                    })
                }
                b'!' if bytes.starts_with(b"!--") => return self.read_comment(input),
                b'!' => input.pass_until(b">", |_| {}),
                b'?' => {
                    self.read(input)?;
                    let declared = self.raw("encoding").and_then(Encoding::for_label);
                    self.encoding = declared.map_or(self.encoding, Encoding::output_encoding);
                    true
                }
                b'/' | b'_' | b'a'..=b'z' | b'A'..=b'Z' => return self.read(input),
                _ => {
                    gather(b"<");
                    true
                }
            };
            closed.then_some(())?;
        }
    }

    /// The start of the comment last read.
    pub fn comment(&self) -> Cow<'_, str> {
        self.decode(self.bytes.get("!--".len()..).unwrap_or_default())
    }

    fn read_comment(&mut self, input: &mut Input) -> Option<Event> {
        self.bytes.clear();
        self.attributes.clear();
        self.name = 0..0;
        let keep = |bytes: &[u8]| self.bytes.extend(bytes.iter().take(64 - self.bytes.len()));
        input.pass_until(b"-->", keep).then_some(Event::Comment)
    }

    fn read(&mut self, input: &mut Input) -> Option<Event> {
        self.bytes.clear();
        let bytes = input.peek(4096);
        match self.split(bytes) {
            Some(length) => {
                self.bytes.extend_from_slice(&bytes[..length]);
                input.consume(length + 1);
            }
            None => {
                let long = long_tag(input)?;
                self.split(&long)?;
                self.bytes = long;
                self.bytes.pop();
            }
        }
        Some(match self.bytes[..] {
            [b'/', ..] => Event::Close,
            [.., b'/'] => Event::Empty,
            _ => Event::Open,
        })
    }

    /// Finds the name and the attributes, and returns where the closing `>` is.
    #[inline]
    fn split(&mut self, bytes: &[u8]) -> Option<usize> {
        self.attributes.clear();
        let start = usize::from(bytes.starts_with(b"/"));
        let ends_name = |byte: &u8| *byte <= b' ' || matches!(byte, b'/' | b'>');
        let mut at = start + bytes[start..].iter().position(ends_name)?;
        self.name = start..at;
        loop {
            let quote = at + position(&bytes[at..], *b"\"'>")?;
            if bytes[quote] == b'>' {
                return Some(quote);
            }
            let end = quote + 1 + position(&bytes[quote + 1..], [bytes[quote]])?;
            let key = match &bytes[at..quote] {
                [b' ', b'a'..=b'z', .., b'a'..=b'z', b'='] => at + 1..quote - 1,
                spaced => {
                    let key = spaced.trim_ascii_start();
                    let start = quote - key.len();
                    start
                        ..start
                            + key
                                .trim_ascii_end()
                                .strip_suffix(b"=")
                                .unwrap_or(key)
                                .trim_ascii_end()
                                .len()
                }
            };
            self.attributes.push((key, quote + 1..end));
            at = end + 1;
        }
    }
}

/// Where the first of `wanted` is. A tag's parts are so short that a call to `memchr` would cost more
/// than the search, so this looks at eight bytes at a time in place.
#[inline]
fn position<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        // The lowest byte of `same` that is zero is the lowest whose top bit this sets.
        let zeros = |same: u64| same.wrapping_sub(ONES) & !same & (ONES << 7);
        let word = u64::from_le_bytes(*word);
        let found =
            wanted.iter().fold(0, |found, &byte| found | zeros(word ^ (ONES * u64::from(byte))));
        if found != 0 {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|byte| wanted.contains(byte)).map(|at| words.len() * 8 + at)
}

/// A tag that reaches past the bytes at hand, with its values shortened.
fn long_tag(input: &mut Input) -> Option<Vec<u8>> {
    const LONGEST: usize = 4 << 20;
    let mut tag = Vec::new();
    while tag.len() < LONGEST {
        let byte = *input.peek(1).first()?;
        input.consume(1);
        tag.push(byte);
        match byte {
            b'>' => return Some(tag),
            b'"' | b'\'' => {
                let mut value = Excerpt::default();
                input.pass_until(&[byte], |bytes| value.push(bytes)).then_some(())?;
                tag.extend_from_slice(&value.bytes());
                tag.push(byte);
            }
            _ => {}
        }
    }
    input.stop.refuse(&format!("one tag is over {} MiB", LONGEST >> 20));
    None
}

/// An `&` that starts no known reference stands for itself.
fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut pieces = text.split('&');
    plain.extend(pieces.next());
    for piece in pieces {
        let known = piece.split_once(';').and_then(|(name, rest)| Some((reference(name)?, rest)));
        let (character, rest) = known.unwrap_or(('&', piece));
        plain.push(character);
        plain.push_str(rest);
    }
    plain
}

fn reference(name: &str) -> Option<char> {
    let Some(number) = name.strip_prefix('#') else {
        return quick_xml::escape::resolve_xml_entity(name)?.chars().next();
    };
    let code = number.strip_prefix('x').map_or(number.parse(), |hex| u32::from_str_radix(hex, 16));
    char::from_u32(code.ok()?)
}
