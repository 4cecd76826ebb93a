//! The colours and small pieces that terminal output shares.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub use crate::model::text::{COMMAND, inert};
use crate::model::{Flip, Location, Mark, TestId, text};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// A test's id on one line, with nothing in it that a terminal or a CI log would obey.
pub fn test(id: &TestId) -> String {
    paint(STRONG, inert(&id.to_string()))
}

/// The only test by its id, and several by their number.
pub fn tests(ids: &[TestId]) -> String {
    match ids {
        [only] => test(only),
        several => text::count(several.len(), "test"),
    }
}

/// A word in the margin, then what it applies to.
pub fn heading(style: Style, word: impl Display, rest: impl Display) -> String {
    format!("{} {rest}", paint(style, format_args!("{word:>width$}", width = text::MARGIN)))
}

/// A line under a heading: its label in the margin, then its value.
pub fn field(label: &str, value: impl Display) -> String {
    heading(FAINT, label, value)
}

/// The field that tells how a test failed. The first lines of the message stay lines, so that an
/// assertion's `left` stands above its `right`.
pub fn failure_field(location: Option<&Location>, message: &str) -> String {
    const LINES: usize = 6;
    const LINE_BYTES: usize = 240;
    let mut lines = message.lines().filter(|line| !line.trim().is_empty());
    let first = text::clip(lines.next().unwrap_or_default(), LINE_BYTES);
    let mut told = field("failure", failure(location, &first));
    for line in lines.by_ref().take(LINES - 1) {
        let indent = " ".repeat(line.bytes().take_while(|byte| *byte == b' ').count().min(8));
        told += &format!("\n{}", field("", indent + &inert(&text::clip(line, LINE_BYTES))));
    }
    if let more @ 1.. = lines.count() {
        told += &format!(
            "\n{}",
            field("", paint(FAINT, format_args!("and {}", text::count(more, "more line"))))
        );
    }
    told
}

/// "src/cart.rs:19: the message", on one line.
pub fn failure(location: Option<&Location>, message: &str) -> String {
    let message = if message.is_empty() { "(no message)" } else { message };
    inert(&location.map_or_else(|| message.to_owned(), |place| format!("{place}: {message}")))
}

pub fn flip(flip: &Flip) -> String {
    let (before, after) = if flip.broke { ("passed", "failed") } else { ("failed", "passed") };
    let at = |commit: &Option<String>| {
        commit
            .as_ref()
            .map(|id| format!(" at {}", inert(text::short_commit(id))))
            .unwrap_or_default()
    };
    let (from, to) = (at(&flip.from), at(&flip.to));
    let when = match from == to {
        true => format!("{before} and then {after}{to}"),
        false => format!("{before}{from} and {after}{to}"),
    };
    format!(
        "it {when}, although nothing that it depends on changed; look for scheduler-dependent behaviour, a date or a service"
    )
}

/// `cargo flaky SUBCOMMAND TEST`, ready to paste.
pub fn command_for(subcommand: &str, id: &TestId) -> String {
    command_with(subcommand, &[], id)
}

/// The same with the flags that build the test.
pub fn command_with(subcommand: &str, flags: &[String], id: &TestId) -> String {
    let id = inert(&id.to_string());
    let dashes = id.starts_with('-').then_some("--");
    text::shell_line(
        ["cargo", "flaky", subcommand]
            .into_iter()
            .chain(flags.iter().map(String::as_str))
            .chain(dashes)
            .chain([&*id]),
    )
}

/// A row of squares. Their shapes differ too, so that the row reads without colour.
pub fn squares(marks: impl IntoIterator<Item = Mark>) -> String {
    let square = |mark| match mark {
        Mark::Passed => paint(AnsiColor::Green.on_default(), '■'),
        Mark::Flaky => paint(AnsiColor::Yellow.on_default(), '▣'),
        Mark::Failed => paint(AnsiColor::Red.on_default(), '□'),
        Mark::Outage => paint(FAINT, '▨'),
    };
    marks.into_iter().map(square).collect()
}
