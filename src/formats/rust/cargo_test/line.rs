//! The single lines that libtest prints.

use std::time::Duration;

use crate::formats::collect::Totals;
use crate::formats::scan;
use crate::model::Outcome;

pub fn announced_count(line: &str) -> Option<u64> {
    let (count, rest) = line.strip_prefix("running ")?.split_once(' ')?;
    let plain = matches!(rest.trim_end(), "test" | "tests") || rest.contains(" (shuffle seed: ");
    scan::number(count).filter(|_| plain)
}

pub fn summary(line: &str) -> Option<Totals> {
    let counts = line.strip_prefix("test result: ").filter(|rest| rest.contains(" ignored"))?;
    let count = |word| scan::count_of(counts, word);
    Some(Totals {
        passed: count("passed") + count("measured"),
        failed: count("failed"),
        skipped: count("ignored"),
    })
}

/// The name and what follows it in `test NAME ... ok`, or in `NAME --- FAILED` of `--quiet`.
pub fn result(line: &str) -> Option<(&str, &str)> {
    if let Some(name) = line.strip_suffix(" --- FAILED") {
        return Some((name, "FAILED"));
    }
    let (before, verdict) =
        scan::split(line, " ... ").or_else(|| Some((line.strip_suffix(" ...")?, "")))?;
    // Another thread's output can come first on the line.
    let glued = || Some(before.rsplit_once("test ")?.1).filter(|name| !name.contains(' '));
    let name = before.strip_prefix("test ").or_else(glued)?.trim_ascii();
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name), verdict))
}

/// libtest-mimic pads a test's kind in its result line: `[json]   reads_header`.
pub fn split_kind(name: &str) -> Option<(&str, &str)> {
    let (kind, name) = name.strip_prefix('[')?.split_once("] ")?;
    Some((kind, name.trim_ascii_start()))
}

pub fn verdict_of(text: &str) -> (Option<Outcome>, Option<Duration>) {
    let (word, duration) = scan::timed(text, " <", ">").unzip();
    let outcome = match word.unwrap_or(text).trim_end() {
        "ok" => Some(Outcome::Pass),
        "FAILED" | "FAILED (time limit exceeded)" => Some(Outcome::Fail),
        "ignored" => Some(Outcome::Skip),
        other if other.starts_with("ignored, ") => Some(Outcome::Skip),
        other => other.starts_with("bench: ").then_some(Outcome::Pass),
    };
    (outcome, duration)
}
