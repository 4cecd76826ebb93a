use super::*;
use crate::model::trial::Trial;
use crate::provoke::case::Company;
use crate::provoke::executor::Touch;
use crate::provoke::executor::fake::{End, Fake, WORKER};
use crate::provoke::shared_file::Call;

fn search(fake: &Fake, runs: u64) -> Trial {
    let options = Options { seed: Some(1), ..Options::default() };
    let mut search =
        Search::new(fake, &fake.test, &options, Budget::new(None, Some(runs))).unwrap();
    search.finish().unwrap();
    search.trial()
}

/// The case that the search has credited.
fn credited(fake: &Fake, runs: u64) -> Option<Case> {
    let found = search(fake, runs).reproduction().cloned().filter(|found| found.lever.is_some())?;
    Some(fake.case(&fake.test, &found.seed).unwrap())
}

fn holds_up_worker(case: &Case) -> bool {
    case.stalls.iter().any(|stall| stall.point.thread == WORKER && stall.point.call == Call::Wake)
}

#[test]
fn a_sound_test_meets_every_lever_and_nothing_is_found() {
    let trial = search(&Fake::new(3, |_, _| End::Pass), 1_000);
    assert_eq!((trial.tally().passes, &trial.failure), (1_000, &None));
    assert_eq!(trial.provoked.unwrap().levers.len(), 6);
}

#[test]
fn the_pause_that_breaks_a_test_is_found_and_the_search_ends_there() {
    let fake = Fake::new(3, |case, _| End::fail_if(holds_up_worker(case)));
    let case = credited(&fake, 10_000).unwrap();
    assert!(holds_up_worker(&case) && case.company.is_none(), "{case}");
    assert!(fake.elapsed() < Duration::from_secs(2));
}

#[test]
fn one_polluter_is_found_among_many() {
    let pollutes = |other: &TestId| &*other.name == "other_137";
    let fake = Fake::new(300, move |case, _| End::fail_if(case.others().iter().any(pollutes)));
    assert_eq!(credited(&fake, 500).unwrap().others(), &fake.others[137..138]);
}

#[test]
fn a_test_that_fails_whatever_the_case_credits_no_lever() {
    let fake = Fake::new(3, |_, nth| End::fail_if(nth % 3 == 1));
    assert_eq!(credited(&fake, 500), None);
}

#[test]
fn a_single_hang_is_a_failure() {
    let fake = Fake::new(0, |case, nth| match holds_up_worker(case) && nth < 12 {
        true => End::Hang,
        false => End::Pass,
    });
    assert_eq!(search(&fake, 100).failure.unwrap().message, "it hung");
}

#[test]
fn a_hang_under_load_is_set_aside_only_if_it_does_not_come_back() {
    for (hangs, set_aside) in [(1, 1), (2, 0)] {
        let loaded = std::sync::atomic::AtomicU32::new(0);
        let count = move || loaded.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let fake = Fake::new(
            0,
            move |case, _| if case.load && count() < hangs { End::Hang } else { End::Pass },
        );
        let trial = search(&fake, 300);
        assert_eq!((trial.set_aside, trial.failure.is_some()), (set_aside, set_aside == 0));
    }
}

#[test]
fn one_line_among_thousands_is_found_by_halving() {
    let is_it = |line: &crate::provoke::case::LinePause| line.place.tag == "1234";
    let mut fake = Fake::new(0, move |case, _| End::fail_if(case.line_pauses().iter().any(is_it)));
    fake.lines = 2_000;
    let case = credited(&fake, 1_000).unwrap();
    assert!(matches!(case.line_pauses(), [only] if is_it(only)), "{case}");
}

#[test]
fn a_test_that_fails_in_the_instrumented_build_is_not_flaky_for_that() {
    let mut fake = Fake::new(0, |case, _| End::fail_if(case.lines.is_some()));
    fake.lines = 10;
    let trial = search(&fake, 200);
    assert_eq!(trial.failure, None);
    assert!(trial.provoked.unwrap().lacking().unwrap().contains("pauses at lines"));
}

#[test]
fn seeds_that_decide_nothing_get_little_of_the_time_and_no_blame() {
    let fake = Fake::new(4, |_, nth| End::fail_if(nth % 5 == 1));
    assert_eq!(credited(&fake, 2_000), None);
    assert!(fake.time_on(|case| case.random.is_some()) < fake.elapsed() / 4);
}

#[test]
fn company_that_fails_now_and_then_gets_most_of_the_time() {
    let at_once = |case: &Case| matches!(case.company, Some(Company::Shared { at_once: true, .. }));
    let fake = Fake::new(4, move |case, nth| End::fail_if(at_once(case) && nth % 4 == 0));
    assert!(at_once(&credited(&fake, 3_000).unwrap()));
    assert!(fake.time_on(at_once) > fake.elapsed() / 3);
}

#[test]
fn a_slow_test_is_paused_in_its_first_runs() {
    let mut fake = Fake::new(20, |case, _| End::fail_if(holds_up_worker(case)));
    fake.duration = Duration::from_secs(3);
    let found = search(&fake, 10_000).provoked.unwrap();
    assert!(found.first_failure.unwrap() < 10 * fake.duration, "{found:?}");
}

#[test]
fn a_test_that_mostly_fails_gets_the_pause_that_makes_it_pass_and_blames_no_sibling() {
    let fake = Fake::new(4, |case, nth| {
        End::fail_if(!holds_up_worker(case) && (nth % 8 != 0 || case.company.is_some()))
    });
    let trial = search(&fake, 3_000);
    let found = trial.reproduction().unwrap();
    assert_eq!((found.lever, &*found.seed), (Some(Lever::Stall), "plain"));
}

#[test]
fn the_failure_of_plain_runs_comes_first_and_another_is_a_second_fault() {
    let fake = Fake::new(0, |case, nth| match holds_up_worker(case) {
        true => End::Fail("another matter"),
        false => End::fail_if(nth % 3 == 0),
    });
    let found = search(&fake, 3_000).provoked.unwrap();
    assert_eq!(found.reproduction.unwrap().message, "wrong");
    assert_eq!(found.second_fault.unwrap().message, "another matter");
}

#[test]
fn a_clash_that_takes_three_processes_is_found() {
    let is_crowd =
        |case: &Case| matches!(&case.company, Some(Company::Among { others }) if others.len() > 1);
    let mut fake = Fake::new(5, move |case, _| End::fail_if(is_crowd(case)));
    let resource = crate::provoke::executor::Resource::Port(80);
    fake.trace.touches.push(Touch { resource, claims: true, appends: false, point: None });
    assert_eq!(credited(&fake, 500).unwrap().others().len(), 2);
}

#[test]
fn a_saved_case_is_tried_before_any_other() {
    let fake = Fake::new(3, |case, _| End::fail_if(case.random == Some(77)));
    let budget = Budget::new(None, Some(100));
    let mut search = Search::new(&fake, &fake.test, &Options::default(), budget).unwrap();
    search.try_saved("random:77").unwrap();
    assert!(search.is_done());
    assert_eq!(search.trial().reproduction().unwrap().seed, "random:77");
}
