//! What it takes to call a flaky test fixed.

use std::time::Duration;

use super::stress::{REPLAY_RUNS, is_among};
use super::{Judge, stats};
use crate::model::finding::{Finding, Reproduction};
use crate::model::trial::Trial;
use crate::model::verification::{Check, Conclusion, Obstacle, Stage, Verification};
use crate::model::{Code, Mark, PastFailure, PastResult, Tally, TestId};

/// A test may have several faults, each with its own reproduction.
const SAVED_CASES: usize = 3;
/// A longer pause could outlast the deadline of the real fix too, when it is replayed on that.
const LONGEST_SAVED_PAUSE: Duration = Duration::from_millis(700);
/// A rate from a few runs may be far too high, so there are never fewer runs than these.
const FEWEST_PLAIN: u64 = 100;
const FEWEST_IN_COMPANY: u64 = 20;
/// The rate to rule out where nothing at all is known of the test.
const UNKNOWN_RATE: f64 = 0.01;

pub fn conclusion(found: &Verification) -> Conclusion {
    let holds = |check: &Check| !check.is_short() && check.doubt.is_none();
    match found.failing {
        Some(_) => Conclusion::Failing,
        None if found.obstacle.is_none()
            && found.shown
            && !found.unchanged
            && ruled_out(found).is_some()
            && found.checks.iter().all(holds) =>
        {
            Conclusion::Fixed
        }
        None => Conclusion::Inconclusive,
    }
}

/// The lowest failure rate that would likely have shown in the plain runs.
pub fn ruled_out(found: &Verification) -> Option<f64> {
    let plain = found.checks.iter().find(|check| check.stage == Stage::Plain)?.tally;
    (plain.passes > 0 && found.failing.is_none()).then(|| stats::rate_ruled_out(plain.passes))
}

/// Why runs of this build would prove nothing, if so. `lacking` are the flags under which the test
/// has failed and which the build lacks.
pub fn obstacle(lacking: Vec<String>, is_built: bool, is_run: bool) -> Option<Obstacle> {
    match (lacking.is_empty(), is_built, is_run) {
        (false, ..) => Some(Obstacle::OtherFlags(lacking)),
        (_, false, _) => Some(Obstacle::NotBuilt),
        (.., false) => Some(Obstacle::NotRun),
        _ => None,
    }
}

/// Whether a case shows the failure that a fix is for. One that never failed again shows nothing:
/// a first run differs from later ones in many ways.
pub fn shows_failure(found: &Reproduction, is_known_flaky: bool) -> bool {
    let came_back = found.replayed.failures >= if found.lever.is_some() { 1 } else { 2 };
    came_back && !(is_known_flaky && found.matches_history == Some(false))
}

/// The same for a search in a checkout of an older commit. `natural` are the failures of ordinary
/// runs. A test that never passes there may only lack a file that git does not hold.
pub fn shows_failure_at_base(trial: &Trial, natural: &[PastFailure]) -> bool {
    let Some((found, failure)) = trial.reproduction().zip(trial.failure.as_ref()) else {
        return false;
    };
    shows_failure(found, false) && is_among(failure, natural).unwrap_or(trial.tally().passes > 0)
}

/// What is known of where the code from before a fix is.
#[derive(Clone, Debug, Default)]
pub struct Commits {
    pub head: Option<String>,
    pub has_edits: bool,
    pub last_failure: Option<String>,
    /// Where this branch parts from the default one.
    pub fork: Option<String>,
    pub parent: Option<String>,
}

/// The commits at which to look for the failure, the likeliest first. Each costs a build.
pub fn bases(Commits { head, has_edits, last_failure, fork, parent }: Commits) -> Vec<String> {
    let earlier = [last_failure, fork, parent].into_iter().flatten();
    let earlier = earlier.filter(|commit| Some(commit) != head.as_ref());
    head.clone().filter(|_| has_edits).into_iter().chain(earlier.take(1)).collect()
}

/// Whether the case that broke the test is new, and fair to try on the next fix.
pub fn is_worth_saving(found: &Verification) -> bool {
    let is_new = |check: &Check| matches!(check.stage, Stage::Margin | Stage::Search);
    found.margin.is_none_or(|margin| margin.pause <= LONGEST_SAVED_PAUSE)
        && found.checks.last().is_some_and(is_new)
}

/// How often a case has to pass, by how it fared `before` the fix.
pub fn saved_runs(before: Tally) -> u64 {
    match before.failures {
        // A case that was never seen to fail again is too weak to be worth many runs.
        0 => REPLAY_RUNS,
        _ => (2 * stats::runs_to_show(before.rate())).clamp(REPLAY_RUNS, 30 * REPLAY_RUNS),
    }
}

