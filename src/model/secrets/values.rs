//! Secrets that are known because our environment holds them, whole or in part.

use std::ops::Range;

use foldhash::HashMap;

use super::shapes::{self, looks_random};

/// Shorter values ("1", "true") are switches, and masking them would shred every message.
const SHORTEST_SECRET: usize = 6;
/// So many bytes in a row are a part of a secret, if they look random.
const PART: usize = 8;
/// If they might be words, it takes so many.
const WORDY_PART: usize = 12;

const MARKS: [&str; 15] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "AUTHORIZATION",
    "APIKEY",
    "ACCESSKEY",
    "ACCOUNTKEY",
    "AUTHKEY",
    "LICENSEKEY",
    "MASTERKEY",
    "SIGNINGKEY",
    "PRIVATEKEY",
];
/// These count only as a whole word of the name: `SSH_KEY`, but not `KEYBOARD`.
const WORDS: [&str; 13] = [
    "KEY", "KEYS", "PASS", "PWD", "PW", "PAT", "AUTH", "CREDS", "DSN", "COOKIE", "JWT", "BEARER",
    "PRIVATE",
];
/// A name that ends so says where a secret is.
const PLACES: [&str; 5] = ["_FILE", "_PATH", "_DIR", "_SOCK", "_APPLICATION_CREDENTIALS"];

#[derive(Debug, Default)]
pub struct Values {
    whole: Vec<String>,
    /// Each `PART` bytes in a row of a secret, and whether they look random.
    parts: HashMap<[u8; PART], bool>,
    /// By [`slot`], whether any part may be there. It spares a look-up for each byte of a text.
    slots: Vec<bool>,
}

impl Values {
    pub fn add_variable(&mut self, name: &str, value: &str) {
        // Every command starts here, and most values are not worth compiling a pattern for.
        if value.contains(['@', '=']) || value.contains("://") {
            shapes::find(value).into_iter().for_each(|at| self.add(&value[at]));
        }
        if !names_a_secret(name, value) {
            return;
        }
        // A test may print a multi-line key line by line, or escaped by `{:?}`.
        self.add(&value.escape_debug().to_string());
        value.lines().for_each(|line| self.add(line.trim()));
    }

    fn add(&mut self, value: &str) {
        if value.len() < SHORTEST_SECRET || self.whole.iter().any(|known| known == value) {
            return;
        }
        self.whole.push(value.to_owned());
        // A URL's host, and the words in a path or a document, appear in ordinary messages too.
        let private = match value.split_once("://") {
            Some((_, rest)) if !value.contains(' ') => rest.split_once('/').unwrap_or_default().1,
            _ => value,
        };
        let has_plain_words =
            private.len() < value.len() || value.contains(['"', '\\']) || value.starts_with('/');
        for part in private.as_bytes().array_windows::<PART>() {
            let text = String::from_utf8_lossy(part);
            let random = looks_random(&text) && !text.contains([' ', '.', ':', '"']);
            if random || !has_plain_words {
                self.slots.resize(1 << u16::BITS, false);
                self.slots[slot(part)] = true;
                self.parts.insert(*part, random);
            }
        }
    }

    /// Where `text` holds a secret or a part of one, in no order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = self.find_parts(text);
        for value in self.whole.iter().filter(|value| text.contains(*value)) {
            found.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
        }
        found
    }

    fn find_parts(&self, text: &str) -> Vec<Range<usize>> {
        if self.parts.is_empty() {
            return Vec::new();
        }
        let mut runs: Vec<(Range<usize>, bool)> = Vec::new();
        for (at, part) in text.as_bytes().array_windows::<PART>().enumerate() {
            if self.slots[slot(part)]
                && let Some(&random) = self.parts.get(part)
            {
                match runs.last_mut().filter(|(run, _)| run.end + 1 == at + PART) {
                    Some((run, any_random)) => {
                        (run.end, *any_random) = (at + PART, *any_random || random)
                    }
                    None => runs.push((at..at + PART, random)),
                }
            }
        }
        runs.retain(|(run, random)| *random || run.len() >= WORDY_PART);
        let whole_characters = |run: Range<usize>| {
            text.floor_char_boundary(run.start)..text.ceil_char_boundary(run.end)
        };
        runs.into_iter().map(|(run, _)| whole_characters(run)).collect()
    }
}

/// A quick hash: the top bits of a product with an odd constant.
fn slot(part: &[u8; PART]) -> usize {
    (u64::from_le_bytes(*part).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
}

fn names_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    if name == "PWD" || PLACES.iter().any(|place| name.ends_with(place)) {
        return false;
    }
    MARKS.iter().any(|mark| name.contains(mark))
        || name.split(['_', '-', '.']).any(|word| WORDS.contains(&word))
        // CodeBuild has this word in the variables for a build's branch and commit.
        || (name.contains("WEBHOOK") && value.contains("://"))
}
