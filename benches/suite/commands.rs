//! Every command on published crates, beside the nearest plain tool: `commands CRATE@VERSION…`.
//!
//! The crates make up one workspace, and the first gets a test that counts on a sleep.

use cargo_flaky::formats;
use cargo_flaky::model::Outcome;
use cargo_flaky::runner::nextest::filterset;

use crate::measure::{Figures, side_by_side, time, unpack};
use crate::support::{Project, Ran};

const SMALL: &str = "humantime@2.2.0";
const LARGE: &str = "bytes@1.10.1 chrono@0.4.41 indexmap@2.9.0 itertools@0.14.0 num-bigint@0.4.6 \
    regex-syntax@0.8.5";
const REPORT: &str = "target/nextest/default/junit.xml";
const SETTINGS: &str = "[profile.default]\njunit.path = 'junit.xml'\nstatus-level = 'fail'\n";
const WAITS: &str = "worker.join().unwrap()";
const SLEEPS: &str = "std::thread::sleep(std::time::Duration::from_millis(50))";

pub fn measure(figures: &mut Figures, args: &[String]) {
    let specs: Vec<_> = match args {
        [] => vec![SMALL],
        [only] if only == "large" => LARGE.split_whitespace().collect(),
        given => given.iter().map(String::as_str).collect(),
    };
    let project = workspace(&specs);
    let package = specs[0].split('@').next().unwrap();
    let good = project.commit();
    for commit in 1..=8 {
        plant(&project, package, commit, if commit < 6 { WAITS } else { SLEEPS });
        project.commit();
    }
    let bench = Bench { project: &project, figures };
    let all = project.json(&["run"], 0)["counts"].to_string();
    figures.show("tests", all);

    bench.beside(3, "run", "nextest run");
    bench.beside(15, "run planted", "nextest run planted");
    bench.beside(15, "run --runner libtest planted", "test --tests planted");
    bench.beside(3, "repeat planted --runs 100", "nextest run planted --stress-count 100");
    bench.beside(3, "stress planted", "nextest run planted --stress-duration 10s");
    bench.once("diagnose planted");

    bench.cargo("flaky run");
    project.write("../report.xml", project.read(REPORT));
    project.write("../runs.jsonl", r#"{"files": ["report.xml"]}"#);
    project.git(&["init", "--quiet", "--bare", "../store.git"]);
    for line in [
        "gate ../report.xml",
        "status",
        "status planted",
        "report",
        "fix planted",
        "profile",
        "history path",
        "history import ../runs.jsonl --no-record",
        "history sync ../store --push",
        "history sync git:../store.git --push",
        "history merge ../store",
        "history export",
        "history prune --keep 1000",
        "completions bash",
    ] {
        bench.alone(line);
    }
    for mode in ["", " --skip"] {
        let [pin, unpin] = [format!("flaky pin planted{mode}"), "flaky unpin planted".into()];
        let [pinned, unpinned] =
            side_by_side(15, [&mut || bench.cargo(&pin), &mut || bench.cargo(&unpin)]);
        figures.show(&pin, format_args!("{pinned:.0?}, and unpin {unpinned:.0?}"));
    }
    bench.once(&format!("bisect planted --good {good} -p {} --test planted", specs[0]));
    plant(&project, package, 9, WAITS);
    bench.cargo("nextest run --no-run");
    bench.once("verify planted");
}

/// With the tests that fail or take over 100 ms left out, so that they do not hide what we add.
fn workspace(specs: &[&str]) -> Project {
    let project = Project::empty();
    let names: Vec<_> = specs.iter().map(|spec| spec.split('@').next().unwrap()).collect();
    specs.iter().zip(&names).for_each(|(spec, name)| unpack(&project, spec, name));
    project.write("Cargo.toml", format!("[workspace]\nmembers = {names:?}\nresolver = '3'\n"));
    project.write(".gitignore", "target\n");
    let manifest = format!("{}/Cargo.toml", names[0]);
    project.write(&manifest, project.read(&manifest) + "\n[[test]]\nname = 'planted'\n");
    plant(&project, names[0], 0, WAITS);

    let impatient = "slow-timeout = { period = '100ms', terminate-after = 1 }";
    project.write(".config/nextest.toml", format!("{SETTINGS}{impatient}"));
    Ran::from(project.command("cargo").args(["nextest", "run", "--no-fail-fast"])).says("Summary");
    let tests = formats::read(project.read(REPORT).as_bytes(), None).unwrap().tests;
    let slow = tests.iter().filter(|test| test.has(Outcome::Fail) && &*test.id.name != "planted");
    let slow = filterset::exactly(slow.map(|test| &test.id));
    let filter: String = slow.iter().map(|filter| format!(" - ({filter})")).collect();
    project.write(".config/nextest.toml", format!("{SETTINGS}default-filter = 'all(){filter}'\n"));
    project
}

fn plant(project: &Project, package: &str, commit: u32, wait: &str) {
    let source = format!(
        "// {commit}\n#![allow(unused)]\n#[test] fn planted() {{
            let (send, receive) = std::sync::mpsc::channel();
            let worker = std::thread::spawn(move || send.send(1));
            {wait};
            receive.try_recv().unwrap();
        }}"
    );
    project.write(format!("{package}/tests/planted.rs"), source);
}

struct Bench<'a> {
    project: &'a Project,
    figures: &'a Figures,
}

impl Bench<'_> {
    /// Through cargo, as a user starts it. Only `stress` is to find a failure.
    fn cargo(&self, line: &str) {
        let ran = Ran::from(self.project.command("cargo").args(line.split(' ')));
        ran.exits(line.starts_with("flaky stress").into());
    }

    fn beside(&self, rounds: usize, ours: &str, theirs: &str) {
        let line = format!("flaky {ours}");
        let [we, they] =
            side_by_side(rounds, [&mut || self.cargo(&line), &mut || self.cargo(theirs)]);
        let ratio = we.div_duration_f64(they);
        self.figures.show(ours, format_args!("{we:.0?}, {ratio:.2} of `{theirs}`, {they:.0?}"));
    }

    fn alone(&self, ours: &str) {
        let [took] = side_by_side(15, [&mut || self.cargo(&format!("flaky {ours}"))]);
        self.figures.show(ours, format_args!("{took:.0?}"));
    }

    fn once(&self, ours: &str) {
        let took = time(|| self.cargo(&format!("flaky {ours}")));
        self.figures.show(ours, format_args!("{took:.1?}"));
    }
}
