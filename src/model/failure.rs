//! Why an attempt failed: its message, place and output.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Secrets, Signature, text};

const MESSAGE_BYTES: usize = 2_000;
const OUTPUT_BYTES: usize = 16_000;

/// What proptest, quickcheck, Hypothesis and fast-check print for an input that breaks a property.
const COUNTEREXAMPLE_MARKS: [&str; 5] = [
    "minimal failing input:",
    "[quickcheck] TEST FAILED",
    "Falsifying example:",
    "Property failed after ",
    "proptest: Saving this and future failures",
];

/// What sanitizers, race detectors, Miri and Rust's own checks of unsafe code report.
const MEMORY_REPORTS: &str = "(?:ERROR|WARNING|SUMMARY): [A-Za-z]+Sanitizer|WARNING: DATA RACE|\
    race detected during execution|error: Undefined Behavior|error: memory leaked|\
    unsafe precondition\\(s\\) violated|null pointer dereference occurred|\
    misaligned pointer dereference|Fatal Python error: (?:Segmentation|Bus|Illegal)|\
    \\[signal SIG(?:SEGV|BUS)|double free or corruption|(?:free|malloc|realloc)\\(\\): [a-z]";
/// How runners tell that a process died of a memory fault. A test may print these for other reasons.
const MEMORY_SIGNALS: &str = "(?i-u)\\bSIG(?:SEGV|BUS|ILL)\\b|segmentation fault|segfault|\
    access[ _]violation|0xc0000005|0xc000001d|0xc0000374";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailureKind {
    /// An assertion, exception or error.
    #[default]
    Assertion,
    Timeout,
    /// The process died while the test ran.
    Crash,
}

/// The default is a failure of which the format tells nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The assertion or error itself, without a stack trace.
    pub message: String,
    pub location: Option<Location>,
    /// The start and the end of what the test printed.
    pub output: String,
    /// A property test found an input that breaks it. A pass with other inputs proves nothing.
    pub counterexample: bool,
    /// It corrupted memory or raced on it, by its signal or by a tool's report.
    pub memory_fault: bool,
}

impl Failure {
    /// Removes colours and secrets, and only then clips, so that no cut leaves half a secret.
    pub fn new(kind: FailureKind, message: &str, location: Option<Location>, output: &str) -> Self {
        let clean = |raw: &str, limit| {
            let plain = text::strip_colour(raw);
            // Copied, so that thousands of failures do not each keep a buffer with room to spare.
            String::from(&*text::clip(Secrets::of_process().mask(&plain).trim(), limit))
        };
        let counterexample =
            COUNTEREXAMPLE_MARKS.iter().any(|mark| message.contains(mark) || output.contains(mark));
        Self {
            kind,
            message: clean(message, MESSAGE_BYTES),
            location: location.map(|at| Location { file: clean(&at.file, MESSAGE_BYTES), ..at }),
            output: clean(output, OUTPUT_BYTES),
            counterexample,
            memory_fault: is_memory_fault(kind, message, output),
        }
    }

    /// Reads the message and place from what a Rust test printed. `fallback` is the message when
    /// the output holds neither a panic nor a returned error.
    pub fn from_rust_output(kind: FailureKind, output: &str, fallback: &str) -> Self {
        static PANIC: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?m)thread '([^\n]*)' (?:\([0-9]+\) )?panicked at ([^\n]+?):([0-9]+):[0-9]+:\r?$",
            )
            .expect("the pattern is valid")
        });
        let plain = text::strip_colour(output);
        // The last panic is the one that failed the test: earlier ones were caught or expected.
        // The exception is a thread that only passes on another's panic, which says nothing.
        let mut panics: Vec<_> = PANIC.captures_iter(&plain).collect();
        // Threads that outlive the test's own may panic for the lack of it.
        let is_named = |thread: &str| plain.contains(&format!("test {thread} ... "));
        let is_path =
            |thread: &str| thread.chars().all(|c| c.is_alphanumeric() || "_:".contains(c));
        let own = (panics.iter().rposition(|found| is_named(&found[1])))
            .or_else(|| panics.iter().rposition(|found| is_path(&found[1])));
        panics.truncate(own.map_or(usize::MAX, |own| own + 1));
        let panics = panics.iter().map(|found| {
            let location = Location { file: found[2].to_owned(), line: found[3].parse().ok() };
            (panic_message(&plain[found.get_match().end()..]), location)
        });
        let panic = panics.reduce(|earlier, later| if relays(&later.0) { earlier } else { later });
        let returned = plain.lines().rfind(|line| line.starts_with("Error: "));
        let mut failure = match (kind, panic, returned) {
            (FailureKind::Timeout, ..) | (_, None, None) => {
                return Self::new(kind, fallback, None, &plain);
            }
            (_, Some((message, location)), _) => Self::new(kind, &message, Some(location), &plain),
            (_, None, Some(error)) => Self::new(kind, error, None, &plain),
        };
        // A panic that was caught must not hide how the process ended.
        failure.memory_fault |= kind == FailureKind::Crash && is_memory_fault(kind, fallback, "");
        failure
    }

    pub fn signature(&self) -> Signature {
        Signature::of(self.location.as_ref(), &self.message)
    }

    /// Whether the two may be one fault: they have one place, or one message but for its numbers.
    /// That is looser than having one signature, since a race gives other values each time.
    pub fn is_like(&self, other: &Self) -> bool {
        let words = |failure: &Self| {
            Signature::of(None, &failure.message).as_str().replace(|c: char| c.is_ascii_digit(), "")
        };
        (self.location.is_some() && self.location == other.location) || words(self) == words(other)
    }
}

