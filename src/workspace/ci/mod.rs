//! What a CI service's variables say about this build.

mod github;
mod services;
mod variables;

use camino::Utf8PathBuf;

use self::services::{SERVICES, Service};
use self::variables::Variables;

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
    /// `None` outside CI. On a service that we do not know, nothing is known of the build.
    pub fn detect() -> Option<Self> {
        Self::from_variables(&Variables::of_process())
    }

    fn from_variables(variables: &Variables) -> Option<Self> {
        if variables.any(github::MARKS) {
            let event =
                variables.get("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
            let payload = event.and_then(|bytes| serde_json::from_slice(&bytes).ok());
            return Some(github::read(variables, &payload.unwrap_or_default()));
        }
        let service = SERVICES.iter().find(|service| variables.any(service.marks))?;
        Some(Self::on(service, variables))
    }

    fn on(service: &Service, variables: &Variables) -> Self {
        let reference = variables.first(service.branch).unwrap_or_default();
        let pull_request = variables.any(service.pull_request) || is_proposed(reference);
        let tag = variables.any(service.tag) || is_tag(reference);
        let branch = branch_name(reference).filter(|_| !tag);
        let default_branch = if variables.any(service.on_default) && !pull_request {
            branch.clone()
        } else {
            variables.first(service.default_branch).and_then(branch_name)
        };
        let base = if pull_request { service.target_commit } else { service.previous_commit };
        let target_branch = variables.first(service.target_branch).filter(|_| pull_request);
        Self {
            commit: variables.first(service.commit).and_then(commit_id),
            off_default_branch: pull_request
                || tag
                || variables.any(service.off_default)
                || differ(branch.as_deref(), default_branch.as_deref()),
            branch,
            default_branch,
            target_branch: target_branch.and_then(branch_name),
            base_commit: variables
                .first(base)
                .and_then(|range| commit_id(range.split("..").next()?)),
            job_url: variables.fill(service.job_url),
            pull_request,
            github: false,
            summary: None,
        }
    }
}

/// The branch that a name or a ref stands for, if any. TeamCity writes `<default>` for one that it
/// has no name for, and Jenkins' git plugin puts the remote first.
fn branch_name(reference: &str) -> Option<String> {
    let starts = ["refs/heads/", "refs/remotes/origin/", "origin/"];
    let name = starts.iter().find_map(|start| reference.strip_prefix(start)).unwrap_or(reference);
    (!name.is_empty() && !name.starts_with("refs/") && name != "<default>").then(|| name.to_owned())
}

fn is_tag(reference: &str) -> bool {
    reference.starts_with("refs/tags/")
}

/// Whether this is the ref of a pull request, a Gerrit change or GitHub's merge queue.
fn is_proposed(reference: &str) -> bool {
    let name = reference.strip_prefix("refs/heads/").unwrap_or(reference);
    let starts = ["refs/pull/", "refs/merge-requests/", "refs/changes/", "gh-readonly-queue/"];
    starts.iter().any(|start| name.starts_with(start))
}

/// Where there is no such commit, services write zeros, or a word such as `HEAD`.
fn commit_id(text: &str) -> Option<String> {
    let is_id = text.bytes().all(|c| c.is_ascii_hexdigit()) && text.bytes().any(|c| c != b'0');
    is_id.then(|| text.to_owned())
}

