//! The generated `quarantine` profile: a block between two marker lines in the user's file.
//!
//! It names tests by `test()` alone. nextest rejects a whole file in which `binary_id()` or
//! `package()` matches nothing, so a rename would break every run.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use camino::Utf8Path;
use toml::{Table, Value};

use super::config::{Config, DEFAULT};
use super::filterset;
use crate::model::Problem;
use crate::workspace::QUARANTINE_PROFILE;

const BEGIN: &str = "# BEGIN cargo flaky";
const END: &str = "# END cargo flaky";
const ABOUT: &str =
    ": `cargo flaky profile` rewrites this block. Use it with `cargo nextest run -P quarantine`.";
const PINNED: &str = "# Pinned in .config/flaky.toml.";
const LEARNED: &str =
    "# Seen to be flaky. A name stays until its test is released, or its line is deleted.";
/// Plain nextest can only retry in place, where a retry often fails again.
const RETRIES: i64 = 3;

/// Test names.
#[derive(Debug, Default)]
pub struct Entries {
    pub pinned: BTreeSet<String>,
    pub learned: BTreeSet<String>,
    pub skipped: BTreeSet<String>,
}

/// The user's nextest settings, split around our block.
pub struct File<'a> {
    path: &'a Utf8Path,
    before: &'a str,
    block: &'a str,
    after: &'a str,
}

impl<'a> File<'a> {
    pub fn split(path: &'a Utf8Path, text: &'a str) -> Result<Self, Problem> {
        let config = Config::parse(path, text, DEFAULT)?;
        let line_at = |marker: &str| {
            text.match_indices(marker)
                .map(|(at, _)| at)
                .find(|at| *at == 0 || text[..*at].ends_with('\n'))
        };
        match line_at(BEGIN).zip(line_at(END)).filter(|(begin, end)| begin < end) {
            Some((begin, end)) => {
                let after = text[end..].split_once('\n').map_or("", |(_, after)| after);
                Ok(Self { path, before: &text[..begin], block: &text[begin..end], after })
            }
            None if config.has_profile(QUARANTINE_PROFILE) => {
                Err(Problem::usage(format!("{path} has a profile `{QUARANTINE_PROFILE}` that is not between our two marker lines"))
                    .help("rename it and pass that name as --base, or delete it"))
            }
            None => Ok(Self { path, before: text, block: "", after: "" }),
        }
    }

    /// The profile that the block is based on.
    pub fn base(&self) -> Option<String> {
        let block: Table = self.block.parse().ok()?;
        Some(block.get("profile")?.get(QUARANTINE_PROFILE)?.get("inherits")?.as_str()?.to_owned())
    }

    /// The names that history put there, perhaps on another machine.
    pub fn learned(&self) -> BTreeSet<String> {
        let filters =
            self.block.split(LEARNED).skip(1).filter_map(|entry| entry.split("'''").nth(1));
        filters.flat_map(filterset::names_in).collect()
    }

    /// The whole file, with a new block.
    pub fn with(&self, base: &str, entries: &Entries) -> Result<String, Problem> {
        if base == QUARANTINE_PROFILE {
            return Err(Problem::usage("the profile cannot be based on itself"));
        }
        let config = Config::parse(self.path, &[self.before, self.after].concat(), base)?
            .known(self.path)?;
        let gap = match self.before.lines().next_back() {
            Some(_) if self.block.is_empty() && !self.before.ends_with('\n') => "\n\n",
            Some(last) if self.block.is_empty() && !last.trim().is_empty() => "\n",
            _ => "",
        };
        let text = format!(
            "{}{gap}{BEGIN}{ABOUT}\n{}{END}\n{}",
            self.before,
            block(config, entries),
            self.after
        );
        Config::parse(self.path, &text, QUARANTINE_PROFILE).map_err(|problem| {
            problem.help("write the profiles as `[profile.NAME]` tables, so that one can be added")
        })?;
        Ok(text)
    }
}

/// Takes out of our block what pins put there: the skips, and their leave to be flaky. The pins may
/// have changed or expired since, and a name may have gained a namesake.
pub fn drop_pins(config: &mut Config, text: &str) {
    let block = config.table.get_mut("profile").and_then(|all| all.get_mut(QUARANTINE_PROFILE));
    let Some(block) = block.and_then(Value::as_table_mut).filter(|_| text.contains(BEGIN)) else {
        return;
    };
    drop_skips(block);
    let overrides = block.get_mut("overrides").and_then(Value::as_array_mut);
    for entry in overrides.into_iter().flatten().filter_map(Value::as_table_mut) {
        drop_skips(entry);
        let filter = entry.get("filter").and_then(Value::as_str);
        if filter.is_some_and(|filter| filter.starts_with(filterset::OPEN)) {
            entry.remove("flaky-result");
        }
    }
}

/// Undoes [`Config::leave_out`] in one table.
fn drop_skips(table: &mut Table) {
    if let Some(Value::String(filter)) = table.get_mut("default-filter")
        && let Some(at) = filter.rfind(&format!(" - ({}", filterset::OPEN))
    {
        filter.truncate(at);
    }
}

fn block(mut config: Config, entries: &Entries) -> String {
    let mut block = format!("[profile.{QUARANTINE_PROFILE}]\n");
    if config.profile != DEFAULT {
        let _ = writeln!(block, "inherits = {}", Value::from(&*config.profile));
    }
    if !entries.skipped.is_empty() {
        let skipped: Vec<_> = entries.skipped.iter().map(String::as_str).collect();
        let filters = skipped
            .chunks(filterset::NAMES_PER_FILTER)
            .map(|chunk| filterset::names(chunk.iter().copied(), ""));
        config.leave_out(&filters.collect::<Vec<_>>().join(" | "));
    }
    // Before 0.9.145 a profile inherits neither its parent's default filter nor its lists.
    if let Some(filter) = config.value(&["default-filter"]) {
        let _ = writeln!(block, "default-filter = {filter}");
    }

    let retries = config.retries().max(RETRIES);
    let denies = config.mentions("flaky-result");
    for (comment, names) in [(PINNED, &entries.pinned), (LEARNED, &entries.learned)] {
        for chunk in
            names.iter().map(String::as_str).collect::<Vec<_>>().chunks(filterset::NAMES_PER_FILTER)
        {
            let filter = filterset::names(chunk.iter().copied(), "\n  ");
            let _ = write!(block, "\n{comment}\n[[profile.{QUARANTINE_PROFILE}.overrides]]\n");
            let _ = writeln!(block, "filter = '''{filter}'''\nretries = {retries}");
            // Only a pin overrules the user's `flaky-result`.
            block.extend((denies && comment == PINNED).then_some("flaky-result = \"pass\"\n"));
        }
    }

    for list in ["overrides", "scripts"] {
        for profile in config.lineage() {
            // The default profile's lists apply anyway, but its platforms' filters would undo a skip.
            let needed = |entry: &&Table| {
                profile != DEFAULT
                    || (entry.contains_key("default-filter") && !entries.skipped.is_empty())
            };
            for entry in config.list(profile, list).filter(needed) {
                let _ = write!(
                    block,
                    "\n# Copied from profile.{profile}.\n[[profile.{QUARANTINE_PROFILE}.{list}]]\n"
                );
                for (key, value) in entry {
                    let _ = writeln!(block, "{} = {value}", toml_edit::Key::new(key));
                }
            }
        }
    }
    block
}
