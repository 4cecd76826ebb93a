//! Ends the processes that a repeated test leaves behind outside its group. It works on Linux only.
//!
//! While such a test runs, the kernel makes us the parent of every orphan below us. An orphan does
//! not say which job it came from, so it is ended once all the jobs that it could belong to are over.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::watchdog;

#[derive(Default)]
struct Jobs {
    /// How many have begun. That numbers them.
    begun: u64,
    /// With the child of each, once that has started.
    running: BTreeMap<u64, Option<Pid>>,
    /// How many of those want their daemons ended.
    adopting: usize,
    /// Our children, each with the newest job that had begun when we first saw it.
    seen: HashMap<Pid, u64>,
}

static JOBS: LazyLock<Mutex<Jobs>> = LazyLock::new(Mutex::default);

/// Whether all that is below us is of our making. A shell that became us by `exec` may have left us
/// a server of the user's, and the first process of a container gets everybody's orphans.
static ALL_OURS: LazyLock<bool> =
    LazyLock::new(|| !process::getpid().is_init() && children_of_main_thread().is_empty());

fn jobs() -> MutexGuard<'static, Jobs> {
    JOBS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every job holds one from before its child starts until that has been reaped.
pub struct Ticket {
    number: u64,
    adopts: bool,
}

impl Ticket {
    pub fn new(ends_daemons: bool) -> Self {
        let adopts = *ALL_OURS && ends_daemons;
        let mut jobs = jobs();
        if adopts && jobs.adopting == 0 {
            adopt_orphans(true);
        }
        jobs.adopting += usize::from(adopts);
        jobs.begun += 1;
        let number = jobs.begun;
        jobs.running.insert(number, None);
        Self { number, adopts }
    }

    pub fn started(&self, child: Pid) {
        jobs().running.insert(self.number, Some(child));
    }

    /// Reaps the orphans that have ended, as their usual foster parent would at once: a test that has
    /// stopped its daemon may be waiting for the id to go.
    pub fn reap_orphans(&self) {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if !self.adopts || !matches!(process::waitid(WaitId::All, peek), Ok(Some(_))) {
            return;
        }
        let jobs = jobs();
        // While a job is starting its child, that cannot be told from an orphan.
        let Some(ours) = jobs.running.values().copied().collect::<Option<Vec<_>>>() else { return };
        for orphan in children_of_main_thread().into_iter().filter(|child| !ours.contains(child)) {
            let _ = process::waitpid(Some(orphan), WaitOptions::NOHANG);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut jobs = jobs();
        jobs.running.remove(&self.number);
        if self.adopts || !jobs.seen.is_empty() {
            // The end of one daemon makes orphans of its children.
            while jobs.end_orphans() {}
        }
        jobs.adopting -= usize::from(self.adopts);
        if self.adopts && jobs.adopting == 0 {
            adopt_orphans(false);
        }
    }
}

impl Jobs {
    /// Returns whether it ended any. A job's own child is safe: it is gone before the job is over.
    fn end_orphans(&mut self) -> bool {
        let mut children = children_of_main_thread();
        children.retain(|child| Some(*child) != watchdog::id());
        self.seen.retain(|child, _| children.contains(child));
        let oldest_running = self.running.keys().next().copied().unwrap_or(u64::MAX);
        children.retain(|child| *self.seen.entry(*child).or_insert(self.begun) < oldest_running);
        children.retain(|orphan| process::kill_process(*orphan, Signal::KILL).is_ok());
        for orphan in &children {
            let reap = || process::waitpid(Some(*orphan), WaitOptions::empty());
            while matches!(reap(), Err(Errno::INTR)) {}
        }
        !children.is_empty()
    }
}

/// That is the thread to which the kernel gives orphans. Empty where there is no `/proc`.
fn children_of_main_thread() -> Vec<Pid> {
    super::platform::children_of_thread(format!("/proc/self/task/{}", process::getpid()).as_ref())
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn adopt_orphans(wanted: bool) {
    // Should this fail, daemons stay, as they do under the user's runner.
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(wanted.then(process::getpid));
}
