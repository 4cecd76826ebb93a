//! What a CI service's variables say about this build.

/// A build on a CI service.
#[derive(Clone, Debug, Default)]
pub struct Ci {
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Known to be a pull request, a merge queue, or a branch other than the default one.
    pub off_default_branch: bool,
    /// A pull or merge request, or a merge queue: its new tests are vetted.
    pub pull_request: bool,
}

impl Ci {
    /// `None` outside the services that we know.
    pub fn detect() -> Option<Self> {
        None
    }
}
