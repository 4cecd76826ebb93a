//! Picking numbers, durations and places out of a line, without the cost of a regex.

use std::time::Duration;

use crate::model::Location;

/// A count in plain digits. It fits 32 bits, so sums of counts cannot overflow.
pub fn number(text: &str) -> Option<u64> {
    text.starts_with(|c: char| c.is_ascii_digit()).then(|| text.parse::<u32>().ok())?.map(u64::from)
}

/// The number before `word` in a summary such as `3 passed (1 slow), 2 failed`; else 0.
pub fn count_of(summary: &str, word: &str) -> u64 {
    let before = |(at, _)| {
        let digits =
            summary[..at].strip_suffix(' ')?.rsplit(|c: char| !c.is_ascii_digit()).next()?;
        number(digits)
    };
    summary.match_indices(word).find_map(before).unwrap_or(0)
}

/// No more than [`decimal`] can give, so that sums cannot overflow.
pub fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= Duration::from_nanos(u64::MAX))
}

pub fn millis(millis: f64) -> Option<Duration> {
    seconds(millis / 1e3)
}

pub const SECOND: u64 = 1_000_000_000;

/// A number such as `0.016`, in units of this many nanoseconds.
pub fn decimal(digits: &[u8], mut unit: u64) -> Option<Duration> {
    let (mut nanos, mut fraction) = (0u64, false);
    for byte in digits {
        match byte {
            b'.' if !fraction => fraction = true,
            b'0'..=b'9' => {
                if fraction {
                    unit /= 10
                } else {
                    nanos = nanos.checked_mul(10)?
                }
                nanos = nanos.checked_add(u64::from(byte - b'0') * unit)?;
            }
            _ => return None,
        }
    }
    (digits.len() > usize::from(fraction)).then(|| Duration::from_nanos(nanos))
}

/// `12ms`, `0.5 s` or `0.003 seconds`.
pub fn duration(text: &str) -> Option<Duration> {
    let digits = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    let nanos = match text[digits..].trim_ascii_start() {
        "ms" => 1_000_000,
        "s" | "seconds" | "second" => SECOND,
        _ => return None,
    };
    decimal(&text.as_bytes()[..digits], nanos)
}

/// Splits `name (12 ms)` into its parts, given `" ("` and `")"`.
pub fn timed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, Duration)> {
    let inner = text.strip_suffix(close)?;
    let last = *open.as_bytes().last()?;
    let (name, time) = inner.split_at(inner.bytes().rposition(|byte| byte == last)? + 1);
    Some((name.strip_suffix(open)?, duration(time)?))
}

/// `file:line` or `file:line:column`.
pub fn location(text: &str) -> Option<Location> {
    let (mut file, last) = text.rsplit_once(':')?;
    let mut line = number(last)?;
    if let Some((start, before)) = file.rsplit_once(':')
        && let Some(before) = number(before)
    {
        (file, line) = (start, before);
    }
    let file = file.strip_prefix("file://").unwrap_or(file);
    (!file.is_empty()).then(|| Location { file: file.to_owned(), line: line.try_into().ok() })
}

/// A line's indentation, and the rest of it.
pub fn indented(line: &str) -> (usize, &str) {
    let indent = line.bytes().take_while(|&byte| byte == b' ').count();
    (indent, &line[indent..])
}

/// Like `str::split_once`, which is slow to start for a separator of several bytes.
#[inline]
pub fn split<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let key = separator.bytes().position(|byte| byte != b' ').unwrap_or(0);
    let found = memchr::memchr_iter(*separator.as_bytes().get(key)?, text.as_bytes());
    let mut starts = found.filter_map(|at| at.checked_sub(key));
    let at = starts.find(|&at| text.as_bytes()[at..].starts_with(separator.as_bytes()))?;
    Some((&text[..at], &text[at + separator.len()..]))
}
