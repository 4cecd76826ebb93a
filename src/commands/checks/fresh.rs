//! Running a test without what this run has left behind: in the project, in its build folder, among
//! temporary files, and in the user's home.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::elsewhere::Elsewhere;
use super::{Checking, Origin, Recipe};
use crate::commands::checkout::{folder_in, within};
use crate::judge::checks::Fresh;
use crate::model::{Outcome, TestId, TestResult};
use crate::process::{console, interrupt, link, with_variables};
use crate::runner::Rerun;
use crate::runner::command::copy_variables;
use crate::workspace::leftovers::{Leftovers, Place, entries};
use crate::workspace::{dependencies, files};

/// Folders outside the project, by the variables through which a test finds each.
const OUTSIDE: [(&[&str], Place); 6] = [
    (&["TMPDIR", "TMP", "TEMP"], Place::Shared),
    (&["HOME"], Place::Home),
    (&["XDG_CACHE_HOME"], Place::Shared),
    (&["XDG_CONFIG_HOME"], Place::Shared),
    (&["XDG_DATA_HOME"], Place::Shared),
    (&["XDG_STATE_HOME"], Place::Shared),
];

pub struct FreshStart<'a> {
    checking: &'a Checking<'a>,
    /// One of the files that the main pass left in the project or its build folder.
    left_in_project: Option<String>,
    /// Where the stand-ins are. `None` until one is needed.
    scratch: Option<TempDir>,
    built: Option<Elsewhere>,
    building: Duration,
    has_failed: bool,
}

impl<'a> FreshStart<'a> {
    /// Looks at once, since what repeats leave is not worth a build.
    pub fn new(checking: &'a Checking<'a>) -> Self {
        let mut fresh = Self {
            checking,
            left_in_project: None,
            scratch: None,
            built: None,
            building: Duration::ZERO,
            has_failed: false,
        };
        let mut all = vec![fresh.in_project()];
        if let Origin::Built(recipe) = checking.origin {
            all.push(fresh.in_build_temp());
            all.extend(binary_folders(recipe.binary).map(|dir| fresh.find(dir, Place::Binaries)));
        }
        fresh.left_in_project = all.iter().find_map(Leftovers::example).map(ToString::to_string);
        fresh
    }

    /// The time spent on builds so far.
    pub fn building(&self) -> Duration {
        self.building
    }

    fn find(&self, root: &Utf8Path, place: Place) -> Leftovers {
        let Checking { context, before, started, outputs, .. } = self.checking;
        let written = context.written(outputs);
        Leftovers::find(root, place, *started, |path| {
            written.iter().any(|ours| ours.starts_with(path))
                || before.is_some_and(|it| it.tracks(path))
        })
    }

    fn in_project(&self) -> Leftovers {
        self.find(self.checking.context.workspace.top(), Place::Project)
    }

    /// In the folder that cargo gives tests for their files.
    fn in_build_temp(&self) -> Leftovers {
        self.find(&self.checking.context.workspace.build_dir().join("tmp"), Place::Project)
    }

