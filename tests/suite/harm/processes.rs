//! What is left running after us, and which signals end us.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::support::{BINARY, Project, Ran, is_running, signal, wait_until};

const NOTE: &str = r#"fn note(id: u32) { std::fs::create_dir_all(state("ids")).unwrap(); std::fs::write(state("ids").join(id.to_string()), "").unwrap() }"#;

/// The processes that test code has passed to `note`, and that still run.
fn running(project: &Project) -> Vec<String> {
    let noted = std::fs::read_dir(project.outside("state/ids")).into_iter().flatten();
    let ids = noted.map(|file| file.unwrap().file_name().into_string().unwrap());
    ids.filter(|id| is_running(id)).collect()
}

#[test]
fn no_test_outlives_a_kill_of_our_group() {
    let project = Project::cargo(&format!(
        r#"{NOTE} #[test] fn hangs() {{
            assert!(!switch("retry") || attempt("n") > 1);
            note(std::process::id());
            std::thread::sleep(std::time::Duration::from_secs(600));
        }}"#
    ));
    for (args, in_retry) in [
        (&["run", "--runner=libtest"][..], false),
        (&["repeat"], false),
        (&["repeat", "--command=cargo nextest run"], false),
        (&["run", "--runner=nextest"], true),
    ] {
        if in_retry {
            project.switch("retry", true);
        }
        let mut command = project.flaky_command(args);
        command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        let mut ours = command.spawn().unwrap();
        wait_until("the test hangs", || !running(&project).is_empty());
        let group = rustix::process::Pid::from_child(&ours);
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
        ours.wait().unwrap();
        wait_until(&format!("the test of {args:?} is gone"), || running(&project).is_empty());
    }
}

#[test]
fn repeats_leave_only_the_daemon_of_the_first_run_and_that_of_a_setup_script() {
    let project = Project::cargo(&format!(
        r#"{NOTE} #[test] fn serves() {{
            let script = "setsid sh -c 'echo $$; exec sleep 600 >&-' 2>&- &";
            let said = std::process::Command::new("sh").args(["-c", script]).output().unwrap();
            let id: u32 = String::from_utf8(said.stdout).unwrap().trim().parse().unwrap();
            note(id);
            std::thread::sleep(std::time::Duration::from_millis(20));
            assert!(std::fs::exists(format!("/proc/{{id}}/cwd")).unwrap(), "its daemon is gone");
        }}"#
    ));
    project
        .write("setup.sh", "sleep 600 >&- 2>&- &\nmkdir $STATE_DIR/ids\n: > $STATE_DIR/ids/$!\n");
    project.write(
        ".config/nextest.toml",
        "experimental = ['setup-scripts']\nscripts.setup.db.command = 'sh setup.sh'\n\
         profile.default.scripts = [{ filter = 'all()', setup = 'db' }]",
    );
    let ran = project.flaky(&["repeat", "--runs=20"]);
    let left = running(&project);
    left.iter().for_each(|id| signal("KILL", id.parse().unwrap()));
    ran.exits(0);
    assert_eq!(left.len(), 2);
}

#[test]
fn a_daemon_that_its_test_stops_is_gone_for_good() {
    let project = Project::cargo(
        r#"#[test] fn stops() {
            let said = std::process::Command::new("sh").args(["-c", "sleep 0.05 >&- 2>&- & echo $!"]).output();
            let folder = format!("/proc/{}", String::from_utf8(said.unwrap().stdout).unwrap().trim());
            // The first run's daemon is left to the system, which in a container may reap nothing.
            let is_ours = attempt("n") > 1;
            while is_ours && std::fs::exists(&folder).unwrap() { std::thread::sleep(std::time::Duration::from_millis(5)); }
        }"#,
    );
    project.flaky(&["repeat", "--runs=4", "--timeout=1m"]).exits(0);
}

#[test]
fn a_hang_up_that_is_ignored_stays_ignored_for_us_and_the_test() {
    let project = Project::cargo(&format!(
        r#"{NOTE} #[test] fn waits() {{
            note(std::process::id());
            while !switch("go") {{ std::thread::sleep(std::time::Duration::from_millis(5)); }}
        }}"#
    ));
    let mut nohup = project.command("nohup");
    nohup.args([BINARY, "repeat", "--runs=2", "--timeout=10m"]);
    let ours = nohup.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the test waits", || !running(&project).is_empty());
    signal("HUP", ours.id());
    signal("HUP", running(&project)[0].parse().unwrap());
    project.switch("go", true);
    Ran::from(ours.wait_with_output().unwrap()).exits(0);
}
