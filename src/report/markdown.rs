//! Markdown for job summaries and pull-request comments.

use std::fmt::Write;

use super::diagnosis;
use crate::model::finding::Diagnosis;
use crate::model::{Judged, Judgement, Verdict, text};

/// Tables and failure messages get this many bytes each. A comment on GitHub holds 65,536.
const PART_BYTES: usize = 28_000;
const CELL_BYTES: usize = 300;

/// `text` in a fence longer than any run of backticks in it.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    // Markdown is also printed to CI logs, which would obey such lines.
    let harmless = |line: &str| {
        let obeyed = line.trim_start().starts_with("::") || line.contains("##[");
        // A control character could hide the rest from someone who reads this on a terminal.
        let hides = |c: char| c.is_control() && c != '\t';
        if obeyed { text::inert(line.trim_start()) } else { line.replace(hides, " ") }
    };
    let lines = text.trim_end().lines().flat_map(|line| line.split('\r'));
    format!("{fence}text\n{}\n{fence}\n", lines.map(harmless).collect::<Vec<_>>().join("\n"))
}

/// Users' text as code on one line, where it is no link, mention, tag or end of a table's cell.
pub fn code(text: &str) -> String {
    let line = text::one_line(&text::clip(text, CELL_BYTES));
    if line.is_empty() {
        line
    } else if line.contains(['`', '|', '\\', '<']) || line.contains("](") || line.contains("##[") {
        // Renderers disagree on these within backticks in a table, but all read entities alike.
        format!("<code>{}</code>", entities(&line))
    } else {
        format!("`{line}`")
    }
}

/// A sentence on one line, which may quote users' text.
pub fn prose(text: &str) -> String {
    // Outside code, GitHub finds mentions and references even behind entities. Only a character
    // that does not show can break them up.
    entities(&text.replace('@', "@\u{2060}").replace('#', "#\u{2060}"))
}

/// One line, with an entity for each character that could start markup or a link.
fn entities(text: &str) -> String {
    let mut escaped = String::new();
    for character in text::one_line(&text::clip(text, 2 * CELL_BYTES)).chars() {
        let is_markup = match character {
            '_' => !escaped.ends_with(char::is_alphanumeric),
            '/' => escaped.ends_with(':'),
            '.' => escaped.ends_with("www"),
            _ => "&<>|\\`*~[]$".contains(character),
        };
        if is_markup {
            let _ = write!(escaped, "&#{};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A table of at most `most` rows, and a line that counts the rest. Cells are already escaped.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    most: usize,
) -> String {
    let mut table = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(N));
    let mut left = rows.len();
    for row in rows.take(most) {
        let line = format!("| {} |\n", row.join(" | "));
        if table.len() + line.len() > PART_BYTES {
            break;
        }
        table += &line;
        left -= 1;
    }
    if left > 0 {
        let _ = writeln!(table, "\nAnd {}.", text::count(left, "more test"));
    }
    table
}

/// The summary of a judged run.
pub fn judgement(judgement: &Judgement) -> String {
    let mut page = headline(judgement);
    if let Some(why) = judgement.shortfall() {
        let _ = write!(page, "\nNot every test ran:\n\n{}", code_block(&text::clip(why, 2_000)));
    }
    if !judgement.tests.is_empty() {
        let headings = ["Verdict", "Test", "Why", "History"];
        let _ = write!(page, "\n{}", table(headings, judgement.tests.iter().map(row), 100));
    }
    if let Some(retry) = &judgement.retry {
        let command = code_block(&text::clip(&retry.command, 4_000));
        let _ = write!(page, "\n{}\n\n{command}", retry.introduction());
    }
    let limit = page.len() + PART_BYTES;
    for details in judgement
        .tests
        .iter()
        .filter_map(|test| details(test, judgement.diagnosis_of(test)))
        .take(20)
    {
        if page.len() + details.len() <= limit {
            page += &details;
        }
    }
    page
}

/// The verdict and the counts.
pub fn headline(judgement: &Judgement) -> String {
    let blocking = judgement.tests.iter().filter(|test| test.blocking).count();
    let verdict = match (blocking, judgement.shortfall()) {
        (_, Some(_)) => "❌ cargo flaky: the run is incomplete".to_owned(),
        (0, None) => "✅ cargo flaky: nothing blocks".to_owned(),
        (_, None) => format!("❌ cargo flaky: {}", text::count(blocking, "blocking test")),
    };
    format!("### {verdict}\n\n{}\n", judgement.counts)
}

fn row(test: &Judged) -> [String; 4] {
    let verdict = match (test.blocking, test.verdict) {
        (true, verdict) => format!("❌ **{verdict}**"),
        (false, Verdict::Passed) => "✅ passed".to_owned(),
        (false, verdict) => format!("⚠️ {verdict}"),
    };
    [verdict, code(&test.result.id.to_string()), prose(&test.why), test.record.to_string()]
}

/// A failure's message and its cause, folded away unless it blocks or has one.
fn details(test: &Judged, found: Option<&Diagnosis>) -> Option<String> {
    let failure = test.result.failure().filter(|it| !it.message.is_empty() || found.is_some())?;
    let place = failure.location.as_ref().map(|place| format!("at {place}\n")).unwrap_or_default();
    let mut blocks = code_block(&format!("{place}{}", failure.message));
    if let Some(found) = found {
        let _ = write!(blocks, "\nCause:\n\n{}", code_block(&diagnosis::headline(found)));
    }
    if let Some(case) = found.and_then(|found| found.reproduction.as_ref()) {
        let _ = write!(blocks, "\nReplay:\n\n{}", code_block(&text::shell_line(&case.replay)));
    }
    Some(format!(
        "\n<details{}><summary><code>{}</code></summary>\n\n{blocks}\n</details>\n",
        if test.blocking || found.is_some() { " open" } else { "" },
        entities(&test.result.id.to_string()),
    ))
}
