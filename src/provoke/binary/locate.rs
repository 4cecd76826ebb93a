//! From return addresses in a test binary to lines of the user's own source.

use addr2line::Loader;
use camino::Utf8Path;

use crate::model::Location;

/// The lines under `root` that a stack passes through, innermost first. There are none without debug
/// information.
pub fn own_lines(binary: &Utf8Path, root: &Utf8Path, stack: &[u64]) -> Vec<Location> {
    let Ok(loader) = Loader::new(binary) else { return Vec::new() };
    let mut lines = Vec::new();
    // A return address belongs to the instruction after the call.
    for mut inlined in stack.iter().filter_map(|address| loader.find_frames(address - 1).ok()) {
        while let Ok(Some(frame)) = inlined.next() {
            lines.extend(frame.location.and_then(|place| own(root, place.file?, place.line?)));
        }
    }
    lines.dedup();
    lines
}

pub fn own(root: &Utf8Path, file: &str, line: u32) -> Option<Location> {
    let file = Utf8Path::new(file).strip_prefix(root).ok()?;
    // Dependencies and generated code can lie within the workspace too.
    let foreign = file
        .iter()
        .next()
        .is_some_and(|top| top.starts_with('.') || ["target", "vendor"].contains(&top));
    (!foreign).then(|| Location { file: file.to_string(), line: Some(line) })
}
