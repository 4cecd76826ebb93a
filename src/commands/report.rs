//! `report`: the flaky tests and what they cost, as one page.

use anyhow::Result;
use camino::Utf8PathBuf;
use jiff::Timestamp;
use serde_json::Value;

use super::view::View;
use super::{Common, Context};
use crate::report::html::Report;
use crate::report::{Show, style};
use crate::workspace::files;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The page covers every environment in the history, or those with the --env label.\n\n\
    Examples:\n  cargo flaky report --output flaky.html\n  \
    cargo flaky report --markdown - | gh pr comment --body-file -"
)]
pub struct Args {
    /// Where to write the page (`-` prints it) [default: target/flaky-report.html, or nowhere with
    /// --markdown]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<Utf8PathBuf>,
}

pub struct Written {
    report: Report,
    output: Option<Utf8PathBuf>,
}

pub fn execute(args: &Args, common: &Common) -> Result<Written> {
    let context = Context::open(common)?;
    let overview = View::load(&context, None).overview;
    let project = context.workspace.root.file_name().unwrap_or("this workspace");
    let flags = common.flags_for_others();
    let report = Report::new(project, Timestamp::now(), overview, &context.pins, flags);

    // In the target folder, the page does not count as a change to the code.
    let default = || context.workspace.target_dir().join("flaky-report.html");
    let output = args.output.clone().or_else(|| common.markdown.is_none().then(default));
    if let Some(path) = output.as_ref().filter(|path| *path != "-") {
        files::replace(path, report.html().as_bytes())?;
    }
    Ok(Written { report, output })
}

impl Show for Written {
    fn terminal(&self) -> String {
        match &self.output {
            Some(path) if path == "-" => self.report.html(),
            Some(path) => {
                let path = style::paint(style::STRONG, path);
                format!("Wrote {path}: {}\n", self.report.headline())
            }
            None => format!("{}\n", self.report.headline()),
        }
    }

    fn json(&self) -> Value {
        let mut document = self.report.json();
        document["output"] = self.output.as_ref().map(|path| path.as_str()).into();
        document
    }

    fn markdown(&self) -> String {
        self.report.markdown()
    }
}
