//! Process trees on Windows.

use std::ffi::{c_int, c_void};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use signal_hook::consts::{SIGINT, SIGTERM};
use win32job::{ExtendedLimitInfo, Job};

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

/// A job object, which holds the child and all that it starts. Windows ends them when the object is
/// closed, and so when we are killed.
pub struct Guard {
    job: Option<Job>,
    ends_daemons: bool,
}

impl Guard {
    pub fn new(ends_daemons: bool) -> Self {
        let mut limits = ExtendedLimitInfo::new();
        limits.limit_kill_on_job_close().limit_breakaway_ok();
        Self { job: Job::create_with_limit_info(&limits).ok(), ends_daemons }
    }

    pub fn cover(&mut self, child: &Child, _graceful: bool) {
        // This fails only if the child has ended already.
        self.job.take_if(|job| job.assign_process(child.as_raw_handle() as isize).is_err());
    }

    pub fn tend(&mut self, _child: &Child, _shares_our_group: bool) {}

    /// What the child leaves running may be a server for all to use, such as a compiler's cache.
    pub fn reap(self, child: &mut Child, _shares_our_group: bool) -> std::io::Result<ExitStatus> {
        if let Some(job) = self.job.filter(|_| !self.ends_daemons) {
            job.set_extended_limit_info(&ExtendedLimitInfo::new())?;
        }
        child.wait()
    }

    pub fn kill_tree(&mut self, child: &mut Child) {
        self.job = None;
        let _ = child.kill();
    }
}

/// Windows by itself finds only `.exe` files, and `npx`, `yarn` and `mvn` are `.cmd` files.
pub fn program(name: &str) -> std::path::PathBuf {
    super::find(name).unwrap_or_else(|| name.into())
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

/// Returns whether the child was asked. The console passes Ctrl-C to a child in our group, and no
/// other can be asked, only ended.
pub fn ask_to_end(_child: &Child, shares_our_group: bool) -> bool {
    shares_our_group && super::interrupt::requested()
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
