//! Markdown for job summaries and pull-request comments.

/// `text` in a fence longer than any run of backticks in it.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", text.trim_end())
}

/// The summary of a judged run.
pub fn judgement(_judgement: &crate::model::Judgement) -> String {
    String::new()
}
