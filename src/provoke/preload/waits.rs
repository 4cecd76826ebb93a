//! Sleeps and waits: how long the test is prepared to wait sets the scale of our pauses.

use core::sync::atomic::Ordering::Relaxed;

use crate::clock::{self, Deadline};
use crate::mapping::mapping;
use crate::shared_file::Call;
use crate::sys::{self, MILLISECOND, SECOND, Timespec, Word};
use crate::{machine, stall, threads};

/// A timeout up to this is a guess at how long work takes. One above it is a safety net.
const SHORT: u64 = 750 * MILLISECOND;
/// libtest's main thread waits a minute at a time, only to say that a test is slow.
const HARNESS_WAIT: u64 = 50 * SECOND;

pub fn wait<T>(timeout: Option<u64>, work: impl FnOnce() -> T) -> T {
    timed(Call::Wait, timeout, work)
}

fn timed<T>(call: Call, timeout: Option<u64>, work: impl FnOnce() -> T) -> T {
    stall::around(call, || {
        let timeout = timeout.filter(|nanos| !is_endless(call, *nanos));
        let began = begin(timeout);
        let result = work();
        end(timeout, began);
        result
    })
}

fn is_endless(call: Call, timeout: u64) -> bool {
    threads::current().is_some_and(|thread| {
        let in_harness = thread.id() == 0 && call == Call::Wait;
        timeout >= if in_harness { HARNESS_WAIT } else { thread.shared_file.instructions.limit }
    })
}

fn begin(timeout: Option<u64>) -> u64 {
    match (threads::current(), timeout) {
        (Some(thread), None) => thread.record.at_rest.store(1, Relaxed),
        (Some(thread), Some(nanos @ 0..=SHORT)) => {
            thread.record.longest_timeout.fetch_max(nanos, Relaxed);
        }
        _ => {}
    }
    timeout.map_or(0, |_| sys::monotonic())
}

fn end(timeout: Option<u64>, began: u64) {
    let ran_out = timeout.filter(|nanos| sys::monotonic() - began + MILLISECOND / 10 >= *nanos);
    if let (Some(shared_file), Some(nanos)) = (mapping(), ran_out) {
        shared_file.status.slept.fetch_add(nanos, Relaxed);
    }
    let Some(record) = threads::current().map(|thread| thread.record) else { return };
    record.at_rest.store(0, Relaxed);
    if let Some(nanos) = ran_out {
        record.longest_sleep.fetch_max(nanos, Relaxed);
    } else if let Some(nanos) = timeout.filter(|nanos| *nanos > SHORT) {
        let shortest = record.shortest_deadline.load(Relaxed);
        record
            .shortest_deadline
            .store(if shortest == 0 { nanos } else { shortest.min(nanos) }, Relaxed);
    }
}

unsafe fn length(time: *const Timespec) -> Option<u64> {
    time.as_ref().map(|time| time.total())
}

fn millis(timeout: i32) -> Option<u64> {
    u64::try_from(timeout).ok().map(|millis| millis * MILLISECOND)
}

/// Waits until `time`, which the test took from a clock that we may have shifted.
unsafe fn until<T>(
    call: Call,
    time: *const Timespec,
    work: impl FnOnce(*const Timespec) -> T,
) -> T {
    match time.as_ref().map(|time| Deadline::of(*time)) {
        Some(deadline) => timed(call, Some(deadline.left()), || work(&deadline.real)),
        None => timed(call, None, || work(time)),
    }
}

/// Rust's locks, channels and parking all end here.
unsafe fn futex(
    operation: Word,
    time: *const Timespec,
    work: impl FnOnce(*const Timespec) -> Word,
) -> Word {
    const WAIT: Word = 0;
    const WAIT_BITSET: Word = 9;
    match operation & 0x7f {
        WAIT => wait(length(time), || work(time)),
        WAIT_BITSET => until(Call::Wait, time, work),
        _ => stall::around(Call::Wake, || work(time)),
    }
}

hooks! {
    fn syscall(number: Word, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> Word {
        match number {
            sys::SYS_FUTEX => futex(b, d as _, |time| real(number, a, b, c, time as Word, e, f)),
            sys::SYS_GETRANDOM if machine::fill(a as _, b, c as u32) => b,
            sys::SYS_STATX => {
                clock::shift_statx(real(number, a, b, c, d, e, f) as i32, e as _) as Word
            }
            sys::SYS_UTIMENSAT => {
                clock::unshifted(c as _, |times| real(number, a, b, times as Word, d, e, f) as i32)
                    as Word
            }
            _ => real(number, a, b, c, d, e, f),
        }
    }

    fn nanosleep(time: *const Timespec, left: Word) -> i32 {
        timed(Call::Sleep, length(time), || real(time, left))
    }

    fn usleep(micros: u32) -> i32 {
        timed(Call::Sleep, Some(u64::from(micros) * 1_000), || real(micros))
    }

    fn clock_nanosleep(clock: i32, flags: i32, time: *const Timespec, left: Word) -> i32 {
        if flags & sys::TIMER_ABSTIME == 0 {
            timed(Call::Sleep, length(time), || real(clock, flags, time, left))
        } else {
            until(Call::Sleep, time, |time| real(clock, flags, time, left))
        }
    }

    fn epoll_wait(poller: i32, events: Word, most: i32, timeout: i32) -> i32 {
        wait(millis(timeout), || real(poller, events, most, timeout))
    }

    fn poll(files: Word, count: Word, timeout: i32) -> i32 {
        wait(millis(timeout), || real(files, count, timeout))
    }

    fn pthread_cond_timedwait(condition: Word, mutex: Word, time: *const Timespec) -> i32 {
        until(Call::Wait, time, |time| real(condition, mutex, time))
    }

    fn pthread_cond_clockwait(condition: Word, mutex: Word, clock: i32, time: *const Timespec) -> i32 {
        until(Call::Wait, time, |time| real(condition, mutex, clock, time))
    }

    fn pthread_mutex_timedlock(mutex: Word, time: *const Timespec) -> i32 {
        until(Call::Wait, time, |time| real(mutex, time))
    }

    fn sem_timedwait(semaphore: Word, time: *const Timespec) -> i32 {
        until(Call::Wait, time, |time| real(semaphore, time))
    }

    fn sem_clockwait(semaphore: Word, clock: i32, time: *const Timespec) -> i32 {
        until(Call::Wait, time, |time| real(semaphore, clock, time))
    }

    fn timerfd_settime(timer: i32, flags: i32, times: *const [Timespec; 2], old: Word) -> i32 {
        match times.as_ref().filter(|_| flags & sys::TIMER_ABSTIME != 0) {
            Some([interval, first]) => real(timer, flags, &[*interval, Deadline::of(*first).real], old),
            None => real(timer, flags, times, old),
        }
    }
}
