//! The text that `cargo test`, or one libtest binary, prints.

mod block;
mod line;

use self::block::Block;
use self::line::{announced_count, summary};
use super::{Binary, CargoSays, build_failure};
use crate::formats::collect::{Collector, Totals};
use crate::formats::log::Log;

/// Binaries that crashed pile up as open blocks. Tests that run tests never nest this deep.
const DEEPEST: usize = 16;

pub fn opens(line: &str) -> bool {
    announced_count(line).is_some()
        || Binary::announced(line).is_some()
        || build_failure(line).is_some()
}

pub fn read(log: &mut Log, out: &mut Collector) {
    let mut run = Run::default();
    while let Some(line) = log.line(run.open.is_empty()) {
        if run.open.is_empty() {
            run.cargo.line(line);
        }
        run.line(line, out);
    }
    while !run.open.is_empty() {
        run.abandon_outermost(out);
    }
    if run.awaited && log.at_end()
        || log.cut_within(&["     Running ", "   Doc-tests ", "running "])
    {
        out.cut_off("cargo test");
    }
    let is_whole = |last: &str| {
        last.ends_with(" filtered out") || last.contains(" finished in ") && last.ends_with('s')
    };
    if log.unended().is_some_and(|last| last.starts_with("test result: ") && !is_whole(last)) {
        out.cut_off("cargo test");
    }
    run.cargo.finish(run.failed_blocks, out);
}

#[derive(Default)]
struct Run {
    /// The binary that cargo announced last, until a block takes it.
    announced: Option<Binary>,
    /// Nothing has come from the announced binary yet.
    awaited: bool,
    /// A block that starts inside another is either a test's own child process, or the binary after
    /// a crash. It was a child if the outer block gets its summary after all.
    open: Vec<Block>,
    failed_blocks: usize,
    cargo: CargoSays,
}

impl Run {
    fn line(&mut self, line: &str, out: &mut Collector) {
        if let Some(summary) = summary(line) {
            return self.close(line, summary, out);
        }
        if let Some(block) = self.open.last_mut()
            && block.is_past_results()
        {
            return block.report_line(line, out);
        }
        self.awaited &= line.is_empty();
        if let Some(binary) = Binary::announced(line) {
            (self.announced, self.awaited) = (Some(binary), true);
        } else if let Some(count) = announced_count(line) {
            self.start(count, out);
        } else if let Some(block) = self.open.last_mut() {
            block.result_line(line, out);
        } else if let Some(reason) = build_failure(line) {
            out.incomplete(reason);
        }
    }

    fn start(&mut self, count: u64, out: &mut Collector) {
        if self.open.len() == DEEPEST {
            self.abandon_outermost(out);
        }
        self.open.push(Block::new(Binary::take(&mut self.announced), count));
    }

    fn close(&mut self, line: &str, summary: Totals, out: &mut Collector) {
        let Some(at) = self.open.iter().rposition(|block| block.ends_with(summary)) else {
            match self.open.last_mut() {
                Some(block) => block.output.push_line(line),
                None if summary.failed > 0 => {
                    out.incomplete("the start of a failed binary's output is missing")
                }
                None => {}
            }
            return;
        };
        let Some(mut block) = self.open.drain(at..).next() else { return };
        block.keep_output(out);
        block.later.clear();
        block.summary = Some(summary);
        self.failed_blocks += usize::from(summary.failed > 0);
        match self.open.last_mut() {
            Some(outer) => outer.later.push(block),
            None => block.finish(out),
        }
    }

    fn abandon_outermost(&mut self, out: &mut Collector) {
        let mut block = self.open.remove(0);
        block.keep_output(out);
        self.failed_blocks += 1;
        block.finish(out);
    }
}
