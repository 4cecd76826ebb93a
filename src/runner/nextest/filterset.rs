//! Writing filtersets that match exactly the tests given, and reading our own back.

use std::collections::BTreeMap;

use crate::model::TestId;

/// nextest parses a union recursively, and an argument's length is limited.
pub const NAMES_PER_FILTER: usize = 200;

/// Any test with one of these names, in any binary.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    let each: Vec<_> = names.into_iter().map(|name| format!("test(={})", escape(name))).collect();
    each.join(separator)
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
            format!("binary_id(={}) & ({})", escape(suite), names(chunk.iter().copied(), " | "))
        })
    });
    filters.collect()
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' | ')' | ',' => escaped.extend(['\\', c]),
            // Three quotes in a row would end the TOML string that holds a profile's filter.
            _ if c.is_control() || c == '\'' => escaped.extend(c.escape_unicode()),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The names in a filterset that [`names`] wrote.
pub fn names_in(filter: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = filter;
    while let Some((_, after)) = rest.split_once("test(=") {
        let (mut name, mut chars) = (String::new(), after.chars());
        while let Some(c) = chars.next().filter(|c| *c != ')') {
            name.extend(match (c, (c == '\\').then(|| chars.next()).flatten()) {
                (_, Some('u')) => {
                    let digits: String = chars.by_ref().skip(1).take_while(|c| *c != '}').collect();
                    u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)
                }
                (c, escaped) => escaped.or(Some(c)),
            });
        }
        found.push(name);
        rest = chars.as_str();
    }
    found
}
