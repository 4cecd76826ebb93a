//! Result files that history has seen before: they are recorded once, and may be stale.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{
    Fingerprint, History, Outcome, PastRun, ResultFile, Run, RunInfo, RunKind, TestId, TestSet,
    Verdict,
};

/// The place of each file among those given, by its identity.
type Places = HashMap<Fingerprint, usize>;

/// The places of the given files that `run` read too.
fn shared(run: &RunInfo, places: &Places) -> impl Iterator<Item = usize> {
    run.sources.iter().filter_map(|source| places.get(source).copied())
}

pub struct Seen {
    /// For each test of the files not recorded yet, whether it failed there. `None` if no file has
    /// been recorded.
    fresh: Option<HashMap<TestId, bool>>,
    /// Says which file a run of other code left behind.
    pub stale: Option<String>,
    /// The failures in these files that an earlier `--rerun` could not pass.
    pub confirmed: HashSet<TestId>,
}

impl Seen {
    /// Also names `info`'s sources, and takes their own earlier record out of `history`: a file must
    /// not be evidence for or against itself.
    ///
    /// `by_name` says that the code is only a commit's name, which the repository lacks. Files given
    /// all over again under a new such name are taken at the user's word.
    pub fn find(
        sources: &[ResultFile],
        by_name: bool,
        info: &mut RunInfo,
        history: &mut History,
    ) -> Self {
        let identities: Vec<_> = sources.iter().map(|file| file.identity).collect();
        info.sources.extend(identities.iter().flatten());
        let places: Places =
            identities.iter().zip(0..).filter_map(|(it, at)| Some(((*it)?, at))).collect();
        // For each file that history has: whether it has it only from other code.
        let mut elsewhere = vec![None; sources.len()];
        for PastRun { info: run, .. } in &history.runs {
            let differs =
                run.code.files.zip(info.code.files).is_some_and(|(then, now)| then != now);
            for at in shared(run, &places) {
                *elsewhere[at].get_or_insert(true) &= differs;
            }
        }
        let [mut fresh, mut of_other_code] = [None, Some(true)].map(|wanted| {
            let chosen = sources.iter().zip(&elsewhere).filter(|(_, it)| **it == wanted);
            Vec::from_iter(chosen.map(|(source, _)| source))
        });
        if by_name && of_other_code.len() == sources.len() {
            fresh = std::mem::take(&mut of_other_code);
        }
        let stale =
            of_other_code.first().map(|it| stale(it, "it was judged before, on other code"));
        if fresh.len() < sources.len() {
            let confirmed = withdraw(sources, &places, history);
            let mut failed = HashMap::<_, bool>::default();
            for test in
                fresh.iter().flat_map(|source| &source.results.tests).filter(|test| test.ran())
            {
                *failed.entry(test.id.clone()).or_default() |= test.has(Outcome::Fail);
            }
            return Self { fresh: Some(failed), stale, confirmed };
        }
        // Two gates that race on one file record one run.
        if info.sources.len() == sources.len() {
            let sources = info.sources.iter().map(ToString::to_string);
            info.id = Fingerprint::of(sources.chain(info.code.commit.clone()));
        }
        Self { fresh: None, stale, confirmed: HashSet::default() }
    }

    pub fn mark_stale(&mut self, file: &ResultFile, why: &str) {
        self.stale.get_or_insert_with(|| stale(file, why));
    }

    /// Leaves in `run` only what history lacks. Where it has the failure already, the new pass on
    /// the same code is what proves the test flaky. `rerun` tells which tests were run again.
    pub fn trim(self, run: &mut Run, rerun: impl Fn(&TestId) -> bool) {
        if self.stale.is_some() {
            return run.tests.clear();
        }
        let Some(mut fresh) = self.fresh else { return };
        for proven in run.past_failures.iter().filter(|it| it.is_proof() && rerun(&it.test)) {
            fresh.entry(proven.test.clone()).or_default();
        }
        for doubted in run.past_failures.iter().filter(|past_failure| !past_failure.is_proof()) {
            if fresh.get(&doubted.test) == Some(&false) {
                fresh.remove(&doubted.test);
            }
        }
        run.tests.retain(|test| fresh.contains_key(test));
        run.past_failures.retain(|past_failure| fresh.get(&past_failure.test) == Some(&true));
    }
}

