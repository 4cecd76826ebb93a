//! Small operations on users' text, shared by readers and renderers.

use std::borrow::Cow;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSeparator, WordSplitter};

/// How wide the labels at the start of a line are.
pub const MARGIN: usize = 12;
/// How a command looks that the user may want to paste.
pub const COMMAND: Style = AnsiColor::Cyan.on_default();

/// Wraps each line that starts with a painted label, so that it goes on under its own column. A line
/// with a command stays whole, since it could not be pasted otherwise.
pub fn wrap(text: &str, columns: usize) -> String {
    let indent = " ".repeat(MARGIN + 1);
    let options = Options::new(columns.max(2 * indent.len()))
        .subsequent_indent(&indent)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    let wrap_line = |line: &str| {
        let has_label =
            line.starts_with('\x1b') && strip_colour(line).chars().nth(MARGIN) == Some(' ');
        match has_label && !line.contains(&COMMAND.to_string()) {
            true => textwrap::fill(line, &options),
            false => line.to_owned(),
        }
    };
    text.split('\n').map(wrap_line).collect::<Vec<_>>().join("\n")
}

/// Removes terminal escape sequences.
pub fn strip_colour(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') {
        anstream::adapter::strip_str(text).to_string().into()
    } else {
        text.into()
    }
}

/// Keeps about `limit` bytes: the start and the end.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    format!("{head} […] {tail}").into()
}

/// One line with no control characters, safe to print on a terminal or in a CI log.
pub fn one_line(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_control() || c == ' ').filter(|w| !w.is_empty()).collect();
    words.join(" ")
}

/// Users' text on one line that a CI log will not obey. GitHub acts on `##[` anywhere in a line, and
/// on `::` at the start of one.
pub fn inert(text: &str) -> String {
    let line = one_line(text).replace("##[", "## [");
    if line.starts_with("::") { format!("'{line}'") } else { line }
}

/// "1 run", "2,000 runs".
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    let n = n.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", indicatif::HumanCount(n), if n == 1 { "" } else { "s" })
}

/// "31 ms", "1.5 s", "4 min".
pub fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ 0..1_000 => format!("{millis} ms"),
        1_000..120_000 => format!("{:.1} s", duration.as_secs_f64()),
        _ => format!("{} min", duration.as_secs() / 60),
    }
}

/// The first digits of a commit id.
pub fn short_commit(commit: &str) -> &str {
    &commit[..commit.floor_char_boundary(10)]
}

/// A command line that a POSIX shell splits back into `words`.
pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: S| quoter.quote(word.as_ref()).unwrap_or_default().into_owned();
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// JSON that a CI log will not obey: the escape spells the same string as `##[`.
pub fn json_line(value: &serde_json::Value) -> String {
    let line = format!("{value}\n");
    if line.contains("##[") { line.replace("##[", "#\\u0023[") } else { line }
}

#[cfg(test)]
#[test]
fn a_labelled_line_wraps_under_its_column_and_a_command_stays_whole() {
    let label = |word: &str| format!("\x1b[2m{word:>12}\x1b[0m");
    let (why, next) = (label("why"), label("next"));
    let text = format!(
        "{why} it failed and passed on the very same code\n\
         {next} {COMMAND}cargo flaky diagnose 'shop::cart adds_item'{COMMAND:#}\n\
         Prose of our own is left to the terminal to wrap.\n"
    );
    insta::assert_snapshot!(strip_colour(&wrap(&text, 36)), @r"
             why it failed and passed on
                 the very same code
            next cargo flaky diagnose 'shop::cart adds_item'
    Prose of our own is left to the terminal to wrap.
    ");
}
