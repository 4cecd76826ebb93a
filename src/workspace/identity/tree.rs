//! Which of the repository's files a runner's paths mean.
//!
//! Usually all of them are in one of a few likely folders, and a look at each file settles it. Only
//! otherwise is the repository searched.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::LazyLock;

use camino::Utf8Path;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use regex::Regex;

use super::reported::{self, Reported, is_absolute, join, without_common_end};
use crate::model::TestId;
use crate::workspace::{Locator, Workspace, files};

/// A file that a reported path may mean. All paths but `checkout` start at the root.
#[derive(Clone)]
pub struct Fit {
    /// The start of an absolute path, which stands for `folder`. Empty for a relative one.
    checkout: String,
    /// Where the rest of the path starts.
    pub folder: String,
    pub file: String,
    /// See [`Reported::classes`].
    pub classes: String,
}

impl Fit {
    /// Adds to `checkouts` the one that the path was in, if that stands for the root.
    pub fn note_checkout(&self, checkouts: &mut Vec<String>) {
        if self.folder.is_empty()
            && !self.checkout.is_empty()
            && !checkouts.contains(&self.checkout)
        {
            checkouts.push(self.checkout.clone());
        }
    }

    /// `suite` with `folder` in place of `checkout`, whether or not there is such a file.
    fn moved(suite: &Reported, checkout: &str, folder: &str) -> Option<Self> {
        let rest = suite.path.strip_prefix(checkout)?;
        let lines_up = if checkout.is_empty() { !is_absolute(rest) } else { rest.starts_with('/') };
        let file = join(folder, rest).filter(|_| lines_up)?;
        let classes = suite.classes.clone();
        Some(Self { checkout: checkout.to_owned(), folder: folder.to_owned(), file, classes })
    }
}

pub struct Tree<'a> {
    locator: Locator<'a>,
    /// With `/` between its parts.
    root: String,
    /// Whether each path that was asked for exists.
    known: RefCell<HashMap<String, bool>>,
    /// Those that do, by their name before the extension. git may ignore them.
    found: RefCell<HashMap<String, Vec<String>>>,
    /// By file: its strings, and the names of its Python functions and classes.
    titles: RefCell<HashMap<String, HashSet<String>>>,
}

impl<'a> Tree<'a> {
    pub fn of(workspace: &'a Workspace) -> Self {
        let locator = Locator::of(workspace);
        let root = locator.root.as_str().replace('\\', "/");
        let (known, found, titles) = Default::default();
        Self { locator, root, known, found, titles }
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    /// An absolute path from the root on, if it is in this checkout.
    pub fn inside(&self, path: &str) -> Option<String> {
        let path = path.replace('\\', "/");
        Some(Utf8Path::new(&path).strip_prefix(&self.root).ok()?.to_string())
    }

    /// The folder that an absolute path in this or another checkout stands for.
    pub fn folder_like(&self, path: &str) -> Option<String> {
        let path = path.replace('\\', "/");
        let mut ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        self.inside(&path).or_else(|| ends.find(|end| self.has(end)).map(str::to_owned))
    }

    pub fn has(&self, path: &str) -> bool {
        if let Some(exists) = self.known.borrow().get(path) {
            return *exists;
        }
        let exists = !is_absolute(path) && self.locator.root.join(path).exists();
        self.known.borrow_mut().insert(path.to_owned(), exists);
        if let Some(stem) = Utf8Path::new(path).file_stem().filter(|_| exists) {
            self.found.borrow_mut().entry(stem.to_owned()).or_default().push(path.to_owned());
        }
        exists
    }

    fn has_in(&self, folder: &str, path: &str) -> bool {
        !is_absolute(path) && join(folder, path).is_some_and(|file| self.has(&file))
    }

    /// Whether the text of `file` shows a test or a class with this name.
    pub fn defines(&self, file: &str, name: &str) -> bool {
        let mut titles = self.titles.borrow_mut();
        let titles = titles.entry(file.to_owned()).or_insert_with(|| {
            let text = files::read_text(&self.locator.root.join(file)).ok().flatten();
            titles_in(&text.unwrap_or_default())
        });
        if file.ends_with(".py") {
            let function = name.split('[').next().and_then(|it| it.rsplit("::").next());
            return titles.contains(function.unwrap_or(name));
        }
        // The titles of its groups come first.
        let mut ends = name.match_indices(' ').map(|(at, _)| &name[at + 1..]);
        titles.contains(name) || ends.any(|title| titles.contains(title))
    }

    /// Those of `tests` whose suite is a file, by file.
    pub fn suites<'t>(
        &self,
        tests: impl Iterator<Item = &'t TestId>,
        near: &[String],
    ) -> Vec<Reported> {
        let mut groups = IndexMap::<_, Vec<usize>, foldhash::fast::RandomState>::default();
        // Tests come suite by suite, which spares a look-up for most.
        let (mut last, mut group) = (("", ""), None);
        for (at, test) in tests.enumerate() {
            let key = (&*test.suite, reported::classes(test));
            if key != last {
                last = key;
                group = Reported::is_file(key.0).then(|| {
                    let entry = groups.entry(key);
                    let index = entry.index();
                    entry.or_default();
                    index
                });
            }
            group.into_iter().for_each(|index| groups[index].push(at));
        }
        let exists = |path: &str| near.iter().any(|folder| self.has_in(folder, path));
        let suite = |((suite, classes), tests)| Reported::new(suite, classes, tests, exists);
        groups.into_iter().map(suite).collect()
    }

