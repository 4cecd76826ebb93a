//! Secrets that are known by their shape, whoever holds them.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

struct Shape {
    /// The text holds one of these, in any case, wherever the pattern matches. Most texts hold none,
    /// and then no pattern is even compiled.
    hints: &'static [&'static str],
    /// Its groups are the candidates. `{=}` stands for what lies between a name and its value.
    pattern: &'static str,
    is_secret: fn(&str) -> bool,
}

/// Such as `=`, `": "`, ` => ` or `: Some(\"`.
const ASSIGNS: &str = r#"\\?["'`]?\]? ?(?:=>|[=:]) ?(?:Some\(|String\(|\[|b)?"#;
/// Words that name a secret and little else.
const PASSWORD: &str = r"(?i:pass(?:word|wd|phrase)|pwd|secret|(?:api|access|secret|private|account|auth|signing)[_-]?key|(?:access|refresh|auth|api|session|security|private)[_-]?token)";
const PASSWORD_HINTS: &[&str] = &["passw", "passphrase", "pwd", "secret", "key", "token"];

const SHAPES: [Shape; 11] = [
    // The password in a URL, also where a runner has cut the rest off, and in Go's MySQL addresses.
    Shape {
        hints: &["://", "@tcp("],
        pattern: r#"://[^\s/:@"'<>\[]*:(?:([^\s/"'<>]+|[^\s/"'<>0-9][^\s"'<>@,]*)@|([^\s/"'<>@]+?)\.\.\.)|\w:([^\s:"']+)@tcp\("#,
        is_secret: |value| !is_placeholder(value),
    },
    // A token in place of a URL's user.
    Shape {
        hints: &["://"],
        pattern: r#"://(?:([\w.~%+=-]+)|([\w.~%+=-]{20,}):[^\s/"'<>@]*)@"#,
        is_secret: looks_random,
    },
    // `"password": "…"` and `password=…`
    Shape {
        hints: PASSWORD_HINTS,
        pattern: r#"{password}(?:{=}(?:\\"([^\n]*?)\\"|"((?:[^"\\\n]|\\.)*)|'([^'\n]*))|=([^\s"'`&;,=<>(){}\[\]\\][^\s"'`&;,)}\]\\]*))"#,
        is_secret: |value| !is_placeholder(value),
    },
    // `password: …` and `--password …`, after which plain words follow more often than secrets do.
    Shape {
        hints: PASSWORD_HINTS,
        pattern: r#"(?:{password}(?:: | = )|--[a-z-]*{password} )([^\s"'`,;=<(\[{-][^\s"'`,;()\[\]{}]{5,})"#,
        is_secret: |value| is_no_word(value) && !is_path(value) && !is_placeholder(value),
    },
    // Names that parsers, maps and type checkers use too.
    Shape {
        hints: &["token", "key=", "sig=", "signature=", "credential", "auth", "session", "pass"],
        pattern: r#"(?i:(?:token|credentials?|auth|authorization|session[_-]?id|(?:\b|_)pass){=}\\?["']?|[?&;](?:key|sig|x-[a-z-]+-signature|signature)=|--token )([\w+/%~-][\w+/%~.=-]{7,})"#,
        is_secret: |value| looks_random(value) && !is_path(value),
    },
    Shape {
        hints: &["bearer ", "basic "],
        pattern: r"\b(?:[Bb]earer|Basic) ([\w+/~-][\w+/~.=-]{7,})",
        is_secret: |value| looks_random(value) || value.ends_with('='),
    },
    Shape {
        hints: &["authorization", "cookie"],
        pattern: r#"(?i)authorization{=}\\?["']?(?:bearer|basic|token|apikey) ([^\s"'\\,]+)|\bcookie{=}\\?["']?[\w.-]+=([^\n"'\\]{8,})"#,
        is_secret: |value| !is_placeholder(value) && !matches!(value, "token" | "scheme"),
    },
    Shape {
        hints: &["curl "],
        pattern: r#"curl [^\n]*?(?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)"#,
        is_secret: |value| !is_placeholder(value),
    },
    // The tokens that services mark as theirs, also with their middle left out.
    Shape {
        hints: &[
            "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "glcbt-", "glrt-", "xox",
            "k_live_", "k_test_", "whsec_", "sk-", "akia", "asia", "aiza", "ya29.", "npm_",
            "pypi-", "hf_", "hvs.", "sg.", "eyj",
        ],
        pattern: r"(?:\b|_|\\n)((?:(?:gh[pousr]_|(?:github|dckr)_pat_|gl(?:pat|cbt|rt)-|xox[a-z]-|[sr]k_(?:live|test)_|whsec_|sk-(?:ant|proj)-|AIza|ya29\.|pypi-Ag|hvs\.)[\w-]{8,}|(?:sk-|npm_|hf_)[A-Za-z0-9]{24,}|A[KS]IA[0-9A-Z]{16}\b|SG\.[\w-]{20,}\.[\w-]{20,}|eyJ[\w-]{8,}\.[\w.-]{8,})(?:\.\.\.[\w-]+)?)",
        is_secret: looks_random,
    },
    Shape {
        hints: &["hooks.slack.com/", "/api/webhooks/"],
        pattern: r"(?:hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})",
        is_secret: |_| true,
    },
    Shape {
        hints: &["private key"],
        pattern: r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])*((?s:[^*\s\\].*?))(?:(?:\s|\\[nr])*-----END|\z)",
        is_secret: |_| true,
    },
];

