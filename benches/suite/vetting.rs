//! What a flake adds to a run on new code: its retries, and all the checks after them.

use std::time::Duration;

use crate::measure::{Figures, median, time};
use crate::support::{Project, Ran};

const ROUNDS: u64 = 9;
/// One run in this many has the flake.
const PERIOD: u64 = 10;

/// A test of `millis` among ten sound ones. With the switch on, its first attempt fails, and then
/// one attempt in `every`, as a hash of its counter decides.
fn project(millis: u64, every: u64) -> Project {
    let sound: String = (0..10).map(|n| format!("#[test] fn sound_{n}() {{}}\n")).collect();
    let project = Project::cargo(&format!(
        r#"{sound}#[test] fn t() {{
            use std::hash::{{BuildHasher, BuildHasherDefault, DefaultHasher}};
            let draw = BuildHasherDefault::<DefaultHasher>::default().hash_one(attempt("t"));
            let is_first = in_run("t") == 1;
            if switch("slow") {{ std::thread::sleep(std::time::Duration::from_millis({millis})) }}
            assert!(!(switch("flake") && (is_first || draw % {every} == 0)), "late");
        }}"#
    ));
    for _ in 0..2 * PERIOD {
        run(&project);
    }
    project
}

struct Cost {
    time: Duration,
    executions: u64,
    built: bool,
}

/// One run of a new commit, which needs no build.
fn run(project: &Project) -> Cost {
    let before = project.attempts("t");
    project.write("NOTES.md", before.to_string());
    project.commit();
    let mut built = false;
    let time = time(|| {
        let ran = Ran::from(project.command("cargo").args(["flaky", "run"])).exits(0);
        built = ran.stderr.contains("Building");
    });
    Cost { time, executions: project.attempts("t") - before, built }
}

/// A run with the flake, less a green one.
fn added(project: &Project) -> Cost {
    project.switch("slow", true);
    let green = run(project);
    project.switch("flake", true);
    let flaky = run(project);
    ["slow", "flake"].into_iter().for_each(|name| project.switch(name, false));
    Cost {
        time: flaky.time.saturating_sub(green.time),
        executions: flaky.executions - green.executions,
        ..flaky
    }
}

pub fn measure(figures: &mut Figures, _args: &[String]) {
    let rare = project(100, u64::MAX);
    let extra = run(&rare).executions - 1;
    figures.check("a green run: executions added", extra, "0", extra == 0);
    let Cost { time, executions, built } = added(&rare);
    figures.check(
        "a rare first flake of a 100 ms test",
        format!("{time:.1?} and {executions} executions more; built again: {built}"),
        "under 5 s, and no build",
        time < Duration::from_secs(5) && !built,
    );

    for millis in [100, 1_000] {
        let project = project(millis, PERIOD);
        let round = |_| {
            for _ in 2..PERIOD {
                run(&project);
            }
            added(&project)
        };
        // The first flake is what makes it known.
        let costs: Vec<_> = (0..=ROUNDS).map(round).collect();
        let times: Vec<_> = costs[1..].iter().map(|cost| cost.time).collect();
        let is_within = |cost: &&Cost| cost.time <= Duration::from_secs(2) || cost.executions <= 5;
        let within = costs[1..].iter().filter(is_within).count() as u64;
        let most = *times.iter().max().unwrap();
        figures.check(
            &format!("a known flake of {millis} ms that fails one run in {PERIOD}"),
            format!(
                "{:.1?} more, at most {most:.1?}; {within} of {ROUNDS} within the target",
                median(times)
            ),
            "at most 2 s or five executions",
            within == ROUNDS,
        );
    }
}
