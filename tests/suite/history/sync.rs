//! `history sync`, to a folder and to a git ref.

use super::commands::{default_store, verified};
use super::samples::*;
use super::{ids, numbers};
use crate::support::{Project, Ran};

const REF: &str = "refs/flaky/history";

/// A committed project whose `origin` is a bare repository beside it.
fn with_origin() -> Project {
    let project = Project::empty();
    for text in ["one", "two"] {
        project.write("sub/file", text);
        project.commit();
    }
    project.git(&["clone", "--quiet", "--bare", ".", "../origin.git"]);
    project.git(&["remote", "add", "origin", "../origin.git"]);
    project
}

fn in_origin(project: &Project, args: &[&str]) -> String {
    project.git(&[&["--git-dir=../origin.git"], args].concat())
}

/// Syncs the history called `name`, which lies beside the project.
fn sync(project: &Project, name: &str, args: &[&str]) -> Ran {
    project
        .flaky(&[&["history", "sync", "--history", &format!("../{name}")], args].concat())
        .exits(0)
}

const STORES: [&str; 2] = ["../store", "git:origin"];

#[test]
fn it_pulls_by_default_and_pushes_only_when_told() {
    for shared in STORES {
        let project = with_origin();
        let [a, b] = ["a", "b"].map(|name| store(project.outside(name), None));
        fill(&a, 0..7);
        fill(&store(&a.root, Some("x")), [50]);
        a.note(&verified("t")).unwrap();
        fill(&b, 5..9);

        sync(&project, "a", &[shared, "--push"]).says("pushed 8 new runs and 1 finding");
        sync(&project, "b", &[shared]).says("Pulled 6 new runs").never_says("warning");
        assert_eq!((ids(&b), ids(&store(&b.root, Some("x")))), (numbers(0..9), vec![50]));
        assert_eq!(b.notes(), [verified("t")]);
        sync(&project, "a", &[shared]).says("Pulled 0 new runs");
        sync(&project, "b", &[shared, "--push"]).says("pushed 2 new runs");
        sync(&project, "a", &[shared]);
        assert_eq!(runs_in(&a), runs_in(&b));
    }
}

#[test]
fn a_store_that_cannot_be_reached_costs_a_warning() {
    let project = with_origin();
    let ours = default_store(&project, None);
    fill(&ours, 0..3);
    let before = files_in(&ours.root);
    for args in [["gone", "--"], ["sub/file/x", "--push"], ["git:gone", "--"], ["git:-u", "--push"]]
    {
        let ran = project.flaky(&[&["--json", "history", "sync"], &args[..]].concat());
        assert_eq!(ran.exits(0).says("warning: cannot sync").json()["synced"], false);
    }
    assert_eq!(files_in(&ours.root), before);
}

#[test]
fn a_url_is_not_taken_for_a_folder_and_its_token_is_not_shown() {
    let project = with_origin();
    for store in ["s3://bucket/flaky", "git@host.invalid:team/shop", "git:", ""] {
        project.flaky(&["history", "sync", store, "--push"]).exits(2).says("names no store");
    }
    let url = "git:file://me:hunter2secret@/nowhere";
    project
        .flaky(&["--json", "history", "sync", url])
        .exits(0)
        .says("cannot")
        .never_says("hunter2");
}

#[test]
fn the_users_repository_stays_as_it_is_whatever_its_settings() {
    let project = with_origin();
    project.git(&["tag", "--annotate", "--message=Mine", "mine"]);
    project.write("staged", "1");
    project.git(&["add", "staged"]);
    project.write("staged", "2");
    for setting in
        ["commit.gpgSign", "push.gpgSign", "push.followTags", "fetch.prune", "core.autocrlf"]
    {
        project.git(&["config", setting, "true"]);
    }
    let state = || {
        let mut files = files_in(&project.root);
        files.retain(|path, _| !path.starts_with(project.root.join(".git/objects")));
        files
    };
    let (before, refs) = (state(), in_origin(&project, &["for-each-ref", "--format=%(refname)"]));
    for number in 0..2 {
        fill(&store(project.outside("a"), None), [number]);
        sync(&project, "a", &["git:origin", "--push"]).never_says("warning");
    }
    assert!(state() == before);
    assert_eq!(
        in_origin(&project, &["for-each-ref", "--format=%(refname)"]),
        format!("{REF}\n{refs}")
    );
}

#[test]
fn it_works_in_a_shallow_clone_without_an_identity_and_outside_git() {
    let project = with_origin();
    let url = format!("file://{}", project.outside("origin.git").display());
    in_origin(&project, &["config", "uploadpack.allowFilter", "true"]);
    project.git(&["clone", "--quiet", "--depth=1", "--filter=blob:none", &url, "../shallow"]);
    let places = [
        ("project/sub", "git:../../origin.git"),
        ("shallow", "git:origin"),
        ("state", &format!("git:{url}")),
    ];
    for ((dir, remote), number) in places.into_iter().zip(0..) {
        let ours = store(project.outside(&format!("history-{number}")), None);
        fill(&ours, [number]);
        let args = ["history", "sync", remote, "--push", "--history", ours.root.as_str()];
        let mut command = project.flaky_command(&args);
        for name in ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"] {
            command.env_remove(format!("GIT_{name}"));
        }
        Ran::from(command.current_dir(project.outside(dir))).exits(0).says("pushed 1 new run");
        assert_eq!(ids(&ours), numbers(0..number + 1));
    }
}

