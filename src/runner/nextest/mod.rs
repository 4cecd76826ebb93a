//! nextest as the runner. It builds once; every later call reuses that build and needs no cargo.

pub mod config;
pub mod filterset;
mod launch;
mod overlap;
mod passes;
mod prebuilt;
pub mod profile;
mod report;
pub mod retries;
pub(super) mod version;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use nextest_metadata::{BinaryListSummary, NextestExitCode, TestListSummary};
use tempfile::TempDir;
use toml::{Table, Value};

pub use config::Config;
pub use prebuilt::Prebuilt;
use version::VERSION;

use super::extra::{Argument, TEST_THREADS, words};
use super::selection::Flags;
use super::selection::NEXTEST_PROGRAM as PROGRAM;
use super::{Binary, Extra, Listed, RunnerKind, Selection, built, colour_flag};
use crate::model::{Problem, TestId};
use crate::process::{Job, interrupt};
use crate::workspace::{NEXTEST_FILE, Workspace, files};

/// Called directly: going through cargo costs more than a retry of a quick test does.
pub const INSTALL: &str = "install it with `cargo install cargo-nextest --locked`";

const BUILD_MESSAGES: &str = "--cargo-message-format";

pub struct Nextest {
    pub binaries: Vec<Binary>,
    /// What nextest says of the build.
    pub summary: BinaryListSummary,
    pub config: Config,
    /// A folder for our files, removed with this value.
    pub scratch: Utf8PathBuf,
    /// Where the target folder is on this machine.
    pub target_dir: Utf8PathBuf,
    root: Utf8PathBuf,
    selection: Selection,
    extra: Extra,
    reuse: Vec<String>,
    /// What each filterset has matched. Asking nextest starts every binary.
    matches: Mutex<BTreeMap<String, Vec<TestId>>>,
    timeline: overlap::Timeline,
    _cleanup: TempDir,
}

fn scratch_dir() -> Result<(TempDir, Utf8PathBuf)> {
    let dir = TempDir::with_prefix("cargo-flaky-").context("cannot make a temporary folder")?;
    let path = dir.path().to_owned().try_into()?;
    Ok((dir, path))
}

fn misused(code: i32) -> bool {
    use NextestExitCode as Code;
    [2, Code::SETUP_ERROR, Code::INVALID_FILTERSET, Code::EXPERIMENTAL_FEATURE_NOT_ENABLED]
        .contains(&code)
}

impl Nextest {
    pub(super) fn build(workspace: &Workspace, selection: Selection, extra: Extra) -> Result<Self> {
        let config = load_config(workspace, &selection)?;
        let scratch = scratch_dir()?;
        let (graph, binaries) = (scratch.1.join("cargo.json"), scratch.1.join("binaries.json"));
        let cargo = workspace.require_cargo()?;
        let member = cargo.current_member(selection.manifest.as_deref())?;
        fs_err::write(&graph, cargo.json_for(member, selection.target_dir.as_deref())?)?;

        let mut list = base_command("list", &selection);
        list.args(["--list-type=binaries-only", "--message-format=json"]);
        // The graph spares nextest a call of `cargo metadata`. It then builds from the manifest of
        // the graph's one default member, or else the root's, and rejects `--manifest-path`.
        let mut packages = selection.clone();
        if member.is_none() || *VERSION >= version::BUILDS_DEFAULT_MEMBER {
            list.arg("--cargo-metadata").arg(&graph);
            packages.manifest = None;
        }
        list.args(packages.package_flags(RunnerKind::Nextest)).args(packages.target_flags());
        let flags = Flags(words(extra.options.iter().filter(|it| it.is(&[BUILD_MESSAGES]))))
            .values("--config-file", &selection.config_file)
            .values("--tool-config-file", &selection.tool_config_file);
        list.args(flags.0);
        let listed = built(Job::new(list).foreground().run()?, misused)?;
        fs_err::write(&binaries, &listed)?;

        let flags = Flags::default()
            .values("--cargo-metadata", [graph])
            .values("--binaries-metadata", [binaries]);
        let prebuilt =
            Prebuilt { root: workspace.root.clone(), target_dir: None, flags: flags.0, scratch };
        Self::new(&listed, config, selection, extra, prebuilt)
    }

    pub(super) fn reuse(
        workspace: &Workspace,
        selection: Selection,
        extra: Extra,
        prebuilt: Prebuilt,
    ) -> Result<Self> {
        let config = load_config(workspace, &selection)?;
        let mut list = base_command("list", &selection);
        list.args(["--list-type=binaries-only", "--message-format=json"]).args(&prebuilt.flags);
        // Nothing is built, so nextest rejects these, and says why.
        let packages = Selection { manifest: None, ..selection.clone() };
        list.args(packages.package_flags(RunnerKind::Nextest)).args(packages.target_flags());
        let listed = built(Job::new(list).foreground().run()?, misused)?;
        Self::new(&listed, config, selection, extra, prebuilt)
    }

