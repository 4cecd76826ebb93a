//! A failure's signature: its place and message, less what varies between runs.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::{Fingerprint, Location, text};

const LONGEST: usize = 240;

/// What varies between runs of one failure, and what stands for it. Other numbers stay: an
/// assertion that now finds 0 where it used to find 99 may be a new failure. No rule may tell
/// digits apart but for the 0 of `0x`, since [`Signature::of_stored`] counts on that.
const VARYING: [(&str, &str); 12] = [
    (
        r"(?:(?:/private)?/var/folders|/var/tmp|/tmp|/dev/shm|(?i-u:[a-z]:\\+users\\+[a-z0-9_.~ -]+\\+appdata\\+local\\+temp))[/\\][^ \n'\x22:,)]*",
        "<tmp>",
    ),
    (r"\.tmp[0-9A-Za-z]{6}", "<tmp>"),
    (r"(?i-u)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<id>"),
    (
        r"(?-u)(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\b\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)?|\d{4}-\d\d-\d\d",
        "<time>",
    ),
    (r"(?-u)(?:\b\d{1,3}(?:\.\d{1,3}){3}\b|\[[0-9a-f:]+:[0-9a-f]*\])(?::\d+)?", "<address>"),
    (r"(?-u)(localhost|://[\w.-]+| ):\d{2,5}\b", "$1:<port>"),
    (r"(?i-u)\b0x[0-9a-f]{5,}\b|@[0-9a-f]{6,8}\b", "<pointer>"),
    (
        r"(?-u:\b\d+(?:\.\d+)? ?)(?:ns|us|µs|μs|ms|s|secs?|seconds?|millis|milliseconds?|m(?-u:[\d.]+)s)(?-u:\b)",
        "<duration>",
    ),
    (r"(?-u)(\.[A-Za-z]{1,6}):\d+(?::\d+)?", "$1"),
    (
        r"(?i-u)(\b(?:port|pid|tid|line|goroutine|thread|threadid|process|seed|tv_sec|tv_nsec|worker)|[ _-]id|^id)([ :=#(\x22'-]{1,3})[a-z-]*\d[\w-]*",
        "$1$2<n>",
    ),
    (r"(?-u)\b\d{9,}\b", "<n>"),
    (r"(?i-u)\b(?:[0-9a-f]{12,}|(?:[a-f]+\d+|\d+[a-f]+){2,}[0-9a-f]*)\b", "<id>"),
];

/// Equal for two failures that look like the same fault.
#[derive(Clone, Debug)]
pub struct Signature {
    /// Of the whole place and message, less what varies. It alone is compared.
    digest: Fingerprint,
    /// The same for people to read, and perhaps shortened.
    text: String,
}

impl Signature {
    pub fn of(location: Option<&Location>, message: &str) -> Self {
        Self::new(location, &steady_message(message), None)
    }

    /// The signature of a failure in history, by today's rules. A message that history shortened
    /// comes with the `digest` of its signature, or else two failures that differ only in the part
    /// left out would pass for one. `memo` starts empty, and spares the work on like messages.
    pub fn of_stored(
        location: Option<&Location>,
        message: &str,
        digest: Option<Fingerprint>,
        memo: &mut HashMap<String, String>,
    ) -> Self {
        // One failure mostly comes back with other ports or times. Where the rules take every
        // number out, they do so whatever its digits are.
        let mut steady = remembered(memo, with_like_digits(message));
        if steady.contains('1') {
            steady = remembered(memo, message.to_owned());
        }
        Self::new(location, steady, digest)
    }

    fn new(location: Option<&Location>, steady: &str, digest: Option<Fingerprint>) -> Self {
        let mut text = match location {
            Some(location) => [&steady_path(&location.file), ": ", steady].concat(),
            None => steady.to_owned(),
        };
        let digest = digest.unwrap_or_else(|| Fingerprint::of([&text]));
        if text.len() > LONGEST {
            text = format!("{} #{digest}", text::clip(&text, LONGEST));
        }
        Self { digest, text }
    }

    pub fn digest(&self) -> Fingerprint {
        self.digest
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The format told nothing about the failure, so sharing this signature means nothing.
    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }
}

