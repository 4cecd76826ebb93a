//! What the readers make of names, repeats and messages.

use cargo_flaky::model::{Failure, FailureKind, Results};

use super::{read, sample};

/// Each test as `suite name: fail pass`, with a `?` if it is ambiguous.
pub fn tests(text: impl AsRef<[u8]>) -> Vec<String> {
    let line = |test: &cargo_flaky::model::TestResult| {
        let attempts: String = test.attempts.iter().map(|a| format!(" {}", a.outcome)).collect();
        format!("{}{}:{attempts}", test.id, if test.ambiguous { "?" } else { "" })
    };
    read(text).tests.iter().map(line).collect()
}

fn failure(results: &Results, name: &str) -> Failure {
    let mut named = results.tests.iter().filter(|test| test.id.name.contains(name));
    named.find_map(|test| test.failure()).unwrap().clone()
}

#[test]
fn a_test_has_one_id_and_one_signature_in_all_its_runner_s_formats() {
    for files in [
        &[
            "runners/junit/nextest-basic.xml",
            "runners/nextest-json/basic.jsonl",
            "runners/nextest-text/basic.txt",
        ][..],
        &["runners/go-json/subtests.jsonl", "runners/go-text/subtests.txt"],
        &["runners/go-json/panic-timeout.jsonl", "runners/go-text/panic-timeout.txt"],
        &[
            "options/junit/pytest-teardown.xml",
            "options/pytest-text/teardown.txt",
            "options/pytest-json/teardown.json",
            "options/pytest-report-log/teardown.jsonl",
        ],
    ] {
        let ran = |file: &str| {
            let tests = read(sample(file)).tests.into_iter().filter(|test| test.ran());
            let last = tests.map(|test| {
                (test.attempts.last().unwrap().failure.as_ref().map(|f| f.signature()), test.id)
            });
            last.collect::<std::collections::BTreeSet<_>>()
        };
        files[1..].iter().for_each(|file| assert_eq!(ran(file), ran(files[0]), "{file}"));
    }
}

#[test]
fn a_message_is_the_error_alone_with_its_place() {
    for (file, name, signature) in [
        ("cargo-test/several-binaries.txt", "smoke", "tests/cli.rs: exit code 2"),
        ("libtest-json/several-binaries.jsonl", "smoke", "tests/cli.rs: exit code 2"),
        ("go-text/subtests.txt", "discount", "c_test.go: got 90, want 80"),
        ("pytest-text/basic.txt", "test_total", "tests/test_basic.py: assert 1 == 2"),
        ("jest-json/basic.json", "same title", "cart.test.js: Error: second one"),
        ("jest-text/basic.txt", "same title", "cart.test.js: second one"),
        ("vitest-text/basic.txt", "same title", "cart.test.js: Error: second one"),
        ("bun-text/basic.txt", "same title", "cart.test.js: error: second one"),
        ("mocha-json/hook.json", "runs a query", "hook.js: Error: refused"),
        ("node-spec/subtests-colour.txt", "child two", "sub.test.js: Error: boom"),
        ("tap/node-subtests.tap", "child two", "sub.test.js: 'boom'"),
        (
            "tap/perl-todo-skip.tap",
            "discount",
            "t/basic.t: Failed test 'applies discount' got: '90' expected: '80'",
        ),
    ] {
        let found = failure(&read(sample(&format!("runners/{file}"))), name).signature();
        assert_eq!(found.as_str(), signature, "{file}");
    }
}

#[test]
fn timeouts_and_crashes_are_told_from_assertions() {
    for (file, crashed, timed_out) in [
        ("junit/nextest-abort-timeout.xml", "c_aborts", "hangs_forever"),
        ("nextest-text/abort-timeout.txt", "c_aborts", "hangs_forever"),
        ("go-json/panic-timeout.jsonl", "TestNilMap", "TestWaitsForever"),
    ] {
        let results = read(sample(&format!("runners/{file}")));
        let kinds = [crashed, timed_out].map(|name| failure(&results, name).kind);
        assert_eq!(kinds, [FailureKind::Crash, FailureKind::Timeout], "{file}");
    }
}

#[test]
fn doctests_lose_their_lines_and_keep_their_order() {
    let results = read(sample("runners/cargo-test/several-binaries.txt"));
    let doctests = results
        .tests
        .iter()
        .filter_map(|test| Some((&*test.id.name, test.location.as_ref()?.line?)));
    assert_eq!(
        doctests.collect::<Vec<_>>(),
        [("src/lib.rs - add", 1), ("src/lib.rs - halve #2", 9), ("src/lib.rs - halve", 5)]
    );
    assert_eq!(results.binaries["api (tests/api.rs)"].source.as_deref(), Some("tests/api.rs"));
    assert_eq!(results.binaries["ledger (doctests)"].source, None);
}

