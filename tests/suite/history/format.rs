//! The stored format: every version stays readable, and no bytes make the decoder panic.

use std::time::Duration;

use cargo_flaky::history::{Store, fuzz_decode};
use cargo_flaky::model::finding::Finding;
use cargo_flaky::model::*;

use super::samples::{files_in, flake, info, numbered, runs_in, sorted};
use crate::support::Project;

fn stores(project: &Project) -> [Store; 2] {
    [("linux-x86_64", None), ("windows-aarch64", Some("Nightly / all features"))].map(
        |(platform, label)| {
            let environment =
                Environment { platform: platform.into(), label: label.map(Into::into) };
            Store::new(project.root.clone().try_into().unwrap(), environment)
        },
    )
}

/// Between them these use every field, and every kind of value in it.
fn unusual_runs() -> Vec<Run> {
    let tests =
        [TestId::new("", "no suite"), TestId::new("größe::日本", "a\n\"b\""), TestId::new("z", "")];
    let attempt = |outcome, millis: Option<u64>| PastAttempt {
        outcome,
        duration: millis.map(Duration::from_millis),
    };
    let location = Some(Location { file: "C:\\a b.rs".into(), line: None });
    let failed = PastFailure {
        signature: Signature::of(location.as_ref(), &flake(&tests[1]).message),
        verdict: Verdict::Failed,
        blocking: true,
        outage: true,
        attempts: vec![attempt(Outcome::Fail, Some(86_400_000)), attempt(Outcome::Skip, None)],
        tally: Some(Tally { passes: 0, failures: 1 << 40 }),
        location,
        ..flake(&tests[1])
    };
    let excused = PastFailure {
        verdict: Verdict::Excused,
        signature: Signature::default(),
        message: String::new(),
        location: None,
        ..flake(&tests[2])
    };
    let code = |commit: &str| Code {
        commit: Some(commit.into()),
        dirty: true,
        files: Some(Fingerprint(u64::MAX)),
        build: Some(Fingerprint(2)),
        flags: Vec::new(),
        packages: [("größe".into(), Fingerprint(3)), ("z".into(), Fingerprint(4))].into(),
    };
    let gate = RunInfo {
        time: "1969-12-31T23:59:59.000001Z".parse().unwrap(),
        kind: RunKind::Gate,
        branch: None,
        code: code("00ff0123456789abcdef0123456789abcdef0123"),
        sources: vec![Fingerprint(5), Fingerprint(6)],
        incomplete: true,
        ok: false,
        ..info(u64::MAX, 0)
    };
    let repeat = RunInfo { kind: RunKind::Repeat, code: code("v1.2-ABC"), ..info(1, 1) };
    let past_failures = vec![flake(&tests[0]), failed, excused];
    vec![
        sorted(Run { info: gate, tests: tests.into(), past_failures }),
        Run { info: repeat, tests: Vec::new(), past_failures: Vec::new() },
    ]
}

/// With what format 2 added.
fn unusual_runs_of_format_2() -> Vec<Run> {
    let mut runs = unusual_runs();
    runs[0].info.url = Some("https://ci.example/jobs/7".into());
    runs[0].info.code.flags = vec!["--features=a,b".into(), "--release".into()];
    runs[0].past_failures[0].blamed = true;
    runs[0].past_failures[1].cut_short = true;
    let message = format!("{0} port 4001 {0}", "long ".repeat(60));
    let long = Failure::new(FailureKind::Assertion, &message, None, "");
    let test = TestId::new("z", "long");
    runs[1].tests.push(test.clone());
    runs[1].past_failures.push(PastFailure::new(test, Verdict::Failed, &long, long.signature()));
    runs
}

#[test]
fn a_history_of_format_2_opens_whole() {
    let project = Project::fixture("history-v2");
    let [plain, unusual] = stores(&project);
    assert_eq!(Store::all(&plain.root).1, [""; 0]);
    assert_eq!(runs_in(&plain), Vec::from_iter((2..12).map(numbered)));
    assert_eq!(runs_in(&unusual), unusual_runs_of_format_2());
    assert_eq!(plain.notes(), stores(&Project::fixture("history-v1"))[0].notes());

    let runs = &project.json(&["--history=.", "history", "export"], 0)["runs"];
    let run = runs.as_array().unwrap().iter().find(|run| run["kind"] == "gate").unwrap();
    assert_eq!(run["url"], "https://ci.example/jobs/7");
    assert_eq!(run["flags"][1], "--release");
    assert_eq!([&run["failures"][0]["blamed"], &run["failures"][1]["cut_short"]], [true, true]);
}

