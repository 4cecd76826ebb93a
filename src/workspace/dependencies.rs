//! Lending the user's built dependencies to another build folder, and leaving theirs as it was.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};

use super::files;

/// The compiler replaces these and never writes into them, so a hard link is as safe as a copy.
const REPLACED_WHOLE: [&str; 5] = ["rlib", "rmeta", "so", "dylib", "dll"];
/// Cargo keeps this file in the folder of each profile.
pub(super) const PROFILE_MARK: &str = ".cargo-lock";

/// Fills `to` with what the build of `binary` has of the packages from registries and git. Local
/// packages are left out, so that cargo builds them anew. `root` is the workspace's.
pub fn lend(root: &Utf8Path, binary: &Utf8Path, to: &Utf8Path) -> Result<()> {
    let Some(profile) = binary.ancestors().find(|dir| dir.join(PROFILE_MARK).exists()) else {
        return Ok(());
    };
    let name = profile.file_name().unwrap_or_default();
    // With `--target`, the profile is one folder further down, and the host has its own.
    let host = profile.ancestors().nth(2).map(|dir| dir.join(name));
    let host = host.filter(|dir| dir.join(PROFILE_MARK).exists());
    let from = host.as_deref().unwrap_or(profile).parent().unwrap_or(profile);
    let packages = fetched_packages(root)?;
    for profile in host.as_deref().into_iter().chain([profile]) {
        for path in products(profile, &packages) {
            copy(&path, &to.join(path.strip_prefix(from)?))?;
        }
    }
    Ok(())
}

/// By the lock file. A name that a local package has too is left out.
fn fetched_packages(root: &Utf8Path) -> Result<BTreeSet<String>> {
    let lock: toml::Table =
        files::read_text(&root.join("Cargo.lock"))?.unwrap_or_default().parse()?;
    let names = |fetched: bool| -> BTreeSet<_> {
        let all = lock.get("package").and_then(toml::Value::as_array).into_iter().flatten();
        let chosen = all.filter(|package| package.get("source").is_some() == fetched);
        chosen.filter_map(|package| Some(package.get("name")?.as_str()?.to_owned())).collect()
    };
    Ok(&names(true) - &names(false))
}

/// The files and folders of `packages`. Cargo names them `PACKAGE-HASH`, or `libCRATE-HASH.rlib` and
/// the like; its newer layout has one folder for each package.
fn products(profile: &Utf8Path, packages: &BTreeSet<String>) -> Vec<Utf8PathBuf> {
    let entries = |dir: &str| profile.join(dir).read_dir_utf8().into_iter().flatten().flatten();
    let units: Vec<_> = entries(".fingerprint").collect();
    let hashes: BTreeSet<_> = (units.iter())
        .filter_map(|unit| unit.file_name().rsplit_once('-'))
        .filter_map(|(package, hash)| packages.contains(package).then_some(hash))
        .collect();
    let is_wanted = |name: &str| {
        let hash = name.rsplit('-').next().and_then(|end| end.split('.').next());
        packages.contains(name) || hash.is_some_and(|hash| hashes.contains(hash))
    };
    let all = [".fingerprint", "build", "deps"].into_iter().flat_map(entries);
    all.filter(|entry| is_wanted(entry.file_name())).map(|entry| entry.into_path()).collect()
}

/// File times are kept, since cargo goes by them.
fn copy(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    let found = from.symlink_metadata()?;
    fs_err::create_dir_all(to.parent().unwrap_or(to))?;
    if found.is_symlink() {
        crate::process::link(&from.read_link()?, to)?;
    } else if found.is_dir() {
        fs_err::create_dir_all(to)?;
        for entry in from.read_dir_utf8()? {
            let entry = entry?;
            copy(entry.path(), &to.join(entry.file_name()))?;
        }
    } else {
        let is_compiled = from.parent().is_some_and(|dir| dir.ends_with("deps"))
            && from.extension().is_some_and(|extension| REPLACED_WHOLE.contains(&extension));
        if !is_compiled || std::fs::hard_link(from, to).is_err() {
            copy_file(from, to)?;
        }
    }
    Ok(())
}

pub(super) fn copy_file(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    fs_err::copy(from, to)?;
    // A file that cannot be written keeps the time of its copy, and costs a rebuild at worst.
    if let Ok(file) = std::fs::File::options().write(true).open(to) {
        file.set_modified(from.metadata()?.modified()?)?;
    }
    Ok(())
}

/// Whether the compiler made this file of a build folder: its name has a hash of 16 digits.
pub fn is_product(name: &str) -> bool {
    let is_hash = |part: &str| part.len() == 16 && part.bytes().all(|it| it.is_ascii_hexdigit());
    name.split(['-', '.']).any(is_hash)
}
