//! JUnit XML: its structure. What differs between its writers is in `dialect`.

mod dialect;
mod tally;
mod writer;

use std::time::Duration;

use super::collect::Collector;
use super::input::xml::{Event, Tag};
use super::input::{Excerpt, Input};
use super::limits::NESTING;
use super::log::Log;
use super::scan;
use crate::model::Location;
use dialect::Suite;
use writer::{Root, Writer};

pub fn opens(line: &str, input: &mut Input) -> bool {
    if !line.trim_ascii_start().starts_with('<') {
        return false;
    }
    let mut rest = input.peek(8192);
    rest = &rest[..rest.len().min(8192)];
    // Past the declaration, a stylesheet and a few comments.
    for _ in 0..8 {
        rest = rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest).trim_ascii_start();
        let end: &[u8] = match rest {
            [b'<', b'!', b'-', b'-', ..] => b"-->",
            [b'<', b'?' | b'!', ..] => b">",
            _ => break,
        };
        let Some(at) = memchr::memmem::find(rest, end) else { return false };
        rest = &rest[at + end.len()..];
    }
    let after = rest.strip_prefix(b"<testsuites").or(rest.strip_prefix(b"<testsuite"));
    after.is_some_and(|after| after.first().is_none_or(|byte| b" \t\r\n/>".contains(byte)))
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let failures = out.failures();
    let mut document = Document::default();
    if document.read(&mut log.input, out).is_none() {
        out.incomplete("the JUnit report is cut off");
        while let Some(mut suite) = document.suites.pop() {
            suite.cut_off();
            suite.finish(out);
        }
    } else if let Some(shortfall) = document.shortfall {
        out.incomplete(shortfall);
    } else if document.claims_failure && out.failures() == failures {
        out.unexplained_failure();
    }
}

/// A `<failure>`, an `<error>`, or a retried attempt.
#[derive(Default)]
struct Fault {
    retried: Option<Retried>,
    message: String,
    kind: String,
    text: String,
    /// A retried attempt has output of its own.
    output: String,
    duration: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Retried {
    /// A later attempt passed.
    Flaky,
    /// No attempt passed.
    Rerun,
}

/// A `<testcase>`. One is reused for all, so that a pass costs no allocation but its name.
#[derive(Default)]
struct TestCase {
    class: String,
    name: String,
    location: Option<Location>,
    duration: Option<Duration>,
    skipped: bool,
    /// Expected to fail.
    todo: bool,
    /// It has a `name`, if only an empty one.
    named: bool,
    /// Flank's mark on a test that passed a retry.
    marked_flaky: bool,
    /// It has the status `notrun`.
    not_run: bool,
    /// The message of its `<skipped>`.
    skip_reason: String,
    /// It has Playwright's property `skip` or `fixme`.
    annotated_skip: bool,
    faults: Vec<Fault>,
    output: Excerpt,
}

#[derive(Default)]
struct Document {
    tag: Tag,
    writer: Writer,
    root: Root,
    suites: Vec<Suite>,
    case: TestCase,
    claims_failure: bool,
    /// How the first suite that counts more than it lists falls short.
    shortfall: Option<String>,
}

impl Document {
    /// `None`, here and below, means that the file is cut off.
    fn read(&mut self, input: &mut Input, out: &mut Collector) -> Option<()> {
        loop {
            let event = self.tag.next(input, None)?;
            match (self.tag.name(), &event) {
                (b"testcase", Event::Open | Event::Empty) => {
                    self.read_case(event, input)?;
                    self.suites.last_mut()?.add(&self.case, &self.tag, out);
                }
                (b"testsuites" | b"testsuite", _) => {
                    if !matches!(event, Event::Close) {
                        self.open_suite(input, out);
                    }
                    if !matches!(event, Event::Open) {
                        let suite = self.suites.pop()?;
                        self.shortfall = self.shortfall.take().or_else(|| suite.tally.shortfall());
                        if let Some(outer) = self.suites.last_mut() {
                            outer.tally.include(&suite.tally);
                        }
                        suite.finish(out);
                        match self.suites.last() {
                            Some(outer) => outer.enter(out),
                            None => return Some(()),
                        }
                    }
                }
                // Node's only word of a parent that failed by itself is among its closing comments.
                (_, Event::Comment) => {
                    let failed =
                        self.tag.comment().trim().strip_prefix("fail ").and_then(scan::number);
                    self.claims_failure |= failed.is_some_and(|count| count > 0);
                }
                (b"property", Event::Open | Event::Empty) => {
                    self.suites.last_mut()?.property(&self.tag, out)
                }
                (b"failure" | b"error", Event::Open | Event::Empty) => {
                    let fault = self.read_fault(event, input)?;
                    let message = if fault.message.is_empty() { fault.text } else { fault.message };
                    out.incomplete(format!("a suite failed outside its tests: {message}"));
                }
                (b"system-out" | b"system-err", Event::Open) => self.read_text(input, None)?,
                _ => {}
            }
        }
    }