/// Where `text` has the shape of a secret, in no order.
pub fn find(text: &str) -> Vec<Range<usize>> {
    static PATTERNS: [OnceLock<Regex>; SHAPES.len()] = [const { OnceLock::new() }; SHAPES.len()];
    let mut found = Vec::new();
    for ((shape, pattern), hinted) in SHAPES.iter().zip(&PATTERNS).zip(hinted_shapes(text)) {
        if !hinted {
            continue;
        }
        for groups in pattern.get_or_init(|| compile(shape)).captures_iter(text.as_bytes()) {
            let candidates = groups.iter().skip(1).flatten().map(|group| group.range());
            found.extend(candidates.filter(|at| text.get(at.clone()).is_some_and(shape.is_secret)));
        }
    }
    found
}

/// For each shape, whether `text` holds one of its hints.
fn hinted_shapes(text: &str) -> [bool; SHAPES.len()] {
    static HINTS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
        let numbered = SHAPES.iter().zip(0..);
        let (hints, shapes): (Vec<&str>, _) =
            numbered.flat_map(|(shape, at)| shape.hints.iter().map(move |it| (*it, at))).unzip();
        let search = AhoCorasick::builder().ascii_case_insensitive(true).build(hints);
        (search.expect("the hints are few"), shapes)
    });
    let (search, shapes) = &*HINTS;
    let mut hinted = [false; SHAPES.len()];
    search.find_overlapping_iter(text).for_each(|hit| hinted[shapes[hit.pattern()]] = true);
    hinted
}

fn compile(shape: &Shape) -> Regex {
    let pattern = shape.pattern.replace("{=}", ASSIGNS).replace("{password}", PASSWORD);
    RegexBuilder::new(&pattern).unicode(false).build().expect("the pattern is valid")
}

/// Whether a machine, or a person with a password rule to meet, is likelier than a writer of
/// messages to have made `value`: it mixes letters with digits, or changes case all the time.
pub fn looks_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    let has = |kind: fn(&u8) -> bool| bytes.iter().any(kind);
    let humps =
        bytes.array_windows().filter(|[a, b]| a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let capitals = bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    bytes.len() >= 8
        && ((has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
            || (humps.count() > 0 && capitals * 10 >= bytes.len() * 3))
}

fn is_no_word(value: &str) -> bool {
    let word = value.trim_end_matches(['.', ':', '!', '?']);
    looks_random(word) || word.contains(|c: char| c.is_ascii_digit() || "!#$%^&@+".contains(c))
}

/// Such as `/run/token` or `src/auth.rs:12`. Base64 has slashes too, but no dots.
fn is_path(value: &str) -> bool {
    let lower_case = !value.contains(|c: char| c.is_ascii_uppercase());
    value.contains('/') && (value.contains('.') || (value.starts_with('/') && lower_case))
}

/// What stands where a secret would, and tells the reader that there is none.
fn is_placeholder(value: &str) -> bool {
    let words = ["none", "null", "nil", "undefined", "true", "false", "[redacted]", "<redacted>"];
    value.bytes().all(|byte| b"*. ".contains(&byte))
        || value.starts_with("${")
        || words.iter().any(|word| value.eq_ignore_ascii_case(word))
}
