//! The files lever, but for folders: coarse times, data in parts, and a child that holds open files.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::mapping::mapping;
use crate::shared_file::{Call, Files};
use crate::sys::{self, MILLISECOND, Timespec, Word};
use crate::{stall, threads};

/// A write to a pipe is never cut shorter than this.
const WHOLE_WRITE: usize = 4096;
const BETWEEN_PARTS: u64 = 5 * MILLISECOND;
/// How long a child holds the files, and how long one that was written stays open to wait for that.
const HOLD: u64 = 150 * MILLISECOND;
const OPEN_MILLIS: u64 = 60;

static CHILDREN: AtomicU64 = AtomicU64::new(0);
static SPENT: AtomicU64 = AtomicU64::new(0);

pub fn is_on(files: Files) -> bool {
    mapping().is_some_and(|shared_file| shared_file.instructions.files == files as u64)
}

/// Whether the test may be delayed by that much more.
fn may_spend(nanos: u64) -> bool {
    mapping().is_some_and(|shared_file| {
        SPENT.fetch_add(nanos, Relaxed) + nanos <= shared_file.instructions.allowance
    })
}

/// `changed` is when the system last changed the file. A time that the test has set reads back as given.
pub fn coarsen(times: &mut [Timespec], changed: Timespec) {
    for time in times.iter_mut().filter(|time| time.total() == changed.total()) {
        if is_on(Files::Coarse) {
            time.nanos = 0;
        }
    }
}

unsafe fn is_stream(file: i32) -> bool {
    const SOL_SOCKET: i32 = 1;
    const SO_TYPE: i32 = 3;
    const SOCK_STREAM: i32 = 1;
    let mut kind = 0;
    sys::keeping_errno(|| sys::getsockopt(file, SOL_SOCKET, SO_TYPE, &mut kind, &mut 4));
    kind == SOCK_STREAM
}

unsafe fn flags(file: i32) -> i32 {
    const F_GETFL: i32 = 3;
    sys::keeping_errno(|| sys::fcntl(file, F_GETFL))
}

/// Cutting the read short instead would hang a runtime that takes that for an empty socket. The same
/// goes for a write that does not block.
unsafe fn sending(
    file: i32,
    data: Word,
    size: usize,
    send: impl Fn(Word, usize) -> isize,
) -> isize {
    const O_NONBLOCK: i32 = 0o4000;
    stall::around(Call::Io, || {
        if !is_on(Files::Short) || size < 2 || !is_stream(file) || !may_spend(BETWEEN_PARTS) {
            return send(data, size);
        }
        let half = size / 2;
        let first = send(data, half);
        if first != half as isize || (half > WHOLE_WRITE && flags(file) & O_NONBLOCK == 0) {
            return first;
        }
        sys::sleep(BETWEEN_PARTS);
        first + send(data + half, size - half).max(0)
    })
}

/// Before another thread than the test's own starts a program: does what its child would do if it
/// were slow to get a core. That thread waits for it, as it does in the C library.
pub unsafe fn start_slowly() {
    const ANY_CHILD: i32 = 0x4000_0000;
    let is_other =
        |thread: threads::Current| thread.id() != thread.shared_file.instructions.subject;
    if is_on(Files::Held) && threads::current().is_some_and(is_other) && CHILDREN.load(Relaxed) < 16
    {
        sys::keeping_errno(|| {
            // The child must not be the first to look this function up.
            sys::sleep(0);
            // With no flags it is a copy of this process, whose end sends no signal.
            let child = sys::syscall(sys::SYS_CLONE, 0, 0, 0, 0, 0) as i32;
            if child == 0 {
                sys::sleep(HOLD);
                sys::_exit(0);
            }
            CHILDREN.fetch_add(1, Relaxed);
            if child > 0 {
                sys::waitpid(child, 0, ANY_CHILD);
            }
        });
    }
}

/// Keeps a file that the test's own thread has written open until another thread starts a program.
unsafe fn await_child(file: i32) {
    const SEEK_CUR: i32 = 1;
    const WRITES: i32 = 3;
    let is_own = |thread: threads::Current| thread.id() == thread.shared_file.instructions.subject;
    if is_on(Files::Held) && threads::current().is_some_and(is_own) && flags(file) & WRITES != 0 {
        sys::keeping_errno(|| {
            let (is_written, before) = (sys::lseek(file, 0, SEEK_CUR) > 0, CHILDREN.load(Relaxed));
            for _ in (0..OPEN_MILLIS).take_while(|_| is_written && CHILDREN.load(Relaxed) == before)
            {
                if may_spend(MILLISECOND) {
                    sys::sleep(MILLISECOND);
                }
            }
        });
    }
}

hooks! {
    fn write(file: i32, data: Word, size: usize) -> isize {
        sending(file, data, size, |data, size| real(file, data, size))
    }

    fn send(file: i32, data: Word, size: usize, how: i32) -> isize {
        sending(file, data, size, |data, size| real(file, data, size, how))
    }

    fn close(file: i32) -> i32 {
        await_child(file);
        stall::around(Call::Io, || real(file))
    }

    fn fork() -> i32 {
        start_slowly();
        real()
    }
}
