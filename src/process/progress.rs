//! The live line on standard error that shows that work goes on. It is drawn only on a terminal.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::model::{Tally, text};

/// Work within other work uses the line of that.
pub struct ProgressLine {
    bar: ProgressBar,
    is_outermost: bool,
}

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the line off the terminal for as long as `work` takes.
pub(super) fn hidden<T>(work: impl FnOnce() -> T) -> T {
    let Some(bar) = shown().take() else { return work() };
    let done = bar.suspend(work);
    *shown() = Some(bar);
    done
}

impl ProgressLine {
    /// With a bar if the number of runs is known.
    pub fn new(verb: &'static str, runs: Option<u64>) -> Self {
        let mut shown = shown();
        if let Some(bar) = shown.clone() {
            return Self { bar, is_outermost: false };
        }
        let bar = if runs.is_some() { "[{bar:20}] " } else { "" };
        let template = format!("{{prefix:>12.cyan.bold}} {bar}{{elapsed}}{{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let bar = ProgressBar::new(runs.unwrap_or(0))
            .with_style(style.progress_chars("=> "))
            .with_prefix(verb);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
            *shown = Some(bar.clone());
        }
        Self { bar, is_outermost: true }
    }

    pub fn show(&self, what: impl Display, tally: Tally) {
        if !self.bar.is_hidden() {
            self.bar.set_position(tally.runs());
            let told = text::one_line(&format!("{} runs failed: {what}", tally.failed()));
            self.bar.set_message(format!(", {told}"));
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_outermost {
            shown().take();
            self.bar.finish_and_clear();
        }
    }
}
