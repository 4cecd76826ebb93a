//! Keeping each command's help to the options that it uses. It still accepts the others, so that a
//! script can give the same ones to every command.

use clap::Command;

/// Options by their ids, and the commands whose help has them.
const SHOWN_ONLY_BY: [(&[&str], &[&str]); 4] = [
    (
        &["record", "no_record"],
        &["run", "gate", "repeat", "stress", "diagnose", "verify", "import", "mcp"],
    ),
    (&["filterset"], &["run", "repeat", "stress", "pin"]),
    (&["partition", "archive_file"], &["run", "repeat", "stress"]),
    (
        &["run_ignored", "test_threads"],
        &["run", "repeat", "stress", "diagnose", "verify", "bisect"],
    ),
];

/// Options by their ids, and the commands whose help lacks them.
const HIDDEN_BY: [(&[&str], &[&str]); 4] = [
    (&["manifest_path", "history", "color"], &["completions"]),
    (&["env"], &["completions", "merge", "sync"]),
    (&["json"], &["mcp"]),
    (&["markdown"], &["completions", "mcp", "path", "export"]),
];

pub fn without_unused_options(mut cli: Command) -> Command {
    // This hands the common options down to each command.
    cli.build();
    cli.mut_subcommands(hide_unused)
}

fn hide_unused(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let is_unused = |id: &str| {
        let applies = |(ids, _): &&(&[&str], &[&str])| ids.contains(&id);
        SHOWN_ONLY_BY.iter().filter(applies).any(|(_, commands)| !commands.contains(&&*name))
            || HIDDEN_BY.iter().filter(applies).any(|(_, commands)| commands.contains(&&*name))
    };
    command
        .mut_args(
            |option| if is_unused(option.get_id().as_str()) { option.hide(true) } else { option },
        )
        .mut_subcommands(hide_unused)
}
