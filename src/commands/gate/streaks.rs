//! The failed runs in a row of a branch that writes no history, such as a pull request.
//!
//! They are kept in the user's cache folder and never shared. All that they can do is end an excuse
//! of `--trust-history`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;

use crate::commands::Context;
use crate::model::{Fingerprint, Outcome, Results, RunInfo, TestId};
use crate::workspace::{cache_dir, files};

/// The ids of the runs that each test has failed since it last passed. A test's name may hold a
/// secret, so it is hashed.
type Streaks = BTreeMap<Fingerprint, BTreeSet<Fingerprint>>;

/// For each failed test of the run `info`, how many runs of its branch it failed just before. The
/// run is then counted too, unless the user said `--no-record`.
pub fn count(context: &Context, info: &RunInfo, results: &Results) -> Result<HashMap<TestId, u64>> {
    let branch = Fingerprint::of([
        context.workspace.fingerprint().to_string(),
        context.store.environment.to_string(),
        info.branch.clone().unwrap_or_default(),
    ]);
    let path = cache_dir()?.join(format!("streaks/{branch}.json"));
    let _lock = files::lock(&context.workspace.root);
    let text = files::read_text(&path)?.unwrap_or_default();
    let before: Streaks = serde_json::from_str(&text).unwrap_or_default();
    let (mut after, mut earlier) = (before.clone(), HashMap::default());
    for test in results.tests.iter().filter(|test| test.only_failed() || !before.is_empty()) {
        let key = Fingerprint::of([&*test.id.suite, &*test.id.name]);
        if test.only_failed() {
            let runs = after.entry(key).or_default();
            runs.insert(info.id);
            earlier.insert(test.id.clone(), runs.len() as u64 - 1);
        } else if test.has(Outcome::Pass) {
            after.remove(&key);
        }
    }
    match after {
        _ if after == before || context.common.no_record => {}
        _ if after.is_empty() => fs_err::remove_file(&path)?,
        _ => files::replace(&path, &serde_json::to_vec(&after)?)?,
    }
    Ok(earlier)
}
