//! Where the time went, on standard error, if `CARGO_FLAKY_LOG` is set.

use std::fmt::Arguments;
use std::sync::LazyLock;
use std::time::Duration;

use crate::model::text;
use crate::process::console;

static WANTED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("CARGO_FLAKY_LOG").is_some_and(|value| !value.is_empty()));

/// `time` counts from the start of the command.
pub fn log(time: Duration, message: Arguments) {
    if *WANTED {
        let message = text::one_line(&message.to_string());
        console::print(format_args!("{:>10.3} s {message}\n", time.as_secs_f64()));
    }
}
