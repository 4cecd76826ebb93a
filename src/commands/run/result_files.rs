//! The files of `--results`, of which only those that the command has just written count.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use foldhash::HashMap;

use crate::commands::gate::facts::Gathering;
use crate::commands::gate::inputs;
use crate::formats;
use crate::judge::Facts;
use crate::model::{ResultFile, Results, text};
use crate::workspace::{Identifier, holds_results};

const PRINTED: &str = "-";
/// Some file systems keep a time only to this.
const CLOCK_TICK: Duration = Duration::from_secs(2);

pub struct ResultFiles<'a> {
    named: Vec<Utf8PathBuf>,
    are_printed: bool,
    /// What we write ourselves.
    ours: &'a [Utf8PathBuf],
    started: SystemTime,
    /// When each that was there already had been written.
    old: HashMap<Utf8PathBuf, SystemTime>,
}

impl<'a> ResultFiles<'a> {
    pub fn before_run(given: &[Utf8PathBuf], ours: &'a [Utf8PathBuf]) -> Result<Self> {
        let (printed, named): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|it| it == PRINTED);
        if let Some(both) = named.iter().find(|path| ours.contains(path)) {
            bail!("{both} is for the command's results, and would be overwritten");
        }
        let (started, old) = (SystemTime::now(), HashMap::default());
        let mut files = Self { named, are_printed: !printed.is_empty(), ours, started, old };
        let written =
            |path: Utf8PathBuf| Some((path.clone(), path.metadata().ok()?.modified().ok()?));
        files.old = files.found().into_iter().filter_map(written).collect();
        Ok(files)
    }

    pub fn are_printed(&self) -> bool {
        self.are_printed
    }

    /// Those that there are now.
    pub fn found(&self) -> Vec<Utf8PathBuf> {
        let each = self.named.chunks(1).flat_map(|one| inputs::expand(one, &[], self.ours));
        let is_result = |head: &[u8]| formats::detect(head).is_some();
        let found = each.flatten().filter(|it| !it.in_folder || holds_results(&it.path, is_result));
        found.map(|input| input.path).collect()
    }

    /// The same, and our own outputs.
    pub fn and_ours(&self) -> Vec<Utf8PathBuf> {
        [&self.found(), self.ours].concat()
    }

    /// The run that they make up. `printed` holds what the command printed.
    pub fn read(
        &self,
        printed: Option<&Utf8Path>,
        identifier: &Identifier,
        gathering: &Gathering,
    ) -> (Results, Facts) {
        match self.read_new(printed) {
            Ok(mut files) => {
                inputs::identify(&mut files, identifier);
                gathering.add_up(files)
            }
            Err(error) => {
                let why = text::one_line(&error.to_string().replace('\n', ": "));
                let why = printed.map_or(why.clone(), |it| why.replace(it.as_str(), "its output"));
                (Results { incomplete: Some(why), ..Results::default() }, Facts::default())
            }
        }
    }

    fn read_new(&self, printed: Option<&Utf8Path>) -> Result<Vec<ResultFile>> {
        let named = Vec::from_iter(self.named.iter().cloned().chain(printed.map(Into::into)));
        let files = inputs::read(&inputs::expand(&named, &[], self.ours)?, None)?;
        let is_stale = |file: &&ResultFile| {
            file.written.is_some_and(|written| {
                written + CLOCK_TICK < self.started || self.old.get(&file.path) == Some(&written)
            })
        };
        match files.iter().find(is_stale) {
            Some(ResultFile { path, .. }) => bail!(
                "{path} is stale: the command did not write it. Delete old results before the run, \
                 and turn off the runner's cache"
            ),
            None => Ok(files),
        }
    }
}
