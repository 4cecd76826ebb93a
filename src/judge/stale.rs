//! What the times of files say of the code that a result file is about.

use std::time::SystemTime;

use foldhash::HashMap;

use crate::model::{Outcome, ResultFile, TestId, TestResult};

/// When things were last written in a work tree.
pub struct Times<'a> {
    /// The first commit was checked out here, and the latest. `None` where git does not say.
    pub checkouts: Option<(SystemTime, SystemTime)>,
    /// The programs that differ from the commit.
    pub edited: &'a [(&'a str, SystemTime)],
    /// Every source file. It takes long to ask.
    pub all: &'a dyn Fn() -> &'a [(&'a str, SystemTime)],
}

impl<'a> Times<'a> {
    /// A source that was changed while `file` lay here. A report that was brought into a newer
    /// checkout, or that is older than the whole checkout, may well be of its code.
    pub fn change_after(&self, file: &ResultFile) -> Option<&'a str> {
        let (written, arrived) = file.written.zip(file.arrived)?;
        let is_newer = |(_, time): &&(&str, SystemTime)| *time > written;
        let edit = self.edited.iter().filter(is_newer).find(|(_, time)| *time >= arrived);
        let moved = self.checkouts.is_some_and(|(first, last)| first < arrived && arrived < last);
        Some(edit.or_else(|| moved.then(self.all)?.iter().find(is_newer))?.0)
    }

    /// For each test that failed in one of `files` and passed in another: a source that was written
    /// in between.
    pub fn changes_between(&self, files: &[ResultFile]) -> HashMap<TestId, String> {
        let timed = files.iter().filter_map(|file| Some((file.written?, &file.results.tests)));
        let tests = timed.flat_map(|(time, tests)| tests.iter().map(move |test| (test, time)));
        let failed = tests.clone().filter(|(test, _)| files.len() > 1 && test.has(Outcome::Fail));
        let failures: HashMap<_, _> = failed.map(|(test, time)| (&test.id, time)).collect();
        let change = |(test, passed): (&TestResult, SystemTime)| {
            let failed = *failures.get(&test.id).filter(|_| test.has(Outcome::Pass))?;
            let (start, end) = (failed.min(passed), failed.max(passed));
            let (path, _) = (self.all)().iter().find(|(_, time)| start < *time && *time < end)?;
            Some((test.id.clone(), (*path).to_owned()))
        };
        tests.filter_map(change).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::judge::examples::files;

    fn at(second: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(second)
    }

    #[test]
    fn a_report_is_stale_if_the_code_changed_while_it_lay_here() {
        // The report is written at 5.
        for (what, arrived, checkouts, source, is_edit, is_stale) in [
            ("the next push, in a kept folder", 5, (1, 8), 8, false, true),
            ("an edit after the run", 5, (1, 1), 8, true, true),
            ("an edit that is tested and then committed", 5, (1, 8), 3, false, false),
            ("a download into a kept folder", 9, (1, 8), 8, false, false),
            ("a download before a fresh checkout", 6, (8, 8), 8, false, false),
            ("a tool that writes a file again as it was", 5, (1, 1), 8, false, false),
        ] {
            let sources = [("app.py", at(source))];
            let times = Times {
                checkouts: Some((at(checkouts.0), at(checkouts.1))),
                edited: if is_edit { &sources } else { &[] },
                all: &|| &sources,
            };
            let (written, arrived) = (Some(at(5)), Some(at(arrived)));
            let file = ResultFile { written, arrived, ..ResultFile::default() };
            assert_eq!(times.change_after(&file).is_some(), is_stale, "{what}");
        }
    }

    #[test]
    fn only_a_change_between_the_failure_and_the_pass_casts_doubt() {
        let mut files = files("a:F b:P | a:P");
        (files[0].written, files[1].written) = (Some(at(2)), Some(at(4)));
        for (second, doubted) in [(1, 0), (3, 1), (5, 0)] {
            let sources = [("app.py", at(second))];
            let times = Times { checkouts: None, edited: &[], all: &|| &sources };
            assert_eq!(times.changes_between(&files).len(), doubted, "{second}");
        }
    }
}
