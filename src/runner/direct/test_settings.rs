//! nextest's per-test settings: groups, required threads, timeouts and extra arguments.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use toml::Value;

use super::cores;
use crate::model::TestId;
use crate::runner::nextest::Nextest;

type ByTest = BTreeMap<TestId, Value>;

/// The default, for plain libtest, sets no limits.
#[derive(Default)]
pub struct TestSettings {
    /// `None` unless the user chose a number.
    test_threads: Option<usize>,
    group_sizes: BTreeMap<String, usize>,
    groups: ByTest,
    threads_required: ByTest,
    timeouts: ByTest,
    extra_args: ByTest,
}

/// A number of threads; a negative one counts down from the number of cores.
fn threads(number: i64) -> usize {
    usize::try_from(number)
        .unwrap_or_else(|_| cores().saturating_add_signed(number as isize))
        .max(1)
}

pub fn test_threads(nextest: &Nextest) -> Option<usize> {
    let given = nextest.given_threads().map(str::to_owned);
    match given.or_else(|| std::env::var("NEXTEST_TEST_THREADS").ok()) {
        // The one word that it can be is `num-cpus`.
        Some(given) => given.parse().ok().map(threads),
        None => nextest.config.value(&["test-threads"])?.as_integer().map(threads),
    }
}

/// A duration as nextest's settings spell it.
pub fn duration(value: &Value) -> Option<Duration> {
    value.as_str()?.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// When a `slow-timeout` ends what it applies to, if ever.
pub fn termination(slow_timeout: &Value) -> Option<Duration> {
    let periods = slow_timeout.get("terminate-after")?.as_integer()?.try_into().ok()?;
    duration(slow_timeout.get("period")?)?.checked_mul(periods)
}

impl TestSettings {
    pub fn of(nextest: &Nextest, tests: &[TestId]) -> Result<Self> {
        let setting = |key| -> Result<ByTest> {
            let values = nextest.setting(key, tests)?.into_iter();
            Ok(values.map(|(test, value)| (test, value.clone())).collect())
        };
        let groups = nextest.config.definitions(&["test-groups"]);
        let size = |group: &Value| {
            group.get("max-threads").and_then(Value::as_integer).map_or_else(cores, threads)
        };
        Ok(Self {
            test_threads: test_threads(nextest),
            group_sizes: groups.map(|(name, group)| (name.clone(), size(group))).collect(),
            groups: setting("test-group")?,
            threads_required: setting("threads-required")?,
            timeouts: setting("slow-timeout")?,
            extra_args: setting("run-extra-args")?,
        })
    }

    pub fn group(&self, test: &TestId) -> Option<&str> {
        self.groups.get(test)?.as_str().filter(|name| self.group_sizes.contains_key(*name))
    }

    fn group_size(&self, test: &TestId) -> usize {
        self.group(test).map_or(usize::MAX, |name| self.group_sizes[name])
    }

    fn required(&self, test: &TestId) -> usize {
        match self.threads_required.get(test) {
            None => 1,
            Some(Value::Integer(number)) => threads(*number),
            Some(word) if word.as_str() == Some("num-cpus") => cores(),
            Some(_) => self.test_threads.unwrap_or_else(cores),
        }
    }

    /// The threads that tests may take together. We run more light tests than there are cores, as
    /// a larger machine would, but take a test that asks for threads at its word.
    fn capacity(&self, tests: &[&TestId]) -> usize {
        let demanding = tests.iter().any(|test| {
            self.threads_required.get(test).is_some_and(|value| value.as_integer() != Some(1))
        });
        self.test_threads.unwrap_or(if demanding { cores() } else { usize::MAX })
    }

    pub fn most_copies(&self, test: &TestId) -> usize {
        (self.capacity(&[test]).min(self.group_size(test)) / self.required(test)).max(1)
    }

    pub fn may_overlap(&self, a: &TestId, b: &TestId) -> bool {
        let needed = self.required(a).saturating_add(self.required(b));
        needed <= self.capacity(&[a, b])
            && (self.group(a) != self.group(b) || needed <= self.group_size(a))
    }

    pub fn timeout(&self, test: &TestId) -> Option<Duration> {
        termination(self.timeouts.get(test)?)
    }

    pub fn timeout_passes(&self, test: &TestId) -> bool {
        self.timeouts.get(test).and_then(|timeout| timeout.get("on-timeout")?.as_str())
            == Some("pass")
    }

    pub fn extra_args(&self, test: &TestId) -> Vec<&str> {
        let args = self.extra_args.get(test).and_then(Value::as_array);
        args.into_iter().flatten().filter_map(Value::as_str).collect()
    }
}
