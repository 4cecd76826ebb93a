//! What `bisect` saw at each commit, and what that comes to.

use super::{Failure, Tally};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub subject: String,
}

/// What became of the test at one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    Ran(Tally),
    /// It failed, but as seldom as it does at the good commit.
    Seldom(Tally),
    /// The commit does not have the test, so the test cannot fail there.
    Absent,
    Unbuildable,
    /// It always fails there, in another way, which hides whether it is flaky.
    Broken,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Blame {
    /// `adds_test`: the test is not there before it.
    Commit {
        commit: Commit,
        confidence: f64,
        adds_test: bool,
    },
    /// Skipped commits keep these from being told apart.
    Skipped(Vec<Commit>),
    OutOfTime(Vec<Commit>),
    GoodFails,
    BadPasses,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bisection {
    pub blame: Blame,
    /// Each commit that was tried, oldest first.
    pub tried: Vec<(Commit, Seen)>,
    /// How the test was made to fail, as a phrase that follows "it fails".
    pub how: String,
    /// Where it fails at both ends: its runs at the good commit and at the bad one.
    pub rise: Option<[Tally; 2]>,
    /// At the bad commit.
    pub failure: Option<Failure>,
}
