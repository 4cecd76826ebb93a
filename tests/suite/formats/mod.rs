//! The readers: real files against their answers, saved in other ways, and cut short.

mod limits;
mod meaning;
mod samples;
mod stops;

use std::io::Read;

use cargo_flaky::formats::{self, Format};
use cargo_flaky::model::{Outcome, Results, TestResult};
use clap::ValueEnum;

use crate::support::Project;
use samples::is_failed;

fn read(text: impl AsRef<[u8]>) -> Results {
    formats::read(text.as_ref(), None).unwrap()
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(samples::path(name)).unwrap()
}

#[test]
fn every_sample_gives_its_answer_with_no_format_named() {
    for samples::Sample { name, bytes, answer } in samples::all() {
        let results = read(&bytes);
        let those =
            |fits: fn(&TestResult) -> bool| results.tests.iter().filter(move |test| fits(test));
        let is_flaky: fn(&TestResult) -> bool =
            |test| test.has(Outcome::Fail) && test.has(Outcome::Pass);
        let passed = those(|test| test.ran() && !test.has(Outcome::Fail)).count() as u64
            + results.unnamed_passes;
        let skipped = those(|test| !test.ran()).count() as u64 + results.unnamed_skips;
        let found = (
            passed,
            those(is_failed).count() as u64,
            skipped,
            those(is_flaky).count() as u64,
            results.incomplete.is_some(),
        );
        assert_eq!(
            found,
            (answer.passed, answer.failed, answer.skipped, answer.flaky, answer.incomplete),
            "{name}"
        );
        for (fits, parts) in
            [(is_failed as fn(&_) -> _, &answer.failed_names), (is_flaky, &answer.flaky_names)]
        {
            for part in parts {
                assert!(those(fits).any(|test| test.id.name.contains(part)), "{name}: {part}");
            }
        }
        let format = Format::from_str(&answer.format, false).unwrap();
        assert_eq!(formats::detect(&bytes), Some(format), "{name}");
        assert_eq!(formats::read(&bytes[..], Some(format)).unwrap(), results, "{name}");
    }
}

/// Every byte is tried by `cargo bench -- readers cuts`.
#[test]
fn a_red_file_that_is_cut_short_stays_red() {
    for sample in samples::all() {
        let bytes = &sample.bytes;
        let ends_line =
            |at: usize| bytes[at] == b'\n' && (bytes.len() < 4_000 || at.is_multiple_of(4));
        for length in
            (0..bytes.len()).filter(|&at| at.is_multiple_of(251) || at > 0 && ends_line(at - 1))
        {
            assert!(!sample.turns_green_at(length), "{} cut at {length}", sample.name);
        }
    }
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(unit).collect()
}

fn prefixed(text: &str, prefix: &str) -> Vec<u8> {
    text.split_inclusive('\n').flat_map(|line| [prefix, line]).collect::<String>().into()
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 12] = [
        ("a console's padded lines", |text| {
            text.replace('\n', if text.starts_with('<') { "\n" } else { "  \n" }).into()
        }),
        ("a byte order mark", |text| format!("\u{feff}{text}").into()),
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("no last newline", |text| text.trim_end_matches('\n').into()),
        ("UTF-16 LE", |text| utf16(text, u16::to_le_bytes)),
        ("UTF-16 BE", |text| utf16(text, u16::to_be_bytes)),
        ("GitHub or Azure", |text| prefixed(text, "2026-03-01T10:00:00.1234567Z ")),
        ("gh run view", |text| {
            prefixed(text, "test (linux)\tRun tests\t2026-03-01T10:00:00.1234567Z ")
        }),
        ("GitLab", |text| prefixed(text, "2026-03-01T10:00:00.123456Z 01O ")),
        ("Jenkins", |text| prefixed(text, "[2026-03-01T10:00:00.123Z] ")),
        ("Jenkins' clock", |text| prefixed(text, "10:00:00  ")),
        ("noise", |text| {
            format!("$ make test\n{{\"level\":\"info\"}}\nok\n{text}\nJob done\n").into()
        }),
    ];
    let gist = |results: Results| {
        let test = |test: &TestResult| {
            let attempts = test
                .attempts
                .iter()
                .map(|a| (a.outcome, a.failure.as_ref().map(|f| f.signature())));
            (test.id.clone(), test.ambiguous, attempts.collect::<Vec<_>>())
        };
        let tests: Vec<_> = results.tests.iter().map(test).collect();
        (tests, results.incomplete.is_some(), results.unnamed_passes, results.unnamed_skips)
    };
    for sample in samples::all() {
        let text = str::from_utf8(&sample.bytes).unwrap();
        let plain = gist(read(text));
        for (way, save) in ways {
            assert_eq!(gist(read(save(text))), plain, "{} with {way}", sample.name);
        }
    }
}

