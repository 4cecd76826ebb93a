//! The environment and working folder that nextest gives a test binary.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::Result;
use nextest_metadata::{
    BuildPlatform, PlatformLibdirSummary, RustBuildMetaSummary, RustNonTestBinaryKind,
};

use crate::process::LIBRARY_PATH_VARIABLE;
use crate::runner::libtest::{Launch, launch};
use crate::runner::nextest::Nextest;
use crate::workspace::{Cargo, Workspace};

/// How to start each binary, by suite.
pub fn as_nextest(nextest: &Nextest, workspace: &Workspace) -> Result<BTreeMap<String, Launch>> {
    let cargo = workspace.require_cargo()?;
    let meta = &nextest.summary.rust_build_meta;
    let config = cargo_config2::Config::load()?;
    let target = meta.target_platforms.first().map(|platform| &platform.triple);
    let runner = target.map(|target| launch::target_runner(&config, target)).transpose()?;
    let common = run_variables(nextest, workspace)?;

    let mut launches = BTreeMap::new();
    for (suite, binary) in &nextest.summary.rust_binaries {
        let Some((package, target)) = cargo.target_of(suite.as_str()) else { continue };
        let mut env = common.clone();
        let own = [launch::manifest_variables(package), build_variables(meta, &binary.package_id)];
        env.extend(own.into_iter().flatten().map(|(name, value)| (name.into(), value.into())));
        env.insert("NEXTEST_BINARY_ID".into(), suite.as_str().into());
        launch::configured_env(&config, &mut env);
        let on_target = binary.build_platform == BuildPlatform::Target;
        let launch = Launch {
            binary: binary.binary_path.clone(),
            runner: runner.clone().filter(|_| on_target).unwrap_or_default(),
            env,
            dir: Cargo::folder(package).to_owned(),
            harness: launch::has_harness(package, target)?,
            source: target.src_path.to_string(),
        };
        launches.insert(suite.to_string(), launch);
    }
    Ok(launches)
}

/// What is the same for every test of a run.
fn run_variables(nextest: &Nextest, workspace: &Workspace) -> Result<BTreeMap<OsString, OsString>> {
    let hex = |digits| (0..digits).map(|_| fastrand::digit(16)).collect::<String>();
    let run = format!("{}-{}-4{}-8{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12));
    let libraries = library_path(&nextest.summary.rust_build_meta)?;
    let threads = super::terms::test_threads(nextest).unwrap_or_else(super::cores).to_string();
    let fixed = [
        ("NEXTEST", "1"),
        ("NEXTEST_RUN_ID", &run),
        ("NEXTEST_RUN_MODE", "test"),
        ("NEXTEST_PROFILE", &nextest.config.profile),
        ("NEXTEST_EXECUTION_MODE", "process-per-test"),
        ("NEXTEST_TEST_PHASE", "run"),
        ("NEXTEST_TEST_THREADS", &threads),
        ("NEXTEST_WORKSPACE_ROOT", workspace.root.as_str()),
        ("NEXTEST_ATTEMPT", "1"),
        ("NEXTEST_TOTAL_ATTEMPTS", "1"),
        ("NEXTEST_STRESS_CURRENT", "none"),
        ("NEXTEST_STRESS_TOTAL", "none"),
    ];
    let paths = [LIBRARY_PATH_VARIABLE.to_owned(), format!("NEXTEST_{LIBRARY_PATH_VARIABLE}")];
    let paths = paths.map(|name| (name.into(), libraries.clone()));
    Ok(fixed.into_iter().map(|(name, value)| (name.into(), value.into())).chain(paths).collect())
}

/// What the package's build script exported, and where its programs are.
fn build_variables(meta: &RustBuildMetaSummary, package: &str) -> Vec<(String, String)> {
    let build_dir = meta.build_directory.as_ref().unwrap_or(&meta.target_directory);
    let out_dir = meta.build_script_out_dirs.get(package);
    let mut env = Vec::from_iter(out_dir.map(|dir| ("OUT_DIR".into(), build_dir.join(dir).into())));
    let script = meta.build_script_info.as_ref().and_then(|all| all.get(package));
    env.extend(script.into_iter().flat_map(|script| script.envs.clone()));
    let programs = meta.non_test_binaries.get(package).into_iter().flatten();
    for program in programs.filter(|program| program.kind == RustNonTestBinaryKind::BIN_EXE) {
        let (name, path) = (&program.name, meta.target_directory.join(&program.path));
        let names = [
            format!("CARGO_BIN_EXE_{name}"),
            format!("NEXTEST_BIN_EXE_{name}"),
            format!("NEXTEST_BIN_EXE_{}", name.replace('-', "_")),
        ];
        env.extend(names.map(|name| (name, path.to_string())));
    }
    env
}

fn library_path(meta: &RustBuildMetaSummary) -> Result<OsString> {
    let build_dir = meta.build_directory.as_ref().unwrap_or(&meta.target_directory);
    let linked = meta.linked_paths.iter().map(|path| build_dir.join(path));
    let outputs = (meta.base_output_directories.iter())
        .flat_map(|dir| [meta.target_directory.join(dir), build_dir.join(dir).join("deps")]);
    let toolchain = meta.platforms.iter().flat_map(|platforms| {
        platforms.targets.iter().map(|target| &target.libdir).chain([&platforms.host.libdir])
    });
    let toolchain = toolchain.filter_map(|libdir| match libdir {
        PlatformLibdirSummary::Available { path } => Some(path.clone()),
        PlatformLibdirSummary::Unavailable { .. } => None,
    });
    let inherited = std::env::var_os(LIBRARY_PATH_VARIABLE);
    let ours = linked.chain(outputs).chain(toolchain).map(Into::into);
    Ok(std::env::join_paths(ours.chain(inherited.iter().flat_map(std::env::split_paths)))?)
}
