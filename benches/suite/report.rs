//! `report` on 100,000 tests of which 1,000 are flaky. An argument names a file to keep the page in.

use std::time::Duration;

use cargo_flaky::model::{Run, RunInfo, TestId};
use jiff::{SignedDuration, Timestamp};

use crate::faults::samples;
use crate::measure::{Figures, side_by_side};
use crate::support::Project;

const TESTS: usize = 100_000;
const SUITES: usize = 1_000;
const RUNS: usize = 200;

pub fn measure(figures: &mut Figures, args: &[String]) {
    let project = Project::empty();
    let suite = |number: usize| format!("area{}/suite{number}.test.js", number % 50);
    (0..SUITES).for_each(|number| project.write(suite(number), ""));
    let owners = (0..50).map(|area| format!("/area{area}/ @shop/team{}\n", area % 12));
    project.write("CODEOWNERS", owners.collect::<String>());

    let tests: Vec<_> =
        (0..TESTS).map(|n| TestId::new(suite(n % SUITES), format!("handles case {n}"))).collect();
    let history = project.outside("history").to_str().unwrap().to_owned();
    let store = samples::store(&history, None);
    for batch in (0..RUNS).collect::<Vec<_>>().chunks(20) {
        let runs: Vec<_> = batch.iter().map(|&number| run(number, &tests)).collect();
        store.record(&runs).unwrap();
    }

    let page = project.outside("page.html");
    let command = ["report", "--history", &history, "--output", page.to_str().unwrap()];
    assert_eq!(project.json(&command, 0)["tests"].as_array().unwrap().len(), SUITES);
    let [took] = side_by_side(5, [&mut || drop(project.flaky(&command).exits(0))]);
    figures.check("time to write", format!("{took:.2?}"), "2 s", took <= Duration::from_secs(2));
    figures.show("size", format!("{} KB", page.metadata().unwrap().len() / 1_000));
    if let Some(kept) = args.first() {
        std::fs::copy(page, kept).unwrap();
    }
}

/// One test of each suite is flaky, in every 5th to every 24th run.
fn run(number: usize, tests: &[TestId]) -> Run {
    let flaky = (0..SUITES).filter(|test| (number + test / 20).is_multiple_of(5 + test % 20));
    let time = Timestamp::now() - SignedDuration::from_hours(4 * (RUNS - number) as i64);
    let info = RunInfo { time, ..samples::info(number as u64, 0) };
    let past_failures = flaky.map(|test| samples::flake(&tests[test])).collect();
    Run { info, tests: tests.to_vec(), past_failures }
}
