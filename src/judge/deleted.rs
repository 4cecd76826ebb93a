//! Whether a suite is missing from a run because its file was deleted.

use std::cell::OnceCell;

use camino::Utf8Path;
use foldhash::HashMap;

use super::unrun::suite_or_title;
use crate::model::TestId;

/// How many of a run's suites are looked for, to learn whether such suites can be found at all.
const SAMPLES: usize = 20;
const BETWEEN_WORDS: [char; 7] = ['/', '\\', ' ', '.', ':', '$', '+'];

/// The sources of the code under test, by their paths from the root.
pub struct Sources<'a> {
    /// Sorted.
    pub paths: Vec<&'a str>,
    /// The files that are not as in the earlier run's commit, deleted ones too. `None` if that is unknown.
    pub changed: Option<Vec<String>>,
    /// That run may have had files that its commit lacks.
    pub was_dirty: bool,
    pub read: &'a dyn Fn(&str) -> String,
}

impl Sources<'_> {
    /// Tells of a missing test whether its file was deleted. `present` are the tests of the run.
    ///
    /// Not to find a file proves nothing by itself: the job may have no checkout, and a suite's name
    /// may not lead to its file. So the file must have been there, or those of other suites must be.
    pub fn deletions<'t>(
        &'t self,
        present: impl Iterator<Item = &'t TestId>,
    ) -> impl Fn(&TestId) -> bool {
        // The name of a suite's file, or of its Go package's folder, starts with one of its words.
        let mut by_word = HashMap::<&str, Vec<&str>>::default();
        for path in &self.paths {
            let name = path.rsplit('/').nth(usize::from(path.ends_with("_test.go")));
            let word = name.and_then(|name| name.split(BETWEEN_WORDS).next());
            by_word.entry(word.unwrap_or_default()).or_default().push(path);
        }
        let texts = OnceCell::new();
        let is_found = move |suite: &str| {
            let read = || self.paths.iter().filter(|it| is_test_file(it)).map(|it| (self.read)(it));
            let texts = || texts.get_or_init(|| Vec::from_iter(read()));
            let mut paths =
                suite.split(BETWEEN_WORDS).filter_map(|word| by_word.get(word)).flatten();
            paths.any(|path| is_file_of(suite, path))
                || title(suite).is_some_and(|title| texts().iter().any(|it| it.contains(title)))
        };
        let mut samples: Vec<_> = present.map(suite_or_title).collect();
        samples.dedup();
        let changed = self.changed.as_deref().filter(|_| !self.was_dirty);
        let can_tell = changed.is_none_or(|changed| changed.iter().any(|it| is_test_file(it)))
            && samples.iter().take(SAMPLES).any(|suite| is_found(suite));
        let gone = self.changed.iter().flatten();
        let gone: Vec<_> =
            gone.filter(|it| self.paths.binary_search(&it.as_str()).is_err()).collect();
        move |test| {
            let suite = suite_or_title(test);
            // With the earlier files known, a path's deletion would be among them.
            let may_be_gone = can_tell && (changed.is_none() || title(suite).is_some());
            // The package at the root of a Go module need not be named for its folder.
            let is_above =
                |other: &&str| other.strip_prefix(suite).is_some_and(|it| it.starts_with('/'));
            let may_be_gone = may_be_gone && !samples.iter().any(is_above);
            gone.iter().any(|path| is_file_of(suite, path)) || (may_be_gone && !is_found(suite))
        }
    }
}

fn is_test_file(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    path.contains("test") || path.contains("spec")
}

/// Whether `suite` is the file at `path`, its Go package, or the class that it is named for.
fn is_file_of(suite: &str, path: &str) -> bool {
    let ends = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    };
    let file = Utf8Path::new(path);
    // A project's name may stand before or after the path.
    let is_path = |word: &str| ends(word, path) || ends(path, word);
    let folder = file.parent().and_then(Utf8Path::file_name);
    is_path(suite)
        || suite.split(' ').any(is_path)
        || (path.ends_with("_test.go") && folder.is_some_and(|folder| ends(suite, folder)))
        || (title(suite).is_some() && title(suite) == file.file_stem())
}

/// What the text of its file has, for a suite that is a class or the title of a group of tests.
fn title(suite: &str) -> Option<&str> {
    if suite.contains(' ') {
        return Some(suite).filter(|_| !suite.ends_with(']'));
    }
    let class = suite.split(['$', '+']).next()?.rsplit(['.', '\\', ':']).next()?;
    let is_extension = class.len() < suite.len() && !class.starts_with(char::is_uppercase);
    Some(class).filter(|_| !suite.contains('/') && !is_extension && !class.is_empty())
}

#[cfg(test)]
#[test]
fn a_file_counts_as_deleted_only_on_evidence() {
    let read = |path: &str| if path == "b.test.js" { "describe('the feed')" } else { "it('adds')" };
    // The missing suite, a present one, today's files, and those changed since.
    for (missing, present, paths, changed, wanted) in [
        ("t/b.py", "t/a.py", "t/a.py", None, true),
        ("t/b.py", "t/a.py", "t/a.py t/b.py", None, false),
        ("t/b.py", "t/a.py", "tool.tar.gz", None, false),
        ("b.spec.js [firefox]", "a.spec.js [firefox]", "a.spec.js b.spec.js", None, false),
        ("shop.BTest$Inner", "shop.ATest", "ATest.java", None, true),
        ("shop.BTest$Inner", "shop.ATest", "ATest.java BTest.java", None, false),
        ("shop.BTest", "other", "App.java", Some("BTest.java"), true),
        ("shop.BTest", "other", "App.java", Some("App.java"), false),
        ("shop.BTest", "shop.ATest", "ATest.java App.java", Some("App.java"), false),
        ("x.org/shop/b", "x.org/shop/a", "a/a_test.go b/b.go", None, true),
        ("x.org/shop/b", "x.org/shop/a", "a/a_test.go b/b_test.go", None, false),
        ("x.org/shop", "x.org/shop/a", "a/a_test.go b_test.go", None, false),
        ("the feed", "adds", "a.test.js", None, true),
        ("the feed", "adds", "a.test.js b.test.js", None, false),
    ] {
        let sources = Sources {
            paths: paths.split(' ').collect(),
            changed: changed.map(|path: &str| vec![path.to_owned()]),
            was_dirty: false,
            read: &|path| read(path).to_owned(),
        };
        let present = TestId::new(present, "t");
        let is_deleted = sources.deletions(std::iter::once(&present));
        assert_eq!(is_deleted(&TestId::new(missing, "t")), wanted, "{missing} among {paths}");
    }
}
