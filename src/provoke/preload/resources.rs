//! Files and sockets: the paths and ports that a test uses, and so may share with another.

use core::sync::atomic::Ordering::Relaxed;

use crate::mapping::mapping;
use crate::shared_file::{Access, Call, EVERY};
use crate::sys::{self, AT_FDCWD, Word};
use crate::{machine, stall, threads};

/// No test changes what is in these.
const SYSTEM: [&[u8]; 6] = [b"/proc/", b"/sys/", b"/dev/", b"/usr/", b"/lib", b"/etc/"];

fn record(access: Access, call: Call, port: u16, path: &[u8]) {
    let Some(shared_file) =
        mapping().filter(|shared_file| shared_file.status.loaded.load(Relaxed) != 0)
    else {
        return;
    };
    let thread = threads::current();
    // Reads are many, and those of the harness and of other programs would crowd out the rest.
    if access == Access::Read && thread.map_or(true, |thread| thread.id() == 0) {
        return;
    }
    let place = shared_file.status.touches.fetch_add(1, Relaxed) as usize;
    let Some(touch) = shared_file.touches.get(place) else { return };
    touch.thread.store(thread.map_or(EVERY, |thread| thread.id()), Relaxed);
    touch.nth.store(thread.map_or(0, |thread| thread.count(call).saturating_sub(1)), Relaxed);
    touch.port.store(port.into(), Relaxed);
    sys::store(&touch.path, path);
    touch.access.store(access as u64, Relaxed);
}

/// A run that is no longer wanted ends before its first change, and otherwise runs to its end: a
/// lock file that it left behind would fail the next run.
fn before_change() {
    let Some(shared_file) = mapping() else { return };
    if shared_file.status.dirty.swap(1, Relaxed) == 0 && shared_file.status.stop.load(Relaxed) != 0
    {
        // SAFETY: `_exit` has no preconditions.
        unsafe { sys::_exit(1) }
    }
}

unsafe fn file(access: Access, folder: i32, path: *const u8, work: impl FnOnce() -> i32) -> i32 {
    stall::around(Call::File, || {
        note_path(access, folder, sys::bytes(path));
        work()
    })
}

fn note_path(access: Access, folder: i32, path: &[u8]) {
    let system =
        SYSTEM.iter().any(|start| path.starts_with(start)) && !path.starts_with(b"/dev/shm/");
    if system && (access == Access::Read || path.starts_with(b"/dev/")) || path.is_empty() {
        return;
    }
    if access != Access::Read {
        before_change();
    }
    if folder == AT_FDCWD || path.starts_with(b"/") {
        record(access, Call::File, 0, path);
    }
}

/// The C library opens a stream without calling any hook. Only those that change a file are noted.
unsafe fn note_stream(path: *const u8, mode: *const u8) {
    match sys::bytes(mode) {
        [b'a', ..] => note_path(Access::Append, AT_FDCWD, sys::bytes(path)),
        mode if mode.contains(&b'w') || mode.contains(&b'+') => note_change(AT_FDCWD, path),
        _ => {}
    }
}

unsafe fn note_change(folder: i32, path: *const u8) {
    note_path(Access::Write, folder, sys::bytes(path));
}

pub unsafe fn look(folder: i32, path: *const u8, work: impl FnOnce() -> i32) -> i32 {
    file(Access::Read, folder, path, work)
}

unsafe fn change(path: *const u8, work: impl FnOnce() -> i32) -> i32 {
    file(Access::Write, AT_FDCWD, path, work)
}

unsafe fn opening(folder: i32, path: *const u8, flags: i32, work: impl FnOnce() -> i32) -> i32 {
    // The runtime of an instrumented build opens a file that is ours.
    let ours = || sys::bytes(sys::getenv("CARGO_FLAKY_LINES\0".as_ptr()));
    if flags == sys::O_RDWR && sys::bytes(path) == ours() {
        return work();
    }
    // A container's quota would cap the number of cores that we claim.
    if machine::claimed_cores().is_some() && sys::bytes(path) == b"/proc/self/cgroup" {
        return sys::fail(sys::ENOENT);
    }
    let access = match flags {
        _ if flags & sys::O_CHANGES == 0 => Access::Read,
        _ if flags & sys::O_APPEND != 0 => Access::Append,
        _ => Access::Write,
    };
    let nameless = folder != AT_FDCWD && !sys::bytes(path).starts_with(b"/");
    if let Some(shared_file) = mapping().filter(|_| nameless && access != Access::Read) {
        shared_file.status.blind_spots.fetch_add(1, Relaxed);
    }
    file(access, folder, path, work)
}

