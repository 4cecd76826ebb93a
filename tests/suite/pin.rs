//! `pin`, `unpin`, and the settings file.

use serde_json::json;

use crate::gate::{LATE, gate};
use crate::run::WOBBLY;
use crate::support::{Project, entry, junit};

const SETTINGS: &str = ".config/flaky.toml";

#[test]
fn each_mode_decides_what_blocks() {
    let project = Project::cargo(WOBBLY);
    project.flaky(&["pin", "wobbly", "--never"]).exits(0);
    assert_eq!(entry(&project.json(&["run"], 1), "wobbly")["verdict"], "flaky");

    project.switch("broken", true);
    project.flaky(&["pin", "wobbly", "--mute"]).exits(0);
    assert_eq!(entry(&project.json(&["run"], 0), "wobbly")["verdict"], "excused");

    project.flaky(&["pin", "wobbly", "--skip"]).exits(0);
    let before = project.attempts("wobbly");
    assert_eq!(project.json(&["run"], 0)["counts"]["skipped"], 2);
    assert_eq!(project.attempts("wobbly"), before);

    project.flaky(&["unpin", "wobbly"]).exits(0);
    project.flaky(&["run"]).exits(1);
    project.flaky(&["unpin", "wobbly"]).exits(2);
    project.flaky(&["pin", "wibbly"]).exits(2).says("shop wobbly");
}

#[test]
fn an_expired_pin_stops_applying_and_says_so() {
    let project = Project::empty();
    gate(&project, "a", &[None], 0);
    project.flaky(&["pin", "t", "--mute", "--until", "2999-01-01"]).exits(0);
    gate(&project, "b", &[LATE], 0);
    project.write(SETTINGS, project.read(SETTINGS).replace("2999", "2001"));
    project.flaky(&["gate", "../attempt-0.xml", "--commit", "c"]).exits(1).says("expired");
}

#[test]
fn a_pin_whose_test_is_gone_is_reported_and_breaks_nothing() {
    let project = Project::cargo("#[test] fn stays() {} #[test] fn renamed() {}");
    project.source("tests/old.rs", "#[test] fn moved() {}");
    project.flaky(&["pin", "renamed"]).exits(0);
    project.flaky(&["pin", "moved", "--skip"]).exits(0);
    project.flaky(&["run", "stays"]).exits(0).never_says("no longer exists");

    project.source("src/lib.rs", "#[test] fn stays() {}");
    std::fs::remove_file(project.root.join("tests/old.rs")).unwrap();
    project
        .flaky(&["run"])
        .exits(0)
        .says("shop renamed no longer exists")
        .says("shop::old moved no longer exists");
    project.flaky(&["unpin", "moved"]).exits(0);
}

#[test]
fn pins_keep_the_files_comments_and_any_name_stays_text() {
    let project = Project::empty();
    let odd = "it's \"odd\" \\ ]] #1\n[[pin]]";
    project.write("r.xml", junit(&[(odd, None), ("plain", None)]).replace("#1\n", "#1&#10;"));
    project.flaky(&["gate", "r.xml"]).exits(0);
    let theirs = "# Ours.\r\nauto-quarantine = true # for now\r\n\r\n# The end.\r\n";
    project.write(SETTINGS, theirs);
    project.flaky(&["pin", "odd", "--reason", "see \"below\""]).exits(0);
    project.flaky(&["pin", "plain"]).exits(0);
    let pinned = project.read(SETTINGS);
    assert!(pinned.starts_with(theirs), "{pinned}");
    assert_eq!(entry(&project.json(&["status"], 0), odd)["pin"]["reason"], "see \"below\"");

    project.flaky(&["pin", "odd"]).exits(0);
    assert_eq!(project.read(SETTINGS), pinned);
    project.flaky(&["unpin", "odd"]).exits(0);
    project.flaky(&["unpin", "plain"]).exits(0);
    assert_eq!(project.read(SETTINGS), theirs);
}

