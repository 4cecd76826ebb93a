//! What `swift test` and `xcodebuild test` print: XCTest's lines, Swift Testing's, or both.

mod testing;
mod xctest;

use super::collect::Collector;
use super::log::Log;

pub fn opens(line: &str) -> bool {
    xctest::opens(line) || testing::opens(line) || trouble(line).is_some()
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let (mut xctest, mut testing) = (xctest::Run::default(), testing::Run::default());
    let failures = out.failures();
    let mut declared_failed = false;
    while let Some(line) = log.line(!xctest.is_open() && !testing.is_open()) {
        if !testing.line(line, out) && !xctest.line(line, out) {
            declared_failed |= line.starts_with("** TEST") && line.ends_with(" FAILED **");
            trouble(line).into_iter().for_each(|reason| out.incomplete(reason));
        }
    }
    declared_failed |= xctest.finish(out);
    testing.finish(out);
    if declared_failed && out.failures() == failures {
        out.unexplained_failure();
    }
    // Parallel xcodebuild prints no summary, so only half a line can show that its log is cut off.
    let ends = |last: &str| {
        last.ends_with("seconds)") || last.starts_with("Test suite") && last.ends_with(")'")
    };
    if log.cut_within(&["Test case '", "Test suite '"]) && !log.unended().is_some_and(ends) {
        out.cut_off("xcodebuild");
    }
}

fn trouble(line: &str) -> Option<&'static str> {
    match line.trim_ascii() {
        "** BUILD FAILED **"
        | "** TEST BUILD FAILED **"
        | "Testing cancelled because the build failed."
        | "error: fatalError" => Some("the build failed"),
        text if text.starts_with("Restarting after unexpected exit")
            || text.starts_with("error: Exited with unexpected signal") =>
        {
            Some("the test process crashed")
        }
        _ => None,
    }
}
