//! All that the runtime needs of the system.

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

#[cfg(unix)]
mod unix {
    use core::ptr::null_mut;

    extern "C" {
        fn getenv(name: *const u8) -> *const u8;
        fn open(path: *const u8, flags: i32, ...) -> i32;
        fn close(file: i32) -> i32;
        fn mmap(at: usize, size: usize, access: i32, flags: i32, file: i32, offset: i64)
        -> *mut u8;
        fn pthread_self() -> usize;
        fn select(
            count: i32,
            read: usize,
            write: usize,
            error: usize,
            time: &mut [isize; 2],
        ) -> i32;
    }

    /// Maps the file that `variable` names, or gives null. `variable` ends in NUL.
    pub fn map(variable: &str, size: usize) -> *mut u8 {
        const O_RDWR: i32 = 2;
        const PROT_READ_WRITE: i32 = 3;
        const MAP_SHARED: i32 = 1;
        // SAFETY: the strings end in NUL, and the mapping overlays nothing.
        unsafe {
            let path = getenv(variable.as_ptr());
            if path.is_null() {
                return null_mut();
            }
            let file = open(path, O_RDWR);
            let address = mmap(0, size, PROT_READ_WRITE, MAP_SHARED, file, 0);
            close(file);
            if address as isize == -1 { null_mut() } else { address }
        }
    }

    pub fn thread() -> usize {
        // SAFETY: it has no preconditions.
        unsafe { pthread_self() }
    }

    /// The preloaded library would take `nanosleep` for a sleep of the test's own.
    pub fn sleep(micros: u64) {
        let mut time = [(micros / 1_000_000) as isize, (micros % 1_000_000) as isize];
        // SAFETY: there are no sets, and the time is a `timeval`.
        unsafe { select(0, 0, 0, 0, &mut time) };
    }
}

#[cfg(windows)]
mod windows {
    use core::ptr::null_mut;

    extern "system" {
        fn GetEnvironmentVariableW(name: *const u16, value: *mut u16, size: u32) -> u32;
        fn CreateFileW(
            path: *const u16,
            access: u32,
            sharing: u32,
            security: usize,
            creation: u32,
            flags: u32,
            template: usize,
        ) -> usize;
        fn CreateFileMappingW(
            file: usize,
            security: usize,
            protection: u32,
            high: u32,
            low: u32,
            name: usize,
        ) -> usize;
        fn MapViewOfFile(mapping: usize, access: u32, high: u32, low: u32, size: usize) -> *mut u8;
        fn GetCurrentThreadId() -> u32;
        fn Sleep(millis: u32);
    }

    /// Maps the file that `variable` names, or gives null. `variable` ends in NUL.
    pub fn map(variable: &str, size: usize) -> *mut u8 {
        const READ_WRITE: u32 = 0xc000_0000;
        const SHARE_ALL: u32 = 7;
        const OPEN_EXISTING: u32 = 3;
        const PAGE_READ_WRITE: u32 = 4;
        const MAP_WRITE: u32 = 2;
        let (mut name, mut path) = ([0_u16; 32], [0_u16; 1024]);
        name.iter_mut().zip(variable.bytes()).for_each(|(wide, byte)| *wide = byte.into());
        // SAFETY: the strings end in NUL, and each call fails if it is given a failed one's handle.
        unsafe {
            let file = match GetEnvironmentVariableW(name.as_ptr(), path.as_mut_ptr(), 1024) {
                1..=1023 => {
                    CreateFileW(path.as_ptr(), READ_WRITE, SHARE_ALL, 0, OPEN_EXISTING, 0, 0)
                }
                _ => return null_mut(),
            };
            MapViewOfFile(
                CreateFileMappingW(file, 0, PAGE_READ_WRITE, 0, 0, 0),
                MAP_WRITE,
                0,
                0,
                size,
            )
        }
    }

    pub fn thread() -> usize {
        // SAFETY: it has no preconditions.
        unsafe { GetCurrentThreadId() as usize }
    }

    pub fn sleep(micros: u64) {
        // SAFETY: it has no preconditions.
        unsafe { Sleep(((micros + 999) / 1_000) as u32) }
    }
}