#[test]
fn the_store_holds_no_more_than_the_history_needs() {
    let project = with_origin();
    for number in 0..12 {
        fill(&store(project.outside("a"), None), [number]);
        for shared in STORES {
            sync(&project, "a", &[shared, "--push"]);
        }
    }
    assert!(files_in(project.outside("store")).len() <= 5);
    assert!(in_origin(&project, &["ls-tree", "-r", REF]).lines().count() <= 5);
    assert_eq!(in_origin(&project, &["rev-list", "--count", REF]), "1");
}

#[test]
fn what_else_the_ref_holds_stays_and_a_damaged_file_in_it_is_named() {
    let project = with_origin();
    let ours = store(project.outside("a"), None);
    let damaged = format!("{}/{}.seg", ours.dir().file_name().unwrap(), "0".repeat(32));
    for path in [&damaged, "README", "deep/er/file", ".hidden/x"] {
        project.write(path, "theirs");
    }
    project.commit();
    project.git(&["push", "--quiet", "origin", &format!("HEAD:{REF}")]);
    let before = in_origin(&project, &["ls-tree", "-r", REF]);
    fill(&ours, [0]);
    sync(&project, "a", &["git:origin", "--push"])
        .says("pushed 1")
        .says(&damaged[damaged.len() - 36..]);
    let after = in_origin(&project, &["ls-tree", "-r", REF]);
    assert!(before.lines().all(|line| after.contains(line)), "{after}");
}

#[test]
fn pruned_runs_come_back_only_by_a_merge_and_pruning_reaches_no_one_else() {
    for shared in STORES {
        let project = with_origin();
        let [a, b, c] = ["a", "b", "c"].map(|name| store(project.outside(name), None));
        fill(&a, 0..10);
        sync(&project, "a", &[shared, "--push"]);
        project.flaky(&["history", "prune", "--keep=2", "--history=../a"]).exits(0);
        fill(&a, 10..20);
        sync(&project, "a", &[shared, "--push"]);
        sync(&project, "b", &[shared]);
        assert_eq!((ids(&a), ids(&b)), (numbers(8..20), numbers(0..20)));

        project.flaky(&["history", "prune", "--keep=5", "--store", shared]).exits(0);
        sync(&project, "b", &[shared, "--push"]).says("pushed 0 new runs");
        sync(&project, "c", &[shared]);
        assert_eq!((ids(&b), ids(&c)), (numbers(0..20), numbers(15..20)));

        project.flaky(&["history", "merge", "../b", "--history=../a"]).exits(0);
        assert_eq!(ids(&a), numbers(0..20));
    }
}

#[test]
fn a_push_that_the_remote_refuses_still_pulls() {
    let project = with_origin();
    let [a, b] = ["a", "b"].map(|name| store(project.outside(name), None));
    fill(&a, [0]);
    fill(&b, [1]);
    sync(&project, "a", &["git:origin", "--push"]);
    in_origin(&project, &["config", "receive.hideRefs", "refs/flaky"]);
    sync(&project, "b", &["git:origin", "--push"]).says("warning").says("Pulled 1 new run");
    assert_eq!(ids(&b), [0, 1]);
}

#[test]
fn the_repositorys_own_credentials_are_sent_and_nobody_is_asked_for_others() {
    use std::io::{BufRead, BufReader, Write};
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git:http://{}/shop.git", server.local_addr().unwrap());
    let (sender, headers) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(|line| drop(sender.send(line)));
            let _ = client.write_all(
                b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nConnection: close\r\n\r\n",
            );
        }
    });
    let project = with_origin();
    project.git(&["config", "http.extraHeader", "X-Token: theirs"]);
    let mut command = project.flaky_command(&["history", "sync", &url]);
    Ran::from(command.env("no_proxy", "*").env("LC_ALL", "C")).exits(0).says("prompts disabled");
    assert!(headers.try_iter().any(|line| line == "X-Token: theirs"));
}

#[test]
fn a_sha256_remote_is_reached_from_outside_a_repository() {
    let project = Project::empty();
    project.git(&["init", "--quiet", "--bare", "--object-format=sha256", "../origin.git"]);
    let [a, b] = ["a", "b"].map(|name| store(project.outside(name), None));
    fill(&a, 0..3);
    sync(&project, "a", &["git:../origin.git", "--push"]).never_says("warning");
    sync(&project, "b", &["git:../origin.git"]).never_says("warning");
    assert_eq!(b.load().0.runs.len(), 3);
}
