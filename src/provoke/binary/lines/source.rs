//! Naming a place in a source file so that the name survives edits elsewhere.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Fingerprint, Location};
use crate::provoke::case::Place;

/// The words by which threads usually share something.
static SHARING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "lock|read|write|load|store|swap|fetch_|compare_|send|recv|notify|wake|wait|park|\
        spawn|join|push|pop|steal|take|insert|remove|get|set|close|drop|poll|len|is_empty|unsafe";
    Regex::new(&format!(r"\b(?:try_|un)?(?:{words})|\.await")).expect("the pattern is valid")
});

pub struct SourceFile {
    file: String,
    lines: Vec<String>,
}

/// How the tags of the places in `file` start.
pub fn file_tag(file: &str) -> String {
    Fingerprint::of([file.replace('\\', "/")]).to_string()[..4].to_owned()
}

impl SourceFile {
    pub fn new(file: &str, text: &str) -> Self {
        Self { file: file.to_owned(), lines: text.lines().map(str::to_owned).collect() }
    }

    /// The tag is of the file's name, the first line of the function, the text of the line, how often
    /// the function has had that text before, and the column less the indentation.
    pub fn place(&self, line: u32, column: u32) -> Option<Place> {
        let (own, before) = self.lines.get(..line as usize)?.split_last()?;
        let opens = |line: &String| line.split_whitespace().any(|word| word == "fn");
        let function = &before[before.iter().rposition(opens).unwrap_or(before.len())..];
        let repeats = function.iter().filter(|earlier| earlier.trim() == own.trim()).count();
        let start = function.first().filter(|_| !opens(own)).map_or("", |line| line.trim());
        let text = Fingerprint::of([start, own.trim(), &repeats.to_string()]).to_string();
        let indentation = (own.len() - own.trim_start().len()) as u32;
        Some(Place {
            location: Location { file: self.file.clone(), line: Some(line) },
            column,
            tag: format!(
                "{}{}.{}",
                file_tag(&self.file),
                &text[..6],
                column.saturating_sub(indentation)
            ),
        })
    }

    /// 0 for a call that looks like a use of something shared, 1 for another on its line, 2 for one on
    /// the next line, and 3 for the rest.
    pub fn remoteness(&self, line: u32, column: u32) -> u32 {
        let text = |line: u32| self.lines.get(line.checked_sub(1)? as usize);
        let mut uses = text(line).into_iter().flat_map(|text| SHARING.find_iter(text)).peekable();
        match uses.peek() {
            Some(_) => u32::from(!uses.any(|found| found.start() + 1 == column as usize)),
            None if text(line.saturating_sub(1)).is_some_and(|text| SHARING.is_match(text)) => 2,
            None => 3,
        }
    }
}

#[cfg(test)]
#[test]
fn a_tag_follows_its_line_through_edits_elsewhere() {
    let tag = |text, line, column| SourceFile::new("a.rs", text).place(line, column).unwrap().tag;
    let before = "fn a() {\n  x.load();\n  x.load();\n}";
    let after =
        "fn new() {\n  x.load();\n}\nfn a() {\n    other();\n    x.load();\n    x.load();\n}";
    assert_eq!([tag(before, 2, 5), tag(before, 3, 5)], [tag(after, 6, 7), tag(after, 7, 7)]);
    assert_ne!(tag(before, 2, 5), tag(before, 3, 5));
    assert_ne!(tag(before, 2, 5), tag(after, 2, 5));
}
