//! Every type that more than one folder shares. Nothing here touches a clock, file or process.

pub mod bisection;
mod edit;
mod environment;
mod error;
mod exit;
mod failure;
pub mod finding;
mod fingerprint;
mod history;
pub mod issue;
pub mod overview;
mod pin;
mod record;
mod rename;
mod results;
mod run;
mod secrets;
mod signature;
mod test;
mod test_set;
pub mod text;
pub mod trial;
mod verdict;
pub mod verification;

pub use edit::Edit;
pub use environment::Environment;
pub use error::Problem;
pub use exit::Exit;
pub use failure::{Failure, FailureKind, Location};
pub use fingerprint::{Code, Fingerprint};
pub use history::{History, Names, PastResult, PastRun};
pub use pin::{Pin, PinMode, Pins};
pub use record::{
    Failing, Flip, Group, KnownFailure, Mark, Record, Severity, Square, State, TestStatus,
};
pub use rename::{Body, Rename};
pub use results::{BinaryHint, ResultFile, Results};
pub use run::{PastAttempt, PastFailure, Run, RunInfo, RunKind, Tally};
pub use secrets::Secrets;
pub use signature::Signature;
pub use test::{Attempt, Outcome, TestId, TestResult};
pub use test_set::TestSet;
pub use verdict::{Comparison, Counts, Deny, Judged, Judgement, RetryAdvice, Verdict};
