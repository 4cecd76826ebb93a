//! Building the preloaded library, once for each version of its source, and loading it. All that is
//! particular to Linux about provoking is here and in `preload`.

use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::model::Fingerprint;
use crate::process::Job;
use crate::workspace::{Toolchain, cache_dir};

macro_rules! sources {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../preload/", $name)))),*] };
}

const SOURCES: [(&str, &str); 14] = sources! {
    "lib.rs" "clock.rs" "files.rs" "folders.rs"
    "machine.rs" "programs.rs" "resources.rs" "mapping.rs" "shared_file.rs"
    "spawn.rs" "stall.rs" "sys.rs" "threads.rs" "waits.rs"
};

/// Without optimisation the build takes less than half as long, and the first failure waits for it.
const FLAGS: [&str; 9] = [
    "--cfg=preloaded",
    "--edition=2021",
    "--crate-type=cdylib",
    "--crate-name=flaky",
    "--cap-lints=allow",
    "-Cdebug-assertions=off",
    "-Cpanic=abort",
    // A stack is walked from within our hooks.
    "-Cforce-unwind-tables=yes",
    "-Cstrip=symbols",
];

const SUPPORTED: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));

type Built = Result<Utf8PathBuf, String>;

/// The library, which is built in the background while cargo builds the tests.
pub struct Library(LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>);

impl Library {
    pub fn start(target_dir: Utf8PathBuf) -> Self {
        let building =
            std::thread::spawn(move || build(&target_dir).map_err(|error| format!("{error:#}")));
        Self(LazyLock::new(Box::new(move || crate::process::joined(building.join()))))
    }

    /// Waits for it. The error tells why there is none.
    pub fn path(&self) -> Result<&Utf8Path, &str> {
        self.0.as_deref().map_err(String::as_str)
    }
}

/// A command that ends early must not leave the compiler running behind it.
impl Drop for Library {
    fn drop(&mut self) {
        LazyLock::force(&self.0);
    }
}

/// Ours comes first, so that it also stands before an allocator that the user preloads.
pub fn load_into(command: &mut Command, library: &Utf8Path) {
    let mut all = library.as_os_str().to_owned();
    all.extend(std::env::var_os("LD_PRELOAD").iter().flat_map(|theirs| [":".as_ref(), &**theirs]));
    command.env("LD_PRELOAD", all);
}

/// It is kept in the user's cache folder, or else under `target_dir`.
fn build(target_dir: &Utf8Path) -> Result<Utf8PathBuf> {
    ensure!(SUPPORTED, "they need Linux on x86-64 or ARM64");
    // A cache folder may be shared between images whose C libraries differ.
    let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let version = SOURCES.iter().map(|(_, source)| *source).chain(FLAGS).chain([&*system]);
    let name = format!("{}-{}.so", std::env::consts::ARCH, Fingerprint::of(version));
    let places = cache_dir().into_iter().chain([target_dir.join("cargo-flaky")]);
    // The loader splits its list of libraries at these.
    let places = places.filter(|dir| !dir.as_str().contains([' ', ':']));
    for dir in places.map(|dir| dir.join("preload")) {
        let library = dir.join(&name);
        if library.is_file() {
            return Ok(library);
        }
        if let Ok(scratch) = std::fs::create_dir_all(&dir).and_then(|()| tempfile::tempdir_in(&dir))
        {
            compile(&scratch, &library).context("the preloaded library could not be built")?;
            return Ok(library);
        }
    }
    bail!(
        "the preloaded library needs a writable cache or target folder with no space or colon in its path"
    )
}

/// Builds in a folder of its own and renames, so that any number of commands can do so at once.
fn compile(scratch: &tempfile::TempDir, library: &Utf8Path) -> Result<()> {
    for (name, source) in SOURCES {
        fs_err::write(scratch.path().join(name), source)?;
    }
    let built = scratch.path().join("built.so");
    let toolchain = Toolchain::current()?;
    let mut rustc = toolchain.rustc();
    rustc.args(FLAGS).arg(scratch.path().join("lib.rs")).arg("-o").arg(&built);
    rustc.args(
        toolchain
            .config
            .linker(toolchain.host())?
            .map(|linker| format!("-Clinker={}", linker.display())),
    );
    Job::new(rustc).output()?;
    fs_err::File::open(&built)?.sync_all()?;
    Ok(fs_err::rename(built, library)?)
}