    fn new(
        listed: &[u8],
        config: Config,
        mut selection: Selection,
        mut extra: Extra,
        prebuilt: Prebuilt,
    ) -> Result<Self> {
        // Those who come from `cargo test` put this after `--`, where nextest refuses it.
        selection.test_threads = extra.test_threads().map(Into::into).or(selection.test_threads);
        extra.harness.retain(|argument| argument.flag != TEST_THREADS);
        // It takes this only as two words.
        for skip in extra.harness.iter_mut().filter(|argument| argument.is(&["--skip"])) {
            *skip = Argument::option("--skip", skip.value.take());
        }
        let summary: BinaryListSummary =
            serde_json::from_slice(listed).context("cannot read nextest's list of binaries")?;
        let binaries = summary.rust_binaries.values().map(|binary| Binary {
            suite: binary.binary_id.as_str().into(),
            path: binary.binary_path.clone(),
        });
        let Prebuilt { root, target_dir, flags, scratch: (_cleanup, scratch) } = prebuilt;
        let binaries = binaries.collect();
        Ok(Self {
            binaries,
            target_dir: target_dir.unwrap_or(summary.rust_build_meta.target_directory.clone()),
            summary,
            config,
            scratch,
            root,
            selection,
            extra,
            reuse: flags,
            matches: Mutex::default(),
            timeline: Default::default(),
            _cleanup,
        })
    }

    /// `cargo nextest SUBCOMMAND` on the built binaries, with `config` as its settings and no
    /// filter.
    pub fn command(&self, subcommand: &str, config: &Config) -> Result<Command> {
        let mut command = base_command(subcommand, &self.selection);
        command.args(&self.reuse);
        command.args(Flags::default().values("--config", &self.selection.config).0);
        command.arg("--config-file").arg(self.saved(&config.table)?);
        for (tool, table) in &config.tools {
            command.arg("--tool-config-file").arg(format!("{tool}:{}", self.saved(table)?));
        }
        command.args(["--profile", &config.profile]);
        Ok(command)
    }

    /// A file of ours that holds `settings`.
    fn saved(&self, settings: &Table) -> Result<Utf8PathBuf> {
        let text = settings.to_string();
        let file = self.scratch.join(format!("{}.toml", crate::model::Fingerprint::of([&text])));
        if !file.exists() {
            fs_err::write(&file, text)?;
        }
        Ok(file)
    }

    /// `run` for one attempt of each test, which is no run of the user's to keep a recording of.
    fn unrecorded_run(&self, config: &Config) -> Result<Command> {
        let mut command = self.command("run", config)?;
        command.arg("--retries=0");
        // Only the user's own file turns recording on, and all else in it concerns the display.
        command.args((*VERSION >= version::USER_CONFIG_FILE).then_some("--user-config-file=none"));
        Ok(command)
    }

    /// The user's choice of tests. It holds a `--`, so it must come last.
    fn filters(&self) -> Vec<String> {
        let platform = words(self.extra.options.iter().filter(|it| it.is(&["--platform-filter"])));
        let (names, harness) = (self.extra.names.clone(), words(&self.extra.harness));
        [self.selection.filter_flags(), platform, names, vec!["--".into()], harness].concat()
    }

    /// The number of threads on the command line, in nextest's words.
    pub fn given_threads(&self) -> Option<&str> {
        if self.is_uncaptured() { Some("1") } else { self.selection.test_threads.as_deref() }
    }

    pub fn tests(&self) -> Result<Vec<Listed>> {
        self.list(&self.config, &self.filters())
    }

    /// The tests that a filterset matches, ignored ones too.
    pub fn matching(&self, filter: &str) -> Result<Vec<TestId>> {
        let mut known = self.matches.lock().expect("listing does not panic");
        if !known.contains_key(filter) {
            known.insert(filter.to_owned(), self.selected(&reaching(vec![filter.to_owned()]))?);
        }
        Ok(known[filter].clone())
    }

    /// The tests of a run with no filter but the profile's.
    pub fn unfiltered(&self) -> Result<Vec<TestId>> {
        self.selected(&[])
    }

    fn selected(&self, filters: &[String]) -> Result<Vec<TestId>> {
        let listed = self.list(&self.config, filters)?;
        Ok(listed.into_iter().filter(|test| test.selected).map(|test| test.id).collect())
    }

