//! The retries that a user's nextest settings give by hand, for `pin --import`.

use std::collections::BTreeMap;

use camino::Utf8Path;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::config::Config;
use super::profile::File;
use crate::model::Problem;
use crate::workspace::QUARANTINE_PROFILE;

/// The keys of an override that only say which tests it is for.
const SELECTING: [&str; 2] = ["filter", "platform"];

/// One `retries` setting above zero.
#[derive(Debug)]
pub struct Retries {
    pub profile: String,
    pub line: usize,
    /// `None` for those of a whole profile or platform.
    pub filter: Option<String>,
    pub is_for_a_platform: bool,
    /// Its override sets nothing else.
    pub stands_alone: bool,
    /// `flaky-result` makes a pass on retry fail all the same.
    pub denies: bool,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    profile: BTreeMap<String, Profile>,
}

#[derive(Deserialize)]
struct Profile {
    retries: Option<Spanned<Value>>,
    #[serde(default)]
    overrides: Vec<BTreeMap<String, Spanned<Value>>>,
}

/// In the order of the file. Those of the profile that we generate are left out.
pub fn in_settings(path: &Utf8Path, text: &str) -> Result<Vec<Retries>, Problem> {
    File::split(path, text)?;
    let settings: Settings = toml::from_str(text).map_err(|error| {
        Problem::usage(format!("cannot read {path}\n{}", error.to_string().trim_end()))
    })?;
    let mut found = Vec::new();
    for (name, profile) in settings.profile.iter().filter(|(name, _)| *name != QUARANTINE_PROFILE) {
        let config = Config::parse(path, text, name)?;
        let whole = profile.retries.iter().map(|retries| (retries, None));
        let own = profile.overrides.iter().filter_map(|it| Some((it.get("retries")?, Some(it))));
        for (retries, entry) in whole.chain(own).filter(|(it, _)| count(it.get_ref()) > 0) {
            let get = |key: &str| Some(entry?.get(key)?.get_ref());
            let result = get("flaky-result").or(config.value(&["flaky-result"]));
            found.push(Retries {
                profile: name.clone(),
                line: text[..retries.span().start].matches('\n').count() + 1,
                filter: get("filter").and_then(Value::as_str).map(str::to_owned),
                is_for_a_platform: get("platform").is_some(),
                stands_alone: entry.is_some_and(|it| {
                    it.keys().all(|key| key == "retries" || SELECTING.contains(&&**key))
                }),
                denies: result.and_then(Value::as_str) == Some("fail"),
            });
        }
    }
    found.sort_by_key(|retries| retries.line);
    Ok(found)
}

fn count(retries: &Value) -> i64 {
    retries.get("count").unwrap_or(retries).as_integer().unwrap_or(0)
}