#[test]
fn gitlab_s_split_lines_are_joined() {
    let stamp = "2026-03-01T10:00:00.123456Z 01O";
    let results = read(format!("{stamp} 1..1\n{stamp} not \n{stamp}+ok 1 - opens\n"));
    assert!(is_failed(&results.tests[0]) && results.incomplete.is_none());
}

#[test]
fn a_pipe_that_gives_a_few_bytes_at_a_time_changes_nothing() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            let length = out.len().min(7);
            self.0.read(&mut out[..length])
        }
    }
    // The noise outlasts what is read at the start, and puts the results across the window's edge.
    let noise = format!("{}\n", "-".repeat(999)).repeat(261);
    for sample in samples::all().into_iter().step_by(3) {
        let results = formats::read(noise.as_bytes().chain(Trickle(&sample.bytes)), None);
        assert_eq!(results.unwrap(), read(&sample.bytes), "{}", sample.name);
    }
}

#[test]
fn one_runner_s_results_may_follow_another_s() {
    let whole = || samples::all().into_iter().filter(|sample| !sample.answer.incomplete);
    let doctests = sample("options/cargo-test/doctest-modes.txt");
    for sample in whole() {
        let text = str::from_utf8(&sample.bytes).unwrap();
        for log in [format!("{text}\n{doctests}"), format!("{doctests}{text}")] {
            let results = read(log);

            assert_eq!(results.incomplete, None, "{}", sample.name);
            assert_eq!(results.tests.len(), read(text).tests.len() + 3, "{}", sample.name);
        }
    }
}

#[test]
fn ordinary_files_are_not_taken_for_results() {
    let quoted = sample("runners/go-text/subtests.txt");
    for text in [
        "Running the tests\n\nok so far. Test Case one: FAIL if slow.\n1..2 minutes\n▶ Play\n✔ Done (3 ms)\n",
        "{\"name\": \"shop\", \"type\": \"test\", \"config\": {\"port\": 80}, \"stats\": {\"passes\": 1}}",
        "{\"Version\": \"1\", \"Statement\": [{\"Action\": \"run\", \"Time\": 1}]}",
        "<?xml version=\"1.0\"?>\n<phpunit>\n  <testsuites>\n    <testsuite name=\"unit\"/>\n  </testsuites>\n</phpunit>\n",
        "const report = {\"numFailedTestSuites\": 0};\n",
        &format!("# Usage\n\n```\n{quoted}```\n"),
        &format!("---\nsource: tests/cli.rs\n---\n{quoted}"),
    ] {
        assert_eq!(formats::detect(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn gate_names_what_is_wrong_with_a_file() {
    let project = Project::empty();
    for (contents, args, cause) in [
        (&b" \n\n"[..], &[][..], "it is empty"),
        (b"Dear diary\n", &[], "not in any format"),
        (b"\x1f\x8b\x08\0\0\0", &[], "compressed"),
        (b"1..1\nok 1\n", &["--format", "junit"], "no results in the format junit"),
    ] {
        project.write("results", contents);
        project.flaky(&[&["gate", "results"], args].concat()).exits(2).says(cause);
    }
}
