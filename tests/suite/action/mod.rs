//! The GitHub Action, through its real steps.

mod install;
mod runner;

use serde_json::{Value, json};

use crate::support::{Project, Ran, junit};
use runner::{GitHub, Job, MAIN};

const RESULTS: (&str, &str) = ("results", "results.xml");
const FLAKE: Option<&str> = Some("connection refused");

fn repository() -> GitHub {
    let project = Project::empty();
    project.write(".gitignore", "*.xml\n");
    // Whether a flake is excused then shows which history a job got.
    project.write(".config/flaky.toml", "trust-history = true\n");
    project.commit();
    GitHub::hosting(project)
}

fn change_code(github: &GitHub) {
    github.project.write("code.txt", github.project.git(&["rev-parse", "HEAD"]));
    github.project.commit();
}

/// The results of a test run of its own, in which `pays` fails with `failure`.
fn write_results(github: &GitHub, file: &str, failure: Option<&str>) {
    let report = junit(&[("adds", None), ("pays", failure)]);
    github.project.write(file, format!("{report}<!-- {} -->", jiff::Timestamp::now()));
}

fn gate(github: &GitHub, job: &Job, failure: Option<&str>) -> Ran {
    write_results(github, RESULTS.1, failure);
    job.uses(&[RESULTS]).0
}

/// Shows `pays` to be flaky in the jobs that `job` makes, and moves on to other code.
fn teach<'a>(github: &'a GitHub, job: impl Fn() -> Job<'a>) {
    gate(github, &job(), FLAKE).exits(1);
    gate(github, &job(), None).exits(0);
    change_code(github);
}

/// `status` on the history that a pull request gets.
fn status(github: &GitHub) -> Value {
    write_results(github, RESULTS.1, None);
    let (_, outputs) = github.job("pull_request", "refs/pull/1/merge").uses(&[RESULTS]);
    github.project.json(&["status", "--history", &outputs["history"], "--env", &outputs["env"]], 0)
}

#[test]
fn a_red_run_is_saved_and_its_re_run_proves_the_test_flaky() {
    let github = repository();
    let first = github.push();
    gate(&github, &first, FLAKE).exits(1).says("::error ");
    assert!(first.summary().contains("`shop pays`"));

    let run = &first.variables["GITHUB_RUN_ID"];
    let again = github.push().set("GITHUB_RUN_ID", run).set("GITHUB_RUN_ATTEMPT", "2");
    gate(&github, &again, None).exits(0);

    let status = status(&github);
    assert_eq!((&status["runs"], &status["tests"][0]["state"]), (&json!(2), &json!("flaky")));
    assert_eq!(github.project.git(&["status", "--porcelain"]), "");
}

#[test]
fn pushes_and_manual_and_scheduled_runs_on_the_default_branch_write() {
    let github = repository();
    for event in ["push", "workflow_dispatch", "schedule"] {
        gate(&github, &github.job(event, MAIN), None).exits(0);
    }
    assert_eq!(status(&github)["runs"], 3);
}

#[test]
fn everything_else_reads_and_saves_nothing() {
    let github = repository();
    teach(&github, || github.push());
    for (event, reference) in [
        ("pull_request", "refs/pull/7/merge"),
        ("pull_request_target", MAIN),
        ("issue_comment", MAIN),
        ("merge_group", "refs/heads/gh-readonly-queue/main/pr-7-0a1b"),
        ("push", "refs/heads/feature"),
        ("push", "refs/tags/v1"),
        ("workflow_dispatch", "refs/heads/feature"),
    ] {
        gate(&github, &github.job(event, reference), FLAKE).exits(0).says("::warning ");
        assert_eq!(github.cache.borrow().len(), 2, "{event} on {reference}");
    }
}

#[test]
fn a_fork_is_excused_known_flakes_only_and_cannot_bring_its_own_history() {
    let github = repository();
    teach(&github, || github.push());
    let fork = || github.job("pull_request", "refs/pull/7/merge").set("GITHUB_HEAD_REF", "main");
    gate(&github, &fork(), Some("expected 3, got 4")).exits(1);
    write_results(&github, RESULTS.1, FLAKE);
    let (ran, outputs) = fork().uses(&[RESULTS]);
    ran.exits(0);
    assert_eq!(github.cache.take().len(), 2);

    // The cache has now been evicted.
    std::fs::rename(&outputs["history"], github.project.root.join(".cargo-flaky-cache")).unwrap();
    gate(&github, &fork(), FLAKE).exits(1);
}

