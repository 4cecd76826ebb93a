//! Our own words on standard error. A closed stream is no reason to stop, so nothing here fails.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use terminal_size::{Height, Width};

use super::progress;
use crate::model::text;

pub fn print(text: impl Display) {
    let text = fitted(text.to_string(), terminal_size::terminal_size_of(std::io::stderr()));
    let _ = progress::hidden(|| anstream::stderr().lock().write_all(text.as_bytes()));
}

/// `text` as it fits on standard output.
pub fn fitted_to_stdout(text: String) -> String {
    fitted(text, terminal_size::terminal_size_of(std::io::stdout()))
}

/// A file or a CI log gets whole lines: a wrapped one could start with what the log obeys.
fn fitted(text: String, terminal: Option<(Width, Height)>) -> String {
    match terminal {
        Some((Width(columns), _)) => text::wrap(&text, columns.into()),
        None => text,
    }
}

pub fn warn(message: impl Display) {
    let style = AnsiColor::Yellow.on_default().bold();
    print(format_args!("{style}warning{style:#}: {message}\n"));
}

/// A line in cargo's manner: a right-aligned verb, then what it applies to.
pub fn progress(verb: &str, message: impl Display) {
    let style: Style = AnsiColor::Green.on_default().bold();
    print(format_args!("{style}{verb:>12}{style:#} {message}\n"));
}

/// Whether standard error gets colours.
pub fn has_colour() -> bool {
    anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never
}
