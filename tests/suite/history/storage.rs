//! The store itself: what goes in comes out, in little room, however it is merged or compacted.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cargo_flaky::history::{PrunedRuns, Store, merge};
use cargo_flaky::model::{Run, TestId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use super::samples::*;
use super::{ids, numbers};

fn record(store: &Store, runs: impl IntoIterator<Item = Run>) {
    store.record(&Vec::from_iter(runs)).unwrap();
}

#[test]
fn two_hundred_runs_of_two_thousand_tests_come_back_whole_from_67_kb() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    let runs: Vec<_> = Team::new(1, 2_000, 20).take(200).map(sorted).collect();
    for run in &runs {
        record(&store, [run.clone()]);
        assert!(bytes_in(&dir) <= 67_000, "{} bytes", bytes_in(&dir));
    }
    assert!(runs_in(&store) == runs);
}

#[test]
fn loading_gives_the_newest_thousand_runs_and_counts_the_rest() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    record(&store, (700..1_600).map(numbered));
    record(&store, (0..900).map(numbered));
    let (history, damage) = store.load();
    assert_eq!((history.older_runs, history.damaged, damage.len()), (600, false, 0));
    assert!(history.runs.iter().map(|run| run.info.id.0).eq(600..1_600));
    assert!(runs_in(&store).into_iter().eq((0..1_600).map(numbered)));
}

#[test]
fn names_that_never_come_again_do_not_pile_up_in_one_file() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    let run = |n| {
        let tests = (0..70_000).map(|test| TestId::new("", format!("{n}.{test}"))).collect();
        Run { tests, past_failures: Vec::new(), ..numbered(n) }
    };
    record(&store, (0..6).map(run));
    assert_eq!(files_in(&dir).len(), 2);
    assert!(store.load().0.runs.iter().map(|run| run.test_set.count()).eq([70_000; 6]));
}

#[test]
fn copies_of_a_folder_from_many_moments_count_each_run_once_and_shrink_again() {
    let (dir, bucket) = (tempdir().unwrap(), tempdir().unwrap());
    for number in 0..30 {
        fill(&store(&dir, None), [number]);
        copy(&dir, &bucket);
    }
    let copied = store(&bucket, None);
    assert_eq!((files_in(&bucket).len(), copied.load().0.total_runs()), (30, 30));
    fill(&copied, [30]);
    assert_eq!((files_in(&bucket).len(), ids(&copied)), (1, numbers(0..31)));
}

#[test]
fn each_label_gets_a_folder_of_its_own_inside_the_root() {
    let dir = tempdir().unwrap();
    let long = "é".repeat(400);
    let labels = ["a", "A", "a b", "a-b", "../../up", "/", "CON", "c:\\x\n", &long, &long[2..]];
    for (label, number) in labels.into_iter().zip(0..) {
        fill(&store(&dir, Some(label)), [number]);
    }
    let (found, _) = Store::all(dir.path().try_into().unwrap());
    assert_eq!(found.len(), labels.len());
    for store in found {
        let [number] = ids(&store)[..] else { panic!("{store:?} is shared") };
        assert_eq!(store.environment.label.as_deref(), Some(labels[number as usize]));
        let name = store.dir().strip_prefix(&dir).unwrap().to_string();
        assert!(
            name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_')),
            "{name}"
        );
    }
}

#[test]
fn foreign_files_are_neither_damage_nor_touched() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    fill(&store, 0..1);
    let foreign = [".DS_Store", "notes.txt", "copy of it.seg", ".flaky-a1b2c3"];
    foreign.iter().for_each(|name| std::fs::write(store.dir().join(name), "x").unwrap());
    fill(&store, 1..20);
    assert_eq!((store.load().1, ids(&store)), (vec![], numbers(0..20)));
    assert!(foreign.iter().all(|name| store.dir().join(name).exists()));
}

#[test]
#[cfg(unix)]
fn a_broken_link_or_a_folder_in_the_place_of_a_file_is_named() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    fill(&store, [0]);
    let [link, folder] = ["a", "b"].map(|digit| store.dir().join(digit.repeat(32) + ".seg"));
    std::os::unix::fs::symlink("nowhere", &link).unwrap();
    std::fs::create_dir(&folder).unwrap();
    fill(&store, 1..10);
    let (history, damage) = store.load();
    assert_eq!((history.runs.len(), history.damaged, damage.len()), (10, true, 2));
    assert!(damage[0].contains(link.as_str()) && damage[1].contains(folder.as_str()));
}

