//! Who owns a file, by the repository's CODEOWNERS as GitHub and GitLab read it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use camino::Utf8Path;
use globset::{Glob, GlobBuilder, GlobSet};
use regex::Regex;

use super::files;

/// Only the first of these that exists counts.
const PLACES: [&str; 4] =
    [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

#[derive(Debug, Default)]
pub struct Owners {
    globs: GlobSet,
    /// One for each glob, in the order of the file.
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    /// GitLab's `[Section]`, in lower case. Each section names its owners independently.
    section: String,
    owners: Vec<String>,
    /// GitLab's `!pattern`, which no later rule of the section undoes.
    excludes: bool,
}

impl Owners {
    /// Nobody owns anything in a repository without the file.
    pub fn load(root: &Utf8Path) -> Result<Self> {
        for place in PLACES {
            if let Some(text) = files::read_text(&root.join(place))? {
                return Self::parse(&text);
            }
        }
        Ok(Self::default())
    }

    fn parse(text: &str) -> Result<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let section = r"\^?\[(?<section>[^\]]+)\](?:\[[0-9]+\])?";
            Regex::new(&format!(r"^(?:{section}|(?<path>(?:\\.|\S)+))(?<owners>\s.*)?$"))
                .expect("the pattern is valid")
        });
        let (mut globs, mut rules) = (GlobSet::builder(), Vec::new());
        let (mut section, mut section_owners) = (String::new(), Vec::new());
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        for line in lines.filter_map(|line| LINE.captures(line)) {
            let words = line.name("owners").map_or("", |rest| rest.as_str()).split_whitespace();
            let words = words.take_while(|word| !word.starts_with('#'));
            let owners: Vec<_> = words.filter(|w| w.contains('@')).map(str::to_owned).collect();
            if let Some(name) = line.name("section") {
                (section, section_owners) = (name.as_str().to_lowercase(), owners);
                continue;
            }
            let excluded = line["path"].strip_prefix('!');
            let rule = Rule {
                section: section.clone(),
                owners: if owners.is_empty() { section_owners.clone() } else { owners },
                excludes: excluded.is_some(),
            };
            for glob in globs_for(excluded.unwrap_or(&line["path"])) {
                globs.add(glob);
                rules.push(rule.clone());
            }
        }
        Ok(Self { globs: globs.build()?, rules })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The owners of `file`, a path from the repository's root: those of the last rule to match.
    pub fn of(&self, file: &str) -> Vec<String> {
        let mut last = BTreeMap::new();
        for rule in self.globs.matches(file).into_iter().map(|number| &self.rules[number]) {
            let winner = last.entry(&rule.section).or_insert(rule);
            if !winner.excludes {
                *winner = rule;
            }
        }
        let owners = last.values().filter(|rule| !rule.excludes).flat_map(|rule| &rule.owners);
        owners.cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

/// A pattern means what it does in `.gitignore`, except that brackets are plain characters and
/// `docs/*` does not reach into subfolders. One that is invalid matches nothing, as on GitHub.
fn globs_for(pattern: &str) -> impl Iterator<Item = Glob> {
    let anchored = pattern.trim_end_matches('/').contains('/');
    let mut glob = if anchored { String::new() } else { "**/".to_owned() };
    for character in pattern.trim_matches('/').chars() {
        if "[]{}".contains(character) && !glob.ends_with('\\') {
            glob.push('\\');
        }
        glob.push(character);
    }
    let within = (!pattern.ends_with("/*")).then(|| format!("{}/**", glob.trim_end_matches('/')));
    let itself = (!pattern.ends_with('/')).then_some(glob);
    [itself, within].into_iter().flatten().filter_map(|glob| {
        GlobBuilder::new(&glob).literal_separator(true).backslash_escape(true).build().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &[(&str, &str)]) {
        let owners = Owners::parse(text).unwrap();
        for (file, names) in expected {
            assert_eq!(owners.of(file).join(" "), *names, "{file}");
        }
    }

    #[test]
    fn the_last_matching_rule_wins() {
        check(
            "# Comment\r\n* @all\n*.go @go a@b.example # not @this\n/cart/ @cart\n/cart/free\n\
             docs/* @docs\nlogs/ @logs\n/my\\ files/ @space\n/app/[id]/ @route\n",
            &[
                ("x/y.rs", "@all"),
                ("x/y.go", "@go a@b.example"),
                ("cart/deep/y.go", "@cart"),
                ("x/cart/y.rs", "@all"),
                ("cart/free/y.rs", ""),
                ("docs/a.md", "@docs"),
                ("docs/deep/a.md", "@all"),
                ("x/logs/deep/a", "@logs"),
                ("x/logs", "@all"),
                ("my files/a", "@space"),
                ("app/[id]/a.ts", "@route"),
                ("app/i/a.ts", "@all"),
            ],
        );
    }

    #[test]
    fn each_gitlab_section_adds_its_owners() {
        check(
            "* @all\n^[Rust code][2] @rust\n*.rs\n!/gen/\n/gen/a.rs @late\n/db/*.rs @db\n",
            &[("a.rs", "@all @rust"), ("db/a.rs", "@all @db"), ("gen/a.rs", "@all")],
        );
    }
}
