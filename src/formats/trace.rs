//! The message and place in an error that ends in a stack trace: JavaScript, Java and their like.

use super::scan;
use crate::model::{Failure, FailureKind, Location, text};

/// Frames in these belong to the runner, the assertion library or the runtime.
const NOT_THE_USERS: [&str; 15] = [
    "node_modules",
    "node:",
    "internal/",
    "<anonymous>:",
    "__cypress",
    "java.base/",
    "at java.",
    "at jdk.",
    "at sun.",
    "at kotlin.",
    "org.junit.",
    "junit.framework.",
    "org.hamcrest.",
    "org.assertj.",
    "org.testng.",
];

pub const CRASHED: &str = "the process died while the test ran";

/// What runners say when a test takes too long.
const TIMEOUTS: [&str; 8] = [
    "Exceeded timeout of ",
    "Test timed out in ",
    "Test timeout of ",
    "test timed out after ",
    "Error: Timeout of ",
    "Failed: Timeout",
    "TestTimedOutException",
    "Time limit was exceeded",
];

pub fn failure(error: &str) -> Failure {
    let plain = text::strip_colour(error);
    described(&message(&plain), location(&plain), &plain)
}

/// A failure whose kind is told by its message.
pub fn described(message: &str, location: Option<Location>, output: &str) -> Failure {
    let first = message.lines().next().unwrap_or_default();
    let timed_out = TIMEOUTS.iter().any(|mark| first.contains(mark));
    let kind = if timed_out { FailureKind::Timeout } else { FailureKind::Assertion };
    Failure::new(kind, message, location, output)
}

/// For a test that was running when its runner died.
pub fn crash() -> Failure {
    Failure::new(FailureKind::Crash, CRASHED, None, "")
}

/// Several failures of one attempt, as one.
pub fn together(failures: impl IntoIterator<Item = Failure>) -> Option<Failure> {
    failures.into_iter().reduce(|mut first, next| {
        join(&mut first, &next);
        first
    })
}

/// Adds another failure of the same attempt, so that a new one changes the signature.
pub fn join(first: &mut Failure, next: &Failure) {
    const LONGEST: usize = 4_000;
    if first.message.is_empty() {
        first.clone_from(next);
    } else if !first.message.contains(&next.message) {
        first.message =
            text::clip(&format!("{}\n{}", first.message, next.message), LONGEST).into_owned();
    }
    first.counterexample |= next.counterexample;
    first.memory_fault |= next.memory_fault;
}

/// The lines before the stack trace or the quoted source.
pub fn message(error: &str) -> String {
    let lines = error.lines().map(str::trim).filter(|line| !line.is_empty());
    let ends = |line: &str| is_frame(line) || is_source(line) || line == "Call log:";
    lines.take_while(|line| !ends(line)).take(40).collect::<Vec<_>>().join("\n")
}

/// The innermost frame in the user's own code.
pub fn location(error: &str) -> Option<Location> {
    let frames = error.lines().map(str::trim).filter(|line| is_frame(line));
    let mut users = frames.filter(|frame| !NOT_THE_USERS.iter().any(|mark| frame.contains(mark)));
    users.find_map(|frame| scan::location(place(frame)))
}

fn place(frame: &str) -> &str {
    let frame = frame.trim_end_matches(" {");
    match frame.strip_suffix(')').and_then(|frame| frame.rsplit_once('(')) {
        Some((_, place)) => place,
        None => frame.rsplit(' ').next().unwrap_or(frame),
    }
}

fn is_frame(line: &str) -> bool {
    (line.starts_with("at ") || line.starts_with("❯ "))
        && (line.ends_with(')') || line.ends_with(") {") || scan::location(place(line)).is_some())
}

/// `> 12 | expect(total).toBe(3)`.
pub fn is_source(line: &str) -> bool {
    let numbered = line.trim_start_matches(['>', ' ']);
    let rest = numbered.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < numbered.len() && rest.trim_start().starts_with('|')
}
