//! The variables of a build, and the few ways in which we ask about them.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Variables(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Variables {
    /// Services set the variables that do not apply to the empty string.
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Variables {
    /// With TeamCity's parameters, which it keeps in a file that another file names.
    pub fn of_process() -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let mut all: Self =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        for name in ["TEAMCITY_BUILD_PROPERTIES_FILE", "teamcity.configuration.properties.file"] {
            if let Some(Ok(bytes)) = all.get(name).map(std::fs::read) {
                all.0.extend(Self::from_properties(&String::from_utf8_lossy(&bytes)).0);
            }
        }
        all
    }

    /// Reads Java properties as TeamCity writes them: `name=value`, with `\` before `:`, `=` and `\`.
    fn from_properties(text: &str) -> Self {
        let unescape = |value: &str| {
            Vec::from_iter(value.split(r"\\").map(|part| part.replace('\\', ""))).join("\\")
        };
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), unescape(value))).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value of the first that is set.
    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Whether any condition holds. `NAME` holds if that is set to anything but `false`, and
    /// `NAME=start` if its value starts so.
    pub fn any(&self, conditions: &[&str]) -> bool {
        conditions.iter().any(|condition| match condition.split_once('=') {
            Some((name, start)) => self.get(name).is_some_and(|value| value.starts_with(start)),
            None => self.get(condition).is_some_and(|value| !value.eq_ignore_ascii_case("false")),
        })
    }

    /// The first template whose every `{NAME}` is set, filled in.
    pub fn fill(&self, templates: &[&str]) -> Option<String> {
        templates.iter().find_map(|template| {
            let parts = template.split(['{', '}']).zip([false, true].into_iter().cycle());
            parts.map(|(part, is_name)| if is_name { self.get(part) } else { Some(part) }).collect()
        })
    }
}
