//! The command that would have retried a known flake.

use clap::ValueEnum;

use super::inputs::STDIN;
use super::{Args, Context};
use crate::model::{Judgement, RetryAdvice, TestResult, text};
use crate::workspace::{current_dir, files};

/// A runner that we know how to retry.
struct Runner {
    /// Its template for `--rerun`.
    rerun: &'static str,
    /// How it is usually started.
    command: &'static str,
}

const GO: Runner = Runner { rerun: "go", command: "go test ./..." };
const PYTEST: Runner = Runner { rerun: "pytest", command: "pytest" };
const SCRIPTS: [Runner; 2] = [
    Runner { rerun: "vitest", command: "npx vitest run" },
    Runner { rerun: "jest", command: "npx jest" },
];
const ANY_COMMAND: &str = "TEST_COMMAND {names}";

pub fn retry(args: &Args, context: &Context, judgement: &Judgement) -> Option<RetryAdvice> {
    let test = &judgement.tests.iter().find(|test| test.wants_retry)?.result;
    let cargo = context.workspace.cargo.as_ref();
    let runner = runner_of(test, context);
    // A pipe cannot be read again, and jest-junit's names are not those that Jest takes.
    let can_rerun = |runner: &Runner| {
        !args.files.iter().any(|file| file == STDIN)
            && (runner.rerun == GO.rerun || context.workspace.top().join(&*test.id.suite).is_file())
    };
    let (mut words, mut is_template) = (vec!["cargo".to_owned(), "flaky".to_owned()], false);
    if cargo.is_some_and(|cargo| cargo.member(test.id.package()).is_some()) {
        let doc = test.id.is_doctest().then_some("--doc");
        words.extend(["run", "--workspace"].into_iter().chain(doc).map(String::from));
    } else if let Some(runner) = runner.filter(|runner| !can_rerun(runner)) {
        words.extend(["run", "--command", runner.command].map(String::from));
    } else {
        is_template = runner.is_none();
        words.extend(same_gate(args));
        words.extend(["--rerun", runner.map_or(ANY_COMMAND, |it| it.rerun)].map(String::from));
    }
    let common = &context.common;
    let deny = args.options.deny.and_then(|deny| deny.to_possible_value());
    words.extend(option("--deny", &deny.as_ref().map(|deny| deny.get_name())));
    words.extend(common.no_record.then(|| "--no-record".to_owned()));
    words.extend(option("--env", &common.env));
    words.extend(option("--history", &common.history));
    words.extend(option("--manifest-path", &common.manifest_path));
    Some(RetryAdvice { command: text::shell_line(words), is_template })
}

fn option(name: &str, value: &Option<impl ToString>) -> Vec<String> {
    value.iter().flat_map(|value| [name.to_owned(), value.to_string()]).collect()
}

fn same_gate(args: &Args) -> Vec<String> {
    let files = args.files.iter().map(ToString::to_string);
    let retried = args.retried.iter().flat_map(|file| option("--retried", &Some(file)));
    let options = [
        option("--format", &args.format),
        option("--commit", &args.commit),
        option("--exit-code", &args.exit_code),
    ];
    ["gate".to_owned()].into_iter().chain(files).chain(retried).chain(options.concat()).collect()
}

/// Told by the test's id and by the project's files, since runners share formats.
fn runner_of(test: &TestResult, context: &Context) -> Option<&'static Runner> {
    let here = current_dir().ok()?;
    let top = context.workspace.top();
    let read = |file| {
        let folders = here.ancestors().take_while(|folder| folder.starts_with(top));
        folders.filter_map(move |folder| files::read_text(&folder.join(file)).ok()?)
    };
    let suite = &*test.id.suite;
    let is_module = |text: String| {
        let mut modules = text.lines().filter_map(|line| line.strip_prefix("module "));
        modules.any(|module| suite.starts_with(module.trim()))
    };
    let mut places = test.failures().filter_map(|failure| failure.location.as_ref());
    if suite.ends_with(".py") {
        Some(&PYTEST)
    } else if read("go.mod").any(is_module) || places.any(|place| place.file.ends_with(".go")) {
        Some(&GO)
    } else if !top.join(suite).is_file() && (suite.contains('.') || suite.contains('/')) {
        // A class, or a file with Playwright's project after it, whatever else the project uses.
        None
    } else {
        let is_in = |text: &str, runner: &Runner| text.contains(&format!("\"{}", runner.rerun));
        read("package.json").find_map(|text| SCRIPTS.iter().find(|runner| is_in(&text, runner)))
    }
}
