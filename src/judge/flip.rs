//! An outcome that changed while nothing that the test depends on did.

use crate::model::{Flip, PastResult, TestId};

pub fn between(test: &TestId, earlier: &PastResult, later: &PastResult) -> Option<Flip> {
    let (from, to) = (&earlier.run.code, &later.run.code);
    (earlier.passed() != later.passed() && from.is_same_for(test, to)).then(|| Flip {
        from: from.commit.clone(),
        to: to.commit.clone(),
        broke: earlier.passed(),
    })
}
