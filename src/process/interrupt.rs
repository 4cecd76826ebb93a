//! Noticing Ctrl-C and requests to terminate.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::model::Problem;

static COUNT: AtomicU32 = AtomicU32::new(0);

/// From here on a signal is only counted, and the work in hand decides how to stop. Commands that
/// start no long-running process leave the default, since history survives a kill at any moment.
pub fn watch() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for &signal in super::platform::STOP_SIGNALS {
            // Asked to terminate, we have no later chance: that weighs as a second Ctrl-C.
            let weight = if signal == signal_hook::consts::SIGINT { 1 } else { 2 };
            // SAFETY: the handler only adds to an atomic, which is async-signal-safe.
            let registered = unsafe {
                signal_hook::low_level::register(signal, move || {
                    COUNT.fetch_add(weight, Ordering::SeqCst);
                })
            };
            registered.expect("the stop signals can be handled");
        }
    });
}

/// How many times the user has asked us to stop.
pub fn count() -> u32 {
    COUNT.load(Ordering::SeqCst)
}

pub fn requested() -> bool {
    count() > 0
}

pub fn check() -> Result<(), Problem> {
    if requested() { Err(Problem::interrupted()) } else { Ok(()) }
}

/// A line from standard input, unless the user asks us to stop first.
pub fn read_line() -> Result<String, Problem> {
    let (sender, line) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
    loop {
        check()?;
        if let Ok(line) = line.recv_timeout(std::time::Duration::from_millis(50)) {
            return Ok(line.and_then(Result::ok).unwrap_or_default());
        }
    }
}
