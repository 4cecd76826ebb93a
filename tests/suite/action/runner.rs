//! A stand-in for GitHub's runner and cache service, which runs the real steps of `action.yml`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Project, Ran};

const ACTION: &str = env!("CARGO_MANIFEST_DIR");
pub const MAIN: &str = "refs/heads/main";

type Context = BTreeMap<String, String>;

/// A repository whose default branch is `main`, with its cache.
pub struct GitHub {
    pub project: Project,
    /// Oldest first.
    pub cache: RefCell<Vec<Entry>>,
    jobs: Cell<u32>,
}

pub struct Entry {
    pub key: String,
    /// The ref that saved it, and the `path` it was saved from.
    scope: String,
    path: String,
    copy: PathBuf,
}

pub struct Job<'a> {
    github: &'a GitHub,
    pub variables: Context,
    pub matrix: Value,
    /// Runs just before the Action judges: what happens elsewhere while the tests run.
    pub meanwhile: Option<Box<dyn Fn() + 'a>>,
}

impl GitHub {
    pub fn hosting(project: Project) -> Self {
        Self { project, cache: RefCell::default(), jobs: Cell::new(0) }
    }

    pub fn push(&self) -> Job<'_> {
        self.job("push", MAIN)
    }

    /// A job of a new workflow run, on a fresh runner.
    pub fn job(&self, event: &str, reference: &str) -> Job<'_> {
        let number = self.jobs.replace(self.jobs.get() + 1);
        let temp = self.project.outside(&format!("runner {number}"));
        std::fs::create_dir(&temp).unwrap();
        let payload = match event {
            "schedule" => json!({ "schedule": "0 3 * * *" }),
            _ => json!({ "repository": { "default_branch": "main" } }),
        };
        std::fs::write(temp.join("event.json"), payload.to_string()).unwrap();
        let variables = [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_ACTION_PATH", ACTION),
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_EVENT_PATH", &text(&temp.join("event.json"))),
            ("GITHUB_JOB", "test"),
            ("GITHUB_PATH", &text(&temp.join("path"))),
            ("GITHUB_REF", reference),
            ("GITHUB_RUN_ATTEMPT", "1"),
            ("GITHUB_RUN_ID", &format!("{}", 9_000_000_000 + u64::from(number))),
            ("GITHUB_SERVER_URL", &format!("file://{}", text(&self.project.outside("server")))),
            ("GITHUB_STEP_SUMMARY", &text(&temp.join("summary"))),
            ("GITHUB_WORKFLOW_REF", &format!("team/shop/.github/workflows/ci.yml@{reference}")),
            ("GITHUB_WORKSPACE", &text(&self.project.root)),
            ("RUNNER_ARCH", "X64"),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_TEMP", &text(&temp)),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Job { github: self, variables, matrix: Value::Null, meanwhile: None }
    }

    fn copy(&self, from: &Path, to: &Path) {
        std::fs::create_dir_all(to).unwrap();
        Ran::from(self.project.command("cp").arg("-R").arg(from.join(".")).arg(to)).exits(0);
    }
}

