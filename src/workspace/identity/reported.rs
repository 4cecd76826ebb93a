//! A suite that is a file, as a runner spells it, and the arithmetic of such paths.

use std::sync::Arc;

use crate::model::TestId;

/// The extensions that make a relative path a test file. A class or a Go package has dots too.
const EXTENSIONS: [&str; 24] = [
    "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte", "py", "ipynb", "rst",
    "txt", "md", "yaml", "yml", "t", "rb", "php", "feature", "bats", "dart", "exs",
];

/// The tests that a runner gave one file, and for pytest the same classes.
pub struct Reported {
    /// The project that Jest and Vitest put before the path, with its space.
    pub before: String,
    /// With `/` between its parts.
    pub path: String,
    /// The project that Playwright puts after it.
    pub after: String,
    /// What the names of pytest's tests start with, such as `TestCart::`.
    pub classes: String,
    /// The places of the tests among those given.
    pub tests: Vec<usize>,
}

impl Reported {
    pub fn is_file(suite: &str) -> bool {
        let (path, _) = split_project(suite);
        is_absolute(path) || path.rsplit_once('.').is_some_and(|(_, it)| EXTENSIONS.contains(&it))
    }

    /// `exists` tells a path with a space in it from a project and a path.
    pub fn new(
        suite: &str,
        classes: &str,
        tests: Vec<usize>,
        exists: impl Fn(&str) -> bool,
    ) -> Self {
        let (path, after) = split_project(suite);
        let mut path = path.strip_prefix("file://").unwrap_or(path).replace('\\', "/");
        let project = path.find(' ').filter(|at| !path[..*at].contains('/') && !exists(&path));
        let before = path.drain(..project.map_or(0, |space| space + 1)).collect();
        let path = path.trim_start_matches("./").to_owned();
        Self { before, path, after: after.to_owned(), classes: classes.to_owned(), tests }
    }

    /// Gives one of its tests the id that it has in `file`, where its name starts with `classes`.
    pub fn renamer<'a>(&'a self, file: &str, classes: &'a str) -> impl Fn(&mut TestId) + use<'a> {
        let suite: Arc<str> = format!("{}{}{}", self.before, file, self.after).into();
        move |test| {
            test.suite = Arc::clone(&suite);
            if classes != self.classes {
                test.name = format!("{}{}", classes, &test.name[self.classes.len()..]).into();
            }
        }
    }
}

/// The classes at the start of a pytest test's name.
pub fn classes(test: &TestId) -> &str {
    if !test.suite.ends_with(".py") {
        return "";
    }
    let function =
        &test.name[..memchr::memchr(b'[', test.name.as_bytes()).unwrap_or(test.name.len())];
    let end = memchr::memrchr(b':', function.as_bytes()).map_or(0, |last| last + 1);
    Some(&function[..end]).filter(|classes| classes.ends_with("::")).unwrap_or_default()
}

/// Splits `cart.spec.js [firefox]` before the space.
fn split_project(suite: &str) -> (&str, &str) {
    let project = suite.ends_with(']').then(|| suite.rfind(" [")).flatten();
    suite.split_at(project.unwrap_or(suite.len()))
}

/// On any system, since results travel.
pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/', ..] | [_, b':', b'/' | b'\\', ..])
        || path.starts_with("file://")
}

/// `path` within `folder`, without any `..`. `None` if it leads out of the root.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The way from `folder` to `file`, which both start at the root.
pub fn path_from(folder: &str, file: &str) -> String {
    let folders = folder.split('/').filter(|part| !part.is_empty());
    let shared = folders.clone().zip(file.split('/')).take_while(|(a, b)| a == b).count();
    let up = folders.skip(shared).map(|_| "..");
    up.chain(file.split('/').skip(shared)).collect::<Vec<_>>().join("/")
}

/// What is left of each path without the parts that both end with, and how many those are.
pub fn without_common_end<'a, 'b>(one: &'a str, other: &'b str) -> (&'a str, &'b str, usize) {
    let shared = one.rsplit('/').zip(other.rsplit('/')).take_while(|(a, b)| a == b);
    let (parts, bytes) =
        shared.fold((0, 0), |(parts, bytes), (it, _)| (parts + 1, bytes + it.len() + 1));
    (&one[..one.len().saturating_sub(bytes)], &other[..other.len().saturating_sub(bytes)], parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_and_packages_are_no_files() {
        for suite in ["src/a.test.ts", "a.spec.js [firefox]", "C:\\ci\\a.cs", "/ci/a"] {
            assert!(Reported::is_file(suite), "{suite}");
        }
        for suite in ["", "shop::cart", "com.example.CartTest", "gopkg.in/yaml.v3"] {
            assert!(!Reported::is_file(suite), "{suite}");
        }
    }

    #[test]
    fn paths_are_joined_and_compared_by_whole_parts() {
        assert_eq!(join("a/b", "../c.py").as_deref(), Some("a/c.py"));
        assert_eq!(join("", "../c.py"), None);
        assert_eq!(path_from("a/b", "a/bc/d.py"), "../bc/d.py");
        assert_eq!(path_from("", "a/d.py"), "a/d.py");
        assert_eq!(without_common_end("/ci/src/a.js", "src/a.js"), ("/ci", "", 2));
        assert_eq!(without_common_end("src/a.js", "websrc/a.js"), ("src", "websrc", 1));
    }
}