#[test]
fn a_merge_brings_back_the_runs_of_a_damaged_file_and_does_not_overwrite_it() {
    let (dir, backup) = (tempdir().unwrap(), tempdir().unwrap());
    let ours = store(&dir, None);
    fill(&ours, [1]);
    copy(&dir, &backup);
    let (path, mut bytes) = files_in(&dir).pop_first().unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&path, &bytes).unwrap();
    merge(&ours.root, &store(&backup, None).root, PrunedRuns::Restore).unwrap();
    assert_eq!((ids(&ours), std::fs::read(path).unwrap()), (vec![1], bytes));
}

#[test]
fn a_large_suite_comes_back_whole_in_whatever_order_it_ran() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    let mut runs: Vec<_> = Team::new(1, 21_000, 200).take(3).collect();
    for (run, seed) in runs.iter_mut().zip(0..) {
        fastrand::Rng::with_seed(seed).shuffle(&mut run.tests);
        let mut given = run.clone();
        // A test counts as having run if it has an exception, and a repeated name counts once.
        given.tests.retain(|test| *test != run.past_failures[0].test);
        given.tests.push(given.tests[0].clone());
        record(&store, [given]);
    }
    assert!(runs_in(&store).into_iter().eq(runs.into_iter().map(sorted)));
}

#[test]
fn a_draft_that_a_killed_writer_left_long_ago_is_cleared() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    fill(&store, [0]);
    let draft = store.dir().join(".flaky-a1b2c3");
    std::fs::File::create(&draft).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fill(&store, [1]);
    assert!(!draft.exists());
}

#[test]
fn a_reader_sees_every_recorded_run_while_others_compact() {
    let dir = tempdir().unwrap();
    let store = store(&dir, None);
    let (next, recorded) = (AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let write = || {
            for _ in 0..40 {
                fill(&store, [next.fetch_add(1, SeqCst)]);
                recorded.fetch_add(1, SeqCst);
            }
        };
        let writers: Vec<_> = (0..6).map(|_| scope.spawn(write)).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            let at_least = recorded.load(SeqCst);
            let (history, damage) = store.load();
            assert_eq!(damage, [""; 0]);
            assert!(history.total_runs() >= at_least);
        }
    });
    assert_eq!(ids(&store), numbers(0..240));
}

/// Runs by number, each in one of two environments, and some recorded again at a later time.
type Recorded = Vec<(u64, bool, bool)>;

fn merged(parts: &[&Recorded]) -> [Vec<Run>; 2] {
    let into = tempdir().unwrap();
    for part in parts {
        let from = tempdir().unwrap();
        for &(number, labelled, later) in *part {
            let mut run = numbered(number);
            run.info.time = info(0, number as i64 + 100 * i64::from(later)).time;
            record(&store(&from, labelled.then_some("other")), [run]);
        }
        let (into, from) = (store(&into, None).root, store(&from, None).root);
        merge(&into, &from, PrunedRuns::Restore).unwrap();
        let again = merge(&into, &from, PrunedRuns::Restore).unwrap();
        assert_eq!(again.runs, 0);
    }
    [None, Some("other")].map(|label| runs_in(&store(&into, label)))
}

fn recorded() -> impl Strategy<Value = Recorded> {
    prop::collection::vec((0..12u64, any::<bool>(), any::<bool>()), 0..10)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn merging_is_a_commutative_and_idempotent_union(a in recorded(), b in recorded()) {
        let both = merged(&[&a, &b]);
        prop_assert_eq!(&both, &merged(&[&b, &a]));
        prop_assert_eq!(&both, &merged(&[&a, &b, &a, &b]));
        let wanted: BTreeSet<_> = a.iter().chain(&b).map(|&(n, labelled, _)| (n, labelled)).collect();
        prop_assert_eq!(both[0].len() + both[1].len(), wanted.len());
    }
}
