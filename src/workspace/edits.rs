//! Which test functions a change adds, edits or renames, by the text of the files that differ.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use camino::Utf8PathBuf;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::markers::{Definition, Functions};
use super::{Cargo, Workspace};
use crate::model::{Edit, TestId};

/// A function that is gone and one that is new are one test if their bodies are this alike.
const ALIKE: f64 = 0.8;
/// Past this many pairs of them, only equal bodies are looked for.
const MOST_PAIRS: usize = 10_000;

/// A file that differs between the base and the work tree. A side that lacks it has no text.
pub struct ChangedFile {
    pub path: Utf8PathBuf,
    pub old: String,
    pub new: String,
}

#[derive(Debug)]
struct Function {
    file: Utf8PathBuf,
    name: String,
    line: u32,
    /// Its tokens, without comments or layout.
    body: String,
}

pub struct Edits<'a> {
    workspace: &'a Workspace,
    rust: Vec<(Function, Edit)>,
    others: Vec<ChangedFile>,
    suites: RefCell<BTreeMap<Arc<str>, Functions>>,
}

impl<'a> Edits<'a> {
    pub fn new(workspace: &'a Workspace, files: Vec<ChangedFile>) -> Self {
        let (rust, others): (Vec<_>, _) =
            files.into_iter().partition(|file| file.path.extension() == Some("rs"));
        Self { workspace, rust: compare(&rust), others, suites: RefCell::default() }
    }

    pub fn of(&self, test: &TestId) -> Edit {
        let Some((package, _)) =
            self.workspace.cargo.as_ref().and_then(|it| it.target_of(&test.suite))
        else {
            return self.of_other_language(test);
        };
        // rstest and test-case make a module of a function, with a test for each case.
        let named = |function: &Function| test.name.split("::").any(|part| part == function.name);
        let mut candidates = self.rust.iter().filter(|(function, _)| named(function)).peekable();
        let definition = candidates.peek().and_then(|_| self.definition(test));
        let found = candidates.find(|(function, _)| match &definition {
            Some(it) => {
                it.file == function.file
                    && (it.line == function.line || !it.name.ends_with(&function.name))
            }
            None => function.file.starts_with(Cargo::folder(package)),
        });
        found.map_or(Edit::None, |(_, edit)| edit.clone())
    }

    /// Whether [`of`](Self::of) would tell if the change had added `test`. A macro or a custom
    /// harness may make tests of anything.
    pub fn would_show(&self, test: &TestId) -> bool {
        !self.workspace.is_binary_test(test) || self.definition(test).is_some()
    }

    fn definition(&self, test: &TestId) -> Option<Definition> {
        let mut suites = self.suites.borrow_mut();
        let read = || Functions::of_suite(self.workspace, &test.suite);
        let found = suites.entry(test.suite.clone()).or_insert_with(read).find(&test.name)?;
        Some(Definition { file: super::files::canonical(&found.file).ok()?, ..found })
    }

    /// Such a test is new if its name is: a changed file has it as a word, and none had it before.
    fn of_other_language(&self, test: &TestId) -> Edit {
        let last = test.function().rsplit(" > ").next().unwrap_or_default();
        let name = last.split(['[', '/']).next().unwrap_or_default();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let has = |text: &str| {
            text.match_indices(name).any(|(at, _)| {
                !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
            })
        };
        let is_test_file = |file: &&ChangedFile| {
            let name = file.path.file_name().unwrap_or_default().to_lowercase();
            name.contains("test") || name.contains("spec")
        };
        let files = || self.others.iter().filter(is_test_file);
        let is_new = files().any(|file| has(&file.new)) && !files().any(|file| has(&file.old));
        if is_new && !name.is_empty() && !test.is_doctest() { Edit::Added } else { Edit::None }
    }
}

