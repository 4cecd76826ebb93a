//! How the user's runner starts a test binary.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;

use camino::Utf8PathBuf;

#[derive(Clone, Debug)]
pub struct Launch {
    pub binary: Utf8PathBuf,
    /// The words before the binary: the target's runner and nextest's wrapper script, if any.
    pub runner: Vec<OsString>,
    /// What the runner adds to our own environment.
    pub env: BTreeMap<OsString, OsString>,
    pub dir: Utf8PathBuf,
    /// False for `harness = false`: the binary may not understand libtest's arguments.
    pub harness: bool,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut words = self.runner.iter().cloned().chain([self.binary.clone().into()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(&self.env).current_dir(&self.dir);
        command
    }

    /// The number in `RUST_TEST_THREADS`, as the binary gets it.
    pub fn test_threads(&self) -> Option<usize> {
        let name = OsString::from("RUST_TEST_THREADS");
        let given = self.env.get(&name).cloned().or_else(|| std::env::var_os(name));
        given?.to_str()?.parse().ok()
    }
}
