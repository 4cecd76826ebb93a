//! The sheet, as this process sees it.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use crate::{sheet, sys};

pub type Sheet = sheet::Sheet<AtomicU64>;

static SHEET: AtomicPtr<Sheet> = AtomicPtr::new(null_mut());

/// The sheet, in the test's process and in every process around or below it.
pub fn shared() -> Option<&'static Sheet> {
    // SAFETY: the pointer is null or a mapping of a whole sheet that is never unmapped.
    unsafe { SHEET.load(Relaxed).as_ref() }
}

pub fn map_sheet() -> Option<&'static Sheet> {
    // SAFETY: the strings end in NUL, and `cargo flaky` made the file as long as a sheet.
    unsafe {
        let path = sys::getenv(sheet::VARIABLE.as_ptr());
        if path.is_null() {
            return None;
        }
        let file = sys::open(path, sys::O_RDWR, 0);
        let size = core::mem::size_of::<Sheet>();
        let address = sys::mmap(0, size, sys::PROT_READ_WRITE, sys::MAP_SHARED, file, 0);
        sys::close(file);
        if address == usize::MAX {
            return None;
        }
        SHEET.store(address as *mut Sheet, Relaxed);
    }
    shared()
}

