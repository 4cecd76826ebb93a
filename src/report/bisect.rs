//! What `bisect` shows: each commit as it is tried, and the one to blame.

use serde_json::{Value, json};

use super::Show;
use super::style::{self, BAD, COMMAND, FAINT, GOOD, UNSURE, field, inert, paint};
use crate::model::bisection::{Bisection, Blame, Commit, Seen};
use crate::model::{Exit, Tally, TestId, text};

const SHOWN_SUSPECTS: usize = 20;

pub struct Bisected {
    pub test: TestId,
    pub good: String,
    pub bad: String,
    pub found: Bisection,
}

fn title(commit: &Commit) -> String {
    let subject = text::clip(&commit.subject, 100);
    format!("{} {}", text::short_commit(&commit.id), inert(&subject))
}

fn state(seen: Seen) -> &'static str {
    match seen {
        Seen::Ran(Tally { failures: 1.., .. }) => "bad",
        Seen::Ran(_) | Seen::Seldom(_) | Seen::Absent => "good",
        Seen::Unbuildable | Seen::Broken => "skipped",
    }
}

fn reason(seen: Seen) -> String {
    match seen {
        Seen::Ran(Tally { failures: 0, passes }) => {
            format!("passed {}", text::count(passes, "run"))
        }
        Seen::Ran(tally) | Seen::Seldom(tally) => format!("failed {}", tally.failed()),
        Seen::Absent => "does not have the test".into(),
        Seen::Unbuildable => "does not build".into(),
        Seen::Broken => "always fails, in another way".into(),
    }
}

/// A line of progress.
pub fn step(commit: &Commit, seen: Seen) -> String {
    let colour = match seen {
        Seen::Ran(Tally { failures: 1.., .. }) => BAD,
        Seen::Ran(_) | Seen::Seldom(_) | Seen::Absent => GOOD,
        Seen::Unbuildable | Seen::Broken => UNSURE,
    };
    let reason = paint(FAINT, format_args!("({})", reason(seen)));
    style::heading(colour, state(seen), format_args!("{} {reason}", title(commit)))
}

impl Bisected {
    fn suspects(&self) -> &[Commit] {
        match &self.found.blame {
            Blame::Commit { commit, .. } => std::slice::from_ref(commit),
            Blame::Skipped(commits) | Blame::OutOfTime(commits) => commits,
            Blame::GoodFails | Blame::BadPasses => &[],
        }
    }

    fn culprit(&self) -> Option<(&Commit, f64)> {
        match &self.found.blame {
            Blame::Commit { commit, confidence, .. } => Some((commit, *confidence)),
            _ => None,
        }
    }

    /// The conclusion, in a sentence.
    fn why(&self) -> String {
        let [good, bad] = [&self.good, &self.bad].map(|id| text::short_commit(id));
        let range = text::count(self.suspects().len(), "commit");
        match &self.found.blame {
            Blame::Commit { adds_test: true, .. } => {
                "the test first appears in this commit, and fails from the start".into()
            }
            Blame::Commit { confidence, .. } => {
                let percent = (confidence * 1_000.0).floor().min(999.0) / 10.0;
                let more = self.found.rise.map(|rates| {
                    let [good, bad] = rates.map(Tally::failed);
                    format!(" more often: {bad} runs at the bad commit, and {good} at the good one")
                });
                let more = more.unwrap_or_default();
                format!("this is the first commit at which it fails{more} ({percent}% confidence)")
            }
            Blame::Skipped(_) => {
                format!(
                    "skipped commits, which do not build or cannot be tested, leave a range of {range}"
                )
            }
            Blame::OutOfTime(_) => {
                format!("the time ran out with {range} left; give it more --time")
            }
            Blame::GoodFails => {
                format!(
                    "it already fails at the good commit {good}, and not clearly less often; give an older one as --good"
                )
            }
            Blame::BadPasses => format!(
                "it was not reproduced at the bad commit {bad}; only committed files are tested"
            ),
        }
    }
}

impl Show for Bisected {
    fn terminal(&self) -> String {
        let (colour, word) =
            if self.culprit().is_some() { (GOOD, "FOUND") } else { (UNSURE, "NOT FOUND") };
        let mut lines = vec![style::heading(colour, word, style::test(&self.test))];
        let (suspects, label) =
            (self.suspects(), if self.culprit().is_some() { "commit" } else { "suspect" });
        lines
            .extend(suspects.iter().take(SHOWN_SUSPECTS).map(|commit| field(label, title(commit))));
        if suspects.len() > SHOWN_SUSPECTS {
            lines.push(field("", format_args!("and {} more", suspects.len() - SHOWN_SUSPECTS)));
        }
        lines.push(field("result", self.why()));
        if let Some(failure) = &self.found.failure {
            lines.push(field("it fails", inert(&self.found.how)));
            lines.push(style::failure_field(failure.location.as_ref(), &failure.message));
        }
        lines.extend(self.culprit().map(|(commit, _)| {
            field(
                "next",
                paint(COMMAND, format_args!("git show {}", text::short_commit(&commit.id))),
            )
        }));
        format!("{}\n", lines.join("\n"))
    }

    fn json(&self) -> Value {
        let tried = |(commit, seen): &(Commit, Seen)| json!({ "commit": commit.id, "state": state(*seen), "why": reason(*seen) });
        let failure = self.found.failure.as_ref();
        json!({
            "commit": self.culprit().map(|(commit, _)| &commit.id),
            "subject": self.culprit().map(|(commit, _)| &commit.subject),
            "confidence": self.culprit().map(|(_, confidence)| confidence),
            "suite": self.test.suite,
            "name": self.test.name,
            "why": self.why(),
            "good": self.good,
            "bad": self.bad,
            "suspects": self.suspects().iter().map(|commit| &commit.id).collect::<Vec<_>>(),
            "how": failure.map(|_| &self.found.how),
            "message": failure.map(|failure| &failure.message),
            "tried": self.found.tried.iter().map(tried).collect::<Vec<_>>(),
        })
    }

    fn exit(&self) -> Exit {
        Exit::green_if(self.culprit().is_some())
    }
}
