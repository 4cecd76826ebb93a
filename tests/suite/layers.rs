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

const PROVOKE_ROWS: [&[&str]; 8] = [
    &["bisect"],
    &["stress.rs", "diagnose", "verify"],
    &["search", "repeat"],
    &["levers"],
    &["subject", "binary", "command.rs"],
    &["outside"],
    &["executor"],
    &["case", "budget.rs", "log.rs"],
];

#[test]
fn a_folder_imports_only_from_the_rows_below_its_own() {
    assert_layers("src", "crate", &ROWS);
    assert_layers("src/provoke", "crate::provoke", &PROVOKE_ROWS);
}

fn assert_layers(source: &str, module: &str, rows: &[&[&str]]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    for (row, folders) in rows.iter().enumerate() {
        for folder in *folders {
            let files =
                ignore::Walk::new(source.join(folder)).map(|entry| entry.unwrap().into_path());
            for file in
                files.filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
            {
                let text = std::fs::read_to_string(&file).unwrap();
                let mut forbidden =
                    rows[..=row].iter().copied().flatten().filter(|other| *other != folder);
                let upward = forbidden.find(|other| {
                    text.contains(&format!("{module}::{}", other.trim_end_matches(".rs")))
                });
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
