//! What `run --command` adds to a green run of each runner. `.ci/runners` installs them.

use crate::measure::{Figures, side_by_side};
use crate::run::check_overhead;
use crate::runners;
use crate::support::{BINARY, Project, Ran};

const ROUNDS: usize = 15;
const FILES: usize = 10;
const TESTS_IN_FILE: usize = 100;
const COMMANDS: [(&str, &str); 4] = [
    ("go", "go test -count=1 ./..."),
    ("pytest", "pytest"),
    ("js", "node_modules/.bin/jest"),
    ("js", "node_modules/.bin/vitest run"),
];

/// Any arguments choose the commands that hold one of them.
pub fn measure(figures: &mut Figures, args: &[String]) {
    let is_chosen = |command: &str| args.is_empty() || args.iter().any(|it| command.contains(it));
    for (fixture, command) in COMMANDS.into_iter().filter(|(_, command)| is_chosen(command)) {
        let project = runners::project(fixture);
        overhead(figures, &project, command, 4);
        (0..FILES).for_each(|file| add_tests(&project, fixture, file));
        project.commit();
        overhead(figures, &project, command, 4 + FILES * TESTS_IN_FILE);
    }
}

fn add_tests(project: &Project, fixture: &str, file: usize) {
    let (path, head, test) = match fixture {
        "go" => (
            format!("part{file}/part_test.go"),
            "package part\nimport \"testing\"\n",
            "func TestCaseN(t *testing.T) {}\n",
        ),
        "pytest" => (format!("tests/test_part{file}.py"), "", "def test_case_N(): pass\n"),
        _ => (format!("src/part{file}.test.js"), "", "test(\"case N\", () => {});\n"),
    };
    let tests = (0..TESTS_IN_FILE).map(|n| test.replace('N', &n.to_string()));
    project.write(path, head.to_owned() + &tests.collect::<String>());
}

fn overhead(figures: &mut Figures, project: &Project, command: &str, tests: usize) {
    let green = |words: &[&str]| {
        let mut command = project.command(words[0]);
        Ran::from(runners::equip(command.args(&words[1..]), project)).exits(0);
    };
    let (ours, theirs) =
        ([BINARY, "run", "--command", command], Vec::from_iter(command.split(' ')));
    // The runner's caches are filled first.
    green(&ours);
    let [ours, theirs] = side_by_side(ROUNDS, [&mut || green(&ours), &mut || green(&theirs)]);
    check_overhead(figures, &format!("{tests} empty tests under `{command}`"), ours, theirs);
}
