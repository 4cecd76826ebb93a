//! The colours and small pieces that terminal output shares.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub use crate::model::text::inert;
use crate::model::{Flip, Location, Mark, TestId, text};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
pub const COMMAND: Style = AnsiColor::Cyan.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// A test's id on one line, with nothing in it that a terminal or a CI log would obey.
pub fn test(id: &TestId) -> String {
    paint(STRONG, inert(&id.to_string()))
}

/// A line under a heading: its label in the margin, then its value.
pub fn field(label: &str, value: impl Display) -> String {
    format!("{} {value}", paint(FAINT, format_args!("{label:>12}")))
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
    format!(
        "{before}{} and {after}{}, with nothing that it depends on changed; look for scheduler-dependent behaviour",
        at(&flip.from),
        at(&flip.to),
    )
}

/// `cargo flaky SUBCOMMAND TEST`, ready to paste.
pub fn command_for(subcommand: &str, id: &TestId) -> String {
    let id = inert(&id.to_string());
    let dashes = id.starts_with('-').then_some("--");
    text::shell_line(
        ["cargo", "flaky"].into_iter().chain(subcommand.split(' ')).chain(dashes).chain([&*id]),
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
