//! The arguments that are not ours, and go to the runner.

/// The runner's options that take their value as the next word. Any other word without a dash is a
/// test name.
const VALUE_OPTIONS: [&str; 26] = [
    "-j",
    "-R",
    "-Z",
    "--cargo-message-format",
    "--color",
    "--debugger",
    "--failure-output",
    "--final-status-level",
    "--flaky-result",
    "--format",
    "--logfile",
    "--max-fail",
    "--max-progress-running",
    "--message-format",
    "--message-format-version",
    "--no-tests",
    "--platform-filter",
    "--retries",
    "--show-progress",
    "--shuffle-seed",
    "--skip",
    "--status-level",
    "--stress-count",
    "--stress-duration",
    "--success-output",
    "--test-threads",
];

#[derive(Clone, Debug, Default)]
pub struct Extra {
    /// Each with its value, if it has one.
    pub(super) options: Vec<(String, Option<String>)>,
    /// The same for those after `--`.
    pub(super) harness: Vec<(String, Option<String>)>,
    /// Parts of test names, from either side.
    pub(super) names: Vec<String>,
}

impl Extra {
    pub fn parse(words: &[String]) -> Self {
        let mut extra = Self::default();
        let (mut words, mut past_dashes) = (words.iter().cloned(), false);
        while let Some(word) = words.next() {
            let option = match word.split_once('=') {
                _ if word == "--" => {
                    past_dashes = true;
                    continue;
                }
                _ if !word.starts_with('-') => {
                    extra.names.push(word);
                    continue;
                }
                Some((flag, value)) => (flag.to_owned(), Some(value.to_owned())),
                None if VALUE_OPTIONS.contains(&&*word) => (word, words.next()),
                None => match word.strip_prefix("-j") {
                    Some(jobs) => ("-j".to_owned(), Some(jobs.to_owned())),
                    None => (word, None),
                },
            };
            if past_dashes { &mut extra.harness } else { &mut extra.options }.push(option);
        }
        extra
    }

    pub fn runs_ignored(&self) -> bool {
        self.harness.iter().any(|(flag, _)| ["--ignored", "--include-ignored"].contains(&&**flag))
    }

    pub(super) fn has(&self, flag: &str) -> bool {
        self.options.iter().any(|(given, _)| given == flag)
    }

    pub(super) fn value(&self, flag: &str) -> Option<&str> {
        self.options.iter().rfind(|(given, _)| given == flag)?.1.as_deref()
    }
}

/// Options as words again.
pub(super) fn words<'a>(
    options: impl IntoIterator<Item = &'a (String, Option<String>)>,
) -> Vec<String> {
    let word = |(flag, value): &(String, Option<String>)| match value {
        // After `--`, nextest takes only this form.
        Some(value) if VALUE_OPTIONS.contains(&flag.as_str()) && !value.starts_with('-') => {
            vec![flag.clone(), value.clone()]
        }
        Some(value) => vec![format!("{flag}={value}")],
        None => vec![flag.clone()],
    };
    options.into_iter().flat_map(word).collect()
}
