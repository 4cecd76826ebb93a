//! The parts of glibc on 64-bit Linux that we use, and the macro that defines a hook.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// An argument that is only handed on: a pointer or a `long`.
pub type Word = usize;

pub const SECOND: u64 = 1_000_000_000;
pub const MILLISECOND: u64 = 1_000_000;

pub const AT_EXECFN: u64 = 31;
pub const AT_FDCWD: i32 = -100;
pub const CLOCK_REALTIME: i32 = 0;
pub const CLOCK_MONOTONIC: i32 = 1;
pub const CLOCK_PROCESS_CPUTIME: i32 = 2;
pub const CLOCK_REALTIME_COARSE: i32 = 5;
pub const ENOENT: i32 = 2;
pub const EEXIST: i32 = 17;
pub const ENOSYS: i32 = 38;
pub const MAP_SHARED: i32 = 1;
pub const O_RDWR: i32 = 2;
pub const O_APPEND: i32 = 0o2000;
/// `O_WRONLY`, `O_RDWR`, `O_CREAT` and `O_TRUNC`.
pub const O_CHANGES: i32 = 0o1103;
pub const PROT_READ_WRITE: i32 = 3;
pub const TIMER_ABSTIME: i32 = 1;

const X86: bool = cfg!(target_arch = "x86_64");
pub const SYS_FUTEX: Word = if X86 { 202 } else { 98 };
pub const SYS_GETRANDOM: Word = if X86 { 318 } else { 278 };
pub const SYS_CLONE: Word = if X86 { 56 } else { 220 };
pub const SYS_UTIMENSAT: Word = if X86 { 280 } else { 88 };
pub const SYS_STATX: Word = if X86 { 332 } else { 291 };

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Timespec {
    pub seconds: i64,
    pub nanos: i64,
}

impl Timespec {
    pub fn of(nanos: u64) -> Self {
        Self::default().plus(nanos as i64)
    }

    pub fn total(self) -> u64 {
        (self.seconds.max(0) as u64).saturating_mul(SECOND).saturating_add(self.nanos as u64)
    }

    pub fn plus(self, nanos: i64) -> Self {
        let sum = self.nanos.saturating_add(nanos);
        Self {
            seconds: self.seconds.saturating_add(sum.div_euclid(SECOND as i64)),
            nanos: sum.rem_euclid(SECOND as i64),
        }
    }
}

/// The start of `dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub base: u64,
}

#[link(name = "c")]
extern "C" {
    pub fn __errno_location() -> *mut i32;
    pub fn _exit(code: i32) -> !;
    pub fn abort() -> !;
    pub fn backtrace(frames: *mut u64, most: i32) -> i32;
    pub fn dl_iterate_phdr(
        visit: extern "C" fn(&LoadedObject, Word, &mut u64) -> i32,
        data: &mut u64,
    ) -> i32;
    pub fn fcntl(file: i32, command: i32, ...) -> i32;
    pub fn getauxval(kind: u64) -> u64;
    pub fn getenv(name: *const u8) -> *const u8;
    pub fn getsockopt(file: i32, level: i32, name: i32, value: &mut i32, size: &mut u32) -> i32;
    pub fn lseek(file: i32, offset: i64, from: i32) -> i64;
    pub fn munmap(at: Word, size: usize) -> i32;
    pub fn mmap(at: Word, size: usize, access: i32, flags: i32, file: i32, offset: i64) -> Word;
    pub fn pthread_atfork(before: Word, parent: Word, child: extern "C" fn()) -> i32;
    pub fn pthread_getspecific(key: u32) -> Word;
    pub fn pthread_key_create(key: &mut u32, destructor: Word) -> i32;
    pub fn pthread_self() -> Word;
    pub fn pthread_setspecific(key: u32, value: Word) -> i32;
    pub fn sched_getcpu() -> i32;
    pub fn waitpid(child: i32, status: Word, options: i32) -> i32;
    fn strlen(text: *const u8) -> usize;
}

#[link(name = "dl")]
extern "C" {
    fn dlsym(handle: isize, name: *const u8) -> Word;
    fn dlvsym(handle: isize, name: *const u8, version: *const u8) -> Word;
}

