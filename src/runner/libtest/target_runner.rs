//! The program that the user's settings have cargo start test binaries with. The stand-in takes its
//! place, so it is read from the `Executable` lines of `cargo test --no-run --verbose`.

use std::sync::LazyLock;

use camino::Utf8Path;
use regex::Regex;

use crate::runner::Selection;
use crate::workspace::current_dir;

/// False only if nothing that cargo reads can name one, which spares us the question.
pub fn may_be_set(selection: &Selection) -> bool {
    let may_name_one = |text: String| text.contains("runner") || text.contains("include");
    let in_files = |here: &Utf8Path| {
        let mut files = cargo_config2::Walk::new(here.as_std_path());
        files.any(|file| std::fs::read_to_string(file).map_or(true, may_name_one))
    };
    !selection.config.is_empty()
        || std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().ends_with(b"_RUNNER"))
        || current_dir().map_or(true, |here| in_files(&here))
}

/// The words before `binary` in what cargo `said`, or `None` if it said nothing of it.
pub fn of(binary: &Utf8Path, said: &str) -> Option<Vec<String>> {
    let commands = said.lines().filter_map(|line| line.trim().strip_prefix("Executable `"));
    commands.filter_map(|command| command.strip_suffix('`')).find_map(|command| {
        if command == binary.as_str() {
            return Some(Vec::new());
        }
        let mut words = split(command);
        words.pop().filter(|last| last == binary.as_str() && !words.is_empty())?;
        // Cargo does not quote the program, so a path with spaces has been split at them.
        let is_program = |count: &usize| Utf8Path::new(&words[..*count].join(" ")).is_file();
        let (program, args) = words.split_at((1..=words.len()).find(is_program).unwrap_or(1));
        Some([&[program.join(" ")], args].concat())
    })
}

/// Cargo quotes an argument as a POSIX shell wants it, or on Windows with double quotes. Outside
/// quotes, a backslash is part of a path.
fn split(command: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:'[^']*'|\\['!])+|"(?:[^"\\]|\\.)*"|\S+"#).expect("the pattern is valid")
    });
    let unquote = |word: &str| match word.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(inner) => inner.replace("\\\"", "\""),
        None if word.starts_with('\'') => shlex::split(word).unwrap_or_default().concat(),
        None => word.to_owned(),
    };
    WORD.find_iter(command).map(|word| unquote(word.as_str())).collect()
}

#[cfg(test)]
#[test]
fn a_runner_keeps_its_arguments_however_cargo_quotes_them() {
    let read = |command: &str, binary: &str| {
        of(binary.into(), &format!("  Executable `/other`\n  Executable `{command}`\n"))
    };
    assert_eq!(read("/my shop/t", "/my shop/t").unwrap(), [""; 0]);
    let posix = read(r"env '' 'it'\''s so' '/my shop/t'", "/my shop/t");
    assert_eq!(posix.unwrap(), ["env", "", "it's so"]);
    let windows = read(r#"C:\run.exe "a \"b\"" "C:\my shop\t.exe""#, r"C:\my shop\t.exe");
    assert_eq!(windows.unwrap(), [r"C:\run.exe", r#"a "b""#]);
    assert_eq!(read("env /shop/u", "/shop/t"), None);
}