#[test]
fn settings_saved_as_utf_16_are_read_and_a_mistyped_key_is_an_error() {
    let project = Project::empty();
    let text = "\u{feff}[[pin]]\nname = 't'\nmode = 'mute'\nuntil = '2999-01-01'\n";
    project.write(SETTINGS, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(entry(&project.json(&["status"], 0), "t")["quarantine"], json!("mute"));
    project.write(SETTINGS, "auto_quarantine = false\n");
    project.flaky(&["status"]).exits(2).says("auto_quarantine").says("`auto-quarantine`");
}

#[test]
fn a_skip_builds_only_the_packages_that_may_hold_a_namesake() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = ['a', 'b', 'broken']\nresolver = '3'\n");
    let sources = [
        ("a", "#[test] fn lone() {} #[test] fn shared() {}"),
        ("b", "#[test] fn shared() {}"),
        ("broken", "does not compile"),
    ];
    for (name, source) in sources {
        let manifest = format!("[package]\nname = '{name}'\nedition = '2024'\n");
        project.write(format!("{name}/Cargo.toml"), manifest);
        project.write(format!("{name}/src/lib.rs"), source);
    }
    project.flaky(&["status", "lone"]).exits(2).says("no test matches");
    assert!(!project.root.join("target").exists());

    let skip = |name| project.flaky(&["pin", name, "--skip", "-p", "a"]).exits(0).says("skips 1");
    skip("lone").never_says("Compiling b");
    skip("shared").says("retried, not skipped");
}

const LISTED: &str = r#"#[test] fn net_a() {}
#[test] fn net_b() {}
#[test] fn strict() {}
#[test] fn slow() {}
#[test] #[ignore = "Flaky on CI"] fn shelved() {}
#[test] #[ignore = "needs a GPU"] fn heavy() {}
#[test] #[cfg_attr(all(), ignore = "flaky here")] fn here() {}
#[test] #[cfg_attr(any(), ignore = "flaky there")] fn there() {}"#;

const BY_HAND: &str = r#"[profile.ci]
retries = { backoff = "fixed", count = 2 }
[[profile.default.overrides]]
filter = 'test(net_)'
retries = 3
[[profile.ci.overrides]]
filter = 'test(slow) | test(net_a)'
retries = 1
threads-required = 2
[[profile.ci.overrides]]
filter = 'test(strict)'
retries = 1
flaky-result = "fail"
[[profile.ci.overrides]]
filter = 'test(long_gone)'
retries = 1
[[profile.ci.overrides]]
filter = 'test(there)'
retries = 0
"#;

fn pinned(project: &Project) -> Vec<String> {
    let status = project.json(&["status"], 0);
    let told =
        |it: &serde_json::Value| format!("{} {}", it["name"], it["quarantine"]).replace('"', "");
    status["tests"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn import_takes_over_retry_overrides_and_flaky_ignores() {
    let project = Project::cargo(LISTED);
    project.write(".config/nextest.toml", BY_HAND);
    project.write(SETTINGS, "[[pin]]\nsuite = 'shop'\nname = 'net_b'\nmode = 'never'\n");
    (project.flaky(&["pin", "--import", "--dry-run"]).exits(0))
        .says("would pin 4 tests")
        .says("nextest.toml:2\n      no pin These retries are for every test")
        .says("has a pin shop net_b\n        then Delete this override.")
        .says("Delete the `retries` of this override, and keep the rest")
        .says("nextest.toml:12\n      no pin Keep this")
        .says("matches no test")
        .says("src/lib.rs:5\n         pin shop shelved\n        then Delete this `ignore`");
    assert_eq!(pinned(&project), ["net_b never"]);

    project.flaky(&["pin", "--import"]).exits(0);
    assert_eq!(
        pinned(&project),
        ["here retry", "net_a retry", "net_b never", "shelved retry", "slow retry"]
    );
    assert!(project.read(SETTINGS).contains("reason = \"Flaky on CI\""));
    assert!(project.read(".config/nextest.toml").starts_with(BY_HAND));
    let again = project.json(&["pin", "--import"], 0);
    assert_eq!(json!([again["tests"], again["sources"].as_array().unwrap().len()]), json!([[], 7]));
}

#[test]
fn a_filterset_pins_many_and_an_ignored_test_is_promised_no_retries() {
    let project = Project::cargo(LISTED);
    project
        .flaky(&["pin", "-E", "test(net_) | test(heavy)", "--mute"])
        .exits(0)
        .says("heavy: it is ignored");
    assert_eq!(pinned(&project), ["heavy mute", "net_a mute", "net_b mute"]);
    for name in ["shelved", "here"] {
        project.flaky(&["pin", name]).exits(0).says("it is ignored").never_says("gets retries");
    }
    project.flaky(&["pin", "there"]).exits(0).says("gets retries");
    project.flaky(&["pin", "-E", "test(nothing)"]).exits(2).says("matches no test");
    project.flaky(&["pin", "-E", "test("]).exits(2);
    project.flaky(&["pin", "slow", "-E", "all()"]).exits(2);
    project.flaky(&["pin"]).exits(2);
}
