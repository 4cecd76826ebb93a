//! The user's copy of the JUnit report.

use anyhow::Result;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

/// Takes out the skipped tests, which only we asked for, and the suites that have no others.
pub fn without_skips(report: &str) -> Result<Vec<u8>> {
    let mut reader = Reader::from_str(report);
    // The events so far, and for each element that is open, where it starts and the tests within it.
    let (mut events, mut open) = (Vec::new(), Vec::<(usize, usize)>::new());
    let mut is_skipped = false;
    loop {
        let event = reader.read_event()?;
        match &event {
            Event::Eof => break,
            Event::Start(tag) | Event::Empty(tag) if tag.name().as_ref() == "skipped" => {
                is_skipped = true;
            }
            _ => {}
        }
        let ended = match &event {
            Event::Start(_) => {
                open.push((events.len(), 0));
                None
            }
            Event::Empty(_) => Some((events.len(), 0)),
            Event::End(_) => open.pop(),
            _ => None,
        };
        events.push(event);
        let Some((start, mut tests)) = ended else { continue };
        let (Event::Start(tag) | Event::Empty(tag)) = &mut events[start] else { continue };
        let is_dropped = match tag.name().as_ref() {
            "testcase" => {
                tests = usize::from(!std::mem::take(&mut is_skipped));
                tests == 0
            }
            name @ ("testsuite" | "testsuites") => {
                let is_empty_suite = tests == 0 && name == "testsuite";
                *tag = recounted(tag, tests)?;
                is_empty_suite
            }
            _ => false,
        };
        if is_dropped {
            events.truncate(start);
            // Its indentation goes with it.
            events.pop_if(|before| matches!(before, Event::Text(_)));
        }
        open.last_mut().into_iter().for_each(|(_, around)| *around += tests);
    }
    let mut writer = Writer::new(Vec::new());
    events.into_iter().try_for_each(|event| writer.write_event(event))?;
    Ok(writer.into_inner())
}

fn recounted(tag: &BytesStart, tests: usize) -> Result<BytesStart<'static>> {
    let mut recounted = tag.to_owned();
    recounted.clear_attributes();
    for attribute in tag.attributes() {
        let mut attribute = attribute?;
        match attribute.key.as_ref() {
            "tests" => attribute.value = tests.to_string().into(),
            "skipped" | "disabled" => attribute.value = "0".into(),
            _ => {}
        }
        recounted.push_attribute(attribute);
    }
    Ok(recounted)
}

#[cfg(test)]
#[test]
fn skipped_tests_and_their_counts_go() {
    let report = r#"<testsuites tests="3" skipped="2">
  <testsuite name="a" tests="2" disabled="1">
    <testcase name="skipped"><skipped message="no"/></testcase>
    <testcase name="ran"><system-out>&lt;skipped &amp;</system-out></testcase>
  </testsuite>
  <testsuite name="" tests="1" disabled="1">
    <testcase name="skipped"><skipped/></testcase>
  </testsuite>
</testsuites>"#;
    insta::assert_snapshot!(String::from_utf8(without_skips(report).unwrap()).unwrap(), @r#"
    <testsuites tests="1" skipped="0">
      <testsuite name="a" tests="1" disabled="0">
        <testcase name="ran"><system-out>&lt;skipped &amp;</system-out></testcase>
      </testsuite>
    </testsuites>
    "#);
}
