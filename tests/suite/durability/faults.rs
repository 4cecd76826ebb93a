//! Faults, dealt to the built binary. Each function panics if history or a verdict suffers.
//! The benchmarks use it too.

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use cargo_flaky::history::Store;

use super::samples::{files_in, fill, numbered, runs_in, store};
use crate::support::{BINARY, Project, Ran, junit};

/// What the test `wobbly` does in a report.
#[derive(Clone, Copy)]
pub enum Wobbly {
    Passes,
    Flakes,
    Fails,
}

/// A project with its history in `history` beside it, and a bare repository `store.git`.
pub struct Rig {
    pub project: Project,
    pub store: Store,
    tests: usize,
    reports: std::cell::Cell<u64>,
}

impl Rig {
    pub fn new(tests: usize) -> Self {
        let project = Project::empty();
        project.commit();
        project.git(&["init", "--quiet", "--bare", "../store.git"]);
        let store = store(project.outside("history"), None);
        Self { project, store, tests, reports: 0.into() }
    }

    /// The binary, started by `wrapper` if there is one.
    pub fn command(&self, wrapper: &[&str], args: &[&str]) -> Command {
        let words = [wrapper, &[BINARY], args].concat();
        let mut command = self.project.command(words[0]);
        command.args(&words[1..]).env("CARGO_FLAKY_HISTORY", &self.store.root);
        // A killed process cannot clear its temporary files away.
        command.env("TMPDIR", self.project.outside("state"));
        command
    }

    pub fn flaky(&self, args: &[&str]) -> Ran {
        Ran::from(&mut self.command(&[], args))
    }

    /// A gate on a new report of a new commit, and that commit.
    pub fn gate(&self, wrapper: &[&str], wobbly: Wobbly) -> (Command, String) {
        let number = self.reports.replace(self.reports.get() + 1);
        let names: Vec<_> = (0..self.tests).map(|n| format!("test_{n}")).collect();
        let others = junit(&names.iter().map(|name| (name.as_str(), None)).collect::<Vec<_>>());
        let inside = match wobbly {
            Wobbly::Passes => "",
            Wobbly::Flakes => "<flakyFailure message='late'/>",
            Wobbly::Fails => "<failure message='late'/>",
        };
        let case =
            format!("<testcase classname='shop' name='wobbly' time='{number}'>{inside}</testcase>");
        let path = format!("../reports/{number}.xml");
        self.project.write(&path, others.replace("</testsuite>", &format!("{case}</testsuite>")));
        let commit = format!("{:040x}", number + 1);
        (self.command(wrapper, &["gate", &path, "--trust-history", "--commit", &commit]), commit)
    }

    pub fn judge(&self, wrapper: &[&str], wobbly: Wobbly) -> Ran {
        Ran::from(&mut self.gate(wrapper, wobbly).0)
    }

    /// Teaches history that `wobbly` is flaky, and checks that this is enough to excuse it.
    pub fn quarantine(&self) {
        for wobbly in [Wobbly::Flakes, Wobbly::Passes] {
            self.judge(&[], wobbly).exits(0);
        }
        Ran::from(self.gate(&[], Wobbly::Fails).0.arg("--no-record")).exits(0);
    }

    /// What a machine without history would pull.
    fn pull(&self, shared: &str) -> Store {
        let fresh = store(self.project.outside("fresh"), None);
        let _ = std::fs::remove_dir_all(&fresh.root);
        let args = ["history", "sync", shared, "--history", fresh.root.as_str()];
        self.flaky(&args).exits(0).never_says("warning");
        fresh
    }
}

/// The commits of the stored runs, which must be sound and each be there once.
fn commits(store: &Store) -> BTreeSet<String> {
    assert_eq!(Store::all(&store.root).1, [""; 0]);
    let runs = runs_in(store);
    let commits: BTreeSet<_> = runs.iter().filter_map(|run| run.info.code.commit.clone()).collect();
    assert_eq!(commits.len(), runs.len());
    commits
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// Gates on a few tests, most of which only add a file.
    Recording,
    /// Gates on so many tests that each rewrites the last file.
    Compaction,
    FolderSync,
    GitSync,
    Pin,
}

impl Work {
    pub const ALL: [Self; 5] =
        [Self::Recording, Self::Compaction, Self::FolderSync, Self::GitSync, Self::Pin];
}

