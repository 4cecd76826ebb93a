//! Reports of any size in every format.

use std::io::{self, Write};

/// A report is its parts in order. `{i}` is a test's number, `{out}` what a failing test printed,
/// and `{,}` a comma before every entry but the first.
#[derive(Clone, Copy)]
enum Part {
    Once(&'static str),
    /// The text for a test that passes, and for one that fails.
    Each(&'static str, &'static str),
}
use Part::{Each, Once};

pub struct Layout {
    pub format: &'static str,
    parts: &'static [Part],
    /// What stands before and after each line of output.
    line: (&'static str, &'static str),
}

const PLAIN: (&str, &str) = ("", "\n");
const INDENTED: (&str, &str) = ("    ", "\n");
const IN_JSON: (&str, &str) = ("", "\\n");

#[rustfmt::skip]
const MOCHA: [Part; 7] = [
    Once("{\n  \"stats\": {\"suites\": 1, \"tests\": {all}, \"passes\": {passed}, \"failures\": {failed}},\n  \"tests\": ["),
    Each(MOCHA_PASS, "{,}\n    {\"fullTitle\": \"cart adds item {i}\", \"file\": \"/src/cart.js\", \"err\": {\"message\": \"no\", \"actual\": \"{out}\"}}"),
    Once("],\n  \"pending\": [],\n  \"failures\": ["),
    Each("", "{,}\n    {\"fullTitle\": \"cart adds item {i}\", \"file\": \"/src/cart.js\", \"err\": {\"message\": \"no\"}}"),
    Once("],\n  \"passes\": ["),
    Each(MOCHA_PASS, ""),
    Once("]\n}\n"),
];
const MOCHA_PASS: &str = "{,}\n    {\n      \"title\": \"adds item {i}\",\n      \"fullTitle\": \"cart adds item {i}\",\n      \"file\": \"/src/cart.js\",\n      \"duration\": 3,\n      \"currentRetry\": 0,\n      \"speed\": \"fast\",\n      \"err\": {}\n    }";

#[rustfmt::skip]
pub const LAYOUTS: [Layout; 20] = [
    Layout { format: "junit", line: PLAIN, parts: &[
        Once("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"run\">\n    <testsuite name=\"shop::cart\" tests=\"{all}\" failures=\"{failed}\">\n"),
        Each("        <testcase name=\"totals::adds_an_item_to_the_cart_{i}\" classname=\"shop::cart\" timestamp=\"2026-03-01T10:00:00.000+00:00\" time=\"0.016\"/>\n",
             "        <testcase name=\"totals::adds_an_item_to_the_cart_{i}\" classname=\"shop::cart\" time=\"0.016\"><failure message=\"got &lt;{i}&gt;\">at src/cart.rs:7:9</failure><system-out>{out}</system-out></testcase>\n"),
        Once("    </testsuite>\n</testsuites>\n"),
    ] },
    Layout { format: "cargo-test", line: PLAIN, parts: &[
        Once("     Running tests/cart.rs (target/debug/deps/cart-0123456789abcdef)\n\nrunning {all} tests\n"),
        Each("test totals::adds_an_item_to_the_cart_{i} ... ok\n", "test totals::adds_an_item_to_the_cart_{i} ... FAILED\n"),
        Once("\nfailures:\n\n"),
        Each("", "---- totals::adds_an_item_to_the_cart_{i} stdout ----\n{out}\nthread 'main' panicked at src/cart.rs:7:9:\nno\n\n"),
        Once("\nfailures:\n"),
        Each("", "    totals::adds_an_item_to_the_cart_{i}\n"),
        Once("\ntest result: FAILED. {passed} passed; {failed} failed; 0 ignored; 0 measured; 0 filtered out\n"),
    ] },
    Layout { format: "libtest-json", line: IN_JSON, parts: &[
        Once("{ \"type\": \"suite\", \"event\": \"started\", \"test_count\": {all} }\n"),
        Each("{ \"type\": \"test\", \"event\": \"started\", \"name\": \"totals::adds_an_item_{i}\" }\n{ \"type\": \"test\", \"name\": \"totals::adds_an_item_{i}\", \"event\": \"ok\", \"exec_time\": 0.016 }\n",
             "{ \"type\": \"test\", \"name\": \"totals::adds_an_item_{i}\", \"event\": \"failed\", \"stdout\": \"{out}\\nthread 'main' panicked at src/cart.rs:7:9:\\nno\\n\" }\n"),
        Once("{ \"type\": \"suite\", \"event\": \"failed\", \"passed\": {passed}, \"failed\": {failed}, \"ignored\": 0 }\n"),
    ] },
    Layout { format: "nextest-json", line: IN_JSON, parts: &[
        Once("{\"type\":\"suite\",\"event\":\"started\",\"test_count\":{all}}\n"),
        Each("{\"type\":\"test\",\"event\":\"started\",\"name\":\"shop::cart$totals::adds_an_item_{i}\"}\n{\"type\":\"test\",\"event\":\"ok\",\"name\":\"shop::cart$totals::adds_an_item_{i}\",\"exec_time\":0.016290314}\n",
             "{\"type\":\"test\",\"event\":\"started\",\"name\":\"shop::cart$totals::adds_an_item_{i}\"}\n{\"type\":\"test\",\"event\":\"failed\",\"name\":\"shop::cart$totals::adds_an_item_{i}\",\"stdout\":\"{out}\\nthread 'main' panicked at src/cart.rs:7:9:\\nno\\n\"}\n"),
        Once("{\"type\":\"suite\",\"event\":\"failed\",\"passed\":{passed},\"failed\":{failed},\"ignored\":0}\n"),
    ] },
    Layout { format: "nextest-text", line: INDENTED, parts: &[
        Once("    Starting {all} tests across 1 binary\n"),
        Each("        PASS [   0.016s] ({i}/{all}) shop::cart totals::adds_an_item_to_the_cart_{i}\n",
             "        FAIL [   0.016s] ({i}/{all}) shop::cart totals::adds_an_item_to_the_cart_{i}\n  stderr ───\n{out}    thread 'main' panicked at src/cart.rs:7:9:\n    no\n\n"),
        Once("     Summary [   1.000s] {all} tests run: {passed} passed, {failed} failed, 0 skipped\n"),
    ] },
    Layout { format: "go-json", line: ("{\"Time\":\"2026-03-01T10:00:00.123456789Z\",\"Action\":\"output\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\",\"Output\":\"", "\\n\"}\n"), parts: &[
        Each("{\"Time\":\"2026-03-01T10:00:00.123456789Z\",\"Action\":\"run\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\"}\n\
              {\"Time\":\"2026-03-01T10:00:00.123456789Z\",\"Action\":\"output\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\",\"Output\":\"=== RUN   TestAddsItem{i}\\n\"}\n\
              {\"Time\":\"2026-03-01T10:00:00.123456789Z\",\"Action\":\"output\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\",\"Output\":\"--- PASS: TestAddsItem{i} (0.01s)\\n\"}\n\
              {\"Time\":\"2026-03-01T10:00:00.123456789Z\",\"Action\":\"pass\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\",\"Elapsed\":0.01}\n",
             "{\"Action\":\"run\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\"}\n{out}{\"Action\":\"fail\",\"Package\":\"example.com/shop\",\"Test\":\"TestAddsItem{i}\"}\n"),
        Once("{\"Action\":\"fail\",\"Package\":\"example.com/shop\",\"Elapsed\":1}\n"),
    ] },
    Layout { format: "go-text", line: ("    cart_test.go:7: ", "\n"), parts: &[
        Each("=== RUN   TestAddsAnItemToTheCart{i}\n--- PASS: TestAddsAnItemToTheCart{i} (0.01s)\n",
             "=== RUN   TestAddsAnItemToTheCart{i}\n{out}--- FAIL: TestAddsAnItemToTheCart{i} (0.01s)\n"),
        Once("FAIL\nFAIL\texample.com/shop\t1.000s\n"),
    ] },
    Layout { format: "pytest-text", line: PLAIN, parts: &[
        Once("===== test session starts =====\nplatform linux -- Python 3.13.0\ncollected {all} items\n\n"),
        Each("tests/test_cart.py::test_adds_an_item[{i}] PASSED                       [ 50%]\n",
             "tests/test_cart.py::test_adds_an_item[{i}] FAILED                       [ 50%]\n"),
        Once("===== FAILURES =====\n"),
        Each("", "_____ test_adds_an_item[{i}] _____\nE   assert 1 == 2\n\ntests/test_cart.py:7: AssertionError\n----- Captured stdout call -----\n{out}"),
        Once("===== {failed} failed, {passed} passed in 1.00s =====\n"),
    ] },
    Layout { format: "pytest-json", line: IN_JSON, parts: &[
        Once("{\"created\": 1.0, \"duration\": 1.0, \"exitcode\": 1, \"tests\": ["),
        Each("{,}{\"nodeid\": \"tests/test_cart.py::test_adds_an_item[{i}]\", \"lineno\": 6, \"outcome\": \"passed\", \"keywords\": [\"test_adds_an_item\", \"test_cart.py\", \"tests\"], \"setup\": {\"duration\": 0.00013695399997004643, \"outcome\": \"passed\"}, \"call\": {\"duration\": 7.649399998399531e-05, \"outcome\": \"passed\"}, \"teardown\": {\"duration\": 6.695000001855078e-05, \"outcome\": \"passed\"}}",
             "{,}{\"nodeid\": \"tests/test_cart.py::test_adds_an_item[{i}]\", \"outcome\": \"failed\", \"call\": {\"outcome\": \"failed\", \"longrepr\": \"E   assert 1 == 2\", \"stdout\": \"{out}\"}}"),
        Once("]}"),
    ] },
    Layout { format: "pytest-report-log", line: IN_JSON, parts: &[
        Once("{\"pytest_version\": \"9.2.0\", \"$report_type\": \"SessionStart\"}\n"),
        Each("{\"nodeid\": \"tests/test_cart.py::test_adds_an_item[{i}]\", \"location\": [\"tests/test_cart.py\", 6, \"test_adds_an_item[{i}]\"], \"keywords\": {\"test_cart.py\": 1, \"tests\": 1}, \"outcome\": \"passed\", \"longrepr\": null, \"when\": \"call\", \"user_properties\": [], \"sections\": [], \"duration\": 9.391701314598322e-05, \"$report_type\": \"TestReport\"}\n",
             "{\"nodeid\": \"tests/test_cart.py::test_adds_an_item[{i}]\", \"outcome\": \"failed\", \"longrepr\": \"E   assert 1 == 2\", \"when\": \"call\", \"sections\": [[\"Captured stdout call\", \"{out}\"]], \"$report_type\": \"TestReport\"}\n"),
        Once("{\"exitstatus\": 1, \"$report_type\": \"SessionFinish\"}\n"),
    ] },
    Layout { format: "jest-json", line: IN_JSON, parts: &[
        Once("{\"numFailedTestSuites\":1,\"numFailedTests\":{failed},\"success\":false,\"testResults\":[{\"assertionResults\":["),
        Each("{,}{\"ancestorTitles\":[\"cart\"],\"duration\":3,\"failing\":false,\"failureDetails\":[],\"failureMessages\":[],\"fullName\":\"cart adds item {i}\",\"invocations\":1,\"location\":null,\"numPassingAsserts\":1,\"retryReasons\":[],\"status\":\"passed\",\"title\":\"adds item {i}\"}",
             "{,}{\"failureMessages\":[\"Error: no\\n    at f (/src/cart.test.js:7:9)\\n{out}\"],\"fullName\":\"cart adds item {i}\",\"invocations\":1,\"status\":\"failed\"}"),
        Once("],\"name\":\"/src/cart.test.js\",\"status\":\"failed\"}]}"),
    ] },
    Layout { format: "jest-text", line: INDENTED, parts: &[
        Once("FAIL src/cart.test.js\n  cart\n"),
        Each("    ✓ adds an item to the cart, number {i} (3 ms)\n", "    ✕ adds an item to the cart, number {i} (3 ms)\n"),
        Each("", "\n  ● cart › adds an item to the cart, number {i}\n\n    no\n\n      at f (src/cart.test.js:7:9)\n{out}"),
        Once("\nTest Suites: 1 failed, 1 total\nTests:       {failed} failed, {passed} passed, {all} total\n"),
    ] },
    Layout { format: "vitest-text", line: PLAIN, parts: &[
        Once("\n RUN  v5.1.2 /src\n\n"),
        Each(" ✓ src/cart.test.js > cart > adds an item to the cart, number {i} 3ms\n",
             "stdout | src/cart.test.js > cart\n{out}\n × src/cart.test.js > cart > adds an item to the cart, number {i} 3ms\n"),
        Once("\n⎯⎯⎯ Failed Tests {failed} ⎯⎯⎯\n\n"),
        Each("", " FAIL  src/cart.test.js > cart > adds an item to the cart, number {i}\nError: no\n ❯ src/cart.test.js:7:9\n\n⎯⎯⎯[1/1]⎯\n"),
        Once("      Tests  {failed} failed | {passed} passed ({all})\n"),
    ] },
    Layout { format: "mocha-json", line: IN_JSON, parts: &MOCHA },
    Layout { format: "cypress-json", line: IN_JSON, parts: &[
        Once("  (Run Starting)\n\n  Running:  cart.cy.js      (1 of 1)\n"),
        MOCHA[0], MOCHA[1], MOCHA[2], MOCHA[3], MOCHA[4], MOCHA[5], MOCHA[6],
        Once("\n  (Run Finished)\n"),
    ] },
    Layout { format: "playwright-json", line: IN_JSON, parts: &[
        Once("{\"config\": {\"forbidOnly\": false}, \"suites\": [{\"title\": \"cart.spec.js\", \"specs\": ["),
        Each("{,}\n        {\n          \"title\": \"adds item {i}\",\n          \"ok\": true,\n          \"tags\": [],\n          \"tests\": [\n            {\n              \"timeout\": 30000,\n              \"annotations\": [],\n              \"expectedStatus\": \"passed\",\n              \"projectName\": \"chromium\",\n              \"results\": [\n                {\n                  \"workerIndex\": 0,\n                  \"status\": \"passed\",\n                  \"duration\": 3,\n                  \"errors\": [],\n                  \"stdout\": [],\n                  \"stderr\": [],\n                  \"retry\": 0,\n                  \"startTime\": \"2026-03-01T10:00:00.000Z\",\n                  \"attachments\": []\n                }\n              ],\n              \"status\": \"expected\"\n            }\n          ],\n          \"id\": \"39a4afdb91042e108afb-1a7380df86f823f8e30a\",\n          \"file\": \"cart.spec.js\",\n          \"line\": 7,\n          \"column\": 9\n        }",
             "{,}{\"title\": \"adds item {i}\", \"tests\": [{\"expectedStatus\": \"passed\", \"results\": [{\"status\": \"failed\", \"error\": {\"message\": \"no\"}, \"stdout\": [{\"text\": \"{out}\"}]}], \"status\": \"unexpected\"}]}"),
        Once("]}], \"errors\": []}\n"),
    ] },
    Layout { format: "tap", line: ("# ", "\n"), parts: &[
        Once("TAP version 13\n"),
        Each("# Subtest: adds an item to the cart, number {i}\nok {i} - adds an item to the cart, number {i}\n  ---\n  duration_ms: 0.638472\n  ...\n",
             "not ok {i} - adds an item to the cart, number {i}\n  ---\n  error: 'no'\n  ...\n{out}"),
        Once("1..{all}\n"),
    ] },
    Layout { format: "node-spec", line: PLAIN, parts: &[
        Each("✔ adds an item to the cart, number {i} (0.638472ms)\n", "✖ adds an item to the cart, number {i} (0.638472ms)\n  Error: no\n\n{out}"),
        Once("ℹ tests {all}\nℹ pass {passed}\nℹ fail {failed}\nℹ duration_ms 1.0\n"),
    ] },
    Layout { format: "bun-text", line: PLAIN, parts: &[
        Once("bun test v1.5.0 (0123abcd)\n\nsrc/cart.test.ts:\n"),
        Each("(pass) cart > adds an item to the cart, number {i} [0.03ms]\n",
             "{out}error: no\n      at f (/src/cart.test.ts:7:9)\n(fail) cart > adds an item to the cart, number {i} [0.03ms]\n"),
        Once("\n {passed} pass\n {failed} fail\nRan {all} tests across 1 file. [1.00ms]\n"),
    ] },
    Layout { format: "swift-text", line: PLAIN, parts: &[
        Once("◇ Test run started.\n"),
        Each("◇ Test addsAnItemToTheCart{i}() started.\n✔ Test addsAnItemToTheCart{i}() passed after 0.001 seconds.\n",
             "◇ Test addsAnItemToTheCart{i}() started.\n{out}✘ Test addsAnItemToTheCart{i}() recorded an issue at Cart.swift:7:9: no\n✘ Test addsAnItemToTheCart{i}() failed after 0.001 seconds with 1 issue.\n"),
        Once("✘ Test run with {all} tests failed after 1.000 seconds with {failed} issues.\n"),
    ] },
];

#[derive(Clone, Copy)]
pub struct Size {
    pub tests: usize,
    /// One test in this many fails, and prints `lines` lines of `width` bytes.
    pub failing: usize,
    pub lines: usize,
    pub width: usize,
}

impl Size {
    pub fn failed(self) -> usize {
        self.tests / self.failing
    }
}

impl Layout {
    pub fn write(&self, size: Size, out: &mut impl Write) -> io::Result<()> {
        let counted = |text: &str| {
            let counts = [
                ("{all}", size.tests),
                ("{failed}", size.failed()),
                ("{passed}", size.tests - size.failed()),
            ];
            counts
                .iter()
                .fold(text.to_owned(), |text, (mark, count)| text.replace(mark, &count.to_string()))
        };
        for part in self.parts {
            match part {
                Once(text) => out.write_all(counted(text).as_bytes())?,
                Each(pass, fail) => {
                    self.write_tests(size, [&counted(pass), &counted(fail)], out)?
                }
            }
        }
        out.flush()
    }

    fn write_tests(&self, size: Size, texts: [&str; 2], out: &mut impl Write) -> io::Result<()> {
        let words = "worker 7 sent a request to the cache and got an answer in time; ".repeat(1024);
        let mut comma = "";
        for test in 1..=size.tests {
            let text = texts[usize::from(test.is_multiple_of(size.failing))];
            let filled = |text: &str| text.replace("{i}", &test.to_string()).replace("{,}", comma);
            let text = filled(text);
            let (before, after) = text.split_once("{out}").unzip();
            out.write_all(before.unwrap_or(&text).as_bytes())?;
            if let Some(after) = after {
                let start = filled(self.line.0);
                for _ in 0..size.lines {
                    out.write_all(start.as_bytes())?;
                    for written in (0..size.width).step_by(words.len()) {
                        out.write_all(&words.as_bytes()[..words.len().min(size.width - written)])?;
                    }
                    out.write_all(self.line.1.as_bytes())?;
                }
                out.write_all(after.as_bytes())?;
            }
            comma = if text.is_empty() { comma } else { "," };
        }
        Ok(())
    }
}
