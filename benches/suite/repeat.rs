//! `repeat` beside `cargo nextest run --stress-count`: runs per second, start-up included.

use crate::measure::{Figures, side_by_side};
use crate::support::{Project, Ran};

const SOURCE: &str = "#[test] fn trivial() {}
#[test] fn sleeps() { std::thread::sleep(std::time::Duration::from_millis(50)); }";

pub fn measure(figures: &mut Figures, _args: &[String]) {
    let project = Project::cargo(SOURCE);
    project.flaky(&["repeat", "--runs=1"]).exits(0);
    for (test, runs, target) in [("trivial", 1_000, 2.0), ("sleeps", 200, 8.0)] {
        let count = runs.to_string();
        let cargo = |args: &[&str]| drop(Ran::from(project.command("cargo").args(args)).exits(0));
        let [theirs, ours] = side_by_side(
            3,
            [&mut || cargo(&["nextest", "run", test, "--stress-count", &count]), &mut || {
                cargo(&["flaky", "repeat", test, "--runs", &count])
            }],
        );
        let [their_rate, our_rate] =
            [theirs, ours].map(|time| f64::from(runs) / time.as_secs_f64());
        figures.check(
            &format!("{runs} runs of `{test}`"),
            format_args!(
                "{our_rate:.0} a second, nextest {their_rate:.0}: {:.1} times",
                our_rate / their_rate
            ),
            &format!("{target} times"),
            our_rate >= target * their_rate,
        );
    }
}
