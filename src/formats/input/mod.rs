//! A window on a stream of any size: decoded, without CI timestamps, read as bytes or as lines.

mod excerpt;
pub mod json;
mod stamps;
pub mod xml;

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits::{FILE_BYTES, Stop};
pub use excerpt::Excerpt;

/// How far [`Input::peek`] can see. A longer line is shortened.
pub const WINDOW: usize = 128 << 10;

pub struct Input<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    total: u64,
    ended: bool,
    pub stop: &'a Stop,
    /// Set once the stamps have shown this to be the log of more than one CI job.
    pub several_jobs: Rc<Cell<bool>>,
}

impl<'a> Input<'a> {
    pub fn open(source: impl Read + 'a, stop: &'a Stop) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(source);
        let mut input = Self::plain(decoded, stop);
        match stamps::Style::of(input.peek(WINDOW)) {
            Some(style) => Self {
                several_jobs: input.several_jobs.clone(),
                ..Self::plain(stamps::Unstamped::new(input, style), stop)
            },
            None => input,
        }
    }

    fn plain(source: impl Read + 'a, stop: &'a Stop) -> Self {
        let (source, buffer) = (Box::new(source), vec![0; 2 * WINDOW]);
        Self {
            source,
            buffer,
            start: 0,
            end: 0,
            total: 0,
            ended: false,
            stop,
            several_jobs: Rc::default(),
        }
    }

    /// The unread bytes at hand: at least `wanted` (up to [`WINDOW`]), unless the input ends first.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> &[u8] {
        if self.end - self.start < wanted && !self.ended {
            self.refill(wanted.min(WINDOW));
        }
        self.at_hand()
    }

    #[inline]
    fn at_hand(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    #[cold]
    fn refill(&mut self, wanted: usize) {
        if self.start >= WINDOW {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        while self.end - self.start < wanted && !self.ended {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => (self.end, self.total) = (self.end + count, self.total + count as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.stop.fail(error.into()),
            }
            if self.total > FILE_BYTES {
                self.stop.refuse(&format!("it is larger than {} GiB", FILE_BYTES >> 30));
            }
            self.ended |= self.stop.is_set();
        }
    }

    /// Hands the bytes before the next `mark` to `sink` piece by piece, and consumes the mark.
    /// False if the input ends first.
    pub fn pass_until(&mut self, mark: &[u8], mut sink: impl FnMut(&[u8])) -> bool {
        loop {
            let bytes = self.peek(mark.len());
            let found = match mark {
                [byte] => memchr::memchr(*byte, bytes),
                _ => memchr::memmem::find(bytes, mark),
            };
            let last = bytes.len() < mark.len();
            let passed = found.unwrap_or(bytes.len() - if last { 0 } else { mark.len() - 1 });
            sink(&bytes[..passed]);
            self.consume(passed + found.map_or(0, |_| mark.len()));
            if found.is_some() || last {
                return found.is_some();
            }
        }
    }

    /// The length of the next line, or `None` if it is longer than the window.
    #[inline]
    fn line_length(&mut self) -> Option<usize> {
        let end = |bytes: &[u8]| memchr::memchr2(b'\n', b'\r', bytes);
        end(self.at_hand()).or_else(|| {
            let bytes = self.peek(WINDOW);
            end(bytes).or((bytes.len() < WINDOW).then_some(bytes.len()))
        })
    }

    /// The next line, or as much as the window shows of it, without consuming it.
    pub fn peek_line(&mut self, line: &mut String) {
        let length = self.line_length().unwrap_or(WINDOW);
        plain_text(&self.at_hand()[..length], line);
    }

    /// Reads a line into `line`, without colours or its ending. `None` at the end of the input;
    /// otherwise, whether the line had an ending.
    pub fn line(&mut self, line: &mut String) -> Option<bool> {
        self.peek(1).first()?;
        match self.line_length() {
            Some(length) => {
                plain_text(&self.at_hand()[..length], line);
                self.consume(length);
            }
            None => plain_text(&self.long_line(), line),
        }
        Some(self.line_ending())
    }

    /// A JSON record stays valid: it is its strings that are shortened.
    fn long_line(&mut self) -> Vec<u8> {
        let mut excerpt = Excerpt::default();
        let mut record = Vec::new();
        if self.at_hand().starts_with(b"{") {
            json::copy_record(self, &mut record);
        }
        while !self.peek(1).is_empty() {
            let bytes = self.at_hand();
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let length = end.unwrap_or(bytes.len());
            excerpt.push(&bytes[..length]);
            self.consume(length);
            if end.is_some() {
                break;
            }
        }
        record.extend_from_slice(excerpt.text().as_bytes());
        record
    }

    /// A terminal's recording can double the carriage return; a lone one also ends a line.
    fn line_ending(&mut self) -> bool {
        let length = match self.peek(3) {
            [] => 0,
            [b'\r', b'\r', b'\n', ..] => 3,
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        self.consume(length);
        length > 0
    }
}

fn plain_text(bytes: &[u8], line: &mut String) {
    line.clear();
    let lossy;
    let text = match str::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) => {
            lossy = String::from_utf8_lossy(bytes);
            &lossy
        }
    };
    // Joined files leave a byte order mark at the start of a later line.
    let mut rest = text.trim_start_matches('\u{feff}');
    while let Some(at) = memchr::memchr(0x1b, rest.as_bytes()) {
        line.push_str(&rest[..at]);
        // Nearly every escape is a plain colour, which needs no general parser.
        let code = rest[at + 1..].strip_prefix('[').and_then(|code| {
            code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m')
        });
        match code {
            Some(after) => rest = after,
            None => {
                line.extend(anstream::adapter::strip_str(&rest[at..]));
                rest = "";
            }
        }
    }
    line.push_str(rest);
    // A console's buffer pads its lines.
    line.truncate(line.trim_ascii_end().len());
}
