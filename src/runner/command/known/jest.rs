//! Jest's arguments. Of two switches it takes the later, but it refuses a second value.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::{Known, Part, is_option, launcher, with_options};
use crate::formats::ReadError;
use crate::runner::command::Scratch;
use crate::runner::command::template::any_of;
use crate::workspace::files;

const OUTPUT: &[&str] = &["--outputFile", "--output-file"];
const NAMES: &[&str] = &["-t", "--testNamePattern", "--test-name-pattern"];
const FILES: &[&str] = &["--shard", "--filter"];
const ALWAYS: [&str; 4] = ["--json", "--bail=false", "--watch=false", "--watchAll=false"];
const COVERAGE_FOLDER: &[&str] = &["--coverageDirectory", "--coverage-directory"];
const THRESHOLD: &[&str] = &["--coverageThreshold", "--coverage-threshold"];
const ORDER: &[&str] = &["--testSequencer", "--test-sequencer"];
const IN_RERUNS: [&str; 5] = [
    "--ci",
    "--updateSnapshot=false",
    "--onlyFailures=false",
    "--coverageReporters=none",
    "--reporters=default",
];

pub fn arguments(known: &Known, part: Part, scratch: &Scratch) -> Result<Vec<String>> {
    let (mut args, mut ours) = (known.args.clone(), Vec::from(ALWAYS.map(String::from)));
    // Where a script has the option, more tests run than we need, which is only slower.
    let mut replace = |names: &[&str], option: String| {
        let is_free = !known.fixed.iter().any(|word| is_option(word, names));
        if is_free {
            take(&mut args, names);
            ours.push(option);
        }
        is_free
    };
    replace(OUTPUT, format!("--outputFile={}", scratch.results()));
    if let Part::Alone(tests) = part {
        replace(NAMES, format!("--testNamePattern={}", any_of(tests, pattern)));
    }
    if !matches!(part, Part::All) {
        let filter = scratch.write("filter.cjs", include_str!("jest_filter.cjs"))?;
        replace(FILES, format!("--filter={filter}"));
        let sequencer = scratch.write("sequencer.cjs", include_str!("jest_sequencer.cjs"))?;
        replace(ORDER, format!("--testSequencer={sequencer}"));
        // Coverage stays on, since a test may fail because of it. But a part of the tests can neither
        // meet the threshold for all of them, nor replace their report.
        let is_harmless = replace(THRESHOLD, "--coverageThreshold={}".into())
            && replace(
                COVERAGE_FOLDER,
                format!("--coverageDirectory={}", scratch.path.join("coverage")),
            );
        if !is_harmless {
            ours.extend(["--coverage=false", "--collectCoverage=false"].map(String::from));
        }
        ours.extend(IN_RERUNS.map(String::from));
    }
    Ok(with_options(args, ours))
}

/// pnpm doubles a backslash on its way to a script, so this has none. It may match a few more tests.
fn pattern(name: &str) -> String {
    let part = |c: char| match c {
        '\\' | ']' | '^' | '\0'..' ' => "[^]".to_owned(),
        _ if "$()*+.?[{|}".contains(c) => format!("[{c}]"),
        _ => c.to_string(),
    };
    format!("^ *{}$", name.chars().map(part).collect::<String>())
}

/// Takes each of these options out of `args`, and returns the last one's value.
fn take(args: &mut Vec<String>, names: &[&str]) -> Option<String> {
    let mut value = None;
    while let Some(at) = args.iter().position(|word| is_option(word, names)) {
        let word = args.remove(at);
        value = match word.split_once('=') {
            Some((_, joined)) => Some(joined.to_owned()),
            None => (at < args.len()).then(|| args.remove(at)),
        };
    }
    value
}

/// The file that a script has Jest write to. We must read the results there.
pub fn script_report(known: &Known) -> Option<Utf8PathBuf> {
    take(&mut known.fixed.clone(), OUTPUT).map(|file| place(known, &file))
}

fn place(known: &Known, file: &str) -> Utf8PathBuf {
    let script_folder = launcher::package_folder().filter(|_| !known.fixed.is_empty());
    script_folder.unwrap_or_default().join(file)
}

pub fn require_new(report: &Utf8Path, scratch: &Scratch) -> Result<(), ReadError> {
    let started = scratch.path.join("orders.json").metadata()?.modified()?;
    match report.metadata()?.modified()? > started {
        true => Ok(()),
        false => Err(ReadError::Invalid(format!("{report} is from an earlier run"))),
    }
}

/// Writes the JSON report that the user asked for, or returns it if Jest would have printed it.
pub fn hand_over(known: &Known, scratch: &Scratch) -> Result<Option<Vec<u8>>> {
    let report = known.has(&["--json"]).then(|| std::fs::read(scratch.results()).ok()).flatten();
    match (report, take(&mut known.args.clone(), OUTPUT)) {
        (Some(report), Some(file)) => files::replace(&place(known, &file), &report).map(|()| None),
        (report, _) => Ok(report),
    }
}

/// Beside a failed test, nothing but this message shows it.
pub fn missed_threshold(stderr: &[u8]) -> bool {
    memchr::memmem::find_iter(stderr, b"Jest: ").any(|at| {
        let line = stderr[at..].split(|byte| *byte == b'\n').next().unwrap_or_default();
        let line = String::from_utf8_lossy(line);
        line.contains("threshold") || line.contains("Coverage data for")
    })
}
