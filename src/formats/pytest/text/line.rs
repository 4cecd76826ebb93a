//! The kinds of line that pytest prints.

use crate::formats::collect::Totals;
use crate::formats::pytest::Report;
use crate::formats::scan;
use crate::model::Outcome;

const VERDICTS: [(&str, Report); 7] = [
    ("PASSED", Report::Final(Outcome::Pass)),
    ("FAILED", Report::Final(Outcome::Fail)),
    ("SKIPPED", Report::Final(Outcome::Skip)),
    ("ERROR", Report::Final(Outcome::Fail)),
    ("XFAIL", Report::Final(Outcome::Skip)),
    ("XPASS", Report::Final(Outcome::Pass)),
    ("RERUN", Report::Rerun),
];

/// The title in `==== FAILURES ====`, `____ test_total ____` or `!!!! Interrupted !!!!`.
pub fn title(line: &str, rule: char) -> Option<&str> {
    let inner = line.strip_prefix(rule)?.trim_ascii_end().strip_suffix(rule)?.trim_matches(rule);
    inner.strip_prefix(' ')?.strip_suffix(' ').filter(|title| !title.starts_with("_ _"))
}

/// The counts in `1 failed, 5 passed in 0.05s`, which has no rule around it under `--quiet`.
pub fn summary(line: &str) -> Option<Totals> {
    let text = title(line, '=').unwrap_or(line);
    if !text.starts_with(|c: char| c.is_ascii_digit()) && !text.starts_with("no tests ran") {
        return None;
    }
    let (counts, time) = text.rsplit_once(" in ")?;
    scan::duration(time.split(" (").next()?)?;
    let mut totals = Totals::default();
    for part in counts.split(", ").filter(|part| *part != "no tests ran") {
        let (count, word) = part.split_once(' ')?;
        let count = scan::number(count)?;
        match word {
            "passed" | "xpassed" => totals.passed += count,
            "failed" | "error" | "errors" => totals.failed += count,
            "skipped" | "xfailed" => totals.skipped += count,
            "deselected" | "warning" | "warnings" => {}
            _ if totals.sum() > 0 => {}
            _ => return None,
        }
    }
    Some(totals)
}

/// The line without its trailing `[ 40%]` or `[ 4/10]`, if it has one.
pub fn without_progress(line: &str) -> Option<&str> {
    let (text, progress) = line.strip_suffix(']')?.rsplit_once('[')?;
    let progress = progress.trim_ascii_start();
    let counted = progress.strip_suffix('%').or_else(|| Some(progress.split_once('/')?.1));
    (text.ends_with(' ') && counted.and_then(scan::number).is_some()).then(|| text.trim_ascii_end())
}

/// A verdict and nothing else, except its reason or its duration.
pub fn verdict(text: &str) -> Option<Report> {
    // `-vv` says where an inherited test is defined.
    let text =
        text.strip_prefix("<- ").and_then(|rest| Some(rest.split_once(' ')?.1)).unwrap_or(text);
    if text.starts_with("SUBFAIL") {
        return Some(Report::Final(Outcome::Fail));
    }
    let (report, rest) = leading_verdict(text)?;
    (rest.is_empty() || rest.starts_with('(') || scan::duration(rest).is_some()).then_some(report)
}

/// The verdict that `text` starts with, and what follows it.
pub fn leading_verdict(text: &str) -> Option<(Report, &str)> {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    VERDICTS
        .iter()
        .find(|(known, _)| *known == word)
        .map(|(_, report)| (*report, rest.trim_ascii()))
}

/// Under `-s`, a verdict follows whatever the test printed last.
pub fn glued_verdict(text: &str) -> Option<Report> {
    VERDICTS.iter().find(|(word, _)| text.ends_with(word)).map(|(_, report)| *report)
}

/// Splits the node id from the start of `text`. Parameters may hold anything, so among the places
/// where they could end, the first that `fits` what follows is taken.
pub fn node(text: &str, fits: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
    let (file, rest) = scan::split(text, "::")?;
    // The file is left out where it is outside pytest's root.
    let is_file =
        file.ends_with(".py") || file.is_empty() || file.contains('.') && !file.contains(' ');
    if !is_file || file.starts_with(' ') {
        return None;
    }
    let start = text.len() - rest.len();
    let at = |end: usize| (&text[..end], text[end..].trim_ascii());
    let first = start + memchr::memchr2(b' ', b'[', rest.as_bytes()).unwrap_or(rest.len());
    if !text[first..].starts_with('[') {
        return Some(at(first));
    }
    let ends = || {
        let brackets =
            memchr::memchr_iter(b']', &text.as_bytes()[first..]).map(|end| first + end + 1);
        brackets.filter(|&end| matches!(text.as_bytes().get(end), None | Some(b' '))).map(at)
    };
    ends().find(|(_, rest)| fits(rest)).or_else(|| ends().next())
}

/// How many tests pytest says that it will run.
pub fn selected(line: &str) -> Option<u64> {
    let counts = match scan::split(line, "collected ") {
        Some(("" | "collecting ... ", counts)) => counts,
        _ => line.strip_suffix(']').filter(|line| line.contains(" worker"))?,
    };
    let collected = scan::count_of(counts, "item");
    Some(collected.saturating_sub(scan::count_of(counts, "deselected")))
}
