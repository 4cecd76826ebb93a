//! `diagnose` on tests whose cause is known.
//!
//! `cargo bench -- diagnose [real|fixtures|polluter]` runs one part, or else all.

use std::time::Duration;

use serde_json::Value;

use crate::measure::Figures;
use crate::stress::{self, Fault, wanted};
use crate::support::Project;

pub fn measure(figures: &mut Figures, args: &[String]) {
    if wanted(args, "real") {
        judge(figures, "reported tests", &stress::reported(), 5.0 / 6.0, |fault, found| {
            !["order", "neighbour"].contains(&&*fault.cause) || found["culprits"][0].is_string()
        });
    }
    if wanted(args, "fixtures") {
        judge(figures, "fixtures", &stress::fixtures(), 0.9, agrees_with_source);
    }
    if wanted(args, "polluter") {
        polluter(figures);
    }
}

/// Checks the culprits and the place against the comments in a fixture.
fn agrees_with_source(fault: &Fault, found: &Value) -> bool {
    let file = format!("tests/{}.rs", fault.cause);
    let source = fault.project.read(&file);
    let lines: Vec<_> = source.lines().collect();
    let marked = |what: &str| {
        let comment = format!("// {what} of {}", fault.name);
        (0..lines.len()).filter(|at| lines[*at].ends_with(&comment)).collect::<Vec<_>>()
    };
    let named = found["culprits"].as_array().unwrap();
    let is_named = |at: &usize| {
        named
            .iter()
            .any(|test| lines[at + 2].contains(test.as_str().unwrap().rsplit(' ').next().unwrap()))
    };
    let (culprits, places) = (marked("culprit"), marked("pause"));
    culprits.len() == named.len()
        && culprits.iter().all(is_named)
        && (places.is_empty()
            || places.iter().any(|at| found["location"] == format!("{file}:{}", at + 1)))
}

fn judge(
    figures: &mut Figures,
    label: &str,
    faults: &[Fault],
    share: f64,
    in_detail: impl Fn(&Fault, &Value) -> bool,
) {
    let (mut right, mut surely_wrong, mut longest) = (0, 0, Duration::ZERO);
    for fault in faults {
        let (found, took) = fault.flaky(&["diagnose"]);
        let same_cause = found["cause"] == *fault.cause;
        let is_right = same_cause && in_detail(fault, &found);
        right += u32::from(is_right);
        surely_wrong += u32::from(!same_cause && found["certain"] == true);
        longest = longest.max(took);
        let mark = if is_right { "" } else { "WRONG " };
        figures.show(
            &fault.name,
            format_args!("{mark}{} in {took:.1?}: {}", found["cause"], found["summary"]),
        );
    }
    let met = f64::from(right) >= share * faults.len() as f64;
    figures.check(
        &format!("{label} diagnosed rightly"),
        format_args!("{right} of {}", faults.len()),
        &format!("{:.0}%", share * 100.0),
        met,
    );
    figures.check("wrong causes stated as certain", surely_wrong, "0", surely_wrong == 0);
    figures.check(
        "longest diagnosis",
        format_args!("{longest:.1?}"),
        "30 s",
        longest <= Duration::from_secs(30),
    );
}

/// Counts every start of the binary, those that only list its tests too.
fn polluter(figures: &mut Figures) {
    let mut most = 0;
    for culprit in [0, 137, 498] {
        let test =
            |n| format!("#[test] fn t{n:03}() {{ DIRTY.fetch_or({}, SeqCst); }}\n", n == culprit);
        let project = Project::cargo(&format!(
            "use std::sync::atomic::{{AtomicBool, Ordering::SeqCst}};
            static DIRTY: AtomicBool = AtomicBool::new(false);
            extern \"C\" fn count() {{ attempt(\"starts\"); }}
            #[used] #[unsafe(link_section = \".init_array\")] static COUNT: extern \"C\" fn() = count;
            #[test] fn a_victim() {{ assert!(!DIRTY.load(SeqCst)); }}\n{}",
            (0..499).map(test).collect::<String>()
        ));
        assert_eq!(
            project.json(&["diagnose", "a_victim"], 0)["culprits"][0],
            format!("shop t{culprit:03}")
        );
        most = most.max(project.attempts("starts"));
    }
    figures.check(
        "starts of the binary to find one polluter among 500 tests",
        most,
        "25",
        most <= 25,
    );
}
