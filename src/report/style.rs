//! The colours and small pieces that terminal output shares.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::model::{Mark, TestId, text};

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

/// Users' text on one line. GitHub obeys `##[` anywhere in a line, and `::` at the start of one.
pub fn inert(text: &str) -> String {
    let line = text::one_line(text).replace("##[", "## [");
    if line.starts_with("::") { format!("'{line}'") } else { line }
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
