//! A stand-in for `gh api` and the GitHub behind it. Nothing here reaches a network.
//!
//! What it prints follows `pkg/cmd/api/api.go` in gh's source, and what it answers follows GitHub's
//! REST documentation for issues, comments, labels, pagination and rate limits.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use cargo_flaky::model::text::shell_line;
use serde_json::{Value, json};

use crate::support::{Project, Ran};

/// It hands the call to a thread of the test, through two named pipes.
const SCRIPT: &str = r#"#!/bin/sh
{ echo "$*"; cat; } >"$0.request"
eval "$(cat "$0.response")"
"#;

pub struct Reply {
    pub status: u16,
    pub headers: String,
    pub body: Value,
}

impl Reply {
    pub fn refusal(status: u16, headers: &str, message: &str) -> Self {
        Self { status, headers: headers.to_owned(), body: json!({ "message": message }) }
    }

    fn of(status: u16, body: Value) -> Self {
        Self { status, headers: String::new(), body }
    }
}

#[derive(Default)]
pub struct GitHub {
    /// By number, from 1. Each has its `comments` too.
    pub issues: Vec<Value>,
    labels: Vec<Value>,
    /// The method and path of each request.
    pub requests: Vec<String>,
    /// How the next requests are refused; `None` lets one through.
    pub refusals: VecDeque<Option<Reply>>,
    pub logged_out: bool,
}

pub struct Gh {
    folder: PathBuf,
    github: Arc<Mutex<GitHub>>,
}

impl Gh {
    pub fn beside(project: &Project) -> Self {
        let folder = project.outside("bin");
        let [program, request, response] =
            ["gh", "gh.request", "gh.response"].map(|it| folder.join(it));
        project.write(&program, SCRIPT);
        std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
        Ran::from(Command::new("mkfifo").args([&request, &response])).exits(0);
        let github = Arc::<Mutex<GitHub>>::default();
        let served = Arc::clone(&github);
        std::thread::spawn(move || {
            while let Ok(call) = std::fs::read_to_string(&request) {
                let (args, input) = call.split_once('\n').unwrap_or_default();
                let script = served.lock().unwrap().call(args, input);
                std::fs::write(&response, script).unwrap();
            }
        });
        Self { folder, github }
    }

    pub fn github(&self) -> MutexGuard<'_, GitHub> {
        self.github.lock().unwrap()
    }

    /// The `PATH` of `command`, with this `gh` first.
    pub fn before(&self, command: &Command) -> std::ffi::OsString {
        let (_, path) = command.get_envs().find(|(name, _)| *name == "PATH").unwrap();
        let path = [self.folder.clone()].into_iter().chain(std::env::split_paths(path.unwrap()));
        std::env::join_paths(path).unwrap()
    }

    pub fn run(&self, project: &Project, args: &[&str]) -> Ran {
        let mut command = project.flaky_command(&[&["issues"], args].concat());
        let path = self.before(&command);
        Ran::from(command.env("PATH", path))
    }

    /// What `issues` does, such as `close 1 deleted`. A second call must then change nothing.
    #[track_caller]
    pub fn changes(&self, project: &Project) -> Vec<String> {
        let done = self.run(project, &["--json"]).exits(0).json();
        self.github().requests.clear();
        self.run(project, &[]).exits(0).says("up to date");
        assert!(self.github().requests.iter().all(|request| request.starts_with("GET ")));
        let told = |it: &Value| format!("{} {} {}", it["action"], it["number"], it["reason"]);
        let changes = done["changes"].as_array().unwrap().iter().map(told);
        changes.map(|told| told.replace('"', "").replace(" null", "")).collect()
    }

    /// A field of an issue, as text.
    pub fn field(&self, number: usize, name: &str) -> String {
        let value = &self.github().issues[number - 1][name];
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    }
}

