//! The arguments that choose and build tests, and how each runner spells them.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::Secrets;
use crate::workspace::Cargo;

pub const NEXTEST_PROGRAM: &str = "cargo-nextest";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RunnerKind {
    Nextest,
    Libtest,
}

/// Reusing a build rejects cargo's flags, and a retry must drop the filters, so we have to know
/// these arguments by name. Those that hardly anyone types are hidden from the help.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Choosing and building tests")]
pub struct Selection {
    /// The test runner [default: nextest, where it is installed]
    #[arg(long, value_name = "RUNNER")]
    pub runner: Option<RunnerKind>,
    /// Only this package
    #[arg(short, long, value_name = "NAME")]
    pub package: Vec<String>,
    /// Every package of the workspace
    #[arg(long, alias = "all")]
    pub workspace: bool,
    /// Not this package
    #[arg(long, value_name = "NAME")]
    pub exclude: Vec<String>,
    /// Only the library's unit tests
    #[arg(long)]
    pub lib: bool,
    /// Only this integration test target
    #[arg(id = "test_target", long = "test", value_name = "NAME")]
    pub test: Vec<String>,
    /// Only this binary's unit tests
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    #[arg(long, hide = true)]
    pub example: Vec<String>,
    #[arg(long, hide = true)]
    pub bench: Vec<String>,
    #[arg(long, hide = true)]
    pub tests: bool,
    #[arg(long, hide = true)]
    pub bins: bool,
    #[arg(long, hide = true)]
    pub examples: bool,
    #[arg(long, hide = true)]
    pub benches: bool,
    #[arg(long, hide = true)]
    pub all_targets: bool,
    /// Features to activate
    #[arg(short = 'F', long, value_name = "LIST")]
    pub features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    pub all_features: bool,
    /// Leave out the default features
    #[arg(long)]
    pub no_default_features: bool,
    /// Build with optimisations
    #[arg(short, long)]
    pub release: bool,
    #[arg(long, hide = true)]
    pub cargo_profile: Option<String>,
    #[arg(long, hide = true)]
    pub target: Option<String>,
    #[arg(long, hide = true)]
    pub target_dir: Option<String>,
    #[arg(long, hide = true, allow_negative_numbers = true)]
    pub build_jobs: Option<String>,
    /// To nextest, the same as `--test-threads`; to cargo, the same as `--build-jobs`.
    #[arg(
        id = "runner_jobs",
        short = 'j',
        long = "jobs",
        hide = true,
        allow_negative_numbers = true
    )]
    pub jobs: Option<String>,
    /// The most tests to run at one time
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub test_threads: Option<String>,
    #[arg(long, hide = true)]
    pub locked: bool,
    #[arg(long, hide = true)]
    pub frozen: bool,
    #[arg(long, hide = true)]
    pub offline: bool,
    #[arg(long, hide = true)]
    pub config: Vec<String>,
    #[arg(short = 'Z', hide = true)]
    pub unstable: Vec<String>,
    #[arg(long, hide = true)]
    pub ignore_rust_version: bool,
    #[arg(long, hide = true)]
    pub future_incompat_report: bool,
    #[arg(long, hide = true)]
    pub timings: bool,
    #[arg(long, hide = true, action = clap::ArgAction::Count)]
    pub cargo_quiet: u8,
    #[arg(long, hide = true, action = clap::ArgAction::Count)]
    pub cargo_verbose: u8,

    /// A nextest filterset
    #[arg(short = 'E', long, value_name = "EXPR", alias = "filter-expr")]
    pub filterset: Vec<String>,
    /// The nextest profile; under libtest, the cargo profile
    #[arg(short = 'P', long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Also run ignored tests, or only those
    #[arg(long, value_name = "WHICH", value_parser = ["default", "only", "ignored-only", "all"], hide_possible_values = true)]
    pub run_ignored: Option<String>,
    /// One shard of the tests, such as hash:1/4
    #[arg(long, value_name = "SHARD")]
    pub partition: Option<String>,
    /// Take the binaries from a nextest archive
    #[arg(long, value_name = "FILE")]
    pub archive_file: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub ignore_default_filter: bool,
    #[arg(long, hide = true)]
    pub extract_to: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub extract_overwrite: bool,
    #[arg(long, hide = true)]
    pub archive_format: Option<String>,
    #[arg(long, hide = true)]
    pub workspace_remap: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub target_dir_remap: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub build_dir_remap: Option<Utf8PathBuf>,
    #[arg(long, hide = true, requires = "binaries_metadata")]
    pub cargo_metadata: Option<Utf8PathBuf>,
    #[arg(long, hide = true, requires = "cargo_metadata")]
    pub binaries_metadata: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub config_file: Option<Utf8PathBuf>,
    #[arg(long, hide = true)]
    pub tool_config_file: Vec<String>,
    #[arg(long, hide = true)]
    pub user_config_file: Option<String>,
    #[arg(long, hide = true)]
    pub override_version_check: bool,

    /// Filled in from the common options.
    #[arg(skip)]
    pub manifest: Option<Utf8PathBuf>,
    /// For a build of our own: the folder that gets its coverage data. Among the user's, the counts
    /// of other code would spoil their report.
    #[arg(skip)]
    pub coverage_dir: Option<Utf8PathBuf>,
}

