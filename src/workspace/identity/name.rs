//! What varies in a test's name between processes and checkouts.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Narrow on purpose: `0xdeadbeef` and `left-pad@1234567` are a data row's own values.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        # The JVM's `GzipCodec@1c4af82c`, `[B@5e91993f`, and a lambda's class.
        \$\$Lambda[$0-9]*/(?:0x)?[0-9a-f]+@[0-9a-f]+\b
        | (?<class>\b[A-Z][\w$]*;?)@[0-9a-f]{5,8}\b
        # Python's `<Cart object at 0x7f3a2c1b9d50>`, and the heaps of Go, Linux and macOS.
        | (?<at>[\x20_]at[\x20_])0x[0-9a-fA-F]{8,16}\b
        | 0x(?:c0[0-9a-f]{8}|1?40[0-9a-f]{8}|(?:7f|5[56]|60)[0-9a-f]{9}[08])\b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `name` without objects' addresses and the paths of `checkouts`, if it has any. `exists` says
/// whether the repository has a path, which tells a checkout in `/app` from the route `/app/users`.
pub fn stable(name: &str, checkouts: &[String], exists: impl Fn(&str) -> bool) -> Option<String> {
    memchr::memchr3(b'@', b'x', b'/', name.as_bytes())?;
    let mut stable = Cow::Borrowed(name);
    if name.contains('@') || name.contains("0x") {
        stable = ADDRESS.replace_all(name, |found: &regex::Captures| match found.name("class") {
            Some(class) => format!("{}@…", class.as_str()),
            None if found[0].starts_with('$') => "$$Lambda@…".to_owned(),
            None => format!("{}0x…", found.name("at").map_or("", |at| at.as_str())),
        });
    }
    for checkout in checkouts.iter().filter(|checkout| name.contains(*checkout)) {
        stable = without_checkout(&stable, &format!("{checkout}/"), &exists).into();
    }
    (stable != name).then(|| stable.into_owned())
}

fn without_checkout(name: &str, checkout: &str, exists: impl Fn(&str) -> bool) -> String {
    let in_path = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mut pieces = name.split(checkout);
    let mut rest = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let first = piece.split(|c| !in_path(c)).next().unwrap_or_default();
        if rest.ends_with(char::is_alphanumeric) || first.is_empty() || !exists(first) {
            rest.push_str(checkout);
        }
        rest.push_str(piece);
    }
    rest
}

#[cfg(test)]
mod tests {
    fn stable(name: &str) -> Option<String> {
        super::stable(name, &["/app".into()], |path| path == "data")
    }

    #[test]
    fn addresses_and_checkouts_are_taken_out() {
        for (name, wanted) in [
            ("trips[1] codec=com.example.Gzip@1c4af82c", "trips[1] codec=com.example.Gzip@…"),
            ("[2] [B@5e91993, [Ljava.lang.String;@2f0e140b", "[2] [B@…, [Ljava.lang.String;@…"),
            ("[1] a.T$$Lambda$41/0x0000000800c0b000@6d06d69c", "[1] a.T$$Lambda@…"),
            ("test_a[<Cart object at 0x000001F3A2C1B9D0>]", "test_a[<Cart object at 0x…>]"),
            ("TestA/&{0xc000012345}", "TestA/&{0x…}"),
            ("test_reads[/app/data/a.json]", "test_reads[data/a.json]"),
        ] {
            assert_eq!(stable(name).as_deref(), Some(wanted));
            assert_eq!(stable(wanted), None);
        }
    }

    #[test]
    fn a_row_s_own_values_stay() {
        for name in [
            "parses 0xdeadbeef and 0x7fffffffffff",
            "installs left-pad@1234567",
            "mails Ann@example.com",
            "GET /app/users",
            "reads /web/app/data",
        ] {
            assert_eq!(stable(name), None);
        }
    }
}
