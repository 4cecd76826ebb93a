//! Where results and errors go: standard output, standard error, and the files asked for.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::commands::Common;
use crate::model::{Exit, Problem, text};
use crate::process::console;
use crate::report::{Show, style};
use crate::workspace::files;

pub fn choose_colour(choice: Option<clap::ColorChoice>) {
    match choice {
        Some(clap::ColorChoice::Always) => anstream::ColorChoice::Always.write_global(),
        Some(clap::ColorChoice::Never) => anstream::ColorChoice::Never.write_global(),
        Some(clap::ColorChoice::Auto) | None => {}
    }
}

pub fn show(common: &Common, value: Box<dyn Show>) -> Result<Exit> {
    // The process ends next, and freeing a large run test by test would only delay that.
    let value = Box::leak(value);
    let (printed, file) = match &common.markdown {
        Some(path) if path == "-" => (value.markdown(), None),
        file => (value.terminal(), file.as_ref()),
    };
    let written = file.map_or(Ok(()), |path| files::replace(path, value.markdown().as_bytes()));
    if common.json {
        console::print(printed);
        written?;
        print_json(value.json())?;
    } else {
        let printed = console::fitted_to_stdout(printed);
        unless_closed(anstream::stdout().lock().write_all(printed.as_bytes()))?;
        written?;
    }
    Ok(value.exit())
}

pub fn error(error: &anyhow::Error, json: bool) -> Exit {
    let problem = error.chain().find_map(|cause| cause.downcast_ref::<Problem>());
    let causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    let message = text::strip_colour(&causes.join("\n")).into_owned();
    let indented = message.replace('\n', "\n  ");
    console::print(format_args!("{}: {indented}\n", style::paint(style::BAD, "error")));
    let help = problem.and_then(|problem| problem.help.as_ref());
    if let Some(help) = help {
        console::print(format_args!("{}: {help}\n", style::paint(style::COMMAND, "help")));
    }
    if json {
        let _ = print_json(json!({ "ok": false, "error": message, "help": help }));
    }
    problem.map_or(Exit::Usage, |problem| problem.exit)
}

/// Shows what clap has to say, which includes `--help` and `--version`.
pub fn usage(error: &clap::Error, json: bool) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Green;
    }
    if json {
        let _ =
            print_json(json!({ "ok": false, "error": error.to_string().trim_end(), "help": null }));
    }
    Exit::Usage
}

fn print_json(value: Value) -> Result<()> {
    let mut document = serde_json::Map::from_iter([("schema".to_owned(), json!(1))]);
    if let Value::Object(fields) = value {
        document.extend(fields);
    }
    print(&text::json_line(&document.into()))
}

pub fn print(text: &str) -> Result<()> {
    unless_closed(std::io::stdout().lock().write_all(text.as_bytes()))
}

/// A reader such as `head` may stop listening; the exit code still tells the result.
fn unless_closed(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
