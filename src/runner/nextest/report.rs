//! The user's copy of the JUnit report.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Takes out the skipped tests, which only we asked for. nextest escapes `<` in text, so each tag
/// that these patterns find is markup.
pub fn without_skips(report: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"[ ]*<testcase [^<]*<skipped [^<]*</testcase>\n",
            r"(?s)[ ]*<testsuite .*?</testsuite>\n",
            r#" tests="([0-9]+)"( (?:skipped|disabled)=)"[0-9]+""#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    if !report.contains("<skipped ") {
        return report.to_owned();
    }
    let [skip, suite, counts] = &*PATTERNS;
    // Corrects the counts of the outermost element in `xml`.
    let recount = |xml: &str| {
        let tests = xml.matches("<testcase ").count();
        counts
            .replace(xml, |old: &Captures| format!(" tests=\"{tests}\"{}\"0\"", &old[2]))
            .into_owned()
    };
    let report = skip.replace_all(report, "");
    recount(&suite.replace_all(&report, |found: &Captures| {
        if found[0].contains("<testcase ") { recount(&found[0]) } else { String::new() }
    }))
}
