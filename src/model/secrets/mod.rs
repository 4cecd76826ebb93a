//! Masking secrets: those that our environment holds, and whatever has the shape of one.

mod shapes;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use self::shapes::looks_random;
use self::values::Values;

const MASK: &str = "***";

static OF_PROCESS: OnceLock<Secrets> = OnceLock::new();

#[derive(Debug, Default)]
pub struct Secrets {
    variables: Vec<(String, String)>,
    /// Worked out when first needed, which in many commands is never.
    values: OnceLock<Values>,
}

impl Secrets {
    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: variables.into_iter().collect(), values: OnceLock::new() }
    }

    /// Makes these the secrets that every [`Failure`](super::Failure) is cleaned of. A front calls
    /// this once, at start; no reader or runner can then forget to mask.
    pub fn install(self) {
        OF_PROCESS.get_or_init(|| self);
    }

    pub fn of_process() -> &'static Self {
        static NONE: Secrets = Secrets { variables: Vec::new(), values: OnceLock::new() };
        OF_PROCESS.get().unwrap_or(&NONE)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, [self.values().find(text), shapes::find(text)].concat())
    }

    /// For text that other machines may have stored. That a password here is `postgres` is no reason
    /// to take the word out of their messages for good, so only values that look random count.
    pub fn mask_stored<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.values().find(text);
        found.retain(|at| looks_random(&text[at.clone()]));
        found.extend(shapes::find(text));
        replace(text, found)
    }

    /// For a test's name, which may hold its parameters. The name is its identity, so only what looks
    /// random is masked, and nothing in a name that is made of identifiers from the source.
    pub fn mask_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'_') | (byte == b':');
        // Without an early exit, the compiler checks many bytes at once.
        if name.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
            return name.into();
        }
        let mut found = [self.values().find(name), shapes::find(name)].concat();
        found.retain(|at| looks_random(&name[at.clone()]));
        replace(name, found)
    }

    fn values(&self) -> &Values {
        self.values.get_or_init(|| {
            let mut values = Values::default();
            self.variables.iter().for_each(|(name, value)| values.add_variable(name, value));
            values
        })
    }
}

/// Puts one mask over each stretch of `secrets` that overlap or touch.
fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        if secret.start > done || masked.is_empty() {
            masked.extend([&text[done..secret.start], MASK]);
        }
        done = done.max(secret.end);
    }
    (masked + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(variables: &[(&str, &str)]) -> Secrets {
        Secrets::from_variables(variables.iter().map(|&(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn secrets_are_masked_and_ordinary_values_stay() {
        let secrets = secrets(&[
            ("DEPLOY_TOKEN", "tok-123456"),
            ("DATABASE_URL", "postgres://app:hunter22@db/shop"),
            ("SQL", "Server=db;Password=opensesame"),
            ("MYSQL_PWD", "letmein"),
            ("SSH_KEY", "first-line\nsecond-line"),
            ("KEYBOARD", "dvorak-left"),
            ("USE_AUTH", "true"),
            ("PWD", "/home/me/shop"),
            ("TOKEN_FILE", "/home/me/shop/t0ken"),
        ]);
        let plain = "dvorak-left true /home/me/shop/t0ken";
        assert_eq!(
            secrets.mask(&format!("tok-123456 hunter22 opensesame letmein second-line {plain}")),
            format!("*** *** *** *** *** {plain}")
        );
    }

    #[test]
    fn a_part_of_a_secret_is_masked_unless_it_could_be_a_word() {
        let secrets = secrets(&[
            ("A_TOKEN", "q7-0123456789abcdefghijABCDEFGHIJ"),
            ("A_PASSPHRASE", "connection-horse-battery-größe"),
            ("A_WEBHOOK", "https://chat.example.com/services/T01AB23CD45EF"),
        ]);
        assert_eq!(secrets.mask("'q7-01234...hijABCDEFGHIJ'"), "'***...***'");
        assert_eq!(secrets.mask("'connection-h...se-battery-grä'"), "'***...***'");
        let plain = "no connection to https://chat.example.com/services";
        assert_eq!(secrets.mask(plain), plain);
    }

    /// `«»` marks what is to be masked. A `·` is left out, and keeps scanners from raising alarms.
    #[test]
    fn what_has_the_shape_of_a_secret_is_masked() {
        for marked in [
            "cannot reach postgres://app:«p@ss»@db/shop or redis://:«a/b»@cache",
            "assert 'amqp://app:«hunt»...b/shop' == 'x'",
            "clone https://«a1b2c3d4e5»@git.example.com/a.git",
            "dial app:«hunter»@tcp(db:3306)/shop",
            "Server=db;User Id=sa;Password=«hunter»;Timeout=3",
            "GET /a?user=app&access_token=«abc»&sig=«x9%2Fk2mQ7»",
            r#"Config { api_key: Some("«two words»"), port: 1 }"#,
            r#""{\"client_secret\":\"«abc»\"}" {'password': '«abc»'}"#,
            "password: «hunter2» token: «9f8e7d6c5b4a»",
            "deploy --db-password «hunter2» && curl -s -u app:«hunter» x",
            "Authorization: Basic «YWJj» and Bearer «a1b2c3d4e5»",
            "Cookie: sid=«abcdefgh; theme=dark»",
            "bad «gh·p_16C7e42F292c...E5a9» «AK·IAIOSFODNN7EXAMPLE» «ey·JhbGciOiJ9.eyJzdWIiOiIx.c2ln»",
            "-----BEGIN RSA PRI·VATE KEY-----\n«MIIE\nabcd»\n-----END RSA PRIVATE KEY-----",
        ] {
            let marked = marked.replace('·', "");
            let parts = marked.split(['«', '»']).zip([false, true].into_iter().cycle());
            let expected: String =
                parts.map(|(it, secret)| if secret { MASK } else { it }).collect();
            assert_eq!(secrets(&[]).mask(&marked.replace(['«', '»'], "")), expected);
            assert_eq!(secrets(&[]).mask(&expected), expected);
        }
    }

    #[test]
    fn ordinary_messages_stay_as_they_are() {
        for message in [
            "invalid password: too short",
            "assert password == 'x', password=None, secret: ''",
            "Unexpected token: '}', token=Identifier, expected token: LeftParenthesis",
            "reset_password: src/auth2.rs:12",
            "Basic authentication failed, no bearer certificate",
            "ssh://git@example.com:22/a http://localhost:80/@me http://[::1]:80/a@b",
            "key=user_12345 is missing in task-1234567890 at 3f2a9c1e0b7d4e558a106c2d9e7f1a44",
        ] {
            assert_eq!(secrets(&[]).mask(message), message);
        }
    }

    #[test]
    fn a_word_that_is_a_password_here_stays_in_names_and_stored_text() {
        let secrets = secrets(&[("DB_PASSWORD", "postgres"), ("A_TOKEN", "tok_123456")]);
        assert_eq!(secrets.mask_stored("postgres tok_123456"), "postgres ***");
        for name in ["postgres::tok_123456", "parses[postgres://user:pass@host]"] {
            assert_eq!(secrets.mask_name(name), name);
        }
        assert_eq!(secrets.mask_name("logs_in[tok_123456]"), "logs_in[***]");
    }
}
