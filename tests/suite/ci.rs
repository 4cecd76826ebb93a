//! What the binary does with the variables of CI services.

use serde_json::{Value, json};

use crate::support::{Project, Ran, junit};

const HOSTILE: &str =
    "::error::a\n::stop-commands::b ##[error]c </script><img onerror=d> ](x)| `e` %0A";

/// Runs with the variables in `variables`, such as `A=1 B=2`.
fn flaky(project: &Project, variables: &str, args: &[&str]) -> Ran {
    let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    Ran::from(project.flaky_command(args).envs(pairs))
}

fn writes(variables: &str, payload: &Value, flags: &[&str]) -> bool {
    let project = Project::empty();
    project.write("event.json", payload.to_string());
    project.write("results.xml", junit(&[("pays", None)]));
    flaky(&project, variables, &[&["gate", "results.xml"], flags].concat()).exits(0);
    project.json(&["status"], 0)["runs"] == 1
}

fn github(event: &str, reference: &str) -> String {
    format!(
        "GITHUB_ACTIONS=true GITHUB_EVENT_PATH=event.json GITHUB_HEAD_REF= \
         GITHUB_EVENT_NAME={event} GITHUB_REF=refs/{reference}"
    )
}

/// `gate` on GitHub. Returns what it printed and the job's summary.
fn published(project: &Project, args: &[&str]) -> (Ran, String) {
    let variables = github("push", "heads/main") + " GITHUB_STEP_SUMMARY=../summary";
    let ran = flaky(project, &variables, &[&["gate"], args].concat());
    (ran, project.read("../summary"))
}

/// The lines that GitHub's runner would obey.
fn commands(log: &str) -> Vec<&str> {
    let obeyed = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
    log.split(['\n', '\r']).filter(obeyed).collect()
}

#[test]
fn on_github_a_build_known_to_be_off_the_default_branch_only_reads() {
    let repository = json!({ "default_branch": "trunk", "full_name": "team/shop" });
    let plain = json!({ "repository": repository });
    let comment = json!({ "repository": repository, "issue": { "pull_request": {} } });
    let after = |event: &str, branch: &str, from: &str| {
        let run = json!({
            "event": event, "head_branch": branch, "head_repository": { "full_name": from }
        });
        json!({ "repository": repository, "workflow_run": run })
    };
    for (event, reference, payload, expected) in [
        ("push", "heads/trunk", &plain, true),
        ("push", "heads/main", &plain, false),
        ("push", "tags/trunk", &plain, false),
        ("push", "heads/unknown", &json!("no payload"), true),
        ("schedule", "heads/trunk", &json!({}), true),
        ("workflow_dispatch", "heads/trunk", &plain, true),
        ("pull_request", "pull/7/merge", &json!({}), false),
        ("pull_request_target", "heads/trunk", &plain, false),
        ("merge_group", "heads/gh-readonly-queue/trunk/pr-7", &json!({}), false),
        ("issue_comment", "heads/trunk", &comment, false),
        ("workflow_run", "heads/trunk", &after("push", "trunk", "team/shop"), true),
        ("workflow_run", "heads/trunk", &after("push", "feature", "team/shop"), false),
        ("workflow_run", "heads/trunk", &after("push", "trunk", "fork/shop"), false),
        ("workflow_run", "heads/trunk", &after("pull_request", "trunk", "team/shop"), false),
    ] {
        let wrote = writes(&github(event, reference), payload, &[]);
        assert_eq!(wrote, expected, "{event} on {reference} with {payload}");
    }
}

