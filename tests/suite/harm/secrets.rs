//! No secret reaches history or a shared store.

use std::path::Path;

use crate::history::samples::files_in;
use crate::support::{Project, Ran, junit};

/// What each file of a history holds, behind its 80 bytes of header.
fn stored_text(root: &Path) -> String {
    let mut files = files_in(root);
    files.retain(|path, _| path.extension().is_some_and(|it| it == "seg"));
    let plain = files.values().flat_map(|bytes| zstd::decode_all(&bytes[80..]).unwrap());
    String::from_utf8_lossy(&Vec::from_iter(plain)).into_owned()
}

#[test]
fn neither_a_message_a_name_nor_the_page_of_the_job_holds_a_secret() {
    let project = Project::empty();
    let tests = [
        ("connects", Some("no postgres://app:s3cr3t-by-shape@db/shop")),
        ("compares", Some("assert 's3cr3t-01234...hijABCDEFGHIJ' == 'x'")),
        ("logs_in[s3cr3t-0123456789abcdefghijABCDEFGHIJ]", None),
    ];
    project.write("report.xml", junit(&tests));
    let mut gate = project.flaky_command(&["gate", "report.xml", "--history=../history"]);
    gate.env("DEPOT_TOKEN", "s3cr3t-0123456789abcdefghijABCDEFGHIJ");
    gate.env("JENKINS_URL", "x").env("BUILD_URL", "https://bot:s3cr3t-of-ci@ci.example/7");
    Ran::from(&mut gate).exits(1);

    let stored = stored_text(&project.outside("history"));
    assert!(!stored.contains("s3cr3t") && !stored.contains("ABCDEFGH"), "{stored}");
    for kept in ["postgres://app:***@db/shop", "logs_in[***]", "https://bot:***@ci.example/7"] {
        assert!(stored.contains(kept), "{stored}");
    }
}

/// Format 1 masked no secret by its shape. The fixture has one in messages, a name and a note.
#[test]
fn a_push_masks_what_an_older_release_stored_on_either_side() {
    let project = Project::fixture("history-v1-secrets");
    let old = project.root.to_str().unwrap();
    assert!(stored_text(&project.root).contains("s3cr3t"));
    project.flaky(&["--history=.", "history", "sync", "../store", "--push"]).exits(0);
    let stored = stored_text(&project.outside("store"));
    assert!(stored.contains("app:***@db") && !stored.contains("s3cr3t"), "{stored}");

    let runs = || project.json(&["--history=.", "history", "export"], 0);
    let before = runs();
    project.flaky(&["--history=../empty", "history", "sync", old, "--push"]).exits(0);
    assert!(!stored_text(&project.root).contains("s3cr3t"));
    assert_eq!(runs(), before);
    assert_eq!(
        project.json(&["--history=.", "history", "export", "--notes"], 0)["notes"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}