    fn list(&self, config: &Config, filters: &[String]) -> Result<Vec<Listed>> {
        let mut command = self.command("list", config)?;
        command.arg("--message-format=json").args(filters);
        let finished = Job::new(command).graceful().run()?;
        interrupt::check()?;
        if !finished.success() {
            let message =
                format!("nextest cannot list the tests\n{}", finished.stderr_text().trim_end());
            let wrong = finished.status.code().is_some_and(misused);
            return Err(if wrong {
                Problem::usage(message)
            } else {
                Problem::cannot_start(message)
            }
            .into());
        }
        let summary = TestListSummary::parse_json(finished.stdout_text())
            .context("cannot read nextest's list of tests")?;
        let tests = summary.rust_suites.into_iter().flat_map(|(suite, tests)| {
            let suite: Arc<str> = suite.as_str().into();
            tests.test_cases.into_iter().map(move |(name, case)| Listed {
                id: TestId::new(Arc::clone(&suite), name.as_str()),
                selected: case.filter_match.is_match(),
                ignored: case.ignored,
            })
        });
        Ok(tests.collect())
    }

    /// The entries of `overrides` or `scripts` that apply on this platform, the strongest first.
    pub fn rules<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Table> {
        let mut profiles = self.config.lineage();
        // Older versions pass over the lists of an inherited profile.
        if profiles.len() > 2 && *VERSION < version::INHERITS_LISTS {
            profiles.drain(1..profiles.len() - 1);
        }
        let rules = profiles.into_iter().flat_map(move |profile| self.config.list(profile, key));
        rules.filter(|rule| rule.get("platform").is_none_or(|platform| self.runs_on(platform)))
    }

    /// What a per-test setting, such as `slow-timeout`, comes to for each of `tests` that has it.
    pub fn setting(&self, key: &str, tests: &[TestId]) -> Result<BTreeMap<TestId, &Value>> {
        let mut found = BTreeMap::new();
        for rule in self.rules("overrides") {
            let Some(value) = rule.get(key).filter(|_| found.len() < tests.len()) else { continue };
            let filter = rule.get("filter").and_then(Value::as_str).unwrap_or("all()");
            let matched: foldhash::HashSet<_> = self.matching(filter)?.into_iter().collect();
            for test in tests.iter().filter(|test| matched.contains(test)) {
                found.entry(test.clone()).or_insert(value);
            }
        }
        for (test, value) in tests.iter().zip(self.config.value(&[key]).into_iter().cycle()) {
            found.entry(test.clone()).or_insert(value);
        }
        Ok(found)
    }

    /// `platform` is a target's spec, or a table with one for `host` and one for `target`.
    fn runs_on(&self, platform: &Value) -> bool {
        let Some(platforms) = &self.summary.rust_build_meta.platforms else { return true };
        let host = &platforms.host.platform;
        let target = platforms.targets.first().map_or(host, |target| &target.platform);
        let fits = |spec: Option<&Value>, triple: &str| {
            spec.and_then(Value::as_str)
                .is_none_or(|spec| !matches!(target_spec::eval(spec, triple), Ok(Some(false))))
        };
        fits(platform.get("host"), &host.triple)
            && fits(platform.get("target").or(Some(platform)), &target.triple)
    }
}

/// The arguments that select the union of `filters`, whatever the profile leaves out.
pub fn reaching(filters: Vec<String>) -> Vec<String> {
    Flags(vec!["--ignore-default-filter".into(), "--run-ignored=all".into()])
        .values("-E", filters)
        .0
}

fn base_command(subcommand: &str, selection: &Selection) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["nextest", subcommand, colour_flag()]).envs(selection.variables());
    command.args(selection.override_version_check.then_some("--override-version-check"));
    // Cargo would have set this for nextest, and so for the tests.
    if std::env::var_os("CARGO").is_none() {
        command.envs(crate::process::find("cargo").map(|cargo| ("CARGO", cargo)));
    }
    command
}

fn load_config(workspace: &Workspace, selection: &Selection) -> Result<Config> {
    let name = selection.profile.clone().or_else(|| std::env::var("NEXTEST_PROFILE").ok());
    let path = selection.config_file.clone().unwrap_or_else(|| workspace.root.join(NEXTEST_FILE));
    let text = match selection.config_file {
        Some(_) => config::named_file(&path)?,
        None => files::read_text(&path)?.unwrap_or_default(),
    };
    let mut config = Config::parse(&path, &text, name.as_deref().unwrap_or(config::DEFAULT))?;
    profile::drop_pins(&mut config, &text);
    for tool in &selection.tool_config_file {
        config.add_tool(tool)?;
    }
    Ok(config.known(&path)?)
}
