//! What one Rust test printed, in bounded memory: its start, its end, and the panics in between.

use std::borrow::Cow;

use crate::formats::input::Excerpt;

/// As much of a panic's message as a failure is read from.
const PANIC_LINES: u8 = 40;

#[derive(Default)]
pub struct Printed {
    all: Excerpt,
    bytes: usize,
    /// A test can go on printing as it unwinds, and its panic holds any counterexample.
    panics: Excerpt,
    panic_lines_left: u8,
}

impl Printed {
    pub fn push_line(&mut self, line: &str) {
        self.all.push_line(line);
        self.bytes += line.len() + 1;
        if line.ends_with(':') && line.contains(" panicked at ") {
            self.panic_lines_left = PANIC_LINES;
        }
        if let Some(left) = self.panic_lines_left.checked_sub(1) {
            self.panic_lines_left = left;
            self.panics.push_line(line);
        }
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.panics.clear();
        (self.bytes, self.panic_lines_left) = (0, 0);
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self.bytes > self.all.len() && !self.panics.is_empty() {
            true => format!("{}\n{}", self.all.text(), self.panics.text()).into(),
            false => self.all.text(),
        }
    }
}
