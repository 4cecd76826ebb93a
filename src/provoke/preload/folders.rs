//! Listing a folder by name, or the other way round. Any order is one that some file system gives.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::shared_file::Files;
use crate::sys::{self, Word};
use crate::{files, threads};

/// Later entries come in the system's own order.
const ENTRIES: usize = 512;

/// `struct dirent`. The C library keeps only `length` bytes of one.
#[repr(C)]
pub struct Entry {
    position: [u64; 2],
    length: u16,
    kind: u8,
    name: [u8; 256],
}

struct Listing {
    count: usize,
    is_given: [bool; ENTRIES],
    entries: [Entry; ENTRIES],
}

/// Each open folder that is being listed.
// SAFETY: atomics may be all zeroes.
static LISTINGS: [(AtomicUsize, AtomicPtr<Listing>); 64] = unsafe { core::mem::zeroed() };

unsafe fn listing<'a>(folder: Word, read: impl Fn() -> *mut Entry) -> Option<&'a mut Listing> {
    const PRIVATE_MEMORY: i32 = 0x22;
    if let Some((_, known)) = LISTINGS.iter().find(|(open, _)| open.load(Relaxed) == folder) {
        return known.load(Relaxed).as_mut();
    }
    let claim = |open: &AtomicUsize| open.compare_exchange(0, folder, Relaxed, Relaxed).is_ok();
    let (_, kept) = LISTINGS.iter().find(|(open, _)| claim(open))?;
    let size = core::mem::size_of::<Listing>();
    let address = sys::mmap(0, size, sys::PROT_READ_WRITE, PRIVATE_MEMORY, -1, 0);
    let listing = (address != usize::MAX).then(|| &mut *(address as *mut Listing))?;
    kept.store(listing, Relaxed);
    for copy in &mut listing.entries {
        let entry = read();
        if entry.is_null() {
            break;
        }
        let length = usize::from((*entry).length).min(core::mem::size_of::<Entry>());
        core::ptr::copy_nonoverlapping(entry.cast::<u8>(), (copy as *mut Entry).cast(), length);
        listing.count += 1;
    }
    Some(listing)
}

unsafe fn next(folder: Word, read: impl Fn() -> *mut Entry) -> Word {
    threads::current().map(|thread| thread.shared_file.status.folder_reads.fetch_add(1, Relaxed));
    let reversed = files::is_on(Files::Reversed);
    let listing = (reversed || files::is_on(Files::Sorted)).then(|| listing(folder, &read));
    let chosen = listing.flatten().and_then(|Listing { count, is_given, entries }| {
        let left = (0..*count).filter(|at| !is_given[*at]);
        let name = |at: &usize| sys::bytes(entries[*at].name.as_ptr());
        let at = if reversed { left.max_by_key(name) } else { left.min_by_key(name) }?;
        is_given[at] = true;
        Some(&mut entries[at] as *mut Entry)
    });
    chosen.unwrap_or_else(read) as Word
}

unsafe fn forget(folder: Word) {
    for (open, kept) in LISTINGS.iter().filter(|(open, _)| open.load(Relaxed) == folder) {
        let listing = kept.swap(null_mut(), Relaxed);
        if !listing.is_null() {
            sys::munmap(listing as Word, core::mem::size_of::<Listing>());
        }
        open.store(0, Relaxed);
    }
}

hooks! {
    fn readdir(folder: Word) -> Word { next(folder, || real(folder) as _) }
    fn readdir64(folder: Word) -> Word { next(folder, || real(folder) as _) }

    fn rewinddir(folder: Word) -> Word {
        forget(folder);
        real(folder)
    }

    fn closedir(folder: Word) -> i32 {
        forget(folder);
        real(folder)
    }
}