/// Collects arguments.
#[derive(Default)]
pub(super) struct Flags(pub Vec<String>);

impl Flags {
    pub fn switch(mut self, flag: &str, on: bool) -> Self {
        self.0.extend(on.then(|| flag.to_owned()));
        self
    }

    fn repeated(mut self, flag: &str, times: u8) -> Self {
        self.0.extend(std::iter::repeat_n(flag.to_owned(), times.into()));
        self
    }

    pub fn values<V: ToString>(mut self, flag: &str, values: impl IntoIterator<Item = V>) -> Self {
        self.0.extend(values.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
        self
    }
}

impl Selection {
    /// The runner asked for, or else the better one that is installed.
    pub fn runner_kind(&self) -> RunnerKind {
        self.runner.unwrap_or(if crate::process::find(NEXTEST_PROGRAM).is_some() {
            RunnerKind::Nextest
        } else {
            RunnerKind::Libtest
        })
    }

    /// The same selection, with `-j` as the option that it stands for.
    pub(super) fn without_jobs(&self) -> Self {
        let mut selection = self.clone();
        let meant = match self.runner_kind() {
            RunnerKind::Nextest => &mut selection.test_threads,
            RunnerKind::Libtest => &mut selection.build_jobs,
        };
        *meant = meant.take().or(selection.jobs.take());
        selection
    }

    /// The same way to build, for every test binary of the packages that are then named.
    pub fn for_every_target(&self) -> Self {
        let mut all = self.clone();
        for names in [&mut all.test, &mut all.bin, &mut all.example, &mut all.bench] {
            names.clear();
        }
        (all.lib, all.tests, all.bins, all.examples, all.benches) = Default::default();
        Self { exclude: Vec::new(), filterset: Vec::new(), ..all }
    }

    /// Whether `cargo test` would be the runner, and would run the doctests.
    pub fn replaces_cargo_test(&self) -> bool {
        self.runner_kind() == RunnerKind::Libtest && self.target_flags().is_empty()
    }

    /// The first argument given that only nextest understands.
    pub(super) fn needs_nextest(&self) -> Option<&'static str> {
        let given = [
            ("-E", !self.filterset.is_empty()),
            ("--partition", self.partition.is_some()),
            ("--archive-file", self.archive_file.is_some()),
            ("--binaries-metadata", self.binaries_metadata.is_some()),
        ];
        given.into_iter().find_map(|(flag, given)| given.then_some(flag))
    }

    /// The variables that the runner gets in place of the user's.
    pub(super) fn variables(&self) -> Option<(&'static str, Utf8PathBuf)> {
        const COVERAGE: &str = "LLVM_PROFILE_FILE";
        let dir = self.coverage_dir.as_ref().filter(|_| std::env::var_os(COVERAGE).is_some())?;
        Some((COVERAGE, dir.join("%m.profraw")))
    }

    /// What every cargo command takes.
    pub(super) fn generic_flags(&self) -> Vec<String> {
        Flags::default()
            .switch("--locked", self.locked)
            .switch("--frozen", self.frozen)
            .switch("--offline", self.offline)
            .values("--config", &self.config)
            .values("-Z", &self.unstable)
            .0
    }

    /// What changes the compiled code.
    pub(super) fn build_settings(&self, kind: RunnerKind) -> Vec<String> {
        let profile = match kind {
            RunnerKind::Nextest => self.cargo_profile.as_ref(),
            RunnerKind::Libtest => self.cargo_profile.as_ref().or(self.profile.as_ref()),
        };
        let mut features: Vec<_> =
            self.features.iter().flat_map(|list| list.split([',', ' '])).collect();
        features.sort_unstable();
        Flags::default()
            .values("--features", features)
            .switch("--all-features", self.all_features)
            .switch("--no-default-features", self.no_default_features)
            .switch("--release", self.release)
            .values("--cargo-profile", profile)
            .values("--target", &self.target)
            .0
    }

