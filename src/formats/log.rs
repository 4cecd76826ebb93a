//! A log in which one runner's output may follow another's, with anything in between.

use serde::de::IgnoredAny;

use super::Format;
use super::input::{Input, json};

/// Tells the format that a line opens, and how many bytes into the line.
type Recogniser = fn(&str, &mut Input) -> Option<(Format, usize)>;

pub struct Log<'a> {
    pub input: Input<'a>,
    recognise: Recogniser,
    line: String,
    /// The last line, if it had no ending.
    unended: String,
    /// The format that the user named. No other is read then.
    named: Option<Format>,
    reading: Option<Format>,
    /// The line that opened the current reader is still to be read.
    fresh: bool,
    /// The package whose script npm or pnpm last announced, between two runs.
    pub package: String,
}

impl<'a> Log<'a> {
    pub fn new(input: Input<'a>, named: Option<Format>, recognise: Recogniser) -> Self {
        Self {
            input,
            recognise,
            line: String::new(),
            unended: String::new(),
            named,
            reading: None,
            fresh: false,
            package: String::new(),
        }
    }

    /// Moves to where results next begin, showing `passed` each line on the way.
    pub fn seek(&mut self, mut passed: impl FnMut(&str)) -> Option<Format> {
        loop {
            if let Some((format, at)) = self.opening() {
                self.input.consume(at);
                (self.reading, self.fresh) = (Some(format), true);
                return Some(format);
            }
            self.input.line(&mut self.line)?;
            self.note_package();
            passed(&self.line);
        }
    }

    /// The format that the next line opens, and where in the line.
    pub fn opening(&mut self) -> Option<(Format, usize)> {
        self.input.peek_line(&mut self.line);
        let (format, at) = (self.recognise)(&self.line, &mut self.input)?;
        self.named.is_none_or(|named| named.covers(format)).then_some((format, at))
    }

    /// The next line. A reader that is `between_runs` gets none if another format begins there.
    #[inline]
    pub fn line(&mut self, between_runs: bool) -> Option<&str> {
        let fresh = std::mem::take(&mut self.fresh);
        if between_runs
            && !fresh
            && self.opening().is_some_and(|(next, _)| Some(next) != self.reading)
        {
            return None;
        }
        if !self.input.line(&mut self.line)? {
            self.unended.clone_from(&self.line);
        }
        if between_runs {
            self.note_package();
        }
        Some(&self.line)
    }

    /// Reads `> cart@1.0.0 test`.
    fn note_package(&mut self) {
        let word = self.line.strip_prefix("> ").and_then(|rest| rest.split(' ').next());
        if let Some(package) = word.filter(|word| word.contains('@')) {
            package.clone_into(&mut self.package);
        }
    }

    pub fn at_end(&mut self) -> bool {
        self.input.peek(1).is_empty()
    }

    /// The last line read, if the log ends without ending it.
    pub fn unended(&self) -> Option<&str> {
        Some(self.unended.as_str()).filter(|line| !line.is_empty())
    }

    /// Whether the log stops in a line that starts, or may start, with one of these.
    pub fn cut_within(&self, starts: &[&str]) -> bool {
        self.unended().is_some_and(|last| {
            starts.iter().any(|start| start.starts_with(last) || last.starts_with(start))
        })
    }

    /// Whether the log stops in the middle of a JSON record.
    pub fn cut_within_record(&self) -> bool {
        self.unended()
            .is_some_and(|last| last.starts_with('{') && json::record::<IgnoredAny>(last).is_none())
    }
}
