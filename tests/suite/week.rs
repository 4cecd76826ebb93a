//! A team's week: two CI jobs of two shards each, seen from fresh clones that have only synced.

use serde_json::{Value, json};

use crate::issues::gh::Gh;
use crate::stress::AMPLE;
use crate::support::{Project, Ran, entry};

const FAULT: &str = r#"!switch("late") || attempt("late") % 4 != 1"#;
/// The tests of each shard. `TEST` is the one that flakes.
const SHARDS: [&str; 2] = ["adds TEST", "ships refunds"];

struct Team {
    ci: Project,
    gh: Gh,
    remote: String,
    /// The name of the test that flakes.
    name: &'static str,
    jobs: u64,
}

impl Team {
    fn commit(&self, condition: &str) {
        let steady = "#[test] fn adds() {}\n#[test] fn ships() {}\n#[test] fn refunds() {}";
        let test = format!(
            "#[test] fn {}() {{ assert!({condition}, \"the reply was late\"); }}",
            self.name
        );
        self.ci.source("src/lib.rs", &format!("{test}\n{steady}"));
        self.ci.commit();
        self.ci.git(&["push", "--quiet", &self.remote, "main"]);
    }

    /// One shard of `job`. Each job keeps its history between builds, as in a cache.
    fn shard(&mut self, job: &str, args: &[&str]) -> Ran {
        self.jobs += 1;
        let mut command = self
            .ci
            .flaky_command(&[args, &["--env", job, "--history", &format!("../{job}")]].concat());
        let url = format!("https://ci.example/jobs/{}", self.jobs);
        command.envs([("GITLAB_CI", "true"), ("CI_COMMIT_BRANCH", "main"), ("CI_JOB_URL", &url)]);
        Ran::from(&mut command).exits(0)
    }

    /// Both shards of `job`, from their result files.
    fn build(&mut self, job: &str, flakes: bool) {
        let failure = if flakes { "<flakyFailure message=\"the reply was late\"/>" } else { "" };
        for tests in SHARDS {
            let case = |name| match name {
                "TEST" => format!(
                    "<testcase classname=\"shop\" name=\"{}\">{failure}</testcase>",
                    self.name
                ),
                name => format!("<testcase classname=\"shop\" name=\"{name}\"/>"),
            };
            let cases: String = tests.split(' ').map(case).collect();
            self.ci
                .write("../r.xml", format!("<testsuite>{cases}</testsuite><!-- {} -->", self.jobs));
            self.shard(job, &["gate", "../r.xml", "--exit-code", "0"]);
        }
    }

    /// The jobs push their history, and someone clones the repository and syncs.
    fn laptop(&self) -> Project {
        let store = format!("git:{}", self.remote);
        for job in ["../unit", "../e2e"] {
            self.ci
                .flaky(&["history", "sync", &store, "--push", "--history", job])
                .exits(0)
                .never_says("warning");
        }
        let laptop = Project::empty();
        laptop.git(&["clone", "--quiet", &self.remote, "."]);
        laptop.flaky(&["history", "sync", "git:origin"]).exits(0).never_says("warning");
        laptop
    }

    /// Checks what `issues` does and that the report agrees with `status`, and returns the tests.
    #[track_caller]
    fn look(&self, laptop: &Project, changes: &[&str]) -> Value {
        assert_eq!(self.gh.changes(laptop), changes);
        let [status, report] = ["status", "report"].map(|command| laptop.json(&[command], 0));
        let brief = |all: &Value| -> Value {
            let fields = ["name", "owners", "runs", "flaky_runs", "severity", "worse"];
            let told =
                |test: &Value| fields.iter().map(|field| test[field].clone()).collect::<Value>();
            all["tests"].as_array().unwrap().iter().map(told).collect()
        };
        assert_eq!(brief(&status), brief(&report));
        brief(&status)
    }
}

#[test]
fn a_flake_is_found_renamed_gets_worse_and_is_fixed() {
    let ci = Project::cargo("");
    let remote = ci.outside("remote.git").to_str().unwrap().to_owned();
    ci.git(&["init", "--quiet", "--bare", "--initial-branch=main", &remote]);
    ci.write("CODEOWNERS", "/src/ @shop/till\n");
    let mut team = Team { gh: Gh::beside(&ci), ci, remote, name: "pays", jobs: 0 };

    // All is well.
    team.commit(FAULT);
    team.build("unit", false);
    (0..12).for_each(|_| team.build("e2e", false));
    assert_eq!(team.look(&team.laptop(), &[]), json!([]));

    // A new flake in one job, which diagnoses it.
    team.ci.switch("late", true);
    let shards = ["hash:1/2", "hash:2/2"].map(|shard| {
        let time = AMPLE.replace("--time", "--diagnose-time");
        team.shard(
            "e2e",
            &[
                "run",
                "--json",
                "--no-vet",
                "--no-tests=pass",
                "--partition",
                shard,
                "--diagnose",
                &time,
            ],
        )
        .json()
    });
    let run = shards.iter().find(|run| run["counts"]["flaky"] == 1).unwrap();
    assert!(entry(run, "pays")["diagnosis"]["replay"].is_array(), "{run:#}");
    let laptop = team.laptop();
    assert_eq!(
        team.look(&laptop, &["open 1"]),
        json!([["pays", ["@shop/till"], 13, 1, "low", false]])
    );
    for part in ["@shop/till", " e2e", "https://ci.example/jobs/2", "### Replay", "at src/lib.rs:1"]
    {
        assert!(team.gh.field(1, "body").contains(part), "{part}: {}", team.gh.field(1, "body"));
    }
    laptop.flaky(&["report", "--output", "-"]).exits(0).says("cargo flaky stress");

    // It is renamed.
    team.ci.switch("late", false);
    team.name = "settles";
    team.commit(FAULT);
    team.shard("e2e", &["run"]).says("keeps its record");
    assert_eq!(
        team.look(&team.laptop(), &["update 1"]),
        json!([["settles", ["@shop/till"], 14, 1, "low", false]])
    );
    assert!(team.gh.field(1, "title").contains("settles"));
    assert!(team.gh.field(1, "body").contains("cargo flaky stress 'shop settles'"));

    // It gets worse.
    team.build("unit", false);
    (0..10).for_each(|run| team.build("e2e", run % 5 != 1));
    let worse = json!([["settles", ["@shop/till"], 24, 9, "mid", true]]);
    assert_eq!(team.look(&team.laptop(), &["update 1"]), worse);
    assert!(team.gh.field(1, "comments").contains("worse"));

    // Its owner fixes it on a laptop, and CI lets it out of quarantine.
    team.commit(r#"attempt("late") > 0"#);
    let owner = team.laptop();
    owner.switch("late", true);
    owner.flaky(&["verify", "settles", AMPLE]).exits(0);
    owner.flaky(&["history", "sync", "git:origin", "--push"]).exits(0);
    assert_eq!(team.look(&team.laptop(), &["close 1 verified"]), json!([]));
    let in_ci = team.shard("e2e", &["status", "settles", "--json"]).json();
    assert_eq!(entry(&in_ci, "settles")["quarantine"], Value::Null);
}
