//! Which variables each CI service sets. GitHub says more in a file, and has a module of its own.
//!
//! The crates for this (`ci_info` is the fullest) know no tag, default branch, base or job's page.

/// Names of variables, of which the first that is set counts, or conditions as
/// [`Variables::any`](super::variables::Variables::any) takes them.
type Names = &'static [&'static str];

pub struct Service {
    /// Conditions: this is the service.
    pub marks: Names,
    /// Conditions: this is a pull request or a merge queue.
    pub pull_request: Names,
    /// Conditions: this is a tag.
    pub tag: Names,
    /// Conditions: the service says outright that this is its default branch, or that it is not.
    pub on_default: Names,
    pub off_default: Names,
    pub commit: Names,
    /// A branch or a ref. In a pull request, the branch that holds the change.
    pub branch: Names,
    pub default_branch: Names,
    /// These two are read in a pull request only.
    pub target_branch: Names,
    pub target_commit: Names,
    /// Read elsewhere only: the commit before a push, or a range that starts with it.
    pub previous_commit: Names,
    /// Templates, as [`Variables::fill`](super::variables::Variables::fill) takes them.
    pub job_url: Names,
}

/// A service that says only that it is one.
const UNKNOWN: Service = Service {
    marks: &["CI"],
    pull_request: &[],
    tag: &[],
    on_default: &[],
    off_default: &[],
    commit: &[],
    branch: &[],
    default_branch: &[],
    target_branch: &[],
    target_commit: &[],
    previous_commit: &[],
    job_url: &[],
};

