//! The user's arguments for the test binaries.

use crate::process::console;
use crate::runner::extra::{Argument, NO_CAPTURE, RUN_IGNORED, TEST_THREADS, words};
use crate::runner::{Extra, Selection};

/// We read the default format, and choose the colours.
const OUTPUT_OPTIONS: [&str; 4] = ["--format", "--color", "-q", "--quiet"];
/// A name has no flag.
const FILTERS: [&str; 3] = ["", "--skip", "--exact"];

/// In the order in which cargo would pass them.
#[derive(Clone)]
pub struct Arguments(Vec<Argument>);

impl Arguments {
    /// Options that nextest's users type before `--` count where libtest has the like.
    pub fn new(selection: &Selection, extra: &Extra) -> Self {
        let ignored = match selection.run_ignored.as_deref() {
            Some("all") => Some("--include-ignored"),
            Some("only" | "ignored-only") => Some("--ignored"),
            _ => None,
        };
        let threads =
            selection.test_threads.clone().map(|n| Argument::option(TEST_THREADS, Some(n)));
        let moved = (extra.options.iter().filter(|option| option.is(&NO_CAPTURE)).cloned())
            .chain(threads)
            .chain(ignored.map(|flag| Argument::option(flag, None)));
        let typed = extra.harness.iter().filter(|it| !it.is(&OUTPUT_OPTIONS)).cloned();
        let names = extra.names.iter().cloned().map(Argument::name);
        Self(names.chain(moved).chain(typed).collect())
    }

    pub fn all(&self) -> Vec<String> {
        words(&self.0)
    }

    /// Those that say how to run tests and not which, less the options in `without`.
    pub fn options(&self, without: &[&str]) -> Vec<String> {
        words(self.0.iter().filter(|it| !it.is(&FILTERS) && !it.is(without)))
    }

    pub fn runs_ignored(&self) -> bool {
        self.0.iter().any(|it| it.is(&RUN_IGNORED))
    }

    pub fn shuffles(&self) -> bool {
        self.0.iter().any(|it| it.flag.starts_with("--shuffle"))
    }

    pub fn test_threads(&self) -> Option<usize> {
        self.0.iter().rfind(|it| it.flag == TEST_THREADS)?.value.as_ref()?.parse().ok()
    }
}

/// What keeps a harness's colours, which it drops when it writes to us.
pub fn colours() -> Option<&'static str> {
    console::has_colour().then_some("--color=always")
}
