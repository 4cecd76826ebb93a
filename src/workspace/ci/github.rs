//! GitHub Actions, and those of Gitea and Forgejo, which set the same variables.

use serde_json::Value;

use super::variables::Variables;
use super::{Ci, branch_name, commit_id, differ, is_proposed, is_tag};

pub const MARKS: &[&str] = &["GITHUB_ACTIONS", "GITEA_ACTIONS", "FORGEJO_ACTIONS"];

/// `payload` is the event that started the workflow.
pub fn read(variables: &Variables, payload: &Value) -> Ci {
    let event = variables.get("GITHUB_EVENT_NAME").unwrap_or_default();
    let reference = variables.get("GITHUB_REF").unwrap_or_default();
    let field = |path: &str| payload.pointer(path)?.as_str();
    let first_field = |paths: &[&str]| paths.iter().find_map(|path| field(path));

    // `workflow_run`, `pull_request_target` and comments on a pull request all have the default
    // branch as their ref, whichever code they go on to test.
    let pull_request = is_proposal(event)
        || field("/workflow_run/event").is_some_and(is_proposal)
        || payload.pointer("/issue/pull_request").is_some_and(Value::is_object)
        || is_proposed(reference);
    let default_branch = field("/repository/default_branch").map(str::to_owned);
    // A deployment of a commit has no ref. That is how the previews of pull requests are deployed.
    let deploys_commit = event.starts_with("deployment") && reference.is_empty();
    let branch = variables
        .get("GITHUB_HEAD_REF")
        .or_else(|| field("/workflow_run/head_branch"))
        .or_else(|| field("/deployment/ref").filter(|it| deploys_commit && commit_id(it).is_none()))
        .or_else(|| Some(reference).filter(|it| !it.is_empty()))
        .or_else(|| variables.get("GITHUB_REF_NAME").filter(|_| !deploys_commit))
        .and_then(branch_name);
    let from_fork =
        differ(field("/workflow_run/head_repository/full_name"), field("/repository/full_name"));
    let target_branch = variables.get("GITHUB_BASE_REF").or_else(|| {
        first_field(&["/merge_group/base_ref", "/workflow_run/pull_requests/0/base/ref"])
    });
    let base_commit = if pull_request {
        first_field(&[
            "/pull_request/base/sha",
            "/merge_group/base_sha",
            "/workflow_run/pull_requests/0/base/sha",
        ])
    } else {
        field("/before")
    };
    Ci {
        commit: field("/workflow_run/head_sha").or(variables.get("GITHUB_SHA")).and_then(commit_id),
        // A schedule's payload may name no default branch, but it runs on no other.
        off_default_branch: pull_request
            || from_fork
            || is_tag(reference)
            || (deploys_commit && branch.is_none())
            || differ(branch.as_deref(), default_branch.as_deref()),
        branch,
        default_branch,
        target_branch: target_branch.filter(|_| pull_request).and_then(branch_name),
        base_commit: base_commit.and_then(commit_id),
        job_url: run_url(variables),
        pull_request,
        github: true,
        summary: variables.get("GITHUB_STEP_SUMMARY").map(Into::into),
    }
}

fn is_proposal(event: &str) -> bool {
    event.starts_with("pull_request") || event == "merge_group"
}

/// No variable has the job's own number, so this is the page of the whole run.
fn run_url(variables: &Variables) -> Option<String> {
    let runs = variables.fill(&["{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/"])?;
    let run = if variables.any(&["GITEA_ACTIONS", "FORGEJO_ACTIONS"]) {
        variables.fill(&["{GITHUB_RUN_NUMBER}"])
    } else {
        variables.fill(&["{GITHUB_RUN_ID}/attempts/{GITHUB_RUN_ATTEMPT}", "{GITHUB_RUN_ID}"])
    };
    Some(runs + &run?)
}
