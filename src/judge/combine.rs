//! Adding up the result files of one run: shards, variants and retries.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::unexplained_exit;
use crate::model::{Outcome, ResultFile, Results, TestId, TestResult};

#[derive(Debug, Default)]
pub struct Combined {
    pub results: Results,
    /// Before any retry, a failure may have stopped the runner without a trace.
    pub may_have_stopped: bool,
    /// Failures whose test passed in another file, which is no retry of them.
    pub passed_elsewhere: HashSet<TestId>,
    /// Failures that the files given as retries have again.
    pub failed_again: HashSet<TestId>,
}

/// `exit_code` is that of the first run, not of its retries.
pub fn combine(files: Vec<ResultFile>, exit_code: Option<i32>) -> Combined {
    let (several, is_retry) = (files.len() > 1, find_retries(&files));
    let (mut sum, mut retries, mut may_have_stopped) = (Sum::default(), Vec::new(), false);
    for (mut file, is_retry) in files.into_iter().zip(is_retry) {
        let results = &mut file.results;
        results.set_aside_killed(&["SIGINT"]);
        if let Some(why) = results.incomplete.as_mut().filter(|_| several) {
            *why = format!("{}: {why}", file.path);
        }
        if is_retry {
            retries.push(file);
            continue;
        }
        may_have_stopped |= results.may_fail_fast && results.tests.iter().any(|t| t.only_failed());
        match several {
            true => sum.add_shard(file.results),
            false => sum.all = file.results,
        }
    }
    let unexplained = exit_code.and_then(|code| unexplained_exit(code, &sum.all));
    let mut failed_again = HashSet::default();
    for ResultFile { results, is_retry, .. } in retries {
        let failed = results.tests.iter().filter(|test| is_retry && test.only_failed());
        failed_again.extend(failed.map(|test| test.id.clone()));
        sum.add_retry(results);
    }
    let (mut results, passed_elsewhere) = sum.finish();
    results.incomplete = results.incomplete.or(unexplained);
    Combined { results, may_have_stopped, passed_elsewhere, failed_again }
}

/// For each file: was it given as a retry, or does it hold nothing but another's failures?
fn find_retries(files: &[ResultFile]) -> Vec<bool> {
    if let [only] = files {
        return vec![only.is_retry];
    }
    let ran = |at: usize| files[at].results.tests.iter().filter(|test| test.ran());
    let mut failed_in = HashMap::<&TestId, Vec<usize>>::default();
    let mut ranks = Vec::new();
    for (at, file) in files.iter().enumerate() {
        let failed = ran(at).filter(|test| test.has(Outcome::Fail) && !file.is_retry);
        let failures = failed.map(|test| failed_in.entry(&test.id).or_default().push(at)).count();
        // Of two files that each hold only the other's failures, one must be the first run.
        ranks.push((file.results.count_ran(), failures, Reverse(at)));
    }
    let retries = |at: usize, first: usize| {
        let (file, other) = (&files[at], &files[first]);
        // One report in two folders is a variant, even where one of them fails every test.
        let is_twin =
            ranks[at].0 == ranks[first].0 && file.path.file_name() == other.path.file_name();
        ranks[at] < ranks[first]
            && !is_twin
            && file.results.unnamed_passes == 0
            && !(file.results.unnamed_binaries || other.results.unnamed_binaries)
            && ran(at).all(|test| failed_in.get(&test.id).is_some_and(|it| it.contains(&first)))
    };
    let is_retry = |at: usize| {
        let firsts = ran(at).next().and_then(|test| failed_in.get(&test.id));
        files[at].is_retry || firsts.into_iter().flatten().any(|first| retries(at, *first))
    };
    (0..files.len()).map(is_retry).collect()
}

#[derive(Default)]
struct Sum {
    /// Each test once: as a variant in which it never passed, if there is one.
    all: Results,
    places: HashMap<TestId, usize>,
    /// By place: the other variants in which that test failed.
    variants: BTreeMap<usize, Vec<TestResult>>,
    /// The places of the tests that failed in one variant and passed in another.
    split: HashSet<usize>,
}

impl Sum {
    fn add_shard(&mut self, mut shard: Results) {
        for mut test in std::mem::take(&mut shard.tests) {
            match self.places.get(&test.id).copied() {
                None => self.add_new(test),
                // Without a suite, a name that comes again may be another test.
                Some(at) if self.is_unclear(at, &test) || test.id.suite.is_empty() => {
                    (self.all.tests[at].ambiguous, test.ambiguous) = (true, true);
                    self.all.tests.push(test);
                }
                Some(at) => self.add_variant(at, test),
            }
        }
        self.all.append(shard);
    }

    fn add_new(&mut self, test: TestResult) {
        self.places.insert(test.id.clone(), self.all.tests.len());
        self.all.tests.push(test);
    }

    fn is_unclear(&self, at: usize, test: &TestResult) -> bool {
        self.all.tests[at].ambiguous || test.ambiguous
    }