#[test]
fn each_matrix_job_has_its_own_history_whatever_the_order_of_its_keys() {
    let github = repository();
    let job = |matrix: Value| {
        let mut job = github.push();
        job.matrix = matrix;
        job
    };
    teach(&github, || job(json!({ "client": { "v": 1 }, "server": { "v": 2 } })));
    gate(&github, &job(json!({ "client": { "v": 2 }, "server": { "v": 1 } })), FLAKE).exits(1);
    gate(&github, &job(json!({ "client": { "v": 1 }, "server": { "v": 22 } })), FLAKE).exits(1);
    gate(&github, &job(json!({ "server": { "v": 2 }, "client": { "v": 1 } })), FLAKE).exits(0);
}

#[test]
fn other_jobs_workflows_and_systems_have_their_own_history() {
    let github = repository();
    teach(&github, || github.push());
    for (name, value) in [
        ("GITHUB_JOB", "tes"),
        ("GITHUB_WORKFLOW_REF", "team/shop/.github/workflows/nightly.yml@refs/heads/main"),
        ("RUNNER_OS", "macOS"),
    ] {
        gate(&github, &github.push().set(name, value), FLAKE).exits(1);
    }
    gate(&github, &github.push(), FLAKE).exits(0);
}

#[test]
fn each_use_in_a_job_has_its_own_history() {
    let github = repository();
    // Shared history would take one use's failure and the other's pass for a flake.
    for _ in 0..2 {
        let job = github.push();
        gate(&github, &job, None).exits(0);
        gate(&github, &job, FLAKE).exits(1);
    }
    assert_eq!(status(&github)["runs"], 2);
}

#[test]
fn a_run_id_in_the_file_name_does_not_split_the_history_and_env_joins_two() {
    let github = repository();
    let name = |job: Job, env| {
        let file = format!("results-{}.xml", job.variables["GITHUB_RUN_ID"]);
        write_results(&github, &file, None);
        job.uses(&[("results", &file), ("env", env)]).1["env"].clone()
    };
    assert_eq!(name(github.push(), ""), name(github.push(), ""));
    assert_eq!(name(github.push().set("GITHUB_JOB", "other"), "unit"), "unit");
}

#[test]
fn runs_that_overlap_both_stay() {
    let github = repository();
    gate(&github, &github.push(), None).exits(0);
    let mut slow = github.push();
    slow.meanwhile = Some(Box::new(|| drop(gate(&github, &github.push(), None).exits(0))));
    gate(&github, &slow, None).exits(0).never_says("warning");
    assert_eq!(status(&github)["runs"], 3);
}

#[test]
fn a_synced_store_outlives_the_cache() {
    let github = repository();
    let store = github.project.outside("store");
    std::fs::create_dir(&store).unwrap();
    for (failure, code) in [(FLAKE, 1), (None, 0), (FLAKE, 0)] {
        write_results(&github, RESULTS.1, failure);
        github.push().uses(&[RESULTS, ("sync", store.to_str().unwrap())]).0.exits(code);
        github.cache.take();
    }
}

#[test]
fn without_results_it_runs_the_rust_tests() {
    let github = GitHub::hosting(Project::cargo(
        "#[test] fn flakes() { assert!(attempt(\"flakes\") > 1); }\n#[test] fn breaks() { panic!(); }",
    ));
    let job = github.push();
    let (ran, _) = job.uses(&[("args", "--lib --diagnose-time 3s -- 'flakes'")]);
    ran.exits(0).says("::warning file=src/lib.rs,line=1,").says("Diagnosing");
    assert!(job.summary().contains("1 flaky") && job.summary().contains("Cause:"));
    github.push().uses(&[]).0.exits(1).says("::error file=src/lib.rs,line=2,");
    assert_eq!(github.cache.borrow().len(), 2);

    for (reference, diagnose) in [(MAIN, "false"), ("refs/heads/feature", "true")] {
        github.project.switch("flakes", false);
        let inputs = [("args", "--no-vet flakes"), ("env", reference), ("diagnose", diagnose)];
        github
            .job("push", reference)
            .uses(&inputs)
            .0
            .exits(0)
            .says("1 flaky")
            .never_says("Diagnosing");
    }
}

#[test]
fn issues_are_kept_from_the_default_branch_and_change_no_verdict() {
    let github = repository();
    let gh = crate::issues::gh::Gh::beside(&github.project);
    let path = gh.before(&github.project.command("true"));
    teach(&github, || github.push());
    let with_issues = |event, reference, failure| {
        write_results(&github, RESULTS.1, failure);
        let job = github.job(event, reference).set("PATH", path.to_str().unwrap());
        job.uses(&[RESULTS, ("issues", "true")]).0
    };
    for (event, reference) in [("pull_request_target", MAIN), ("push", "refs/heads/feature")] {
        with_issues(event, reference, None).exits(0);
    }
    assert_eq!(gh.github().requests, [""; 0]);
    with_issues("push", MAIN, Some("another failure"))
        .exits(1)
        .says("opened Flaky test: `shop pays`");
    gh.github().logged_out = true;
    with_issues("schedule", MAIN, None).exits(0).says("could not be updated");
    github.push().uses(&[RESULTS, ("issues", "yes")]).0.exits(2).says("true or false");
}