fn libtest(hash: &str, passes: bool) -> String {
    let (verdict, list, counts) = if passes {
        ("ok", "", "1 passed; 0")
    } else {
        ("FAILED", "failures:\n    t\n\n", "0 passed; 1")
    };
    format!(
        "     Running tests/api.rs (target/debug/deps/api-{hash})\n\nrunning 1 test\ntest t ... {verdict}\n\n\
         {list}test result: {verdict}. {counts} failed; 0 ignored; 0 measured; 0 filtered out\n\n"
    )
}

#[test]
fn only_the_same_binary_passing_after_a_failure_is_a_retry() {
    let id = "api (tests/api.rs) t";
    assert_eq!(tests(libtest("aa", false) + &libtest("aa", true)), [format!("{id}: fail pass")]);
    assert_eq!(
        tests(libtest("aa", false) + &libtest("bb", true)),
        [format!("{id}?: fail"), format!("{id}?: pass")]
    );
    assert_eq!(
        tests(libtest("aa", true) + &libtest("aa", false)),
        [format!("{id}?: pass"), format!("{id}?: fail")]
    );
}

#[test]
fn libtest_json_is_told_its_binary_only_by_cargo_s_line() {
    let events = sample("runners/libtest-json/several-binaries.jsonl");
    assert!(read(&events).unnamed_binaries && tests(&events).contains(&"smoke?: fail".to_owned()));
    let log = format!("     Running tests/api.rs (target/debug/deps/api-aa)\n{events}");
    assert!(tests(log).contains(&"api (tests/api.rs) smoke: pass".to_owned()));
}

#[test]
fn a_test_s_own_child_run_is_not_a_binary() {
    let child = libtest("bb", false)
        .split_once('\n')
        .unwrap()
        .1
        .replace("t ...", "inner ...")
        .replace("    t", "    inner");
    assert_eq!(
        tests(libtest("aa", true).replace("test t ...", &format!("{child}test t ..."))),
        ["api (tests/api.rs) t: pass"]
    );
}

#[test]
fn another_interpreter_s_pass_is_no_retry() {
    let session = |python: &str, verdict: &str| {
        format!(
            "=== test session starts ===\nplatform linux -- Python {python}, pytest-9.2.0\n\
             t.py::test_a {} [100%]\n=== 1 {verdict} in 0.01s ===\n",
            verdict.to_uppercase()
        )
    };
    assert_eq!(
        tests(session("3.9", "failed") + &session("3.9", "passed")),
        ["t.py test_a: fail pass"]
    );
    assert_eq!(
        tests(session("3.9", "failed") + &session("3.13", "passed")),
        ["t.py test_a?: fail", "t.py test_a?: pass"]
    );
}

#[test]
fn another_job_s_pass_is_no_retry() {
    let job = |job: &str, verdict: &str, end: &str| {
        let stamp = format!("{job}\tRun tests\t2026-03-01T10:00:00.1234567Z");
        format!(
            "{stamp} === RUN   TestA\n{stamp} --- {verdict}: TestA (0.00s)\n{stamp} {end}\tshop\t0.1s\n"
        )
    };
    let failed = job("linux", "FAIL", "FAIL");
    assert_eq!(tests(failed.clone() + &job("linux", "PASS", "ok  ")), ["shop TestA: fail pass"]);
    assert_eq!(
        tests(failed + &job("macos", "PASS", "ok  ")),
        ["shop TestA?: fail", "shop TestA?: pass"]
    );
}

#[test]
fn junit_repeats_are_retries_only_for_a_class_and_a_method() {
    let repeated = |root: &str, attributes: &str| {
        let cases = format!("<testcase {attributes}><failure/></testcase><testcase {attributes}/>");
        tests(format!(
            "<testsuites name='{root}'><testsuite name='s'>{cases}</testsuite></testsuites>"
        ))
        .len()
            == 1
    };
    assert!(repeated("", "classname='shop.CartTest' name='adds an item()'"));
    assert!(repeated("", "classname='shop.CartTest' name='adds(int, String)'"));
    assert!(!repeated("", "classname='shop.CartTest' name='adds an item'"));
    assert!(!repeated("", "classname='shop.CartTest' name='[1] true'"));
    assert!(!repeated("", "classname='cart.test.js' name='adds'"));
    assert!(!repeated("", "classname='cart' name='adds' file='cart.test.js'"));
    assert!(!repeated("jest tests", "classname='cart' name='adds'"));
    let browser = |host, child| {
        format!(
            "<testsuite name='s' hostname='{host}'><testcase classname='a.B' name='t'>{child}</testcase></testsuite>"
        )
    };
    assert_eq!(
        tests(format!(
            "<testsuites>{}{}</testsuites>",
            browser("firefox", "<failure/>"),
            browser("webkit", "")
        ))
        .len(),
        2
    );
}

