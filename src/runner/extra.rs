//! The arguments that are not ours, and go to the runner.

use super::RunnerKind;
use crate::model::Problem;

/// The runners' options that take their value as the next word. Any other word without a dash is a
/// test name.
const VALUE_OPTIONS: [&str; 21] = [
    "-R",
    "--cargo-message-format",
    "--debugger",
    "--failure-output",
    "--final-status-level",
    "--flaky-result",
    "--max-fail",
    "--max-progress-running",
    "--message-format",
    "--message-format-version",
    "--no-tests",
    "--platform-filter",
    "--rerun",
    "--retries",
    "--show-progress",
    "--skip",
    "--status-level",
    "--stress-count",
    "--stress-duration",
    "--success-output",
    "--tracer",
];

/// libtest's options that take no value. A harness of the user's own may have any others, and the
/// word after one of those stays with it.
const HARNESS_SWITCHES: [&str; 20] = [
    "-h",
    "-q",
    "-Zunstable-options",
    "--bench",
    "--ensure-time",
    "--exact",
    "--exclude-should-panic",
    "--fail-fast",
    "--force-run-in-process",
    "--help",
    "--ignored",
    "--include-ignored",
    "--list",
    "--no-capture",
    "--nocapture",
    "--quiet",
    "--report-time",
    "--show-output",
    "--shuffle",
    "--test",
];

pub(super) const NO_CAPTURE: [&str; 2] = ["--no-capture", "--nocapture"];
pub(super) const RUN_IGNORED: [&str; 2] = ["--ignored", "--include-ignored"];
pub(super) const TEST_THREADS: &str = "--test-threads";

/// An option with its value, or a part of a test's name.
#[derive(Clone, Debug, Default)]
pub(super) struct Argument {
    /// Empty for a name.
    pub flag: String,
    pub value: Option<String>,
    /// As the user typed it.
    pub words: Vec<String>,
}

impl Argument {
    pub fn name(word: String) -> Self {
        Self { words: vec![word], ..Self::default() }
    }

    pub fn option(flag: &str, value: Option<String>) -> Self {
        let words = [flag.to_owned()].into_iter().chain(value.clone()).collect();
        Self { flag: flag.to_owned(), value, words }
    }

    pub fn is(&self, flags: &[&str]) -> bool {
        flags.contains(&self.flag.as_str())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Extra {
    /// The options before `--`.
    pub(super) options: Vec<Argument>,
    /// The parts of test names before `--`.
    pub(super) names: Vec<String>,
    /// All that follows `--`.
    pub(super) harness: Vec<Argument>,
}

impl Extra {
    pub fn parse(words: &[String]) -> Self {
        let mut parts = words.splitn(3, |word| word == "--");
        let (names, options): (Vec<_>, _) =
            arguments(parts.next().unwrap_or_default(), |flag, _| VALUE_OPTIONS.contains(&flag))
                .into_iter()
                .partition(|argument| argument.flag.is_empty());
        let mut harness = arguments(parts.next().unwrap_or_default(), takes_harness_value);
        // After a second `--`, everything is a name.
        if let Some(names) = parts.next() {
            harness.push(Argument::name("--".into()));
            harness.extend(names.iter().cloned().map(Argument::name));
        }
        Self { options, names: self::words(&names), harness }
    }

    pub fn runs_ignored(&self) -> bool {
        self.harness.iter().any(|argument| argument.is(&RUN_IGNORED))
    }

    /// The value of `--test-threads` after `--`.
    pub fn test_threads(&self) -> Option<&str> {
        self.harness.iter().rfind(|argument| argument.flag == TEST_THREADS)?.value.as_deref()
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.options.iter().any(|option| option.flag == flag)
    }

    pub(super) fn value(&self, flag: &str) -> Option<&str> {
        self.options.iter().rfind(|option| option.flag == flag)?.value.as_deref()
    }

    /// An error for the first argument under which there would be nothing to judge.
    pub(super) fn check(&self, kind: RunnerKind) -> Result<(), Problem> {
        for option in self.options.iter().chain(&self.harness) {
            if let Some((reason, help)) = refusal(option, kind) {
                let typed = option.words.join(" ");
                return Err(Problem::usage(format!("cannot take `{typed}`: {reason}")).help(help));
            }
        }
        Ok(())
    }
}

/// Why we cannot run under `option`, and what to do instead.
fn refusal(option: &Argument, kind: RunnerKind) -> Option<(&'static str, &'static str)> {
    const PLAIN: &str = "give it to the runner itself";
    const RESULTS: &str = "for results that a program reads, pass --json or --junit FILE";
    let value = option.value.as_deref().unwrap_or_default();
    Some(match (option.flag.as_str(), kind) {
        ("--unit-graph" | "--list" | "--help" | "-h", _) => ("it runs no test", PLAIN),
        ("--debugger", _) => ("a debugging session says nothing of how a test behaves", PLAIN),
        ("--stress-count" | "--stress-duration", _) => (
            "it looks for the flaky failures that `run` excuses",
            "use `cargo flaky repeat --runs N`, or its --time",
        ),
        ("--persist-extract-tempdir", _) => {
            ("the archive is extracted into a folder of ours", "pass --extract-to DIR")
        }
        ("--cargo-message-format", _) if value.contains("json") => {
            ("we read the build's output ourselves", "build first, with the runner's --no-run")
        }
        ("--message-format", RunnerKind::Libtest) => {
            ("we read cargo's messages ourselves", RESULTS)
        }
        ("--format", _) if ["json", "junit"].contains(&value) => {
            ("we read libtest's default format", RESULTS)
        }
        _ => return None,
    })
}

fn takes_harness_value(flag: &str, next: &str) -> bool {
    flag == "--skip" || !(HARNESS_SWITCHES.contains(&flag) || next.starts_with('-'))
}

/// `takes` tells whether an option takes the word after it.
fn arguments(words: &[String], takes: impl Fn(&str, &str) -> bool) -> Vec<Argument> {
    let (mut words, mut found) = (words.iter().cloned().peekable(), Vec::new());
    while let Some(word) = words.next() {
        found.push(match word.split_once('=') {
            _ if !word.starts_with('-') => Argument::name(word),
            Some((flag, value)) => {
                Argument { words: vec![word.clone()], ..Argument::option(flag, Some(value.into())) }
            }
            None => Argument::option(&word, words.next_if(|next| takes(&word, next))),
        });
    }
    found
}

/// Arguments as words again.
pub(super) fn words<'a>(arguments: impl IntoIterator<Item = &'a Argument>) -> Vec<String> {
    arguments.into_iter().flat_map(|argument| argument.words.clone()).collect()
}

#[cfg(test)]
#[test]
fn a_value_stays_with_its_option_and_nothing_is_respelled() {
    let typed = "--tracer strace one -- --exact two --level 3 --skip=slow --loud -- --three";
    let extra = Extra::parse(&typed.split(' ').map(String::from).collect::<Vec<_>>());
    assert_eq!((extra.value("--tracer"), &extra.names[..]), (Some("strace"), &["one".into()][..]));
    let names = extra.harness.iter().filter(|argument| argument.flag.is_empty());
    assert_eq!(words(names), ["two", "--", "--three"]);
    assert_eq!(words(&extra.harness).join(" "), typed.split_once(" -- ").unwrap().1);
}
