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
    /// The selected profile.
    pub profile: String,
}

impl Config {
    pub fn parse(path: &Utf8Path, text: &str, profile: &str) -> Result<Self, Problem> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            Problem::usage(format!("cannot read {path}\n{}", error.to_string().trim_end()))
                .help("correct that line, then run again")
        })?;
        Ok(Self { table, profile: profile.to_owned() })
    }

    /// We add to the selected profile, so nextest would no longer notice that it is missing.
    pub fn known(self, path: &Utf8Path) -> Result<Self, Problem> {
        let profile = &self.profile;
        if !profile.starts_with(DEFAULT) && !self.has_profile(profile) {
            let known = self
                .table
                .get("profile")
                .and_then(Value::as_table)
                .into_iter()
                .flat_map(Table::keys);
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

    pub fn load(path: &Utf8Path, profile: &str) -> Result<Self> {
        Ok(Self::parse(path, &files::read_text(path)?.unwrap_or_default(), profile)?)
    }

    pub fn has_profile(&self, profile: &str) -> bool {
        self.section(profile).is_some()
    }

    /// Whether any profile or override may set `key`.
    pub fn mentions(&self, key: &str) -> bool {
        self.table.to_string().contains(key)
    }

    fn section(&self, profile: &str) -> Option<&Table> {
        self.table.get("profile")?.get(profile)?.as_table()
    }

    /// The selected profile, those that it inherits from, and last the default one.
    pub fn lineage(&self) -> Vec<&str> {
        let mut names = vec![self.profile.as_str()];
        loop {
            let parent =
                self.section(names[names.len() - 1]).and_then(|p| p.get("inherits")?.as_str());
            match parent.unwrap_or(DEFAULT) {
                parent if names.contains(&parent) => return names,
                parent => names.push(parent),
            }
        }
    }

    /// The profile's own value, for a key such as `["junit", "path"]`.
    pub fn value(&self, key: &[&str]) -> Option<&Value> {
        let (first, rest) = key.split_first()?;
        self.lineage().into_iter().find_map(|profile| {
            rest.iter().try_fold(self.section(profile)?.get(*first)?, |value, part| value.get(part))
        })
    }

    /// The tables of a profile's list, such as `overrides` or `scripts`.
    pub fn list(&self, profile: &str, key: &str) -> impl Iterator<Item = &Table> {
        let list = self.section(profile).and_then(|section| section.get(key)?.as_array());
        list.into_iter().flatten().filter_map(Value::as_table)
    }

    /// How often the profile itself retries.
    pub fn retries(&self) -> i64 {
        let count = self.value(&["retries"]).map(|retries| retries.get("count").unwrap_or(retries));
        count.and_then(Value::as_integer).unwrap_or(0)
    }

    /// Where the user's profile wants its JUnit report.
    pub fn junit_path(&self, root: &Utf8Path) -> Option<Utf8PathBuf> {
        let store = self.table.get("store").and_then(|store| store.get("dir")?.as_str());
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
        let without = |filter: Option<&Value>| {
            format!("({}) - ({skipped})", filter.and_then(Value::as_str).unwrap_or("all()"))
        };
        self.set(&[], "default-filter", without(self.value(&["default-filter"])));
        let profiles = self.table_mut(&["profile"]).into_iter().flat_map(Table::iter_mut);
        let overrides =
            profiles.filter_map(|(_, profile)| profile.get_mut("overrides")?.as_array_mut());
        for filter in overrides.flatten().filter_map(|table| table.get_mut("default-filter")) {
            *filter = without(Some(filter)).into();
        }
    }
}