#[test]
fn go_s_junit_loses_its_parents() {
    let case = |name, child| format!("<testcase classname='shop' name='{name}'>{child}</testcase>");
    let failure = "<failure message='Failed'>=== RUN   TestA/b\n    a_test.go:9: late\n</failure>";
    let cases =
        [case("TestA/b", failure), case("TestA", failure), case("TestA/b", ""), case("TestA", "")]
            .concat();
    let report = format!(
        "<testsuite name='shop'><properties><property name='go.version' value='1'/></properties>{cases}</testsuite>"
    );
    assert_eq!(tests(&report), ["shop TestA/b: fail pass"]);
    assert_eq!(self::failure(&read(report), "TestA/b").message, "late");
}

#[test]
fn a_failure_that_no_test_explains_is_incomplete() {
    let passing = "<testcase classname='shop' name='a'/>";
    for text in [
        &format!("<testsuite name='s' errors='1'>{passing}</testsuite>"),
        &format!("<testsuite name='s'>{passing}<error message='fixture'/></testsuite>"),
        &format!("<testsuites>{passing}<!-- fail 1 --></testsuites>"),
        &format!(
            "<testsuites>{passing}<testsuite name='@setup-script:db'><testcase name='db'><failure/></testcase></testsuite></testsuites>"
        ),
        &(libtest("aa", true) + "error: test failed, to rerun pass `--test api`\n"),
        "{\"numTotalTests\":1,\"success\":false,\"testResults\":[{\"assertionResults\":[{\"status\":\"passed\"}]}]}",
        "=== test session starts ===\nt.py::test_a PASSED [100%]\n=== 1 passed, 1 error in 0.01s ===\n",
        "=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nok  \tshop\t0.1s\nFAIL\n",
        "{\"type\":\"suite\",\"event\":\"started\",\"test_count\":1}\n{\"type\":\"test\",\"name\":\"a\",\"event\":\"ok\"}\n\
         {\"type\":\"suite\",\"event\":\"ok\",\"passed\":1}\nerror: test failed, to rerun pass `--lib`\n",
        "t/a.t .. \n1..1\nok 1 - adds\nDubious, test returned 255 (wstat 65280, 0xff00)\n",
        "t/a.t .. \n1..1\nok 1 - adds\nAll 1 subtests passed\nResult: FAIL\n",
        // Another suite's retry explains nothing.
        "<testsuites><testsuite name='a'><testcase name='x'><flakyFailure/></testcase></testsuite>\
         <testsuite name='b' errors='1'/></testsuites>",
        "{\"numTotalTests\":1,\"numTotalTestSuites\":3,\"wasInterrupted\":false,\
         \"testResults\":[{\"assertionResults\":[{\"status\":\"failed\"}]}]}",
        "Test case 'A.b()' passed on 'My Mac - xctest (1)' (0.1 seconds)\n** TEST FAILED **\n",
    ] {
        let results = read(text);
        assert!(results.incomplete.is_some() && results.tests.len() == 1, "{text}");
    }
}

#[test]
fn xctest_reads_on_every_platform() {
    let log = "Test Suite 'All tests' started at 2026-03-01 10:00:00.000.\n\
        Test Case '-[Shop.CartTests testTotal]' started (Iteration 1 of 2).\n\
        /src/CartTests.swift:9: error: -[Shop.CartTests testTotal] : XCTAssertTrue failed\n\
        Test Case '-[Shop.CartTests testTotal]' failed (0.100 seconds).\n\
        Test Case '-[Shop.CartTests testTotal]' started (Iteration 2 of 2).\n\
        XCTestOutputBarrierTest Case '-[Shop.CartTests testTotal]' passed (0.100 seconds).\n\
        Test case 'Harp/tunes(string:)' failed on 'Clone 1 of iPhone - xctest (7)' (0.1 seconds)\n\
        Test case 'Harp/tunes(string:)' passed on 'Clone 2 of iPhone - xctest (8)' (0.1 seconds)\n\
        Test Case 'UserTests.testDies' started at 2026-03-01 10:00:01.000\n";
    assert_eq!(
        tests(log),
        [
            "Shop.CartTests testTotal: fail pass",
            "UserTests testDies: fail",
            "Harp tunes(string:): fail"
        ]
    );
    let results = read(log);
    assert_eq!(
        failure(&results, "testTotal").signature().as_str(),
        "CartTests.swift: XCTAssertTrue failed"
    );
    assert!(results.incomplete.is_some());
}

