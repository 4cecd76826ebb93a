//! The runtime of the instrumented build. LLVM's `tsan` pass makes each function report the address
//! that it was called from, and we stand in for the sanitizer: we count those calls, and pause at some.
//!
//! It is not a module of the crate: the binary carries this source and builds it with the user's
//! `rustc`, for their target. It never allocates, locks or panics.
#![no_std]

#[allow(dead_code, reason = "`cargo flaky` uses the rest")]
mod layout;
mod system;

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};

use layout::*;

type Words = [AtomicU64; WORDS];
const SLOTS: usize = 2 * MOST_SITES;

/// What the runtime keeps outside the shared file.
struct State {
    is_started: AtomicBool,
    words: AtomicPtr<Words>,
    /// A hash table. The high half of a slot is an address, and the low half its site's number plus 1.
    slots: [AtomicU64; SLOTS],
    /// For each site, the number of its rule plus 1.
    rule_of: [AtomicU8; MOST_SITES],
    /// For each rule, its calls so far and the thread that made the first.
    calls: [AtomicU64; MOST_RULES],
    first_thread: [AtomicUsize; MOST_RULES],
    threads: [AtomicUsize; 64],
    paused: AtomicU64,
}

// SAFETY: atomics may be all zeroes.
static STATE: State = unsafe { core::mem::zeroed() };

#[no_mangle]
pub extern "C" fn __tsan_func_entry(caller: usize) {
    let address = caller.wrapping_sub(__tsan_func_entry as *const () as usize) as isize;
    if let (Some(words), Ok(address)) = (words(), i32::try_from(address)) {
        enter(words, address);
    }
}

#[no_mangle]
pub extern "C" fn __tsan_func_exit() {}

fn words() -> Option<&'static Words> {
    if !STATE.is_started.load(Relaxed) && !STATE.is_started.swap(true, Relaxed) {
        let mapped = system::map(VARIABLE, core::mem::size_of::<Words>()).cast::<Words>();
        // SAFETY: it is null or a mapping of all the words, which is never unmapped.
        let is_ours = unsafe { mapped.as_ref() }.map(|words| words[CLAIMED].swap(1, Relaxed) == 0);
        STATE.words.store(if is_ours == Some(true) { mapped } else { null_mut() }, Release);
    }
    // SAFETY: as above.
    unsafe { STATE.words.load(Acquire).as_ref() }
}

fn enter(words: &Words, address: i32) -> Option<()> {
    let site = site(words, address)?;
    let calls = words.get(SITES + 3 * site + 1)?;
    // Past the limit, threads in a tight loop no longer contend for the count.
    if calls.load(Relaxed) < MOST_CALLS {
        calls.fetch_add(1, Relaxed);
        words.get(SITES + 3 * site + 2)?.fetch_or(thread_bit(), Relaxed);
    }
    let rule = usize::from(STATE.rule_of.get(site)?.load(Relaxed)).checked_sub(1)?;
    let pause = words.get(RULES + 2 * rule + 1)?.load(Relaxed);
    let is_first_thread = || Some(claim(STATE.first_thread.get(rule)?, system::thread()));
    let is_chosen = match words.get(RULES + 2 * rule)?.load(Relaxed) {
        EVERY => true,
        FIRST_THREAD => is_first_thread()?,
        LATER_THREADS => !is_first_thread()?,
        nth => STATE.calls.get(rule)?.fetch_add(1, Relaxed) == nth,
    };
    if is_chosen && STATE.paused.fetch_add(pause, Relaxed) + pause <= words[ALLOWANCE].load(Relaxed)
    {
        system::sleep(pause);
    }
    Some(())
}

/// The number of the site at `address`, unless the table is full.
fn site(words: &Words, address: i32) -> Option<usize> {
    let key = u64::from(address as u32);
    let mut at = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
    loop {
        let slot = &STATE.slots[at % SLOTS];
        let mut found = slot.load(Acquire);
        if found == 0 {
            // Should another thread win the slot, the site that we made just stays without calls.
            let new = key << 32 | (new_site(words, address)? as u64 + 1);
            found = slot.compare_exchange(0, new, AcqRel, Acquire).err().unwrap_or(new);
        }
        if found >> 32 == key {
            return (found as u32 as usize).checked_sub(1);
        }
        at += 1;
    }
}

fn new_site(words: &Words, address: i32) -> Option<usize> {
    let site = words[SITE_COUNT].fetch_add(1, Relaxed) as usize;
    let rule_of = STATE.rule_of.get(site)?;
    // A return address belongs to the instruction after the call.
    let call = i64::from(address) - 1;
    words.get(SITES + 3 * site)?.store(call as u64, Relaxed);
    for range in 0..words[RANGE_COUNT].load(Relaxed) as usize {
        let word = |field: usize| Some(words.get(RANGES + 3 * range + field)?.load(Relaxed) as i64);
        if word(0)? <= call && call < word(1)? {
            rule_of.store(word(2)? as u8 + 1, Relaxed);
        }
    }
    Some(site)
}

/// Threads get their bits in the order of their first calls. The last bit stands for all later ones.
fn thread_bit() -> u64 {
    let thread = system::thread();
    1 << STATE.threads.iter().position(|known| claim(known, thread)).unwrap_or(63)
}

/// Gives `cell` to `thread` if it is free, and tells whether that thread has it.
fn claim(cell: &AtomicUsize, thread: usize) -> bool {
    match cell.load(Relaxed) {
        0 => cell.compare_exchange(0, thread, Relaxed, Relaxed).is_ok(),
        owner => owner == thread,
    }
}
