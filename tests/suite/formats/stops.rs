//! Runs that stopped early, totals that disagree with their entries, and tests that come twice.

use super::meaning::tests;
use super::{read, sample};

fn suite(attributes: &str, cases: &str) -> String {
    format!("<testsuite {attributes}>{cases}</testsuite>")
}

const PASSED: &str = "<testcase classname='a.B' name='t'/>";
const FAILED: &str = "<testcase classname='a.B' name='t'><failure/></testcase>";

#[test]
fn tests_without_an_outcome_are_unrun() {
    for (file, names) in [
        ("pytest-json/exit.json", &["test_b"][..]),
        ("pytest-report-log/exit.jsonl", &["test_b"]),
        ("jest-json/vitest-worker-died.json", &["dies", "is broken"]),
        ("junit/vitest-worker-died.xml", &["dies", "is broken"]),
        ("junit/vitest-bail.xml", &["c"]),
        ("junit/playwright-timeout.xml", &["hangs", "is broken"]),
        ("junit/playwright-serial.xml", &["serial › second"]),
        ("playwright-json/serial.json", &["serial › second"]),
        ("junit/ctest-not-run.xml", &["checkout"]),
    ] {
        let unrun = read(sample(&format!("options/{file}"))).unrun;
        assert_eq!(Vec::from_iter(unrun.iter().map(|test| &*test.name)), names, "{file}");
    }
}

#[test]
fn a_test_that_surefire_skipped_after_a_failure_is_unrun() {
    let reason = "Skipped after failure. See parameter [skipAfterFailureCount] in surefire";
    let skipped =
        format!("<testcase classname='a.B' name='u'><skipped message='{reason}'/></testcase>");
    assert_eq!(&*read(suite("", &format!("{FAILED}{skipped}"))).unrun[0].name, "u");
}

#[test]
fn a_skip_that_was_asked_for_and_a_coarse_clock_leave_a_run_whole() {
    let ctest = sample("options/junit/ctest-not-run.xml");
    let vitest = |time| {
        let cases =
            suite(&format!("name='a.test.js' time='{time}'"), "<testcase name='t' time='0'/>");
        format!("<testsuites name='vitest tests' time='0.2'>{cases}</testsuites>")
    };
    for report in [
        ctest.replace("message=\"Unable to find executable", "message=\"SKIP_RETURN_CODE=77"),
        vitest("0"),
        vitest("0.003"),
        vitest("0.0030999999"),
    ] {
        assert_eq!(read(&report).incomplete, None, "{report}");
    }
}

#[test]
fn a_report_that_counts_more_than_it_lists_is_incomplete() {
    let flank = sample("reported/junit/flank-flaky.xml");
    for report in [
        &suite("tests='2'", PASSED),
        &suite("tests='1' failures='2'", FAILED),
        &flank.replace("failures=\"0\"", "failures=\"1\""),
        r#"{"numTotalTests":2,"testResults":[{"assertionResults":[{"status":"passed"}]}]}"#,
        r#"{"stats":{"tests":2,"passes":2},"tests":[{"fullTitle":"a"}]}"#,
        r#"{"exitcode":0,"summary":{"total":2},"tests":[{"nodeid":"t.py::a","outcome":"passed"}]}"#,
        r#"{"config":{"forbidOnly":false},"suites":[],"stats":{"expected":1}}"#,
        "=== test session starts ===\n2 workers [3 items]\n=== 2 passed in 0.01s ===\n",
        " RUN  v4.1.0 /shop\n Test Files  1 passed (2)\n      Tests  1 passed (1)\n",
    ] {
        assert!(read(report).incomplete.is_some(), "{report}");
    }
    // Skips may go unlisted, Catch2 counts assertions, and a plugin may leave tests to other shards.
    for report in [
        &suite("tests='2' skipped='1'", PASSED),
        &suite("tests='9' hostname='tbd'", PASSED),
        "=== test session starts ===\ncollected 3 items\n=== 2 passed in 0.01s ===\n",
    ] {
        assert_eq!(read(report).incomplete, None, "{report}");
    }
}

