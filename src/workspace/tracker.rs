//! The repository's issues on GitHub, through `gh api`. `gh` finds the repository and the token.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::issue::{Issue, Marker};
use crate::model::{Problem, text};
use crate::process::{self, Job, console, interrupt};

/// Only people who may triage can set a label, so nobody else can pass an issue off as ours.
pub const LABEL: &str = "flaky-test";
/// GitHub asks for this much time between two requests that change something.
const GAP: Duration = Duration::from_secs(1);
/// GitHub asks for this wait after a rate limit that names none. We wait no longer than that.
const MINUTE: Duration = Duration::from_secs(60);
const MOST_WAITS: u32 = 2;
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Tracker {
    root: Utf8PathBuf,
    last_change: Option<Instant>,
    has_label: bool,
}

/// What to change in an issue.
pub struct Edit<'a> {
    pub title: Option<&'a str>,
    pub body: &'a str,
    /// The state and its reason, in GitHub's words.
    pub state: Option<(&'a str, &'a str)>,
}

#[derive(Deserialize)]
struct Listed {
    number: u64,
    html_url: String,
    body: Option<String>,
    state: String,
    state_reason: Option<String>,
    closed_at: Option<Timestamp>,
    labels: Vec<Value>,
    /// GitHub lists pull requests among the issues.
    pull_request: Option<Value>,
}

struct Response {
    status: u16,
    head: String,
    body: Value,
}

impl Tracker {
    pub fn of(root: Utf8PathBuf) -> Result<Self, Problem> {
        let missing = || {
            Problem::cannot_start("`issues` needs `gh`, the GitHub CLI")
                .help("install it, then run `gh auth login` or set GH_TOKEN")
        };
        process::find("gh")
            .map(|_| Self { root, last_change: None, has_label: false })
            .ok_or_else(missing)
    }

    /// All of ours, open and closed. They are listed and not searched for, since a search lags
    /// behind and ends at 1,000. The oldest come first, so that a new one shifts no page.
    pub fn issues(&mut self) -> Result<Vec<Issue>> {
        let mut issues = Vec::new();
        for page in 1.. {
            let query = format!("labels={LABEL}&state=all&sort=created&direction=asc&per_page=100");
            let response =
                self.request("GET", &format!("issues?{query}&page={page}"), None)?.accepted()?;
            let listed = Vec::<Listed>::deserialize(&response.body)
                .context("cannot read GitHub's list of issues")?;
            issues.extend(listed.into_iter().filter_map(Listed::into_ours));
            if !response.header("link").is_some_and(|links| links.contains("rel=\"next\"")) {
                break;
            }
        }
        Ok(issues)
    }

    /// Returns its number and its page.
    pub fn open(&mut self, title: &str, body: &str) -> Result<(u64, String)> {
        if !std::mem::replace(&mut self.has_label, true) {
            let label =
                json!({ "name": LABEL, "color": "e59a12", "description": "Kept by cargo flaky" });
            let response = self.request("POST", "labels", Some(label))?;
            if response.body["errors"][0]["code"] != "already_exists" {
                response.accepted()?;
            }
        }
        let fields = json!({ "title": title, "body": body, "labels": [LABEL] });
        let response = self.request("POST", "issues", Some(fields))?.accepted()?;
        let made = Listed::deserialize(&response.body)
            .context("cannot read the issue that GitHub made")?;
        if made.labels.is_empty() {
            let url = made.html_url;
            return Err(Problem::cannot_start(format!(
                "GitHub dropped the label from {url}, so we would not find it again"
            ))
            .help(format!(
                "give it the label `{LABEL}`, and use a token that may write to the repository"
            ))
            .into());
        }
        Ok((made.number, made.html_url))
    }

    pub fn edit(&mut self, number: u64, edit: Edit) -> Result<()> {
        let mut fields = json!({ "body": edit.body });
        if let Some(title) = edit.title {
            fields["title"] = title.into();
        }
        if let Some((state, reason)) = edit.state {
            (fields["state"], fields["state_reason"]) = (state.into(), reason.into());
        }
        self.request("PATCH", &format!("issues/{number}"), Some(fields))?.accepted().map(drop)
    }

