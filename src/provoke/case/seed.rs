//! A case as one word, the value of `--seed`: parts joined by `+`, fields by `:`.
//!
//! `stall:1.2:after-wake:0:40`, `clock:midnight:0:0`, `random:77+cores:8`, `after:0:5f0a19c2`.

use std::fmt;
use std::time::Duration;

use super::{
    Boundary, Calls, Case, Company, Crossing, LinePause, Place, Point, Stall, Zone, lineage,
};
use crate::model::{Problem, TestId};
use crate::provoke::layout;
use crate::provoke::shared_file::{self, ANY_WORKER, Call, EACH_WORKER, Files, OTHER_TESTS};

const WILDCARDS: [(u64, &str); 4] =
    [(0, "main"), (EACH_WORKER, "each"), (ANY_WORKER, "any"), (OTHER_TESTS, "others")];
const BOUNDARIES: [Boundary; 7] = {
    use Boundary::{Hour, LocalMidnight, Midnight, Minute, Month, Second, Year};
    [Second, Minute, Hour, Midnight, Month, Year, LocalMidnight]
};
pub const CALLS: [Call; shared_file::CALLS] = {
    use Call::{Alloc, Change, Clock, File, Io, Net, Sleep, Spawn, Start, Wait, Wake, Yield};
    [Start, Spawn, Sleep, Wake, Wait, Clock, Yield, Net, File, Io, Alloc, Change]
};
pub const ZONES: [Zone; 4] = [Zone::Autumn, Zone::Spring, Zone::East, Zone::West];
const FILES: [Files; 5] =
    [Files::Coarse, Files::Sorted, Files::Reversed, Files::Short, Files::Held];
const CALL_WORDS: [(Calls, &str); 3] =
    [(Calls::Every, "all"), (Calls::FirstThread, "first"), (Calls::LaterThreads, "later")];
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MOST_CORES: u64 = 1024;

