//! Noticing Ctrl-C and requests to terminate.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::model::{Exit, Problem};

static COUNT: AtomicU32 = AtomicU32::new(0);
static ABRUPT: AtomicBool = AtomicBool::new(false);

/// From here on a signal is only counted, and the work in hand decides how to stop. Commands that
/// start no long-running process leave the default, since history survives a kill at any moment.
pub fn watch() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        for &signal in super::platform::stop_signals() {
            // Asked to terminate, we have no later chance: that weighs as a second Ctrl-C.
            let weight = if signal == signal_hook::consts::SIGINT { 1 } else { 2 };
            // SAFETY: the handler only uses atomics and `_exit`, which are async-signal-safe.
            let registered = unsafe {
                signal_hook::low_level::register(signal, move || {
                    COUNT.fetch_add(weight, Ordering::SeqCst);
                    if ABRUPT.load(Ordering::SeqCst) {
                        signal_hook::low_level::exit(Exit::Interrupted as i32);
                    }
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

/// Does `work`, which may wait for input and has nothing to clean up. A signal ends us at once.
pub fn abruptly<T>(work: impl FnOnce() -> T) -> T {
    watch();
    ABRUPT.store(true, Ordering::SeqCst);
    let done = work();
    ABRUPT.store(false, Ordering::SeqCst);
    done
}
