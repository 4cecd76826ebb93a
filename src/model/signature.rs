//! A failure's signature: its place and message, less what varies between runs.

use std::sync::LazyLock;

use regex::Regex;

use super::{Fingerprint, Location, text};

const LONGEST: usize = 240;

/// What varies between runs of one failure, and what stands for it. Other numbers stay: an
/// assertion that now finds 0 where it used to find 99 may be a new failure.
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
#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Signature(String);

impl Signature {
    pub fn of(location: Option<&Location>, message: &str) -> Self {
        static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
            let compile = |(pattern, by)| (Regex::new(pattern).expect("the pattern is valid"), by);
            VARYING.map(compile).into()
        });
        let mut steady = text::one_line(message);
        // Every rule needs a digit or a path, and most messages of an outage have neither.
        if steady.contains(|c: char| c.is_ascii_digit() || c == '/' || c == '\\' || c == '.') {
            for (pattern, by) in RULES.iter() {
                steady = pattern.replace_all(&steady, *by).into_owned();
            }
        }
        if let Some(location) = location {
            steady = format!("{}: {steady}", steady_path(&location.file));
        }
        if steady.len() > LONGEST {
            // The digest keeps two long messages apart that differ only in the part left out.
            let digest = Fingerprint::of([&steady]);
            steady = format!("{} #{digest}", text::clip(&steady, LONGEST));
        }
        Self(steady)
    }

    /// Takes a signature back from storage.
    pub fn from_stored(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The format told nothing about the failure, so sharing this signature means nothing.
    pub fn is_blank(&self) -> bool {
        self.0.is_empty()
    }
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
