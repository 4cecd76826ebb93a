//! The stored format: version 1 stays readable, and no bytes make the decoder panic.

use std::time::Duration;

use cargo_flaky::history::{Store, fuzz_decode};
use cargo_flaky::model::finding::Finding;
use cargo_flaky::model::*;

use super::samples::{files_in, flake, info, numbered, runs_in, sorted};
use crate::support::Project;

fn version_1(project: &Project) -> [Store; 2] {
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
    let failed = Exception {
        verdict: Verdict::Failed,
        blocking: true,
        outage: true,
        attempts: vec![attempt(Outcome::Fail, Some(86_400_000)), attempt(Outcome::Skip, None)],
        tally: Some(Tally { passes: 0, failures: 1 << 40 }),
        location: Some(Location { file: "C:\\a b.rs".into(), line: None }),
        ..flake(&tests[1])
    };
    let excused = Exception {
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
    let exceptions = vec![flake(&tests[0]), failed, excused];
    vec![
        sorted(Run { info: gate, tests: tests.into(), exceptions }),
        Run { info: repeat, tests: Vec::new(), exceptions: Vec::new() },
    ]
}

#[test]
fn a_history_of_format_1_opens_whole() {
    let project = Project::fixture("history-v1");
    let [plain, unusual] = version_1(&project);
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
    let [plain, _] = version_1(&project);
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
    let [_, store] = version_1(&project);
    store.record(&unusual_runs()).unwrap();
    assert_eq!(runs_in(&store), unusual_runs());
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
    let project = Project::fixture("history-v1");
    let mut files = files_in(&project.root);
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
