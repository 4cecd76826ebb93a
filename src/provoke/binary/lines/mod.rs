//! The instrumented builds, in which a thread can pause before any call in the workspace's source.
//! Each test binary gets one in the background, when that is first wanted.

mod program;
mod source;
mod wrapper;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::model::{Fingerprint, TestId, text};
use crate::process::Job;
use crate::runner::direct::{Direct, Rebuild};
use crate::workspace::dependencies;
pub use program::Program;
pub use wrapper::wrap_compiler;

/// A program or why there is none, and when that was known.
type Built = (Result<Program, String>, Instant);

#[derive(Default)]
struct Build {
    started: OnceLock<Instant>,
    built: OnceLock<Built>,
}

pub struct Builds {
    /// Apart from the user's build, whose programs it would otherwise replace.
    folder: Utf8PathBuf,
    by_suite: BTreeMap<Arc<str>, Arc<Build>>,
    builders: Mutex<Vec<JoinHandle<()>>>,
    unwanted: Arc<AtomicBool>,
}

impl Builds {
    pub fn new(direct: &Direct, target_dir: &Utf8Path) -> Self {
        let parts = [wrapper::version()].into_iter().chain(direct.fingerprint);
        let name = format!("cargo-flaky/lines-{}", Fingerprint::of(parts.map(Fingerprint::bytes)));
        let suites = direct.tests.iter().map(|test| (Arc::clone(&test.id.suite), Arc::default()));
        Self {
            folder: target_dir.join(name),
            by_suite: suites.collect(),
            builders: Mutex::default(),
            unwanted: Arc::default(),
        }
    }

    /// Begins the build for `test`, unless that was done.
    pub fn start(&self, direct: &Direct, test: &TestId) {
        let Some(build) = self.by_suite.get(&test.suite).map(Arc::clone) else { return };
        if build.started.set(Instant::now()).is_err() {
            return;
        }
        let (rebuild, root) = (direct.rebuild(test, &self.folder), direct.root.clone());
        let (folder, unwanted) = (self.folder.clone(), Arc::clone(&self.unwanted));
        let builder = std::thread::spawn(move || {
            let program = rebuild.and_then(|rebuild| make(rebuild, &root, &folder, &unwanted));
            let program = program.map_err(|error| text::one_line(&format!("{error:#}")));
            build.built.get_or_init(|| (program, Instant::now()));
        });
        self.builders.lock().unwrap_or_else(PoisonError::into_inner).push(builder);
    }

    /// `None` until the build has ended.
    pub fn get(&self, test: &TestId) -> Option<Result<&Program, &str>> {
        let (program, _) = self.by_suite.get(&test.suite)?.built.get()?;
        Some(program.as_ref().map_err(String::as_str))
    }

    pub fn wait(&self, direct: &Direct, test: &TestId) -> Result<&Program, &str> {
        self.start(direct, test);
        self.by_suite.get(&test.suite).map(|build| build.built.wait());
        self.get(test).unwrap_or(Err("the test was not built"))
    }

    /// For how long any of the builds was going on.
    pub fn time(&self) -> Duration {
        let now = Instant::now();
        let span = |build: &Arc<Build>| {
            Some((*build.started.get()?, build.built.get().map_or(now, |(_, ended)| *ended)))
        };
        let mut spans: Vec<_> = self.by_suite.values().filter_map(span).collect();
        spans.sort();
        let (mut time, mut counted) = (Duration::ZERO, None);
        for (start, end) in spans {
            time += end.saturating_duration_since(counted.unwrap_or(start).max(start));
            counted = counted.max(Some(end));
        }
        time
    }
}

/// A search that ends early must not leave cargo running behind it.
impl Drop for Builds {
    fn drop(&mut self) {
        self.unwanted.store(true, Relaxed);
        let builders = self.builders.get_mut().unwrap_or_else(PoisonError::into_inner);
        builders.drain(..).for_each(|builder| drop(builder.join()));
    }
}

fn make(
    Rebuild { mut cargo, original, target }: Rebuild,
    root: &Utf8Path,
    folder: &Utf8Path,
    unwanted: &AtomicBool,
) -> Result<Program> {
    if !folder.exists() {
        let parent = folder.parent().unwrap_or(folder);
        fs_err::create_dir_all(parent)?;
        let filling = tempfile::tempdir_in(parent)?;
        dependencies::lend(root, &original, filling.path().try_into()?)?;
        let renamed = fs_err::rename(&filling, folder);
        // Another command may have come first.
        renamed.or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    wrapper::install(&mut cargo, folder)?;
    let finished = Job::new(cargo).cancel(&|| unwanted.load(Relaxed)).run()?;
    let said = finished.stderr_text();
    let error = said.lines().find(|line| line.starts_with("error")).unwrap_or("cargo was stopped");
    ensure!(finished.success(), "the instrumented build failed: {error}");
    let binary =
        target.binary_in(&finished.stdout).context("cargo did not build the test again")?;
    Program::read(binary, root)
}
