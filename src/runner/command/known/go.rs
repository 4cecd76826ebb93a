//! The arguments of `go test`.

use std::collections::BTreeSet;

use super::Part;
use super::go_output::Style;
use crate::runner::command::template::{any_of, go_pattern};

/// From `go help build`, `go help test` and `go help testflag`.
const WITH_VALUE: &str = "C asmflags bench benchtime blockprofile blockprofilerate buildmode \
    compiler count covermode coverpkg coverprofile cpu cpuprofile exec fuzz fuzzminimizetime \
    fuzztime gccgoflags gcflags installsuffix ldflags list memprofile memprofilerate mod modfile \
    mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo pkgdir run shuffle skip \
    tags timeout toolexec trace vet";
const SWITCHES: &str = "a artifacts asan benchmem buildvcs c cover failfast fullpath json \
    linkshared modcacherw msan n race short trimpath v work x";
/// These write the user's files, or run something else than tests. `-update` is no flag of go's,
/// but it is what most tests call the one that rewrites their golden files.
const NOT_IN_RERUNS: &str = "a bench blockprofile coverprofile cpuprofile fuzz memprofile \
    mutexprofile o trace update";
/// The package of test files that are named one by one.
const NAMED_FILES: &str = "command-line-arguments";

/// A flag with its value, or a word that is neither.
struct Argument<'a> {
    /// Without dashes and `test.`; empty if it is no flag.
    name: &'a str,
    words: &'a [String],
}

impl Argument<'_> {
    fn is_in(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.name)
    }

    fn value(&self) -> Option<&str> {
        self.words.get(1).map(|it| &**it).or(self.words[0].split_once('=').map(|(_, value)| value))
    }
}

fn parse(mut words: &[String]) -> Vec<Argument<'_>> {
    let (mut arguments, mut is_binary_s) = (Vec::new(), false);
    while let Some(word) = words.first() {
        let flag = word.strip_prefix("--").filter(|it| !it.is_empty()).or(word.strip_prefix('-'));
        let name = flag.unwrap_or_default().split('=').next().unwrap_or_default();
        // After `-args`, a flag such as `-count` is the test's own, and go's is `-test.count`.
        is_binary_s |= name == "args";
        let own = if is_binary_s && name != "update" { "args" } else { name };
        let mut argument = Argument { name: name.strip_prefix("test.").unwrap_or(own), words };
        let length = 1 + usize::from(argument.is_in(WITH_VALUE) && !word.contains('='));
        (argument.words, words) = words.split_at(length.min(words.len()));
        arguments.push(argument);
    }
    arguments
}

pub fn style(args: &[String]) -> Style {
    let arguments = parse(args);
    let is_on = |name| arguments.iter().any(|it| it.name == name && it.value() != Some("false"));
    match (is_on("json"), is_on("v")) {
        (true, _) => Style::Json,
        (_, true) => Style::Verbose,
        _ => Style::Plain,
    }
}

pub fn arguments(args: &[String], part: Part) -> Vec<String> {
    let mut theirs = parse(args);
    // From the first flag that go does not know, plain words are the test binary's.
    let is_go_s = |it: &Argument| it.name.is_empty() || it.is_in(WITH_VALUE) || it.is_in(SWITCHES);
    let mut rest = theirs.split_off(theirs.iter().take_while(|it| is_go_s(it)).count());
    let has = |name| theirs.iter().chain(&rest).rfind(|it| it.name == name);

    let mut ours = Vec::from(["-json", "-failfast=false"].map(String::from));
    let mut dropped = vec!["json failfast"];
    let mut packages = BTreeSet::new();
    if let Part::Alone(tests) | Part::Together(tests) = part {
        // Any `-count` keeps the cache from answering.
        let count = has("count").and_then(Argument::value);
        let count = count.filter(|_| matches!(part, Part::Together(_))).unwrap_or("1");
        ours.push(format!("-count={count}"));
        ours.extend(has("coverprofile").map(|_| "-cover".to_owned()));
        dropped.extend(["count", NOT_IN_RERUNS]);
        packages.extend(tests.iter().map(|test| &*test.suite).filter(|it| *it != NAMED_FILES));
    }
    if let Part::Alone(tests) = part {
        ours.extend([format!("-run={}", any_of(tests, go_pattern)), "-parallel=1".to_owned()]);
        dropped.push("run parallel");
    }
    let stays = |it: &Argument| !dropped.iter().any(|names| it.is_in(names));
    let (named, flags): (Vec<_>, Vec<_>) =
        theirs.into_iter().filter(stays).partition(|it| it.name.is_empty());
    rest.retain(stays);

    let words = |all: &[Argument]| Vec::from_iter(all.iter().flat_map(|it| it.words).cloned());
    let packages = match packages.is_empty() {
        true => words(&named),
        false => packages.into_iter().map(String::from).collect(),
    };
    [words(&flags), ours, packages, words(&rest)].concat()
}

#[cfg(test)]
#[test]
fn a_rerun_keeps_the_flags_and_replaces_the_selection() {
    let given = "-C api -tags db ./a/... ./b -run Cart -failfast -count 3 -coverprofile=c.out \
        -update -port 80 -args -test.failfast -count 9";
    let given = Vec::from_iter(given.split(' ').map(String::from));
    let tests = [crate::model::TestId::new("shop/a", "TestCart/a.b")];
    for (part, wanted) in [
        (
            Part::All,
            "-run Cart -count 3 -coverprofile=c.out -json -failfast=false ./a/... ./b -update",
        ),
        (Part::Together(&tests), "-run Cart -json -failfast=false -count=3 -cover shop/a"),
        (
            Part::Alone(&tests),
            r"-json -failfast=false -count=1 -cover -run=^TestCart$/^a\.b$ -parallel=1 shop/a",
        ),
    ] {
        let wanted = format!("-C api -tags db {wanted} -port 80 -args -count 9");
        assert_eq!(arguments(&given, part).join(" "), wanted);
    }
}
