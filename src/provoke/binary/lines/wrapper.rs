//! Our binary as cargo's wrapper of the compiler, for the workspace's own crates.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use camino::Utf8Path;

use crate::model::Fingerprint;
use crate::process::Job;
use crate::workspace::Toolchain;

/// Makes our binary the wrapper, and holds the folder for the runtime.
const FOLDER: &str = "CARGO_FLAKY_RUNTIME";
/// Holds the wrapper that the user had in our place.
const THEIRS: &str = "CARGO_FLAKY_WRAPPED";

const SOURCES: [(&str, &str); 3] = [
    ("lib.rs", include_str!("../../runtime/lib.rs")),
    ("layout.rs", include_str!("../../runtime/layout.rs")),
    ("system.rs", include_str!("../../runtime/system.rs")),
];
const RUNTIME_FLAGS: [&str; 8] = [
    "--edition=2021",
    "--crate-type=lib",
    "--crate-name=flaky_lines",
    "--emit=obj",
    "--cap-lints=allow",
    "-Copt-level=2",
    "-Cpanic=abort",
    "-Ccodegen-units=1",
];
/// The linker has passed a static C library by the time that it gets to the runtime.
const NEEDED: &str = "-Clink-arg=-Wl,-u,open,-u,mmap,-u,select";
/// Optimisation would inline the calls away.
const FLAGS: [&str; 7] = [
    "-Cpasses=tsan",
    "-Cllvm-args=-tsan-instrument-atomics=0",
    "-Cllvm-args=-tsan-instrument-memintrinsics=0",
    "-Cllvm-args=-tsan-handle-cxx-exceptions=0",
    "-Copt-level=0",
    "-Cdebuginfo=1",
    "-Cstrip=none",
];

/// Cargo does not notice when a wrapper changes, so each version builds in a folder of its own.
pub fn version() -> Fingerprint {
    Fingerprint::of(SOURCES.map(|(_, source)| source).into_iter().chain(RUNTIME_FLAGS).chain(FLAGS))
}

/// Has `cargo` instrument the workspace's crates.
pub fn install(cargo: &mut Command, folder: &Utf8Path) -> Result<()> {
    let theirs = Toolchain::current()?.config.build.rustc_workspace_wrapper;
    cargo.env("RUSTC_WORKSPACE_WRAPPER", std::env::current_exe()?).env(FOLDER, folder);
    cargo.envs(theirs.map(|wrapper| (THEIRS, wrapper)));
    Ok(())
}

/// If cargo has started us as the wrapper, runs the compiler's command line `words`, and tells whether
/// that succeeded.
pub fn wrap_compiler(words: &[OsString]) -> Option<Result<bool>> {
    let (folder, (rustc, args)) = (std::env::var_os(FOLDER)?, words.split_first()?);
    Some(compile(folder.as_ref(), rustc, args))
}

fn compile(folder: &Path, rustc: &OsStr, args: &[OsString]) -> Result<bool> {
    let mut words = std::env::var_os(THEIRS).into_iter().chain([rustc.to_owned()]);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(args);
    let value = |flag: &str| args.windows(2).find(|pair| pair[0] == flag).map(|pair| &*pair[1]);
    let has = |start: &str| args.iter().any(|arg| arg.to_string_lossy().starts_with(start));
    // Cargo also asks the compiler questions.
    if value("--out-dir").is_some() {
        // A build script or a macro may link one of the instrumented libraries.
        let mut link = OsString::from("-Clink-arg=");
        link.push(runtime(folder, rustc, value("--target"))?);
        command.arg(link).args(cfg!(target_os = "linux").then_some(NEEDED));
        let is_script = value("--crate-name")
            .is_some_and(|name| name.to_string_lossy().starts_with("build_script_"));
        if !is_script && value("--crate-type").is_none_or(|kind| kind != "proc-macro") {
            // Without optimisation the compiler would turn these on.
            let unchecked = has("opt-level=") && !has("debug-assertions");
            command.args(FLAGS).args(unchecked.then_some("-Cdebug-assertions=off"));
        }
    }
    Ok(command.status()?.success())
}

/// Builds in a folder of its own and renames, so that any number of wrappers can do so at once.
fn runtime(folder: &Path, rustc: &OsStr, target: Option<&OsStr>) -> Result<PathBuf> {
    let object =
        folder.join(format!("runtime-{}.o", Fingerprint::of(target.map(OsStr::as_encoded_bytes))));
    if !object.is_file() {
        let scratch = tempfile::tempdir_in(folder)?;
        for (name, source) in SOURCES {
            fs_err::write(scratch.path().join(name), source)?;
        }
        let built = scratch.path().join("built.o");
        let mut command = Command::new(rustc);
        command.args(RUNTIME_FLAGS).arg(scratch.path().join("lib.rs")).arg("-o").arg(&built);
        command.args(target.into_iter().flat_map(|target| ["--target".as_ref(), target]));
        Job::new(command).output()?;
        fs_err::rename(built, &object)?;
    }
    Ok(object)
}