#[test]
fn on_gitlab_a_build_known_to_be_off_the_default_branch_only_reads() {
    for (variables, expected) in [
        ("CI_COMMIT_BRANCH=trunk CI_PIPELINE_SOURCE=push", true),
        ("CI_COMMIT_BRANCH=trunk CI_PIPELINE_SOURCE=schedule CI_MERGE_REQUEST_IID=", true),
        ("CI_COMMIT_BRANCH=main", false),
        ("CI_COMMIT_BRANCH=main CI_DEFAULT_BRANCH=", true),
        ("CI_COMMIT_TAG=trunk CI_COMMIT_REF_NAME=trunk", false),
        ("CI_COMMIT_REF_NAME=trunk CI_PIPELINE_SOURCE=merge_request_event", false),
        ("CI_COMMIT_REF_NAME=trunk CI_MERGE_REQUEST_IID=7", false),
        ("CI_COMMIT_BRANCH=trunk CI_EXTERNAL_PULL_REQUEST_IID=7", false),
    ] {
        let all = format!("GITLAB_CI=true CI_DEFAULT_BRANCH=trunk {variables}");
        assert_eq!(writes(&all, &Value::Null, &[]), expected, "{variables}");
    }
}

#[test]
fn on_other_services_a_pull_request_only_reads() {
    for (service, request) in [
        ("JENKINS_URL=x", "CHANGE_ID=7"),
        ("CIRCLECI=true", "CIRCLE_PULL_REQUEST=x/7"),
        ("BUILDKITE=true BUILDKITE_PULL_REQUEST=false", "BUILDKITE_PULL_REQUEST=7"),
        ("TF_BUILD=True", "BUILD_REASON=PullRequest"),
    ] {
        assert!(writes(service, &Value::Null, &[]), "{service}");
        assert!(!writes(&format!("{service} {request}"), &Value::Null, &[]), "{service}");
    }
}

#[test]
fn teamcity_is_read_from_its_files_and_history_keeps_the_page_of_the_job() {
    let project = Project::empty();
    project.write("../build", "teamcity.configuration.properties.file=../parameters\r\n");
    for (id, is_default) in [(8, true), (9, false)] {
        let parameters = format!(
            "teamcity.serverUrl=https\\://ci.example\nteamcity.build.id={id}\n\
             teamcity.build.branch.is_default={is_default}\n"
        );
        project.write("../parameters", parameters);
        project.write("results.xml", junit(&[(&format!("pays_{id}"), None)]));
        let variables = "TEAMCITY_VERSION=2026.1 TEAMCITY_BUILD_PROPERTIES_FILE=../build";
        flaky(&project, variables, &["gate", "results.xml"]).exits(0);
    }
    let runs = &project.json(&["history", "export"], 0)["runs"];
    assert_eq!(runs[0]["url"], "https://ci.example/viewLog.html?buildId=8");
    assert_eq!(runs[1], Value::Null);
}

#[test]
fn the_flags_decide_outright_and_unknown_services_write() {
    assert!(writes(&github("pull_request", "pull/7/merge"), &Value::Null, &["--record"]));
    assert!(!writes(&github("push", "heads/main"), &Value::Null, &["--no-record"]));
    assert!(writes("CI=true GITHUB_EVENT_NAME=pull_request", &Value::Null, &[]));
}

#[test]
fn commit_and_branch_come_from_the_variables_where_there_is_no_checkout() {
    for service in [
        github("push", "heads/trunk") + " GITHUB_SHA=c0ffee12",
        "GITLAB_CI=true CI_COMMIT_BRANCH=trunk CI_COMMIT_SHA=c0ffee12".to_owned(),
    ] {
        let project = Project::empty();
        project.write("results.xml", junit(&[("pays", Some("no"))]));
        flaky(&project, &service, &["gate", "results.xml"]).exits(1);
        project.flaky(&["history", "export"]).exits(0).says("\"c0ffee12\"").says("\"trunk\"");
    }
}

