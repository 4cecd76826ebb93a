//! Process groups and signals on Unix.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub const STOP_SIGNALS: &[c_int] = &[SIGINT, SIGTERM, SIGHUP];

/// Where the dynamic loader looks for libraries.
pub const LIBRARY_PATH_VARIABLE: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// How many bytes of arguments a command may safely have.
pub const ARGUMENT_BYTES: usize = 400_000;

pub fn own_group(command: &mut Command) {
    command.process_group(0);
}

/// Calls `exited` when the child has ended, without reaping it: its id stays ours until `wait`.
pub fn notify_exit(child: &Child, exited: impl FnOnce() + Send + 'static) {
    let pid = Pid::from_child(child);
    std::thread::spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        while matches!(process::waitid(WaitId::Pid(pid), options), Err(Errno::INTR)) {}
        exited();
    });
}

// Signalling fails only when the process has gone already, which is what we want.

pub fn ask_to_end(child: &Child, shares_our_group: bool) {
    // Ctrl-C at a terminal has reached our whole group, and nextest takes a second signal as an
    // order to kill its tests without letting them clean up.
    let heard = shares_our_group
        && super::interrupt::count() == 1
        && rustix::termios::tcgetpgrp(std::io::stderr()) == Ok(process::getpgrp());
    if !heard {
        let below = descendants(Pid::from_child(child));
        let _ = process::kill_process(Pid::from_child(child), Signal::TERM);
        // cargo does not pass the request on to its compilers.
        for pid in below {
            let _ = process::kill_process(pid, Signal::TERM);
        }
    }
}

pub fn kill_group(child: &Child) {
    let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// Kills the child, its group, and those of its descendants that left the group.
pub fn kill_tree(child: &mut Child) {
    let below = descendants(Pid::from_child(child));
    kill_group(child);
    let _ = child.kill();
    for pid in below {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

/// Empty where there is no `/proc`.
fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()));
        for thread in threads.into_iter().flatten().flatten() {
            let children = std::fs::read_to_string(thread.path().join("children"));
            let children = children.unwrap_or_default();
            found.extend(
                children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)),
            );
        }
        next += 1;
    }
    found.split_off(1)
}

/// The signal that killed the process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<c_int> {
    status.signal()
}

/// "exit code 101", "signal SIGABRT".
pub fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(number) => match signal_hook::low_level::signal_name(number) {
            Some(name) => format!("signal {name}"),
            None => format!("signal {number}"),
        },
        None => format!("exit code {}", status.code().unwrap_or_default()),
    }
}
