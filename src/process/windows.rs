//! Process trees on Windows.

use std::ffi::{c_int, c_void};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use signal_hook::consts::{SIGINT, SIGTERM};

pub fn stop_signals() -> &'static [c_int] {
    &[SIGINT, SIGTERM]
}

/// How many bytes of arguments a command may safely have.
pub const ARGUMENT_BYTES: usize = 24_000;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn WaitForSingleObject(handle: *mut c_void, milliseconds: u32) -> u32;
}

/// Here nothing ends a job's processes if we are killed, or the daemons that they leave.
pub struct Guard;

impl Guard {
    pub fn new(_ends_daemons: bool) -> Self {
        Self
    }

    pub fn cover(&mut self, _child: &Child, _graceful: bool) {}

    pub fn tend(&mut self, _child: &Child, _shares_our_group: bool) {}

    pub fn reap(self, child: &mut Child) -> std::io::Result<ExitStatus> {
        child.wait()
    }
}

pub fn own_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

/// Calls `exited` when the child has ended.
pub fn notify_exit(child: &Child, exited: impl FnOnce() + Send + 'static) {
    let handle = child.as_raw_handle() as usize;
    std::thread::spawn(move || {
        // SAFETY: the caller keeps `child`, and so the handle, until `exited` has been called.
        unsafe { WaitForSingleObject(handle as *mut c_void, u32::MAX) };
        exited();
    });
}

/// The console has passed Ctrl-C to a child in our group; no other can be asked, only ended.
pub fn ask_to_end(child: &Child, shares_our_group: bool) {
    if !shares_our_group {
        end_tree(child);
    }
}

/// Windows forgets a process's children when it ends, so those that outlive it cannot be found.
pub fn kill_group(_child: &Child) {}

pub fn kill_tree(child: &mut Child) {
    end_tree(child);
    let _ = child.kill();
}

fn end_tree(child: &Child) {
    let mut taskkill = Command::new("taskkill");
    taskkill.args(["/T", "/F", "/PID", &child.id().to_string()]);
    let _ = taskkill.stdout(Stdio::null()).stderr(Stdio::null()).status();
}

/// An unhandled exception or an abort shows as a negative status.
pub fn signal_of(status: ExitStatus) -> Option<c_int> {
    status.code().filter(|code| *code < 0)
}

pub fn describe(status: ExitStatus) -> String {
    status.to_string()
}

/// Makes `link` a symbolic link to `target`, which takes developer mode or a privilege.
pub fn link(target: &std::path::Path, link: &camino::Utf8Path) -> std::io::Result<()> {
    match target.is_dir() {
        true => fs_err::os::windows::fs::symlink_dir(target, link),
        false => fs_err::os::windows::fs::symlink_file(target, link),
    }
}
