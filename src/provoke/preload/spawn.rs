//! Starting, naming and joining the test's threads.

use core::sync::atomic::Ordering::Relaxed;

use crate::mapping::SharedFile;
use crate::shared_file::{self, Call};
use crate::sys::{self, Word};
use crate::threads::{Current, KEY, current};
use crate::{stall, waits};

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
    let status = &parent.shared_file.status;
    let place = status.threads.fetch_add(1, Relaxed) as usize;
    let child = Current::at(place)?;
    child.record.id.store(shared_file::child_id(parent.id(), parent.count(Call::Spawn)), Relaxed);
    child.private.start.store(start, Relaxed);
    child.private.argument.store(argument, Relaxed);
    if parent.shared_file.instructions.locate != 0 {
        stall::keep_stack(parent, &child.private.spawn_stack);
    }
    Some(place)
}

/// The harness is about to start a test. If all earlier ones have ended, their files are done.
fn between_tests(shared_file: &SharedFile) {
    let threads =
        shared_file.threads.iter().take(shared_file.status.threads.load(Relaxed) as usize);
    let mut tests =
        threads.skip(1).filter(|thread| !shared_file::is_worker(thread.id.load(Relaxed)));
    if tests.all(|test| test.at_rest.load(Relaxed) != 0) {
        shared_file.status.dirty.store(0, Relaxed);
    }
}

hooks! {
    fn pthread_create(id: Word, attributes: Word, start: Word, argument: Word) -> i32 {
        let Some(parent) = current() else { return real(id, attributes, start, argument) };
        if parent.id() == 0 {
            between_tests(parent.shared_file);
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
