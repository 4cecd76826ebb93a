//! The live line on standard error. It is drawn only on a terminal.

use std::fmt::Display;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::model::{Tally, text};

pub struct Meter(ProgressBar);

impl Meter {
    /// With a bar if the number of runs is known.
    pub fn new(verb: &'static str, runs: Option<u64>) -> Self {
        let bar = if runs.is_some() { "[{bar:20}] " } else { "" };
        let template = format!("{{prefix:>12.cyan.bold}} {bar}{{elapsed}}, {{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let meter = ProgressBar::new(runs.unwrap_or(0))
            .with_style(style.progress_chars("=> "))
            .with_prefix(verb)
            .with_finish(ProgressFinish::AndClear);
        if !meter.is_hidden() {
            meter.enable_steady_tick(Duration::from_millis(250));
        }
        Self(meter)
    }

    pub fn show(&self, what: impl Display, tally: Tally) {
        if !self.0.is_hidden() {
            self.0.set_position(tally.runs());
            self.0.set_message(text::one_line(&format!("{} runs failed: {what}", tally.failed())));
        }
    }
}
