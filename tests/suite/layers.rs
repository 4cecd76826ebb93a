//! The source keeps the shape that docs/architecture.md describes.

use std::path::Path;

const ROWS: [&[&str]; 9] = [
    &["cli"],
    &["mcp"],
    &["commands"],
    &["provoke", "report"],
    &["runner"],
    &["formats", "judge", "history", "workspace"],
    &["git"],
    &["process"],
    &["model"],
];

#[test]
fn a_folder_imports_only_from_the_rows_below_its_own() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (row, folders) in ROWS.iter().enumerate() {
        for folder in *folders {
            let files =
                ignore::Walk::new(source.join(folder)).map(|entry| entry.unwrap().into_path());
            for file in
                files.filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
            {
                let text = std::fs::read_to_string(&file).unwrap();
                let mut forbidden =
                    ROWS[..=row].iter().copied().flatten().filter(|other| *other != folder);
                let upward = forbidden.find(|other| text.contains(&format!("crate::{other}")));
                assert_eq!(upward, None, "in {}", file.display());
            }
        }
    }
}

/// `cargo install --git` looks in every folder that is not hidden, and gives up if it has a choice.
#[test]
fn no_other_package_in_the_repository_has_a_binary() {
    let files =
        ignore::Walk::new(env!("CARGO_MANIFEST_DIR")).map(|entry| entry.unwrap().into_path());
    let has_binary = |manifest: &std::path::PathBuf| {
        ["src/main.rs", "src/bin"].iter().any(|path| manifest.with_file_name(path).exists())
            || std::fs::read_to_string(manifest).unwrap().contains("[[bin]]")
    };
    let found: Vec<_> =
        files.filter(|file| file.ends_with("Cargo.toml")).filter(has_binary).collect();
    assert_eq!(found, [Path::new(env!("CARGO_MANIFEST_PATH"))]);
}
