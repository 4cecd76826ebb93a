//! Adding up result files: shards bring new tests, and reruns bring more attempts.

use foldhash::HashMap;

use crate::model::{Outcome, Results, TestId};

pub fn combine(parts: impl IntoIterator<Item = Results>) -> Results {
    let mut parts = parts.into_iter().peekable();
    let mut all = parts.next().unwrap_or_default();
    let mut places: HashMap<TestId, usize> = HashMap::default();
    if parts.peek().is_some() {
        places.extend(all.tests.iter().enumerate().map(|(at, test)| (test.id.clone(), at)));
    }
    for mut part in parts {
        // Without a suite, a name that comes again may be another test. It is taken for a rerun
        // only if the whole file repeats earlier names, and never where Rust binaries go unnamed.
        let is_rerun = !(part.unnamed_binaries || all.unnamed_binaries)
            && part.tests.iter().all(|test| places.contains_key(&test.id));
        let mut new: HashMap<TestId, usize> = HashMap::default();
        for mut test in std::mem::take(&mut part.tests) {
            let Some(known) = places.get(&test.id).map(|at| &mut all.tests[*at]) else {
                new.insert(test.id.clone(), all.tests.len());
                all.tests.push(test);
                continue;
            };
            if known.ambiguous || test.ambiguous || (test.id.suite.is_empty() && !is_rerun) {
                (known.ambiguous, test.ambiguous) = (true, true);
                all.tests.push(test);
            } else if test.ran() {
                // A shard may report the tests of other shards as skipped.
                known.attempts.retain(|attempt| attempt.outcome != Outcome::Skip);
                known.attempts.extend(test.attempts);
            }
        }
        places.extend(new);
        all.append(part);
    }
    all.unrun.retain(|test| !places.contains_key(test));
    all
}