    fn add_variant(&mut self, at: usize, mut test: TestResult) {
        let known = &mut self.all.tests[at];
        // A shard may report the tests of other shards as skipped.
        let badness = |it: &TestResult| (it.only_failed(), it.has(Outcome::Fail), it.ran());
        if badness(&test) > badness(known) {
            std::mem::swap(known, &mut test);
        }
        if test.has(Outcome::Fail) {
            self.variants.entry(at).or_default().push(test);
        } else if test.ran() && known.has(Outcome::Fail) {
            self.split.insert(at);
        }
    }

    /// One pass clears the failure of one variant.
    fn add_retry(&mut self, mut retry: Results) {
        for mut test in std::mem::take(&mut retry.tests).into_iter().filter(TestResult::ran) {
            match self.places.get(&test.id).copied() {
                None => self.add_new(test),
                Some(at) if self.is_unclear(at, &test) => {
                    test.ambiguous = true;
                    self.all.tests.extend(test.has(Outcome::Fail).then_some(test));
                }
                Some(at) if !self.all.tests[at].has(Outcome::Fail) => self.add_variant(at, test),
                Some(at) => {
                    let mut others = self.variants.get_mut(&at).into_iter().flatten();
                    let failed = others.find(|variant| variant.only_failed());
                    failed.unwrap_or(&mut self.all.tests[at]).attempts.extend(test.attempts);
                }
            }
        }
        self.all.append(Results { unnamed_passes: 0, unnamed_skips: 0, ..retry });
    }

    /// A test that never passed in some variant keeps the attempts of such variants alone.
    fn finish(mut self) -> (Results, HashSet<TestId>) {
        for (at, variants) in self.variants {
            let worst = &mut self.all.tests[at];
            for variant in variants {
                if variant.only_failed() == worst.only_failed() {
                    worst.attempts.extend(variant.attempts);
                } else {
                    self.split.insert(at);
                }
            }
        }
        self.all.unrun.retain(|test| !self.places.contains_key(test));
        let split = self.split.into_iter().map(|at| self.all.tests[at].id.clone()).collect();
        (self.all, split)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::examples::{files, written};

    #[test]
    fn a_pass_counts_for_a_failure_only_if_it_is_a_retry_of_it() {
        for (given, wanted) in [
            // Shards, which may list each other's tests as skipped.
            ("a:P b:S | a:S b:F", "a:P b:F"),
            // Variants.
            ("a:F b:P | a:P b:P", "a:F b:P"),
            ("a:P b:P | a:F b:P", "a:F b:P"),
            ("a:FP b:P | a:F b:P", "a:F b:P"),
            ("a:FP b:P | a:P b:P", "a:FP b:P"),
            ("a:F b:P | a:P c:P", "a:F b:P c:P"),
            // Files that hold nothing but another's failures, in any order.
            ("a:F b:P | a:P b:S", "a:FP b:P"),
            ("a:P | a:F b:P", "a:FP b:P"),
            ("a:F | a:F | a:P", "a:FFP"),
            ("a:F b:F c:P | a:F b:P | a:P", "a:FFP b:FP c:P"),
            // Files given as retries.
            ("a:F b:P | +a:P b:P", "a:FP b:P"),
            ("a:F b:P | +a:P b:F", "a:FP b:F"),
            ("a:F b:P | +a:P | +a:F", "a:FPF b:P"),
            ("a:F | b:F | +a:P b:P c:F", "a:FP b:FP c:F"),
            ("a:F b:P | a:F b:P | +a:P", "a:F b:P"),
            ("a:F b:P | a:F b:P | +a:P | +a:P", "a:FPFP b:P"),
            // Names without a suite.
            ("/a:F /b:P | /a:P", "a:FP b:P"),
            ("/a:F /b:P | /a:P /b:P", "a:F a:P b:P b:P"),
        ] {
            assert_eq!(written(&combine(files(given), None).results), wanted, "{given}");
        }
    }

    #[test]
    fn one_report_in_two_folders_is_a_variant_even_if_one_fails_every_test() {
        let mut twins = files("a:P b:P | a:F b:F");
        (twins[0].path, twins[1].path) = ("debug/TEST-s.xml".into(), "release/TEST-s.xml".into());
        let combined = combine(twins, None);
        assert_eq!(written(&combined.results), "a:F b:F");
        assert_eq!(combined.passed_elsewhere.len(), 2);
    }

    #[test]
    fn the_exit_code_is_explained_by_the_first_run_and_not_by_its_retries() {
        for (given, is_whole) in
            [("a:F b:P | +a:P", true), ("a:FP b:P | a:F b:P", true), ("a:P | +a:F", false)]
        {
            let incomplete = combine(files(given), Some(1)).results.incomplete;
            assert_eq!(incomplete.is_none(), is_whole, "{given}");
        }
    }
}
