//! What a CI service's variables say about this build.

use camino::Utf8PathBuf;
use serde_json::Value;

/// A build on a CI service.
#[derive(Clone, Debug, Default)]
pub struct Ci {
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub default_branch: Option<String>,
    /// The branch that a pull request is to be merged into.
    pub target_branch: Option<String>,
    /// The commit that a pull request is based on, or that the branch was at before this push.
    pub base_commit: Option<String>,
    /// The page of this job.
    pub job_url: Option<String>,
    /// Known to be a pull request, a merge queue, a tag, or a branch other than the default one.
    pub off_default_branch: bool,
    /// A pull or merge request, or a merge queue: its new tests are vetted.
    pub pull_request: bool,
    /// The log is read for GitHub's workflow commands.
    pub github: bool,
    /// The file that becomes the job's summary.
    pub summary: Option<Utf8PathBuf>,
}

impl Ci {
    /// `None` outside the services that we know.
    pub fn detect() -> Option<Self> {
        let is_set = |name| variable(name).is_some_and(|value| value != "false");
        if is_set("GITHUB_ACTIONS") {
            Some(Self::github())
        } else {
            is_set("GITLAB_CI").then(Self::gitlab)
        }
    }

    fn github() -> Self {
        let event = variable("GITHUB_EVENT_NAME").unwrap_or_default();
        let reference = variable("GITHUB_REF").unwrap_or_default();
        let payload: Value = variable("GITHUB_EVENT_PATH")
            .and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok())
            .unwrap_or_default();
        let field = |path| Some(payload.pointer(path)?.as_str()?.to_owned());
        let is_proposal = |event: &str| event.starts_with("pull_request") || event == "merge_group";

        // `workflow_run`, `pull_request_target` and comments on a pull request all have the default
        // branch as their ref, whichever code they go on to test.
        let pull_request = is_proposal(&event)
            || field("/workflow_run/event").is_some_and(|cause| is_proposal(&cause))
            || payload.pointer("/issue/pull_request").is_some_and(Value::is_object)
            || ["refs/pull/", "refs/heads/gh-readonly-queue/"]
                .iter()
                .any(|start| reference.starts_with(start));
        let branch = variable("GITHUB_HEAD_REF")
            .or_else(|| field("/workflow_run/head_branch"))
            .or_else(|| Some(reference.strip_prefix("refs/heads/")?.to_owned()))
            .or_else(|| variable("GITHUB_REF_NAME").filter(|_| reference.is_empty()));
        let from_fork = differ(
            field("/workflow_run/head_repository/full_name"),
            field("/repository/full_name"),
        );
        Self {
            commit: field("/workflow_run/head_sha").or_else(|| variable("GITHUB_SHA")),
            // A schedule's payload may name no default branch, but it runs on no other.
            off_default_branch: pull_request
                || from_fork
                || reference.starts_with("refs/tags/")
                || differ(branch.clone(), field("/repository/default_branch")),
            branch,
            pull_request,
            github: true,
            summary: variable("GITHUB_STEP_SUMMARY").map(Into::into),
            ..Self::default()
        }
    }

    fn gitlab() -> Self {
        // A child pipeline of a merge request has another source, but keeps the request's number.
        let pull_request = variable("CI_MERGE_REQUEST_IID").is_some()
            || variable("CI_EXTERNAL_PULL_REQUEST_IID").is_some()
            || variable("CI_PIPELINE_SOURCE").is_some_and(|s| s.ends_with("_request_event"));
        let tag = variable("CI_COMMIT_TAG").is_some();
        let branch = variable("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
            .or_else(|| variable("CI_COMMIT_BRANCH"))
            .or_else(|| variable("CI_COMMIT_REF_NAME").filter(|_| !tag));
        Self {
            commit: variable("CI_COMMIT_SHA"),
            off_default_branch: pull_request
                || tag
                || differ(branch.clone(), variable("CI_DEFAULT_BRANCH")),
            branch,
            pull_request,
            ..Self::default()
        }
    }
}

/// Services set the variables that do not apply to the empty string.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether both are known and are not the same.
fn differ(one: Option<String>, other: Option<String>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}