fn is_memory_fault(kind: FailureKind, message: &str, output: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [MEMORY_REPORTS, MEMORY_SIGNALS].map(|it| Regex::new(it).expect("the pattern is valid"))
    });
    let [reports, signals] = &*PATTERNS;
    reports.is_match(message)
        || reports.is_match(output)
        || signals.is_match(message)
        || (kind == FailureKind::Crash && signals.is_match(output))
}

fn panic_message(after_header: &str) -> String {
    let ends = |line: &str| {
        line.trim().is_empty()
            || ["note: ", "stack backtrace:", "thread '"].iter().any(|end| line.starts_with(end))
    };
    let lines: Vec<_> = after_header.lines().skip(1).take_while(|l| !ends(l)).take(40).collect();
    lines.join("\n")
}

fn relays(message: &str) -> bool {
    ["Any { .. }", "a scoped thread panicked", "JoinError::Panic", "PoisonError"]
        .iter()
        .any(|mark| message.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> Failure {
        Failure::from_rust_output(FailureKind::Assertion, output, "no message")
    }

    #[test]
    fn a_panic_gives_its_message_and_place() {
        let failure = read(
            "noise\nthread 'a' (41) panicked at src/lib.rs:7:9:\nassertion failed\n  left: 1\nnote: run with",
        );
        assert_eq!(failure.message, "assertion failed\n  left: 1");
        assert_eq!(failure.location.unwrap().to_string(), "src/lib.rs:7");
    }

    #[test]
    fn a_caught_panic_does_not_hide_the_one_that_failed_the_test() {
        let failure = read(
            "thread 'a' panicked at a.rs:1:1:\nexpected\n\nthread 'a' panicked at b.rs:2:1:\nreal\n",
        );
        assert_eq!(failure.message, "real");
    }

    #[test]
    fn a_workers_later_panic_does_not_hide_the_tests_own() {
        for (worker, end) in [("<unnamed>", ""), ("pool-1", ""), ("worker", "test a::b ... FAILED")]
        {
            let failure = read(&format!(
                "thread 'a::b' panicked at a.rs:1:1:\nown\n\n\
                 thread '{worker}' panicked at b.rs:2:1:\nclosed\n\n{end}"
            ));
            assert_eq!(failure.message, "own", "{worker}");
        }
    }

    #[test]
    fn a_joined_thread_keeps_its_own_message() {
        let failure = read(
            "thread 'w' panicked at a.rs:1:1:\nlost update\n\n\
             thread 'a' panicked at b.rs:2:1:\ncalled `Result::unwrap()` on an `Err` value: Any { .. }\n",
        );
        assert_eq!(failure.message, "lost update");
    }

    #[test]
    fn a_memory_fault_is_told_by_its_signal_or_by_a_report() {
        let caught = "thread 'a' panicked at a.rs:1:1:\nexpected\n";
        for (kind, output, ending, is_fault) in [
            (FailureKind::Crash, "", "process aborted with signal 11 (SIGSEGV)", true),
            (FailureKind::Crash, caught, "the process ended with signal SIGBUS", true),
            (FailureKind::Crash, "", "exit code: 0xc0000005", true),
            (FailureKind::Crash, "", "the process ended with signal SIGKILL", false),
            (FailureKind::Assertion, "==7==ERROR: AddressSanitizer: heap-use-after-free", "", true),
            (FailureKind::Assertion, "WARNING: ThreadSanitizer: data race (pid=7)", "", true),
            (
                FailureKind::Assertion,
                "testing.go:1: race detected during execution of test",
                "",
                true,
            ),
            (FailureKind::Assertion, "error: Undefined Behavior: Data race detected", "", true),
            (FailureKind::Assertion, &format!("handling SIGSEGV\n{caught}"), "", false),
        ] {
            let failure = Failure::from_rust_output(kind, output, ending);
            assert_eq!(failure.memory_fault, is_fault, "{output}{ending}");
        }
    }

    #[test]
    fn a_counterexample_is_seen_even_where_the_output_is_clipped() {
        let filler = "x".repeat(OUTPUT_BYTES);
        assert!(read(&format!("{filler}\nminimal failing input: n = 3\n{filler}")).counterexample);
    }
}
