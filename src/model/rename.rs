//! A test that has got another id.

use jiff::Timestamp;

use super::{Fingerprint, TestId};

#[derive(Clone, Debug, PartialEq)]
pub struct Rename {
    pub from: TestId,
    pub to: TestId,
    /// That of the first run under the new id. A test that has the old id after this is another one.
    pub time: Timestamp,
}

impl Rename {
    /// The id, after all `renames`, of the test that was called `test` at `time`. They are oldest
    /// first.
    pub fn today<'a>(renames: &'a [Self], test: &'a TestId, time: Timestamp) -> &'a TestId {
        let later = &renames[renames.partition_point(|rename| rename.time <= time)..];
        later.iter().fold(test, |test, rename| if rename.from == *test { &rename.to } else { test })
    }
}

/// A test's text in the source, without its name or layout.
#[derive(Clone, Debug)]
pub struct Body {
    /// The name of its function, or its title.
    pub name: String,
    /// What tells it from the other tests that the same text defines, such as its parameters.
    case: String,
    text: String,
}

impl Body {
    pub fn new(name: &str, case: &str, text: &str) -> Self {
        // A formatter adds or drops a last comma when it breaks lines anew.
        let text = text.chars().filter(|c| !c.is_whitespace() && *c != ',').collect();
        Self { name: name.to_owned(), case: case.to_owned(), text }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of([&self.case, &self.text])
    }

    /// Whether it says so little that another test may say the same by chance.
    pub fn is_short(&self) -> bool {
        self.text.len() < 60
    }

    /// The body as it was, if it mentions its own name and that was changed everywhere.
    pub fn under_name(&self, old: &str) -> Self {
        Self::new(old, &self.case, &self.text.replace(&self.name, old))
    }
}
