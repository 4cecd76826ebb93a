//! Giving each thread of the test an id and a record.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::mapping::{SharedFile, mapping};
use crate::shared_file::{self, Call, FRAMES, THREADS};
use crate::sys;

/// What a thread keeps outside the shared file.
pub struct Private {
    pub start: AtomicUsize,
    pub argument: AtomicUsize,
    /// It is inside our own code, whose calls are not the test's.
    pub busy: AtomicBool,
    /// It has changed the state of the process since its last call.
    pub has_changed: AtomicBool,
    pub random_bytes: AtomicU64,
    pub spawn_stack: [AtomicU64; FRAMES],
}

// SAFETY: atomics may be all zeroes.
static PRIVATE: [Private; THREADS] = unsafe { core::mem::zeroed() };

const NO_KEY: u32 = u32::MAX;
/// Under this key a thread keeps its place in the tables, plus 1.
pub static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

#[derive(Clone, Copy)]
pub struct Current {
    pub shared_file: &'static SharedFile,
    pub record: &'static shared_file::Thread<AtomicU64>,
    pub private: &'static Private,
}

impl Current {
    pub fn at(place: usize) -> Option<Self> {
        let shared_file = mapping()?;
        Some(Self {
            shared_file,
            record: shared_file.threads.get(place)?,
            private: PRIVATE.get(place)?,
        })
    }

    pub fn id(self) -> u64 {
        self.record.id.load(Relaxed)
    }

    /// How many calls of this kind it has begun.
    pub fn count(self, call: Call) -> u64 {
        self.record.calls[call as usize].load(Relaxed)
    }
}

/// The calling thread, if it belongs to the test's own process.
pub fn current() -> Option<Current> {
    let key = KEY.load(Relaxed);
    if key == NO_KEY {
        return None;
    }
    // SAFETY: the key was created.
    let place = unsafe { sys::pthread_getspecific(key) }.checked_sub(1)?;
    Current::at(place).filter(|thread| !thread.private.busy.load(Relaxed))
}

pub fn adopt_main(shared_file: &SharedFile) {
    // A forked copy would write into its parent's records, and draw its parent's random numbers.
    extern "C" fn forked() {
        KEY.store(NO_KEY, Relaxed);
        mapping().map(|shared_file| shared_file.status.other_processes.fetch_add(1, Relaxed));
    }
    let mut key = NO_KEY;
    shared_file.status.threads.store(1, Relaxed);
    shared_file.threads[0].id.store(shared_file.instructions.main, Relaxed);
    // SAFETY: these calls only register values.
    unsafe {
        sys::pthread_key_create(&mut key, 0);
        sys::pthread_setspecific(key, 1);
        sys::pthread_atfork(0, 0, forked);
    }
    KEY.store(key, Relaxed);
}
