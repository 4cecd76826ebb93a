//! The places at which a thread can be paused, the likeliest to matter first.

use crate::provoke::case::{CALLS, Point};
use crate::provoke::executor::Thread;
use crate::provoke::shared_file::{self, ANY_WORKER, Call, EACH_WORKER};

impl Point {
    /// How many calls of its kind its thread made, or the busiest of its threads.
    pub fn calls<'a>(self, threads: impl IntoIterator<Item = &'a Thread>) -> u64 {
        let meant =
            |id| id == self.thread || (self.thread == EACH_WORKER && shared_file::is_worker(id));
        let threads = threads.into_iter().filter(|thread| meant(thread.id));
        threads.map(|thread| thread.calls[self.call as usize]).max().unwrap_or(0)
    }
}

/// How unlikely a pause before and after such a call is to matter, in the test's own thread and
/// in one that it started.
fn remoteness(call: Call, in_worker: bool) -> [u32; 2] {
    const NEVER: u32 = u32::MAX / 2;
    match (call, in_worker) {
        (Call::Start, true) => [0, NEVER],
        (Call::Start, false) => [NEVER, NEVER],
        (Call::Spawn, _) => [6, 1],
        (Call::Sleep, true) => [6, 2],
        (Call::Sleep, false) => [6, 3],
        (Call::Wake, _) => [6, 2],
        (Call::Clock, true) => [6, 5],
        (Call::Clock, false) => [4, 2],
        (Call::Wait, _) => [6, 4],
        (Call::Yield, _) => [NEVER, 1],
        (Call::Net, _) => [3, 4],
        // A worker that writes is reporting something, such as its panic.
        (Call::Io, true) => [0, 5],
        (Call::File | Call::Io, _) => [2, 5],
        (Call::Change, _) => [0, NEVER],
        (Call::Alloc, true) => [5, NEVER],
        (Call::Alloc, false) => [1, NEVER],
    }
}

/// Some of `0..count`: the ends first, and then ever finer between them.
pub fn spread(count: u64) -> Vec<u64> {
    let between = (1..=u8::MAX).map(|n| count * u64::from(n.reverse_bits()) / 256);
    let mut seen = foldhash::HashSet::default();
    let ends = [0, count.saturating_sub(1), 1].into_iter();
    ends.chain(between).filter(|nth| *nth < count && seen.insert(*nth)).collect()
}

pub fn points(threads: &[Thread]) -> Vec<Point> {
    let mut threads: Vec<_> = threads.iter().map(|thread| (thread.id, thread.calls)).collect();
    threads.sort_unstable();
    let workers: Vec<_> = threads
        .iter()
        .filter(|(id, _)| shared_file::is_worker(*id))
        .map(|(_, calls)| *calls)
        .collect();
    let combined = |join: fn(u64, u64) -> u64| {
        std::array::from_fn(|call| workers.iter().map(|calls| calls[call]).fold(0, join))
    };
    // In a pool, which worker does what changes from run to run.
    let wildcards =
        [(EACH_WORKER, combined(u64::max), 1), (ANY_WORKER, combined(u64::saturating_add), 0)];
    let wildcards = wildcards.into_iter().filter(|_| workers.len() > 1);
    // Many workers are mostly alike, so one or two can stand for all.
    let step = if workers.len() > 3 { 5 } else { 1 };
    let rank = |place: u32| {
        if place == 0 || workers.len() == 1 { 0 } else { (1 + (place - 1) * step).min(16) }
    };
    let named =
        threads.iter().take(24).zip(0..).map(|((id, calls), place)| (*id, *calls, rank(place)));

    let mut ranked = Vec::new();
    for (thread, calls, thread_rank) in named.chain(wildcards) {
        for (call, count) in CALLS.into_iter().zip(calls) {
            let call_rank = match call {
                // With no other thread to overtake it, one place is as good as another.
                Call::Alloc if workers.is_empty() => 8,
                // The named threads cover this.
                Call::Start if thread == ANY_WORKER => 4,
                // What a worker does all the time is routine; what it does seldom is an event.
                _ if shared_file::is_worker(thread) => count.max(1).ilog2().saturating_sub(3),
                _ => 0,
            };
            let sides =
                remoteness(call, shared_file::is_worker(thread)).into_iter().zip([false, true]);
            for (rank, after) in sides.filter(|(rank, _)| *rank < 100) {
                let once = spread(count.min(1 << 32))
                    .into_iter()
                    .zip(1_u32..)
                    .map(|(nth, place)| (Some(nth), (place * place).ilog2().saturating_sub(1)));
                let always =
                    ((3..=300).contains(&count) && thread != ANY_WORKER).then_some((None, 1));
                ranked.extend(once.chain(always).map(|(nth, nth_rank)| {
                    (thread_rank + call_rank + rank + nth_rank, Point { thread, call, after, nth })
                }));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, point)| point).collect()
}
