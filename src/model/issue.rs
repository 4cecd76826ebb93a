//! An issue in the tracker, and what is to be done with it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Severity;
use super::overview::Topic;

const OPENING: &str = "<!-- cargo-flaky ";
const CLOSING: &str = " -->";

/// One of ours.
#[derive(Clone, Debug)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    /// `None` while it is open.
    pub closed_at: Option<Timestamp>,
    /// It was closed as not planned, or as a duplicate.
    pub dismissed: bool,
    pub marker: Marker,
    /// All of its body but the marker.
    pub text: String,
}

/// What we know an issue by, and what it last said. It is a comment at the start of the body, and
/// holds none of the users' text. Fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    /// A hash of the test's id, or of the group's signature.
    pub id: String,
    pub group: bool,
    /// The latest failure that it knew of.
    pub latest: Option<Timestamp>,
    /// The highest since it was opened.
    pub severity: Option<Severity>,
    pub worse: bool,
    /// A hash of those facts in the text whose change is worth an edit.
    pub facts: String,
    /// We closed it.
    pub closed: bool,
}

impl Marker {
    /// The marker of an issue's body, and the text after it.
    pub fn split(body: &str) -> Option<(Self, &str)> {
        let (json, text) = body.trim_start().strip_prefix(OPENING)?.split_once(CLOSING)?;
        Some((serde_json::from_str(json).ok()?, text.trim_start()))
    }

    pub fn above(&self, text: &str) -> String {
        let json = serde_json::to_string(self).expect("a marker is plain data");
        format!("{OPENING}{json}{CLOSING}\n\n{text}")
    }
}

/// Why an issue is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Verified,
    Deleted,
    Released,
    /// Its tests no longer fail together.
    Dissolved,
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Open(Topic<'a>),
    /// `worse` calls for a comment, which notifies people as an edit does not.
    Update {
        issue: &'a Issue,
        topic: Topic<'a>,
        worse: bool,
    },
    Reopen {
        issue: &'a Issue,
        topic: Topic<'a>,
    },
    /// A group that has dissolved is no topic any more.
    Close {
        issue: &'a Issue,
        topic: Option<Topic<'a>>,
        ending: Ending,
    },
}

#[derive(Debug, Default)]
pub struct IssueActions<'a> {
    /// Each with the marker that its issue is to have.
    pub actions: Vec<(Action<'a>, Marker)>,
    /// The issues that wait for a later call to be opened.
    pub waiting: usize,
}