    fn open_suite(&mut self, input: &Input, out: &mut Collector) {
        if self.suites.len() == NESTING {
            input.stop.too_deep();
        }
        if self.suites.is_empty() {
            (self.writer, self.root) = (Writer::of_root(&self.tag), Root::of(&self.tag));
            out.results.may_fail_fast |= self.writer == Writer::Nextest;
        }
        let writer = self.writer.of_suite(&self.tag, &self.root);
        // Only the first of Mocha's suites gives it away.
        if writer == Writer::Mocha {
            self.writer = writer;
        }
        let suite = Suite::new(&self.tag, writer, &self.root, self.suites.last());
        suite.enter(out);
        self.suites.push(suite);
    }

    fn read_case(&mut self, event: Event, input: &mut Input) -> Option<()> {
        let (tag, case) = (&self.tag, &mut self.case);
        let (mut class, mut name, mut line, mut marked_failed) = (&[][..], &[][..], None, false);
        (case.duration, case.location, case.skipped) = (None, None, false);
        (case.named, case.marked_flaky, case.not_run) = (false, false, false);
        for (key, value) in tag.attributes() {
            match (key, value) {
                (b"classname", _) => class = value,
                (b"name", _) => (name, case.named) = (value, true),
                (b"flaky", b"true") => case.marked_flaky = true,
                (b"status" | b"result", b"notrun") => (case.skipped, case.not_run) = (true, true),
                (b"time", _) => case.duration = duration(value),
                (b"file", _) => {
                    case.location =
                        Some(Location { file: tag.decode(value).into_owned(), line: None })
                }
                (b"line", _) => line = tag.decode(value).parse().ok(),
                (
                    b"status" | b"result",
                    b"disabled" | b"skipped" | b"ignored" | b"pending" | b"suppressed",
                ) => case.skipped = true,
                (b"status", b"fail" | b"failed" | b"error" | b"errored") => marked_failed = true,
                _ => {}
            }
        }
        case.location.iter_mut().for_each(|location| location.line = line);
        tag.decode(name.trim_ascii()).as_ref().clone_into(&mut case.name);
        if case.class.as_bytes() != class {
            tag.decode(class.trim_ascii()).as_ref().clone_into(&mut case.class);
        }
        (case.todo, case.annotated_skip) = (false, false);
        case.skip_reason.clear();
        case.faults.clear();
        case.output.clear();
        if matches!(event, Event::Open) {
            self.read_children(input)?;
        }
        let case = &mut self.case;
        case.marked_flaky &= !marked_failed && self.suites.last()?.tally.counts_failures;
        if marked_failed && case.faults.is_empty() {
            case.faults.push(Fault::default());
        } else if case.marked_flaky {
            case.faults
                .iter_mut()
                .for_each(|fault| _ = fault.retried.get_or_insert(Retried::Flaky));
        } else if case.skip_reason == "TEST_CASE tagged with !mayfail" {
            // Catch2 writes the failures that it allows, and does not count them.
            case.faults.clear();
        }
        Some(())
    }