/// Kills `work` until `kills` of the signals have come before it ended. Returns how many of those
/// came after it had begun to change files.
pub fn kill_at_random(work: Work, kills: u32) -> u32 {
    const SETTINGS: &str = ".config/flaky.toml";
    let rig = Rig::new(if work == Work::Compaction { 2_000 } else { 5 });
    let shared = if work == Work::GitSync { "git:../store.git" } else { "../store" };
    let syncs = matches!(work, Work::FolderSync | Work::GitSync);
    let mut recorded = BTreeSet::new();
    let mut pushed = BTreeSet::new();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut killed, mut midway, mut usual) = (0, 0, Duration::ZERO);
    rig.project.write(SETTINGS, "# Ours.\n");
    let files = || {
        let dirs = ["history", "store", "store.git/refs", "project/.config"];
        dirs.map(|dir| files_in(rig.project.outside(dir)))
    };

    for round in 0.. {
        let reason = format!("round {round}.");
        // A test whose first attempt fails in every run would block.
        let wobbly = if round > 0 && round % 5 == 0 { Wobbly::Passes } else { Wobbly::Flakes };
        let (mut command, commit) = rig.gate(&[], wobbly);
        if syncs || (work == Work::Pin && round == 0) {
            Ran::from(&mut command).exits(0);
            recorded.insert(commit.clone());
        }
        if syncs {
            command = rig.command(&[], &["history", "sync", shared, "--push"]);
        } else if work == Work::Pin {
            command = rig.command(&[], &["pin", "wobbly", "--reason", &reason]);
        }

        // Every fifth round, and the last, runs to its end: the next command must work.
        let spared = round % 5 == 0 || killed == kills;
        let (before, settings) = (files(), rig.project.read(SETTINGS));
        let started = Instant::now();
        let mut child = start(&mut command);
        if !spared {
            std::thread::sleep(usual.mul_f64(random.f64()));
            child.kill().unwrap();
        }
        let ran = finish(child);
        let last = killed == kills;
        if spared {
            usual = started.elapsed();
        }
        if spared || ran.code == Some(0) {
            ran.exits(0).never_says("warning");
            match work {
                Work::Recording | Work::Compaction => drop(recorded.insert(commit)),
                Work::FolderSync | Work::GitSync => pushed.clone_from(&recorded),
                Work::Pin => assert!(rig.project.read(SETTINGS).contains(&reason)),
            }
        } else {
            killed += 1;
            midway += u32::from(files() != before);
        }

        assert!(commits(&rig.store).is_superset(&recorded), "{work:?} lost a run");
        assert!(!syncs || commits(&rig.pull(shared)).is_superset(&pushed), "{work:?} lost a push");
        let now = rig.project.read(SETTINGS);
        let whole = now.starts_with("# Ours.\n") && now.parse::<toml::Table>().is_ok();
        assert!(now == settings || (whole && now.contains(&reason)), "{now}");
        if last {
            break;
        }
    }
    midway
}

pub fn record_at_once(writers: usize) {
    let rig = Rig::new(2_000);
    let mut wanted = BTreeSet::new();
    for _ in 0..2 {
        let (mut gates, commits): (Vec<_>, Vec<_>) =
            (0..writers).map(|_| rig.gate(&[], Wobbly::Passes)).unzip();
        wanted.extend(commits);
        for gate in gates.iter_mut().map(start).collect::<Vec<_>>() {
            finish(gate).exits(0).never_says("warning");
        }
    }
    assert_eq!(commits(&rig.store), wanted);
}

/// Each writer has ten runs of its own, and five that all have.
pub fn push_at_once(shared: &str, writers: u64) {
    let rig = Rig::new(0);
    let push = |writer: u64| {
        let own = store(rig.project.outside(&format!("writer-{writer}")), None);
        fill(&own, (0..5).chain(5 + 10 * writer..15 + 10 * writer));
        rig.command(&[], &["history", "sync", shared, "--push", "--history", own.root.as_str()])
    };
    let mut pushes: Vec<_> = (0..writers).map(push).collect();
    for push in pushes.iter_mut().map(start).collect::<Vec<_>>() {
        finish(push).exits(0).never_says("warning");
    }
    assert!(runs_in(&rig.pull(shared)).into_iter().eq((0..5 + 10 * writers).map(numbered)));
}

