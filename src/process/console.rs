//! Our own words on standard error. A closed stream is no reason to stop, so nothing here fails.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};

pub fn print(text: impl Display) {
    let _ = write!(anstream::stderr().lock(), "{text}");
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
