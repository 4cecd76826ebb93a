//! Shifting the wall clock so that a boundary falls between two reads.
//!
//! The clock never jumps. One shift is chosen when the test first looks at the time, and holds for
//! its child processes, for the times of files and for the deadlines of waits.

use core::sync::atomic::Ordering::Relaxed;

use crate::mapping::{SharedFile, mapping};
use crate::shared_file::Call;
use crate::sys::{self, Timespec, Word};
use crate::{files, stall, threads};

fn shift() -> i64 {
    mapping().map_or(0, |shared_file| shared_file.status.clock_shift.load(Relaxed) as i64)
}

/// The shift, which is fixed now if this is the first look at the time.
fn settle(shared_file: &SharedFile, now: u64) -> i64 {
    let (instructions, status) = (&shared_file.instructions, &shared_file.status);
    if status.loaded.load(Relaxed) != 0 && status.first_look.load(Relaxed) == 0 {
        if instructions.boundary != 0 {
            let shift = (instructions.boundary - instructions.lead).wrapping_sub(now);
            let _ = status.clock_shift.compare_exchange(0, shift, Relaxed, Relaxed);
        }
        status.first_look.store(now, Relaxed);
    }
    shift()
}

/// One read of the wall clock by the test.
fn wall() -> Timespec {
    let now = sys::now(sys::CLOCK_REALTIME);
    let Some(shared_file) = mapping() else { return Timespec::of(now) };
    let shift = settle(shared_file, now);
    if threads::current().is_some() {
        let nth = shared_file.status.wall_reads.fetch_add(1, Relaxed);
        if let Some(time) = shared_file.status.wall_read_times.get(nth as usize) {
            time.store(now.saturating_sub(shared_file.status.first_look.load(Relaxed)), Relaxed);
        }
        if shared_file.instructions.boundary != 0 && nth == shared_file.instructions.last_read {
            let left =
                shared_file.instructions.boundary.saturating_sub(now.wrapping_add(shift as u64));
            sys::keeping_errno(|| sys::sleep(left.min(shared_file.instructions.allowance)));
        }
    }
    Timespec::of(now).plus(shift)
}

/// The end of a wait, on the true clock.
pub struct Deadline {
    pub real: Timespec,
    clock: i32,
}

impl Deadline {
    /// A condition variable does not say which clock it follows. The time does: no machine has
    /// been up for the thirty years that the wall clock counted by 2001.
    pub fn of(time: Timespec) -> Self {
        if time.seconds > 1_000_000_000 {
            Self { real: time.plus(-shift()), clock: sys::CLOCK_REALTIME }
        } else {
            Self { real: time, clock: sys::CLOCK_MONOTONIC }
        }
    }

    pub fn left(&self) -> u64 {
        self.real.total().saturating_sub(sys::now(self.clock))
    }
}

/// The shift for a file's time. The harness looks at files before the test starts, and that must
/// not start the clock.
fn file_shift() -> i64 {
    match mapping() {
        Some(shared_file) if threads::current().map_or(true, |thread| thread.id() != 0) => {
            settle(shared_file, sys::now(sys::CLOCK_REALTIME))
        }
        _ => shift(),
    }
}

/// `struct stat`, whose three times lie at the same offset on both architectures.
#[repr(C)]
pub struct Stat {
    before: [u64; 9],
    times: [Timespec; 3],
}

/// `struct statx`. Its nanoseconds are 32 bits and 32 of padding, which read as 64.
#[repr(C)]
pub struct Statx {
    before: [u64; 8],
    times: [Timespec; 4],
}

/// The third is when the file last changed, in both layouts.
fn shift_all(times: &mut [Timespec]) {
    let changed = times[2];
    files::coarsen(times, changed);
    let shift = file_shift();
    times.iter_mut().for_each(|time| *time = time.plus(shift));
}

