//! GitHub's workflow commands, which put a note on the line where a test failed.

use crate::model::{Judged, Judgement, Location, text};

/// The runner keeps this many annotations of each level for a step, and drops the rest.
const MOST_PER_LEVEL: usize = 10;

/// A line for each annotation: errors for what blocks, warnings for failures that do not.
/// `place` gives a path from the repository's root.
pub fn annotations(judgement: &Judgement, place: impl Fn(&Judged) -> Option<Location>) -> String {
    let mut lines = Vec::new();
    let mut room = MOST_PER_LEVEL;
    if let Some(why) = judgement.shortfall() {
        lines.push(command("error", "The run is incomplete", None, why));
        room -= 1;
    }
    for (level, blocking, room) in [("error", true, room), ("warning", false, MOST_PER_LEVEL)] {
        let tests = judgement.tests.iter().filter(|test| test.blocking == blocking);
        let tests: Vec<_> = tests.filter(|t| blocking || t.result.failure().is_some()).collect();
        let shown = if tests.len() > room { room - 1 } else { tests.len() };
        for test in &tests[..shown] {
            let title = format!("{}: {}", test.verdict, test.result.id);
            let message = test.result.failure().map_or("", |failure| &failure.message);
            let body = format!("{}\n{}", text::clip(&test.why, 1_000), message);
            lines.push(command(level, &title, place(test), &body));
        }
        if shown < tests.len() {
            let rest = text::count(tests.len() - shown, "more test");
            lines.push(command(level, &rest, None, "The job's summary and log list them."));
        }
    }
    lines.concat()
}

fn command(level: &str, title: &str, place: Option<Location>, body: &str) -> String {
    let place = place.map(|Location { file, line }| {
        let line = line.map(|line| format!("line={line},")).unwrap_or_default();
        format!("file={},{line}", property(&file))
    });
    let title = property(&text::clip(&text::one_line(title), 240));
    let body = data(&text::clip(body.trim(), 3_500));
    format!("::{level} {}title={title}::{body}\n", place.unwrap_or_default())
}

fn data(text: &str) -> String {
    let escaped = text.replace('%', "%25").replace('\n', "%0A").replace("##[", "## [");
    escaped.replace(char::is_control, " ")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