impl Default for Signature {
    fn default() -> Self {
        Self::new(None, "", None)
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Signature {}

impl Ord for Signature {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digest.cmp(&other.digest)
    }
}

impl PartialOrd for Signature {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl serde::Serialize for Signature {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// `message` with a 1 for each digit, but for the 0 of `0x`.
fn with_like_digits(message: &str) -> String {
    let mut bytes = message.as_bytes().to_vec();
    for at in 0..bytes.len() {
        if bytes[at].is_ascii_digit() && !matches!(bytes[at..], [b'0', b'x' | b'X', ..]) {
            bytes[at] = b'1';
        }
    }
    String::from_utf8(bytes).expect("only ASCII has changed")
}

fn remembered(memo: &mut HashMap<String, String>, message: String) -> &str {
    memo.entry(message).or_insert_with_key(|message| steady_message(message))
}

/// `message` on one line, less what varies.
fn steady_message(message: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let compile = |(pattern, by)| (Regex::new(pattern).expect("the pattern is valid"), by);
        VARYING.map(compile).into()
    });
    let mut steady = text::one_line(message);
    // Every rule needs a digit or a path, and most messages of an outage have neither.
    if steady.contains(|c: char| c.is_ascii_digit() || c == '/' || c == '\\' || c == '.') {
        for (pattern, by) in RULES.iter() {
            if let Cow::Owned(changed) = pattern.replace_all(&steady, *by) {
                steady = changed;
            }
        }
    }
    steady
}

/// An absolute path differs between checkouts, so only its file name counts.
fn steady_path(file: &str) -> String {
    let file = file.replace('\\', "/");
    let absolute = file.starts_with('/') || file.contains(":/");
    match file.rsplit_once('/') {
        Some((_, name)) if absolute => name.to_owned(),
        _ => file,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(message: &str) -> Signature {
        Signature::of(None, message)
    }

    #[test]
    fn what_varies_between_runs_is_taken_out() {
        for (a, b) in [
            ("connect 127.0.0.1:40211 refused", "connect 127.0.0.1:5512 refused"),
            ("listen on localhost:8123", "listen on localhost:99"),
            ("port 4001 is in use", "port 51234 is in use"),
            ("took 103.2ms", "took 1.5s"),
            ("no /tmp/.tmpAb12Cd/db", "no /tmp/.tmpZz99Yy/db"),
            ("at 2027-01-02T10:11:12.5Z", "at 2026-12-31T23:59:59Z"),
            ("<Conn at 0x7f3a2c001d10>", "<Conn at 0x55aa00112233>"),
            (
                "job 3f2a9c1e-0b7d-4e55-8a10-6c2d9e7f1a44",
                "job 00000000-aaaa-4bbb-8ccc-ddddeeeeffff",
            ),
            ("request id=8f3a21 lost", "request id=77 lost"),
            ("cart_test.go:41: late", "cart_test.go:57: late"),
        ] {
            assert_eq!(of(a), of(b), "{a}");
        }
    }

    #[test]
    fn another_value_or_wording_is_another_signature() {
        assert_ne!(of("expected 200, got 503"), of("expected 200, got 404"));
        assert_ne!(of("timed out"), of("wrong total"));
        let filler = "x".repeat(LONGEST);
        assert_ne!(of(&format!("{filler} a {filler}")), of(&format!("{filler} b {filler}")));
    }

    proptest::proptest! {
        #[test]
        fn a_stored_message_has_the_signature_of_a_new_one(
            messages in proptest::collection::vec("(port |0x|id=|[0-9]{1,5}|[a-f:. -]|ms|/tmp/){0,12}", 20)
        ) {
            let mut memo = HashMap::default();
            for message in messages {
                let stored = Signature::of_stored(None, &message, None, &mut memo);
                assert_eq!(stored.text, of(&message).text);
            }
        }
    }

    #[test]
    fn the_file_counts_and_its_line_does_not() {
        let at = |file: &str, line| {
            Signature::of(Some(&Location { file: file.into(), line: Some(line) }), "boom")
        };
        assert_eq!(at("src/a.rs", 1), at("src\\a.rs", 9));
        assert_eq!(at("/ci/1/a.py", 1), at("/home/me/a.py", 1));
        assert_ne!(at("src/a.rs", 1), at("src/b.rs", 1));
    }
}
