//! Taking off what a CI service puts before each line of a log.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use super::Input;

/// No prefix is longer, even with the job's and the step's name in it.
const LONGEST: usize = 1024;

/// `0` stands for a digit, and `a` for a letter.
const CLOCKS: [&[u8]; 5] = [
    b"0000-00-00T00:00:00",
    b"0000-00-00 00:00:00",
    b"0000/00/00 00:00:00",
    b"00:00:00",
    b"aaa 00 00:00:00",
];

#[derive(Clone, Copy)]
pub struct Style {
    /// The spaces after the stamp. Any more are the line's own indentation.
    gap: usize,
}

impl Style {
    /// The style of a log that starts with `head`, if its lines have stamps.
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(b"<") || head.starts_with(b"{") {
            return None;
        }
        let lines = head.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let (mut all, mut stamped, mut gap) = (0, 0, 2);
        for line in lines.take(500) {
            all += 1;
            if let Some(stamp) = Stamp::of(line) {
                stamped += 1;
                let rest = &line[stamp.length..];
                if !rest.trim_ascii().is_empty() && !rest.starts_with(b"  ") {
                    gap = 1;
                }
                // Only Jenkins, with its bare time of day, leaves two spaces.
                gap = gap.min(if stamp.length <= "00:00:00.000".len() { 2 } else { 1 });
            }
        }
        (stamped * 2 > all).then_some(Self { gap })
    }
}

struct Stamp {
    length: usize,
    /// GitLab split one line in two, and this is the second part.
    continues: bool,
}

impl Stamp {
    fn of(line: &[u8]) -> Option<Self> {
        let rest = after_time(line).or_else(|| after_time(after_step(line)?))?;
        let (rest, continues) = match rest {
            [b' ', a, b, b'O' | b'E', mark @ (b' ' | b'+'), ..]
                if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() =>
            {
                (&rest[if *mark == b'+' { 5 } else { 4 }..], *mark == b'+')
            }
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => (rest, false),
            _ => return None,
        };
        Some(Self { length: line.len() - rest.len(), continues })
    }
}

/// `gh run view --log` starts each line with the job and the step.
fn after_step(line: &[u8]) -> Option<&[u8]> {
    let line_end = memchr::memchr(b'\n', line).unwrap_or(line.len());
    Some(&line[memchr::memchr_iter(b'\t', &line[..line_end]).nth(1)? + 1..])
}

fn after_time(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let bracketed = line.strip_prefix(b"[");
    let time = bracketed.unwrap_or(line);
    let mut rest = CLOCKS.iter().find_map(|shape| after_shape(time, shape))?;
    if let [b'.' | b',', fraction @ ..] = rest {
        rest = &fraction[fraction.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    }
    rest = match rest {
        [b'Z', after @ ..] => after,
        [b'+' | b'-', zone @ ..] => after_shape(zone, b"00:00").or(after_shape(zone, b"0000"))?,
        _ => rest,
    };
    if bracketed.is_some() { rest.strip_prefix(b"]") } else { Some(rest) }
}

fn after_shape<'a>(text: &'a [u8], shape: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(shape.len())?;
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'a' => byte.is_ascii_alphabetic(),
        _ => byte == wanted,
    };
    start.iter().zip(shape).all(fits).then_some(rest)
}

/// The log without its stamps.
pub struct Unstamped<'a> {
    input: Input<'a>,
    style: Style,
    /// The job that `gh run view --log` named first.
    job: Vec<u8>,
    several_jobs: Rc<Cell<bool>>,
}

impl<'a> Unstamped<'a> {
    pub fn new(input: Input<'a>, style: Style) -> Self {
        let mut unstamped =
            Self { several_jobs: input.several_jobs.clone(), input, style, job: Vec::new() };
        unstamped.skip_stamp();
        unstamped
    }

    /// Whether the line after the stamp continues the one before it.
    fn skip_stamp(&mut self) -> bool {
        let bytes = self.input.peek(LONGEST);
        let Some(stamp) = Stamp::of(&bytes[..bytes.len().min(LONGEST)]) else { return false };
        if let Some(tab) = memchr::memchr(b'\t', &bytes[..stamp.length]) {
            if self.job.is_empty() {
                self.job = bytes[..tab].to_vec();
            }
            self.several_jobs.update(|several| several || self.job != bytes[..tab]);
        }
        let rest = &bytes[stamp.length..];
        let gap = if stamp.continues { 0 } else { self.style.gap };
        let gap = rest.iter().take(gap).take_while(|byte| b" \t".contains(byte)).count();
        // GitHub marks the lines that a problem matcher recognised.
        let mut marks = [&b"##[error]"[..], b"##[warning]", b"##[group]"].into_iter();
        let mark = marks.find(|mark| rest[gap..].starts_with(mark)).unwrap_or_default();
        self.input.consume(stamp.length + gap + mark.len());
        stamp.continues
    }
}

impl Read for Unstamped<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written < out.len() && !self.input.peek(1).is_empty() {
            let bytes = self.input.at_hand();
            let bytes = &bytes[..bytes.len().min(out.len() - written)];
            let end = memchr::memchr(b'\n', bytes);
            let length = end.map_or(bytes.len(), |at| at + 1);
            out[written..][..length].copy_from_slice(&bytes[..length]);
            self.input.consume(length);
            written += length;
            if end.is_some() && self.skip_stamp() {
                written -= 1;
            }
        }
        Ok(written)
    }
}
