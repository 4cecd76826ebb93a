//! The text of an issue, and what `issues` says that it did.

use std::fmt::Write;

use serde_json::{Value, json};

use super::markdown::{code, code_block, prose};
use super::{Show, overview, style};
use crate::model::issue::Ending;
use crate::model::overview::Topic;
use crate::model::overview::{Overview, TestView};
use crate::model::{Exit, text};

/// GitHub takes 256 characters in a title, and 65,536 in a body.
const NAME_BYTES: usize = 200;
const BLOCK_BYTES: usize = 4_000;
const PROMPT_BYTES: usize = 20_000;
const SHOWN_FAILURES: usize = 3;
const SHOWN_MEMBERS: usize = 20;

pub fn title(topic: Topic) -> String {
    // As code, the text is no mention and no reference.
    let quoted = |name: &str| text::inert(&text::clip(name, NAME_BYTES)).replace('`', "'");
    match topic {
        Topic::Test(test) => format!("Flaky test: `{}`", quoted(&test.id().to_string())),
        Topic::Group(group) => format!("Tests fail together: `{}`", quoted(&group.message)),
    }
}

/// `prompt` is that of the topic's worst test.
pub fn body(overview: &Overview, topic: Topic, prompt: &str, written: jiff::civil::Date) -> String {
    let tests = overview.tests_of(topic);
    let worst = tests[0];
    let mut parts = vec![introduction(overview, topic, &tests), facts(overview, topic, &tests)];
    let natural =
        worst.test_status.record.failures.first().map(|it| (it.location.as_ref(), &it.message));
    let failure = match topic {
        Topic::Group(group) => Some((None, &group.message)),
        Topic::Test(test) => natural.or(test.reproduction().map(|found| (None, &found.message))),
    };
    parts.extend(
        failure.map(|(place, message)| section("Failure", &style::failure(place, message))),
    );
    let mut last = String::new();
    for failure in overview.last_failures(worst, SHOWN_FAILURES) {
        let commit =
            failure.run.commit.as_deref().map(|it| format!(" at {}", code(text::short_commit(it))));
        let link = overview::link(&failure).map(|url| format!(" ([CI job](<{url}>))"));
        let (time, place) =
            (overview::minute(failure.run.time), code(&failure.environment.to_string()));
        let _ = writeln!(
            last,
            "- {time} UTC{} on {place}{}",
            commit.unwrap_or_default(),
            link.unwrap_or_default()
        );
    }
    parts.extend((!last.is_empty()).then(|| format!("### Last failures\n\n{last}")));
    if let Some(found) = tests.iter().find_map(|test| test.diagnosis()) {
        let place = found.location.iter().map(|place| format!("at {place}"));
        let lines = [format!("{}: {}", found.cause, found.summary)]
            .into_iter()
            .chain(place)
            .chain(found.cure.clone());
        parts.push(section(
            if found.certain { "Cause" } else { "Likely cause" },
            &Vec::from_iter(lines).join("\n"),
        ));
    }
    let replay = tests.iter().find_map(|test| test.reproduction());
    parts.extend(replay.map(|found| section("Replay", &text::shell_line(&found.replay))));
    parts.push(format!(
        "<details><summary>A prompt for a coding agent</summary>\n\n{}\n</details>\n",
        code_block(&text::clip(prompt, PROMPT_BYTES))
    ));
    parts.push(format!(
        "<sub>Written by `cargo flaky issues` on {written}. It replaces this text when the facts change, \
         so put your notes in comments.</sub>\n"
    ));
    parts.join("\n")
}

fn section(heading: &str, quoted: &str) -> String {
    format!("### {heading}\n\n{}", code_block(&text::clip(quoted, BLOCK_BYTES)))
}

fn introduction(overview: &Overview, topic: Topic, tests: &[&TestView]) -> String {
    let name = |test: &TestView| code(&test.id().to_string());
    match topic {
        Topic::Test(test) if test.test_status.record.flaky_runs == 0 => {
            format!(
                "{} can be made to fail. It has not been flaky in an ordinary run yet.\n",
                name(test)
            )
        }
        Topic::Test(test) => format!("{} has failed and passed on the same code.\n", name(test)),
        Topic::Group(group) => {
            let runs = text::count(overview::group_runs(overview, group), "run");
            let listed: String =
                tests.iter().take(SHOWN_MEMBERS).map(|it| format!("- {}\n", name(it))).collect();
            let many = text::count(tests.len(), "test");
            format!(
                "{many} failed together in {runs}, on code that also passes them. Among them:\n\n{listed}"
            )
        }
    }
}

