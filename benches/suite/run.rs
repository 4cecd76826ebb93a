//! What `run` costs beside plain nextest.

use std::time::Duration;

use crate::measure::{Figures, side_by_side};
use crate::support::{Project, Ran};

const ROUNDS: usize = 15;

pub fn measure(figures: &mut Figures, _args: &[String]) {
    let small = Project::cargo(&tests(3, ""));
    (0..4).for_each(|n| small.source(&format!("tests/part{n}.rs"), &tests(3, "")));
    overhead(figures, "15 empty tests in 5 binaries", &small);
    small.write(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'\n");
    overhead(figures, "the same with a JUnit path", &small);
    overhead(figures, "300 empty tests", &Project::cargo(&tests(300, "")));
    quarantine(figures);
    broken(figures);
}

fn tests(count: usize, body: &str) -> String {
    (0..count)
        .map(|n| format!("#[test] fn module_{}_checks_case_{n}() {{ {body} }}\n", n % 40))
        .collect()
}

/// Through cargo, as a user starts both.
fn cargo(project: &Project, args: &[&str]) -> Ran {
    Ran::from(project.command("cargo").args(args))
}

fn overhead(figures: &mut Figures, what: &str, project: &Project) {
    cargo(project, &["nextest", "run"]).exits(0);
    project.write(".gitignore", "target\n");
    project.commit();
    let green = |args: &'static [&str]| move || drop(cargo(project, args).exits(0));
    let [ours, theirs] =
        side_by_side(ROUNDS, [&mut green(&["flaky", "run"]), &mut green(&["nextest", "run"])]);
    check_overhead(figures, what, ours, theirs);
}

pub fn check_overhead(figures: &mut Figures, what: &str, ours: Duration, theirs: Duration) {
    let allowed = Duration::from_millis(50).max(theirs.mul_f64(0.03));
    let figure = format!(
        "{ours:.0?} beside {theirs:.0?}, {:.2}×",
        ours.as_secs_f64() / theirs.as_secs_f64()
    );
    figures.check(
        &format!("a green run, {what}"),
        figure,
        "at most 50 ms or 3% more",
        ours <= theirs + allowed,
    );
}

/// One test runs, so that the cost of the 5,000 entries is not lost in the noise of running them.
fn quarantine(figures: &mut Figures) {
    let source = tests(5_000, "");
    let [plain, pinned] = [(); 2].map(|()| Project::cargo(&source));
    let pin = |n| format!("[[pin]]\nsuite = 'shop'\nname = 'module_{}_checks_case_{n}'\n", n % 40);
    pinned.write(".config/flaky.toml", (0..5_000).map(pin).collect::<String>());
    for project in [&plain, &pinned] {
        project.flaky(&["profile"]).exits(0);
        cargo(project, &["nextest", "run", "--no-run"]).exits(0);
    }
    let all: [(_, &[_]); 2] = [
        ("under `run`", &["flaky", "run", "case_4999"]),
        ("under the profile", &["nextest", "run", "-P", "quarantine", "case_4999"]),
    ];
    for (what, args) in all {
        let [with, without] = side_by_side(
            ROUNDS,
            [&mut || drop(cargo(&pinned, args).exits(0)), &mut || {
                drop(cargo(&plain, args).exits(0))
            }],
        );
        let figure = format!("{with:.2?} beside {without:.2?}");
        figures.check(
            &format!("5,000 quarantined tests, {what}"),
            figure,
            "under 0.5 s more",
            with < without + Duration::from_millis(500),
        );
    }
}

fn broken(figures: &mut Figures) {
    let project = Project::cargo(&tests(200, "attempt(\"all\"); panic!(\"broken\")"));
    cargo(&project, &["flaky", "run"]).exits(1);
    let ours = project.attempts("all") - 200;
    cargo(&project, &["nextest", "run", "--retries", "2", "--no-fail-fast"]).exits(100);
    let theirs = project.attempts("all") - ours - 400;
    figures.check(
        "extra executions for 200 broken tests",
        format_args!("{ours} beside {theirs}"),
        "at most a tenth",
        ours * 10 <= theirs,
    );
}