unsafe fn socket(access: Access, address: *const u8, size: u32, work: impl FnOnce() -> i32) -> i32 {
    const UNIX: u8 = 1;
    const INET: u8 = 2;
    const INET6: u8 = 10;
    stall::around(Call::Net, || {
        let bytes = if address.is_null() {
            &[]
        } else {
            core::slice::from_raw_parts(address, size as usize)
        };
        match bytes {
            // Port 0 asks for any free one.
            [INET | INET6, 0, 0, 0, ..] => {}
            [INET | INET6, 0, high, low, ..] => {
                record(access, Call::Net, u16::from_be_bytes([*high, *low]), &[])
            }
            [UNIX, 0, 0, name @ ..] => record(access, Call::Net, 0, name),
            [UNIX, 0, path @ ..] if !path.is_empty() && !path.starts_with(b"/var/run/nscd/") => {
                if access == Access::Bind {
                    before_change();
                }
                record(access, Call::Net, 0, path);
            }
            _ => {}
        }
        work()
    })
}

hooks! {
    fn open(path: *const u8, flags: i32, mode: u32) -> i32 {
        opening(AT_FDCWD, path, flags, || real(path, flags, mode))
    }

    fn open64(path: *const u8, flags: i32, mode: u32) -> i32 {
        opening(AT_FDCWD, path, flags, || real(path, flags, mode))
    }

    fn openat(folder: i32, path: *const u8, flags: i32, mode: u32) -> i32 {
        opening(folder, path, flags, || real(folder, path, flags, mode))
    }

    fn openat64(folder: i32, path: *const u8, flags: i32, mode: u32) -> i32 {
        opening(folder, path, flags, || real(folder, path, flags, mode))
    }

    fn unlinkat(folder: i32, path: *const u8, flags: i32) -> i32 {
        file(Access::Write, folder, path, || real(folder, path, flags))
    }

    fn linkat(from_folder: i32, from: Word, folder: i32, to: *const u8, flags: i32) -> i32 {
        file(Access::Write, folder, to, || real(from_folder, from, folder, to, flags))
    }

    // Many tests make sure that one folder exists, and then keep to their own files in it.
    fn mkdir(path: *const u8, mode: u32) -> i32 {
        stall::around(Call::File, || {
            before_change();
            let result = real(path, mode);
            let existed = result != 0 && sys::errno() == sys::EEXIST;
            note_path(if existed { Access::Read } else { Access::Write }, AT_FDCWD, sys::bytes(path));
            result
        })
    }

    fn rmdir(path: *const u8) -> i32 { change(path, || real(path)) }
    fn unlink(path: *const u8) -> i32 { change(path, || real(path)) }
    fn symlink(from: Word, to: *const u8) -> i32 { change(to, || real(from, to)) }

    fn rename(from: *const u8, to: *const u8) -> i32 {
        change(to, || {
            note_change(AT_FDCWD, from);
            real(from, to)
        })
    }

    fn renameat(from_folder: i32, from: *const u8, folder: i32, to: *const u8) -> i32 {
        note_change(from_folder, from);
        note_change(folder, to);
        real(from_folder, from, folder, to)
    }

    fn renameat2(from_folder: i32, from: *const u8, folder: i32, to: *const u8, flags: u32) -> i32 {
        note_change(from_folder, from);
        note_change(folder, to);
        real(from_folder, from, folder, to, flags)
    }

    fn fopen(path: *const u8, mode: *const u8) -> Word {
        note_stream(path, mode);
        real(path, mode)
    }

    fn fopen64(path: *const u8, mode: *const u8) -> Word {
        note_stream(path, mode);
        real(path, mode)
    }

    fn opendir(path: *const u8) -> Word {
        let mut folder = 0;
        look(AT_FDCWD, path, || {
            folder = real(path);
            0
        });
        folder
    }

    fn bind(file: i32, address: *const u8, size: u32) -> i32 {
        socket(Access::Bind, address, size, || real(file, address, size))
    }

    fn connect(file: i32, address: *const u8, size: u32) -> i32 {
        socket(Access::Connect, address, size, || real(file, address, size))
    }
}

points! { Call::Net =>
    fn listen(file: i32, backlog: i32) -> i32;
    fn accept4(file: i32, address: Word, size: Word, flags: i32) -> i32;
}

points! { Call::Io =>
    fn read(file: i32, buffer: Word, size: usize) -> isize;
    fn writev(file: i32, buffers: Word, count: i32) -> isize;
    fn recv(file: i32, buffer: Word, size: usize, flags: i32) -> isize;
    fn sendto(file: i32, buffer: Word, size: usize, flags: i32, to: Word, length: u32) -> isize;
    fn recvfrom(file: i32, buffer: Word, size: usize, flags: i32, from: Word, length: Word) -> isize;
}
