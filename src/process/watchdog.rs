//! Ends our children if we die first, as by a SIGKILL of our process group, which they are not in.
//!
//! The watchdog is a shell in a group of its own. It waits for the end of a pipe that only we hold,
//! and then ends what a shared file lists. So it costs a child two writes, and the child can still be
//! started by `posix_spawn`, which asking for a signal at the parent's death would rule out.

use std::fs::File;
use std::io::PipeWriter;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use rustix::process::Pid;

/// A line of the list is a signal, a process and perhaps its start time, or else blank.
const LINE_BYTES: usize = 48;

/// The list is its standard output. With `/proc` it kills each process with all below it. Without,
/// it can only signal the group, and a runner has to be asked to end its own children.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
end_tree() {
    kill -s STOP "$1"
    for thread in /proc/"$1"/task/*; do
        children=
        read -r children < "$thread/children"
        for child in $children; do end_tree "$child"; done
    done
    kill -s KILL -- "-$1" "$1"
}
start_time() {
    read -r stat < "/proc/$1/stat" && set -- ${stat##*) } && echo "${20}"
}
read -r nothing
while read -r signal id started; do
    [ -n "$id" ] || continue
    [ -z "$started" ] || [ "$started" = "$(start_time "$id")" ] || continue
    if [ -e "/proc/$id/task/$id/children" ]; then end_tree "$id"; else kill -s "$signal" -- "-$id"; fi
done <&1
"#;

struct Watchdog {
    id: Pid,
    list: File,
    /// Which lines of the list are in use.
    taken: Mutex<Vec<bool>>,
    _lifeline: PipeWriter,
}

/// `None` where there is no shell or temporary folder. Tests still run there.
static WATCHDOG: LazyLock<Option<Watchdog>> = LazyLock::new(|| start().ok());

fn start() -> std::io::Result<Watchdog> {
    let (list, (reader, lifeline)) = (tempfile::tempfile()?, std::io::pipe()?);
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", SCRIPT, "cargo-flaky-watchdog"])
        .env_clear()
        .current_dir("/")
        .process_group(0);
    shell.stdin(reader).stdout(list.try_clone()?).stderr(Stdio::null());
    let id = Pid::from_child(&shell.spawn()?);
    Ok(Watchdog { id, list, taken: Mutex::default(), _lifeline: lifeline })
}

/// The watchdog's own process, which this starts if need be.
pub fn id() -> Option<Pid> {
    WATCHDOG.as_ref().map(|watchdog| watchdog.id)
}

/// A process that is on the list for as long as this value lives.
pub struct Listed {
    pub process: Pid,
    line: usize,
}

impl Listed {
    /// A child of ours. It must not be reaped while it is listed, so that its id stays its own.
    pub fn child(process: Pid, graceful: bool) -> Option<Self> {
        Self::new(process, &format!("{} {process}", if graceful { "TERM" } else { "KILL" }))
    }

    /// A process that another will reap. Its start time tells it from a later one with its id.
    pub fn descendant(process: Pid) -> Option<Self> {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        let started = stat.rsplit_once(") ")?.1.split(' ').nth(19)?;
        Self::new(process, &format!("KILL {process} {started}"))
    }

    fn new(process: Pid, text: &str) -> Option<Self> {
        let watchdog = WATCHDOG.as_ref()?;
        let mut taken = watchdog.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let line = taken.iter().position(|taken| !taken).unwrap_or_else(|| {
            taken.push(false);
            taken.len() - 1
        });
        watchdog.write(line, text).ok()?;
        taken[line] = true;
        Some(Self { process, line })
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Some(watchdog) = WATCHDOG.as_ref() else { return };
        // These bytes exist already, so not even a full disk keeps them from being overwritten.
        let _ = watchdog.write(self.line, "");
        watchdog.taken.lock().unwrap_or_else(PoisonError::into_inner)[self.line] = false;
    }
}

impl Watchdog {
    fn write(&self, line: usize, text: &str) -> std::io::Result<()> {
        let padded = format!("{text:width$}\n", width = LINE_BYTES - 1);
        self.list.write_all_at(padded.as_bytes(), (line * LINE_BYTES) as u64)
    }
}
