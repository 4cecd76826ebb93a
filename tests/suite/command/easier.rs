//! Breaks that a retry would pass, since it has it easier than the main pass.

use super::{run, runners};
use crate::support::Project;

const COMPANY: &str = "it passes alone, but not beside";
const FRESH: &str = "fails on every fresh start";
const HIDDEN: &str = "from running, and that test fails every time";

/// The fixture of a runner, with these files more, of which `more/` is the place.
fn project(fixture: &str, files: &[(&str, &str)]) -> Project {
    let project = runners::project(fixture);
    files.iter().for_each(|(name, text)| project.write(format!("more/{name}"), text));
    project.write(".git/info/exclude", "out\n.tmp\n.coverage\n");
    project.commit();
    project
}

#[track_caller]
fn assert_red(fixture: &str, files: &[(&str, &str)], command: &str, why: &str) {
    run(&project(fixture, files), &[], command, &[]).exits(1).says(why);
}

#[test]
fn pytest_s_company_has_every_polluter_in_the_first_order() {
    for (polluter, options) in [
        ("def test_a(): STATE.clear()", "--ff"),
        ("@pytest.mark.xfail\ndef test_a(): STATE.clear(); assert False", ""),
        ("@pytest.mark.parametrize('n', [os.getpid()])\ndef test_a(n): STATE.clear()", ""),
    ] {
        let source =
            format!("import os, pytest\nSTATE = [1]\n{polluter}\ndef test_b(): assert STATE\n");
        assert_red("pytest", &[("test_x.py", &source)], &format!("pytest more {options}"), COMPANY);
    }
}

#[test]
fn a_failure_that_needs_coverage_is_red() {
    let traced = "import sys\ndef test_a(): assert not sys.gettrace()\n";
    assert_red("pytest", &[("test_x.py", traced)], "pytest more --cov=more", "1 failed");
    let files = [
        ("add.js", "module.exports = () => 1;"),
        ("x.test.js", "test('a', () => expect(eval(`(${require('./add')})()`)).toBe(1));"),
    ];
    assert_red("js", &files, "node_modules/.bin/jest more --coverage", "1 failed");
}

#[test]
fn a_file_that_has_failed_does_not_get_ahead_of_the_one_that_broke_it() {
    let state = "const fs = process.getBuiltinModule('fs'), file = process.env.STATE_DIR + '/row';";
    // With no cache, the larger file runs first.
    let spoiler = format!("{state} test('a', () => fs.writeFileSync(file, '')); //{:200}.", "");
    let victim = format!("{state} test('b', () => expect(() => fs.unlinkSync(file)).toThrow());");
    for command in ["jest more --runInBand", "vitest more --globals --no-file-parallelism"] {
        let files = [("a.test.js", &*spoiler), ("b.test.js", &victim)];
        assert_red("js", &files, &format!("node_modules/.bin/{command}"), COMPANY);
    }
}

#[test]
fn a_flake_hides_no_later_step() {
    let go = r#"package more
        import ("os"; "testing")
        func TestFlow(t *testing.T) {
            isFirst := os.Mkdir(os.Getenv("STATE_DIR") + "/seen", 0o755) == nil
            if t.Run("login", func(t *testing.T) { if isFirst { t.Fail() } }) {
                t.Run("pay", func(t *testing.T) { t.Fail() })
            }
        }"#;
    assert_red("go", &[("x_test.go", go)], "go test ./more", HIDDEN);
    let python = "import os, pytest\nDONE = []\n\
        def test_login():\n    seen = os.environ['STATE_DIR'] + '/seen'\n    \
        was_seen = os.path.exists(seen); os.makedirs(seen, exist_ok=True)\n    \
        assert was_seen; DONE.append(1)\n\
        def test_pay():\n    DONE or pytest.skip()\n    assert False\n";
    assert_red("pytest", &[("test_x.py", python)], "pytest more", HIDDEN);
}

#[test]
fn a_lone_go_test_that_cannot_run_twice_is_red_under_count() {
    let go = "package more\nimport \"testing\"\nvar n int\n\
        func TestOnce(t *testing.T) { if n++; n > 1 { t.Fail() } }";
    assert_red("go", &[("x_test.go", go)], "go test -count=2 ./more", COMPANY);
}

#[test]
fn a_fresh_start_sees_through_absolute_paths() {
    let tests =
        "import app\ndef test_a(): app.save()\ndef test_b(): app.OUT.mkdir(exist_ok=True)\n";
    for folder in ["out", ".tmp"] {
        let app = format!(
            "import pathlib\nOUT = pathlib.Path(__file__).parent / '{folder}'\n\
             def save(): (OUT / 'a').write_text('')\n"
        );
        let project = project("pytest", &[("test_x.py", tests), ("my lib/app.py", &app)]);
        let command =
            format!("env 'PYTHONPATH={}/more/my lib' pytest more", project.root.display());
        run(&project, &[], &command, &[]).exits(1).says(FRESH);
    }
}
