//! Binaries that were built elsewhere: a nextest archive, or its metadata files.

use std::process::Command;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::{PROGRAM, misused, scratch_dir};
use crate::model::Problem;
use crate::process::Job;
use crate::runner::selection::Flags;
use crate::runner::{Selection, built};
use crate::workspace::{Cargo, files};

pub struct Prebuilt {
    /// The workspace's root on this machine.
    pub root: Utf8PathBuf,
    /// The target folder on this machine, if it has moved.
    pub(super) target_dir: Option<Utf8PathBuf>,
    /// The arguments by which nextest finds the binaries.
    pub(super) flags: Vec<String>,
    pub(super) scratch: (TempDir, Utf8PathBuf),
}

impl Prebuilt {
    /// `None` if the selection asks for a build. An archive is extracted here, once: nextest would
    /// do it again for every retry.
    pub fn open(selection: &Selection) -> Result<Option<Self>> {
        let mut places = selection.clone();
        if places.archive_file.is_none() && places.binaries_metadata.is_none() {
            return Ok(None);
        }
        let scratch = scratch_dir()?;
        if let Some(archive) = &selection.archive_file {
            if !archive.is_file() {
                return Err(Problem::usage(format!("there is no archive at {archive}")).into());
            }
            let dir = selection.extract_to.as_ref().unwrap_or(&scratch.1);
            let flags = Flags(
                [
                    selection.package_flags(crate::runner::RunnerKind::Nextest),
                    selection.target_flags(),
                ]
                .concat(),
            )
            .values("--archive-file", [archive])
            .values("--extract-to", [dir])
            .switch("--extract-overwrite", selection.extract_overwrite)
            .values("--archive-format", &selection.archive_format)
            .values("--workspace-remap", &selection.workspace_remap);
            let mut list = Command::new(PROGRAM);
            list.args(["nextest", "list", "--list-type=binaries-only", "--message-format=json"])
                .args(flags.0);
            built(Job::new(list).foreground().run()?, misused)?;
            places.cargo_metadata = Some(dir.join("target/nextest/cargo-metadata.json"));
            places.binaries_metadata = Some(with_own_libraries(dir, &scratch.1)?);
            places.target_dir_remap = Some(dir.join("target"));
        }
        let root = match (&places.workspace_remap, &places.cargo_metadata) {
            (None, Some(path)) => Cargo::from_json(fs_err::read(path)?)?.metadata.workspace_root,
            (remap, _) => remap.clone().unwrap_or_default(),
        };
        let flags = Flags::default()
            .values("--cargo-metadata", &places.cargo_metadata)
            .values("--binaries-metadata", &places.binaries_metadata)
            .values("--target-dir-remap", &places.target_dir_remap)
            .values("--build-dir-remap", &places.build_dir_remap)
            .values("--workspace-remap", &places.workspace_remap);
        Ok(Some(Self { root, target_dir: places.target_dir_remap, flags: flags.0, scratch }))
    }
}

/// Writes into `scratch` a list of the binaries in the archive `extracted`, which names the standard
/// libraries that came with them. The archive's own list names those of the machine that built it.
fn with_own_libraries(extracted: &Utf8Path, scratch: &Utf8Path) -> Result<Utf8PathBuf> {
    let folder = files::canonical(extracted)?.join("target/nextest");
    let mut list: serde_json::Value =
        serde_json::from_slice(&fs_err::read(folder.join("binaries-metadata.json"))?)?;
    for (platform, libraries) in [("host", "libdirs/host"), ("targets/0", "libdirs/target/0")] {
        let path = list.pointer_mut(&format!("/rust-build-meta/platforms/{platform}/libdir/path"));
        if let Some(path) = path.filter(|_| folder.join(libraries).is_dir()) {
            *path = folder.join(libraries).as_str().into();
        }
    }
    let file = scratch.join("binaries.json");
    fs_err::write(&file, list.to_string())?;
    Ok(file)
}
