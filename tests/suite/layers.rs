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

/// The modules that a file's `use` items name, as paths from the crate's root.
fn imports(tree: &syn::UseTree, mut path: Vec<String>, found: &mut Vec<Vec<String>>) {
    match tree {
        syn::UseTree::Path(step) => {
            match step.ident.to_string() {
                name if name == "crate" => path.clear(),
                name if name == "super" => drop(path.pop()),
                name if name == "self" => {}
                name => path.push(name),
            }
            imports(&step.tree, path, found);
        }
        syn::UseTree::Group(all) => {
            all.items.iter().for_each(|it| imports(it, path.clone(), found))
        }
        syn::UseTree::Name(syn::UseName { ident })
        | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
            found.push([path, vec![ident.to_string()]].concat());
        }
        syn::UseTree::Glob(_) => found.push(path),
    }
}

#[test]
fn the_modules_of_one_folder_import_each_other_in_no_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut edges = std::collections::BTreeSet::new();
    for file in ignore::Walk::new(&source).map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_none_or(|it| it != "rs") {
            continue;
        }
        let name = file.strip_prefix(&source).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: Vec<_> = parts.filter(|part| part != "mod").collect();
        let mut used = Vec::new();
        for item in syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap().items {
            if let syn::Item::Use(item) = item {
                imports(&item.tree, module.clone(), &mut used);
            }
        }
        for other in used {
            if let Some(at) = module.iter().zip(&other).position(|(ours, theirs)| ours != theirs) {
                edges.insert((module[..=at].join("::"), other[..=at].join("::")));
            }
        }
    }
    assert!(edges.contains(&("formats::recognise".into(), "formats::log".into())));
    // What imports nothing that is left is in no circle.
    let is_leaf = |edges: &std::collections::BTreeSet<(String, String)>, module: &String| {
        edges.iter().all(|(from, _)| from != module)
    };
    while let Some(edge) = edges.iter().find(|(_, to)| is_leaf(&edges, to)).cloned() {
        edges.remove(&edge);
    }
    assert!(edges.is_empty(), "{edges:?}");
}
