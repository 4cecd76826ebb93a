//! The text of a test in the source, by which it is known again under another name.

use std::sync::LazyLock;

use regex::Regex;

use super::{Locator, files};
use crate::model::{Body, TestId};

/// `None` if the test is not in the source, or cannot be told from another of its name.
pub fn find(locator: &Locator, test: &TestId) -> Option<Body> {
    if let Some(function) = locator.rust_function(test) {
        let text = files::read_text(&function.file).ok()??;
        let own = function.name.rsplit("::").next()?;
        let (plain, case) = (test.name.replace("r#", ""), function.name.len());
        return Some(Body::new(own, &plain[case..], text.get(function.body)?));
    }
    let read = |file: &String| files::read_text(&locator.root.join(file)).ok().flatten();
    let texts: Vec<_> = locator.files_of_suite(test).iter().filter_map(read).collect();
    let mut found = texts.iter().flat_map(|text| in_text(text, &test.name));
    found.next().filter(|_| found.next().is_none())
}

/// Each definition in `text` that may be the test `name`: a function, or a call with a title.
fn in_text(text: &str, name: &str) -> Vec<Body> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let function = r"\b(?:def|func|fun|void|function) +(\w+) *\(";
        let call =
            r#"\b(?:it|test|specify)(?:\.\w+)*[( ] *(?:"([^"\n]*)"|'([^'\n]*)'|`([^`\n]*)`)"#;
        Regex::new(&format!("{function}|{call}")).expect("the pattern is valid")
    });
    // Classes come before a function's name, and its parameters or subtests after it.
    let (path, case) = name.split_at(name.find(['[', '/', '(']).unwrap_or(name.len()));
    let function = path.rsplit([':', '.']).next().unwrap_or(path);
    let has_class = |class: &str| text.contains(&format!("class {class}"));
    let is_here = path.rsplit("::").skip(1).all(has_class);
    let body = |opening: regex::Captures| {
        let own = opening.iter().skip(1).flatten().next()?;
        let is_function = opening.get(1).is_some();
        // The titles of its groups come before a test's own.
        let is_title =
            || name.strip_suffix(own.as_str()).is_some_and(|it| it.is_empty() || it.ends_with(' '));
        let fits = if is_function { is_here && own.as_str() == function } else { is_title() };
        let case = if is_function { case } else { "" };
        fits.then(|| Body::new(own.as_str(), case, block_from(text, own.end())))
    };
    OPENING.captures_iter(text).filter_map(body).collect()
}

/// The text from `start` to the end of its line, and the lines after that are indented further.
fn block_from(text: &str, start: usize) -> &str {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let own = indent(&text[text[..start].rfind('\n').map_or(0, |at| at + 1)..]);
    let lines = text[start..].split_inclusive('\n').enumerate();
    let inside = lines.take_while(|(number, line)| {
        // A long signature, and a brace on a line of its own, come back to the first column.
        let goes_on = line.trim_start().starts_with([')', '{']) && indent(line) == own;
        *number == 0 || line.trim().is_empty() || indent(line) > own || goes_on
    });
    &text[start..start + inside.map(|(_, line)| line.len()).sum::<usize>()]
}

#[cfg(test)]
#[test]
fn a_body_is_the_same_under_any_name_and_ends_where_the_test_does() {
    let of = |text: &str, name| match &in_text(text, name)[..] {
        [only] => only.fingerprint(),
        others => panic!("{} definitions of {name}", others.len()),
    };
    for (old, name, new, new_name) in [
        (
            "def test_a(\n  db,\n):\n  pay(1)\n\ndef other(): pass",
            "test_a[x]",
            "class C:\n  def test_b(db):\n    pay(1)\n",
            "C::test_b[x]",
        ),
        (
            "func TestA(t *T) {\n\tpay(1)\n}\nvar x",
            "TestA/one",
            "func TestB(t *T) {\n\tpay(1)\n}",
            "TestB/one",
        ),
        (
            "describe('cart', () => {\n it('pays', () => {\n  pay(1)\n })\n it('adds', f)\n})",
            "cart pays",
            "test('pays twice', () => {\n pay(1)\n})",
            "pays twice",
        ),
    ] {
        assert_eq!(of(old, name), of(new, new_name), "{name}");
        assert_ne!(of(old, name), of(&new.replace("pay(1)", "pay(2)"), new_name), "{name}");
    }
    assert_ne!(of("def test_a(n): pay(n)", "test_a[1]"), of("def test_a(n): pay(n)", "test_a[2]"));
}
