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
