//! Which tests of a run are old ones under a new id.
//!
//! A record brings retries and excuses with it, so a likeness is not enough. The old test must have
//! left the source, and exactly one new test must have the very body that it had.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::model::{Body, Fingerprint, History, Rename, TestId, TestSet};

/// `tests` are those of a run that is later than all in `history`, and `body` finds a test in the
/// source as it is now.
pub fn find<'a>(
    history: &History,
    tests: impl Iterator<Item = &'a TestId>,
    body: impl Fn(&TestId) -> Option<Body>,
) -> Vec<Rename> {
    let failures = history.runs.iter().flat_map(|run| &run.past_failures);
    let mut old: HashMap<usize, Fingerprint> =
        failures.filter_map(|(number, it)| Some((*number, it.body?))).collect();
    if old.is_empty() {
        return Vec::new();
    }
    let recorded: TestSet = history.recorded();
    let mut new = Vec::new();
    for test in tests {
        match history.number_of(test).filter(|number| recorded.contains(*number)) {
            Some(number) => drop(old.remove(&number)),
            None => new.push(test),
        }
    }
    let old = old.into_iter().map(|(number, was)| (&history.names[number], was));
    let gone: Vec<_> = old.filter(|(test, _)| !new.is_empty() && body(test).is_none()).collect();
    if gone.is_empty() {
        return Vec::new();
    }

    let mut pairs = Vec::new();
    for (to, now) in new.into_iter().filter_map(|test| Some((test, body(test)?))) {
        let fingerprint = now.fingerprint();
        let same = gone.iter().filter(|(from, was)| {
            let is_same =
                *was == fingerprint || *was == now.under_name(from.function()).fingerprint();
            is_same && (!now.is_short() || is_near(from, to))
        });
        pairs.extend(same.map(|(from, _)| (*from, to)));
    }
    let is_only = |(from, to): &&(&TestId, &TestId)| {
        pairs.iter().filter(|other| other.0 == *from || other.1 == *to).count() == 1
    };
    let rename = |(from, to): &(&TestId, &TestId)| Rename {
        from: (*from).clone(),
        to: (*to).clone(),
        time: Timestamp::MAX,
    };
    pairs.iter().filter(is_only).map(rename).collect()
}

/// Whether only its name changed, or only its place.
fn is_near(from: &TestId, to: &TestId) -> bool {
    let module = |test: &TestId| test.name.len() - test.function().len();
    from.function() == to.function()
        || (from.suite == to.suite && from.name[..module(from)] == to.name[..module(to)])
}
