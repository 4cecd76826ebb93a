//! The programs that a test starts. Each is a blind spot until it has loaded this library, which
//! one that is linked statically or given an empty environment never does.

use core::sync::atomic::Ordering::Relaxed;

use crate::files;
use crate::mapping::mapping;
use crate::sys::Word;

/// `start` returns 0, or does not return, if the program started.
fn starting(start: impl FnOnce() -> i32) -> i32 {
    let Some(shared_file) =
        mapping().filter(|shared_file| shared_file.status.loaded.load(Relaxed) != 0)
    else {
        return start();
    };
    shared_file.status.blind_spots.fetch_add(1, Relaxed);
    let result = start();
    if result != 0 {
        shared_file.status.blind_spots.fetch_sub(1, Relaxed);
    }
    result
}

hooks! {
    fn posix_spawn(id: Word, path: Word, files: Word, test_settings: Word, args: Word, env: Word) -> i32 {
        files::start_slowly();
        starting(|| real(id, path, files, test_settings, args, env))
    }

    fn posix_spawnp(id: Word, name: Word, files: Word, test_settings: Word, args: Word, env: Word) -> i32 {
        files::start_slowly();
        starting(|| real(id, name, files, test_settings, args, env))
    }

    fn execve(path: Word, args: Word, env: Word) -> i32 { starting(|| real(path, args, env)) }
    fn execv(path: Word, args: Word) -> i32 { starting(|| real(path, args)) }
    fn execvp(name: Word, args: Word) -> i32 { starting(|| real(name, args)) }
}
