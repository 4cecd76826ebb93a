//! The Test Anything Protocol, with subtests, as Perl, Node, tape, Vitest and Bats write it.

mod point;

use super::collect::{Collector, Repeat};
use super::js::is_script;
use super::limits::NESTING;
use super::log::Log;
use super::scan;
use crate::model::{Attempt, Outcome};
use point::{Point, description};

pub fn opens(line: &str) -> bool {
    let first =
        |point: Point| point.number == Some(1) || point.number.is_none() && line.contains("ok - ");
    line.starts_with("TAP version 1")
        || line.starts_with("Bail out!")
        || plan(line).is_some()
        || line.trim_ascii_start().starts_with("# Subtest: ")
        || Point::of(line).is_some_and(first)
        || proved_file(line).is_some()
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut stream = Stream::default();
    let (failures, mut declared_failed) = (out.failures(), false);
    while let Some(line) = log.line(stream.is_whole() || !stream.declared) {
        declared_failed |= line.trim_ascii_end() == "Result: FAIL";
        if stream.ends_before(line) {
            std::mem::take(&mut stream).finish(out);
        }
        stream.line(line, out);
    }
    // One stray `ok 1` in another runner's log is no stream.
    if stream.declared || stream.failed || log.at_end() {
        stream.finish(out);
    }
    if declared_failed && out.failures() == failures {
        out.unexplained_failure();
    }
}

/// `1..4`, or `1..0 # SKIP`.
fn plan(text: &str) -> Option<u64> {
    scan::number(text.strip_prefix("1..")?.split('#').next()?.trim_end())
}

/// `prove -v` starts each file with `t/cart.t ..`.
fn proved_file(line: &str) -> Option<&str> {
    let file = line.trim_ascii_end().strip_suffix("..")?.trim_end_matches('.').strip_suffix(' ')?;
    (file.ends_with(".t") && !file.contains(' ')).then_some(file)
}

/// The points at one indentation.
#[derive(Default)]
struct Level {
    indent: usize,
    /// Where its tests start in the stream's.
    first: usize,
    points: u64,
    plan: Option<u64>,
    /// What `# Subtest:` called the point to come.
    announced: String,
    /// The point whose block is open.
    waiting: Option<Point>,
}

#[derive(Default)]
struct Stream {
    file: String,
    /// It has a version or a plan.
    declared: bool,
    failed: bool,
    top: Level,
    nested: Vec<Level>,
    tests: Vec<(String, Attempt)>,
    /// The last point, until its details have been read.
    last: Option<Point>,
    /// The indentation of the open YAML block.
    yaml: Option<usize>,
}

impl Stream {
    fn is_whole(&self) -> bool {
        self.yaml.is_none() && self.top.plan.is_some_and(|plan| self.top.points >= plan)
    }

    fn ends_before(&self, line: &str) -> bool {
        let begun = self.top.points > 0 || self.top.plan.is_some();
        begun
            && (line.starts_with("TAP version 1")
                || proved_file(line).is_some()
                || self.top.plan.is_some() && plan(line).is_some()
                || self.is_whole() && opens(line) && !line.starts_with("Bail"))
    }

    fn line(&mut self, line: &str, out: &mut Collector) {
        let (indent, text) = scan::indented(line.trim_ascii_end());
        if let Some(block) = self.yaml.take().filter(|&block| indent >= block || text.is_empty()) {
            self.yaml = (indent != block || text != "...").then_some(block);
            self.last.iter_mut().for_each(|point| point.describe(line));
        } else if text == "---" && self.last.as_ref().is_some_and(|point| indent > point.indent) {
            self.yaml = Some(indent);
        } else if let Some(point) = Point::of(text) {
            self.point(point, indent, out);
        } else if let Some(plan) = plan(text) {
            self.commit(out);
            self.declared = true;
            self.close_below(indent, None, out);
            self.level(indent, out).plan = Some(plan);
        } else if let Some(name) = text.strip_prefix("# Subtest: ") {
            self.commit(out);
            self.level(indent, out).announced = description(name).0;
        } else if text == "}" {
            self.commit(out);
            let around = self.nested.iter_mut().rfind(|level| level.indent <= indent);
            self.last = around.unwrap_or(&mut self.top).waiting.take();
        } else if text.get(..9).is_some_and(|start| start.eq_ignore_ascii_case("Bail out!")) {
            self.declared = true;
            out.incomplete(format!("the tests gave up: {text}"));
        } else if let Some(point) =
            self.last.as_mut().filter(|point| point.outcome == Outcome::Fail)
            && (text.starts_with('#') || indent > point.indent)
        {
            point.details.push_line(text);
        } else if line.starts_with("Dubious, test returned") && !self.failed {
            out.incomplete(format!("{} failed outside its tests", self.file));
        } else if let Some(file) = proved_file(line) {
            file.clone_into(&mut self.file);
        } else {
            self.declared |= line.starts_with("TAP version 1");
        }
    }

