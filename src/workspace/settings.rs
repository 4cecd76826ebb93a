//! `.config/flaky.toml`: the few settings, and the pins.

use anyhow::{Context, Result};
use camino::Utf8Path;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, de};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::files;
use crate::model::{Pin, PinMode, Problem, TestId};

pub const SETTINGS_FILE: &str = ".config/flaky.toml";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HistoryPlace {
    #[default]
    Cache,
    Target,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub history: HistoryPlace,
    pub auto_quarantine: bool,
    pub trust_history: bool,
    #[serde(rename = "pin", deserialize_with = "pins")]
    pub pins: Vec<Pin>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            history: HistoryPlace::Cache,
            auto_quarantine: true,
            trust_history: false,
            pins: Vec::new(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPin {
    #[serde(default)]
    suite: String,
    name: String,
    #[serde(default)]
    mode: PinMode,
    reason: Option<String>,
    #[serde(default, deserialize_with = "date")]
    since: Option<Date>,
    #[serde(default, deserialize_with = "date")]
    until: Option<Date>,
}

fn pins<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Pin>, D::Error> {
    let mut seen = foldhash::HashMap::default();
    let pin = |WrittenPin { suite, name, mode, reason, since, until }| {
        let test = TestId::new(suite, name);
        match seen.insert(test.clone(), mode) {
            Some(other) if other != mode => Err(de::Error::custom(format!(
                "`{test}` is pinned twice: as {other} and as {mode}"
            ))),
            _ => Ok(Pin { test, mode, reason, since, until }),
        }
    };
    Vec::<WrittenPin>::deserialize(from)?.into_iter().map(pin).collect()
}

/// A TOML date, or the same in quotes.
fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(from)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let invalid = |_| de::Error::custom(format!("`{text}` is not a date; write it as 2030-12-31"));
    text.parse().map(Some).map_err(invalid)
}

impl Settings {
    pub fn load(root: &Utf8Path) -> Result<Self> {
        let path = root.join(SETTINGS_FILE);
        toml::from_str(&files::read_text(&path)?.unwrap_or_default()).map_err(|error| {
            Problem::usage(format!("cannot read {path}\n{}", error.to_string().trim_end()))
                .help("correct that line; the keys are `history`, `auto-quarantine`, `trust-history` and `[[pin]]`")
                .into()
        })
    }

    /// Writes each test's pin into the file, or removes it, and leaves the rest alone.
    pub fn set_pins(&mut self, root: &Utf8Path, pins: &[(&TestId, Option<&Pin>)]) -> Result<()> {
        let path = root.join(SETTINGS_FILE);
        let old = files::read_text(&path)?.unwrap_or_default();
        let mut document: DocumentMut =
            old.parse().with_context(|| format!("cannot read {path}"))?;
        let written = document.remove("pin").map(Item::into_array_of_tables);
        let mut tables = written.and_then(Result::ok).unwrap_or_default();
        for &(test, pin) in pins {
            let is_it = |table: &Table| {
                let text = |key| table.get(key).and_then(Item::as_str).unwrap_or_default();
                text("suite") == &*test.suite && text("name") == &*test.name
            };
            match pin {
                Some(pin) if tables.iter().any(is_it) => {
                    tables
                        .iter_mut()
                        .filter(|table| is_it(table))
                        .for_each(|table| fill(table, pin));
                }
                Some(pin) => {
                    let first = old.trim().is_empty() && tables.is_empty();
                    tables.push(new_table(&mut document, pin, first));
                }
                None => remove(&mut document, &mut tables, is_it),
            }
        }
        if !tables.is_empty() {
            document.insert("pin", Item::ArrayOfTables(tables));
        }
        files::update(&path, &old, &document.to_string())?;
        *self = Self::load(root)?;
        Ok(())
    }
}

fn new_table(document: &mut DocumentMut, pin: &Pin, first: bool) -> Table {
    let mut table = Table::new();
    // Comments at the end of the file stay above what we add.
    let trailing = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
    document.set_trailing("");
    let gap = if trailing.is_empty() { if first { "" } else { "\n" } } else { "\n\n" };
    table.decor_mut().set_prefix(format!("{trailing}{gap}"));
    fill(&mut table, pin);
    table
}

/// Comments above a removed pin may be about anything, so they stay.
fn remove(document: &mut DocumentMut, tables: &mut ArrayOfTables, is_it: impl Fn(&Table) -> bool) {
    let mut carried = String::new();
    for table in tables.iter_mut() {
        let prefix = table.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or_default();
        let prefix = format!("{}{prefix}", std::mem::take(&mut carried));
        if !is_it(table) {
            table.decor_mut().set_prefix(prefix);
        } else if prefix.contains('#') {
            carried = format!("{}\n", prefix.trim_end());
        }
    }
    tables.retain(|table| !is_it(table));
    let trailing = document.trailing().as_str().unwrap_or_default();
    document.set_trailing(format!("{carried}{trailing}"));
}

fn fill(table: &mut Table, pin: &Pin) {
    let date =
        |date: Option<Date>| date?.to_string().parse::<toml_edit::Datetime>().ok().map(value);
    let fields = [
        ("suite", Some(&*pin.test.suite).filter(|suite| !suite.is_empty()).map(string)),
        ("name", Some(string(&pin.test.name))),
        ("mode", Some(value(pin.mode.to_string()))),
        ("reason", pin.reason.as_deref().map(string)),
        ("since", date(pin.since)),
        ("until", date(pin.until)),
    ];
    for (key, new) in fields {
        let Some(mut new) = new else {
            table.remove(key);
            continue;
        };
        if let Some((old, new)) = table.get(key).and_then(Item::as_value).zip(new.as_value_mut()) {
            *new.decor_mut() = old.decor().clone();
        }
        table[key] = new;
    }
}

/// On one line, so that the file's line endings cannot change it. JSON's escapes are TOML's too.
fn string(text: &str) -> Item {
    let quoted = serde_json::Value::from(text).to_string();
    quoted.parse().map_or_else(|_| value(text), Item::Value)
}
