//! The user's nextest settings: reading them as nextest does, and our copy with additions.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};

use super::filterset;
use crate::model::{Problem, TestId};
use crate::workspace::files;

pub const DEFAULT: &str = "default";

#[derive(Clone, Debug)]
pub struct Config {
    pub table: Table,
    /// Each `--tool-config-file`, by its tool's name. They rank below `table`, in this order.
    pub tools: Vec<(String, Table)>,
    /// The selected profile.
    pub profile: String,
}

impl Config {
    pub fn parse(path: &Utf8Path, text: &str, profile: &str) -> Result<Self, Problem> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            Problem::usage(format!("cannot read {path}\n{}", error.to_string().trim_end()))
                .help("correct that line, then run again")
        })?;
        Ok(Self { table, tools: Vec::new(), profile: profile.to_owned() })
    }

    /// We add to the selected profile, so nextest would no longer notice that it is missing.
    pub fn known(self, path: &Utf8Path) -> Result<Self, Problem> {
        let profile = &self.profile;
        if !profile.starts_with(DEFAULT) && !self.has_profile(profile) {
            let known = self.definitions(&["profile"]).map(|(name, _)| name);
            let known: Vec<_> = [DEFAULT]
                .into_iter()
                .chain(known.map(String::as_str).filter(|name| *name != DEFAULT))
                .collect();
            let known = known.join(", ");
            return Err(Problem::usage(format!("nextest has no profile `{profile}`")).help(format!(
                "it has {known}, and others go in {path}; for one of cargo's, use --cargo-profile"
            )));
        }
        Ok(self)
    }

    /// Adds a tool's settings, given as `NAME:PATH`.
    pub fn add_tool(&mut self, given: &str) -> Result<()> {
        let (tool, path) = (given.split_once(':'))
            .map(|(tool, path)| (tool, Utf8Path::new(path)))
            .filter(|(_, path)| path.is_absolute())
            .ok_or_else(|| {
                Problem::usage(format!("`{given}` is not a tool's name and an absolute path"))
                    .help("write --tool-config-file NAME:/path/to/nextest.toml")
            })?;
        self.tools.push((tool.into(), Self::parse(path, &named_file(path)?, DEFAULT)?.table));
        Ok(())
    }

    pub fn has_profile(&self, profile: &str) -> bool {
        self.sections(profile).next().is_some()
    }

    /// Whether any profile or override may set `key`.
    pub fn mentions(&self, key: &str) -> bool {
        self.files().any(|file| file.to_string().contains(key))
    }

    /// The strongest first.
    fn files(&self) -> impl Iterator<Item = &Table> {
        [&self.table].into_iter().chain(self.tools.iter().map(|(_, table)| table))
    }

    /// The entries of a table such as `["scripts", "setup"]`, from every file. The weakest file's
    /// come first, which is the order in which nextest runs scripts.
    pub fn definitions(&self, path: &[&str]) -> impl Iterator<Item = (&String, &Value)> {
        let within = |file| path.iter().try_fold(file, |it: &Table, key| it.get(*key)?.as_table());
        Vec::from_iter(self.files().filter_map(within)).into_iter().rev().flatten()
    }

    /// What each file says of a profile.
    fn sections(&self, profile: &str) -> impl Iterator<Item = &Table> {
        self.files().filter_map(move |file| file.get("profile")?.get(profile)?.as_table())
    }

    /// The list `key` of every profile, in every file.
    fn lists_mut(&mut self, key: &str) -> impl Iterator<Item = &mut Vec<Value>> {
        let files = [&mut self.table].into_iter().chain(self.tools.iter_mut().map(|(_, it)| it));
        let profiles = files.filter_map(|file| file.get_mut("profile")?.as_table_mut()).flatten();
        profiles.filter_map(move |(_, profile)| profile.get_mut(key)?.as_array_mut())
    }

    /// The selected profile, those that it inherits from, and last the default one.
    pub fn lineage(&self) -> Vec<&str> {
        let mut names = vec![self.profile.as_str()];
        loop {
            let parent =
                self.sections(names[names.len() - 1]).find_map(|p| p.get("inherits")?.as_str());
            match parent.unwrap_or(DEFAULT) {
                parent if names.contains(&parent) => return names,
                parent => names.push(parent),
            }
        }
    }

    /// The profile's own value, for a key such as `["junit", "path"]`.
    pub fn value(&self, key: &[&str]) -> Option<&Value> {
        let (first, rest) = key.split_first()?;
        let mut sections = self.lineage().into_iter().flat_map(|profile| self.sections(profile));
        sections.find_map(|section| {
            rest.iter().try_fold(section.get(*first)?, |value, part| value.get(part))
        })
    }

    /// The tables of a profile's list, such as `overrides` or `scripts`.
    pub fn list(&self, profile: &str, key: &str) -> impl Iterator<Item = &Table> {
        let lists = self.sections(profile).filter_map(move |section| section.get(key)?.as_array());
        lists.flatten().filter_map(Value::as_table)
    }

    /// How often the profile itself retries.
    pub fn retries(&self) -> i64 {
        let count = self.value(&["retries"]).map(|retries| retries.get("count").unwrap_or(retries));
        count.and_then(Value::as_integer).unwrap_or(0)
    }

    /// Where the user's profile wants its JUnit report.
    pub fn junit_path(&self, root: &Utf8Path) -> Option<Utf8PathBuf> {
        let store = self.files().find_map(|file| file.get("store")?.get("dir")?.as_str());
        let path = self.value(&["junit", "path"])?.as_str()?;
        Some(root.join(store.unwrap_or("target/nextest")).join(&self.profile).join(path))
    }

    /// The table at `path`, made if need be. `None` where the user's file holds something else
    /// there, which nextest will report.
    fn table_mut(&mut self, path: &[&str]) -> Option<&mut Table> {
        path.iter().try_fold(&mut self.table, |table, part| {
            table.entry(*part).or_insert_with(|| Table::new().into()).as_table_mut()
        })
    }

    /// Sets a key of the selected profile, such as `["junit"], "path"`.
    pub fn set(&mut self, within: &[&str], key: &str, value: impl Into<Value>) {
        let profile = self.profile.clone();
        if let Some(table) = self.table_mut(&[&["profile", &profile], within].concat()) {
            table.insert(key.into(), value.into());
        }
    }

    pub fn set_store(&mut self, dir: &Utf8Path) {
        if let Some(store) = self.table_mut(&["store"]) {
            store.insert("dir".into(), dir.as_str().into());
        }
    }

    /// Gives `tests` one retry in place. The overrides come last, so that all of the user's win.
    pub fn retry_once(&mut self, tests: &[TestId]) {
        if tests.is_empty() || self.retries() > 0 {
            return;
        }
        let ours = filterset::exactly(tests).into_iter().map(|filter| {
            Value::from(Table::from_iter([
                ("filter".into(), filter.into()),
                ("retries".into(), 1.into()),
            ]))
        });
        let overrides = self.table_mut(&["profile", DEFAULT]).and_then(|default| {
            default.entry("overrides").or_insert_with(|| Value::Array(Vec::new())).as_array_mut()
        });
        if let Some(overrides) = overrides {
            overrides.extend(ours);
        }
    }

    /// Takes what `skipped` matches out of the default filter, and out of each platform's own.
    pub fn leave_out(&mut self, skipped: &str) {
        self.change_default_filter(|theirs| format!("({theirs}) - ({skipped})"));
    }

    /// Selects exactly `tests`. A command line has no room for many names, least of all on Windows.
    pub fn select(mut self, tests: &[TestId]) -> Self {
        let filter = [filterset::exactly(tests), vec!["none()".into()]].concat().join(" | ");
        self.change_default_filter(|_| filter.clone());
        self
    }

    fn change_default_filter(&mut self, change: impl Fn(&str) -> String) {
        let changed =
            |filter: Option<&Value>| change(filter.and_then(Value::as_str).unwrap_or("all()"));
        self.set(&[], "default-filter", changed(self.value(&["default-filter"])));
        let overrides = self.lists_mut("overrides").flatten();
        for filter in overrides.filter_map(|table| table.get_mut("default-filter")) {
            *filter = changed(Some(filter)).into();
        }
    }

    /// Keeps the wrapper scripts.
    pub fn drop_setup_scripts(&mut self) {
        for rules in self.lists_mut("scripts") {
            rules.retain_mut(|rule| {
                rule.as_table_mut().map(|rule| rule.remove("setup"));
                ["run-wrapper", "list-wrapper"].iter().any(|key| rule.get(key).is_some())
            });
        }
    }
}

/// The text of a file that the user named, and that must be there.
pub fn named_file(path: &Utf8Path) -> Result<String> {
    let missing = || Problem::usage(format!("there are no nextest settings at {path}"));
    Ok(files::read_text(path)?.ok_or_else(missing)?)
}
