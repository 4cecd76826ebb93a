//! Turning the events of `go test -json` back into what the user's own command prints.

use std::borrow::Cow;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde::Deserialize;

/// Of a test that may yet fail, at least this much of the end of its output is held back.
const HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Only what failed tests printed, and a line for each package.
    Plain,
    Verbose,
    Json,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow)]
    action: Cow<'a, str>,
    #[serde(borrow)]
    package: Cow<'a, str>,
    #[serde(borrow)]
    test: Cow<'a, str>,
    #[serde(borrow)]
    output: Cow<'a, str>,
}

pub struct GoOutput {
    style: Style,
    /// The start of a line.
    unread: Vec<u8>,
    /// By package and test.
    held: IndexMap<(String, String), Vec<u8>, foldhash::fast::RandomState>,
    /// The packages for which go's cache answered, so that none of their tests ran.
    pub cached: HashSet<String>,
}

impl GoOutput {
    pub fn new(style: Style) -> Self {
        Self { style, unread: Vec::new(), held: IndexMap::default(), cached: HashSet::default() }
    }

    /// Takes the next bytes from go, and returns what to show now.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.unread.extend_from_slice(bytes);
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |last| last + 1);
        let (lines, mut shown) = (Vec::from_iter(self.unread.drain(..whole)), Vec::new());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let event = serde_json::from_slice::<Event>(line).ok();
            if let Some(event) = event.as_ref().filter(|event| event.test.is_empty())
                && event.output.starts_with("ok ")
                && event.output.contains("\t(cached)")
            {
                self.cached.insert(event.package.to_string());
            }
            match (event, self.style) {
                (None, _) | (_, Style::Json) => shown.extend(line),
                (Some(event), Style::Verbose) => shown.extend(event.output.bytes()),
                (Some(event), Style::Plain) => self.show_plainly(&event, &mut shown),
            }
        }
        shown
    }

    fn show_plainly(&mut self, event: &Event, shown: &mut Vec<u8>) {
        let Event { action, package, test, output } = event;
        let key = || (package.to_string(), test.to_string());
        match &**action {
            "output" if output.starts_with("=== ") || output == "PASS\n" => {}
            // A crash leaves its story with a test that never ends.
            "output" if test.is_empty() && output.starts_with("FAIL") => {
                let unfinished = self.held.extract_if(.., |(of, _), _| of == package);
                shown.extend(unfinished.flat_map(|(_, held)| held).chain(output.bytes()));
            }
            "output" if !test.is_empty() && !test.starts_with("Benchmark") => {
                let held = self.held.entry(key()).or_default();
                if held.len() > 2 * HELD_BYTES {
                    held.drain(..HELD_BYTES);
                }
                let is_title = output.trim_start().starts_with("--- FAIL: ");
                let at = if is_title { 0 } else { held.len() };
                held.splice(at..at, output.bytes());
            }
            "fail" => shown.extend(self.held.swap_remove(&key()).unwrap_or_default()),
            "pass" | "skip" => drop(self.held.swap_remove(&key())),
            _ => shown.extend(output.bytes()),
        }
    }
}
