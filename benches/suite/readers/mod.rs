//! `readers [peer|speed|memory|cuts]`: the readers' speed and memory, and every cut of every sample.
//!
//! `peer` needs a `python3` with PyPI's `test-results-parser`.

mod reports;
#[path = "../../../tests/suite/formats/samples.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod samples;

use std::io::BufWriter;
use std::process::Stdio;
use std::time::Duration;

use cargo_flaky::formats;

use crate::measure::{Figures, median, time};
use crate::support::{BINARY, Project, Ran};
use reports::{LAYOUTS, Layout, Size};

const MANY_TESTS: Size = Size { tests: 100_000, failing: 1_000, lines: 10, width: 80 };
const MANY_LINES: Size = Size { tests: 10_000, failing: 1, lines: 1_000, width: 100 };
const ONE_LINE: Size = Size { tests: 2, failing: 2, lines: 1, width: 1_000_000_000 };

/// Times only the parse, without starting Python or reading the file.
const PEER: &str = "
import sys, time, test_results_parser as peer
report = open(sys.argv[1], 'rb').read()
started = time.perf_counter()
parsed = peer.parse_junit_xml(report)
print(time.perf_counter() - started)
";

pub fn measure(figures: &mut Figures, args: &[String]) {
    type Part = fn(&mut Figures);
    let parts: [(&str, Part); 4] =
        [("peer", peer), ("speed", speed), ("memory", memory), ("cuts", cuts)];
    for (name, part) in parts {
        if args.is_empty() || args.iter().any(|arg| arg == name) {
            part(figures);
        }
    }
}

fn report(layout: &Layout, size: Size) -> Vec<u8> {
    let mut bytes = Vec::new();
    layout.write(size, &mut bytes).unwrap();
    bytes
}

/// The time to read a report, which must give every test.
fn time_to_read(report: impl std::io::Read, size: Size) -> Duration {
    let mut read = None;
    let taken = time(|| read = Some(formats::read(report, None).unwrap()));
    let results = read.unwrap();
    let failed = results.tests.iter().filter(|test| samples::is_failed(test)).count();
    assert_eq!(
        (results.tests.len(), failed, results.incomplete),
        (size.tests, size.failed(), None)
    );
    taken
}

fn peer(figures: &mut Figures) {
    let project = Project::empty();
    let file = project.outside("junit.xml");
    let bytes = report(&LAYOUTS[0], MANY_TESTS);
    let mut times = [const { Vec::new() }; 3];
    for round in 0..15 {
        std::fs::write(&file, &bytes).unwrap();
        let theirs = Ran::from(project.command("python3").args(["-c", PEER]).arg(&file)).exits(0);
        times[0].push(theirs.stdout.trim().parse::<f64>().unwrap());
        times[1].push(time_to_read(std::fs::File::open(&file).unwrap(), MANY_TESTS).as_secs_f64());
        let mut gate = project.flaky_command(&["gate", "--commit", &format!("{round:040x}")]);
        times[2].push(time(|| drop(Ran::from(gate.arg(&file)).exits(1))).as_secs_f64());
    }
    let [theirs, reading, gate] = times.map(|times| median(times) * 1e3);
    figures.show(
        &format!("test-results-parser on 100,000 tests ({} MB)", bytes.len() / 1_000_000),
        format!("{theirs:.0} ms"),
    );
    figures.check(
        "reading them",
        format!("{reading:.0} ms"),
        "half the peer's time",
        reading * 2.0 <= theirs,
    );
    figures.check(
        "`gate`, with recording",
        format!("{gate:.0} ms"),
        "the peer's time",
        gate <= theirs,
    );
}

fn speed(figures: &mut Figures) {
    let mostly_output = Size { tests: 200, ..MANY_LINES };
    for layout in &LAYOUTS {
        let [tests, output, stamped] =
            [(MANY_TESTS, false), (mostly_output, false), (MANY_TESTS, true)].map(
                |(size, stamps)| {
                    let mut bytes = report(layout, size);
                    if stamps {
                        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
                        bytes = lines
                            .flat_map(|line| [b"2026-03-01T10:00:00.1234567Z ", line])
                            .collect::<Vec<_>>()
                            .concat();
                    }
                    // The fastest round is the one that other work disturbed least.
                    let taken = (0..7).map(|_| time_to_read(&bytes[..], size)).min().unwrap();
                    bytes.len() as f64 / 1e6 / taken.as_secs_f64()
                },
            );
        let figure = format!(
            "{tests:.0} MB/s of results, {output:.0} of output, {stamped:.0} with timestamps"
        );
        figures.check(layout.format, figure, "100 MB/s", tests.min(output).min(stamped) >= 100.0);
    }
}

fn memory(figures: &mut Figures) {
    let project = Project::empty();
    for layout in &LAYOUTS {
        let [lines, line] = [MANY_LINES, ONE_LINE].map(|size| {
            let mut gate = project.command("/usr/bin/time");
            gate.args(["--format=%M", "--", BINARY, "flaky", "gate", "--json", "--no-record", "-"]);
            let mut gate = gate
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
            layout
                .write(size, &mut BufWriter::with_capacity(1 << 16, gate.stdin.take().unwrap()))
                .unwrap();
            let ran = Ran::from(gate.wait_with_output().unwrap()).exits(1);
            assert_eq!(ran.json()["counts"]["failed"], size.failed(), "{}", layout.format);
            ran.stderr.lines().last().unwrap().parse::<u64>().unwrap() / 1024
        });
        let figure = format!("{lines} MB for 10,000 failures, {line} MB for one line");
        figures.check(
            &format!("1 GB of {}", layout.format),
            figure,
            "200 MB",
            lines.max(line) < 200,
        );
    }
}

fn cuts(figures: &mut Figures) {
    let (mut cuts, mut green) = (0, 0);
    for sample in samples::all() {
        cuts += sample.bytes.len();
        for length in (0..sample.bytes.len()).filter(|&length| sample.turns_green_at(length)) {
            figures.show(&sample.name, format!("green when cut at {length}"));
            green += 1;
        }
    }
    figures.check(
        "cuts that turn a red sample green",
        format!("{green} of {cuts}"),
        "0",
        green == 0,
    );
}