/// How often the test has to pass in its old company, by how it fared in ordinary runs.
pub fn company_runs(natural: Option<Tally>) -> u64 {
    natural.map_or(0, |natural| stats::runs_to_show(natural.rate())).max(FEWEST_IN_COMPANY)
}

/// The same for plain runs. `has_case` says that a case which used to break it now passes.
pub fn plain_runs(natural: Option<Tally>, has_case: bool) -> u64 {
    let rate = natural.map(Tally::rate).or((!has_case).then_some(UNKNOWN_RATE));
    rate.map_or(0, stats::runs_to_show).max(FEWEST_PLAIN)
}

impl<'a> Judge<'a> {
    /// The latest saved ways to make `test` fail, the newest first.
    pub fn reproductions(&self, test: &TestId) -> Vec<Reproduction> {
        let all = self.history.notes_on(test).rev().filter_map(|note| note.finding.reproduction());
        let mut seeds = foldhash::HashSet::default();
        all.filter(|found| seeds.insert(&found.seed)).take(SAVED_CASES).cloned().collect()
    }

    /// The ordinary runs in which `test` showed the failure that a fix is for. Real breaks would
    /// make a flake look more frequent, and so easier to rule out.
    pub fn natural_failures(&self, test: &TestId) -> Vec<PastResult<'a>> {
        let record = self.record(test);
        let mark = if record.flaky_runs > 0 { Mark::Flaky } else { Mark::Failed };
        let marked = self.history.past_results(test).into_iter().zip(record.squares);
        marked
            .filter(|(_, square)| square.mark == mark)
            .map(|(past_result, _)| past_result)
            .collect()
    }

    /// How the test has failed in ordinary runs that were flaky.
    pub fn flakes(&self, test: &TestId) -> Vec<PastFailure> {
        let is_flaky = self.record(test).flaky_runs > 0;
        let failed = self.natural_failures(test).into_iter().filter(|_| is_flaky);
        failed.filter_map(|past_result| past_result.past_failure).cloned().collect()
    }

    /// How often the test failed by itself, if it ever did. Each run of a `repeat` counts here.
    pub fn natural_tally(&self, test: &TestId) -> Option<Tally> {
        let squares = self.record(test).squares;
        let passes = squares.iter().filter(|square| square.mark == Mark::Passed).count() as u64;
        let failures = self.natural_failures(test).into_iter().map(|past_result| {
            let tally = past_result.past_failure.and_then(|past_failure| past_failure.tally);
            tally.unwrap_or(Tally { failures: 1, passes: 0 })
        });
        let ordinary = failures.fold(Tally { passes, failures: 0 }, std::ops::Add::add);
        let controls = self.reproductions(test).into_iter().map(|saved| saved.control);
        [ordinary].into_iter().chain(controls).find(|tally| tally.failures > 0)
    }

    /// Whether the test's latest failure, or a saved one, was on this very code.
    pub fn has_failed_on(&self, test: &TestId, code: &Code) -> bool {
        let past_results = self.history.past_results(test);
        let last = past_results.iter().rfind(|past_result| past_result.past_failure.is_some());
        let today = code.fingerprint_for(test);
        last.is_some_and(|failed| failed.run.code.is_same_for(test, code))
            || self.reproductions(test).iter().any(|saved| today.is_some() && saved.code == today)
    }

    /// The replay commands that were saved for `test`.
    pub fn replays(&self, test: &'a TestId) -> impl Iterator<Item = &'a [String]> {
        let saved = self.history.findings_on(test).filter_map(Finding::reproduction);
        saved.map(|found| &found.replay[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::finding::Lever;
    use crate::model::trial::Provoked;
    use crate::model::verification::Margin;
    use crate::model::{Failure, FailureKind, Verdict};

    fn check(stage: Stage, passes: u64, needed: u64) -> Check {
        let tally = Tally { passes, failures: 0 };
        Check { stage, how: String::new(), tally, needed, doubt: None }
    }

    fn of(checks: &[Check]) -> Verification {
        Verification { checks: checks.to_vec(), shown: true, ..Verification::default() }
    }

    #[test]
    fn fixed_takes_every_check_in_full() {
        use Conclusion::{Failing, Fixed, Inconclusive};
        let whole = [check(Stage::Saved, 10, 10), check(Stage::Plain, 100, 100)];
        let doubted = Check { doubt: Some("starved".into()), ..check(Stage::Search, 120, 120) };
        let failing = Some(Trial::new(TestId::new("a", "b")));
        for (found, wanted) in [
            (of(&whole), Fixed),
            (of(&[]), Inconclusive),
            (of(&whole[..1]), Inconclusive),
            (of(&[whole[0].clone(), check(Stage::Plain, 99, 100)]), Inconclusive),
            (of(&[whole[0].clone(), doubted, whole[1].clone()]), Inconclusive),
            (Verification { obstacle: Some(Obstacle::NotRun), ..of(&whole) }, Inconclusive),
            (Verification { shown: false, ..of(&whole) }, Inconclusive),
            (Verification { unchanged: true, ..of(&whole) }, Inconclusive),
            (Verification { failing, ..of(&whole) }, Failing),
        ] {
            assert_eq!(conclusion(&found), wanted, "{found:?}");
        }
    }

    fn reproduction(lever: Option<Lever>, failures: u64) -> Reproduction {
        Reproduction {
            lever,
            seed: String::new(),
            replay: Vec::new(),
            replayed: Tally { failures, passes: 0 },
            control: Tally::default(),
            message: String::new(),
            matches_history: None,
            code: None,
        }
    }

    #[test]
    fn a_saved_case_counts_if_it_came_back_and_is_not_another_fault() {
        let other = Reproduction { matches_history: Some(false), ..reproduction(None, 9) };
        for (found, is_known_flaky, wanted) in [
            (reproduction(Some(Lever::Stall), 1), true, true),
            (reproduction(Some(Lever::Stall), 0), true, false),
            (reproduction(None, 1), false, false),
            (reproduction(None, 2), false, true),
            (other.clone(), true, false),
            (other, false, true),
        ] {
            assert_eq!(shows_failure(&found, is_known_flaky), wanted, "{found:?}");
        }
    }

    #[test]
    fn the_base_has_to_fail_as_ordinary_runs_did() {
        let test = TestId::new("a", "b");
        let failure = |message| Failure::new(FailureKind::Assertion, message, None, "");
        let late = failure("late");
        let seen = PastFailure::new(test.clone(), Verdict::Flaky, &late, late.signature());
        for (message, passes, natural, wanted) in [
            ("late", true, &[][..], true),
            ("no such file", false, &[], false),
            ("late", false, std::slice::from_ref(&seen), true),
            ("early", true, std::slice::from_ref(&seen), false),
        ] {
            let mut trial = Trial::new(test.clone());
            trial.add(Some(&failure(message)));
            trial.add((!passes).then_some(&late));
            let reproduction = Some(reproduction(None, 2));
            trial.provoked = Some(Provoked { reproduction, ..Provoked::default() });
            assert_eq!(shows_failure_at_base(&trial, natural), wanted, "{message}");
        }
    }

    #[test]
    fn the_base_is_the_latest_code_that_may_lack_the_fix() {
        let id = |id: &str| (!id.is_empty()).then(|| id.to_owned());
        for (has_edits, last_failure, fork, parent, wanted) in [
            (true, "head", "head", "", &["head"][..]),
            (true, "old", "fork", "parent", &["head", "old"]),
            (false, "", "fork", "parent", &["fork"]),
            (false, "head", "head", "parent", &["parent"]),
            (false, "", "", "", &[]),
        ] {
            let [head, last_failure, fork, parent] = ["head", last_failure, fork, parent].map(id);
            assert_eq!(bases(Commits { head, has_edits, last_failure, fork, parent }), wanted);
        }
    }

    #[test]
    fn missing_flags_are_named_before_a_missing_test() {
        let flags = vec!["--release".to_owned()];
        assert_eq!(obstacle(flags.clone(), false, false), Some(Obstacle::OtherFlags(flags)));
        assert_eq!(obstacle(Vec::new(), false, false), Some(Obstacle::NotBuilt));
        assert_eq!(obstacle(Vec::new(), true, false), Some(Obstacle::NotRun));
        assert_eq!(obstacle(Vec::new(), true, true), None);
    }

    #[test]
    fn a_rarer_failure_takes_more_runs() {
        let rate = |failures, passes| Tally { failures, passes };
        assert_eq!(
            [rate(0, 9), rate(9, 1), rate(1, 9), rate(1, 999)].map(saved_runs),
            [10, 10, 58, 300]
        );
        assert_eq!([None, Some(rate(1, 99))].map(company_runs), [20, 299]);
        for (natural, has_case, wanted) in [
            (None, false, 299),
            (None, true, 100),
            (Some(rate(1, 1)), false, 100),
            (Some(rate(1, 119)), true, 358),
        ] {
            assert_eq!(plain_runs(natural, has_case), wanted);
        }
    }

    #[test]
    fn only_a_new_case_with_a_fair_pause_is_saved() {
        for (stage, millis, wanted) in
            [(Stage::Search, 50, true), (Stage::Margin, 2_000, false), (Stage::Saved, 50, false)]
        {
            let margin = Some(Margin { pause: Duration::from_millis(millis), survived: None });
            let found = Verification { margin, ..of(&[check(stage, 0, 0)]) };
            assert_eq!(is_worth_saving(&found), wanted, "{stage:?}");
        }
    }
}
