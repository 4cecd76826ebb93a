//! The layout of the file that `cargo flaky` and the library share during one run. The first
//! writes the instructions, the second maps the file and keeps its records there, so they survive a crash.
//!
//! Both sides compile this file. `W` is `u64` for the reader and `AtomicU64` for the library.

/// Holds the path of the shared file.
pub const VARIABLE: &str = "CARGO_FLAKY_SHARED_FILE\0";

pub const RULES: usize = 4;
pub const THREADS: usize = 255;
pub const TOUCHES: usize = 512;
pub const FRAMES: usize = 64;
pub const WALL_READS: usize = 64;
pub const NAME_WORDS: usize = 32;
/// Allocations are counted, and can be paused at, until a process has made this many.
pub const ALLOCATIONS: u64 = 50_000;
pub const CALLS: usize = Call::Change as usize + 1;

/// A place where a real machine could keep a thread waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Start,
    Spawn,
    Sleep,
    Wake,
    Wait,
    Clock,
    Yield,
    Net,
    File,
    Io,
    Alloc,
    /// The first call after a change to the environment or the working folder. The standard library
    /// holds a lock during the change itself.
    Change,
}

/// A thread's id is its parent's, followed by a byte that counts the parent's children from 1.
/// So it is the same in every run. The main thread is 0, and libtest runs the first test in 1.
pub const fn child_id(parent: u64, ordinal: u64) -> u64 {
    parent << 8 | ordinal
}

/// Whether a test started this thread, and not the test harness.
pub const fn is_worker(id: u64) -> bool {
    id > 0xff
}

/// In place of a thread's id: every worker, each counting its own calls.
pub const EACH_WORKER: u64 = u64::MAX;
/// In place of a thread's id: the workers together, counting as one.
pub const ANY_WORKER: u64 = u64::MAX - 1;
/// In place of a thread's id: the threads of all tests but [`Instructions::subject`].
pub const OTHER_TESTS: u64 = u64::MAX - 2;
/// In place of a call's number.
pub const EVERY: u64 = u64::MAX;

/// What a real system may do with files and sockets, and this one mostly does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Files {
    /// It keeps the times of files to the second.
    Coarse = 1,
    /// It lists a folder by name, or the other way round.
    Sorted,
    Reversed,
    /// What is sent over a stream arrives in two parts, and a large write is cut short.
    Short,
    /// Another thread's child process is slow to start its program, and holds all open files until then.
    Held,
}

/// Where to pause. All times are in nanoseconds.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(preloaded), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Rule {
    pub thread: u64,
    pub call: u64,
    pub after: u64,
    pub nth: u64,
    /// 0 for no rule.
    pub pause: u64,
}

/// A field that is 0 changes nothing.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(preloaded), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Instructions {
    /// The [`digest`] of the test binary's file name, which tells it from wrappers around it.
    /// With 0, the first process is the test.
    pub program: u64,
    /// The id of its main thread, where that runs the test itself.
    pub main: u64,
    /// The thread that runs the test which we are after.
    pub subject: u64,
    pub rules: [Rule; RULES],
    /// The most by which all pauses together may delay the test.
    pub allowance: u64,
    /// The run is ended after this long, so a longer wait has no end in sight.
    pub limit: u64,
    /// Whether to keep the stacks of the first rule's first pause.
    pub locate: u64,
    pub cores: u64,
    pub random: u64,
    /// One of [`Files`].
    pub files: u64,
    /// The wall-clock time to cross, the read after which to cross it, and how long before it
    /// the clock starts.
    pub boundary: u64,
    pub last_read: u64,
    pub lead: u64,
}

#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes))]
pub struct Status<W> {
    /// Set by the reader: end the pause in progress and make no more.
    pub release: W,
    /// Set by the reader: exit where that leaves no file half done.
    pub stop: W,
    /// Set by the library from here on. It has found the test binary.
    pub loaded: W,
    /// The running test has changed a file.
    pub dirty: W,
    pub pauses: W,
    pub threads: W,
    pub touches: W,
    /// Over all processes.
    pub cpu: W,
    pub slept: W,
    pub other_processes: W,
    /// Programs that were started and have not loaded the library, and changes to files that have no
    /// path. It is a signed number.
    pub blind_spots: W,
    pub random_reads: W,
    /// Those of them that were for a `HashMap`.
    pub map_keys: W,
    pub folder_reads: W,
    pub core_queries: W,
    pub pins_threads: W,
    pub clock_shift: W,
    /// When the wall clock or a file's time was first seen, and how much later each read came.
    pub first_look: W,
    pub wall_reads: W,
    pub wall_read_times: [W; WALL_READS],
    /// The thread of that pause, and return addresses within the test binary.
    pub paused_thread: W,
    pub paused_stack: [W; FRAMES],
    pub spawn_stack: [W; FRAMES],
}

#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes))]
pub struct Thread<W> {
    pub id: W,
    pub name: [W; 2],
    /// It has ended, or waits with no end in sight.
    pub at_rest: W,
    pub calls: [W; CALLS],
    /// Its longest sleep, or wait that ran out.
    pub longest_sleep: W,
    /// The longest of the short timeouts that it set, and the shortest of the long ones.
    pub longest_timeout: W,
    pub shortest_deadline: W,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read = 1,
    Append,
    Write,
    Bind,
    Connect,
}

/// The use of a path or a socket address.
#[repr(C)]
#[cfg_attr(not(preloaded), derive(zerocopy::FromBytes))]
pub struct Touch<W> {
    pub access: W,
    /// The thread and the number of its call; [`EVERY`] in another process.
    pub thread: W,
    pub nth: W,
    /// 0 for a path.
    pub port: W,
    pub path: [W; NAME_WORDS],
}

#[repr(C)]
pub struct SharedFile<W> {
    pub instructions: Instructions,
    pub status: Status<W>,
    pub threads: [Thread<W>; THREADS],
    pub touches: [Touch<W>; TOUCHES],
}

/// The finishing step of SplitMix64, over two words.
pub const fn mix(a: u64, b: u64) -> u64 {
    let mut x = a.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(b).wrapping_add(1);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

pub fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, byte| mix(sum, u64::from(*byte)))
}
