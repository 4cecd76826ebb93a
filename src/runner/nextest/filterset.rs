//! Writing filtersets that match exactly the tests given, and reading our own back.

use std::collections::BTreeMap;

use crate::model::TestId;

/// A regular expression's size is limited, and so is an argument's length.
pub const NAMES_PER_FILTER: usize = 200;
/// How a filterset from [`names`] starts.
pub const OPEN: &str = "test(/(?x)^(?:";
const CLOSE: &str = ")$/)";

/// Any test with one of these names, in any binary. `gap` is white space that goes before each
/// name. Each ends in `|`, so that deleting its line leaves a valid filter; no test has the empty
/// name which that lets in.
///
/// nextest tries a union of `test(=…)` term by term, which takes over a second for 5,000 names.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>, gap: &str) -> String {
    let each: String = names.into_iter().map(|name| format!("{gap}{}|", escape(name))).collect();
    format!("{OPEN}{each}{gap}{CLOSE}")
}

/// Filtersets whose union is exactly `tests`. nextest rejects one that names a binary which the
/// workspace lacks.
pub fn exactly<'a>(tests: impl IntoIterator<Item = &'a TestId>) -> Vec<String> {
    let mut by_suite: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for test in tests {
        by_suite.entry(&test.suite).or_default().push(&test.name);
    }
    let filters = by_suite.iter().flat_map(|(suite, all)| {
        all.chunks(NAMES_PER_FILTER).map(|chunk| {
            format!("binary_id(/^{}$/) & {}", escape(suite), names(chunk.iter().copied(), ""))
        })
    });
    filters.collect()
}

/// What is left means the same in a pattern, between nextest's slashes, and in any TOML string.
fn escape(text: &str) -> String {
    let spell = |c: char| match c.is_alphanumeric() || "_:-".contains(c) {
        true => c.to_string(),
        false => format!("\\x{{{:x}}}", u32::from(c)),
    };
    text.chars().map(spell).collect()
}

/// The names in a filterset that [`names`] wrote.
pub fn names_in(filter: &str) -> Vec<String> {
    let unescape = |name: &str| {
        let mut parts = name.split("\\x{");
        let mut text = parts.next().unwrap_or_default().to_owned();
        for (digits, rest) in parts.filter_map(|part| part.split_once('}')) {
            text.extend(u32::from_str_radix(digits, 16).ok().and_then(char::from_u32));
            text += rest;
        }
        text
    };
    let list = filter.split_once(OPEN).and_then(|(_, rest)| rest.split_once(CLOSE));
    let names = list.into_iter().flat_map(|(list, _)| list.split('|'));
    names.map(str::trim).filter(|name| !name.is_empty()).map(unescape).collect()
}
