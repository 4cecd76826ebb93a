//! Timing side by side, and reporting figures against their targets.

use std::fmt::Display;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Project, Ran};

#[derive(Default)]
pub struct Figures {
    pub missed: u32,
}

impl Figures {
    /// A figure that has no target.
    pub fn show(&self, what: &str, figure: impl Display) {
        println!("       {what}: {figure}");
    }

    pub fn check(&mut self, what: &str, figure: impl Display, target: &str, met: bool) {
        self.missed += u32::from(!met);
        println!("{} {what}: {figure} (target: {target})", if met { "   met" } else { "MISSED" });
    }
}

pub fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

pub fn median<T: PartialOrd + Copy>(mut values: Vec<T>) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values[values.len() / 2]
}

/// The median time of each contender. They take turns, so that noise hits all alike.
pub fn side_by_side<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut(); N],
) -> [Duration; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push(time(contender));
        }
    }
    times.map(median)
}

/// Runs `command` under GNU time, and returns its peak memory in megabytes.
pub fn peak_megabytes(project: &Project, command: &Command) -> u64 {
    let mut timed = project.command("/usr/bin/time");
    timed.args(["--format=%M", "--"]).arg(command.get_program()).args(command.get_args());
    Ran::from(&mut timed).stderr.lines().last().unwrap().parse::<u64>().unwrap() / 1024
}

/// A published crate, such as `flame@0.2.2`, unpacked into a project of its own.
pub fn published(spec: &str) -> Project {
    let project = Project::empty();
    unpack(&project, spec, ".");
    project
}

pub fn unpack(project: &Project, spec: &str, dir: &str) {
    Ran::from(project.command("cargo").args(["info", spec])).exits(0);
    let home = std::env::var_os("CARGO_HOME").map(std::path::PathBuf::from);
    let cache = home
        .or(std::env::home_dir().map(|home| home.join(".cargo")))
        .unwrap()
        .join("registry/cache");
    let file = format!("{}.crate", spec.replace('@', "-"));
    let mut archives =
        cache.read_dir().unwrap().map(|registry| registry.unwrap().path().join(&file));
    let archive = archives.find(|archive| archive.exists()).unwrap();
    std::fs::create_dir_all(project.root.join(dir)).unwrap();
    let mut tar = project.command("tar");
    Ran::from(tar.args(["-C", dir, "--strip-components=1", "-xzf"]).arg(archive)).exits(0);
}
