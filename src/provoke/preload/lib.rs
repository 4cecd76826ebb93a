//! The library that is preloaded into a test. It stands between the test and the C library,
//! records what the test does, and applies the levers that the instructions ask for.
//!
//! It is not a module of the crate: the binary carries this source and builds it with the user's
//! `rustc`, so it has no dependencies and avoids recent language features.
//!
//! Every hook has the contract of the C function that it replaces, and hands its caller's pointers
//! on. So has each `unsafe fn` that does a hook's work. No hook allocates or locks, and our own calls
//! go to `real`, so none can re-enter itself. There are two exceptions: `backtrace`, which `stall`
//! guards, and the one `dlsym` for each function, which allocates only when it fails.
#![no_std]
#![allow(clippy::manual_c_str_literals, clippy::unnecessary_map_or)]

#[macro_use]
mod sys;

mod clock;
mod files;
mod folders;
mod machine;
mod mapping;
mod programs;
mod resources;
mod shared_file;
mod spawn;
mod stall;
mod threads;
mod waits;

use core::sync::atomic::Ordering::Relaxed;

use mapping::{map_shared_file, mapping};

extern "C" fn load() {
    let Some(shared_file) = sys::keeping_errno(map_shared_file) else { return };
    // SAFETY: the kernel gives every process the path that it was started by.
    let path = unsafe { sys::bytes(sys::getauxval(sys::AT_EXECFN) as *const u8) };
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    // A test may start its own binary again; only the first is the test.
    let is_named = shared_file.instructions.program == 0
        || shared_file::digest(name) == shared_file.instructions.program;
    // Doctests that are merged into one program have it start itself for each.
    // SAFETY: the names end in NUL.
    let is_set = |name: &str| unsafe { !sys::getenv(name.as_ptr()).is_null() };
    let only_starts =
        is_set("RUSTDOC_DOCTEST_BIN_PATH\0") && !is_set("RUSTDOC_DOCTEST_RUN_NB_TEST\0");
    if is_named && !only_starts && shared_file.status.loaded.swap(1, Relaxed) == 0 {
        threads::adopt_main(shared_file);
        machine::confine(shared_file);
    } else if shared_file.status.loaded.load(Relaxed) != 0 {
        shared_file.status.other_processes.fetch_add(1, Relaxed);
        shared_file.status.blind_spots.fetch_sub(1, Relaxed);
    }
}

extern "C" fn unload() {
    if let Some(shared_file) = mapping() {
        shared_file.status.cpu.fetch_add(sys::now(sys::CLOCK_PROCESS_CPUTIME), Relaxed);
    }
}

#[used]
#[link_section = ".init_array"]
static LOAD: extern "C" fn() = load;

#[used]
#[link_section = ".fini_array"]
static UNLOAD: extern "C" fn() = unload;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { sys::abort() }
}

// `core` names the unwinder's entry point although nothing here unwinds. Ours is hidden, so that
// it cannot replace the one in a test that links the standard library dynamically.
core::arch::global_asm!(
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality:",
    "ret"
);
