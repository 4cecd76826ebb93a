//! `bisect` on a flake of 10% that is planted in 64 commits: `-- bisect [TRIES]`.

use crate::measure::{Figures, median, time};
use crate::support::Project;

const COMMITS: usize = 64;

/// Ways to fail one run in ten, as expressions that are then true.
const FLAKES: [(&str, &str); 5] = [
    ("hasher", "std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 10 == 0"),
    ("clock", "std::time::UNIX_EPOCH.elapsed().unwrap().subsec_micros() % 10 == 0"),
    ("pid", "std::process::id() % 10 == 0"),
    ("counter", "attempt(\"adds\") % 10 == 0"),
    ("bursts", "std::time::UNIX_EPOCH.elapsed().unwrap().subsec_millis() < 100"),
];

/// The project, its first commit and the culprit. Every commit needs a build, and a few fail to.
fn plant(flake: &str, rng: &mut fastrand::Rng) -> (Project, String, String) {
    let source = |number: usize, fails: &str| {
        format!("pub const NUMBER: usize = {number};\n#[test] fn adds() {{ assert!(!({fails})); }}")
    };
    let project = Project::cargo(&source(0, "false"));
    let (mut ids, culprit) = (vec![project.git(&["rev-parse", "HEAD"])], rng.usize(1..=COMMITS));
    for number in 1..=COMMITS {
        let may_break = number < COMMITS && !(culprit - 1..=culprit).contains(&number);
        let fails = if may_break && rng.u8(..10) == 0 {
            "not Rust"
        } else if number >= culprit {
            flake
        } else {
            "false"
        };
        project.source("src/lib.rs", &source(number, fails));
        ids.push(project.commit());
    }
    (project, ids[0].clone(), ids[culprit].clone())
}

pub fn measure(figures: &mut Figures, args: &[String]) {
    let tries = args.first().map_or(20, |tries| tries.parse().unwrap());
    let (mut rng, mut right) = (fastrand::Rng::with_seed(1), 0);
    let (mut times, mut builds) = (Vec::new(), Vec::new());
    for (kind, flake) in FLAKES.into_iter().cycle().take(tries) {
        let (project, good, culprit) = plant(flake, &mut rng);
        let mut document = serde_json::Value::Null;
        let took = time(|| {
            document = project.flaky(&["--json", "bisect", "adds", "--good", &good]).json()
        });
        let found = document["commit"] == culprit;
        right += usize::from(found);
        builds.push(document["tried"].as_array().map_or(0, Vec::len));
        times.push(took);
        figures
            .show(kind, if found { format!("found in {took:.1?}") } else { document.to_string() });
    }
    figures.check(
        "culprit found",
        format!("{right} of {tries}"),
        "19 in 20",
        right * 20 >= tries * 19,
    );
    figures.show("median time", format_args!("{:.1?}", median(times)));
    figures.show("median commits tried", median(builds));
}