    /// The folders outside the project in which something was left.
    fn outside(&self) -> Vec<(&'static [&'static str], Leftovers)> {
        let find = |(names, place): (&'static [&'static str], Place)| {
            let root = match names[0] {
                "TMPDIR" => Utf8PathBuf::try_from(std::env::temp_dir()).ok()?,
                name => std::env::var(name).ok()?.into(),
            };
            let left = self.find(&root, place);
            (root.is_absolute() && left.example().is_some()).then_some((names, left))
        };
        OUTSIDE.into_iter().filter_map(find).collect()
    }

    /// `None` if nothing was left behind that we can do without.
    pub fn run(
        &mut self,
        test: &TestId,
        company: &[TestId],
        may_move: bool,
    ) -> Result<Option<Fresh>> {
        let can_move = may_move && !matches!(self.checking.origin, Origin::Fixed);
        let in_project = self.left_in_project.clone().filter(|_| can_move);
        let moves = in_project.is_some();
        let left_behind = in_project.or_else(|| {
            let (names, left) = self.outside().into_iter().next()?;
            Some(format!("{} in ${}", left.example()?, names[0]))
        });
        let Some(left_behind) = left_behind.filter(|_| !self.has_failed) else { return Ok(None) };
        let made = self.run_in_stand_ins(company, moves, false).and_then(|first| {
            let second = match first.iter().any(|it| it.id == *test && it.has(Outcome::Fail)) {
                true => self.run_in_stand_ins(std::slice::from_ref(test), moves, true)?,
                false => Vec::new(),
            };
            Ok(Fresh { first, second, left_behind })
        });
        interrupt::check()?;
        self.has_failed = made.is_err();
        let warn = |error: &anyhow::Error| {
            console::warn(format_args!(
                "cannot try a fresh start, without what the run left behind: {error:#}"
            ));
        };
        Ok(made.inspect_err(warn).ok())
    }

    /// `moves`: the project has a stand-in too. `with_leftovers`: the stand-ins hold those as well.
    fn run_in_stand_ins(
        &mut self,
        tests: &[TestId],
        moves: bool,
        with_leftovers: bool,
    ) -> Result<Vec<TestResult>> {
        let checking @ Checking { context, runner, origin, .. } = self.checking;
        let scratch =
            self.scratch.take().map_or_else(|| TempDir::with_prefix("cargo-flaky-"), Ok)?;
        let dir = files::canonical(self.scratch.insert(scratch).path().try_into()?)?;
        let add = |left: &Leftovers, stand_in: &Utf8Path| match with_leftovers {
            true => left.add_to(stand_in),
            false => Ok(()),
        };
        let fill = |left: &Leftovers, stand_in: &Utf8Path| {
            left.fill(stand_in).and_then(|()| add(left, stand_in))
        };
        let (mut variables, mut originals) = (Vec::new(), Vec::new());
        for (at, (names, left)) in self.outside().into_iter().enumerate() {
            // A short name, since the path of a socket has a limit.
            let stand_in = dir.join(at.to_string());
            fill(&left, &stand_in)?;
            variables.extend(names.iter().map(|name| (*name, stand_in.clone())));
            originals.push((stand_in, left.root().to_owned()));
        }
        let top =
            moves.then(|| self.beside_outside_dependencies(&dir.join("project"))).transpose()?;
        if let Some(top) = &top {
            variables.extend(copy_variables(context.workspace.top(), top));
            originals.push((top.clone(), context.workspace.top().to_owned()));
        }
        let run = |runner: &dyn Rerun| {
            let mut results = with_variables(variables, || checking.run_once(runner, tests))?;
            name_originals(&mut results, &originals);
            Ok(results)
        };
        let Some(top) = top else { return run(*runner) };
        fill(&self.in_project(), &top)?;
        let Origin::Built(recipe) = origin else {
            return within(&folder_in(context, &top)?, || run(*runner));
        };
        let (build_dir, binary) = self.build(*recipe, &top)?;
        fill(&self.in_build_temp(), &build_dir.join("tmp"))?;
        for (theirs, ours) in binary_folders(recipe.binary).zip(binary_folders(&binary)) {
            let left = self.find(theirs, Place::Binaries);
            remove_additions(ours, theirs, &left)?;
            add(&left, ours)?;
        }
        self.built.as_mut().expect("it has just been built").run(run)
    }

    /// Paths are compiled into tests, so the stand-in needs a build of its own. Gives its folder, and
    /// one of its binaries.
    fn build(&mut self, recipe: Recipe, top: &Utf8Path) -> Result<(Utf8PathBuf, Utf8PathBuf)> {
        let built = match &mut self.built {
            Some(built) => built,
            unbuilt => {
                let why = "the tests again, to run them without what this run left behind";
                console::progress("Building", why);
                let started = Instant::now();
                let built = Elsewhere::build(self.checking, recipe, top);
                self.building += started.elapsed();
                unbuilt.insert(built?)
            }
        };
        Ok((built.build_dir.clone(), built.binary().context("no test was built")?.to_owned()))
    }

    /// A place under `dir` for the project's stand-in, from which a dependency such as `../other`
    /// leads to the real one.
    fn beside_outside_dependencies(&self, dir: &Utf8Path) -> Result<Utf8PathBuf> {
        let workspace = &self.checking.context.workspace;
        let top = workspace.top();
        let members = workspace.cargo.iter().flat_map(|cargo| cargo.metadata.workspace_packages());
        let paths = members.flat_map(|member| &member.dependencies).flat_map(|it| &it.path);
        let shared = paths.filter_map(|path| top.ancestors().find(|up| path.starts_with(up)));
        let around = shared.min().unwrap_or(top);
        for real in top.ancestors().skip(1).take_while(|up| up.starts_with(around)) {
            let ours = dir.join(real.strip_prefix(around)?);
            fs_err::create_dir_all(&ours)?;
            // Hidden folders hold settings, which cargo would then read twice.
            for sibling in entries(real).filter(|it| !it.file_name().starts_with('.')) {
                let at = ours.join(sibling.file_name());
                if !top.starts_with(sibling.path()) && at.symlink_metadata().is_err() {
                    link(sibling.path().as_ref(), at.as_path())?;
                }
            }
        }
        Ok(dir.join(top.strip_prefix(around)?).components().collect())
    }
}

/// Puts the path of each original in place of its stand-in's, so that a failure reads as it did at first.
fn name_originals(results: &mut [TestResult], originals: &[(Utf8PathBuf, Utf8PathBuf)]) {
    let attempts = results.iter_mut().flat_map(|result| &mut result.attempts);
    for failure in attempts.filter_map(|attempt| attempt.failure.as_deref_mut()) {
        let file = failure.location.as_mut().map(|place| &mut place.file);
        for text in file.into_iter().chain([&mut failure.message]) {
            for (stand_in, original) in originals {
                *text = text.replace(stand_in.as_str(), original.as_str());
            }
        }
    }
}

/// The folder of a test binary, and the one around it, which holds the package's programs.
fn binary_folders(binary: &Utf8Path) -> impl Iterator<Item = &Utf8Path> {
    binary.ancestors().skip(1).take(2)
}

/// Takes from `ours`, a folder of our own build, what tests have added to it: all that the compiler
/// did not make, unless the user's folder had it before the run.
fn remove_additions(ours: &Utf8Path, theirs: &Utf8Path, left: &Leftovers) -> Result<()> {
    let older = entries(theirs).map(|entry| entry.file_name().to_owned());
    let older = BTreeSet::from_iter(older.filter(|name| !left.holds(name)));
    for entry in entries(ours) {
        if !older.contains(entry.file_name()) && !dependencies::is_product(entry.file_name()) {
            match entry.file_type()?.is_dir() {
                true => fs_err::remove_dir_all(entry.path())?,
                false => fs_err::remove_file(entry.path())?,
            }
        }
    }
    Ok(())
}
