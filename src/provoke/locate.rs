//! From return addresses in a test binary to lines of the user's own source.

use addr2line::Loader;
use camino::Utf8Path;

use crate::model::Location;

/// For each stack, the lines under `root` that it passes through, innermost first. There are none
/// without debug information.
pub fn own_lines<const N: usize>(
    binary: &Utf8Path,
    root: &Utf8Path,
    stacks: [&[u64]; N],
) -> [Vec<Location>; N] {
    let loader = Loader::new(binary).ok();
    stacks.map(|stack| {
        let mut lines = Vec::new();
        // A return address belongs to the instruction after the call.
        let calls =
            stack.iter().filter_map(|address| loader.as_ref()?.find_frames(address - 1).ok());
        for mut inlined in calls {
            while let Ok(Some(frame)) = inlined.next() {
                lines.extend(frame.location.and_then(|place| own(root, place.file?, place.line?)));
            }
        }
        lines.dedup();
        lines
    })
}

fn own(root: &Utf8Path, file: &str, line: u32) -> Option<Location> {
    let file = Utf8Path::new(file).strip_prefix(root).ok()?;
    // Dependencies and generated code can lie within the workspace too.
    let foreign = file
        .iter()
        .next()
        .is_some_and(|top| top.starts_with('.') || ["target", "vendor"].contains(&top));
    (!foreign).then(|| Location { file: file.to_string(), line: Some(line) })
}
