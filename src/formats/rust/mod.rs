//! Rust's runners, and what their formats share: how binaries and doctests are named.

pub mod cargo_test;
pub mod libtest_json;
pub mod nextest_json;
pub mod nextest_text;
mod printed;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::collect::Collector;
use super::scan;
use crate::model::{Attempt, BinaryHint, Failure, FailureKind, Location, TestId, TestResult};

/// As nextest's JUnit words it.
const TIMED_OUT: &str = "test timeout";

/// A test binary, as cargo announces it.
#[derive(Clone, Default)]
pub struct Binary {
    suite: Arc<str>,
    /// The file name with its hash, which differs between packages and between sets of features.
    file: Option<String>,
    hint: Option<BinaryHint>,
}

impl Binary {
    /// Reads `Running unittests src/lib.rs (target/debug/deps/shop-0123abcd)` or `Doc-tests shop`.
    fn announced(line: &str) -> Option<Self> {
        let line = line.trim_ascii();
        if let Some(name) = line.strip_prefix("Doc-tests ").filter(|name| !name.contains(' ')) {
            let hint = BinaryHint { crate_name: name.to_owned(), source: None };
            let suite = format!("{} (doctests)", hint.crate_name).into();
            return Some(Self { suite, file: None, hint: Some(hint) });
        }
        let rest = line.strip_prefix("Running ")?;
        let (source, path) = match rest.strip_prefix('`') {
            Some(command) => ("", command.split([' ', '`']).next()?),
            None => rest.strip_suffix(')').and_then(|r| r.split_once(" (")).unwrap_or(("", rest)),
        };
        let file = path.rsplit_once(['/', '\\'])?.1;
        let (name, hash) = file.split('.').next()?.rsplit_once('-')?;
        if hash.is_empty() || !hash.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        if !source.ends_with(".rs") && hash.len() != 16 {
            return None;
        }
        let source = source.trim_start_matches("unittests").trim().replace('\\', "/");
        let suite = match source.as_str() {
            "" | "src/lib.rs" => name.into(),
            _ => format!("{name} ({source})").into(),
        };
        let hint = (!source.is_empty())
            .then(|| BinaryHint { crate_name: name.to_owned(), source: Some(source) });
        Some(Self { suite, file: Some(file.to_owned()), hint })
    }

    /// The binary of the block that starts now. rustdoc runs one crate's doctests in several.
    fn take(announced: &mut Option<Self>) -> Self {
        announced
            .take_if(|binary| binary.file.is_some())
            .or_else(|| announced.clone())
            .unwrap_or_default()
    }

    /// Makes this the binary of the coming tests. Only its hash shows it to be one that ran before.
    fn enter(&self, out: &mut Collector) {
        out.next_run();
        match &self.file {
            Some(file) => out.setting(file),
            None => out.setting_of_its_own(),
        }
        out.results.unnamed_binaries |= self.suite.is_empty();
        if let Some(hint) = &self.hint {
            out.results.binaries.insert(self.suite.clone(), hint.clone());
        }
    }

    fn test(&self, name: Arc<str>, attempt: Attempt) -> TestResult {
        let location = doctest(&name).and_then(|(item, line)| {
            let file = scan::split(item, " -")?.0.replace('\\', "/");
            Some(Box::new(Location { file, line: Some(line) }))
        });
        TestResult { location, ..TestResult::new(TestId::new(self.suite.clone(), name), attempt) }
    }
}

/// Splits `src/lib.rs - add (line 7)` into the item and the line.
fn doctest(name: &str) -> Option<(&str, u32)> {
    let (item, line) = name.strip_suffix(')')?.rsplit_once(" (line ")?;
    Some((item, line.parse().ok()?))
}

/// Takes the line out of each doctest's name, so that it stays the same test when it moves.
/// Several on one item are numbered in the order of their lines.
pub fn name_doctests(tests: &mut [TestResult]) {
    let mut items = BTreeMap::<_, Vec<_>>::new();
    for (index, test) in tests.iter().enumerate() {
        if let Some(location) = &test.location
            && let Some((item, line)) = doctest(&test.id.name)
            && location.line == Some(line)
        {
            let item = item.trim_end_matches(" -").replace('\\', "/");
            items.entry((test.id.suite.clone(), item)).or_default().push((line, index));
        }
    }
    if items.is_empty() {
        return;
    }
    for ((_, item), mut found) in items {
        found.sort_unstable();
        for (earlier, same_line) in found.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let name = if earlier == 0 { item.clone() } else { format!("{item} #{}", earlier + 1) };
            for &(_, index) in same_line {
                tests[index].id.name = name.as_str().into();
            }
        }
    }
    // Another test may have had the new name all along.
    let mut first = foldhash::HashMap::default();
    for index in 0..tests.len() {
        let earlier = *first.entry(tests[index].id.clone()).or_insert(index);
        if earlier != index {
            (tests[earlier].ambiguous, tests[index].ambiguous) = (true, true);
        }
    }
}

/// Reads a Rust test's output the same way under every runner, so that it has one signature.
pub fn failure(kind: FailureKind, output: &str, fallback: &str) -> Failure {
    let note = output.lines().rfind(|line| line.starts_with("note: test did not panic"));
    let returned = mimic_message(output);
    Failure::from_rust_output(kind, output, note.or(returned).unwrap_or(fallback))
}

/// The name in `---- NAME ----`, which opens a failure under libtest-mimic and datatest-stable.
fn mimic_header(line: &str) -> Option<&str> {
    let name = line.strip_prefix("---- ")?.strip_suffix(" ----")?;
    Some(name).filter(|name| !name.ends_with(" stdout") && !name.ends_with(" stderr"))
}

/// The error that a test returned under one of those harnesses.
fn mimic_message(output: &str) -> Option<&str> {
    let (_, report) = output.split_once("\nfailures:\n\n")?;
    let (header, rest) = report.split_once('\n')?;
    mimic_header(header)?;
    Some(rest.split_once("\nfailures:\n").map_or(rest, |(message, _)| message).trim())
}

/// What cargo prints between the binaries.
#[derive(Default)]
struct CargoSays {
    failed_binaries: usize,
    /// It lists the failed targets only under `--no-fail-fast`.
    ran_all: bool,
}

impl CargoSays {
    fn line(&mut self, line: &str) {
        let Some(error) = line.strip_prefix("error: ") else { return };
        self.ran_all |= error.ends_with(" target failed:") || error.ends_with(" targets failed:");
        let starts = ["test failed", "doctest failed", "bench failed"];
        self.failed_binaries += usize::from(starts.iter().any(|start| error.starts_with(start)));
    }

    /// A binary can still crash after a clean summary, and then only cargo tells.
    fn finish(&self, explained: usize, out: &mut Collector) {
        out.results.may_fail_fast |= !self.ran_all;
        out.results.stopped_at_binary |= !self.ran_all && self.failed_binaries > 0;
        if self.failed_binaries > explained {
            out.incomplete("cargo says that a test binary failed, but none of its tests did");
        }
    }
}

/// The reason, if this is cargo saying that the build failed.
fn build_failure(line: &str) -> Option<String> {
    let error = line.strip_prefix("error: ")?;
    let starts = ["could not compile `", "failed to run custom build command for `"];
    starts
        .iter()
        .any(|start| error.starts_with(start))
        .then(|| format!("the build failed: {error}"))
}