    fn point(&mut self, mut point: Point, indent: usize, out: &mut Collector) {
        // `prove` ends each file with a bare `ok`, and later noise may look like a point too.
        if self.is_whole() && point.number.is_none() && point.outcome != Outcome::Fail {
            return;
        }
        self.commit(out);
        out.expect(&point.name);
        point.indent = indent;
        let level = self.level(indent, out);
        level.points += 1;
        if point.name.is_empty() {
            point.name = format!("test {}", point.number.unwrap_or(level.points));
        }
        self.failed |= point.outcome == Outcome::Fail;
        self.last = Some(point);
    }

    /// The level at `indent`. It may start only now, around deeper ones that came first.
    fn level(&mut self, indent: usize, out: &Collector) -> &mut Level {
        if indent == 0 {
            return &mut self.top;
        }
        let at = self.nested.partition_point(|level| level.indent < indent);
        if self.nested.get(at).is_none_or(|level| level.indent != indent) {
            if self.nested.len() == NESTING {
                out.too_deep();
            }
            let first = self.nested.get(at).map_or(self.tests.len(), |deeper| deeper.first);
            self.nested.insert(at, Level { indent, first, ..Level::default() });
        }
        &mut self.nested[at]
    }

    /// Ends the levels deeper than `indent`, and returns where their tests start, if there were any.
    fn close_below(
        &mut self,
        indent: usize,
        mut parent: Option<&str>,
        out: &mut Collector,
    ) -> Option<usize> {
        let mut first = None;
        while let Some(level) = self.nested.pop_if(|level| level.indent > indent) {
            if level.plan.is_some_and(|plan| plan != level.points) {
                out.incomplete("a subtest did not run the tests that it planned");
            }
            self.tests.extend(level.waiting.map(|point| point.into_test(out)));
            let around = self.nested.last().filter(|around| around.indent > indent);
            let title = if around.is_none() { parent.take() } else { None };
            let title = title.unwrap_or(&self.nested.last().unwrap_or(&self.top).announced);
            for (name, _) in self.tests[level.first..]
                .iter_mut()
                .filter(|(name, _)| !title.is_empty() && out.expect_longer(name, title))
            {
                *name = format!("{title} > {name}");
            }
            first = Some(level.first);
        }
        first.filter(|&first| first < self.tests.len())
    }

    /// Makes the last point a test, or the parent of the deeper ones before it.
    fn commit(&mut self, out: &mut Collector) {
        let Some(mut point) = self.last.take() else { return };
        if std::mem::take(&mut point.opens_block) {
            let indent = point.indent;
            let earlier = self.level(indent, out).waiting.replace(point);
            return self.tests.extend(earlier.map(|point| point.into_test(out)));
        }
        let subtests = self
            .close_below(point.indent, Some(&point.name), out)
            .map(|first| &self.tests[first..]);
        let explained = subtests
            .is_some_and(|tests| tests.iter().any(|(_, test)| test.outcome == Outcome::Fail));
        match point.outcome {
            Outcome::Fail if explained => {}
            Outcome::Fail if point.exited && is_script(&point.name) => {
                out.incomplete(format!("{} failed outside its tests", point.name));
            }
            Outcome::Pass | Outcome::Skip if subtests.is_some() || point.is_suite => {}
            _ => self.tests.push(point.into_test(out)),
        }
    }

    fn finish(mut self, out: &mut Collector) {
        self.commit(out);
        let unclosed = self.close_below(0, None, out).is_some();
        if let Some(point) = self.top.waiting.take() {
            self.tests.push(point.into_test(out));
            out.cut_off("TAP");
        }
        match self.top.plan {
            Some(plan) if plan == self.top.points && !unclosed => {}
            Some(plan) => out.incomplete(format!(
                "the TAP stream plans {plan} tests, but has {}",
                self.top.points
            )),
            None => out.incomplete(
                "the TAP stream has no plan: the run was killed, or the file is cut off",
            ),
        }
        // Unless its file is named, the next stream is another file's.
        out.next_run();
        if self.file.is_empty() {
            out.setting_of_its_own()
        } else {
            out.setting(())
        }
        for (name, attempt) in self.tests {
            out.attempt(&self.file, &name, attempt, Repeat::Namesake);
        }
        // Mocha's plan comes last, and counts only the tests before its `--bail`.
        out.may_have_stopped();
    }
}