impl Job<'_> {
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn summary(&self) -> String {
        std::fs::read_to_string(&self.variables["GITHUB_STEP_SUMMARY"]).unwrap()
    }

    /// One use of the Action. Returns its log with the first failed step's exit code, and its
    /// outputs.
    pub fn uses(&self, inputs: &[(&str, &str)]) -> (Ran, Context) {
        let source = std::fs::read_to_string(Path::new(ACTION).join("action.yml")).unwrap();
        let action: Value = serde_norway::from_str(&source).unwrap();
        let branch = if self.variables["GITHUB_EVENT_NAME"] == "schedule" { "" } else { "main" };
        let mut context = Context::from([
            ("toJSON(matrix)".to_owned(), format!("{:#}", self.matrix)),
            ("github.action_repository".to_owned(), "maker/cargo-flaky".to_owned()),
            ("github.repository".to_owned(), "team/shop".to_owned()),
            ("github.token".to_owned(), "the-workflows-token".to_owned()),
            ("github.event.repository.default_branch".to_owned(), branch.to_owned()),
        ]);
        for (name, input) in action["inputs"].as_object().unwrap() {
            let default = expand(input["default"].as_str().unwrap(), &context);
            context.insert(format!("inputs.{name}"), default);
        }
        for (name, value) in inputs {
            *context.get_mut(&format!("inputs.{name}")).expect("a declared input") =
                (*value).into();
        }

        let mut log = Ran { code: Some(0), stdout: String::new(), stderr: String::new() };
        for step in action["runs"]["steps"].as_array().unwrap() {
            let condition = step["if"].as_str().unwrap_or_default();
            let stopped = log.code != Some(0) && !condition.contains("always()");
            if stopped || !holds(condition, &context) {
                continue;
            }
            if let Some(meanwhile) = self.meanwhile.as_ref().filter(|_| step["id"] == "judge") {
                self.elsewhere(meanwhile);
            }
            let with = expand_all(&step["with"], &context);
            match step["uses"].as_str() {
                Some("actions/cache/restore@v5") => self.restore(&with),
                Some("actions/cache/save@v5") => self.save(&with),
                Some(other) => panic!("there is no stand-in for {other}"),
                None => {
                    let ran = self.bash(step, &mut context);
                    log.stdout += &ran.text();
                    log.code = if log.code == Some(0) { ran.code } else { log.code };
                }
            }
        }
        let output = |(name, output): (&String, &Value)| {
            (name.clone(), expand(output["value"].as_str().unwrap(), &context))
        };
        (log, action["outputs"].as_object().unwrap().iter().map(output).collect())
    }

    /// Lets another job have the one workspace for a while.
    fn elsewhere(&self, other: impl Fn()) {
        let GitHub { project, .. } = self.github;
        let aside = project.outside("aside");
        self.github.copy(&project.root, &aside);
        other();
        self.github.copy(&aside, &project.root);
    }

    fn bash(&self, step: &Value, context: &mut Context) -> Ran {
        let script = step["run"].as_str().unwrap();
        assert!(!script.contains("${{"), "an expression in a script is code: {script}");
        let outputs = Path::new(&self.variables["RUNNER_TEMP"]).join("outputs");
        std::fs::write(&outputs, "").unwrap();
        let ran = Ran::from(
            (self.github.project.command("bash"))
                .args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script])
                .envs(&self.variables)
                .envs(expand_all(&step["env"], context))
                .env("GITHUB_OUTPUT", &outputs),
        );
        for line in std::fs::read_to_string(outputs).unwrap().lines() {
            let (name, value) = line.split_once('=').expect("an output is one line");
            let id = step["id"].as_str().unwrap();
            context.insert(format!("steps.{id}.outputs.{name}"), value.to_owned());
        }
        ran
    }

    /// The newest entry whose key starts as asked, from this ref or else the default branch.
    fn restore(&self, with: &Context) {
        let cache = self.github.cache.borrow();
        let found = [&self.variables["GITHUB_REF"], MAIN].into_iter().find_map(|scope| {
            let fallbacks = with.get("restore-keys").into_iter().flat_map(|keys| keys.lines());
            [&*with["key"]].into_iter().chain(fallbacks).find_map(|start| {
                let visible = cache.iter().filter(|e| e.scope == scope && e.path == with["path"]);
                visible.rev().find(|entry| entry.key.starts_with(start))
            })
        });
        if let Some(entry) = found {
            self.github.copy(&entry.copy, &self.github.project.root.join(&entry.path));
        }
    }

    fn save(&self, with: &Context) {
        let (key, path) = (with["key"].clone(), with["path"].clone());
        let scope = self.variables["GITHUB_REF"].clone();
        let mut cache = self.github.cache.borrow_mut();
        assert!(key.len() <= 512 && !key.contains(','), "the service refuses the key {key}");
        assert!(!cache.iter().any(|e| e.key == key && e.scope == scope), "{key} is taken");
        let copy = self.github.project.outside(&format!("entry {}", cache.len()));
        let _ = std::fs::remove_dir_all(&copy);
        self.github.copy(&self.github.project.root.join(&path), &copy);
        cache.push(Entry { key, scope, path, copy });
    }
}

fn holds(condition: &str, context: &Context) -> bool {
    let value = |name: &str| context.get(name).map_or("", String::as_str);
    let term = |term: &str| match term.split(' ').collect::<Vec<_>>()[..] {
        ["" | "always()"] => true,
        [name, "==", literal] => value(name) == literal.trim_matches('\''),
        [name, "!=", literal] => value(name) != literal.trim_matches('\''),
        _ => panic!("cannot evaluate `{term}`"),
    };
    condition.split(" && ").all(term)
}

fn expand(template: &str, context: &Context) -> String {
    let expression = Regex::new(r"\$\{\{ (.+?) \}\}").unwrap();
    let value = |found: &regex::Captures| match context.get(&found[1]) {
        Some(value) => value.clone(),
        None if found[1].starts_with("steps.") => String::new(),
        None => panic!("cannot evaluate {}", &found[0]),
    };
    expression.replace_all(template, value).into_owned()
}

fn expand_all(table: &Value, context: &Context) -> Context {
    let pairs = table.as_object().into_iter().flatten();
    pairs.map(|(name, value)| (name.clone(), expand(value.as_str().unwrap(), context))).collect()
}

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}
