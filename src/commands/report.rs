//! `report`: the flaky tests and what they cost, as one page.

use std::collections::BTreeSet;

use anyhow::Result;
use camino::Utf8PathBuf;
use foldhash::HashSet;
use jiff::Timestamp;
use serde_json::Value;

use super::{Common, Context};
use crate::model::Standing;
use crate::process::console;
use crate::report::html::Report;
use crate::report::{Show, style};
use crate::workspace::Locator;
use crate::workspace::files;
use crate::workspace::owners::Owners;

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
    let locator = Locator::of(&context.workspace);
    let owners = Owners::load(&locator.root).unwrap_or_else(|error| {
        console::warn(format_args!("the report names no owners: {error:#}"));
        Owners::default()
    });
    let owners_of = |standing: &Standing| {
        let file = (!owners.is_empty()).then(|| file_of(standing, &locator));
        file.flatten().map(|file| owners.of(&file)).unwrap_or_default()
    };

    let project = context.workspace.root.file_name().unwrap_or("this workspace");
    let mut report = Report::new(project, Timestamp::now(), &context.pins);
    let (stores, unusable) = super::history::chosen(&context, &context.store.root);
    let mut damage = BTreeSet::from_iter(unusable);
    for store in stores {
        let (history, unusable) = context.load(&store);
        damage.extend(unusable);
        let judge = context.judge(&history);
        let (standings, groups) = judge.standings();
        let listed: HashSet<_> = standings.iter().map(|standing| standing.test.clone()).collect();
        let others = history.troubled().into_iter().filter(|test| !listed.contains(test));
        let standings = standings.into_iter().chain(others.map(|test| judge.standing(test)));
        report.add(&store.environment, &history, groups, standings, owners_of);
    }
    damage.iter().for_each(console::warn);
    report.damaged = !damage.is_empty();

    // In the target folder, the page does not count as a change to the code.
    let default = || context.workspace.target_dir().join("flaky-report.html");
    let output = args.output.clone().or_else(|| common.markdown.is_none().then(default));
    if let Some(path) = output.as_ref().filter(|path| *path != "-") {
        files::replace(path, report.html().as_bytes())?;
    }
    Ok(Written { report, output })
}

/// The file that defines a test; failing that, the one in which it fails.
fn file_of(standing: &Standing, locator: &Locator) -> Option<String> {
    let Standing { test, record, .. } = standing;
    let mut places = record.failures.iter().filter_map(|failure| failure.location.as_ref());
    let place = locator.definition(test).or_else(|| places.find_map(|at| locator.locate(at, test)));
    place.map(|place| place.file)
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
