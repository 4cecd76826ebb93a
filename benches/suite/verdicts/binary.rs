//! The real binary, in a real repository, with nextest and a test binary that follows the draws.

use std::fmt::Write;

use super::world::{Day, Trouble};
use super::{Contender, Mode, Said};
use crate::support::{Project, junit};

pub struct Binary {
    mode: Mode,
    project: Project,
}

impl Binary {
    pub fn new(mode: Mode) -> Self {
        let project = Project::fixture("world");
        project.write(".gitignore", "target\n");
        project.write("tests.txt", "");
        crate::support::Ran::from(project.command("cargo").args(["test", "--no-run"])).exits(0);
        Self { mode, project }
    }

    /// Commits the day's code, and leaves its draws for the tests.
    fn prepare(&self, day: &Day) {
        let project = &self.project;
        if day.new_commit {
            project.write(
                "tests.txt",
                day.tests.iter().map(|test| format!("{}\n", test.name)).collect::<String>(),
            );
            project.write("code.txt", day.code.to_string());
            project.commit();
        }
        let crash = day.trouble == Some(Trouble::Crash);
        let mut draws = String::new();
        for draw in &day.failing {
            writeln!(
                draws,
                "{} {} {} {}",
                day.tests[draw.test].name, draw.in_place, draw.alone, draw.message
            )
            .unwrap();
        }
        std::fs::remove_dir_all(project.outside("state")).unwrap();
        project.write("../state/draws", draws);
        if crash {
            project.write("../state/crash", &day.tests[day.tests.len() / 2].name);
        }

        let failure =
            |test| day.failing.iter().find(|draw| draw.test == test).map(|draw| &*draw.message);
        let first: Vec<_> =
            day.tests.iter().enumerate().map(|(n, test)| (&*test.name, failure(n))).collect();
        let report = junit(&first);
        project
            .write("../junit.xml", &report[..if crash { report.len() / 2 } else { report.len() }]);
    }

    fn ask(&self, args: &[&str]) -> Said {
        let ran = self.project.flaky(args);
        assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.text());
        let document = ran.json();
        let attempts = document["tests"]
            .as_array()
            .unwrap()
            .iter()
            .map(|test| test["attempts"].as_array().unwrap().len());
        Said {
            green: ran.code == Some(0),
            extra: attempts.map(|made| made.saturating_sub(1) as u64).sum(),
        }
    }
}

const RUN: [&str; 4] = ["run", "--json", "--status-level=none", "--failure-output=never"];

impl Contender for Binary {
    /// Vetting every commit would take hours.
    fn vet(&mut self, day: &Day) -> Option<Said> {
        (self.mode == Mode::Run && day.brings_flake).then(|| {
            self.prepare(day);
            let new = day.tests.len() - 1;
            let passes = day.repeats(new).take_while(|fails| !fails).count();
            self.project
                .write(format!("../state/{}.passes", day.tests[new].name), passes.to_string());
            self.ask(&[&RUN[..], &["--vet", "--no-record"]].concat())
        })
    }

    fn judge(&mut self, day: &Day) -> Said {
        self.prepare(day);
        self.ask(match self.mode {
            Mode::Run => &RUN,
            Mode::Gate => &["gate", "--json", "../junit.xml"],
            Mode::Rerun => &[
                "gate",
                "--json",
                "../junit.xml",
                "--rerun",
                "cargo run -q --example rerun -- {names}",
            ],
        })
    }

    fn quarantined(&self) -> Vec<String> {
        let status = self.project.json(&["status"], 0);
        let tests =
            status["tests"].as_array().unwrap().iter().filter(|test| !test["quarantine"].is_null());
        tests.map(|test| test["name"].as_str().unwrap().to_owned()).collect()
    }
}
