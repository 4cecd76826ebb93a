//! Which tests nextest ran at the same time, by the times in its JUnit report.

use std::ops::Range;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use quick_xml::events::{BytesStart, Event};

use crate::model::TestId;

/// A test that ended just before another began may have left it something.
const MARGIN: SignedDuration = SignedDuration::from_millis(20);
/// About what starting a test costs beyond its own time.
const START: SignedDuration = SignedDuration::from_millis(2);

/// For each test that ran, the time from the start of its first attempt to the end of its last.
#[derive(Debug, Default)]
pub struct Timeline(Vec<(TestId, Range<Timestamp>)>);

impl Timeline {
    pub fn add(&mut self, report: &str) {
        let mut reader = quick_xml::Reader::from_str(report);
        while let Ok(event) = reader.read_event() {
            let tag = match event {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::Eof => break,
                _ => continue,
            };
            match (tag.name().as_ref(), span(&tag), self.0.last_mut()) {
                ("testcase", Some(span), _) => {
                    let [suite, name] = ["classname", "name"].map(|key| attribute(&tag, key));
                    self.0.extend(suite.zip(name).map(|(s, name)| (TestId::new(s, name), span)));
                }
                ("flakyFailure" | "rerunFailure", Some(span), Some((_, whole))) => {
                    *whole = whole.start.min(span.start)..whole.end.max(span.end);
                }
                _ => {}
            }
        }
        // The report lists a setup script as if it were a test.
        self.0.retain(|(id, _)| !id.suite.starts_with("@setup-script:"));
    }

    /// The tests whose time met that of `test`, itself included, and those that led up to it: all that
    /// began within `reach` of its end, or after any of the first kind, whose timing they set.
    /// Before those, the latest that fit in half of `reach` again, so that a slow test hides no quick one.
    pub fn beside(&self, test: &TestId, reach: Duration) -> Vec<TestId> {
        let Some((_, own)) = self.0.iter().find(|(id, _)| id == test) else { return Vec::new() };
        let begun = self.0.iter().filter(|(_, span)| span.start <= own.end);
        let (meeting, mut earlier): (Vec<_>, Vec<_>) =
            begun.partition(|(_, span)| own.start.duration_since(span.end) <= MARGIN);
        let starts = meeting.iter().map(|(_, span)| span.start);
        let from = starts.chain(own.end.checked_sub(reach)).min().unwrap_or(own.start);
        earlier.sort_by_key(|(_, span)| std::cmp::Reverse(span.start));
        let mut left = SignedDuration::try_from(reach / 2).unwrap_or_default();
        earlier.retain(|(_, span)| {
            let cost = span.end.duration_since(span.start) + START;
            let fits = span.start < from && cost <= left;
            left -= if fits { cost } else { SignedDuration::ZERO };
            fits || span.start >= from
        });
        let all = meeting.into_iter().chain(earlier);
        all.map(|(id, _)| id.clone()).collect()
    }
}

fn attribute(tag: &BytesStart, key: &str) -> Option<String> {
    let raw = tag.try_get_attribute(key).ok()??.value;
    Some(quick_xml::escape::unescape(&raw).ok()?.into_owned())
}

fn span(tag: &BytesStart) -> Option<Range<Timestamp>> {
    let start: Timestamp = attribute(tag, "timestamp")?.parse().ok()?;
    let took = SignedDuration::try_from_secs_f64(attribute(tag, "time")?.parse().ok()?).ok()?;
    Some(start..start.checked_add(took).ok()?)
}

#[cfg(test)]
#[test]
fn a_test_ran_beside_those_whose_time_met_any_of_its_attempts() {
    let times = |start| format!(r#"timestamp="2027-01-01T00:00:0{start}+00:00" time="1.000""#);
    let case = |name, start, within: &str| {
        format!(r#"<testcase name="{name}" classname="s" {}>{within}</testcase>"#, times(start))
    };
    let failed_first = format!("<flakyFailure {}/>", times(2.5));
    let cases = [("a", 0.0, ""), ("b", 2.0, ""), ("c", 4.0, &failed_first), ("d", 6.0, "")];
    let mut timeline = Timeline::default();
    timeline.add(&cases.map(|(name, start, within)| case(name, start, within)).concat());
    for (reach, names) in [(0, "b c"), (2, "b c"), (3, "b c a")] {
        let company = timeline.beside(&TestId::new("s", "c"), Duration::from_secs(reach));
        assert_eq!(company, Vec::from_iter(names.split(' ').map(|name| TestId::new("s", name))));
    }
}
