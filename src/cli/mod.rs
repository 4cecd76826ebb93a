//! The command line: parses arguments, calls a command, shows its value and picks the exit code.

mod help;
mod output;
mod passthrough;

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use self::output::show;
use crate::commands::{self, Common};
use crate::model::{Exit, Problem, Secrets};
use crate::report::{Message, Show};
use crate::runner::stand_in;

/// Tells flaky test failures from real ones, and makes flaky tests fail on demand
#[derive(Debug, Parser)]
#[command(
    name = "cargo-flaky",
    bin_name = "cargo flaky",
    version,
    max_term_width = 100,
    after_help = "Start with `cargo flaky run` in place of `cargo nextest run`, or with `--doc` in place of `cargo test`.\n\n\
        Exit codes: 0 green, 1 red, 2 wrong usage or unreadable input, 3 could not build or start, \
        130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run the tests, retry what fails, and block only on real failures
    Run(Box<commands::run::Args>),
    /// Judge and record the result files of any test runner
    Gate(Box<commands::gate::Args>),
    /// List the flaky tests, worst first, or tell one test's story
    Status(commands::status::Args),
    /// Write the flaky tests and what they cost as one HTML page
    Report(commands::report::Args),
    /// Open, update and close one GitHub issue for each flaky test, through `gh`
    Issues(commands::issues::Args),
    /// Run tests many times and count how often they fail
    Repeat(Box<commands::repeat::Args>),
    /// Try to make flaky tests fail, and print a command that replays the failure
    Stress(Box<commands::stress::Args>),
    /// Find the cause of a flaky test by experiment
    Diagnose(Box<commands::diagnose::Args>),
    /// Check that a flaky test is fixed, and release it from quarantine
    Verify(Box<commands::verify::Args>),
    /// Find the commit that made a test flaky
    Bisect(Box<commands::bisect::Args>),
    /// Print a prompt that asks a coding agent to fix a flaky test
    Fix(Box<commands::fix::Args>),
    /// Decide how a test is treated, whatever its history says
    Pin(Box<commands::pin::Args>),
    /// Remove a test's pin
    Unpin(commands::pin::UnpinArgs),
    /// Write a `quarantine` profile for plain `cargo nextest run -P quarantine`
    Profile(commands::profile::Args),
    /// Find, import, share, export or prune history
    History(commands::history::Args),
    /// Serve the commands to coding agents, by the Model Context Protocol on stdio
    #[cfg(feature = "mcp")]
    #[command(
        after_help = "Example, in an agent's settings:\n  {\"command\": \"cargo\", \"args\": [\"flaky\", \"mcp\"]}"
    )]
    Mcp,
    /// Print a completion script for `cargo-flaky`
    #[command(
        after_help = "Example:\n  cargo flaky completions bash > ~/.local/share/bash-completion/completions/cargo-flaky"
    )]
    Completions { shell: clap_complete::Shell },
}

pub fn main(args: impl Iterator<Item = OsString>) -> Exit {
    let lossy = |text: OsString| text.to_string_lossy().into_owned();
    Secrets::from_variables(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))))
        .install();

    let mut args: Vec<_> = args.collect();
    if args.get(1).is_some_and(|first| first == stand_in::ARGUMENT) {
        let printed = stand_in::answer(&args[2..]).and_then(|answer| output::print(&answer));
        return printed.map_or_else(|error| output::error(&error, false), |()| Exit::Green);
    }
    if let Some(compiled) = crate::provoke::wrap_compiler(args.get(1..).unwrap_or_default()) {
        return compiled.map_or_else(|error| output::error(&error, false), Exit::green_if);
    }
    // Cargo passes the subcommand's name first.
    if args.get(1).is_some_and(|first| first == "flaky") {
        args.remove(1);
    }
    let wants_json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    let args = passthrough::arrange(args, Cli::command());
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => {
            let tidy = help::without_unused_options(Cli::command()).try_get_matches_from(&args);
            return output::usage(&tidy.err().unwrap_or(error), wants_json);
        }
    };
    output::choose_colour(cli.common.color);
    execute(&cli.command, &cli.common).unwrap_or_else(|error| {
        // Whatever went wrong after Ctrl-C is only its echo.
        let interrupted = crate::process::interrupt::requested();
        output::error(&if interrupted { Problem::interrupted().into() } else { error }, wants_json)
    })
}

fn execute(command: &Command, common: &Common) -> Result<Exit> {
    let value: Box<dyn Show> = match command {
        Command::Run(args) => Box::new(commands::run::execute(args, common)?),
        Command::Gate(args) => Box::new(commands::gate::execute(args, common)?),
        Command::Status(args) => Box::new(commands::status::execute(args, common)?),
        Command::Report(args) => Box::new(commands::report::execute(args, common)?),
        Command::Issues(args) => Box::new(commands::issues::execute(args, common)?),
        Command::Repeat(args) => Box::new(commands::repeat::execute(args, common)?),
        Command::Stress(args) => Box::new(commands::stress::execute(args, common)?),
        Command::Diagnose(args) => Box::new(commands::diagnose::execute(args, common)?),
        Command::Verify(args) => Box::new(commands::verify::execute(args, common)?),
        Command::Bisect(args) => Box::new(commands::bisect::execute(args, common)?),
        Command::Fix(args) => Box::new(commands::fix::execute(args, common)?),
        Command::Pin(args) => Box::new(commands::pin::execute(args, common)?),
        Command::Unpin(args) => Box::new(commands::pin::unpin(args, common)?),
        Command::Profile(args) => Box::new(commands::profile::execute(args, common)?),
        Command::History(args) => commands::history::execute(args, common)?,
        #[cfg(feature = "mcp")]
        Command::Mcp => return crate::mcp::serve(common).map(|()| Exit::Green),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "cargo-flaky", &mut script);
            let script = String::from_utf8(script)?;
            Box::new(Message::new(&script, serde_json::json!({ "script": script })))
        }
    };
    show(common, value)
}

#[cfg(test)]
#[test]
fn the_arguments_are_well_formed_and_each_command_has_an_example() {
    Cli::command().debug_assert();
    for command in Cli::command().get_subcommands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains("Example"), "{} has no example", command.get_name());
    }
}
