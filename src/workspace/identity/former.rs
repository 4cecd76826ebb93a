//! History and pins may know a test by another id: one from an older version, which took paths as
//! runners gave them, or from a job that had no checkout. Nothing stored is changed.

use std::collections::BTreeMap;
use std::fmt;

use super::Identifier;
use crate::model::{History, Pin, PinMode, Pins, TestId, text};
use crate::workspace::SETTINGS_FILE;

/// A pin that applies to no test, because it fits several.
#[derive(Debug)]
pub struct UnclearPin {
    pub test: TestId,
    /// The files that have a test of its name.
    pub files: Vec<String>,
}

impl fmt::Display for UnclearPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let test = text::inert(&self.test.to_string());
        let files = text::inert(&self.files.join(", "));
        write!(f, "the pin on `{test}` fits several tests, so it applies to none")?;
        write!(f, "; in {SETTINGS_FILE}, set its `suite` to one of {files}")
    }
}

/// What an id stands for today, where that is not itself.
enum Today {
    One(TestId),
    /// A test of its name is in each of these files.
    Several(Vec<String>),
}

impl Identifier<'_> {
    /// Gives the tests in `history` today's ids. An id that fits several tests is left out, or it
    /// would count as a test that no longer runs.
    pub fn adapt_history(&self, history: &mut History) {
        let today = self.today(&Vec::from_iter(&history.names)).into_iter();
        history.rename(today.map(|(number, today)| match today {
            Today::One(test) => (number, Some(test)),
            Today::Several(_) => (number, None),
        }));
    }

    /// Gives `pins` today's ids, and takes out those that fit tests in several files.
    pub fn adapt_pins(&self, pins: &mut Pins) -> Vec<UnclearPin> {
        let active: Vec<Pin> = pins.active().into_iter().cloned().collect();
        let (mut moved, mut unclear) = (Vec::new(), Vec::new());
        for (at, today) in self.today(&Vec::from_iter(active.iter().map(|pin| &pin.test))) {
            let pin = &active[at];
            pins.remove(&pin.test);
            match today {
                Today::One(test) => moved.push((pin, test)),
                Today::Several(files) => unclear.push(UnclearPin { test: pin.test.clone(), files }),
            }
        }
        // A pin that was written for today's id holds, and else the strictest.
        moved.sort_by_key(|(pin, _)| (pin.mode != PinMode::Never, pin.mode != PinMode::Retry));
        moved.into_iter().for_each(|(pin, test)| pins.carry_over(pin, test));
        unclear
    }

    /// Those of `ids` that are not today's, by their places.
    ///
    /// The repository decides, and not the results at hand: if each package is judged by a call of
    /// its own, an old id fits exactly one test in each.
    fn today(&self, ids: &[&TestId]) -> BTreeMap<usize, Today> {
        let near = [String::new()];
        let mut checkouts = vec![self.tree.root().to_owned()];
        let mut today = BTreeMap::new();
        for suite in self.tree.suites(ids.iter().copied(), &near) {
            let spelled = &*ids[suite.tests[0]].suite;
            if spelled == suite.path && self.tree.has(spelled) {
                continue;
            }
            // Each may be from another run, so no other suite says where it is.
            let fits = self.tree.place(std::slice::from_ref(&suite), &near, None).concat();
            let renamers: Vec<_> =
                fits.iter().map(|fit| (fit, suite.renamer(&fit.file, &fit.classes))).collect();
            for at in suite.tests.iter().copied() {
                let defining = renamers.iter().filter(|(fit, _)| {
                    fits.len() == 1 || self.tree.defines(&fit.file, &ids[at].name)
                });
                if let (Some((_, renamed)), 1) = (defining.clone().next(), defining.count()) {
                    let mut test = ids[at].clone();
                    renamed(&mut test);
                    today.extend((test != *ids[at]).then_some((at, Today::One(test))));
                } else if !fits.is_empty() {
                    today.insert(
                        at,
                        Today::Several(fits.iter().map(|it| it.file.clone()).collect()),
                    );
                }
            }
            if let [fit] = &fits[..] {
                fit.note_checkout(&mut checkouts);
            }
        }
        for (at, id) in ids.iter().enumerate() {
            if let Some(name) = self.stable_name(id, &checkouts)
                && let Today::One(test) =
                    today.entry(at).or_insert_with(|| Today::One((*id).clone()))
            {
                test.name = self.stable_name(test, &checkouts).unwrap_or(name).into();
            }
        }
        today
    }
}
