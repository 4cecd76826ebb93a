//! Giving each thread of the test an id and a record.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::sheet::{self, Call, FRAMES, THREADS};
use crate::sys::{self, Word};
use crate::{Sheet, shared, stall, waits};

/// What a thread keeps outside the sheet.
pub struct Private {
    start: AtomicUsize,
    argument: AtomicUsize,
    /// It is inside our own code, whose calls are not the test's.
    pub busy: AtomicBool,
    pub random_bytes: AtomicU64,
    pub spawn_stack: [AtomicU64; FRAMES],
}

// SAFETY: atomics may be all zeroes.
static PRIVATE: [Private; THREADS] = unsafe { core::mem::zeroed() };

const NO_KEY: u32 = u32::MAX;
/// Under this key a thread keeps its place in the tables, plus 1.
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

#[derive(Clone, Copy)]
pub struct Current {
    pub sheet: &'static Sheet,
    pub record: &'static sheet::Thread<AtomicU64>,
    pub private: &'static Private,
}

impl Current {
    fn at(place: usize) -> Option<Self> {
        let sheet = shared()?;
        Some(Self { sheet, record: sheet.threads.get(place)?, private: PRIVATE.get(place)? })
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

pub fn adopt_main(sheet: &Sheet) {
    // A forked copy would write into its parent's records, and draw its parent's random numbers.
    extern "C" fn forked() {
        KEY.store(NO_KEY, Relaxed);
        shared().map(|sheet| sheet.status.other_processes.fetch_add(1, Relaxed));
    }
    let mut key = NO_KEY;
    sheet.status.threads.store(1, Relaxed);
    // SAFETY: these calls only register values.
    unsafe {
        sys::pthread_key_create(&mut key, 0);
        sys::pthread_setspecific(key, 1);
        sys::pthread_atfork(0, 0, forked);
    }
    KEY.store(key, Relaxed);
}

extern "C" fn enter(place: Word) -> Word {
    let Some(thread) = Current::at(place) else { return 0 };
    // SAFETY: the key was created, and `pthread_create` stored the thread's start routine.
    let start = unsafe {
        sys::pthread_setspecific(KEY.load(Relaxed), place + 1);
        core::mem::transmute::<Word, extern "C" fn(Word) -> Word>(
            thread.private.start.load(Relaxed),
        )
    };
    stall::around(Call::Start, || ());
    let result = start(thread.private.argument.load(Relaxed));
    thread.record.at_rest.store(1, Relaxed);
    result
}

/// Makes the records of a new thread, and returns their place unless the tables are full.
fn register(parent: Current, start: Word, argument: Word) -> Option<usize> {
    let status = &parent.sheet.status;
    let place = status.threads.fetch_add(1, Relaxed) as usize;
    let child = Current::at(place)?;
    child.record.id.store(sheet::child_id(parent.id(), parent.count(Call::Spawn)), Relaxed);
    child.private.start.store(start, Relaxed);
    child.private.argument.store(argument, Relaxed);
    if parent.sheet.plan.locate != 0 {
        stall::keep_stack(parent, &child.private.spawn_stack);
    }
    Some(place)
}

/// The harness is about to start a test. If all earlier ones have ended, their files are done.
fn between_tests(sheet: &Sheet) {
    let threads = sheet.threads.iter().take(sheet.status.threads.load(Relaxed) as usize);
    let mut tests = threads.skip(1).filter(|thread| !sheet::is_worker(thread.id.load(Relaxed)));
    if tests.all(|test| test.at_rest.load(Relaxed) != 0) {
        sheet.status.dirty.store(0, Relaxed);
    }
}

hooks! {
    fn pthread_create(id: Word, attributes: Word, start: Word, argument: Word) -> i32 {
        let Some(parent) = current() else { return real(id, attributes, start, argument) };
        if parent.id() == 0 {
            between_tests(parent.sheet);
        }
        stall::around(Call::Spawn, || match register(parent, start, argument) {
            Some(place) => real(id, attributes, enter as *const () as Word, place),
            None => real(id, attributes, start, argument),
        })
    }

    fn pthread_join(id: Word, result: Word) -> i32 {
        waits::wait(None, || real(id, result))
    }

    fn pthread_setname_np(id: Word, name: *const u8) -> i32 {
        if let Some(thread) = current().filter(|_| id == sys::pthread_self()) {
            sys::store(&thread.record.name, sys::bytes(name));
        }
        real(id, name)
    }
}
