//! Whether a runner's exit code agrees with its results.

use crate::model::{Results, TestResult};

/// From here on, codes are those of `timeout`, of a program that did not start, and of signals.
const FIRST_ABNORMAL: i32 = 124;

/// Why a run that ended with `code` is incomplete, if its failed tests do not explain that.
pub fn unexplained_exit(code: i32, results: &Results) -> Option<String> {
    if code == 0 {
        return None;
    }
    let failed: Vec<_> = results.tests.iter().filter(|test| test.only_failed()).collect();
    let is_python = |test: &TestResult| test.id.suite.ends_with(".py");
    // Mocha and Perl exit with the number of failures.
    let is_count = usize::try_from(code) == Ok(failed.len());
    let but = if failed.is_empty() {
        "which no failed test explains; see its own output"
    } else if code != 1 && results.tests.iter().all(is_python) {
        "but pytest exits with 1 if all that went wrong is that tests failed"
    } else if !is_count && !(1..FIRST_ABNORMAL).contains(&code) {
        "which means that it was killed, crashed or ran out of time"
    } else {
        return None;
    };
    Some(format!("the runner exited with {code}, {but}"))
}

#[cfg(test)]
#[test]
fn only_a_test_that_never_passed_explains_an_exit_code_and_only_an_ordinary_one() {
    for (code, tests, is_explained) in [
        (0, "s/a:P", true),
        (0, "s/a:F", true),
        (1, "s/a:P", false),
        (1, "s/a:FP", false),
        (1, "s/a:F s/b:P", true),
        (101, "s/a:F", true),
        (124, "s/a:F", false),
        (137, "s/a:F", false),
        (-1073741819, "s/a:F", false),
        (1, "a.py/a:F", true),
        (2, "a.py/a:F a.py/b:F", false),
    ] {
        let why = unexplained_exit(code, &super::examples::results(tests));
        assert_eq!(why.is_none(), is_explained, "{code} after {tests}");
    }
}