/// Each test function of the new texts that is not in the old ones as it is now.
fn compare(files: &[ChangedFile]) -> Vec<(Function, Edit)> {
    let read = |side: fn(&ChangedFile) -> &str| -> Vec<_> {
        files.iter().flat_map(|file| test_functions(&file.path, side(file))).collect()
    };
    let (mut old, mut new) = (read(|file| &file.old), read(|file| &file.new));
    let mut edits = Vec::new();
    let mut pair_off = |is_same_test: &dyn Fn(&Function, &Function) -> bool, most_pairs| {
        let pairs = old.len().saturating_mul(new.len());
        for now in std::mem::take(&mut new) {
            let found = old.iter().position(|then| pairs <= most_pairs && is_same_test(then, &now));
            let Some(then) = found.map(|at| old.remove(at)) else {
                new.push(now);
                continue;
            };
            let changed = then.body != now.body;
            if then.name != now.name {
                edits.push((now, Edit::Renamed { from: then.name, changed }));
            } else if changed {
                edits.push((now, Edit::Changed));
            }
        }
    };
    pair_off(&|a, b| a.file == b.file && a.name == b.name && a.body == b.body, usize::MAX);
    pair_off(&|a, b| a.file == b.file && a.name == b.name, usize::MAX);
    pair_off(&|a, b| a.name == b.name, usize::MAX);
    pair_off(&|a, b| a.body == b.body, usize::MAX);
    pair_off(&|a, b| strsim::sorensen_dice(&a.body, &b.body) >= ALIKE, MOST_PAIRS);
    edits.extend(new.into_iter().map(|function| (function, Edit::Added)));
    edits
}

/// Tokens are read, and not items, so that functions within a macro call are found too.
fn test_functions(file: &Utf8PathBuf, text: &str) -> Vec<Function> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(text.parse::<TokenStream>().ok());
    while let Some(stream) = pending.pop() {
        let (mut is_test, mut after_fn, mut name) = (false, false, None);
        for token in stream {
            match token {
                TokenTree::Group(attribute) if attribute.delimiter() == Delimiter::Bracket => {
                    let text = attribute.stream().to_string();
                    let path = text.split(['(', '=']).next().unwrap_or_default();
                    is_test |= path.contains("test") || path.contains("quickcheck");
                }
                TokenTree::Group(group) => {
                    match name.take_if(|_| group.delimiter() == Delimiter::Brace) {
                        Some((name, line)) => {
                            found.push(Function {
                                file: file.clone(),
                                name,
                                line,
                                body: group.to_string(),
                            });
                            is_test = false;
                        }
                        None => pending.push(group.stream()),
                    }
                }
                TokenTree::Ident(word) => {
                    if after_fn && is_test && name.is_none() {
                        name = Some((word.to_string(), word.span().start().line as u32));
                    }
                    after_fn = word == "fn";
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
    }
    found
}

#[cfg(test)]
#[test]
fn a_test_function_is_followed_through_moves_renames_and_edits() {
    let long = "{ let cart = Cart::new(); cart.add(item()); assert_eq!(cart.total(), 7) }";
    let file = |path: &str, old: &str, new: &str| ChangedFile {
        path: path.into(),
        old: old.into(),
        new: new.into(),
    };
    let edits = compare(&[
        file(
            "a.rs",
            &format!(
                "#[test] fn same() {{ 1 }} #[test] fn edited() {{ 2 }} #[test] fn moved() {{ 3 }}
                 #[test] fn old() {{ 4 }} #[test] fn older() {long}"
            ),
            &format!(
                "#[test] fn same() {{ /* a comment */ 1 }} #[test] fn edited() {{ 22 }} fn helper() {{}}
                 #[test] fn renamed() {{ 4 }} #[test] fn reworked() {}",
                long.replace('7', "8")
            ),
        ),
        file("b.rs", "", "#[cfg(test)] mod m { #[test] fn moved() { 3 } proptest! { #[test] fn added(n in 0..9) { n } } }"),
    ]);
    let edits: BTreeMap<_, _> =
        edits.into_iter().map(|(function, edit)| (function.name, edit)).collect();
    let renamed = |from: &str, changed| Edit::Renamed { from: from.into(), changed };
    let wanted = [
        ("added", Edit::Added),
        ("edited", Edit::Changed),
        ("renamed", renamed("old", false)),
        ("reworked", renamed("older", true)),
    ];
    assert_eq!(edits, wanted.map(|(name, edit)| (name.to_owned(), edit)).into());
}
