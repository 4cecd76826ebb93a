//! Telling a format by the line that opens it.

use super::input::Input;
use super::{Format, junit, rust};

/// The format that `line`, the next in `input`, opens, and how many bytes into the line.
pub fn opening(line: &str, input: &mut Input) -> Option<(Format, usize)> {
    if junit::opens(line, input) {
        return Some((Format::Junit, 0));
    }
    rust::cargo_test::opens(line).then_some((Format::CargoTest, 0))
}