#[test]
fn the_two_formats_merge_and_prune_together() {
    let project = Project::fixture("history-v1");
    let [plain, unusual] = stores(&project);
    let other = Store::new(project.outside("other").try_into().unwrap(), plain.environment.clone());
    super::samples::fill(&other, 10..14);
    super::samples::copy(&other.root, &project.root);
    assert_eq!(runs_in(&plain), Vec::from_iter((2..14).map(numbered)));

    project.flaky(&["--history=../other", "history", "merge", "."]).exits(0);
    assert_eq!(runs_in(&other), runs_in(&plain));
    assert_eq!(runs_in(&Store::new(other.root, unusual.environment)), unusual_runs());
    project.flaky(&["--history=.", "history", "prune", "--keep=9"]).exits(0);
    assert_eq!(runs_in(&plain), Vec::from_iter((5..14).map(numbered)));
}

#[test]
fn a_history_of_format_1_opens_whole() {
    let project = Project::fixture("history-v1");
    let [plain, unusual] = stores(&project);
    let (found, damage) = Store::all(&plain.root);
    assert_eq!((found.len(), damage), (2, vec![]));
    assert_eq!(runs_in(&plain), Vec::from_iter((2..12).map(numbered)));
    assert_eq!(runs_in(&unusual), unusual_runs());

    let notes = plain.load().0.notes;
    let [provoked, diagnosed, verified] = &notes[..] else { panic!("{notes:?}") };
    assert!(matches!(&provoked.finding, Finding::Provoked(how) if how.replayed.failures == 9));
    assert!(matches!(&diagnosed.finding, Finding::Diagnosed(it) if it.summary == "It sleeps."));
    assert_eq!((&verified.finding, &*verified.test.name), (&Finding::Verified, "test_1"));
}

#[test]
fn a_history_of_format_1_can_be_added_to_and_remembers_what_was_pruned() {
    let project = Project::fixture("history-v1");
    let [plain, _] = stores(&project);
    let shared =
        Store::new(project.outside("shared").try_into().unwrap(), plain.environment.clone());
    super::samples::fill(&shared, 0..20);
    project.flaky(&["--history=.", "history", "sync", shared.root.as_str()]).exits(0);
    assert_eq!(runs_in(&plain), Vec::from_iter((2..20).map(numbered)));
    assert_eq!(plain.notes().len(), 3);
}

#[test]
fn every_field_comes_back_as_it_was_recorded() {
    let project = Project::empty();
    let [_, store] = stores(&project);
    store.record(&unusual_runs_of_format_2()).unwrap();
    assert_eq!(runs_in(&store), unusual_runs_of_format_2());
}

/// A file as `fuzz_decode` takes it without compression, so that changes reach the decoder.
fn plain_sections(file: &[u8]) -> Vec<u8> {
    let (header, mut rest) = file.split_at(80);
    let sections = header[8..].chunks(24).map(|extent| {
        let stored = u32::from_le_bytes(*extent.first_chunk().unwrap());
        zstd::decode_all(rest.split_off(..stored as usize).unwrap()).unwrap()
    });
    let sections: Vec<_> = sections.collect();
    let lengths = sections[..2].iter().flat_map(|it| (it.len() as u16).to_le_bytes());
    lengths.chain(sections.concat()).collect()
}

#[test]
fn no_change_to_a_sound_file_makes_the_decoder_panic() {
    let projects = ["history-v1", "history-v2"].map(Project::fixture);
    let mut files = files_in(&projects[0].root);
    files.extend(files_in(&projects[1].root));
    files.retain(|path, _| path.extension().is_some_and(|it| it == "seg"));
    assert!(files.len() >= 2);
    for file in files.values() {
        fuzz_decode(file);
        let plain = plain_sections(file);
        for at in 0..plain.len() {
            fuzz_decode(&plain[..at]);
            for byte in [0, 0xff, plain[at] ^ 1] {
                fuzz_decode(&[&plain[..at], &[byte], &plain[at + 1..]].concat());
            }
        }
    }
}

#[test]
fn a_failure_of_format_1_matches_a_new_one_unless_they_differ_in_the_part_left_out() {
    let project = Project::fixture("history-v1-secrets");
    let run = runs_in(&stores(&project)[0]).remove(0);
    let [long, short] = &run.past_failures[..] else { panic!("{run:?}") };
    let signature = |text: &str| Failure::new(FailureKind::Assertion, text, None, "").signature();
    let words = "word ".repeat(90);
    let with_middle = |middle| signature(&format!("port 1 {words} {middle} {words}"));
    assert_eq!(long.signature, with_middle("a"));
    assert_ne!(long.signature, with_middle("b"));
    assert_eq!(short.signature, signature("cannot connect to postgres://app:new@db/shop port 1"));
}