fn stale(file: &ResultFile, why: &str) -> String {
    format!("{} is stale: {why}. Run the tests again, or delete it", file.path)
}

/// Takes out of `history` what it has from `sources`, and returns the failures among that which a
/// rerun confirmed. A run may share only some of the files, and what it saw in its others stays.
fn withdraw(sources: &[ResultFile], places: &Places, history: &mut History) -> HashSet<TestId> {
    let mut runs = std::mem::take(&mut history.runs);
    // For each choice of shared files: the tests that are in those and in no other.
    let mut only_in = HashMap::<BTreeSet<usize>, TestSet>::default();
    let mut confirmed = HashSet::default();
    for run in &mut runs {
        let shared: BTreeSet<_> = shared(&run.info, places).collect();
        if shared.is_empty() {
            continue;
        }
        let own = only_in.entry(shared).or_insert_with_key(|shared| {
            let [inside, outside] = [true, false].map(|wanted| {
                let files = sources.iter().zip(0..).filter(|(_, at)| shared.contains(at) == wanted);
                let tests = files.flat_map(|(source, _)| &source.results.tests);
                tests
                    .filter(|it| it.ran())
                    .filter_map(|it| history.number_of(&it.id))
                    .collect::<TestSet>()
            });
            inside.without(&outside)
        });
        run.test_set = Arc::new(run.test_set.without(own));
        for (test, failure) in run.past_failures.extract_if(.., |(test, _)| own.contains(*test)) {
            if run.info.kind == RunKind::Run && failure.verdict == Verdict::Failed {
                confirmed.insert(test);
            }
        }
    }
    runs.retain(|run| run.test_set.count() > 0);
    history.runs = runs;
    // History may have a name with a secret masked, so the ids are taken from the files.
    let failed = sources.iter().flat_map(|file| &file.results.tests).filter(|it| it.only_failed());
    let is_confirmed = |id: &TestId| history.number_of(id).is_some_and(|n| confirmed.contains(&n));
    failed.map(|test| test.id.clone()).filter(is_confirmed).collect()
}

#[cfg(test)]
#[test]
fn a_file_is_recorded_once_is_no_evidence_for_itself_and_is_stale_on_other_code() {
    use super::examples::{files, history, judge, results, run};

    // History has file 0, from code 0. Each row: the files, their identities, the code, whether that
    // is only a name; then how many tests history keeps, how many it gains, and whether one is stale.
    for (given, identities, code, by_name, wanted) in [
        ("a:F b:P", &[0][..], 0, false, (0, 0, false)),
        ("a:F b:P", &[1], 0, false, (2, 2, false)),
        ("a:F b:P | c:P", &[0, 1], 0, false, (0, 1, false)),
        ("a:F b:P", &[0], 1, false, (0, 0, true)),
        ("a:F b:P", &[0], 1, true, (2, 2, false)),
        ("a:F b:P | c:P", &[0, 1], 1, true, (0, 0, true)),
    ] {
        let mut history = history("a:F b:P", &Default::default());
        history.runs[0].info.sources.push(Fingerprint(0));
        let (mut files, mut info) = (files(given), run(9, code));
        files.iter_mut().zip(identities).for_each(|(it, id)| it.identity = Some(Fingerprint(*id)));
        let seen = Seen::find(&files, by_name, &mut info, &mut history);
        let kept: usize = history.runs.iter().map(|run| run.test_set.count()).sum();
        let (pins, all) = (Default::default(), results(&given.replace('|', "")));
        let (_, mut run) = judge(&history, &pins).judge(all, info, &Default::default());
        let is_stale = seen.stale.is_some();
        seen.trim(&mut run, |_| false);
        assert_eq!((kept, run.tests.len(), is_stale), wanted, "{given} {identities:?} {code}");
    }
}
