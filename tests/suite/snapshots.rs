//! What people read. After a wanted change, `INSTA_UPDATE=always` writes the snapshots anew.

use std::io::Read;

use regex::Regex;

use crate::support::{Project, Ran, junit};

const UNEQUAL: &str = "assertion `left == right` failed&#10;  left: 2&#10; right: 3";

/// Without what differs from run to run.
fn steady(text: &str) -> String {
    let masks = [
        (r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "[date]"),
        (r"\b[0-9a-f]{10}\b", "[ commit ]"),
        (r"linux-\w+", "[platform]"),
        (r"\b[\d.]+ m?s\b", "[time]"),
    ];
    masks.into_iter().fold(text.replace('\r', ""), |text, (pattern, mask)| {
        Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned()
    })
}

/// What a terminal of 80 columns shows of standard output.
fn at_terminal(project: &Project, args: &[&str]) -> String {
    use rustix::{pty, termios};
    let screen = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let size = termios::Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&screen, size).unwrap();
    let name = pty::ptsname(&screen, []).unwrap().into_string().unwrap();
    let terminal = std::fs::File::options().write(true).open(name).unwrap();
    let mut child = (project.flaky_command(args).arg("--color=never").env_remove("COLUMNS"))
        .stdout(terminal)
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    // The read ends with an error once the last writer has gone.
    let _ = std::fs::File::from(screen).read_to_end(&mut shown);
    child.wait().unwrap();
    steady(&String::from_utf8(shown).unwrap())
}

fn with_a_flake_and_a_break() -> Project {
    let project = Project::empty();
    project.write(".gitignore", "*.xml");
    project.commit();
    let late =
        "the payment service did not answer within the time that the cart was willing to wait";
    let first = junit(&[("adds", None), ("pays", Some(late)), ("totals", Some("UNEQUAL"))]);
    project.write("first.xml", first.replace("UNEQUAL", UNEQUAL));
    project.write("again.xml", junit(&[("pays", None)]));
    project
}

const GATE: [&str; 4] = ["gate", "first.xml", "--retried", "again.xml"];

#[test]
fn a_summary_and_the_status_at_80_columns() {
    let project = with_a_flake_and_a_break();
    insta::assert_snapshot!("summary", at_terminal(&project, &GATE));
    insta::assert_snapshot!("status", at_terminal(&project, &["status"]));
    insta::assert_snapshot!("status_of_one_test", at_terminal(&project, &["status", "pays"]));
}

#[test]
fn a_summary_as_markdown() {
    let ran = with_a_flake_and_a_break().flaky(&[&GATE[..], &["--markdown=-"]].concat());
    insta::assert_snapshot!("markdown", steady(&ran.exits(1).stdout));
}

#[test]
fn a_green_run_explains_the_runner_s_error() {
    let project = Project::cargo(r#"#[test] fn t() { assert_eq!(in_run("t").min(2), 2) }"#);
    let ran = project.flaky(&["run", "--no-vet"]).exits(0).says("error: test run failed");
    insta::assert_snapshot!("green_run", steady(&ran.stdout));
}

#[test]
fn stress_does_not_say_that_a_test_passed() {
    let project = Project::cargo("#[test] fn t() {}");
    let ran = project.flaky(&["stress", "t", "--runs=20"]).exits(0);
    ran.says("NO FAILURE").says("not reproduced in").never_says("PASSED");
}

#[test]
fn each_command_s_help_has_the_options_that_it_uses() {
    let project = Project::empty();
    let option = Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap();
    let commands = "run,gate,status,report,issues,repeat,stress,diagnose,verify,bisect,fix,pin,unpin,\
        profile,history path,history import,history merge,history sync,history export,history prune,\
        mcp,completions";
    let line = |command: &str| {
        let help =
            Ran::from(project.flaky_command(&[]).args(command.split(' ')).arg("-h")).exits(0);
        let options = option.captures_iter(&help.stdout).map(|found| found[1].to_owned());
        format!("{command}: {}\n", Vec::from_iter(options).join(" "))
    };
    insta::assert_snapshot!("options", commands.split(',').map(line).collect::<String>());
}