fn facts(overview: &Overview, topic: Topic, tests: &[&TestView]) -> String {
    let worst = tests[0];
    let owners = indexmap::IndexSet::<_>::from_iter(tests.iter().flat_map(|test| &test.owners));
    let owners = Vec::from_iter(owners.into_iter().take(SHOWN_MEMBERS).map(|owner| mention(owner)))
        .join(" ");
    let places = overview::where_it_fails(overview, worst);
    let red_runs = overview.cost(tests.iter().copied()).red_runs;
    let rows = [
        ("Owner", Some(owners).filter(|owners| !owners.is_empty())),
        ("Rate", Some(worst.test_status.record.to_string())),
        (
            "Severity",
            worst
                .severity
                .filter(|_| worst.test_status.record.flaky_runs > 0)
                .map(|it| it.to_string()),
        ),
        ("Worse", worst.rise().map(overview::rise)),
        ("Where", places.as_deref().map(prose)),
        ("Runs turned red", (red_runs > 0).then(|| red_runs.to_string())),
        ("First seen", overview.first_seen(worst).map(|time| time.strftime("%F").to_string())),
        (
            "Formerly",
            worst
                .former_ids
                .last()
                .filter(|_| matches!(topic, Topic::Test(_)))
                .map(|id| code(&id.to_string())),
        ),
    ];
    rows.into_iter()
        .filter_map(|(label, fact)| Some(format!("- **{label}:** {}\n", fact?)))
        .collect()
}

/// Owners are the only people whom an issue notifies.
fn mention(owner: &str) -> String {
    let is_handle =
        |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if owner.strip_prefix('@').is_some_and(is_handle) { owner.to_owned() } else { code(owner) }
}

pub fn worse_comment(overview: &Overview, topic: Topic) -> String {
    let tests = overview.tests_of(topic);
    let told = tests.iter().find_map(|test| test.rise()).map(overview::rise);
    let severity = tests[0].severity.map(|severity| format!(" Its severity is {severity}."));
    let told = told.unwrap_or_else(|| tests[0].test_status.record.to_string());
    format!("This has become worse: {told}.{}", severity.unwrap_or_default())
}

pub const RETURNED: &str =
    "It has failed again, so this is reopened. The text above has the details.";

pub fn closing_comment(ending: Ending) -> &'static str {
    match ending {
        Ending::Verified => "Closed, because `cargo flaky verify` accepted a fix.",
        Ending::Deleted => "Closed, because the test was deleted.",
        Ending::Released => {
            "Closed, because the test was released from quarantine: it has passed so often that its old rate would have shown."
        }
        Ending::Dissolved => "Closed, because these tests no longer fail together.",
    }
}

/// One thing that was done to the tracker, or that a dry run would do.
pub struct Change {
    /// `open`, `update`, `reopen` or `close`.
    pub action: &'static str,
    /// Its number and page. `None` for one that a dry run would open.
    pub issue: Option<(u64, String)>,
    /// `None` where it stays as it is.
    pub title: Option<String>,
    pub body: String,
    pub comment: Option<String>,
    pub ending: Option<Ending>,
}

pub struct Changes {
    pub made: Vec<Change>,
    pub waiting: usize,
    pub dry_run: bool,
    /// Why the rest was not done.
    pub stopped: Option<String>,
}

impl Show for Changes {
    fn terminal(&self) -> String {
        let mut page = String::new();
        for Change { action, issue, title, comment, .. } in &self.made {
            let verb = match (*action, self.dry_run) {
                (action, true) => format!("would {action}"),
                (action, false) => format!("{}ed", action.trim_end_matches('e')),
            };
            let lines = [title, &issue.as_ref().map(|(_, url)| url.clone()), comment];
            for (number, line) in lines.into_iter().flatten().enumerate() {
                let word = if number == 0 { &verb } else { "" };
                let _ = writeln!(page, "{}", style::heading(style::GOOD, word, text::inert(line)));
            }
        }
        if self.waiting > 0 {
            let _ =
                writeln!(page, "Run it again to open {}.", text::count(self.waiting, "more issue"));
        }
        if self.made.is_empty() && self.stopped.is_none() {
            page += "The issues are up to date.\n";
        }
        page
    }

    fn json(&self) -> Value {
        let change = |it: &Change| {
            let (number, url) = it.issue.clone().unzip();
            json!({
                "action": it.action, "number": number, "url": url, "title": it.title,
                "reason": it.ending, "comment": it.comment, "body": it.body,
            })
        };
        json!({
            "ok": self.stopped.is_none(),
            "error": self.stopped,
            "dry_run": self.dry_run,
            "changes": self.made.iter().map(change).collect::<Value>(),
            "waiting": self.waiting,
        })
    }

    fn exit(&self) -> Exit {
        if self.stopped.is_some() { Exit::CannotStart } else { Exit::Green }
    }
}