#[test]
fn annotations_name_the_failing_line_from_the_root_of_the_repository() {
    let project = Project::empty();
    for dir in ["", "cart/", "cart/api/", "till/api/"] {
        project.write(format!("backend/{dir}shop_test.go"), "");
    }
    project.commit();
    let events = |package: &str, file: &str| {
        let event =
            |fields: &str| format!("{{\"Package\":\"example.com/shop/{package}\",{fields}}}\n");
        [
            event(r#""Action":"run","Test":"TestPays""#),
            event(&format!(
                r#""Action":"output","Test":"TestPays","Output":"    {file}:12: {package}\n""#
            )),
            event(r#""Action":"fail","Test":"TestPays""#),
            event(r#""Action":"fail""#),
        ]
        .concat()
    };
    let log = [("cart", "shop_test.go"), ("till/api", "shop_test.go"), ("lib", "vendored.go")];
    project.write("go.json", log.map(|(package, file)| events(package, file)).concat());
    published(&project, &["go.json"])
        .0
        .exits(1)
        .says(
            "::error file=backend/cart/shop_test.go,line=12,title=failed%3A example.com/shop/cart ",
        )
        .says("::error file=backend/till/api/shop_test.go,line=12,")
        .says("::error title=failed%3A example.com/shop/lib TestPays::");
}

#[test]
fn users_text_never_becomes_a_command_or_markup() {
    let project = Project::empty();
    project.write("results.xml", junit(&[(HOSTILE, Some(HOSTILE))]).replace("a\n", "a&#10;"));
    for flags in [&[][..], &["--json"], &["--markdown", "-"]] {
        let (ran, summary) = published(&project, &[&["results.xml"], flags].concat());
        let log = ran.exits(1).text();
        let [ours] = commands(&log)[..] else { panic!("{log}") };
        assert!(ours.starts_with("::error title=failed%3A shop %3A%3Aerror%3A%3Aa "), "{ours}");
        assert!(ours.ends_with("%250A") && !ours.contains("##["), "{ours}");

        let row = summary.lines().find(|line| line.contains("**failed**")).unwrap();
        assert_eq!(row.matches('|').count(), 5, "{row}");
        let outside_fences: String = summary.split("```").step_by(2).collect();
        assert!(!outside_fences.contains("<img") && !outside_fences.contains("](x)"), "{summary}");
    }
}

#[test]
fn json_keeps_standard_output_and_the_summary_is_appended_to() {
    let project = Project::empty();
    project.write("../summary", "Earlier words");
    project.write("results.xml", junit(&[("pays", Some("no"))]));
    let (ran, summary) = published(&project, &["results.xml", "--json"]);
    assert_eq!(ran.json()["ok"], false);
    assert_eq!(commands(&ran.stderr).len(), 1);
    assert!(summary.starts_with("Earlier words\n### ❌"), "{summary}");
}

#[test]
fn a_flood_of_failures_stays_within_githubs_limits() {
    let project = Project::empty();
    let message = "<".repeat(5_000);
    let names: Vec<_> = (0..300).map(|number| format!("{number}{}", "|".repeat(400))).collect();
    let tests: Vec<_> = names.iter().map(|name| (&**name, Some(&*message))).collect();
    project.write("results.xml", junit(&tests));
    let (ran, summary) = published(&project, &["results.xml"]);
    assert_eq!(commands(&ran.stdout).len(), 10);
    ran.exits(1).says("::error title=291 more tests::");
    assert!(summary.len() < 65_536 && summary.contains("more tests"));

    project.write("../summary", " ".repeat((1 << 20) - 200));
    let (_, summary) = published(&project, &["results.xml"]);
    assert!(summary.len() <= 1 << 20 && summary.contains("300 blocking tests"));
}

#[test]
fn a_summary_that_cannot_be_written_costs_only_a_warning() {
    let project = Project::empty();
    project.write("results.xml", junit(&[("pays", None)]));
    let variables = github("push", "heads/main") + " GITHUB_STEP_SUMMARY=no/such/folder";
    flaky(&project, &variables, &["gate", "results.xml"]).exits(0).says("summary was not written");
}

#[test]
fn a_build_that_only_reads_says_so_until_there_is_history() {
    let project = Project::empty();
    project.write("results.xml", junit(&[("pays", None)]));
    let gate = |flags: &[&str]| {
        let args = [&["gate", "results.xml"], flags].concat();
        flaky(&project, "GITLAB_CI=true CI_MERGE_REQUEST_IID=7", &args).exits(0)
    };
    gate(&[]).says("no history yet");
    gate(&["--no-record"]).never_says("no history yet");
    gate(&["--record"]).never_says("no history yet");
    gate(&[]).never_says("no history yet");
}
