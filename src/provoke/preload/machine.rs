//! What the machine tells the test: its random numbers and how many cores it has.

use core::sync::atomic::Ordering::Relaxed;

use crate::mapping::{SharedFile, mapping};
use crate::shared_file::mix;
use crate::sys::{self, Word};
use crate::threads;

/// Fills the buffer from the seed in the instructions, if there is one. Each thread has a stream of its own, so
/// the numbers do not depend on the schedule. Other processes get true random numbers: with ours
/// they would all draw the same.
pub unsafe fn fill(buffer: *mut u8, size: usize, flags: u32) -> bool {
    let Some(thread) = threads::current().filter(|_| size > 0 && !buffer.is_null()) else {
        return false;
    };
    // The harness itself makes a `HashMap`, once.
    let drawn = thread.private.random_bytes.fetch_add(size as u64, Relaxed);
    if thread.id() != 0 || drawn > 0 {
        thread.shared_file.status.random_reads.fetch_add(1, Relaxed);
        // Only for the keys of a map is the standard library content with weak numbers.
        thread.shared_file.status.map_keys.fetch_add(u64::from(size == 16 && flags != 0), Relaxed);
    }
    let seed = thread.shared_file.instructions.random;
    if seed != 0 {
        let stream = mix(seed, thread.id());
        for at in 0..size {
            buffer.add(at).write(mix(stream, drawn + at as u64) as u8);
        }
    }
    seed != 0
}

/// With one core the process is really held to one; a larger number is only claimed.
pub fn confine(shared_file: &SharedFile) {
    if shared_file.instructions.cores == 1 {
        let mut set = [0_u8; 128];
        // SAFETY: the set is as long as we say.
        unsafe {
            let core = sys::sched_getcpu() as usize;
            if let Some(byte) = set.get_mut(core / 8) {
                *byte = 1 << (core % 8);
                sched_setaffinity::real(0, set.len(), set.as_ptr() as Word);
            }
        }
    }
}

pub fn claimed_cores() -> Option<usize> {
    mapping().map(|shared_file| shared_file.instructions.cores as usize).filter(|cores| *cores != 0)
}

fn note_query() {
    if let Some(thread) = threads::current().filter(|thread| thread.id() != 0) {
        thread.shared_file.status.core_queries.fetch_add(1, Relaxed);
    }
}

hooks! {
    fn getrandom(buffer: *mut u8, size: usize, flags: u32) -> isize {
        if fill(buffer, size, flags) { size as isize } else { real(buffer, size, flags) }
    }

    fn getentropy(buffer: *mut u8, size: usize) -> i32 {
        if fill(buffer, size, 0) { 0 } else { real(buffer, size) }
    }

    fn sched_getaffinity(process: i32, size: usize, set: *mut u8) -> i32 {
        note_query();
        let result = real(process, size, set);
        if let Some(cores) = claimed_cores().filter(|cores| result == 0 && *cores > 1) {
            for at in 0..size {
                set.add(at).write(((1_u32 << cores.saturating_sub(at * 8).min(8)) - 1) as u8);
            }
        }
        result
    }

    fn sched_setaffinity(process: i32, size: usize, set: Word) -> i32 {
        mapping().map(|shared_file| shared_file.status.pins_threads.fetch_add(1, Relaxed));
        real(process, size, set)
    }

    fn sysconf(name: i32) -> i64 {
        const PROCESSORS_CONFIGURED: i32 = 83;
        const PROCESSORS_ONLINE: i32 = 84;
        if name != PROCESSORS_CONFIGURED && name != PROCESSORS_ONLINE {
            return real(name);
        }
        note_query();
        match claimed_cores() {
            Some(cores) if name == PROCESSORS_ONLINE => cores as i64,
            // Tables indexed by the current core must still hold the true ones.
            cores => real(name).max(cores.unwrap_or(0) as i64),
        }
    }
}
