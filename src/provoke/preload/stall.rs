//! Counting a thread's calls, and pausing it at the one that the instructions name.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::shared_file::{
    self, ANY_WORKER, CALLS, Call, EACH_WORKER, EVERY, FRAMES, OTHER_TESTS, RULES, Rule,
};
use crate::sys::{self, MILLISECOND, Word};
use crate::threads::{self, Current};

// SAFETY: atomics may be all zeroes.
static WORKER_CALLS: [AtomicU64; CALLS] = unsafe { core::mem::zeroed() };
// SAFETY: as above.
static PAUSED_UNTIL: [AtomicU64; RULES] = unsafe { core::mem::zeroed() };
static ALLOCATED: AtomicU64 = AtomicU64::new(0);
static LOCATED: AtomicBool = AtomicBool::new(false);
static SPENT: AtomicU64 = AtomicU64::new(0);

/// Makes a call of the test's, with a chance to pause on either side.
pub fn around<T>(call: Call, work: impl FnOnce() -> T) -> T {
    let Some(thread) = threads::current() else { return work() };
    if thread.private.has_changed.load(Relaxed) {
        thread.private.has_changed.store(false, Relaxed);
        follow_instructions(thread, Call::Change, count(thread, Call::Change), false);
    }
    let numbers = count(thread, call);
    follow_instructions(thread, call, numbers, false);
    let result = work();
    follow_instructions(thread, call, numbers, true);
    result
}

/// The call's number within its thread, and among all workers.
fn count(thread: Current, call: Call) -> (u64, u64) {
    let own = thread.record.calls[call as usize].fetch_add(1, Relaxed);
    // Threads would contend for the common counter, so it is kept only when a rule needs it.
    let wanted = thread.shared_file.instructions.rules[0].pause != 0
        && shared_file::is_worker(thread.id())
        && thread
            .shared_file
            .instructions
            .rules
            .iter()
            .any(|rule| rule.thread == ANY_WORKER && rule.call == call as u64);
    (own, if wanted { WORKER_CALLS[call as usize].fetch_add(1, Relaxed) } else { 0 })
}

fn follow_instructions(thread: Current, call: Call, (own, common): (u64, u64), after: bool) {
    let instructions = &thread.shared_file.instructions;
    if instructions.rules[0].pause == 0 {
        return;
    }
    let id = thread.id();
    for (rule, until) in instructions.rules.iter().zip(&PAUSED_UNTIL) {
        let (chosen, nth) = match rule.thread {
            EACH_WORKER => (shared_file::is_worker(id), own),
            ANY_WORKER => (shared_file::is_worker(id), common),
            OTHER_TESTS => {
                (!shared_file::is_worker(id) && id != 0 && id != instructions.subject, own)
            }
            named => (named == id, own),
        };
        let here = rule.call == call as u64 && rule.after == u64::from(after);
        if rule.pause != 0 && chosen && here && (rule.nth == nth || rule.nth == EVERY) {
            sys::keeping_errno(|| pause(thread, rule, until));
        }
    }
}

/// A thread joins a pause that its rule has in progress. All then go on at one moment, which also
/// brings out races between threads that otherwise never overlap.
fn pause(thread: Current, rule: &Rule, paused_until: &AtomicU64) {
    let status = &thread.shared_file.status;
    let now = sys::monotonic();
    let mut until = paused_until.load(Relaxed);
    if until <= now {
        if SPENT.load(Relaxed) + rule.pause > thread.shared_file.instructions.allowance {
            return;
        }
        SPENT.fetch_add(rule.pause, Relaxed);
        until = now + rule.pause;
        paused_until.store(until, Relaxed);
    }
    status.pauses.fetch_add(1, Relaxed);
    let leads = core::ptr::eq(rule, &thread.shared_file.instructions.rules[0]);
    if leads && thread.shared_file.instructions.locate != 0 && !LOCATED.swap(true, Relaxed) {
        status.paused_thread.store(thread.id(), Relaxed);
        keep_stack(thread, &status.paused_stack);
        for (kept, frame) in status.spawn_stack.iter().zip(&thread.private.spawn_stack) {
            kept.store(frame.load(Relaxed), Relaxed);
        }
    }
    // Timers wake threads too far apart, so those that go on together spin for the last stretch.
    let spin = if rule.thread == EACH_WORKER { MILLISECOND / 4 } else { 0 };
    while status.release.load(Relaxed) == 0 {
        match until.saturating_sub(sys::monotonic()) {
            0 => break,
            left if left > spin => sys::sleep((left - spin).min(4 * MILLISECOND)),
            _ => core::hint::spin_loop(),
        }
    }
}

/// Stores the calling thread's return addresses, as offsets from the test binary's base.
pub fn keep_stack(thread: Current, into: &[AtomicU64; FRAMES]) {
    extern "C" fn first(object: &sys::LoadedObject, _: Word, base: &mut u64) -> i32 {
        *base = object.base;
        1
    }
    let (mut frames, mut base) = ([0; FRAMES], 0);
    // `backtrace` allocates when first called, which must not count or pause again.
    thread.private.busy.store(true, Relaxed);
    // SAFETY: the buffer has room for `FRAMES` addresses. The first object is the program.
    unsafe {
        sys::backtrace(frames.as_mut_ptr(), FRAMES as i32);
        sys::dl_iterate_phdr(first, &mut base);
    }
    thread.private.busy.store(false, Relaxed);
    for (kept, frame) in into.iter().zip(frames) {
        kept.store(frame.saturating_sub(base), Relaxed);
    }
}

hooks! {
    // An allocation can fault a page in, and is often the only call between two steps of a race.
    // Past a limit we stand aside, so as not to slow a test that makes millions.
    fn malloc(size: usize) -> Word {
        if ALLOCATED.load(Relaxed) >= shared_file::ALLOCATIONS {
            return real(size);
        }
        ALLOCATED.fetch_add(1, Relaxed);
        around(Call::Alloc, || real(size))
    }
}

fn changed(result: i32) -> i32 {
    if let Some(thread) = threads::current() {
        thread.private.has_changed.store(true, Relaxed);
    }
    result
}

hooks! {
    fn setenv(name: Word, value: Word, replace: i32) -> i32 { changed(real(name, value, replace)) }
    fn unsetenv(name: Word) -> i32 { changed(real(name)) }
    fn chdir(path: Word) -> i32 { changed(real(path)) }
}

points! { Call::Yield => fn sched_yield() -> i32; }