#[test]
fn a_failure_outside_the_tests_names_its_suite() {
    let executor = "<testcase classname='Gradle Test Executor 1' name='failed to execute tests'>\
        <failure/></testcase>";
    for (report, name) in [
        (sample("options/go-json/exit-after-pass.jsonl"), "example.com/"),
        (sample("options/go-text/exit-after-pass.txt"), "example.com/"),
        (sample("runners/jest-json/load-failure.json"), ".test.js"),
        (suite("name='Gradle Test Executor 1'", executor), "Executor"),
    ] {
        let broken = read(report).broken_suites;
        assert!(matches!(&broken[..], [only] if only.contains(name)), "{broken:?}");
    }
    let coverage = "PASS a.test.js\nJest: \"global\" coverage threshold for lines (90%) not met: 50%\n\
        Test Suites: 1 passed, 1 total\nTests: 1 passed, 1 total\n";
    assert!(read(coverage).incomplete.is_some());
}

#[test]
fn a_bail_that_leaves_no_trace_is_suspected() {
    let go = |verdicts: [&str; 2]| {
        let test = |(verdict, n)| format!("=== RUN   Test{n}\n--- {verdict}: Test{n} (0.00s)\n");
        verdicts.into_iter().zip(1..).map(test).collect::<String>() + "FAIL\nFAIL\tshop\t0.1s\n"
    };
    let limit =
        "<properties><property name='surefire.skipAfterFailureCount' value='1'/></properties>";
    for report in [
        sample("options/go-json/failfast.jsonl"),
        go(["PASS", "FAIL"]),
        format!("<testsuites name='jest tests'>{}</testsuites>", suite("", FAILED)),
        suite("name='Mocha Tests'", FAILED),
        suite("", &format!("{limit}{FAILED}")),
        "ok 1 a\nnot ok 2 b\n1..2\n".into(),
    ] {
        assert!(read(&report).may_fail_fast, "{report}");
    }
    assert!(!read(go(["FAIL", "PASS"])).may_fail_fast);
}

#[test]
fn data_rows_that_share_a_name_are_no_retries() {
    let rows = |attributes, cases: &[&str]| tests(suite(attributes, &cases.concat()));
    let [failed, passed] = ["a.B t?: fail", "a.B t?: pass"];
    assert_eq!(rows("", &[FAILED, FAILED, PASSED]), ["a.B t: fail fail pass"]);
    assert_eq!(rows("", &[FAILED, PASSED, PASSED]), [failed, passed, passed]);
    assert_eq!(rows("", &[FAILED, PASSED, FAILED]), [failed, passed, failed]);
    assert_eq!(rows("name='Shop.Tests.dll'", &[FAILED, PASSED]), [failed, passed]);
    let surefire = "xsi:noNamespaceSchemaLocation='surefire-test-report.xsd'";
    assert_eq!(rows(surefire, &[FAILED, PASSED]), [failed, passed]);
}

#[test]
fn jest_s_text_and_json_of_one_run_count_once() {
    let both = sample("mixed/jest-text-and-json.txt");
    let (text, json) = both.split_at(both.find("{\"numFailed").unwrap());
    assert_eq!(read(&both), read(json));
    assert_eq!(read(format!("{json}{text}")), read(json));
    assert_eq!(read(both.repeat(2)), read(json.repeat(2)));
    // Another run's failure is not dropped for having the same totals.
    assert!(
        tests(text.replace("breaks", "sums") + json)
            .contains(&"j/a.test.js cart sums: fail".into())
    );
}

#[test]
fn another_package_s_pass_is_no_retry() {
    let jest = |package: &str, passes: bool| {
        let (word, mark, count) =
            if passes { ("PASS", "✓", "passed") } else { ("FAIL", "✕", "failed") };
        format!(
            "> {package}@1.0.0 test\n> jest\n\n{word} a.test.js\n  {mark} t\n\n\
             Test Suites: 1 {count}, 1 total\nTests: 1 {count}, 1 total\n"
        )
    };
    assert_eq!(tests(jest("cart", false) + &jest("cart", true)), ["a.test.js t: fail pass"]);
    assert_eq!(tests(jest("cart", false) + &jest("search", true)).len(), 2);
}
