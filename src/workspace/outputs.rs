//! Telling code from what builds and test runs leave in the work tree.

use std::path::Path;

use camino::{Utf8Path, Utf8PathBuf};

// What builds and test runs leave behind. Only files that git does not track are held to these.
const OUTPUT_FOLDERS: [&str; 13] = [
    ".git",
    ".gradle",
    ".hypothesis",
    ".nyc_output",
    ".tox",
    ".venv",
    "__pycache__",
    "htmlcov",
    "node_modules",
    "playwright-report",
    "proptest-regressions",
    "surefire-reports",
    "test-results",
];
const OUTPUT_ENDINGS: [&str; 11] = [
    ".coverage",
    ".pending-snap",
    ".pid",
    ".profraw",
    ".proptest-regressions",
    ".pyc",
    ".snap.new",
    ".sock",
    ".swp",
    ".tmp",
    ".DS_Store",
];
const REPORT_ENDINGS: [&str; 6] =
    [".coverage", ".pending-snap", ".profraw", ".pyc", ".snap.new", "junit.xml"];
const LOG_EXTENSIONS: [&str; 3] = ["err", "log", "out"];
const TEXT_EXTENSIONS: [&str; 5] = ["gz", "json", "jsonl", "ndjson", "txt"];
const LOG_WORDS: [&str; 4] = ["log", "logs", "stderr", "stdout"];
/// A path with one of these in it is a test's expectation, whatever else it looks like.
const EXPECTED_MARKS: [&str; 4] = ["expected", "fixtures", "testdata", "baseline"];
/// So is one with one of these, and a test may write it when it is missing.
const RECORDED_MARKS: [&str; 3] = [".snap", "golden", "snapshot"];
/// An untracked file like this, or without an extension, that a test writes is its scratch file.
const SCRATCH_EXTENSIONS: [&str; 9] =
    ["count", "counter", "db", "flag", "lock", "marker", "sqlite", "sqlite3", "state"];
const PROGRAM_EXTENSIONS: [&str; 12] =
    ["cjs", "go", "java", "js", "jsx", "kt", "mjs", "py", "rs", "swift", "ts", "tsx"];
const RESULT_EXTENSIONS: [&str; 7] = ["json", "jsonl", "ndjson", "out", "tap", "txt", "xml"];

/// What is not code although it may lie in the work tree.
pub struct Outputs {
    /// Canonical paths of files and folders that this invocation reads as results or writes.
    pub named: Vec<Utf8PathBuf>,
    /// Whether the start of a file shows it to be test results.
    pub is_result: fn(&[u8]) -> bool,
}

pub(super) fn is_output(path: &Path, base: &Utf8Path) -> bool {
    let inside = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    OUTPUT_FOLDERS.contains(&&*name)
        || OUTPUT_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || is_log(&inside)
        || path.join("CACHEDIR.TAG").exists()
        || (name == "target" && path.with_file_name("Cargo.toml").exists())
}

/// `server.log`, a rotated `server.log.1`, `nohup.out`, `stderr.txt`, `logs/today.jsonl`.
fn is_log(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (rest, extension) = path.rsplit_once('.').unwrap_or_default();
    let is_text = TEXT_EXTENSIONS.contains(&extension) || extension.parse::<u32>().is_ok();
    let is_marked = || rest.split(['.', '_', '-', '/', '\\']).any(|word| LOG_WORDS.contains(&word));
    (LOG_EXTENSIONS.contains(&extension) || (is_text && is_marked())) && !is_expected(&path)
}

/// Of a file that git tracks, only the plainest name says so: a test may keep its expected output
/// as `case.out`.
pub(super) fn is_tracked_log(path: &str) -> bool {
    is_log(path)
        && (path.ends_with("nohup.out") || (path.ends_with(".log") && !path.contains("test")))
}

/// What tools write for people to read, and no test reads again.
pub(super) fn is_report(name: &str) -> bool {
    name == "nohup.out" || REPORT_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub(super) fn is_scratch(path: &str) -> bool {
    let extension = Utf8Path::new(path).extension();
    extension.is_none_or(|extension| SCRATCH_EXTENSIONS.contains(&extension)) && !is_expected(path)
}

pub fn holds_results(file: &Utf8Path, is_result: fn(&[u8]) -> bool) -> bool {
    file.extension().is_some_and(|extension| RESULT_EXTENSIONS.contains(&extension))
        && super::files::head(file).is_ok_and(|head| head.is_empty() || is_result(&head))
}

pub(super) fn is_expected(path: &str) -> bool {
    EXPECTED_MARKS.iter().any(|mark| path.contains(mark)) || is_recorded(path)
}

pub(super) fn is_program(path: &str) -> bool {
    Utf8Path::new(path).extension().is_some_and(|extension| PROGRAM_EXTENSIONS.contains(&extension))
}

pub(super) fn is_recorded(path: &str) -> bool {
    RECORDED_MARKS.iter().any(|mark| path.contains(mark))
}