#[link(name = "pthread")]
extern "C" {}

/// The address of the function that `name` would be without us, or 0.
pub fn next(cache: &AtomicUsize, name: &str) -> Word {
    const RTLD_NEXT: isize = -1;
    let known = cache.load(Relaxed);
    if known != 0 {
        return known;
    }
    // SAFETY: `hooks!` ends the name with NUL.
    let found = keeping_errno(|| unsafe {
        // Before glibc 2.36, `dlsym` gives the obsolete version of this one.
        if X86 && name == "pthread_cond_timedwait\0" {
            dlvsym(RTLD_NEXT, name.as_ptr(), "GLIBC_2.3.2\0".as_ptr())
        } else {
            dlsym(RTLD_NEXT, name.as_ptr())
        }
    });
    cache.store(found, Relaxed);
    found
}

/// Defines `ours`, which calls the C library's `theirs` and not our hook for it.
macro_rules! original {
    ($ours:ident = $theirs:ident($($arg:ident: $type:ty),*) -> $result:ty) => {
        pub unsafe fn $ours($($arg: $type),*) -> $result {
            static NEXT: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
            match $crate::sys::next(&NEXT, concat!(stringify!($theirs), "\0")) {
                0 => $crate::sys::fail($crate::sys::ENOSYS) as $result,
                next => core::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(next)($($arg),*),
            }
        }
    };
}

original!(open = open64(path: *const u8, flags: i32, mode: u32) -> i32);
original!(syscall = syscall(number: Word, a: Word, b: Word, c: Word, d: Word, e: Word) -> Word);
original!(close = close(file: i32) -> i32);
original!(clock_gettime = clock_gettime(clock: i32, time: *mut Timespec) -> i32);
original!(nanosleep = nanosleep(time: *const Timespec, left: Word) -> i32);

/// A true clock, in nanoseconds.
pub fn now(clock: i32) -> u64 {
    let mut time = Timespec::default();
    // SAFETY: the pointer is to a time.
    unsafe { clock_gettime(clock, &mut time) };
    time.total()
}

pub fn monotonic() -> u64 {
    now(CLOCK_MONOTONIC)
}

pub fn sleep(nanos: u64) {
    // SAFETY: the time is valid, and the remainder is optional.
    unsafe { nanosleep(&Timespec::of(nanos), 0) };
}

/// Exports each function under its C name, and defines `NAME::real`, which calls the original.
/// The body sees that as `real`. On the two architectures that we support, a variadic function
/// takes its integer arguments as a fixed one does.
macro_rules! hooks {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        pub mod $name {
            #[allow(unused_imports)]
            use super::*;

            original!(real = $name($($arg: $type),*) -> $result);

            #[no_mangle]
            unsafe extern "C" fn $name($($arg: $type),*) -> $result $body
        }
    )*};
}

/// Hooks that only mark a place to pause, before and after the call.
macro_rules! points {
    ($call:expr => $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        hooks! {$(
            fn $name($($arg: $type),*) -> $result { $crate::stall::around($call, || real($($arg),*)) }
        )*}
    };
}

/// Sets `errno` and returns -1.
pub fn fail(errno: i32) -> i32 {
    // SAFETY: every thread has an `errno`.
    unsafe { *__errno_location() = errno };
    -1
}

pub fn errno() -> i32 {
    // SAFETY: every thread has an `errno`.
    unsafe { *__errno_location() }
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = errno();
    let result = work();
    fail(errno);
    result
}

/// # Safety
/// `text` is null, or ends in NUL and outlives the result.
pub unsafe fn bytes<'a>(text: *const u8) -> &'a [u8] {
    if text.is_null() { &[] } else { core::slice::from_raw_parts(text, strlen(text)) }
}

/// Stores as much of `bytes` as fits into `words`, which are still 0.
pub fn store(words: &[core::sync::atomic::AtomicU64], bytes: &[u8]) {
    for (word, chunk) in words.iter().zip(bytes.chunks(8)) {
        word.store(chunk.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)), Relaxed);
    }
}