    /// Which packages to build and how, as nextest spells it.
    pub(super) fn package_flags(&self, kind: RunnerKind) -> Vec<String> {
        Flags([self.generic_flags(), self.build_settings(kind)].concat())
            .values("--manifest-path", &self.manifest)
            .values("--package", &self.package)
            .switch("--workspace", self.workspace)
            .values("--exclude", &self.exclude)
            .values("--target-dir", &self.target_dir)
            .values("--build-jobs", &self.build_jobs)
            .switch("--ignore-rust-version", self.ignore_rust_version)
            .switch("--future-incompat-report", self.future_incompat_report)
            .switch("--timings", self.timings)
            .repeated("--cargo-quiet", self.cargo_quiet)
            .repeated("--cargo-verbose", self.cargo_verbose)
            .0
    }

    /// The same as cargo spells it.
    pub(super) fn cargo_flags(&self, kind: RunnerKind) -> Vec<String> {
        let respell = |flag: String| match flag.as_str() {
            "--cargo-profile" | "--cargo-quiet" | "--cargo-verbose" => flag.replace("cargo-", ""),
            "--build-jobs" => "--jobs".into(),
            _ => flag,
        };
        // Cargo takes `--quiet` only once.
        let once = Self { cargo_quiet: self.cargo_quiet.min(1), ..self.clone() };
        once.package_flags(kind).into_iter().map(respell).collect()
    }

    pub(super) fn target_flags(&self) -> Vec<String> {
        Flags::default()
            .switch("--lib", self.lib)
            .values("--test", &self.test)
            .values("--bin", &self.bin)
            .values("--example", &self.example)
            .values("--bench", &self.bench)
            .switch("--tests", self.tests)
            .switch("--bins", self.bins)
            .switch("--examples", self.examples)
            .switch("--benches", self.benches)
            .switch("--all-targets", self.all_targets)
            .0
    }

    /// Which of the built tests nextest runs.
    pub(super) fn filter_flags(&self) -> Vec<String> {
        Flags::default()
            .values("-E", &self.filterset)
            .values("--run-ignored", &self.run_ignored)
            .values("--partition", &self.partition)
            .switch("--ignore-default-filter", self.ignore_default_filter)
            .0
    }

    /// See [`code_flags`].
    pub fn code_flags(&self) -> Vec<String> {
        code_flags(&self.build_settings(self.runner_kind()))
    }

    /// The arguments that give another command of ours the same binaries and runner settings.
    pub fn for_replay(&self) -> Vec<String> {
        let runner = (self.runner == Some(RunnerKind::Libtest)).then_some("libtest");
        // This is shown and stored, and a setting may hand the tests a secret.
        let config = self.config.iter().map(|setting| Secrets::of_process().mask(setting).into());
        let mut replay = Self { config: config.collect(), ..self.without_jobs() };
        if !Cargo::is_at_root() {
            replay.make_paths_absolute();
        }
        Flags([replay.package_flags(RunnerKind::Nextest), replay.target_flags()].concat())
            .values("--runner", runner)
            .values("--profile", &replay.profile)
            .values("--test-threads", &replay.test_threads)
            .values("--config-file", &replay.config_file)
            .values("--tool-config-file", &replay.tool_config_file)
            .switch("--override-version-check", replay.override_version_check)
            .values("--archive-file", &replay.archive_file)
            .values("--archive-format", &replay.archive_format)
            .values("--cargo-metadata", &replay.cargo_metadata)
            .values("--binaries-metadata", &replay.binaries_metadata)
            .values("--workspace-remap", &replay.workspace_remap)
            .values("--target-dir-remap", &replay.target_dir_remap)
            .values("--build-dir-remap", &replay.build_dir_remap)
            .0
    }

    /// A replay starts at the workspace's root, where a relative path would mean another file.
    fn make_paths_absolute(&mut self) {
        let absolute = |path: &str| camino::absolute_utf8(path).unwrap_or_else(|_| path.into());
        let paths = [
            &mut self.config_file,
            &mut self.archive_file,
            &mut self.cargo_metadata,
            &mut self.binaries_metadata,
            &mut self.workspace_remap,
            &mut self.target_dir_remap,
            &mut self.build_dir_remap,
        ];
        for path in paths.into_iter().flatten() {
            *path = absolute(path.as_str());
        }
        let files = self.config.iter_mut().filter(|setting| Utf8Path::new(setting).is_file());
        for path in files.chain(&mut self.target_dir) {
            *path = absolute(path).into();
        }
    }
}

/// Those flags of a command line of ours that change the compiled code, each as one word. Sorted.
pub fn code_flags(words: &[String]) -> Vec<String> {
    let mut words = words.iter();
    let mut flags = std::collections::BTreeSet::new();
    while let Some(word) = words.next() {
        flags.extend(match word.as_str() {
            "--all-features" | "--no-default-features" | "--release" => Some(word.clone()),
            "--features" | "--cargo-profile" | "--target" => {
                words.next().map(|value| format!("{word}={value}"))
            }
            _ => None,
        });
    }
    Vec::from_iter(flags)
}
