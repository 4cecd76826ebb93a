//! Huge output is shortened, and what is past a limit is refused.

use std::io::Read;

use cargo_flaky::formats;

use super::{read, sample};

#[test]
fn a_huge_line_of_output_keeps_the_failure_that_follows_it() {
    let huge = "é".repeat(300_000);
    for (file, mark) in [
        ("junit/nextest-basic.xml", "test tests::phantom"),
        ("junit/pytest-basic.xml", "self = "),
        ("cargo-test/several-binaries.txt", "test tests::phantom"),
        ("libtest-json/basic.jsonl", "test tests::phantom"),
        ("nextest-json/basic.jsonl", "test tests::phantom"),
        ("go-json/subtests.jsonl", "status: PASS"),
        ("pytest-json/basic.json", "self = "),
        ("jest-json/basic.json", "Promise.finally"),
    ] {
        let text = sample(&format!("runners/{file}"));
        assert!(text.contains(mark), "{file}");
        let gist = |text: &str| {
            let results = read(text);
            let tests = results
                .tests
                .into_iter()
                .map(|test| (test.failure().map(|f| f.signature()), test.id));
            (tests.collect::<Vec<_>>(), results.incomplete)
        };
        assert_eq!(gist(&text.replace(mark, &format!("{huge}{mark}"))), gist(&text), "{file}");
    }
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let long = "n".repeat(40_000);
    let stairs: String = (0..200).map(|depth| format!("{}1..1\n", " ".repeat(depth))).collect();
    for (text, excess) in [
        ("<testsuite>".repeat(200), "128 levels"),
        (format!("{{\"numTotalTests\":1,\"x\":{}", "[".repeat(200)), "128 levels"),
        (
            format!("{{\"config\":{{\"forbidOnly\":false}},{}", "\"suites\":[{".repeat(200)),
            "128 levels",
        ),
        (stairs, "128 levels"),
        (format!("<testsuite><testcase name='{long}'/></testsuite>"), "32 KiB"),
        (format!("1..1\nok 1 - {}\n", long.repeat(10)), "32 KiB"),
    ] {
        let error = formats::read(text.as_bytes(), None).unwrap_err().to_string();
        assert!(error.contains("past a limit") && error.contains(excess), "{error}");
    }
}

#[test]
fn a_refusal_does_not_wait_for_the_end_of_the_input() {
    let name = "n".repeat(40_000);
    for start in [
        format!("running 9 tests\ntest {name} ... ok\n"),
        format!("=== RUN   {name}\n"),
        format!("1..9\nok 1 {name}\n"),
    ] {
        let mut rest = std::io::repeat(b'x').take(1 << 30);
        assert!(formats::read(start.as_bytes().chain(&mut rest), None).is_err());
        assert!(rest.limit() > 1 << 29);
    }
}

#[test]
fn entities_are_never_expanded() {
    let report = "<!DOCTYPE r [<!ENTITY a 'aaaa'>]>\n<testsuite><testcase name='&a;'/></testsuite>";
    assert_eq!(&*read(report).tests[0].id.name, "&a;");
}

#[test]
fn a_count_of_attempts_cannot_fill_the_memory() {
    let report =
        r#"{"stats":{"tests":1,"passes":1},"tests":[{"fullTitle":"t","currentRetry":4000000000}]}"#;
    assert_eq!(read(report).tests[0].attempts.len(), 101);
}
