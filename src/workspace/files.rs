//! Reading and replacing the user's text files.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};

/// `None` if there is no such file.
pub fn read_text(path: &Utf8Path) -> Result<Option<String>> {
    let bytes = match fs_err::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        bail!("{path} is not UTF-8 text; save it as UTF-8");
    }
    Ok(Some(text.into_owned()))
}

/// As much of the start of a file as it takes to tell its kind.
pub fn head(path: &Utf8Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    std::fs::File::open(path)?.take(64 << 10).read_to_end(&mut head)?;
    Ok(head)
}

/// Writes beside `path` and renames, so that a kill leaves the old file or the new one. A link is
/// followed and the permissions stay.
pub fn replace(path: &Utf8Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let target = canonical(path).unwrap_or_else(|_| path.to_owned());
        let old = target.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A device or a pipe, such as /dev/stdout, cannot be replaced.
            return Ok(std::fs::write(path, contents)?);
        }
        let dir = target.parent().filter(|dir| *dir != "").unwrap_or(".".into());
        std::fs::create_dir_all(dir)?;
        let mut builder = tempfile::Builder::new();
        let mut file = builder.suffix(".tmp").make_in(dir, |new| std::fs::File::create_new(new))?;
        file.write_all(contents)?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        file.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {path}"))
}

/// Replaces the text of a file that held `old`, keeping its line endings. Returns whether it
/// changed.
pub fn update(path: &Utf8Path, old: &str, new: &str) -> Result<bool> {
    let changed = differs(old, new);
    if changed {
        let new = new.replace("\r\n", "\n");
        let new = if old.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
        replace(path, new.as_bytes())?;
    }
    Ok(changed)
}

/// Line endings do not count.
pub fn differs(old: &str, new: &str) -> bool {
    !old.lines().eq(new.lines())
}

/// Keeps others of us from editing the files under `dir` while the value lives. Where a folder
/// cannot be locked, each file is still replaced whole.
pub fn lock(dir: &Utf8Path) -> Option<std::fs::File> {
    std::fs::File::open(dir).ok().filter(|dir| dir.lock().is_ok())
}

pub fn canonical(path: &Utf8Path) -> Result<Utf8PathBuf> {
    let resolved = dunce::canonicalize(path).with_context(|| format!("cannot find {path}"))?;
    Ok(resolved.try_into()?)
}
