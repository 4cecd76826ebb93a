//! A judged run as JUnit XML. Only what blocks is a `<failure>`, so another tool reaches our verdict.

use std::collections::BTreeMap;
use std::io::Result;

use quick_xml::Writer;
use quick_xml::events::BytesText;

use crate::model::{Failure, Judged, Judgement, Outcome, TestResult, Verdict};

type TestCase<'a> = (&'a TestResult, Option<&'a Judged>);
type Xml = Writer<Vec<u8>>;

/// Whether a file that starts like this is one that [`report`] wrote.
pub fn is_ours(head: &[u8]) -> bool {
    memchr::memmem::find(head, b"\n<testsuites name=\"cargo flaky\"").is_some()
}

pub fn report(judgement: &Judgement) -> Vec<u8> {
    let judged = judgement.tests.iter().map(|test| (&test.result, Some(test)));
    let mut cases: Vec<TestCase> =
        judged.chain(judgement.plain.iter().map(|test| (test, None))).collect();
    cases.sort_by_key(|(test, _)| &test.id);
    let mut xml =
        Writer::new_with_indent(b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_vec(), ' ', 2);
    let incomplete = judgement.shortfall();
    group(
        &mut xml,
        "testsuites",
        "cargo flaky",
        &cases,
        usize::from(incomplete.is_some()),
        |xml| {
            for suite in cases.chunk_by(|(a, _), (b, _)| a.id.suite == b.id.suite) {
                group(xml, "testsuite", &suite[0].0.id.suite, suite, 0, |xml| {
                    suite.iter().try_for_each(|test| case(xml, test))
                })?;
            }
            // JUnit has no word for an incomplete run, and without this it would read as green.
            incomplete.map_or(Ok(()), |why| {
                group(xml, "testsuite", "cargo flaky", &[], 1, |xml| {
                    let names = [("classname", "cargo flaky"), ("name", "every selected test ran")];
                    element(xml, "testcase", &names, |xml| note(xml, "error", why))
                })
            })
        },
    )
    .expect("writing to memory does not fail");
    [xml.into_inner(), b"\n".to_vec()].concat()
}

/// The element that states a test's result; `None` for a pass.
fn status((result, judged): &TestCase) -> Option<&'static str> {
    match judged {
        Some(test) if test.verdict == Verdict::Unrun => Some("error"),
        Some(test) if test.blocking => Some("failure"),
        _ if result.has(Outcome::Pass) => None,
        _ => Some("skipped"),
    }
}

fn group(
    xml: &mut Xml,
    tag: &str,
    name: &str,
    cases: &[TestCase],
    more_errors: usize,
    inner: impl FnOnce(&mut Xml) -> Result<()>,
) -> Result<()> {
    let mut counts = BTreeMap::from([(Some("error"), more_errors)]);
    cases.iter().for_each(|case| *counts.entry(status(case)).or_default() += 1);
    let [failures, errors, skipped] = ["failure", "error", "skipped"]
        .map(|status| counts.get(&Some(status)).unwrap_or(&0).to_string());
    let tests = (cases.len() + more_errors).to_string();
    element(
        xml,
        tag,
        &[
            ("name", name),
            ("tests", &tests),
            ("failures", &failures),
            ("errors", &errors),
            ("skipped", &skipped),
        ],
        inner,
    )
}

fn case(xml: &mut Xml, test @ (result, judged): &TestCase) -> Result<()> {
    let seconds =
        result.attempts.last().and_then(|last| last.duration).unwrap_or_default().as_secs_f64();
    let attributes = [
        ("classname", &*result.id.suite),
        ("name", &result.id.name),
        ("time", &format!("{seconds:.3}")),
    ];
    element(xml, "testcase", &attributes, |xml| {
        let why = judged.map_or("", |judged| &judged.why);
        if let Some(judged) = judged {
            element(xml, "properties", &[], |xml| {
                [("flaky.verdict", &*judged.verdict.to_string()), ("flaky.why", why)]
                    .into_iter()
                    .try_for_each(|(name, value)| {
                        element(xml, "property", &[("name", name), ("value", value)], |_| Ok(()))
                    })
            })?;
        }
        let mut failures = result.failures();
        match status(test) {
            None => failures.try_for_each(|attempt| failure(xml, "flakyFailure", attempt)),
            Some("failure") => match failures.next() {
                Some(first) => failure(xml, "failure", first).and_then(|()| {
                    failures.try_for_each(|attempt| failure(xml, "rerunFailure", attempt))
                }),
                None => note(xml, "failure", why),
            },
            Some(status) => note(xml, status, why),
        }
    })
}

fn failure(xml: &mut Xml, tag: &str, failure: &Failure) -> Result<()> {
    let element = xml.create_element(tag).with_attribute(("message", &*legal(&failure.message)));
    element.write_text_content(BytesText::new(&legal(&failure.output))).map(drop)
}

fn note(xml: &mut Xml, tag: &str, message: &str) -> Result<()> {
    xml.create_element(tag).with_attribute(("message", &*legal(message))).write_empty().map(drop)
}

fn element(
    xml: &mut Xml,
    tag: &str,
    attributes: &[(&str, &str)],
    inner: impl FnOnce(&mut Xml) -> Result<()>,
) -> Result<()> {
    let start = attributes.iter().fold(xml.create_element(tag), |start, (name, value)| {
        start.with_attribute((*name, &*legal(value)))
    });
    start.write_inner_content(inner).map(drop)
}

/// XML 1.0 cannot hold most control characters, even escaped.
fn legal(text: &str) -> String {
    text.replace(|c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