/// Damages each file of a history in several ways, `flips` of them by a bit at a random place, and
/// returns the number of cases. Behind its few recent runs the history has `older` ones.
pub fn damage_each_file(older: u64, flips: usize) -> usize {
    let rig = Rig::new(5);
    let runs: Vec<_> = (0..older).map(numbered).collect();
    rig.store.record(&runs).unwrap();
    rig.quarantine();
    let sound = files_in(&rig.store.root);
    assert!(sound.len() > 1);
    let mut random = fastrand::Rng::with_seed(1);
    let mut cases = 0;
    for (path, bytes) in &sound {
        let changed = |at: usize, by: u8| {
            let mut bytes = bytes.clone();
            bytes[at] ^= by;
            bytes
        };
        let mut damages = vec![
            (Vec::new(), "damaged"),
            (bytes[..bytes.len() / 2].to_vec(), "damaged"),
            (changed(bytes.len() - 1, 1), "damaged"),
            // The version follows six bytes of magic.
            (changed(6, 4), "newer"),
        ];
        let flip = |_| (changed(random.usize(8..bytes.len()), 1 << random.u8(..8)), "damaged");
        damages.extend((0..flips).map(flip));

        for (damage, word) in damages {
            cases += 1;
            std::fs::remove_dir_all(rig.store.dir()).unwrap();
            for (other, bytes) in sound.iter().filter(|(other, _)| *other != path) {
                rig.project.write(other, bytes);
            }
            let rest = rig.store.load().0.total_runs();
            rig.project.write(path, &damage);

            let name = path.file_name().unwrap().to_str().unwrap();
            let status = rig.flaky(&["status", "--json"]).exits(0).says(name).says(word);
            assert_eq!(status.json()["runs"], rest);
            rig.judge(&[], Wobbly::Fails).exits(1).says(name);
            rig.judge(&[], Wobbly::Passes).exits(0);
            fill(&rig.store, older..older + 6);
            assert_eq!(rig.store.load().0.total_runs(), rest + 8);
            rig.flaky(&["history", "prune", "--keep=0"]).exits(0).says(name);
            assert!(std::fs::read(path).unwrap() == damage);
        }
    }
    cases
}

pub fn missing_folder() {
    let mut rig = Rig::new(5);
    rig.quarantine();
    std::fs::remove_dir_all(&rig.store.root).unwrap();
    rig.judge(&[], Wobbly::Fails).exits(1).never_says("warning");
    assert_eq!(commits(&rig.store).len(), 1);

    rig.project.write("../file", "");
    rig.store = store(rig.project.outside("file/history"), None);
    rig.judge(&[], Wobbly::Passes).exits(0).says("not recorded");
    rig.judge(&[], Wobbly::Fails).exits(1).says("not recorded");
}

/// Checks that nothing can be written under `wrapper`, and that nothing suffers for it.
pub fn nothing_can_be_written(rig: &Rig, wrapper: &[&str]) {
    let before = files_in(&rig.store.root);
    rig.judge(wrapper, Wobbly::Passes).exits(0).says("not recorded");
    rig.judge(wrapper, Wobbly::Fails).exits(0).says("not recorded");
    Ran::from(rig.gate(wrapper, Wobbly::Flakes).0.arg("--deny=flaky"))
        .exits(1)
        .says("not recorded");
    Ran::from(&mut rig.command(wrapper, &["history", "prune", "--keep=1"]))
        .exits(2)
        .says("cannot write");
    assert!(files_in(&rig.store.root) == before);
}

#[cfg(unix)]
pub fn read_only_folder() {
    let rig = Rig::new(5);
    rig.quarantine();
    let chmod =
        |mode| Ran::from(rig.project.command("chmod").args([mode, rig.store.dir().as_str()]));
    // Permissions bind root only once it has given up its right to override them.
    let rights = "-dac_override,-dac_read_search";
    let unprivileged = ["setpriv", "--bounding-set", rights, "--inh-caps", rights];
    let wrapper = if rustix::process::geteuid().is_root() { &unprivileged[..] } else { &[] };
    chmod("500").exits(0);
    nothing_can_be_written(&rig, wrapper);
    chmod("000").exits(0);
    rig.judge(wrapper, Wobbly::Fails).exits(1).says("cannot read the history");
    rig.judge(wrapper, Wobbly::Passes).exits(0);
    chmod("700").exits(0);
}

/// A limit of nothing on the size of files: writes fail as on a full disk, with no need to be root.
#[cfg(unix)]
pub fn failing_writes() {
    let rig = Rig::new(2_000);
    rig.quarantine();
    let wrapper = ["sh", "-c", "trap '' XFSZ; ulimit -f 0; exec \"$@\"", "sh"];
    nothing_can_be_written(&rig, &wrapper);
    rig.project.write(".config/flaky.toml", "# Ours.\n");
    Ran::from(&mut rig.command(&wrapper, &["pin", "wobbly"])).exits(2).says("cannot write");
    assert_eq!(rig.project.read(".config/flaky.toml"), "# Ours.\n");
    rig.judge(&[], Wobbly::Passes).exits(0).never_says("warning");
}