#[test]
fn a_command_is_run_and_retried_and_has_a_history_of_its_own() {
    let github = repository();
    write_results(&github, "first.xml", FLAKE);
    write_results(&github, "again.xml", None);
    let command = ("command", "sh -c 'cp first.xml results.xml; exit 1'\n");
    let job = github.push();
    job.uses(&[command, RESULTS, ("rerun", "cat again.xml"), ("args", "--no-vet")]).0.exits(0);
    assert!(job.summary().contains("1 flaky"));

    let (ran, outputs) = github.push().uses(&[("command", "make test")]);
    ran.exits(2).says("--results");
    assert_eq!(outputs["env"], "ci.yml test make test");
    github.push().uses(&[command, RESULTS, ("exit-code", "1")]).0.exits(2).says("no 'command'");
}

#[test]
fn gate_is_told_the_exit_code_the_retries_and_whether_to_trust_history() {
    let github = repository();
    github.project.write(".config/flaky.toml", "");
    github.project.commit();
    let gate = |failure, inputs: &[(&str, &str)]| {
        write_results(&github, RESULTS.1, failure);
        write_results(&github, "again.xml", None);
        github.push().uses(&[&[RESULTS], inputs].concat()).0
    };
    gate(None, &[("exit-code", "1")]).exits(1).says("exited with 1");
    gate(FLAKE, &[("exit-code", "1"), ("retried", "again.xml\n")]).exits(0);
    change_code(&github);
    gate(FLAKE, &[("trust-history", "true")]).exits(0);
    gate(FLAKE, &[]).exits(1);
    gate(FLAKE, &[("trust-history", "yes")]).exits(2);
}

#[test]
fn missing_results_are_never_green() {
    repository().push().uses(&[RESULTS]).0.exits(2).says("results.xml");
}

#[test]
fn inputs_are_data() {
    let github = repository();
    let odd = "-a b $(touch ran) `touch ran`; 'x\".xml";
    write_results(&github, &format!("-sub dir/{odd}"), None);
    github.project.write("-sub dir/more.xml", junit(&[("ships", None)]));
    let mut job = github.push();
    job.matrix = json!({ "name": "$(touch ran)\nsave=x, y", "long": "x".repeat(600) });
    let results = format!("{odd}\r\n\n  more.xml\n");
    let args = "--markdown \"$(touch ran) *.md\"";
    job.uses(&[("results", &results), ("working-directory", "-sub dir"), ("args", args)])
        .0
        .exits(0);
    assert!(github.project.read("-sub dir/$(touch ran) *.md").contains("3 passed"));
    assert!(["ran", "-sub dir/ran"].iter().all(|file| !github.project.root.join(file).exists()));
    assert_eq!(github.cache.borrow().len(), 1);
    job.uses(&[("args", "'open")]).0.exits(2).says("not closed");
}

#[test]
fn on_windows_the_tests_find_git_bash_s_programs_last() {
    let github = repository();
    let ours = std::path::Path::new(crate::support::BINARY).parent().unwrap().display();
    let path = format!("{ours}:{}", std::env::var("PATH").unwrap());
    let job = github.push().set("RUNNER_OS", "Windows");
    let job = job.set("PATH", &format!("/mingw64/bin:/usr/bin:{path}"));
    let command = r#"sh -c 'printf "TAP version 13\n1..1\nok 1 a\n"; echo "[$PATH]" >&2'"#;
    let (ran, _) = job.uses(&[("command", command), ("results", "-")]);
    ran.exits(0).says(&format!("[{path}:/mingw64/bin:/usr/bin]"));
}

#[test]
fn the_recipes_name_the_tag_that_a_release_makes() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in ["README.md", "docs/github.md"] {
        let text = std::fs::read_to_string(root.join(page)).unwrap();
        let uses = text.split("OWNER/cargo-flaky@").skip(1);
        let tags =
            std::collections::BTreeSet::from_iter(uses.flat_map(|it| it.split_whitespace().next()));
        assert_eq!(Vec::from_iter(tags), [concat!("v", env!("CARGO_PKG_VERSION_MAJOR"))], "{page}");
    }
}