impl GitHub {
    /// The shell commands that print what gh would, and exit as it would.
    fn call(&mut self, args: &str, input: &str) -> String {
        if self.logged_out {
            return "echo 'To get started with GitHub CLI, please run:  gh auth login' >&2; exit 4"
                .into();
        }
        let (method, path, fields) = match args.split(' ').collect::<Vec<_>>()[..] {
            ["api", "--include", "--method", method, path] => (method, path, Value::Null),
            ["api", "--include", "--method", method, path, "--input", "-"] => {
                (method, path, serde_json::from_str(input).unwrap_or_default())
            }
            _ => return "echo 'unknown command or flag' >&2; exit 1".into(),
        };
        self.requests.push(format!("{method} {path}"));
        let path = path.strip_prefix("repos/{owner}/{repo}/").unwrap_or_default();
        let refusal = self.refusals.pop_front().flatten();
        let Reply { status, headers, body } =
            refusal.unwrap_or_else(|| self.answer(method, path, fields));
        let printed = format!(
            "HTTP/2.0 {status} Status\nContent-Type: application/json; charset=utf-8\r\n{headers}\r\n{body}"
        );
        let error = format!("gh: {} (HTTP {status})", body["message"].as_str().unwrap_or_default());
        let ending = if status > 299 {
            format!("{} >&2; exit 1", shell_line(["echo", &error]))
        } else {
            "exit 0".into()
        };
        format!("{}; {ending}", shell_line(["printf", "%s", &printed]))
    }

    fn answer(&mut self, method: &str, path: &str, fields: Value) -> Reply {
        let length = |name: &str| fields[name].as_str().map_or(0, |text| text.chars().count());
        if length("title") > 256 || length("body") > 65_536 {
            return Reply::refusal(422, "", "Validation Failed");
        }
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        match (method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["issues"]) => self.list(query),
            ("POST", ["labels"]) if self.labels.contains(&fields["name"]) => Reply::of(
                422,
                json!({ "message": "Validation Failed", "errors": [{ "code": "already_exists" }] }),
            ),
            ("POST", ["labels"]) => {
                self.labels.push(fields["name"].clone());
                Reply::of(201, fields)
            }
            ("POST", ["issues"]) if length("title") > 0 => Reply::of(201, self.add(fields)),
            ("PATCH", ["issues", number]) => {
                Reply::of(200, self.edit(number.parse().unwrap(), fields))
            }
            ("POST", ["issues", number, "comments"]) => {
                let issue = &mut self.issues[number.parse::<usize>().unwrap() - 1];
                issue["comments"].as_array_mut().unwrap().push(fields["body"].clone());
                Reply::of(201, fields)
            }
            _ => Reply::refusal(404, "", "Not Found"),
        }
    }

    fn list(&self, query: &str) -> Reply {
        let query: BTreeMap<_, _> = query.split('&').filter_map(|it| it.split_once('=')).collect();
        let given = |name, default| query.get(name).copied().unwrap_or(default);
        let fits = |issue: &&Value| {
            let mut labels = issue["labels"].as_array().unwrap().iter();
            query.get("labels").is_none_or(|wanted| labels.any(|label| label["name"] == *wanted))
                && ["all", issue["state"].as_str().unwrap()].contains(&given("state", "open"))
        };
        let mut found: Vec<_> = self.issues.iter().filter(fits).collect();
        if given("direction", "desc") == "desc" {
            found.reverse();
        }
        let size = given("per_page", "30").parse::<usize>().unwrap().min(100);
        let page: usize = given("page", "1").parse().unwrap();
        let mut reply = Reply::of(200, json!(found.chunks(size).nth(page - 1).unwrap_or_default()));
        if page * size < found.len() {
            reply.headers =
                format!("Link: <https://api.invalid/issues?page={}>; rel=\"next\"\r\n", page + 1);
        }
        reply
    }

    pub fn add(&mut self, mut issue: Value) -> Value {
        let number = self.issues.len() + 1;
        let labels = issue["labels"].as_array().into_iter().flatten();
        issue["labels"] = labels.map(|name| json!({ "name": name })).collect();
        issue["number"] = number.into();
        issue["html_url"] = format!("https://github.invalid/shop/shop/issues/{number}").into();
        (issue["state"], issue["comments"]) = ("open".into(), json!([]));
        self.issues.push(issue.clone());
        issue
    }

    pub fn edit(&mut self, number: usize, fields: Value) -> Value {
        let issue = &mut self.issues[number - 1];
        if !fields["state"].is_null() {
            issue["closed_at"] = json!((fields["state"] == "closed").then(jiff::Timestamp::now));
        }
        issue.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        issue.clone()
    }
}
