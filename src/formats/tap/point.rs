//! One `ok` or `not ok` line, with the details that follow it.

use std::time::Duration;

use crate::formats::collect::{Collector, attempt};
use crate::formats::input::Excerpt;
use crate::formats::{scan, trace};
use crate::model::{Attempt, Failure, Outcome};

/// `not ok 2 - applies discount # TODO later`.
pub struct Point {
    pub outcome: Outcome,
    pub number: Option<u64>,
    pub name: String,
    duration: Option<Duration>,
    /// Its subtests follow it, up to a `}`.
    pub opens_block: bool,
    pub indent: usize,
    /// YAML or comments.
    pub details: Excerpt,
    pub is_suite: bool,
    pub exited: bool,
}

impl Point {
    pub fn of(text: &str) -> Option<Self> {
        let (passed, rest) = text
            .strip_prefix("ok")
            .map(|rest| (true, rest))
            .or(text.strip_prefix("not ok").map(|rest| (false, rest)))?;
        if !rest.is_empty() && !rest.starts_with([' ', '\t']) {
            return None;
        }
        let rest = rest.trim_ascii();
        let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let number = scan::number(word);
        let rest = if number.is_some() { after.trim_ascii_start() } else { rest };
        let block = rest.strip_suffix('{').filter(|rest| rest.is_empty() || rest.ends_with(' '));
        let rest = block.unwrap_or(rest);
        let (name, directive) = description(rest.strip_prefix("- ").unwrap_or(rest));
        let time = directive.strip_prefix("time=");
        let outcome = match passed {
            _ if !directive.is_empty() && time.is_none() => Outcome::Skip,
            true => Outcome::Pass,
            false => Outcome::Fail,
        };
        let duration = time.and_then(|time| scan::duration(time.trim_end()));
        let (opens_block, details) = (block.is_some(), Excerpt::default());
        Some(Self {
            outcome,
            number,
            name,
            duration,
            opens_block,
            indent: 0,
            details,
            is_suite: false,
            exited: false,
        })
    }

    pub fn into_test(self, out: &mut Collector) -> (String, Attempt) {
        let attempt =
            attempt(self.outcome, self.duration, || out.hold(failure(&self.details.text())));
        (self.name, attempt)
    }

    /// A line of its YAML block.
    pub fn describe(&mut self, line: &str) {
        match line.get(self.indent + 2..).and_then(|text| text.split_once(':')) {
            Some(("duration_ms", millis)) => {
                self.duration = millis.trim().parse().ok().and_then(scan::millis)
            }
            Some(("type", " 'suite'")) => self.is_suite = true,
            Some(("exitCode", _)) => self.exited = true,
            _ => {}
        }
        if self.outcome == Outcome::Fail {
            self.details.push_line(line);
        }
    }
}

/// The description without its escapes, and the directive after it.
pub fn description(text: &str) -> (String, &str) {
    let mut name = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = memchr::memchr2(b'\\', b'#', rest.as_bytes()) {
        name.push_str(&rest[..at]);
        let after = &rest[at + 1..];
        if rest[at..].starts_with('\\') {
            let escaped = after.starts_with(['\\', '#']);
            name.push_str(if escaped { &after[..1] } else { "\\" });
            rest = &after[usize::from(escaped)..];
            continue;
        }
        let directive = after.trim_ascii_start();
        let is = |word: &str| {
            directive.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let todo = is("todo") && !directive[4..].starts_with(char::is_alphanumeric);
        if (name.is_empty() || name.ends_with([' ', '\t', '\\']))
            && (is("skip") || todo || directive.starts_with("time="))
        {
            name.truncate(name.trim_ascii_end().len());
            return (name, directive);
        }
        name.push('#');
        rest = after;
    }
    name.push_str(rest.trim_ascii_end());
    (name, "")
}

/// The message is in comments, or under some of YAML's keys.
fn failure(details: &str) -> Failure {
    const TELLING: [&str; 8] =
        ["error", "message", "expected", "actual", "wanted", "found", "diff", "operator"];
    let (mut lines, mut place) = (Vec::new(), None);
    let mut key = ("", usize::MAX);
    for line in details.lines() {
        let (indent, text) = scan::indented(line);
        if let Some(comment) = text.strip_prefix('#').map(str::trim) {
            match comment
                .strip_prefix("at ")
                .and_then(|at| at.trim_end_matches('.').rsplit_once(" line "))
            {
                Some((file, line)) => place = scan::location(&format!("{file}:{line}")),
                None if comment.starts_with("Looks like you") => break,
                None => lines.push(comment),
            }
            continue;
        }
        let mut value = text;
        if indent <= key.1
            && let Some((name, rest)) = text.split_once(':')
        {
            (key, value) = ((name, indent), rest.trim());
        }
        match key.0 {
            "location" | "at" => {
                place = place.or_else(|| scan::location(value.trim_matches(['\'', '"'])))
            }
            name if TELLING.contains(&name) && !matches!(value, "" | "|-" | "|" | ">-" | "...") => {
                lines.push(value)
            }
            _ => {}
        }
    }
    let message = if lines.is_empty() && !details.contains("...") {
        trace::message(details)
    } else {
        lines.join("\n")
    };
    trace::described(&message, place, details)
}
