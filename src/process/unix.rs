//! Process groups and signals on Unix.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::daemons::Ticket;
use super::watchdog::{self, Listed};

/// How often the children of a child in our group are looked for.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A hang-up that is ignored, as under `nohup`, gets no handler: children then ignore it too.
pub fn stop_signals() -> &'static [c_int] {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only fills it in.
    let ignored = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    if ignored { &[SIGINT, SIGTERM] } else { &[SIGINT, SIGTERM, SIGHUP] }
}

/// How many bytes of arguments a command may safely have.
pub const ARGUMENT_BYTES: usize = 400_000;

/// Sees to it that a job's processes outlive neither us nor, if it asks, the job.
pub struct Guard {
    child: Option<Listed>,
    grandchildren: Vec<Listed>,
    looked: Instant,
    ticket: Ticket,
}

impl Guard {
    /// To be made before the child starts.
    pub fn new(ends_daemons: bool) -> Self {
        let ticket = Ticket::new(ends_daemons);
        // Starting it only after the child would leave that unguarded for longer.
        watchdog::id();
        Self { child: None, grandchildren: Vec::new(), looked: Instant::now(), ticket }
    }

    pub fn cover(&mut self, child: &Child, graceful: bool) {
        self.child = Listed::child(Pid::from_child(child), graceful);
        self.ticket.started(Pid::from_child(child));
    }

    /// To be called often while the child runs.
    pub fn tend(&mut self, child: &Child, shares_our_group: bool) {
        self.ticket.reap_orphans();
        if shares_our_group {
            self.cover_children_of(child);
        }
    }

    /// A child in our group is killed with us, and then nothing leads to the tests that it has put in
    /// groups of their own, as nextest does. So they are listed while it lives.
    fn cover_children_of(&mut self, child: &Child) {
        if self.looked.elapsed() < LOOK_EVERY {
            return;
        }
        self.looked = Instant::now();
        let mut current = children(Pid::from_child(child));
        self.grandchildren.retain(|listed| current.contains(&listed.process));
        current.retain(|pid| self.grandchildren.iter().all(|listed| listed.process != *pid));
        self.grandchildren.extend(current.into_iter().filter_map(Listed::descendant));
    }

    /// Reaps the child, which has ended, and ends the rest of its group.
    pub fn reap(
        mut self,
        child: &mut Child,
        shares_our_group: bool,
    ) -> std::io::Result<ExitStatus> {
        // The child is not reaped yet, so its group's id cannot have been reused.
        if !shares_our_group {
            kill_group(child);
        }
        self.child = None;
        child.wait()
    }

    /// Kills the child, its group, and those of its descendants that left the group.
    pub fn kill_tree(&mut self, child: &mut Child) {
        let below = descendants(Pid::from_child(child));
        kill_group(child);
        let _ = child.kill();
        for pid in below {
            let _ = process::kill_process(pid, Signal::KILL);
        }
    }
}

/// The system looks for it on `PATH` by itself.
pub fn program(name: &str) -> std::path::PathBuf {
    name.into()
}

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

/// Returns whether the child was asked.
pub fn ask_to_end(child: &Child, shares_our_group: bool) -> bool {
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
    true
}

fn kill_group(child: &Child) {
    let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// Empty where there is no `/proc`.
fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children(*pid));
        next += 1;
    }
    found.split_off(1)
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| children_of_thread(&thread.path())).collect()
}

/// `thread` is its folder in `/proc`.
pub fn children_of_thread(thread: &Path) -> Vec<Pid> {
    let listed = std::fs::read_to_string(thread.join("children")).unwrap_or_default();
    listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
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

/// Makes `link` a symbolic link to `target`.
pub fn link(target: &std::path::Path, link: &camino::Utf8Path) -> std::io::Result<()> {
    fs_err::os::unix::fs::symlink(target, link)
}