fn word(value: impl fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn named<T: fmt::Debug>(all: impl IntoIterator<Item = T>, name: &str) -> Option<T> {
    all.into_iter().find(|known| word(known) == name)
}

/// Stands for a test, whose name may be long and hold any character.
fn tag(test: &TestId) -> String {
    format!("{:08x}", shared_file::digest(test.to_string().as_bytes()) >> 32)
}

fn stall_fields(Stall { point, pause }: &Stall) -> String {
    let thread = match WILDCARDS.iter().find(|(id, _)| *id == point.thread) {
        Some((_, name)) => (*name).to_owned(),
        None => lineage(point.thread).iter().map(u8::to_string).collect::<Vec<_>>().join("."),
    };
    let side = if point.after { "after" } else { "before" };
    let nth = point.nth.map_or("all".into(), |nth| nth.to_string());
    format!("{thread}:{side}-{}:{nth}:{}", word(point.call), pause.as_millis())
}

fn line_part(LinePause { place, calls, pause }: &LinePause) -> String {
    let calls = match calls {
        Calls::Nth(nth) => nth.to_string(),
        _ => CALL_WORDS.iter().filter(|(known, _)| known == calls).map(|(_, word)| *word).collect(),
    };
    match pause.as_micros() {
        micros if micros % 1_000 == 0 => format!("line:{}:{calls}:{}", place.tag, micros / 1_000),
        micros => format!("line:{}:{calls}:{micros}us", place.tag),
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let company = self.company.as_ref().map(|company| match company {
            Company::Shared { others, variant, at_once } => {
                let tags: Vec<_> = others.iter().map(tag).collect();
                format!("{}:{variant}:{}", if *at_once { "with" } else { "after" }, tags.join("."))
            }
            Company::Among { others } => {
                format!("among:{}", Vec::from_iter(others.iter().map(tag)).join("."))
            }
            Company::Beside { other, stall: None } => format!("beside:{}", tag(other)),
            Company::Beside { other, stall: Some(stall) } => {
                format!("beside:{}:{}", tag(other), stall_fields(stall))
            }
        });
        let clock = self.clock.map(|Crossing { boundary, last_read, lead, clear }| {
            let moment = format!("clock:{}{}", if clear { "after-" } else { "" }, word(boundary));
            match last_read {
                Some(read) => format!("{moment}:{read}:{}", lead.as_millis()),
                None => moment,
            }
        });
        let parts = company
            .into_iter()
            .chain(clock)
            .chain(self.zone.map(|zone| format!("zone:{}", word(zone))))
            .chain(self.files.map(|files| format!("files:{}", word(files))))
            .chain(self.random.map(|seed| format!("random:{seed}")))
            .chain(self.cores.map(|cores| format!("cores:{cores}")))
            .chain(self.load.then(|| "load".into()))
            .chain(self.stalls.iter().map(|stall| format!("stall:{}", stall_fields(stall))))
            .chain(self.line_pauses().iter().map(line_part))
            .chain(
                self.lines.as_ref().filter(|lines| lines.is_empty()).map(|_| "instrumented".into()),
            );
        f.write_str(&parts.reduce(|all, part| format!("{all}+{part}")).unwrap_or("plain".into()))
    }
}

fn millis(text: &str) -> Option<Duration> {
    text.parse().ok().map(Duration::from_millis).filter(|time| *time <= LONGEST_PAUSE)
}

fn stall(fields: &[&str]) -> Option<Stall> {
    let [thread, place, nth, pause] = fields else { return None };
    let thread = match WILDCARDS.iter().find(|(_, name)| name == thread) {
        Some((id, _)) => *id,
        None => thread.split('.').try_fold(0, |id, nth| {
            Some(shared_file::child_id(id, nth.parse::<u8>().ok()?.into()))
        })?,
    };
    let (side, call) = place.split_once('-')?;
    let point = Point {
        thread,
        call: named(CALLS, call)?,
        after: ["before", "after"].iter().position(|known| *known == side)? == 1,
        nth: if *nth == "all" { None } else { Some(nth.parse().ok()?) },
    };
    Some(Stall { point, pause: millis(pause).filter(|pause| !pause.is_zero())? })
}

fn line_pause(place: Place, calls: &str, pause: &str) -> Option<LinePause> {
    let named = CALL_WORDS.iter().find(|(_, word)| *word == calls).map(|(calls, _)| *calls);
    let calls = named.or_else(|| Some(Calls::Nth(calls.parse::<u32>().ok()?.into())))?;
    let pause =
        pause.strip_suffix("us").map_or(millis(pause), |micros| Some(millis(micros)? / 1_000));
    Some(LinePause { place, calls, pause: pause.filter(|pause| !pause.is_zero())? })
}

fn crossing(fields: &[&str]) -> Option<Crossing> {
    let (moment, rest) = fields.split_first()?;
    let after = if *moment == "sham" { Some("second") } else { moment.strip_prefix("after-") };
    let boundary = named(BOUNDARIES, after.unwrap_or(moment))?;
    let (last_read, lead) = match rest {
        [] => (None, Duration::ZERO),
        [read, lead] => (Some(read.parse().ok()?), millis(lead)?),
        _ => return None,
    };
    Some(Crossing { boundary, last_read, lead, clear: after.is_some() })
}

impl Case {
    pub fn runs_others(seed: &str) -> bool {
        ["with:", "after:", "beside:", "among:"].iter().any(|start| seed.starts_with(start))
    }

    /// The end of the command that runs it again, up to `runs` times.
    pub fn replay_flags(&self, timeout: Option<Duration>, runs: Option<u64>) -> Vec<String> {
        let options = [
            ("--timeout", timeout.map(|time| format!("{}ms", time.as_millis()))),
            ("--runs", runs.map(|runs| runs.to_string())),
            ("--seed", Some(self.to_string())),
        ];
        options
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect()
    }

    pub fn names_line(seed: &str) -> bool {
        seed.split('+').any(|part| part.starts_with("line:"))
    }

    /// `allowed` are the tests that the case may run besides its own, and `place` finds a tag.
    pub fn parse(
        seed: &str,
        allowed: &[TestId],
        place: &dyn Fn(&str) -> Option<Place>,
    ) -> Result<Self, Problem> {
        let unreadable = || {
            Problem::usage(format!("`{seed}` is not a seed"))
                .help("give a number, or the seed from a replay command")
        };
        let known: foldhash::HashMap<_, _> = allowed.iter().map(|test| (tag(test), test)).collect();
        let test = |wanted: &str| {
            known.get(wanted).map(|test| (*test).clone()).ok_or_else(|| {
                Problem::usage("the seed runs another test, which is gone, not built, or not allowed beside this one")
                    .help("check `--with` and the choice of targets, or search afresh without `--seed`")
            })
        };
        let mut case = Self::default();
        for part in seed.split('+') {
            match &part.split(':').collect::<Vec<_>>()[..] {
                ["plain"] => {}
                ["instrumented"] => drop(case.lines.get_or_insert_default()),
                ["line", tag, calls, pause] if case.line_pauses().len() < layout::MOST_RULES => {
                    let place = place(tag).ok_or_else(|| {
                        Problem::usage("the seed pauses at a line that has changed or is gone")
                            .help("search afresh without `--seed`, or check a fix with `verify`")
                    })?;
                    let pause = line_pause(place, calls, pause).ok_or_else(unreadable)?;
                    case.lines.get_or_insert_default().push(pause);
                }
                ["zone", name] => case.zone = Some(named(ZONES, name).ok_or_else(unreadable)?),
                ["files", name] => case.files = Some(named(FILES, name).ok_or_else(unreadable)?),
                ["load"] => case.load = true,
                ["cores", cores] => {
                    let cores = cores.parse().ok().filter(|cores| (1..=MOST_CORES).contains(cores));
                    case.cores = Some(cores.ok_or_else(unreadable)?);
                }
                ["random", seed] => {
                    case.random =
                        Some(seed.parse().ok().filter(|seed| *seed != 0).ok_or_else(unreadable)?)
                }
                ["clock", fields @ ..] => {
                    case.clock = Some(crossing(fields).ok_or_else(unreadable)?)
                }
                ["stall", fields @ ..] if case.stalls.len() < shared_file::RULES => {
                    case.stalls.push(stall(fields).ok_or_else(unreadable)?);
                }
                [how @ ("after" | "with"), variant, tags] => {
                    let variant = variant.parse::<u16>().map_err(|_| unreadable())?.into();
                    let mut others = tags.split('.').map(test).collect::<Result<Vec<_>, _>>()?;
                    others.sort();
                    others.dedup();
                    case.company =
                        Some(Company::Shared { others, variant, at_once: *how == "with" });
                }
                ["among", tags] => {
                    let others = tags.split('.').map(test).collect::<Result<_, _>>()?;
                    case.company = Some(Company::Among { others });
                }
                ["beside", other, fields @ ..] => {
                    let held = (!fields.is_empty()).then(|| stall(fields).ok_or_else(unreadable));
                    case.company =
                        Some(Company::Beside { other: test(other)?, stall: held.transpose()? });
                }
                _ => return Err(unreadable()),
            }
        }
        Ok(case)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(tag: &str) -> Option<Place> {
        let location = crate::model::Location { file: "a.rs".into(), line: Some(1) };
        (tag == "0a1b2c3d4e.9").then(|| Place { location, column: 9, tag: tag.into() })
    }

    #[test]
    fn a_seed_reads_back_as_the_same_case_and_needs_no_quotes() {
        let other = TestId::new("shop", "odd name, $(with) signs");
        let tag = tag(&other);
        for seed in [
            "plain".to_owned(),
            "random:7+cores:8+load".into(),
            "clock:localmidnight:3:25".into(),
            "clock:year".into(),
            "instrumented".into(),
            "zone:autumn+files:reversed".into(),
            format!("among:{tag}"),
            "line:0a1b2c3d4e.9:all:200us+line:0a1b2c3d4e.9:3:25".into(),
            "clock:after-month:0:0".into(),
            "stall:1.2.10:after-wake:0:40+stall:each:before-alloc:all:5".into(),
            format!("with:9:{tag}+stall:others:before-sleep:0:20"),
            format!("beside:{tag}:1:after-net:0:300"),
        ] {
            assert_eq!(
                Case::parse(&seed, std::slice::from_ref(&other), &place).unwrap().to_string(),
                seed
            );
            assert_eq!(crate::model::text::shell_line([&seed]), seed);
        }
    }

    #[test]
    fn a_seed_that_is_damaged_or_names_a_stranger_is_refused() {
        for seed in [
            "",
            "stall",
            "stall:1:by-wake:0:4",
            "stall:1:after-wake:0:0",
            "cores:0",
            "line:ffff:all:5",
            "line:0a1b2c3d4e.9:all:0us",
            "clock:x",
            "after:0:00000000",
        ] {
            assert!(Case::parse(seed, &[], &place).is_err(), "{seed}");
        }
    }
}
