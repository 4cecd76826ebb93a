//! Reading the histories of all environments, or of those that `--env` names.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;

use super::{Context, select};
use crate::history::Store;
use crate::judge::overview::{self, InSource, Sources};
use crate::model::overview::{Overview, TestView};
use crate::model::{History, Names, TestId};
use crate::process::{self, console};
use crate::workspace::owners::Owners;
use crate::workspace::{Locator, bodies};

/// Each thread holds one environment's history at a time.
const MOST_THREADS: usize = 4;

pub struct View {
    pub overview: Overview,
    /// The tests that each environment has run.
    names: Vec<Names>,
}

impl View {
    /// With `query`, the overview has the test that it names even if nothing is wrong with that.
    pub fn load(context: &Context, query: Option<&str>) -> Self {
        let (surveyed, damaged) = each_environment(context, |store, history| {
            let asked = query.and_then(|query| select::among(query, &history.names).ok().flatten());
            let survey = context.judge(&history).survey(store.environment.clone(), asked.as_ref());
            (survey, (history.renames().cloned().collect::<Vec<_>>(), history.names))
        });
        let (surveys, (renames, names)): (Vec<_>, (Vec<_>, Vec<_>)) = surveyed.into_iter().unzip();
        let mut renames = renames.concat();
        renames.sort_by_key(|rename| rename.time);
        let sources = Sources {
            surveys: surveys.into_iter().zip(&names).collect(),
            renames: &renames,
            notes: context.notes(),
            pins: &context.pins,
        };
        let locator = Locator::of(&context.workspace);
        let mut overview = overview::overview(sources, in_source(&locator));
        overview.damaged = damaged;
        add_owners(&mut overview.tests, &locator, query.is_some());
        Self { overview, names }
    }

    /// Every test that history or a pin knows, under today's id. Some come more than once.
    pub fn tests(&self) -> impl Iterator<Item = &TestId> + Clone {
        let viewed = self.overview.tests.iter();
        let former: BTreeSet<_> = viewed.clone().flat_map(|test| &test.former_ids).collect();
        let recorded = self.names.iter().flatten().filter(move |test| !former.contains(test));
        viewed.map(TestView::id).chain(recorded)
    }

    /// The test that `query` names, by today's id or else by a former one.
    pub fn find(&self, query: &str) -> anyhow::Result<Option<&TestView>> {
        if let Some(test) = select::among(query, self.tests())? {
            return Ok(self.overview.find(&test));
        }
        let mut tests = self.overview.tests.iter();
        let former = select::among(query, tests.clone().flat_map(|test| &test.former_ids))?;
        Ok(former.and_then(|former| tests.find(|test| test.former_ids.contains(&former))))
    }
}

fn in_source(locator: &Locator) -> impl Fn(&TestId, bool) -> InSource {
    |test, was_found| match bodies::find(locator, test) {
        Some(_) => InSource::Present,
        None if was_found => InSource::Absent,
        None => InSource::Unknown,
    }
}

/// The tests that have failed in `history`, and were then deleted.
pub fn deleted(context: &Context, history: &History) -> Vec<TestId> {
    overview::deleted(history, in_source(&Locator::of(&context.workspace)))
}

/// One history for the commands that experiment on a test, whichever machine they run on. Each test
/// has its runs from one environment: this one if it is flaky here, or else the one where it is worst.
/// Of a deleted test only the name is left.
pub fn history(context: &Context) -> History {
    let (loaded, _) = each_environment(context, |store, mut history| {
        let gone = deleted(context, &history);
        history.rename(Vec::from_iter(
            gone.iter().filter_map(|it| Some((history.number_of(it)?, None))),
        ));
        ((store.clone(), history), gone)
    });
    let (mut loaded, gone): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
    let mut renames: Vec<_> = loaded.iter().flat_map(|(_, it)| it.renames()).cloned().collect();
    renames.sort_by_key(|rename| rename.time);
    for (_, history) in &mut loaded {
        // An environment that has not run since a rename still has the old id.
        let last = history.runs.last().map(|run| run.info.time);
        renames.iter().filter(|it| Some(it.time) > last).for_each(|it| history.follow(it));
    }
    // A test that never failed anywhere belongs to the first environment that has it.
    loaded.sort_by_key(|(store, _)| store.environment != context.store.environment);
    let mut homes = HashMap::<TestId, _>::default();
    for (at, (store, history)) in loaded.iter().enumerate().filter(|_| loaded.len() > 1) {
        let here = store.environment == context.store.environment;
        for test in history.troubled() {
            let record = context.judge(history).record(test);
            let rank =
                (record.flaky, record.flaky && here, record.rate().to_bits(), record.failed_runs);
            let home = homes.entry(test.clone()).or_insert((rank, at));
            *home = (*home).max((rank, at));
        }
    }
    let mut all = History::default();
    for (at, (_, history)) in loaded.into_iter().enumerate() {
        all.absorb(history, |test| homes.get(test).is_none_or(|(_, home)| *home == at));
    }
    all.notes = context.notes();
    all.notes.iter_mut().for_each(|note| note.follow(&renames));
    all.names.extend(gone.concat());
    all
}

/// Gives `work` the history of each chosen environment. Warns of any file that cannot be read, and
/// returns whether there was one.
fn each_environment<T: Send>(
    context: &Context,
    work: impl Fn(&Store, History) -> T + Sync,
) -> (Vec<T>, bool) {
    let (stores, unusable) = super::history::chosen(context, &context.store.root);
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut done = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(store) = stores.get(at) else { return done };
            let (history, unusable) = context.load(store);
            done.push((at, work(store, history), unusable));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut done = std::thread::scope(|scope| {
        let helpers = 1..cores.min(MOST_THREADS).min(stores.len());
        let helpers: Vec<_> = helpers.map(|_| scope.spawn(take_turns)).collect();
        let mut done = take_turns();
        done.extend(helpers.into_iter().flat_map(|helper| process::joined(helper.join())));
        done
    });
    done.sort_by_key(|(at, ..)| *at);
    let damage: BTreeSet<_> = done.iter().flat_map(|(.., it)| it).chain(&unusable).collect();
    damage.iter().for_each(console::warn);
    let damaged = !damage.is_empty();
    (done.into_iter().map(|(_, value, _)| value).collect(), damaged)
}

/// A test belongs to the file that defines it; failing that, to the one in which it fails. Finding
/// that takes time, so unless `all` is set, tests that were only ever broken get no owner.
fn add_owners(tests: &mut [TestView], locator: &Locator, all: bool) {
    let owners = Owners::load(&locator.root).unwrap_or_else(|error| {
        console::warn(format_args!("no owners are named: {error:#}"));
        Owners::default()
    });
    for test in tests.iter_mut().filter(|_| !owners.is_empty()) {
        let (id, record) = (&test.test_status.test, &test.test_status.record);
        if all
            || test.test_status.state.is_some()
            || record.flaky_runs > 0
            || !test.notes.is_empty()
        {
            let mut places = record.failures.iter().filter_map(|it| it.location.as_ref());
            let place =
                locator.definition(id).or_else(|| places.find_map(|at| locator.locate(at, id)));
            test.owners = place.map(|place| owners.of(&place.file)).unwrap_or_default();
        }
    }
}
