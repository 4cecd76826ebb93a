//! Telling a format by the line that opens it, and which reader then takes over.

use memchr::memmem;

use super::collect::Collector;
use super::input::{Input, WINDOW, json};
use super::log::Log;
use super::{Format, go, js, junit, pytest, rust, swift, tap};

type Opens = fn(&str) -> bool;

/// The formats that one line is enough to tell. Where two could claim a line, the stricter is first.
const BY_LINE: [(Format, Opens); 10] = [
    (Format::CargoTest, rust::cargo_test::opens),
    (Format::NextestText, rust::nextest_text::opens),
    (Format::GoText, go::text::opens),
    (Format::PytestText, pytest::text::opens),
    (Format::JestText, js::jest_text::opens),
    (Format::VitestText, js::vitest::opens),
    (Format::BunText, js::bun::opens),
    (Format::CypressJson, js::cypress::opens),
    (Format::Tap, tap::opens),
    (Format::SwiftText, swift::opens),
];

const GO_ACTIONS: [&str; 10] = [
    "start",
    "run",
    "output",
    "pass",
    "fail",
    "skip",
    "pause",
    "cont",
    "build-output",
    "build-fail",
];

/// The format that `line`, the next in `input`, opens, and how many bytes into the line.
pub fn opening(line: &str, input: &mut Input) -> Option<(Format, usize)> {
    if line.is_empty() {
        return None;
    }
    if let Some(found) = line.contains('{').then(|| json_opening(input)).flatten() {
        return Some(found);
    }
    let format = match BY_LINE.iter().find(|(_, opens)| opens(line)) {
        Some((Format::CargoTest, _)) if announces_json(input) => Format::LibtestJson,
        Some((format, _)) => *format,
        None if junit::opens(line, input) => Format::Junit,
        None => js::node_spec::opens(line, input).then_some(Format::NodeSpec)?,
    };
    Some((format, 0))
}

/// Whether this line of cargo's is followed by libtest's JSON.
fn announces_json(input: &mut Input) -> bool {
    input
        .peek(4096)
        .split(|&byte| byte == b'\n')
        .nth(1)
        .is_some_and(|next| next.starts_with(b"{ \"type\""))
}

/// A document may follow what a test printed without a newline, but not an assignment or a quote.
fn json_opening(input: &mut Input) -> Option<(Format, usize)> {
    let bytes = input.peek(WINDOW / 2);
    let line = &bytes[..memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())];
    let last = line.trim_ascii_end().strip_suffix(b"{").map(<[u8]>::len);
    [memchr::memchr(b'{', line), last].into_iter().flatten().find_map(|at| {
        let before = line[..at].trim_ascii();
        if before.last().is_some_and(|byte| b"=('`\"[,".contains(byte)) || before.ends_with(b"\":")
        {
            return None;
        }
        let begins_line = before.is_empty() || before == "\u{feff}".as_bytes();
        let records = begins_line.then(|| record_format(&line[at..], &bytes[at..])).flatten();
        Some((
            records.or_else(|| document_format(&bytes[at..bytes.len().min(at + WINDOW / 2)]))?,
            at,
        ))
    })
}

/// The JSON Lines that `line` belongs to. `ahead` starts with it.
fn record_format(line: &[u8], ahead: &[u8]) -> Option<Format> {
    let (mut action, mut of_go, mut kind, mut event) = (false, false, false, false);
    for (key, value) in json::members(line) {
        let is = |words: &[&str]| {
            json::text(value).is_some_and(|text| words.iter().any(|word| word.as_bytes() == text))
        };
        match key {
            b"$report_type" | b"pytest_version" => return Some(Format::PytestReportLog),
            b"Action" => action = is(&GO_ACTIONS),
            b"Time" | b"Package" | b"ImportPath" | b"Test" => of_go = true,
            b"type" => kind = is(&["suite", "test"]),
            b"event" => event = is(&["started", "ok", "failed", "ignored"]),
            _ => {}
        }
    }
    if !(kind && event) {
        return (action && of_go).then_some(Format::GoJson);
    }
    // Only nextest puts `package::binary$` before a name.
    let mut lines = ahead.split(|&byte| byte == b'\n').take(2);
    let nextest = lines.any(|line| {
        json::members(line).any(|(key, value)| {
            let qualified = |name: &[u8]| {
                name.split(|&byte| byte == b' ').next().is_some_and(|word| word.contains(&b'$'))
            };
            key == b"nextest" || key == b"name" && json::text(value).is_some_and(qualified)
        })
    });
    Some(if nextest { Format::NextestJson } else { Format::LibtestJson })
}

/// Tells a document by the keys of its outermost object, in whatever order they come.
fn document_format(head: &[u8]) -> Option<Format> {
    let (mut exit_code, mut of_pytest) = (false, false);
    json::members(head).find_map(|(key, value)| {
        let near = |bytes: usize, inner: &str| {
            memmem::find(&value[..value.len().min(bytes)], inner.as_bytes()).is_some()
        };
        exit_code |= key == b"exitcode";
        of_pytest |= matches!(key, b"created" | b"summary");
        match key {
            b"numFailedTestSuites" | b"numTotalTestSuites" | b"numTotalTests" => {
                Some(Format::JestJson)
            }
            b"testResults" if near(1024, "\"assertionResults\"") => Some(Format::JestJson),
            b"stats" if near(256, "\"passes\"") && near(256, "\"tests\"") => {
                Some(Format::MochaJson)
            }
            b"tests" | b"failures" | b"passes" if near(512, "\"fullTitle\"") => {
                Some(Format::MochaJson)
            }
            b"config" if near(8192, "\"forbidOnly\"") => Some(Format::PlaywrightJson),
            b"suites" if near(1024, "\"specs\"") && near(4096, "\"expectedStatus\"") => {
                Some(Format::PlaywrightJson)
            }
            b"collectors" | b"tests" if near(256, "\"nodeid\"") => Some(Format::PytestJson),
            _ => (exit_code && of_pytest).then_some(Format::PytestJson),
        }
    })
}

/// Reads from the line that opens this format to the end of the runner's output.
pub fn reader(format: Format) -> fn(&mut Log, &mut Collector) {
    match format {
        Format::Junit => junit::read,
        Format::CargoTest => rust::cargo_test::read,
        Format::LibtestJson => rust::libtest_json::read,
        Format::NextestJson => rust::nextest_json::read,
        Format::NextestText => rust::nextest_text::read,
        Format::GoJson => go::json::read,
        Format::GoText => go::text::read,
        Format::PytestText => pytest::text::read,
        Format::PytestJson => pytest::json_report::read,
        Format::PytestReportLog => pytest::report_log::read,
        Format::JestJson => js::jest_json::read,
        Format::JestText => js::jest_text::read,
        Format::VitestText => js::vitest::read,
        Format::MochaJson => js::mocha::read,
        Format::CypressJson => js::cypress::read,
        Format::PlaywrightJson => js::playwright::read,
        Format::Tap => tap::read,
        Format::NodeSpec => js::node_spec::read,
        Format::BunText => js::bun::read,
        Format::SwiftText => swift::read,
    }
}