unsafe fn shift_stat(result: i32, stat: *mut Stat) -> i32 {
    if result == 0 {
        shift_all(&mut (*stat).times);
    }
    result
}

pub unsafe fn shift_statx(result: i32, stat: *mut Statx) -> i32 {
    if result == 0 {
        shift_all(&mut (*stat).times);
    }
    result
}

/// Sets a file's times so that they read back as given.
pub unsafe fn unshifted(
    times: *const [Timespec; 2],
    set: impl FnOnce(*const [Timespec; 2]) -> i32,
) -> i32 {
    // Nanoseconds out of range mean "now" or "leave it".
    let back = |time: Timespec| {
        if time.nanos < sys::SECOND as i64 { time.plus(-file_shift()) } else { time }
    };
    match times.as_ref() {
        Some(times) => set(&times.map(back)),
        None => set(times),
    }
}

/// The same for the older calls, which count microseconds.
unsafe fn unshifted_micros(path: *const u8, times: *const [Timespec; 2], flags: i32) -> i32 {
    let set = |times| utimensat::real(sys::AT_FDCWD, path, times, flags);
    match times.as_ref() {
        Some(times) => {
            unshifted(&times.map(|time| Timespec { nanos: time.nanos * 1_000, ..time }), set)
        }
        None => set(times),
    }
}

hooks! {
    fn clock_gettime(clock: i32, time: *mut Timespec) -> i32 {
        stall::around(Call::Clock, || match (clock, time.as_mut()) {
            (sys::CLOCK_REALTIME | sys::CLOCK_REALTIME_COARSE, Some(time)) => {
                *time = wall();
                0
            }
            _ => real(clock, time),
        })
    }

    fn gettimeofday(time: *mut Timespec, zone: Word) -> i32 {
        let result = real(time, zone);
        if let Some(time) = time.as_mut() {
            *time = stall::around(Call::Clock, wall);
            time.nanos /= 1_000;
        }
        result
    }

    fn time(copy: *mut i64) -> i64 {
        let seconds = if mapping().is_some() { wall().seconds } else { real(copy) };
        if let Some(copy) = copy.as_mut() {
            *copy = seconds;
        }
        seconds
    }

    fn statx(folder: i32, path: *const u8, flags: i32, mask: u32, stat: *mut Statx) -> i32 {
        shift_statx(crate::resources::look(folder, path, || real(folder, path, flags, mask, stat)), stat)
    }

    fn stat(path: Word, stat: *mut Stat) -> i32 { shift_stat(real(path, stat), stat) }
    fn stat64(path: Word, stat: *mut Stat) -> i32 { shift_stat(real(path, stat), stat) }
    fn lstat(path: Word, stat: *mut Stat) -> i32 { shift_stat(real(path, stat), stat) }
    fn lstat64(path: Word, stat: *mut Stat) -> i32 { shift_stat(real(path, stat), stat) }
    fn fstat(file: i32, stat: *mut Stat) -> i32 { shift_stat(real(file, stat), stat) }
    fn fstat64(file: i32, stat: *mut Stat) -> i32 { shift_stat(real(file, stat), stat) }

    fn fstatat(folder: i32, path: Word, stat: *mut Stat, flags: i32) -> i32 {
        shift_stat(real(folder, path, stat, flags), stat)
    }

    fn fstatat64(folder: i32, path: Word, stat: *mut Stat, flags: i32) -> i32 {
        shift_stat(real(folder, path, stat, flags), stat)
    }

    fn futimens(file: i32, times: *const [Timespec; 2]) -> i32 {
        unshifted(times, |times| real(file, times))
    }

    fn utimensat(folder: i32, path: *const u8, times: *const [Timespec; 2], flags: i32) -> i32 {
        unshifted(times, |times| real(folder, path, times, flags))
    }

    fn utimes(path: *const u8, times: *const [Timespec; 2]) -> i32 {
        if mapping().is_some() { unshifted_micros(path, times, 0) } else { real(path, times) }
    }
}
