//! Tests that fail together: an outage once, a shared cause when it keeps happening.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::model::{Group, History, PastFailure, PastRun, Signature};

const SAME_SIGNATURE: usize = 3;
const MANY: usize = 10;
const RECURRENCES: u64 = 3;
/// A group is forgotten when it has not failed in this many runs.
const GROUP_RUNS: usize = 200;

/// For each failure, given as its signature and whether its test is known to be flaky: is it part
/// of an outage? `ran` counts the tests of the run.
pub fn members(failures: &[(&Signature, bool)], ran: usize) -> Vec<bool> {
    let mut surprises: HashMap<&Signature, usize> = HashMap::default();
    for (signature, _) in failures.iter().filter(|(_, known)| !known) {
        *surprises.entry(signature).or_default() += 1;
    }
    let total: usize = surprises.values().sum();
    let mass = total > MANY && total * 5 >= ran;
    let shared = |signature: &Signature| {
        !signature.is_blank() && surprises.get(signature).is_some_and(|n| *n >= SAME_SIGNATURE)
    };
    failures.iter().map(|(signature, _)| mass || shared(signature)).collect()
}

pub fn groups(history: &History) -> Vec<Group> {
    #[derive(Default)]
    struct Seen<'a> {
        message: &'a str,
        times_by_test: BTreeMap<usize, u64>,
        last_run: Option<usize>,
    }
    let runs = &history.runs[history.runs.len().saturating_sub(GROUP_RUNS)..];
    let mut seen: BTreeMap<&Signature, Seen> = BTreeMap::new();
    for (at, run) in runs.iter().enumerate() {
        let mut together: HashMap<&Signature, Vec<&(usize, PastFailure)>> = HashMap::default();
        for failure in run.past_failures.iter().filter(|(_, e)| e.outage) {
            together.entry(&failure.1.signature).or_default().push(failure);
        }
        for (signature, members) in together.into_iter().filter(|(_, m)| m.len() >= SAME_SIGNATURE)
        {
            let group = seen.entry(signature).or_default();
            let (first, past_failure) = members[0];
            // A service that stays down for several runs is one outage.
            let continues = group.last_run.replace(at).is_some_and(|last| last + 1 == at);
            if past_failure.is_proof() || (!continues && passes_elsewhere(runs, run, *first)) {
                group.message = &past_failure.message;
                members
                    .iter()
                    .for_each(|(test, _)| *group.times_by_test.entry(*test).or_default() += 1);
            }
        }
    }
    let group = |(signature, seen): (&Signature, Seen)| {
        let regulars = seen.times_by_test.iter().filter(|(_, times)| **times >= RECURRENCES);
        let mut tests: Vec<_> = regulars.map(|(test, _)| history.names[*test].clone()).collect();
        tests.sort();
        (tests.len() >= SAME_SIGNATURE).then(|| Group {
            tests,
            message: seen.message.to_owned(),
            signature: signature.clone(),
        })
    };
    seen.into_iter().filter_map(group).collect()
}

fn passes_elsewhere(runs: &[PastRun], failed: &PastRun, test: usize) -> bool {
    let same_code = runs.iter().filter(|run| run.info.code.is_same(&failed.info.code));
    same_code.filter_map(|run| run.past_result(test)).any(|past_result| past_result.passed())
}
