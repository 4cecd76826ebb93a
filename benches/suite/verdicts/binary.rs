//! The real binary or real nextest, in a real repository, with a test binary that follows the world.

use std::fmt::Write;

use super::world::{Day, Trouble};
use super::{Contender, Said};
use crate::support::{Project, Ran};

#[derive(Clone, Copy, PartialEq)]
pub enum Judge {
    Ours,
    Nextest,
}

pub struct Binary {
    judge: Judge,
    project: Project,
    commit: u64,
}

const QUIET: [&str; 3] = ["--status-level=none", "--failure-output=never", "--test-threads=2"];

impl Binary {
    pub fn new(judge: Judge) -> Self {
        let project = Project::fixture("world");
        project.write(".gitignore", "target\n");
        project.write("tests.txt", "");
        Ran::from(project.command("cargo").args(["test", "--no-run"])).exits(0);
        Self { judge, project, commit: 0 }
    }

    /// Commits the day's code, and leaves its draws for the tests. The files are described in the
    /// fixture.
    fn prepare(&mut self, day: &Day) {
        let project = &self.project;
        if std::mem::replace(&mut self.commit, day.commit) != day.commit {
            let tests = day
                .tests
                .iter()
                .map(|it| format!("{} {} {:?} {}\n", it.name, it.rate, it.fault, it.message));
            project.write("tests.txt", tests.collect::<String>());
            project.write("code.txt", day.code.to_string());
            project.commit();
        }
        // Each run has a fresh checkout.
        let _ = std::fs::remove_file(project.root.join("target/app.db"));
        std::fs::remove_dir_all(project.outside("state")).unwrap();
        let (mut draws, mut conditions) = (String::new(), String::new());
        for draw in &day.failing {
            writeln!(draws, "{} {} {}", draw.test, draw.in_place, draw.message).unwrap();
        }
        for it in day.conditions.iter().rev() {
            writeln!(conditions, "{} {} {}", it.test, it.rate, it.message.as_deref().unwrap_or(""))
                .unwrap();
        }
        project.write("../state/draws", draws);
        project.write("../state/conditions", conditions);
        project.write("../state/seed", day.seed.to_string());
        if day.trouble == Some(Trouble::Crash) {
            project.write("../state/crash", &day.tests[day.tests.len() / 2].name);
        }
    }

    fn ask(&mut self, day: &Day, args: &[&str]) -> Said {
        self.prepare(day);
        let ran = Ran::from(self.project.command("cargo").args(args).args(QUIET));
        let executions = (0..day.tests.len()).map(|test| self.project.attempts(&test.to_string()));
        let mut said = Said {
            green: ran.code == Some(0),
            built: ran.stderr.contains("Building"),
            extra: executions.map(|made| made.saturating_sub(1)).sum(),
            ..Said::default()
        };
        if self.judge == Judge::Ours {
            assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.text());
            said.blamed = ran.json()["tests"].as_array().unwrap().iter().any(|test| {
                let has_passed = test["attempts"].as_array().unwrap().contains(&"pass".into());
                let is_streak = test["why"].as_str().unwrap().contains("runs in a row");
                test["blocking"] == true && has_passed && !is_streak
            });
        }
        said
    }
}

impl Contender for Binary {
    /// Any other commit would be judged as it is on the default branch.
    fn judge_as_pull_request(&mut self, day: &Day) -> Option<Said> {
        (self.judge == Judge::Ours && day.brings_flake)
            .then(|| self.ask(day, &["flaky", "run", "--json", "--vet", "--no-record"]))
    }

    fn judge(&mut self, day: &Day) -> Said {
        match self.judge {
            Judge::Ours => self.ask(day, &["flaky", "run", "--json"]),
            Judge::Nextest => self.ask(day, &["nextest", "run", "--retries=2", "--no-fail-fast"]),
        }
    }

    fn quarantined(&self) -> Vec<String> {
        let status = self.project.json(&["status"], 0);
        let tests =
            status["tests"].as_array().unwrap().iter().filter(|test| !test["quarantine"].is_null());
        tests.map(|test| test["name"].as_str().unwrap().to_owned()).collect()
    }
}