    /// For each of the `suites` of one run, the files that fit it best. A folder is the likelier
    /// the more of the suites it holds, the earlier it is in `near`, and if `origin` has its name.
    pub fn place(
        &self,
        suites: &[Reported],
        near: &[String],
        origin: Option<&Utf8Path>,
    ) -> Vec<Vec<Fit>> {
        let relative = || suites.iter().filter(|suite| !is_absolute(&suite.path));
        let home = near.iter().find(|folder| relative().all(|it| self.has_in(folder, &it.path)));
        let fits_of = |suite| {
            let plain = Fit::moved(suite, &self.root, "").or_else(|| Fit::moved(suite, "", home?));
            plain.map_or_else(|| self.search(suite, near), |fit| vec![fit])
        };
        let fits: Vec<_> = suites.iter().map(fits_of).collect();

        let mut votes = HashMap::<(&str, &str), usize>::default();
        for fit in fits.iter().flatten() {
            *votes.entry((&fit.checkout, &fit.folder)).or_default() += 1;
        }
        let origin = origin.map_or("", Utf8Path::as_str);
        let rank = |(checkout, folder): (&str, &str)| {
            let place = near.iter().position(|it| it == folder).unwrap_or(near.len());
            let is_named = Utf8Path::new(folder).file_name().is_some_and(|it| has_word(origin, it));
            (votes[&(checkout, folder)], Reverse(checkout.len()), Reverse(place), is_named)
        };
        let leader = match best(votes.keys().copied().collect(), |start| rank(*start))[..] {
            [only] => Some(only),
            _ => None,
        };
        let choose = |(suite, own): (&Reported, &Vec<Fit>)| {
            // A file that has been deleted since was where the others of its run are.
            let follows = own.is_empty() || is_absolute(&suite.path);
            let led = leader.filter(|_| follows).and_then(|(at, to)| Fit::moved(suite, at, to));
            let ranked = || best(own.clone(), |fit| rank((&fit.checkout, &fit.folder)));
            led.map_or_else(ranked, |fit| vec![fit])
        };
        suites.iter().zip(&fits).map(choose).collect()
    }

    /// Every file that `suite` may mean.
    fn search(&self, suite: &Reported, near: &[String]) -> Vec<Fit> {
        let files = self.files_called(Utf8Path::new(&suite.path).file_stem());
        let ends = files.iter().map(|file| without_common_end(&suite.path, file));
        let mut fits = Vec::new();
        if is_absolute(&suite.path) {
            // A file's name alone is too little, unless it is in a likely folder.
            let longest = ends.clone().map(|(.., parts)| parts).max().unwrap_or(0).max(2);
            let likely = ends.filter(|(_, folder, parts)| {
                *parts == longest || *parts > 0 && near.iter().any(|it| it == folder)
            });
            fits.extend(
                likely.filter_map(|(checkout, folder, _)| Fit::moved(suite, checkout, folder)),
            );
            return fits;
        }
        let found = ends.filter(|(rest, ..)| rest.is_empty()).map(|(_, folder, _)| folder);
        // The search passes over the files that git ignores, such as compiled tests.
        let beside = near.iter().map(String::as_str).filter(|it| self.has_in(it, &suite.path));
        fits.extend(found.chain(beside).filter_map(|folder| Fit::moved(suite, "", folder)));
        fits.extend(self.modules(suite));
        fits.sort_by(|one, other| one.file.cmp(&other.file));
        fits.dedup_by(|one, other| one.file == other.file);
        fits
    }

    /// pytest's JUnit report joins folders, module and classes with dots, and its reader can only
    /// guess which are which. These are the files that the other ways to split them lead to.
    fn modules(&self, suite: &Reported) -> Vec<Fit> {
        let Some(module) = suite.path.strip_suffix(".py") else { return Vec::new() };
        let words: Vec<_> = module.split('/').chain(suite.classes.split_terminator("::")).collect();
        let mut fits = Vec::new();
        for (dotted, classes) in (1..=words.len()).map(|end| words.split_at(end)) {
            let wanted = dotted.join(".") + ".py";
            for file in self.files_called(dotted.last().copied()) {
                let start = file.len().saturating_sub(wanted.len());
                if let Some((folder, path)) = file.split_at_checked(start)
                    && (folder.is_empty() || folder.ends_with('/'))
                    && path.replace('/', ".") == wanted
                    && classes.first().is_none_or(|class| self.defines(&file, class))
                {
                    fits.push(Fit {
                        checkout: String::new(),
                        folder: folder.trim_end_matches('/').to_owned(),
                        classes: classes.iter().flat_map(|class| [*class, "::"]).collect(),
                        file,
                    });
                }
            }
        }
        fits
    }

    fn files_called(&self, stem: Option<&str>) -> Vec<String> {
        let stem = stem.unwrap_or_default();
        match self.locator.files_called(stem) {
            [] => self.found.borrow().get(stem).cloned().unwrap_or_default(),
            files => files.to_vec(),
        }
    }
}

/// All of `items` that share the highest rank.
pub fn best<T, R: Ord>(items: Vec<T>, rank: impl Fn(&T) -> R) -> Vec<T> {
    let ranks: Vec<_> = items.iter().map(rank).collect();
    let highest = ranks.iter().max();
    items.into_iter().zip(&ranks).filter(|(_, it)| Some(*it) == highest).map(|(it, _)| it).collect()
}

/// Whether `word` stands in `text` with no letter or digit next to it.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

fn titles_in(source: &str) -> HashSet<String> {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:def|class) +(\w+)|"([^"\n]*)"|'([^'\n]*)'|`([^`\n]*)`"#)
            .expect("the pattern is valid")
    });
    TITLE.captures_iter(source).map(|found| found.extract::<1>().1[0].to_owned()).collect()
}
