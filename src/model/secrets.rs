//! Masking the values of secret-looking environment variables.

use std::borrow::Cow;
use std::sync::OnceLock;

/// Shorter values ("1", "true") are switches, and masking them would shred every message.
const SHORTEST_SECRET: usize = 6;
const MARKS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "PRIVATE",
    "WEBHOOK",
];
/// These count only as a whole word of the name: `SSH_KEY`, but not `KEYBOARD`.
const WORDS: [&str; 9] = ["KEY", "KEYS", "PASS", "PAT", "AUTH", "DSN", "COOKIE", "JWT", "BEARER"];

static OF_PROCESS: OnceLock<Secrets> = OnceLock::new();

#[derive(Debug, Default)]
pub struct Secrets {
    /// Longest first, so that a secret which contains another is masked whole.
    values: Vec<String>,
}

impl Secrets {
    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in variables {
            values.extend(url_password(&value).map(str::to_owned));
            if looks_secret(&name) {
                // A test may print a multi-line key line by line, or escaped by `{:?}`.
                values.extend(value.lines().map(|line| line.trim().to_owned()));
                values.push(value.escape_debug().to_string());
            }
        }
        values.retain(|value| value.len() >= SHORTEST_SECRET);
        values.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        values.dedup();
        Self { values }
    }

    /// Makes these the secrets that every [`Failure`](super::Failure) is cleaned of. A front calls
    /// this once, at start; no reader or runner can then forget to mask.
    pub fn install(self) {
        OF_PROCESS.get_or_init(|| self);
    }

    pub fn of_process() -> &'static Self {
        static NONE: Secrets = Secrets { values: Vec::new() };
        OF_PROCESS.get().unwrap_or(&NONE)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.values.iter().fold(text.into(), |text, value| {
            if text.contains(value) { text.replace(value, "***").into() } else { text }
        })
    }
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    MARKS.iter().any(|mark| name.contains(mark)) || name.split('_').any(|w| WORDS.contains(&w))
}

/// The password in `scheme://user:password@host`.
fn url_password(value: &str) -> Option<&str> {
    let (user, _host) = value.split_once("://")?.1.rsplit_once('@')?;
    Some(user.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_and_ordinary_values_stay() {
        let secrets = Secrets::from_variables(
            [
                ("DEPLOY_TOKEN", "tok-123456"),
                ("DATABASE_URL", "postgres://app:hunter22@db/shop"),
                ("SSH_KEY", "first-line\nsecond-line"),
                ("KEYBOARD", "dvorak-left"),
                ("USE_AUTH", "true"),
            ]
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        assert_eq!(
            secrets.mask("tok-123456 app:hunter22@db second-line dvorak-left true"),
            "*** app:***@db *** dvorak-left true"
        );
    }
}
