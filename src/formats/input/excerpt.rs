//! The start and the end of output that may be of any length.

use std::borrow::Cow;

/// Well over what a `Failure` keeps, so that a secret which this cut splits is never kept.
pub const HEAD: usize = 24 << 10;
pub const TAIL: usize = 24 << 10;

#[derive(Default)]
pub struct Excerpt {
    bytes: Vec<u8>,
    shortened: bool,
}

impl Excerpt {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > HEAD + 2 * TAIL {
            self.bytes.drain(HEAD..self.bytes.len() - TAIL);
            self.shortened = true;
        }
    }

    pub fn push_line(&mut self, line: &str) {
        self.push(line.as_bytes());
        self.bytes.push(b'\n');
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.shortened = false;
    }

    /// Gives back most of the memory. Whole lines go, so that no secret is split.
    pub fn keep_last_lines(&mut self) {
        const KEPT: usize = 1024;
        if let Some(from) = self.bytes.len().checked_sub(KEPT) {
            let start = memchr::memchr(b'\n', &self.bytes[from..])
                .map_or(self.bytes.len(), |at| from + at + 1);
            *self = Self { bytes: self.bytes[start..].to_vec(), shortened: false };
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        if !self.shortened {
            return Cow::Borrowed(&self.bytes);
        }
        let tail = &self.bytes[self.bytes.len() - TAIL..];
        [&self.bytes[..HEAD], " […] ".as_bytes(), tail].concat().into()
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self.bytes() {
            Cow::Borrowed(bytes) => match str::from_utf8(bytes) {
                Ok(text) => text.into(),
                Err(_) => String::from_utf8_lossy(bytes),
            },
            Cow::Owned(bytes) => String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
                .into(),
        }
    }
}
