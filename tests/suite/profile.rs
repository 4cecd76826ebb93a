//! The generated profile, used by plain nextest.

use crate::run::WOBBLY;
use crate::support::{Project, Ran};

const NEXTEST: &str = ".config/nextest.toml";

fn plain_nextest(project: &Project) -> Ran {
    Ran::from(project.command("cargo").args(["nextest", "run", "-P", "quarantine"]))
}

#[test]
fn plain_nextest_retries_and_skips_and_survives_renames() {
    let project = Project::cargo("#[test] fn stays() {}");
    project.source("tests/api.rs", &format!("{WOBBLY} #[test] fn hopeless() {{ panic!() }}"));
    project.flaky(&["pin", "hopeless", "--skip"]).exits(0);
    project.flaky(&["run", "--no-vet"]).exits(0);
    project.flaky(&["profile", "--check"]).exits(1);
    project.flaky(&["profile"]).exits(0);
    project.flaky(&["profile", "--check"]).exits(0);
    plain_nextest(&project).exits(0).says("1 flaky").never_says("hopeless");

    std::fs::remove_file(project.root.join("tests/api.rs")).unwrap();
    plain_nextest(&project).exits(0);
}

#[test]
fn an_empty_history_keeps_what_the_team_committed() {
    let project = Project::cargo(WOBBLY);
    project.flaky(&["run"]).exits(0);
    project.flaky(&["profile"]).exits(0);
    let committed = project.read(NEXTEST);
    project.flaky(&["profile", "--history", "../fresh"]).exits(0).says("retries 1 test");
    assert_eq!(project.read(NEXTEST), committed);

    project.flaky(&["pin", "wobbly", "--never"]).exits(0);
    assert!(!project.read(NEXTEST).contains("wobbly"));
}

#[test]
fn a_base_keeps_its_overrides_scripts_and_default_filter() {
    let project = Project::cargo(&format!(
        r#"{WOBBLY}
        #[test] fn left_out() {{ panic!() }}
        #[test] fn overridden() {{ assert!(attempt("overridden") > 1) }}
        #[test] fn scripted() {{ assert_eq!(std::env::var("READY").unwrap(), "yes") }}"#
    ));
    let theirs = r#"experimental = ["setup-scripts"] # needed below

[scripts.setup.ready]
command = ["sh", "-c", "echo READY=yes >> $NEXTEST_ENV"]

[profile.ci]
default-filter = 'not test(left_out)'
flaky-result = "fail"

[[profile.ci.scripts]]
filter = 'test(scripted)'
setup = 'ready'

[[profile.ci.overrides]]
filter = 'test(overridden)'
retries = { backoff = "fixed", count = 1 }
flaky-result = "pass"
# The end."#;
    project.write(NEXTEST, theirs);
    project.flaky(&["profile", "--base", "absent"]).exits(2);
    project.flaky(&["profile", "--base", "ci"]).exits(0);
    project.flaky(&["pin", "wobbly"]).exits(0);
    assert!(project.read(NEXTEST).starts_with(theirs));
    plain_nextest(&project).exits(0).says("2 flaky");
}

#[test]
fn a_name_that_two_binaries_share_is_never_skipped_there() {
    let project = Project::cargo("#[test] fn works() { attempt(\"lib\"); }");
    project.source("tests/api.rs", "#[test] fn works() { attempt(\"api\"); }");
    // Another profile may run the binary that this one leaves out.
    project.write(NEXTEST, "[profile.default]\ndefault-filter = 'not kind(lib)'\n");
    project.flaky(&["pin", "shop::api works", "--skip"]).exits(0).says("retried, not skipped");
    project.write(NEXTEST, "");
    project.flaky(&["profile"]).exits(0);
    plain_nextest(&project).exits(0);
    project.flaky(&["run"]).exits(0);
    assert_eq!((project.attempts("lib"), project.attempts("api")), (2, 1));
}

#[test]
fn a_profile_of_that_name_that_the_user_wrote_is_left_alone() {
    let project = Project::cargo(WOBBLY);
    project.write(NEXTEST, "[profile.quarantine]\nretries = 9\n");
    project.flaky(&["profile"]).exits(2).says("--base");
    assert_eq!(project.read(NEXTEST), "[profile.quarantine]\nretries = 9\n");
}

/// A harness of its own can give a test any name. This one lists those in the file `names`.
#[test]
fn a_filterset_that_we_write_matches_exactly_its_tests() {
    use cargo_flaky::model::TestId;
    use cargo_flaky::runner::nextest::filterset;

    let project = Project::cargo("");
    project.write(
        "Cargo.toml",
        project.read("Cargo.toml") + "[[test]]\nname = 'any'\nharness = false\n",
    );
    project.write(
        "tests/any.rs",
        r#"fn main() {
            if !std::env::args().any(|arg| arg == "--ignored") {
                std::fs::read_to_string("names").unwrap().lines().for_each(|name| println!("{name}: test"));
            }
        }"#,
    );
    let letters: Vec<_> = "abu/\\()|&,=~#*'\" \t{}é[]-".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let name = |_| (0..random.usize(1..7)).filter_map(|_| random.choice(&letters)).collect();
    let names: std::collections::BTreeSet<String> = (0..600).map(name).collect();
    project.write("names", names.iter().map(|name| format!("{name}\n")).collect::<String>());
    let wanted: Vec<_> = names.iter().map(String::as_str).step_by(2).collect();
    assert_eq!(filterset::names_in(&filterset::names(wanted.clone(), "\n  ")), wanted);

    let tests: Vec<_> = wanted.iter().map(|name| TestId::new("shop::any", *name)).collect();
    let mut list = project.command("cargo");
    list.args(["nextest", "list", "--message-format=json"]);
    list.args(filterset::exactly(&tests).into_iter().flat_map(|filter| ["-E".into(), filter]));
    let listed = Ran::from(&mut list).exits(0).json();
    let cases = listed["rust-suites"]["shop::any"]["testcases"].as_object().unwrap();
    let matched: Vec<_> = cases
        .iter()
        .filter(|(_, case)| case["filter-match"]["status"] == "matches")
        .map(|(name, _)| name)
        .collect();
    assert_eq!(matched, wanted);
}

#[test]
fn under_run_today_s_pins_decide_what_is_skipped() {
    let project = Project::cargo("#[test] fn smoke() { panic!() } #[test] fn other() {}");
    project.write(NEXTEST, "[profile.default]\ndefault-filter = 'not test(left_out)'\n");
    project.flaky(&["pin", "smoke", "--skip", "--until", "2999-01-01"]).exits(0);
    let failed =
        |code| project.json(&["run", "-P", "quarantine"], code)["counts"]["failed"].clone();
    assert_eq!(failed(0), 0);

    project.write(
        "tests/api.rs",
        "#[test] fn smoke() { panic!() } #[test] fn left_out() { panic!() }",
    );
    assert_eq!(failed(1), 1);
    project.write(".config/flaky.toml", project.read(".config/flaky.toml").replace("2999", "2001"));
    assert_eq!(failed(1), 2);
}