    pub fn comment(&mut self, number: u64, body: &str) -> Result<()> {
        let path = format!("issues/{number}/comments");
        self.request("POST", &path, Some(json!({ "body": body })))?.accepted().map(drop)
    }

    /// Only a request that a rate limit refused is sent again. Any other may have taken effect.
    fn request(&mut self, method: &str, path: &str, fields: Option<Value>) -> Result<Response> {
        let mut waits = 0;
        loop {
            if let Some(last) = self.last_change.filter(|_| fields.is_some()) {
                interrupt::abruptly(|| std::thread::sleep(GAP.saturating_sub(last.elapsed())));
            }
            let response = self.send(method, path, fields.as_ref())?;
            self.last_change = fields.as_ref().map(|_| Instant::now()).or(self.last_change);
            match response.wait().filter(|wait| *wait <= MINUTE && waits < MOST_WAITS) {
                Some(wait) => {
                    console::progress(
                        "Waiting",
                        format_args!("{} for GitHub's rate limit", text::duration(wait)),
                    );
                    interrupt::abruptly(|| std::thread::sleep(wait));
                }
                None => return Ok(response),
            }
            waits += 1;
        }
    }

    fn send(&self, method: &str, path: &str, fields: Option<&Value>) -> Result<Response> {
        let mut command = Command::new("gh");
        command.args(["api", "--include", "--method", method]);
        command.arg(format!("repos/{{owner}}/{{repo}}/{path}")).current_dir(&self.root);
        command.env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
        // With these, gh colours what it prints.
        command.env_remove("CLICOLOR_FORCE").env_remove("GH_FORCE_TTY");
        // On its input, no text can turn into an option, a file's name or a placeholder.
        command.args(fields.map(|_| ["--input", "-"]).into_iter().flatten());
        let input = fields.map(Value::to_string).unwrap_or_default();
        let finished = Job::new(command).input(input).timeout(Some(TIMEOUT)).run()?;
        interrupt::check()?;
        Response::parse(&finished.stdout_text()).ok_or_else(|| {
            let said = text::inert(&finished.stderr_text());
            Problem::cannot_start(format!("`gh` got no answer from GitHub\n{said}"))
                .help("check `gh auth status`; GH_REPO=OWNER/NAME names the repository")
                .into()
        })
    }
}

impl Listed {
    fn into_ours(self) -> Option<Issue> {
        let body = self.body.filter(|_| self.pull_request.is_none())?;
        let (marker, text) = Marker::split(&body)?;
        Some(Issue {
            number: self.number,
            url: self.html_url,
            closed_at: (self.state == "closed").then(|| self.closed_at.unwrap_or_default()),
            dismissed: matches!(self.state_reason.as_deref(), Some("not_planned" | "duplicate")),
            marker,
            text: text.to_owned(),
        })
    }
}

impl Response {
    fn parse(printed: &str) -> Option<Self> {
        let status = printed.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        let (head, body) = printed.split_once("\n\r\n")?;
        Some(Self {
            status,
            head: head.to_owned(),
            body: serde_json::from_str(body).unwrap_or_default(),
        })
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// How long to wait, if a rate limit refused the request.
    fn wait(&self) -> Option<Duration> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let until_reset = number("x-ratelimit-reset")
            .filter(|_| number("x-ratelimit-remaining") == Some(0))
            .map(|reset| reset - Timestamp::now().as_second() + 1);
        let named = number("retry-after")
            .or(until_reset)
            .map(|it| Duration::from_secs(it.max(0).unsigned_abs()));
        let is_limit = self.status == 429 || self.message().contains("rate limit");
        named.or(is_limit.then_some(MINUTE)).filter(|_| matches!(self.status, 403 | 429))
    }

    fn accepted(self) -> Result<Self> {
        let help = match (self.status, self.wait()) {
            (200..300, _) => return Ok(self),
            (_, Some(wait)) => format!("this is a rate limit; run it again in {}", text::duration(wait)),
            (401 | 403 | 404, _) => "the token needs leave to write the repository's issues: `issues: write` in a workflow".into(),
            (410, _) => "turn issues on in the repository's settings".into(),
            _ => "run it again; what was done is not done twice".into(),
        };
        let message = format!("GitHub answered {}: {}", self.status, text::inert(self.message()));
        Err(Problem::cannot_start(message).help(help).into())
    }
}
