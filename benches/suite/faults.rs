//! `faults`: kills, crowds, damage and full disks, in full doses. A loss is a panic.

#[path = "../../tests/suite/durability/faults.rs"]
mod dealt;
#[path = "../../tests/suite/history/samples.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
pub mod samples;

use std::panic::{UnwindSafe, catch_unwind};

use self::dealt::Work;
use crate::measure::Figures;

/// The argument is the number of kills.
pub fn measure(figures: &mut Figures, args: &[String]) {
    let kills = args.first().map_or(1_000, |kills| kills.parse().unwrap()) / Work::ALL.len() as u32;
    for work in Work::ALL {
        survives(figures, &format!("SIGKILL during {work:?}"), || {
            let midway = dealt::kill_at_random(work, kills);
            format!("{kills} kills, {midway} of them after files had begun to change")
        });
    }
    let ten_times = |fault: fn()| {
        move || {
            (0..10).for_each(|_| fault());
            "10 rounds".to_owned()
        }
    };
    survives(figures, "32 gates at once", ten_times(|| dealt::record_at_once(32)));
    let to_folder = || dealt::push_at_once("../store", 16);
    survives(figures, "16 pushes at once to a folder", ten_times(to_folder));
    let to_git = || dealt::push_at_once("git:../store.git", 16);
    survives(figures, "16 pushes at once to git", ten_times(to_git));
    survives(figures, "damage to each file", || {
        format!("{} cases", dealt::damage_each_file(900, 40))
    });
    survives(figures, "a missing folder", ten_times(dealt::missing_folder));
    #[cfg(unix)]
    survives(figures, "a read-only folder", ten_times(dealt::read_only_folder));
    #[cfg(unix)]
    survives(figures, "writes that fail", ten_times(dealt::failing_writes));
    #[cfg(target_os = "linux")]
    survives(figures, "a full disk", ten_times(full_disk));
}

fn survives(figures: &mut Figures, what: &str, fault: impl FnOnce() -> String + UnwindSafe) {
    let dose = catch_unwind(fault).ok();
    figures.check(what, dose.as_deref().unwrap_or("see above"), "no harm", dose.is_some());
}

/// Each command finds its history on a small, full file system that only it can see, and what it
/// leaves there is copied back for inspection.
#[cfg(target_os = "linux")]
fn full_disk() {
    const SCRIPT: &str = r#"
        real=$CARGO_FLAKY_HISTORY disk=$TMPDIR/disk
        mkdir -p "$disk" && mount -t tmpfs -o size=256k none "$disk" || exit 99
        cp -r "$real" "$disk/history"
        cat /dev/zero > "$disk/filler" 2> /dev/null
        CARGO_FLAKY_HISTORY=$disk/history "$@"
        code=$?
        rm -r "$real" && cp -r "$disk/history" "$real" && exit $code
    "#;
    let rig = dealt::Rig::new(2_000);
    rig.quarantine();
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh"];
    dealt::nothing_can_be_written(&rig, &wrapper);
    rig.judge(&wrapper, dealt::Wobbly::Passes).says("No space left");
    rig.judge(&[], dealt::Wobbly::Passes).exits(0).never_says("warning");
}
