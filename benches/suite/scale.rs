//! `scale`: the room that history takes, and what a large one costs each command.

use std::process::Command;
use std::time::Duration;

use cargo_flaky::history::Store;
use cargo_flaky::model::Run;

use crate::faults::samples::{Team, bytes_in, copy, store};
use crate::measure::{Figures, median, peak_megabytes, side_by_side, time};
use crate::stress::wanted;
use crate::support::{Project, Ran};

const ROUNDS: usize = 11;
const QUICK: Duration = Duration::from_millis(300);

pub fn measure(figures: &mut Figures, args: &[String]) {
    type Part = fn(&mut Figures);
    let parts: [(&str, Part); 3] =
        [("small", small), ("large", large), ("environments", many_environments)];
    parts.into_iter().filter(|(name, _)| wanted(args, name)).for_each(|(_, part)| part(figures));
}

fn small(figures: &mut Figures) {
    let project = Project::empty();
    let store = store(project.outside("history"), None);
    let (mut largest, mut times) = (0, Vec::new());
    for run in Team::new(1, 2_000, 20).take(200) {
        times.push(time(|| {
            store.load();
            store.record(&[run]).unwrap()
        }));
        largest = largest.max(bytes_in(&store.root));
    }
    let what = "2,000 tests, 200 runs";
    figures.check(what, format!("{largest} bytes at most"), "67 KB", largest <= 67_000);
    figures.show(&format!("{what}, loading and recording"), format!("{:.1?}", median(times)));
}

/// A project whose history starts afresh from `saved` for each measurement.
struct Large {
    project: Project,
    saved: Store,
}

impl Large {
    fn new(team: &mut Team, runs: usize, earlier: Option<&Self>) -> Self {
        let project = Project::empty();
        let saved = store(project.outside("saved"), None);
        earlier.inspect(|earlier| copy(&earlier.saved.root, &saved.root));
        for _ in 0..runs / 20 {
            saved.record(&team.take(20).collect::<Vec<_>>()).unwrap();
        }
        project.write("../report.xml", report(&team.next().unwrap()));
        Self { project, saved }
    }

    fn command(&self, args: &[&str]) -> Command {
        let history = self.project.outside("history");
        let _ = std::fs::remove_dir_all(&history);
        copy(&self.saved.root, &history);
        self.project.flaky_command(&[&["--history=../history"], args].concat())
    }

    fn time(&self, args: &[&str]) -> Duration {
        let mut command = self.command(args);
        time(|| drop(Ran::from(&mut command).exits(0).never_says("warning")))
    }
}

fn report(run: &Run) -> String {
    let case = |test: &cargo_flaky::model::TestId| {
        let flaked = run.past_failures.iter().find(|past_failure| past_failure.test == *test);
        let inside = flaked.map(|it| format!("<flakyFailure message=\"{}\"/>", it.message));
        let (suite, name, inside) = (&test.suite, &test.name, inside.unwrap_or_default());
        format!(
            "<testcase classname=\"{suite}\" name=\"{name}\" time=\"0.01\">{inside}</testcase>\n"
        )
    };
    format!("<testsuite>\n{}</testsuite>\n", run.tests.iter().map(case).collect::<String>())
}

fn large(figures: &mut Figures) {
    const GATE: &[&str] =
        &["gate", "../report.xml", "--commit=0123456789abcdef0123456789abcdef01234567"];
    let team = &mut Team::new(1, 100_000, 1_000);
    let empty = Large::new(team, 0, None);
    let thousand = Large::new(team, 1_000, None);
    let tenfold = Large::new(team, 9_000, Some(&thousand));
    let named = |what: &str| format!("100,000 tests, {what}");

    let bytes = bytes_in(&thousand.saved.root);
    figures.check(&named("1,000 runs"), format!("{bytes} bytes"), "5 MB", bytes < 5_000_000);
    figures.show(&named("10,000 runs"), format!("{} bytes", bytes_in(&tenfold.saved.root)));
    for args in [&["status"], GATE] {
        let megabytes = peak_megabytes(&thousand.project, &thousand.command(args));
        let what = named(&format!("1,000 runs, {}", args[0]));
        figures.check(&what, format!("{megabytes} MB"), "200 MB", megabytes < 200);
    }

    // They take turns, so that noise hits all alike.
    let cases = [(&thousand, &["status"][..]), (&empty, GATE), (&thousand, GATE), (&tenfold, GATE)];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.map(|(it, args)| it.time(args))).collect();
    let [status, first, gate, late] =
        std::array::from_fn(|case| median(rounds.iter().map(|round| round[case]).collect()));
    figures.check(&named("1,000 runs, status"), format!("{status:.0?}"), "0.3 s", status <= QUICK);
    figures.show(&named("no history, gate"), format!("{first:.0?}"));
    figures.check(&named("1,000 runs, gate"), format!("{gate:.0?}"), "0.3 s", gate <= QUICK);
    let level = late <= gate.mul_f64(1.1);
    figures.check(
        &named("10,000 runs, gate"),
        format!("{late:.0?}"),
        "the same, within 10%",
        level,
    );

    let load = |large: &Large| drop(large.saved.load());
    let [now, later] = side_by_side(ROUNDS, [&mut || load(&thousand), &mut || load(&tenfold)]);
    figures.show(&named("loading alone"), format!("{now:.0?}, and {later:.0?} at 10,000 runs"));
    let record = |large: &Large, team: &mut Team| {
        let (run, scratch) = (team.next().unwrap(), Project::empty());
        copy(&large.saved.root, &scratch.root);
        time(|| store(&scratch.root, None).record(std::slice::from_ref(&run)).unwrap())
    };
    for (what, large) in [("no history", &empty), ("10,000 runs", &tenfold)] {
        let taken = median((0..ROUNDS).map(|_| record(large, team)).collect());
        figures.show(&named(&format!("{what}, recording alone")), format!("{taken:.0?}"));
    }
}

/// Each has the same tests and the same flaky ones, and runs of its own.
fn many_environments(figures: &mut Figures) {
    const STATUS: &[&str] = &["status", "--history=../history"];
    let project = Project::empty();
    for job in 0..20 {
        let store = store(project.outside("history"), Some(&format!("job {job}")));
        let mut team = Team::new(1, 10_000, 100);
        team.nth(job);
        for _ in 0..50 {
            store.record(&team.by_ref().take(20).collect::<Vec<_>>()).unwrap();
        }
    }
    let status = project.json(STATUS, 0);
    // A few have had enough clean runs to be released.
    assert!(status["runs"] == 20_000 && status["tests"].as_array().unwrap().len() > 90);
    let what = "20 environments of 10,000 tests and 1,000 runs, status";
    let [took] = side_by_side(ROUNDS, [&mut || drop(project.flaky(STATUS).exits(0))]);
    figures.check(what, format!("{took:.0?}"), "0.5 s", took < Duration::from_millis(500));
    let megabytes = peak_megabytes(&project, &project.flaky_command(STATUS));
    figures.check(what, format!("{megabytes} MB"), "300 MB", megabytes < 300);
}