#[test]
fn equal_names_without_a_file_are_different_tests() {
    let swift = "◇ Test run started.\n◇ Test \"Codable\" started.\n◇ Test \"Codable\" started.\n\
        ✘ Test \"Codable\" failed after 0.1 seconds with 1 issue.\n✔ Test \"Codable\" passed after 0.1 seconds.\n\
        ✘ Test run with 2 tests failed after 0.2 seconds with 1 issue.\n";
    let spec = |error| {
        format!(
            "{{\"stats\":{{\"tests\":1,\"passes\":1}},\"tests\":[{{\"fullTitle\":\"Codable\",\"file\":null,\"err\":{error}}}]}}\n"
        )
    };
    for log in [
        swift,
        "1..1\nnot ok 1 - Codable\n1..1\nok 1 - Codable\n",
        &(spec("{\"message\":\"no\"}") + &spec("{}")),
    ] {
        assert_eq!(tests(log), ["Codable?: fail", "Codable?: pass"], "{log}");
    }
}

#[test]
fn tap_subtests_may_follow_their_parent_in_braces() {
    let log = "TAP version 13\n1..1\nnot ok 1 - cart # time=2ms {\n    1..2\n    ok 1 - adds\n    not ok 2 - issue \\#3\n}\n";
    assert_eq!(tests(log), ["cart > adds: pass", "cart > issue #3: fail"]);
    assert_eq!(read(log).incomplete, None);
}

#[test]
fn what_writers_fail_to_escape_is_read() {
    let nextest = "{\"type\":\"suite\",\"event\":\"started\",\"test_count\":1}\n\
        {\"type\":\"test\",\"event\":\"ok\",\"name\":\"shop::data$a \"b\" c\\d\",\"exec_time\":0.1}\n";
    assert_eq!(tests(nextest), ["shop::data a \"b\" c\\d: pass"]);
    let half_a_pair = r#"{"numTotalTests":1,"testResults":[{"assertionResults":[{"fullName":"\ud83d \ud83d\ude00","status":"passed"}]}]}"#;
    assert_eq!(tests(half_a_pair), ["\u{fffd} 😀: pass"]);
    let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase name='gr\xf6\xdfe & co'/></testsuite>";
    assert_eq!(tests(latin), ["größe & co: pass"]);
}

fn go_run(tests: &[(&str, &str)]) -> String {
    let test = |(name, verdict): &(&str, &str)| {
        format!("=== RUN   {name}\n--- {verdict}: {name} (0.00s)\n")
    };
    tests.iter().map(test).collect::<String>() + "FAIL\nFAIL\tshop\t0.1s\n"
}

#[test]
fn a_go_test_that_comes_more_often_than_the_others_is_two_tests() {
    let [failed, passed, other] = [("TestA", "FAIL"), ("TestA", "PASS"), ("TestB", "PASS")];
    assert_eq!(tests(go_run(&[failed, other, passed, other]))[0], "shop TestA: fail pass");
    assert_eq!(tests(go_run(&[failed, other, passed]))[0], "shop TestA?: fail");
}

#[test]
fn what_a_go_parent_reports_is_part_of_its_failed_subtest_s_signature() {
    let signature = |own: &str| {
        let log = format!(
            "=== RUN   TestA\n=== RUN   TestA/b\n    a_test.go:5: late\n=== NAME  TestA\n{own}\
             --- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\nFAIL\nFAIL\tshop\t0.1s\n"
        );
        failure(&read(log), "TestA/b").signature()
    };
    assert_eq!(signature("").as_str(), "a_test.go: late");
    assert_ne!(signature("    a_test.go:9: the total is wrong\n"), signature(""));
}

#[test]
fn a_failure_that_comes_last_may_have_stopped_pytest_or_mocha() {
    let pytest = |cases| format!("<testsuite name='pytest'>{cases}</testsuite>");
    let [passed, failed] = ["<testcase name='a'/>", "<testcase name='b'><failure/></testcase>"];
    assert!(read(pytest([passed, failed].concat())).may_fail_fast);
    assert!(!read(pytest([failed, passed].concat())).may_fail_fast);
    for log in [
        r#"{"stats":{"tests":1},"tests":[{"fullTitle":"a","err":{"message":"no"}}]}"#,
        r#"{"$report_type":"TestReport","nodeid":"t.py::a","outcome":"failed","when":"call"}"#,
    ] {
        assert!(read(log).may_fail_fast, "{log}");
    }
}

/// Found by fuzzing.
#[test]
fn a_doctest_that_loses_its_line_may_meet_a_namesake() {
    let log = "running 2 tests\ntest src/lib.rs - f (line 1) ... ok\ntest src/lib.rs - f ...\n";
    assert_eq!(tests(log), ["src/lib.rs - f?: pass", "src/lib.rs - f?: fail"]);
}