/// The first whose mark is set counts. Others run their jobs on CodeBuild, and people set
/// `JENKINS_URL` to call Jenkins from elsewhere, so those two come late.
pub const SERVICES: &[Service] = &[
    Service {
        marks: &["GITLAB_CI"],
        // A child pipeline of a merge request has another source, but keeps the request's number.
        pull_request: &[
            "CI_MERGE_REQUEST_IID",
            "CI_EXTERNAL_PULL_REQUEST_IID",
            "CI_PIPELINE_SOURCE=merge_request_event",
            "CI_PIPELINE_SOURCE=external_pull_request_event",
        ],
        tag: &["CI_COMMIT_TAG"],
        commit: &["CI_COMMIT_SHA"],
        branch: &["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"],
        default_branch: &["CI_DEFAULT_BRANCH"],
        target_branch: &[
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
            "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME",
        ],
        // The first is set only where the pipeline tests the result of the merge.
        target_commit: &[
            "CI_MERGE_REQUEST_TARGET_BRANCH_SHA",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA",
            "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_SHA",
        ],
        previous_commit: &["CI_COMMIT_BEFORE_SHA"],
        job_url: &["{CI_JOB_URL}"],
        ..UNKNOWN
    },
    Service {
        marks: &["BUILDKITE"],
        pull_request: &["BUILDKITE_PULL_REQUEST", "BUILDKITE_MERGE_QUEUE_BASE_BRANCH"],
        tag: &["BUILDKITE_TAG"],
        commit: &["BUILDKITE_COMMIT"],
        branch: &["BUILDKITE_BRANCH"],
        default_branch: &["BUILDKITE_PIPELINE_DEFAULT_BRANCH"],
        target_branch: &["BUILDKITE_PULL_REQUEST_BASE_BRANCH", "BUILDKITE_MERGE_QUEUE_BASE_BRANCH"],
        target_commit: &["BUILDKITE_MERGE_QUEUE_BASE_COMMIT"],
        job_url: &["{BUILDKITE_BUILD_URL}#{BUILDKITE_JOB_ID}", "{BUILDKITE_BUILD_URL}"],
        ..UNKNOWN
    },
    Service {
        marks: &["CIRCLECI"],
        pull_request: &["CIRCLE_PULL_REQUEST", "CIRCLE_PULL_REQUESTS", "CIRCLE_PR_NUMBER"],
        tag: &["CIRCLE_TAG"],
        commit: &["CIRCLE_SHA1"],
        branch: &["CIRCLE_BRANCH"],
        job_url: &["{CIRCLE_BUILD_URL}"],
        ..UNKNOWN
    },
    // Azure Pipelines
    Service {
        marks: &["TF_BUILD"],
        pull_request: &["BUILD_REASON=PullRequest", "SYSTEM_PULLREQUEST_PULLREQUESTID"],
        commit: &["BUILD_SOURCEVERSION"],
        branch: &["SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"],
        target_branch: &["SYSTEM_PULLREQUEST_TARGETBRANCH"],
        job_url: &[
            "{SYSTEM_TEAMFOUNDATIONSERVERURI}{SYSTEM_TEAMPROJECTID}/_build/results?buildId={BUILD_BUILDID}&view=logs&j={SYSTEM_JOBID}",
        ],
        ..UNKNOWN
    },
    Service {
        marks: &["TRAVIS"],
        pull_request: &["TRAVIS_PULL_REQUEST"],
        tag: &["TRAVIS_TAG"],
        commit: &["TRAVIS_COMMIT"],
        branch: &["TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"],
        target_branch: &["TRAVIS_BRANCH"],
        previous_commit: &["TRAVIS_COMMIT_RANGE"],
        job_url: &["{TRAVIS_JOB_WEB_URL}"],
        ..UNKNOWN
    },
    Service {
        marks: &["BITBUCKET_BUILD_NUMBER", "BITBUCKET_COMMIT"],
        pull_request: &["BITBUCKET_PR_ID"],
        tag: &["BITBUCKET_TAG"],
        commit: &["BITBUCKET_COMMIT"],
        branch: &["BITBUCKET_BRANCH"],
        target_branch: &["BITBUCKET_PR_DESTINATION_BRANCH"],
        target_commit: &["BITBUCKET_PR_DESTINATION_COMMIT"],
        job_url: &[
            "https://bitbucket.org/{BITBUCKET_REPO_FULL_NAME}/addon/pipelines/home#!/results/{BITBUCKET_BUILD_NUMBER}",
        ],
        ..UNKNOWN
    },
    Service {
        marks: &["CI=woodpecker", "CI_SYSTEM_NAME=woodpecker"],
        pull_request: &["CI_COMMIT_PULL_REQUEST", "CI_PIPELINE_EVENT=pull_request"],
        tag: &["CI_COMMIT_TAG"],
        commit: &["CI_COMMIT_SHA"],
        branch: &["CI_COMMIT_SOURCE_BRANCH", "CI_COMMIT_BRANCH"],
        default_branch: &["CI_REPO_DEFAULT_BRANCH"],
        target_branch: &["CI_COMMIT_TARGET_BRANCH"],
        job_url: &["{CI_STEP_URL}", "{CI_PIPELINE_URL}"],
        ..UNKNOWN
    },
    // Drone and Harness
    Service {
        marks: &["DRONE", "HARNESS_BUILD_ID"],
        pull_request: &["DRONE_PULL_REQUEST", "DRONE_BUILD_EVENT=pull_request"],
        tag: &["DRONE_TAG"],
        commit: &["DRONE_COMMIT_SHA"],
        branch: &["DRONE_SOURCE_BRANCH", "DRONE_BRANCH"],
        default_branch: &["DRONE_REPO_BRANCH"],
        target_branch: &["DRONE_TARGET_BRANCH"],
        previous_commit: &["DRONE_COMMIT_BEFORE"],
        job_url: &["{DRONE_BUILD_LINK}"],
        ..UNKNOWN
    },
    Service {
        marks: &["APPVEYOR"],
        pull_request: &["APPVEYOR_PULL_REQUEST_NUMBER"],
        tag: &["APPVEYOR_REPO_TAG", "APPVEYOR_REPO_TAG_NAME"],
        commit: &["APPVEYOR_REPO_COMMIT"],
        branch: &["APPVEYOR_PULL_REQUEST_HEAD_REPO_BRANCH", "APPVEYOR_REPO_BRANCH"],
        target_branch: &["APPVEYOR_REPO_BRANCH"],
        job_url: &[
            "{APPVEYOR_URL}/project/{APPVEYOR_ACCOUNT_NAME}/{APPVEYOR_PROJECT_SLUG}/builds/{APPVEYOR_BUILD_ID}",
        ],
        ..UNKNOWN
    },
    Service {
        marks: &["CIRRUS_CI"],
        pull_request: &["CIRRUS_PR"],
        tag: &["CIRRUS_TAG"],
        commit: &["CIRRUS_CHANGE_IN_REPO"],
        branch: &["CIRRUS_BRANCH"],
        default_branch: &["CIRRUS_DEFAULT_BRANCH"],
        target_branch: &["CIRRUS_BASE_BRANCH"],
        target_commit: &["CIRRUS_BASE_SHA"],
        job_url: &["https://cirrus-ci.com/task/{CIRRUS_TASK_ID}"],
        ..UNKNOWN
    },
    Service {
        marks: &["SEMAPHORE"],
        pull_request: &["SEMAPHORE_GIT_PR_NUMBER"],
        tag: &["SEMAPHORE_GIT_TAG_NAME"],
        commit: &["SEMAPHORE_GIT_SHA"],
        branch: &["SEMAPHORE_GIT_PR_BRANCH", "SEMAPHORE_GIT_BRANCH"],
        target_branch: &["SEMAPHORE_GIT_BRANCH"],
        previous_commit: &["SEMAPHORE_GIT_COMMIT_RANGE"],
        job_url: &["{SEMAPHORE_ORGANIZATION_URL}/jobs/{SEMAPHORE_JOB_ID}"],
        ..UNKNOWN
    },
    Service {
        marks: &["BITRISE_IO"],
        pull_request: &["BITRISE_PULL_REQUEST"],
        tag: &["BITRISE_GIT_TAG"],
        commit: &["BITRISE_GIT_COMMIT"],
        branch: &["BITRISE_GIT_BRANCH"],
        target_branch: &["BITRISEIO_GIT_BRANCH_DEST"],
        job_url: &["{BITRISE_BUILD_URL}"],
        ..UNKNOWN
    },
    Service {
        marks: &["TEAMCITY_VERSION"],
        pull_request: &["teamcity.pullRequest.number", "teamcity.build.branch=pull/"],
        on_default: &["teamcity.build.branch.is_default"],
        off_default: &["teamcity.build.branch.is_default=false"],
        commit: &["BUILD_VCS_NUMBER"],
        branch: &["teamcity.pullRequest.source.branch", "teamcity.build.branch"],
        target_branch: &["teamcity.pullRequest.target.branch"],
        job_url: &["{teamcity.serverUrl}/viewLog.html?buildId={teamcity.build.id}"],
        ..UNKNOWN
    },
    Service {
        marks: &["CODEBUILD_BUILD_ID", "CODEBUILD_BUILD_ARN"],
        pull_request: &["CODEBUILD_WEBHOOK_TRIGGER=pr/", "CODEBUILD_SOURCE_VERSION=pr/"],
        tag: &["CODEBUILD_WEBHOOK_TRIGGER=tag/"],
        commit: &["CODEBUILD_RESOLVED_SOURCE_VERSION"],
        branch: &["CODEBUILD_WEBHOOK_HEAD_REF"],
        target_branch: &["CODEBUILD_WEBHOOK_BASE_REF"],
        previous_commit: &["CODEBUILD_WEBHOOK_PREV_COMMIT"],
        job_url: &["{CODEBUILD_BUILD_URL}"],
        ..UNKNOWN
    },
    // Jenkins: a multibranch pipeline, then the plugins for GitHub, GitLab, Gerrit and plain git.
    Service {
        marks: &["JENKINS_URL", "JENKINS_HOME"],
        pull_request: &[
            "CHANGE_ID",
            "ghprbPullId",
            "gitlabMergeRequestIid",
            "GERRIT_CHANGE_NUMBER",
        ],
        tag: &["TAG_NAME"],
        on_default: &["BRANCH_IS_PRIMARY"],
        commit: &["GIT_COMMIT"],
        branch: &[
            "CHANGE_BRANCH",
            "BRANCH_NAME",
            "ghprbSourceBranch",
            "gitlabSourceBranch",
            "GIT_BRANCH",
        ],
        target_branch: &[
            "CHANGE_TARGET",
            "ghprbTargetBranch",
            "gitlabTargetBranch",
            "GERRIT_BRANCH",
        ],
        previous_commit: &["GIT_PREVIOUS_COMMIT"],
        job_url: &["{BUILD_URL}"],
        ..UNKNOWN
    },
    UNKNOWN,
];