    fn read_children(&mut self, input: &mut Input) -> Option<()> {
        loop {
            let event = self.tag.next(input, None)?;
            match (self.tag.name(), &event) {
                (b"testcase", Event::Close) => return Some(()),
                // The file was cut here, and more was written after the cut.
                (b"testcase" | b"testsuite" | b"testsuites", _) => return None,
                (_, Event::Close) => {}
                (b"skipped", _) => {
                    self.case.skipped = true;
                    self.case.todo |= self.tag.raw("type") == Some(b"todo");
                    self.tag.get("message").as_ref().clone_into(&mut self.case.skip_reason);
                }
                (b"property", _) => {
                    self.case.annotated_skip |=
                        matches!(self.tag.raw("name"), Some(b"skip" | b"fixme"));
                }
                (b"system-out" | b"system-err", Event::Open) => {
                    let mut output = std::mem::take(&mut self.case.output);
                    self.read_text(input, Some(&mut output))?;
                    output.push(b"\n");
                    self.case.output = output;
                }
                (
                    b"failure" | b"error" | b"flakyFailure" | b"flakyError" | b"rerunFailure"
                    | b"rerunError",
                    _,
                ) => {
                    let fault = self.read_fault(event, input)?;
                    if self.case.faults.len() < MOST_FAULTS
                        || fault.retried.is_none() && !self.case.failed()
                    {
                        self.case.faults.push(fault);
                    }
                }
                _ => {}
            }
        }
    }

    fn read_fault(&mut self, event: Event, input: &mut Input) -> Option<Fault> {
        let element = self.tag.name().to_owned();
        let mut fault = Fault {
            retried: match element[..] {
                [b'f', b'l', ..] => Some(Retried::Flaky),
                [b'r', ..] => Some(Retried::Rerun),
                _ => None,
            },
            message: self.tag.get("message").into_owned(),
            kind: self.tag.get("type").into_owned(),
            duration: self.tag.raw("time").and_then(duration),
            ..Fault::default()
        };
        if matches!(event, Event::Open) {
            let (mut text, mut output) = (Excerpt::default(), Excerpt::default());
            loop {
                let event = self.tag.next(input, Some(&mut text))?;
                match (self.tag.name(), event) {
                    (name, Event::Close) if name == element => break,
                    (b"system-out" | b"system-err", Event::Open) => {
                        self.read_text(input, Some(&mut output))?;
                        output.push(b"\n");
                    }
                    _ => {}
                }
            }
            fault.text = self.tag.decode(&text.bytes()).into_owned();
            fault.output = self.tag.decode(&output.bytes()).into_owned();
        }
        Some(fault)
    }

    /// Reads to the end of a `<system-out>` or `<system-err>`.
    fn read_text(&mut self, input: &mut Input, mut text: Option<&mut Excerpt>) -> Option<()> {
        loop {
            let event = self.tag.next(input, text.as_deref_mut())?;
            if matches!(event, Event::Close) && self.tag.name().starts_with(b"system-") {
                return Some(());
            }
        }
    }
}

/// Of one test's failures and attempts, this many are kept.
const MOST_FAULTS: usize = 200;

impl TestCase {
    /// Whether it has a `<failure>` or an `<error>`.
    fn failed(&self) -> bool {
        self.faults.iter().any(|fault| fault.retried.is_none())
    }
}

/// Surefire groups thousands, and some locales write a decimal comma.
fn duration(time: &[u8]) -> Option<Duration> {
    scan::decimal(time, scan::SECOND).or_else(|| {
        let time = str::from_utf8(time).ok()?;
        scan::seconds(time.replace(',', if time.contains('.') { "" } else { "." }).parse().ok()?)
    })
}