/// Whether both are known and are not the same.
fn differ(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn variables(text: &str) -> Variables {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The branch, default branch, target and base, then `pr` or `off` if so.
    fn brief(ci: Ci) -> String {
        let fields = [ci.branch, ci.default_branch, ci.target_branch, ci.base_commit];
        let kind = match (ci.pull_request, ci.off_default_branch) {
            (true, true) => " pr",
            (false, true) => " off",
            (false, false) => "",
            (true, false) => panic!("a pull request would write history"),
        };
        fields.map(|field| field.unwrap_or("-".into())).join(" ") + kind
    }

    #[test]
    fn each_service_tells_what_it_knows_and_no_more() {
        let table = "\
            CI=true => - - - -
            GITLAB_CI=true CI_COMMIT_BRANCH=main CI_DEFAULT_BRANCH=main CI_COMMIT_BEFORE_SHA=a1 => main main - a1
            GITLAB_CI=true CI_COMMIT_BRANCH=main CI_COMMIT_BEFORE_SHA=0000 => main - - -
            GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main CI_MERGE_REQUEST_DIFF_BASE_SHA=b2 CI_COMMIT_BEFORE_SHA=a1 => - - main b2 pr
            BUILDKITE=true BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=main BUILDKITE_PIPELINE_DEFAULT_BRANCH=main => main main - -
            BUILDKITE=true BUILDKITE_BRANCH=fix BUILDKITE_PIPELINE_DEFAULT_BRANCH=main => fix main - - off
            BUILDKITE=true BUILDKITE_PULL_REQUEST=7 BUILDKITE_BRANCH=fix BUILDKITE_PULL_REQUEST_BASE_BRANCH=main => fix - main - pr
            CIRCLECI=true CIRCLE_BRANCH=fix => fix - - -
            CIRCLECI=true CIRCLE_BRANCH=gh-readonly-queue/main/pr-7 => gh-readonly-queue/main/pr-7 - - - pr
            CIRCLECI=true CIRCLE_TAG=v1 => - - - - off
            TF_BUILD=True BUILD_SOURCEBRANCH=refs/heads/a/b => a/b - - -
            TF_BUILD=True BUILD_SOURCEBRANCH=refs/tags/v1 => - - - - off
            TF_BUILD=True BUILD_REASON=PullRequest SYSTEM_PULLREQUEST_TARGETBRANCH=refs/heads/main => - - main - pr
            TRAVIS=true TRAVIS_PULL_REQUEST=false TRAVIS_BRANCH=main TRAVIS_COMMIT_RANGE=a1...b2 => main - - a1
            TRAVIS=true TRAVIS_PULL_REQUEST=7 TRAVIS_BRANCH=main TRAVIS_PULL_REQUEST_BRANCH=fix => fix - main - pr
            BITBUCKET_COMMIT=c3 BITBUCKET_PR_ID=7 BITBUCKET_PR_DESTINATION_COMMIT=b2 => - - - b2 pr
            CI=woodpecker CI_PIPELINE_EVENT=pull_request CI_COMMIT_BRANCH=main CI_COMMIT_SOURCE_BRANCH=fix => fix - - - pr
            DRONE=true DRONE_BRANCH=fix DRONE_TARGET_BRANCH=fix DRONE_REPO_BRANCH=main => fix main - - off
            APPVEYOR=True APPVEYOR_REPO_TAG=false APPVEYOR_REPO_BRANCH=main => main - - -
            TEAMCITY_VERSION=1 teamcity.build.branch=<default> teamcity.build.branch.is_default=true => - - - -
            TEAMCITY_VERSION=1 teamcity.build.branch=fix teamcity.build.branch.is_default=false => fix - - - off
            CODEBUILD_BUILD_ID=1 CODEBUILD_WEBHOOK_TRIGGER=pr/7 CODEBUILD_WEBHOOK_BASE_REF=refs/heads/main => - - main - pr
            JENKINS_URL=x GIT_BRANCH=origin/main => main - - -
            JENKINS_URL=x BRANCH_NAME=trunk BRANCH_IS_PRIMARY=true => trunk trunk - -
            JENKINS_URL=x CHANGE_ID=7 BRANCH_NAME=PR-7 CHANGE_BRANCH=fix CHANGE_TARGET=main => fix - main - pr";
        for (given, expected) in table.lines().map(|line| line.split_once(" => ").unwrap()) {
            assert_eq!(brief(Ci::from_variables(&variables(given)).unwrap()), expected, "{given}");
        }
        assert!(Ci::from_variables(&variables("CI=false BRANCH_NAME=fix")).is_none());
    }

    #[test]
    fn github_tells_the_base_in_its_payload() {
        let deployment = |reference| json!({ "deployment": { "ref": reference } });
        let proposal = json!({ "before": "a1", "pull_request": { "base": { "sha": "b2" } } });
        for (event, given, mut payload, expected) in [
            ("push", "GITHUB_REF=refs/heads/main", json!({ "before": "a1" }), "main main - a1"),
            ("push", "GITHUB_REF=refs/heads/fix", json!({ "before": "000" }), "fix main - - off"),
            ("pull_request", "GITHUB_BASE_REF=next", proposal, "- main next b2 pr"),
            ("deployment_status", "GITHUB_REF=", deployment("c0ffee12"), "- main - - off"),
            ("deployment_status", "GITHUB_REF=", deployment("main"), "main main - -"),
        ] {
            payload["repository"] = json!({ "default_branch": "main" });
            let variables = variables(&format!("GITHUB_EVENT_NAME={event} {given}"));
            assert_eq!(brief(github::read(&variables, &payload)), expected, "{event} {payload}");
        }
    }
}
