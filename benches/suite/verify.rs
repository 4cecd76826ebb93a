//! `verify` on tests that are unfixed, given a wider margin, and fixed: `-- verify [TRIES]`.

use crate::measure::{Figures, median};
use crate::support::Project;

const TESTS: [&str; 9] =
    ["saves", "flushes", "uploads", "answers", "lists", "discounts", "stamps", "prices", "themes"];
const TIMING: usize = 4;

/// The result, and the seconds that it took after the build.
fn verify(project: &Project, test: &str, more: &[&str]) -> (serde_json::Value, f64) {
    let document = project.flaky(&[&["--json", "verify", test], more].concat()).json();
    let seconds = document["duration_ms"].as_f64().unwrap_or_else(|| panic!("{document}")) / 1e3;
    (document, seconds)
}

fn tries<'a>(
    figures: &mut Figures,
    what: &str,
    project: &Project,
    tests: impl Iterator<Item = &'a str>,
    is_right: impl Fn(&serde_json::Value) -> bool,
) {
    let (mut right, mut times) = (0, Vec::new());
    for test in tests {
        let (document, seconds) = verify(project, test, &["--no-record"]);
        times.push(seconds);
        if is_right(&document) {
            right += 1;
        } else {
            figures.show(test, format_args!("{}: {}", document["result"], document["why"]));
        }
    }
    let (all, longest) = (times.len(), times.iter().copied().fold(0.0, f64::max));
    let figure = format!("{right} of {all}, median {:.1} s, longest {longest:.1} s", median(times));
    figures.check(what, figure, "all", right == all);
}

pub fn measure(figures: &mut Figures, args: &[String]) {
    let rounds = args.first().map_or(100, |tries| tries.parse().unwrap());
    let project = Project::fixture("fixes");
    let change = |version| project.write("src/lib.rs", project.read(format!("src/{version}.rs")));
    let all = || TESTS.into_iter();
    let (failing, fixed) = (
        |document: &serde_json::Value| document["result"] == "failing",
        |document: &serde_json::Value| document["result"] == "fixed",
    );

    tries(figures, "unfixed, no history: failing", &project, all().cycle().take(rounds), failing);
    for test in all() {
        project.flaky(&["stress", test]).exits(1);
    }
    tries(figures, "unfixed, saved case: failing", &project, all().cycle().take(rounds), failing);
    change("wider");
    tries(figures, "longer sleep: a wider margin", &project, all().take(TIMING), |document| {
        failing(document) && document["margin"].is_object()
    });
    change("fixed");
    tries(figures, "fixed: accepted", &project, all(), fixed);

    let correct = Project::fixture("provoke/correct");
    let listed = correct.json(&["repeat", "--runs", "1", "--no-record"], 0);
    let names =
        listed["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap());
    tries(figures, "correct, never seen to fail: inconclusive", &correct, names, |document| {
        document["result"] == "inconclusive"
    });
}
