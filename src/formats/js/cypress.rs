//! What `cypress run --reporter json` prints: one Mocha document for each spec, amid its own text.

use super::mocha;
use crate::formats::collect::Collector;
use crate::formats::log::Log;
use crate::formats::{Format, scan};

pub fn opens(line: &str) -> bool {
    line.trim_ascii() == "(Run Starting)" || running(line).is_some()
}

#[derive(Default)]
struct Run {
    spec: String,
    /// A long path goes on in the lines that follow.
    wrapping: bool,
    /// The spec has given no document yet.
    awaited: bool,
    more_specs: bool,
    failed: u64,
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run { more_specs: true, ..Run::default() };
    loop {
        if let Some((Format::MochaJson, at)) = log.opening() {
            log.input.consume(at);
            run.failed = mocha::document(&mut log.input, Some(&run.spec), out);
            (run.awaited, run.wrapping) = (false, false);
        } else if let Some(line) = log.line(!run.awaited && !run.more_specs) {
            run.line(line, out);
        } else {
            break;
        }
    }
    if run.awaited || run.more_specs {
        out.cut_off("Cypress");
    }
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        let (indent, text) = scan::indented(line.trim_ascii_end());
        if let Some((spec, more_specs)) = running(line) {
            self.end_spec(out);
            *self = Self {
                spec: spec.replace('\\', "/"),
                wrapping: true,
                awaited: true,
                more_specs,
                failed: 0,
            };
        } else if self.wrapping && indent == "  Running:  ".len() && self.spec.len() < 4096 {
            self.spec.push_str(&text.replace('\\', "/"));
        } else if text == "(Run Starting)" || text == "(Run Finished)" {
            self.end_spec(out);
            self.more_specs = text == "(Run Starting)";
            out.next_run();
        } else {
            self.wrapping = false;
            // Cypress counts a failure when the browser crashes; Mocha does not.
            let failing = scan::split(text, " Failing: ")
                .and_then(|(_, rest)| rest.split_whitespace().next());
            if self.failed == 0
                && !self.awaited
                && failing.and_then(scan::number).is_some_and(|count| count > 0)
            {
                out.incomplete(format!("{} failed outside its tests", self.spec));
            }
        }
    }

    fn end_spec(&mut self, out: &mut Collector) {
        if std::mem::take(&mut self.awaited) {
            out.incomplete(format!("{} gave no JSON report: it failed to load, or Cypress ran without `--reporter json`", self.spec));
        }
    }
}

/// The spec, and whether more follow, in `  Running:  cart.cy.js      (1 of 3)`.
fn running(line: &str) -> Option<(&str, bool)> {
    let (spec, place) =
        line.strip_prefix("  Running:  ")?.trim_end().strip_suffix(')')?.rsplit_once('(')?;
    let (this, all) = place.split_once(" of ")?;
    Some((spec.trim(), scan::number(this)? < scan::number(all)?))
}
