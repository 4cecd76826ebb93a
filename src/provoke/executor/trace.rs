//! What a test was seen to do in one run.

use std::fmt;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use crate::provoke::case::{Place, Point};
use crate::provoke::shared_file;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub threads: Vec<Thread>,
    pub touches: Vec<Touch>,
    /// It may have used more than `touches` lists: the shared file was full, or the library could not see.
    pub incomplete: bool,
    pub paused: bool,
    pub cpu: Duration,
    pub slept: Duration,
    pub starts_processes: bool,
    pub draws_random: bool,
    /// What it draws random numbers for: the order of a `HashMap`, and anything else.
    pub seeds_maps: bool,
    pub seeds_generators: bool,
    pub lists_folders: bool,
    pub counts_cores: bool,
    pub pins_threads: bool,
    /// For each read of the wall clock, the time since the test first saw the time.
    pub wall_reads: Vec<Duration>,
    /// Where the first pause was and where its thread was started, innermost first.
    pub paused_stack: Vec<u64>,
    pub spawn_stack: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub id: u64,
    pub name: String,
    pub calls: [u64; shared_file::CALLS],
    pub longest_sleep: Duration,
    pub longest_timeout: Duration,
    pub shortest_deadline: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    Port(u16),
    Path(Utf8PathBuf),
}

#[derive(Clone, Debug)]
pub struct Touch {
    pub resource: Resource,
    /// Another user of the resource would notice.
    pub claims: bool,
    /// It only adds to the end of a file, as many processes may do to one log.
    pub appends: bool,
    /// Just before it; `None` if another process did it.
    pub point: Option<Point>,
}

/// A place in the source from which a run made calls.
#[derive(Clone, Debug)]
pub struct Reach {
    pub place: Place,
    pub calls: u64,
    /// Whether the test's own thread made any.
    pub by_test: bool,
    /// A bit for each other thread that did.
    pub workers: u64,
    /// From 0, where the source looks like a use of something shared, to 3.
    pub remoteness: u32,
    /// Other runs made another number of calls, so timing decides whether a thread gets here.
    pub varies: bool,
}

impl Reach {
    pub fn threads(&self) -> u32 {
        self.workers.count_ones() + u32::from(self.by_test)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port}"),
            Self::Path(path) => write!(f, "the path {path}"),
        }
    }
}

impl Trace {
    /// Whether the run took hold of anything outside its process.
    pub fn claims(&self) -> bool {
        self.incomplete || self.touches.iter().any(|touch| touch.claims)
    }

    /// Whether all that the run was seen to overwrite or remove is in the temporary folder, and none
    /// of it in the workspace at `root`.
    pub fn changes_only_temporary_files(&self, root: &Utf8Path) -> bool {
        let temporary = std::env::temp_dir();
        let is_harmless = |touch: &Touch| match &touch.resource {
            Resource::Path(path) if touch.claims && !touch.appends => {
                path.starts_with(&temporary) && !path.starts_with(root)
            }
            _ => true,
        };
        !self.incomplete && self.touches.iter().all(is_harmless)
    }

    /// What both runs used and at least one of them claimed, sorted.
    pub fn shared_with(&self, other: &Self) -> Vec<Resource> {
        let contested = |ours: &&Touch| {
            let mut theirs = other.touches.iter();
            theirs.any(|theirs| (ours.claims || theirs.claims) && ours.resource == theirs.resource)
        };
        let mut shared: Vec<_> =
            self.touches.iter().filter(contested).map(|touch| touch.resource.clone()).collect();
        shared.sort();
        shared.dedup();
        shared
    }
}
