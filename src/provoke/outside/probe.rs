//! Our side of the file that we share with the preloaded library: instructions in, a trace out.

use std::io::{Read, Seek, SeekFrom, Write};
use std::mem::offset_of;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use camino::Utf8Path;
use tempfile::NamedTempFile;
use zerocopy::{FromBytes, IntoBytes};

use crate::provoke::case::Point;
use crate::provoke::executor::{Resource, Thread, Touch, Trace};
use crate::provoke::shared_file::{self, Access, Call, Instructions};

type SharedFile = shared_file::SharedFile<u64>;
type Status = shared_file::Status<u64>;

impl Status {
    fn sees_all(&self) -> bool {
        self.loaded != 0 && self.blind_spots.cast_signed() <= 0
    }
}

pub struct Probe(Mutex<NamedTempFile>);

impl Probe {
    /// Makes `command` load the library and follow `instructions`.
    pub fn attach(
        command: &mut Command,
        library: &Utf8Path,
        instructions: &Instructions,
    ) -> Result<Self> {
        let mut file =
            NamedTempFile::with_prefix("cargo-flaky-").context("cannot make a temporary file")?;
        file.write_all(instructions.as_bytes())?;
        file.as_file().set_len(size_of::<SharedFile>() as u64)?;
        super::library::load_into(command, library);
        command.env(shared_file::VARIABLE.trim_end_matches('\0'), file.path());
        Ok(Self(Mutex::new(file)))
    }

    /// Reads `count` values at `offset`. A test may have done anything to the file; what is
    /// missing reads as zeroes.
    fn read<T: FromBytes>(&self, offset: usize, count: usize) -> Vec<T> {
        let mut bytes = vec![0; size_of::<T>() * count];
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = file.seek(SeekFrom::Start(offset as u64)).and_then(|_| file.read(&mut bytes));
        bytes
            .chunks_exact(size_of::<T>())
            .filter_map(|chunk| T::read_from_bytes(chunk).ok())
            .collect()
    }

    fn status(&self) -> Status {
        self.read(offset_of!(SharedFile, status), 1).remove(0)
    }

    fn threads(&self, status: &Status) -> Vec<shared_file::Thread<u64>> {
        self.read(
            offset_of!(SharedFile, threads),
            shared_file::THREADS.min(status.threads as usize),
        )
    }

    fn raise(&self, flag: usize) {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Should this fail, a pause only runs to its end.
        let _ = file
            .seek(SeekFrom::Start(flag as u64))
            .and_then(|_| file.write_all(&1_u64.to_ne_bytes()));
    }

    pub fn release(&self) {
        self.raise(offset_of!(SharedFile, status.release));
    }

    /// Keeps the test from starting to change files. Returns whether it is known that it can be
    /// killed now without leaving any half done.
    pub fn wind_down(&self) -> bool {
        self.raise(offset_of!(SharedFile, status.stop));
        self.release();
        let status = self.status();
        status.sees_all() && status.dirty == 0
    }

    pub fn has_paused(&self) -> bool {
        self.status().pauses > 0
    }

    /// If every thread waits with no end in sight and nothing outside can wake one, a number that
    /// changes when any of them stirs.
    pub fn standstill(&self) -> Option<u64> {
        let status = self.status();
        let threads = self.threads(&status);
        let calls =
            |thread: &shared_file::Thread<u64>| thread.calls.into_iter().fold(0, u64::wrapping_add);
        let still = |thread: &shared_file::Thread<u64>| {
            thread.at_rest != 0 && thread.calls[Call::Net as usize] == 0
        };
        let closed = status.loaded != 0
            && status.other_processes == 0
            && status.threads == threads.len() as u64;
        (closed && threads.iter().all(still))
            .then(|| threads.iter().map(calls).fold(0, u64::wrapping_add))
    }

    /// `None` if the test never loaded the library. `dir` is the test's working folder.
    pub fn trace(&self, dir: &Utf8Path) -> Option<Trace> {
        let status = Some(self.status()).filter(|status| status.loaded != 0)?;
        let kept = shared_file::TOUCHES.min(status.touches as usize);
        let touches: Vec<shared_file::Touch<u64>> =
            self.read(offset_of!(SharedFile, touches), kept);
        let stack = |frames: &[u64]| frames.iter().copied().filter(|frame| *frame != 0).collect();
        let wall_reads = status.wall_read_times.into_iter().take(status.wall_reads as usize);
        Some(Trace {
            threads: self.threads(&status).iter().map(thread).collect(),
            touches: touches
                .iter()
                .filter(|raw| raw.access != 0)
                .map(|raw| touch(raw, dir))
                .collect(),
            incomplete: status.touches > kept as u64 || !status.sees_all(),
            paused: status.pauses > 0,
            cpu: Duration::from_nanos(status.cpu),
            slept: Duration::from_nanos(status.slept),
            starts_processes: status.other_processes > 0,
            draws_random: status.random_reads > 0,
            seeds_maps: status.map_keys > 0,
            seeds_generators: status.random_reads > status.map_keys,
            lists_folders: status.folder_reads > 0,
            counts_cores: status.core_queries > 0,
            pins_threads: status.pins_threads > 0,
            wall_reads: wall_reads.map(Duration::from_nanos).collect(),
            paused_stack: stack(&status.paused_stack),
            // A test's own thread is started by generated code.
            spawn_stack: if shared_file::is_worker(status.paused_thread) {
                stack(&status.spawn_stack)
            } else {
                Vec::new()
            },
        })
    }
}

fn text(words: &[u64]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

fn thread(raw: &shared_file::Thread<u64>) -> Thread {
    Thread {
        id: raw.id,
        name: text(&raw.name),
        calls: raw.calls,
        longest_sleep: Duration::from_nanos(raw.longest_sleep),
        longest_timeout: Duration::from_nanos(raw.longest_timeout),
        shortest_deadline: (raw.shortest_deadline != 0)
            .then(|| Duration::from_nanos(raw.shortest_deadline)),
    }
}

fn touch(raw: &shared_file::Touch<u64>, dir: &Utf8Path) -> Touch {
    let on_socket = raw.access >= Access::Bind as u64;
    let call = if on_socket { Call::Net } else { Call::File };
    Touch {
        resource: match raw.port {
            0 => Resource::Path(dir.join(text(&raw.path)).components().collect()),
            port => Resource::Port(port as u16),
        },
        // Behind a socket that it connects to may be a database, which every client changes.
        claims: raw.access != Access::Read as u64,
        appends: raw.access == Access::Append as u64,
        point: (raw.thread != shared_file::EVERY).then_some(Point {
            thread: raw.thread,
            call,
            after: false,
            nth: Some(raw.nth),
        }),
    }
}
