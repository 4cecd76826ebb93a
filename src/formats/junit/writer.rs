//! Telling who wrote a report, by the marks that each writer leaves on its suites.

use std::time::Duration;

use super::duration;
use crate::formats::input::xml::Tag;
use crate::formats::js::is_script;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writer {
    Nextest,
    Pytest,
    Go,
    /// jest-junit, and Bun.
    Jest,
    Vitest,
    Mocha,
    Playwright,
    /// Catch2, and doctest.
    Catch2,
    Surefire,
    DotNet,
    #[default]
    Other,
}

impl Writer {
    pub fn of_root(root: &Tag) -> Self {
        match &*root.get("name") {
            // The name can be configured.
            _ if root.raw("uuid").is_some() => Self::Nextest,
            "nextest-run" => Self::Nextest,
            "pytest tests" => Self::Pytest,
            "jest tests" | "bun test" => Self::Jest,
            "vitest tests" => Self::Vitest,
            "Mocha Tests" => Self::Mocha,
            _ => Self::Other,
        }
    }

    /// The writer of `suite`, which is in a root of this writer's.
    pub fn of_suite(self, suite: &Tag, root: &Root) -> Self {
        let name = suite.get("name");
        let has = |key| suite.raw(key).is_some();
        match self {
            _ if name == "pytest" => Self::Pytest,
            Self::Other if name == "Root Suite" => Self::Mocha,
            Self::Other if root.has_id && has("hostname") && is_script(&name) => Self::Playwright,
            Self::Other if suite.get("hostname") == "tbd" || has("doctest_version") => Self::Catch2,
            Self::Other if suite.get("xsi:noNamespaceSchemaLocation").contains("surefire") => {
                Self::Surefire
            }
            Self::Other if name.ends_with(".dll") => Self::DotNet,
            _ => self,
        }
    }

    /// Whether it may put a test's title, or a part of it, where the class belongs.
    pub fn writes_titles(self) -> bool {
        matches!(self, Self::Jest | Self::Vitest | Self::Mocha)
    }

    /// Whether its totals count something else than its entries.
    pub fn counts_loosely(self) -> bool {
        matches!(self, Self::Pytest | Self::Mocha | Self::Catch2 | Self::Go)
    }
}

/// What the outermost element says that bears on the suites in it.
#[derive(Default)]
pub struct Root {
    has_id: bool,
    time: Option<Duration>,
}

impl Root {
    pub fn of(tag: &Tag) -> Self {
        Self {
            has_id: tag.name() == b"testsuites" && tag.raw("id").is_some(),
            time: tag.raw("time").and_then(duration),
        }
    }

    /// Whether a test in Vitest's `suite` that took no time at all cannot have run. Vitest writes
    /// such a test like a pass, and gives no time to a file that never finished. A browser's clock
    /// and that of old versions are too coarse to tell by.
    pub fn times_every_test(&self, suite: &Tag) -> bool {
        let is_fine = |time: Duration| (1_000..99_000).contains(&(time.subsec_nanos() % 100_000));
        match suite.raw("time").and_then(duration) {
            Some(Duration::ZERO) => self.time.is_some_and(|all| all.is_zero() || is_fine(all)),
            time => time.is_some_and(is_fine),
        }
    }
}
