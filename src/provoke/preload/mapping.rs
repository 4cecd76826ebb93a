//! The shared file, as this process sees it.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use crate::{shared_file, sys};

pub type SharedFile = shared_file::SharedFile<AtomicU64>;

static SHARED_FILE: AtomicPtr<SharedFile> = AtomicPtr::new(null_mut());

/// The shared file, in the test's process and in every process around or below it.
pub fn mapping() -> Option<&'static SharedFile> {
    // SAFETY: the pointer is null or a mapping of a whole shared file that is never unmapped.
    unsafe { SHARED_FILE.load(Relaxed).as_ref() }
}

pub fn map_shared_file() -> Option<&'static SharedFile> {
    // SAFETY: the strings end in NUL, and `cargo flaky` made the file as long as a shared file.
    unsafe {
        let path = sys::getenv(shared_file::VARIABLE.as_ptr());
        if path.is_null() {
            return None;
        }
        let file = sys::open(path, sys::O_RDWR, 0);
        let size = core::mem::size_of::<SharedFile>();
        let address = sys::mmap(0, size, sys::PROT_READ_WRITE, sys::MAP_SHARED, file, 0);
        sys::close(file);
        if address == usize::MAX {
            return None;
        }
        SHARED_FILE.store(address as *mut SharedFile, Relaxed);
    }
    mapping()
}
